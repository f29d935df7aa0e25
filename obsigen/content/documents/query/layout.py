"""Finds the table in a grid as people lay one out: its header, and the rows that are not data."""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.sheets import Area, Position
from obsigen.content.documents.jobs import listed
from obsigen.content.documents.query.columns import is_date, is_figure, is_nothing

Cells = list[Any]
"""An empty cell is ""."""

FILE_ROWS = 10_000_000
"""How far apart the rowids of stacked files start."""

_TOP_ROWS = 50
_PREAMBLE_ROWS = 15
_HEADER_ROWS = 4
_MOST_NOTES = 6
_YEAR = re.compile(r"(?:19|20)\d\d")
_THOUSANDS = re.compile(r"[$€£]? ?['\u2019]?000s?")
# Words that head a column, and are hardly ever a value in one.
_HEADING = re.compile(
    r"(?i)(?:account|amount|balance|category|code|cost|customer|date|department|description|hours|item|line"
    r"|name|no\.|number|price|product|qty|quantity|rate|region|sales|total|value)s?"
)

_LAST_ROW_OF_GROUP_HEADINGS = 12


@dataclass
class Grid:
    """The cells of one sheet or CSV file, before anything is made of them."""

    name: str
    rows: dict[int, Cells]
    """Those that hold anything, by number."""
    columns: Sequence[int]
    """The number of the column that each place in a row stands for. Empty columns may be missing."""
    remarks: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    """What bears on every result, such as rows that were left out. A reply starts with these."""
    delimiter: str | None = None
    is_typed: bool = False
    """Whether the file tells text from numbers, as a workbook does."""
    formulas: Mapping[Position, Formula] | None = None
    """By row and column. None where the format's formulas are not read."""
    tables: Mapping[str, Area] = field(default_factory=dict)
    """The Excel tables on the sheet, by name in capitals, without their totals rows."""
    totals: Sequence[int] = ()
    """The totals rows of those tables."""
    has_header: bool | None = None
    """Where the file says whether its first row is the header."""
    first_rowid: int = 0
    """What is added to a row's number, where files are stacked."""


def numbered(rows: Sequence[Cells], first: int = 1) -> dict[int, Cells]:
    return {number: row for number, row in enumerate(rows, first) if is_filled(row)}


def columns_of(rows: Sequence[Cells], first: int = 1) -> range:
    return range(first, first + max(map(len, rows), default=0))


def is_filled(row: Sequence[object]) -> bool:
    for cell in row:  # noqa: SIM110 (twice as quick as `any`, on every row of a sheet)
        if not isinstance(cell, str) or cell.strip():
            return True
    return False


def filled(row: Sequence[object]) -> Cells:
    return [cell for cell in row if not isinstance(cell, str) or cell.strip()]


def title_of(cell: object) -> str:
    return " ".join((f"{cell:.15g}" if isinstance(cell, float) else str(cell)).replace("\0", "").split())


def unmerge(grid: Grid, areas: Sequence[Area]) -> None:
    """A file holds a merged cell's value only in its top left. Spreads it as a person would read it."""
    rows, numbers = grid.rows, list(grid.rows)
    areas = sorted(area for area in areas if area.top in rows and area.left in grid.columns)
    headings = [area for area in areas if _is_group_heading(grid, area)]
    told: dict[str, list[Area]] = {}
    for area in areas:
        places = _places(grid, area)
        value = rows[area.top][places.start]
        if area in headings:
            below = rows[area.top + 1]
            below[places] = [f"{value} {title}" for title in below[places]]
            rows[area.top][places.start] = ""
            told.setdefault("Merged headings are put before those under them", []).append(area)
        elif area.bottom == area.top or value == "":
            continue
        elif isinstance(value, int | float) and places.start:  # repeating an amount would multiply its sum
            told.setdefault("A merged number stands only in its first row", []).append(area)
        else:
            for number in numbers[bisect.bisect(numbers, area.top) : bisect.bisect(numbers, area.bottom)]:
                rows[number][places.start] = value
            if any((heading.top, heading.bottom + 1) == (area.top, area.bottom) for heading in headings):
                rows[area.top][places.start] = ""
            else:
                told.setdefault("A merged label is repeated in each of its rows", []).append(area)
    for heading in headings:
        if not is_filled(rows.get(heading.top, ())):
            rows.pop(heading.top, None)
    grid.remarks += [f"{what}: {listed(where)}." for what, where in told.items()]


