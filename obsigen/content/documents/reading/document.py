"""Reads a file of any kind, with its members."""

import itertools
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from obsigen.content.documents.formats.kinds import CONTAINERS, WORKBOOKS, Kind, kind_of
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.jobs import Fault, Part, Query, Read, Reading, Selection, as_fault
from obsigen.content.documents.reading.containers import Container, Member, named_apart, zip_archive
from obsigen.content.documents.reading.layout import Notices, sentences
from obsigen.content.text.decoding import binary_kind, corrected, decode, decode_as, image_type
from obsigen.core.access.credentials import key_file_kind
from obsigen.core.access.disclosure import check_reading
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_CHARS

_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\ud800-\udfff]")
_NESTED = 3
_LOGO_BYTES = 50_000
_SECONDS = 45


def read(job: Read, data: bytes) -> Reading:
    if job.member:
        data = member_bytes(job.name, data, job.member, job.encoding or job.code_page)
    return Reading(list(_Reader(job).parts(job.member or "", data, 0)))


def member_bytes(name: str, data: bytes, wanted: str, code_page: str | None) -> bytes:
    """`wanted` can lead on through a member that holds others, as in `a.zip/b.xlsx`."""
    if (kind := kind_of(name, data)) not in CONTAINERS:
        raise Fault("has no members: `member` is for zip files and mail.")
    for member in _container(kind, data, code_page).members:
        if member.name == wanted:
            return member.read()
        if wanted.startswith(member.name + "/"):
            return member_bytes(member.name, member.read(), wanted.removeprefix(member.name + "/"), code_page)
    raise Fault(f"has no member {wanted}. Read it without `member` for the list.", Code.NOT_FOUND)


def plain_text(data: bytes, job: Read | Query, notices: Notices) -> str:
    """Of a member, an attachment or a CSV file."""
    if (kind := binary_kind(data[:512])) or (text := decode(data, job.code_page)) is None:
        raise Fault(f"is {kind or 'a binary file'}, which has no text to read.")
    try:
        check_reading(data, encoding := corrected(text.encoding, job.encoding))
    except Refusal as refusal:
        raise Fault(f"was not read. {refusal.message}", refusal.code) from None
    if not encoding.sure:
        notices.remark(f"The encoding {encoding.name} is a guess. If letters look wrong, pass `encoding`.")
    return decode_as(data, encoding).text if job.encoding else text.text


class _Reader:
    def __init__(self, job: Read) -> None:
        self._job = job
        self._room = DOCUMENT_CHARS
        self._began = time.monotonic()

    def parts(self, path: str, data: bytes, depth: int) -> Iterator[Part]:
        if path and key_file_kind(data):
            yield Part(path, depth=depth, is_key_file=True)
            return
        kind, notices = kind_of(path or self._job.name, data), Notices(began=self._began)
        _check_selection(kind, self._job.selection)
        if kind not in CONTAINERS:
            if is_logo := depth and image_type(data[:16]) and len(data) < _LOGO_BYTES:
                notices.gap("It is a small picture, which is not read.")
            yield self._part(path, () if is_logo else _lines(kind, data, self._job, notices), notices)
            return
        container = _container(kind, data, self._job.encoding or self._job.code_page)
        if container.gap:
            notices.gap(container.gap)
        yield self._part(path, container.lines, notices)
        for member in container.members:
            inner = f"{path}/{member.name}".lstrip("/")
            if self._job.every_member:
                yield from self._member_parts(inner, member, depth + 1)
            else:
                yield Part(inner, size=member.size, depth=1)

    def _member_parts(self, path: str, member: Member, depth: int) -> list[Part]:
        try:
            if depth > _NESTED or self._is_spent():
                raise Fault("lies past the limit of one reading. Read it with `member`.")
            first, *rest = self.parts(path, member.read(), depth)
            return [replace(first, size=member.size, depth=depth), *rest]
        except Exception as error:
            return [Part(path, size=member.size, depth=depth, gap=f"It {as_fault(error)}")]

    def _is_spent(self) -> bool:
        return self._room < 0 or time.monotonic() > self._began + _SECONDS

    def _part(self, path: str, lines: Iterable[str], notices: Notices) -> Part:
        kept = []
        for line in itertools.chain(lines, notices.link_lines() if self._job.with_links else ()):
            kept.append(line[: max(0, self._room)] + "\n")
            self._room -= len(line) + 1
            if self._is_spent():
                notices.gap(f"Only the first {len(kept):,} lines are read. {notices.outline}".strip())
                break
        text = _NOT_TEXT.sub("\ufffd", re.sub("\r\n?", "\n", "".join(kept)))
        text = text.replace("\xad", "")  # a soft hyphen is not seen, and would hide its word from a search
        gap, remark = sentences(notices.gaps), sentences(notices.remarks)
        return Part(path, text, gap, remark, notices.outline, rows=notices.rows)


def _container(kind: Kind, data: bytes, code_page: str | None) -> Container:
    if kind is Kind.ZIP:
        container = zip_archive(data, code_page)
    else:
        from obsigen.content.documents.reading.mail import internet_mail, outlook_mail

        container = internet_mail(data) if kind is Kind.EML else outlook_mail(data)
    return replace(container, members=named_apart(container.members))


def _check_selection(kind: Kind, selection: Selection) -> None:
    if (selection.sheet or selection.range) and kind not in WORKBOOKS:
        raise Fault("is not a workbook, so leave out `sheet` and `range`.")
    if selection.changes and kind not in (Kind.DOCX, Kind.OLD_OFFICE):
        raise Fault("is not a Word file, so leave out `changes`.")
    if selection.pages and kind not in (Kind.PDF, Kind.PPTX, Kind.IMAGE, Kind.OPEN_DOCUMENT, Kind.OLD_OFFICE):
        raise Fault("has no fixed pages, so leave out `pages`. Use `offset` and `limit`.")


def _lines(kind: Kind, data: bytes, job: Read, notices: Notices) -> Iterable[str]:
    selection = job.selection
    # Each reader is imported only when it is needed: some take longer to load than to run.
    match kind:
        case Kind.DOCX if selection.changes:
            from obsigen.content.documents.reading.tracked import tracked_lines

            return tracked_lines(data, notices)
        case Kind.DOCX:
            from obsigen.content.documents.reading.word import word_lines

            return word_lines(Package(data), notices)
        case Kind.PPTX:
            from obsigen.content.documents.reading.slides import slide_lines

            return slide_lines(Package(data), selection.pages, notices)
        case Kind.OPEN_DOCUMENT:
            from obsigen.content.documents.reading.open_document import open_document_lines

            return open_document_lines(Package(data), selection.pages, notices)
        case Kind.PDF:
            from obsigen.content.documents.reading.pdf import pdf_lines

            return pdf_lines(data, selection, notices)
        case Kind.IMAGE:
            from obsigen.content.documents.reading.ocr import image_lines

            return image_lines(data, selection, notices)
        case Kind.OLD_OFFICE:
            from obsigen.content.documents.formats.libreoffice import modernised

            notices.remark("It is in the Office 97-2003 format, and was read through LibreOffice.")
            data = modernised(data)
            return _lines(kind_of(job.name, data), data, job, notices)
        case Kind.OTHER:
            return plain_text(data, job, notices).removesuffix("\n").split("\n")
    from obsigen.content.documents.reading.workbook import workbook_lines

    return workbook_lines(kind, data, selection, notices)
