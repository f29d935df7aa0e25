"""Carries out a move: the cells, and all that lies on them, such as rules, comments, tables and charts."""

import re
from collections.abc import Iterator, Mapping

from obsigen.content.documents.formats.formulas import Reference, tokens
from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, detach
from obsigen.content.documents.formats.sheets import Area, Position, area_of, cell_name
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.restructuring import pivots, tables
from obsigen.content.documents.restructuring.draft import (
    Draft,
    RawFormula,
    RawRow,
    SheetXml,
    attribute_in,
    refused,
    with_attribute,
)
from obsigen.content.documents.restructuring.moves import Axis, Deletion, Insertion, Move, Reordering, Torn
from obsigen.content.documents.restructuring.references import areas_in, follow_in_formulas, takes_new_lines

_ONE_AREA = {
    **dict.fromkeys(("mergeCell", "hyperlink", "comment", "threadedComment"), "ref"),
    **dict.fromkeys(("inputCells", "cellWatch", "cellSmartTags", "singleXmlCell"), "r"),
    "webPublishItem": "sourceRef",
}
# These may not be empty.
_LISTS = """mergeCells hyperlinks dataValidations protectedRanges ignoredErrors cellWatches smartTags scenario
    scenarios webPublishItems conditionalFormattings sparklines sparklineGroups ext extLst cols"""
_OLD_SHAPE = re.compile(rb"<(\w+:|)shape\b.*?</\1shape>", re.DOTALL)
_OLD_CELL = re.compile(rb"(<(?:\w+:)?(Row|Column)>)\s*(\d+)")
_OLD_ANCHOR = re.compile(rb"(<(?:\w+:)?Anchor>)([\s\d,]+)")


def carry_out(draft: Draft, sheet: Worksheet, move: Move) -> None:
    if draft.parts.related(draft.book.part, "revisionHeaders"):
        raise refused("it is a shared workbook with a history of changes, which can't follow cells that move")
    xml = draft.xml(sheet)
    is_still = isinstance(move, Insertion) and not move.pushes  # then no cell moves
    formulas = {} if is_still else xml.formulas()
    _free_formulas(xml, move, formulas)
    roots = [xml.root, *draft.trees(sheet.part, "comments", "threadedComment", "tableSingleCells")]
    marks = [mark for root in roots for mark in _marks(xml, root, move)]
    for node, _, cells in marks:
        if not cells:  # it goes first, so that its formulas stand in nobody's way
            prune(node.getparent() if tag_of(node) == "sqref" else node)
    _follow_points(draft, move)
    tables.check_move(draft, sheet, move)
    pivots.follow_columns(draft, move)
    follow_in_formulas(draft, move, formulas)
    del formulas
    for node, attribute, cells in marks:
        if cells and attribute:
            node.set(attribute, cells)
        elif cells:
            node.text = cells
    tables.follow(draft, sheet, move)
    _follow_drawings(draft, sheet, move)
    if move.is_whole and not isinstance(move, Reordering):
        _follow_layout(xml.root, move)
    _move_cells(xml, move)
    if not is_still:
        draft.drop_calculation_order()
        if draft.parts.related(draft.book.part, "vbaProject"):
            draft.notes.append("Addresses in its macros stay as they are, as they would in Excel.")


def prune(node: Node) -> None:
    """With the lists that it leaves empty."""
    if (parent := node.getparent()) is None:
        return
    detach(node)
    if parent.get("count"):
        parent.set("count", str(len(parent)))
    if not len(parent) and tag_of(parent) in _LISTS.split():
        prune(parent.getparent() if tag_of(parent) == "sparklines" else parent)


def _free_formulas(xml: SheetXml, move: Move, formulas: Mapping[Position, RawFormula]) -> None:
    """Cells that share a formula get their own if one of them moves, and an array's range follows."""
    moving = {at: raw for at, raw in formulas.items() if raw.attributes and at[move.axis] >= move.start}
    groups = {raw.group for at, raw in moving.items() if move.cell(*at) != at} - {None}
    changed = {at: raw for at, raw in formulas.items() if groups and raw.group in groups}
    for at, raw in formulas.items():
        if not (
            raw.attributes and raw.group is None and (area := area_of(attribute_in(raw.attributes, b"ref")))
        ):
            continue
        attributes = with_attribute(raw.attributes, b"ref", _array_area(xml, move, area))
        for name in (b"r1", b"r2"):  # the inputs of a what-if table
            if (cell := area_of(attribute_in(attributes, name))) and move.cell(*at):
                if not (new := move.cell(*cell[:2])):
                    raise refused(f"the what-if table in {area} takes its input from {cell}")
                attributes = with_attribute(attributes, name, cell_name(*new))
        if sorted(attributes.split()) != sorted(raw.attributes.split()):
            changed[at] = raw._replace(attributes=attributes)
    xml.put_formulas(changed)


