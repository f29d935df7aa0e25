"""The steps that sort a list and remove its duplicates."""

import re
import unicodedata
from collections.abc import Iterator

from obsigen.content.documents.editing.cells import iso_moment
from obsigen.content.documents.formats.formulas import Reference, tokens
from obsigen.content.documents.formats.sheets import Area, Position, cell_name, column_name
from obsigen.content.documents.formats.xlsx import Error, Value, Workbook
from obsigen.content.documents.jobs import Step, listed
from obsigen.content.documents.query.columns import typed_column
from obsigen.content.documents.restructuring.draft import Draft, RawRow, refused
from obsigen.content.documents.restructuring.following import carry_out
from obsigen.content.documents.restructuring.lines import band_of, delete
from obsigen.content.documents.restructuring.lists import Records, find_records
from obsigen.content.documents.restructuring.moves import Deletion, Reordering
from obsigen.content.documents.restructuring.styles import Look
from obsigen.core.base.visible import count_text

_PASSED_OVER = re.compile("['\u2019\u0300-\u036f-]")


def sort(draft: Draft, step: Step) -> str:
    sheet = draft.book.sheet(step.sheet)
    records = find_records(
        draft, sheet, cells=step.range, table=step.table, named=[key.column for key in step.by]
    )
    records.require_unbroken("Sort one section at a time, with `range`")
    keys = [(records.column(key.column, "by"), key.descending) for key in step.by]
    band, staying = _band(draft, records), _going_by_place(draft, records)
    if unsortable := [column for column, _ in keys if column in staying]:
        raise refused(
            f"column {column_name(unsortable[0])} is computed from the order of the rows, so it can't set it"
        )
    values, order = _values(draft, records, [column for column, _ in keys]), list(records.rows)
    for column, descending in reversed(keys):
        ranks = dict(zip(records.rows, _ranks(draft, records, column, values[column]), strict=True))
        empty = [row for row in order if ranks[row] is None]  # these go last in either direction
        order = (
            sorted(
                (row for row in order if ranks[row] is not None),
                key=lambda row: ranks[row] or (),
                reverse=descending,
            )
            + empty
        )
    by = ", ".join(
        (records.titles.get(column) or column_name(column)) + (" (descending)" if descending else "")
        for column, descending in keys
    )
    if not (places := {old: new for new, old in enumerate(order, records.area.top) if old != new}):
        return f"{sheet.name}!{records.area} was in the order of {by} already."
    xml = draft.xml(sheet)
    if band != Area() and any(b"hidden" in xml.rows.get(row, RawRow()).attributes for row in places):
        raise refused(
            "some of its rows are hidden, and other cells stand beside them. Ask the user to show all rows"
        )
    edges = {
        row: {at: cell.style for at, cell in xml.cells(row).items()}
        for row in (*records.rows[:2], *records.rows[-2:])
    }
    stripes = _stripes(draft, records)
    move = Reordering(sheet=sheet.name, band=band, rows=records.rows, places=places, staying=staying)
    carry_out(draft, sheet, move)
    _keep_ruling(draft, records, places, edges, stripes)
    # A formula that reads one record has followed it. One that reads many needs only one row to be noticed.
    changed = [records.area._replace(top=row, bottom=row) for row in move.one_row_of_each_range()]
    changed += [records.area._replace(left=column, right=column) for column in staying]
    draft.moved += [(sheet.name, area) for area in changed]
    if staying:
        by_place = {at: raw for at, raw in xml.formulas().items() if at[1] in staying}
        xml.put_formulas(
            {at: raw for at, raw in by_place.items() if at[0] in records.rows}, keep_values=False
        )
    return f"Sorted {sheet.name}!{records.area} by {by}."


def remove_duplicates(draft: Draft, step: Step) -> str:
    sheet = draft.book.sheet(step.sheet)
    records = find_records(draft, sheet, cells=step.range, table=step.table, named=step.columns)
    records.require_unbroken("Do one section at a time, with `range`")
    columns = [records.column(name, "columns") for name in step.columns]
    columns = columns or sorted(set(records.columns) - _going_by_place(draft, records, must_agree=False))
    values, first, repeats = _values(draft, records, columns), dict[object, int](), dict[int, int]()
    for row, *cells in zip(records.rows, *values.values(), strict=True):
        key = tuple(
            (type(cell), cell.strip().casefold() if isinstance(cell, str) else cell) for cell in cells
        )
        if any(cell not in (None, "") for cell in cells) and (earlier := first.setdefault(key, row)) != row:
            repeats[row] = earlier
    if not repeats:
        return f"{sheet.name}!{records.area} has no duplicates."
    _band(draft, records)
    delete(
        draft, sheet, Deletion(sheet=sheet.name, band=band_of(draft, records, *repeats), lines=list(repeats))
    )
    which = listed(f"{row} (as {earlier})" for row, earlier in repeats.items())
    return (
        f"Removed {count_text(len(repeats), 'duplicate')} from {sheet.name}!{records.area}, and kept the "
        f"first of each: row {which}. Letter case and outer spaces were ignored."
    )


def _band(draft: Draft, records: Records) -> Area:
    """Refuses a range that has only some of a list's columns, whose records would be torn apart."""
    xml, table = draft.xml(records.sheet), records.table
    sample = records.rows[:50]
    for column in (records.area.left - 1, records.area.right + 1):
        cells = [xml.cells(row).get(column) for row in sample]
        is_full = len(sample) > 1 and all(cell and cell.is_typed for cell in cells)
        if table.area.left <= column <= table.area.right if table else is_full:
            raise refused(
                f"column {column_name(column)} belongs to the same rows as {records.area}, and would no "
                "longer match them. Give a `range` with all of the list's columns, or none"
            )
    return band_of(draft, records, *records.rows)


