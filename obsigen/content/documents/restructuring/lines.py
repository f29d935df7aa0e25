"""The steps that insert, append and delete rows and columns."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from obsigen.content.documents.editing.growth import is_record
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.sheets import (
    Area,
    Position,
    area_of,
    cell_name,
    column_name,
    column_number,
)
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.jobs import CellEdit, Fault, NewCell, Step, listed
from obsigen.content.documents.restructuring.charts import add_series
from obsigen.content.documents.restructuring.draft import Draft, RawCell, RawFormula, SheetXml, refused
from obsigen.content.documents.restructuring.filling import Filling
from obsigen.content.documents.restructuring.following import carry_out
from obsigen.content.documents.restructuring.lists import Records, blocks_in, checked_area, find_records
from obsigen.content.documents.restructuring.moves import Axis, Deletion, Insertion
from obsigen.content.documents.restructuring.writing import write_block
from obsigen.core.base.visible import count_text

_AGGREGATES = ("SUM", "SUBTOTAL", "AVERAGE", "COUNT", "COUNTA", "MIN", "MAX", "MEDIAN")
_TOTALS_WITHIN = 6
"""As many lines below a list may still hold its totals."""
_MOST_ADDED = 200


def append_rows(draft: Draft, step: Step) -> str:
    sheet, rows = _sheet_of(draft, step), step.rows or []
    if not draft.xml(sheet).rows:
        write_block(draft, sheet, (1, 1), rows)
        return f"Wrote {count_text(len(rows), 'row')} on {sheet.name}."
    records = find_records(draft, sheet, cells=step.range, table=step.table)
    records.require_unbroken(
        'Put the rows in their section with {"op": "insert_rows", "at": ROW, "rows": [[...]]}'
    )
    _check_rows(rows, records)
    new = records.area._replace(top=records.area.bottom + 1, bottom=records.area.bottom + len(rows))
    pushes = not _is_free(draft, records, new)
    band = band_of(draft, records, new.top) if pushes else Area()
    move = Insertion(sheet=sheet.name, band=band, at=new.top, count=len(rows), pushes=pushes)
    edits = [[CellEdit(None, "", cell.value, cell.formula) for cell in row] for row in rows]
    written = (row for row in edits if any(edit.formula or edit.value not in (None, "") for edit in row))
    if not all(map(is_record, written)):  # a total is no record, but a row that is all formulas is one
        count = len(list(itertools.takewhile(is_record, edits)))
        if pushes:
            raise refused("`rows` has a total, and there is no room for it. Use insert_rows and `cells`")
        move = replace(move, count=count)
    if move.count:
        _join(draft, records, move)
    write_block(draft, sheet, new[:2], rows, keeps_formulas=True)
    joined = f"the table {records.table.name}" if records.table else "the list"
    return f"Appended {new} to {joined} on {sheet.name}."


def join_written_lines(draft: Draft) -> None:
    """What is written right after a plain list joins it, as a row would an Excel table."""
    for sheet in draft.worksheets:
        if (edits := draft.cells.get(sheet.name)) and not draft.book.tables(sheet):
            _ = _join_records(draft, sheet, edits) or any(
                _join_figures(draft, sheet, edits, axis) for axis in Axis
            )


def _new_lines(
    xml: SheetXml, edits: Mapping[Position, CellEdit], axis: Axis
) -> dict[int, dict[int, CellEdit]]:
    """The first run of lines that are written only where they were empty, each with its edits."""
    lines, taken = dict[int, dict[int, CellEdit]](), set[int]()
    for row, written in itertools.groupby(sorted(edits), lambda at: at[0]):
        cells = xml.cells(row)
        for at in written:
            lines.setdefault(at[axis], {})[at[axis.other]] = edits[at]
            taken.update([at[axis]] if cells.get(at[1], RawCell()).is_filled else ())
    first = min(lines.keys() - taken, default=0)
    run = itertools.takewhile(lambda line: line in lines and line not in taken, itertools.count(first))
    return {line: lines[line] for line in run}


def _join_records(draft: Draft, sheet: Worksheet, edits: Mapping[Position, CellEdit]) -> bool:
    rows = _new_lines(xml := draft.xml(sheet), edits, Axis.ROWS)
    count = len(list(itertools.takewhile(lambda row: is_record([*row.values()]), rows.values())))
    top, cells = next(iter(rows.items()), (0, {}))
    if not count or len(cells) < 2 or not xml.cells(top - 1).get(min(cells), RawCell()).is_filled:
        return False
    try:
        records = find_records(draft, sheet, cells=cell_name(top - 1, min(cells)))
    except Fault:  # it is no list
        return False
    if (
        len(records.rows) < 2
        or records.breaks
        or (records.area.bottom, records.area.left) != (top - 1, min(cells))
    ):
        return False
    _join(draft, records, Insertion(sheet=sheet.name, at=top, count=count, pushes=False))
    return True


def _join_figures(draft: Draft, sheet: Worksheet, edits: Mapping[Position, CellEdit], axis: Axis) -> bool:
    """A total takes in the figures that are typed between it and its range, but no formula such as a mean."""
    lines = _new_lines(xml := draft.xml(sheet), edits, axis)
    count = len(list(itertools.takewhile(lambda line: has_figures(line.values()), lines.values())))
    if not count or not (summed := _summed_before(xml, axis, at := min(lines), at + count)):
        return False
    move = Insertion(sheet=sheet.name, axis=axis, at=at, count=count, pushes=False, records=summed)
    carry_out(draft, sheet, move)
    draft.moved.append((sheet.name, axis.spanning(Area(), at, move.lines[-1])))
    return True


def has_figures(edits: Iterable[CellEdit]) -> bool:
    """Whether typed numbers are at least as many as formulas."""
    blocks = (edit.rows or [[NewCell(edit.value, edit.formula)]] for edit in edits)
    cells = (cell for block in blocks for row in block for cell in row)
    values = [cell.value for cell in cells if cell.formula or type(cell.value) in (int, float)]
    return 2 * values.count(None) <= len(values) > 0


def _join(draft: Draft, records: Records, move: Insertion) -> None:
    new = records.area._replace(top=move.at, bottom=move.lines[-1])
    if records.rows:
        move = replace(move, records=records.area, like=records.area.bottom)
    elif records.table:  # its one empty row stands for the records
        move = replace(move, records=new._replace(bottom=new.top), like=new.top)
    _insert(draft, records.sheet, move, filled=new)
    _extend_additions(draft, records, move)
    _fill_usual_formulas(draft, records, move)
    add_series(draft, records, move.lines)


def _fill_usual_formulas(draft: Draft, records: Records, move: Insertion) -> None:
    """Where most records have a formula, and the last few happen to have none."""
    xml, rows = draft.xml(records.sheet), records.rows[-_MOST_ADDED:]
    empty = [
        at
        for at in records.columns
        if not any(xml.cells(row).get(at, RawCell()).is_filled for row in (*rows[-1:], move.at))
    ]
    formulas = xml.formulas(rows) if empty and rows else {}
    for column in empty if formulas else ():
        own = ((row, raw) for row in rows if (raw := formulas.get((row, column))))
        texts = Counter(
            Formula(raw.formula.text, move.at - row).text
            for row, raw in own
            if b"array" not in raw.attributes
        )
        if texts and (usual := texts.most_common(1)[0])[1] * 2 > len(rows):
            new = {(row, column): RawFormula(Formula(usual[0], row - move.at), b"") for row in move.lines}
            xml.put_formulas(new, keep_values=False)


def _extend_additions(draft: Draft, records: Records, move: Insertion) -> None:
    """A total such as =B2+B3+B4 has no range that could grow."""
    xml, extended = draft.xml(records.sheet), {}
    near = range(move.lines[-1] + 1, move.lines[-1] + _TOTALS_WITHIN)
    if not 1 < len(records.rows) < _MOST_ADDED or not any(row in xml.rows for row in near):
        return
    for (row, column), raw in xml.formulas(near).items():
        terms = "+".join(cell_name(line, column) for line in records.rows) if row in near else ""
        more = "".join(f"+{cell_name(line, column)}" for line in move.lines)
        if terms and raw.formula.text.replace("$", "") in (terms, f"({terms})/{len(records.rows)}"):
            is_mean = raw.formula.text.startswith("(")
            text = f"({terms}{more})/{len(records.rows) + move.count}" if is_mean else terms + more
            extended[row, column] = raw._replace(formula=Formula(text))
    groups = {raw.group for raw in extended.values()} - {None}
    sharing = {at: raw for at, raw in xml.formulas().items() if raw.group in groups} if groups else {}
    xml.put_formulas(sharing | extended)


def insert_lines(draft: Draft, step: Step, *, is_filled_later: bool) -> str:
    """With `is_filled_later`, the call goes on to write figures, so the lines are more than a gap."""
    sheet, axis, at = draft.book.sheet(step.sheet), *_axis_and_line(step)
    count = len(step.rows) if step.rows else step.count
    xml = draft.xml(sheet)
    last = max(
        (
            position[axis]
            for position, cell in _cells(xml, axis, range(axis.last - count + 1, axis.last + 1))
            if cell.is_filled
        ),
        default=0,
    )
    if last >= at or at + count - 1 > axis.last:
        raise refused(
            f"a sheet ends with {axis.named(axis.last, axis.last)}, so there is no room for {count:,} more"
        )
    records = _joined(draft, sheet, axis, at, is_filled=is_filled_later or bool(step.rows))
    starts_list = records is not None and records[axis] == at
    move = Insertion(
        sheet=sheet.name,
        axis=axis,
        at=at,
        count=count,
        records=records,
        like=at if starts_list else at - 1 or None,
    )
    filled = None
    if axis is Axis.ROWS:
        around = (
            table.area
            for table in draft.book.tables(sheet)
            if move.area(table.area) != table.area and table.area.top < at + (not table.has_header)
        )
        filled = Area() if step.rows else next(around, None)
    draft.keeps_values = not step.rows
    _insert(draft, sheet, move, filled=filled)
    if records and axis is Axis.ROWS and step.rows:
        _extend_additions(draft, Records(sheet, records, {}), move)
        add_series(draft, Records(sheet, records, {}), move.lines)
    if step.rows:
        first = _first_column(xml, range(at + count, at + count + 1) if starts_list else range(at - 1, 0, -1))
        write_block(draft, sheet, (at, first), step.rows, keeps_formulas=True)
    return f"Inserted {axis.named(at, at + count - 1)} on {sheet.name}."


def _first_column(xml: SheetXml, rows: range) -> int:
    """Where the list in these rows starts. A row may lack its first cells, as a form's empty line does."""
    filled = ([at for at, cell in xml.cells(row).items() if cell.is_filled] for row in rows[:_MOST_ADDED])
    lines = list(itertools.takewhile(bool, itertools.dropwhile(lambda line: not line, filled)))
    return min((min(line) for line in lines if len(line) > 1 or line is lines[0]), default=1)


