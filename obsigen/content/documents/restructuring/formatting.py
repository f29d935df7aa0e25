"""The step that formats cells, for good or while a condition holds."""

import re

from PIL import ImageColor

from obsigen.content.documents.creating.workbook import checked_format
from obsigen.content.documents.editing.stored_formulas import stored_formula
from obsigen.content.documents.formats.formula_tree import TablePart, nodes, parse
from obsigen.content.documents.formats.formulas import Reference
from obsigen.content.documents.formats.parts import add_child
from obsigen.content.documents.formats.sheets import LAST_COLUMN, LAST_ROW, Area
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.jobs import Step
from obsigen.content.documents.restructuring.draft import (
    Draft,
    RawCell,
    RawRow,
    attribute_in,
    refused,
    with_attribute,
)
from obsigen.content.documents.restructuring.lists import checked_area
from obsigen.content.documents.restructuring.references import corner_of
from obsigen.content.documents.restructuring.styles import Look
from obsigen.core.base.limits import FILLED_CELLS


def format_cells(draft: Draft, step: Step) -> str:
    sheet = draft.book.sheet(step.sheet)
    areas = [checked_area(text) for text in re.split(r"[,;\s]+", (step.range or "").strip())]
    number = None if step.number is None else checked_format(step.number, f"{sheet.name}!{areas[0]}")
    look, where = (
        Look(number, step.bold, _color(step.color, "color"), _color(step.fill, "fill")),
        f"{sheet.name}!{step.range}",
    )
    for column in (
        {column for area in areas for column in range(area.left, area.right + 1)} if step.width else ()
    ):
        draft.xml(sheet).set_width(column, step.width or 0)
    if step.when:
        _add_rule(draft, sheet, areas, step.when, look)
        return f"Added a rule to {where}."
    for area in areas if look != Look() else ():
        restyle(draft, sheet, area, look)
    if number:
        draft.reformatted += [(sheet.name, area) for area in areas if not step.width]
    return f"Formatted {where}."


def restyle(draft: Draft, sheet: Worksheet, area: Area, look: Look) -> None:
    """Whole rows and columns take the look themselves, so that cells which are filled later have it."""
    xml, changed = draft.xml(sheet), draft.styles.changed
    is_columns, is_rows = area.size[0] == LAST_ROW, area.size[1] == LAST_COLUMN
    used = xml.extent()
    columns = range(area.left, (used.right if is_rows else area.right) + 1)
    rows = sorted(xml.rows) if is_columns else range(area.top, area.bottom + 1)
    if len(rows) * len(columns) > FILLED_CELLS + used.size[0] * used.size[1]:
        raise refused(
            f"`range` is far larger than the sheet, which ends at {used}. Give whole columns, as in B:D"
        )
    inherited = {column: int(xml.column_setting(column, "style") or 0) for column in columns}
    for row in rows:
        cells, attributes = xml.cells(row), xml.rows.get(row, RawRow()).attributes
        own = int(attribute_in(attributes, b"s") or 0) if b"customFormat" in attributes else None
        if is_rows and not is_columns:
            attributes = with_attribute(
                with_attribute(attributes, b"s", changed(own or 0, look)), b"customFormat", 1
            )
        for column in columns:
            if column in cells or not (is_rows or is_columns):
                cell = cells.get(column) or RawCell().styled(inherited[column] if own is None else own)
                cells[column] = cell.styled(changed(cell.style, look))
        xml.put(row, cells, attributes)
    for column in columns if is_columns else ():
        xml.set_column(column, style=str(changed(inherited[column], look)))


def _add_rule(draft: Draft, sheet: Worksheet, areas: list[Area], condition: str, look: Look) -> None:
    if look == Look() or "" in (look.color, look.fill):
        raise refused(
            'a rule needs a look, as in {"op": "format", "range": "C2:C99", "when": "=C2<0", "fill": '
            '"#FFC7CE"}'
        )
    top, left = corner_of(areas)
    formula = stored_formula(condition, (sheet.name, top, left), draft.names).text
    found = list(nodes(parse(formula)))
    if any(isinstance(node, TablePart) for node in found):
        raise refused(
            "Excel takes no table's column in a rule. Write `when` for the range's first cell, as in =$C2<0"
        )
    rows = {
        corner.row
        for node in found
        if isinstance(node, Reference) and not node.sheets.names
        for corner in node.corners
        if corner.row and not corner.fixed_row
    }
    if rows == {top + 1}:  # it would mark the row above each one that is meant
        raise refused(
            f"`when` is read for the first cell of `range`, in row {top}, and names row {top + 1}. Start "
            "`range` there"
        )
    xml = draft.xml(sheet)
    for other in xml.root.iterfind(".//{*}cfRule[@priority]"):
        other.set("priority", str(int(other.get("priority")) + 1))
    (holder := xml.add_section("conditionalFormatting")).set("sqref", " ".join(map(str, areas)))
    rule = add_child(
        holder, "cfRule", type="expression", dxfId=str(draft.styles.for_rule(look)), priority="1"
    )
    add_child(rule, "formula").text = formula


def _color(text: str | None, argument: str) -> str | None:
    """As the file stores it. Empty for none."""
    if text is None or text.lower() in ("", "none"):
        return text and ""
    try:
        red, green, blue, *_ = ImageColor.getrgb(re.sub(r"(?i)^(?=[0-9a-f]{6}$)", "#", text.replace(" ", "")))
    except ValueError:
        raise refused(
            f'`{argument}` is a colour such as "#FFC7CE", "red" or "none", and is {text!r}'
        ) from None
    return f"FF{red:02X}{green:02X}{blue:02X}"
