"""The sheets of any workbook, as CSV under a heading each."""

import csv
import io
import re
from collections.abc import Iterator

from obsigen.content.documents.formats.kinds import Kind
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.sheets import Area, Cell, Sheet, area_of, sheet_named
from obsigen.content.documents.jobs import Fault, RowRun, Selection
from obsigen.content.documents.reading.layout import Notices

_Text = tuple[str, tuple[str, int, int, int] | None]
"""A line. For a row also its sheet, its number, its first column and its width."""

_LINE_BREAK = re.compile(r"\r\n?|\n")
_STALE = "A formula shown in place of its value has no current value; it is computed when the file is opened."


def sheets_of(kind: Kind, data: bytes, notices: Notices) -> list[Sheet]:
    # Each reader is imported only when it is needed: some take longer to load than to run.
    if kind is Kind.XLSX:
        from obsigen.content.documents.reading.excel import excel_sheets

        return excel_sheets(Package(data), notices)
    if kind is Kind.ODS:
        from obsigen.content.documents.reading.open_document import open_document_sheets

        return open_document_sheets(Package(data), notices)
    from obsigen.content.documents.reading.binary_excel import xls_sheets, xlsb_sheets

    return (xls_sheets if kind is Kind.XLS else xlsb_sheets)(data, notices)


def workbook_lines(kind: Kind, data: bytes, selection: Selection, notices: Notices) -> Iterator[str]:
    sheets = sheets_of(kind, data, notices)
    described = (sheet.name + (f" ({sheet.extent})" if sheet.extent else "") for sheet in sheets)
    notices.outline = f"Sheets: {', '.join(described)}. Pass `sheet` and `range`, or use query_table."
    in_sheet, _, cells = (selection.range or "").rpartition("!")
    if not (area := area_of(cells) if selection.range else Area()):
        raise Fault("was not read: write `range` as in A1:D20.")
    if name := selection.sheet or in_sheet:
        name = sheet_named(name, [sheet.name for sheet in sheets])
        sheets = [sheet for sheet in sheets if sheet.name == name]
    if selection.formulas and kind in (Kind.XLS, Kind.XLSB):
        notices.remark("The formulas of this format are not read, only their values.")
    if selection.formulas and kind is Kind.XLSX:
        from obsigen.content.documents.reading.excel import defined_names

        if names := defined_names(Package(data)):
            notices.remark("Defined names", *names)
    lines = 0
    for text, run in _texts(sheets, area, cells, selection.formulas, notices):
        height = len(_LINE_BREAK.findall(text)) + 1
        if run:
            _note_row(notices.rows, RowRun(lines + 1, *run, height))
        lines += height
        yield text


def _texts(sheets: list[Sheet], area: Area, cells: str, formulas: bool, notices: Notices) -> Iterator[_Text]:
    for sheet in sheets:
        details = ", ".join(filter(None, (sheet.state, cells.upper())))
        yield f"## Sheet: {sheet.name}" + (f" ({details})" if details else ""), None
        yield from _csv_lines(sheet, area, formulas, notices)
        yield from ((line, None) for line in sheet.extras())


def _note_row(runs: list[RowRun], row: RowRun) -> None:
    last = runs[-1] if runs else row
    if runs and row == last._replace(
        line=last.line + last.length * last.height, row=last.row + last.length, length=1
    ):
        runs[-1] = last._replace(length=last.length + 1)
    else:
        runs.append(row)


def _csv_lines(sheet: Sheet, area: Area, formulas: bool, notices: Notices) -> Iterator[_Text]:
    """Each row is at least as wide as the widest before it, and an empty row keeps its line."""
    right, previous = 0, area.top - 1
    for number, cells in sheet.rows():
        if number > area.bottom:
            return
        texts = {
            column: text
            for column, cell in cells.items()
            if area.holds(number, column) and (text := _text(cell, formulas, notices))
        }
        if texts:
            yield from [("", None)] * (number - previous - 1)
            right, previous, line = max(right, *texts), number, io.StringIO()
            csv.writer(line).writerow(texts.get(column, "") for column in range(area.left, right + 1))
            yield line.getvalue().removesuffix("\r\n"), (sheet.name, number, area.left, right - area.left + 1)


def _text(cell: Cell, formulas: bool, notices: Notices) -> str:
    if cell.formula and cell.shown == cell.formula:
        notices.remark(_STALE)
    elif cell.formula and formulas:
        return f"{cell.formula} → {cell.shown}"
    return cell.shown
