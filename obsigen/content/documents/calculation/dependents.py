"""Which cells a formula reads, and which formulas depend on some cells. When in doubt, a formula does."""

import functools
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from obsigen.content.documents.formats.formula_tree import (
    Call,
    FormulaError,
    Name,
    Node,
    Operation,
    TablePart,
    nodes,
    parse,
)
from obsigen.content.documents.formats.formulas import Formula, Reference, Sheets
from obsigen.content.documents.formats.names import Names, table_area
from obsigen.content.documents.formats.pivots import Pivot
from obsigen.content.documents.formats.sheets import Area, Place
from obsigen.content.documents.formats.signatures import SIGNATURES
from obsigen.content.documents.formats.xlsx import StoredCell

Source = tuple[str, Area] | None
"""A sheet and cells of it. None stands for anywhere."""

_Rows = dict[str, dict[int, list[int]]]
"""The rows that changed, in order, by sheet and column."""
_PASSES = 20
_ANYWHERE = Call("INDIRECT", ())
_HERE = Sheets()


@functools.lru_cache(maxsize=4096)
def _leads(formula: str) -> tuple[Node, ...]:
    """Its references, names and calls. What can't be parsed may read anything."""
    try:
        return tuple(
            _ANYWHERE if isinstance(node, Operation) else node
            for node in nodes(parse(formula))
            if isinstance(node, Reference | Name | TablePart | Call)
            or (isinstance(node, Operation) and node.sign == ":")
        )
    except FormulaError:
        return (_ANYWHERE,)


def _expanded(names: Names, place: Place, formula: Formula, seen: set[str]) -> Iterator[tuple[Node, Formula]]:
    """With those of the defined names that it uses, each with the formula that it stands in."""
    for node in _leads(formula.stored):
        yield node, formula
        name = Name(_HERE, node.name) if isinstance(node, Call) and node.name not in SIGNATURES else node
        if isinstance(name, Name) and (meaning := names.meaning(name, place[0])) and meaning not in seen:
            seen.add(meaning)
            yield from _expanded(names, place, Formula(meaning, place[1] - 1, place[2] - 1), seen)


def reading(names: Names, place: Place, formula: Formula) -> tuple[list[Source], set[str]]:
    """What a formula at `place` reads, and the functions that it calls."""
    sources, called = list[Source](), set[str]()
    for node, (_, down, across) in _expanded(names, place, formula.from_first_row(place[1], place[2]), set()):
        if isinstance(node, Reference):
            area = node.area(down, across)
            sources += [(sheet, area) for sheet in names.sheets(node.sheets, place[0])]
        elif isinstance(node, TablePart) and (found := names.table(node, place)):
            sources.append((found[0], table_area(found[1], node, place[1]) or found[1].area))
        elif isinstance(node, Call):
            called.add(node.name)
            if node.name in ("INDIRECT", "OFFSET", "TABLE"):
                sources.append(None)
            elif node.name in ("SUMIF", "AVERAGEIF", "LOOKUP") and len(node.arguments) == 3:
                sources += _stretched(names, place, node, down, across)
    return sources, called


def _stretched(names: Names, place: Place, call: Call, down: int, across: int) -> Iterator[Source]:
    """SUMIF's amounts take the size of the cells that it tests, whatever size they are written with."""
    tested, amounts = call.arguments[call.name == "LOOKUP"], call.arguments[2]
    if isinstance(tested, Reference) and isinstance(amounts, Reference):
        area = amounts.area(down, across).resized(*tested.area(down, across).size)
        yield from ((sheet, area) for sheet in names.sheets(amounts.sheets, place[0]))
    elif not (
        isinstance(tested, TablePart) and isinstance(amounts, TablePart) and tested.table == amounts.table
    ):
        yield None


def is_made_from(
    names: Names, sheet: str, pivot: Pivot, cells: Collection[Place], areas: Collection[tuple[str, Area]] = ()
) -> bool:
    """Whether one of the cells or areas is in the source of the pivot table that stands on `sheet`."""
    return any(
        not source
        or any(source[0] == at[0] and source[1].holds(*at[1:]) for at in cells)
        or any(source[0] == name and source[1].overlap(area) for name, area in areas)
        for text in (pivot.sources if cells or areas else ())
        for source in reading(names, (sheet, 1, 1), Formula(text))[0]
    )


class Dependents:
    def __init__(self, names: Names, formulas: Mapping[Place, StoredCell]) -> None:
        self._formulas, self._places = formulas, list(formulas)
        self.callers: dict[str, list[Place]] = defaultdict(list)
        """The formulas that call each function."""
        # What each formula reads, as numbers in a row: a graph of objects would take ten times the memory.
        self._areas, self._starts, self._sheet_of = array("i"), array("i", [0]), list[str | None]()
        for place, cell in formulas.items():
            sources, called = reading(names, place, cell.formula or Formula(""))
            for source in sources:
                self._sheet_of.append(source[0] if source else None)
                self._areas.extend(source[1] if source else Area())
            self._starts.append(len(self._sheet_of))
            for name in called:
                self.callers[name].append(place)

    def of(self, changed: Iterable[Place]) -> set[Place]:
        """Sweeps down and up until nothing is added."""
        rows: _Rows = defaultdict(lambda: defaultdict(list))
        for sheet, row, column in sorted(changed):
            rows[sheet][column].append(row)
        found = set[Place]()
        order = sorted(range(len(self._places) if rows else 0), key=self._places.__getitem__)
        for _ in range(_PASSES):
            known = len(found)
            for index in order:
                if (place := self._places[index]) not in found and self._reads(index, rows):
                    found.add(place)
                    for row, column in self._formulas[place].area.positions():
                        insort(rows[place[0]][column], row)
            if len(found) == known:
                return found
            order.reverse()
        return set(self._places)

    def reading_from(self, sheet: str, area: Area) -> set[Place]:
        """The formulas that name some of these cells."""
        return {
            place
            for index, place in enumerate(self._places)
            for source in range(self._starts[index], self._starts[index + 1])
            if self._sheet_of[source] in (sheet, None)
            and area.overlap(Area(*self._areas[4 * source : 4 * source + 4]))
        }

    def _reads(self, index: int, rows: _Rows) -> bool:
        for source in range(self._starts[index], self._starts[index + 1]):
            if (sheet := self._sheet_of[source]) is None:
                return True
            top, left, bottom, right = self._areas[4 * source : 4 * source + 4]
            for column, changed in rows[sheet].items():
                if left <= column <= right and bisect_left(changed, top) < bisect_right(changed, bottom):
                    return True
        return False
