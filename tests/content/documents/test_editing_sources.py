"""Where Office fills text in from elsewhere, the reader sees what was asked. LibreOffice is the reader."""

import io

import docx
import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData

from obsigen.content.documents import jobs
from tests.content.documents.making import letter, links, paragraph, parts, patched, read, run, saved, zipped
from tests.content.documents.test_editing_text import edit

STORE = "{11111111-2222-3333-4444-555555555555}"


def _field(code, text):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{step}"/></w:r>' for step in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{separate}{run(text)}{end}"


def _control(text, settings="<w:text/>", path=None):
    binding = path and f'<w:dataBinding w:xpath="/job/{path}" w:storeItemID="{STORE}"/>'
    return (
        f"<w:sdt><w:sdtPr>{binding or ''}{settings}</w:sdtPr><w:sdtContent>{run(text)}</w:sdtContent></w:sdt>"
    )


def _form(*lines):
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/customXml"
    about = f'<d:datastoreItem xmlns:d="{kind}" d:itemID="{STORE}"/>'
    stored = {
        "word/_rels/document.xml.rels": links(
            x=("customXml", "../customXml/item1.xml"), web=("hyperlink", "https://old.example.com/")
        ),
        "customXml/item1.xml": "<job><no>J-100</no><due>2026-03-05T00:00:00Z</due></job>",
        "customXml/_rels/item1.xml.rels": links(x=("customXmlProps", "itemProps1.xml")),
        "customXml/itemProps1.xml": about,
    }
    return zipped(parts(letter("".join(map(paragraph, lines)))) | stored)


DATE = '<w:date w:fullDate="2026-03-05T00:00:00Z"><w:dateFormat w:val="dd.MM.yyyy"/></w:date>'
MENU = '<w:dropDownList><w:listItem w:value="Open"/><w:listItem w:value="Shut"/></w:dropDownList>'
FORM = _form(
    run("Job ") + _control("J-100", path="no"),
    run("Again ") + _control("J-100", path="no"),
    run("Due ") + _control("05.03.2026", DATE, "due"),
    run("State ") + _control("Open", MENU),
    run("Name ") + _control("Click here", "<w:showingPlcHdr/><w:text/>"),
    run("Dated ") + _field("DATE", "1/2/2020"),
    run("Sheet ") + f'<w:fldSimple w:instr="PAGE">{run("7")}</w:fldSimple>',
    run("Leaf ") + _field("PAGE", "1"),
    run("See ") + f'<w:hyperlink r:id="web">{run("old.example.com")}</w:hyperlink>',
    run("Mail ") + _field('HYPERLINK "mailto:a@example.com"', "a@example.com"),
)


def test_controls_fields_and_links_show_what_was_asked(libreoffice):
    changes = {
        "1/2/2020": "next spring",
        "Job J-100": "Job J-200",
        "05.03.2026": "17.11.2027",
        "Open": "Shut",
        "Click here": "Ada",
        "Sheet 7": "Sheet seven",
        "Leaf 1": "Leaf 1 of few",
        "old.example.com": "new.example.org/a",
        "a@example.com": "b@example.com",
    }
    after = FORM
    for old, new in changes.items():
        after = edit(after, old, new)[1]
    shown = read(libreoffice({"form.docx": after}, "pdf")["form.docx"]).text
    for text in ("Job", "Again", "Due", "next spring", "Sheet seven", "Leaf 1 of few"):
        assert text in shown
    assert shown.count("J-200") >= 2 and "J-100" not in shown and "17.11.2027" in shown and "Ada" in shown
    stored = b"".join(parts(after).values()).decode()
    assert "<no>J-200</no><due>2027-11-17T00:00:00Z</due>" in stored and stored.count("PAGE") == 1
    assert "mailto:b@example.com" in stored and "showingPlcHdr" not in stored and "old.example" not in stored
    (link,) = docx.Document(io.BytesIO(after)).paragraphs[8].hyperlinks
    assert link.url == "https://new.example.org/a"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Open", "Ajar", "Open, Shut"),
        ("05.03.2026", "soon", "dd.MM.yyyy"),
        ("J-100\nAgain J-100", "J-2\nAgain J-3", "one value"),
        ("1/2/2020", "now", "DATE field"),
    ],
)
def test_what_office_would_not_show_is_refused(old, new, cause):
    with pytest.raises(jobs.Fault, match=cause):
        edit(FORM, old, new, track="DATE" in cause)


