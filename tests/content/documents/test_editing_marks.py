"""Marks in an edit are structure, `old` may be copied from read_file, and literal marks stay literal."""

import io

import docx
import pptx
import pytest

from obsigen.content.documents import jobs
from tests.content.documents.making import letter, paragraph, parts, read, run, saved
from tests.content.documents.test_editing_text import edit, rejected


def _item(text, level=0):
    numbering = f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="1"/></w:numPr>'
    return paragraph(f"<w:pPr>{numbering}</w:pPr>", run(text))


def _row(*texts):
    return "<w:tr>" + "".join(f"<w:tc>{paragraph(text and run(text))}</w:tc>" for text in texts) + "</w:tr>"


def _level(level, label):
    start = '<w:start w:val="1"/><w:numFmt w:val="decimal"/>'
    return f'<w:lvl w:ilvl="{level}">{start}<w:lvlText w:val="{label}"/></w:lvl>'


POLICY = letter(
    paragraph('<w:pPr><w:pStyle w:val="berschrift2"/></w:pPr>', run("Scope"))
    + paragraph(
        run("Scope is "),
        run("500", "<w:strike/>"),
        '<w:r><w:footnoteReference w:id="1"/></w:r>',
        run(" units."),
    )
    + _item("One")
    + _item("Inner", 1)
    + _item("Two")
    + "<w:tbl><w:tblPr/><w:tblGrid><w:gridCol/><w:gridCol/></w:tblGrid>"
    + f"{_row('Cause', 'Cost')}{_row('Leak', '400')}{_row('Late', '')}</w:tbl>"
    + paragraph(run("End")),
    styles='<w:style w:type="paragraph" w:styleId="berschrift2"><w:name w:val="heading 2"/></w:style>',
    numbering=f'<w:abstractNum w:abstractNumId="0">{_level(0, "%1.")}{_level(1, "%1.%2")}</w:abstractNum>'
    '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>',
    footnotes=f'<w:footnote w:id="1">{paragraph(run("Footnotes say net"))}</w:footnote>',
)
TEXT = read(POLICY).text
AS_TYPED = [
    ("End", "End\n## Retention\nFive years\n### Deep\n- a\n  - b\n1. x\n2. y"),
    ("End", "End\n\\## Not one\n\\- nor this"),
    ("End", "## End"),
    ("End", "3. März, a_b_c, 2*3*4, x^2+y^2, ____ &amp; C:\\*.txt"),
    ("## Scope", "## Range\nAll of it"),
    ("## Scope", "# Scope"),
    ("## Scope\n", "Scope\n"),
    ("Scope is ~~500~~[^1] units", "Scope is 500[^1] or ~~600~~ m^2^"),
    ("1. One\n  1.1 Inner\n", "1. First\n  1.1 Inner\n  1.2 Next\n"),
    ("Two", "Two\n3. Three"),
    ("Two", "Two\nAfter the list"),
    ("1. One\n  1.1 Inner\n2. Two", "1. Two\n2. One"),
    ("2. Two", "2. Two\nAfter the list"),
    ("| Leak | 400 |", "| Seal leak | 450 |\n| Rust \\| rot | 9 |"),
    ("| Late |  |", "| Late | 90 |"),
    ("| Leak | 400 |\n", ""),
    ("Cause | Cost", "Cause | # of days"),
    ("2. Two\n| Cause | Cost |", "2. Too\n| Why | Cost |"),
    ("[^1]: Footnotes say net", "[^1]: Footnotes say gross"),
]


@pytest.mark.parametrize("track", [False, True])
@pytest.mark.parametrize(("old", "new"), AS_TYPED)
def test_the_document_reads_back_as_the_edit_was_typed(old, new, track):
    after = edit(POLICY, old, new, track=track)[1]
    assert old in TEXT and read(after).text == TEXT.replace(old, new)
    assert not track or rejected(after) == rejected(POLICY)


