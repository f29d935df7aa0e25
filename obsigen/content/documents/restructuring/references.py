"""Makes a workbook's formulas follow the cells that move, or says which of them can't."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from obsigen.content.documents.formats.formula_tree import FormulaError, Name, TablePart, parse
from obsigen.content.documents.formats.formulas import Corner, Formula, Reference, tokens, with_references
from obsigen.content.documents.formats.names import table_area
from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, detach
from obsigen.content.documents.formats.sheets import Area, Position, area_of
from obsigen.content.documents.jobs import listed
from obsigen.content.documents.restructuring import mentions
from obsigen.content.documents.restructuring.draft import Draft, RawFormula, refused
from obsigen.content.documents.restructuring.mentions import Site, rewrite_formulas, sites_where
from obsigen.content.documents.restructuring.moves import Axis, Deletion, Insertion, Move, Reordering, Torn

# The arguments that count lines in a range: the function, which argument is the range, and which the count.
_COUNTING = {
    Axis.ROWS: {"HLOOKUP": (1, 2), "INDEX": (0, 1)},
    Axis.COLUMNS: {"VLOOKUP": (1, 2), "INDEX": (0, 2)},
}
_NUMBERS = re.compile(r"\d+")
_WHY = {
    "gone": "these still use cells that would be deleted: {}. Change them first, in a call of their own",
    "torn": "these use a range of which only a part would move: {}. Change them first, or take in the whole "
    "range",
    "sheets": "these add up the same cells of several sheets, and would then mix different lines: {}. "
    "Ask the user to make this change in Excel, with those sheets grouped",
}


class _Stuck(Exception):
    """Its argument is a key of _WHY."""


def follow_in_formulas(draft: Draft, move: Move, own: Mapping[Position, RawFormula]) -> None:
    """`own` are the formulas of the sheet that changes."""
    follower = Follower(draft, move, own)
    rewrite_formulas(draft, follower.rewritten, only_ranges=isinstance(move, Insertion) and not move.pushes)
    if names := {name.get("name").upper() for name in follower.lost_names}:
        for site in users_of(draft, names):
            follower.stuck.setdefault("gone", []).append(site)
    for why, sites in follower.stuck.items():
        raise refused(_WHY[why].format(listed(sites)))
    for name in follower.lost_names:
        remove_name(name)


def users_of(draft: Draft, names: set[str]) -> list[Site]:
    """Where these defined names or tables, given in capitals, are used."""

    def uses(formula: Formula, _: Site) -> bool:
        return any(token.kind == "name" and token.text.upper() in names for token in tokens(formula.stored))

    return sites_where(draft, uses)


def remove_name(name: Node) -> None:
    listing = name.getparent()
    detach(name)
    if not len(listing):
        detach(listing)


def areas_in(text: str | None) -> list[Area]:
    return [area for part in (text or "").split() if (area := area_of(part))]


def cells_of_rule(node: Node) -> list[Area]:
    """Those of the conditional format or validation that the node is, or is in."""
    for holder in (node, *node.iterancestors()):
        if tag_of(holder) in ("conditionalFormatting", "dataValidation"):
            return areas_in(holder.get("sqref") or holder.findtext("{*}sqref"))
    return []


def corner_of(areas: list[Area]) -> Position:
    """A rule's formula is written for this cell."""
    return min(area.top for area in areas), min(area.left for area in areas)


def takes_new_lines(rule: Node, move: Move) -> bool:
    """A new column is for other data than its neighbour, so that one's list of choices is no use there."""
    holders = (rule, *rule.iterancestors())
    return move.axis is Axis.ROWS or all(tag_of(holder) != "dataValidation" for holder in holders)


