"""query_table."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator

from obsigen.content.documents.client import Source, file_or_member, perform, run_query
from obsigen.content.documents.jobs import Query, SaveRows, Scalar, Written
from obsigen.content.text.stream import characters_within
from obsigen.core.access.opening import Readable, open_file, status_of
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import QUERY_CHARS, QUERY_TABLES
from obsigen.core.base.redaction import redact
from obsigen.core.base.visible import count_text
from obsigen.core.road.admission import admit_read, judge, resolve
from obsigen.core.road.call import Arguments, Call, Result, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.core.state.stored import first_fault
from obsigen.tools.documents.tables import EXAMPLE, TableFiles
from obsigen.tools.files.fields import Lost, Member, PathText, ReadAs, note_of, when_given
from obsigen.tools.files.saved import Save, ending_of, rewrite
from obsigen.tools.files.write import admit_to_write, is_the_turns_own, write_whole
from obsigen.tools.wording import PAGE_BYTES, aside, join_lines

_EXAMPLES = {"tables": EXAMPLE, "into": '{"path": "FOLDER/result.xlsx", "sheet": "Totals"}'}
_TABLE_NAME = re.compile(r"(?!(?i:sqlite_))\w[\w -]{0,63}")


class Into(Arguments):
    path: PathText
    sheet: str | None = None
    overwrite: bool = False


class QueryArguments(Arguments):
    path: PathText | None = Field(None, description="One workbook or CSV file.")
    sql: str = Field(
        min_length=1, max_length=QUERY_CHARS, description="Tables are sheets by name, or `data` for CSV."
    )
    tables: dict[str, str] | None = Field(
        None,
        min_length=1,
        max_length=QUERY_TABLES,
        description='In place of `path`, to join files: {name: "path or glob#Sheet"}; a glob is stacked, '
        "with a `file` column. #Sheet is needed only where a workbook has several.",
    )
    into: Into | None = Field(
        None,
        description="Saves the whole result as xlsx or csv; `sheet` adds one to a workbook. It replaces "
        "nothing without `overwrite`.",
    )
    encoding: ReadAs = None
    member: Member = None

    @field_validator("tables", "into", mode="wrap")
    @classmethod
    def _with_example(cls, value: object, check: Callable[[object], Any], field: ValidationInfo) -> Any:
        try:
            return check(value)
        except ValidationError as error:
            raise ValueError(
                f"{first_fault(error)}. Write it as in {_EXAMPLES[str(field.field_name)]}"
            ) from None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.path is None) == (self.tables is None):
            raise ValueError(f"give either `path` for one file, or `tables` as in {EXAMPLE}")
        if self.tables and self.member:
            raise ValueError("`member` goes with `path`, not with `tables`")
        names = [name.lower() for name in self.tables or ()]
        if len(set(names)) < len(names) or not all(map(_TABLE_NAME.fullmatch, names)):
            raise ValueError(f"`tables`: each needs a plain name of its own, as in {EXAMPLE}")
        if self.into:
            ending = ending_of(self.into.path)
            if ending not in ((".xlsx", ".csv") if self.into.sheet is None else (".xlsx", ".xlsm")):
                raise ValueError(
                    f"`into.path` ends in .xlsx, or with no `sheet` in .csv, as in {_EXAMPLES['into']}"
                )
        return self


class Saved(Result):
    path: str
    rows: int = Field(description="Without the header.")
    sha256: str
    size: int


class QueryResult(Result):
    lost: Lost = Field([])
    note: str | None = Field(description="Rows that were left out, and guesses that bear on the result.")
    columns: list[str]
    rows: list[list[Scalar]] = Field(description="None are given with `into`.")
    truncated: bool
    tables: list[str] = Field(description="How each table's header and columns were read.")
    saved: Annotated[Saved | None, when_given("The file that `into` named.")] = None

    def worded(self) -> str:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([self.columns, *self.rows])
        text = table.getvalue()
        if self.saved:
            text = (
                f"Saved {count_text(self.saved.rows, 'row')} in {self.saved.path}, with the columns: {text}"
            )
        room = characters_within(text, PAGE_BYTES)
        shown = text[: text.rfind("\n", 0, room) + 1 or room]
        is_cut = self.truncated or shown != text
        more = is_cut and "[More rows follow. Narrow the query, page it with OFFSET, or save it with `into`.]"
        return join_lines(aside(self.note), shown, more, *map(aside, self.tables))


@tool("Query tables", wording=QueryResult.worded, seats=MAX_WHOLE_FILE_CALLS, writes_with="into")
def query_table(call: Call, arguments: QueryArguments) -> QueryResult:
    """Run a SQLite SELECT on workbooks or CSV files. Each sheet is a table of its name; a CSV file is `data`;
    rowid is the sheet's row number; `/` keeps decimals. `SELECT 1` describes the tables.
    """
    into = arguments.into
    target = _target(call, into) if into else None
    job = Query("", arguments.sql, arguments.encoding, whole=into is not None)
    if arguments.path is not None:
        paths = [path := admit_read(call, arguments.path)]
        with open_file(path) as file:
            source, _ = file_or_member(file, arguments.member, call.cancel)
            job = replace(job, name=source.name, code_page=path.share.encoding)
            found, whole = run_query(source, job, call.cancel)
            call.turn.seen[path.absolute] = file.fingerprint
    else:
        files = TableFiles(call, target, into.sheet if into else None)
        job = replace(job, tables=tuple(files.table(*entry) for entry in (arguments.tables or {}).items()))
        paths = list(files.places)
        found, whole = run_query(files.source(), job, call.cancel)
    tables = [redact(account)[:QUERY_CHARS] for account in found.tables]
    if found.error:
        message = "\n".join([f"The query failed: {redact(found.error)}. The tables:", *tables])[:QUERY_CHARS]
        _log_sent(call, paths, message)
        raise Refusal(Code.INVALID, message)
    rows = [[redact(value) if isinstance(value, str) else value for value in row] for row in found.rows]
    result = QueryResult(
        note=redact(found.caution)[:QUERY_CHARS] or None,
        columns=list(map(redact, found.columns)),
        rows=rows,
        truncated=found.truncated,
        tables=tables,
    )
    if into:
        report = _save(call, into, whole)
        result.lost, result.note = report["lost"], note_of(result.note, report["note"])
        result.saved = Saved(rows=found.count, **report)
    _log_sent(call, paths, result.model_dump_json())
    return result


def _target(call: Call, into: Into) -> SharedPath:
    """Refuses before the query runs. A folder that allows only reading tools allows no save."""
    path = resolve(call, into.path)
    judge(call, path, "write")
    exists = status_of(path) is not None
    adds_sheet = exists and into.sheet is not None
    replace(call, tool="edit_workbook" if adds_sheet else "create_document").require_tool(path.share)
    if exists and not (adds_sheet or into.overwrite or is_the_turns_own(call, path)):
        raise Refusal(
            Code.EXISTS,
            f"`into`: {path.shown} exists, and all that it holds would be lost. Choose another name, or add "
            "a `sheet` to a workbook. Pass `into.overwrite` only if the user wants it replaced.",
        )
    if not exists and ending_of(path.name) == ".xlsm":
        raise Refusal(Code.INVALID, "`into.path`: a new workbook has no macros, so end its name in .xlsx.")
    return path


def _save(call: Call, into: Into, rows: bytes) -> dict[str, Any]:
    save = Save(call, path := admit_to_write(call, into.path))
    may_replace = into.overwrite or is_the_turns_own(call, path)
    job = SaveRows(rows, ending_of(into.path) == ".csv", into.sheet, may_replace)
    if into.sheet is not None and status_of(path):
        rewrite(save, job)
    else:
        written, data = perform(job, Source(path.shown), Written, call.cancel)
        write_whole(save, data, may_replace=may_replace and into.sheet is None)
        save.notes += map(redact, written.notes)
    return save.report()


def _log_sent(call: Call, paths: Sequence[Readable], reply: str) -> None:
    """Which file a result's bytes are from can't be told, so each counts for an equal part."""
    share, rest = divmod(len(reply.encode()), len(paths))
    for number, path in enumerate(paths):
        call.sent(path, share + (number < rest))