def test_marks_become_the_files_own_styles_and_no_text():
    new = "End\n\n## Retention\n\nFor **five** *full* years, see [the law](https://example.com/l).\n\n- a"
    after = edit(POLICY, "End", new)[1]
    heading, body, item = docx.Document(io.BytesIO(after)).paragraphs[-3:]
    assert (heading.text, heading.style.style_id) == ("Retention", "berschrift2")
    assert (
        body.text == "For five full years, see the law." and body.hyperlinks[0].url == "https://example.com/l"
    )
    assert [run.text for run in body.runs if run.bold or run.italic] == ["five", "full"]
    assert item.text == "a" and item._p.pPr.numPr is not None and body._p.style is None
    assert parts(after)["word/styles.xml"] == parts(POLICY)["word/styles.xml"]


@pytest.mark.slow
def test_emphasis_comes_off():
    (document := docx.Document()).add_paragraph("in ").add_run("ten days").bold = True
    document.add_paragraph().add_run("net").italic = True
    after = edit(edit(saved(document), "**ten** days", "ten days")[1], "*net*", "net")[1]
    runs = [run for line in docx.Document(io.BytesIO(after)).paragraphs for run in line.runs]
    assert "".join(run.text for run in runs if run.bold or run.italic) == " days"


def test_marks_that_a_document_has_as_text_stay_text():
    data = letter(paragraph(run("## a **b** ~~c~~")) + paragraph(run("1. typed")))
    assert read(data).text == "\\## a **b** \\~\\~c\\~\\~\n1. typed\n"
    for old, new in (("## a **b**", "## z **b**"), ("\\## a", "\\## z")):
        assert read(edit(data, old, new)[1]).text == "\\## z **b** \\~\\~c\\~\\~\n1. typed\n"
    assert docx.Document(io.BytesIO(edit(data, "typed", "typed\n2. too")[1])).paragraphs[2].text == "2. too"
    bare = edit(letter(paragraph(run("a"))), "a", "a\n# b\n- c")[1]  # it has no styles and no numbering
    assert read(bare).text == "a\n# b\n- c\n"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2. Two", "7. Two", "automatic"),
        ("End", "End[^2]\n[^2]: New", "a header, footer or note needs"),
        ("End", "End\n## Footer\nDraft", "a header, footer or note needs"),
        ("https://example.com/", "https://example.org/", "replace its text"),
        ("| Leak | 400 |", "| Leak | 400 | 5 |", "number of cells"),
        ("End", "End\n| a | b |", "table's row"),
        ("End", "End\n![Logo](S/logo.png)", "adds no picture"),
        ("# Scope\n", "# Range\n", "not in its text"),
        ("~~500~~[^1] units", "~~500~~ units[^1]", "can't be moved"),
    ],
)
def test_what_can_not_be_shown_as_typed_is_refused(old, new, cause):
    with pytest.raises(jobs.Fault, match=cause):
        edit(POLICY, old, new)


def test_marks_on_slides():
    deck = pptx.Presentation()
    for _ in range(2):
        (slide := deck.slides.add_slide(deck.slide_layouts[1])).placeholders[1].text = "Plan"
    slide.notes_slide.notes_text_frame.text = "Smile"
    cells = slide.shapes.add_table(1, 2, 0, 0, 900_000, 90_000).table.rows[0].cells
    cells[0].text, cells[1].text = "a", "b"
    data = edit(saved(deck), "## Slide 2\nPlan", "## Slide 2\nPlan\n  - **Now**\n1. x\n2. y")[1]
    data = edit(edit(data, "Notes: Smile", "Notes: Wave")[1], "| a | b |", "| a | c |\n| d | e |")[1]
    assert (
        read(data).text
        == "## Slide 1\nPlan\n## Slide 2\nPlan\n  Now\n1. x\n2. y\n| a | c |\n| d | e |\nNotes: Wave\n"
    )
    line = pptx.Presentation(io.BytesIO(data)).slides[1].placeholders[1].text_frame.paragraphs[1]
    assert line.level == 1 and line.runs[0].font.bold


def test_words_beside_an_equation_are_no_part_of_it():
    data = letter(paragraph(run("So "), "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>"))
    line = read(data).text.strip()
    assert docx.Document(io.BytesIO(edit(data, line, f"{line} holds")[1])).paragraphs[0].text == "So  holds"


@pytest.mark.parametrize("track", [False, True])
@pytest.mark.parametrize("old", ["Inner", "  1.1 Inner", "\n  1.1 Inner"])
def test_a_deleted_item_leaves_no_number(old, track):
    assert read(edit(POLICY, old, "", track=track)[1]).text == TEXT.replace("  1.1 Inner\n", "")


