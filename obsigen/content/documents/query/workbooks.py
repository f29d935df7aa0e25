"""Turns the sheets and Excel tables of a workbook into grids."""

import html
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum

from obsigen.content.documents.calculation.missing_values import with_values
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.package import ENCRYPTED, Package
from obsigen.content.documents.formats.pivots import stale_pivots
from obsigen.content.documents.formats.sheets import LAST_COLUMN, Area, Position, column_number, sheet_named
from obsigen.content.documents.formats.xlsx import Table, Workbook, Worksheet
from obsigen.content.documents.jobs import Fault, listed
from obsigen.content.documents.query.functions import UNCOMPUTED
from obsigen.content.documents.query.layout import Grid, columns_of, filled, is_filled, numbered, unmerge

_MARKED_RUN = re.compile(rb'strike(?: ?/| val="[1t])|vertAlign val="su')
_WIDE_COLUMN = re.compile(rb'<c r="[A-Z]{2}([A-Z])?')
# A cell that calamine gives no account of: one with a formula or an error.
_FORMULA_OR_ERROR = re.compile(rb'<f[ >/]| t="e"')
_CELL = re.compile(
    rb'<c r="([A-Z]+)(\d+)"([^>]*)>\s*(?:<f(?P<options>[^>]*?)(?:/>|>(?P<formula>[^<]*)</f>))?\s*'
    rb"(?:<v[^>/]*>(?P<value>[^<]*)</v>|(?P<inline><is>))?"
)
_SHARED = re.compile(rb' si="(\d+)"')
_FEW_CELLS = 2_000_000


def candidates(data: bytes, wanted: str | None, *, is_xlsx: bool) -> tuple[list[str], Iterator[Grid]]:
    """The names of all sheets and Excel tables, and the grids that `wanted` can mean."""
    if not is_xlsx:
        names = _sheet_names(_calamine(data))
        return names, other_grids(data, wanted and sheet_named(wanted, names))
    book = Workbook(Package(data))
    tables = {
        sheet.name: [table.name for table in book.tables(sheet)]
        for sheet in book.sheets
        if sheet.kind == "worksheet"
    }
    names = list(dict.fromkeys([*tables, *itertools.chain.from_iterable(tables.values())]))
    if wanted is None:  # a sheet with several Excel tables is a choice too
        several = {name for own in tables.values() if len(own) > 1 for name in own}
        return names, (grid for grid in excel_grids(data) if grid.name in tables or grid.name in several)
    name = sheet_named(wanted, names)
    sheet = name if name in tables else next(sheet for sheet, own in tables.items() if name in own)
    grids = {grid.name: grid for grid in excel_grids(data, sheet)}
    return names, iter([grids.get(name) or grids[sheet]])  # a table that fills its sheet has the sheet's name


def excel_grids(data: bytes, only: str | None = None) -> Iterator[Grid]:
    book = Workbook(Package(data := with_values(data)))
    # Calamine is ten times as quick, but would run a struck-out 500 and the 300 beside it together.
    strings = map(book.package.read, book.package.related(book.part, "sharedStrings"))
    quick = None
    if not any(map(_MARKED_RUN.search, strings)):
        with suppress(CalamineError):
            quick = CalamineWorkbook.from_filelike(io.BytesIO(data))
    taken = {sheet.name.lower() for sheet in book.sheets}
    for sheet in (sheet for sheet in book.sheets if sheet.kind == "worksheet" and only in (None, sheet.name)):
        grid, merged = (quick and _quickly(quick, book, sheet)) or _slowly(book, sheet)
        for area in stale_pivots(book, sheet):
            _mark_stale(grid, area)
        unmerge(grid, merged)
        grid.remarks += _remarks(book, sheet)
        tables = book.tables(sheet)
        grid.tables = {table.name.upper(): _without_totals(table) for table in tables}
        grid.totals = [table.area.bottom for table in tables if table.has_totals]
        parts = [_part(grid, table) for table in tables if table.name.lower() not in taken]
        if len(tables) == len(parts) == 1 and _fills(tables[0].area, grid):
            yield replace(parts[0], name=sheet.name)
            continue
        taken |= {part.name.lower() for part in parts}
        if parts:
            names = listed(part.name for part in parts)
            grid.cautions.append(f"It holds Excel tables, which are safer to query: {names}.")
        yield from (grid, *parts)


def sheet_grid(book: Workbook, sheet: Worksheet) -> Grid:
    """One sheet as it lies, whatever tables it holds."""
    grid, merged = _slowly(book, sheet)
    unmerge(grid, merged)
    return grid


def other_grids(data: bytes, only: str | None = None) -> Iterator[Grid]:
    book = _calamine(data)
    for name in [only] if only else _sheet_names(book):
        grid, merged = _by_calamine(book, name)
        unmerge(grid, merged)
        yield grid


def _calamine(data: bytes) -> CalamineWorkbook:
    try:
        return CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise Fault(ENCRYPTED) from None


def _sheet_names(book: CalamineWorkbook) -> list[str]:
    return [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]


def _by_calamine(book: CalamineWorkbook, name: str) -> tuple[Grid, list[Area]]:
    """With its merged cells."""
    sheet = book.get_sheet_by_name(name)
    rows = sheet.to_python(skip_empty_area=False)
    corners = ((*start, *end) for start, end in sheet.merged_cell_ranges or ())
    merged = [Area(*(number + 1 for number in numbers)) for numbers in corners]
    return Grid(name, numbered(rows), columns_of(rows), is_typed=True), merged


