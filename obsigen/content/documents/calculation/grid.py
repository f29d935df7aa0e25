"""The values of a workbook's cells while it is computed, and the ranges and arrays that formulas work on."""

import bisect
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP
from typing import Any, TypeVar

from obsigen.content.documents.calculation.values import Doubt, Unknown, rounded, supported, undisputed
from obsigen.content.documents.formats.cell_formats import decimals_shown
from obsigen.content.documents.formats.package import child, outermost
from obsigen.content.documents.formats.sheets import LAST_COLUMN, Area, Place, area_of
from obsigen.content.documents.formats.xlsx import Picker, StoredCell, Value, Workbook

T = TypeVar("T")

LARGEST_ARRAY = 12_000_000
_REMEMBERED = 24
_COLUMNS_APART = 12
_CELLS_APART = 24
"""So many columns and cells of a large sheet are read one by one. Each takes a search of the whole sheet."""


@dataclass(frozen=True, slots=True)
class Pending:
    """Stands in a cell until the formula at `place` is computed."""

    place: Place


class Needs(Exception):
    """These formulas must be computed first."""

    def __init__(self, places: list[Place]) -> None:
        self.places = places


Held = Value | Pending | Doubt


@dataclass(slots=True)
class _Column:
    rows: "array[int]" = field(default_factory=lambda: array("i"))
    values: list[Held] = field(default_factory=list)

    def put(self, row: int, value: Held) -> None:
        if not self.rows or self.rows[-1] < row:  # as when a sheet is read
            self.rows.append(row)
            self.values.append(value)
        elif self.rows[index := bisect.bisect_left(self.rows, row)] == row:
            self.values[index] = value
        else:
            self.rows.insert(index, row)
            self.values.insert(index, value)


@dataclass(slots=True)
class Page:
    """One sheet."""

    columns: dict[int, _Column] = field(default_factory=lambda: defaultdict(_Column))
    unread: set[int] = field(default_factory=set)
    early: dict[int, dict[int, Held]] = field(default_factory=lambda: defaultdict(dict))
    """By column and row, the cells of unread columns that were put there or read alone."""
    picker: Picker | None = None
    cells_picked: int = 0
    hidden_rows: set[int] = field(default_factory=set)
    filtered: list[Area] = field(default_factory=list)
    """Where a filter is set, which may be what hides a row."""
    solid: list[Area] = field(default_factory=list)
    """Merged cells and tables, into which nothing spills."""


class Grid:
    """Reads a sheet when a formula first needs it. Memory follows the filled cells."""

    def __init__(self, book: Workbook, formulas: Mapping[Place, StoredCell]) -> None:
        self.book, self.formulas = book, formulas
        self._pages: dict[str, Page] = {}
        self._remembered: dict[object, Any] = {}

    def page(self, name: str) -> Page:
        if name not in self._pages:
            self._pages[name] = self._read(name)
        return self._pages[name]

    def linked(self, book: str, sheet: str, area: Area) -> "Range":
        """Cells of another file, as this workbook last saw them."""
        if (name := f"[{book}]{sheet}") not in self._pages:
            self._pages[name] = Page()
            for cell in self.book.linked_cells(book, sheet):
                self.put((name, cell.row, cell.column), cell.value)
        if next(self.filled(name, area), None) is None:
            raise Unknown(Doubt.OUTSIDE)
        return Range(self, name, area)

    def _read(self, name: str) -> Page:
        page, sheet = Page(), next(sheet for sheet in self.book.sheets if sheet.name == name)
        if picker := self.book.picker(sheet):
            page.unread, page.picker = set(range(1, LAST_COLUMN + 1)), picker
        else:
            self._take(page, (cell for cells in self.book.rows(sheet) for cell in cells))
        tables = self.book.tables(sheet)
        page.solid = [table.area for table in tables] + sheet.merged_areas()
        if (rest := sheet.rest) is not None:
            page.hidden_rows = {int(row.get("r", "0")) for row in outermost(rest, "row") if row.get("hidden")}
            for root in (rest, *(self.book.package.parse(table.part) for table in tables)):
                if (found := child(root, "autoFilter")) is not None and len(found):
                    page.filtered.append(area_of(found.get("ref", "")) or Area())
        sheet.rest = None
        return page

    def _take(self, page: Page, cells: Iterable[StoredCell]) -> None:
        for cell in cells:
            if (held := self._as_held(cell)) is not None:
                page.columns[cell.column].put(cell.row, held)

    def _as_held(self, cell: StoredCell) -> Held:
        if cell.value is None:
            return Doubt.UNSUPPORTED if cell.formula else None
        return self.as_displayed(cell.value, cell.style)

    def _columns(self, sheet: str, left: int, right: int) -> dict[int, _Column]:
        """With at least these. A large sheet's first few are read one by one, as they are needed."""
        page = self.page(sheet)
        if page.picker and (left in page.unread or not page.unread.isdisjoint(range(left, right + 1))):
            is_few = LAST_COLUMN - len(page.unread) + right - left < _COLUMNS_APART
            wanted = page.unread.intersection(range(left, right + 1)) if is_few else set(page.unread)
            page.unread -= wanted
            self._take(page, page.picker.columns(wanted))
            for column in wanted & page.early.keys():
                for row, value in page.early.pop(column).items():
                    page.columns[column].put(row, value)
            page.picker = page.picker if page.unread else None
        return page.columns

    def as_displayed(self, value: Value, style: int) -> Value | Doubt:
        """In a workbook set to "precision as displayed", a cell holds only the digits that it shows."""
        if not (self.book.rounds_as_displayed and isinstance(value, float)):
            return value
        try:
            decimals = decimals_shown(value, self.book.style(style).number_format)
        except ValueError:
            return Doubt.DISPUTED
        return value if decimals is None else rounded(value, decimals, ROUND_HALF_UP)

    def put(self, place: Place, value: Held) -> None:
        page, (_, row, column) = self.page(place[0]), place
        if column in page.unread:
            page.early[column][row] = value
        else:
            page.columns[column].put(row, value)

    def held(self, sheet: str, row: int, column: int) -> Held:
        page = self.page(sheet)
        if page.picker and column in page.unread:
            early = page.early[column]
            if row not in early and page.cells_picked < _CELLS_APART:
                page.cells_picked += 1
                early[row] = self._as_held(page.picker.cell(row, column) or StoredCell(row, column))
            if row in early:
                return early[row]
            self._columns(sheet, column, column)
        if found := page.columns.get(column):
            index = bisect.bisect_left(found.rows, row)
            if index < len(found.rows) and found.rows[index] == row:
                return found.values[index]
        return None

    def value(self, sheet: str, row: int, column: int) -> Value:
        held = self.held(sheet, row, column)
        if isinstance(held, Pending):
            raise Needs([held.place])
        if isinstance(held, Doubt):
            raise Unknown(held)
        return held

    def filled(self, sheet: str, area: Area) -> Iterator[tuple[int, int, Held]]:
        """The row, column and content of each cell that is not empty, column by column."""
        columns = self._columns(sheet, area.left, area.right)
        is_narrow = area.right - area.left < len(columns)
        for number in range(area.left, area.right + 1) if is_narrow else sorted(columns):
            if area.left <= number <= area.right and (column := columns.get(number)):
                span = slice(
                    bisect.bisect_left(column.rows, area.top), bisect.bisect(column.rows, area.bottom)
                )
                for row, value in zip(column.rows[span], column.values[span], strict=True):
                    if value is not None:
                        yield row, number, value

    def remembered(self, key: object, make: Callable[[], T]) -> T:
        """For what a column of formulas would otherwise work out once each. It must rest on final values."""
        found: T = self._remembered.pop(key) if key in self._remembered else make()
        self._remembered[key] = found
        if len(self._remembered) > _REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return found

    def forget(self) -> None:
        """Call it once cells that were final have changed."""
        self._remembered.clear()


