"""Converts an office file, where LibreOffice is installed."""

import glob
import io
import itertools
import os
import re
import shutil
import subprocess
import tempfile
import unicodedata
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from obsigen.content.documents.formats.kinds import WORKBOOKS, Kind, kind_of
from obsigen.content.documents.formats.package import has_stream
from obsigen.content.documents.jobs import Fault
from obsigen.core.system.programs import system_variables, trusted_program

# Each small sheet on one page, or a chart would be cut at the paper's edge.
_WHOLE_SHEETS = 'pdf:calc_pdf_Export:{"SinglePageSheets":{"type":"boolean","value":"true"}}'
_EVERY_SLIDE = 'pdf:impress_pdf_Export:{"ExportHiddenSlides":{"type":"boolean","value":"true"}}'
_NOT_SHOWN = "can be shown only where LibreOffice is installed. Use read_file."
_NOT_OPENED = (
    "could not be opened by LibreOffice: it is damaged or has a password, "
    "or that part of LibreOffice is missing."
)
_SECONDS = 25  # for computing, which leaves the worker time to answer without it
_SHOWN = re.compile(r"word/(?:document|header|footer|footnotes)|ppt/slides/|xl/(?:sharedStrings|worksheets/)")
_TEXT = re.compile(rb"<(?:\w+:)?t(?: [^>]*)?>([^<]+)")


def as_pdf(name: str, data: bytes, *, as_handed_out: bool = False) -> bytes:
    if as_handed_out:
        return handed_out([data], os.path.splitext(name)[1])[0]
    kind = kind_of(name, data)
    ending = os.path.splitext(name)[1]
    if kind in WORKBOOKS:
        return _sheets_as_pdf(data, ending, kind)
    return _converted(data, ending, _EVERY_SLIDE if kind is Kind.PPTX else "pdf", _NOT_SHOWN)


def _sheets_as_pdf(data: bytes, ending: str, kind: Kind) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    from obsigen.content.documents.formats.sheet_pages import fits_one_page, in_readable_pages

    is_small = False
    with suppress(CalamineError):
        if kind is not Kind.XLSX:  # converting it only to measure it would double the wait
            book = CalamineWorkbook.from_filelike(io.BytesIO(data))
            is_small = all(
                fits_one_page(*(book.get_sheet_by_name(one).end or (0, 0))) for one in book.sheet_names
            )
    if not is_small:
        modern = data if kind is Kind.XLSX else _converted(data, ending, "xlsx", _NOT_SHOWN)
        if paged := in_readable_pages(modern):
            return _converted(paged, ".xlsx", "pdf", _NOT_SHOWN)
    return _converted(data, ending, _WHOLE_SHEETS, _NOT_SHOWN)


def handed_out(files: Sequence[bytes], ending: str, sheets: Sequence[str | None] = ()) -> list[bytes]:
    """Each as a PDF, on its own pages and without hidden slides and sheets. `sheets` may name one of each."""
    from obsigen.content.documents.formats.sheet_pages import fitted_to_paper

    if not (program := _program()):
        raise Fault(
            "can be made a PDF only where LibreOffice is installed. Keep its own ending, or ask the user to "
            "save it as a PDF."
        )
    if lacking := _without_font({letter for file in files for letter in _rare_letters(file)}):
        raise Fault(
            f"can't be made a PDF here: no font on this computer has {lacking[:20]}. Keep its own ending, or "
            "convert a copy without them."
        )
    if not glob.glob("*smlo.*", root_dir=os.path.dirname(os.path.realpath(program))) and any(
        map(_has_equations, files)
    ):
        raise Fault("can't be made a PDF here: its equations need LibreOffice Math. Keep its own ending.")
    files = [
        fitted_to_paper(file, sheet) if kind_of(f"a{ending}", file) is Kind.XLSX else file
        for file, sheet in itertools.zip_longest(files, sheets)
    ]
    if len(printed := _run(program, files, ending, "pdf", None)) != len(files):
        raise Fault(_NOT_OPENED)
    return printed


def _has_equations(file: bytes) -> bool:
    if not file.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(file)) as parts:
        return "word/document.xml" in parts.namelist() and b":oMath>" in parts.read("word/document.xml")


def _rare_letters(file: bytes) -> set[str]:
    """Those of an office file's text that the usual fonts may lack."""
    if not file.startswith(b"PK"):
        return set()
    with zipfile.ZipFile(io.BytesIO(file)) as parts:
        texts = (
            text
            for name in parts.namelist()
            if _SHOWN.match(name)
            for text in _TEXT.findall(parts.read(name))
        )
        return {
            letter
            for letter in b"".join(texts).decode(errors="ignore")
            if letter > "\u024f" and (letter.isalpha() or unicodedata.category(letter) == "So")
        }


def _without_font(letters: set[str]) -> str:
    """LibreOffice would print an empty box for each."""
    if not (letters and (program := trusted_program("fc-list"))):
        return ""
    listing = subprocess.run(
        [program, "--format", "%{charset} "], capture_output=True, text=True, check=False
    )
    spans = [[int(end, 16) for end in span.split("-")] for span in set(listing.stdout.split())]
    return "".join(
        sorted(one for one in letters if not any(span[0] <= ord(one) <= span[-1] for span in spans))
    )


def modernised(data: bytes) -> bytes:
    """A Word or PowerPoint file of 97-2003 as docx or pptx."""
    old = "doc" if has_stream(data, "WordDocument") else "ppt"
    without = (
        "is in the Office 97-2003 format, which is read only where LibreOffice is installed. "
        f"Ask the user to save it as .{old}x or PDF."
    )
    return _converted(data, f".{old}", f"{old}x", without)


def recalculated(books: Sequence[bytes]) -> list[bytes]:
    """Each xlsx file as LibreOffice saves it. Empty if it is not installed, fails or takes too long."""
    with suppress(subprocess.TimeoutExpired):
        saved = _run(program, books, ".xlsx", "xlsx", _SECONDS) if (program := _program()) else []
        return saved if len(saved) == len(books) else []
    return []


def _converted(data: bytes, ending: str, target: str, without: str) -> bytes:
    if not (program := _program()):
        raise Fault(without)
    for converted in _run(program, [data], ending, target, None):
        return converted
    raise Fault(_NOT_OPENED)


def _program() -> str | None:
    return shutil.which("soffice") or next(iter(glob.glob("/opt/libreoffice*/program/soffice")), None)


def _run(
    program: str, files: Sequence[bytes], ending: str, target: str, seconds: float | None
) -> list[bytes]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        sources = [Path(home, f"document{number or ''}{ending}") for number in range(len(files))]
        for source, data in zip(sources, files, strict=True):
            source.write_bytes(data)
        profile = f"-env:UserInstallation={Path(home, 'profile').as_uri()}"
        options = (profile, "--headless", "--norestore", "--convert-to", target, "--outdir", f"{home}/out")
        environment = {"HOME": home, "PATH": os.defpath, "LANG": "C.UTF-8"} | system_variables()
        quiet = subprocess.DEVNULL
        subprocess.run(
            [program, *options, *sources], env=environment, stdout=quiet, stderr=quiet, timeout=seconds
        )
        return [found.read_bytes() for source in sources for found in Path(home).glob(f"out/{source.stem}.*")]
