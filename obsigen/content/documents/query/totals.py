"""Finds the rows that add up other rows, which a sum would count twice.

A formula over its own column proves a total. Where figures were typed or exported, a label only suggests
one, since a firm can be called Total, so the figures are added up to see.
"""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.sheets import Area, Position, cell_name, column_name
from obsigen.content.documents.jobs import listed
from obsigen.content.documents.query.columns import Column, is_date, is_figure
from obsigen.content.documents.query.layout import Cells, Grid, filled, is_filled
from obsigen.content.documents.query.statements import is_profit

_WORDS = (
    r"(?:grand[ -]?|sub-? ?|sous-|zwischen|end|gesamt|sub)?"
    r"(?:totals?|totale|totaal|totalt|totaux|sum|suma|summ[ae]|somme|soma|ergebnis)"
    r"(?: général| general| geral)?"
    r"|gesamt|insgesamt|razem|celkem|yhteensä|összesen|toplam|i alt|итого?|всего|overall"
)
_IN_LABEL = re.compile(rf"(?i)\b(?:{_WORDS})\b|(?:[合小総总總][计計]|集計|汇总|[합소총]계)")
_LONGEST_LABEL = 60
_STATISTIC = re.compile(r"(?i)average|avg|mean|median|count|min(?:imum)?|max(?:imum)?|durchschnitt|moyenne")
_AGGREGATE = re.compile(r"(?i)\b(?:SUM|SUBTOTAL|AGGREGATE|AVERAGE|COUNT|MEDIAN|MIN|MAX|STDEV)[A-Z.]*\(")
_MEAN = re.compile(r"^\((.+\+.+\+.+)\) ?/ ?\d+$")
_ONLY_ADDING = re.compile(r"[-+()\s]*\$?[A-Z]+\$?\d+(?:[()\s]*[-+][()\s]*\$?[A-Z]+\$?\d+)+[)\s]*")
_COPY_OR_RATIO = re.compile(r"[-+]?\$?[A-Z]+\$?\d+|(?!.*\*[ (]*\$?[A-Z]).*/[ (]*\$?[A-Z]+\$?\d.*")


def totals_by_formula(grid: Grid) -> set[int]:
    """Their numbers. A total in a row of data, as of a list beside the table, is emptied instead."""
    formulas = grid.formulas or {}
    summing = {place for place, formula in formulas.items() if _sums_its_column(grid, *place, formula)}
    rows, emptied = set(grid.totals), []
    for row, column in sorted(summing):
        if (
            row not in grid.rows
            or column not in grid.columns
            or _is_filled_down(formulas, summing, row, column)
        ):
            continue
        cells = [(at, cell) for at, cell in zip(grid.columns, grid.rows[row], strict=False) if filled([cell])]
        typed = [at for at, cell in cells[1:] if not isinstance(cell, str) and (row, at) not in formulas]
        if not typed or any(map(_is_label, grid.rows[row])):
            rows.add(row)
        else:
            grid.rows[row][grid.columns.index(column)] = ""
            emptied.append(cell_name(row, column))
    if emptied:
        grid.cautions.append(f"Totals in rows of data are NULL: {listed(emptied)}.")
    return (rows | _made_from(grid, rows)) & grid.rows.keys()


def take_totals(grid: Grid, numbers: set[int], header: Cells) -> dict[int, Cells]:
    """They go from the grid. Where one shares its row with an entry of another list, that entry stays."""
    blocks = _side_by_side(grid, header) if numbers else []
    totals, shared = {}, []
    for number in sorted(numbers):
        totals[number] = row = grid.rows[number]
        if entries := _entries_beside_total(grid, number, blocks):
            totals[number] = ["" if at in entries else cell for at, cell in enumerate(row)]
            grid.rows[number] = [cell if at in entries else "" for at, cell in enumerate(row)]
            shared.append(number)
        else:
            del grid.rows[number]
    if shared:
        grid.cautions.append(f"Entries beside a total still count as data: row {listed(shared)}.")
    return totals


def _side_by_side(grid: Grid, header: Cells) -> list[list[int]]:
    """The places in a row, in the groups that empty columns part."""
    used = [
        at
        for at in range(len(grid.columns))
        if any(is_filled(row[at : at + 1]) for row in itertools.chain([header], grid.rows.values()))
    ]
    runs = itertools.groupby(enumerate(used), lambda pair: grid.columns[pair[1]] - pair[0])
    return [[at for _, at in run] for _, run in runs]


