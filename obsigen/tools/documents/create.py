"""create_document."""

from contextlib import ExitStack
from typing import Annotated, Literal

from pydantic import Field, field_validator

from obsigen.content.documents import jobs
from obsigen.content.documents.client import Source, extract_file, perform
from obsigen.content.text.decoding import is_pdf
from obsigen.core.access.disclosure import check_repaging, refuse_markers
from obsigen.core.access.opening import open_file
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES, PDF_SOURCES, PICTURES
from obsigen.core.base.visible import size_text
from obsigen.core.road.admission import admit_read
from obsigen.core.road.call import Arguments, Call, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.core.system import fs
from obsigen.tools.documents.templates import filled_files
from obsigen.tools.files.fields import CellValue, PathText, when_given
from obsigen.tools.files.saved import Save, SavedResult, ending_of
from obsigen.tools.files.write import admit_to_write, is_the_turns_own, write_all, write_whole

_FORMS = (
    "Give `markdown` for a .docx, .pdf or .pptx path, or `sheets` for an .xlsx, or for a .pdf "
    '"sources": [{"path": "HR/a.docx", "pages": "1-2"}], or "template": "HR/form.docx" with '
    '"values": {"name": "Ann"} or with "rows_from": "HR/staff.xlsx". To write in the styles of '
    "another file, use copy_path and then edit_file."
)


class Styled(Arguments):
    value: CellValue = None
    formula: str | None = None
    format: str | None = None
    bold: bool = False


class Chart(Arguments):
    type: Literal["column", "bar", "line", "area", "pie", "doughnut", "scatter"] = "column"
    title: str | None = None
    range: str | None = None
    series: list[str] | None = Field(None, description="Headers to plot against the first column.")


class Sheet(Arguments):
    name: str
    rows: list[list[CellValue | Styled]]
    formats: list[str | None] = Field([], description="By column, such as #,##0.00.")
    chart: Chart | None = None


class Pages(Arguments):
    path: PathText
    pages: str | int | None = None
    sheet: str | None = None


class CreateArguments(Arguments):
    path: PathText
    markdown: str | None = Field(None, description="For docx, pdf or pptx.")
    sheets: list[Sheet] | None = Field(None, description="For xlsx, header row first.")
    sources: list[Pages] | None = Field(
        None, max_length=PDF_SOURCES, description="Files to convert, merge or split into a pdf."
    )
    template: str | None = Field(
        None, description="A file whose {{name}} marks or form fields take `values`."
    )
    values: dict[str, CellValue] | None = Field(None, description="By name.")
    rows_from: str | None = Field(
        None, description="A workbook or CSV: fills `template` once a row, with {{column}} in `path`."
    )
    sheet: str | None = Field(None, description="Of `rows_from`.")
    overwrite: bool = Field(False, description="Replace an existing file whole.")

    @field_validator("values", mode="before")
    @classmethod
    def _are_single(cls, values: object) -> object:
        if isinstance(values, dict) and any(isinstance(value, list | dict) for value in values.values()):
            raise ValueError(
                'each is one text or number. Add rows afterwards with edit_file\'s {"after", "row"}'
            )
        return values


class CreateResult(SavedResult):
    files: Annotated[
        int | None, when_given("How many `rows_from` made. The other fields tell of the first.")
    ] = None


