"""The cells of an Excel workbook, as the file stores them.

openpyxl refuses files that Excel opens, and gives a formula or its value but never both.
"""

import datetime as dt
import io
import itertools
import re
import string
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO, NamedTuple
from xml.etree import ElementTree

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900, from_excel, to_excel

from obsigen.content.documents.formats.cell_formats import ELAPSED, LOCAL_FORMATS, cell_text, is_date_format
from obsigen.content.documents.formats.formulas import Formula, as_typed
from obsigen.content.documents.formats.marks import height_of, marked, marks_of
from obsigen.content.documents.formats.package import (
    TRUE,
    Element,
    Package,
    attribute,
    child,
    is_on,
    outermost,
    tag_of,
    value_at,
)
from obsigen.content.documents.formats.sheet_rows import SheetData
from obsigen.content.documents.formats.sheets import (
    Area,
    Cell,
    Place,
    Position,
    area_of,
    cell_name,
    column_name,
    column_number,
    sheet_named,
)
from obsigen.content.documents.jobs import Fault

_XLSXWRITER = "124519"
Value = str | float | bool | None
_Shared = dict[str, tuple[str, int, int]]
"""For each group of cells that share a formula: its text, and the row and column that it is written for."""

_LARGE_SHEET_BYTES = 1 << 21
_BATCH = 2000
_REST_OF_CELL = rb"[^>]*?(?:/>|>(?s:.*?)</c>)"


class Error(str):
    """A value such as #DIV/0!."""


class Style(NamedTuple):
    number_format: str = "General"
    is_date: bool = False
    struck: bool = False


class StoredCell(NamedTuple):
    row: int
    column: int
    value: Value = None
    """None too for a formula whose value is not current."""
    style: int = 0
    formula: Formula | None = None
    fills: Area | None = None
    """All the cells of an array formula."""
    metadata: int = 0
    """For an array formula that spills, the number of the workbook's record that says so."""

    @property
    def spills(self) -> bool:
        """Whether `fills` grows and shrinks with the formula's result."""
        return bool(self.fills and self.metadata)

    @property
    def is_what_if(self) -> bool:
        return bool(self.fills and self.formula and self.formula.stored.startswith("TABLE("))

    @property
    def area(self) -> Area:
        """All that its formula gives a value to."""
        return self.fills or Area(self.row, self.column, self.row, self.column)


class Table(NamedTuple):
    name: str
    area: Area
    columns: list[str]
    has_header: bool
    has_totals: bool
    part: str = ""


@dataclass
class Worksheet:
    name: str
    part: str
    kind: str
    hidden: bool
    rest: Element | None = None
    """After its cells are read: the sheet without them, and with only the hidden rows."""

    def merged_areas(self) -> list[Area]:
        """Known once its cells are read."""
        merges = () if self.rest is None else outermost(self.rest, "mergeCell")
        return [area for merge in merges if (area := area_of(merge.get("ref", "")))]


@dataclass(frozen=True, slots=True)
class Picker:
    """Reads some cells of a large sheet, by searching for their addresses. Formulas may lack their text."""

    xml: bytes
    parsed: Callable[[Iterable[bytes]], Iterator[StoredCell]]

    def cell(self, row: int, column: int) -> StoredCell | None:
        start = self.xml.find(f'<c r="{cell_name(row, column)}"'.encode())
        found = start >= 0 and re.compile(b"<c " + _REST_OF_CELL).match(self.xml, start)
        return next(self.parsed([found[0]])) if found else None

    def columns(self, columns: set[int]) -> Iterator[StoredCell]:
        names = "|".join(map(column_name, columns)) if len(columns) < 100 else "[A-Z]+"
        found = re.finditer(rf'<c r="(?:{names})\d+"'.encode() + _REST_OF_CELL, self.xml)
        return (cell for cell in self.parsed(one[0] for one in found) if cell.column in columns)