def take_header(grid: Grid) -> tuple[Cells, str]:
    """The header, and where it is in words. It goes from the grid, with the rows above it."""
    rows = grid.rows
    if not rows:
        return [], ""
    first = next(iter(rows)) if grid.has_header is not None else _first_row(rows)
    upper = rows.pop(first - 1) if grid.has_header is None and _starts_above(rows, first) else None
    if titles := list(itertools.takewhile(lambda number: number < first, rows)):
        grid.cautions.append(f"Rows above the table are left out: {listed(titles)}.")
        for number in titles:
            del rows[number]
    if upper:
        _drop_repeats(grid, [upper, own := rows.pop(first)])
        header = _stacked(upper, [own], spreads=_has_repeats(own))
        if _has_repeats(own):  # a heading that is clear alone keeps its name
            header = [
                short if short != "" and own.count(short) == 1 else long
                for short, long in zip(own, header, strict=False)
            ]
        return header, f"The header is rows {first - 1} to {first}."
    if not (_is_header(rows, first) if grid.has_header is None else grid.has_header):
        return [], f"No header was found, so columns are named by letter; the data starts in row {first}."
    if grid.has_header is None and (lower := _lower_headings(rows, first)):
        _drop_repeats(grid, lines := [rows.pop(number) for number in (first, *lower)])
        header = _stacked(lines[0], lines[1:], spreads=True)
        grid.cautions.append(f"The header is rows {first} to {lower[-1]}.")
        return header, ""
    if grid.has_header is None and (last := _late_headings(rows, first)):
        _leave_out(grid, "Figures inside the header", [n for n in range(first + 1, last) if n in rows])
        pairs = itertools.zip_longest(rows.pop(first), rows.pop(last), fillvalue="")
        return [title_of(late) or early for early, late in pairs], f"The header is rows {first} and {last}."
    if grid.has_header is None and _is_units(rows.get(first + 1, ()), rows.get(first + 2, ())):
        grid.cautions.append(
            f"Row {first + 1} is left out as a second header: {listed(filled(rows.pop(first + 1)))}."
        )
    _drop_repeats(grid, [header := rows.pop(first)])
    return header, f"The header is row {first}."


def drop_notes(grid: Grid, header: Cells) -> None:
    rows, notes = grid.rows, list[int]()
    for number in itertools.islice(reversed(rows), _MOST_NOTES):
        cells = filled(rows[number])
        if len(filled(header)) < 2 or len(cells) > 1 or is_figure(cells[0]):
            break
        notes.insert(0, number)
    while notes and notes[0] - 1 in rows:  # notes stand apart from the table
        del notes[0]
    if len(notes) < len(rows):
        _leave_out(grid, "Notes under the table", notes)


def note_second_table(grid: Grid) -> None:
    """It shows by words in the columns of figures, soon after an empty row."""
    last: Cells = []
    for number, row in grid.rows.items():
        is_apart = number - 1 not in grid.rows or number - 2 not in grid.rows
        if is_apart and _is_words(row) and _words_over_figures(row, last) > 1:
            start = number - (len(filled(grid.rows.get(number - 1, []))) == 1)  # with its title
            base = grid.first_rowid
            test = f"NOT BETWEEN {base + start} AND {base + FILE_ROWS}" if base else f"< {start}"
            grid.cautions.append(
                f"Row {number} seems to head another table, whose rows count as data too. "
                f"For the first alone, use WHERE rowid {test}."
            )
            return
        if any(map(is_figure, filled(row))):
            last = row


def _has_repeats(row: Cells) -> bool:
    return len(set(filled(row))) < len(filled(row))


