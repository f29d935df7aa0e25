"""Sets cells of an xlsx workbook, and brings the formulas that depend on them up to date."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from obsigen.content.documents.calculation.dependents import Dependents, is_made_from
from obsigen.content.documents.calculation.recalculation import outcome_notes, recalculate, refuse_blocked
from obsigen.content.documents.editing.cells import SheetEdit, with_spill_record
from obsigen.content.documents.editing.date_formats import date_styles
from obsigen.content.documents.editing.growth import Growth, extended_cell, grown_parts, growths
from obsigen.content.documents.editing.stored_formulas import StoredFormula, stored_formula
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.parts import Parts
from obsigen.content.documents.formats.pivots import marked_stale, pivots
from obsigen.content.documents.formats.sheet_xml import (
    CellChange,
    Result,
    calculated_on_opening,
    sheet_parts,
    with_real_zeros,
)
from obsigen.content.documents.formats.sheets import (
    Area,
    Cell,
    Place,
    Position,
    places,
)
from obsigen.content.documents.formats.xlsx import StoredCell, Value, Workbook
from obsigen.content.documents.jobs import CellEdit, listed

_NOTES = 20
_RESULTS_SHOWN = 50
_CELLS_SHOWN = 50

Wanted = Mapping[str, Mapping[Position, CellEdit]]
"""By sheet. The cells of a filled range share one edit."""


@dataclass
class _Change:
    formulas: dict[Place, StoredCell] = field(default_factory=dict)
    """All that the workbook has after the edit."""
    old: dict[Place, StoredCell] = field(default_factory=dict)
    new: dict[Place, StoredCell] = field(default_factory=dict)
    vacated: list[Place] = field(default_factory=list)
    """The cells that an overwritten formula had spilled into."""
    grown: list[Place] = field(default_factory=list)
    """The cells that have become part of a table."""
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class ShownCell:
    place: Place
    old: Cell
    new: Cell


@dataclass(frozen=True, slots=True)
class Edited:
    book: Workbook
    notes: list[str]
    shown: list[ShownCell]
    left_out: list[str]
    """Lines that count the cells which are not shown."""
    values: dict[Place, Value]
    """Of the cells that were written, and of the formulas that have a new result."""
    before: dict[Place, StoredCell]
    """Those formulas as they were."""


def set_cells(
    book: Workbook, wanted: Wanted, moved: Sequence[tuple[str, Area]] = (), *, use_libreoffice: bool = True
) -> Edited:
    """`moved` has the areas whose cells have moved since the workbook was computed."""
    original = book
    wanted = {sheet.name: wanted.get(sheet.name, {}) for sheet in book.sheets if sheet.kind == "worksheet"}
    grown = [growth for sheet in book.sheets for growth in growths(book, sheet, wanted.get(sheet.name, {}))]
    for growth in grown:
        book = book.with_parts(grown_parts(book, growth))
    book, change = _planned(book, wanted, grown)
    edited = book.with_parts(_edited_parts(book, change) | _stale_pivots(book, change, moved))
    emptied = {place: StoredCell(*place[1:]) for place in change.vacated}
    outcome = recalculate(
        original,
        edited,
        change.formulas,
        emptied | change.new,
        change.grown,
        moved=moved,
        use_libreoffice=use_libreoffice,
    )
    refuse_blocked(outcome, change.new)
    notes = [*change.notes[:_NOTES], *outcome_notes(outcome)]
    typed = {at: cell for at, cell in change.new.items() if at[1:] in wanted[at[0]]}
    values = {at: outcome.changes[at].value for at in typed if at in outcome.changes}
    edited, styles = date_styles(edited, typed, values)
    if styles:
        change.new |= {at: change.new[at]._replace(style=style) for at, style in styles.items()}
        edited = edited.with_parts(sheet_parts(edited, {at: change.new[at] for at in styles}))
    shown, left_out = _shown_cells(edited, change, outcome.changes)
    values = {at: cell.value for changes in (change.new, outcome.changes) for at, cell in changes.items()}
    before = {at: change.formulas[at] for at in outcome.changes.keys() & change.formulas.keys()}
    del change
    parts = sheet_parts(edited, outcome.changes)
    if outcome.doubts:
        parts |= calculated_on_opening(edited)
    elif edited.zero_is_unsure:
        parts[edited.part] = with_real_zeros(edited.package.read(edited.part))
    return Edited(edited.with_parts(parts), notes, shown, left_out, values, before)


def _planned(book: Workbook, wanted: Wanted, grown: list[Growth]) -> tuple[Workbook, _Change]:
    sheets = {
        sheet.name: SheetEdit(book, sheet, wanted[sheet.name])
        for sheet in book.sheets
        if sheet.name in wanted
    }
    contents = _contents(book, wanted, sheets, grown)
    book, record = with_spill_record(
        book, (one for one in contents.values() if isinstance(one, StoredFormula))
    )
    for (name, row, column), content in sorted(contents.items()):
        if isinstance(content, StoredFormula):
            sheets[name].set_formula(row, column, content, record)
        else:
            sheets[name].set_value(row, column, content.value)
    change = _Change(grown=[place for growth in grown for place in places(growth.sheet, growth.added)])
    change.notes += (f"The table {growth.table.name} now ends at row {growth.bottom}." for growth in grown)
    for name, one in sheets.items():
        if one.new:
            one.check()
        for growth in grown:
            cells = ((at, one.new.get(at, cell)) for at, cell in one.old.items() if at not in wanted[name])
            one.new |= {at: longer for at, cell in cells if (longer := extended_cell(growth, name, cell))}
        change.old |= {(name, *at): one.old.get(at, StoredCell(*at)) for at in one.new}
        change.new |= {(name, *at): cell for at, cell in one.new.items()}
        change.vacated += ((name, *at) for at in one.vacated())
        change.notes += one.notes
        one.old |= one.new
        while one.old:  # so that a large sheet's formulas are never held twice
            if (cell := one.old.popitem()[1]).formula:
                change.formulas[name, cell.row, cell.column] = cell
    return book, change


def _contents(
    book: Workbook, wanted: Wanted, sheets: Mapping[str, SheetEdit], grown: list[Growth]
) -> dict[Place, StoredFormula | CellEdit]:
    names, contents = Names(book), dict[Place, StoredFormula | CellEdit]()
    for growth in grown:
        for row, column, formula in growth.calculated_cells(book):
            old = sheets[growth.sheet].old.get((row, column), StoredCell(row, column))
            if old.value is None and not old.formula:
                contents[growth.sheet, row, column] = formula
    has_macros = bool(book.package.related(book.part, "vbaProject"))

    def is_own_function(name: str) -> bool:
        """A macro may be named anything, and an add-in's function is known by being in use."""
        stored = (cell.formula.stored for one in sheets.values() for cell in one.old.values() if cell.formula)
        return has_macros or any(re.search(rf"(?i)(?<![\w.]){re.escape(name)}\(", text) for text in stored)

    for name, edits in wanted.items():
        filled: dict[int, tuple[Position, StoredFormula]] = {}
        for at, edit in edits.items():
            if edit.formula is None:
                contents[name, *at] = edit
                continue
            if id(edit) not in filled:
                filled[id(edit)] = at, stored_formula(edit.formula, (name, *at), names, is_own_function)
            (top, left), first = filled[id(edit)]
            contents[name, *at] = first._replace(text=Formula(first.text, at[0] - top, at[1] - left).text)
    return contents


