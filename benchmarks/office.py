"""Querying and editing a large workbook against openpyxl, and filling letters against python-docx."""

import datetime as dt
import re
import shutil
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import docx
import openpyxl
import psutil
import xlsxwriter

from benchmarks.measuring import heading, is_quick, medians, row, scratch_home, timed
from harness.device import Device, run_cli

SQL = "SELECT Region, sum(Total) FROM Data GROUP BY Region"


def write_workbook(path: Path, rows: int) -> None:
    """Eight columns, one of them formulas, and a total on a second sheet."""
    with xlsxwriter.Workbook(path) as book:
        book.calc_on_load = False
        sheet, dated = book.add_worksheet("Data"), book.add_format({"num_format": "yyyy-mm-dd"})
        titles = ["Id", "Day", "Region", "Product", "Count", "Price", "Note", "Total"]
        sheet.add_table(0, 0, rows, 7, {"columns": [{"header": title} for title in titles]})
        totals = []
        for at in range(1, rows + 1):
            count, price = at % 11, at % 97 / 4
            sheet.write_row(
                at, 0, [at, None, f"R{at % 7}", f"P{at % 300}", count, price, f"note {at % 5000}"]
            )
            sheet.write_datetime(at, 1, dt.date(2026, 1, 1) + dt.timedelta(at % 365), dated)
            sheet.write_formula(at, 7, f"=E{at + 1}*F{at + 1}", None, count * price)
            totals.append(count * price)
        book.add_worksheet("Sum").write_formula(0, 0, "=SUM(Data!H:H)", None, sum(totals))


def first_and_repeated_query(book: Path) -> tuple[float, float]:
    with Device() as device:
        query = partial(device.call, "query_table", path=f"S/{book.name}", sql=SQL)
        return timed(query), timed(query)


def main() -> None:
    rows, rounds = (5000, 1) if is_quick(__doc__) else (100_000, 3)
    with scratch_home() as home:
        (home / "S").mkdir()
        write_workbook(book := home / "S/a.xlsx", rows)
        run_cli("share", home / "S")
        shutil.copy(book, home / "S/b.xlsx")
        cells = [{"sheet": "Data", "cell": f"E{at}", "value": 99} for at in (2, rows // 2, rows)]
        with Device() as device, watching_workers(device) as peak:
            editing = timed(partial(device.call, "edit_workbook", path="S/b.xlsx", cells=cells))
        repeats = []

        def first_query() -> float:
            first, again = first_and_repeated_query(book)
            repeats.append(again)
            return first

        loading, querying = medians(
            rounds, partial(timed, partial(openpyxl.load_workbook, book)), first_query
        )
    heading(f"{rows:,} rows", "ms", "of openpyxl's load")
    for name, taken in (
        ("openpyxl's load", loading),
        ("grouped sum", querying),
        ("the same again", statistics.median(repeats)),
    ):
        row(name, taken, f"{taken / loading:.1%}")
    heading("three cells edited", "ms", "of openpyxl's load", "the worker's peak, MiB")
    row("with recalculation", editing, f"{editing / loading:.1%}", max(peak))
    appending(rows)
    letters(30 if rows < 100_000 else 300)


def appending(rows: int) -> None:
    new = [[rows + at, "2027-01-04", "R1", "P1", 2, 2.5, "new", None] for at in range(1, 101)]
    step = {"op": "append_rows", "sheet": "Data", "rows": new}
    with scratch_home() as home:
        (home / "S").mkdir()
        write_workbook(book := home / "S/a.xlsx", rows)
        run_cli("share", home / "S")
        bare = timed(lambda: openpyxl.load_workbook(book).save(home / "b.xlsx"))
        with Device() as device, watching_workers(device) as peak:
            ours = timed(partial(device.call, "edit_workbook", path="S/a.xlsx", steps=[step]))
    heading("100 rows appended", "ms", "of openpyxl's load and save", "the worker's peak, MiB")
    row("with their formulas", ours, f"{ours / bare:.1%}", max(peak))


def letters(count: int) -> None:
    with scratch_home() as home:
        (folder := home / "S").mkdir()
        template = docx.Document()
        for text in ("Dear {{Name}},", "You owe us {{Amount}}.", *["We thank you for your order."] * 20):
            template.add_paragraph(text)
        template.save(str(folder / "letter.docx"))
        (folder / "list.csv").write_text("Name,Amount\n" + "".join(f"N{at},{at}\n" for at in range(count)))
        run_cli("share", folder)

        def loop() -> None:
            for at in range(count):
                letter = docx.Document(str(folder / "letter.docx"))
                for run in (run for paragraph in letter.paragraphs for run in paragraph.runs):
                    run.text = run.text.replace("{{Name}}", f"N{at}").replace("{{Amount}}", str(at))
                letter.save(str(home / f"N{at}.docx"))

        bare = timed(loop)
        with Device() as device:
            given = {"path": "S/out/{{Name}}.docx", "template": "S/letter.docx", "rows_from": "S/list.csv"}
            ours = timed(partial(device.call, "create_document", **given))
    heading(f"{count} letters", "ms", "times a python-docx loop")
    row("from a template", ours, f"{ours / bare:.2f}")


@contextmanager
def watching_workers(device: Device) -> Iterator[list[float]]:
    """Gathers the kernel's high-water mark of each process under the Runtime, in MiB."""
    peaks, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            for process in psutil.Process(device.process.pid).children(recursive=True):
                with suppress(OSError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks.extend(int(size) / 1024 for size in re.findall(r"VmHWM:\s*(\d+)", status))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


if __name__ == "__main__":
    main()
