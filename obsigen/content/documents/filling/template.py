"""What a template asks for, and a filled copy of it for each set of values."""

from collections.abc import Collection
from typing import Protocol

from obsigen.content.documents.formats.kinds import MAIN_TYPES, Kind, kind_of
from obsigen.content.documents.formats.libreoffice import handed_out
from obsigen.content.documents.formats.parts import Parts
from obsigen.content.documents.jobs import Fault, Fill, Filled, Record, listed
from obsigen.content.documents.placeholders import key_of

_PLAIN_ENDINGS = {Kind.DOCX: ".docx", Kind.PPTX: ".pptx", Kind.XLSX: ".xlsx"}


class Template(Protocol):
    required: dict[str, str]
    """The marks and merge fields, which must get a value: each name as written, by its key."""
    optional: dict[str, str]
    """The controls and form fields, which may stay as they are."""

    def filled(self, record: Record) -> bytes: ...


def template_of(name: str, data: bytes) -> Template:
    # Each kind's libraries are imported only for it.
    match kind := kind_of(name, data):
        case Kind.DOCX | Kind.PPTX:
            from obsigen.content.documents.filling.office import OfficeTemplate

            template: Template = OfficeTemplate(data, is_deck=kind is Kind.PPTX)
        case Kind.XLSX:
            from obsigen.content.documents.filling.workbook import WorkbookTemplate

            template = WorkbookTemplate(data)
        case Kind.PDF:
            from obsigen.content.documents.filling.pdf import Form

            template = Form(data)
        case _:
            raise Fault("is no docx, pptx, xlsx or PDF file, which a `template` must be.")
    if not (template.required or template.optional):
        raise Fault(
            "has no {{name}} mark, named control or field to fill. Copy it, and have edit_file fill the "
            "copy or give it such marks."
        )
    return template


def check_names(
    template: Template, values: Collection[str], columns: Collection[str], in_path: Collection[str]
) -> None:
    """`values` are names as they were typed, and the others are keys."""
    known = template.required | template.optional
    faults = []
    if unknown := [name for name in values if key_of(name) not in (*known, *in_path)]:
        faults.append(f"it has nothing named {listed(unknown)}")
    if missing := [
        name for key, name in template.required.items() if key not in (*map(key_of, values), *columns)
    ]:
        faults.append(f"there is no value for {listed(missing)}")
    if faults:
        raise Fault(
            f"was not filled: {', and '.join(faults)}. Its names: {listed(known.values())}. Give them as in "
            f'"values": {{"{next(iter(known.values()))}": "…"}}, with "" for one that stays empty.'
        )


def fill(job: Fill, data: bytes) -> tuple[Filled, bytes]:
    kind = kind_of(job.name, data)
    is_converted = job.ending == ".pdf" and kind is not Kind.PDF
    if kind in _PLAIN_ENDINGS:
        data = _retyped(
            data, _PLAIN_ENDINGS[kind], _PLAIN_ENDINGS[kind] if is_converted else job.ending, is_converted
        )
    elif kind is Kind.PDF and job.ending != ".pdf":
        raise Fault("is a PDF, so `path` must end in .pdf.")
    template, files = template_of(job.name, data), []
    if job.typed is not None:
        check_names(template, job.typed, (), job.in_path)
    for record in job.records:
        try:
            files.append(template.filled(record))
        except Fault as fault:
            reason = str(fault).removeprefix("was not changed: ").removeprefix("was not filled: ")
            where = f" from row {record.row}" if record.row else ""
            raise Fault(f"was not filled{where}: {reason}", fault.code) from None
    if is_converted:
        files = handed_out(files, _PLAIN_ENDINGS[kind])
    notes = ["It was converted by LibreOffice."] if is_converted else []
    if kind in _PLAIN_ENDINGS and not is_converted:
        notes += Parts(data).signature_notes()
    return Filled(list(map(len, files)), notes), b"".join(files)


def _retyped(data: bytes, plain: str, ending: str, is_converted: bool) -> bytes:
    """Office opens no file whose ending differs from what it says it is, as a dotx that is named docx."""
    parts = Parts(data)
    main = parts.main or ""
    wanted, has_macros = f"application/{MAIN_TYPES.get(ending)}", bool(parts.related(main, "vbaProject"))
    if is_converted or parts.media_type(main) == wanted:
        return data
    is_kindred = ending in MAIN_TYPES and ending[1] == plain[1] and ending[-1] in "xm"
    if not is_kindred or (has_macros and not ending.endswith("m")):
        own = f"{plain[:-1]}m" if has_macros else plain
        raise Fault(f"gives a {own} file, so `path` must end in {own} or .pdf.")
    parts.set_media_type(main, wanted)
    return parts.saved()
