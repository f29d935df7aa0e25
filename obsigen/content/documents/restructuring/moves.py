"""Where each cell and range of a sheet goes when rows or columns are inserted, deleted or sorted.

A line is a row or a column. Each kind of move says where one line goes, and where a span of them goes.
"""

import itertools
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

from obsigen.content.documents.formats.sheets import LAST_COLUMN, LAST_ROW, Area, Position, column_name

Span = tuple[int, int]


class Axis(IntEnum):
    """Its value is the place of a line's number in a position."""

    ROWS = 0
    COLUMNS = 1

    @property
    def other(self) -> "Axis":
        return Axis(1 - self)

    @property
    def last(self) -> int:
        return LAST_COLUMN if self else LAST_ROW

    def span(self, area: Area) -> Span:
        return area[self], area[self + 2]

    def spanning(self, area: Area, low: int, high: int) -> Area:
        return area._replace(left=low, right=high) if self else area._replace(top=low, bottom=high)

    def position(self, line: int, across: int) -> Position:
        return (across, line) if self else (line, across)

    def named(self, low: int, high: int) -> str:
        name, noun = (column_name, "column") if self else (str, "row")
        return f"{noun} {name(low)}" if low == high else f"{noun}s {name(low)} to {name(high)}"


class Torn(Exception):
    """Only some of a range's cells move, so that no range would hold the same ones afterwards."""


@dataclass(frozen=True, kw_only=True)
class Move(ABC):
    sheet: str
    axis: Axis = Axis.ROWS
    band: Area = Area()  # noqa: RUF009 (a tuple)
    """The columns that take part, where something stands beside the list that moves."""

    @property
    @abstractmethod
    def start(self) -> int:
        """A range that ends before this line stays as it is."""

    @abstractmethod
    def line(self, number: int) -> int | None:
        """None if it is deleted."""

    @abstractmethod
    def _span(self, area: Area, *, grows: bool) -> Span | None: ...

    def _runs(self, area: Area, *, grows: bool) -> Iterable[Span]:
        return filter(None, [self._span(area, grows=grows)])

    @property
    def is_whole(self) -> bool:
        return self.band == Area()

    def cell(self, row: int, column: int) -> Position | None:
        if not self.band.holds(row, column):
            return row, column
        line = self.line((row, column)[self.axis])
        return None if line is None else self.axis.position(line, (row, column)[self.axis.other])

    def nearest(self, row: int, column: int) -> Position:
        """Where the cell goes, or the one that takes its place."""
        return self.cell(row, column) or (row, column)

    def area(self, area: Area, *, grows: bool = True, may_tear: bool = False) -> Area | None:
        """None if all of it is deleted. With `grows`, a range over a whole list takes in new records."""
        inside, span = area.overlap(self.band), self.axis.span(area)
        if not inside or span == (1, self.axis.last) or (new := self._span(area, grows=grows)) == span:
            return area
        if inside != area and not may_tear:
            raise Torn
        return new and self.axis.spanning(area, *new)

    def pieces(self, area: Area, *, grows: bool = True) -> Iterator[Area]:
        """For what lies on cells, such as a rule, and so can be split."""
        if not (inside := area.overlap(self.band)) or self.axis.span(area) == (1, self.axis.last):
            yield area
            return
        runs = list(self._runs(inside, grows=grows))
        if runs == [self.axis.span(area)]:
            yield area
            return
        beside = (area._replace(right=inside.left - 1), area._replace(left=inside.right + 1))
        yield from (self.axis.spanning(inside, *run) for run in runs)
        yield from (side for side in beside if side.left <= side.right)


