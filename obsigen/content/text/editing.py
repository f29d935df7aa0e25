"""Turns an edit or a write into the bytes that a text file should have, in its own encoding and line ends.

Edits are matched against the text as the tenant sees it, so no outcome depends on what a marker hides.
"""

import bisect
import itertools
import os
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from obsigen.content.text.decoding import (
    LINE_END,
    Text,
    binary_kind,
    corrected,
    declared_encoding,
    decode,
    decode_as,
    encoding_named,
    has_document_name,
    is_office_file,
    is_pdf,
    plain,
)
from obsigen.core.access.credentials import bytes_hold_token
from obsigen.core.access.disclosure import (
    Redacted,
    check_still_redacted,
    check_unforged,
    refuse_marker_bytes,
    refuse_markers,
    with_tokens,
)
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.encodings import Encoding, code_page
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import EDITED_BYTES, READ_CHARS
from obsigen.core.base.redaction import MARKER
from obsigen.core.base.visible import size_text

_WIDE_LINE_END = re.compile(r"\r{1,2}\n")
_UNREADABLE = re.compile("[\ud800-\udfff\ufffd]")
_BARE_LINE_FEED = re.compile(r"(?<!\r)\n")
# Windows and other systems give these Shift-JIS characters, the wave dash first, different code points.
_WINDOWS_TWINS = str.maketrans("\u301c\u2016\u2212¢£¬", "\uff5e\u2225\uff0d\uffe0\uffe1\uffe2")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

_LINES_COMPARED = 200_000
_LINES_SHOWN = 12
_LINE_CHARS = 300

_LINES_NAMED = 20
_MOST_PLACES = 500_000


@dataclass(frozen=True, slots=True)
class Edit:
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True, slots=True)
class Edited:
    data: bytes
    shown_before: str
    shown_after: str
    replacements: int


@dataclass(frozen=True, slots=True)
class Composed:
    data: bytes
    note: str | None = None


def text_of(path: SharedPath, data: bytes) -> Text:
    if is_pdf(path.name, data):
        raise Refusal(
            Code.INVALID,
            f"{path.shown} is a PDF, whose text can't be edited. Nothing was changed. Change the document "
            "that it was made from, or make a new one with create_document.",
        )
    if is_office_file(path.name, data):
        raise _not_text(path, "a document")
    kind = binary_kind(data)
    if kind or (text := decode(data, path.share.encoding)) is None:
        raise _not_text(path, kind or "a binary file")
    return text


def apply_edits(data: bytes, encoding: Encoding, edits: Sequence[Edit], cancel: Cancel) -> Edited:
    """Applies all of them or none. Each edit sees the result of those before it."""
    text = decode_as(data, encoding)
    original = redacted = Redacted(text.text)
    values = dict(original.values)
    replacements = 0
    for number, edit in enumerate(edits, 1):
        cancel.check()
        which = f"Edit {number} of {len(edits)}: " if len(edits) > 1 else ""
        old, new = _as_spelled(LINE_END.sub("\n", edit.old), redacted.shown), LINE_END.sub("\n", edit.new)
        places = _places(redacted, old, edit.everywhere, which)
        if len(places) > _MOST_PLACES or len(data) + len(places) * (len(new) - len(old)) > EDITED_BYTES:
            raise Refusal(
                Code.TOO_LARGE,
                f"{which}An edit makes at most {_MOST_PLACES:,} replacements, and a file of at most "
                f"{size_text(EDITED_BYTES)}. Use run_command.",
            )
        intended = _replaced(redacted.shown, [shown for shown, _ in places], len(old), new)
        redacted.check_markers_return(intended)
        real_old = with_tokens(old, redacted.values)
        check_unforged(text.text, [real for _, real in places], real_old)
        refuse_markers(with_tokens(new, values), text.text)
        data = _splice(data, text, [real for _, real in places], real_old, with_tokens(new, values))
        # After every edit, or the next one could probe a token that this one laid bare.
        _check_read_back(data, intended, values)
        text = decode_as(data, encoding)
        redacted = Redacted(text.text)
        values |= redacted.values
        replacements += len(places)
    original.check_markers_return(redacted.shown)
    return Edited(data, original.shown, redacted.shown, replacements)


