"""A query's result as a sheet. Its XML is written directly, which is many times quicker than cell by cell."""

import copy
import datetime as dt
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree
from openpyxl.utils.datetime import to_excel

from obsigen.content.documents.creating.workbook import make_workbook
from obsigen.content.documents.editing.cells import iso_moment
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.parts import Node, Parts, add_child, append_counted
from obsigen.content.documents.formats.sheet_xml import _UNWRITABLE
from obsigen.content.documents.formats.sheets import CELL_CHARS, cell_name, column_name
from obsigen.content.documents.formats.xlsx import Workbook
from obsigen.content.documents.jobs import Fault, MakeWorkbook, NewSheet, SaveRows, Scalar, Written

_NARROWEST, _WIDEST = 9, 60
_ROWS_MEASURED = 1000
_NUMBER_CHARS = 12  # a spreadsheet rounds a longer one to fit
# Excel's own formats, which follow the reader's language.
_DAY_FORMAT, _MOMENT_FORMAT = "14", "22"


class _Styles(NamedTuple):
    header: int
    day: int
    moment: int


def with_result(
    data: bytes, job: SaveRows, header: Sequence[Scalar], rows: Sequence[Sequence[Scalar]]
) -> tuple[Written, bytes]:
    name = "Result" if job.sheet is None else job.sheet
    written, data = (
        _with_sheet(data, name, job) if data else make_workbook(MakeWorkbook([NewSheet(name, [])]))
    )
    book, parts = Workbook(Package(data)), Parts(data)
    part = next(sheet.part for sheet in book.sheets if sheet.name == name)
    namespace = etree.QName(parts.parse(part)).namespace
    xml = _sheet_xml(header, rows, _added_styles(parts, book), book.epoch)
    parts.write(part, f'<worksheet xmlns="{namespace}">{"".join(xml)}</worksheet>'.encode())
    return Written(written.notes), parts.saved()


def _with_sheet(data: bytes, name: str, job: SaveRows) -> tuple[Written, bytes]:
    raise Fault("exists, and a sheet can't be added to it. Save the result under a new name.")


def _added_styles(parts: Parts, book: Workbook) -> _Styles:
    """Each is the workbook's plain style with one change. One that is there already is used again."""
    root = parts.parse(parts.related(book.part, "styles")[0])
    fonts, styles = root.find("{*}fonts"), root.find("{*}cellXfs")

    def index_of(listing: Node, node: Node) -> int:
        same = (at for at, other in enumerate(listing) if _shape(other) == _shape(node))
        return append_counted(listing, node) if (at := next(same, None)) is None else at

    def style(**changes: str) -> int:
        (plain := copy.deepcopy(styles[0])).attrib.update(changes)
        return index_of(styles, plain)

    if (bold := copy.deepcopy(fonts[0])).find("{*}b") is None:
        bold.insert(0, add_child(bold, "b"))
    return _Styles(
        style(fontId=str(index_of(fonts, bold)), applyFont="1"),
        *(style(numFmtId=number, applyNumberFormat="1") for number in (_DAY_FORMAT, _MOMENT_FORMAT)),
    )


def _shape(node: Node) -> object:
    return [(inner.tag, dict(inner.attrib)) for inner in node.iter()]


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
    stored = escape(_UNWRITABLE.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text))
    return f' t="inlineStr"><is><t xml:space="preserve">{stored}</t></is>'