def _quickly(quick: CalamineWorkbook, book: Workbook, sheet: Worksheet) -> tuple[Grid, list[Area]] | None:
    """None for a sheet that is written in an unusual way, or is mostly empty: calamine holds every cell."""
    xml = book.package.read(sheet.part)
    count, last = xml.count(b'<c r="'), _CELL.match(xml, xml.rfind(b'<c r="'))
    if not last or count != xml.count(b"<c ") or b"<c>" in xml or _MARKED_RUN.search(xml):
        return None
    wide = set(_WIDE_COLUMN.findall(xml))
    if int(last[2]) * (LAST_COLUMN if any(wide) else 702 if wide else 26) > _FEW_CELLS + 30 * count:
        return None
    try:
        grid, merged = _by_calamine(quick, sheet.name)
    except CalamineError:
        return None
    grid.formulas, unknown = _formulas_and_errors(xml, zero_is_unsure=book.zero_is_unsure)
    if any(column > len(grid.columns) for _, column in unknown):
        return None
    for (row, column), mark in unknown.items():
        grid.rows.setdefault(row, [""] * len(grid.columns))[column - 1] = mark
    grid.rows = dict(sorted(grid.rows.items())) if unknown else grid.rows
    return grid, merged


def _formulas_and_errors(
    xml: bytes, *, zero_is_unsure: bool
) -> tuple[dict[Position, Formula], dict[Position, str]]:
    """Errors are given as their text, and formulas that have no value as UNCOMPUTED."""
    formulas, unknown, shared = {}, {}, dict[bytes, tuple[str, int, int]]()
    for found in _FORMULA_OR_ERROR.finditer(xml, 0, xml.rfind(b"</sheetData>")):
        if not (cell := _CELL.match(xml, xml.rfind(b"<c ", 0, found.start()))):
            continue
        row, column, value = int(cell[2]), column_number(cell[1].decode()), cell["value"]
        if b't="e"' in cell[3] and value:
            unknown[row, column] = value.decode()
        if cell["options"] is None:
            continue
        first = html.unescape((cell["formula"] or b"").decode()), row, column
        if group := _SHARED.search(cell["options"]):
            first = shared.setdefault(group[1], first)
        formulas[row, column] = Formula(first[0], row - first[1], column - first[2])
        is_empty_text = b't="str"' in cell[3] or cell["inline"]
        if (not value and not is_empty_text) or (zero_is_unsure and value == b"0" and b't="' not in cell[3]):
            unknown[row, column] = UNCOMPUTED
    return formulas, unknown


def _slowly(book: Workbook, sheet: Worksheet) -> tuple[Grid, list[Area]]:
    values, formulas = dict[int, dict[int, object]](), {}
    for cells in book.rows(sheet):
        for cell in cells:
            if cell.formula:
                formulas[cell.row, cell.column] = cell.formula
            value = UNCOMPUTED if cell.formula and cell.value is None else book.typed(cell)
            if value is not None and is_filled([value]):
                values.setdefault(cell.row, {})[cell.column] = value
    columns = sorted({column for row in values.values() for column in row})
    rows = {number: [row.get(column, "") for column in columns] for number, row in sorted(values.items())}
    return Grid(sheet.name, rows, columns, is_typed=True, formulas=formulas), sheet.merged_areas()


def _mark_stale(grid: Grid, pivot: Area) -> None:
    grid.cautions.append(f"The pivot table in {pivot} is out of date. Query its source instead.")
    for number, row in grid.rows.items():
        for place, column in enumerate(grid.columns):
            if pivot.holds(number, column) and isinstance(row[place], float):
                row[place] = UNCOMPUTED


def _remarks(book: Workbook, sheet: Worksheet) -> Iterator[str]:
    if book.package.related(sheet.part, "comments"):
        yield "Some cells have comments, which read_file shows."
    if any(style.struck for style in book.styles.values()):
        yield "The workbook has struck-out cells, which count here like any other; read_file marks them."


def _without_totals(table: Table) -> Area:
    return table.area._replace(bottom=table.area.bottom - table.has_totals)


def _fills(area: Area, grid: Grid) -> bool:
    """Whether the sheet holds nothing else."""
    outside = [place for place, column in enumerate(grid.columns) if not area.left <= column <= area.right]
    return all(area.top <= number <= area.bottom for number in grid.rows) and not any(
        filled([row[place] for row in grid.rows.values()]) for place in outside
    )


def _part(sheet: Grid, table: Table) -> Grid:
    top, left, bottom, right = table.area
    places = [place for place, column in enumerate(sheet.columns) if left <= column <= right]
    cut = slice(places[0], places[-1] + 1) if places else slice(0)
    inside = ((number, row[cut]) for number, row in sheet.rows.items() if top <= number <= bottom)
    return replace(
        sheet,
        name=table.name,
        rows={number: row for number, row in inside if is_filled(row)},
        columns=sheet.columns[cut],
        remarks=[f"It is the Excel table in {table.area}.", *sheet.remarks],
        cautions=[],
        has_header=table.has_header,
        totals=[bottom] if table.has_totals else [],
    )