def test_all_reaches_charts_with_their_data_masters_notes_fields_and_links():
    deck = pptx.Presentation()
    slide, figures = deck.slides.add_slide(deck.slide_layouts[5]), CategoryChartData()
    figures.categories = ["ACME east", "Other"]
    figures.add_series("ACME", [1, 2])
    slide.shapes.add_chart(
        51, 0, 0, 4_000_000, 3_000_000, figures
    ).chart.chart_title.text_frame.text = "By ACME"
    slide.notes_slide.notes_text_frame.text = "Thank ACME"
    (link := slide.shapes.title.text_frame.paragraphs[0].add_run()).text = "www.ACME.com"
    link.hyperlink.address = "https://www.acme.com"
    deck.slide_master.placeholders[3].text = "© ACME"
    field = f'<a:fld id="{STORE}" type="datetime"><a:t>ACME day</a:t></a:fld></a:p>'.encode()
    data = patched(saved(deck), "ppt/slides/slide1.xml", b"</a:p>", b"<a:br/>" + field)
    written, after = edit(data, "ACME", "Apex", everywhere=True)
    assert written.replacements == 7 and b"ACME" not in b"".join(parts(after).values())
    assert b"a:fld" not in parts(after)["ppt/slides/slide1.xml"]
    title, frame = pptx.Presentation(io.BytesIO(after)).slides[0].shapes
    assert {run.hyperlink.address for run in title.text_frame.paragraphs[0].runs} == {
        "https://www.Apex.com",
        None,
    }
    sheet = openpyxl.load_workbook(io.BytesIO(frame.chart.part.chart_workbook.xlsx_part.blob)).active
    assert (sheet["B1"].value, sheet["A2"].value) == ("Apex", "Apex east")


def test_all_names_what_it_left():
    data = letter(paragraph(run("Acme, ACME and acmeist")))
    assert edit(data, "Acme", "Apex", everywhere=True)[0].notes == [
        '`all` minds letter case, so the file still has "ACME".'
    ]
    assert not edit(data, "Acme", "ACME", everywhere=True)[0].notes
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "2025, week 8"
    (figures := CategoryChartData()).categories = [2024, 2025]
    figures.add_series("Sales", [8.2, 18])
    slide.shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.LINE, 0, 2_000_000, 8_000_000, 4_000_000, figures)
    assert 'A chart still has "2025"' in edit(saved(deck), "2025", "2026", everywhere=True)[0].notes[0]
    assert not edit(saved(deck), "8", "9", everywhere=True)[0].notes
    for old in ("8.2", "| Sales | 8.2 | 18 |"):
        with pytest.raises(jobs.Fault, match="chart_rows"):
            edit(saved(deck), old, "9")


def test_a_tracked_deletion_takes_the_field_with_its_text():
    after = edit(letter(paragraph(run("On "), _field("DATE", "1/2/20"))), " 1/2/20", "", track=True)[1]
    assert docx.Document(io.BytesIO(after)).element.xpath("//w:instrText | //w:p/w:r/w:fldChar") == []


def test_all_reaches_both_copies_of_a_diagram():
    text = '<a:p xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main"><a:r><a:t>ACME</a:t></a:r></a:p>'
    diagram = {
        "word/_rels/document.xml.rels": links(
            a=("diagramData", "data.xml"), b=("diagramDrawing", "drawn.xml")
        ),
        "word/data.xml": f'<dataModel xmlns="urn:diagram"><pt><t>{text}</t></pt></dataModel>',
        "word/drawn.xml": f'<drawing xmlns="urn:drawn"><txBody>{text}</txBody></drawing>',
    }
    data = zipped(parts(letter(paragraph(run("ACME")))) | diagram)
    written, after = edit(data, "ACME", "Apex", everywhere=True)
    assert written.replacements == 2 and b"".join(parts(after).values()).count(b">Apex<") == 3