def delete_lines(draft: Draft, step: Step) -> str:
    sheet, axis, at = _sheet_of(draft, step), *_axis_and_line(step)
    lines, band = range(at, min(at + step.count, axis.last + 1)), _named_columns(draft, sheet, step)
    if (
        axis is Axis.ROWS
        and not (step.range or step.table)
        and (blocks := blocks_in(draft, sheet, lines))[1:]
    ):
        first_block, whole = (
            f"{column_name(blocks[0].left)}:{column_name(one.right)}" for one in (blocks[0], blocks[-1])
        )
        raise refused(
            f"{axis.named(at, lines[-1])} goes through {listed(blocks)}, which seem to be separate. Give the "
            f'columns to delete it from as `range`: "{first_block}", say, or "{whole}" for all'
        )
    held = draft.book.values(sheet, lines[:1] if axis is Axis.ROWS else range(1, 20))
    first = [
        draft.book.cell(cell).shown
        for position, cell in held.items()
        if position[axis] == at and cell.value is not None and band.holds(*position)
    ]
    delete(draft, sheet, Deletion(sheet=sheet.name, axis=axis, band=band, lines=lines))
    began = f" It began with: {', '.join(text[:40] for text in first[:4])}." if first else ""
    return f"Deleted {axis.named(at, lines[-1])} on {sheet.name}.{began}"


