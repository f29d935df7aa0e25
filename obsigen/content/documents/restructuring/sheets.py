"""The steps that add, rename, copy and delete a sheet."""

import copy
import itertools
import posixpath
import re
from collections.abc import Callable, Mapping

from lxml import etree

from obsigen.content.documents.comparing.inventory import reachable
from obsigen.content.documents.formats.formulas import Formula, Sheets, Token, tokens
from obsigen.content.documents.formats.package import attribute, links_part
from obsigen.content.documents.formats.parts import Node, add_child, detach, serialised
from obsigen.content.documents.formats.sheets import (
    LAST_COLUMN,
    LAST_ROW,
    Area,
    sheet_name_fault,
    sheet_named,
)
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.jobs import Step, listed
from obsigen.content.documents.restructuring import mentions
from obsigen.content.documents.restructuring.draft import Draft, refused
from obsigen.content.documents.restructuring.mentions import (
    Site,
    rewrite_formulas,
    rewrite_sheet,
    sites_where,
)
from obsigen.content.documents.restructuring.references import remove_name
from obsigen.content.documents.restructuring.writing import write_block

_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.worksheet+xml"
# It is printed one page wide, so that a chart beside its cells is not cut in two.
_EMPTY = """<sheetPr><pageSetUpPr fitToPage="1"/></sheetPr><dimension ref="A1"/>
    <sheetData/><pageSetup fitToHeight="0"/>"""
_NO_CELL = Area(LAST_ROW, LAST_COLUMN, LAST_ROW, LAST_COLUMN)
"""As a moved area, it is read only by formulas that may read anything, such as INDIRECT."""
# A copy of a sheet shares these with the original.
_SHARED = ("image", "hdphoto", "pivotCacheDefinition")
_COPIED = """drawing chart chartEx chartStyle chartColorStyle chartUserShapes themeOverride comments
    vmlDrawing table pivotTable printerSettings ctrlProp customProperty diagramData diagramLayout
    diagramQuickStyle diagramColors diagramDrawing oleObject package threadedComment"""


def add_sheet(draft: Draft, step: Step) -> str:
    name = _new_name(draft, step.name)
    namespace = etree.QName(draft.parts.parse(draft.book.part)).namespace
    part = draft.parts.free_name(posixpath.join(posixpath.dirname(draft.book.part), "worksheets/sheet1.xml"))
    draft.parts.write(part, f'<worksheet xmlns="{namespace}">{_EMPTY}</worksheet>'.encode(), _TYPE)
    _list_sheet(draft, name, part, step.before)
    if step.rows:
        write_block(draft, Worksheet(name, part, "worksheet", hidden=False), (1, 1), step.rows)
    return f"Added the sheet {name}."


def rename_sheet(draft: Draft, step: Step) -> str:
    sheet = _any_sheet(draft, step.sheet)
    name = _new_name(draft, step.name, sheet)
    rewrite_formulas(draft, lambda formula, _: _renamed(formula, sheet.name, name))
    _entry(draft, sheet).set("name", name)
    for home in draft.book.sheets:
        for source in (
            node for chart in draft.charts(home) for node in chart.iterfind("{*}pivotSource/{*}name")
        ):
            source.text = re.sub(
                rf"(?i)(?<=\]){re.escape(sheet.name)}(?=!)", lambda _: name, source.text or ""
            )
    if draft.parts.related(draft.book.part, "vbaProject"):
        draft.notes.append("Its macros still use the old name, if they name the sheet.")
    draft.keeps_values = True
    draft.moved.append((name, _NO_CELL))
    return f"Renamed the sheet {sheet.name} to {name}."


