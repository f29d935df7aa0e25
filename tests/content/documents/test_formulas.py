"""No value is stored that a spreadsheet would not find. `conftest` has LibreOffice compute them all again."""

import re

import openpyxl
import pytest

from obsigen.content.documents import jobs
from obsigen.content.documents.calculation import recalculation
from obsigen.content.documents.calculation.missing_values import with_values
from obsigen.content.documents.calculation.recalculation import formulas_of
from obsigen.content.documents.calculation.second_opinion import values_of, without_values
from obsigen.content.documents.calculation.values import agree
from obsigen.content.documents.editing.stored_formulas import Storage, stored_formula
from obsigen.content.documents.formats import libreoffice as office
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.xlsx import Error, Workbook
from obsigen.content.documents.restructuring.steps import edit_workbook
from tests.content.documents.making import edited, patched, perform, read, saved, table, workbook
from tests.content.documents.random_formulas import JUDGED, Formulas, data_workbook
from tests.support.samples import TOKEN

# What they compute is the point, so LibreOffice's help would hide a gap.
pytestmark = pytest.mark.usefixtures("alone")


@pytest.fixture
def alone(monkeypatch, request):
    if "with_libreoffice" not in request.node.name:
        monkeypatch.setattr(office, "_program", lambda: None)


def _computed(data, formulas):
    """Without `perform`, which would have each file validated and computed by LibreOffice."""
    edits = [jobs.CellEdit("Data", f"L{row}", formula=formula) for row, formula in enumerate(formulas, 20)]
    return edit_workbook(jobs.EditCells(edits), data)[1]


def _gives_one_value(formula, names):
    try:
        return stored_formula(formula, ("Data", 20, 12), names).storage is not Storage.SPILLING
    except jobs.Fault:
        return False


def test_the_engine_agrees_with_libreoffice_on_thousands_of_formulas(libreoffice):
    cases = {}
    for seed, each, options in ((1, 20, {}), (2, 4, {"date_1904": True})):
        names = Names(Workbook(Package(data := data_workbook(**options))))
        formulas = [text for text in dict.fromkeys(Formulas(seed).all(each)) if _gives_one_value(text, names)]
        cases[f"random{seed}.xlsx"] = formulas, Workbook(Package(_computed(data, formulas)))
    emptied = {
        name: without_values(book, every := formulas_of(book), every) for name, (_, book) in cases.items()
    }
    wrong, computed = [], []
    for name, answer in libreoffice(emptied, "xlsx").items():
        (formulas, book), theirs = cases[name], values_of(answer)
        ours = values_of(book.package.data)
        for row, formula in enumerate(formulas, 20):
            one, other = ours.get(("Data", row, 12)), theirs.get(("Data", row, 12))
            if isinstance(one, Error):  # LibreOffice has errors of its own
                wrong += [] if isinstance(other, Error) else [(formula, one, other)]
            elif one is not None:
                computed.append(formula)
                wrong += [] if agree(one, other) or one == other else [(formula, one, other)]
    assert not wrong, "\n".join(map(str, wrong))
    assert len(computed) > 5000
    assert set(JUDGED) - set(re.findall(r"([A-Z][A-Z.0-9]*)\(", " ".join(computed))) <= {"NA"}


