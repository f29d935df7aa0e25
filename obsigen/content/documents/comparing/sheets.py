"""A workbook's or a CSV file's changes: first what moved, then the cells that were really changed."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from obsigen.content.documents.comparing.alignment import Cells, align
from obsigen.content.documents.comparing.following import Moves, has_followed
from obsigen.content.documents.comparing.structure import phrases, titles_of
from obsigen.content.documents.formats.sheets import Cell, Position, Sheet, cell_name
from obsigen.content.documents.jobs import ChangedCell
from obsigen.core.base.redaction import redact_cell
from obsigen.core.base.visible import count_text, some_of

_SAMPLE_CELLS = 60
"""How many are listed of the cells in new or deleted rows and columns, and of the results that follow."""
_MOST_CELLS = 2000
_EMPTY = Cell()


class _Version(NamedTuple):
    name: str
    state: str
    cells: Cells
    extras: list[str]


class _Difference(NamedTuple):
    was: Position
    now: Position
    old: Cell
    new: Cell


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    cells: list[ChangedCell] = field(default_factory=list)
    total: int = 0
    """How many cells there are to list."""
    sentences: list[str] = field(default_factory=list)
    """One for each sheet that changed."""
    edits: dict[str, int] = field(default_factory=dict)
    """The count of changes in each sheet in which nothing moved."""
    is_rearranged: bool = False
    """Whether rows changed their order, or columns came, went or moved."""

    @property
    def summary(self) -> str:
        edited = [f"{count_text(sum(self.edits.values()), 'change')} in {some_of(list(self.edits))}."]
        return " ".join([*self.sentences, *(edited if self.edits else ())])


def compare_sheets(old_sheets: Sequence[Sheet], new_sheets: Sequence[Sheet]) -> Report:
    old, new = ([_version(sheet) for sheet in sheets] for sheets in (old_sheets, new_sheets))
    earlier, report = _earlier_versions(old, new), Report()
    moves = {
        was.name.lower(): Moves(now.name, *align(was.cells, now.cells))
        for now in new
        if (was := earlier.get(now.name))
    }
    is_steady = all(
        name == one.name.lower() and one.rows.is_unchanged and one.columns.is_unchanged
        for name, one in moves.items()
    )
    sample = _SAMPLE_CELLS if old and new else _MOST_CELLS
    for now in new:
        if was := earlier.get(now.name):
            _add_changes(report, was, now, moves, is_steady=is_steady)
        else:
            _add_whole(report, now, sample, is_new=True)
    for was in old:
        if was.name.lower() not in moves:
            _add_whole(report, was, sample, is_new=False)
    order = [moves[was.name.lower()].name for was in old if was.name.lower() in moves]
    if order != list(filter(earlier.__contains__, (now.name for now in new))):
        report.sentences.append("The sheets are in another order.")
    return report


def cell_texts(old: Cell, new: Cell, title: str = "") -> Iterator[str]:
    exactly = old.shown == new.shown and old.exact != new.exact  # the format rounds the change away
    for cell in (old, new):
        text = cell.exact if exactly else cell.shown
        if cell.formula:
            text = f"{cell.formula} → {'(computed on opening)' if cell.shown == cell.formula else text}"
        yield redact_cell(title, text)


def signed(old_name: str, new_name: str, before: str, after: str) -> Iterator[str]:
    for sign, name, text in (("-", old_name, before), ("+", new_name, after)):
        if text:
            yield f"{sign}{name}: " + text.replace("\n", "\\n")


def _version(sheet: Sheet) -> _Version:
    cells = {number: row for number, row in sheet.rows() if row}
    return _Version(sheet.name, sheet.state, cells, list(sheet.extras()))


def _earlier_versions(old: list[_Version], new: list[_Version]) -> dict[str, _Version]:
    """By the new sheet's name. One of another name is the same sheet if it has most of the same values."""
    gone = {was.name: was for was in old}
    earlier = {now.name: gone.pop(now.name) for now in new if now.name in gone}
    came = [now for now in new if now.name not in earlier]
    before, after = (
        {one.name: {cell.exact for row in one.cells.values() for cell in row.values()} for one in sheets}
        for sheets in ((gone.values(), came) if gone and came else ((), ()))
    )
    likeness = {
        (was, now): len(first & second) / max(len(first), len(second)) if first or second else 1
        for (was, first), (now, second) in itertools.product(before.items(), after.items())
    }
    for was, now in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if likeness[was, now] >= 0.5 and was in gone and now not in earlier:
            earlier[now] = gone.pop(was)
    return earlier


def _add_whole(report: Report, sheet: _Version, sample: int, *, is_new: bool) -> None:
    state = "new" if is_new else "removed"
    rows = count_text(len(sheet.cells), "row")
    report.sentences.append(f"Sheet {sheet.name} {'added' if is_new else 'deleted'} ({rows}).")
    _add_heading(report, sheet.name, state, f"(the sheet is {state})")
    _add_cells(report, sheet, _alone(sheet.cells, sheet.cells.keys(), (), is_new=is_new), sample, "cell")
    _add_extras(report, sheet.name, *(([], sheet.extras) if is_new else (sheet.extras, [])))