def copy_sheet(draft: Draft, step: Step) -> str:
    sheet = draft.book.sheet(step.sheet)
    name, copies = _new_name(draft, step.name), dict[str, str]()
    new = Worksheet(name, _copied(draft, sheet, sheet.part, copies), "worksheet", hidden=False)
    root = draft.xml(new).root
    for node, setting in itertools.product(
        root.iter("{*}sheetPr", "{*}sheetView"), ("codeName", "tabSelected")
    ):
        node.attrib.pop(setting, None)
    tables = _name_tables(draft, new)
    _renew_threads(draft, new, len(draft.book.sheets))

    def change(formula: Formula, _: Site) -> str | None:
        return _renamed(formula, sheet.name, name, tables)

    draft.book = draft.book.with_parts(draft.parts.changes())  # so that the copy's tables can be read
    rewrite_sheet(draft, new, change)
    _copy_names(draft, sheet, _list_sheet(draft, name, new.part, step.before), change)
    draft.moved.append((name, _NO_CELL))
    return (
        f"Copied the sheet {sheet.name} to {name}"
        + "".join(f", with the table {one}" for one in tables.values())
        + "."
    )


def delete_sheet(draft: Draft, step: Step) -> str:
    sheet = _any_sheet(draft, step.name or step.sheet)
    if all(other.hidden for other in draft.book.sheets if other is not sheet):
        raise refused("a workbook needs one sheet that is not hidden")
    if draft.parts.related(sheet.part, "slicer", "timeline") or (
        draft.parts.related(sheet.part, "pivotTable", "table")
        and draft.parts.related(draft.book.part, "slicerCache", "timelineCache")
    ):
        raise refused(f"slicers are tied to {sheet.name}, so the user must delete it in Excel")
    entry = _entry(draft, sheet)
    index = entry.getparent().index(entry)
    for name in _names_that_go(draft, sheet, index):
        remove_name(name)
    for name in draft.parts.parse(draft.book.part).iterfind("{*}definedNames/*[@localSheetId]"):
        if (number := int(name.get("localSheetId"))) > index:
            name.set("localSheetId", str(number - 1))
    place = draft.book.sheets.index(sheet)
    is_summed = place and _has_sums_across(draft)  # such a sum also reads the sheet before this one
    draft.moved.append((draft.book.sheets[place - 1].name, Area() if is_summed else _NO_CELL))
    before = {link.target for link in reachable(draft.parts)}
    draft.parts.unlink(draft.book.part, attribute(entry, "id"))
    listing = entry.getparent()
    detach(entry)
    for part in before - {link.target for link in reachable(draft.parts)}:
        draft.parts.remove(part)
    shown = [at for at, other in enumerate(listing) if other.get("state", "visible") == "visible"]
    for view in draft.parts.parse(draft.book.part).iterfind("{*}bookViews/*"):
        for setting in {"activeTab", "firstSheet"} & set(view.keys()):
            number = int(view.get(setting)) - (int(view.get(setting)) > index)
            view.set(setting, str(number if number in shown else shown[0]))
    draft.drop_calculation_order()
    return f"Deleted the sheet {sheet.name}."


def vacate(draft: Draft, sheet: Worksheet) -> None:
    """Before all its cells are replaced. Nothing else may use them, since it would not fit the new ones."""
    kinds = {link.kind for link in draft.parts.links(sheet.part).values()} - {"printerSettings"}
    if kinds or sheet.kind != "worksheet":
        raise refused(f"{sheet.name} also holds a chart, table, link or comment. Choose another sheet")
    entry = _entry(draft, sheet)
    for name in _names_that_go(draft, sheet, entry.getparent().index(entry)):
        remove_name(name)
    draft.drop_calculation_order()


def _any_sheet(draft: Draft, name: str | None) -> Worksheet:
    """One that holds only a chart, too."""
    sheets = {sheet.name: sheet for sheet in draft.book.sheets}
    return sheets[sheet_named(name, list(sheets))] if name else draft.book.sheet(None)


def _entry(draft: Draft, sheet: Worksheet) -> Node:
    entries = draft.parts.parse(draft.book.part).iterfind("{*}sheets/*")
    return next(entry for entry in entries if entry.get("name") == sheet.name)


