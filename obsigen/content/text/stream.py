"""Reads a text file of any size with its tokens already replaced, and cuts out what fits into one reply."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from obsigen.content.text.decoding import binary_kind, corrected, encoding_in, plain
from obsigen.core.access.disclosure import check_reading
from obsigen.core.access.opening import BLOCK_BYTES, OpenFile
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.encodings import Encoding
from obsigen.core.base.limits import READ_CHARS
from obsigen.core.base.redaction import CONTEXT_CHARS, redact_between

_CONTEXT_BYTES = 4 * CONTEXT_CHARS
_PAGE_CHARS = 65536
_NEXT_CHARS = 4096  # for a token that is wrapped onto the next lines

Block = tuple[int, str]
"""The number of a line, and text that starts in it. Only an overlong line spans blocks."""

_BESIDE_A_ROW = 10  # bytes for a line's number or a file's size


def encoding_of(file: OpenFile) -> Encoding | None:
    """None for a binary file."""
    if binary_kind(file.head):
        return None
    whole_lines = file.head.rpartition(b"\n")[0] if file.size > len(file.head) else b""
    return encoding_in(whole_lines or file.head, file.path.share.encoding)


@dataclass
class TextStream:
    file: OpenFile
    encoding: Encoding
    """May change while reading: a long export can be plain ASCII for its first megabytes."""
    cancel: Cancel
    chosen: str | None = None

    def __post_init__(self) -> None:
        self.encoding = corrected(self.encoding, self.chosen)
        self._undecided = self.chosen is None and self.encoding == Encoding() and self.file.head.isascii()
        feed, back = (end.encode(self.encoding.codec) for end in "\n\r")
        self._line_end = back if feed not in self.file.head and back in self.file.head else feed

    def blocks(self, first_line: int = 1, skip: Callable[[bytes], bool] | None = None) -> Iterator[Block]:
        """From the block that holds `first_line`. Earlier ones, and those to `skip`, are only counted."""
        line, start, previous = 1, len(self.encoding.mark), b""
        while data := self._next_block(start):
            self.cancel.check()
            start += len(data)
            last = start >= self.file.size
            lines = 0 if last else self._count_lines(data)
            if (last or line + lines >= first_line) and not (skip and skip(data)):
                cut_short = not last and not data.endswith(self._line_end)
                following = self.file.read(start, _CONTEXT_BYTES) if cut_short else b""
                yield from _redacted(
                    line, first_line, *self._text(previous[-_CONTEXT_BYTES:], data, following)
                )
            line, previous = line + lines, data

    def _next_block(self, start: int) -> bytes:
        data = self.file.read(start, BLOCK_BYTES)
        if start + len(data) >= self.file.size:
            return data
        unit = self.encoding.unit
        # Cut between lines, else between words, so that no character is split.
        for separator in (self._line_end, *(sign.encode(self.encoding.codec) for sign in " ,")):
            place = data.rfind(separator)
            while place > 0 and place % unit:
                place = data.rfind(separator, 0, place + unit - 1)
            if place >= 0 and (separator == self._line_end or place > len(data) // 2):
                return data[: place + unit]
        return data

    def _count_lines(self, data: bytes) -> int:
        if self.encoding.unit == 1:
            # Three times as fast as `count`, which looks at one byte at a time.
            return len(data) - len(data.replace(self._line_end, b""))
        return plain(self.encoding.read(data)).count("\n")

    def _text(self, before: bytes, data: bytes, after: bytes) -> list[str]:
        if self._undecided and not data.isascii():
            found = encoding_in(data, self.file.path.share.encoding)
            if found and found.unit == 1 and not found.mark:
                self.encoding, self._undecided = found, False
        check_reading(before + data + after, self.encoding)
        return [plain(self.encoding.read(part)) for part in (before, data, after)]


@dataclass(frozen=True, slots=True)
class Window:
    text: str
    next_line: int | None = None
    """Where to go on, when more follows."""
    total_lines: int | None = None
    """Known when the end was reached."""
    next_column: int | None = None
    """Where the rest of a line begins that was too long."""


def line_window(
    blocks: Iterable[Block], first: int, limit: int | None, column: int = 1, page_bytes: int | None = None
) -> Window:
    """Up to `limit` lines, from line `first` on."""
    text, total, to_skip = "", 0, column - 1
    for line, block in blocks:
        total = line + block.count("\n") - (not block or block.endswith("\n"))
        text += block[_after_lines(block, first - line) :]
        if to_skip:
            skipped = len(text[:to_skip].partition("\n")[0])
            text, to_skip = text[skipped:], to_skip - skipped
        end = len(text) if limit is None else _after_lines(text, limit)
        room = READ_CHARS if page_bytes is None else characters_within(text, page_bytes, numbered=True)
        if end > room:
            end = text.rfind("\n", 0, room) + 1
            if not end:
                return Window(text[:room], first + 1, next_column=column + room)
        if end < len(text):
            return Window(text[:end], first + text.count("\n", 0, end))
    return Window(text, total_lines=total)


@dataclass
class Room:
    """The room left in a reply: `rows`, and with `size` only that many bytes. The first row always fits."""

    rows: int
    size: int | None = None
    _used: int = 0

    def takes(self, *row: str) -> bool:
        self.rows -= 1
        if self.size is None or self.rows < 0:
            return self.rows >= 0
        is_first = not self._used
        self._used += sum(map(size_of, row)) + _BESIDE_A_ROW
        return is_first or self._used <= self.size


def characters_within(text: str, size: int, *, numbered: bool = False) -> int:
    """How many characters from the start of `text` fit into `size` bytes."""

    def size_of_first(count: int) -> int:
        numbers = text.count("\n", 0, count) if numbered else 0
        return size_of(text[:count]) + _BESIDE_A_ROW * numbers

    return bisect_right(range(1, min(len(text), size) + 1), size, key=size_of_first)


def _redacted(line: int, first_line: int, *parts: str) -> Iterator[Block]:
    """A page's worth first and then the rest, since most readers stop there and redacting takes time."""
    before, text, after = parts
    start, is_first = 0, True
    while start < len(text) or is_first:
        end = (text.find("\n", start + _PAGE_CHARS) + 1 if is_first else 0) or len(text)
        lines = text.count("\n", start, end) if end < len(text) else 0
        if end == len(text) or line + lines > first_line:
            lead = text[max(0, start - CONTEXT_CHARS) : start] if start else before[-CONTEXT_CHARS:]
            yield line, redact_between(lead, text[start:end], text[end : end + _NEXT_CHARS] or after)
            is_first = False
        start, line = end, line + lines


def size_of(text: str) -> int:
    """Some clients show a model the text as JSON, and measure that."""
    return len(json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace"))


def _after_lines(text: str, count: int) -> int:
    place = 0
    for _ in range(count):
        place = text.find("\n", place) + 1
        if not place:
            return len(text)
    return place
