"""Keeps pivot tables in step with the columns of their source, which they know by number."""

from collections.abc import Iterator

from lxml import etree

from obsigen.content.documents.calculation.dependents import reading
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, add_child, detach, kin
from obsigen.content.documents.formats.pivots import Pivot, pivots
from obsigen.content.documents.formats.sheets import Area, column_name
from obsigen.content.documents.restructuring.draft import Draft, refused
from obsigen.content.documents.restructuring.moves import Axis, Deletion, Insertion, Move

_FIELD_NUMBERS = {
    "field": ("x",),
    **dict.fromkeys(("pageField", "filter"), ("fld",)),
    "dataField": ("fld", "baseField"),
    **dict.fromkeys(("reference", "pivotArea"), ("field",)),
    "fieldGroup": ("par", "base"),
}


def check_no_pivot_uses(draft: Draft, sheet: str, column: int, header_row: int | None = None) -> None:
    """Excel would drop the field from the pivot table at the next refresh."""
    for home, pivot, root, source in _made_from(draft, sheet):
        if not source.left <= column <= source.right or header_row not in (None, source.top, source.top - 1):
            continue
        at, cache = column - source.left, draft.parts.parse(pivot.cache)
        shown = (
            field.get("axis") or field.get("dataField") for field in root.findall("{*}pivotFields/*")[at:][:1]
        )
        fields = cache.findall("{*}cacheFields/*")
        derived = (
            own.find("{*}fieldGroup") is not None or own.get("name", "") in other.get("formula", "")
            for own in fields[at:][:1]
            for other in fields
        )
        if any(shown) or any(derived):
            raise refused(
                f"the pivot table in {home}!{pivot.area} is made from "
                f"{Axis.COLUMNS.named(column, column)}. Ask the user to change that in Excel"
            )


def follow_columns(draft: Draft, move: Move) -> None:
    """Before the sources themselves follow."""
    if move.axis is not Axis.COLUMNS or not isinstance(move, Insertion | Deletion):
        return
    for column in move.lines if isinstance(move, Deletion) else ():
        check_no_pivot_uses(draft, move.sheet, column)
    seen = set[str]()
    for _, pivot, root, old in _made_from(draft, move.sheet):
        if len(pivot.sources) > 1 or not (new := move.area(old)) or new.size[1] == old.size[1]:
            continue
        moved = [move.line(column) for column in range(old.left, old.right + 1)]
        order = [moved.index(at) if at in moved else None for at in range(new.left, new.right + 1)]
        _rearrange(root.find("{*}pivotFields"), order, len(moved), "pivotField", showAll="0")
        _renumber(root, order, len(moved))
        if pivot.cache not in seen:
            seen.add(pivot.cache)
            _follow_in_cache(draft, pivot.cache, order, len(moved), new.left)


def _made_from(draft: Draft, sheet: str) -> Iterator[tuple[str, Pivot, Node, Area]]:
    """Each pivot table with a source on that sheet: its own sheet, itself, its XML and that source."""
    for home in draft.worksheets:
        for pivot, root in zip(pivots(draft.book, home), draft.trees(home.part, "pivotTable"), strict=False):
            for text in pivot.sources:
                for source in reading(draft.names, (home.name, 1, 1), Formula(text))[0]:
                    if source and source[0] == sheet:
                        yield home.name, pivot, root, source[1]


def _follow_in_cache(draft: Draft, part: str, order: list[int | None], count: int, left: int) -> None:
    root = draft.parts.parse(part)
    for at, field in _rearrange(root.find("{*}cacheFields"), order, count, "cacheField", numFmtId="0"):
        taken = {other.get("name") for other in field.getparent()}
        name = f"Column {column_name(left + at)}"
        field.set(
            "name", next(free for more in range(len(taken) + 1) if (free := name + "_" * more) not in taken)
        )
        add_child(field, "sharedItems", containsBlank="1")
    _renumber(root, order, count)
    for records in draft.trees(part, "pivotCacheRecords"):
        for record in records.iterfind("{*}r"):
            _rearrange(record, order, count, "m")


def _rearrange(
    holder: Node, order: list[int | None], count: int, tag: str, **details: str
) -> list[tuple[int, Node]]:
    """`order` has the old place of each of the first `count` children, or None. Gives the new children."""
    if holder is None or len(old := list(holder)) < count:
        return []
    for node in old[:count]:
        detach(node)
    holder[:0] = [etree.Element(kin(holder, tag), details) if at is None else old[at] for at in order]
    if holder.get("count"):
        holder.set("count", str(len(holder)))
    return [(place, holder[place]) for place, at in enumerate(order) if at is None]


def _renumber(root: Node, order: list[int | None], count: int) -> None:
    """Fields past the source's own are its groups and formulas. A huge number stands for the values."""
    for node in root.iter("{*}*"):
        for name in _FIELD_NUMBERS.get(tag_of(node), ()):
            if 0 <= (old := int(node.get(name, "-1"))) <= Axis.COLUMNS.last:
                new = order.index(old) if old in order else 0
                node.set(name, str(new if old < count else old + len(order) - count))
