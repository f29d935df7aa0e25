"""A workbook's changes by cell, and any other document's by paragraph."""

import difflib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from obsigen.content.documents.comparing.sheets import Report, cell_texts, compare_sheets, signed
from obsigen.content.documents.comparing.slides import slides_matched
from obsigen.content.documents.formats.kinds import WORKBOOKS, kind_of
from obsigen.content.documents.formats.sheets import Cell, Sheet
from obsigen.content.documents.jobs import Compare, Compared, Read, Run, Selection
from obsigen.content.documents.reading.document import read
from obsigen.content.documents.reading.layout import Notices, sentences
from obsigen.content.documents.reading.workbook import sheets_of
from obsigen.core.base.redaction import redact
from obsigen.core.base.visible import count_text, some_of

# A number such as 1,250.00 is one word, so that it is never shown half changed.
_WORDS = re.compile(r"\d+(?:[.,]\d+)*|\w+|\s+|.")
_MOST_WORDS = 3000  # matching them takes quadratic time
_LEAST_ALIKE = 0.4

_MOST_LINES = 2000
_MOST_LISTED = 500
_CSV_SHEET = "data"


def compare(job: Compare, data: bytes) -> Compared:
    versions = data[: job.old_size], data[job.old_size :]
    if job.is_csv:
        return _compare_csv(*(version.decode() for version in versions))
    if all(kind_of(job.name, version) in WORKBOOKS for version in versions if version):
        notices = Notices(), Notices()
        old, new = (
            sheets_of(kind_of(job.name, version), version, noticed) if version else []
            for version, noticed in zip(versions, notices, strict=True)
        )
        compared = _as_compared(compare_sheets(old, new))
        before, after = (noticed.remarks for noticed in notices)
        news = sentences({text: about for text, about in after.items() if before.get(text) != about})
        summary = compared.summary
        if not (old and new):
            summary = f"{count_text(len(old or new), 'sheet')} ({some_of([one.name for one in old or new])})."
        return replace(compared, notes=[news] if news else [], summary=summary)
    texts = [_paragraphs(job.name, version) for version in versions]
    texts[0], summary = slides_matched(texts[0], texts[1], versions)
    marked = list(marked_paragraphs(*texts))
    return Compared(diff=_patch(*texts), paragraphs=marked[:_MOST_LISTED], total=len(marked), summary=summary)


def _compare_csv(old: str, new: str) -> Compared:
    """With cells only where a patch would show every line as changed."""
    from obsigen.content.documents.query.loading import text_grids

    def sheet(text: str) -> Sheet:
        rows = [
            (number, {column: Cell(field, field) for column, field in enumerate(row, 1) if field})
            for number, row in text_grids(text)[0].rows.items()
        ]
        return Sheet(_CSV_SHEET, lambda: rows)

    report = compare_sheets([sheet(old)], [sheet(new)])
    summary = " ".join(report.sentences).removeprefix(f"{_CSV_SHEET}: ")
    compared = _as_compared(report) if report.is_rearranged else Compared()
    return replace(compared, summary=summary[:1].upper() + summary[1:])


def _as_compared(report: Report) -> Compared:
    diff = shortened(iter(report.lines))
    return Compared([], diff, report.cells[:_MOST_LISTED], total=report.total, summary=report.summary)


def paragraph_diff(name: str, old: bytes, new: bytes) -> str:
    before, after = _paragraphs(name, old), _paragraphs(name, new)
    return _patch(slides_matched(before, after, (old, new))[0], after)


def cell_lines(old_name: str, old: Cell, new_name: str, new: Cell) -> Iterator[str]:
    return signed(old_name, new_name, *cell_texts(old, new))


def shortened(lines: Iterator[str]) -> str:
    shown = "".join(f"{line}\n" for line in itertools.islice(lines, _MOST_LINES))
    rest = sum(1 for _ in lines)
    return shown + (f"  and {rest:,} more lines\n" if rest else "")


def marked_paragraphs(old: list[str], new: list[str]) -> Iterator[list[Run]]:
    old, new = ([text for text in version if text.strip()] for version in (old, new))
    for step, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if step != "equal":
            pairs = itertools.zip_longest(old[old_start:old_end], new[new_start:new_end], fillvalue="")
            yield from itertools.starmap(_marked, pairs)


def _marked(old: str, new: str) -> list[Run]:
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    runs: list[Run] = [("removed", old), ("added", new)]
    if max(len(before), len(after)) <= _MOST_WORDS:
        matcher = difflib.SequenceMatcher(str.isspace, before, after, autojunk=False)
        if matcher.ratio() >= _LEAST_ALIKE:  # or a few chance words would shred two unrelated sentences
            runs = []
            for step, old_start, old_end, new_start, new_end in matcher.get_opcodes():
                went, came = "".join(before[old_start:old_end]), "".join(after[new_start:new_end])
                runs += [("", came)] if step == "equal" else [("removed", went), ("added", came)]
    return [run for run in runs if run[1]]


def _paragraphs(name: str, data: bytes) -> list[str]:
    job = Read(name, Selection(ocr=False), with_links=True)
    return redact(read(job, data).parts[0].text).splitlines() if data else []


def _patch(before: list[str], after: list[str]) -> str:
    return shortened(itertools.islice(difflib.unified_diff(before, after, n=1, lineterm=""), 2, None))