def _starts_above(rows: dict[int, Cells], first: int) -> bool:
    """Whether the row over the header holds the first words of its headings, and is no title."""
    upper, header = rows.get(first - 1, []), rows[first]
    places = [place for place, cell in enumerate(upper) if is_filled([cell])]
    if len(places) < 2 or not (_is_words(upper) and _labels_figures(rows, first)):
        return False
    alone = sum(not is_filled(header[place : place + 1]) for place in places)
    if any(":" in str(upper[place]) for place in places) or alone > _has_repeats(header):
        return False
    return _has_repeats(header) or is_filled(header[: places[0]])


def _lower_headings(rows: dict[int, Cells], first: int) -> list[int]:
    """The rows that go on with the header, by having headings where the rows below have figures."""
    lower = list(
        itertools.takewhile(
            lambda number: number in rows and _may_be_headings(rows[number]),
            range(first + 1, first + _HEADER_ROWS),
        )
    )
    if not lower:
        return []
    second, below = rows[first + 1], list(itertools.islice(rows.values(), len(lower) + 1, len(lower) + 6))
    figured = [
        place
        for place, cell in enumerate(second)
        if _may_head(cell)
        and (under := [row[place] for row in below if place < len(row) and not is_nothing(row[place])])
        and all(map(is_figure, under))
        and not (is_figure(cell) and any(_is_period(other) for other in under[:1]))
    ]
    # A row with nothing over the figures is a section's title, or data.
    lower = list(
        itertools.takewhile(
            lambda n: any(_may_head(cell) for at in figured for cell in rows[n][at : at + 1]), lower
        )
    )
    words = {tuple(cell for n in lower for cell in rows[n][at : at + 1]) for at in figured}
    is_needed = _has_repeats(rows[first]) or not all(is_filled(rows[first][at : at + 1]) for at in figured)
    if len(lower) == 1 and not is_needed and _is_units(second, rows.get(first + 2, ())):
        return []
    is_plain = any(is_figure(second[at]) or _HEADING.fullmatch(second[at].strip()) for at in figured)
    recurs = any(
        cell in row[at : at + 1] for at, cell in enumerate(second) if _may_head(cell) for row in below
    )
    return lower if is_plain or (len(words) > 1 and (is_needed or not recurs)) else []


def _late_headings(rows: dict[int, Cells], first: int) -> int | None:
    """The row that heads the columns of names, below a row of figures such as "Points possible"."""
    for number in range(first + 1, first + _HEADER_ROWS):
        if is_filled((row := rows.get(number, []))[:1]):
            words = filled(row)
            fills_gaps = len(words) > 1 and not is_filled(rows[first][1 : len(words)])
            are_headings = all(_HEADING.fullmatch(title_of(word).rpartition(" ")[2]) for word in words)
            return number if number > first + 1 and fills_gaps and are_headings else None
    return None


def _words_over_figures(row: Cells, data: Cells) -> int:
    pairs = ((cell, other) for cell, other in zip(row, data, strict=False) if is_filled([cell]))
    return sum(_may_head(cell) and not is_figure(cell) and is_figure(other) for cell, other in pairs)


def _may_head(cell: object) -> bool:
    return (
        not is_nothing(cell)
        and not str(cell).startswith("#")
        and str(cell).strip().upper() not in ("TBC", "TBD")
    )


def _is_period(cell: object) -> bool:
    return is_date(cell) or bool(_YEAR.fullmatch(title_of(cell)))


def _may_be_headings(row: Cells) -> bool:
    """Words, or periods that lie close together with no label to make them a row of data."""
    figures = [cell for cell in filled(row) if is_figure(cell) and not _THOUSANDS.fullmatch(str(cell))]
    if not figures:
        return True
    years = [int(title_of(cell)) for cell in figures if _YEAR.fullmatch(title_of(cell))]
    is_unlabelled = not is_filled(row[:1]) or bool(_HEADING.fullmatch(title_of(row[0])))
    are_close = not years or max(years) - min(years) <= len(years)
    return len(figures) > 1 and all(map(_is_period, figures)) and is_unlabelled and are_close


