"""Keeps Excel tables, filters and pivot tables in step with the cells under them."""

import itertools
import re
from collections.abc import Iterator, Sequence

from lxml import etree

from obsigen.content.documents.formats.formulas import Formula, Token, tokens
from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, detach, kin
from obsigen.content.documents.formats.pivots import pivots
from obsigen.content.documents.formats.sheets import Area, area_of
from obsigen.content.documents.formats.xlsx import Table, Worksheet, unescaped
from obsigen.content.documents.jobs import CellEdit, listed
from obsigen.content.documents.restructuring.draft import Draft, refused
from obsigen.content.documents.restructuring.mentions import (
    CELL,
    TABLE_COLUMN,
    Site,
    rewrite_formulas,
    sites_where,
)
from obsigen.content.documents.restructuring.moves import Axis, Deletion, Insertion, Move, Reordering, Torn
from obsigen.content.documents.restructuring.pivots import check_no_pivot_uses

_COLUMN_NAME = re.compile(r"\[((?:'.|[^\[\]'])*)\]", re.DOTALL)


def check_move(draft: Draft, sheet: Worksheet, move: Move) -> None:
    """Refuses what a table or a pivot table would not survive."""
    for pivot in pivots(draft.book, sheet):
        new = _moved(move, pivot.area, "the pivot table", grows=False)
        is_sorted = isinstance(move, Reordering) and pivot.area.overlap(_sorted_area(move))
        if not new or new.size != pivot.area.size or is_sorted:
            raise refused(f"it would cut into the pivot table in {pivot.area}. Change its source instead")
    for table in draft.book.tables(sheet):
        new = _moved(move, table.area, f"the table {table.name}")
        if isinstance(move, Deletion) and table.area.overlap(move.band):
            _check_deletion(draft, table, move)
        if not move.is_whole and table.area.overlap(move.band) and move.start <= table.area.bottom:
            _check_not_read_by_row(draft, table, move)
        if new and new.size[1] != table.area.size[1] and draft.parts.related(table.part, "queryTable"):
            raise refused(
                f"the columns of the table {table.name} come from a query, which only Excel can change"
            )


def _moved(move: Move, area: Area, what: str, *, grows: bool = True) -> Area | None:
    try:
        return move.area(area, grows=grows)
    except Torn:
        raise refused(f"only a part of {what} in {area} would move") from None


def _sorted_area(move: Reordering) -> Area:
    return move.band._replace(top=move.rows[0], bottom=move.rows[-1])


def _check_deletion(draft: Draft, table: Table, move: Deletion) -> None:
    top, left, bottom, _ = table.area
    records = table.area._replace(top=top + table.has_header, bottom=bottom - table.has_totals)
    if not move.area(records) or (move.axis is Axis.ROWS and table.has_header and not move.line(top)):
        raise refused(
            f"the table {table.name} in {table.area} needs its header and one row. Delete the other rows and "
            "empty that one, or delete the sheet"
        )
    if move.axis is Axis.COLUMNS:
        lost = [name for column, name in enumerate(table.columns, left) if not move.line(column)]
    else:
        lost = ["#Totals"] if table.has_totals and not move.line(bottom) else []
    if not lost:
        return
    gone = {name.upper() for name in lost}

    def uses_lost(formula: Formula, site: Site) -> bool:
        is_deleted = (
            site.kind in (CELL, TABLE_COLUMN) and site.sheet == move.sheet and not move.cell(*site.position)
        )
        named = (name for token in _parts_of(table, move.sheet, formula, site) for name in _columns_in(token))
        return not is_deleted and any(name.upper() in gone for name in named)

    if users := sites_where(draft, uses_lost):
        raise refused(
            f"these still use {listed(lost)} of the table {table.name}: {listed(users)}. "
            "Change them first, in a call of their own"
        )
    _check_no_slicer(draft, table, lost)


def _check_not_read_by_row(draft: Draft, table: Table, move: Move) -> None:
    """A formula beside the table that reads `[@Name]` stays in its row, while the record leaves it."""
    if isinstance(move, Insertion) and move.at > table.area.bottom - table.has_totals:
        return

    def reads_by_row(formula: Formula, site: Site) -> bool:
        is_beside = site.kind == CELL and not (site.sheet == move.sheet and move.band.holds(*site.position))
        parts = _parts_of(table, move.sheet, formula, site) if is_beside else ()
        return any("#This Row" in token.text for token in parts)

    if users := sites_where(draft, reads_by_row):
        raise refused(f"these read the table {table.name} row by row from beside it: {listed(users)}")


def _check_no_slicer(draft: Draft, table: Table, columns: Sequence[str]) -> None:
    for cache in draft.trees(draft.book.part, "slicerCache"):
        if cache.get("sourceName") in columns:
            raise refused(f"a slicer filters by the column {cache.get('sourceName')} of {table.name}")


