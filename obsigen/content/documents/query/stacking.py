"""Loads the tables of a query across files. The files that a glob matches are stacked by column name."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial

from obsigen.content.documents.formats.kinds import WORKBOOKS, Kind, kind_of
from obsigen.content.documents.jobs import Fault, Query, TableFile, TableSource, as_fault, listed
from obsigen.content.documents.query.columns import Column
from obsigen.content.documents.query.layout import FILE_ROWS, Grid
from obsigen.content.documents.query.loading import (
    MOST_COLUMNS,
    Table,
    add_account,
    add_notes,
    decimal_sign_of,
    grids_of_text,
    load_table,
    quoted,
    read_table,
    store,
    unused,
)
from obsigen.content.documents.query.merging import merged_column
from obsigen.core.base.visible import count_text

_FILE = "file"


def load_tables(database: sqlite3.Connection, job: Query, data: bytes) -> None:
    for source in job.tables:
        grids, cautions = {}, []
        for file in source.files:
            with _naming(file):
                grid = _chosen_grid(source, file, data[file.start : file.end], job.encoding)
            if grid:
                grids[file.label] = grid
            else:
                cautions.append(f"{file.label} is left out: the result is saved there.")
        if source.is_glob:
            _stack(database, source.name, grids, [*source.cautions, *cautions])
            continue
        (grid,) = grids.values()
        sheet = f"{quoted(grid.name)} in " if grid.is_typed else ""
        grid.remarks.insert(0, f"It is {sheet}{source.files[0].shown}.")
        grid.name = source.name
        load_table(database, grid)


@contextmanager
def _naming(file: TableFile) -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # a panic in a Rust library is no Exception
        fault = as_fault(error)
        raise Fault(f"{file.shown} {fault} Nothing was queried.", fault.code) from None


def _chosen_grid(source: TableSource, file: TableFile, data: bytes, encoding: str | None) -> Grid | None:
    """None if the file holds nothing but the sheet that the result is saved to."""
    kind, wanted = kind_of(file.shown, data), source.sheet
    if kind in WORKBOOKS:
        from obsigen.content.documents.query import workbooks  # a CSV file needs none of its libraries

        names, grids = workbooks.candidates(data, wanted, is_xlsx=kind is Kind.XLSX)
        if file.result_sheet:
            names = [name for name in names if name.casefold() != file.result_sheet.casefold()]
            if not names:
                return None
            grids = (grid for grid in grids if wanted or grid.name in names)
    else:
        found = grids_of_text(data, kind, Query(file.shown, "", encoding, file.code_page))
        names = [grid.name for grid in found]
        grids = (grid for grid in found if len(found) == 1 or wanted in (None, grid.name))
    filled = (grid for grid in grids if grid.rows)
    if (first := next(filled, None)) and next(filled, None):
        example = f'{{"{source.name}": "{source.pattern}#{first.name}"}}'
        raise Fault(f"holds several tables: {listed(names)}. Name one in `tables`, as in {example}.")
    return first or Grid(wanted or "data", {}, ())


def _stack(database: sqlite3.Connection, name: str, grids: Mapping[str, Grid], cautions: list[str]) -> None:
    tables, usual_sign = {}, cache(partial(_usual_sign, list(grids.values())))
    for number, (label, grid) in enumerate(grids.items(), 1):
        grid.first_rowid = number * FILE_ROWS
        tables[label] = table = read_table(grid, partial(usual_sign, grid.delimiter))
        if table.names and not table.columns:
            raise Fault(f"{label} has over {MOST_COLUMNS} columns, too many to query. Narrow the glob.")
    reasons: dict[str, Callable[[Table], bool]] = {
        "Empty, and so left out": lambda table: not table.names,
        "Left out, since it holds the other files stacked": partial(_is_saved_stack, grids),
    }
    for why, is_so in reasons.items():
        if labels := [label for label, table in tables.items() if is_so(table)]:
            cautions.append(f"{why}: {listed(labels)}.")
            tables = {label: table for label, table in tables.items() if label not in labels}
    if not tables:
        raise Fault(" ".join([f"No file has rows for {quoted(name)}.", *cautions]))
    titles = _titles(tables)
    cautions += _differences(database, name, tables, titles)
    rows = {label: (list(table.grid.rows), table.columns) for label, table in tables.items()}
    columns = _store_stacked(database, name, grids, titles, rows)
    totals = {label: (list(one.totals), one.total_columns) for label, one in tables.items() if one.totals}
    total_columns = _store_stacked(database, f"{name}: totals", grids, titles, totals) if totals else {}
    if totals:
        places = listed(f"{label} row {listed(numbers)}" for label, (numbers, _) in totals.items())
        cautions.append(f"Totals are left out: {places}. They are in {quoted(f'{name}: totals')}.")
    cautions += _by_kind({label: table.grid.cautions for label, table in tables.items()})
    add_notes(database, name, cautions, columns, total_columns)
    counts = {label: len(table.grid.rows) for label, table in tables.items()}
    described = (f"{quoted(title)} ({column.reading})" for title, column in columns.items())
    account = [
        f"{quoted(name)}: {sum(counts.values()):,} rows from {count_text(len(counts), 'file')}:",
        f"{listed(f'{label} ({count:,})' for label, count in counts.items())}.",
        f"Columns: {', '.join(described)}. rowid % {FILE_ROWS} is a row's number in its file.",
        *_by_kind({label: table.grid.remarks for label, table in tables.items()}),
    ]
    add_account(database, name, " ".join(account))


def _usual_sign(grids: Sequence[Grid], delimiter: str | None) -> str | None:
    """The decimal sign of the files with this separator, if those that show one agree."""
    signs = {decimal_sign_of(grid) for grid in grids if grid.delimiter == delimiter} - {None}
    return signs.pop() if len(signs) == 1 else None


def _is_saved_stack(grids: Mapping[str, Grid], table: Table) -> bool:
    named = set(table.columns[_FILE].values) if _FILE in table.columns else set()
    return any(label in named and grid is not table.grid for label, grid in grids.items())


def _titles(tables: Mapping[str, Table]) -> dict[str, str]:
    """Each column's name in the stack, by its name in any letter case."""
    titles, taken = dict[str, str](), {"rowid", _FILE}
    for table in tables.values():
        for title in table.columns:
            if title.casefold() not in titles:
                titles[title.casefold()] = unused(title, taken)
    return titles


