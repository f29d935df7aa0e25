"""What goes with writing cells, as it does in Excel: looks for a new column, a table's header, and widths."""

import itertools
import re
import textwrap
from collections.abc import Iterable, Mapping

from obsigen.content.documents.creating.workbook import checked_format
from obsigen.content.documents.editing.cells import iso_moment
from obsigen.content.documents.editing.stored_formulas import stored_formula
from obsigen.content.documents.formats.formulas import Formula
from obsigen.content.documents.formats.package import TRUE, attribute
from obsigen.content.documents.formats.parts import add_child, detach
from obsigen.content.documents.formats.sheets import Area, Place, Position, cell_name, column_name
from obsigen.content.documents.formats.xlsx import StoredCell, Style, Table, Worksheet
from obsigen.content.documents.jobs import CellEdit, NewCell
from obsigen.content.documents.restructuring import pivots, tables
from obsigen.content.documents.restructuring.draft import (
    Draft,
    RawCell,
    RawRow,
    attribute_in,
    refused,
    with_attribute,
)
from obsigen.content.documents.restructuring.lists import checked_area
from obsigen.content.documents.restructuring.styles import Look
from obsigen.core.base.limits import FILLED_CELLS

_TALLEST = 409
_TEXT_FIGURE = re.compile(r"(?!(?:19|20)\d\d$) ?-?[$€£¥]? ?\d[\d,.]* ?[%€]? ?")
_WIDEST = 60
_FITTED = 2000
_TOP_ROWS = range(1, 30)
"""A column that has nothing else in these is new."""
_Edits = Mapping[Position, CellEdit]
_Cells = Mapping[Position, StoredCell]


def write(draft: Draft, edits: Iterable[CellEdit]) -> None:
    """Plans the cells, which are set after the step."""
    for edit in edits:
        sheet, area = draft.book.sheet(edit.sheet), checked_area(edit.cell, "cell")
        if edit.rows is not None:
            write_block(draft, sheet, area[:2], edit.rows)
            continue
        cells = draft.cells.setdefault(sheet.name, {})
        if len(cells) + area.size[0] * area.size[1] > FILLED_CELLS:
            last = draft.xml(sheet).extent().bottom
            raise refused(
                f"a call fills at most {FILLED_CELLS:,} cells, and {edit.cell} is more. The sheet ends at "
                f"row {last}"
            )
        cells |= dict.fromkeys(area.positions(), edit)


def write_block(
    draft: Draft,
    sheet: Worksheet,
    corner: Position,
    rows: list[list[NewCell]],
    *,
    keeps_formulas: bool = False,
) -> None:
    """With `keeps_formulas`, a null leaves its cell as it is."""
    if not Area().holds(corner[0] + len(rows) - 1, corner[1] + max(map(len, rows)) - 1):
        raise refused(f"`rows` from {cell_name(*corner)} reach past the edge of the sheet")
    cells, xml = draft.cells.setdefault(sheet.name, {}), draft.xml(sheet)
    for row, given in enumerate(rows, corner[0]):
        had = xml.cells(row)
        for column, cell in enumerate(given, corner[1]):
            if cell.format or cell.bold:
                look = Look(
                    cell.format and checked_format(cell.format, cell_name(row, column)), cell.bold or None
                )
                old = had.get(column, RawCell())
                xml.put(row, {column: old.styled(draft.styles.changed(old.style, look))})
            if cell.value is None and cell.formula is None and keeps_formulas:
                continue
            if keeps_formulas and cell.formula is None and had.get(column, RawCell()).is_filled:
                draft.notes.append(
                    f"Column {column_name(column)} has formulas, and got a typed value. null leaves the "
                    "formula."
                )
            cells[row, column] = CellEdit(None, "", cell.value, cell.formula)


def prepare(draft: Draft) -> None:
    """Before the planned cells are set."""
    for sheet in draft.worksheets:
        if not (edits := draft.cells.get(sheet.name)):
            continue
        rows = {row + down for row, _ in edits for down in (-1, 0, 1)}
        old = draft.book.values(sheet, rows)
        for table in draft.book.tables(sheet):
            _follow_header(draft, sheet, table, edits)
        for at, edit in edits.items() if draft.parts.related(draft.book.part, "pivotCacheDefinition") else ():
            is_title = at in old and isinstance(old[at].value, str) and old[at].value != edit.value
            if is_title and not (old.get((at[0] - 1, at[1])) or StoredCell(0, 0)).value:
                pivots.check_no_pivot_uses(draft, sheet.name, at[1], at[0])
        for column, top in sorted({column: row for row, column in sorted(edits, reverse=True)}.items()):
            _look_like_neighbour(draft, sheet, (top, column), edits, old)
        _format_dates(draft, sheet, edits, old)
        _note_text_figures(draft, edits, old)


