"""An Excel table takes in the rows that are written right below it, as it does in Excel."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from xml.sax.saxutils import escape, unescape

from obsigen.content.documents.editing.stored_formulas import Storage, StoredFormula
from obsigen.content.documents.formats.formulas import Formula, Reference, with_references
from obsigen.content.documents.formats.package import child, outermost
from obsigen.content.documents.formats.sheets import Area, Position, area_of
from obsigen.content.documents.formats.xlsx import StoredCell, Table, Workbook, Worksheet
from obsigen.content.documents.jobs import CellEdit

_FORMULA_ELEMENT = re.compile(r"(<(?:\w+:)?(?:f|definedName)\b[^>]*(?<!/)>)([^<]+)")

_TOTAL = re.compile(r"(?i)\s*(?:(?:grand|sub) ?)?totals?:?\s*")

_SUMS_UP = re.compile(
    r"(?i)\b(?:SUM|SUBTOTAL|AVERAGE|COUNTA?|MIN|MAX)\((?:\d+,)?(?:[\w.]*\[[^@]|([A-Z$]+\d*:[A-Z$]+\d*))"
)


@dataclass(frozen=True, slots=True)
class Growth:
    sheet: str
    table: Table
    bottom: int
    """Its new last row."""

    @property
    def added(self) -> Area:
        return self.table.area._replace(top=self.table.area.bottom + 1, bottom=self.bottom)

    def extended(self, formula: str, home: str | None) -> str:
        """A range over all of the table's rows goes on covering them. `home` is the formula's sheet."""
        old = self.table.area

        def extend(reference: Reference) -> Reference:
            area, sheets = reference.area(), reference.sheets
            named = [name.upper() for name in sheets.names or [home or ""]]
            is_here = not sheets.book and named == [self.sheet.upper()]
            covers = area.top <= old.top + self.table.has_header and area.bottom == old.bottom
            if not (is_here and covers and old.overlap(area) == area and len(reference.corners) == 2):
                return reference
            first, last = sorted(reference.corners)
            return replace(reference, corners=(first, last._replace(row=self.bottom)))

        return with_references(formula, extend)

    def calculated_cells(self, book: Workbook) -> Iterator[tuple[int, int, StoredFormula]]:
        """The row, column and formula of each new cell in a calculated column."""
        area = self.table.area
        entries = outermost(book.package.parse(self.table.part), "tableColumn")
        for column, entry in enumerate(entries, area.left):
            if (written := child(entry, "calculatedColumnFormula")) is not None and written.text:
                for row in range(area.bottom + 1, self.bottom + 1):
                    # It is written as it stands in the first row of data.
                    formula = Formula(written.text, row - area.top - self.table.has_header)
                    storage = Storage.ARRAY if written.get("array") == "1" else Storage.PLAIN
                    yield row, column, StoredFormula(formula.text, storage)


def growths(book: Workbook, sheet: Worksheet, edits: Mapping[Position, CellEdit]) -> Iterator[Growth]:
    rows: dict[int, dict[int, CellEdit]] = {}
    for (row, column), edit in edits.items():
        rows.setdefault(row, {})[column] = edit
    tables = book.tables(sheet) if edits else []
    for table in tables:
        _, left, bottom, right = table.area
        while not table.has_totals and is_record(
            [edit for column, edit in rows.get(bottom + 1, {}).items() if left <= column <= right]
        ):
            bottom += 1
        growth = Growth(sheet.name, table, bottom)
        if bottom > table.area.bottom and not any(other.area.overlap(growth.added) for other in tables):
            yield growth


def grown_parts(book: Workbook, growth: Growth) -> dict[str, bytes | None]:
    """The table itself, and the charts and defined names that cover it."""
    package, old = book.package, growth.table.area

    def moved_end(found: re.Match[bytes]) -> bytes:
        area = area_of(found[2].decode())
        if not area or area.bottom != old.bottom:
            return found[0]
        return found[1] + str(area._replace(bottom=growth.bottom)).encode()

    def extended(found: re.Match[str]) -> str:
        formula = unescape(found[2], {"&apos;": "'", "&quot;": '"'})
        return found[0] if (new := growth.extended(formula, None)) == formula else found[1] + escape(new)

    table = re.sub(rb'(\sref=")([^"]*)', moved_end, package.read(growth.table.part))
    parts: dict[str, bytes | None] = {growth.table.part: table}
    drawings = [drawing for sheet in book.sheets for drawing in package.related(sheet.part, "drawing")]
    charts = [chart for part in drawings for chart in package.related(part, "chart", "chartEx")]
    for name in (book.part, *charts):
        xml = package.read(name).decode(errors="surrogateescape")
        parts[name] = _FORMULA_ELEMENT.sub(extended, xml).encode(errors="surrogateescape")
    return parts


def extended_cell(growth: Growth, sheet: str, cell: StoredCell) -> StoredCell | None:
    """A formula with its ranges extended. None if it has none that cover the table."""
    if not cell.formula or not cell.area.is_cell or ":" not in cell.formula.stored:
        return None
    if (sheet, cell.row) == (growth.sheet, growth.table.area.bottom):  # a running total ends in its own row
        return None
    text = growth.extended(cell.formula.text, sheet)
    return None if text == cell.formula.text else cell._replace(formula=Formula(text), value=None)


def is_record(edits: list[CellEdit]) -> bool:
    """Whether a new row is one more of the table's, and no total of it."""
    for edit in edits:
        found = _SUMS_UP.search(edit.formula or "")
        sums_a_column = found and (not found[1] or (area_of(found[1]) or Area()).size[0] > 1)
        if sums_a_column or _TOTAL.fullmatch(str(edit.value)):
            return False
    return any(edit.formula or edit.value not in (None, "") for edit in edits)
