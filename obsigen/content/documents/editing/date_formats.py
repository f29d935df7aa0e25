"""Gives a formula that yields a date a date's format, as Excel does when one is typed in."""

import copy
import re
from collections.abc import Mapping

from obsigen.content.documents.formats.formula_tree import Call, Constant, Node, Operation, nodes, parse
from obsigen.content.documents.formats.formulas import Reference
from obsigen.content.documents.formats.names import Names
from obsigen.content.documents.formats.parts import Parts, append_counted
from obsigen.content.documents.formats.sheets import Place
from obsigen.content.documents.formats.xlsx import StoredCell, Style, Value, Workbook

_DAY, _MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm"
_OF_FUNCTION = {
    **dict.fromkeys(("DATE", "DATEVALUE", "EDATE", "EOMONTH", "TODAY", "WORKDAY", "WORKDAY.INTL"), _DAY),
    "NOW": _MOMENT,
}
# The numbers of Excel's own formats, which follow the reader's language.
_BUILT_IN = {_DAY: "14", _MOMENT: "22"}


def date_formats(
    book: Workbook, cells: Mapping[Place, StoredCell], values: Mapping[Place, Value]
) -> dict[Place, str]:
    """The format of each of these formulas that gives a date. One can take it from those before it."""
    trees = {
        place: parse(cell.formula.stored)
        for place, cell in cells.items()
        if cell.formula and (not isinstance(days := values.get(place), float) or 10_000 < days < 100_000)
    }
    if not trees:
        return {}
    names, found = Names(book), dict[Place, str]()
    dates = _dates_read(book, trees, names)
    for place, tree in trees.items():
        if number_format := _date_format(tree, place[0], names, dates):
            dates[place] = found[place] = number_format
    return found


def date_styles(
    book: Workbook, cells: Mapping[Place, StoredCell], values: Mapping[Place, Value]
) -> tuple[Workbook, dict[Place, int]]:
    """New styles for the formulas that give a date and have no format, and a book that has them."""
    unformatted = {
        place: cell
        for place, cell in sorted(cells.items())
        if cell.area.is_cell
        and book.styles.get(cell.style) in (Style(), Style(struck=True))
        and not isinstance(values.get(place), str)
    }
    found = date_formats(book, unformatted, values)
    if not found:
        return book, {}
    parts = Parts(book.package)
    listing = parts.parse(parts.related(book.part, "styles")[0]).find("{*}cellXfs")
    numbers = {style.number_format: listing[at].get("numFmtId", "0") for at, style in book.styles.items()}
    added = dict[tuple[int, str], int]()
    for style, number_format in dict.fromkeys((cells[place].style, code) for place, code in found.items()):
        added[style, number_format] = append_counted(listing, look := copy.deepcopy(listing[style]))
        look.attrib.update({"numFmtId": (_BUILT_IN | numbers)[number_format], "applyNumberFormat": "1"})
    return book.with_parts(parts.changes()), {at: added[cells[at].style, code] for at, code in found.items()}


def _shows_day(style: Style) -> bool:
    """Times don't count, since `=(B2-A2)*24` and the like are plain numbers."""
    return style.is_date and bool(re.search("(?i)y|mmm", style.number_format))


def _date_format(tree: Node, sheet: str, names: Names, dates: Mapping[Place, str]) -> str | None:
    """`dates` has the format of each cell that shows one."""

    def format_of(node: Node) -> str | None:
        match node:
            case Reference():
                return dates.get(_first_cell(node, sheet, names))
            case Call(name="IF" | "IFERROR" | "MAX" | "MIN"):
                results = [one for one in node.arguments[node.name == "IF" :] if one != Constant("")]
                found = [format_of(result) for result in results]
                return found[0] if found and all(found) else None
            case Call():
                return _OF_FUNCTION.get(node.name)
            case Operation(sign="(" | "+" | "-"):
                first, *others = [format_of(argument) for argument in node.arguments]
                if node.sign == "+" and others and not first:
                    return others[0]
                return None if any(others) else first  # one date less another is a count of days
        return None

    return format_of(tree)


def _first_cell(reference: Reference, sheet: str, names: Names) -> Place:
    top, left, _, _ = reference.area()
    return next(iter(names.sheets(reference.sheets, sheet)), ""), top, left


def _dates_read(book: Workbook, trees: Mapping[Place, Node], names: Names) -> dict[Place, str]:
    read = {
        _first_cell(node, place[0], names)
        for place, tree in trees.items()
        for node in nodes(tree)
        if isinstance(node, Reference)
    }
    return {
        (sheet.name, cell.row, cell.column): style.number_format
        for sheet in book.sheets
        if any(map(_shows_day, book.styles.values()))
        if (rows := {row for name, row, _ in read if name == sheet.name})
        for cell in book.values(sheet, rows).values()
        if _shows_day(style := book.style(cell.style))
    }
