"""Turns what a request wants written into the bytes that the file should have."""

from dataclasses import dataclass

from obsigen.core.errors import Code, Refusal
from obsigen.core.files.encoding_choice import encoding_named
from obsigen.core.files.formats import binary_kind, has_document_name, is_document
from obsigen.core.files.key_files import bytes_hold_token
from obsigen.core.files.masking import Masked, check_still_masked, unmasked
from obsigen.core.files.redaction import MARKER
from obsigen.core.files.splicing import encode, rewritten, with_line_ends
from obsigen.core.files.text import Encoding, Text, decode, detect_encoding
from obsigen.core.folders.paths import SharedPath


@dataclass(frozen=True, slots=True)
class Composed:
    data: bytes
    note: str | None = None


def new_content(path: SharedPath, content: str | bytes, encoding: str | None) -> Composed:
    if isinstance(content, bytes):
        return Composed(content)
    if has_document_name(path.name):
        raise _not_text(path, "a document")
    chosen = (
        encoding_named(encoding) if encoding else detect_encoding(content.encode("ascii", "ignore")[:1024])
    )
    # An XML or HTML file is saved in the encoding that it declares.
    chosen = chosen if chosen and (encoding or chosen.unit == 1) else Encoding()
    note = "The [redacted ...] markers were saved as they are, not as the tokens that they stand for."
    return Composed(chosen.mark + encode(content, chosen), note if MARKER.search(content) else None)


def replacement(path: SharedPath, old: bytes, content: str | bytes, encoding: str | None) -> Composed:
    """Text keeps the old file's encoding and line ends, and gets its tokens back."""
    if isinstance(content, bytes):
        if b"[redacted" in content.replace(b"\0", b"").lower() and bytes_hold_token(old):
            raise Refusal(
                Code.SECRET,
                f"That would replace a real token in {path.shown} with its marker. Send it as text instead.",
            )
        return Composed(content)
    if not old:
        return new_content(path, content, encoding)
    text = text_of(path, old)
    masked = Masked(text.text)
    masked.check_markers_return(content)
    data = rewritten(
        text, unmasked(content, masked.values), encoding_named(encoding) if encoding else text.encoding
    )
    check_still_masked(data, content, masked.values)
    dropped = masked.values.keys() - set(MARKER.findall(content))
    return Composed(data, "The new text leaves out a token that the file held." if dropped else None)


def addition(path: SharedPath, head: bytes, content: str | bytes, encoding: str | None) -> bytes:
    """What to append to a file that starts with `head`."""
    if isinstance(content, bytes) or not head:
        return new_content(path, content, encoding).data
    text = text_of(path, head)
    return encode(with_line_ends(content, text.line_end), text.encoding)


def check_addition(head: bytes, added: bytes) -> None:
    """More bytes can change how a short file is decoded, and with that what counts as a token."""
    if bytes_hold_token(head) and (text := decode(head)):
        masked = Masked(text.text)
        check_still_masked(head + added, masked.shown, masked.values)


def text_of(path: SharedPath, data: bytes) -> Text:
    if is_document(path.name, data):
        raise _not_text(path, "a document")
    kind = binary_kind(data)
    if kind or (text := decode(data)) is None:
        raise _not_text(path, kind or "a binary file")
    return text


def _not_text(path: SharedPath, kind: str) -> Refusal:
    return Refusal(
        Code.INVALID,
        f"{path.shown} is {kind}, and plain text in its place would ruin it. Nothing was changed. Use a "
        "name such as .csv or .md, make it with a program through run_command, or send its bytes as base64.",
    )
