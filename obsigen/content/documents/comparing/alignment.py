"""Finds which rows and columns of a sheet's two versions are the same ones, from their contents alone."""

import bisect
import difflib
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from obsigen.content.documents.formats.sheets import Cell

Cells = Mapping[int, Mapping[int, Cell]]
"""Those that hold something, by row and then column."""
Pairs = dict[int, int]
"""The new number of each old row or column."""
_Keys = Mapping[int, tuple[str, ...]]

_MOST_COMPARED = 250_000  # pairs of rows in a stretch that has no row of its own to go by
_COMMON = 8  # a value in more rows or columns than this tells none of them apart
_ALIKE = 0.5


@dataclass
class Axis:
    """What became of a sheet's rows, or of its columns."""

    pairs: Pairs
    added: list[int]
    """By their new numbers."""
    removed: list[int]

    @cached_property
    def places(self) -> Pairs:
        """Where each would be had the order been kept. References to a sorted range stay with the place."""
        return dict(zip(sorted(self.pairs), sorted(self.pairs.values()), strict=True))

    @cached_property
    def moved(self) -> list[int]:
        """The fewest whose moves explain the new order, by their old numbers."""
        return sorted(self.pairs.keys() - _in_order(self.pairs).keys())

    @cached_property
    def is_unchanged(self) -> bool:
        return not (self.added or self.removed) and all(old == new for old, new in self.pairs.items())

    @cached_property
    def _kept(self) -> list[int]:
        return list(self.places)

    def place(self, old: int) -> int:
        """Also for one that is empty, gone or past the end: it keeps its distance from the one before it."""
        at = bisect.bisect(self._kept, old)
        return self.places[self._kept[at - 1]] + old - self._kept[at - 1] if at else old

    def span(self, old: int) -> range:
        """Where the edge of a range may lie that lay at `old`, given what came and went beside it."""
        before, after = bisect.bisect_left(self._kept, old), bisect.bisect(self._kept, old)
        low = self.places[self._kept[before - 1]] if before else 0
        high = self.places[self._kept[after]] if after < len(self._kept) else None
        if high is None:
            high = max(self.place(old), old, *self.added[-1:]) + 1
        return range(low + 1, high) if old in self.places else range(low, high + 1)


def align(old: Cells, new: Cells) -> tuple[Axis, Axis]:
    """The rows and the columns."""
    before, after = _by_column(old), _by_column(new)
    matched, steady = _matched_columns(before, after)
    columns = _completed(matched, before.keys(), after.keys())
    # A column that was rewritten would make every row look new.
    compared = steady or columns.pairs
    old_keys, new_keys = _keys(old, list(compared)), _keys(new, list(compared.values()))
    in_place = {number: number for number, key in old_keys.items() if new_keys.get(number) == key}
    choices = [in_place]
    if len(in_place) < max(len(old), len(new)):
        choices.append(_matched_rows(old_keys, new_keys))
    axes = (_completed(pairs, old.keys(), new.keys()) for pairs in choices)
    return min(axes, key=lambda rows: _cost(rows, old_keys, new_keys)), columns


def _cost(rows: Axis, old: _Keys, new: _Keys) -> float:
    """How much there is to tell, in rows. A move counts for less, since a sort is told in one sentence."""
    changed = sum(old.get(was) != new.get(now) for was, now in rows.pairs.items())
    return changed + len(rows.added) + len(rows.removed) + 0.9 * len(rows.moved)


def _by_column(cells: Cells) -> dict[int, list[str]]:
    columns = defaultdict[int, list[str]](list)
    for row in cells.values():
        for number, cell in row.items():
            columns[number].append(cell.exact or "=")
    return columns


def _matched_columns(old: Mapping[int, list[str]], new: Mapping[int, list[str]]) -> tuple[Pairs, Pairs]:
    """By their first cell and the values that they share. Also those of them that kept most values."""
    before, after = ({number: set(values) for number, values in side.items()} for side in (old, new))
    holders = defaultdict[str, list[int]](list)
    for number, values in after.items():
        for value in values:
            holders[value].append(number)
    scored = []
    for was, values in before.items():
        rare = (found for value in values if len(found := holders.get(value, ())) <= _COMMON)
        for now in {*itertools.chain.from_iterable(rare), *({was} & after.keys())}:
            shared = len(values & after[now])
            overlap = shared / min(len(values), len(after[now]))
            is_titled_alike = old[was][0] == new[now][0]
            if is_titled_alike or overlap >= _ALIKE:
                likeness = is_titled_alike + shared / len(values | after[now])
                scored.append((-likeness, abs(was - now), was, now))
    pairs = best_first((was, now) for *_, was, now in sorted(scored))
    steady = {
        was: now
        for was, now in pairs.items()
        if len(before[was] & after[now]) > _ALIKE * min(len(before[was]), len(after[now]))
    }
    return pairs, steady


def best_first(candidates: Iterable[tuple[int, int]]) -> Pairs:
    pairs, taken = Pairs(), set[int]()
    for was, now in candidates:
        if was not in pairs and now not in taken:
            pairs[was] = now
            taken.add(now)
    return pairs