@dataclass(frozen=True, kw_only=True)
class Insertion(Move):
    at: int
    count: int
    pushes: bool = True
    """If not, the lines are free already, and only ranges grow."""
    records: Area | None = None
    """The list that the new lines join, at its start or its end."""
    like: int | None = None
    """The neighbour whose rules the new lines take."""

    @property
    def start(self) -> int:
        return self.at - 1

    @property
    def lines(self) -> range:
        return range(self.at, self.at + self.count)

    def line(self, number: int) -> int:
        return number + self.count if self.pushes and number >= self.at else number

    def _span(self, area: Area, *, grows: bool) -> Span | None:
        low, high = self.axis.span(area)
        joins = grows and self.records and self.axis.span(self.records)
        if joins and self.records and area.overlap(self.records) and low <= joins[0] and high >= joins[1]:
            return self._with_new_lines(low, high)
        return self._clipped(self.line(low), self.line(high))

    def _runs(self, area: Area, *, grows: bool) -> Iterable[Span]:
        low, high = self.axis.span(area)
        if grows and self.like is not None and low <= self.like <= high:
            return filter(None, [self._with_new_lines(low, high)])
        return super()._runs(area, grows=False)

    def _with_new_lines(self, low: int, high: int) -> Span | None:
        return self._clipped(min(self.line(low), self.at), max(self.line(high), self.lines[-1]))

    def _clipped(self, low: int, high: int) -> Span | None:
        return (low, min(high, self.axis.last)) if low <= self.axis.last else None


@dataclass(frozen=True, kw_only=True)
class Deletion(Move):
    lines: Sequence[int]
    """In order."""

    @property
    def start(self) -> int:
        return self.lines[0]

    def line(self, number: int) -> int | None:
        before = bisect_left(self.lines, number)
        return None if before < bisect_right(self.lines, number) else number - before

    def nearest(self, row: int, column: int) -> Position:
        line, across = (row, column)[self.axis], (row, column)[self.axis.other]
        return self.cell(row, column) or self.axis.position(line - bisect_left(self.lines, line), across)

    def _span(self, area: Area, *, grows: bool) -> Span | None:
        low, high = self.axis.span(area)
        new = low - bisect_left(self.lines, low), high - bisect_right(self.lines, high)
        if new[1] < new[0]:
            return None
        return new[0], high if high == self.axis.last else new[1]


@dataclass(frozen=True, kw_only=True)
class Reordering(Move):
    rows: range
    """Of the whole list."""
    places: Mapping[int, int]
    """The new number of each row that moves."""
    staying: Set[int] = frozenset()
    """Columns such as a running balance, whose formulas go by their place in the list."""
    _closed: dict[Span, bool] = field(default_factory=dict)

    @cached_property
    def start(self) -> int:
        return min(self.places)

    def line(self, number: int) -> int:
        return self.places.get(number, number)

    def cell(self, row: int, column: int) -> Position | None:
        return (row, column) if column in self.staying else super().cell(row, column)

    def one_row_of_each_range(self) -> set[int]:
        """A row that moves, for the whole list and for each part of it that a range was asked about."""
        moving = sorted(self.places)
        firsts = (moving[bisect_left(moving, top) :][:1] for top, _ in self._closed)
        return {self.start, *itertools.chain.from_iterable(firsts)}

    def _span(self, area: Area, *, grows: bool) -> Span | None:
        if area.top == area.bottom:
            return self.line(area.top), self.line(area.top)
        if not self._is_closed(area.top, area.bottom):
            raise Torn
        return area.top, area.bottom

    def _runs(self, area: Area, *, grows: bool) -> Iterable[Span]:
        if area.top < area.bottom and self._is_closed(area.top, area.bottom):
            return [(area.top, area.bottom)]
        runs: list[Span] = []
        for row in sorted(map(self.line, range(area.top, area.bottom + 1))):
            runs.append((runs.pop()[0], row) if runs and runs[-1][1] == row - 1 else (row, row))
        return runs

    def _is_closed(self, top: int, bottom: int) -> bool:
        """Whether these rows only change places among themselves."""
        if (top, bottom) not in self._closed:
            self._closed[top, bottom] = all(
                (top <= old <= bottom) == (top <= new <= bottom) for old, new in self.places.items()
            )
        return self._closed[top, bottom]
