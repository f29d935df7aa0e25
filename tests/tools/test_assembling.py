"""Templates, PDFs and queries that draw on several files, through a real Runtime."""

import datetime as dt
import io
import os

import docx
import openpyxl
import pypdf
import pytest
from pypdf.generic import DictionaryObject, NameObject, TextStringObject
from reportlab.pdfgen.canvas import Canvas

from harness.device import run_cli
from harness.observing import tree
from tests.content.documents.making import letter as word_file
from tests.content.documents.making import paragraph, pdf, run, saved, table
from tests.support.samples import TOKEN, put

LETTERS = {"path": "S/out/{{Name}}.docx", "template": "S/letter.docx", "rows_from": "S/list.csv"}
MONTHS = {"m/jan.csv": "Client,Amount\n007,10\n8,5\n", "m/feb.CSV": "Amount;Client\n2,5;007\n"}
BY_CLIENT = "SELECT Name, sum(Amount) AS Sum FROM sales JOIN clients ON Client = Id GROUP BY 1"
TABLES = {"sales": "S/m/*.csv", "clients": "S/crm.xlsx"}


@pytest.fixture
def letter(folder):
    document = docx.Document()
    (outdated,) = (key for key, link in document.part.rels.items() if link.reltype.endswith("WithEffects"))
    del document.part.rels[outdated]  # python-docx's own is not valid
    greeting = document.add_paragraph("Dear {{Na")  # as Word splits it after a correction
    greeting.add_run("me}},")
    document.add_paragraph().add_run("{{Amount}}").bold = True
    document.sections[0].header.paragraphs[0].text = "For {{ name }}"
    put(folder, {"letter.docx": saved(document)})


@pytest.fixture
def sales(folder):
    put(folder, MONTHS | {"crm.xlsx": table([["Id", "Name"], ["007", "Acme"], ["8", "+Bolt"]])})


def form():
    canvas = Canvas(file := io.BytesIO())
    canvas.acroForm.textfield(name="Name", x=50, y=700, width=100, height=20, fontSize=10, maxlen=500)
    canvas.acroForm.checkbox(name="Agreed", x=50, y=650)
    canvas.acroForm.choice(name="Site", value="North", options=["North", "South"], x=50, y=600)
    canvas.showPage()
    canvas.save()
    return file.getvalue()


def pages_of(path):
    return [page.extract_text().strip() for page in pypdf.PdfReader(path).pages]


def test_a_template_is_filled_for_each_row_and_one_undo_takes_all_back(device, folder, letter):
    put(folder, {"list.csv": "Name,Amount\nA & B <Ltd>,10\n../C,20\nTotal,30\n"})
    before = tree(folder)
    made = device.call("create_document", **LETTERS)
    assert made["files"] == 2 and "left out: row 4" in made["note"]
    assert sorted(os.listdir(folder / "out")) == ["A & B _Ltd_.docx", "_C.docx"]
    first = docx.Document(folder / "out/A & B _Ltd_.docx")
    assert [one.text for one in first.paragraphs] == ["Dear A & B <Ltd>,", "10"]
    assert (
        first.paragraphs[1].runs[0].bold and first.sections[0].header.paragraphs[0].text == "For A & B <Ltd>"
    )
    device.undo()
    assert tree(folder) == before


@pytest.mark.parametrize(
    ("files", "code", "message"),
    [
        ({"list.csv": "Name,Amount\nA,1\na,2\n"}, "exists", "Rows 2 and 3 would both be"),
        ({"list.csv": "Name,Sum\nA,1\n"}, "invalid", "no value for Amount"),
        ({"list.csv": "Name,Amount\nA,1\nB,#N/A\n"}, "invalid", "in row 3"),
        ({"list.csv": f"Name,Amount\nA,{TOKEN}\n"}, "secret", "is a secret"),
        ({"list.csv": "Name,Amount\nA,1\nB,2\n", "out/B.docx": "mine"}, "exists", "S/out/B.docx exists"),
    ],
)
def test_no_letter_is_written_unless_all_can_be(device, folder, letter, files, code, message):
    put(folder, files)
    before, refusal = tree(folder), device.refusal("create_document", **LETTERS)
    assert refusal["code"] == code and message in refusal["message"] and tree(folder) == before


def test_a_workbook_as_a_template_takes_numbers_as_numbers(device, folder):
    put(folder, {"bill.xlsx": table([["To {{Name}}", "{{Amount}}", "=B1*2"]])})
    device.call("create_document", path="S/a.xlsx", template="S/bill.xlsx", values={"name": "A", "amount": 4})
    assert list(openpyxl.load_workbook(folder / "a.xlsx", data_only=True).active.values) == [("To A", 4, 8)]


def test_a_forms_fields_are_listed_and_filled(device, folder):
    put(folder, {"form.pdf": form()})
    assert all(
        word in device.call("read_file", path="S/form.pdf")["text"] for word in ("Name", "Agreed", "South")
    )
    given = {"path": "S/a.pdf", "template": "S/form.pdf"}
    for values, message in (({"Site": "East"}, "one of: North, South"), ({"Name": "long " * 30}, "too long")):
        assert message in device.refusal("create_document", **given, values=values)["message"]
    device.call("create_document", **given, values={"Name": "Zoë", "Agreed": True, "Site": "south"})
    fields = pypdf.PdfReader(folder / "a.pdf").get_fields()
    assert {name: field.value for name, field in fields.items()} == {
        "Name": "Zoë",
        "Agreed": "/Yes",
        "Site": "South",
    }


