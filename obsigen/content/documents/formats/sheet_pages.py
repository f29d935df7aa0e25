"""Sets up a copy of a workbook to be printed in pages that can be read as pictures.

Each page has its sheet's name, the row numbers, the column letters and the header row.
"""

import re
from collections import Counter
from dataclasses import dataclass

from obsigen.content.documents.formats.formulas import Sheets
from obsigen.content.documents.formats.package import TRUE, Package, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, insert_in_order
from obsigen.content.documents.formats.sheets import column_name, column_number
from obsigen.content.documents.formats.xlsx import Workbook, Worksheet

# In points: what a landscape A4 page holds at the scale below which 11-point text blurs in a picture.
_SMALLEST_SCALE = 0.6
_PAGE_WIDTH, _PAGE_HEIGHT = 780 / _SMALLEST_SCALE, 520 / _SMALLEST_SCALE
_ROW_POINTS, _CHARACTER_POINTS, _USUAL_CHARACTERS = 15, 5.6, 9
_MOST_CELLS = 100_000  # of a sheet; laying out more takes LibreOffice too long
_FEWEST_ROWS = 200
_HEADER_SEARCHED = 10
_PRINTING = ("printOptions", "pageMargins", "pageSetup", "headerFooter", "rowBreaks", "colBreaks")
_AFTER_PRINTING = (
    *("customProperties", "cellWatches", "ignoredErrors", "smartTags", "drawing", "legacyDrawing"),
    *("legacyDrawingHF", "drawingHF", "picture", "oleObjects", "controls", "webPublishItems", "tableParts"),
    "extLst",
)


@dataclass(frozen=True, slots=True)
class _Extent:
    rows: int
    columns: int
    width: float
    header: int
    """The row to repeat on each page, or 0."""

    @property
    def is_small(self) -> bool:
        return self.width <= _PAGE_WIDTH and self.rows * _ROW_POINTS <= _PAGE_HEIGHT


def fits_one_page(rows: int, columns: int) -> bool:
    return _Extent(rows, columns, columns * _USUAL_CHARACTERS * _CHARACTER_POINTS, 0).is_small


def in_readable_pages(data: bytes) -> bytes | None:
    """None if each sheet can be read on one page."""
    book, parts = Workbook(Package(data)), Parts(data)
    sheets = [(index, sheet) for index, sheet in enumerate(book.sheets) if sheet.kind == "worksheet"]
    cells, extents = {}, {}
    for _, sheet in sheets:  # the cells are set aside, since a tree of them would be slow to build
        xml = parts.read(sheet.part)
        start, end = xml.find(b"sheetData>") + len(b"sheetData>"), xml.rfind(b"sheetData>")
        start, end = (start, xml.rfind(b"<", 0, end)) if end > start else (0, 0)
        cells[sheet.part] = xml[start:end]
        parts.write(sheet.part, xml[:start] + xml[end:])
        extents[sheet.part] = _extent(parts, sheet, cells[sheet.part])
    if all(extents[sheet.part].is_small for _, sheet in sheets):
        return None
    names = _without_print_names(parts.parse(book.part))
    for index, sheet in sheets:
        extent, prefix = extents[sheet.part], str(Sheets((sheet.name,)))
        most = max(_FEWEST_ROWS, _MOST_CELLS // max(1, extent.columns))
        defined, title = {}, "&A"
        if extent.header and not extent.is_small:
            defined["_xlnm.Print_Titles"] = f"{prefix}${extent.header}:${extent.header}"
        if extent.rows > most:
            defined["_xlnm.Print_Area"] = f"{prefix}$A$1:${column_name(extent.columns)}${most}"
            title += f": pictures end at row {most:,} of {extent.rows:,}. Use read_file for the rest."
        for name, text in defined.items():
            add_child(names, "definedName", name=name, localSheetId=str(index)).text = text
        _set_up(parts.parse(sheet.part), extent, title)
    changes = parts.changes()
    for part, own in cells.items():
        head, tag_prefix, tail = re.split(rb"<(\w+:|)sheetData ?(?:/>|>\s*</[\w:]+>)", changes[part] or b"")
        changes[part] = b"%b<%bsheetData>%b</%bsheetData>%b" % (head, tag_prefix, own, tag_prefix, tail)
    return parts.rewritten(changes)


def _extent(parts: Parts, sheet: Worksheet, cells: bytes) -> _Extent:
    """As far as cells hold something, or drawings reach."""
    found = re.findall(rb'c r="([A-Z]+)(\d+)"[^>]*+(?<!/)>', cells)
    rows = int(found[-1][1]) if found else 0
    columns = max((column_number(letters.decode()) for letters in {cell[0] for cell in found}), default=0)
    for drawing in map(parts.read, parts.related(sheet.part, "drawing")):
        rows = max([rows, *(int(row) + 1 for row in re.findall(rb"row>(\d+)<", drawing))])
        columns = max([columns, *(int(column) + 1 for column in re.findall(rb"col>(\d+)<", drawing))])
    characters = dict.fromkeys(range(1, columns + 1), float(_USUAL_CHARACTERS))
    for span in parts.parse(sheet.part).iterfind("{*}cols/{*}col"):
        width = 0 if span.get("hidden") in TRUE else float(span.get("width", _USUAL_CHARACTERS))
        characters |= dict.fromkeys(
            range(int(span.get("min")), min(columns, int(span.get("max"))) + 1), width
        )
    top = Counter(int(row) for _, row in found[: _HEADER_SEARCHED * columns])
    fullest = max(top.values(), default=0)
    header = next((row for row, count in top.items() if count * 4 >= fullest * 3), 0)
    return _Extent(rows, columns, sum(characters.values()) * _CHARACTER_POINTS, header)


def _without_print_names(root: Node) -> Node:
    """The list of defined names. The user's print areas would leave cells out of sight."""
    if (names := root.find("{*}definedNames")) is None:
        order = ("sheets", "functionGroups", "externalReferences", "definedNames")
        names = insert_in_order(root, add_child(root, "definedNames"), order)
    for name in [name for name in names if name.get("name", "").startswith("_xlnm.Print_")]:
        detach(name)
    return names


def _set_up(root: Node, extent: _Extent, title: str) -> None:
    for node in [node for node in root if tag_of(node) in _PRINTING]:
        detach(node)
    if (properties := root.find("{*}sheetPr")) is None:
        root.insert(0, properties := add_child(root, "sheetPr"))
    for node in properties.findall("{*}pageSetUpPr"):
        detach(node)
    is_fitted = extent.width <= _PAGE_WIDTH
    add_child(properties, "pageSetUpPr", fitToPage=str(int(is_fitted)))
    margins = dict.fromkeys(("left", "right", "bottom", "header"), "0.2") | {"top": "0.5", "footer": "0"}
    paper = {"paperSize": "9", "orientation": "landscape", "pageOrder": "overThenDown"}
    scale = (
        {"fitToHeight": str(int(extent.is_small))}
        if is_fitted
        else {"scale": str(round(_SMALLEST_SCALE * 100))}
    )
    following = [node for node in root if tag_of(node) in _AFTER_PRINTING]
    add_child(root, "printOptions", headings="1", gridLines="1")
    add_child(root, "pageMargins", **margins)
    add_child(root, "pageSetup", **paper, **scale)
    add_child(add_child(root, "headerFooter"), "oddHeader").text = f"&L&14{title}"
    root.extend(following)
