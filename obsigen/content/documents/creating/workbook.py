"""A new workbook with formats, formulas and native charts."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import XlsxInputError

from obsigen.content.documents.calculation.recalculation import outcome_notes, recalculate, refuse_blocked
from obsigen.content.documents.editing.cells import (
    formula_cell,
    iso_moment,
    looks_computable,
    time_in_days,
    with_spill_record,
)
from obsigen.content.documents.editing.date_formats import date_formats
from obsigen.content.documents.editing.stored_formulas import StoredFormula, stored_formula
from obsigen.content.documents.formats.cell_formats import cell_text, is_date_format, stored_format
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.sheet_xml import CALCULATION_ID, CellChange, Result, sheet_parts
from obsigen.content.documents.formats.sheets import (
    CELL_CHARS,
    LAST_COLUMN,
    LAST_ROW,
    Area,
    Place,
    area_of,
    place_name,
    place_names,
    sheet_name_fault,
)
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Value, Workbook
from obsigen.content.documents.jobs import Fault, MakeWorkbook, NewCell, NewChart, NewSheet, Written, listed

_Values = Mapping[Place, Value]
_HEADER = {"bold": True, "bg_color": "#DDE5F0", "bottom": 1}
_COLOURS = ("#4472C4", "#ED7D31", "#A5A5A5", "#FFC000", "#5B9BD5", "#70AD47")
_NARROWEST, _WIDEST = 9, 60
_TOTAL = re.compile(r"(?i)(?:grand )?total:?|sum")


def make_workbook(job: MakeWorkbook) -> tuple[Written, bytes]:
    """It is built twice, since widths and charts follow the formulas' values."""
    typed = {place: cell.formula for place, _, cell in _new_cells(job.sheets) if cell.formula}
    blank = Workbook(Package(_build(job.sheets, {}, {}, complete=True, charts=not typed)))
    notes = list(_text_notes(job.sheets))
    if not typed:
        return Written(notes), blank.package.data
    names = Names(blank)
    stored = {place: stored_formula(formula, place, names) for place, formula in typed.items()}
    blank, formulas = _formula_cells(blank, stored)
    draft = blank.with_parts(sheet_parts(blank, formulas))
    outcome = recalculate(draft, draft, formulas, {})
    refuse_blocked(outcome, formulas)
    values = {place: change.value for place, change in outcome.changes.items()}
    unformatted = {
        place: formulas[place]
        for place, sheet, cell in _new_cells(job.sheets)
        if cell.formula and not cell.format and _given_format(sheet, place[2], cell) == "General"
    }
    built = _build(job.sheets, values, date_formats(draft, unformatted, values), complete=not outcome.doubts)
    book, cells = _formula_cells(Workbook(Package(built)), stored)
    changes: dict[Place, CellChange] = {
        at: Result(value) for at, value in values.items() if isinstance(value, Error)
    }
    for place, cell in cells.items():
        changes[place] = cell._replace(fills=formulas[place].fills, value=values.get(place))
    return Written([*notes, *outcome_notes(outcome)]), book.package.rewritten(sheet_parts(book, changes))


def _new_cells(sheets: list[NewSheet]) -> Iterator[tuple[Place, NewSheet, NewCell]]:
    for sheet in sheets:
        for row, cells in enumerate(sheet.rows, 1):
            yield from (((sheet.name, row, column), sheet, cell) for column, cell in enumerate(cells, 1))


def _given_format(sheet: NewSheet, column: int, cell: NewCell) -> str:
    return cell.format or next(iter(sheet.formats[column - 1 : column]), None) or "General"


def _text_notes(sheets: list[NewSheet]) -> Iterator[str]:
    """On text in a cell whose format shows that a figure was meant."""
    found = [
        place
        for place, sheet, cell in _new_cells(sheets)
        if place[1] > 1
        and isinstance(text := cell.value, str)
        and looks_computable(text)
        and (number_format := _given_format(sheet, place[2], cell)) not in ("General", "@")
        and not (iso_moment(text) or (is_date_format(number_format) and time_in_days(text) is not None))
    ]
    if found:
        yield f"These cells hold text, not a number or a date, so sums pass over them: {place_names(found)}."


def _formula_cells(
    book: Workbook, stored: Mapping[Place, StoredFormula]
) -> tuple[Workbook, dict[Place, StoredCell]]:
    """Each in the style that its cell has."""
    book, record = with_spill_record(book, stored.values())
    return book, {
        at: formula_cell(*at[1:], cell.style, stored[at], record) for at, cell in book.cells() if at in stored
    }


