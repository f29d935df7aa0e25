"""Fills the marks in a workbook's cells, and recalculates what depends on them."""

import re

from obsigen.content.documents.formats.kinds import Kind
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.sheets import cell_name
from obsigen.content.documents.formats.xlsx import Workbook
from obsigen.content.documents.jobs import CellEdit, EditCells, Fault, Record, Scalar, listed
from obsigen.content.documents.placeholders import MARK, key_of, names_in
from obsigen.content.documents.reading.layout import Notices, sentences
from obsigen.content.documents.reading.workbook import sheets_of
from obsigen.content.documents.restructuring.steps import edit_workbook

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,11})(?:\.\d{1,9})?")


class WorkbookTemplate:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._cells = {
            (sheet, cell_name(row, column)): cell.value
            for (sheet, row, column), cell in Workbook(Package(data)).cells()
            if isinstance(cell.value, str) and not cell.formula and MARK.search(cell.value)
        }
        self.required = names_in("\n".join(self._cells.values()))
        self.optional: dict[str, str] = {}
        others = list[str]()
        for sheet in sheets_of(Kind.XLSX, data, notices := Notices()):
            others += (cell.formula for _, cells in sheet.rows() for cell in cells.values())
            others += sheet.extras()
        if astray := names_in("\n".join([*others, sentences(notices.remarks)])):
            raise Fault(
                f"was not filled: {listed(astray.values())} is in a formula, comment, text box, chart or "
                "margin. In a workbook, only the text of cells is filled."
            )

    def filled(self, record: Record) -> bytes:
        edits = [CellEdit(sheet, cell, _value(text, record)) for (sheet, cell), text in self._cells.items()]
        return edit_workbook(EditCells(edits), self._data)[1]


def _value(text: str, record: Record) -> Scalar:
    """A mark that has its cell to itself takes a number as a number, so that sums count it."""
    filled = MARK.sub(lambda mark: record.values[key_of(mark[1])], text)
    if not (whole := MARK.fullmatch(text.strip())):
        return filled
    if (number := record.numbers.get(key_of(whole[1]))) is not None:
        return number
    return float(filled) if _PLAIN_NUMBER.fullmatch(filled) else filled or None