def _named_columns(draft: Draft, sheet: Worksheet, step: Step) -> Area:
    """Those of `range` or `table`, if anything else stands beside them."""
    if not (step.table or step.range):
        return Area()
    area = find_records(draft, sheet, table=step.table).area if step.table else checked_area(step.range)
    band, xml = Area(left=area.left, right=area.right), draft.xml(sheet)
    others = (cell for row in xml.rows for at, cell in xml.cells(row).items() if not band.holds(row, at))
    return band if any(cell.is_filled for cell in others) else Area()


def delete(draft: Draft, sheet: Worksheet, move: Deletion) -> None:
    carry_out(draft, sheet, move)
    last = move.lines[-1] - len(move.lines) + 1
    draft.moved.append((sheet.name, move.axis.spanning(move.band, max(1, move.start - 1), last)))


def band_of(draft: Draft, records: Records, *rows: int) -> Area:
    """Whole rows move, unless that would cut into something that stands beside the list at one of these."""
    band, xml = Area(left=records.area.left, right=records.area.right), draft.xml(records.sheet)

    def beside(row: int) -> set[int]:
        return {
            column
            for column, cell in xml.cells(row).items()
            if cell.is_filled and not band.holds(row, column)
        }

    solid = [table.area for table in draft.book.tables(records.sheet) if not table.area.overlap(band)]
    is_cut = any(beside(row) or any(area.top <= row <= area.bottom for area in solid) for row in rows)
    return band if is_cut else Area()


