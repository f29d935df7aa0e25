"""No tool replaces, misnames or strips an office file unless the reply begins by saying so."""

import base64
import io

import docx
import pptx
import pytest
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from harness.device import Device
from obsigen.content.documents.comparing.inventory import UNREADABLE, lost_parts
from tests.content.documents.making import parts, patched, read, saved, table, with_macros, workbook, zipped


def _rich(book, sheet):
    sheet.write_column(0, 0, [1, 2, "=A1+A2"])
    sheet.write_comment("A1", "Checked")
    sheet.insert_textbox("C1", "Draft")
    sheet.add_sparkline("B1", {"range": "A1:A2"})
    for place in ("C9", "K9"):
        (chart := book.add_chart({"type": "line"})).add_series({"values": "=Data!$A$1:$A$2"})
        sheet.insert_chart(place, chart)


RICH, PLAIN = workbook(_rich), table([[1], [2]])
ALL = ["all formulas", "2 charts", "1 comment", "1 sparkline", "1 text box or shape"]


def _encoded(data):
    return {"content": base64.b64encode(data).decode(), "base64": True}


def test_what_counts_as_lost():
    assert lost_parts(RICH, PLAIN) == ALL
    assert lost_parts(PLAIN, RICH) == lost_parts(RICH, RICH) == lost_parts(b"text", PLAIN) == []
    assert lost_parts(with_macros(PLAIN), PLAIN) == ["the macros"]
    assert lost_parts(RICH, RICH[:900]) == lost_parts(RICH, b"") == [UNREADABLE]
    unlinked = zipped({name: part for name, part in parts(RICH).items() if "drawing1.xml.rels" not in name})
    assert lost_parts(RICH, unlinked) == ["2 charts"]
    assert lost_parts(RICH, patched(RICH, "xl/comments1.xml", b"Checked", b"Seen")) == []
    (letter := docx.Document()).add_comment(letter.add_paragraph("a").runs, "Why?")
    letter.add_table(1, 1)
    assert lost_parts(saved(letter), saved(docx.Document())) == ["1 comment", "1 table"]


def test_a_part_that_nothing_shows_is_lost():
    slide = (deck := pptx.Presentation()).slides.add_slide(deck.slide_layouts[6])
    (figures := CategoryChartData()).categories = ["a"]
    figures.add_series("b", [1])
    chart = slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)._element
    whole = saved(deck)
    chart.getparent().remove(chart)
    assert lost_parts(whole, saved(deck)) == ["1 chart"]
    deck.slides._sldIdLst.clear()
    assert lost_parts(whole, saved(deck)) == ["1 chart", "1 slide"]

    (letter := docx.Document()).add_comment((paragraph := letter.add_paragraph("a")).runs, "Why?")
    key = letter.part.relate_to("https://example.com/", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    paragraph._p.append(OxmlElement("w:hyperlink", {qn("r:id"): key}))
    paragraph._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): " PAGE "}))
    whole = saved(letter)
    paragraph.text = "b"
    assert lost_parts(whole, saved(letter)) == ["1 automatic number or reference", "1 comment", "1 link"]


def test_fields_and_bookmarks_count():
    paragraph = (letter := docx.Document()).add_paragraph("a")
    for code in (" MERGEFIELD Name ", "mergefield Town", "ADDIN ZOTERO_ITEM"):
        paragraph._p.append(OxmlElement("w:fldSimple", {qn("w:instr"): code}))
    for name in ("_Ref1", "_GoBack"):
        paragraph._p.append(OxmlElement("w:bookmarkStart", {qn("w:name"): name}))
    paragraph.add_run()._r.append(start := OxmlElement("w:fldChar"))
    start.append(OxmlElement("w:ffData"))
    whole = saved(letter)
    paragraph.text = "b"
    assert lost_parts(whole, saved(letter)) == ["1 bookmark", "1 citation", "1 form field", "2 merge fields"]


@pytest.mark.slow
def test_a_loss_leads_the_commands_reply_the_turns_end_and_the_diff(folder, cli):
    cli("share", folder, "--ask", "outside")
    for name, data in {"a.xlsx": RICH, "b.xlsx": RICH, "plain.xlsx": PLAIN}.items():
        (folder / name).write_bytes(data)
    with Device(arguments=["--agent"]) as device:
        told = device.text("run_command", folder="S", command="cp plain.xlsx a.xlsx; echo out")
        assert told.startswith(f"WARNING: S/a.xlsx lost {', '.join(ALL)}.\n") and "out" in told
        assert "lost" not in device.text("run_command", folder="S", command="cp b.xlsx plain.xlsx")
        told = device.text("write_file", path="S/b.xlsx", **_encoded(PLAIN))
        assert told.startswith("WARNING: S/b.xlsx lost all formulas") and "a.xlsx" not in told
        assert [line[:17] for line in device.text("end_turn").split("\n")[:2]] == [
            "WARNING: S/a.xlsx",
            "WARNING: S/b.xlsx",
        ]
    shown = cli("diff").stdout.split("\n")
    assert shown[1] == f"S/a.xlsx lost {', '.join(ALL)}" and f"  LOST: {', '.join(ALL)}" in shown


@pytest.mark.slow
def test_only_overwrite_replaces_a_file_that_the_turn_did_not_make(device, folder):
    (folder / "mine.xlsx").write_bytes(RICH)
    sheets = [{"name": "A", "rows": [["a"]]}]
    for _ in range(2):
        device.call("create_document", path="S/new.xlsx", sheets=sheets)
    (folder / "new.xlsx").write_bytes(RICH)  # the user has worked on it since
    device.call("move_path", source="S/mine.xlsx", destination="S/moved.xlsx")
    for name in ("new.xlsx", "moved.xlsx"):
        assert device.refusal("create_document", path=f"S/{name}", sheets=sheets)["code"] == "exists"
        assert (folder / name).read_bytes() == RICH
    device.call("end_turn")
    replaced = device.call("create_document", path="S/moved.xlsx", sheets=sheets, overwrite=True)
    assert replaced["lost"] == device.call("end_turn")["lost"] == [{"path": "S/moved.xlsx", "parts": ALL}]