def _new_name(draft: Draft, name: str, own: Worksheet | None = None) -> str:
    if fault := sheet_name_fault(name):
        raise refused(fault)
    entries = draft.parts.parse(draft.book.part).iterfind("{*}sheets/*")
    if name.upper() in {entry.get("name").upper() for entry in entries} - {own and own.name.upper()}:
        raise refused(f"it has a sheet named {name} already. Choose another `name`")
    return name


def _list_sheet(draft: Draft, name: str, part: str, before: str | None) -> int:
    """Gives its index. At the end, no sum across sheets takes it in."""
    root = draft.parts.parse(draft.book.part)
    listing = root.find("{*}sheets")
    index = listing.index(_entry(draft, _any_sheet(draft, before))) if before else len(listing)
    number = max(int(entry.get("sheetId")) for entry in listing) + 1
    listing.insert(index, entry := add_child(listing, "sheet", name=name, sheetId=str(number)))
    entry.set(f"{{{draft.parts.related_namespace}}}id", draft.parts.link(draft.book.part, "worksheet", part))
    for path, setting in (("definedNames", "localSheetId"), ("bookViews", "activeTab")):
        for node in root.iterfind(f"{{*}}{path}/*[@{setting}]"):
            node.set(setting, str(int(node.get(setting)) + (int(node.get(setting)) >= index)))
    if before:
        draft.moved.append((name, Area()))
    return index


def _renamed(formula: Formula, old: str, new: str, tables: Mapping[str, str] | None = None) -> str | None:
    """For a copy, `tables` has the new names of its tables, by the old ones in capitals."""
    if "!" not in formula.stored and not (tables and any(name in formula.stored.upper() for name in tables)):
        return None
    has_addresses = bool(re.search(r"(?i)(?:INDIRECT|HYPERLINK)\(", formula.stored))

    def renamed(token: Token) -> str:
        sheets, text = Sheets.of(token.prefix), token.text
        if token.kind == "text" and has_addresses:
            written = rf"""(?i)(?<=["#])(?:'{re.escape(old.replace("'", "''"))}'|{re.escape(old)})!"""
            return re.sub(written, lambda _: str(Sheets((new,))).replace('"', '""'), text)
        if token.kind == "name" and not token.prefix:
            return (tables or {}).get(text.upper(), text)
        if sheets.book not in ("", "0") or old.upper() not in map(str.upper, sheets.names):
            return token.prefix + text
        if len(sheets.names) > 1 and tables is not None:  # a sum across sheets keeps its ends
            return token.prefix + text
        names = tuple(new if one.upper() == old.upper() else one for one in sheets.names)
        return f"{Sheets(names, sheets.book)}{text}"

    text = "".join(map(renamed, tokens(formula.text)))
    return None if text == formula.text else text


def _copied(draft: Draft, sheet: Worksheet, part: str, copies: dict[str, str]) -> str:
    """With all that belongs to the part."""
    parts = draft.parts
    if part in copies:
        return copies[part]
    new = copies[part] = parts.free_name(part)
    parts.write(new, parts.read(part), parts.media_type(part))
    if links_part(part) not in parts:
        return new
    listing, links = copy.deepcopy(parts.parse(links_part(part))), parts.links(part)
    for entry in listing:
        link = links[entry.get("Id")]
        if link.external or link.kind in _SHARED or link.target not in parts:
            continue
        if link.kind not in _COPIED.split():
            raise refused(f"{sheet.name} holds something that only Excel can copy ({link.kind})")
        entry.set(
            "Target", posixpath.relpath(_copied(draft, sheet, link.target, copies), posixpath.dirname(new))
        )
    parts.write(links_part(new), serialised(listing))
    return new


