"""Writes a chart's new figures into the workbook inside it, in the cells where the old ones stood."""

import copy
import datetime as dt
import io
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from obsigen.content.documents.comparing.inventory import FORMULAS, lost_parts
from obsigen.content.documents.formats.package import Package
from obsigen.content.documents.formats.parts import Parts
from obsigen.content.documents.formats.sheets import Area, area_of, column_name
from obsigen.content.documents.jobs import Fault
from obsigen.content.text.decoding import is_zip

Value = str | float | dt.date | None

_BY_HAND = "Ask the user to change it in PowerPoint, with Edit Data."


class _Block(NamedTuple):
    """A series fills a *line* of the sheet, which is a column or a row. Its points are *steps* along that."""

    sheet: Any
    is_upright: bool
    lines: list[int]
    steps: range
    name_step: int | None
    category_line: int | None

    def cell(self, line: int, step: int) -> Any:
        return self.sheet.cell(*((step, line) if self.is_upright else (line, step)))

    def reference(self, line: int, steps: Sequence[int]) -> str:
        cells = (self.cell(line, step) for step in dict.fromkeys((steps[0], steps[-1])))
        title = self.sheet.title
        quoted = (
            title if title.isalnum() and title.startswith("Sheet") else "'" + title.replace("'", "''") + "'"
        )
        return f"{quoted}!" + ":".join(f"${column_name(cell.column)}${cell.row}" for cell in cells)


def write_chart_data(
    parts: Parts,
    chart: str,
    sources: list[list[str]],
    categories: list[Value],
    names: list[str],
    values: list[list[float | None]],
) -> tuple[list[list[str]], list[str]]:
    """`sources` has the cells of each series' name, categories and values. Gives the new ones, and notes."""
    link = next((link for link in parts.links(chart).values() if link.kind in ("package", "oleObject")), None)
    if link is None:
        return [["", "", ""] for _ in names], []
    if link.external:
        raise Fault(
            f"was not changed: that chart takes its figures from {unquote(link.target)}, which would bring "
            "the old ones back. Change them there, and ask the user to refresh the chart."
        )
    data = parts.read(link.target) if link.target in parts else b""
    if not is_zip(data) or not (Package(data).main or "").endswith(".xml"):
        raise Fault(f"was not changed: that chart's workbook is missing or of an older kind. {_BY_HAND}")
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(data), rich_text=True)
    old = _block(book, sources)
    had_formulas = _count_formulas(book)
    new = _resized(old, len(names), len(categories), may_shift=not had_formulas)
    _write(old, new, categories, names, values)
    _fit_tables(old, new)
    book.save(file := io.BytesIO())
    if lost := [part for part in lost_parts(data, file.getvalue()) if part != FORMULAS]:
        raise Fault(f"was not changed: that chart's workbook would lose {', '.join(lost)}. {_BY_HAND}")
    parts.write(link.target, file.getvalue())
    references = [
        [
            "" if new.name_step is None else new.reference(line, [new.name_step]),
            "" if new.category_line is None else new.reference(new.category_line, new.steps),
            new.reference(line, new.steps),
        ]
        for line in new.lines
    ]
    are_replaced = _count_formulas(book) < had_formulas
    return references, [
        "Formulas that gave the chart's figures are now plain numbers."
    ] if are_replaced else []


def _count_formulas(book: Any) -> int:
    return sum(cell.data_type == "f" for sheet in book.worksheets for cell in sheet._cells.values())


def _block(book: Any, sources: list[list[str]]) -> _Block:
    titles = {
        source.rpartition("!")[0].strip("'").replace("''", "'")
        for three in sources
        for source in three
        if source
    }
    names, categories, values = (
        [area_of(source.rpartition("!")[2]) for source in column if source]
        for column in zip(*sources, strict=True)
    )
    if (
        len(titles) == 1
        and (title := titles.pop()) in book
        and values
        and all([*names, *categories, *values])
    ):
        for is_upright in (True, False):
            heads, labels, figures = (
                [_turned(area, is_upright) for area in areas if area] for areas in (names, categories, values)
            )
            first, lines = figures[0], [area.left for area in figures]
            are_lines = all(area.left == area.right and area.top == first.top for area in (*figures, *labels))
            are_headed = all(
                area.is_cell and area.left in lines and area.top == heads[0].top < first.top for area in heads
            )
            if are_lines and are_headed and len(set(lines)) == len(sources):
                steps = range(first.top, max(area.bottom for area in figures) + 1)
                name_step, category_line = heads[0].top if heads else None, labels[0].left if labels else None
                return _Block(book[title], is_upright, sorted(lines), steps, name_step, category_line)
    raise Fault(
        f"was not changed: that chart's figures are not one block of cells in its workbook. {_BY_HAND}"
    )


