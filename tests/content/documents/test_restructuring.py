"""All that points at a cell follows it. openpyxl reads the results, and LibreOffice computes them anew."""

import datetime as dt
import io
import random
import re

import openpyxl
import pytest
from openpyxl.utils import get_column_letter
from pydantic import ValidationError

from obsigen.content.documents import jobs
from tests.content.documents.making import parts, read, restructured, saved, workbook

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")

MONTHS = [["Jan", 10, 4], ["Feb", 30, 5], ["Mar", 20, 6]]
APRIL = {"op": "append_rows", "sheet": "Data", "rows": [["Apr", 40, 7, None]]}


def _sales(*, as_table):
    """A list with a computed column and a total, and one of each thing that can point at it."""

    def fill(book, sheet):
        book.calc_on_load = True
        money, titles = book.add_format({"num_format": "#,##0.00"}), ["Month", "Sales", "Cost", "Margin"]
        if as_table:
            columns = [{"header": title} for title in titles]
            columns[0]["total_string"], columns[1]["total_function"] = "Total", "sum"
            columns[3]["formula"] = "=Sales[@[Sales]]-Sales[@[Cost]]"
            sheet.add_table("A1:D5", {"name": "Sales", "columns": columns, "total_row": True})
        else:
            sheet.write_row("A1", titles)
            sheet.write_row("A5", ["Total", "=SUM(B2:B4)"])
            sheet.write_column("D2", [f"=B{row}-C{row}" for row in (2, 3, 4)])
        for row, (month, *figures) in enumerate(MONTHS, 1):
            sheet.write(row, 0, month)
            sheet.write_row(row, 1, figures, money)
        sheet.write_comment("B3", "A good month")
        sheet.data_validation("C2:C4", {"validate": "integer", "criteria": ">", "value": 0})
        rule = {"type": "formula", "criteria": "=$B2>$C2*3", "format": book.add_format({"bold": True})}
        sheet.conditional_format("B2:B4", rule)
        book.define_name("Takings", "=Data!$B$2:$B$4")
        other = book.add_worksheet("Report")
        other.write_column("A1", ["=SUM(Takings)", "=Data!B3", "=Data!B5", '=VLOOKUP("Feb",Data!A2:D4,3,0)'])
        other.add_sparkline("C1", {"range": "Data!B2:B4"})
        chart = book.add_chart({"type": "column"})
        chart.add_series({"categories": "=Data!$A$2:$A$4", "values": "=Data!$B$2:$B$4"})
        other.insert_chart("E1", chart)

    return workbook(fill)


@pytest.fixture(params=[True, False], ids=["table", "plain list"])
def sales(request):
    return _sales(as_table=request.param)


def table(rows):
    """Its formulas have no values yet."""

    def fill(book, sheet):
        book.calc_on_load = True
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)

    return workbook(fill)


def opened(data, **options):
    return openpyxl.load_workbook(io.BytesIO(data), **options)


def values(data, sheet="Data"):
    return [list(row) for row in opened(data, data_only=True)[sheet].values]


def pointers(data):
    book, files = opened(data), parts(data)
    sheet = book.worksheets[0]
    return {
        "name": book.defined_names["Takings"].value,
        "chart": re.findall(r"<c:f>([^<]+)", files["xl/charts/chart1.xml"].decode())[-1],
        "sparkline": re.search(r"<xm:f>([^<]+)", files["xl/worksheets/sheet2.xml"].decode())[1],
        "comment": [cell.coordinate for row in sheet.rows for cell in row if cell.comment],
        "validation": str(sheet.data_validations.dataValidation[0].sqref),
        "rule": [(str(one.sqref), *one.rules[0].formula) for one in sheet.conditional_formatting],
    }


def test_an_appended_row_joins_the_total_the_chart_and_the_rules(sales):
    after = restructured(sales, APRIL)[1]
    assert values(after)[4:] == [["Apr", 40, 7, 33], ["Total", 100, None, None]]
    assert [row[0] for row in values(after, "Report")] == [100, 30, 100, 5]
    assert opened(after)["Data"]["B5"].number_format == "#,##0.00"
    assert pointers(after) == {
        "name": "Data!$B$2:$B$5",
        "chart": "Data!$B$2:$B$5",
        "sparkline": "Data!B2:B5",
        "comment": ["B3"],
        "validation": "C2:C5",
        "rule": [("B2:B5", "$B2>$C2*3")],
    }
    assert b"<c:v>Apr</c:v>" in parts(after)["xl/charts/chart1.xml"]