@pytest.mark.parametrize(
    ("column", "formula", "value"),
    [
        ([0.7, 0.2, 0.1], 'IF(SUM(A1:A3)=1,"OK","CHECK")', "OK"),
        ([1.1, 2.2, 3.3], 'IF(A1+A2>A3,"OVER","OK")', "OK"),
        ([1.1, 2.2, 3.3], "ROUND(A1+A2-A3,2)=0", True),
        ([1.1, 2.2, 3.3], "A1+A2-A3", 0),
        ([5, 7, 9, 6], "IFERROR(INDEX(A1:A9,MATCH(1E+99,A1:A9)),0)", 6),
        ([3, 1, 2, 534], "MATCH(600,A1:A4)", 4),
        (["a", "b", "a"], 'LOOKUP(2,1/(A1:A3="a"),ROW(A1:A3))', 3),
        ([0.6, 0.2], 'COUNTIF(A1:A2,">50%")', 1),
        (["4", 100], "SUMPRODUCT(A1:A1,A2:A2)", 0),
        (["KÖLN"], 'IF(A1="Köln",1,0)', 1),
        (["2026-03-05"], "IFERROR(YEAR(A1),0)", 2026),
        ([5551234567], 'TEXT(A1,"(000) 000-0000")', "(555) 123-4567"),
        ([1, 2, 3], "MAX(IF(A:A<3,A:A*2))", 4),
        (["łódź"], "UPPER(A1)&1/3", "ŁÓDŹ0.333333333333333"),
        ([10, 30, 20], "SUM(A1,,A2:A3,)", 60),
        # Excel's documentation gives these, since LibreOffice 7.4 lacks the functions.
        ([10, 30, 20], "XLOOKUP(25,A1:A3,A1:A3,,-1)+XMATCH(25,A1:A3,1)", 22),
        (["a", "b"], 'XLOOKUP("c",A1:A2,A1:A2,"none")', "none"),
        ([4], "LET(x,A1,y,x*2,x+y)", 12),
        ([3, 1, 3, 2], 'TEXTJOIN("-",TRUE,SORT(UNIQUE(A1:A4),,-1))', "3-2-1"),
        ([3, 1, 2], "SUM(FILTER(A:A,A:A>1))+SUM(TAKE(SEQUENCE(4),-1),DROP(VSTACK(A1:A3,7),3))", 16),
        (["a-b-c"], 'TEXTBEFORE(A1,"-")&TEXTAFTER(A1,"-",-1)&INDEX(TEXTSPLIT(A1,"-"),1,2)', "acb"),
        ([3, 1, 2], "CONCAT(CHOOSECOLS(SORTBY(HSTACK(A1:A3,A1:A3*2),A1:A3),2))", "246"),
        # The examples of Excel's documentation.
        ([-70000, 12000, 15000, 18000, 21000, 26000], "ROUND(IRR(A1:A6),3)", 0.087),
        ([8000], "ROUND(RATE(48,-200,A1)*12,4)", 0.0924),
        ([125000], "ROUND(CUMIPMT(0.09/12,360,A1,13,24,0),2)", -11135.23),
        ([1000000], "ROUND(DB(A1,100000,6,7,7),2)", 15845.1),
        ([40909, 41120], "ROUND(YEARFRAC(A1,A2,1),8)", 0.57650273),
        ([250000], "ROUND(RATE(360,-1342.05,A1)*12,4)", 0.05),
        ([3, 1], 'IFERROR(VLOOKUP(B1,A1:A9,1,FALSE),"none")&COUNTIF(A1:A9,B1)', "none0"),
        ([1, 2], 'IFERROR(IRR(A1:A2),"none")', "none"),
        ([-100, 230, -132], "IRR(A1:A3)", None),  # both 10% and 20%
        # Excel and LibreOffice differ on these, or their languages do.
        ([1.1, 2.2, 3.3], "IF(A1+A2-A3=0,1,2)", None),
        ([1.005], "FIXED(A1)", None),
        ([3, 9, 1, 5], "MATCH(4,A1:A4)", None),
        ([True, 2], "SUM(A1:A2)", None),
        (["3/5/2026"], "IFERROR(MONTH(A1),0)", None),
        ([None], "YEAR(A1)", None),
        (["Straße"], 'A1="STRASSE"', None),
        ([46086], 'TEXT(A1,"TT.MM.JJJJ")', None),
        ([1], "IFERROR(L20+A1,0)", None),
    ],
)
def test_a_value_is_the_spreadsheets_or_none(column, formula, value):
    found = values_of(_computed(table([[cell] for cell in column]), [formula])).get(("Data", 20, 12))
    assert found == value and isinstance(found, bool) == isinstance(value, bool)