class Follower:
    def __init__(self, draft: Draft, move: Move, own: Mapping[Position, RawFormula]) -> None:
        self._names, self._move, self._own = draft.names, move, own
        self._axis = move.axis
        self.stuck: dict[str, list[Site]] = {}
        self.lost_names: list[Node] = []

    def rewritten(self, formula: Formula, site: Site) -> str | None:
        if site.kind == mentions.CELL and self._is_untouched(formula, site):
            return None
        old = formula.text
        try:
            if site.kind == mentions.RULE and (areas := cells_of_rule(site.node)):
                new = self._of_rule(old, site, areas)
            else:
                new = self.followed(old, site)
        except _Stuck as stuck:
            if site.kind == mentions.NAME and str(stuck) == "gone":
                self.lost_names.append(site.node)
            else:
                self.stuck.setdefault(str(stuck), []).append(site)
            return None
        return None if new == old else new

    def followed(self, text: str, site: Site) -> str:
        if not isinstance(self._move, Reordering):
            text = self._with_counts(text, site)
        return with_references(text, lambda reference: self._reference(reference, site))

    def followed_where_fixed(self, text: str, site: Site, *, fixes_others: bool) -> str:
        """For a formula that is filled down. With `fixes_others`, all rows but its own count as fixed."""

        def followed(reference: Reference) -> Reference:
            is_own_row = all(corner.row == site.position[0] for corner in reference.corners)
            is_fixed = all(corner.fixed_row for corner in reference.corners)
            with suppress(_Stuck):  # following the formula where it stands will name it
                if is_fixed or (fixes_others and not is_own_row):
                    return self._reference(reference, site)
                if self._move.sheet in self._names.sheets(reference.sheets, site.sheet):
                    return self._with_fixed_corners(reference)
            return reference

        return with_references(text, followed)

    def _is_untouched(self, formula: Formula, site: Site) -> bool:
        """Told cheaply, since a long list has a formula in every row."""
        move, is_home = self._move, site.sheet == self._move.sheet
        if is_home and move.cell(*site.position) is None:
            return True
        if is_home and isinstance(move, Reordering) and self._goes_by_place(move, site.position):
            return True
        if "LOOKUP" in formula.stored or "INDEX" in formula.stored:
            return False
        if not is_home and "!" not in formula.stored:
            return True
        rows = map(int, _NUMBERS.findall(formula.stored))
        return self._axis is Axis.ROWS and max(rows, default=0) + max(formula.down, 0) < move.start

    def _goes_by_place(self, move: Reordering, position: Position) -> bool:
        return position[1] in move.staying and position[0] in move.rows

    def _reference(self, reference: Reference, site: Site) -> Reference:
        sheets = self._names.sheets(reference.sheets, site.sheet)
        if self._move.sheet not in sheets:
            return reference
        fixed = [corner[self._axis + 2] for corner in reference.corners]
        if site.kind == mentions.NAME and not all(fixed):  # the others count from the cell that uses it
            return self._with_fixed_corners(reference)
        old = reference.area()
        if (new := self._area(reference, site)) == old:
            return reference
        if len(sheets) > 1:
            raise _Stuck("sheets")
        if not new:
            raise _Stuck("gone")
        return _over(reference, new)

    def _area(self, reference: Reference, site: Site) -> Area | None:
        move, old = self._move, reference.area()
        line = site.position[self._axis] if site.sheet == move.sheet else 0
        last = max(reference.corners, key=lambda corner: corner[self._axis])
        is_running = last[self._axis] == line and not last[self._axis + 2]  # as in SUM($B$2:B9), in row 9
        is_loose = site.kind in (mentions.LINK, mentions.CHART) or (
            site.kind == mentions.NAME and "_xlnm." in str(site)
        )
        if isinstance(move, Reordering) and old.top != line and {old.left, old.right} <= move.staying:
            return old
        try:
            new = move.area(old, grows=len(reference.corners) > 1 and not is_running, may_tear=is_loose)
        except Torn:
            if is_loose or site.kind == mentions.RULE:  # such as a chart of the first ten rows
                return old
            raise _Stuck("torn") from None
        if not new and site.kind == mentions.LINK:
            return Area(*move.nearest(*old[:2]) * 2)
        return new or self._in_chain(reference, site)

    def _in_chain(self, reference: Reference, site: Site) -> Area | None:
        """In a running balance each line builds on the one before, whichever that then is."""
        old, at = reference.area(), site.position
        if (
            site.kind != mentions.CELL
            or site.sheet != self._move.sheet
            or reference.corners[0][self._axis + 2]
        ):
            return None
        distance = old[self._axis] - at[self._axis]
        twin = self._own.get(self._axis.position(old[self._axis], at[self._axis.other]))
        if (
            not twin
            or Formula(twin.formula.text, *self._axis.position(-distance, 0)).text
            != self._own[at].formula.text
        ):
            return None
        line = self._move.nearest(*at)[self._axis] + distance
        return self._axis.spanning(old, line, line) if line > 0 else None

    def _with_fixed_corners(self, reference: Reference) -> Reference:
        """Only the corners with a dollar sign follow. The start of a running total stays the list's start."""
        move = self._move
        is_new_start = isinstance(move, Insertion) and move.like == move.at

        def followed(corner: Corner) -> Corner:
            line = corner[self._axis]
            if (
                not (line and corner[self._axis + 2])
                or isinstance(move, Reordering)
                or (is_new_start and line == move.start + 1)
            ):
                return corner
            row, column = move.nearest(corner.row or 1, corner.column or 1)
            return corner._replace(column=column) if self._axis else corner._replace(row=row)

        return replace(reference, corners=tuple(map(followed, reference.corners)))

    def _of_rule(self, text: str, site: Site, areas: list[Area]) -> str:
        """It is followed as it reads in one of its cells, and then written for its new first cell."""
        move, old = self._move, corner_of(areas)
        if site.sheet != move.sheet:
            return self.followed(text, site)
        grows = takes_new_lines(site.node, move)
        new = corner_of([piece for area in areas for piece in move.pieces(area, grows=grows)])
        shifted = Formula(text, new[0] - old[0], new[1] - old[1]).text
        if isinstance(move, Reordering):
            return self.followed(shifted, site._replace(kind=mentions.NAME))
        found = []
        for cell in _ends_that_stay(move, areas):
            with suppress(_Stuck):
                there = Formula(text, cell[0] - old[0], cell[1] - old[1]).text
                now = move.nearest(*cell)
                followed = self.followed(there, site._replace(position=cell))
                found.append(Formula(followed, new[0] - now[0], new[1] - now[1]).text)
        if not found:
            raise _Stuck("gone")
        # The cell next to the change may see its neighbour move away, which the others do not.
        return min(found, key=lambda one: sum(map(tuple.__ne__, tokens(one), tokens(shifted))))

    def _with_counts(self, text: str, site: Site) -> str:
        """The 3 in VLOOKUP(A2,D:G,3) means column F, and goes on meaning it."""
        if not re.search("(?i)LOOKUP|INDEX", text):
            return text
        pieces = [token.prefix + token.text for token in tokens(text)]
        for name, arguments in _calls(pieces):
            places = _COUNTING[self._axis].get(name)
            if not places or len(arguments) <= places[1]:
                if not (name == "INDEX" and len(arguments) == 2):
                    continue
                places = 0, 1
            source, count = ("".join(pieces[arguments[at]]).strip() for at in places)
            area = self._cells_named(source, site) if count.isdecimal() and int(count) else None
            if area and (len(arguments) > 2 or area.size[self._axis.other] == 1):
                place = arguments[places[1]]
                pieces[place] = [self._count(area, int(count))] + [""] * (place.stop - place.start - 1)
        return "".join(pieces)

    def _count(self, area: Area, count: int) -> str:
        low, high = self._axis.span(area)
        new = self._move.area(area, may_tear=True)
        if not new or low + count - 1 > high or not area.overlap(self._move.band):
            return str(count)
        if (line := self._move.line(low + count - 1)) is None:
            raise _Stuck("gone")
        return str(line - new[self._axis] + 1)

    def _cells_named(self, text: str, site: Site, depth: int = 0) -> Area | None:
        """If they are on the sheet that changes."""
        with suppress(FormulaError):
            match parse(text):
                case Reference() as cells if self._names.sheets(cells.sheets, site.sheet) == [
                    self._move.sheet
                ]:
                    return cells.area()
                case Name() as name if depth < 5 and (meaning := self._names.meaning(name, site.sheet)):
                    return self._cells_named(meaning, site, depth + 1)
                case TablePart() as part if found := self._names.table(part, (site.sheet, *site.position)):
                    return (
                        table_area(found[1], part, site.position[0]) if found[0] == self._move.sheet else None
                    )
        return None