def finish(draft: Draft, written: Mapping[str, _Edits], changed: Iterable[Place]) -> None:
    """After they are set, and the formulas computed."""
    places = sorted(changed)
    for sheet in draft.worksheets:
        for table in draft.book.tables(sheet) if written.get(sheet.name) else ():
            _follow_formulas(draft, sheet, table, written[sheet.name])
        positions = [place[1:] for place in places if place[0] == sheet.name]
        areas = [area for name, area in draft.reformatted if name == sheet.name]
        if positions or areas:
            _fit(draft, sheet, positions, areas)


def _follow_header(draft: Draft, sheet: Worksheet, table: Table, edits: _Edits) -> None:
    """A title right beside a table's header widens the table, and one in it renames the column."""
    top, left, _, right = table.area
    if not table.has_header:
        return
    others = [other.area for other in draft.book.tables(sheet) if other != table]
    beside = itertools.takewhile(
        lambda column: (
            (top, column) in edits
            and edits[top, column].value not in (None, "")
            and not any(
                area.left == column and area.overlap(table.area._replace(right=column)) for area in others
            )
        ),
        itertools.count(right + 1),
    )
    names = {
        column: _title(table, (top, column), edits[top, column])
        for column in (*range(left, right + 1), *beside)
        if (top, column) in edits
    }
    titles = [name.upper() for name in (dict(enumerate(table.columns, left)) | names).values()]
    if len(set(titles)) < len(titles):
        raise refused(f"the table {table.name} would have two columns of one name")
    draft.cells[sheet.name] |= {(top, column): CellEdit(None, "", name) for column, name in names.items()}
    if renamed := {
        at: name for at, name in names.items() if at <= right and name != table.columns[at - left]
    }:
        tables.rename_columns(draft, sheet, table, renamed)
    if added := [column for column in names if column > right]:
        root = draft.parts.parse(table.part)
        if draft.parts.related(table.part, "queryTable"):
            raise refused(
                f"the columns of the table {table.name} come from a query. Leave a column free beside it"
            )
        for column in added:
            tables.add_column(root, column - left, names[column])
        for node in (root, *root.iterfind("{*}autoFilter"), *root.iterfind(".//{*}sortState")):
            node.set("ref", str(checked_area(node.get("ref"))._replace(right=added[-1])))
        draft.notes.append(f"The table {table.name} now ends at column {column_name(added[-1])}.")


def _title(table: Table, position: Position, edit: CellEdit) -> str:
    title = f"{edit.value:g}" if isinstance(edit.value, float) else str(edit.value or "")
    if edit.formula is not None or not title.strip() or len(title) > 255:
        raise refused(
            f"{cell_name(*position)} names a column of the table {table.name}, so it must be a short text"
        )
    return title


def _follow_formulas(draft: Draft, sheet: Worksheet, table: Table, written: _Edits) -> None:
    """A table keeps the formula of each calculated column and total, which Excel gives to new rows."""
    first, last = table.area.top + table.has_header, table.area.bottom - table.has_totals
    entries = enumerate(draft.parts.parse(table.part).findall("{*}tableColumns/*"), table.area.left)
    for column, entry in entries:
        whole = written.get((first, column))
        if (
            whole
            and whole.formula
            and all(written.get((row, column)) is whole for row in range(first, last + 1))
        ):
            for old in entry.findall("{*}calculatedColumnFormula"):
                detach(old)
            entry.insert(0, node := add_child(entry, "calculatedColumnFormula"))
            node.text = stored_formula(
                whole.formula, (sheet.name, first, column), draft.names, lambda _: True
            ).text
        if table.has_totals and (total := written.get((last + 1, column))):
            for old in entry.findall("{*}totalsRowFormula"):
                detach(old)
            for name in ("totalsRowLabel", "totalsRowFunction"):
                entry.attrib.pop(name, None)
            if total.formula:
                entry.set("totalsRowFunction", "custom")
                entry.insert(
                    len(entry.findall("{*}calculatedColumnFormula")),
                    node := add_child(entry, "totalsRowFormula"),
                )
                node.text = stored_formula(
                    total.formula, (sheet.name, last + 1, column), draft.names, lambda _: True
                ).text