def _stacked(top: Cells, lower: list[Cells], *, spreads: bool) -> Cells:
    """With `spreads`, a heading also stands for the columns after it that have only a lower one."""
    header, group = [], ""
    for upper, *rest in itertools.zip_longest(top, *lower, fillvalue=""):
        group = title_of(upper) or (group if spreads and is_filled(rest) else "")
        header.append(" ".join(dict.fromkeys(map(title_of, filled([group, *rest])))))
    return header


def _first_row(rows: dict[int, Cells]) -> int:
    """Where the table starts, below any titles and lines such as "Customer, ACME"."""
    widths = {number: len(filled(row)) for number, row in itertools.islice(rows.items(), _TOP_ROWS)}
    counts = Counter(widths.values())
    usual = max(counts, key=lambda width: (width > 1, counts[width], width))
    numbers = list(widths)
    first = next(number for number in numbers if widths[number] >= min(usual, 2))
    for number in numbers[numbers.index(first) + 1 :][:_PREAMBLE_ROWS]:
        widest_above = max(widths[above] for above in numbers if above < number)
        are_words = all(_is_words(rows[above]) for above in numbers if first <= above < number)
        if widths[number] >= 2 * widest_above and are_words and _is_mixed_header(rows, number):
            return number
        if widths[number] < usual or not _is_words(rows[number]):
            continue
        is_apart, is_labelling = number - 1 not in rows, _labels_figures(rows, number)
        ends_in_colon = str(filled(rows[first])[0]).rstrip().endswith(":")
        if widths[number] > widest_above:
            is_far_wider = widths[number] >= 2 * widest_above
            starts = (
                is_apart
                or ends_in_colon
                or is_far_wider
                or (is_labelling and not _labels_figures(rows, first))
            )
        else:
            starts = is_apart and is_labelling and (ends_in_colon or not _labels_figures(rows, first))
        block = [rows[above] for above in numbers if first <= above < number]
        if starts or (is_labelling and _is_letterhead(block, rows[number], is_apart=is_apart)):
            return number
    above = [number for number in numbers if number < first]
    figured = [number for number in numbers if widths[number] > 1 and is_figure(filled(rows[number])[-1])]
    if first in figured and not _is_header(rows, first):
        # A statement's header can be one cell over the figures, with a section's title under it.
        for number in reversed(above[-3:]):
            if _heads_only_figures(rows[number], rows[first]):
                return number
    is_apart = first - 1 not in rows
    are_titles = len(figured) > 1 and sum(is_figure(filled(rows[number])[0]) for number in above) * 2 < len(
        above
    )
    if usual == 2 and len(above) > 1 and not are_titles and not is_apart and not _labels_figures(rows, first):
        return above[0]  # one column, whose later rows have a second
    return first


def _is_mixed_header(rows: dict[int, Cells], number: int) -> bool:
    """Words among dates or weights, where the next rows have amounts under most of them."""
    row, below = rows[number], [rows.get(number + down, []) for down in (1, 2)]
    if not any(map(is_figure, filled(row))):
        return False

    def headings(data: Cells) -> int:
        pairs = zip(row, data, strict=False)
        dates = sum(is_date(cell) and is_figure(under) and not is_date(under) for cell, under in pairs)
        return dates + _words_over_figures(row, data)

    return min(map(headings, below)) >= max(3, len(filled(row)) / 3)


def _is_letterhead(block: list[Cells], header: Cells, *, is_apart: bool) -> bool:
    """Lines such as "Printed:, 1 March", or a block with too few figures to be a table of its own."""
    if set(filled(block[0])) & set(filled(header)):
        return False
    if is_apart and sum(any(map(is_figure, filled(row))) for row in block) == 1 and len(block) > 1:
        above, own = (sum(bool(_HEADING.fullmatch(title_of(c))) for c in row) for row in (block[0], header))
        return own > above
    colons = [[str(cell).rstrip().endswith(":") for cell in filled(row)] for row in (*block, header)]
    return all(any(row) and not row[-1] for row in colons[:-1]) and not any(colons[-1])