def _entries_beside_total(grid: Grid, number: int, blocks: list[list[int]]) -> set[int]:
    """Their places. An entry has a label of its own, and a figure that is typed or filled down."""
    row, formulas = grid.rows[number], grid.formulas or {}

    def is_total(at: int) -> bool:
        formula = formulas.get(place := (number, grid.columns[at]))
        return _sums_its_column(grid, *place, formula) if formula else _is_label(row[at])

    def is_entered(at: int) -> bool:
        own, above = (formulas.get((line, grid.columns[at])) for line in (number, number - 1))
        return is_figure(row[at]) and (not own or (above is not None and _pattern(above) == _pattern(own)))

    def is_name(cell: object) -> bool:
        return is_date(cell) or not is_figure(cell) or (grid.is_typed and isinstance(cell, str))

    entries, has_total = set[int](), False
    for block in blocks if len(blocks) > 1 else ():
        places = [at for at in block if is_filled(row[at : at + 1])]
        if any(map(is_total, places)):
            has_total = True
        elif any(map(is_entered, places)) and any(is_name(row[at]) for at in places):
            entries.update(places)
    return entries if has_total else set()


def footing_rows(grid: Grid, totals: Mapping[int, Cells]) -> set[int]:
    """Such as an invoice's discount and tax, labelled under "Subtotal" in a column of figures."""
    found, place = set[int](), None
    rows = {**grid.rows, **totals} if totals else {}
    for number in sorted(rows):
        row = rows[number]
        if number in totals:
            labels = (at for at, cell in enumerate(row) if _is_label(cell))
            if place is None and (label := next(labels, None)) is not None:
                if not _is_under_amounts(grid, number, label):
                    break
                place = label
        elif place is not None:
            words = filled(row[place : place + 1])
            if not words or is_figure(words[0]) or sum(map(is_figure, filled(row))) != 1:
                break
            found.add(number)
    return found


def _is_under_amounts(grid: Grid, number: int, place: int) -> bool:
    """Such as prices, which stand to the right of what they are for, unlike dates or numbers of entries."""
    above = [row for line, row in grid.rows.items() if line < number and is_filled(row[place : place + 1])]
    return bool(above) and all(
        is_figure(row[place]) and not is_date(row[place]) and not all(map(is_figure, filled(row[:place])))
        for row in above
    )


def _made_from(grid: Grid, totals: set[int]) -> set[int]:
    """Rows that only repeat a total, or divide one by another as a margin does. A tax on one is an amount."""
    found = set()
    for (row, column), formula in (grid.formulas or {}).items() if totals else ():
        if row < min(totals) or not _COPY_OR_RATIO.fullmatch(formula.stored):
            continue
        areas = [None if mention.sheet else mention.area for mention in formula.references()]
        own = [area.top for area in areas if area and area.left == area.right == column and area.top < row]
        if len(own) == len(areas) and not totals.isdisjoint(own):
            cells = zip(grid.columns, grid.rows.get(row, ()), strict=False)
            if all(isinstance(cell, str) or (row, at) in (grid.formulas or ()) for at, cell in cells):
                found.add(row)
    return found


def _sums_its_column(grid: Grid, row: int, column: int, formula: Formula) -> bool:
    is_aggregate = _AGGREGATE.search(formula.stored)
    if not (is_aggregate or _ONLY_ADDING.fullmatch(_MEAN.sub(r"\1", formula.stored))):
        return False
    if "[" not in formula.stored and column_name(column - formula.across) not in formula.stored:
        return False  # the usual case, and far quicker to tell than by its references
    areas = []
    for reference in formula.references():
        if reference.sheet in (None, grid.name):
            area = reference.area or grid.tables.get(reference.name or "")
            areas += [area] if area else []

    def in_other_rows(area: Area) -> bool:
        return area.left <= column <= area.right and not area.top <= row <= area.bottom

    if not is_aggregate:
        return all(map(in_other_rows, areas))
    # A running balance such as SUM(C2, B3) also takes a figure from its own row.
    beside = [area for area in areas if area.top == area.bottom == row]
    return any(map(in_other_rows, areas)) and (not beside or "IF" in formula.stored.upper())


def _is_filled_down(
    formulas: Mapping[Position, Formula], summing: set[Position], row: int, column: int
) -> bool:
    """As a numbering or a forecast is, where each row builds on the one before."""

    def builds_on_the_last(number: int) -> bool:
        if (number, column) not in summing or re.match(r"SUM\(|SUBTOTAL", formulas[number, column].stored):
            return False
        areas = (reference.area for reference in formulas[number, column].references())
        return any(area and area.bottom == number - 1 for area in areas)

    return builds_on_the_last(row) and any(
        builds_on_the_last(other) and _pattern(formulas[other, column]) == _pattern(formulas[row, column])
        for other in (row - 1, row + 1)
    )