def test_pdfs_are_merged_and_split_but_not_through_a_token(device, folder):
    put(folder, {"a.pdf": pdf("one", "two", "three"), "b.pdf": pdf("four"), "c.pdf": pdf(TOKEN, "x")})
    device.call(
        "create_document", path="S/d.pdf", sources=[{"path": "S/b.pdf"}, {"path": "S/a.pdf", "pages": "3,1"}]
    )
    assert pages_of(folder / "d.pdf") == ["four", "three", "one"]
    for source, code in (
        ({"path": "S/a.pdf", "pages": "4"}, "invalid"),
        ({"path": "S/c.pdf", "pages": 1}, "secret"),
    ):
        assert device.refusal("create_document", path="S/e.pdf", sources=[source])["code"] == code


@pytest.mark.heavy
def test_a_letter_is_converted_by_libreoffice(device, folder, letter):
    device.call(
        "create_document", path="S/a.pdf", template="S/letter.docx", values={"Name": "A", "Amount": 4}
    )
    device.call("create_document", path="S/b.pdf", sources=[{"path": "S/a.pdf"}, {"path": "S/letter.docx"}])
    filled, blank = pages_of(folder / "b.pdf")
    assert "Dear A," in filled and "Dear {{Name}}," in blank


def test_files_are_stacked_by_their_headers_and_joined(device, sales):
    assert device.call("query_table", tables=TABLES, sql=BY_CLIENT)["rows"] == [["+Bolt", 5], ["Acme", 12.5]]
    by_file = device.call("query_table", tables=TABLES, sql="SELECT file, count(*) FROM sales GROUP BY 1")
    assert by_file["rows"] == [["feb.CSV", 1], ["jan.csv", 2]]


def test_a_column_that_one_file_names_otherwise_is_not_summed_without_it(device, folder, sales):
    put(folder, {"m/mar.csv": "Client,Amt\n8,100\n"})
    refusal = device.refusal("query_table", tables=TABLES, sql="SELECT sum(Amount) FROM sales")
    assert 'mar.csv has no column "Amount", but has "Amt"' in refusal["message"]


def test_a_glob_reads_no_hidden_file_and_says_that_one_is_left_out(device, folder, sales):
    put(folder, {"m/pay.csv": "Client,Amount\n8,1000\n"})
    query = {"tables": TABLES, "sql": "SELECT sum(Amount) FROM sales"}
    assert device.call("query_table", **query)["rows"] == [[1017.5]]
    run_cli("share", folder, "--hide", "pay.csv")
    found = device.call("query_table", **query)
    assert found["rows"] == [[17.5]] and "1 hidden name" in found["note"] and "pay" not in str(found)


def test_a_whole_result_is_saved_and_text_stays_text(device, folder, sales):
    many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000) "
    many += "SELECT i, '2026-03-05' AS Day, '=1+1' AS Note FROM n"
    found = device.call("query_table", path="S/crm.xlsx", sql=many, into={"path": "S/all.xlsx"})
    rows = list(openpyxl.load_workbook(folder / "all.xlsx", data_only=True).active.values)
    assert found["rows"] == [] and found["saved"]["rows"] == 3000
    assert rows[-1] == (3000, dt.datetime(2026, 3, 5), "=1+1")
    device.call("query_table", tables=TABLES, sql=BY_CLIENT, into={"path": "S/sums.csv"})
    assert (folder / "sums.csv").read_text("utf-8-sig") == "Name,Sum\n'+Bolt,5\nAcme,12.5\n"


def test_a_result_becomes_a_sheet_and_replaces_none_unasked(device, folder, sales):
    query = {"tables": TABLES | {"clients": "S/crm.xlsx#Data"}, "sql": BY_CLIENT}
    into = {"path": "S/crm.xlsx", "sheet": "Sums"}
    assert device.refusal("query_table", **query, into={"path": "S/crm.xlsx"})["code"] == "exists"
    device.call("query_table", **query, into=into)
    assert device.refusal("query_table", **query, into=into)["code"] == "exists"
    device.call("query_table", **query | {"sql": BY_CLIENT + " LIMIT 1"}, into=into | {"overwrite": True})
    book = openpyxl.load_workbook(folder / "crm.xlsx", data_only=True)
    assert list(book["Sums"].values) == [("Name", "Sum"), ("+Bolt", 5)] and book["Data"].max_row == 3


def test_a_read_only_share_is_queried_but_gets_no_result(device, folder, sales):
    run_cli("share", folder, "--read-only")
    assert device.call("query_table", tables=TABLES, sql=BY_CLIENT)["rows"]
    assert (
        device.refusal("query_table", tables=TABLES, sql=BY_CLIENT, into={"path": "S/a.csv"})["code"]
        == "read_only"
    )


