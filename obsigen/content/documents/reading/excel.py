"""The sheets of an xlsx workbook, with what lies on and around their cells."""

import re
from collections.abc import Iterator
from functools import partial

from obsigen.content.documents.calculation.missing_values import with_values
from obsigen.content.documents.formats.package import (
    TRUE,
    Element,
    Package,
    attribute,
    child,
    outermost,
    tag_of,
)
from obsigen.content.documents.formats.pivots import pivots, stale_pivots
from obsigen.content.documents.formats.sheets import Row, Sheet, column_name
from obsigen.content.documents.formats.xlsx import Workbook, Worksheet, rich_text
from obsigen.content.documents.reading.drawings import chart_summary, paragraph_text
from obsigen.content.documents.reading.layout import Notices


def excel_sheets(package: Package, notices: Notices) -> list[Sheet]:
    package = Package(with_values(package.data))
    book = Workbook(package)
    if package.related(book.part, "vbaProject"):
        notices.remark("Its macros are not read.")
    return [
        Sheet(
            sheet.name,
            partial(_rows, book, sheet, notices),
            partial(_extras, book, sheet, notices),
            "a chart" if sheet.kind == "chartsheet" else ("hidden" if sheet.hidden else ""),
            _extent(package, sheet),
        )
        for sheet in book.sheets
    ]


def defined_names(package: Package) -> list[str]:
    names = outermost(Workbook(package).root, "definedName")
    return [f"{name.get('name')}={name.text}" for name in names if not name.get("name", "").startswith("_xl")]


def _extent(package: Package, sheet: Worksheet) -> str:
    with package.open(sheet.part) as part:
        stated = re.search(rb'dimension ref="([A-Z0-9]+:[A-Z0-9]+)"', part.read(2048))
    return stated[1].decode() if stated else ""


def _rows(book: Workbook, sheet: Worksheet, notices: Notices) -> Iterator[Row]:
    for table in book.tables(sheet):
        totals = ", with a totals row" if table.has_totals else ""
        notices.remark("Excel tables", f"{table.name} ({sheet.name}!{table.area}{totals})")
    stale = stale_pivots(book, sheet)
    for cells in book.rows(sheet):
        row = {cell.column: book.cell(cell) for cell in cells if cell.value is not None or cell.formula}
        for cell in cells if stale else ():
            if isinstance(cell.value, float) and any(area.holds(cell.row, cell.column) for area in stale):
                row[cell.column] = row[cell.column]._replace(shown=f"[stale: {row[cell.column].shown}]")
        yield cells[0].row, row


def _extras(book: Workbook, sheet: Worksheet, notices: Notices) -> Iterator[str]:
    package = book.package
    yield from _comment_lines(package, sheet)
    for drawing in package.related(sheet.part, "drawing"):
        root = package.parse(drawing)
        for shape in outermost(root, "sp"):
            if text := " ".join(paragraph_text(paragraph) for paragraph in outermost(shape, "p")).strip():
                yield f"Text box: {text}"
        for chart in map(package.parse, package.related(drawing, "chart", "chartEx")):
            notices.remark("Charts", f"{chart_summary(chart)} on {sheet.name}")
        if package.related(drawing, "image", "diagramData"):
            notices.remark("Pictures and diagrams, which view_file shows, are on", sheet.name)
    for pivot in pivots(book, sheet):
        state = "that are stale, since their source has changed" if pivot.is_stale else "as last refreshed"
        notices.remark(f"Pivot tables {state}", f"{sheet.name}!{pivot.area}")
    if package.related(sheet.part, "oleObject", "package"):
        notices.gap("Embedded files are not read, on", sheet.name)
    if sheet.rest is not None:
        _remark_on_layout(package, sheet, sheet.rest, notices)


def _comment_lines(package: Package, sheet: Worksheet) -> Iterator[str]:
    threaded = set()
    for name in package.related(sheet.part, "threadedComment"):
        for comment in outermost(package.parse(name), "threadedComment"):
            threaded.add(comment.get("ref"))
            yield f"Comment on {comment.get('ref')}: {' '.join(comment.findtext('{*}text', '').split())}"
    for name in package.related(sheet.part, "comments"):
        for comment in outermost(package.parse(name), "comment"):
            # A threaded comment is stored a second time, for older programs.
            if comment.get("ref") not in threaded and (text := child(comment, "text")) is not None:
                yield f"Comment on {comment.get('ref')}: {' '.join(rich_text(text).split())}"


def _remark_on_layout(package: Package, sheet: Worksheet, root: Element, notices: Notices) -> None:
    links = package.links(sheet.part)
    for element in outermost(root, "row", "col", "hyperlink", "headerFooter", "mergeCell"):
        match tag_of(element):
            case "row" if element.get("hidden") in TRUE:
                notices.remark("Hidden rows, read like any other", f"{sheet.name}!{element.get('r')}")
            case "col" if element.get("hidden") in TRUE:
                ends = ":".join(column_name(int(element.get(end, "1"))) for end in ("min", "max"))
                notices.remark("Hidden columns, read like any other", f"{sheet.name}!{ends}")
            case "mergeCell":
                notices.remark("Merged cells, read as their first", f"{sheet.name}!{element.get('ref')}")
            case "hyperlink" if link := links.get(attribute(element, "id")):
                notices.link(f"{sheet.name}!{element.get('ref')}", link.target)
            case "headerFooter":
                plain = re.sub(r'&(?:"[^"]*"|K\w{6}|\d+|[A-Z])', " ", " ".join(element.itertext()))
                if text := " ".join(plain.split()).removeprefix("Page").strip():
                    notices.remark("Printed in the margins", text[:200])
