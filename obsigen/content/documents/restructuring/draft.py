"""A workbook while one step changes it. What the step leaves alone keeps its bytes."""

import html
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.parts import Node, Parts, insert_in_order, kin, parsed, serialised
from obsigen.content.documents.formats.sheet_rows import (
    FORMULA,
    SheetData,
    cells_in,
    formulas_in,
    row_xml,
    without,
)
from obsigen.content.documents.formats.sheets import LAST_COLUMN, Area, Position, cell_name
from obsigen.content.documents.formats.xlsx import Workbook, Worksheet
from obsigen.content.documents.jobs import CellEdit, Fault
from obsigen.content.documents.restructuring.styles import Styles

_ORDER = """sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetCalcPr sheetProtection
    protectedRanges scenarios autoFilter sortState dataConsolidate customSheetViews mergeCells phoneticPr
    conditionalFormatting dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks
    colBreaks customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing legacyDrawingHF
    drawingHF picture oleObjects controls webPublishItems tableParts extLst""".split()  # noqa: SIM905
_ROW_IN_NAME = re.compile(rb"""(<(?:\w+:)?c\b[^>]*?\sr=["'][A-Z]+)\d+""")
_CONTENT = re.compile(rb"<(?:\w+:)?(?:f\b|v>[^<]|is>)")
_USUAL_WIDTH = 9.14


def refused(why: str) -> Fault:
    return Fault(f"was not changed: {why}.")


def attribute_in(attributes: bytes, name: bytes) -> str:
    found = re.search(rb"""\s%b=["']([^"']*)""" % name, attributes)
    return found[1].decode() if found else ""


def with_attribute(attributes: bytes, name: bytes, value: object) -> bytes:
    return without(attributes, name) + b' %b="%b"' % (name, str(value).encode())


class RawCell(NamedTuple):
    """A cell as the file has it, without its address."""

    attributes: bytes = b""
    inside: bytes = b""

    @property
    def style(self) -> int:
        return int(attribute_in(self.attributes, b"s") or 0)

    @property
    def is_filled(self) -> bool:
        return bool(_CONTENT.search(self.inside))

    @property
    def is_typed(self) -> bool:
        return self.is_filled and not FORMULA.search(self.inside)

    def styled(self, style: int) -> "RawCell":
        return self._replace(attributes=with_attribute(self.attributes, b"s", style))

    def emptied(self) -> "RawCell":
        return RawCell().styled(self.style)


class RawRow(NamedTuple):
    attributes: bytes = b""
    inside: bytes = b""
    number: int = 0
    """The one that its cells' addresses have."""


class RawFormula(NamedTuple):
    formula: Formula
    attributes: bytes

    @property
    def group(self) -> str | None:
        """The cells of a filled range may share one text."""
        return attribute_in(self.attributes, b"si") if b"shared" in self.attributes else None