def _sheet_of(draft: Draft, step: Step) -> Worksheet:
    """A table's name is enough."""
    wanted = (step.table or "").upper()
    homes = (
        sheet
        for sheet in draft.worksheets
        for table in draft.book.tables(sheet)
        if table.name.upper() == wanted
    )
    return (None if step.sheet else next(homes, None)) or draft.book.sheet(step.sheet)


def _axis_and_line(step: Step) -> tuple[Axis, int]:
    at = str(step.at).strip()
    if step.op.endswith("rows"):
        if not (at.isdecimal() and 0 < int(at) <= Axis.ROWS.last):
            raise refused(f'`at` is a row\'s number, as in {{"op": "{step.op}", "at": 5}}')
        return Axis.ROWS, int(at)
    if not (at.isascii() and at.isalpha() and len(at) < 4 and column_number(at) <= Axis.COLUMNS.last):
        raise refused(f'`at` is a column\'s letter, as in {{"op": "{step.op}", "at": "C"}}')
    return Axis.COLUMNS, column_number(at)


def _check_rows(rows: list[list[NewCell]], records: Records) -> None:
    titles = [records.titles.get(at, "").casefold() for at in records.columns]
    if [str(cell.value).casefold() for cell in rows[0]] == titles:
        raise refused("the first of `rows` repeats the header. Leave it out")
    if (widest := max(map(len, rows))) > len(records.columns):
        known = listed(f"{column_name(at)} {records.titles.get(at, '')}".strip() for at in records.columns)
        raise refused(f"one of `rows` has {widest} cells, and the list has only these columns: {known}")


def _is_free(draft: Draft, records: Records, new: Area) -> bool:
    """Whether the rows after the records can take new ones, and still leave a gap where there was one."""
    xml, table = draft.xml(records.sheet), records.table
    if table and table.has_totals and new.bottom >= table.area.bottom:
        return False
    with_gap = new._replace(bottom=new.bottom + 1)
    cells = {
        at: cell for at, cell in _cells(xml, Axis.ROWS, range(new.top, new.bottom + 2)) if with_gap.holds(*at)
    }
    is_ruled = all((row, new.left) in cells for row in range(new.top, new.bottom + 1))
    needed = new if is_ruled else with_gap
    formulas = (
        xml.formulas(range(records.area.bottom, new.bottom + 2))
        if any(cell.is_filled for cell in cells.values())
        else {}
    )
    for (row, column), cell in cells.items():
        if cell.is_filled and needed.holds(row, column):
            own, last = (formulas.get((line, column)) for line in (row, records.area.bottom))
            if not (
                own
                and last
                and Formula(last.formula.text, row - records.area.bottom).text == own.formula.text
            ):
                return False
    starts = (
        start for root in draft.trees(records.sheet.part, "drawing") for start in root.iterfind(".//{*}from")
    )
    corners = ((int(start.findtext("{*}row")) + 1, int(start.findtext("{*}col")) + 1) for start in starts)
    merged = (area_of(merge.get("ref")) for merge in xml.root.iterfind("{*}mergeCells/*"))
    others = [one.area for one in draft.book.tables(records.sheet) if one != table]
    others += [area for area in merged if area and (area.size[0] > 1 or not is_ruled)]
    return not any(new.holds(*corner) for corner in corners) and not any(map(needed.overlap, others))