def test_all_follows_a_new_column_a_new_row_and_a_new_name(sales):
    after = restructured(
        sales,
        {"op": "insert_columns", "sheet": "Data", "at": "B"},
        {"op": "insert_rows", "sheet": "Data", "at": 1, "count": 2},
        {"op": "rename_sheet", "sheet": "Data", "name": "Q1 '26"},
    )[1]
    assert [row[0] for row in values(after, "Report")] == [60, 30, 60, 5]
    assert opened(after)["Report"]["A4"].value == """=VLOOKUP("Feb",'Q1 ''26'!A4:E6,4,0)"""
    assert pointers(after) == {
        "name": "'Q1 ''26'!$C$4:$C$6",
        "chart": "'Q1 ''26'!$C$4:$C$6",
        "sparkline": "'Q1 ''26'!C4:C6",
        "comment": ["C5"],
        "validation": "D4:D6",
        "rule": [("C4:C6", "$C4>$D4*3")],
    }


def test_a_sort_takes_along_comments_and_the_formulas_that_read_one_record(sales):
    after = restructured(
        sales, {"op": "sort", "sheet": "Data", "by": [{"column": "sales", "descending": True}]}
    )[1]
    assert values(after)[1:] == [
        ["Feb", 30, 5, 25],
        ["Mar", 20, 6, 14],
        ["Jan", 10, 4, 6],
        ["Total", 60, None, None],
    ]
    assert pointers(after)["comment"] == ["B2"] and values(after, "Report")[1][0] == 30


@pytest.mark.parametrize("others", [0, 60], ids=["among the results shown", "past them"])
def test_the_reply_gives_no_value_that_a_later_step_changed(others):
    summary = {"op": "add_sheet", "name": "Sum", "rows": [[{"formula": "=SUM(Data!A1:A2)"}]]}
    before = table([[1, *["=A1"] * others], [2]])
    written, after = restructured(before, summary, cells=[{"sheet": "Data", "cell": "A1", "value": 40}])
    told = [line for line in written.diff.splitlines() if "Sum!A1" in line]
    assert (told, values(after, "Sum")) == (["+Sum!A1: =SUM(Data!A1:A2) → 42"], [[42]])


def test_the_reply_takes_no_moved_formula_for_the_one_that_was_in_its_place():
    rows = [[{"formula": "=Data!A1+1"}], [{"formula": "=Data!A1+2"}]]
    steps = {"op": "add_sheet", "name": "Sum", "rows": rows}, {"op": "delete_rows", "sheet": "Sum", "at": 1}
    written, _ = restructured(table([[1]]), *steps, cells=[{"sheet": "Data", "cell": "A1", "value": 40}])
    told = [line for line in written.diff.splitlines() if line.startswith("+Sum!A1")]
    assert told == ["+Sum!A1: =Data!A1+1 → 2", "+Sum!A1: =Data!A1+2 → 42"]


def test_a_deleted_row_leaves_the_ranges_and_one_in_use_is_refused(sales):
    written, after = restructured(sales, {"op": "delete_rows", "sheet": "Data", "at": 2})
    assert "It began with: Jan" in written.diff and pointers(after)["chart"] == "Data!$B$2:$B$3"
    assert [row[0] for row in values(after, "Report")] == [50, 30, 50, 5]
    with pytest.raises(jobs.Fault, match="still use cells that would be deleted: Report!A2"):
        restructured(sales, {"op": "delete_rows", "sheet": "Data", "at": 3})


def test_a_copy_of_a_sheet_computes_from_its_own_cells(sales):
    change = {"sheet": "April", "cell": "B2", "value": 11}
    after = restructured(sales, {"op": "copy_sheet", "sheet": "Data", "name": "April"}, cells=[change])[1]
    assert values(after, "April")[1][3] == 7 and values(after, "April")[4][1] == 61
    assert values(after, "Report")[0][0] == 60 and opened(after)["April"]["B3"].comment


def test_a_sheet_in_use_is_not_deleted_and_another_goes_with_its_parts(sales):
    with pytest.raises(jobs.Fault, match=r"still use the sheet Data: .*Report!A1"):
        restructured(sales, {"op": "delete_sheet", "name": "Data"})
    after = restructured(sales, {"op": "delete_sheet", "name": "Report"})[1]
    assert opened(after).sheetnames == ["Data"] and not any("chart" in name for name in parts(after))


