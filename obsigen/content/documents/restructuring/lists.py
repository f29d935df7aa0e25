"""Finds the records that a step means: an Excel table, or rows under a header as a query reads them."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from obsigen.content.documents.formats.sheets import Area, area_of, column_name, column_number
from obsigen.content.documents.formats.xlsx import Table, Worksheet
from obsigen.content.documents.jobs import listed
from obsigen.content.documents.query.columns import is_figure, typed_column
from obsigen.content.documents.query.layout import Cells, Grid, filled, is_filled, take_header, title_of
from obsigen.content.documents.query.totals import TotalsByFigures, totals_by_formula
from obsigen.content.documents.query.workbooks import sheet_grid
from obsigen.content.documents.restructuring.draft import Draft, refused

_FOOTING_ROWS = 4
"""As many may follow a total, such as tax and discount, without being more records."""


@dataclass(frozen=True, slots=True)
class Records:
    sheet: Worksheet
    area: Area
    """Without header and totals. With no record yet, its bottom lies above its top."""
    titles: dict[int, str]
    header: int | None = None
    table: Table | None = None
    breaks: list[int] = field(default_factory=list)
    """Subtotals and headings among the records."""

    @property
    def rows(self) -> range:
        return range(self.area.top, self.area.bottom + 1)

    @property
    def columns(self) -> range:
        return range(self.area.left, self.area.right + 1)

    def column(self, name: str, argument: str) -> int:
        found = [column for column, title in self.titles.items() if _same(title, name)]
        if len(found) > 1:
            raise refused(
                f"several columns are headed {name!r}, so give a letter: {listed(map(column_name, found))}"
            )
        if not found and name.isascii() and name.isalpha() and column_number(name) in self.columns:
            found = [column_number(name)]
        if not found:
            known = listed(f"{column_name(at)} {self.titles.get(at, '')}".strip() for at in self.columns)
            raise refused(
                f"`{argument}` names {name!r}, which is no column of {self.area}. They are: {known}"
            )
        return found[0]

    def require_unbroken(self, advice: str) -> None:
        if self.breaks:
            raise refused(
                f"the list in {self.area} is in sections, with subtotals or headings in row "
                f"{listed(self.breaks)}. {advice}"
            )


def checked_area(text: str | None, argument: str = "range") -> Area:
    if not (area := area_of(text or "")):
        raise refused(f"`{argument}` must be cells such as A1:D20, B2 or C:C, and is {text!r}")
    return area


def find_records(
    draft: Draft,
    sheet: Worksheet,
    *,
    cells: str | None = None,
    table: str | None = None,
    named: Sequence[str] = (),
) -> Records:
    """`named` are columns that the step names, by which one of several lists may be told."""
    tables = draft.book.tables(sheet)
    table = table or next((one.name for one in tables if cells and _same(one.name, cells)), None)
    if table:
        if not (chosen := [one for one in tables if _same(one.name, table)]):
            known = listed(one.name for one in tables) or "none; leave `table` out"
            raise refused(f"{sheet.name} has no table {table!r}. Its tables: {known}")
        return _of_table(draft, sheet, chosen[0])
    if cells:
        area = checked_area(cells)
        if len(touched := [one for one in tables if one.area.overlap(area)]) == 1:
            whole = _of_table(draft, sheet, touched[0])
            if area.left >= whole.area.left and area.right <= whole.area.right:
                part = whole.area if area.is_cell else whole.area.overlap(area)
                return replace(whole, area=part or whole.area)
        return _of_cells(
            draft, sheet, None if area.is_cell else area, (), area.left if area.is_cell else None
        )
    having = [
        one for one in tables if all(any(_same(title, name) for title in one.columns) for name in named)
    ]
    if len(tables) == 1 or len(having) == 1:
        return _of_table(draft, sheet, (having or tables)[0])
    if tables:
        known = listed(f"{one.name} ({one.area})" for one in tables)
        raise refused(f"{sheet.name} has several tables, so give `table` or `range`: {known}")
    return _of_cells(draft, sheet, None, named, None)


def _same(title: str, name: str) -> bool:
    return title_of(title).casefold() == title_of(name).casefold()


def _of_table(draft: Draft, sheet: Worksheet, table: Table) -> Records:
    """Empty rows at its end are no records, nor is a total that someone has put inside it."""
    top, left, bottom, right = table.area
    first, xml = top + table.has_header, draft.xml(sheet)

    def is_typed(row: int) -> bool:
        return any(cell.is_typed for column, cell in xml.cells(row).items() if left <= column <= right)

    end = bottom - table.has_totals
    last = next((row for row in range(end, first - 1, -1) if is_typed(row)), None)
    if last is None:  # it is all formulas, or else empty
        has_values = any(
            cell.value for cell in draft.book.values(sheet, {first}).values() if table.area.holds(*cell[:2])
        )
        last = end if has_values else first - 1
    elif not table.has_totals and last > first and _is_total_inside(draft, sheet, table, last):
        last = next((row for row in range(last - 1, first - 1, -1) if is_typed(row)), first)
    titles = dict(enumerate(table.columns, left))
    return Records(sheet, Area(first, left, last, right), titles, top if table.has_header else None, table)


def _is_total_inside(draft: Draft, sheet: Worksheet, table: Table, row: int) -> bool:
    cells = [cell for cell in draft.book.values(sheet, {row}).values() if table.area.holds(*cell[:2])]
    columns = range(table.area.left, table.area.right + 1)
    values = {cell.column: "" if cell.value is None else cell.value for cell in cells}
    formulas = {cell[:2]: cell.formula for cell in cells if cell.formula}
    grid = Grid(sheet.name, {row: [values.get(at, "") for at in columns]}, columns, formulas=formulas)
    return row in totals_by_formula(grid)


def _of_cells(
    draft: Draft, sheet: Worksheet, area: Area | None, named: Sequence[str], column: int | None
) -> Records:
    whole = sheet_grid(draft.book, sheet)
    grid = _cut(whole, area or _band(whole, named, column))
    if not grid.rows:
        raise refused(
            f"{sheet.name} has no list{f' in {area}' if area else ''}. "
            "`cells` are written after the steps, so give the list to add_sheet or append_rows as `rows`"
        )
    numbers, above = list(grid.rows), None
    if area and _goes_on_above(whole, grid):
        grid.has_header, above = False, _cut(whole, area._replace(top=1, bottom=area.top - 1))
    header = take_header(grid)[0]
    first = next(iter(grid.rows), numbers[-1] + 1)
    header_row = max((number for number in numbers if number < first), default=None) if header else None
    if above:
        header = take_header(above)[0]
    repeats = [number for number in numbers if number > first and number not in grid.rows]
    rows, breaks = _records_in(grid, repeats, is_given=area is not None)
    used = [
        at
        for at in range(len(grid.columns))
        if any(is_filled(row[at : at + 1]) for row in (header, *map(grid.rows.get, rows)) if row)
    ]
    left, right = (
        (area.left, min(area.right, grid.columns[-1]))
        if area
        else (grid.columns[used[0]], grid.columns[used[-1]])
    )
    titles = {column: title_of(title) for column, title in zip(grid.columns, header, strict=False)}
    top, bottom = (rows[0], rows[-1]) if rows else ((header_row or first - 1) + 1, header_row or first - 1)
    return Records(sheet, Area(top, left, bottom, right), titles, header_row, None, breaks)


def _cut(grid: Grid, area: Area) -> Grid:
    places = [place for place, column in enumerate(grid.columns) if area.left <= column <= area.right]
    cut = slice(places[0], places[-1] + 1) if places else slice(0)
    rows = ((number, row[cut]) for number, row in grid.rows.items() if area.top <= number <= area.bottom)
    formulas = {at: formula for at, formula in (grid.formulas or {}).items() if area.holds(*at)}
    kept = {number: row for number, row in rows if is_filled(row)}
    return Grid(grid.name, kept, grid.columns[cut], is_typed=True, formulas=formulas)


def _goes_on_above(whole: Grid, part: Grid) -> bool:
    """Whether a range starts among the records, and not at their header."""
    first = next(iter(part.rows))
    row, below = part.rows[first], part.rows.get(first + 1, [])
    above = _cut(whole, Area(first - 1, part.columns[0], first - 1, part.columns[-1])).rows.get(first - 1, [])
    return len(filled(above)) >= min(2, len(filled(row))) and not _heads(row, below)


def _heads(row: Cells, data: Cells) -> bool:
    """Words, of which one stands over a figure."""
    pairs = [(cell, under) for cell, under in zip(row, data, strict=False) if is_filled([cell])]
    return not any(map(is_figure, filled(row))) and any(
        is_filled([under]) and is_figure(under) for _, under in pairs
    )


def blocks_in(draft: Draft, sheet: Worksheet, rows: range) -> list[Area]:
    """The things side by side that have cells in these rows. Labels belong to the figures at their right."""
    xml = draft.xml(sheet)
    columns = {at for row in xml.rows.keys() & rows for at, cell in xml.cells(row).items() if cell.is_filled}
    if not columns or len(columns) > max(columns) - min(columns):
        return []
    grid, blocks, before = sheet_grid(draft.book, sheet), list[Area](), set[int]()
    for (left, right), (lines, _) in _runs(grid).items():
        if not any(left <= column <= right for column in columns):
            continue
        area = Area(min(lines), left, max(lines), right)
        cells = (
            (cell for row in _cut(grid, blocks[-1]).rows.values() for cell in filled(row)) if blocks else ()
        )
        if blocks and (_are_alike(lines, before) or not any(map(is_figure, cells))):
            area = blocks.pop().including(area)
        blocks, before = [*blocks, area], lines
    return blocks


def _runs(grid: Grid) -> dict[tuple[int, int], tuple[set[int], int]]:
    """For each run of columns between empty ones: the rows that it fills, and how many cells."""
    rows_of = {
        number: rows
        for at, number in enumerate(grid.columns)
        if (rows := [line for line, row in grid.rows.items() if at < len(row) and row[at] != ""])
    }
    runs = (
        [number for _, number in run]
        for _, run in itertools.groupby(enumerate(rows_of), lambda pair: pair[1] - pair[0])
    )
    return {
        (run[0], run[-1]): ({row for at in run for row in rows_of[at]}, sum(len(rows_of[at]) for at in run))
        for run in runs
    }


def _are_alike(rows: set[int], others: set[int]) -> bool:
    """Columns that are filled in the same rows may be one list with a gap."""
    return len(rows ^ others) * 5 <= len(others)


def _band(grid: Grid, named: Sequence[str], column: int | None) -> Area:
    """The columns of the list, where empty ones part it from something else."""
    if len(runs := _runs(grid)) < 2:
        return Area()
    lines, size = {ends: rows for ends, (rows, _) in runs.items()}, {ends: n for ends, (_, n) in runs.items()}
    areas = {ends: Area(min(rows), ends[0], max(rows), ends[1]) for ends, rows in lines.items()}

    def has_names(ends: tuple[int, int]) -> bool:
        top = itertools.islice(_cut(grid, areas[ends]).rows.values(), 20)
        return bool(named) and any(_same(str(cell), named[0]) for row in top for cell in row)

    meant = [ends for ends in lines if has_names(ends) or ends[0] <= (column or 0) <= ends[1]]
    main = max(meant or lines, key=size.__getitem__)
    rivals = [
        ends
        for ends in lines
        if _are_alike(lines[ends], lines[main])
        or (size[ends] * 2 > size[main] and (not meant or ends in meant))
    ]
    if len(rivals) > 1:
        both = areas[min(rivals)].including(areas[max(rivals)])
        raise refused(
            f"{grid.name} has cells in {listed(areas[ends] for ends in rivals)}, which may be one list or "
            f"several. Give `range`: one of those, or {both}"
        )
    return Area(left=main[0], right=main[1])


def _records_in(grid: Grid, repeats: list[int], *, is_given: bool) -> tuple[list[int], list[int]]:
    """The rows from the first record to the last, and those among them that break the list."""
    rows, formulas = grid.rows, grid.formulas or {}

    def typed(number: int) -> int:
        cells = zip(grid.columns, rows[number], strict=False)
        return sum(is_filled([cell]) and (number, column) not in formulas for column, cell in cells)

    usual = statistics.median_high(map(typed, itertools.islice(rows, 50))) if rows else 0
    usual = usual or (typed(next(iter(rows))) if rows else 0)
    across = itertools.zip_longest(*rows.values(), fillvalue="")
    totals = TotalsByFigures(grid, [typed_column(cells, ".", is_typed=True) for cells in across]).find()
    totals |= totals_by_formula(
        replace(grid, rows={number: list(row) for number, row in rows.items()} if formulas else rows)
    )
    numbers = list(itertools.dropwhile(totals.__contains__, rows))
    stops = [
        at for at, number in enumerate(numbers) if number in totals or (at and numbers[at - 1] < number - 1)
    ]
    for at in stops:  # all that follows may be totals, footings and notes
        more = [
            number
            for number in numbers[at:]
            if number not in totals and typed(number) >= max(min(2, usual), 0.6 * usual)
        ]
        has_total = numbers[at] in totals
        if not more or (
            has_total
            and len(more) <= _FOOTING_ROWS
            and all(typed(n) <= 2 for n in more)
            and numbers[-1] - numbers[at] < 3 * _FOOTING_ROWS
            and not _adds_again(numbers[at:], totals, more, usual)
        ):
            numbers = numbers[:at]
            break
    while numbers and usual and not typed(numbers[-1]):  # formulas that wait for entries
        numbers.pop()
    breaks = {*repeats, *totals}
    for before, number, after in zip(numbers, numbers[1:], [*numbers[2:], 0], strict=False):
        is_heading = (usual > 2 and typed(number) == 1) or _heads(rows[number], rows.get(after, []))
        if before < number - 1 and (is_heading or (before < number - 2 and not is_given)):
            breaks.add(number)
    return numbers, sorted(number for number in breaks if numbers and numbers[0] < number < numbers[-1] + 1)


def _adds_again(numbers: list[int], totals: set[int], more: list[int], usual: int) -> bool:
    """In a list of two columns, a second section looks like tax and discount, but has a total of its own."""
    return usual <= 2 and len(more) > 1 and any(number in totals for number in numbers if number > more[-1])
