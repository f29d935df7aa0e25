"""A workbook by cell, and a document by paragraph."""

import pytest

from obsigen.content.documents import jobs
from obsigen.content.documents.worker import perform
from tests.content.documents.making import letter, paragraph, revised, run, table, workbook

ROWS = [["Part", "Cost"], ["Bolt", 1], ["Nut", 2]]


def diff(old, new):
    return perform(jobs.Compare("a", len(old)), old + new)[0].diff


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ([ROWS[0], ["Bolt", 3], ROWS[2]], "@@\n-B2: 1\n+B2: 3\n"),
        ([ROWS[0], ["Pin", 9], *ROWS[1:]], "(row 2 inserted) @@\n+A2: Pin\n+B2: 9\n"),
        ([ROWS[0], ROWS[2]], "(row 2 deleted) @@\n-A2: Bolt\n-B2: 1\n"),
        ([*ROWS[:2], [], ROWS[2]], "(row 3 inserted) @@\n"),
    ],
)
def test_a_workbook_by_cell(rows, lines):
    assert diff(table(ROWS), table(rows)) == "@@ Sheet: Data " + lines


def test_a_change_that_the_format_rounds_away_and_a_new_file():
    old, new = (
        workbook(
            lambda book, sheet, value=value: sheet.write(0, 0, value, book.add_format({"num_format": "0"}))
        )
        for value in (1.1, 1.2)
    )
    assert diff(old, new).endswith("-A1: 1.1\n+A1: 1.2\n")
    assert diff(b"", new) == "@@ Sheet: Data (new) @@\n+A1: 1\n"


def test_a_document_by_paragraph():
    old, new = (
        letter("".join(paragraph(run(text)) for text in ("a", "b", middle, "d", "e"))) for middle in "cx"
    )
    assert diff(old, new) == "@@ -2,3 +2,3 @@\n b\n-c\n+x\n d\n"


AGENDA = {"after_slide": 1, "markdown": "# Agenda\n- Results"}
DATED = {"old": "Costs", "new": "Expenses in 2027"}


@pytest.mark.parametrize(
    ("edits", "summary"),
    [
        ([DATED, {"delete_slide": 1}], "1 slide deleted (formerly 1); 1 slide changed (1)"),
        ([DATED, AGENDA], "1 slide added (2); 1 slide changed (3)"),
        ([{"delete_slide": 3}, AGENDA], "1 slide added (2); 1 slide deleted (formerly 3)"),
        (
            [DATED, {"delete_slide": 3}, AGENDA],
            "1 slide added (2); 1 slide deleted (formerly 3); 1 slide changed (3)",
        ),
    ],
)
def test_a_changed_slide_is_told_from_one_that_came_or_went_beside_it(edits, summary):
    old = perform(jobs.MakeReport("pptx", "# Sales\n\n# Costs\n\n# Plans\n\n# Thanks"), b"")[1]
    assert perform(jobs.Compare("a", len(old)), old + revised(old, *edits)[1])[0].summary == summary