def test_a_filled_column_looks_like_its_neighbour_and_widens_a_table(sales):
    cells = [{"cell": "E1", "value": "Tax"}, {"cell": "E2:E4", "formula": "=B2*0.2"}]
    after = restructured(sales, cells=[cell | {"sheet": "Data"} for cell in cells])[1]
    assert [row[4] for row in values(after)[:4]] == ["Tax", 2, 6, 4]
    assert [one.ref for one in opened(after)["Data"].tables.values()] in ([], ["A1:E5"])


def test_a_tables_renamed_column_is_renamed_in_its_formulas():
    after = restructured(_sales(as_table=True), cells=[{"sheet": "Data", "cell": "C1", "value": "Outlay"}])[1]
    assert "[Outlay]" in opened(after)["Data"]["D2"].value and values(after)[1][3] == 6


def test_formats_rules_and_a_chart(sales):
    after = restructured(
        sales,
        {"op": "format", "sheet": "Data", "range": "A1:D1", "bold": True, "fill": "yellow", "width": 20},
        {"op": "format", "sheet": "Data", "range": "D2:D4", "when": "=D2<10", "color": "#C00000"},
        {"op": "add_chart", "sheet": "Data", "chart": {"type": "line", "series": ["Cost"]}},
    )[1]
    sheet = opened(after)["Data"]
    assert sheet["B1"].font.b and sheet["B1"].fill.fgColor.rgb == "FFFFFF00"
    assert sheet.column_dimensions["B"].width == 20
    (rule,) = sheet.conditional_formatting["D2:D4"]
    assert rule.formula == ["D2<10"] and rule.dxf.font.color.rgb == "FFC00000"
    assert [series.val.numRef.f for series in sheet._charts[0].series] == ["Data!$C$2:$C$4"]


def test_a_block_on_a_new_sheet_has_real_dates_and_text_stays_text():
    rows = [
        ["Day", "Note", {"value": "Sum", "bold": True}],
        ["2026-03-05", "=1+1", {"formula": "=Data!A1*2"}],
    ]
    step = {"op": "add_sheet", "name": "New"}
    after = restructured(table([[4]]), step, cells=[{"sheet": "New", "cell": "A1", "rows": rows}])[1]
    assert values(after, "New")[1] == [dt.datetime(2026, 3, 5), "=1+1", 8]
    assert opened(after)["New"]["B2"].data_type == "s"


def test_a_running_balance_runs_on_after_a_sort_and_a_new_row():
    rows = [
        ["Item", "Amount", "Balance"],
        *([item, n, f"=SUM($B$2:B{n + 1})"] for n, item in enumerate("cab", 1)),
    ]
    steps = {"op": "sort", "by": [{"column": "Item"}]}, {"op": "append_rows", "rows": [["d", 4]]}
    assert values(restructured(table(rows), *steps)[1])[1:] == [
        ["a", 2, 2],
        ["b", 3, 5],
        ["c", 1, 6],
        ["d", 4, 10],
    ]


def test_duplicates_go_whatever_their_letter_case_and_the_first_stays():
    rows = [["Mail", "Paid"], ["a@x", 1], ["b@x", 2], ["A@X ", 3], ["c@x", 4]]
    written, after = restructured(table(rows), {"op": "remove_duplicates", "columns": ["Mail"]})
    assert values(after) == [*rows[:3], rows[4]] and "row 4 (as 2)" in written.diff