def _look_like_neighbour(draft: Draft, sheet: Worksheet, start: Position, edits: _Edits, old: _Cells) -> None:
    """For a column that is written anew beside another, from its header down."""
    (top, column), book = start, draft.book

    def had(row: int, at: int) -> bool:
        return (cell := old.get((row, at))) is not None and (
            cell.value is not None or cell.formula is not None
        )

    own = [row for row, at in edits if at == column]
    before = (at for at in range(column - 1, 0, -1) if had(top, at) or (top, at) not in edits)
    source = next((at for at in itertools.islice(before, 2) if had(top, at)), 0)
    is_placeholder = len(own) > 1 and str(old.get(start, StoredCell(*start)).value).startswith("Column")
    if (
        not any(had(row, source) for row in (top + 1, *sorted(own)[1:2]))
        or any(had(row, column) for row in own[is_placeholder:])
        or (len(own) < 2 and had(top - 1, source))
    ):
        return
    xml, styles = draft.xml(sheet), draft.styles
    for merge in xml.root.findall("{*}mergeCells/*"):  # a header that spans rows
        area = checked_area(merge.get("ref"))
        new, listing = area._replace(left=column, right=column), merge.getparent()
        is_free = not any(checked_area(other.get("ref")).overlap(new) for other in listing)
        if (
            area[:2] == (top, source)
            and area.size[1] == 1
            and is_free
            and sum(new.holds(row, column) for row in own) == 1
        ):
            add_child(listing, "mergeCell", ref=str(new))
            listing.set("count", str(len(listing)))
    if xml.column_setting(column, "width") is None and xml.column_setting(source, "width"):
        xml.set_width(column, min(xml.width(source), 20))
    for row in itertools.takewhile(
        lambda row: row <= max(own) or xml.cells(row).get(source, RawCell()).is_filled, itertools.count(top)
    ):
        cells = xml.cells(row)
        like, cell = cells.get(source, RawCell()), cells.get(column, RawCell())
        style = like.style if styles.is_plain(cell.style) else cell.style
        edit = edits.get((row, column)) or edits[max(own), column]
        if book.style(cell.style).number_format not in ("General", book.style(like.style).number_format):
            style = styles.changed(style, Look(number_of=cell.style)) if style != cell.style else style
        elif not _suits(book.style(like.style), edit):
            style = styles.changed(style, Look(number="General"))
        if style != cell.style:
            xml.put(row, {column: cell.styled(style)})


def _suits(style: Style, edit: CellEdit) -> bool:
    """Whether the neighbour's number format shows this rightly. Under `0`, a margin would show as 0."""
    value, is_percent = edit.value, "%" in style.number_format
    if style.number_format == "General" or (isinstance(value, str) and not iso_moment(value)):
        return True
    if style.is_date or style.number_format == "@" or isinstance(value, str):
        return style.is_date and isinstance(value, str)
    if edit.formula is not None:
        calls = {mention.name for mention in Formula(edit.formula).references()} - {
            None,
            "SUM",
            "SUBTOTAL",
            "ROUND",
        }
        return (not is_percent and not {"/", "*"} & set(edit.formula) and not calls) or (
            "." in style.number_format and not is_percent and "/" not in edit.formula and not calls
        )
    return isinstance(value, int | float) and (
        abs(value) <= 1 if is_percent else float(value).is_integer() or "." in style.number_format
    )


def _note_text_figures(draft: Draft, edits: _Edits, old: _Cells) -> None:
    """They look like numbers in a reply, but no total counts them."""
    for (row, column), edit in edits.items():
        above = old.get((row - 1, column), StoredCell(0, 0)).value
        if (
            type(edit.value) in (int, float)
            and type(above) is str
            and (row - 1, column) not in edits
            and _TEXT_FIGURE.fullmatch(above)
        ):
            draft.notes.append(
                f"Column {column_name(column)} keeps figures as text, such as {above!r}, which sums and "
                "charts pass over. The new one is a number."
            )


