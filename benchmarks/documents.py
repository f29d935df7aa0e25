"""Searching many documents, and working on a small one, against the libraries alone."""

import io
import random
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import docx
import openpyxl
import pypdfium2
from lxml import etree
from python_calamine import CalamineWorkbook
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate

from benchmarks.measuring import heading, is_quick, medians, row, scratch_home, timed
from harness.device import Device, run_cli

_WORDS = [word for word in " ".join(topics.values()).split() if word.isalpha()]


def prose(chance: random.Random) -> list[str]:
    """About four pages."""
    starts = (chance.randrange(len(_WORDS)) for _ in range(40))
    return [" ".join(_WORDS[start : start + 55]) + "." for start in starts]


def write_documents(folder: Path, count: int) -> None:
    """Half docx and half PDF, 100 a folder. Past 300, they are the same texts in files that differ."""
    chance, style, made = random.Random(1), getSampleStyleSheet()["Normal"], list[bytes]()
    for number in range(count):
        if number < 300:
            file = io.BytesIO()
            if number % 2:
                SimpleDocTemplate(file).build([Paragraph(text, style) for text in prose(chance)])
            else:
                document = docx.Document()
                for text in prose(chance):
                    document.add_paragraph(text)
                document.save(file)
            made.append(file.getvalue())
        (path := folder / f"{number // 100}/{number}.{'pdf' if number % 2 else 'docx'}").parent.mkdir(
            exist_ok=True
        )
        path.write_bytes(made[number % 300] + b"\n%%%d" % number * (number >= 300))


def bare_text(path: Path) -> str:
    if path.suffix == ".pdf":
        return "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(path))
    with zipfile.ZipFile(path) as package:
        return "".join(etree.fromstring(package.read("word/document.xml")).itertext())


def search_all(device: Device) -> None:
    page = device.call("search_text", path="S", pattern="change of control")
    while page["truncated"]:
        page = device.call("search_text", path="S", pattern="change of control", cursor=page["next_cursor"])


def searching(count: int) -> None:
    with scratch_home() as home:
        (folder := home / "S").mkdir()
        write_documents(folder, count)
        run_cli("share", folder)
        bare = timed(lambda: ["change of control" in bare_text(path) for path in folder.glob("*/*")])
        with Device() as device:
            first, again = (timed(partial(search_all, device)) for _ in range(2))
    row(f"{count:,}", bare, first, first / bare, again, again / bare)


def small_files(rounds: int) -> None:
    """Each round has a new version of the file, so that nothing is remembered."""
    with scratch_home() as home, Device() as device:
        (folder := home / "S").mkdir()
        run_cli("share", folder)
        letter, book, chance = folder / "a.docx", folder / "a.xlsx", random.Random(1)

        def renew() -> None:
            document, workbook = docx.Document(), openpyxl.Workbook()
            for text in ("Pay within 30 days.", *prose(chance)):
                document.add_paragraph(text)
            document.save(str(letter))
            workbook.worksheets[0].append(["Part", "Cost", "Twice"])
            for at in range(2, 102):
                workbook.worksheets[0].append([f"P{at % 7}", chance.randrange(999), f"=B{at}*2"])
            workbook.save(book)
            device.call("end_turn")

        def edit_letter() -> None:
            (document := docx.Document(str(letter))).paragraphs[0].text = "Pay within 45 days."
            document.save(io.BytesIO())

        def edit_book() -> None:
            (workbook := openpyxl.load_workbook(book)).worksheets[0]["B2"] = 5
            workbook.save(io.BytesIO())

        def rows() -> object:
            return CalamineWorkbook.from_path(book).get_sheet_by_index(0).to_python()

        sql, cells = "SELECT Part, sum(Cost) FROM Sheet GROUP BY 1", [{"cell": "B2", "value": 5}]
        work: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
            "read a docx": (partial(bare_text, letter), partial(device.call, "read_file", path="S/a.docx")),
            "read an xlsx": (rows, partial(device.call, "read_file", path="S/a.xlsx")),
            "query an xlsx": (rows, partial(device.call, "query_table", path="S/a.xlsx", sql=sql)),
            "edit a docx": (
                edit_letter,
                partial(
                    device.call, "edit_file", path="S/a.docx", edits=[{"old": "30 days", "new": "45 days"}]
                ),
            ),
            "edit an xlsx": (edit_book, partial(device.call, "edit_workbook", path="S/a.xlsx", cells=cells)),
        }

        def afresh(action: Callable[[], object]) -> float:
            renew()
            return timed(action)

        for name, actions in work.items():
            bare, ours = medians(rounds, *(partial(afresh, action) for action in actions))
            row(name, bare, ours, ours - bare)


def main() -> None:
    is_small = is_quick(__doc__)
    heading("one small file, after the first", "the library, ms", "ours, ms", "more, ms")
    small_files(9 if is_small else 21)
    heading("documents searched", "lxml and pdfium, ms", "ours, ms", "times", "again, ms", "times")
    for count in (300,) if is_small else (300, 3000):
        searching(count)


if __name__ == "__main__":
    main()