def _awkward(_, sheet):
    for row, cells in enumerate([["Name", "Sum"], ["b", 1], ["a", 2], ["c", 3]]):
        sheet.write_row(row, 0, cells)
    sheet.write_array_formula("D7:D8", "{=B2:B3*2}", None, 2)
    sheet.write_formula("F9", '=INDIRECT("B3")', None, 2)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"op": "insert_rows", "at": 8}, "split the array formula in D7:D8"),
        ({"op": "insert_rows", "at": 2}, "by counting or by a text.*Data!F10"),
        ({"op": "insert_rows", "at": "B"}, "`at` is a row's number"),
        ({"op": "delete_columns", "at": 2}, "`at` is a column's letter"),
        ({"op": "sort", "range": "A1:B4", "by": [{"column": "Age"}]}, "'Age'.*They are: A Name, B Sum"),
        ({"op": "sort", "range": "A1:A4", "by": [{"column": "Name"}]}, "column B belongs to the same rows"),
        ({"op": "append_rows", "range": "A1:B4", "rows": [["d", 4, 5]]}, "has 3 cells"),
        ({"op": "add_sheet", "name": "data"}, "a sheet named data already"),
        ({"op": "delete_sheet", "name": "Data"}, "needs one sheet"),
        ({"op": "format", "range": "A1", "fill": "reddish"}, "`fill` is a colour"),
    ],
)
def test_what_would_come_out_wrong_is_refused_by_name(step, message):
    with pytest.raises(jobs.Fault, match=message):
        restructured(workbook(_awkward), step)


def test_a_failed_step_is_named_and_a_wrong_one_is_shown_a_right_one():
    with pytest.raises(jobs.Fault, match="step 2, add_sheet; no step was kept"):
        restructured(table([[1]]), *[{"op": "add_sheet", "name": "B"}] * 2)
    with pytest.raises(jobs.Fault, match="Steps are done before `cells`"):
        restructured(table([[1]]), {"op": "add_sheet", "name": "Data"}, cells=[{"cell": "A2", "value": 2}])
    with pytest.raises(ValidationError, match=r'sort needs `by`. A right step is \{"op": "sort", "by"'):
        restructured(table([[1]]), {"op": "sort"})


@pytest.mark.parametrize("seed", range(12))
def test_empty_lines_that_come_and_go_change_no_value(seed):
    chance = random.Random(seed)

    def cell():
        return "".join(map(chance.choice, (["", "$"], "ABCD", ["", "$"], "123456")))

    def fill(book, sheet):
        book.calc_on_load = True
        for row in range(6):
            sheet.write_row(row, 0, [chance.randint(1, 999) for _ in range(4)])
        forms = "=Data!{}-Data!{}", "=SUM(Data!{}:{})", "=MAX(Data!{}:{})+SUM(Data!B:C,Data!2:3)"
        formulas = [chance.choice(forms).format(cell(), cell()) for _ in range(12)]
        book.add_worksheet("Report").write_column("A1", formulas)

    before = restructured(workbook(fill), cells=[{"sheet": "Data", "cell": "A1:D1", "value": 5}])[1]
    steps = [
        {"op": op, "sheet": "Data", "at": name(chance.randint(1, 7)), "count": chance.randint(1, 3)}
        for op, name in chance.choices([("insert_rows", int), ("insert_columns", get_column_letter)], k=3)
    ]
    moved = restructured(before, *steps)[1]
    assert read(moved, sheet="Report").text == read(before, sheet="Report").text
    back = restructured(
        moved, *(step | {"op": step["op"].replace("insert", "delete")} for step in steps[::-1])
    )[1]
    assert read(back, sheet="Report").text == read(before, sheet="Report").text and values(back) == values(
        before
    )


def test_a_row_is_deleted_from_one_of_two_things_side_by_side_only_by_naming_it():
    data = table([["Day", "Made", "", "Best"], ["Mon", 4, "", "=MAX(B2:B4)"], ["Tue", 3], ["Wed", 2]])
    with pytest.raises(jobs.Fault, match=r'goes through A1:B4, D1:D2.*"A:B"'):
        restructured(data, {"op": "delete_rows", "at": 2})
    after = restructured(data, {"op": "delete_rows", "at": 2, "range": "A:B"})[1]
    assert values(after)[1] == ["Tue", 3, None, 3]


@pytest.mark.parametrize("step", [{"op": "append_rows"}, {"op": "insert_rows", "at": 5}])
def test_totals_that_name_each_cell_or_stand_lower_take_in_a_new_row(step):
    rows = [["Job", "Pay"], ["a", 1], ["b", 2], ["c", 3], ["Mean", "=(B2+B3+B4)/3"], ["Sum", "=B2+B3+B4"]]
    after = restructured(table([*rows, ["Count", "=COUNT(B2:B4)"]]), step | {"rows": [["d", 6]]})[1]
    assert values(after)[4:] == [["d", 6], ["Mean", 3], ["Sum", 12], ["Count", 4]]