class Workbook:
    def __init__(self, package: Package, *, plain: bool = False) -> None:
        """With `plain`, text is as formulas see it: without marks for what is struck out or raised."""
        self._is_plain, self._text = plain, _plain_text if plain else rich_text
        self.package, self.part = package, package.main or ""
        self.root = package.parse(self.part)
        links = package.links(self.part)
        self.sheets = [
            Worksheet(
                entry.get("name", ""), link.target, link.kind, entry.get("state", "visible") != "visible"
            )
            for entry in self.root.iterfind("{*}sheets/*")
            if (link := links.get(attribute(entry, "id"))) and link.target in package
        ]
        is_1904 = attribute(child(self.root, "workbookPr"), "date1904") in TRUE
        self.epoch = CALENDAR_MAC_1904 if is_1904 else CALENDAR_WINDOWS_1900
        # XlsxWriter stores 0 for every formula, and asks the spreadsheet to work them out on opening.
        calculation = child(self.root, "calcPr")
        is_by_script = attribute(calculation, "calcId") == _XLSXWRITER
        is_calculated_on_opening = attribute(calculation, "fullCalcOnLoad") in TRUE
        self.zero_is_unsure = is_by_script and is_calculated_on_opening
        self.values_may_be_old = is_calculated_on_opening or attribute(calculation, "calcMode") == "manual"
        self.rounds_as_displayed = attribute(calculation, "fullPrecision") in ("0", "false")

    def with_parts(self, parts: Mapping[str, bytes | None]) -> "Workbook":
        return Workbook(self.package.with_parts(parts)) if parts else self

    @cached_property
    def strings(self) -> list[str]:
        usual = [name for name in ("xl/sharedStrings.xml",) if name in self.package]
        for name in self.package.related(self.part, "sharedStrings")[:1] or usual:
            plain, rich = self.package.made_from(name, _shared_strings)
            return plain if self._is_plain else rich
        return []

    @cached_property
    def styles(self) -> dict[int, Style]:
        with suppress(ElementTree.ParseError, ValueError):  # the cells are still worth reading
            for name in self.package.related(self.part, "styles"):
                return _styles(self.package.parse(name))
        return {}

    def sheet(self, name: str | None) -> Worksheet:
        """As a caller names it. Only a workbook with one sheet of cells needs no name."""
        sheets = {sheet.name: sheet for sheet in self.sheets if sheet.kind == "worksheet"}
        if name is None and len(sheets) != 1:
            raise Fault(f"has several sheets, so name one: {', '.join(sheets)}.")
        return sheets[sheet_named(name or next(iter(sheets), ""), list(sheets))]

    def style(self, number: int) -> Style:
        return self.styles.get(number) or Style()

    def tables(self, sheet: Worksheet) -> list[Table]:
        return [
            Table(
                table.get("displayName") or table.get("name", ""),
                area,
                [unescaped(column.get("name", "")) for column in outermost(table, "tableColumn")],
                table.get("headerRowCount") != "0",
                table.get("totalsRowCount", "0") != "0",
                part,
            )
            for part in self.package.related(sheet.part, "table")
            if (area := area_of((table := self.package.parse(part)).get("ref", "")))
        ]

    def rows(self, sheet: Worksheet) -> Iterator[list[StoredCell]]:
        return self._rows(sheet, self.package.open(sheet.part))

    def formulas(self, sheet: Worksheet) -> Iterator[StoredCell]:
        data = SheetData.of(self.package.read(sheet.part))
        if (found := data.formula_cells()) is None:
            return (cell for row in self.rows(sheet) for cell in row if cell.formula)
        return (cell for cell in self._picked(data, found) if cell.formula)

    def values(self, sheet: Worksheet, rows: Container[int]) -> dict[Position, StoredCell]:
        """The cells of some rows, for their values and styles. A formula's text may be missing."""
        xml = SheetData.of(self.package.read(sheet.part)).narrowed(rows)
        return {cell[:2]: cell for row in self._rows(sheet, io.BytesIO(xml)) for cell in row}

    def picker(self, sheet: Worksheet) -> "Picker | None":
        """For a large sheet in the usual spelling, whose `rest` it reads."""
        xml = self.package.read(sheet.part)
        if (
            len(xml) < _LARGE_SHEET_BYTES
            or b"<c>" in xml
            or not 0 < xml.count(b"<c ") == xml.count(b'<c r="')
        ):
            return None
        data = SheetData.of(xml)
        starts = re.findall(rb"(<row [^>]*\bhidden=[^>]*?)/?>", xml) if b"hidden=" in xml else []
        hidden = [start + b"/>" for start in starts]
        list(self._rows(sheet, io.BytesIO(b"".join([data.head, *hidden, data.tail]))))
        return Picker(xml, partial(self._picked, data))

    def _picked(self, data: SheetData, cells: Iterable[bytes]) -> Iterator[StoredCell]:
        """From the XML of cells that have addresses, a batch at a time."""
        shared: _Shared = {}
        cells = iter(cells)
        while batch := list(itertools.islice(cells, _BATCH)):
            row = ElementTree.fromstring(data.with_cells(batch)).findall("{*}sheetData/*")[0]
            yield from self._cells(row, 0, shared)

    def _rows(self, sheet: Worksheet, xml: IO[bytes]) -> Iterator[list[StoredCell]]:
        shared: _Shared = {}
        number, element = 0, None
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("row") and _is_row(element):
                number = int(element.get("r") or number + 1)
                if cells := list(self._cells(element, number, shared)):
                    yield cells
                hidden = element.get("hidden") in TRUE
                element.clear()
                if hidden:
                    element.attrib = {"r": str(number), "hidden": "1"}
        sheet.rest = element

    def cells(self) -> Iterator[tuple[Place, StoredCell]]:
        for sheet in self.sheets:
            for row in self.rows(sheet):
                yield from (((sheet.name, cell.row, cell.column), cell) for cell in row)

    def linked_cells(self, number: str, sheet: str) -> Iterator[StoredCell]:
        """Those that it keeps of another workbook, which formulas name by its number."""
        listed = {str(at): entry for at, entry in enumerate(outermost(self.root, "externalReference"), 1)}
        link = self.package.links(self.part).get(attribute(listed.get(number), "id"))
        if not link or link.target not in self.package:
            return
        root = self.package.parse(link.target)
        names = {str(at): name.get("val", "").upper() for at, name in enumerate(outermost(root, "sheetName"))}
        for kept in outermost(root, "sheetData"):
            if names.get(kept.get("sheetId", "")) != sheet.upper():
                continue
            for cell in outermost(kept, "cell"):
                if cell.get("t") != "s" and (area := area_of(cell.get("r", ""))):
                    yield StoredCell(area.top, area.left, self._value(cell, cell.tag.removesuffix("cell")))

    def _cells(self, row: Element, number: int, shared: _Shared) -> Iterator[StoredCell]:
        """With 0 for the row's `number`, each cell's address has it."""
        prefix, column, is_mixed = row.tag.removesuffix("row"), 0, not number
        formula_tag = prefix + "f"
        for cell in row.findall(prefix + "c"):
            column = column_number(name.rstrip("0123456789")) if (name := cell.get("r")) else column + 1
            if is_mixed and name:
                number = int(name.lstrip(string.ascii_uppercase))
            value, style = self._value(cell, prefix), int(cell.get("s") or 0)
            if (written := cell.find(formula_tag)) is None:
                yield StoredCell(number, column, value, style)
                continue
            text, top, left = written.text or "", number, column
            if written.get("t") == "shared":
                if text:
                    shared.setdefault(written.get("si", ""), (text, top, left))
                else:
                    text, top, left = shared.get(written.get("si", ""), (text, top, left))
            elif written.get("t") == "dataTable":
                text = _what_if_formula(written)
            fills = area_of(written.get("ref", "")) if written.get("t") in ("array", "dataTable") else None
            if self.zero_is_unsure and value == 0 and value is not False:
                value = None
            formula = Formula(text, number - top, column - left)
            yield StoredCell(number, column, value, style, formula, fills, int(cell.get("cm") or 0))

    def _value(self, cell: Element, prefix: str) -> Value:
        kind, stored = cell.get("t", "n"), cell.findtext(prefix + "v")
        if kind == "inlineStr" and (inline := cell.find(prefix + "is")) is not None:
            return self._text(inline)
        if stored is None or (not stored.strip() and kind != "str"):
            return None
        if kind == "s":
            return self.strings[int(stored)] if int(stored) < len(self.strings) else "[text missing]"
        if kind == "b":
            return stored.strip() in TRUE
        if kind == "n":
            try:  # `suppress` would take longer than all the rest
                return float(stored)
            except ValueError:
                pass
        if kind == "d":
            with suppress(ValueError):
                moment = dt.datetime.fromisoformat(stored).replace(tzinfo=None)
                return float(to_excel(moment, self.epoch))  # type: ignore[no-untyped-call]
        return Error(stored) if kind == "e" else unescaped(stored)

    def cell(self, stored: StoredCell) -> Cell:
        formula = "=" + as_typed(stored.formula.text) if stored.formula else ""
        if stored.value is None:
            return Cell(formula, "", formula)
        style = self.style(stored.style)
        if isinstance(stored.value, str):
            shown = exact = str(stored.value)
        else:
            value = self.typed(stored) if style.is_date else stored.value
            shown = cell_text(value, style.number_format)
            exact = shown if style.number_format == "General" else cell_text(value, "General")
        return Cell(marked([(shown, marks_of(struck=True))]) if style.struck else shown, exact, formula)

    def typed(self, stored: StoredCell) -> object:
        """Its value, as a date or a time if it is formatted as one."""
        days, style = stored.value, self.style(stored.style)
        if not (style.is_date and isinstance(days, float)):
            return days
        try:
            if ELAPSED.search(style.number_format):
                return dt.timedelta(days=days)
            return from_excel(days, self.epoch) if days >= 0 else days
        except (OverflowError, ValueError):
            return days


