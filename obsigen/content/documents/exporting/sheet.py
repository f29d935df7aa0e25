"""A query's result as a sheet. Its XML is written directly, which is many times quicker than cell by cell."""

import datetime as dt
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from lxml import etree
from openpyxl.utils.datetime import to_excel

from obsigen.content.documents.creating.workbook import make_workbook
from obsigen.content.documents.editing.cells import iso_moment
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.sheet_xml import stored_text
from obsigen.content.documents.formats.sheets import CELL_CHARS, cell_name, column_name
from obsigen.content.documents.formats.xlsx import Workbook
from obsigen.content.documents.jobs import Fault, MakeWorkbook, NewSheet, SaveRows, Scalar, Step, Written
from obsigen.content.documents.restructuring.draft import Draft
from obsigen.content.documents.restructuring.sheets import add_sheet, vacate
from obsigen.content.documents.restructuring.steps import open_workbook
from obsigen.content.documents.restructuring.styles import LOCAL_DAY, LOCAL_MOMENT, Look
from obsigen.core.base.errors import Code

_NARROWEST, _WIDEST = 9, 60
_ROWS_MEASURED = 1000
_NUMBER_CHARS = 12  # a spreadsheet rounds a longer one to fit


class _Styles(NamedTuple):
    header: int
    day: int
    moment: int


def with_result(
    data: bytes, job: SaveRows, header: Sequence[Scalar], rows: Sequence[Sequence[Scalar]]
) -> tuple[Written, bytes]:
    name = "Result" if job.sheet is None else job.sheet
    if data:
        book = _with_empty_sheet(open_workbook(data, changes_sheets=True), name, overwrite=job.overwrite)
    else:
        book = Workbook(Package(make_workbook(MakeWorkbook([NewSheet(name, [])]))[1]))
    draft, part = Draft(book), book.sheet(name).part
    looks = (Look(bold=True), Look(number=LOCAL_DAY), Look(number=LOCAL_MOMENT))
    xml = _sheet_xml(header, rows, _Styles(*(draft.styles.changed(0, look) for look in looks)), book.epoch)
    namespace = etree.QName(draft.parts.parse(book.part)).namespace
    draft.parts.write(part, f'<worksheet xmlns="{namespace}">{"".join(xml)}</worksheet>'.encode())
    return Written(book.package.signature_notes()), draft.saved().package.data


def _with_empty_sheet(book: Workbook, name: str, *, overwrite: bool) -> Workbook:
    draft = Draft(book)
    old = next((sheet for sheet in book.sheets if sheet.name.upper() == name.upper()), None)
    if old is None:
        add_sheet(draft, Step("add_sheet", name=name))
    elif overwrite or not any(book.rows(old)):
        vacate(draft, old)
    else:
        raise Fault(
            f"has a sheet named {old.name} already. Choose another `into.sheet`. Pass `into.overwrite` only "
            "if the user wants that sheet replaced.",
            Code.EXISTS,
        )
    return draft.saved()


def _sheet_xml(
    header: Sequence[Scalar], rows: Sequence[Sequence[Scalar]], styles: _Styles, epoch: dt.datetime
) -> Iterator[str]:
    @lru_cache(100_000)
    def content(text: str) -> str:
        if (moment := iso_moment(text)) and moment > epoch:
            days = to_excel(moment, epoch)  # type: ignore[no-untyped-call]
            return f' s="{styles.day if len(text) == len("2026-03-05") else styles.moment}"><v>{days}</v>'
        return _text(text)

    letters = [column_name(number) for number in range(1, len(header) + 1)]
    yield '<sheetPr><pageSetUpPr fitToPage="1"/></sheetPr>'
    yield f'<dimension ref="A1:{cell_name(len(rows) + 1, len(header))}"/>'
    yield '<sheetViews><sheetView workbookViewId="0">'
    yield '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    yield "</sheetView></sheetViews>"
    yield "<cols>"
    for number, cells in enumerate(zip(header, *rows[:_ROWS_MEASURED], strict=True), 1):
        sizes = (len(cell) if isinstance(cell, str) else min(len(str(cell)), _NUMBER_CHARS) for cell in cells)
        width = min(_WIDEST, max(_NARROWEST, max(sizes) + 3))
        yield f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
    yield '</cols><sheetData><row r="1">'
    for letter, title in zip(letters, header, strict=True):
        yield f'<c r="{letter}1" s="{styles.header}"{_text(str(title))}</c>'
    yield "</row>"
    for number, row in enumerate(rows, 2):
        written = [
            f'<c r="{letter}{number}"{content(value) if isinstance(value, str) else f"><v>{value}</v>"}</c>'
            for letter, value in zip(letters, row, strict=True)
            if value is not None
        ]
        yield f'<row r="{number}">{"".join(written)}</row>'
    yield '</sheetData><pageSetup fitToHeight="0"/>'


def _text(text: str) -> str:
    """What follows a cell's address. Stored so, text is never taken for a formula."""
    if len(text) > CELL_CHARS:
        raise Fault(
            f"was not written: a text of the result is over the {CELL_CHARS:,} characters of a cell. "
            "Cut it with substr(), or save as .csv."
        )
    return f' t="inlineStr"><is><t xml:space="preserve">{stored_text(text)}</t></is>'
