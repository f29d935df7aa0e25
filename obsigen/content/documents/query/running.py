"""Runs one SELECT on a file's tables, held in SQLite."""

import itertools
import json
import math
import sqlite3
import time
import unicodedata
import zlib
from collections.abc import Collection

from obsigen.content.documents.formats.sheets import LAST_ROW
from obsigen.content.documents.jobs import Query, Rows, Scalar, listed
from obsigen.content.documents.query.functions import UNCOMPUTED, Functions
from obsigen.content.documents.query.keys import Keys
from obsigen.content.documents.query.rewriting import rewrite
from obsigen.core.base.limits import MIB, QUERY_CHARS, QUERY_ROWS, QUERY_SECONDS
from obsigen.core.base.redaction import MARKER

_BATCH_ROWS = 5000
_KEPT_BYTES = 48 * MIB
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


def query(job: Query, data: bytes) -> tuple[Rows, bytes]:
    """With a whole result's rows, and then the database if it is new and small enough to be kept."""
    database, kept = sqlite3.connect(":memory:"), b""
    if job.loaded:
        database.deserialize(data)
    else:
        from obsigen.content.documents.query import loading, stacking  # a repeated query needs neither

        loading.prepare(database)
        (stacking.load_tables if job.tables else loading.load)(database, job, data)
        database.commit()
        kept = database.serialize()
    rows, packed = _select(database, job)
    return rows, packed + kept if len(packed) + len(kept) <= _KEPT_BYTES else packed


def _select(database: sqlite3.Connection, job: Query) -> tuple[Rows, bytes]:
    accounts: dict[str, str] = dict(database.execute('SELECT * FROM "[accounts]"'))
    cautions = database.execute('SELECT * FROM "[cautions]"').fetchall()
    renamed = database.execute('SELECT * FROM "[renamed]"').fetchall()
    mixed = {name.lower() for (name,) in database.execute('SELECT * FROM "[mixed]"')}
    headings = "SELECT name FROM pragma_table_info(?)"
    tables = {name.lower(): [title for (title,) in database.execute(headings, (name,))] for name in accounts}
    sql = unicodedata.normalize("NFC", job.sql)
    figures = dict(database.execute('SELECT * FROM "[figures]"'))
    Functions(figures).install(database)  # the keys are read under their collations
    try:
        rewritten = rewrite(sql, mixed, tables, Keys(database, accounts, sql))
    except (ValueError, RecursionError) as error:
        reason = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
        return Rows([], [], False, list(accounts.values()), reason), b""
    functions = Functions(figures, rewritten.operands)
    functions.install(database)
    used, deadline = set[tuple[str, str]](), time.monotonic() + QUERY_SECONDS

    def authorize(action: int, table: str | None, column: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_READ:
            used.update(((table or "").lower(), name) for name in ("", column or ""))
        return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY

    database.set_authorizer(authorize)
    database.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    try:
        cursor = database.execute(rewritten.sql)
        _check_renamed(renamed, used)
        names = [rewritten.as_written(column[0]) for column in cursor.description or ()]
        count, packed = _packed(names, cursor) if job.whole else (0, b"")
        rows, truncated = _page(cursor)
    except (sqlite3.Error, ValueError) as error:
        reason = functions.complaint or _explained(str(error))
        return Rows([], [], False, list(accounts.values()), reason), b""
    told = [text for name, text in accounts.items() if (name.lower(), "") in used] or list(accounts.values())
    return Rows(names, rows, truncated, told, None, _caution(cautions, used), count, len(packed)), packed


def _page(cursor: sqlite3.Cursor) -> tuple[list[list[Scalar]], bool]:
    """The rows that fit in a reply, and whether more follow."""
    rows, room = [], QUERY_CHARS
    for row in itertools.islice(cursor, QUERY_ROWS):
        rows.append([_shortened(_scalar(value)) for value in row])
        if (room := room - len(str(rows[-1]))) < 0:
            break
    return rows, cursor.fetchone() is not None


def _packed(names: list[str], cursor: sqlite3.Cursor) -> tuple[int, bytes]:
    """The count of rows, and the header and the rows as compressed lines of JSON."""
    if not names:
        raise ValueError("it has no result to save. Write a SELECT")
    count, packer, pieces = 0, zlib.compressobj(1), []
    rows: list[list[Scalar]] = [list(names)]
    while rows:
        line = json.dumps(rows)
        if UNCOMPUTED in line or MARKER.search(line.lower()):
            _refuse_stand_ins(names, rows)
        pieces.append(packer.compress(f"{line}\n".encode()))
        rows = [list(map(_scalar, row)) for row in cursor.fetchmany(_BATCH_ROWS)]
        if (count := count + len(rows)) >= LAST_ROW:
            raise ValueError(f"a spreadsheet opens at most {LAST_ROW:,} rows. Save the result in parts")
    return count, b"".join([*pieces, packer.flush()])


def _refuse_stand_ins(names: list[str], rows: list[list[Scalar]]) -> None:
    """Saved in a file, they would pass for the values that they stand for."""
    for row in rows:
        for name, value in zip(names, row, strict=True):
            if value == UNCOMPUTED:
                raise ValueError(
                    f'"{name}" has formulas with no current value, so nothing was saved. Leave that column '
                    "out, or ask the user to open the workbook and save it"
                )
            if MARKER.search(str(value).lower()):
                raise ValueError(
                    f'"{name}" holds secrets, and [redacted ...] markers would be saved in their place. '
                    "Nothing was saved. Leave that column or those rows out, and tell the user"
                )


def _check_renamed(renamed: list[tuple[str, str, str, str]], used: Collection[tuple[str, str]]) -> None:
    """A sum of Amount must not pass over the file that calls it Amt."""
    others: dict[tuple[str, str, str], list[str]] = {}
    for table, column, file, other in renamed:
        others.setdefault((table.lower(), column, file), []).append(other)
    for (table, column, file), names in others.items():
        if (table, column) in used and not any((table, name) in used for name in names):
            choices = listed(f'"{name}"' for name in sorted(names))
            raise ValueError(
                f'{file} has no column "{column}", but has {choices}. If that is its other name, write '
                f'coalesce("{column}", "{min(names)}"). If not, select both, or narrow the glob'
            )


def _caution(cautions: list[tuple[str, str, str]], used: Collection[tuple[str, str]]) -> str:
    """Those of the tables and the columns that the query read."""
    by_table: dict[str, list[str]] = {}
    for table, column, caution in cautions:
        if (table.lower(), column) in used:
            by_table.setdefault(table, []).append(caution)
    return " ".join(f'In "{table}": {" ".join(said)}' for table, said in by_table.items())


def _scalar(value: Scalar | bytes) -> Scalar:
    if isinstance(value, float):  # to a spreadsheet's 15 digits, and as it shows a whole number
        if not math.isfinite(value):
            return str(value)
        value = float(f"{value:.15g}")
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    return value.hex() if isinstance(value, bytes) else value


def _shortened(value: Scalar) -> Scalar:
    return value[:QUERY_CHARS] + "…" if isinstance(value, str) and len(value) > QUERY_CHARS else value


def _explained(error: str) -> str:
    if "authoriz" in error:
        return "only SELECT is allowed. Change cells with edit_workbook"
    return f"it ran for over {QUERY_SECONDS} s. Make it simpler" if error == "interrupted" else error
