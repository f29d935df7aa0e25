"""What a command has printed on one stream. It is held in memory alone, and read by offsets."""

import threading
from typing import NamedTuple

from obsigen.core.base.redaction import CONTEXT_CHARS

HELD_BYTES = 4 << 20
"""Of each stream, so that what a reply leaves out can be read afterwards."""
_PART_OF_LINE = 256
_LONGEST_CHARACTER = 4


class Piece(NamedTuple):
    """A part of a stream, with its surroundings, which tell whether it holds part of a token."""

    before: bytes
    data: bytes
    end: int
    after: bytes = b""

    @property
    def start(self) -> int:
        return self.end - len(self.data)


class Output:
    """Holds the head and the tail of a stream, in constant memory. A reply has `limit` bytes at most."""

    def __init__(self, limit: int, held: int = 0) -> None:
        self.limit = limit
        self._room = max(limit, held)
        self._head = bytearray()
        self._tail = bytearray()
        self.total = 0
        self._lock = threading.Lock()

    @property
    def truncated(self) -> bool:
        return self.total > self.limit

    @property
    def held_bytes(self) -> int:
        return len(self._head) + len(self._tail)

    def add(self, data: bytes) -> None:
        with self._lock:
            self._add(data)
            self.total += len(data)

    def shrink(self) -> None:
        """Let go of all but the two ends that one reply gives."""
        with self._lock:
            if self._room > self.limit:
                held, self._room = bytes(self._head + self._tail), self.limit
                self._head, self._tail = bytearray(), bytearray()
                self._add(held)

    def text(self) -> str:
        return self.since(0).data.decode(errors="replace")

    def since(self, start: int) -> Piece:
        """As `ends`, in one piece."""
        head, tail = self.ends(start, self.limit)
        if tail is None:
            return head
        gap = gap_line(head.data[-1:] in b"\n", tail.start - head.end).encode()
        return Piece(head.before, head.data + gap + tail.data, tail.end)

    def ends(self, start: int, size: int) -> tuple[Piece, Piece | None]:
        """All from `start` on if that is held and has at most `size` bytes, or else its two ends."""
        with self._lock:
            lost = self._lost()
            is_whole = not lost or start >= lost.stop
            if is_whole and self.total - start <= size:
                return self._piece(start, self.total), None
            head_end = self._cut_before(start, start + size // 2)
            tail_start = self._cut_after(self.total - (size - size // 2))
            if not is_whole:
                head_end, tail_start = max(start, min(head_end, lost.start)), max(tail_start, lost.stop)
            return self._piece(start, head_end), self._piece(tail_start, self.total)

    def page(self, start: int, end: int, size: int) -> Piece:
        """The first `size` bytes that are held between the offsets."""
        with self._lock:
            lost = self._lost()
            if start in lost:
                start = min(lost.stop, end)
            elif lost and start < lost.start:
                end = min(end, lost.start)
            return self._piece(start, end if end - start <= size else self._cut_before(start, start + size))

    def _add(self, data: bytes) -> None:
        head_room = self._room // 2 - len(self._head)
        tail_room = self._room - self._room // 2
        self._head += data[:head_room]
        self._tail += data[max(head_room, len(data) - tail_room) :]
        del self._tail[:-tail_room]

    def _lost(self) -> range:
        """Widened to line ends when they are near: half a token would slip past redaction."""
        if self.total == self.held_bytes:
            return range(0)
        start = self._head.rfind(b"\n", -_PART_OF_LINE) + 1 or len(self._head)
        skipped = self._tail.find(b"\n", 0, min(_PART_OF_LINE, len(self._tail) - 1)) + 1
        return range(start, self.total - len(self._tail) + skipped)

    def _bytes(self, start: int, end: int) -> bytes:
        tail_start, start = self.total - len(self._tail), max(0, start)
        tail = self._tail[max(0, start - tail_start) : max(0, end - tail_start)]
        return bytes(self._head[start:end] + tail)

    def _piece(self, start: int, end: int) -> Piece:
        before, after = self._bytes(start - CONTEXT_CHARS, start), self._bytes(end, end + CONTEXT_CHARS)
        return Piece(before, self._bytes(start, end), end, after)

    def _cut_before(self, start: int, end: int) -> int:
        """At a line's end if one is near, or else between two characters."""
        near = max(start, end - _PART_OF_LINE)
        if (found := self._bytes(near, end).rfind(b"\n")) >= 0:
            return near + found + 1
        places = range(end, max(start, end - _LONGEST_CHARACTER), -1)
        return next(filter(self._starts_a_character, places), end)

    def _cut_after(self, start: int) -> int:
        if (found := self._bytes(start, min(start + _PART_OF_LINE, self.total - 1)).find(b"\n")) >= 0:
            return start + found + 1
        return next(filter(self._starts_a_character, range(start, start + _LONGEST_CHARACTER)), start)

    def _starts_a_character(self, offset: int) -> bool:
        return not b"\x80" <= self._bytes(offset, offset + 1) < b"\xc0"


def gap_line(at_line_start: bool, size: int) -> str:
    return ("" if at_line_start else "\n") + f"[... {size:,} bytes left out ...]\n"