def _model(book, sheet):
    sheet.write_column("A1", ["x", "y", "x"])
    sheet.write_column("B1", [1, 2, 3])
    sheet.write_column("C1", [1, 0, 3])
    sheet.set_row(1, options={"hidden": True})
    for name in ("Jan", "Feb", "Mar"):
        book.add_worksheet(name).write("B2", 10)
    columns = [
        {"header": "Item", "total_string": "Total"},
        {"header": "Unit cost", "total_function": "sum", "total_value": 3},
    ]
    sheet.add_table(
        "A5:B8", {"name": "Costs", "total_row": True, "columns": columns, "data": [["a", 1], ["b", 2]]}
    )
    book.define_name("Tax", "=SUM(Costs[Unit cost])*Data!$C$1")
    book.define_name("Beside", "=Data!B1")
    sheet.write_rich_string("A10", "m", book.add_format({"font_script": 1}), "2")
    formulas = [
        ('SUMIF(A1:A3,"x",B1:B2)', 4),
        ("SUBTOTAL(109,C1:C3)", 4),
        ("SUBTOTAL(9,C1:C3,E10:E11)", 4),
        ("SUM(Jan:Mar!B2)", 30),
        ("Tax+Costs[[#Totals],[Unit cost]]", 6),
        ("SUM(OFFSET(B1,1,0,2))", 5),
        ("A10&B3", "m23"),
    ]
    for row, (formula, value) in enumerate(formulas, 1):
        sheet.write_formula(f"E{row + 9 * (row > 1)}", formula, None, value)
    sheet.write_formula("D1", "Beside*2", None, 8)


def test_totals_across_sheets_tables_names_and_hidden_rows_follow_their_inputs():
    data = patched(workbook(_model), "xl/worksheets/sheet1.xml", b"109,[", b"109,Costs[")  # as Excel has it
    written, after = edited(data, {"B3": 30, "C2": 20, "B6": 5, "Feb!B2": 11})
    assert read(after, range="Data!D1:E16").text.split()[4:] == [
        "62,31",
        ",4",
        ",24",
        ",31",
        ",14",
        ",32",
        ",m230",
    ]
    assert not written.notes


def test_precision_as_displayed_rounds_what_is_typed_and_what_is_computed():
    def fill(book, sheet):
        cents = book.add_format({"num_format": "0.00"})
        sheet.write_row("A1", [2, 1], cents)
        sheet.write_formula("C1", "1/A1", cents, 0.5)
        sheet.write_formula("D1", "C1*300+B1*1000", None, 1150)

    data = patched(workbook(fill), "xl/workbook.xml", b"<calcPr ", b'<calcPr fullPrecision="0" ')
    assert read(edited(data, {"A1": 3, "B1": 0.0123})[1]).text.endswith("3.00,0.01,0.33,109\n")


def test_a_chain_as_long_as_a_sheet_is_followed():
    formulas = [*(f"L{row + 1}+1" for row in range(20, 3019)), "A1"]
    assert values_of(_computed(table([[1]]), formulas))["Data", 20, 12] == 3000


def test_text_from_a_spreadsheet_in_another_language_is_not_rewritten_in_english():
    def fill(_, sheet):
        sheet.write("A1", 1.5)
        sheet.write_formula("B1", 'A1&" kg"', None, "1,5 kg")

    written, after = edit_workbook(jobs.EditCells([jobs.CellEdit(None, "A1", 2.5)]), workbook(fill))
    assert ("Data", 1, 2) not in values_of(after) and "languages" in written.notes[0]


def test_old_values_of_a_workbook_that_is_calculated_by_hand_are_not_built_on():
    def fill(book, sheet):
        book.set_calc_mode("manual")
        sheet.write_row("A1", [5, 1])
        sheet.write_formula("C1", "A1*2", None, 2)
        sheet.write_formula("D1", "C1+B1", None, 3)

    assert read(edited(workbook(fill), {"B1": 2})[1]).text.endswith("5,2,10,12\n")