def _build(
    sheets: list[NewSheet],
    values: _Values,
    dates: Mapping[Place, str],
    *,
    complete: bool,
    charts: bool = True,
) -> bytes:
    """With `values` in place of the formulas. `dates` has the formats of the formulas that give a date."""
    file = io.BytesIO()
    book = xlsxwriter.Workbook(file, {"in_memory": True})
    book.calc_on_load = not complete
    book.calc_id = CALCULATION_ID
    for sheet in sheets:
        if fault := sheet_name_fault(sheet.name):
            raise Fault(f"was not written: {fault}.")
        try:
            page = book.add_worksheet(sheet.name)
        except XlsxInputError as error:
            raise Fault(f"was not written: {error}") from None
        _Writer(book, page, sheet if charts else replace(sheet, chart=None), values, dates).write()
    book.close()
    return file.getvalue()


def checked_format(typed: str, name: str) -> str:
    try:
        return stored_format(typed)
    except ValueError as error:
        raise Fault(
            f"was not written: the format {typed[:80]!r} for {name} is not valid ({error}). "
            "Write one such as #,##0.00, 0.0% or yyyy-mm-dd."
        ) from None


def new_chart(
    book: Any,
    wanted: NewChart,
    sheet: str,
    area: Area,
    titles: Mapping[int, str],
    figured: Sequence[int],
    *,
    is_across: bool = False,
    has_theme: bool = True,
) -> Any:
    """`area` has the header row and the labels. `titles` head its other columns, some of them `figured`.

    With `is_across` its series are rows, so those two are by row.
    """
    named = (
        column
        for name in wanted.series or ()
        for column, title in titles.items()
        if title.casefold() == name.casefold()
    )
    plotted = list(named if wanted.series else figured)
    if not plotted or len(plotted) < len(wanted.series or ()) or area.bottom <= area.top:
        raise Fault(
            f"was not written: the chart on {sheet} needs a header row, labels in the first column "
            f"and numbers in another. The other headers are: {listed(titles.values()) or 'none'}."
        )
    chart = book.add_chart({"type": wanted.type})
    is_round = wanted.type in ("pie", "doughnut")
    for line, colour in zip(plotted, itertools.cycle(_COLOURS)):
        name: list[object] | None = [sheet, area.top - 1, line - 1]
        labels, figures = ([sheet, area.top, at - 1, area.bottom - 1, at - 1] for at in (area.left, line))
        if is_across:
            name = [sheet, line - 1, area.left - 1] if titles[line] else None
            labels, figures = ([sheet, at - 1, area.left, at - 1, area.right - 1] for at in (area.top, line))
        series: dict[str, object] = {"name": name, "categories": labels, "values": figures}
        if is_round:
            series["data_labels"] = {"percentage": True}
        if not has_theme:  # from which its colours would come
            own = {"line" if wanted.type == "line" else "fill": {"color": colour}}
            series |= {"points": [{"fill": {"color": one}} for one in _COLOURS]} if is_round else own
        chart.add_series(series)
    if wanted.type == "bar":  # its first row would be at the bottom
        chart.set_y_axis({"reverse": True, "crossing": "max"})
    # A zero-width space, since xlsxwriter takes a title such as "Sales!A1" for a formula.
    if wanted.title:
        chart.set_title({"name": wanted.title + ("\u200b" if "!" in wanted.title else "")})
    chart.set_legend({"position": "bottom", "none": len(plotted) == 1 and not is_round})
    chart.set_size({"width": 640, "height": 360})
    return chart