def test_a_record_written_below_a_plain_list_joins_it_and_an_appended_total_does_not():
    rows = [["Day", "Made", "Twice", "", "=SUM(B2:B3)"], ["Mon", 4, "=B2*2"], ["Tue", 3, "=B3*2"]]
    after = restructured(table(rows), cells=[{"cell": "A4", "rows": [["Wed", 2]]}])[1]
    assert values(after)[3][:3] == ["Wed", 2, 4] and values(after)[0][4] == 9
    after = restructured(after, {"op": "append_rows", "rows": [["Total", {"formula": "=SUM(B2:B4)"}]]})[1]
    assert values(after)[4][:3] == ["Total", 9, None] and values(after)[0][4] == 9


def test_a_new_chart_states_what_a_newer_excel_would_take_otherwise():
    rows = [["Site", "Sales"], ["North", 1], ["South", 2]]
    steps = [{"op": "add_chart", "chart": {"type": kind}} for kind in ("line", "pie")]
    line, pie = opened(restructured(table(rows), *steps)[1])["Data"]._charts
    assert line.x_axis.delete is line.y_axis.delete is line.series[0].smooth is False
    assert pie.series[0].dLbls.showPercent and pie.series[0].dLbls.showSerName is False


@pytest.mark.parametrize(("new", "total"), [({"value": 4}, 7), ({"formula": "=AVERAGE(B2:C2)"}, 3)])
@pytest.mark.parametrize("is_one_call", [True, False])
def test_a_total_takes_in_a_new_column_of_figures_but_no_mean(new, total, is_one_call):
    data = table([["Item", "Jan", "Feb", "Total"], ["Rent", 1, 2, "=SUM(B2:C2)"]])
    step, cells = {"op": "insert_columns", "at": "D"}, [{"cell": "D1", "value": "New"}, {"cell": "D2", **new}]
    data, steps = (data, [step]) if is_one_call else (restructured(data, step)[1], [])
    assert values(restructured(data, *steps, cells=cells)[1])[1][4] == total


def test_a_chart_with_a_series_for_each_row_gets_one_more():
    def fill(book, sheet):
        chart = book.add_chart({"type": "column"})
        for row, cells in enumerate([["Item", "Jan", "Feb"], ["Rent", 1, 2], ["Food", 3, 4]]):
            sheet.write_row(row, 0, cells)
        for row in (1, 2):
            chart.add_series({"name": ["Data", row, 0], "values": ["Data", row, 1, row, 2]})
        sheet.insert_chart("F1", chart)

    after = restructured(workbook(fill), {"op": "append_rows", "rows": [["Fuel", 5, 6]]})[1]
    last = opened(after)["Data"]._charts[0].series[2]
    assert (last.tx.strRef.f, last.val.numRef.f) == ("Data!$A$4", "Data!$B$4:$C$4")


def test_a_wide_range_is_charted_by_its_rows():
    data = table([["", *"abcde"], ["Cash", 1, 2, 3, 4, 5]])
    after = restructured(data, {"op": "add_chart", "chart": {"type": "line", "range": "A1:F2"}})[1]
    (series,) = opened(after)["Data"]._charts[0].series
    assert (series.cat.strRef.f, series.val.numRef.f) == ("Data!$B$1:$F$1", "Data!$B$2:$F$2")


def test_a_formula_that_only_the_last_records_lack_goes_on():
    rows = [
        ["Item", "Cost", "Twice"],
        *([name, 1, f"=B{row}*2"] for row, name in enumerate("abcd", 2)),
        ["e", 1],
    ]
    assert values(restructured(table(rows), {"op": "append_rows", "rows": [["f", 4]]})[1])[-1] == ["f", 4, 8]


def test_a_sheet_goes_before_another_whose_names_stay_its_own():
    def fill(book, _):
        book.add_worksheet("Summary").print_area("A1:B2")

    book = opened(
        restructured(workbook(fill), {"op": "copy_sheet", "sheet": "Data", "name": "B", "before": "Summary"})[
            1
        ]
    )
    assert (
        book.sheetnames == ["Data", "B", "Summary"]
        and book["Summary"].print_area
        and not book["B"].print_area
    )