def _add_changes(
    report: Report, was: _Version, now: _Version, moves: Mapping[str, Moves], *, is_steady: bool
) -> None:
    own = moves[was.name.lower()]
    rows, columns = own.rows, own.columns
    told = [f"renamed from {was.name}"] if was.name != now.name else []
    if was.state != now.state:
        told.append(f"now {now.state or 'shown'}")
    told += phrases(was.cells, now.cells, rows, columns)
    edits, results = list[_Difference](), list[_Difference]()
    for one in _differences(was.cells, now.cells, own, is_steady=is_steady):
        down = one.now[0] - one.was[0]
        are_formulas = not is_steady and one.old.formula and one.new.formula
        if not (are_formulas and has_followed(one.old.formula, one.new.formula, own, moves, down)):
            edits.append(one)
        elif one.old[:2] != one.new[:2] and one.old.exact and one.new.exact:
            results.append(one)
    followed = [own.with_cells_moved(line, 1) if line.startswith("Comment") else line for line in was.extras]
    went = [line for line, moved in zip(was.extras, followed, strict=True) if moved not in now.extras]
    came = [line for line in now.extras if line not in followed]
    count = len(edits) + len(went) + len(came)
    if not (told or count or results):
        return
    _add_heading(report, now.name, "; ".join(told), f"({'; '.join(told)})")
    _add_cells(report, now, edits, _MOST_CELLS, "changed cell")
    _add_extras(report, now.name, went, came)
    _add_cells(
        report,
        was,
        _alone(was.cells, rows.removed, columns.removed, is_new=False),
        _SAMPLE_CELLS,
        "deleted cell",
    )
    _add_cells(
        report, now, _alone(now.cells, rows.added, columns.added, is_new=True), _SAMPLE_CELLS, "new cell"
    )
    _add_cells(report, now, results, _SAMPLE_CELLS, "new result")
    report.is_rearranged |= bool(rows.moved or columns.moved or columns.added or columns.removed)
    if not (told or results):
        report.edits[now.name] = count
        return
    told += [f"{count_text(count, 'cell')} changed"] if count else []
    told += [f"{count_text(len(results), 'formula')} recalculated"] if results else []
    report.sentences.append(f"{now.name}: {'; '.join(told)}.")


def _differences(old: Cells, new: Cells, moves: Moves, *, is_steady: bool) -> Iterator[_Difference]:
    """Where anything moved, also each formula: one that stayed as it was may have been left behind."""
    forth = moves.columns.pairs
    back = {now: was for was, now in forth.items()}
    for was, now in sorted(moves.rows.pairs.items(), key=lambda pair: pair[1]):
        before, after = old.get(was, {}), new.get(now, {})
        if is_steady and before == after:
            continue
        for column in sorted(back.keys() & {*map(forth.get, before), *after}):
            first, second = before.get(back[column], _EMPTY), after.get(column, _EMPTY)
            if first != second or (first.formula and not is_steady):
                yield _Difference((was, back[column]), (now, column), first, second)


def _alone(
    cells: Cells, rows: Iterable[int], columns: Iterable[int], *, is_new: bool
) -> Iterator[_Difference]:
    """The cells of rows and columns that only one version has."""
    rows, columns = set(rows), sorted(columns)
    for number, row in cells.items():
        for column in row if number in rows else filter(row.__contains__, columns):
            pair = (_EMPTY, row[column]) if is_new else (row[column], _EMPTY)
            yield _Difference((number, column), (number, column), *pair)


def _add_heading(report: Report, sheet: str, state: str, entry: str) -> None:
    report.lines.append(f"@@ Sheet: {sheet}" + (f" ({state})" if state else "") + " @@")
    if state:
        report.cells.append(ChangedCell(sheet, "", "", entry))
        report.total += 1


def _add_cells(report: Report, sheet: _Version, found: Iterable[_Difference], most: int, noun: str) -> None:
    titles, found = titles_of(sheet.cells), iter(found)
    for one in itertools.islice(found, most):
        texts = tuple(cell_texts(one.old, one.new, titles.get(one.now[1], "")))
        report.cells.append(ChangedCell(sheet.name, cell_name(*one.now), *texts))
        report.lines += signed(cell_name(*one.was), cell_name(*one.now), *texts)
        report.total += 1
    if rest := sum(1 for _ in found):
        report.lines.append(f"  and {count_text(rest, f'more {noun}')}")
        report.total += rest


def _add_extras(report: Report, sheet: str, went: Sequence[str], came: Sequence[str]) -> None:
    """Comments and text boxes."""
    report.cells += [ChangedCell(sheet, "", line, "") for line in went]
    report.cells += [ChangedCell(sheet, "", "", line) for line in came]
    report.lines += [*(f"-{line}" for line in went), *(f"+{line}" for line in came)]
    report.total += len(went) + len(came)
