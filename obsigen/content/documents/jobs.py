"""What the Runtime asks of the fenced worker, and what comes back. Both sides import this."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.visible import some_of

Scalar = str | int | float | bool | None
Region = tuple[float, float, float, float]
"""Left, top, right and bottom, from 0 to 1."""


class Fault(Exception):
    """Why a job was not done. The message follows the file's name: "is encrypted..."."""

    def __init__(self, message: str, code: Code = Code.INVALID) -> None:
        super().__init__(message)
        self.code = code


def as_fault(error: BaseException) -> Fault:
    """Libraries meet a damaged file with errors of every kind."""
    if isinstance(error, Fault):
        return error
    if isinstance(error, Refusal):
        return Fault(error.message, error.code)
    if isinstance(error, MemoryError):
        return Fault(
            "is too large for this. Use run_command, or ask the user for a part of it.", Code.TOO_LARGE
        )
    return Fault(
        "is damaged, or is not the kind of document that its name says. Ask the user to save it again."
    )


def listed(things: Iterable[object]) -> str:
    """For a fault or a note: the first dozen different ones, and a count of the rest."""
    return some_of(list(dict.fromkeys(map(str, things))), 12)


@dataclass(frozen=True, slots=True)
class Selection:
    """The part of a document to read. The default is all of it."""

    sheet: str | None = None
    range: str | None = None
    formulas: bool = False
    pages: str | None = None
    ocr: bool = True
    changes: bool = False


@dataclass(frozen=True, slots=True)
class Read:
    name: str
    selection: Selection = Selection()
    member: str | None = None
    every_member: bool = False
    encoding: str | None = None
    """Named by the caller, for members that are text."""
    code_page: str | None = None
    """The share's, for text that is not Unicode."""
    with_links: bool = False
    """Whether the text ends in a line for each address that a link hides."""


@dataclass(frozen=True, slots=True)
class Unpack:
    name: str
    member: str
    code_page: str | None = None


class RowRun(NamedTuple):
    """In a workbook's text, `length` adjacent rows, each of `height` lines and `width` cells."""

    line: int
    sheet: str
    row: int
    left: int
    width: int
    height: int = 1
    length: int = 1


@dataclass(frozen=True, slots=True)
class Part:
    """The text of a file, or of one member in it."""

    member: str = ""
    text: str = ""
    gap: str = ""
    """What the text leaves out, which a search therefore misses."""
    remark: str = ""
    """How to understand the text."""
    outline: str = ""
    """Every sheet or the count of pages, for a reply that is cut."""
    size: int = 0
    depth: int = 0
    """How many containers down it lies from what was read."""
    is_key_file: bool = False
    rows: list[RowRun] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Reading:
    parts: list[Part]


@dataclass(frozen=True, slots=True)
class TableFile:
    shown: str
    label: str
    """What the column `file` says."""
    start: int
    end: int
    """Where its bytes are in the input."""
    code_page: str | None = None
    result_sheet: str | None = None
    """The sheet in it that the result is saved to, which is not read."""


@dataclass(frozen=True, slots=True)
class TableSource:
    name: str
    pattern: str
    sheet: str | None
    files: tuple[TableFile, ...]
    is_glob: bool = False
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Query:
    name: str
    sql: str
    encoding: str | None = None
    code_page: str | None = None
    loaded: bool = False
    """Whether the input is the database that an earlier query gave back, in place of the file."""
    tables: tuple[TableSource, ...] = ()
    """With these, the input is all their files."""
    whole: bool = False
    """Whether all rows come back, packed for `SaveRows`, and none as `Rows`."""


@dataclass(frozen=True, slots=True)
class Rows:
    columns: list[str]
    rows: list[list[Scalar]]
    truncated: bool
    tables: list[str]
    """How each table that the query used was read."""
    error: str | None = None
    caution: str = ""
    """What was left out of those tables, or guessed."""
    count: int = 0
    packed_size: int = 0
    """Of a whole result. Its bytes come before those of the database."""


@dataclass(frozen=True, slots=True)
class SaveRows:
    """The input is the workbook that gets the sheet, or nothing for a new file."""

    rows: bytes
    is_csv: bool
    sheet: str | None = None
    overwrite: bool = False


@dataclass(frozen=True, slots=True)
class View:
    page: int = 1
    region: Region | None = None


@dataclass(frozen=True, slots=True)
class Picture:
    media_type: Literal["image/png", "image/jpeg"]
    width: int
    height: int
    pages: int
    text: str = ""
    """What is written on the page and on those beside it, for the Runtime to check for secrets."""


@dataclass(frozen=True, slots=True)
class Print:
    """An office file to PDF."""

    name: str
    as_handed_out: bool = False
    """On its own pages, and without hidden slides and sheets."""


@dataclass(frozen=True, slots=True)
class TextEdit:
    old: str
    new: str
    everywhere: bool = False


@dataclass(frozen=True, slots=True)
class Insertion:
    after: str
    markdown: str


@dataclass(frozen=True, slots=True)
class NewRow:
    after: str
    cells: list[str]


@dataclass(frozen=True, slots=True)
class Comment:
    old: str
    text: str


@dataclass(frozen=True, slots=True)
class NewSlides:
    after: int
    markdown: str


@dataclass(frozen=True, slots=True)
class SlideDeletion:
    slide: int


@dataclass(frozen=True, slots=True)
class ChartRows:
    slide: int
    rows: list[list[Scalar]]
    chart: int | None = None
    """Which of the slide's, from 1."""


SlideEdit = NewSlides | SlideDeletion | ChartRows
DocumentEdit = TextEdit | Insertion | NewRow | Comment | SlideEdit


@dataclass(frozen=True, slots=True)
class EditText:
    edits: list[DocumentEdit]
    track: bool = False