def _format_dates(draft: Draft, sheet: Worksheet, edits: _Edits, old: _Cells) -> None:
    """A date in a cell with no format gets one, unless the column keeps its dates as text."""
    as_text = {at[1] for at, cell in old.items() if isinstance(cell.value, str) and iso_moment(cell.value)}
    for (row, column), edit in edits.items():
        if not (isinstance(edit.value, str) and iso_moment(edit.value)) or column in as_text:
            continue
        xml = draft.xml(sheet)
        cell, above = (xml.cells(line).get(column) for line in (row, row - 1))
        if cell is None and above and draft.book.style(above.style).is_date:
            continue
        cell = cell or RawCell().styled(int(xml.column_setting(column, "style") or 0))
        if draft.styles.setting(cell.style, "numFmtId") == "0" and not any(
            table.area.top == row and table.area.holds(row, column) for table in draft.book.tables(sheet)
        ):
            look = Look(number="yyyy-mm-dd" + " hh:mm:ss"[: len(edit.value) - 10])
            xml.put(row, {column: cell.styled(draft.styles.changed(cell.style, look))})


def _fit(draft: Draft, sheet: Worksheet, changed: list[Position], areas: list[Area]) -> None:
    """Widens columns and heightens rows. Of very many cells, it goes by the first and the last."""
    first, last = changed[:_FITTED], changed[-_FITTED:]
    rows = {row for row, _ in first + last}
    rows.update(*(range(area.top, area.bottom + 1)[:_FITTED] for area in areas))
    cells = draft.book.values(sheet, rows.union(_TOP_ROWS))
    _fit_widths(draft, sheet, cells, {*first, *last}, areas)
    first_rows = {row for row, _ in first}
    _fit_heights(draft, sheet, (cell for cell in cells.values() if cell.row in first_rows))


def _fit_widths(
    draft: Draft, sheet: Worksheet, cells: _Cells, positions: set[Position], areas: list[Area]
) -> None:
    """A figure that is too wide for its column shows as ###, and a new column's text would be cut off."""
    book, needed = draft.book, dict[int, int]()
    merged = sheet.merged_areas()
    is_all_new = {column for _, column in positions} - {
        at[1]
        for at, cell in cells.items()
        if cell.row in _TOP_ROWS and cell.value is not None and at not in positions
    }
    for (row, column), cell in cells.items():
        if cell.value is None or not (
            (row, column) in positions or any(area.holds(row, column) for area in areas)
        ):
            continue
        if isinstance(cell.value, str):
            has_next = cells.get((row, column + 1), StoredCell(0, 0)).value is not None
            length = (
                len(cell.value) + 1
                if column in is_all_new and (has_next or (column > 1 and (row, column - 1) in cells))
                else 0
            )
        elif book.style(cell.style).number_format == "General":  # its decimals are rounded away as needed
            length = min(11, len(f"{cell.value:.0f}"))
        else:
            length = len(book.cell(cell).shown.strip())
        if (
            length > needed.get(column, 0)
            and not any(area.holds(row, column) for area in merged)
            and not draft.styles.wraps(cell.style)
        ):
            needed[column] = length
    for column, length in needed.items():
        if length + 0.7 > (width := draft.xml(sheet).width(column)) > 0 and width < _WIDEST:
            draft.xml(sheet).set_width(column, min(length + 2, _WIDEST))


def _fit_heights(draft: Draft, sheet: Worksheet, cells: Iterable[StoredCell]) -> None:
    """Wrapped text would print over its neighbours where a program does not fit a new row by itself."""
    xml, lines = draft.xml(sheet), dict[int, int]()
    merged = sheet.merged_areas()
    for cell in cells:
        row, column = cell[:2]
        if (
            type(cell.value) is str
            and draft.styles.wraps(cell.style)
            and not any(area.holds(row, column) for area in merged)
        ):
            width = max(1, int(xml.width(column) * 0.9))  # words are seldom as narrow as digits
            count = sum(len(textwrap.wrap(line, width)) or 1 for line in cell.value.split("\n"))
            lines[row] = max(lines.get(row, 1), count)
    usual = float(attribute(xml.root.find("{*}sheetFormatPr"), "defaultRowHeight") or 15)
    for row, count in lines.items():
        attributes = xml.rows.get(row, RawRow()).attributes
        is_fixed = attribute_in(attributes, b"customHeight") in TRUE
        if not is_fixed and float(attribute_in(attributes, b"ht") or usual) < count * usual > usual:
            xml.put(row, {}, with_attribute(attributes, b"ht", f"{min(count * usual, _TALLEST):g}"))
