"""Puts in words what became of a sheet's rows and columns: a sort, an insertion, a deletion."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from obsigen.content.documents.comparing.alignment import Axis, Cells
from obsigen.content.documents.formats.sheets import Cell, column_name
from obsigen.core.base.visible import count_text, some_of

_HEADER_SEARCHED = 10
_TITLE_CHARS = 40
_SURELY_SORTED = 8  # fewer rows are in some column's order by chance


def titles_of(cells: Cells) -> dict[int, str]:
    """By column, from the first row that is about as full as any near the top."""
    top = list(itertools.islice(cells.values(), _HEADER_SEARCHED))
    fullest = max(map(len, top), default=0)
    header = next((row for row in top if len(row) * 4 >= fullest * 3), {})
    return {number: " ".join(cell.shown.split()) for number, cell in header.items() if _rank(cell)[0] == 1}


def phrases(old: Cells, new: Cells, rows: Axis, columns: Axis) -> Iterator[str]:
    if rows.moved:
        yield _sort(new, rows) or f"{count_text(len(rows.moved), 'row')} moved"
    if rows.removed:
        yield f"{_rows(rows.removed)} deleted"
    last = max((now for now in rows.pairs.values() if now in new), default=0)
    if inserted := [number for number in rows.added if number < last]:
        yield f"{_rows(inserted)} inserted"
    if appended := rows.added[len(inserted) :]:
        yield f"{_rows(appended)} appended"
    last = max(columns.pairs.values(), default=0)
    for numbers, cells, verb in (
        (columns.moved, old, "moved"),
        (columns.removed, old, "deleted"),
        ([number for number in columns.added if number < last], new, "inserted"),
        ([number for number in columns.added if number > last], new, "added"),
    ):
        if numbers:
            titles = titles_of(cells)
            named = [
                column_name(at) + (f" ({titles[at][:_TITLE_CHARS]})" if at in titles else "")
                for at in numbers
            ]
            yield f"{'column' if len(numbers) == 1 else 'columns'} {some_of(named)} {verb}"


def _rows(numbers: Sequence[int]) -> str:
    runs = [
        [at for _, at in run] for _, run in itertools.groupby(enumerate(numbers), lambda at: at[1] - at[0])
    ]
    spans = [str(run[0]) if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs]
    return f"row {spans[0]}" if len(numbers) == 1 else f"{len(numbers):,} rows ({some_of(spans)})"


def _sort(new: Cells, rows: Axis) -> str | None:
    """The column whose order reaches furthest around the rows that moved, if there is one."""
    kept = sorted(now for now in rows.pairs.values() if now in new)
    displaced = {now for was, now in rows.pairs.items() if now != rows.places[was]}
    inside = [at for at, number in enumerate(kept) if number in displaced]
    if not inside:
        return None
    found = []
    for column in sorted({column for at in inside[:_HEADER_SEARCHED] for column in new[kept[at]]}):
        ranks = [_rank(new[number].get(column, Cell())) for number in kept]
        for is_descending in (False, True):
            if reach := _reach(ranks, inside[0], inside[-1], _follows(is_descending=is_descending)):
                found.append((-reach, -len(set(ranks)), column, is_descending))
    if not found or -min(found)[0] < min(max(_SURELY_SORTED, len(kept) / 2), len(kept) - 2):
        return f"{len(displaced):,} rows reordered" if len(rows.moved) >= _SURELY_SORTED else None
    *_, column, is_descending = min(found)  # a column with few values is in order by chance
    title = titles_of(new).get(column, "")[:_TITLE_CHARS] or f"column {column_name(column)}"
    return f"sorted by {title}, {'descending' if is_descending else 'ascending'}"


_Rank = tuple[int, float, str]


def _rank(cell: Cell) -> _Rank:
    """Numbers, then text, then nothing. A date's exact form sorts as text."""
    with suppress(ValueError):
        return 0, float(cell.exact), ""
    return 1 if cell.exact else 2, 0, cell.exact.casefold()


def _follows(*, is_descending: bool) -> Callable[[_Rank, _Rank], bool]:
    """Empty cells come last in either direction."""
    if is_descending:
        return lambda first, second: second[0] == 2 or (first[0] != 2 and first >= second)
    return lambda first, second: first <= second


def _reach(ranks: Sequence[_Rank], first: int, last: int, follows: Callable[[_Rank, _Rank], bool]) -> int:
    """The length of the ordered stretch that holds these places, or 0."""
    if ranks[first] == ranks[last] or not all(map(follows, ranks[first:last], ranks[first + 1 : last + 1])):
        return 0
    while first and follows(ranks[first - 1], ranks[first]):
        first -= 1
    while last + 1 < len(ranks) and follows(ranks[last], ranks[last + 1]):
        last += 1
    return last - first + 1