def _turned(area: Area, is_upright: bool) -> Area:
    return area if is_upright else Area(area.left, area.top, area.right, area.bottom)


def _used_lines(block: _Block) -> list[int]:
    return block.lines if block.category_line is None else [block.category_line, *block.lines]


def _used_steps(block: _Block) -> list[int]:
    return list(block.steps) if block.name_step is None else [block.name_step, *block.steps]


def _resized(old: _Block, series: int, points: int, *, may_shift: bool) -> _Block:
    """What stands in the way, such as Office's hint below the figures, moves aside."""
    after = max(_used_lines(old)) + 1
    lines = [*old.lines, *range(after, after + series - len(old.lines))][:series]
    new = old._replace(lines=lines, steps=range(old.steps.start, old.steps.start + points))
    inserts = (old.sheet.insert_cols, old.sheet.insert_rows)[:: 1 if old.is_upright else -1]
    additions = (
        (
            lines[len(old.lines) :],
            [(line, step) for line in lines[len(old.lines) :] for step in _used_steps(new)],
        ),
        (
            new.steps[len(old.steps) :],
            [(line, step) for line in _used_lines(old) for step in new.steps[len(old.steps) :]],
        ),
    )
    for insert, (added, places) in zip(inserts, additions, strict=True):
        if any(old.cell(*place).value is not None for place in places):
            if not may_shift:
                raise Fault(
                    f"was not changed: other cells are in the way in that chart's workbook. {_BY_HAND}"
                )
            insert(added[0], len(added))
    return new


def _write(
    old: _Block, new: _Block, categories: list[Value], names: list[str], values: list[list[float | None]]
) -> None:
    for line in _used_lines(old):
        for step in old.steps if line == old.category_line else _used_steps(old):
            old.cell(line, step).value = None
    columns: dict[int, Sequence[Value]] = dict(zip(new.lines, values, strict=True))
    if new.category_line is not None:
        columns[new.category_line] = categories
    cells = {
        (line, step): value
        for line, column in columns.items()
        for step, value in zip(new.steps, column, strict=True)
    }
    if new.name_step is not None:
        cells |= {(line, new.name_step): name for line, name in zip(new.lines, names, strict=True)}
    for (line, step), value in cells.items():
        cell, like = (
            new.cell(line, step),
            new.cell(line if line in _used_lines(old) else old.lines[-1], min(step, old.steps[-1])),
        )
        cell._style, cell.value = copy.copy(like._style), value
        if isinstance(value, str):
            cell.data_type = "s"  # or openpyxl takes `=1+1` for a formula


def _fit_tables(old: _Block, new: _Block) -> None:
    """Office keeps the figures in a table, whose columns must be named as its header's cells are."""
    from openpyxl.worksheet.table import TableColumn

    first, last = old.cell(old.lines[0], old.steps[0]), new.cell(max(_used_lines(new)), new.steps[-1])
    for table in old.sheet.tables.values():
        if not (area := area_of(table.ref)) or not area.holds(first.row, first.column):
            continue
        table.ref = str(area := Area(area.top, area.left, last.row, last.column))
        table.autoFilter, table.sortState, table.totalsRowCount, table.tableColumns = None, None, None, []
        for number, column in enumerate(range(area.left, area.right + 1), 1):
            name = f"Column{number}"
            if table.headerRowCount != 0:
                cell = old.sheet.cell(area.top, column)
                name = str(cell.value or " ")
                while any(other.name.lower() == name.lower() for other in table.tableColumns):
                    name += " "
                cell.value, cell.data_type = name, "s"
            table.tableColumns.append(TableColumn(id=number, name=name))