def _cells(xml: SheetXml, axis: Axis, lines: range) -> Iterator[tuple[Position, RawCell]]:
    for row in lines if axis is Axis.ROWS and len(lines) < len(xml.rows) else list(xml.rows):
        if axis is Axis.COLUMNS or row in lines:
            yield from (
                ((row, column), cell)
                for column, cell in xml.cells(row).items()
                if (row, column)[axis] in lines
            )


def _joined(draft: Draft, sheet: Worksheet, axis: Axis, at: int, *, is_filled: bool) -> Area | None:
    """The list at whose start or end the new lines go. Within a list, ranges grow by themselves."""
    for table in draft.book.tables(sheet) if axis is Axis.ROWS else ():
        data = table.area._replace(
            top=table.area.top + table.has_header, bottom=table.area.bottom - table.has_totals
        )
        if at == data.top or (at == data.bottom + 1 and (table.has_totals or is_filled)):
            return data
    xml, figures, words = draft.xml(sheet), set[int](), set[int]()
    if is_filled and (summed := _summed_before(xml, axis, at, at)):
        return summed
    for cells in draft.book.rows(sheet) if is_filled else ():
        for cell in cells:
            if cell.value is not None:
                is_figure = isinstance(cell.value, float) and not (axis is Axis.ROWS and cell.formula)
                (figures if is_figure else words).add((cell.row, cell.column)[axis])
    if at - 1 in figures and at not in figures | words:
        first = next(line for line in itertools.count(at - 1, -1) if line - 1 not in figures)
        return axis.spanning(Area(), min(first + 1, at - 1), at - 1)  # the first may be a header of years
    if axis is Axis.ROWS and at in figures and at - 1 in words - figures:
        return Area(top=at, bottom=next(line for line in itertools.count(at) if line + 1 not in figures))
    return None


def _summed_before(xml: SheetXml, axis: Axis, line: int, totals: int) -> Area | None:
    """The lines that end before `line`, if a total in the line `totals` or soon after adds them up."""
    areas = [
        area
        for position, raw in xml.formulas(
            range(totals, totals + _TOTALS_WITHIN) if axis is Axis.ROWS else None
        ).items()
        if totals <= position[axis] < totals + _TOTALS_WITHIN
        for area in _summed(raw.formula, position, axis)
        if axis.span(area)[1] == line - 1
    ]
    return axis.spanning(Area(), max(area[axis] for area in areas), line - 1) if areas else None


def _summed(formula: Formula, position: Position, axis: Axis) -> Iterator[Area]:
    """The ranges of its own column that a total adds up, or for a total at the right, of its own row."""
    mentions = list(formula.references())
    if any(mention.name in _AGGREGATES for mention in mentions):
        for sheet, area, _ in mentions:
            if area and not sheet and axis.other.span(area) == (position[axis.other],) * 2:
                yield area


def _insert(draft: Draft, sheet: Worksheet, move: Insertion, *, filled: Area | None) -> None:
    """The new rows take their neighbours' formulas in the columns of `filled`."""
    filling = Filling(draft, sheet, move, filled)
    carry_out(draft, sheet, move)
    filling.fill()
    draft.moved.append((sheet.name, move.axis.spanning(move.band, move.at, move.lines[-1])))