def test_a_new_workbook_shows_dates_as_dates_and_adds_up_its_times():
    formulas = ["A2+30", "B2-A2", 'IF(A2="","",EOMONTH(B2,0))', "YEAR(A2)", "SUM(G2:G3)*24"]
    cells = [jobs.NewCell("2026-03-05"), *(jobs.NewCell(formula=formula) for formula in formulas)]
    figures = [jobs.NewCell("1:15"), jobs.NewCell("25")]
    rows = [[jobs.NewCell("Plan")], [*cells, jobs.NewCell("09:00")], [jobs.NewCell()] * 6 + figures]
    job = jobs.MakeWorkbook([jobs.NewSheet("Data", rows, formats=[*[None] * 6, "hh:mm", "0.00"])])
    written, data = perform(job, b"")
    assert "2026-03-05,2026-04-04,30,2026-04-30,2026,10.25,09:00" in read(data).text
    assert [note.rpartition(": ")[2] for note in written.notes] == ["Data!H3."]


def _by_script(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return saved(book)


SCRIPTED_ROW = [-100, 60, 60, "=ROUND(SKEW(A1:C1),4)", "=D1*2", "=IFERROR(Macro(A1),0)", "=SUM(A1:C1)"]


def test_a_workbook_that_a_script_saved_reads_with_its_values():
    assert read(_by_script(SCRIPTED_ROW)).text.endswith(
        '"=ROUND(SKEW(A1:C1),4)",=D1*2,"=IFERROR(Macro(A1),0)",20\n'
    )
    whole = table([[1, "a"]])
    assert with_values(whole) is whole
    assert ("Sheet", 1, 2) not in values_of(
        with_values(_by_script([1, "=MAXIFS(A1:A1,A1:A1,1)"]))
    )  # Excel: #NAME?


@pytest.mark.slow
def test_the_rest_is_computed_with_libreoffice():
    data = with_values(_by_script(SCRIPTED_ROW))
    assert read(data, range="D1:E1").text.endswith("-1.7321,-3.4642\n") and ("Sheet", 1, 6) not in values_of(
        data
    )
    after = edit_workbook(jobs.EditCells([jobs.CellEdit(None, "C1", 70)]), data)[1]
    assert [values_of(after).get(("Sheet", 1, column)) for column in (4, 5, 6)] == [-1.7107, -3.4214, None]


@pytest.mark.heavy
def test_a_workbook_that_is_calculated_by_hand_is_computed_with_libreoffice():
    def fill(book, sheet):
        book.set_calc_mode("manual")
        sheet.write_column("A1", [-100, 60, 60])

    # The second starts from a value that only we can find.
    formulas = ["ROUND(SKEW(A1:A3),4)", "XLOOKUP(60,A1:A3,A1:A3)", "ROMAN(L21)"]
    found = values_of(_computed(workbook(fill), formulas))
    assert [found.get(("Data", row, 12)) for row in (20, 21, 22)] == [-1.7321, 60, "LX"]


@pytest.mark.heavy
def test_a_disputed_part_is_not_computed_with_libreoffice():
    formulas = ["SKEW(A1:A4)*0+1", "SKEW(A1:A4)+MATCH(4,A1:A4)", "MATCH(4+SKEW(A1:A4),A1:A4)"]
    formulas += ["IF(SKEW(A1:A4)>0,YEAR(B1),0)", "IRR({-100,230,-132})+SKEW(A1:A4)"]
    found = values_of(_computed(table([[3], [9], [1], [5]]), formulas))
    assert [found.get(("Data", row, 12)) for row in range(20, 25)] == [1, None, None, None, None]


@pytest.mark.parametrize(
    ("inputs", "wanted"),
    [
        (b'dt2D="1" dtr="1" r1="A1" r2="A2"', [135, 145, 235, 245]),
        (b'dtr="1" r1="A1"', [10, 20, 100, 200]),
        (b'r1="A2"', [30, 40, 30, 40]),
        (b'r1="A2" del1="1"', [None] * 4),
    ],
)
def test_a_what_if_table_follows_its_model(inputs, wanted):
    def fill(_, sheet):
        sheet.write_column("A1", [1, 2, 3])
        sheet.write_formula("B1", "A1+A3", None, 4)
        sheet.write_formula("C5", "B1+A2", None, 6)
        sheet.write_row("D5", [30, 40])
        sheet.write_column("C6", [100, 200])
        if inputs.startswith(b"dtr"):
            sheet.write_row("D5", [10, 20])
            sheet.write_formula("C6", "B1-A3", None, 1)
            sheet.write_formula("C7", "C6*10", None, 10)
        sheet.write_array_formula("D6:E7", "{=1}", None, 1)

    array = b'<f t="array" ref="D6:E7">1</f>'
    data = patched(
        workbook(fill), "xl/worksheets/sheet1.xml", array, b'<f t="dataTable" ref="D6:E7" %b/>' % inputs
    )
    found = values_of(edit_workbook(jobs.EditCells([jobs.CellEdit(None, "A3", 5)]), data)[1])
    assert [found.get(("Data", row, column)) for row in (6, 7) for column in (4, 5)] == wanted
    assert (found["Data", 1, 1], found["Data", 5, 3]) == (1, 8)


def test_another_files_cell_counts_as_the_workbook_last_saw_it():
    def fill(_, sheet):
        sheet.write("A1", 2)
        sheet.write_formula("B1", "A1*[1]Rates!C3", None, 12)
        sheet.write_formula("C1", "A1+[1]Rates!C4", None, 9)

    kind = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = b'</sheets><externalReferences><externalReference r:id="other"/></externalReferences>'
    link = b'<Relationship Id="other" Type="%b/externalLink" Target="link.xml"/></Relationships>' % kind
    data = patched(workbook(fill), "xl/workbook.xml", b"</sheets>", listed)
    data = patched(data, "xl/_rels/workbook.xml.rels", b"</Relationships>", link)
    kept = b"""<externalLink><externalBook><sheetNames><sheetName val="Rates"/></sheetNames><sheetDataSet>
        <sheetData sheetId="0"><row r="3"><cell r="C3"><v>6</v></cell></row></sheetData>
        </sheetDataSet></externalBook></externalLink>"""
    job = jobs.EditCells([jobs.CellEdit(None, "A1", 3)])
    found = values_of(edit_workbook(job, Package(data).rewritten({"xl/link.xml": kept}))[1])
    assert (found["Data", 1, 2], found.get(("Data", 1, 3))) == (18, None)


def test_reading_a_scripts_formula_cannot_take_a_token_apart():
    for secret, is_computed in ((TOKEN, False), ("plain", True)):
        data = with_values(_by_script([secret, "=MID(A1,2,99)"]))
        assert (("Sheet", 1, 2) in values_of(data)) == is_computed


def test_a_part_that_cells_share_follows_its_references_and_the_edit():
    counts = [f"=SUMPRODUCT((LEFT($A$1:$A$3,1)=B{row})*($C$1:$C$3>1))" for row in (1, 2)]
    data = edited(
        table([["ax", "a", 2], ["bx", "b", 3], ["ay", "c", 4]]), {"D1": counts[:1], "D2": counts[1:]}
    )[1]
    for book, found in ((data, [2, 1]), (edited(data, {"A2": "az"})[1], [3, 0])):
        assert [values_of(book)["Data", row, 4] for row in (1, 2)] == found


def test_a_formula_that_there_was_no_time_for_is_told_as_such(monkeypatch):
    monkeypatch.setattr(recalculation, "_SECONDS", -1)
    done = edit_workbook(jobs.EditCells([jobs.CellEdit("Data", "B1", formula="=A1*2")]), table([[1]]))[0]
    assert "take too long to compute: Data!B1" in " ".join(done.notes)