def _edited_parts(book: Workbook, change: _Change) -> dict[str, bytes | None]:
    cells = dict(change.new)
    # The cells that borrow their formula from one that is overwritten get their own.
    for (sheet, row, column), cell in change.formulas.items():
        if (formula := cell.formula) and (sheet, row - formula.down, column - formula.across) in change.new:
            cells[sheet, row, column] = cell._replace(formula=Formula(formula.text))
    parts = sheet_parts(book, {**dict.fromkeys(change.vacated, Result(None)), **cells})
    if any(old.formula and (old.fills or not change.new[at].formula) for at, old in change.old.items()):
        # Excel makes this index anew, but calls the file damaged if it lists a cell that has no formula.
        (file := Parts(book.package)).remove_related(book.part, "calcChain")
        parts |= file.changes()
    return parts


def _stale_pivots(
    book: Workbook, change: _Change, moved: Sequence[tuple[str, Area]]
) -> dict[str, bytes | None]:
    """Marks those that are made from a changed cell."""
    every = [(sheet.name, pivot) for sheet in book.sheets for pivot in pivots(book, sheet)]
    if not every:
        return {}
    names, changed = Names(book), {*change.new, *change.vacated}
    for place in Dependents(names, change.formulas).of(changed):
        changed.update(places(place[0], change.formulas[place].area))
    parts: dict[str, bytes | None] = {}
    stale, unknown = [], []
    for sheet, pivot in every:
        if is_made_from(names, sheet, pivot, changed, moved):
            parts[pivot.cache] = parts.get(pivot.cache) or marked_stale(book.package.read(pivot.cache))
            stale.append(f"{sheet}!{pivot.area}")
        elif not pivot.sources:
            unknown.append(f"{sheet}!{pivot.area}")
    if stale:
        change.notes.insert(
            0, f"The pivot table in {listed(stale)} is stale until Excel refreshes it on opening."
        )
    if unknown:
        change.notes.append(
            f"The pivot table in {listed(unknown)} keeps its figures until the user refreshes it."
        )
    return parts


def _shown_cells(
    book: Workbook, change: _Change, changes: Mapping[Place, CellChange]
) -> tuple[list[ShownCell], list[str]]:
    # Formulas go first, since the many cells of one array or what-if table would crowd them out.
    results = sorted(changes.keys() - change.new.keys(), key=lambda at: (at not in change.formulas, at))
    written, shown = list(change.new), []
    for place in (*written[:_CELLS_SHOWN], *sorted(results[:_RESULTS_SHOWN])):
        before = change.old.get(place) or change.formulas.get(place) or StoredCell(*place[1:])
        after = change.new.get(place, before)
        if place in changes:
            after = after._replace(value=changes[place].value)
        if place in change.new or after != before or not before.formula:
            is_filled_in = before.formula and before.value is None  # by a step, a moment ago
            old = StoredCell(*place[1:]) if is_filled_in else before
            shown.append(ShownCell(place, book.cell(old), book.cell(after)))
    more = {"cells": len(written) - _CELLS_SHOWN, "formulas": len(results) - _RESULTS_SHOWN}
    return shown, [f"  and {count:,} more {kind}" for kind, count in more.items() if count > 0]
