"""The sample job: a workbook of made-up complaints with three slips in it, and what an agent makes of it."""

import csv
import datetime as dt
import re
import zipfile
from pathlib import Path
from typing import Any

import xlsxwriter

from harness.device import Json

WORKBOOK = "complaints-2026.xlsx"
MONTHS = "cost-by-month.xlsx"
NEW_MONTH = {"op": "append_rows", "rows": [["January", 2800, 2, None]]}
_SLIPS: dict[str, str | int] = {"D6": "Seal laek", "E8": 5100, "E11": 69}
CORRECTIONS = [
    {"sheet": "Complaints", "cell": cell, "value": value}
    for cell, value in (("D6", "Seal leak"), ("E8", 510), ("E11", 690))
]
RANKING = "SELECT Cause, count(*) AS Complaints, sum(Cost) AS Cost FROM Complaints GROUP BY 1 ORDER BY 3 DESC"


def write_workbook(folder: Path) -> None:
    """As people keep one: a title above the header, and a total below."""
    with Path(__file__).with_name("complaints.csv").open(encoding="utf-8", newline="") as table:
        _, *rows = csv.reader(table)
    with xlsxwriter.Workbook(folder / WORKBOOK) as book:
        sheet, bold = book.add_worksheet("Complaints"), book.add_format({"bold": True})
        dated, money = (book.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "#,##0"))
        sheet.set_column(0, 3, 18)
        sheet.write("A1", "Complaints 2026", bold)
        sheet.write_row("A3", ["Date", "Product", "Batch", "Cause", "Cost"], bold)
        total = 0.0
        for number, (date, product, batch, cause, cost) in enumerate(rows, 4):
            typed = float(_SLIPS.get(f"E{number}", cost))
            sheet.write_datetime(f"A{number}", dt.date.fromisoformat(date), dated)
            sheet.write_row(f"B{number}", [product, batch, _SLIPS.get(f"D{number}", cause)])
            sheet.write(f"E{number}", typed, money)
            total += typed
        last = len(rows) + 3
        sheet.write(f"A{last + 1}", "Total", bold)
        sheet.write_formula(f"E{last + 1}", f"=SUM(E4:E{last})", money, total)


def write_months(folder: Path) -> None:
    """An Excel table with a calculated column, a totals row and a chart."""
    months = [("October", 4200, 3), ("November", 3150, 2), ("December", 5600, 4)]
    with xlsxwriter.Workbook(folder / MONTHS) as book:
        sheet, money = book.add_worksheet("Months"), book.add_format({"num_format": "#,##0"})
        columns = [
            {"header": "Month", "total_string": "Total"},
            {"header": "Cost", "format": money, "total_function": "sum", "total_value": 12950},
            {"header": "Complaints", "total_function": "sum", "total_value": 9},
            {"header": "Each", "format": money, "formula": "=Costs[@[Cost]]/Costs[@[Complaints]]"},
        ]
        sheet.add_table("A1:D5", {"name": "Costs", "columns": columns, "data": months, "total_row": True})
        sheet.set_column(0, 3, 14)
        chart = book.add_chart({"type": "column"})
        chart.add_series({"name": "Cost", "categories": "=Months!$A$2:$A$4", "values": "=Months!$B$2:$B$4"})
        sheet.insert_chart("F2", chart)


def chart_range(folder: Path) -> str:
    """The cells that the chart of the months plots, as the file has them."""
    with zipfile.ZipFile(folder / MONTHS) as book:
        return str(re.findall(r"<c:f>([^<]+)", book.read("xl/charts/chart1.xml").decode())[-1])


def charted(ranking: list[list[Any]]) -> Json:
    totals = [{"formula": f"=SUM({column}2:{column}{len(ranking) + 1})", "bold": True} for column in "BC"]
    return {
        "name": "Causes",
        "rows": [["Cause", "Complaints", "Cost"], *ranking, ["Total", *totals]],
        "formats": [None, None, "#,##0 €"],
        "chart": {"title": "Cost by cause", "series": ["Cost"]},
    }


def report(ranking: list[list[Any]]) -> str:
    lines = "".join(f"| {cause} | {count} | {cost:,} € |\n" for cause, count, cost in ranking)
    return f"# Causes of complaints, 2026\n\n| Cause | Complaints | Cost |\n|---|---|---|\n{lines}"
