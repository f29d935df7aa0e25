"""Sections, rows, comments, slides and a chart's figures. python-docx and python-pptx read the results."""

import io

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE

from obsigen.content.documents import jobs
from obsigen.core.base.errors import Refusal
from tests.content.documents.making import letter, paragraph, parts, read, revised, run, saved
from tests.support.samples import TOKEN


@pytest.fixture
def policy():
    document = docx.Document()
    document.add_heading("Scope", 1)
    document.add_paragraph("It holds on site.", "Body Text")
    for item in ("Badges", "Keys"):
        document.add_paragraph(item, "List Bullet")
    document.add_heading("Costs", 1)
    grid = document.add_table(2, 2, "Light Grid")
    for cell, text in zip(grid._cells, ("Cause", "Cost", "Leak", "400"), strict=True):
        cell.text = text
    grid.cell(1, 0).paragraphs[0].runs[0].italic = True
    document.add_paragraph("Pay within 30 days.", "Body Text")
    return saved(document)


@pytest.fixture
def deck():
    slides = (show := pptx.Presentation()).slides
    first = slides.add_slide(show.slide_layouts[1])
    first.shapes.title.text, first.placeholders[1].text = "Agenda", "Sales"
    figures = CategoryChartData()
    figures.categories = ["Q1", "Q2"]
    figures.add_series("Sales", [120, 135])
    second = slides.add_slide(show.slide_layouts[5])
    second.shapes.title.text = "Figures"
    frame = second.shapes.add_chart(
        XL_CHART_TYPE.COLUMN_CLUSTERED, 0, 2_000_000, 6_000_000, 4_000_000, figures
    )
    frame.chart.has_legend = True
    return saved(show)


def styled(data):
    return [(one.style.name, one.text) for one in docx.Document(io.BytesIO(data)).paragraphs]


def slides_of(data):
    return list(pptx.Presentation(io.BytesIO(data)).slides)


def test_a_section_follows_all_of_the_one_named_and_takes_the_files_styles(policy):
    after = revised(policy, {"after": "Scope", "markdown": "# Retention\nTen years.\n- Contracts"})[1]
    assert styled(after)[3:8] == [
        ("List Bullet", "Keys"),
        ("Heading 1", "Retention"),
        ("Body Text", "Ten years."),
        ("List Bullet", "Contracts"),
        ("Heading 1", "Costs"),
    ]


def test_an_item_and_a_row_look_like_their_neighbours(policy):
    after = revised(
        policy, {"after": "Badges", "markdown": "- Cards"}, {"after": "Leak", "row": ["Rust", 90]}
    )[1]
    assert styled(after)[3] == ("List Bullet", "Cards")
    cells = docx.Document(io.BytesIO(after)).tables[0].rows[2].cells
    assert [cell.text for cell in cells] == ["Rust", "90"] and cells[0].paragraphs[0].runs[0].italic


def test_only_replaced_text_counts_as_a_replacement(policy, deck):
    item = {"after": "Keys", "markdown": "- Cards"}
    assert revised(policy, {"old": "Leak", "new": "Fire"}, item)[0].replacements == 1
    assert revised(deck, {"old": "Agenda", "new": "Plan"}, {"delete_slide": 2})[0].replacements == 1


def test_a_comment_lies_on_its_words(policy):
    after = revised(policy, {"old": "30 days", "comment": "Why not 45?"})[1]
    assert [(one.author, one.text) for one in docx.Document(io.BytesIO(after)).comments] == [
        ("Obsigen", "Why not 45?")
    ]
    marked = parts(after)["word/document.xml"].split(b"commentRange")[1]
    assert b"30 days" in marked and b"Pay" not in marked and styled(after) == styled(policy)


def test_tracked_additions_read_back_with_their_author(policy):
    after = revised(policy, {"after": "Keys", "markdown": "- Cards"}, {"old": "30", "new": "45"}, track=True)[
        1
    ]
    text = read(after, changes=True).text
    assert "{++Cards++}{>>Obsigen" in text and "{--30--}" in text and "{++45++}" in text


