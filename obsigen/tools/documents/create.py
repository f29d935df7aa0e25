"""create_document."""

from typing import Literal

from pydantic import Field

from obsigen.content.documents import jobs
from obsigen.content.documents.client import Source, perform
from obsigen.core.access.disclosure import refuse_markers
from obsigen.core.access.opening import open_file
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES, PICTURES
from obsigen.core.base.visible import size_text
from obsigen.core.road.admission import admit_read
from obsigen.core.road.call import Arguments, Call, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.files.fields import CellValue, PathText
from obsigen.tools.files.saved import Save, SavedResult, ending_of
from obsigen.tools.files.write import admit_to_write, write_whole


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


class CreateArguments(Arguments):
    path: PathText
    markdown: str | None = Field(None, description="For docx, pdf or pptx.")
    sheets: list[Sheet] | None = Field(None, description="For xlsx, header row first.")
    overwrite: bool = Field(False, description="Replace an existing file whole.")


@tool("Make a document", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def create_document(call: Call, arguments: CreateArguments) -> SavedResult:
    """Write a docx, pdf or pptx from `markdown` (tables, ![](picture path); # or ## starts a slide), or an
    xlsx from `sheets`, header row first. Text stays text: a formula is {formula}.
    """
    kind, markdown, sheets = arguments.path.rpartition(".")[2].lower(), arguments.markdown, arguments.sheets
    is_report = kind in ("docx", "pdf", "pptx") and markdown and sheets is None
    if not (is_report or (kind == "xlsx" and sheets and markdown is None)):
        raise Refusal(
            Code.INVALID, "Give `markdown` for a .docx, .pdf or .pptx path, or `sheets` for an .xlsx."
        )
    refuse_markers(arguments.model_dump_json())
    save = Save(call, path := admit_to_write(call, arguments.path))
    job: jobs.Job = jobs.MakeWorkbook(list(map(_sheet, sheets or ())))
    if markdown:
        job = jobs.MakeReport(kind, markdown, _pictures(call, path, markdown))
    written, data = perform(job, Source(path.shown), jobs.Written, call.cancel)
    write_whole(save, data, may_replace=arguments.overwrite or _is_the_turns_own(call, path))
    save.notes += written.notes
    return SavedResult(**save.report())


def _is_the_turns_own(call: Call, path: SharedPath) -> bool:
    """Whether the turn made it. A user's file that was moved here and changed also shows as created."""
    if not call.journal.left_as_is(path):
        return False
    alike = [
        change for change in call.journal.changes() if ending_of(change.path.name) == ending_of(path.name)
    ]
    is_new = any(change.change == "created" and change.path.absolute == path.absolute for change in alike)
    return is_new and not any(change.change == "deleted" for change in alike)


def _sheet(sheet: Sheet) -> jobs.NewSheet:
    rows = [
        [jobs.NewCell(**dict(cell)) if isinstance(cell, Styled) else jobs.NewCell(cell) for cell in row]
        for row in sheet.rows
    ]
    return jobs.NewSheet(
        sheet.name, rows, sheet.formats, jobs.NewChart(**dict(sheet.chart)) if sheet.chart else None
    )


def _pictures(call: Call, report: SharedPath, markdown: str) -> dict[str, bytes]:
    """A path is one like any other, or else is relative to the report."""
    if "![" not in markdown:
        return {}
    names = perform(jobs.ListPictures(markdown), Source(report.shown), jobs.Paths, call.cancel)[0].paths
    pictures, room, folders = {}, DOCUMENT_BYTES, {share.name for share in call.working_shares()}
    for name in names:
        if "://" in name or name.startswith("data:"):
            raise Refusal(Code.INVALID, "A picture must be a file in a shared folder. Save it there first.")
        is_whole = name.startswith(("/", "~")) or name.partition("/")[0] in folders
        with open_file(admit_read(call, name if is_whole else f"{report.parent.shown}/{name}")) as file:
            if (room := room - file.size) < 0 or len(names) > PICTURES:
                raise Refusal(
                    Code.TOO_LARGE, f"A report takes {PICTURES} pictures, {size_text(DOCUMENT_BYTES)} in all."
                )
            pictures[name] = file.read(0, file.size)
    call.subject = report.shown
    return pictures
