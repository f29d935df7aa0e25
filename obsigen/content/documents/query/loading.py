"""Stores a file's tables in SQLite, with an account of how each was read."""

import csv
import io
import itertools
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from obsigen.content.documents.formats.kinds import WORKBOOKS, Kind, kind_of
from obsigen.content.documents.formats.sheets import Area, column_name
from obsigen.content.documents.jobs import Fault, Query, listed
from obsigen.content.documents.query.columns import Column, decimal_sign_in, typed_column
from obsigen.content.documents.query.functions import PLAIN_NUMBER, UNCOMPUTED, Functions, Number
from obsigen.content.documents.query.layout import (
    Cells,
    Grid,
    columns_of,
    drop_notes,
    is_filled,
    note_second_table,
    numbered,
    take_header,
    title_of,
    unmerge,
)
from obsigen.content.documents.query.statements import restating_rows
from obsigen.content.documents.query.totals import (
    TotalsByFigures,
    footing_rows,
    take_totals,
    totals_by_formula,
)
from obsigen.content.documents.reading.document import plain_text
from obsigen.content.documents.reading.layout import Notices
from obsigen.core.access.credentials import bytes_hold_token
from obsigen.core.base.redaction import redact, redact_cell
from obsigen.core.base.secret_settings import is_secret_title

# What is known of the tables is kept beside them. No sheet can have brackets in its name. A caution about
# a whole table has the column "". Mixed columns hold some text among their figures. The figures are texts
# whose number can't be told from their spelling alone. Renamed is a column that a stacked file lacks, with
# another that only such files have.
_NOTES = """
    CREATE TABLE "[accounts]" (name, account);
    CREATE TABLE "[cautions]" (name, column, caution);
    CREATE TABLE "[mixed]" (column);
    CREATE TABLE "[renamed]" (name, column, file, other);
    CREATE TABLE "[figures]" (text PRIMARY KEY, number);
"""

# A text that two columns read differently has no number.
_ADD_FIGURE = """
    INSERT INTO "[figures]" VALUES (?, ?)
    ON CONFLICT (text) DO UPDATE SET number = NULL WHERE number <> excluded.number
"""


MOST_COLUMNS = 1999

_DELIMITERS = {";": "semicolons", "\t": "tabs", ",": "commas", "|": "bars"}
_NO_DELIMITER = "\0"  # the text has none of these
_SAMPLE_ROWS = 200
_SAMPLE_CHARS = 200_000

_MARKUP = re.compile(r"(?i)\s*<(?:\?xml|!doctype|!--|html|head|body|meta|style|div|table)\b")

_MOST_SPAN = 1000


@dataclass(frozen=True, slots=True)
class Table:
    """A grid as it was understood. Only the data is left in the grid."""

    grid: Grid
    place: str
    """Where the header is, in words."""
    names: dict[int, str]
    columns: dict[str, Column]
    totals: dict[int, Cells]
    total_columns: dict[str, Column]


def load(database: sqlite3.Connection, job: Query, data: bytes) -> None:
    for grid in _grids(job, data):
        load_table(database, grid)


def prepare(database: sqlite3.Connection) -> None:
    Functions({}).install(database)  # a table can only name a collation that exists
    database.executescript(_NOTES)


def _grids(job: Query, data: bytes) -> Iterable[Grid]:
    kind = kind_of(job.name, data)
    if kind in WORKBOOKS:
        from obsigen.content.documents.query import workbooks  # a CSV file needs none of its libraries

        return workbooks.excel_grids(data) if kind is Kind.XLSX else workbooks.other_grids(data)
    return grids_of_text(data, kind, job)


def grids_of_text(data: bytes, kind: Kind, job: Query) -> list[Grid]:
    if kind is not Kind.OTHER:
        raise Fault("is not a workbook or a CSV file. Use read_file.")
    text = plain_text(data, job, notices := Notices()).replace("\0", "")
    found = text_grids(text)
    for grid in found:
        grid.remarks += notices.remarks
    return found