def _array_area(xml: SheetXml, move: Move, area: Area) -> Area:
    try:
        new, first = move.area(area, grows=False), move.cell(*area[:2])
        if not new or (
            new.size == area.size and not (isinstance(move, Reordering) and _is_sorted(move, area))
        ):
            return new or area
    except Torn:
        first = None
    if not (first and attribute_in(xml.cells(area.top)[area.left].attributes, b"cm")) or isinstance(
        move, Reordering
    ):
        raise refused(f"it would split the array formula in {area}, which the user must change in Excel")
    for row in range(area.top, area.bottom + 1):  # it spills anew
        cells = {column: cell for column, cell in xml.cells(row).items() if area.holds(row, column)}
        xml.put(row, {column: cell.emptied() for column, cell in cells.items() if (row, column) != area[:2]})
    xml.put_formulas({area[:2]: xml.formulas()[area[:2]]}, keep_values=False)
    return Area(*first * 2)


def _is_sorted(move: Reordering, area: Area) -> bool:
    """Whether rows move inside something that spans several."""
    rows = range(max(area.top, move.rows[0]), min(area.bottom, move.rows[-1]) + 1)
    return (
        area.top < area.bottom and bool(area.overlap(move.band)) and any(row in move.places for row in rows)
    )


def _marks(xml: SheetXml, root: Node, move: Move) -> Iterator[tuple[Node, str, str]]:
    """Each node that lies on cells that move, the attribute that names them, and its new cells."""
    for node in root.iter("{*}*"):
        tag = tag_of(node)
        if tag == "sqref" or (node.get("sqref") and tag != "selection"):
            attribute, old = (
                ("", areas_in(node.text)) if tag == "sqref" else ("sqref", areas_in(node.get("sqref")))
            )
            grows = tag_of(node.getparent()) != "sparkline" and takes_new_lines(node, move)
            new = [piece for area in old for piece in move.pieces(area, grows=grows)]
        elif (attribute := _ONE_AREA.get(tag, "")) and (old := areas_in(node.get(attribute))):
            new = (
                _merged(xml, move, old[0])
                if tag == "mergeCell"
                else list(move.pieces(old[0], grows=False))[:1]
            )
        else:
            continue
        if new != old:
            yield node, attribute, " ".join(map(str, new))


def _merged(xml: SheetXml, move: Move, area: Area) -> list[Area]:
    try:
        if isinstance(move, Reordering) and _is_sorted(move, area):
            raise Torn
        new = move.area(area, grows=False)
    except Torn:
        raise refused(f"it would split the merged cells {area}. Ask the user to unmerge them") from None
    if new and not move.cell(*area[:2]) and (first := xml.cells(area.top).get(area.left)) and first.is_typed:
        row, column = next(cell for cell in area.positions() if move.cell(*cell))
        xml.put(row, {column: first})  # the label stays for the rest of its group
    return [new] if new and (not new.is_cell or new == area) else []


def _follow_points(draft: Draft, move: Move) -> None:
    """A chart numbers the points that have a colour or label of their own. A deleted series goes."""
    series = (
        (sheet, one)
        for sheet in draft.book.sheets
        for chart in draft.charts(sheet)
        for one in chart.findall(".//{*}ser")
    )
    for sheet, one in series:
        text = one.findtext("{*}val//{*}f") or one.findtext("{*}yVal//{*}f") or ""
        cells = Reference.of(found[0]) if len(found := list(tokens(text))) == 1 else None
        if not cells or draft.names.sheets(cells.sheets, sheet.name) != [move.sheet]:
            continue
        old = cells.area()
        try:
            new = move.area(old, may_tear=True)
        except Torn:
            continue
        if not new and len(one.getparent().findall("{*}ser")) > 1:
            draft.notes.append(f"A chart on {sheet.name} no longer has the series from {old}.")
            detach(one)
        elif new and old.size[move.axis] > 1 and old.overlap(move.band):
            for index in one.findall("{*}dPt/{*}idx") + one.findall("{*}dLbls/{*}dLbl/{*}idx"):
                if (line := move.line(old[move.axis] + int(index.get("val")))) is None:
                    detach(index.getparent())
                else:
                    index.set("val", str(line - new[move.axis]))


def _follow_drawings(draft: Draft, sheet: Worksheet, move: Move) -> None:
    """Pictures, charts and controls keep their size, and go with the cell at their top left."""
    for root in (draft.xml(sheet).root, *draft.trees(sheet.part, "drawing")):
        for start in root.findall(".//{*}from"):
            holder = start.getparent()
            corners = [[end.find("{*}row"), end.find("{*}col")] for end in (start, *holder.findall("{*}to"))]
            ends = [(int(row.text) + 1, int(column.text) + 1) for row, column in corners]
            is_picture = holder.find("{*}pic") is not None
            if (
                is_picture
                and holder.getparent() is root
                and len(ends) > 1
                and not any(move.cell(*end) for end in ends)
            ):
                detach(holder)
            elif holder.get("editAs") != "absolute":
                distance = _distance(move, ends[0], ends[-1])
                for corner in corners:
                    corner[move.axis].text = str(int(corner[move.axis].text) + distance)
    for name in draft.parts.related(sheet.part, "vmlDrawing"):
        old = draft.parts.read(name)
        if (new := _OLD_SHAPE.sub(lambda shape: _old_shape(shape[0], move), old)) != old:
            draft.parts.write(name, new)


