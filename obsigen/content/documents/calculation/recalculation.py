"""Brings a workbook's formulas up to date: which ones, in what order, and whose result is believed."""

import itertools
import re
import time
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from obsigen.content.documents.calculation.dependents import Dependents, reading
from obsigen.content.documents.calculation.evaluation import evaluate
from obsigen.content.documents.calculation.grid import Array, Grid, Held, Needs, Pending
from obsigen.content.documents.calculation.second_opinion import SecondOpinion, ask_libreoffice, disbelief
from obsigen.content.documents.calculation.values import NA, Doubt, Unknown, agree, differ_by_noise
from obsigen.content.documents.calculation.what_if import WhatIf
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.pivots import pivots
from obsigen.content.documents.formats.sheet_xml import CellChange, Result
from obsigen.content.documents.formats.sheets import LAST_COLUMN, LAST_ROW, Area, Place, place_names, places
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Value, Workbook
from obsigen.content.documents.jobs import Fault, listed
from obsigen.core.access.credentials import bytes_hold_token

_SECONDS = 15
"""For our own engine. What is left then goes to LibreOffice."""
_ROUNDS = 10
_CLOCK = ("TODAY", "NOW")
_OF_POSITION = ("ROW", "COLUMN", "CELL", "SHEET", "SHEETS", "FORMULATEXT")
_CHANCE = ("RAND", "RANDBETWEEN", "RANDARRAY")

_WHY_NO_VALUE = {
    Doubt.UNSUPPORTED: "need a spreadsheet program",
    Doubt.DISPUTED: "depend on something in which Excel and LibreOffice, or their languages, differ",
    Doubt.CIRCULAR: "depend on a formula that refers to itself",
    Doubt.OUTSIDE: "depend on a macro, LAMBDA, another file, a pivot table or chance",
    Doubt.BLOCKED: "depend on a formula that has no room to spill",
    Doubt.SLOW: "take too long to compute",
    Doubt.WITHHELD: "are in a workbook that holds a secret",
}


@dataclass
class Outcome:
    changes: dict[Place, CellChange] = field(default_factory=dict)
    """The cells whose value is new, with None where it is not known."""
    doubts: dict[Place, Doubt] = field(default_factory=dict)
    """The formulas that are left without a value."""
    blocked: dict[Place, Area] = field(default_factory=dict)
    """Those among them that have no room to spill, with the room that they need."""


def formulas_of(book: Workbook) -> dict[Place, StoredCell]:
    return {
        (sheet.name, cell.row, cell.column): cell
        for sheet in book.sheets
        if sheet.kind == "worksheet"
        for cell in book.formulas(sheet)
    }


def recalculate(
    before: Workbook,
    after: Workbook,
    formulas: dict[Place, StoredCell],
    edits: Mapping[Place, StoredCell],
    touched: Iterable[Place] = (),
    *,
    moved: Sequence[tuple[str, Area]] = (),
    use_libreoffice: bool = True,
) -> Outcome:
    """`after` is `before` with the `edits`, and has these `formulas`. Those with no value are computed too.

    So are those that read a `touched` cell, which has kept its value but not its meaning, and those that
    read an area in which cells have `moved` since `before` was computed.
    """
    run = _Run(before, after, formulas, edits, touched, moved)
    if not run.due:
        return Outcome()
    # A new formula could hand a secret out in pieces that no redaction knows.
    if any(formulas[place].value is None for place in run.due) and _holds_token(before):
        run.withhold()
        return run.outcome()
    run.compute()
    if use_libreoffice and (wanted := run.unsupported()):
        run.opinion = ask_libreoffice(before, after, formulas, run.outcome().changes, wanted)
        if run.opinion:
            run.compute()
    return run.outcome()


def refuse_blocked(outcome: Outcome, written: Container[Place]) -> None:
    for place, area in outcome.blocked.items():
        if place in written:
            raise Fault(
                f"was not written: the formula for {place_names([place])} gives several values and would "
                f"spill over {area}. Those cells must be empty, not merged and in no table."
            )