def new_content(path: SharedPath, content: str | bytes, encoding: str | None) -> Composed:
    if isinstance(content, bytes):
        return Composed(content)
    if has_document_name(path.name):
        raise _not_text(path, "a document")
    if path.name.lower().endswith((".ps1", ".psm1")) and not (content.isascii() or content.startswith("#!")):
        encoding = encoding or "utf-8-sig"  # without the mark, Windows PowerShell reads the old code page
    chosen = encoding_named(encoding) if encoding else code_page(_declared(content) or "") or Encoding()
    content = content.removeprefix("\ufeff") if chosen.mark else content
    refuse_markers(content)
    return Composed(chosen.mark + _encode(content, chosen))


def replacement(path: SharedPath, old: bytes, content: str | bytes, encoding: str | None) -> Composed:
    """Text keeps the old file's encoding and line ends, and gets its tokens back."""
    if isinstance(content, bytes):
        refuse_marker_bytes(path, old, content)
        return Composed(content)
    if not old:
        return new_content(path, content, encoding)
    text = text_of(path, old)
    redacted = Redacted(text.text)
    redacted.check_markers_return(content)
    kept = _redeclared(text.encoding, text.text, content) or text.encoding
    chosen = encoding_named(encoding) if encoding else kept
    refuse_markers(real := with_tokens(content, redacted.values), text.text)
    data = rewritten(text, real, chosen)
    _check_read_back(data, content, redacted.values)
    if redacted.values.keys() - set(MARKER.findall(content)):
        return Composed(data, "The new text leaves out a token that the file held.")
    if len(content) <= READ_CHARS < len(text.text):
        return Composed(data, "The old text was longer than one read gives, and all of it was replaced.")
    return Composed(data, None if encoding else left_ascii(path, old, data))


def addition(path: SharedPath, sample: bytes, content: str | bytes, encoding: str | None) -> Composed:
    """What to append to a file. `sample` is its start, and enough of the rest to tell its encoding."""
    if isinstance(content, bytes) or not sample:
        return new_content(path, content, encoding)
    text = text_of(path, sample)
    refuse_markers(content, text.text)
    chosen = corrected(text.encoding, encoding)
    data = _encode(_with_line_ends(content.removeprefix("\ufeff"), text.line_end), chosen)
    note = guessed(chosen, content) or (None if encoding else left_ascii(path, sample, data))
    return Composed(data, note)


def check_addition(head: bytes, added: bytes) -> None:
    """More bytes can change how a short file is decoded, and with that what counts as a token."""
    if bytes_hold_token(head) and (text := decode(head)):
        redacted = Redacted(text.text)
        _check_read_back(head + added, redacted.shown, redacted.values)


def guessed(encoding: Encoding, new: str) -> str | None:
    if encoding.sure or new.isascii():
        return None
    return f"The new text was saved as {encoding.name}, which is a guess at the file's encoding."


def left_ascii(path: SharedPath, old: bytes, new: bytes) -> str | None:
    """A table in plain ASCII does not show which encoding its reader expects."""
    if not path.name.lower().endswith((".csv", ".tsv")) or not old.isascii() or 0 in old or new.isascii():
        return None
    return (
        "The file was plain ASCII and is now UTF-8 with no mark, which Excel and older programs misread. "
        'For them, write it whole with encoding "utf-8-bom" or "windows-1252".'
    )


def misdeclared(encoding: Encoding, before: str, after: str) -> str | None:
    """An edit changes only the bytes that it names, so it cannot follow a new declaration."""
    declared = _redeclared(encoding, before, after)
    if declared is None or declared.codec == encoding.codec or (after.isascii() and encoding.unit == 1):
        return None
    return (
        f"The file now declares {declared.name} but is still {encoding.name}. "
        f'To convert it, write it whole with encoding "{declared.name}".'
    )