def _what_if_formula(written: Element) -> str:
    """As Excel shows it, with the inputs that the table's top row and its left column replace."""
    first, second = ("#REF!" if written.get(f"del{n}") in TRUE else written.get(f"r{n}", "") for n in "12")
    if written.get("dt2D") in TRUE:
        return f"TABLE({first},{second})"
    return f"TABLE({first},)" if written.get("dtr") in TRUE else f"TABLE(,{first})"


def _is_row(element: Element) -> bool:
    """A sheet also has `row` elements that hold a number, in the anchors of its controls."""
    return tag_of(element) == "row" and not (element.text or "").strip()


def _styles(root: Element) -> dict[int, Style]:
    formats = LOCAL_FORMATS | BUILTIN_FORMATS
    for entry in root.iterfind("{*}numFmts/*"):
        formats[int(entry.get("numFmtId", "0"))] = entry.get("formatCode") or "General"
    struck = [is_on(child(font, "strike")) for font in root.iterfind("{*}fonts/*")]
    styles = {}
    for index, entry in enumerate(root.iterfind("{*}cellXfs/*")):
        code, font = formats.get(int(entry.get("numFmtId", "0")), "General"), int(entry.get("fontId", "0"))
        styles[index] = Style(code, is_date_format(code), font < len(struck) and struck[font])
    return styles