def test_the_other_sides_changes_are_read_but_not_where_they_would_bare_a_token():
    def changed(before, after):
        who = 'w:author="Counsel" w:date="2026-03-05T10:00:00Z"'
        deleted = f'<w:del w:id="1" {who}><w:r><w:delText>30</w:delText></w:r></w:del>'
        return letter(paragraph(run(before), deleted, f'<w:ins w:id="2" {who}>{run(after)}</w:ins>'))

    assert read(changed("Days: ", "60")).text == "Days: 60\n"
    assert read(changed("Days: ", "60"), changes=True).text.startswith("Days: {--30--}")
    assert "{++60++}{>>Counsel" in read(changed("Days: ", "60"), changes=True).text
    with pytest.raises(jobs.Fault, match="has a token among its changes"):
        read(changed(TOKEN[:12], TOKEN[12:]), changes=True)


def test_new_slides_use_the_decks_layout(deck):
    after = revised(deck, {"after_slide": 1, "markdown": "# Risks\n- Supply\n  - Steel\nNotes: Be brief"})[1]
    new = slides_of(after)[1]
    assert [slide.shapes.title.text for slide in slides_of(after)] == ["Agenda", "Risks", "Figures"]
    assert (
        new.slide_layout.name == "Title and Content" and new.notes_slide.notes_text_frame.text == "Be brief"
    )
    lines = new.placeholders[1].text_frame.paragraphs
    assert [(line.level, line.text) for line in lines] == [(0, "Supply"), (1, "Steel")]


def test_a_deleted_slide_takes_its_chart_along(deck):
    after = revised(deck, {"delete_slide": 2})[1]
    assert len(slides_of(after)) == 1 and not any("chart" in name or "xlsx" in name for name in parts(after))


@pytest.mark.parametrize("is_turned", [False, True])
def test_a_charts_figures_change_in_its_workbook_too(deck, is_turned):
    rows = [["", "Q1", "Q2", "Q3"], ["Sales", 120, 140, 90], ["Plan", 1, 2, 3]]
    given = [list(column) for column in zip(*rows, strict=True)] if is_turned else rows
    chart = slides_of(revised(deck, {"slide": 2, "chart_rows": given})[1])[1].shapes[1].chart
    assert list(chart.plots[0].categories) == rows[0][1:]
    assert [[series.name, *series.values] for series in chart.plots[0].series] == rows[1:]
    sheet = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob)).active
    assert list(sheet.values)[3] == ("Q3", 90, 3)


@pytest.mark.parametrize(
    ("kind", "edit", "message"),
    [
        ("policy", {"after": "Badges", "row": ["a"]}, "`after` is in no table"),
        ("policy", {"after": "Leak", "row": ["a", "b", "c"]}, "2"),
        ("policy", {"delete_slide": 1}, "it has no slides"),
        ("policy", {"after": "Keys"}, r"Edit 1 has \{after\}.*\"markdown\""),
        ("deck", {"delete_slide": 3}, "`delete_slide` is 3, and it has 2 slides"),
        ("deck", {"slide": 1, "chart_rows": [["", "a"], ["b", 1]]}, "Slides that have one: 2"),
        ("deck", {"slide": 2, "chart_rows": [["", "Q1"], ["Sales", "many"]]}, "'many'.*not a number"),
    ],
)
def test_a_wrong_edit_is_named(request, kind, edit, message):
    with pytest.raises((jobs.Fault, Refusal), match=message):
        revised(request.getfixturevalue(kind), edit)


def test_headings_and_gaps_that_were_made_by_hand_are_copied():
    sections = [
        paragraph(run(title, "<w:b/>")) + paragraph(run("Some words.")) + paragraph() for title in "AB"
    ]
    after = revised(letter(paragraph() + "".join(sections)), {"after": "B", "markdown": "## C\nMore words."})[
        1
    ]
    lines = [
        (one.text, [part.bold for part in one.runs]) for one in docx.Document(io.BytesIO(after)).paragraphs
    ]
    at = lines.index(("C", [True]))
    assert lines[at - 1] == ("", []) and lines[at + 1] == ("More words.", [None])