def _over(reference: Reference, area: Area) -> Reference:
    """With the same dollar signs."""
    corners = sorted(reference.corners, key=lambda corner: corner[:2])
    moved = (
        corner._replace(row=corner.row and row, column=corner.column and column)
        for corner, (row, column) in zip(corners, (area[:2], area[2:]), strict=False)
    )
    return replace(reference, corners=tuple(moved))


def _ends_that_stay(move: Move, areas: list[Area]) -> Iterator[Position]:
    """A rule's first and last cell, of those that are not deleted."""
    reach = len(move.lines) + 1 if isinstance(move, Deletion) else 1
    for area in areas[:20]:
        low, high = move.axis.span(area)
        across = area[move.axis.other]
        for lines in (range(low, high + 1), range(min(high, move.axis.last // 2 + low), low - 1, -1)):
            cells = (move.axis.position(line, across) for line in lines[:reach])
            if cell := next((cell for cell in cells if move.cell(*cell)), None):
                yield cell


def _calls(pieces: list[str]) -> Iterator[tuple[str, list[slice]]]:
    """Each function that is called, with where its arguments lie among the pieces."""
    open_calls: list[tuple[str, list[int]]] = []
    for at, piece in enumerate(pieces):
        if piece in ("(", "{"):
            open_calls.append((pieces[at - 1].upper() if at and piece == "(" else "", [at]))
        elif piece == "," and open_calls:
            open_calls[-1][1].append(at)
        elif piece in (")", "}") and open_calls:
            name, marks = open_calls.pop()
            yield name, [slice(start + 1, stop) for start, stop in zip(marks, [*marks[1:], at], strict=True)]