def _shared_strings(xml: IO[bytes]) -> tuple[list[str], list[str]]:
    """Each as plain text and as rich text, which for most is the same."""
    plain, rich = [], []
    for _, element in ElementTree.iterparse(xml):
        if tag_of(element) == "si":
            is_simple = len(element) == 1 and tag_of(element[0]) == "t"
            plain.append(text := unescaped(element[0].text or "") if is_simple else _plain_text(element))
            rich.append(text if is_simple and "~~" not in text else rich_text(element))
            element.clear()
    return plain, rich


def rich_text(holder: Element) -> str:
    runs = []
    for run in holder:
        if tag_of(run) == "t":
            runs.append((run.text or "", marks_of()))
        elif tag_of(run) == "r":
            height = height_of(value_at(run, "rPr/vertAlign"))
            marks = marks_of(struck=is_on(child(run, "rPr/strike")), height=height)
            runs.append((run.findtext("{*}t", ""), marks))
    return unescaped(marked(runs))


def _plain_text(holder: Element) -> str:
    runs = (run if tag_of(run) == "t" else child(run, "t") for run in holder if tag_of(run) in ("t", "r"))
    return unescaped("".join(run.text or "" for run in runs if run is not None))


def unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    return re.sub("_x([0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), text).replace("\r\n", "\n")
