"""Sets up a copy of a workbook to be printed: in pages that can be read as pictures, or to be handed out."""

import re
from collections import Counter
from dataclasses import dataclass

from obsigen.content.documents.formats.formulas import Sheets
from obsigen.content.documents.formats.package import TRUE, Package, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, insert_in_order
from obsigen.content.documents.formats.sheets import area_of, column_name, column_number
from obsigen.content.documents.formats.xlsx import Workbook, Worksheet

# In points: what a landscape A4 page holds at the scale below which 11-point text blurs in a picture.
_SMALLEST_SCALE = 0.6
_PAGE_WIDTH, _PAGE_HEIGHT = 780 / _SMALLEST_SCALE, 520 / _SMALLEST_SCALE
_UPRIGHT_WIDTH, _WIDEST_FITTED = 500 / _SMALLEST_SCALE, 780 / 0.4  # on paper, small print can still be read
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


class _Copy:
    """A workbook with its cells set aside, since a tree of them would be slow to build."""

    def __init__(self, data: bytes) -> None:
        self.book, self.parts = Workbook(Package(data)), Parts(data)
        self._cells: dict[str, bytes] = {}
        self.sheets: list[tuple[int, Worksheet, _Extent]] = []
        for index, sheet in enumerate(self.book.sheets):
            if sheet.kind != "worksheet":
                continue
            xml = self.parts.read(sheet.part)
            start, end = xml.find(b"sheetData>") + len(b"sheetData>"), xml.rfind(b"sheetData>")
            start, end = (start, xml.rfind(b"<", 0, end)) if end > start else (0, 0)
            self._cells[sheet.part] = xml[start:end]
            self.parts.write(sheet.part, xml[:start] + xml[end:])
            self.sheets.append((index, sheet, _extent(self.parts, sheet, xml[start:end])))

    def last_column(self, sheet: Worksheet) -> int:
        """The last that has a cell, even an empty one."""
        names = set(re.findall(rb'c r="([A-Z]+)', self._cells[sheet.part]))
        return max((column_number(name.decode()) for name in names), default=0)

    def saved(self) -> bytes:
        changes = self.parts.changes()
        for part, own in self._cells.items():
            head, prefix, tail = re.split(rb"<(\w+:|)sheetData ?(?:/>|>\s*</[\w:]+>)", changes[part] or b"")
            changes[part] = b"%b<%bsheetData>%b</%bsheetData>%b" % (head, prefix, own, prefix, tail)
        return self.parts.rewritten(changes)


def fitted_to_paper(data: bytes, only: str | None) -> bytes:
    """A sheet that is not set up for printing gets its columns on one page. `only` names the one to print."""
    copy = _Copy(data)
    book = copy.parts.parse(copy.book.part)
    if only is not None:
        wanted = only = copy.book.sheet(only).name
        for index, entry in enumerate(book.iterfind("{*}sheets/*")):
            entry.set("state", "visible" if entry.get("name") == wanted else "hidden")
            for view in book.iterfind("{*}bookViews/*") if entry.get("name") == wanted else ():
                view.set("activeTab", str(index))
        for name in book.findall("{*}definedNames/*[@name='_xlnm.Print_Area']"):
            if copy.book.sheets[int(name.get("localSheetId", "0"))].name != wanted:
                detach(name)  # LibreOffice prints such an area even of a hidden sheet
    areas = {
        name.get("localSheetId") for name in book.iterfind("{*}definedNames/*[@name='_xlnm.Print_Area']")
    }
    for index, sheet, extent in copy.sheets:
        root = copy.parts.parse(sheet.part)
        fits = (node.get("fitToPage") in TRUE for node in root.iterfind("{*}sheetPr/{*}pageSetUpPr"))
        scales = (node.get("scale", "100") != "100" for node in root.iterfind("{*}pageSetup"))
        is_set_up = str(index) in areas or any(fits) or any(scales) or root.find("{*}colBreaks") is not None
        if not is_set_up and extent.width <= _WIDEST_FITTED:
            _fit_to_width(root, is_wide=extent.width > _UPRIGHT_WIDTH)
            if extent.rows and only in (None, sheet.name):
                _limit_to_content(copy, index, sheet, extent)
    return copy.saved()


def _limit_to_content(copy: _Copy, index: int, sheet: Worksheet, extent: _Extent) -> None:
    """Empty columns with borders or fills would shrink the page's text for nothing."""
    book, root = copy.parts.parse(copy.book.part), copy.parts.parse(sheet.part)
    areas = (area_of(node.get("ref")) for node in root.iterfind("{*}mergeCells/*"))
    merged = (area.right for area in areas if area and area.left <= extent.columns)
    right = max(extent.columns + 1, *merged, 0)  # text may run on into the next column
    if copy.last_column(sheet) > right + 2 and not sheet.hidden:
        name = add_child(_names_in(book), "definedName", name="_xlnm.Print_Area", localSheetId=str(index))
        name.text = f"{Sheets((sheet.name,))}$A$1:${column_name(right)}${extent.rows + 2}"


def _fit_to_width(root: Node, *, is_wide: bool) -> None:
    _set_fitting(root, is_fitted=True)
    if (setup := root.find("{*}pageSetup")) is None:
        following = [node for node in root if tag_of(node) in (*_PRINTING[3:], *_AFTER_PRINTING)]
        setup = add_child(root, "pageSetup", paperSize="9")
        root.extend(following)
    setup.attrib.update(
        {"fitToWidth": "1", "fitToHeight": "0"} | ({"orientation": "landscape"} if is_wide else {})
    )
    setup.attrib.pop("usePrinterDefaults", None)


def in_readable_pages(data: bytes) -> bytes | None:
    """Each has its sheet's name, row numbers, column letters and header. None if each sheet fits on one."""
    copy = _Copy(data)
    if all(extent.is_small for *_, extent in copy.sheets):
        return None
    book, parts = copy.book, copy.parts
    names = _without_print_names(parts.parse(book.part))
    for index, sheet, extent in copy.sheets:
        prefix = str(Sheets((sheet.name,)))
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
    return copy.saved()


def _extent(parts: Parts, sheet: Worksheet, cells: bytes) -> _Extent:
    """As far as cells hold something, or drawings reach."""
    found = re.findall(rb'c r="([A-Z]+)(\d+)"[^>]*+(?<!/)>(?!</)', cells)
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


def _names_in(root: Node) -> Node:
    if (names := root.find("{*}definedNames")) is None:
        order = ("sheets", "functionGroups", "externalReferences", "definedNames")
        names = insert_in_order(root, add_child(root, "definedNames"), order)
    return names


def _without_print_names(root: Node) -> Node:
    """The list of defined names. The user's print areas would leave cells out of sight."""
    names = _names_in(root)
    for name in [name for name in names if name.get("name", "").startswith("_xlnm.Print_")]:
        detach(name)
    return names


def _set_up(root: Node, extent: _Extent, title: str) -> None:
    for node in [node for node in root if tag_of(node) in _PRINTING]:
        detach(node)
    is_fitted = extent.width <= _PAGE_WIDTH
    _set_fitting(root, is_fitted=is_fitted)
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


def _set_fitting(root: Node, *, is_fitted: bool) -> None:
    if (properties := root.find("{*}sheetPr")) is None:
        root.insert(0, properties := add_child(root, "sheetPr"))
    for node in properties.findall("{*}pageSetUpPr"):
        detach(node)
    add_child(properties, "pageSetUpPr", fitToPage=str(int(is_fitted)))