def test_paragraphs_that_a_tracked_deletion_joins_are_one():
    end = '<w:pPr><w:rPr><w:del w:id="7" w:author="A"/></w:rPr></w:pPr>'
    data = letter(paragraph(end, run("Pay ")) + paragraph(run("now")) + paragraph(run("End")))
    assert read(data).text == "Pay now\nEnd\n"
    assert read(data := edit(data, "Pay now", "- Pay now")[1]).text == "- Pay now\nEnd\n"
    assert read(edit(data, "- Pay now", "- Pay soon")[1]).text == "- Pay soon\nEnd\n"


def test_a_link_may_have_brackets():
    after = edit(POLICY, "End", "[End](https://example.com/a_(b))")[1]
    assert docx.Document(io.BytesIO(after)).paragraphs[-1].hyperlinks[0].url == "https://example.com/a_(b)"


def test_a_note_for_the_speaker_never_lands_on_the_slide():
    (
        slide := (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[1])
    ).shapes.title.text = "Plan"
    slide.notes_slide.notes_text_frame.text = "Smile"
    for new in ("Plan\nNotes: cuts", "Plan\n## Slide 2\nNext"):
        with pytest.raises(jobs.Fault, match="obsigen-python"):
            edit(saved(deck), "Plan", new)
    after = pptx.Presentation(io.BytesIO(edit(saved(deck), "Smile", "Smile\nNotes: Wave")[1]))
    assert after.slides[0].notes_slide.notes_text_frame.text == "Smile\nWave"


def _form_field(kind, settings):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{settings}</w:ffData></w:fldChar></w:r>'
        f'<w:r><w:instrText>{kind}</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def test_an_older_form_is_filled_in():
    box = _form_field("FORMCHECKBOX", '<w:checkBox><w:sizeAuto/><w:default w:val="0"/></w:checkBox>')
    menu = _form_field(
        "FORMDROPDOWN", '<w:ddList><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/></w:ddList>'
    )
    data = letter(paragraph(run("yes "), box, run(" no "), box) + paragraph(run("Colour: "), menu))
    data = edit(edit(data, "yes ☐ no ☐", "Yes ☐ no ☒")[1], "Colour: Red", "Colour: Blue")[1]
    assert read(data).text == "Yes ☐ no ☒\nColour: Blue\n"
    assert docx.Document(io.BytesIO(data)).element.xpath("//w:checked/@w:val | //w:result/@w:val") == [
        "1",
        "1",
    ]
    with pytest.raises(jobs.Fault, match="Red, Blue"):
        edit(data, "Colour: Blue", "Colour: Green")


@pytest.mark.slow
def test_an_untracked_edit_says_that_the_document_tracks_changes():
    (document := docx.Document()).add_paragraph("ten days")
    settings = document.settings.element
    settings.insert(1, settings.makeelement(docx.oxml.ns.qn("w:trackRevisions")))
    assert "set to track" in edit(saved(document), "ten", "two")[0].notes[0]
    assert not edit(saved(document), "ten", "two", track=True)[0].notes


@pytest.mark.parametrize(
    ("old", "new", "title", "body"),
    [
        ("Two", "", "Plan", "One"),
        ("One", "", "Plan", "Two"),
        ("Plan\nOne", "Plan", "Plan", "Two"),
        ("Plan\nOne", "Plan\nFirst\nOne", "Plan", "First\nOne\nTwo"),
        ("Plan\nOne\nTwo", "Aims\n- A\n- B\n- C", "Aims", "A\nB\nC"),
        ("Plan\nOne", "Our plan\nOne", "Our plan", "One\nTwo"),
    ],
)
def test_a_slides_bullets_stay_in_its_list(old, new, title, body):
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Plan", "One\nTwo"
    after = pptx.Presentation(io.BytesIO(edit(saved(deck), old, new)[1]))
    assert [shape.text for shape in after.slides[0].shapes] == [title, body]
    with pytest.raises(jobs.Fault, match="slide's title"):
        edit(saved(deck), "Plan", "Plan\n- First")


def test_a_diff_shows_a_links_new_address():
    assert "+Link: https://example.org/new" in edit(POLICY, "End", "[End](https://example.org/new)")[0].diff