def near_lines(text: str, old: str) -> str:
    """Advice that quotes the lines of `text` most like `old`."""
    lines = text.removesuffix("\n").split("\n", _LINES_COMPARED)[:_LINES_COMPARED]
    wanted = old.strip("\n").split("\n")[:_LINES_SHOWN]
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    sought = wanted[anchor].strip().lower()[:_LINE_CHARS]
    pieces = list(dict.fromkeys(sought[place : place + 3] for place in range(max(1, len(sought) - 2))))
    pieces = pieces[:: len(pieces) // 24 + 1]
    neighbours = {line.strip() for line in wanted}

    def likeness(index: int) -> tuple[int, int, int]:
        line = lines[index].strip().lower()
        around = lines[max(0, index - anchor) : index - anchor + len(wanted)]
        shared = sum(piece in line for piece in pieces)
        agreeing = sum(other.strip() in neighbours for other in around) if shared else 0
        return shared, agreeing, -abs(len(line) - len(sought))

    best = max(range(len(lines)), key=likeness)
    first = max(0, best - anchor - 1)
    quoted = lines[first : best - anchor + len(wanted) + 1]
    listing = "\n".join(f"{number}: {line[:_LINE_CHARS]}" for number, line in enumerate(quoted, first + 1))
    if not likeness(best)[0]:
        return f"Nothing is much like it: read the file again. The nearest lines are:\n{listing}"
    if old.strip() and "".join(old.split()) in "".join("".join(quoted).split()):
        return (
            f"These lines differ from it only in spaces, tabs or line breaks. Copy them exactly:\n{listing}"
        )
    return f"Copy it exactly from the file. The nearest lines are:\n{listing}"


def rewritten(text: Text, content: str, encoding: Encoding) -> bytes:
    """`content` in place of all of `text`. A line that stays keeps its own line end and stray bytes."""
    line_end = text.line_end
    content = content.removeprefix("\ufeff") if text.encoding.mark or encoding.mark else content
    regular = line_end == "\r" or _with_line_ends(text.text, line_end) == text.raw
    if regular or encoding.codec != text.encoding.codec:
        return encoding.mark + _encode(_with_line_ends(content, line_end), encoding)
    kept: dict[str, deque[str]] = defaultdict(deque)
    for line in _LINE.findall(text.raw):
        kept[plain(line)].append(line)
    return encoding.mark + b"".join(
        kept[line].popleft().encode(encoding.codec, encoding.errors)
        if kept.get(line)
        else _encode(_with_line_ends(line, line_end), encoding)
        for line in _LINE.findall(content)
    )


def _splice(data: bytes, text: Text, starts: Iterable[int], old: str, new: str) -> bytes:
    """Replace `old` at each of `starts` in `text.text`. Every other byte of `data` is copied."""
    encoding = text.encoding
    # What the two have in common keeps its bytes too.
    same_start = len(os.path.commonprefix([old, new]))  # noqa: RUF071 (text, not paths)
    same_end = len(os.path.commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))  # noqa: RUF071
    new = new[same_start : len(new) - same_end]
    raw_place, usual_end = _raw_places(text), text.line_end
    ends_matter = "\n" in new and len(text.raw) != len(text.text)

    pieces: list[bytes] = []
    copied, characters, position = 0, 0, len(encoding.mark)
    for start in starts:
        first, last = raw_place(start + same_start), raw_place(start + len(old) - same_end)
        replaced = text.raw[first:last]
        own_end = LINE_END.search(text.raw, last, last + 4096) if ends_matter else None
        position += _size(text.raw[characters:first], encoding)
        pieces += [
            data[copied:position],
            _in_style(new, replaced, own_end[0] if own_end else usual_end, encoding),
        ]
        copied = position = position + _size(replaced, encoding)
        characters = last
    return b"".join([*pieces, data[copied:]])


def _with_line_ends(content: str, line_end: str) -> str:
    """A `\\r\\n` that the caller spelled out stays."""
    return content if line_end == "\n" else _BARE_LINE_FEED.sub(line_end, content)


def _encode(content: str, encoding: Encoding) -> bytes:
    """Exactly `content`, or a refusal: never a question mark or a look-alike."""
    for form in (content, unicodedata.normalize("NFC", content)):
        if (data := _exactly(form, encoding)) is not None:
            return data
    odd = next((letter for letter in dict.fromkeys(form) if _exactly(letter, encoding) is None), form[0])
    name = unicodedata.name(odd, "not a character")
    # Even a sure reading may fit several code pages.
    guess = "" if encoding.codec.startswith("utf") else " (if it is another, pass `encoding`)"
    raise Refusal(
        Code.UNENCODABLE,
        f"The file's encoding, {encoding.name}{guess}, has no U+{ord(odd):04X} ({name}). Nothing was "
        'changed. Use other characters, or convert the file by writing it whole with encoding "utf-8".',
    )