@pytest.mark.slow
def test_a_name_never_promises_another_kind(device, folder):
    deck = pptx.Presentation()
    for title in ("Shown", "Withheld"):
        (slide := deck.slides.add_slide(deck.slide_layouts[0])).shapes.title.text = title
    slide.element.set("show", "0")
    files = {"a.pptx": saved(deck), "a.csv": b"a,b\n", "m.xlsm": with_macros(PLAIN), "wrong.docx": PLAIN}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    for source, name in (
        ("a.pptx", "b.docx"),
        ("a.pptx", "b.txt"),
        ("a.csv", "b.xlsx"),
        ("m.xlsm", "b.xlsx"),
    ):
        assert "own ending" in device.refusal("save_result", source=f"S/{source}", name=name)["message"]
        assert device.refusal("move_path", source=f"S/{source}", destination=f"S/{name}")["code"] == "invalid"
    assert "a .xlsx file" in device.refusal("write_file", path="S/b.pdf", **_encoded(PLAIN))["message"]
    device.call("move_path", source="S/wrong.docx", destination="S/right.xlsx")
    device.call("move_path", source="S/right.xlsx", destination="S/right.xlsx.bak")
    with open(device.call("save_result", source="S/a.pptx", name="r.pdf")["path"], "rb") as result:
        printed = result.read()
    assert printed.startswith(b"%PDF") and read(printed).text.split() == ["##", "Page", "1", "Shown"]


@pytest.mark.slow
@pytest.mark.parametrize("lock", ["~$ntract-2026.docx", ".~lock.contract-2026.docx#"])
def test_a_file_that_office_has_open_is_changed_only_with_consent(device, folder, lock):
    (letter := docx.Document()).add_paragraph("one")
    (file := folder / "contract-2026.docx").write_bytes(before := saved(letter))
    (folder / lock).touch()
    path = "S/contract-2026.docx"
    edit = {"path": path, "edits": [{"old": "one", "new": "two"}]}
    for tool, arguments in {
        "edit_file": edit,
        "create_document": {"path": path, "markdown": "a", "overwrite": True},
        "write_file": {"path": path, **_encoded(before)},
        "move_path": {"source": path, "destination": "S/b.docx"},
        "delete_path": {"path": path},
    }.items():
        assert device.refusal(tool, **arguments)["code"] == "changed_outside", tool
    assert "is open in Office" in str(device.run(f"echo x > {file.name}")["notes"])
    assert file.read_bytes() == before
    (folder / "sub").mkdir()
    for name in (file.name, lock):
        (folder / "sub" / name).touch()
    assert device.refusal("move_path", source="S/sub", destination="S/other")["code"] == "changed_outside"
    (folder / lock).unlink()
    device.call("edit_file", **edit)
    assert docx.Document(io.BytesIO(file.read_bytes())).paragraphs[0].text == "two"


@pytest.mark.slow
def test_two_files_that_swap_names_lose_nothing_but_one_that_is_replaced_does(folder, cli):
    cli("share", folder, "--ask", "outside")
    for name, data in {"a.xlsx": RICH, "b.xlsx": PLAIN}.items():
        (folder / name).write_bytes(data)
    with Device(arguments=["--agent"]) as device:
        swap = "mv a.xlsx t; mv b.xlsx a.xlsx; mv t b.xlsx"
        assert "lost" not in device.text("run_command", folder="S", command=swap) + device.text("end_turn")
        assert "S/b.xlsx lost" in device.text("run_command", folder="S", command="mv a.xlsx b.xlsx")


@pytest.mark.slow
def test_a_loss_is_seen_in_a_file_that_was_renamed_and_then_changed(folder, cli):
    cli("share", folder, "--ask", "outside")
    for name, data in {"cost.xlsx": RICH, "sales.xlsx": RICH, "plain.xlsx": PLAIN}.items():
        (folder / name).write_bytes(data)
    with Device(arguments=["--agent"]) as device:
        assert "lost" not in device.text("move_path", source="S/cost.xlsx", destination="S/cost 2.xlsx")
        told = device.text("write_file", path="S/cost 2.xlsx", **_encoded(PLAIN))
        assert told.startswith(f"WARNING: S/cost 2.xlsx lost {', '.join(ALL)} (compared with S/cost.xlsx,")
        told = device.text(
            "run_command", folder="S", command="mv sales.xlsx sold.xlsx; cp plain.xlsx sold.xlsx"
        )
        assert told.startswith(f"WARNING: S/sold.xlsx lost {', '.join(ALL)} (compared with S/sales.xlsx,")
        assert device.text("end_turn").count("WARNING") == 2
        terms = "The buyer pays for the goods within ten days"
        for name, text, is_related in (
            ("party", "The party is for the staff", False),
            ("signed", terms.replace("ten", "five"), True),
            ("terms v2", "To come", True),
        ):
            (letter := docx.Document()).add_paragraph(terms)
            letter.add_table(1, 1)
            letter.save(folder / "terms.docx")
            device.text("delete_path", path="S/terms.docx")
            told = device.text("create_document", path=f"S/{name}.docx", markdown=text)
            assert ("lost 1 table" in told) == ("lost 1 table" in device.text("end_turn")) == is_related