def decimal_sign_of(grid: Grid) -> str | None:
    top = itertools.islice(grid.rows.values(), 500)
    return decimal_sign_in([cell for row in top for cell in row if isinstance(cell, str)])


def read_table(grid: Grid, usual_sign: Callable[[], str | None] = lambda: None) -> Table:
    """`usual_sign` is asked for the decimal sign if the grid does not show its own."""
    header, place = take_header(grid)
    drop_notes(grid, header)
    totals = take_totals(grid, totals_by_formula(grid), header)
    names = _names(grid, header)
    if not names or len(names) > MOST_COLUMNS:
        return Table(grid, place, names, {}, {}, {})
    sign = decimal_sign_of(grid) or usual_sign() or ("," if grid.delimiter == ";" else ".")
    columns = _columns(grid, grid.rows, names, sign)
    typed = TotalsByFigures(grid, list(columns.values())).find()
    typed |= restating_rows(grid, columns, totals | {number: grid.rows[number] for number in typed})
    totals |= take_totals(grid, typed, header)
    footing = footing_rows(grid, totals)
    totals |= {number: grid.rows.pop(number) for number in footing}
    if typed or footing:
        columns = _columns(grid, grid.rows, names, sign)
    if sum(bool(column.has_figures and column.texts) for column in columns.values()) > 1:
        note_second_table(grid)
    rows = grid.rows.items() if grid.delimiter and header else ()
    if long := [number for number, row in rows if is_filled(row[len(header) :])]:
        grid.cautions.append(f"Rows with more fields than the header, which may be shifted: {listed(long)}.")
    totals = dict(sorted(totals.items()))
    return Table(grid, place, names, columns, totals, _columns(grid, totals, names, sign) if totals else {})


def load_table(database: sqlite3.Connection, grid: Grid) -> None:
    table = read_table(grid)
    if not table.columns:
        why = f"It has over {MOST_COLUMNS} columns, too many to query." if table.names else "It is empty."
        add_account(database, grid.name, " ".join([f"{quoted(grid.name)}: {why}", *grid.cautions]))
        return
    store(database, grid.name, list(grid.rows), table.columns)
    if totals := list(table.totals):
        name = f"{grid.name}: totals"  # no sheet can have a colon in its name
        store(database, name, totals, table.total_columns)
        grid.cautions.insert(0, f"Totals are left out: row {listed(totals)}. They are in {quoted(name)}.")
    add_notes(database, grid.name, grid.cautions, table.columns, table.total_columns)
    described = (
        f"{column_name(grid.columns[at])} {quoted(name)} ({table.columns[name].reading})"
        for at, name in table.names.items()
    )
    account = [f"{quoted(grid.name)}: {len(grid.rows):,} rows.", table.place, *grid.cautions]
    account += [f"Columns: {', '.join(described)}.", *grid.remarks]
    add_account(database, grid.name, " ".join(filter(None, account)))


def add_account(database: sqlite3.Connection, name: str, account: str) -> None:
    database.execute('INSERT INTO "[accounts]" VALUES (?, ?)', (name, account))


def add_notes(
    database: sqlite3.Connection,
    table: str,
    cautions: Sequence[str],
    columns: dict[str, Column],
    total_columns: dict[str, Column],
) -> None:
    said = [*(("", caution) for caution in cautions), *_column_cautions(columns)]
    spelled = (*columns.values(), *total_columns.values())
    figures = (figure for column in spelled for figure in column.spelled.items() if not _is_plain(*figure))
    mixed = (name for name, column in columns.items() if column.has_figures and column.texts)
    database.executemany('INSERT INTO "[cautions]" VALUES (?, ?, ?)', ((table, *one) for one in said))
    database.executemany(_ADD_FIGURE, figures)
    database.executemany('INSERT INTO "[mixed]" VALUES (?)', zip(mixed))


def _names(grid: Grid, header: Cells) -> dict[int, str]:
    """Of the columns that hold anything, by their place in a row."""
    names, taken = {}, {"rowid"}
    for place, number in enumerate(grid.columns):
        title = unicodedata.normalize("NFC", redact(title_of(header[place]))) if place < len(header) else ""
        if title or any(is_filled(row[place : place + 1]) for row in grid.rows.values()):
            names[place] = unused(title or column_name(number), taken)
    return names


