"""Says which row and cells a line of a workbook's text is.

The text is plain CSV, which programs read and redaction understands. The labels are put on afterwards.
"""

import bisect
import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter

from obsigen.content.documents.formats.sheets import column_name
from obsigen.content.documents.jobs import RowRun


def row_at(runs: Sequence[RowRun], line: int) -> tuple[RowRun, int] | None:
    """The run that holds the line, and the row's number. None for a line that is no row."""
    at = bisect.bisect(runs, line, key=attrgetter("line"))
    if at and (run := runs[at - 1]).line + run.length * run.height > line:
        return run, run.row + (line - run.line) // run.height
    return None


def labelled(runs: Sequence[RowRun], lines: Sequence[str], first: int, *, is_cut: bool) -> Iterator[str]:
    """One text for each of `lines`, which start at line `first`. It is empty where there is nothing to add.

    `is_cut` says that the first line is not whole.
    """
    done = 0
    for at, line in enumerate(lines):
        if at < done or not (found := row_at(runs, first + at)):
            yield "" if at < done else line
            continue
        run, row = found
        lead = "" if at else f"## Sheet: {run.sheet} (continued)\n"
        is_start = (first + at - run.line) % run.height == 0 and not (is_cut and not at)
        if is_start and (cells := _cells(run, lines[at : at + run.height])) is not None:
            done = at + run.height
            shown = (f"{letter}: {_on_one_line(text)}" for letter, text in cells.items())
            yield f"{lead}{row}\t{' | '.join(shown)}"
        else:
            yield f"{lead}{row} (part, as CSV)\t{line}"


def place_of(runs: Sequence[RowRun], lines: Sequence[str], line: int, holds: Callable[[str], bool]) -> str:
    """The first cell in that line's row that `holds` what was sought, or else the row, as in `Data!7:7`."""
    if not (found := row_at(runs, line)):
        return ""
    run, row = found
    start = run.line + (row - run.row) * run.height - 1
    cells = _cells(run, lines[start : start + run.height]) or {}
    letter = next((letter for letter, text in cells.items() if holds(text)), None)
    return f"{run.sheet}!{letter}{row}" if letter else f"{run.sheet}!{row}:{row}"


def _cells(run: RowRun, lines: Sequence[str]) -> dict[str, str] | None:
    """Those that are not empty. None if the row is cut short, or a redaction has taken in a separator."""
    with suppress(csv.Error, ValueError):
        (texts,) = csv.reader([f"{line}\n" for line in lines], strict=True)
        if len(texts) == run.width:
            return {column_name(number): text for number, text in enumerate(texts, run.left) if text}
    return None


def _on_one_line(text: str) -> str:
    return text.replace("|", "\\|").replace("\n", "\\n")
