"""Visits every formula that a workbook stores: in cells, names, rules, charts, controls and pivot tables."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple
from xml.sax.saxutils import escape

from obsigen.content.documents.formats.formulas import Formula, Sheets
from obsigen.content.documents.formats.package import attribute, links_part, tag_of
from obsigen.content.documents.formats.parts import Node
from obsigen.content.documents.formats.sheets import Position, place_name
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.restructuring.draft import Draft

CELL, NAME, RULE, CHART = "cell", "name", "rule", "chart"
LINK, PIVOT, TABLE_COLUMN = "link", "pivot table", "table's column"
_ATTRIBUTES = {
    **dict.fromkeys(("linkedCell", "listFillRange", "fmlaLink", "fmlaRange", "fmlaGroup"), "control"),
    **dict.fromkeys(("textlink", "fmlaTxbx", "cellRange"), "shape"),
    "location": LINK,
}
_IN_OLD_DRAWING = re.compile(rb"(<(?:\w+:)?Fmla(?:Link|Range|Group|Txbx|Pict)>)([^<]+)")


class Site(NamedTuple):
    """Where a formula stands."""

    kind: str
    sheet: str
    """The one that its references mean if they name none."""
    position: Position = (0, 0)
    node: Node = None

    def __str__(self) -> str:
        if self.kind == CELL:
            return place_name((self.sheet, *self.position))
        if self.kind == NAME:
            return f"the name {self.node.get('name')}"
        return f"a {self.kind}" + (f" on {self.sheet}" if self.sheet else "")


Change = Callable[[Formula, Site], str | None]
"""Gives the formula's new text, or None if it stays."""


def rewrite_formulas(draft: Draft, change: Change, *, only_ranges: bool = False) -> None:
    """With `only_ranges`, it may pass over the cells whose formulas have no range."""
    listed = draft.parts.parse(draft.book.part)
    names = [entry.get("name") for entry in listed.iterfind("{*}sheets/*")]
    for name in listed.findall("{*}definedNames/*"):
        home = dict(enumerate(names)).get(int(name.get("localSheetId", "-1")), "")
        _rewrite_text(name, change, Site(NAME, home, node=name))
    for cache in draft.trees(draft.book.part, "pivotCacheDefinition"):
        for source in cache.iter("{*}worksheetSource", "{*}rangeSet"):
            _rewrite_source(source, change, Site(PIVOT, ""))
    for sheet in draft.book.sheets:
        rewrite_sheet(draft, sheet, change, only_ranges=only_ranges)


def sites_where(draft: Draft, test: Callable[[Formula, Site], bool]) -> list[Site]:
    """Where the formulas stand that pass the test. Nothing is changed."""
    found = []

    def note(formula: Formula, site: Site) -> None:
        if test(formula, site):
            found.append(site)

    rewrite_formulas(draft, note)
    return found


def rewrite_sheet(draft: Draft, sheet: Worksheet, change: Change, *, only_ranges: bool = False) -> None:
    """Its cells, and all that lies on it."""
    for chart in draft.charts(sheet):
        for node in list(chart.iter("{*}f", "{*}sqref", "{*}nf")):
            _rewrite_text(node, change, Site(CHART, sheet.name, node=node))
    for table, root in zip(draft.book.tables(sheet), draft.trees(sheet.part, "table"), strict=False):
        for column, entry in enumerate(root.iterfind("{*}tableColumns/*"), table.area.left):
            for node in entry.iter("{*}calculatedColumnFormula", "{*}totalsRowFormula"):
                position = table.area.top + table.has_header, column
                _rewrite_text(node, change, Site(TABLE_COLUMN, sheet.name, position, node))
    roots = draft.trees(sheet.part, "drawing", "ctrlProp")
    if sheet.kind == "worksheet":
        _rewrite_cells(draft, sheet, change, only_ranges)
        roots.append(draft.xml(sheet).root)
    for node in (node for root in roots for node in root.iter("{*}*")):
        _rewrite_node(node, sheet.name, change)
    _rewrite_shapes(draft, sheet, change)


def _rewrite_cells(draft: Draft, sheet: Worksheet, change: Change, only_ranges: bool) -> None:
    xml = draft.xml(sheet)
    rows = (
        {row for row, raw in xml.rows.items() if b":" in raw.inside or b"shared" in raw.inside}
        if only_ranges
        else None
    )
    formulas = xml.formulas(rows)
    changed = {
        at: raw._replace(formula=Formula(text))
        for at, raw in formulas.items()
        if raw.formula.stored and (text := change(raw.formula, Site(CELL, sheet.name, at))) is not None
    }
    groups = {raw.group for raw in changed.values()} - {None}
    xml.put_formulas({at: raw for at, raw in formulas.items() if groups and raw.group in groups} | changed)


def _rewrite_node(node: Node, sheet: str, change: Change) -> None:
    tag = tag_of(node)
    if tag in ("formula", "formula1", "formula2", "f"):
        is_sparkline = tag_of(node.getparent()).startswith("sparkline")
        _rewrite_text(node, change, Site("sparkline" if is_sparkline else RULE, sheet, node=node))
    elif tag == "cfvo":
        _rewrite_attribute(node, "val", change, Site("colour scale", sheet))
    elif tag == "dataRef":
        _rewrite_source(node, change, Site("consolidation", sheet))
    for name in _ATTRIBUTES.keys() & node.keys():
        _rewrite_attribute(node, name, change, Site(_ATTRIBUTES[name], sheet))


def _rewrite_shapes(draft: Draft, sheet: Worksheet, change: Change) -> None:
    def rewritten(found: re.Match[bytes]) -> bytes:
        text = change(Formula(html.unescape(found[2].decode(errors="replace"))), Site("control", sheet.name))
        return found[0] if text is None else found[1] + escape(text).encode()

    for name in draft.parts.related(sheet.part, "vmlDrawing"):  # which is not always well-formed XML
        if (new := _IN_OLD_DRAWING.sub(rewritten, old := draft.parts.read(name))) != old:
            draft.parts.write(name, new)
    for part in (sheet.part, *draft.parts.related(sheet.part, "drawing")):
        for link in draft.parts.parse(links_part(part)) if links_part(part) in draft.parts else ():
            target = link.get("Target", "")
            if target.startswith("#") and (text := change(Formula(target[1:]), Site(LINK, sheet.name))):
                link.set("Target", f"#{text}")


def _rewrite_text(node: Node, change: Change, site: Site) -> None:
    if node.text and node.text.strip() and (text := change(Formula(node.text), site)) is not None:
        node.text = text


def _rewrite_attribute(node: Node, name: str, change: Change, site: Site) -> None:
    if node.get(name) and (text := change(Formula(node.get(name)), site)) is not None:
        node.set(name, text)


def _rewrite_source(node: Node, change: Change, site: Site) -> None:
    """It has its sheet in one attribute, and its cells or a name in another."""
    if attribute(node, "id"):  # in another workbook
        return
    key = "name" if node.get("name") else "ref"
    sheets = Sheets((node.get("sheet"),) if node.get("sheet") else ())
    if node.get(key) and (text := change(Formula(f"{sheets}{node.get(key)}"), site)) is not None:
        prefix, mark, cells = text.rpartition("!")
        node.set(key, cells)
        if mark:
            node.set("sheet", Sheets.of(prefix + mark).names[0])
