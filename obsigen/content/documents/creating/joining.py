"""One PDF from the pages of several files, with their bookmarks, links and form fields."""

import io
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from pypdf import PdfReader, PdfWriter
from pypdf.generic import ArrayObject, NameObject, TextStringObject
from pypdfium2 import raw

from obsigen.content.documents.formats.images import frame_count, open_image, upright
from obsigen.content.documents.formats.kinds import CONTAINERS, Kind, kind_of
from obsigen.content.documents.formats.libreoffice import handed_out
from obsigen.content.documents.formats.pdf import open_pdf
from obsigen.content.documents.jobs import Fault, JoinPdf, PdfSource, Written, as_fault, listed
from obsigen.content.documents.reading.layout import page_numbers
from obsigen.core.base.visible import count_text

_TEXT_ENDINGS = (".txt", ".csv", ".rtf")
_A4_INCHES = 8.27, 11.69


def join_pdf(job: JoinPdf, data: bytes) -> tuple[Written, bytes]:
    ends = itertools.accumulate((source.size for source in job.sources), initial=0)
    files = [data[start:end] for start, end in itertools.pairwise(ends)]
    notes = _convert(job.sources, files)
    writer, fields = PdfWriter(), set[str]()
    for number, (source, file) in enumerate(zip(job.sources, files, strict=True), 1):
        try:
            notes += _append(writer, source, file, fields, number)
        except Exception as error:
            raise _about(source, error) from None
    notes.append(f"The new file has {count_text(len(writer.pages), 'page')}.")
    if len(files) == 1 and job.sources[0].pages is None:
        return Written([note for note in notes if "no longer" not in note]), files[0]
    writer.write(output := io.BytesIO())
    return Written(notes), output.getvalue()


def _about(source: PdfSource, error: Exception) -> Fault:
    fault = as_fault(error)
    return Fault(f"was not written: {source.name} {str(fault).removeprefix('was not read: ')}", fault.code)


def _convert(sources: list[PdfSource], files: list[bytes]) -> list[str]:
    """Makes each of `files` a PDF. LibreOffice starts once for all of one kind."""
    waiting: dict[str, list[int]] = {}
    for at, source in enumerate(sources):
        ending = os.path.splitext(source.name)[1].lower()
        try:
            kind = kind_of(source.name, files[at])
            if source.sheet is not None and kind is not Kind.XLSX:
                raise Fault("is no xlsx workbook. Leave out `sheet`, or choose `pages`.")
            if kind is Kind.IMAGE:
                files[at] = _picture_pages(files[at])
            elif kind in CONTAINERS or (kind is Kind.OTHER and ending not in _TEXT_ENDINGS):
                raise Fault("is no PDF, office file, picture or plain text. For Markdown, pass `markdown`.")
            elif kind is not Kind.PDF:
                waiting.setdefault(ending, []).append(at)
        except Exception as error:
            raise _about(source, error) from None
    for ending, places in waiting.items():
        try:
            printed = handed_out([files[at] for at in places], ending, [sources[at].sheet for at in places])
        except Fault as fault:
            raise Fault(
                f"was not written: {' or '.join(sources[at].name for at in places[:5])} {fault}"
            ) from None
        for at, file in zip(places, printed, strict=True):
            files[at] = file
    converted = [sources[at].name for places in waiting.values() for at in places]
    return [f"LibreOffice converted {listed(converted)}."] if converted else []


def _picture_pages(data: bytes) -> bytes:
    """Each frame on a page that is as large as fits on A4."""
    image, pages = open_image(data), []
    for frame in range(frame_count(image)):
        image.seek(frame)
        pages.append(upright(image))
    dots = max(side / inches for side, inches in zip(sorted(pages[0].size), _A4_INCHES, strict=True))
    pages[0].save(
        file := io.BytesIO(), "PDF", save_all=True, append_images=pages[1:], resolution=dots, quality=90
    )
    return file.getvalue()


def _append(
    writer: PdfWriter, source: PdfSource, data: bytes, fields: set[str], number: int
) -> Iterator[str]:
    """`fields` has the names that the form fields so far have taken. Gives notes for the reply."""
    with closing(open_pdf(data)) as document:
        if raw.FPDF_GetSignatureCount(document) > 0:
            yield f"A signature in {source.name} no longer holds in the new file."
    reader: Any = PdfReader(io.BytesIO(data))
    if reader.is_encrypted:
        yield f"The limits that {source.name} sets on printing or copying no longer hold in the new file."
    pieces = [None] if source.pages is None else source.pages.split(",")
    pages = [page - 1 for piece in pieces for page in page_numbers(piece, len(reader.pages))]
    if max(map(int, re.findall(r"\d{1,9}", source.pages or "0")), default=0) > len(reader.pages):
        raise Fault(f"has only {count_text(len(reader.pages), 'page')}. Correct `pages`.")
    _resolve_links(reader, pages)
    form = reader.root_object.get("/AcroForm")
    if form is not None and isinstance(form := form.get_object(), dict):
        form.pop("/XFA", None)  # a copy of the whole form, which Acrobat would show in place of the pages
        own = [field.get_object() for field in form.get("/Fields", ArrayObject()).get_object()]
        renamed = [field for field in own if field.get("/T") in fields]
        for field in renamed:  # fields of one name show one value
            field[NameObject("/T")] = TextStringObject(f"{field['/T']} ({number})")
        fields.update(str(field["/T"]) for field in own if "/T" in field)
        if renamed:
            yield f"Fields of {source.name} whose names were taken now end in ({number})."
    writer.append(reader, pages=pages)
    if source.pages is None:
        for name, contents in reader.attachments.items():
            for content in contents:
                writer.add_attachment(name, content)


def _resolve_links(reader: Any, pages: list[int]) -> None:
    """A link that names its target could end at another file's place of that name, so it gets the page."""
    targets = {str(name).removeprefix("/"): target for name, target in reader.named_destinations.items()}
    for link in (note.get_object() for page in pages for note in reader.pages[page].annotations or ()):
        holder, key = (
            (link["/A"], "/D") if "/A" in link and link["/A"].get("/S") == "/GoTo" else (link, "/Dest")
        )
        if key in holder and isinstance(name := holder[key], str) and name.removeprefix("/") in targets:
            holder[NameObject(key)] = targets[name.removeprefix("/")].dest_array
