"""What every kind of workbook has: sheets of cells, and their addresses. Rows and columns count from 1."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from obsigen.content.documents.jobs import Fault, listed

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
CELL_CHARS = 32_767
_NO_SHEET_NAME = re.compile(r"(?i)^history$|^\s*$|^'|'$|[\\/?*:\[\]\0-\x1f\ud800-\udfff\ufffe\uffff]")
_CORNER = re.compile(r"\$?([A-Z]{0,3})\$?([1-9][0-9]{0,6})?")

Position = tuple[int, int]
"""A row and a column."""
Place = tuple[str, int, int]
"""A sheet's name, a row and a column."""


class Area(NamedTuple):
    top: int = 1
    left: int = 1
    bottom: int = LAST_ROW
    right: int = LAST_COLUMN

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    @property
    def is_cell(self) -> bool:
        return self[:2] == self[2:]

    @property
    def size(self) -> tuple[int, int]:
        """Its height and width."""
        return self.bottom - self.top + 1, self.right - self.left + 1

    def resized(self, height: int, width: int) -> "Area":
        return Area(self.top, self.left, self.top + height - 1, self.left + width - 1)

    def overlap(self, other: "Area") -> "Area | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Area(top, left, bottom, right) if top <= bottom and left <= right else None

    def including(self, other: "Area") -> "Area":
        """The smallest area that holds both."""
        return Area(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def positions(self) -> Iterator[Position]:
        """Row by row."""
        return itertools.product(range(self.top, self.bottom + 1), range(self.left, self.right + 1))

    def __str__(self) -> str:
        first = cell_name(self.top, self.left)
        return first if self.is_cell else f"{first}:{cell_name(self.bottom, self.right)}"


def area_of(text: str) -> Area | None:
    """From `B2`, `A1:D20`, `A:C` or `2:9`. None if it is none of these."""
    first, colon, last = text.strip().upper().partition(":")
    if not colon:
        cell = _CORNER.fullmatch(first)
        row, column = (int(cell[2] or 0), column_number(cell[1])) if cell else (0, 0)
        return Area(row, column, row, column) if 0 < row <= LAST_ROW and 0 < column <= LAST_COLUMN else None
    start, end = _CORNER.fullmatch(first), _CORNER.fullmatch(last)
    if not (start and end and any(start.groups()) and any(end.groups())):
        return None
    top, bottom = sorted((int(start[2] or 1), int(end[2] or LAST_ROW)))
    left, right = sorted((column_number(start[1]) or 1, column_number(end[1]) or LAST_COLUMN))
    return Area(top, left, bottom, right) if bottom <= LAST_ROW and right <= LAST_COLUMN else None


@functools.cache
def column_number(letters: str) -> int:
    return functools.reduce(lambda number, letter: number * 26 + ord(letter) - 64, letters.upper(), 0)


@functools.cache
def column_name(number: int) -> str:
    return column_name((number - 1) // 26) + chr(65 + (number - 1) % 26) if number > 0 else ""


def cell_name(row: int, column: int) -> str:
    return f"{column_name(column)}{row}"


def position_of(name: str) -> Position:
    """From a cell's name as a file stores it."""
    letters = name.rstrip("0123456789")
    return int(name[len(letters) :]), column_number(letters)


class Cell(NamedTuple):
    shown: str = ""
    """As the spreadsheet shows it. A formula with no current value shows as the formula."""
    exact: str = ""
    """Before its format rounds it."""
    formula: str = ""


Row = tuple[int, dict[int, Cell]]
"""Its number, and its cells that are not empty by column."""


@dataclass(frozen=True, slots=True)
class Sheet:
    name: str
    rows: Callable[[], Iterable[Row]]
    extras: Callable[[], Iterable[str]] = tuple
    """Lines for comments and text boxes. Call it after `rows`."""
    state: str = ""
    """Such as "hidden"."""
    extent: str = ""


def sheet_named(wanted: str, names: Sequence[str]) -> str:
    for spelling in (str, str.casefold, lambda name: name.strip(" '").casefold()):
        if found := [name for name in names if spelling(name) == spelling(wanted)]:
            return found[0]
    raise Fault(f"has no sheet named {wanted!r}. Its sheets: {', '.join(names)}.")


def sheet_name_fault(name: str) -> str | None:
    """Why Excel would not take it."""
    if _NO_SHEET_NAME.search(name) or len(name.encode("utf-16-le", "replace")) > 62:
        rule = "Give it another, of at most 31 characters and without : \\ / ? * [ ]"
        return f"Excel does not take {name!r} as a sheet's name. {rule}"
    return None


def places(sheet: str, area: Area) -> Iterator[Place]:
    return ((sheet, row, column) for row, column in area.positions())


def place_name(place: Place) -> str:
    return f"{place[0]}!{cell_name(*place[1:])}"


def place_names(found: Iterable[Place]) -> str:
    return listed(map(place_name, sorted(found)))