def _values(draft: Draft, records: Records, columns: list[int]) -> dict[int, list[Value]]:
    found = {column: list[Value]([None] * len(records.rows)) for column in columns}
    for cells in Workbook(draft.book.package, plain=True).rows(records.sheet):
        for cell in cells if cells[0].row in records.rows else ():
            if cell.column in found:
                if cell.formula and cell.value is None:
                    raise refused(
                        f"{cell_name(*cell[:2])} has a formula whose value is not known until Excel opens it"
                    )
                found[cell.column][cell.row - records.area.top] = cell.value
    return found


def _ranks(
    draft: Draft, records: Records, column: int, values: list[Value]
) -> Iterator[tuple[object, ...] | None]:
    """As in Excel: numbers, text, truths, errors. But text that spells a number or date counts as that."""
    texts = [value for value in values if type(value) is str and value.strip()]
    read = typed_column(texts, ".", is_typed=True)
    if "day first or month first" in read.caution:
        raise refused(
            f"column {column_name(column)} holds dates as text that could be day first or month first"
        )
    figures = dict(zip(texts, read.figures(), strict=True)) if read.has_figures else {}
    if read.reading.startswith("date"):
        figures = {text: _days(draft.book, date) for text, date in zip(texts, read.values, strict=True)}
    for value in values:
        figure = figures.get(value) if type(value) is str else value
        if isinstance(value, bool | Error):
            yield (2, value) if isinstance(value, bool) else (3,)
        elif isinstance(figure, int | float):
            yield 0, figure
        elif isinstance(value, str) and value.strip():
            folded = unicodedata.normalize("NFKD", value.strip().casefold())
            yield 1, _PASSED_OVER.sub("", folded), folded
        else:
            yield None


def _days(book: Workbook, date: object) -> float | None:
    moment = iso_moment(str(date))
    return (moment - book.epoch).total_seconds() / 86400 if moment else None


def _going_by_place(draft: Draft, records: Records, *, must_agree: bool = True) -> frozenset[int]:
    """The columns whose formulas read other records by distance, as a running balance does."""
    formulas = {
        at: raw.formula for at, raw in draft.xml(records.sheet).formulas().items() if records.area.holds(*at)
    }
    found, seen = dict[int, Position](), set[object]()
    for at, formula in formulas.items():
        if at[1] not in found and (key := (at[1], formula.from_first_row(*at).stored)) not in seen:
            seen.add(key)
            if _reads_by_place(draft, records, at[0], formula.text):
                found[at[1]] = at
    for column, at in found.items() if must_agree else ():
        xml = draft.xml(records.sheet)
        typed = [
            row
            for row in records.rows
            if (row, column) not in formulas and (cell := xml.cells(row).get(column)) and cell.is_filled
        ]
        is_numbering = (
            typed == [records.area.top]
            and draft.book.values(records.sheet, typed)[typed[0], column].value == 1
        )
        if typed and not is_numbering:
            raise refused(
                f"{cell_name(*at)} builds on other rows of the list, and {cell_name(typed[0], column)} is "
                "typed in, so the column has no right values in another order. Leave such a first row out "
                "of `range`"
            )
    return frozenset(found)


def _reads_by_place(draft: Draft, records: Records, row: int, text: str) -> bool:
    for token in tokens(text):
        if token.kind == "name" and token.text.upper() == "ROW":
            return False
        cells = Reference.of(token)
        if cells and draft.names.sheets(cells.sheets, records.sheet.name) == [records.sheet.name]:
            area = cells.area()
            is_relative = any(corner.row and not corner.fixed_row for corner in cells.corners)
            covers_all = area.top <= records.area.top and area.bottom >= records.area.bottom
            is_running = any(corner.row == row and not corner.fixed_row for corner in cells.corners)
            is_own_row = all(corner.row == row and not corner.fixed_row for corner in cells.corners)
            if (
                is_relative
                and area.overlap(records.area)
                and not is_own_row
                and (is_running or not covers_all)
            ):
                return True
    return False


def _stripes(draft: Draft, records: Records) -> dict[int, list[int]]:
    """The two styles of each column that is striped by hand."""
    xml = draft.xml(records.sheet)
    rows = [xml.cells(row) for row in records.rows[:41]][: len(records.rows) - 1]
    styles = {
        column: [cells[column].style if column in cells else 0 for cells in rows]
        for column in records.columns
    }
    return {
        at: own[:2] for at, own in styles.items() if len(own) > 3 and own[0] != own[1] and own[2:] == own[:-2]
    }


def _keep_ruling(
    draft: Draft,
    records: Records,
    places: dict[int, int],
    edges: dict[int, dict[int, int]],
    stripes: dict[int, list[int]],
) -> None:
    """A cell's look goes with its record, but stripes and the lines above and below the list stay."""
    xml, styles = draft.xml(records.sheet), draft.styles
    first, last = records.rows[0], records.rows[-1]
    for row in records.rows if stripes else ():
        cells = xml.cells(row)
        xml.put(
            row,
            {
                at: cells[at].styled(pair[(row - first) % 2])
                for at, pair in stripes.items()
                if at in cells and cells[at].style in pair
            },
        )
    inner = edges[records.rows[1]]
    for row in {first, last, places.get(first, first), places.get(last, last)}:
        borders = edges[row] if row in (first, last) else inner
        cells = {at: cell for at, cell in xml.cells(row).items() if at in borders and at in records.columns}
        xml.put(
            row,
            {
                at: cell.styled(styles.changed(cell.style, Look(border_of=borders[at])))
                for at, cell in cells.items()
                if styles.setting(cell.style, "borderId") != styles.setting(borders[at], "borderId")
            },
        )
