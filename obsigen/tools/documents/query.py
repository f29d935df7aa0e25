"""query_table."""

import csv
import io

from pydantic import Field

from obsigen.content.documents.client import file_or_member, run_query
from obsigen.content.documents.jobs import Query, Scalar
from obsigen.content.text.stream import characters_within
from obsigen.core.access.opening import open_file
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import QUERY_CHARS
from obsigen.core.base.redaction import redact
from obsigen.core.road.admission import admit_read
from obsigen.core.road.call import Arguments, Call, Result, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.files.fields import Member, PathText, ReadAs
from obsigen.tools.wording import PAGE_BYTES, aside, join_lines


class QueryArguments(Arguments):
    path: PathText
    sql: str = Field(
        min_length=1, max_length=QUERY_CHARS, description="Tables are sheets by name, or `data` for CSV."
    )
    encoding: ReadAs = None
    member: Member = None


class QueryResult(Result):
    note: str | None = Field(description="Rows that were left out, and guesses that bear on the result.")
    columns: list[str]
    rows: list[list[Scalar]]
    truncated: bool
    tables: list[str] = Field(description="How each table's header and columns were read.")

    def worded(self) -> str:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows([self.columns, *self.rows])
        text = table.getvalue()
        room = characters_within(text, PAGE_BYTES)
        shown = text[: text.rfind("\n", 0, room) + 1 or room]
        is_cut = self.truncated or shown != text
        more = is_cut and "[More rows follow. Narrow the query, or page it with LIMIT and OFFSET.]"
        return join_lines(aside(self.note), shown, more, *map(aside, self.tables))


@tool("Query a table", wording=QueryResult.worded, seats=MAX_WHOLE_FILE_CALLS)
def query_table(call: Call, arguments: QueryArguments) -> QueryResult:
    """Run a SQLite SELECT on a workbook or CSV file. Each sheet is a table of its name; a CSV file is `data`;
    rowid is the sheet's row number; `/` keeps decimals. `SELECT 1` describes the tables.
    """
    path = admit_read(call, arguments.path)
    with open_file(path) as file:
        source, _ = file_or_member(file, arguments.member, call.cancel)
        job = Query(source.name, arguments.sql, arguments.encoding, path.share.encoding)
        found = run_query(source, job, call.cancel)
        call.turn.seen[path.absolute] = file.fingerprint
    tables = [redact(account)[:QUERY_CHARS] for account in found.tables]
    if found.error:
        message = "\n".join([f"The query failed: {redact(found.error)}. The tables:", *tables])[:QUERY_CHARS]
        call.sent(path, len(message.encode()))
        raise Refusal(Code.INVALID, message)
    rows = [[redact(value) if isinstance(value, str) else value for value in row] for row in found.rows]
    result = QueryResult(
        note=redact(found.caution)[:QUERY_CHARS] or None,
        columns=list(map(redact, found.columns)),
        rows=rows,
        truncated=found.truncated,
        tables=tables,
    )
    call.sent(path, len(result.model_dump_json().encode()))
    return result