def _columns(grid: Grid, rows: dict[int, Cells], names: dict[int, str], sign: str) -> dict[str, Column]:
    across = list(itertools.zip_longest(*rows.values(), fillvalue=""))
    across += [("",) * len(rows)] * (len(grid.columns) - len(across))
    cells = {name: _redacted(name, across[place]) for place, name in names.items()}
    return {
        name: replace(typed_column(own, sign, is_typed=grid.is_typed), cells=own)
        for name, own in cells.items()
    }


def store(database: sqlite3.Connection, name: str, numbers: list[int], columns: dict[str, Column]) -> None:
    table, names = quoted(name), ", ".join(map(quoted, columns))
    declared = (f"{quoted(title)} {column.declaration}" for title, column in columns.items())
    database.execute(f"CREATE TABLE {table} ({', '.join(declared)})")
    values = zip(numbers, *(column.values for column in columns.values()), strict=True)
    database.executemany(f"INSERT INTO {table} (rowid, {names}) VALUES (?{', ?' * len(columns)})", values)


def _column_cautions(columns: dict[str, Column]) -> list[tuple[str, str]]:
    cautions = [
        (name, f"{quoted(name)}: {column.caution}.") for name, column in columns.items() if column.caution
    ]
    uncomputed = [name for name, column in columns.items() if UNCOMPUTED in column.texts]
    return cautions + [
        (name, f"{quoted(name)} has formulas with no current value, shown as {UNCOMPUTED}.")
        for name in uncomputed
    ]


def _is_plain(text: str, number: Number) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text)) and float(text) == number


def _redacted(title: str, cells: Sequence[object]) -> Sequence[object]:
    """Before any query, which could otherwise hand a token out in pieces."""
    texts = {cell for cell in set(cells) if isinstance(cell, str)}
    if not is_secret_title(title) and not bytes_hold_token("\n".join(texts).encode(errors="replace")):
        return cells
    clean: dict[object, str] = {text: redact_cell(title, text) for text in texts}
    return [clean.get(cell, cell) for cell in cells]


def unused(name: str, taken: set[str]) -> str:
    spellings = (name if count == 1 else f"{name}_{count}" for count in itertools.count(1))
    taken.add((free := next(spelling for spelling in spellings if spelling.lower() not in taken)).lower())
    return free


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text_grids(text: str) -> list[Grid]:
    return _web_tables(text) if _MARKUP.match(text) else [_delimited_grid(text)]


def _delimited_grid(text: str) -> Grid:
    csv.field_size_limit(len(text) + 1)
    if stated := re.match(r'"?sep=(.)"?\n', text):  # Excel's own hint
        delimiter, text = stated[1], text[stated.end() :]
        width = _regularity(text[:_SAMPLE_CHARS], delimiter)[1]
    else:
        found = {sign: _regularity(text[:_SAMPLE_CHARS], sign) for sign in _DELIMITERS}
        delimiter = max(found, key=lambda sign: found[sign][0])
        delimiter, width = (delimiter, found[delimiter][1]) if found[delimiter][0] else (_NO_DELIMITER, 1)
    lines, doubtful = list(io.StringIO(text)), list[int]()
    rows = list(_records(lines, delimiter, width, doubtful))
    grid = Grid("data", numbered(rows), columns_of(rows), delimiter=delimiter)
    if delimiter != _NO_DELIMITER:
        grid.remarks.append(f"Separated by {_DELIMITERS.get(delimiter, delimiter)}.")
    if doubtful:
        grid.cautions.append(
            f"Quotation marks join lines that may be rows of their own: row {listed(doubtful)}."
        )
    return grid