def _name_tables(draft: Draft, sheet: Worksheet) -> dict[str, str]:
    """A table's name and number are its own in the whole workbook."""
    every = [root for other in draft.worksheets for root in draft.trees(other.part, "table")]
    taken = {root.get("displayName", "").upper() for root in every}
    taken |= {
        name.get("name").upper() for name in draft.parts.parse(draft.book.part).iterfind("{*}definedNames/*")
    }
    names, numbers = {}, itertools.count(max((int(root.get("id")) for root in every), default=0) + 1)
    for root in draft.trees(sheet.part, "table"):
        old = root.get("displayName")
        name = names[old.upper()] = next(
            f"{old}_{n}" for n in itertools.count(2) if f"{old}_{n}".upper() not in taken
        )
        root.attrib.update({"id": str(next(numbers)), "name": name, "displayName": name})
    return names


def _renew_threads(draft: Draft, sheet: Worksheet, number: int) -> None:
    """Each threaded comment needs an id of its own, which its replies and its plain copy name."""
    ids = {
        comment.get("id")
        for root in draft.trees(sheet.part, "threadedComment")
        for comment in root
        if comment.get("id")
    }
    for part in draft.parts.related(sheet.part, "threadedComment", "comments") if ids else ():
        xml = draft.parts.read(part)
        for old in ids:
            xml = xml.replace(old.encode(), f"{{{(int(old[1:9], 16) + number) % 2**32:08X}{old[9:]}".encode())
        draft.parts.write(part, xml)


def _copy_names(
    draft: Draft, sheet: Worksheet, index: int, change: Callable[[Formula, Site], str | None]
) -> None:
    """Each name for cells of the sheet means the same cells of the copy there, as in Excel."""
    own = str(_entry(draft, sheet).getparent().index(_entry(draft, sheet)))
    names = draft.parts.parse(draft.book.part).findall("{*}definedNames/*")
    local = {name.get("name").upper() for name in names if name.get("localSheetId") == own}
    for name in names:
        text = change(Formula(name.text or ""), Site(mentions.NAME, sheet.name))
        is_global = name.get("localSheetId") is None and name.get("name").upper() not in local
        if name.get("localSheetId") == own or (is_global and text):
            name.getparent().append(new := copy.deepcopy(name))
            new.text = text or name.text
            new.set("localSheetId", str(index))


def _names_that_go(draft: Draft, sheet: Worksheet, index: int) -> list[Node]:
    """Refuses if anything else still uses the sheet."""
    gone = {table.name.upper() for table in draft.book.tables(sheet)}
    names = draft.parts.parse(draft.book.part).findall("{*}definedNames/*")
    going = [name for name in names if name.get("localSheetId") == str(index)]

    def uses(formula: Formula) -> bool:
        for token in tokens(formula.stored):
            sheets = Sheets.of(token.prefix)
            if not sheets.book and sheet.name.upper() in map(str.upper, sheets.names):
                return True
            if token.kind == "name" and token.text.upper() in gone:
                return True
        return False

    while more := [name for name in names if name not in going and uses(Formula(name.text or ""))]:
        going += more
        gone |= {name.get("name").upper() for name in more if name.get("name")[:6] != "_xlnm."}
    has_pivots = any(
        draft.parts.related(other.part, "pivotTable") for other in draft.worksheets if other is not sheet
    )

    def is_user(formula: Formula, site: Site) -> bool:
        is_own = site.sheet == sheet.name or site.kind in (mentions.NAME, mentions.LINK)
        return not is_own and (site.kind != mentions.PIVOT or has_pivots) and uses(formula)

    if users := sites_where(draft, is_user):
        raise refused(
            f"these still use the sheet {sheet.name}: {listed(users)}. Change them first, in a call of their "
            "own"
        )
    return going


def _has_sums_across(draft: Draft) -> bool:
    def spans_sheets(formula: Formula, _: Site) -> bool:
        prefixes = (token.prefix for token in tokens(formula.stored))
        return "!" in formula.stored and any(len(Sheets.of(prefix).names) > 1 for prefix in prefixes)

    return bool(sites_where(draft, spans_sheets))
