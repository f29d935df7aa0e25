"""Turns the edits of one sheet into cells, or says why one of them would do harm."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import ROUND_HALF_UP

from openpyxl.utils.datetime import to_excel

from obsigen.content.documents.calculation.values import rounded
from obsigen.content.documents.editing.stored_formulas import Storage, StoredFormula
from obsigen.content.documents.formats.cell_formats import decimals_shown
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.package import TRUE, Element, attribute, child
from obsigen.content.documents.formats.pivots import pivots
from obsigen.content.documents.formats.sheets import CELL_CHARS, Area, Position, cell_name, place_name
from obsigen.content.documents.formats.spills import spill_record
from obsigen.content.documents.formats.xlsx import StoredCell, Style, Value, Workbook, Worksheet
from obsigen.content.documents.jobs import Fault, Scalar


def iso_moment(text: str) -> dt.datetime | None:
    if re.fullmatch(r"(?:19|[2-9]\d)\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?", text):
        with suppress(ValueError):
            return dt.datetime.fromisoformat(text)
    return None


def time_in_days(text: str) -> float | None:
    time = re.fullmatch(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?", text)
    return (int(time[1]) * 3600 + int(time[2]) * 60 + int(time[3] or 0)) / 86400 if time else None


def looks_computable(text: str) -> bool:
    """Whether a reader would take it for a number, a date or a formula, though sums pass over it."""
    return bool(re.fullmatch(r"=.+|-?[$€£]?[\d.,/:-]*\d ?(?:[%€]|[AP]M)?", text))


def with_spill_record(book: Workbook, formulas: Iterable[StoredFormula]) -> tuple[Workbook, int]:
    """Adds the record that a formula needs to spill, if one of these does, and gives its number."""
    spills = any(formula.storage is Storage.SPILLING for formula in formulas)
    record, parts = spill_record(book) if spills else (0, {})
    return book.with_parts(parts), record


def formula_cell(row: int, column: int, style: int, formula: StoredFormula, record: int) -> StoredCell:
    fills = None if formula.storage is Storage.PLAIN else Area(row, column, row, column)
    metadata = record if formula.storage is Storage.SPILLING else 0
    return StoredCell(row, column, None, style, Formula(formula.text), fills, metadata)


class SheetEdit:
    """Takes the sheet's cells as they are, and then the edits."""

    def __init__(self, book: Workbook, sheet: Worksheet, edited: Collection[Position]) -> None:
        self.book, self.sheet = book, sheet
        self.notes: list[str] = []
        near = {number for row, _ in edited for number in (row, row - 1)}
        self.old = {cell[:2]: cell for cell in book.formulas(sheet)}
        """Every formula, and the cells of the edited rows and of those above them."""
        self.old |= {at: cell for at, cell in book.values(sheet, near).items() if not cell.formula}
        self._rest = Element("sheet") if sheet.rest is None else sheet.rest
        self._merged, sheet.rest = sheet.merged_areas(), None
        self.new: dict[Position, StoredCell] = {}

    def set_formula(self, row: int, column: int, formula: StoredFormula, record: int) -> None:
        self.new[row, column] = formula_cell(row, column, self._style(row, column), formula, record)

    def set_value(self, row: int, column: int, value: Scalar) -> None:
        name, style = place_name((self.sheet.name, row, column)), self._style(row, column)
        look = self.book.style(style)
        stored = self._value(value, look, name)
        if self.book.rounds_as_displayed and isinstance(stored, float):
            with suppress(ValueError):
                decimals = decimals_shown(stored, look.number_format)
                stored = stored if decimals is None else rounded(stored, decimals, ROUND_HALF_UP)
        self.new[row, column] = StoredCell(row, column, stored, style)

    def vacated(self) -> Iterator[Position]:
        """The cells that an overwritten formula had spilled into."""
        for position in self.new:
            if (cell := self.old.get(position)) and cell.spills:
                yield from (other for other in cell.area.positions() if other not in self.new)

    def _style(self, row: int, column: int) -> int:
        """A new cell looks like the figure above it, as in Excel, or else like its column."""
        if cell := self.old.get((row, column)):
            return cell.style
        above = self.new.get((row - 1, column)) or self.old.get((row - 1, column))
        if above and (above.formula or isinstance(above.value, float)):
            return above.style
        for span in self._rest.iterfind("{*}cols/*"):
            if int(span.get("min", "0")) <= column <= int(span.get("max", "0")):
                return int(span.get("style", "0"))
        return 0

    def _value(self, value: Scalar, style: Style, name: str) -> Value:
        if not isinstance(value, str):
            return value if value is None or isinstance(value, bool) else float(value)
        if len(value) > CELL_CHARS:
            raise Fault(
                f"was not changed: the text for {name} is over the {CELL_CHARS:,} characters of a cell."
            )
        if style.is_date and (moment := iso_moment(value)):
            return float(to_excel(moment, self.book.epoch))  # type: ignore[no-untyped-call]
        if style.is_date and (time := time_in_days(value)) is not None:
            return time
        if style.number_format != "@" and looks_computable(value):
            self.notes.append(f"{name} holds text, not a number, date or formula.")
        return value or None

    def check(self) -> None:
        if attribute(child(self._rest, "sheetProtection"), "sheet") in TRUE:
            self.notes.append(
                f"The sheet {self.sheet.name} is protected in Excel, and was changed all the same."
            )
        for area in self._merged:
            if hidden := self._edited_in(area) - {area[:2]}:
                self._refuse(hidden, f"is merged into {area}, so set {cell_name(*area[:2])}")
        for cell in self.old.values():
            if cell.spills:
                if (cell.row, cell.column) not in self.new and (inside := self._edited_in(cell.area)):
                    self._refuse(inside, f"is filled by the formula in {cell_name(cell.row, cell.column)}")
            elif cell.fills and not cell.fills.is_cell and (inside := self._edited_in(cell.fills)):
                self._refuse(
                    inside,
                    f"is part of the array formula in {cell.fills}, which the user must change in Excel",
                )
        for pivot in pivots(self.book, self.sheet):
            if inside := self._edited_in(pivot.area):
                self._refuse(inside, "is part of a pivot table, so change the cells that it is made from")
        self._check_tables()

    def _check_tables(self) -> None:
        for table in self.book.tables(self.sheet):
            totals = self._edited_in(table.area._replace(top=table.area.bottom)) if table.has_totals else ()
            if typed := {at for at in totals if self.new[at].value is not None}:
                self._refuse(
                    typed,
                    f"is in the totals row of the table {table.name}. What is written there or below is "
                    "no part of the table, so its sums and charts would leave it out. "
                    'Add rows with the step {"op": "append_rows", "rows": [[...]]}',
                )
            if self._edited_in(table.area._replace(top=table.area.bottom + 1, bottom=table.area.bottom + 1)):
                self.notes.append(f"The table {table.name} still ends at row {table.area.bottom}.")

    def _edited_in(self, area: Area) -> set[Position]:
        return {position for position in self.new if area.holds(*position)}

    def _refuse(self, positions: set[Position], why: str) -> None:
        raise Fault(f"was not changed: {self.sheet.name}!{cell_name(*min(positions))} {why}.")