def outcome_notes(outcome: Outcome) -> Iterator[str]:
    for doubt, why in _WHY_NO_VALUE.items():
        if found := [place for place, its_doubt in outcome.doubts.items() if its_doubt is doubt]:
            names = place_names(found)
            yield f"These formulas have no value until the file is opened, since they {why}: {names}."
    if errors := [place for place, change in outcome.changes.items() if isinstance(change.value, Error)]:
        yield f"These formulas now give an error: {place_names(errors)}."
    spills = (
        f"{place[0]}!{change.fills}"
        for place, change in sorted(outcome.changes.items())
        if isinstance(change, StoredCell)
    )
    if spilled := listed(spills):
        yield f"Formulas now spill over {spilled}."


def _holds_token(book: Workbook) -> bool:
    texts = ["\n".join(book.strings).encode(errors="replace"), book.package.read(book.part)]
    sheets = (book.package.read(sheet.part) for sheet in book.sheets)
    return any(map(bytes_hold_token, itertools.chain(texts, sheets)))


class _Run:
    def __init__(
        self,
        before: Workbook,
        after: Workbook,
        formulas: dict[Place, StoredCell],
        edits: Mapping[Place, StoredCell],
        touched: Iterable[Place],
        moved: Sequence[tuple[str, Area]],
    ) -> None:
        self._before, self._formulas, self._edits, self._names = before, formulas, edits, Names(after)
        self._grid = Grid(Workbook(before.package, plain=True), formulas)
        self._dependents = Dependents(self._names, formulas)
        self._what_if = WhatIf(self._grid, self._names, self._dependents)
        self._stale_pivots = [
            (sheet.name, pivot.area)
            for sheet in after.sheets
            for pivot in pivots(after, sheet)
            if pivot.is_stale
        ]
        self._outdated = {place for source in moved for place in self._dependents.reading_from(*source)}
        """Their stored values are from before cells moved, so the engine can't be tried on them."""
        self._outdated.update(*(self._dependents.callers[name] for name in _OF_POSITION if moved))
        self.due = self._first_due(touched)
        """The formulas whose stored value can't stay."""
        self._suspect = set(formulas) if (edits or moved) and before.values_may_be_old else set()
        """These are computed where a due one reads them, but keep their stored value if that fails."""
        self.opinion: SecondOpinion | None = None
        self._barred: dict[Place, Doubt] = {}
        self._unconfirmed: set[Place] = set()
        """The engine does not find the value that was stored for these, so LibreOffice must agree with it."""
        self._doubts: dict[Place, Doubt] = {}
        self._blocked: dict[Place, Area] = {}
        self._old_areas: dict[Place, Area] = {}
        """Of the formulas that now spill over other cells than they did."""
        self._moved: set[Place] = set()
        self._deadline = 0.0
        self._late: set[Place] = set()
        """Those that were given up for lack of time."""

    def _first_due(self, touched: Iterable[Place]) -> set[Place]:
        roots = {place for place, cell in self._formulas.items() if cell.value is None}
        roots |= self._outdated
        if self._edits:  # a spreadsheet reads the clock anew at every edit
            roots.update(*(self._dependents.callers[name] for name in _CLOCK))
        changed = [spot for place in roots for spot in places(place[0], self._formulas[place].area)]
        due = roots | self._dependents.of([*changed, *self._edits, *touched])
        for sheet, area in self._stale_pivots:
            readers = self._dependents.reading_from(sheet, area)
            due |= readers | self._dependents.of(readers)
        return due

    def withhold(self) -> None:
        self._doubts = dict.fromkeys(self.due, Doubt.WITHHELD)

    def unsupported(self) -> set[Place]:
        return {place for place, doubt in self._doubts.items() if doubt is Doubt.UNSUPPORTED}

    def compute(self) -> None:
        if not self.opinion:
            self._prepare_grid()
        self._deadline = time.monotonic() + _SECONDS
        for _ in range(_ROUNDS):
            self._compute_once()
            if not self._widened():
                return
        self._doubts = dict.fromkeys(self.due, Doubt.CIRCULAR)

    def _prepare_grid(self) -> None:
        """Tries the engine on the workbook as it was, and then makes the edits."""
        grid, names = self._grid, Names(self._before)
        # A value that may be old can still tell the language of the spreadsheet, if it is text.
        telling = str if self._before.values_may_be_old else (str, float, bool)
        tried = [
            place for place in self.due | self._suspect if isinstance(self._formulas[place].value, telling)
        ]
        clocks = {place for name in _CLOCK for place in self._dependents.callers[name]}
        for sheet in {place[0] for place in (*self.due, *self._edits)}:
            grid.page(sheet)
        deadline = time.monotonic() + _SECONDS / 2
        for place in sorted(set(tried) - clocks, key=_by_column):
            if time.monotonic() < deadline:
                self._try_on_old_values(names, place)
        for place, cell in self._edits.items():
            grid.put(place, grid.as_displayed(cell.value, cell.style))
        for sheet, area in self._stale_pivots:
            for row, column, _ in list(grid.filled(sheet, area)):
                grid.put((sheet, row, column), Doubt.OUTSIDE)
        random = [place for name in _CHANCE for place in self._dependents.callers[name]]
        for place in {*random, *self._dependents.of(random)} - self.due:
            self._suspect.discard(place)
            self._fill(place, Doubt.OUTSIDE)

    def _try_on_old_values(self, names: Names, place: Place) -> None:
        cell = self._formulas[place]
        try:
            found = self._grid.as_displayed(evaluate(self._grid, names, place, cell).at(0, 0), cell.style)
        except Unknown:
            return
        stored = self._grid.held(*place)
        if isinstance(found, Doubt) or isinstance(stored, Doubt | Pending) or agree(found, stored):
            return
        if type(found) is str and type(stored) is str and _differ_by_language(found, stored, cell):
            self._barred[place] = Doubt.DISPUTED
        elif not (
            self._before.values_may_be_old or place in self._outdated or differ_by_noise(found, stored)
        ):
            self._unconfirmed.add(place)

    def _compute_once(self) -> None:
        self._grid.forget()
        self._doubts, self._blocked = {}, {}
        for place in sorted(self.due | self._suspect, key=_by_column):
            self._fill(place, Pending(place))
        # A stack of our own, since a chain of formulas can be as long as a sheet.
        waiting, started = sorted(self.due, key=_by_column, reverse=True), set[Place]()
        while waiting:
            place = waiting[-1]
            if not isinstance(self._grid.held(*place), Pending):
                waiting.pop()
                continue
            try:
                self._store(place, self._result(place))
            except Needs as needs:
                started.add(place)
                if started.isdisjoint(needs.places):
                    waiting += reversed(needs.places)
                    continue
                self._give_up(place, Doubt.CIRCULAR)
            except Unknown as unknown:
                self._give_up(place, unknown.doubt)
            started.discard(place)

    def _result(self, place: Place) -> Array:
        cell = self._formulas[place]
        if place in self._barred:
            raise Unknown(self._barred[place])
        if cell.is_what_if:
            return self._what_if.result(place, cell, self._barred.keys() | self._unconfirmed)
        try:
            if time.monotonic() > self._deadline:
                raise Unknown(Doubt.UNSUPPORTED)
            result = evaluate(self._grid, self._names, place, cell)
        except Unknown as unknown:
            if unknown.doubt is Doubt.UNSUPPORTED and time.monotonic() < self._deadline:
                if self.opinion:
                    return self.opinion.result(self._grid, self._names, place, cell)
                called = reading(self._names, place, cell.formula or Formula(""))[1]
                if doubt := disbelief(called):  # so that LibreOffice is not started in vain
                    raise Unknown(doubt) from None
            raise
        if place in self._unconfirmed and not (
            self.opinion and self.opinion.confirms(place, result.at(0, 0))
        ):
            raise Unknown(Doubt.DISPUTED if self.opinion else Doubt.UNSUPPORTED)
        return result

    def _store(self, place: Place, result: Array) -> None:
        cell, (height, width) = self._formulas[place], result.size
        if cell.spills and cell.area.size != result.size:
            cell = self._resized(place, cell.area.resized(height, width))
        for row, column in cell.area.positions():
            # An array formula of a fixed size repeats a single row or column, and pads anything else.
            down, across = (row - cell.row if height > 1 else 0), (column - cell.column if width > 1 else 0)
            value = result.at(down, across) if down < height and across < width else NA
            if isinstance(held := self._grid.as_displayed(value, cell.style), Doubt):
                raise Unknown(held)
            self._grid.put((place[0], row, column), held)
        if place not in self.due and not self._is_as_stored(place):
            self._moved.update(places(place[0], cell.area))
            self.due.add(place)

    def _resized(self, place: Place, area: Area) -> StoredCell:
        sheet, old = place[0], self._formulas[place].area
        is_taken = any(not old.holds(row, column) for row, column, _ in self._grid.filled(sheet, area))
        if is_taken or Area().overlap(area) != area or any(map(area.overlap, self._grid.page(sheet).solid)):
            self._blocked[place] = area
            raise Unknown(Doubt.BLOCKED)
        self._fill(place, None)
        self._old_areas.setdefault(place, old)
        self._moved |= set(places(sheet, old)) ^ set(places(sheet, area))
        self._formulas[place] = self._formulas[place]._replace(fills=area)
        self.due.add(place)
        return self._formulas[place]

    def _give_up(self, place: Place, doubt: Doubt) -> None:
        cell = self._formulas[place]
        if place in self.due:
            self._doubts[place] = doubt
            if time.monotonic() > self._deadline:
                self._late.add(place)
        self._fill(place, cell.value if place not in self.due and cell.area.is_cell else doubt)

    def _fill(self, place: Place, held: Held) -> None:
        for spot in places(place[0], self._formulas[place].area):
            self._grid.put(spot, held)

    def _widened(self) -> bool:
        """Whether this round has changed cells that it had taken for final."""
        moved, self._moved = self._moved, set()
        for place, doubt in self._doubts.items():
            if self._formulas[place].spills:  # nobody knows how far
                readers = self._dependents.reading_from(place[0], self._room(place)) - self._doubts.keys()
                self._barred |= dict.fromkeys(readers, doubt)
                self.due |= readers
                moved |= readers
        readers = self._dependents.of(moved)
        self.due |= readers
        return bool(readers or moved & (self._barred.keys() - self._doubts.keys()))

    def _room(self, place: Place) -> Area:
        """As far as a formula could spill."""
        (sheet, row, column), old = place, self._formulas[place].area
        below = self._grid.filled(sheet, Area(old.bottom + 1, column, LAST_ROW, column))
        beside = self._grid.filled(sheet, Area(row, old.right + 1, row, LAST_COLUMN))
        bottom = next((found[0] - 1 for found in below), LAST_ROW)
        return Area(row, column, bottom, next((found[1] - 1 for found in beside), LAST_COLUMN))

    def _is_as_stored(self, place: Place) -> bool:
        cell, found = self._formulas[place], self._grid.held(*place)
        return cell.area.is_cell and not isinstance(found, Doubt | Pending) and agree(found, cell.value)

    def outcome(self) -> Outcome:
        changes: dict[Place, CellChange] = {}
        for place, old in self._old_areas.items():
            changes |= self._results(places(place[0], old))
        for place in self.due:
            cell = self._formulas[place]
            if place in self._doubts:
                changes |= dict.fromkeys(places(place[0], cell.area), Result(None))
            elif not self._is_as_stored(place):
                changes |= self._results(places(place[0], cell.area))
            if place in self._old_areas and cell.formula:
                value = changes.get(place, Result(cell.value)).value
                changes[place] = cell._replace(value=value)
        self._grid.forget()  # what it remembers refers back to it, and would keep its sheets in memory
        doubts = self._doubts | dict.fromkeys(self._late & self.unsupported(), Doubt.SLOW)
        return Outcome(changes, doubts, self._blocked)

    def _results(self, spots: Iterable[Place]) -> dict[Place, Result]:
        return {spot: Result(_known(self._grid.held(*spot))) for spot in spots}


def _known(held: Held) -> Value:
    return None if isinstance(held, Doubt | Pending) else held


def _by_column(place: Place) -> tuple[str, int, int]:
    """The formulas of a column tend to read the same ranges, which the grid then remembers."""
    return place[0], place[2], place[1]


def _differ_by_language(ours: str, stored: str, cell: StoredCell) -> bool:
    """Whether the user's spreadsheet seems to write numbers or dates in another way than we do."""
    uses_format = cell.formula is not None and re.search(r"(?i)(TEXT|FIXED)\(", cell.formula.stored)
    return bool(uses_format) or ours.replace(",", ".") == stored.replace(",", ".")