def _heads_only_figures(row: Cells, data: Cells) -> bool:
    places = [place for place, cell in enumerate(row) if is_filled([cell])]
    under = filled([data[place] for place in places if place < len(data)])
    return is_filled(data[: places[0]]) and len(under) == len(places) and all(map(is_figure, under))


def _is_words(row: Cells) -> bool:
    """Years or dates side by side are headings too."""
    figures = [cell for cell in filled(row) if is_figure(cell)]
    periods = [cell for cell in figures if re.fullmatch(r"(?:19|20)\d\d(?:-\d\d-\d\d)?", title_of(cell))]
    return not figures or (len(figures) > 1 and periods == figures and len(set(periods)) > 1)


def _labels_figures(rows: dict[int, Cells], number: int) -> bool:
    """Whether the row is words, and one of them stands over a figure."""
    pairs = zip(rows[number], rows.get(number + 1) or rows.get(number + 2, []), strict=False)
    return _is_words(rows[number]) and any(is_filled([cell]) and is_figure(under) for cell, under in pairs)


def _is_header(rows: dict[int, Cells], number: int) -> bool:
    if _is_words(row := rows[number]) or _is_mixed_header(rows, number):
        return True
    # A row with figures is data, unless it also has a word where the rows below have figures.
    below = list(itertools.islice((cells for other, cells in rows.items() if other > number), 5))
    is_unlabelled = not is_filled(row[:1]) or _HEADING.fullmatch(title_of(row[0]))
    is_one_period = sum(map(is_figure, filled(row))) == 1
    for place, cell in enumerate(row):
        under = filled([other[place] for other in below if place < len(other)])
        may_head = is_one_period and _is_period(cell) and (is_unlabelled or is_date(cell))
        if may_head and place and under and all(is_figure(c) and not _is_period(c) for c in under[:1]):
            return True  # as in "Account, 2026"
        if is_filled([cell]) and not is_figure(cell) and under and all(map(is_figure, under)):
            return True
    return not below and sum(map(is_figure, filled(row))) * 2 < len(filled(row))


def _is_units(row: Sequence[object], below: Sequence[object]) -> bool:
    """Words that stand only over figures."""
    pairs = [(cell, under) for cell, under in zip(row, below, strict=False) if is_filled([cell])]
    return (
        bool(pairs)
        and all(
            not is_figure(cell) and is_figure(under) and not str(cell).startswith("#")
            for cell, under in pairs
        )
        and len(filled(below)) > 1
    )


def _drop_repeats(grid: Grid, header: list[Cells]) -> None:
    """A printed report has the header's rows again on each page."""
    rows, repeats = grid.rows, set[int]()
    for line in header:
        if len(titles := list(map(title_of, filled(line)))) > 1:
            place = line.index(first := filled(line)[0])
            spellings = ([first], [titles[0]])
            suspects = (number for number, row in rows.items() if row[place : place + 1] in spellings)
            repeats |= {number for number in suspects if list(map(title_of, filled(rows[number]))) == titles}
    _leave_out(grid, "Repeats of the header", sorted(repeats))


def _leave_out(grid: Grid, what: str, numbers: list[int]) -> None:
    if numbers:
        grid.cautions.append(f"{what} are left out: row {listed(numbers)}.")
    for number in numbers:
        del grid.rows[number]


def _places(grid: Grid, area: Area) -> slice:
    return slice(bisect.bisect_left(grid.columns, area.left), bisect.bisect(grid.columns, area.right))


def _is_group_heading(grid: Grid, area: Area) -> bool:
    """Such as Q1 over Plan and Actual. A title is alone in its row."""
    if not area.top == area.bottom <= _LAST_ROW_OF_GROUP_HEADINGS or area.left == area.right:
        return False
    places, none = _places(grid, area), Cells()
    own, below, further = (grid.rows.get(area.top + down, none) for down in range(3))
    is_words = below and all(
        cell != "" and not is_figure(cell) for cell in (own[places.start], *below[places])
    )
    return len(filled(own)) > 1 and bool(is_words) and any(map(is_figure, further[places]))