@tool("Make a document", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def create_document(call: Call, arguments: CreateArguments) -> CreateResult:
    """Write a docx, pdf or pptx from `markdown` (tables, ![](picture path); # or ## starts a slide), or an
    xlsx from `sheets`, header row first. Text stays text: a formula is {formula}.
    """
    kind, markdown = ending_of(arguments.path).removeprefix("."), arguments.markdown
    given = {name for name, value in arguments if value} - {"path", "overwrite"}
    fits = {"markdown": ("docx", "pdf", "pptx"), "sheets": ("xlsx",), "sources": ("pdf",)}
    is_template = given - {"values"} in (
        {"template"},
        {"template", "rows_from"},
        {"template", "rows_from", "sheet"},
    )
    if not (is_template or (len(given) == 1 and kind in fits.get(min(given), ()))):
        raise Refusal(
            Code.INVALID, f"That call has {{{', '.join(sorted(given))}}} for a .{kind} path. {_FORMS}"
        )
    refuse_markers(arguments.model_dump_json())
    if arguments.template:
        return _from_template(call, arguments, arguments.template)
    save = Save(call, path := admit_to_write(call, arguments.path))
    if arguments.sources:
        written, data = _joined(call, path, arguments.sources)
    else:
        job: jobs.Job = jobs.MakeWorkbook(list(map(_sheet, arguments.sheets or ())))
        if markdown:
            job = jobs.MakeReport(kind, markdown, _pictures(call, path, markdown))
        written, data = perform(job, Source(path.shown), jobs.Written, call.cancel)
    write_whole(save, data, may_replace=arguments.overwrite or is_the_turns_own(call, path))
    save.notes += written.notes
    return CreateResult(**save.report())


def _joined(call: Call, path: SharedPath, sources: list[Pages]) -> tuple[jobs.Written, bytes]:
    with ExitStack() as opened:
        files = [opened.enter_context(open_file(admit_read(call, source.path))) for source in sources]
        pages = [None if source.pages is None else str(source.pages) for source in sources]
        for file, wanted in zip(files, pages, strict=True):
            if wanted or not is_pdf(file.path.name, file.head):
                reading = jobs.Read(file.path.name, jobs.Selection(ocr=False))
                check_repaging(file.path, extract_file(file, reading, call.cancel).holds_secret)
        job = jobs.JoinPdf(
            [
                jobs.PdfSource(file.path.shown, file.size, wanted, source.sheet)
                for file, wanted, source in zip(files, pages, sources, strict=True)
            ]
        )
        call.subject = path.shown
        return perform(job, Source.of_files(path.shown, files), jobs.Written, call.cancel)


def _from_template(call: Call, arguments: CreateArguments, template: str) -> CreateResult:
    values = arguments.values or {}
    files, notes = filled_files(call, arguments.path, template, values, arguments.rows_from, arguments.sheet)
    saves = [Save(call, admit_to_write(call, path)) for path in files]
    write_all(
        dict(zip(saves, files.values(), strict=True)),
        lambda path: arguments.overwrite or is_the_turns_own(call, path),
    )
    if len(saves) > 1:
        notes.insert(0, f"The files are {jobs.listed(save.path.shown for save in saves)}.")
    saves[0].notes += notes
    return CreateResult(**saves[0].report(), files=len(saves) if arguments.rows_from else None)


def new_cells(rows: list[list[CellValue | Styled]]) -> list[list[jobs.NewCell]]:
    return [
        [jobs.NewCell(**dict(cell)) if isinstance(cell, Styled) else jobs.NewCell(cell) for cell in row]
        for row in rows
    ]


def _sheet(sheet: Sheet) -> jobs.NewSheet:
    chart = jobs.NewChart(**dict(sheet.chart)) if sheet.chart else None
    return jobs.NewSheet(sheet.name, new_cells(sheet.rows), sheet.formats, chart)


def _pictures(call: Call, report: SharedPath, markdown: str) -> dict[str, bytes]:
    """A path is one like any other, or else is relative to the report."""
    if "![" not in markdown:
        return {}
    names = perform(jobs.ListPictures(markdown), Source(report.shown), jobs.Paths, call.cancel)[0].paths
    pictures, room, folders = {}, DOCUMENT_BYTES, {share.name for share in call.working_shares()}
    for name in names:
        if "://" in name or name.startswith("data:"):
            raise Refusal(Code.INVALID, "A picture must be a file in a shared folder. Save it there first.")
        first = name.replace("\\", "/").partition("/")[0]
        is_whole = fs.isabs(name) or name.startswith(("/", "~")) or first in folders
        with open_file(admit_read(call, name if is_whole else f"{report.parent.shown}/{name}")) as file:
            if (room := room - file.size) < 0 or len(names) > PICTURES:
                raise Refusal(
                    Code.TOO_LARGE, f"A report takes {PICTURES} pictures, {size_text(DOCUMENT_BYTES)} in all."
                )
            pictures[name] = file.read(0, file.size)
    call.subject = report.shown
    return pictures