def _regularity(sample: str, delimiter: str) -> tuple[int, int]:
    """How many rows it splits into the same number of fields, and that number. 0 for no separator."""
    lines = sample.split("\n")
    quoted = csv.reader(io.StringIO(sample), delimiter=delimiter)
    rows = [row for row in itertools.islice(quoted, _SAMPLE_ROWS) if row]
    if rows and len(rows) < 3 < len(lines) and len(rows[-1]) < len(rows[0]):  # a stray quotation mark
        rows = [line.split(delimiter) for line in lines[:_SAMPLE_ROWS] if line]
    split = [row for row in rows if len(row) > 1]
    if not split:
        return 0, 1
    width, count = Counter(map(len, split)).most_common(1)[0]
    if len(rows[0]) > 1:
        return count, width
    # The first line is one field: a title over a table, or the header of a single column.
    start = rows.index(split[0])
    is_scattered = len(split) < max(2, 0.7 * (len(rows) - start))
    is_figures = delimiter == "," and all(re.search(r"^\W{0,3}[\d.,]*\d,\d", ",".join(row)) for row in split)
    return (0, 1) if is_scattered or is_figures else (count, width)


def _records(lines: list[str], delimiter: str, width: int, doubtful: list[int]) -> Iterator[Cells]:
    """Many exports quote nothing, so a cell that starts with `"` must not swallow the rows after it."""
    at = number = 0
    while at < len(lines):
        rest = map(lines.__getitem__, range(at, len(lines)))
        reader, start = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True), at
        with suppress(csv.Error):
            for record in reader:
                end = start + reader.line_num
                spans_lines = end > at + 1 and width > 1
                if spans_lines and all(line.count(delimiter) == width - 1 for line in lines[at:end]):
                    if delimiter != ",":  # only commas are at all likely inside a cell
                        break
                    doubtful.append(number + 1)
                yield record
                at, number = end, number + 1
        if at < len(lines):
            number += 1
            yield _line_alone(lines[at].removesuffix("\n"), delimiter, width, number)
            at += 1


def _line_alone(line: str, delimiter: str, width: int, number: int) -> Cells:
    """A line whose quotation marks do not follow the rules."""
    literal = line.split(delimiter)
    if len(literal) == width:
        return [cell[1:-1] if re.fullmatch(r'".*"', cell) else cell for cell in literal]
    (lenient,) = csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True)
    if lenient[-1].endswith("\n") or len(lenient) > width:
        raise Fault(
            f"has a quotation mark in row {number} that is never closed, so its fields can't be told apart. "
            "Ask the user to correct that row."
        )
    return lenient


def _web_tables(text: str) -> list[Grid]:
    """Many an "Excel export" is a web page."""
    import lxml.html

    page = lxml.html.document_fromstring(
        text.encode(errors="replace"), lxml.html.HTMLParser(encoding="utf-8")
    )
    tables = enumerate(page.xpath("//table[not(.//table) and .//td]"), 1)
    if found := [_web_grid("data" if number == 1 else f"data_{number}", table) for number, table in tables]:
        return found
    raise Fault("is XML or a web page with no table. Ask the user to save it as .xlsx or CSV.")


def _web_grid(name: str, table: Any) -> Grid:
    for line_break in table.iter("br"):
        line_break.tail = f" {line_break.tail or ''}"
    rows, spans, reaching = list[Cells](), list[Area](), dict[int, int]()
    for number, row in enumerate(table.iter("tr"), 1):
        rows.append(cells := Cells())
        for cell in row.xpath("td | th"):
            while reaching.get(len(cells) + 1, 0) >= number:  # a cell above reaches down into this place
                cells.append("")
            down, across = (_span(cell.get(way, "")) for way in ("rowspan", "colspan"))
            area = Area(number, len(cells) + 1, number + down - 1, len(cells) + across)
            reaching |= dict.fromkeys(range(area.left, area.right + 1), area.bottom)
            cells += [" ".join(cell.text_content().split()), *[""] * (across - 1)]
            if not area.is_cell:
                spans.append(area)
    columns = columns_of(rows)
    rows = [row + [""] * (len(columns) - len(row)) for row in rows]
    unmerge(grid := Grid(name, numbered(rows), columns, ["It is a table in a web page."]), spans)
    return grid


def _span(attribute: str) -> int:
    return max(1, min(int(attribute), _MOST_SPAN)) if attribute.isdecimal() else 1