def test_rows_put_into_a_form_with_empty_lines_start_at_its_first_column():
    def fill(_, sheet):
        sheet.write_row(0, 0, ["Item", "Count", "Amount"])
        for row in (2, 3):
            sheet.write(f"C{row}", f"=B{row}*2", None, 0)
        sheet.write_row(3, 0, ["Total", None, "=SUM(C2:C3)"])

    after = restructured(workbook(fill), {"op": "insert_rows", "at": 4, "rows": [["Beam", 8, None]]})[1]
    assert values(after)[3:] == [["Beam", 8, 16], ["Total", None, 16]]


def _with_pivot():
    from openpyxl.pivot import cache, table

    sheet = (book := openpyxl.Workbook()).active
    for row in (
        ["Id", "Note", "Region", "Sum"],
        [1, "a", "East", 5],
        [2, "b", "West", 7],
        [3, "c", "East", 1],
    ):
        sheet.append(row)
    sheet.title, regions = "Data", cache.SharedItems(_fields=[cache.Text(v="East"), cache.Text(v="West")])
    items = [table.FieldItem(x=0), table.FieldItem(x=1), table.FieldItem(t="default")]
    pivot = table.TableDefinition(
        name="ByRegion",
        cacheId=1,
        dataCaption="Values",
        location=table.Location("A3:B6", 1, 1, 1),
        pivotFields=[
            table.PivotField(),
            table.PivotField(),
            table.PivotField(axis="axisRow", items=items),
            table.PivotField(dataField=True),
        ],
        rowFields=[table.RowColField(2)],
        dataFields=[table.DataField(name="All", fld=3)],
    )
    pivot.cache = cache.CacheDefinition(
        cacheSource=cache.CacheSource(
            "worksheet", worksheetSource=cache.WorksheetSource("A1:D4", sheet="Data")
        ),
        cacheFields=[
            cache.CacheField(
                name=cell.value, sharedItems=regions if cell.column == 3 else cache.SharedItems()
            )
            for cell in sheet[1]
        ],
    )
    book.create_sheet("Pivot").add_pivot(pivot)
    return saved(book)


@pytest.mark.heavy
def test_a_pivot_table_shows_the_same_fields_after_columns_of_its_source_move(libreoffice):
    steps = {
        "less": {"op": "delete_columns", "at": "B"},
        "more": {"op": "insert_columns", "at": "B", "count": 2},
    }
    files = {
        f"{name}.xlsx": restructured(_with_pivot(), step | {"sheet": "Data"})[1]
        for name, step in steps.items()
    }
    for refreshed in libreoffice(files, "xlsx").values():
        assert [row[:2] for row in values(refreshed, "Pivot") if row[0] in ("East", "West")] == [
            ["East", 6],
            ["West", 7],
        ]
    with pytest.raises(jobs.Fault, match="pivot table"):
        restructured(_with_pivot(), {"op": "delete_columns", "sheet": "Data", "at": "C"})


def test_a_row_of_nulls_continues_a_list_that_is_all_formulas():
    def fill(_, sheet):
        sheet.write_row(0, 0, ["Week", "Day"])
        for row in (2, 3, 4):
            sheet.write(f"A{row}", "=ROW()-1", None, row - 1)
            sheet.write(f"B{row}", f"=A{row}*7", None, 7 * row - 7)

    assert values(restructured(workbook(fill), {"op": "append_rows", "rows": [[None]]})[1])[-1] == [4, 28]


def test_figures_that_are_stored_as_text_are_not_charted_as_zero():
    chart = {"op": "add_chart", "chart": {"type": "column", "series": ["Sales"]}}
    with pytest.raises(jobs.Fault, match="B2 holds the text"):
        restructured(table([["Month", "Sales"], ["May", "$5,000"], ["June", 7400]]), chart)
    assert "xl/charts/chart1.xml" in parts(
        restructured(table([["Month", "Sales"], ["May", 5000], ["June", 7400]]), chart)[1]
    )


def test_a_new_row_is_high_enough_for_its_wrapped_text():
    def fill(book, sheet):
        for number, row in enumerate([["Id", "Risk"], [1, "Fire"], [2, "Flood"]]):
            sheet.write_row(number, 0, row, book.add_format({"text_wrap": True}))

    after = restructured(
        workbook(fill), {"op": "append_rows", "rows": [[3, "Delay of four weeks or more"], [4, "Rust"]]}
    )[1]
    heights = [opened(after)["Data"].row_dimensions[row].height for row in (4, 5)]
    assert heights[0] >= 45 and heights[1] is None