class _Writer:
    def __init__(
        self, book: Any, page: Any, sheet: NewSheet, values: _Values, dates: Mapping[Place, str]
    ) -> None:
        self._book, self._page, self._sheet, self._values = book, page, sheet, values
        self._dates = dates
        self._styles: dict[object, Any] = {}
        self._width = max(map(len, sheet.rows), default=0)
        if self._width > LAST_COLUMN or len(sheet.rows) > LAST_ROW:
            raise Fault(
                f"was not written: a sheet has at most {LAST_ROW:,} rows and {LAST_COLUMN:,} columns."
            )
        # Rows above the first full one are titles.
        self._header = next((row for row, cells in enumerate(sheet.rows, 1) if len(cells) == self._width), 1)
        titles = sheet.rows[self._header - 1] if len(sheet.rows) > self._header else [NewCell()]
        self._has_header = isinstance(titles[-1].value if titles else None, str)
        self._rows = [list(cells) for cells in sheet.rows]
        for name, row, column in values:  # formulas may spill past the rows that were given
            if name == sheet.name:
                self._rows += ([] for _ in range(row - len(self._rows)))
                self._rows[row - 1] += [NewCell()] * (column - len(self._rows[row - 1]))
                self._width = max(self._width, column)

    def write(self) -> None:
        widths = [_NARROWEST] * self._width
        for row, cells in enumerate(self._rows, 1):
            for column, cell in enumerate(cells, 1):
                shown = self._write_cell(row, column, cell)
                if row >= self._header:
                    widths[column - 1] = min(_WIDEST, max(widths[column - 1], len(shown) + 3))
        for index, width in enumerate(widths):
            self._page.set_column(index, index, width)
        if self._has_header:
            self._page.freeze_panes(self._header, 0)
        self._page.fit_to_pages(1, 0)
        if self._sheet.chart:
            self._page.set_landscape()
            self._page.insert_chart(self._header - 1, self._width + 1, self._chart(self._sheet.chart))

    def _write_cell(self, row: int, column: int, cell: NewCell) -> str:
        """Gives about what the cell will show."""
        place, at = (self._sheet.name, row, column), (row - 1, column - 1)
        is_header = self._has_header and row == self._header
        typed = (cell.format or "General") if is_header else _given_format(self._sheet, column, cell)
        number_format = checked_format(self._dates.get(place, typed), name := place_name(place))
        value, moment = self._values.get(place, cell.value), None
        if isinstance(value, str) and place not in self._values:
            moment = iso_moment(value) if number_format != "@" else None
            if is_date_format(number_format) and (time := time_in_days(value)) is not None:
                value = time
        if moment and number_format == "General":
            number_format = "yyyy-mm-dd" + " hh:mm:ss"[: len(str(value)) - 10]
        look = {"num_format": number_format, "bold": cell.bold or (self._has_header and row < self._header)}
        if is_header:
            look |= _HEADER | ({"align": "right"} if self._is_number(row + 1, column) else {})
        style = self._style(look)
        if moment:
            self._page.write_datetime(*at, moment, style)
        elif isinstance(value, str) and value:  # never `write`, which makes formulas and links of text
            if len(value) > CELL_CHARS:
                raise Fault(
                    f"was not written: the text for {name} is over the {CELL_CHARS:,} characters of a cell."
                )
            self._page.write_string(*at, value, style)
        else:
            self._page.write(*at, value, style)
        return cell_text(moment or value, number_format)

    def _style(self, look: Mapping[str, object]) -> Any:
        if (key := tuple(look.items())) not in self._styles:
            self._styles[key] = self._book.add_format(look)
        return self._styles[key]

    def _chart(self, wanted: NewChart) -> Any:
        area = self._plotted_area(wanted)
        columns = range(area.left + 1, area.right + 1)
        titles = {column: str(self._cell(area.top, column).value) for column in columns}
        rows = range(area.top + 1, area.bottom + 1)
        figured = [column for column in columns if any(self._is_number(row, column) for row in rows)]
        return new_chart(self._book, wanted, self._sheet.name, area, titles, figured)

    def _plotted_area(self, wanted: NewChart) -> Area:
        rows = len(self._rows)
        if wanted.range is None:  # a total would dwarf the rest
            has_total = _TOTAL.fullmatch(str(self._cell(rows, 1).value)) is not None
            return Area(self._header, 1, rows - has_total, self._width)
        if not (area := area_of(wanted.range)):
            raise Fault("was not written: give the chart's `range` as in A1:C13.")
        return area._replace(bottom=min(area.bottom, rows), right=min(area.right, self._width))

    def _cell(self, row: int, column: int) -> NewCell:
        cells = self._rows[row - 1] if 0 < row <= len(self._rows) else []
        return cells[column - 1] if column <= len(cells) else NewCell()

    def _is_number(self, row: int, column: int) -> bool:
        cell = self._cell(row, column)
        value = self._values.get((self._sheet.name, row, column), cell.value)
        return (value is None and bool(cell.formula)) or (
            isinstance(value, int | float) and not isinstance(value, bool)
        )