def _pattern(formula: Formula) -> str:
    return re.sub(r"\d+", "", formula.stored)


def _is_label(cell: object) -> bool:
    return isinstance(cell, str) and len(cell) <= _LONGEST_LABEL and bool(_IN_LABEL.search(cell))


@dataclass(frozen=True, slots=True)
class _Sum:
    """How a row's figures compare with the sums of the section that it ends."""

    agreeing: int
    figures: int
    rows: int


class TotalsByFigures:
    """Rows are counted by their position in the table here."""

    def __init__(self, grid: Grid, columns: Sequence[Column]) -> None:
        self._grid, self._numbers, self._rows = grid, list(grid.rows), list(grid.rows.values())
        self._figures = [column.figures() for column in columns if column.has_figures]
        self._words = [column.values for column in columns if not column.has_figures]
        self._width, self._last = len(columns), len(self._rows) - 1
        self._labels: dict[int, str] = {}
        self._profits: set[int] = set()
        for column in columns:
            if profits := set(filter(is_profit, column.texts)):
                self._profits |= {at for at, cell in enumerate(column.values) if cell in profits}
            if found := set(filter(_is_label, column.texts)):
                labelled = ((at, str(cell)) for at, cell in enumerate(column.values) if cell in found)
                self._labels = dict(labelled) | self._labels
        # In a workbook, a figure that was typed without a label is data.
        self._guesses = grid.formulas is None

    def find(self) -> set[int]:
        """The rows' numbers. What stays in doubt goes to the grid's cautions."""
        if not self._figures:
            return set()
        count = len(self._rows)
        suspects = {*self._labels, *self._unlabelled(), self._last, self._last_before_statistics()}
        found = self._confirmed(range(count), suspects)
        if self._labels.keys() - found:  # totals can also stand above their rows
            found = max(found, self._confirmed(range(count - 1, -1, -1), self._labels.keys()), key=len)
        stale = {
            at for at in self._labels.keys() - found if self._is_plainly_total(at, beside_others=bool(found))
        }
        found |= stale | self._statistics(found | stale)
        if self._last in stale and (headings := self._group_headings(found)):
            found, stale = found | headings, stale - {self._last}
        found |= self._leading_total(found)
        doubts = {
            "Totals that differ from the sum of their rows": stale,
            "Named like totals, but counted as data since they are no sum of other rows": {
                at for at in self._labels.keys() - found if self._leads(at) and self._is_named_total(at)
            },
        }
        for what, rows in doubts.items():
            if rows:
                self._grid.cautions.append(f"{what}: row {listed(self._numbers[at] for at in sorted(rows))}.")
        return {self._numbers[at] for at in found}

    def _is_statistic(self, at: int) -> bool:
        return bool(_STATISTIC.fullmatch(str(filled(self._rows[at])[0]).strip(" :*")))

    def _last_before_statistics(self) -> int:
        return next((at for at in range(self._last, 0, -1) if not self._is_statistic(at)), self._last)

    def _leading_total(self, totals: set[int]) -> set[int]:
        """Statistics often start with the whole, such as "World", and go on to its parts."""
        parts = [at for at in range(1, len(self._rows)) if at not in totals]
        if 0 in totals or len(parts) < 3:
            return set()
        agreeing = sum(
            abs(first - math.fsum(figures[at] or 0 for at in parts)) < 0.005
            for figures in self._figures
            if (first := figures[0])
        )
        if agreeing > 1 and self._guesses:
            return {0}
        if agreeing:
            self._grid.cautions.append(
                f"Row {self._numbers[0]} equals the sum of those below, and counts as data."
            )
        return set()

    def _unlabelled(self) -> list[int]:
        if not self._words:
            return []
        blank = [at for at, cell in enumerate(self._words[0]) if cell is None]
        blank = [at for at in blank if all(cells[at] is None for cells in self._words)]
        return blank if len(blank) <= len(self._rows) / 2 else []

    def _has_gaps(self, at: int) -> bool:
        return len(filled(self._rows[at])) < self._width

    def _leads(self, at: int) -> bool:
        """Whether its label is the only text in the row."""
        return sum(not is_figure(cell) for cell in filled(self._rows[at])) == 1

    def _is_named_total(self, at: int) -> bool:
        return bool(_IN_LABEL.fullmatch(self._labels[at].strip(" :*")))

    def _confirmed(self, order: range, suspects: Iterable[int]) -> set[int]:
        """Those that add up a section. One starts with the table, after a total, or at an empty row."""
        suspects, found, weak = set(suspects), set[int](), set[int]()
        if suspects == {self._last}:  # the usual case, with no loop over the rows
            whole = [math.fsum(filter(None, figures[:-1])) for figures in self._figures]
            last = self._compared(self._last, whole, [{0: 0}] * len(whole), self._last)
            return {self._last} if self._is_total(self._last, last) else set()
        running, rows, is_start = [0.0] * len(self._figures), 0, True
        starts: list[dict[int, int]] = [{} for _ in self._figures]
        for at in order:
            row = [figures[at] for figures in self._figures]
            total = self._compared(at, running, starts, rows) if at in suspects else None
            if total and self._is_total(at, total):
                is_weak = at in self._labels and not (self._has_gaps(at) or self._is_named_total(at))
                (weak if is_weak and at != self._last and not self._profits else found).add(at)
                is_start = True
                continue
            # A result such as "Gross profit" can stand between a total and the next section.
            follows_result = (before := at - 2 * order.step) in found or before in weak
            if (
                is_start
                or follows_result
                or abs(self._numbers[at] - self._numbers[at - order.step]) > 1
                or not any(row)
            ):
                for sums, sum_so_far in zip(starts, running, strict=True):
                    sums.setdefault(round(sum_so_far * 100), rows)
            running = [sum_so_far + (figure or 0) for sum_so_far, figure in zip(running, row, strict=True)]
            rows, is_start = rows + 1, at in self._profits
        # "Total Care Ltd" can match by chance once, but a report has several subtotals.
        return found | weak if len(found | weak) > 1 else found

    def _compared(self, at: int, running: list[float], starts: list[dict[int, int]], rows: int) -> _Sum:
        lengths, count = [], 0
        for figures, sum_so_far, sums in zip(self._figures, running, starts, strict=True):
            if figure := figures[at]:
                count, start = count + 1, round((sum_so_far - figure) * 100)
                # An export rounds each figure, so its total can be off in the last digit.
                is_rounded = at in self._labels and not float(figure).is_integer()
                near = (start, start - 1, start + 1) if is_rounded else (start,)
                lengths += [rows - sums[cents] for cents in near if cents in sums][:1]
        return _Sum(len(lengths), count, max(lengths, default=0))

    def _is_total(self, at: int, total: _Sum) -> bool:
        if not total.agreeing:
            return False
        if at in self._labels:  # other columns may hold averages or shares
            return total.agreeing * 3 >= total.figures
        if total.agreeing < total.figures or total.rows < 2:
            return False
        if self._guesses and (self._has_gaps(at) or total.figures > 1 or total.rows > 4):
            return True
        if (self._has_gaps(at) or total.rows > 2) and at not in self._profits:
            self._grid.cautions.append(
                f"Row {self._numbers[at]} equals the sum of those above, and counts as data."
            )
        return False

    def _is_plainly_total(self, at: int, *, beside_others: bool) -> bool:
        """Although it does not add up, as when rows were added or filtered out since."""
        if not self._leads(at):
            return False
        if not self._is_named_total(at):
            return self._has_gaps(at) and (beside_others or at == self._last)
        figures = self._figures[-1]
        is_largest = at == self._last and abs(figures[at] or 0) >= max(
            map(abs, filter(None, figures)), default=0
        )
        return self._has_gaps(at) or is_largest or self._labels[at].strip(" :*").lower() != "total"

    def _statistics(self, totals: set[int]) -> set[int]:
        """Such as an average, where only totals and their like follow it."""
        found = set()
        for at in range(self._last, 0, -1):
            if at not in totals:
                if not self._is_statistic(at):
                    break
                found.add(at)
        return found if totals else set(filter(self._has_gaps, found))

    def _group_headings(self, totals: set[int]) -> set[int]:
        """In a pivot table's layout each group's row holds the sum of the rows under it, with no label."""
        figures = self._figures[-1]
        headings, left = set(), 0.0
        for at in range(self._last):
            if at not in totals and (figure := figures[at]):
                if abs(left) < 0.005:
                    headings.add(at)
                    left = figure
                else:
                    left -= figure
        adds_up = abs(sum(figures[at] or 0 for at in headings) - (figures[self._last] or 0)) < 0.005
        return headings if adds_up and abs(left) < 0.005 else set()
