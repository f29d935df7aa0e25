"""Changes cells in a sheet's XML by splicing its bytes, so that a huge sheet needs little memory."""

import io
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from xml.sax.saxutils import escape

from obsigen.content.documents.formats.sheet_rows import FORMULA, SheetData, cells_in, row_xml, without
from obsigen.content.documents.formats.sheets import Area, Place, area_of, cell_name
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Value, Workbook

# In the order of the schema, the last elements that come before `calcPr`.
_BEFORE_CALCULATION = (b"definedNames", b"externalReferences", b"functionGroups", b"sheets")
CALCULATION_ID = 125725
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True, slots=True)
class Result:
    """A new value for a cell's formula; None if there is no current one."""

    value: Value


CellChange = StoredCell | Result
"""All that a cell is to hold, or only a new result."""
_Changes = Mapping[int, Mapping[int, CellChange]]
"""By row and then column."""


def sheet_parts(book: Workbook, changes: Mapping[Place, CellChange]) -> dict[str, bytes | None]:
    by_sheet: dict[str, dict[int, dict[int, CellChange]]] = defaultdict(lambda: defaultdict(dict))
    for (sheet, row, column), change in changes.items():
        by_sheet[sheet][row][column] = change
    return {
        sheet.part: _with_changes(book.package.read(sheet.part), by_sheet[sheet.name])
        for sheet in book.sheets
        if sheet.name in by_sheet
    }


def calculated_on_opening(book: Workbook) -> dict[str, bytes | None]:
    """The workbook's main part, changed to have a spreadsheet compute every formula."""
    xml = re.sub(rb'\sfullCalcOnLoad="\w+"', b"", book.package.read(book.part))
    for pattern, replacement in (
        (rb"<(?:\w+:)?calcPr\b", rb'\g<0> fullCalcOnLoad="1"'),
        *(
            (rb"</(\w+:|)%b>|<(\w+:|)%b\b[^>]*/>" % (tag, tag), rb'\g<0><\1\2calcPr fullCalcOnLoad="1"/>')
            for tag in _BEFORE_CALCULATION
        ),
    ):
        if re.search(pattern, xml):
            xml = re.sub(pattern, replacement, xml, count=1)
            break
    return {book.part: with_real_zeros(xml)}


def with_real_zeros(main_part: bytes) -> bytes:
    """Without XlsxWriter's mark, by which a formula's stored 0 is taken for a placeholder."""
    return main_part.replace(b'calcId="124519"', b'calcId="%d"' % CALCULATION_ID)


def stored_text(text: str) -> str:
    """As XML, with Excel's escapes for the characters that XML can't hold."""
    return escape(_UNWRITABLE.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text))


def _with_changes(xml: bytes, changes: _Changes) -> bytes:
    data, source, output = SheetData.of(xml), memoryview(xml), io.BytesIO()
    output.write(_with_extent(data.head, changes))
    prefix, waiting, copied = data.prefix, sorted(changes, reverse=True), data.start
    # A new row goes before the first that is further down.
    for number, start, end in data.spans():
        if not waiting:
            break
        if number < waiting[-1]:
            continue
        output.write(source[copied:start])
        copied = start
        while waiting and waiting[-1] < number:
            output.write(_row(prefix, waiting[-1], b"", b"", changes[waiting.pop()]))
        if waiting and waiting[-1] == number:
            row = data.row(start, end)
            output.write(_row(prefix, number, row[1], row[2] or b"", changes[waiting.pop()]))
            copied = row.end()
    output.write(source[copied : data.end])
    output.writelines(_row(prefix, number, b"", b"", changes[number]) for number in reversed(waiting))
    output.write(data.tail)
    return output.getvalue()


def _with_extent(head: bytes, changes: _Changes) -> bytes:
    """Some readers trust the sheet's stated size."""

    def grown(stated: re.Match[bytes]) -> bytes:
        columns = {column for row in changes.values() for column in row}
        changed = Area(min(changes), min(columns), max(changes), max(columns))
        return stated[1] + str(changed.including(area_of(stated[2].decode()) or Area(1, 1, 1, 1))).encode()

    return re.sub(rb'(dimension ref=")([^"]*)', grown, head, count=1)


def _row(
    prefix: bytes, number: int, attributes: bytes, inside: bytes, changes: Mapping[int, CellChange]
) -> bytes:
    cells = dict(cells_in(inside))
    end = max((cell.end() for cell in cells.values()), default=0)
    pieces = []
    for column in sorted(cells.keys() | changes.keys()):
        old, change = cells.get(column), changes.get(column)
        start = b'<%bc r="%b"' % (prefix, cell_name(number, column).encode())
        if isinstance(change, StoredCell):
            kind = b' t="array" ref="%b"' % str(change.fills).encode() if change.fills else b""
            start += b' s="%d"' % change.style + (b' cm="%d"' % change.metadata if change.metadata else b"")
            text = escape(change.formula.stored if change.formula else "").encode(errors="replace")
            formula = text and b"<%bf%b>%b</%bf>" % (prefix, kind, text, prefix)
            pieces.append(_cell(prefix, start, formula, change.value))
        elif old and change:
            written = FORMULA.search(old[2] or b"")
            start += without(old[1], b"r|t|vm")
            pieces.append(_cell(prefix, start, written[0] if written else b"", change.value))
        elif change and change.value is not None:  # a cell that an array formula fills
            pieces.append(_cell(prefix, start, b"", change.value))
        elif old:
            pieces.append(start + without(old[1], b"r") + old[0][old.end(1) - old.start() :])
    return row_xml(prefix, number, attributes, b"".join(pieces) + inside[end:])


def _cell(prefix: bytes, start: bytes, formula: bytes, value: Value) -> bytes:
    if value is None:
        kind, stored = b"", b""
    elif isinstance(value, bool):
        kind, stored = b"b", _element(prefix, b"v", b"%d" % value)
    elif isinstance(value, float):
        kind, stored = b"", _element(prefix, b"v", repr(value).removesuffix(".0").encode())
    else:
        text = stored_text(value).encode()
        if formula or isinstance(value, Error):
            kind, stored = b"e" if isinstance(value, Error) else b"str", _element(prefix, b"v", text)
        else:
            kind = b"inlineStr"
            stored = _element(prefix, b"is", b'<%bt xml:space="preserve">%b</%bt>' % (prefix, text, prefix))
    return start + (kind and b' t="%b"' % kind) + b">" + formula + stored + b"</%bc>" % prefix


def _element(prefix: bytes, tag: bytes, inside: bytes) -> bytes:
    return b"<%b>%b</%b>" % (prefix + tag, inside, prefix + tag)
