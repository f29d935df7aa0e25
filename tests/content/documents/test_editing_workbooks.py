"""What was not edited keeps its bytes, and an old total is never shown as current."""

import datetime as dt
import io
import re

import openpyxl
import pytest

from obsigen.content.documents import jobs
from obsigen.content.documents.formats import xlsx
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.package import Package, links_part
from obsigen.content.documents.formats.parts import Parts
from tests.content.documents.making import edited, parts, patched, read, table, workbook, zipped
from tests.support.samples import TOKEN

SHEET = "xl/worksheets/sheet1.xml"


def edit(data, **cells):
    return edited(data, cells)


def _costs(book, sheet):
    sheet.add_table("A1:B3", {"name": "Costs", "columns": [{"header": "Day"}, {"header": "Cost"}]})
    for row in (1, 2):
        sheet.write_datetime(row, 0, dt.date(2026, 3, row), book.add_format({"num_format": "dd.mm.yyyy"}))
        sheet.write(row, 1, row * 10)
    book.define_name("First", "=Data!$B$2")
    other = book.add_worksheet("It's")
    formulas = [
        ("=A2+1", 31),
        ("=SUM(Costs[Cost])", 30),
        ("=First*2", 20),
        ('=INDIRECT("A2")&"x"', "30x"),
    ]
    for row, (formula, value) in enumerate([*formulas, ("=Data!B3", 20), ("=10/Data!B2>1", False)]):
        other.write_formula(row, 0, formula, None, value)
    chart = book.add_chart({"type": "bar"})
    chart.add_series({"values": "=Data!$B$2:$B$3"})
    sheet.insert_chart("H1", chart)
    sheet.insert_textbox("H20", "Draft")
    sheet.add_sparkline("C2", {"range": "Data!B2:B3"})
    sheet.merge_range("E5:F5", "Wide")
    sheet.write_array_formula("G1:G2", "{=Z2:Z3*0}", None, 0)


def _filled_down():
    def fill(_, sheet):
        for row in range(3):
            sheet.write(row, 0, row + 1)
            sheet.write_formula(row, 1, f"=A{row + 1}*$A$1", None, row + 1)

    data = patched(workbook(fill), SHEET, b"<f>A1*", b'<f t="shared" ref="B1:B3" si="0">A1*')
    for row in (2, 3):
        data = patched(data, SHEET, b"<f>A%d*$A$1</f>" % row, b'<f t="shared" si="0"/>')
    return data


def _with_a_macro_function(_, sheet):
    sheet.write_row(0, 0, [1, 2])
    for row, (formula, value) in enumerate(
        [("=Tax(A1)", 7), ("=A2+1", 8), ("=Tax(B1)", 9), ("=A4+A1", 10)], 1
    ):
        sheet.write_formula(row, 0, formula, None, value)


def test_dependents_are_recalculated_and_all_else_keeps_its_bytes():
    before = workbook(_costs)
    written, after = edit(
        before, B2=5, A3="2026-12-24", A4="2026-12-25", D9="=1+1 <&> _x0041_", C9=["=MAXIFS(B2:B3,B2:B3,5)"]
    )
    assert read(after, sheet="It's").text == "## Sheet: It's\n26\n25\n10\n25x\n20\nTRUE\n"
    assert read(after, range="Data!A3:D9").text.startswith(
        "## Sheet: Data (A3:D9)\n24.12.2026,20\n25.12.2026,\n\n\n\n\n,,5,=1+1 <&> _x0041_\n"
    )
    assert (
        "-Data!B2: 10\n+Data!B2: 5\n" in written.diff and "+It's!A2: =SUM(Costs[Cost]) → 25\n" in written.diff
    )
    assert "The table Costs now ends at row 4." in written.notes
    old, new = parts(before), parts(after)
    assert list(old) == list(new) and b"sparkline" in new[SHEET] and b"_xlfn.MAXIFS" in new[SHEET]
    assert {name for name in old if old[name] != new[name]} == {
        SHEET,
        "xl/worksheets/sheet2.xml",
        "xl/tables/table1.xml",
        "xl/charts/chart1.xml",
    }


def test_what_cannot_be_computed_reads_as_stale_and_is_computed_on_opening():
    written, after = edit(workbook(_with_a_macro_function), A1=5)
    part = read(after)
    assert (
        part.text == "## Sheet: Data\n5,2\n=Tax(A1),\n=A2+1,\n9,\n14,\n" and "no current value" in part.remark
    )
    assert "Data!A2, Data!A3" in written.notes[0] and b'fullCalcOnLoad="1"' in parts(after)["xl/workbook.xml"]
    assert read(edit(workbook(_with_a_macro_function), C1=["=A4*2"])[1]).text.startswith(
        "## Sheet: Data\n1,2,18\n7,"
    )