def _keys(cells: Cells, columns: Sequence[int]) -> _Keys:
    """What was typed in each row. A formula's text and value change with its place, so they don't count."""
    empty = Cell()
    return {
        number: tuple(["=" if (cell := row.get(at, empty)).formula else cell.exact for at in columns])
        for number, row in cells.items()
    }


def _matched_rows(old: _Keys, new: _Keys) -> Pairs:
    """Equal rows in their order, then equal rows anywhere, and then rows that are mostly equal."""
    pairs = _equal_in_order(old, new)
    taken, waiting = set(pairs.values()), defaultdict[Hashable, deque[int]](deque)
    for number, key in new.items():
        if number not in taken:
            waiting[key].append(number)
    for number, key in old.items():
        if number not in pairs and waiting.get(key):
            pairs[number] = waiting[key].popleft()
    holders = defaultdict[tuple[int, str], list[int]](list)
    for number in itertools.chain.from_iterable(waiting.values()):
        for entry in enumerate(new[number]):
            holders[entry].append(number)
    scored = []
    for was in old.keys() - pairs.keys():
        typed = [entry for entry in enumerate(old[was]) if entry[1] not in ("", "=")]
        rare = (found for entry in typed if len(found := holders.get(entry, ())) <= _COMMON)
        for now in set(itertools.chain.from_iterable(rare)):
            equal = [place for place, value in typed if new[now][place] == value]
            # The first column mostly names the row, so half will do with that one.
            if len(equal) + (typed[0][0] in equal) > _ALIKE * len(typed):
                scored.append((-len(equal), abs(was - now), was, now))
    return pairs | best_first((was, now) for *_, was, now in sorted(scored))


def _equal_in_order(old: _Keys, new: _Keys) -> Pairs:
    """As in patience diff: rows that occur once are anchors, and what lies between them is compared."""
    counts = Counter(old.values()), Counter(new.values())
    single = {key: number for number, key in new.items() if counts[0][key] == counts[1][key] == 1}
    anchors = _in_order({number: single[key] for number, key in old.items() if key in single})
    pairs, old_numbers, new_numbers = dict(anchors), list(old), list(new)
    ends = [
        (bisect.bisect_left(old_numbers, a), bisect.bisect_left(new_numbers, b)) for a, b in anchors.items()
    ]
    for (a, b), (c, d) in itertools.pairwise([(-1, -1), *ends, (len(old), len(new))]):
        if c - a > 1 and d - b > 1:
            pairs |= _equal_in_stretch(old, new, deque(old_numbers[a + 1 : c]), deque(new_numbers[b + 1 : d]))
    return pairs


def _equal_in_stretch(old: _Keys, new: _Keys, before: deque[int], after: deque[int]) -> Pairs:
    pairs = Pairs()
    for end, take in ((0, deque.popleft), (-1, deque.pop)):
        while before and after and old[before[end]] == new[after[end]]:
            was = take(before)
            pairs[was] = take(after)
    if 0 < len(before) * len(after) <= _MOST_COMPARED:
        keys = [old[number] for number in before], [new[number] for number in after]
        for a, b, size in difflib.SequenceMatcher(None, *keys, autojunk=False).get_matching_blocks():
            pairs |= {before[a + step]: after[b + step] for step in range(size)}
    return pairs


def _in_order(pairs: Pairs) -> Pairs:
    """The most pairs that keep their order: a longest increasing subsequence."""
    tails, ends, previous = list[int](), list[int](), dict[int, int | None]()
    for was, now in sorted(pairs.items()):
        at = bisect.bisect(tails, now)
        previous[was] = ends[at - 1] if at else None
        tails[at : at + 1], ends[at : at + 1] = [now], [was]
    kept, last = [], ends[-1] if ends else None
    while last is not None:
        kept.append(last)
        last = previous[last]
    return {was: pairs[was] for was in reversed(kept)}


def _completed(pairs: Pairs, old_filled: Iterable[int], new_filled: Iterable[int]) -> Axis:
    """Between two that are known, the others pair off by place. What is left over came or went."""
    old, new, taken = set(old_filled), set(new_filled), set(pairs.values())
    axis, anchors = Axis(dict(pairs), [], []), _in_order(pairs)
    if len(anchors) < len(pairs):  # after a sort, neighbours say nothing, and empty rows sink
        stayed = (old - pairs.keys()) & (new - taken)
        axis.pairs |= {number: number for number in stayed}
        axis.added, axis.removed = sorted(new - taken - stayed), sorted(old - pairs.keys() - stayed)
        return axis
    end = max(old, default=0) + 1, max(new, default=0) + 1
    for (a, b), (c, d) in itertools.pairwise([(0, 0), *anchors.items(), end]):
        if c - a == d - b == 1:
            continue
        before, after, is_tail = list(range(a + 1, c)), list(range(b + 1, d)), (c, d) == end
        while before and after and before[-1] not in old and after[-1] not in new:
            was = before.pop()
            axis.pairs[was] = after.pop()
        axis.pairs |= zip(before, after, strict=False)
        axis.removed += [number for number in before[len(after) :] if number in old or not is_tail]
        axis.added += [number for number in after[len(before) :] if number in new or not is_tail]
    return axis
