"""Holds recalculation and validity against programs that we did not write, on any folder of office files.

    ./dev trials office FOLDER [--half 0|1] [--seed N]

Each workbook has one input changed. LibreOffice computes it before and after, which tells the values that
moved. A formula is judged only if LibreOffice finds the value that was stored for it before the change.
Each Word file and presentation has one word replaced. No edited file may have an error that it lacked.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.validation import new_errors
from obsigen.content.documents import jobs, worker
from obsigen.content.documents.calculation.dependents import Dependents, reading
from obsigen.content.documents.calculation.recalculation import formulas_of
from obsigen.content.documents.calculation.second_opinion import values_of, without_values
from obsigen.content.documents.calculation.values import agree, differ_by_noise
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.sheets import Place, cell_name
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Value, Workbook
from obsigen.content.documents.restructuring.steps import edit_workbook

_BATCH = 100
_UNREPEATABLE = ("NOW", "RAND", "RANDBETWEEN", "RANDARRAY")
Values = Mapping[Place, Value]


@dataclass
class Case:
    path: Path
    edit: jobs.CellEdit
    formulas: dict[Place, StoredCell]
    alone: bytes
    """As edited without LibreOffice."""
    helped: bytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="*", metavar="FOLDER")
    parser.add_argument("--half", type=int, choices=(0, 1), help="only one half of the files, by their names")
    parser.add_argument("--seed", type=int, default=1, help="chooses the inputs")
    parser.add_argument("--only", choices=("workbooks", "documents"))
    parser.add_argument(
        "--alone", action="store_true", help="edit only without LibreOffice, which is quicker"
    )
    parser.add_argument("--largest", type=int, default=1000, metavar="KB", help="skip larger files")
    parser.add_argument("--validate-up-to", type=int, default=1000, metavar="KB", help="validating is slow")
    options = parser.parse_args()
    if not options.folders:
        print("Skipped: give it a folder of office files, as in ./dev trials office FOLDER")
        return 0
    if missing := [str(folder) for folder in options.folders if not folder.is_dir()]:
        parser.error(f"no such folder, or one that other users can't read: {', '.join(missing)}")
    paths = [
        path
        for folder in options.folders
        for path in sorted(folder.rglob("*"))
        if path.is_file() and options.half in (None, zlib.crc32(path.name.encode()) % 2)
    ]
    counts = Counter[str]()
    cases = list(_edited(paths, options, counts))
    for start in range(0, len(cases), _BATCH):
        _judge(cases[start : start + _BATCH], counts)
    for name, count in sorted(counts.items()):
        print(f"{count:7,}  {name}")
    failures = ("values: wrong", "files: with a new error", "files: crashed")
    print(", ".join(f"{name} {counts[name]}" for name in failures))
    return int(any(counts[name] for name in failures))


def _edited(paths: list[Path], options: argparse.Namespace, counts: Counter[str]) -> Iterator[Case]:
    for path in paths:
        kind = {".xlsx": "workbooks", ".xlsm": "workbooks", ".docx": "documents", ".pptx": "documents"}.get(
            path.suffix.lower()
        )
        if not kind or options.only not in (None, kind):
            continue
        if path.stat().st_size > options.largest * 1000:
            counts[f"files: skipped as over {options.largest} kB"] += 1
            continue
        data, chance, case = path.read_bytes(), random.Random(f"{options.seed} {path.name}"), None
        try:
            job = (
                _changed_input(data, chance)
                if kind == "workbooks"
                else _changed_word(path.name, data, chance)
            )
        except Exception:
            counts["files: unreadable"] += 1
            continue
        if not job:
            counts["files: with nothing to change"] += 1
            continue
        try:
            if isinstance(job, jobs.EditCells):
                case = _case(path, data, job, alone=options.alone)
            written = case.helped if case else worker.perform(job, data)[1]
        except jobs.Fault as fault:
            counts["files: edit refused"] += 1
            print(f"refused  {path.name} {fault}")
            continue
        except Exception as error:
            counts["files: crashed"] += 1
            print(f"CRASHED  {path.name}: {error!r}")
            continue
        counts[f"files: {kind} edited"] += 1
        if len(data) <= options.validate_up_to * 1000:
            _validate(path, data, written, counts)
        yield from [case] if case else []


def _validate(path: Path, original: bytes, written: bytes, counts: Counter[str]) -> None:
    counts["files: validated"] += 1
    if errors := new_errors(original, written):
        counts["files: with a new error"] += 1
        print(f"INVALID  {path.name}: {errors[0]}")


def _changed_word(name: str, data: bytes, chance: random.Random) -> jobs.EditText | None:
    answer = worker.perform(jobs.Read(name, jobs.Selection(ocr=False)), data)[0]
    text = answer.parts[0].text if isinstance(answer, jobs.Reading) else ""
    words = re.findall(r"[^\W\d]{4,}", re.sub(r"(?m)^## .*|\[[^\]]*\]", "", text))
    return (
        jobs.EditText([jobs.TextEdit(word := chance.choice(words), f"new {word}", True)]) if words else None
    )


def _changed_input(data: bytes, chance: random.Random) -> jobs.EditCells | None:
    """A typed number that some formula reads."""
    book = Workbook(Package(data))
    if not (formulas := formulas_of(book)):
        return None
    names, filled = (
        Names(book),
        {(at[0], *spot) for at, cell in formulas.items() for spot in cell.area.positions()},
    )
    inputs = {at: value for at, value in values_of(data).items() if type(value) is float and at not in filled}
    for place in chance.sample(sorted(formulas), min(len(formulas), 200)):
        for sheet, area in filter(None, reading(names, place, formulas[place].formula or Formula(""))[0]):
            if found := [at for at in inputs if at[0] == sheet and area.holds(*at[1:])]:
                old = inputs[at := chance.choice(found)]
                new = old + chance.choice((1, 2, 7)) if old.is_integer() else old * 1.25
                return jobs.EditCells([jobs.CellEdit(sheet, cell_name(*at[1:]), new)])
    return None


def _case(path: Path, data: bytes, job: jobs.EditCells, *, alone: bool) -> Case:
    written, edited = edit_workbook(job, data, use_libreoffice=False)
    helped = edit_workbook(job, data)[1] if written.notes and not alone else edited
    return Case(path, job.edits[0], formulas_of(Workbook(Package(data))), edited, helped)


def _judge(cases: list[Case], counts: Counter[str]) -> None:
    books = [Workbook(Package(data)) for case in cases for data in (case.path.read_bytes(), case.alone)]
    found = _by_libreoffice([without_values(book, every := formulas_of(book), every) for book in books])
    for case, book, before, after in zip(cases, books[::2], found[::2], found[1::2], strict=True):
        if before is None or after is None:
            counts["workbooks: LibreOffice can't open"] += 1
        else:
            _count(case, _judged(case, book, before), before, after, counts)


def _judged(case: Case, book: Workbook, before: Values) -> set[Place]:
    dependents = Dependents(Names(book), case.formulas)
    unfit = {place for name in _UNREPEATABLE for place in dependents.callers[name]}
    unfit |= dependents.of(unfit)
    for place, cell in case.formulas.items():
        theirs = before.get(place)
        if theirs == "#NAME?" or not (cell.value is None or _same(cell.value, theirs)):
            unfit.add(place)
    return case.formulas.keys() - unfit


def _count(case: Case, judged: set[Place], before: Values, after: Values, counts: Counter[str]) -> None:
    alone, helped = values_of(case.alone), values_of(case.helped)
    moved = {place for place in judged if not _same(before.get(place), after.get(place))}
    left = sorted(moved - alone.keys())
    counts["workbooks: with a moved value"] += bool(moved)
    counts["workbooks: with every moved value computed without LibreOffice"] += bool(moved and not left)
    counts["values: moved"] += len(moved)
    counts["values: moved, and computed without LibreOffice"] += len(moved) - len(left)
    counts["values: moved, and computed with it"] += len(moved & helped.keys())
    counts["values: not judged, since LibreOffice differs from what was stored"] += len(case.formulas) - len(
        judged
    )
    if left:
        print(f"left     {case.path.name}: {len(left)} of {len(moved)}, such as {_shown(case, left[0])}")
    for place in sorted(judged):
        for value in {alone.get(place), helped.get(place)} - {None}:
            if not _same(value, after.get(place)):
                is_noise = differ_by_noise(value, after.get(place))
                counts["values: off by less than 0.0000001" if is_noise else "values: wrong"] += 1
                change = f"{case.edit.sheet}!{case.edit.cell} = {case.edit.value}"
                found = f"{_shown(case, place)} is {after.get(place)!r}, not {value!r}"
                print(f"{'noise' if is_noise else 'WRONG':9}{case.path.name}, {change}: {found}")


def _shown(case: Case, place: Place) -> str:
    return f"{place[0]}!{cell_name(*place[1:])} ={(case.formulas[place].formula or Formula('')).text[:120]}"


def _same(one: Value, other: Value) -> bool:
    """LibreOffice has errors of its own, holds TRUE as 1, and keeps fewer digits in a file."""
    if isinstance(one, Error) or isinstance(other, Error):
        return isinstance(one, Error) and isinstance(other, Error)
    return agree(one, other) or one == other


def _by_libreoffice(books: list[bytes]) -> list[Values | None]:
    with tempfile.TemporaryDirectory() as home:
        paths = [Path(home, f"{number}.xlsx") for number in range(len(books))]
        for path, data in zip(paths, books, strict=True):
            path.write_bytes(data)
        options = (
            f"-env:UserInstallation={Path(home).as_uri()}/profile",
            "--headless",
            "--convert-to",
            "xlsx",
        )
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                ["soffice", *options, "--outdir", f"{home}/out", *paths], capture_output=True, timeout=900
            )
        saved = [Path(home, "out", path.name) for path in paths]
        return [values_of(path.read_bytes()) if path.exists() else None for path in saved]


if __name__ == "__main__":
    sys.exit(main())