def test_a_clause_gets_its_neighbours_lead_in_and_the_references_that_it_outdates_are_named():
    document = docx.Document()
    for name, text in (("Term", ". It lasts a year."), ("Notice", ". As in Section 2, in writing.")):
        clause = document.add_paragraph(style="List Number")
        clause.add_run(name).underline = True
        clause.add_run(text)
    written, after = revised(
        saved(document), {"after": "a year", "markdown": "2. Fees. They are due monthly."}
    )
    runs = docx.Document(io.BytesIO(after)).paragraphs[1].runs
    assert [(part.text, part.underline) for part in runs] == [
        ("Fees", True),
        (". They are due monthly.", None),
    ]
    assert "still cites the old ones: Section 2" in written.notes[0]


def test_new_words_before_the_old_look_like_the_old():
    before = letter(paragraph(run("Job: "), run("#job#", "<w:b/>")))
    runs = docx.Document(io.BytesIO(revised(before, {"old": "#job#", "new": "C# dev"})[1])).paragraphs[0].runs
    assert "".join(part.text for part in runs if part.bold) == "C# dev"


def test_the_start_of_a_heading_is_reworded(policy):
    assert styled(revised(policy, {"old": "# Sco", "new": "# Our Sco"})[1])[0] == ("Heading 1", "Our Scope")


def test_a_new_slide_has_the_look_that_the_slides_keep_for_themselves():
    show = pptx.Presentation()
    for number in range(4):
        slide = show.slides.add_slide(show.slide_layouts[6])
        slide.background.fill.solid()
        slide.background.fill.fore_color.rgb = RGBColor(1, 2, 3)
        slide.shapes.add_shape(1, 0, 0, 300_000, 6_000_000)
        slide.shapes.add_textbox(500_000, 200_000, 8_000_000, 900_000).text = f"Title {number}"
        slide.shapes[1].text_frame.paragraphs[0].runs[0].font.name = "Georgia"
        slide.shapes.add_textbox(500_000, 1_500_000, 8_000_000, 4_000_000).text = f"{number} words. " * 20
    written, after = revised(saved(show), {"after_slide": 2, "markdown": "# Risks\nSupply"})
    new = slides_of(after)[2]
    assert new.background.fill.fore_color.rgb == RGBColor(1, 2, 3)
    assert [(shape.top, shape.text) for shape in new.shapes] == [
        (0, ""),
        (200_000, "Risks"),
        (1_500_000, "Supply"),
    ]
    assert new.shapes[1].text_frame.paragraphs[0].runs[0].font.name == "Georgia"
    assert "\n-" not in written.diff  # the later slides only have new numbers


def test_a_line_is_added_to_a_slide(deck):
    after = revised(deck, {"after": "Agenda\nSales", "markdown": "- Costs"})[1]
    assert slides_of(after)[0].placeholders[1].text == "Sales\nCosts"


def test_an_entry_looks_like_those_that_begin_with_the_same_words():
    large, bold = '<w:sz w:val="28"/>', '<w:b/><w:sz w:val="28"/>'
    entry = paragraph(run("Host: alpha", bold)) + paragraph(run("Plan: ", bold), run("Keep {}.", large))
    prose = paragraph(run("A long and plain introduction to the hosts. " * 9))
    before = letter(f"{prose}<w:p/>{entry.format('one')}<w:p/>{entry.format('two')}")
    after = revised(before, {"after": "Keep two.", "markdown": "Host: beta\n\nPlan: Keep three."})[1]
    looks = [
        [(one.bold, one.font.size) for one in line.runs]
        for line in docx.Document(io.BytesIO(after)).paragraphs
    ]
    assert looks[-3:] == looks[1:4]


@pytest.mark.parametrize(
    ("old", "markdown"),
    [
        (["1- design", "2- build"], "3- test\n\n4- ship"),
        (
            ["Meeting # 5", "Date:1/2", "Agend", "1.Plans"],
            "# Meeting # 6\n\nDate: 2/2\n\nAgenda:\n\n1. Tests",
        ),
    ],
)
def test_a_series_that_was_made_by_hand_goes_on_in_its_own_look(old, markdown):
    prose = paragraph(run("A long and marked introduction. " * 20, '<w:highlight w:val="yellow"/>'))
    before = letter(prose + "".join(paragraph(run(line, "<w:b/>")) for line in old))
    after = docx.Document(io.BytesIO(revised(before, {"after": old[-1], "markdown": markdown})[1])).paragraphs
    assert len(after) == 1 + 2 * len(old)
    assert {(one.bold, one.font.highlight_color) for line in after[1:] for one in line.runs} == {(True, None)}