def _distance(move: Move, start: Position, end: Position) -> int:
    if isinstance(move, Reordering) and end[0] > start[0] + 1:  # it belongs to no one row
        return 0
    return move.nearest(*start)[move.axis] - start[move.axis]


def _old_shape(shape: bytes, move: Move) -> bytes:
    """A comment's box or a control, in the older format that Excel keeps them in."""
    anchor = _OLD_ANCHOR.search(shape)
    edges = [int(number) for number in re.findall(rb"\d+", anchor[2])] if anchor else []
    named = {found[2]: int(found[3]) + 1 for found in _OLD_CELL.finditer(shape)}
    if len(named) == 2:
        if not (new := move.cell(*(cell := (named[b"Row"], named[b"Column"])))):
            return b""
        distance = new[move.axis] - cell[move.axis]
        shape = _OLD_CELL.sub(lambda found: b"%b%d" % (found[1], new[found[2] == b"Column"] - 1), shape)
    elif len(edges) == 8:
        start, end = (edges[2] + 1, edges[0] + 1), (edges[6] + 1, edges[4] + 1)
        if isinstance(move, Deletion) and not (move.cell(*start) or move.cell(*end)):
            raise refused(f"a control lies on {cell_name(*start)}, which the user must delete in Excel")
        distance = _distance(move, start, end)
    if len(edges) != 8:
        return shape
    for at in (0, 4) if move.axis else (2, 6):
        edges[at] = max(0, edges[at] + distance)
    moved = b", ".join(b"%d" % edge for edge in edges)
    return _OLD_ANCHOR.sub(lambda found: found[1] + moved, shape) if distance else shape


def _follow_layout(root: Node, move: Move) -> None:
    """Frozen panes, page breaks and the columns' widths."""

    def lines_up_to(count: int) -> int:
        area = move.area(move.axis.spanning(Area(), 1, count), grows=False)
        return move.axis.span(area)[1] if area else 0

    split = "xSplit" if move.axis else "ySplit"
    for pane in root.iterfind(".//{*}pane"):
        if pane.get("state", "").startswith("frozen") and (count := int(float(pane.get(split, "0")))):
            pane.set(split, str(max(1, lines_up_to(count))))
            if lines_up_to(count) != count:
                frozen = (int(float(pane.get(name, "0"))) + 1 for name in ("ySplit", "xSplit"))
                pane.set("topLeftCell", cell_name(*frozen))
    for page_break in root.iterfind(".//{*}colBreaks/*" if move.axis else ".//{*}rowBreaks/*"):
        if count := int(page_break.get("id", "0")):
            page_break.set("id", str(lines_up_to(count)))
    for span in root.findall("{*}cols/*") if move.axis else ():
        old = Area(left=int(span.get("min")), right=min(int(span.get("max")), Axis.COLUMNS.last))
        if new := next(move.pieces(old, grows=span.get("hidden") not in ("1", "true")), None):
            span.attrib.update({"min": str(new.left), "max": str(new.right)})
        else:
            prune(span)


def _move_cells(xml: SheetXml, move: Move) -> None:
    if isinstance(move, Insertion) and not move.pushes:
        return
    if move.axis is Axis.COLUMNS:
        rows = {}
        for number, row in xml.rows.items():
            cells = {new: cell for old, cell in xml.cells(number).items() if (new := move.line(old))}
            kept = {column: cell for column, cell in cells.items() if column <= move.axis.last}
            rows[number] = xml.row_of(number, kept, row.attributes)
        xml.replace_rows(rows)
        return
    sources = {new: old for old in xml.rows if (new := move.line(old)) and new <= move.axis.last}
    staying = move.staying if isinstance(move, Reordering) else frozenset()
    rows = {new: xml.rows[old] for new, old in sources.items()} if move.is_whole else dict(xml.rows)
    for number in (sources.keys() | xml.rows.keys()) if staying or not move.is_whole else ():
        if (source := sources.get(number, 0)) != number:
            takes_part = range(move.band.left, move.band.right + 1)
            cells = {
                at: cell for at, cell in xml.cells(number).items() if at not in takes_part or at in staying
            }
            cells |= {
                at: cell for at, cell in xml.cells(source).items() if at in takes_part and at not in staying
            }
            rows[number] = xml.row_of(number, cells, rows.get(number, RawRow()).attributes)
    xml.replace_rows(rows)