def _differences(
    database: sqlite3.Connection, name: str, tables: Mapping[str, Table], titles: Mapping[str, str]
) -> Iterator[str]:
    """Cautions on the columns that some files lack. Those that may be one column renamed are stored."""
    own = {label: {title.casefold() for title in table.columns} for label, table in tables.items()}
    layouts = {frozenset(keys): label for label, keys in reversed(own.items())}
    for keys, label in layouts.items():
        for other_keys, other in layouts.items():
            if keys.isdisjoint(other_keys):
                raise Fault(
                    f"{label} ({listed(tables[label].columns)}) and {other} "
                    f"({listed(tables[other].columns)}) "
                    f"have no column in common, so they can't be stacked as {quoted(name)}. Narrow the glob, "
                    "or give each a name of its own in `tables`."
                )
    lacking: dict[str, list[str]] = {}
    for key, title in titles.items():
        if labels := [label for label, keys in own.items() if key not in keys]:
            lacking.setdefault(listed(labels), []).append(quoted(title))
        beside = set[str]().union(*(keys for keys in layouts if key in keys))
        renamed = (
            (name, title, label, titles[other]) for keys, label in layouts.items() for other in keys - beside
        )
        database.executemany('INSERT INTO "[renamed]" VALUES (?, ?, ?, ?)', renamed)
    for labels_text, missing in lacking.items():
        yield f"Missing in {labels_text}, and so NULL there: {listed(missing)}."
    if _FILE in titles:
        yield f"The files' own column {quoted(_FILE)} is {quoted(titles[_FILE])}."


def _store_stacked(
    database: sqlite3.Connection,
    name: str,
    grids: Mapping[str, Grid],
    titles: Mapping[str, str],
    files: Mapping[str, tuple[list[int], Mapping[str, Column]]],
) -> dict[str, Column]:
    """`files` has the numbers of each one's rows, and its columns."""
    pieces = {
        title: {
            label: Column([None] * len(numbers), "", "", cells=[""] * len(numbers))
            for label, (numbers, _) in files.items()
        }
        for title in titles.values()
    }
    for label, (_, own) in files.items():
        for title, column in own.items():
            pieces[titles[title.casefold()]][label] = column
    columns = {title: merged_column(parts) for title, parts in pieces.items()}
    labels = [label for label, (numbers, _) in files.items() for _ in numbers]
    columns[_FILE] = Column(labels, "TEXT", "the file that the row is from")
    rowids = [
        grids[label].first_rowid + number for label, (numbers, _) in files.items() for number in numbers
    ]
    store(database, name, rowids, columns)
    return columns


def _by_kind(said: Mapping[str, Sequence[str]]) -> list[str]:
    """Sentences that differ only in their figures are told once, with the files that they are about."""
    kinds: dict[str, dict[str, str]] = {}
    for label, sentences in said.items():
        for sentence in sentences:
            kinds.setdefault(re.sub(r"\d[\d, ]*", "", sentence), {})[label] = sentence
    told = []
    for sentences_by_file in kinds.values():
        (label, sentence), *others = sentences_by_file.items()
        likewise = f" Likewise in {listed(other for other, _ in others)}." if others else ""
        told.append(f"{label}: {sentence}{likewise}")
    return told