def test_a_setting_that_is_spelled_out_as_off_is_off():
    """Google Docs writes these on every paragraph."""
    layout = '<w:pPr><w:keepNext w:val="0"/><w:pageBreakBefore w:val="0"/><w:ind w:left="720"/></w:pPr>'
    before = letter(paragraph(layout, run("Mail is for work.", '<w:sz w:val="28"/>')))
    after = revised(before, {"after": "for work", "markdown": "So is the web."})[1]
    old, new = docx.Document(io.BytesIO(after)).paragraphs
    assert new.paragraph_format.left_indent == old.paragraph_format.left_indent
    assert new.runs[0].font.size == old.runs[0].font.size


def test_a_new_slide_takes_the_size_that_shrunken_text_shows_at():
    show = pptx.Presentation()
    for _ in range(2):
        slide = show.slides.add_slide(show.slide_layouts[1])
        slide.shapes.title.text, (body := slide.placeholders[1]).text = "Fire", "Every day"
        body.text_frame.paragraphs[0].runs[0].font.size = pptx.util.Pt(80)
        body.text_frame.auto_size = pptx.enum.text.MSO_AUTO_SIZE.TEXT_TO_FIT_SHAPE
        body.text_frame._bodyPr[0].set("fontScale", "25000")
    new = slides_of(revised(saved(show), {"after_slide": 2, "markdown": "# Next\n- A drill"})[1])[2]
    assert new.placeholders[1].text_frame.paragraphs[0].runs[0].font.size.pt == 20


def test_a_new_slide_takes_after_a_list_whose_box_only_fits_its_text():
    show = pptx.Presentation()
    for _ in range(2):
        slide = show.slides.add_slide(show.slide_layouts[1])
        slide.shapes.title.text, (body := slide.placeholders[1]).text = "Problems", "Scope grew"
        body.left, body.top, body.width, body.height = 500_000, 1_500_000, 8_000_000, 600_000
        body.text_frame.paragraphs[0].runs[0].font.size = pptx.util.Pt(20)
    after = revised(saved(show), {"after_slide": 2, "markdown": "# Risks\n- Cost\n- Time\n- Staff"})[1]
    *_, new = slides = slides_of(after)
    sizes = [line.runs[0].font.size.pt for line in new.placeholders[1].text_frame.paragraphs]
    assert len(slides) == 3 and sizes == [20] * 3 and new.placeholders[1].height > 3_000_000


@pytest.mark.parametrize("look", ["<w:b/>", '<w:color w:val="4472C4"/><w:sz w:val="36"/>'])
def test_a_section_takes_after_headings_that_are_only_bold_or_large(look):
    text = paragraph(
        run("A sentence of the body text, long enough to be no title at all.", '<w:sz w:val="28"/>')
    )
    before = letter("".join(paragraph(run(title, look)) + text for title in ("Scope", "Costs", "Terms")))
    data = revised(before, {"after": "Scope", "markdown": "## Owners\nAsk them."})[1]
    lines = {one.text: one.runs[0].font for one in docx.Document(io.BytesIO(data)).paragraphs}
    assert (lines["Owners"].bold, lines["Owners"].size) == (lines["Scope"].bold, lines["Scope"].size)
    assert lines["Ask them."].size.pt == 14
    assert [text for _, text in styled(data)].index("Owners") == 2


def test_text_on_a_slides_own_dark_background_takes_the_colour_of_its_other_text():
    show, cream = pptx.Presentation(), RGBColor(0xFC, 0xF8, 0xED)
    for _ in range(2):
        (slide := show.slides.add_slide(show.slide_layouts[5])).background.fill.solid()
        slide.background.fill.fore_color.rgb, slide.shapes.title.text = RGBColor(0, 0, 0), "Freight"
        slide.shapes.title.text_frame.paragraphs[0].runs[0].font.color.rgb = cream
    new = slides_of(revised(saved(show), {"after_slide": 2, "markdown": "# Next\n- Prices"})[1])[2]
    assert [shape.text_frame.paragraphs[0].runs[0].font.color.rgb for shape in new.shapes] == [cream] * 2
