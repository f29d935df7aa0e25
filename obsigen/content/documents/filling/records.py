"""The rows of a workbook or CSV file as values for a template: each cell as the sheet shows it."""

import itertools
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from obsigen.content.documents.filling.template import Template, check_names, template_of
from obsigen.content.documents.formats.kinds import WORKBOOKS, Kind, kind_of
from obsigen.content.documents.formats.sheets import Cell, Row, column_name, sheet_named
from obsigen.content.documents.jobs import Fault, ListRecords, Query, Record, Records, listed
from obsigen.content.documents.placeholders import key_of
from obsigen.content.documents.query.columns import is_figure
from obsigen.content.documents.query.loading import text_grids
from obsigen.content.documents.reading.document import plain_text
from obsigen.content.documents.reading.layout import Notices
from obsigen.content.documents.reading.workbook import sheets_of
from obsigen.core.access.disclosure import check_merged_value
from obsigen.core.base.limits import FILLED_FILES
from obsigen.core.base.redaction import find_tokens, redact_cell

_TOP_ROWS = 30
_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])|\[stale: .*")
_TOTAL = re.compile(r"(?i)(?:grand |sub-? ?)?totals?:?")
_NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")


class _Table(NamedTuple):
    name: str
    titles: dict[int, str]
    rows: list[Row]
    matched: int
    """How many of the wanted names are among its titles."""


def list_records(job: ListRecords, data: bytes) -> Records:
    template, notices = template_of(job.template, data[: job.template_size]), Notices()
    wanted = {*template.required, *template.optional, *job.in_path}
    try:
        table = _best(list(_tables(job, data[job.template_size :], wanted, notices)))
    except Fault as fault:
        raise Fault(f"was not filled: {job.name} {fault}", fault.code) from None
    columns = _columns(job, template, table, wanted)
    rows, left_out = _without_totals(table)
    if not 0 < len(rows) <= FILLED_FILES:
        raise Fault(
            f"was not filled: {job.name} has {len(rows):,} rows under its header, and a call takes 1 to "
            f"{FILLED_FILES:,}. query_table with `into` saves a part of them."
        )
    records = [_record(job, table, columns, row) for row in rows]
    notes = [f"Totals and notes are left out: row {listed(left_out)}."] if left_out else []
    for key, column in columns.items():
        if empty := [record.row for record in records if not record.values[key]]:
            notes.append(f"{table.titles[column]} is empty in row {listed(empty)}.")
    if hidden := [
        place
        for what, places in notices.remarks.items()
        if what.startswith("Hidden rows")
        for place in places
        if place.startswith(f"{table.name}!")
    ]:
        notes.append(f"Hidden rows count too: {listed(hidden)}.")
    return Records(records, notes)


def _tables(job: ListRecords, data: bytes, wanted: Collection[str], notices: Notices) -> Iterator[_Table]:
    if (kind := kind_of(job.name, data)) in WORKBOOKS:
        sheets = sheets_of(kind, data, notices)
        chosen = job.sheet and sheet_named(job.sheet, [sheet.name for sheet in sheets])
        for sheet in sheets:
            if sheet.name == chosen or not (chosen or sheet.state):
                yield _table(sheet.name, list(sheet.rows()), wanted)
                list(sheet.extras())  # which notes the hidden rows
    elif kind is Kind.OTHER:
        grid = text_grids(plain_text(data, Query(job.name, "", code_page=job.code_page), notices))[0]
        rows = [
            (number, {at: Cell(str(text)) for at, text in enumerate(cells, 1)})
            for number, cells in grid.rows.items()
        ]
        yield (table := _table(grid.name, rows, wanted))
        width = max(table.titles, default=0)
        if long := [number for number, cells in table.rows if max(cells) > width and table.matched]:
            raise Fault(
                f"has more fields than titles in row {listed(long)}, so they may be shifted. Correct that "
                "first."
            )
    else:
        raise Fault("is not a workbook or a CSV file, which `rows_from` must be.")


def _table(name: str, rows: list[Row], wanted: Collection[str]) -> _Table:
    """Its header is the first row that has the most of the wanted names."""
    rows = [
        (number, {at: cell for at, cell in cells.items() if cell.shown.strip()}) for number, cells in rows
    ]
    rows = [row for row in rows if row[1]]
    counts = [
        len({key_of(cell.shown) for cell in cells.values()} & {*wanted}) for _, cells in rows[:_TOP_ROWS]
    ]
    if not counts:
        return _Table(name, {}, [], 0)
    at = counts.index(max(counts))
    return _Table(
        name, {column: cell.shown for column, cell in rows[at][1].items()}, rows[at + 1 :], counts[at]
    )


def _best(tables: list[_Table]) -> _Table:
    most = max((table.matched for table in tables), default=0)
    best = [table for table in tables if table.matched == most]
    if not best or (len(best) > 1 and most):
        raise Fault(
            "has several sheets that would do, or only hidden ones. Pass `sheet`: "
            f"{listed(one.name for one in best)}."
        )
    return best[0]


def _columns(job: ListRecords, template: Template, table: _Table, wanted: Collection[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, title in table.titles.items():
        if (key := key_of(title)) in wanted and (
            key in map(key_of, job.typed) or columns.setdefault(key, column) != column
        ):
            raise Fault(
                f"was not filled: {title} is a column of {job.name} twice, or is in `values` too. Keep one."
            )
    titles = f"The columns of {job.name}: {listed(table.titles.values())}."
    try:
        check_names(template, job.typed, columns, job.in_path)
    except Fault as fault:
        raise Fault(f"{fault} {titles}") from None
    if missing := [key for key in job.in_path if key not in (*columns, *map(key_of, job.typed))]:
        raise Fault(f"was not filled: there is no value for {listed(missing)} in `path`. {titles}")
    if (known := template.required | template.optional).keys().isdisjoint(columns):
        raise Fault(
            f"was not filled: no column has one of its names, which are {listed(known.values())}. {titles}"
        )
    return columns


def _without_totals(table: _Table) -> tuple[list[Row], list[int]]:
    """Also gives the numbers of the rows that are left out."""

    def is_total(cells: dict[int, Cell]) -> bool:
        label, *figures = (cell.shown.strip() for cell in cells.values())
        own_sums = (
            re.match(
                rf"=(?:SUBTOTAL\(|SUM\((\$?{column_name(at)}\$?\d+):\$?{column_name(at)}\$?\d+\)$)",
                cell.formula,
            )
            for at, cell in cells.items()
        )
        return any(own_sums) or bool(_TOTAL.fullmatch(label) and all(map(is_figure, figures)))

    left_out = [number for number, cells in table.rows if is_total(cells)]
    lone = list(itertools.takewhile(lambda row: len(row[1]) == 1 < len(table.titles), reversed(table.rows)))
    numbers = {number for number, _ in table.rows}
    if apart := [number for number, _ in lone if number - 1 not in numbers and number > table.rows[0][0]]:
        left_out += (number for number, _ in lone if number >= min(apart))
    return [row for row in table.rows if row[0] not in left_out], sorted({*left_out})


def _record(job: ListRecords, table: _Table, columns: dict[str, int], row: Row) -> Record:
    number, cells = row
    line = ",".join(cell.shown for cell in cells.values())
    secrets = [line[token.start : token.end] for token in find_tokens(line)]
    record = Record({}, row=number)
    for key, column in columns.items():
        cell, title = cells.get(column, Cell()), table.titles[column]
        where = f"was not filled: {title} in row {number} of {job.name}"
        text = _NOT_XML.sub(" ", cell.shown.replace("\r\n", "\n")).strip()
        is_secret = redact_cell(title, text) != text or any(secret in text for secret in secrets)
        check_merged_value(where, is_secret=is_secret)
        if _ERROR.fullmatch(text) or (cell.formula and text == cell.formula):
            raise Fault(f"{where} is {text}, and no value. Correct it first.")
        if text.startswith("~~") and text.endswith("~~") and cell.exact not in ("", text):
            raise Fault(f"{where} is struck out. Remove the row or the line through it first.")
        record.values[key] = text
        if cell.exact != cell.shown:
            with suppress(ValueError):
                record.numbers[key] = float(cell.exact)
    return record