class SheetXml:
    """Rows stay bytes, so that a huge sheet needs little memory. The rest is a tree."""

    def __init__(self, xml: bytes) -> None:
        self._data = SheetData.of(xml)
        self.root = parsed(self._data.head + self._data.tail)
        self._tree_before = serialised(self.root)
        self._has_new_rows = False

    @cached_property
    def rows(self) -> dict[int, RawRow]:
        """Change them with `put` or `replace_rows`."""
        return {number: RawRow(row[1], row[2] or b"", number) for number, row in self._data.rows()}

    def replace_rows(self, rows: dict[int, RawRow]) -> None:
        self.rows, self._has_new_rows = rows, True

    def cells(self, row: int) -> dict[int, RawCell]:
        found = cells_in(self.rows.get(row, RawRow()).inside)
        return {column: RawCell(without(cell[1], b"r"), cell[2] or b"") for column, cell in found}

    def row_of(self, row: int, cells: Mapping[int, RawCell], attributes: bytes) -> RawRow:
        tag = self._data.prefix + b"c"
        written = (
            b'<%b r="%b"%b>%b</%b>' % (tag, cell_name(row, column).encode(), *cells[column], tag)
            for column in sorted(cells)
        )
        return RawRow(attributes, b"".join(written), row)

    def put(self, row: int, cells: Mapping[int, RawCell], attributes: bytes | None = None) -> None:
        """The row's other cells stay."""
        attributes = self.rows.get(row, RawRow()).attributes if attributes is None else attributes
        self.rows[row] = self.row_of(row, {**self.cells(row), **cells}, attributes)
        self._has_new_rows = True

    def formulas(self, only: Container[int] | None = None) -> dict[Position, RawFormula]:
        """With `only`, those of some rows."""
        found, shared = {}, dict[str, tuple[str, int, int]]()
        mark = b"<%bf" % self._data.prefix
        if not self._has_new_rows and self._data.xml.find(mark, self._data.start, self._data.end) < 0:
            return {}
        rows = (
            number
            for number, raw in self.rows.items()
            if (mark in raw.inside if only is None or number in only else b" ref=" in raw.inside)
        )
        for row in sorted(rows):
            for column, cell in formulas_in(self.rows[row].inside, self._data.prefix):
                if cell[2] and mark in cell[2] and (written := FORMULA.search(cell[2])):
                    first = html.unescape((written[2] or b"").decode()), row, column
                    if written[1] and (group := RawFormula(Formula(""), written[1]).group) is not None:
                        first = shared.setdefault(group, first) if first[0] else shared.get(group, first)
                    formula = Formula(first[0], row - first[1], column - first[2])
                    found[row, column] = RawFormula(formula, written[1])
        return found if only is None else {at: raw for at, raw in found.items() if at[0] in only}

    def put_formulas(self, formulas: Mapping[Position, RawFormula], *, keep_values: bool = True) -> None:
        """Each gets a text of its own. One with no value is computed after the step."""
        tag, by_row = self._data.prefix + b"f", dict[int, dict[int, RawFormula]]()
        for (row, column), formula in formulas.items():
            by_row.setdefault(row, {})[column] = formula
        for row, written in by_row.items():
            cells = self.cells(row)
            for column, raw in written.items():
                attributes = raw.attributes if raw.group is None else without(raw.attributes, b"t|si|ref")
                element = b"<%b%b>%b</%b>" % (tag, attributes, escape(raw.formula.text).encode(), tag)
                cell = cells.get(column, RawCell())
                if not keep_values:
                    cell = RawCell(without(cell.attributes, b"t|vm"))
                cells[column] = cell._replace(inside=element + FORMULA.sub(b"", cell.inside))
            self.rows[row] = self.row_of(row, cells, self.rows.get(row, RawRow()).attributes)
            self._has_new_rows = True

    def section(self, tag: str) -> Node:
        """It is made if it is missing."""
        found = self.root.find(kin(self.root, tag))
        return self.add_section(tag) if found is None else found

    def add_section(self, tag: str) -> Node:
        return insert_in_order(self.root, etree.Element(kin(self.root, tag)), _ORDER)

    def column_setting(self, column: int, name: str) -> str | None:
        spans = self.root.iterfind("{*}cols/{*}col")
        found = (span for span in spans if int(span.get("min")) <= column <= int(span.get("max")))
        return next((span.get(name) for span in found), None)

    def width(self, column: int) -> float:
        usual = self.root.xpath("string(*[local-name()='sheetFormatPr']/@defaultColWidth)")
        return float(self.column_setting(column, "width") or usual or _USUAL_WIDTH)

    def set_column(self, column: int, **settings: str) -> None:
        """Splits the column from others that share its settings."""
        listing, width = self.section("cols"), self.width(column)
        spans = {(int(span.get("min")), int(span.get("max"))): dict(span.attrib) for span in listing}
        low, high = next((ends for ends in spans if ends[0] <= column <= ends[1]), (column, column))
        old = spans.pop((low, high), {})
        spans |= {(low, column - 1): old, (column + 1, high): old}
        spans[column, column] = {"width": f"{width:g}"} | old | settings
        listing.clear()
        for (first, last), attributes in sorted(spans.items()):
            if first <= last:
                ends = {"min": str(first), "max": str(last)}
                etree.SubElement(listing, kin(self.root, "col"), attributes | ends)

    def set_width(self, column: int, width: float) -> None:
        self.set_column(column, width=f"{width:g}", customWidth="1")

    def extent(self) -> Area:
        """As far as it has cells."""
        lasts = (row.inside[row.inside.rfind(b"<%bc " % self._data.prefix) :] for row in self.rows.values())
        columns = [column for last in lasts for column, _ in cells_in(last)]
        return Area(1, 1, max(self.rows, default=1), min(max(columns, default=1), LAST_COLUMN))

    def changed(self) -> bytes | None:
        if self._has_new_rows and (stated := self.root.find("{*}dimension")) is not None:
            stated.set("ref", str(self.extent()))
        tree = serialised(self.root)
        if not self._has_new_rows and tree == self._tree_before:
            return None
        around = SheetData.of(tree)
        return b"".join([around.head, *self._written_rows(), around.tail])

    def _written_rows(self) -> Iterator[bytes]:
        if not self._has_new_rows:
            yield self._data.xml[self._data.start : self._data.end]
            return
        for number, (attributes, inside, named) in sorted(self.rows.items()):
            if number != named:
                inside = _ROW_IN_NAME.sub(rb"\g<1>%d" % number, inside)  # noqa: PLW2901
            yield row_xml(self._data.prefix, number, attributes, inside)


@dataclass
class Draft:
    book: Workbook
    """As it was before the step."""
    notes: list[str] = field(default_factory=list)
    moved: list[tuple[str, Area]] = field(default_factory=list)
    """Where cells have moved, so that the formulas which read there are computed again."""
    cells: dict[str, dict[Position, CellEdit]] = field(default_factory=dict)
    """By sheet, to be written after the step."""
    reformatted: list[tuple[str, Area]] = field(default_factory=list)
    """Where figures may need wider columns now."""
    keeps_values: bool = False
    """Whether the step is of a kind that must not change what a lookup finds."""

    def __post_init__(self) -> None:
        self.parts = Parts(self.book.package)
        self._sheets: dict[str, SheetXml] = {}

    @cached_property
    def names(self) -> Names:
        return Names(self.book)

    @cached_property
    def styles(self) -> Styles:
        return Styles(self.parts, self.book.part)

    @property
    def worksheets(self) -> list[Worksheet]:
        return [sheet for sheet in self.book.sheets if sheet.kind == "worksheet"]

    def xml(self, sheet: Worksheet) -> SheetXml:
        if sheet.part not in self._sheets:
            self._sheets[sheet.part] = SheetXml(self.parts.read(sheet.part))
        return self._sheets[sheet.part]

    def trees(self, part: str, *kinds: str) -> list[Node]:
        return [self.parts.parse(name) for name in self.parts.related(part, *kinds)]

    def charts(self, sheet: Worksheet) -> list[Node]:
        drawings = self.parts.related(sheet.part, "drawing")
        return [chart for drawing in drawings for chart in self.trees(drawing, "chart", "chartEx")]

    def drop_calculation_order(self) -> None:
        """Excel makes this index anew, but calls the file damaged if it lists a cell that has no formula."""
        self.parts.remove_related(self.book.part, "calcChain")

    def saved(self) -> Workbook:
        changes = self.parts.changes()
        while self._sheets:
            part, sheet = self._sheets.popitem()
            if part in self.parts and (xml := sheet.changed()):
                changes[part] = xml
        return self.book.with_parts(changes)