def follow(draft: Draft, sheet: Worksheet, move: Move) -> None:
    for root in draft.trees(sheet.part, "pivotTable"):
        if (location := root.find("{*}location")) is not None and (area := area_of(location.get("ref", ""))):
            location.set("ref", str(move.area(area, grows=False)))
    for table in draft.book.tables(sheet):
        root = draft.parts.parse(table.part)
        if not table.area.overlap(move.band) or not (new := move.area(table.area)):
            continue
        if new != table.area:
            root.set("ref", str(new))
        if move.axis is Axis.COLUMNS:
            _follow_columns(draft, sheet, table, move, new)
        elif table.has_totals and not move.line(table.area.bottom):
            del root.attrib["totalsRowCount"]
    for root in (draft.xml(sheet).root, *draft.trees(sheet.part, "table", "namedSheetView")):
        for node in list(root.iter("{*}autoFilter", "{*}nsvFilter", "{*}sortState")):
            _follow_filter(node, move)


def _follow_columns(draft: Draft, sheet: Worksheet, table: Table, move: Move, new: Area) -> None:
    entries = draft.parts.parse(table.part).findall("{*}tableColumns/*")
    for column, entry in enumerate(entries, table.area.left):
        if not move.line(column):
            entry.getparent().set("count", str(len(entry.getparent()) - 1))
            detach(entry)
    if isinstance(move, Insertion) and new.size[1] > table.area.size[1]:
        for column in move.lines:
            name = add_column(draft.parts.parse(table.part), column - new.left)
            if table.has_header:
                draft.cells.setdefault(sheet.name, {})[new.top, column] = CellEdit(None, "", name)


def add_column(table: Node, index: int, name: str | None = None) -> str:
    listing = table.find("{*}tableColumns")
    taken = {unescaped(entry.get("name", "")).upper() for entry in listing}
    name = name or next(f"Column{n}" for n in itertools.count(1) if f"COLUMN{n}" not in taken)
    number = max(int(entry.get("id")) for entry in listing) + 1
    listing.insert(index, etree.Element(kin(listing, "tableColumn"), id=str(number), name=stored_name(name)))
    listing.set("count", str(len(listing)))
    return name


def stored_name(name: str) -> str:
    return re.sub("[\0-\x1f]|_(?=x[0-9A-Fa-f]{4}_)", lambda sign: f"_x{ord(sign[0]):04x}_", name)


def _follow_filter(node: Node, move: Move) -> None:
    if not (old := area_of(node.get("ref", ""))) or node.getparent() is None:
        return
    if isinstance(move, Reordering):
        if tag_of(node) == "sortState" and old.overlap(_sorted_area(move)):  # the order is another one now
            detach(node)
        return
    conditions = [(one, area_of(one.get("ref", ""))) for one in node.iterfind("{*}sortCondition")]
    moved = [(one, move.area(area, may_tear=True)) for one, area in [(node, old), *conditions] if area]
    if not all(area for _, area in moved):
        detach(node)
        return
    for one, area in moved:
        one.set("ref", str(area))
    for column in node.findall("*[@colId]") if move.axis is Axis.COLUMNS else ():
        if line := move.line(old.left + int(column.get("colId"))):
            column.set("colId", str(line - (moved[0][1] or old).left))
        else:
            detach(column)


def rename_columns(draft: Draft, sheet: Worksheet, table: Table, names: dict[int, str]) -> None:
    """`names` go by the column's number on the sheet. Formulas that name the columns follow."""
    entries, renamed = draft.parts.parse(table.part).findall("{*}tableColumns/*"), {}
    for column, name in names.items():
        check_no_pivot_uses(draft, sheet.name, column, table.area.top)
        _check_no_slicer(draft, table, [old := table.columns[column - table.area.left]])
        entries[column - table.area.left].set("name", stored_name(name))
        renamed[old.upper()] = re.sub(r"[\[\]#']", r"'\g<0>", name)

    def with_new_name(found: re.Match[str]) -> str:
        name = renamed.get(re.sub("'(.)", r"\1", found[1]).upper())
        return f"[{name}]" if name else found[0]

    def change(formula: Formula, site: Site) -> str | None:
        if not (own := _parts_of(table, sheet.name, formula, site)):
            return None
        found = list(tokens(formula.text))
        is_own = (
            token in own and _is_of(table, sheet.name, found, at, site) for at, token in enumerate(found)
        )
        return "".join(
            token.prefix + (_COLUMN_NAME.sub(with_new_name, token.text) if changes else token.text)
            for token, changes in zip(found, is_own, strict=True)
        )

    rewrite_formulas(draft, change)


def _parts_of(table: Table, sheet: str, formula: Formula, site: Site) -> list[Token]:
    """The brackets in a formula that name parts of the table."""
    found = list(tokens(formula.stored)) if "[" in formula.stored else []
    return [
        token
        for at, token in enumerate(found)
        if token.kind == "columns" and _is_of(table, sheet, found, at, site)
    ]


def _is_of(table: Table, sheet: str, found: list[Token], at: int, site: Site) -> bool:
    if at and found[at - 1].kind == "name":
        return found[at - 1].text.upper() == table.name.upper()
    return site.sheet == sheet and table.area.holds(*site.position)


def _columns_in(token: Token) -> Iterator[str]:
    return (re.sub("'(.)", r"\1", name) for name in _COLUMN_NAME.findall(token.text))