def _exactly(content: str, encoding: Encoding) -> bytes | None:
    try:
        data = content.encode(encoding.codec)
        content.encode(encoding.within or encoding.codec)
    except UnicodeEncodeError:
        return None
    read_back = content.translate(_WINDOWS_TWINS) if encoding.codec == "cp932" else content
    return data if encoding.codec.startswith("utf") or data.decode(encoding.codec) == read_back else None


def _size(raw: str, encoding: Encoding) -> int:
    return len(raw.encode(encoding.codec, encoding.errors))


def _raw_places(text: Text) -> Callable[[int], int]:
    """Maps a place in `text.text` to the same place in `text.raw`."""
    if len(text.raw) == len(text.text):
        return lambda place: place
    places, extra = [], [0]
    for end in _WIDE_LINE_END.finditer(text.raw):
        places.append(end.start() - extra[-1])
        extra.append(extra[-1] + len(end[0]) - 1)
    return lambda place: place + extra[bisect.bisect_left(places, place)]


def _in_style(new: str, replaced: str, line_end: str, encoding: Encoding) -> bytes:
    """`new`, taking over in order the line ends and the stray bytes of what it replaces."""
    line_ends = itertools.chain(LINE_END.findall(replaced), itertools.repeat(line_end))
    strays = iter(_UNREADABLE.findall(replaced))
    pieces = []
    for piece in re.split("([\n\ufffd])", new):
        if piece == "\ufffd" and (stray := next(strays, None)):
            pieces.append(stray.encode(encoding.codec, encoding.errors))
        else:
            pieces.append(_encode(next(line_ends) if piece == "\n" else piece, encoding))
    return b"".join(pieces)


def _as_spelled(old: str, shown: str) -> str:
    """A model types composed accents even when the file has them decomposed."""
    if old.isascii() or old in shown:
        return old
    forms = (unicodedata.normalize("NFC", old), unicodedata.normalize("NFD", old))
    return next((form for form in forms if form in shown), old)


def _places(redacted: Redacted, old: str, everywhere: bool, which: str) -> list[tuple[int, int]]:
    found = list(itertools.islice(redacted.occurrences(old), _MOST_PLACES + 1))
    if len(found) == 1 and not everywhere:  # "aa" in "aaa" is ambiguous too
        found = list(itertools.islice(redacted.occurrences(old, overlapping=True), 2))
    if not found:
        advice = near_lines(redacted.shown, old)
        raise Refusal(Code.NO_MATCH, f"{which}`old` is not in the file, so nothing was changed. {advice}")
    if len(found) > 1 and not everywhere:
        raise _ambiguous(redacted.shown, found, which)
    return found


def _ambiguous(shown: str, places: list[tuple[int, int]], which: str) -> Refusal:
    lines = ", ".join(str(shown.count("\n", 0, place) + 1) for place, _ in places[:_LINES_NAMED])
    more = " and later" if len(places) > _LINES_NAMED else ""
    count = len(places) if len(places) <= _MOST_PLACES else f"over {_MOST_PLACES:,}"
    return Refusal(
        Code.AMBIGUOUS,
        f"{which}`old` occurs {count} times, at lines {lines}{more}, so nothing was changed. "
        "Add the text around the one you mean, or pass all: true.",
    )


def _replaced(text: str, starts: list[int], length: int, new: str) -> str:
    kept = zip([0, *(start + length for start in starts)], [*starts, len(text)], strict=True)
    return new.join(text[start:end] for start, end in kept)


def _declared(content: str) -> str | None:
    return declared_encoding(content[:1024].encode("ascii", "ignore"))


def _redeclared(encoding: Encoding, old: str, content: str) -> Encoding | None:
    """New text that declares another encoding than the old did is saved as it says."""
    name = _declared(content)
    if name is None or name == _declared(old):
        return None
    if name.replace("-", "") == "utf8":
        return None if encoding.codec == "utf-8" else Encoding()
    return code_page(name)


def _not_text(path: SharedPath, kind: str) -> Refusal:
    return Refusal(
        Code.INVALID,
        f"{path.shown} is {kind}, and plain text in its place would ruin it. Nothing was changed. Use a "
        "name such as .csv or .md, use create_document or edit_workbook, or send its bytes as base64.",
    )


def _check_read_back(data: bytes, intended: str, values: Mapping[str, str]) -> None:
    """The next read guesses the encoding anew, and must still find each token."""
    if values:
        text = decode(data)
        check_still_redacted(text.text if text else None, intended, values)