def test_overwriting_the_first_of_a_filled_down_formula_keeps_the_rest():
    files = parts(_filled_down()) | {"xl/calcChain.xml": '<calcChain><c r="B1" i="1"/></calcChain>'}
    link = b'<Relationship Id="c" Type="x/calcChain" Target="calcChain.xml"/></Relationships>'
    data = patched(zipped(files), "xl/_rels/workbook.xml.rels", b"</Relationships>", link)
    after = edit(data, B1=9, A3=5)[1]
    assert read(after, formulas=True).text == "## Sheet: Data\n1,9\n2,=A2*$A$1 → 2\n5,=A3*$A$1 → 5\n"
    assert not any(b"calcChain" in part for part in parts(after).values())


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"F5": 1}, "merged into E5:F5, so set E5"),
        ({"G2": 1}, "array formula"),
        ({"B1": "Day"}, "two columns of one name"),
        ({"A9": ["=SUM(A1"]}, "not valid"),
        ({"A9": ["=SUM(A1;A2)"]}, "commas between arguments"),
        ({"A9": ["=cmd|'/c calc'!A0"]}, "not valid"),
        ({"A9": ["=[@Cost]*2"]}, "in no table"),
        ({"A9": "x" * 40_000}, "32,767"),
        ({"XFE1": 1}, "must be cells such as"),
    ],
)
def test_an_edit_that_would_damage_the_workbook_is_refused(cells, message):
    with pytest.raises(jobs.Fault, match=message):
        edit(workbook(_costs), **cells)


def test_a_formula_cannot_take_a_token_apart():
    for secret, shown in ((TOKEN, "=MID(A1,2,99)"), ("plain", "lain")):
        assert (
            read(edit(table([[secret]]), B1=["=MID(A1,2,99)"])[1], range="B1")
            .text.strip('"\n')
            .endswith(shown)
        )


def test_only_references_move_when_a_formula_is_filled():
    formula = Formula("""LOG10(A1)&"B2"&'Q1 x'!$A2+SUM(C:$D,T1[A1])+Q1!B$1""", down=2, across=1)
    assert formula.text == """LOG10(B3)&"B2"&'Q1 x'!$A4+SUM(D:$D,T1[A1])+'Q1'!C$1"""


def test_an_empty_sheet_takes_values_and_formulas():
    written, after = edit(table([]), C3=4, A1=["=C3/0"], B1=["=C3&C3"], D1=True)
    assert read(after).text == "## Sheet: Data\n#DIV/0!,44,,TRUE\n\n,,4,\n"
    assert written.notes == ["These formulas now give an error: Data!A1."]


def _sales(total_row):
    def fill(book, sheet):
        margin = {"header": "Twice", "formula": "=Sales[@[Revenue]]*2", "total_function": "sum"}
        columns = [
            {"header": "Month", "total_string": "Total"},
            {"header": "Revenue", "total_function": "sum"},
            margin,
        ]
        options = {
            "name": "Sales",
            "columns": columns,
            "data": [["May", 10], ["June", 20]],
            "total_row": total_row,
        }
        sheet.add_table(0, 0, 2 + total_row, 2, options)
        for cell, formula in (("F1", "SUM(Sales[Twice])"), ("G1", "SUM(B2:B3)"), ("H1", "B3")):
            sheet.write_formula(cell, formula)
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"categories": "=Data!$A$2:$A$3", "values": "=Data!$B$2:$B$3"})
        sheet.insert_chart("J1", chart)
        book.calc_on_load = True

    return workbook(fill)


def test_a_tables_totals_row_is_not_overwritten():
    with pytest.raises(jobs.Fault, match=r"totals row of the table Sales.*append_rows"):
        edited(_sales(total_row=True), {"A4": "July", "B4": 30, "B5": ["=SUM(B2:B4)"]})


def test_a_row_below_a_table_joins_it_with_its_formulas_sums_and_chart():
    after = edit(_sales(total_row=False), A4="July", B4=30, A5="Total", B5=["=SUM(Sales[Revenue])"])[1]
    assert read(after).text.splitlines()[1::3] == ["Month,Revenue,Twice,,,120,60,20", "July,30,60,,,,,"]
    assert read(after, range="A5:C5").text.endswith("Total,60\n")
    assert b"Data!$B$2:$B$4" in parts(after)["xl/charts/chart1.xml"]
    assert parts(after)["xl/tables/table1.xml"].count(b'ref="A1:C4"') == 2


def _with_a_pivot_table():
    def fill(_, sheet):
        sheet.write_column("A1", ["Cost", 1])
        sheet.write_formula("A3", "B1*2", None, 2)
        sheet.write("B1", 1)
        sheet.write_column("D1", ["Sum of Cost", 3])
        sheet.write_formula("F1", "D2+1", None, 4)

    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(kind, target):
        listing = 'Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'
        return f'<{listing}><Relationship Id="p" Type="{kinds}/{kind}" Target="{target}"/></Relationships>'

    source = '<cacheSource type="worksheet"><worksheetSource ref="A1:A3" sheet="Data"/></cacheSource>'
    pivot = {
        "xl/worksheets/_rels/sheet1.xml.rels": link("pivotTable", "../pivot.xml"),
        "xl/pivot.xml": f'<pivotTableDefinition {main}><location ref="D1:D2"/></pivotTableDefinition>',
        "xl/_rels/pivot.xml.rels": link("pivotCacheDefinition", "cache.xml"),
        "xl/cache.xml": f'<pivotCacheDefinition {main} refreshOnLoad="0">{source}</pivotCacheDefinition>',
    }
    return zipped(parts(workbook(fill)) | pivot)


