"""The text of OpenDocument files. Their cells store the text that was shown, beside the value."""

import itertools
import zipfile
from collections.abc import Iterator

from obsigen.core.files.documents.package import (
    ENCRYPTED,
    Element,
    Unreadable,
    attribute,
    outermost,
    parse_part,
    sheet_lines,
    table_row,
    tag_of,
)

_MANIFEST = "META-INF/manifest.xml"
_MOST_COLUMNS, _MOST_ROWS = 16384, 1_048_576
_SIGNS = {"tab": "\t", "line-break": "\n"}


def open_document_lines(package: zipfile.ZipFile) -> Iterator[str]:
    if _MANIFEST in package.namelist() and b"encryption-data" in package.read(_MANIFEST):
        raise Unreadable(ENCRYPTED)
    body = next(outermost(parse_part(package, "content.xml"), "body"))[0]
    if tag_of(body) == "spreadsheet":
        for table in outermost(body, "table"):
            yield from sheet_lines(attribute(table, "name"), _rows(table))
    elif tag_of(body) == "text":
        yield from _block_lines(body)
    else:
        for number, page in enumerate(outermost(body, "page"), 1):
            yield f"## Slide {number}"
            yield from filter(None, _block_lines(page))


def _block_lines(parent: Element) -> Iterator[str]:
    for block in outermost(parent, "p", "h", "table", "list-item", "tracked-changes", "annotation"):
        match tag_of(block):
            case "p":
                yield _inline_text(block)
            case "h":
                yield "#" * min(6, int(attribute(block, "outline-level", "1"))) + " " + _inline_text(block)
            case "table":
                yield from (table_row(row) for row in _rows(block) if row)
            case "list-item":
                yield "- " + "\n  ".join(_block_lines(block))


def _rows(table: Element) -> Iterator[list[str]]:
    for row in outermost(table, "table-row"):
        cells: list[str] = []
        for cell in outermost(row, "table-cell", "covered-table-cell"):
            repeats = int(attribute(cell, "number-columns-repeated", "1"))
            cells += [_cell_text(cell)] * min(repeats, _MOST_COLUMNS - len(cells))
        while cells and not cells[-1]:
            cells.pop()
        repeats = min(int(attribute(row, "number-rows-repeated", "1")), _MOST_ROWS)
        yield from map(list, itertools.repeat(cells, repeats))


def _cell_text(cell: Element) -> str:
    stored = (attribute(cell, name) for name in ("string-value", "date-value", "value", "boolean-value"))
    formula = attribute(cell, "formula").removeprefix("of:")
    return (
        "\n".join(_block_lines(cell))
        if cell.find("{*}p") is not None
        else next(filter(None, stored), formula)
    )


def _inline_text(element: Element) -> str:
    tag = tag_of(element)
    if tag == "s":
        return " " * min(int(attribute(element, "c", "1")), 1000)
    if tag in ("note", "annotation", "frame"):
        inner = " ".join(line for child in element for line in _block_lines(child)) or " ".join(
            _block_lines(element)
        )
        return f" [{inner}]" if inner else ""
    inside = "".join(_inline_text(child) + (child.tail or "") for child in element)
    return _SIGNS.get(tag) or (element.text or "") + inside
