"""What may be disclosed of a permitted path: entries, an archive's members, a picture, raw bytes, text.

In text, the tenant sees each token as a [redacted ...] marker. No change may save a marker in place of its
token, or leave a token where redaction would miss it.
"""

import bisect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from obsigen.core.access.causes import KeptFromAgent
from obsigen.core.access.credentials import bytes_hold_token
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.rules import hidden_by, hidden_names
from obsigen.core.access.share import load_settings
from obsigen.core.base.encodings import Encoding
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.redaction import MARKER, find_tokens, redact_known, with_markers
from obsigen.core.system import fs

_CHARS_COMPARED = 10**10  # a bound on the work; no real edit comes near it

_MARKER_OR_REMAINS = re.compile(r"\[redacted", re.IGNORECASE)

_SPACED_OUT = re.compile(rb"(?:[^\0]\0{1,3}+){8,}+")

_KEEP_ASCII = ("utf-8", "cp125", "iso8859")


def visible_entries(directory: SharedPath, fd: int) -> list[fs.Entry]:
    """What a listing or a search may see in the directory that is open as `fd`."""
    entries = list(fs.scandir(fd))
    hidden = hidden_names(directory, [entry.name for entry in entries])
    return [entry for entry in entries if entry.name not in hidden] if hidden else entries


def hidden_endings(directory: SharedPath, fd: int) -> Counter[str]:
    """How many files with each ending `visible_entries` leaves out. Folders count under "/"."""
    entries = list(fs.scandir(fd))
    hidden = hidden_names(directory, [entry.name for entry in entries])
    return Counter(
        "/" if entry.is_dir(follow_symlinks=False) else os.path.splitext(entry.name)[1].lower()
        for entry in entries
        if entry.name in hidden
    )


def was_or_is_hidden(path: SharedPath) -> bool:
    """For a path of a stored turn: by the rules of that turn's time, or by today's."""
    today = [share for share in load_settings().shares if share.path == path.share.path]
    return any(hidden_by(SharedPath(share, path.parts)) for share in (path.share, *today))


def is_hidden_member(container: SharedPath, member: str) -> bool:
    """A member is secret if it would be as a file: unpacked under the container's name, or beside it."""
    names = [name for name in member.split("/") if name not in ("", ".", "..")]
    places = (container.parts, container.parts[:-1], ())
    return any(hidden_by(SharedPath(container.share, (*place, *names))) for place in places)


def secret_member(container: str, member: str) -> Refusal:
    return KeptFromAgent(f"{member} in {container} is kept from the agent.")


def check_picture(shown: str, text: str) -> None:
    """A picture can't be redacted. `text` is what is written on the page and on those beside it."""
    has_token = bool(find_tokens(text, by_value=False))
    if has_token or redact_known(text) != text:
        raise Refusal(
            Code.SECRET,
            f"{shown} holds a {'token' if has_token else 'secret'} on or next to that page, which a picture "
            "would give away. Use read_file.",
        )


def check_repaging(path: SharedPath, holds_secret: bool) -> None:
    """New line and page breaks can cut a token, or part it from the words that show it to be one."""
    if holds_secret:
        raise Refusal(
            Code.SECRET,
            f"{path.shown} holds a token, which a PDF of its pages could give away. Nothing was written. Ask "
            "the user to take the token out, or to make the PDF.",
        )


def check_merged_value(where: str, *, is_secret: bool) -> None:
    """In a letter, a value would stand without the header or the neighbours that show it to be secret."""
    if is_secret:
        raise Refusal(
            Code.SECRET,
            f"{where} is a secret, which a new file would give away. Nothing was written. "
            "Leave that column out.",
        )


def check_changes_shown(hidden: set[str], still_hidden: set[str]) -> None:
    """The marks of tracked changes could part a token from the words that show it to be one."""
    if not hidden <= still_hidden:
        raise Refusal(
            Code.SECRET, "has a token among its changes, which this would give away. Leave out `changes`."
        )


def check_raw_bytes(path: SharedPath, data: bytes, packs_a_secret: Callable[[], bool]) -> None:
    """Bytes are not redacted. `packs_a_secret` looks into a compressed document, which takes time."""
    if bytes_hold_token(data) or packs_a_secret():
        raise Refusal(
            Code.SECRET,
            f"{path.shown} holds a token or a secret file, which its bytes would give away. "
            "Read it without `base64`: in text, the token is replaced by a marker.",
        )