@dataclass(frozen=True, slots=True)
class Array:
    rows: list[list[Value]]

    @property
    def size(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def cells(self) -> dict[tuple[int, int], Value]:
        return {
            (down, across): value
            for down, row in enumerate(self.rows)
            for across, value in enumerate(row)
            if value is not None
        }

    def at(self, down: int, across: int) -> Value:
        return self.rows[down][across]

    def part(self, down: int, across: int, height: int, width: int) -> "Array":
        return Array([row[across : across + width] for row in self.rows[down : down + height]])

    def transposed(self) -> "Array":
        return Array([list(column) for column in zip(*self.rows, strict=True)])


@dataclass(frozen=True, slots=True)
class Range:
    grid: Grid
    sheet: str
    area: Area

    @property
    def size(self) -> tuple[int, int]:
        return self.area.size

    def cells(self) -> dict[tuple[int, int], Value]:
        """Those that are not empty, row by row, by their distance from its corner."""
        return self.grid.remembered(self, self._cells)

    def _cells(self) -> dict[tuple[int, int], Value]:
        top, left = self.area[:2]
        found: dict[tuple[int, int], Value] = {}
        pending, doubt = [], None
        filled = self.grid.filled(self.sheet, self.area)
        for row, column, value in filled if left == self.area.right else sorted(filled):
            if isinstance(value, Pending):
                pending.append(value.place)
            elif isinstance(value, Doubt):
                doubt = value
            else:
                found[row - top, column - left] = value
        if pending:
            raise Needs(pending)
        if doubt:
            raise Unknown(doubt)
        return found

    def at(self, down: int, across: int) -> Value:
        return self.grid.value(self.sheet, self.area.top + down, self.area.left + across)

    def part(self, down: int, across: int, height: int, width: int) -> "Range":
        top, left = self.area.top + down, self.area.left + across
        return Range(self.grid, self.sheet, Area(top, left, top + height - 1, left + width - 1))


@dataclass(frozen=True, slots=True)
class Ranges:
    """A union, or the same cells of several sheets."""

    parts: tuple[Range, ...]


Block = Range | Array
Operand = Value | Range | Array | Ranges


def as_block(operand: Operand) -> Block:
    undisputed(not isinstance(operand, Ranges))
    return operand if isinstance(operand, Range | Array) else Array([[operand]])  # type: ignore[list-item]


def as_array(operand: Operand) -> Array:
    """All its empty rows are one list, so that a whole column costs little."""
    if isinstance(block := as_block(operand), Array):
        return block
    height, width = block.size
    supported(height * width <= LARGEST_ARRAY)
    empty: list[Value] = [None] * width
    rows = [empty] * height
    for (down, across), value in block.cells().items():
        if rows[down] is empty:
            rows[down] = empty.copy()
        rows[down][across] = value
    return Array(rows)