@dataclass(frozen=True, slots=True)
class Written:
    """Goes with the bytes of the new file."""

    notes: list[str] = field(default_factory=list)
    diff: str = ""
    replacements: int = 0
    intended: dict[str, int] = field(default_factory=dict)
    """From `inventory.intended_change`, if the job was to add or delete slides, sheets, rows or the like."""


@dataclass(frozen=True, slots=True)
class NewCell:
    value: Scalar = None
    formula: str | None = None
    format: str | None = None
    bold: bool = False


@dataclass(frozen=True, slots=True)
class NewChart:
    type: str = "column"
    title: str | None = None
    range: str | None = None
    """The table to plot, with its header row; all the sheet's rows if not given."""
    series: list[str] | None = None
    """Headers of the columns to plot against the first; every column of numbers if not given."""


@dataclass(frozen=True, slots=True)
class NewSheet:
    name: str
    rows: list[list[NewCell]]
    formats: list[str | None] = field(default_factory=list)
    chart: NewChart | None = None


@dataclass(frozen=True, slots=True)
class MakeWorkbook:
    sheets: list[NewSheet]


@dataclass(frozen=True, slots=True)
class CellEdit:
    sheet: str | None
    cell: str
    """Or a range, which the value or formula fills."""
    value: Scalar = None
    formula: str | None = None
    rows: list[list[NewCell]] | None = None
    """A block that starts at the cell."""


@dataclass(frozen=True, slots=True)
class SortKey:
    column: str
    descending: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """A change to a workbook's structure. Each `op` has some of the fields."""

    op: str
    sheet: str | None = None
    name: str = ""
    rows: list[list[NewCell]] | None = None
    table: str | None = None
    before: str | None = None
    at: int | str = ""
    count: int = 1
    by: list[SortKey] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    range: str | None = None
    number: str | None = None
    bold: bool | None = None
    color: str | None = None
    fill: str | None = None
    width: float | None = None
    when: str | None = None
    chart: NewChart = NewChart()


@dataclass(frozen=True, slots=True)
class EditCells:
    edits: list[CellEdit]
    steps: list[Step] = field(default_factory=list)
    """Done in order, before the edits."""


@dataclass(frozen=True, slots=True)
class ListPictures:
    markdown: str


@dataclass(frozen=True, slots=True)
class Paths:
    paths: list[str]


@dataclass(frozen=True, slots=True)
class MakeReport:
    kind: str
    markdown: str
    pictures: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PdfSource:
    name: str
    size: int
    pages: str | None = None
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class JoinPdf:
    """The input is each source in turn."""

    sources: list[PdfSource]


@dataclass(frozen=True, slots=True)
class Record:
    """The values for one copy of a template, by the `placeholders.key_of` their names."""

    values: dict[str, str]
    numbers: dict[str, float] = field(default_factory=dict)
    """Those that are numbers, before a format rounds them."""
    row: int = 0


@dataclass(frozen=True, slots=True)
class ListRecords:
    """The input is the template and then the workbook or CSV file."""

    template: str
    template_size: int
    typed: list[str]
    """The names whose values the call gives itself."""
    in_path: list[str]
    """The keys of the marks in the new files' path."""
    sheet: str | None = None
    name: str = ""
    code_page: str | None = None


@dataclass(frozen=True, slots=True)
class Records:
    records: list[Record]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Fill:
    """The input is the template."""

    name: str
    ending: str
    """Of the files to make."""
    records: list[Record]
    typed: list[str] | None = None
    """As in `ListRecords`, unless that job has checked the names."""
    in_path: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Filled:
    """Goes with each file in turn."""

    sizes: list[int]
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Compare:
    """The input is the old version and then the new one. Either may be empty."""

    name: str
    old_size: int
    is_csv: bool = False
    """If so, both are UTF-8 and redacted already."""


@dataclass(frozen=True, slots=True)
class ChangedCell:
    sheet: str
    cell: str
    """Empty for a comment or a text box."""
    before: str
    after: str


Run = tuple[Literal["", "added", "removed"], str]


@dataclass(frozen=True, slots=True)
class Compared:
    """One change in two forms: as a patch, and as cells or marked paragraphs for a page to show."""

    notes: list[str] = field(default_factory=list)
    diff: str = ""
    cells: list[ChangedCell] = field(default_factory=list)
    paragraphs: list[list[Run]] = field(default_factory=list)
    total: int = 0
    """How many cells or paragraphs changed, listed or not."""
    summary: str = ""
    """For tables: what was done to them, in a sentence for each sheet."""


@dataclass(frozen=True, slots=True)
class CountLosses:
    """The input is the old and the new version of each file in turn."""

    sizes: list[tuple[int, int]]
    guessed: frozenset[int] = frozenset()
    """Which of these may be two unrelated files, by index."""
    intended: dict[int, dict[str, int]] = field(default_factory=dict)
    """The sum of each file's `Written.intended`, by index."""


@dataclass(frozen=True, slots=True)
class Losses:
    parts: list[list[str]]
    """For each file, what its new version lacks."""


@dataclass(frozen=True, slots=True)
class Identify:
    """Which endings fit a zipped or Office 97-2003 file."""


@dataclass(frozen=True, slots=True)
class Endings:
    endings: list[str]


Job = (
    Read
    | Unpack
    | Query
    | SaveRows
    | View
    | Print
    | EditCells
    | EditText
    | MakeWorkbook
    | ListPictures
    | MakeReport
    | JoinPdf
    | ListRecords
    | Fill
    | Compare
    | CountLosses
    | Identify
)
Answer = Losses | Endings | Reading | Rows | Picture | Written | Paths | Compared | Records | Filled
