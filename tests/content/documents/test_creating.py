"""New workbooks and reports."""

import io

import openpyxl
import pptx
import pytest

from obsigen.content.documents import jobs
from obsigen.content.documents.jobs import NewCell, NewChart, NewSheet
from tests.content.documents.making import encoded, parts, perform, read, scan

REPORT = """# Review

## Causes
**Łódź** had <b>most</b>, ~~not~~ all.

3. Third
4. Fourth

| Cause | Count |
|---|---|
{rows}
![The crack](S/my photo.png)
"""


def make(rows, **more):
    cells = [[cell if isinstance(cell, NewCell) else NewCell(cell) for cell in row] for row in rows]
    return perform(jobs.MakeWorkbook([NewSheet("Sum", cells, **more)]), b"")


@pytest.mark.slow
def test_a_workbook_with_formats_formulas_and_a_chart():
    rows = [["Cause", "Day", "Cost"], ["=1+1", "2026-03-05", 1200], ["http://a.example", "007", 0.5]]
    total = ["Total", None, NewCell(formula="=SUM(C2:C3)", bold=True)]
    written, data = make([*rows, total], formats=[None, None, "#,##0.00"], chart=NewChart("pie", "Costs"))
    part = read(data)
    assert part.text.endswith('=1+1,2026-03-05,"1,200.00"\nhttp://a.example,007,0.50\nTotal,,"1,200.50"\n')
    assert 'pie chart "Costs" of Sum!$C$2:$C$3' in part.remark and not written.notes
    sheet = openpyxl.load_workbook(io.BytesIO(data)).active
    assert [sheet[name].data_type for name in ("A2", "B2", "B3", "C4")] == ["s", "d", "s", "f"]
    assert not sheet["A3"].hyperlink and b"<c:v>1200</c:v>" in parts(data)["xl/charts/chart1.xml"]


@pytest.mark.slow
def test_a_formula_that_is_not_computed_has_no_value():
    written, data = make([[NewCell(formula="=RAND()"), NewCell(formula="=1-1")]])
    assert read(data).text == "## Sheet: Sum\n=RAND(),0\n" and "Sum!A1" in written.notes[0]


def test_a_chart_of_nothing_is_refused():
    with pytest.raises(jobs.Fault, match="other headers are: Cost"):
        make([["Part", "Cost"], ["a", 1]], chart=NewChart(series=["Price"]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["docx", "pptx", "pdf"])
def test_a_report_with_a_long_table_and_a_picture(kind):
    markdown = REPORT.format(rows="".join(f"| cause{number} | {number} |\n" for number in range(60)))
    assert perform(jobs.ListPictures(markdown), b"")[0].paths == ["S/my photo.png"]
    part = read(perform(jobs.MakeReport(kind, markdown, {"S/my photo.png": encoded(scan(""))}), b"")[1])
    assert "Łódź had <b>most</b>" in part.text and "4. Fourth" in " ".join(part.text.split())
    assert all(f"cause{number} " in part.text for number in range(60))
    assert "pictures" in part.remark.lower()
    assert part.text.count("Count") > 1 or kind == "docx"  # the header is repeated on each page


def test_a_pictures_path_may_have_spaces_and_brackets():
    markdown = "![a](S/Q3 [final]/photo (2).png) and ![b](S/b.png)"
    assert perform(jobs.ListPictures(markdown), b"")[0].paths == ["S/Q3 [final]/photo (2).png", "S/b.png"]


def test_a_break_in_a_cell_and_a_short_note_are_kept():
    markdown = "| a |\n|---|\n| x<br>y |\n\nSee[^1]\n\n[^1]: Annex"
    text = read(perform(jobs.MakeReport("docx", markdown), b"")[1]).text
    assert "| x y |" in text and text.endswith("See[1]\n[1] Annex\n")


@pytest.mark.parametrize("kind", ["docx", "pptx", "pdf"])
def test_raised_and_lowered_text_is_real(kind):
    data = perform(jobs.MakeReport(kind, "CO~2~ is 10^6^ &amp; \\^a\\^ `[^1]`\n\n[^1]: x"), b"")[1]
    assert "10^6^ & ^a^ [^1]" in " ".join(read(data).text.split())
    stored = read(data).text.encode() if kind == "pdf" else b"".join(parts(data).values())
    assert b"~2~" not in stored


def test_a_speakers_notes_stay_off_the_slide():
    markdown = "# Deck\nNotes: Greet\n## Plan\n| a |\n|---|\n\n"
    markdown += "- Hire\nNotes: Not Bo\nNotes: Smile\n\n**Notes:** seen"
    data = perform(jobs.MakeReport("pptx", markdown), b"")[1]
    slides = pptx.Presentation(io.BytesIO(data)).slides
    assert [slide.notes_slide.notes_text_frame.text for slide in slides] == ["Greet", "Not Bo\nSmile"]
    assert slides[1].placeholders[1].text == "Hire\nNotes: seen" and "| a |\nHire" in read(data).text


def test_a_nested_list_reads_back_nested():
    report = perform(jobs.MakeReport("docx", "1. Pay\n   - rent\n     1. May\n2. File\n"), b"")[1]
    assert read(report).text == "1. Pay\n  - rent\n    1. May\n2. File\n"


@pytest.mark.parametrize(("text", "message"), [("قلم", "right to left"), ("\U00013000", "no font")])
def test_a_pdf_is_refused_rather_than_set_wrong(text, message):
    with pytest.raises(jobs.Fault, match=message):
        perform(jobs.MakeReport("pdf", text), b"")