@pytest.mark.parametrize(("cell", "is_source"), [("A2", True), ("B1", True), ("B2", False)])
def test_a_pivot_table_whose_source_changes_reads_as_stale_and_is_refreshed_on_opening(cell, is_source):
    written, after = edited(_with_a_pivot_table(), {cell: 5})
    part = read(after, range="D1:F2")
    assert part.text.endswith(",,=D2+1\n[stale: 3],,\n" if is_source else ",,4\n3,,\n")
    assert ("stale" in part.remark) == ("stale" in str(written.notes)) == is_source
    assert (b'refreshOnLoad="1"' in parts(after)["xl/cache.xml"]) == is_source
    with pytest.raises(jobs.Fault, match="part of a pivot table"):
        edited(after, {"D2": 1})


def test_a_formula_that_gives_a_date_is_shown_as_one():
    def fill(book, sheet):
        sheet.write_datetime("A1", dt.date(2026, 3, 1), book.add_format({"num_format": "dd.mm.yyyy"}))
        sheet.write_blank("G1", None, book.add_format({"num_format": "0"}))
        sheet.set_column("C:C", 30)

    formulas = ["=A1+30", "=B1+1", "=EOMONTH(A1,1)", "=C1-A1", "=A1-46000", "=A1+1"]
    cells = {f"{column}1": [formula] for column, formula in zip("BCDEFG", formulas, strict=True)}
    _, after = edit(workbook(fill), **cells)
    assert read(after).text.splitlines()[1] == "01.03.2026,31.03.2026,01.04.2026,2026-04-30,31,82,46083"
    sheet = openpyxl.load_workbook(io.BytesIO(after), data_only=True).active
    assert sheet["D1"].value == dt.datetime(2026, 4, 30)
    assert [int(sheet.column_dimensions[column].width) for column in "BCD"] == [12, 30, 12]


@pytest.mark.parametrize("formula", ["=SUBTOTAL(109,B1:B3)+C2", "=SUM(1:3)+COUNTA(A:A)"])
def test_a_large_sheet_that_is_read_by_columns_computes_alike(monkeypatch, formula):
    def fill(_, sheet):
        for row in range(3):
            sheet.write_row(row, 0, [f"r{row}", row + 1, 10 * row])
        sheet.set_row(2, options={"hidden": True})

    whole = edit(workbook(fill), B1=5, D9=[formula])[1]
    monkeypatch.setattr(xlsx, "_LARGE_SHEET_BYTES", 0)
    assert read(edit(workbook(fill), B1=5, D9=[formula])[1]).text == read(whole).text


def filled_down(_, sheet):
    """Each third formula breaks the column's pattern, by a figure that looks like a row."""
    for row in range(1, 61):
        sheet.write(row - 1, 0, row)
        formula, value = (
            (f"=A{row}+A$1+{row}%", row * 1.01 + 1) if row % 3 else (f"=A{row}+A$2+1%", row + 2.01)
        )
        sheet.write_formula(row - 1, 1, formula, None, value)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    ("usual", "spelling"),
    [(b"", b""), (rb'<c r="\w+"', b"<c"), (rb'<row r="\w+"', b"<row"), (rb'<c r="B(\d+)"', rb'<c r="b\1"')],
)
def test_each_formula_of_a_column_reads_its_own_cells(monkeypatch, is_large, usual, spelling):
    files = parts(workbook(filled_down))
    files[SHEET] = re.sub(usual, spelling, files[SHEET])
    if is_large:
        monkeypatch.setattr(xlsx, "_LARGE_SHEET_BYTES", 0)
        monkeypatch.setattr(xlsx, "_BATCH", 7)
    after = edit(zipped(files), A1=100, A60=0)[1]
    values = {at[1]: cell.value for at, cell in xlsx.Workbook(Package(after)).cells() if cell.formula}
    expected = {row: row * 1.01 + 100 if row % 3 else row + 2.01 for row in range(1, 61)}
    assert values == pytest.approx(expected | {1: 200.01, 60: 2.01})


def test_versions_of_a_workbook_share_its_texts_only_while_they_are_the_same():
    book = xlsx.Workbook(Package(workbook(lambda _, sheet: sheet.write_row(0, 0, ["a", "~~b~~"]))))
    assert book.strings == ["a", r"\~\~b\~\~"]
    assert xlsx.Workbook(book.package, plain=True).strings == ["a", "~~b~~"]
    changed = book.package.read("xl/sharedStrings.xml").replace(b">a<", b">c<")
    assert book.with_parts({"xl/sharedStrings.xml": changed}).strings[0] == "c"


def test_a_later_version_of_a_file_has_its_own_links():
    package = Package(workbook(_costs))
    assert package.related(SHEET, "table")
    assert not package.with_parts({links_part(SHEET): None}).links(SHEET)
    file = Parts(package)
    assert file.related(SHEET, "table")
    file.remove_related(SHEET, "table")
    assert "table" not in {link.kind for link in file.links(SHEET).values()}