class Redacted:
    """A text as the tenant is `shown` it, with the real token for each marker in `values`."""

    def __init__(self, text: str) -> None:
        self.tokens = find_tokens(text)
        self.shown = with_markers(text, self.tokens)
        self.values = {token.marker: text[token.start : token.end] for token in self.tokens}

    @cached_property
    def markers(self) -> Counter[str]:
        return Counter(token.marker for token in self.tokens)

    def occurrences(self, old: str, *, overlapping: bool = False) -> Iterator[tuple[int, int]]:
        """Where `old` is in the shown text and in the real one. A match never takes part of a marker."""
        starts, ends, shifts = [], [], [0]
        for token in self.tokens:
            starts.append(token.start - shifts[-1])
            ends.append(starts[-1] + len(token.marker))
            shifts.append(token.end - ends[-1])

        def within_marker(place: int) -> bool:
            return bisect.bisect_left(starts, place) > bisect.bisect_right(ends, place)

        place, tries = self.shown.find(old), _CHARS_COMPARED // len(old)
        while place >= 0 and (tries := tries - 1) >= 0:
            whole = not within_marker(place) and not within_marker(place + len(old))
            if whole:
                yield place, place + shifts[bisect.bisect_right(ends, place)]
            place = self.shown.find(old, place + (len(old) if whole and not overlapping else 1))

    def check_markers_return(self, intended: str) -> None:
        """Refuse text that drops a token while holding a marker that stands for nothing here."""
        if not self.markers - Counter(MARKER.findall(intended)):
            return
        if self._false_markers(intended) > self._false_markers(self.shown):
            raise Refusal(
                Code.SECRET,
                "That would replace a real token with a marker that is not one of this file's. Nothing was "
                "changed. Read the file again, and copy each [redacted ...] marker exactly.",
            )

    def _false_markers(self, text: str) -> int:
        true = sum(marker in self.values for marker in MARKER.findall(text))
        return len(_MARKER_OR_REMAINS.findall(text)) - true


def with_tokens(text: str, values: Mapping[str, str]) -> str:
    return MARKER.sub(lambda marker: values.get(marker[0], marker[0]), text) if values else text


def refuse_markers(new: str, old: str = "") -> None:
    """A marker saved as it stands would pass for the token. One that `old` has already is just text."""
    if set(MARKER.findall(new)) - set(MARKER.findall(old)):
        raise Refusal(
            Code.SECRET,
            "That would save a [redacted ...] marker in place of the token that it stands for. Nothing was "
            "changed. Copy the file with cp and then edit it, or put a placeholder of your own there.",
        )


def check_still_redacted(text: str | None, intended: str, values: Mapping[str, str]) -> None:
    """Refuse new content in which a token that was put back would no longer be recognised.

    `text` is that content as it would be read next time, or None if it would be taken for binary.
    """
    expected = Counter(marker for marker in MARKER.findall(intended) if marker in values)
    if expected and (text is None or expected - Redacted(text).markers):
        raise Refusal(
            Code.SECRET,
            "After that change a redacted token could no longer be told from other text. Nothing was "
            "changed. Keep the text right next to each [redacted ...] marker as it is.",
        )


def check_none_bared(before: set[str], after: set[str], failure: str = "was not changed:") -> None:
    """Refuse an edit of a document after which one of its markers is no longer found."""
    if not before <= after:
        message = f"{failure} it would lay bare a token. Leave the text beside the marker as it is."
        raise Refusal(Code.SECRET, message)


def check_unforged(text: str, starts: list[int], old: str) -> None:
    """A file can hold a marker as plain text beside the token that it stands for."""
    if not all(text.startswith(old, start) for start in starts):
        raise Refusal(
            Code.SECRET,
            "That text holds a copy of a marker, not the token behind it. Leave the marker out of `old`.",
        )


def refuse_marker_bytes(path: SharedPath, old: bytes, new: bytes) -> None:
    """Tokens are not put back into bytes, so a marker among them would replace the real one."""
    if b"[redacted" in new.replace(b"\0", b"").lower() and bytes_hold_token(old):
        raise Refusal(
            Code.SECRET,
            f"That would replace a real token in {path.shown} with its marker. Send it as text instead.",
        )


def check_reading(data: bytes, encoding: Encoding) -> None:
    """Refuse a reading that would disguise a token and so get it past redaction.

    A code page can swallow or change its letters, a stretch of UTF-16 in other text spaces it out,
    and a stretch of ASCII in UTF-16 turns into Chinese characters.
    """
    if encoding.unit > 1:
        unspaced = data
    elif not encoding.codec.startswith(_KEEP_ASCII) or 0 in data:
        unspaced = _SPACED_OUT.sub(lambda run: run[0].replace(b"\0", b""), data)
    else:
        return
    bare = _token_texts(unspaced.decode("latin-1"))
    if encoding.unit > 1:  # the text's own tokens show in its bytes too, with zeros between their letters
        bare = [token.replace("\0", "") for token in bare]
    if bare and Counter(bare) - Counter(_token_texts(encoding.read(data))):
        raise Refusal(
            Code.SECRET, f"Read as {encoding.name}, this file would give away a token. Go on without it."
        )


def _token_texts(text: str) -> list[str]:
    return [text[token.start : token.end] for token in find_tokens(text)]