def test_a_copy_keeps_dates_overwrites_nothing_and_takes_no_secret_along(device, folder):
    put(folder, {"a/b/c.txt": "text", "d/.env": "KEY=1", "d/e.txt": ""})
    os.utime(folder / "a/b/c.txt", (0, 1_000_000))
    before = tree(folder)
    device.call("copy_path", source="S/a", destination="S/new/a")
    assert (folder / "new/a/b/c.txt").read_text() == "text" and (
        folder / "new/a/b/c.txt"
    ).stat().st_mtime == 1_000_000
    assert device.refusal("copy_path", source="S/d/e.txt", destination="S/a/b/c.txt")["code"] == "exists"
    refusal = device.refusal("copy_path", source="S/d", destination="S/f")
    assert refusal["code"] == "secret" and ".env" not in refusal["message"]
    device.undo()
    assert tree(folder) == before


def test_the_diff_tells_a_sort_as_a_sort(device, folder):
    put(folder, {"a.xlsx": table([["Name", "Cost"], *([f"N{n}", n * 7 % 2000] for n in range(2000))])})
    device.call("edit_workbook", path="S/a.xlsx", steps=[{"op": "sort", "by": [{"column": "Cost"}]}])
    lines = run_cli("diff").stdout.splitlines()
    assert len(lines) < 10 and "S/a.xlsx" in lines[1] and "sorted by Cost" in lines[1]


def test_a_template_with_loops_is_refused(device, folder):
    put(folder, {"a.docx": word_file(paragraph(run("{% if paid %}{{Name}}{% endif %}")))})
    refusal = device.refusal("create_document", path="S/b.docx", template="S/a.docx", values={"Name": "A"})
    assert "loops or conditions, such as {% if paid %}" in refusal["message"]


def test_all_rows_go_into_one_pdf_and_a_mask_gets_its_separators(device, folder):
    masked = pypdf.PdfWriter(clone_from=io.BytesIO(form()))
    script = {"/S": NameObject("/JavaScript"), "/JS": TextStringObject('AFSpecial_KeystrokeEx("99-99");')}
    action = DictionaryObject({NameObject(key): value for key, value in script.items()})
    masked.pages[0].annotations[0].get_object()[NameObject("/AA")] = DictionaryObject(
        {NameObject("/K"): action}
    )
    masked.write(folder / "form.pdf")
    put(folder, {"list.csv": "Name\n1234\n5678\n"})
    device.call("create_document", path="S/all.pdf", template="S/form.pdf", rows_from="S/list.csv")
    fields = pypdf.PdfReader(folder / "all.pdf").get_fields()
    assert [field.value for name, field in fields.items() if name.startswith("Name")] == ["12-34", "56-78"]


@pytest.mark.heavy
def test_letters_that_no_font_has_are_not_printed_as_boxes(device, folder):
    put(folder, {"a.docx": word_file(paragraph(run("\U00016800")))})  # of Bamum, which hardly any font has
    assert (
        "no font"
        in device.refusal("create_document", path="S/a.pdf", sources=[{"path": "S/a.docx"}])["message"]
    )


@pytest.mark.heavy
def test_one_sheet_becomes_a_pdf_with_all_its_columns_on_a_page(device, folder):
    (book := openpyxl.Workbook()).active.append(["Elsewhere"])
    book.create_sheet("Order").append([f"c{number}" for number in range(24)])
    book.save(folder / "a.xlsx")
    device.call("create_document", path="S/a.pdf", sources=[{"path": "S/a.xlsx", "sheet": "Order"}])
    (page,) = pages_of(folder / "a.pdf")
    assert "c0" in page and "c23" in page


def test_a_field_for_whole_numbers_takes_no_cents(device, folder):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(form()))
    script = {
        NameObject("/S"): NameObject("/JavaScript"),
        NameObject("/JS"): TextStringObject("AFNumber_Keystroke(0, 0);"),
    }
    writer.pages[0].annotations[0].get_object()[NameObject("/AA")] = DictionaryObject(
        {NameObject("/K"): DictionaryObject(script)}
    )
    writer.write(folder / "form.pdf")
    given = {"path": "S/a.pdf", "template": "S/form.pdf"}
    assert "whole number" in device.refusal("create_document", **given, values={"Name": "12.50"})["message"]
    device.call("create_document", **given, values={"Name": "1,250.00"})
    assert pypdf.PdfReader(folder / "a.pdf").get_form_text_fields() == {"Name": "1,250"}


@pytest.mark.heavy
def test_an_equation_is_printed_or_the_conversion_is_refused(device, folder):
    math = "http://schemas.openxmlformats.org/officeDocument/2006/math"
    put(
        folder,
        {"a.docx": word_file(paragraph(f'<m:oMath xmlns:m="{math}"><m:r><m:t>4711</m:t></m:r></m:oMath>'))},
    )
    reply = device.finish(device.start("create_document", path="S/a.pdf", sources=[{"path": "S/a.docx"}]))
    assert (
        "Math" in reply["error"]["message"] if "error" in reply else "4711" in pages_of(folder / "a.pdf")[0]
    )
