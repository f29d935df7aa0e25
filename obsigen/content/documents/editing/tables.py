"""New rows that look like their neighbours, and new Word tables that look like the file's others."""

import copy
import itertools
from collections.abc import Sequence

from lxml import etree

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.looks import put
from obsigen.content.documents.editing.markup import Piece
from obsigen.content.documents.editing.outline import Grid, cell_pieces
from obsigen.content.documents.editing.paragraphs import add_setting, style_named
from obsigen.content.documents.editing.revisions import Reviser, settings_of
from obsigen.content.documents.editing.runs import is_word, main_run
from obsigen.content.documents.formats.package import attribute, is_on, outermost, tag_of, value_at
from obsigen.content.documents.formats.parts import Node, Parts, detach, kin
from obsigen.content.documents.jobs import Fault

_TAKEN = ("tblStyle", "bidiVisual", "tblStyleRowBandSize", "tblStyleColBandSize", "jc", "tblCellSpacing")
_TAKEN_TOO = ("tblInd", "tblBorders", "shd", "tblCellMar", "tblLook")
_TABLE_ORDER = (*_TAKEN[:4], "tblW", *_TAKEN[4:], *_TAKEN_TOO)
_EDGES = ("top", "left", "bottom", "right", "insideH", "insideV")
_AFTER_ALIGNMENT = (
    "textDirection",
    "textAlignment",
    "textboxTightWrap",
    "outlineLvl",
    "divId",
    "cnfStyle",
    "rPr",
)
_USUAL_WIDTH = 9000  # in twentieths of a point
_PAGE = (("pgSz", "w"), ("pgMar", "left"), ("pgMar", "right"))


def add_row_after(reviser: Reviser, part: str, anchor: Node, texts: Sequence[str]) -> list[str]:
    """Gives notes for the reply."""
    rows = list[Node](outermost(next(anchor.iterancestors("{*}tbl")), "tr"))
    at = rows.index(anchor)
    if any(map(_continues_merge, rows[at + 1 : at + 2])):
        raise Fault(
            "was not changed: a cell spans that row and the next. Put the row after the last of them."
        )
    model = next((row for row in _models(rows, at) if _fitted(row, texts) is not None), None)
    if model is None or (cells := _fitted(model, texts)) is None:
        count = len(list(outermost(_models(rows, at)[0], "tc")))
        raise Fault(
            f'was not changed: `row` has {len(texts)} cells, and needs {count}. Give "" for an empty one.'
        )
    is_listed = [
        next(cell.iter("{*}p")).find("{*}pPr/{*}numPr") is not None for cell in outermost(model, "tc")
    ]
    bare = (markup.split_lead(text)[1] if has else text for text, has in zip(cells, is_listed, strict=True))
    row = reviser.add_row(part, model, [cell_pieces(markup.protected(text)) for text in bare])
    etree.strip_elements(row, "{*}vMerge", "{*}highlight")
    etree.strip_attributes(row, "rowSpan", "vMerge")
    while tag_of(holder := anchor.getparent()) == "sdtContent" and anchor.getnext() is None:
        anchor = holder.getparent()
    anchor.addnext(row)
    return [] if is_word(row) else _keep_on_slide(reviser.parts, row)


def _keep_on_slide(parts: Parts, row: Node) -> list[str]:
    """A row is never lower than its text needs, so the heights that leave room can be cut. Gives notes."""
    offset, extent = next(row.iterancestors("{*}graphicFrame")).find("{*}xfrm")
    rows, size = row.getparent().findall("{*}tr"), parts.parse(parts.main or "").find("{*}sldSz")
    room = max(int(extent.get("cy")), int(attribute(size, "cy") or 0) * 19 // 20 - int(offset.get("y")))
    scale = min(1.0, room / max(1, sum(int(one.get("h", "0")) for one in rows)))
    for one in rows:
        one.set("h", str(0 if one is row and scale < 1 else int(int(one.get("h", "0")) * scale)))
    extent.set("cy", str(sum(int(one.get("h")) for one in rows)))
    return ["The table filled its slide, so its rows are lower now. See with view_file if it fits."] * (
        scale < 1
    )


def _models(rows: list[Node], at: int) -> list[Node]:
    """The rows that a new one after this could look like, best first."""
    is_header = not at or is_on(rows[at].find("{*}trPr/{*}tblHeader"))
    if is_header:
        return [*rows[at + 1 : at + 2], rows[at]]
    looks = [_look(row) for row in rows[max(at - 2, 1) : at + 1]]
    is_banded = len(looks) == 3 and looks[0] == looks[2] != looks[1]
    is_total = at == len(rows) - 1 and len(looks) == 3 and looks[0] == looks[1] != looks[2]
    return [rows[at - 1], rows[at]] if is_banded or is_total else [rows[at], *rows[at + 1 : at + 2]]


def _look(row: Node) -> list[object]:
    """Its cells' fills, and whether its text is bold."""
    fills = row.xpath("*/*[local-name()='tcPr']/*[local-name()='shd' or local-name()='solidFill']")
    run = main_run(next(row.iter("{*}p")))
    is_bold = is_on(run.find("{*}rPr/{*}b")) or attribute(run.find("{*}rPr"), "b") == "1"
    return [is_bold, *([*node.attrib.values()] for fill in fills for node in fill.iter())]


def _fitted(row: Node, texts: Sequence[str]) -> Sequence[str] | None:
    """A text for each of its cells. read_file shows an empty one for each column that a cell spans."""
    spans = [int(value_at(cell, "tcPr/gridSpan", "1")) for cell in outermost(row, "tc")]
    if row.xpath("*[@hMerge]") and any(
        text for text, cell in zip(texts, row, strict=False) if cell.get("hMerge")
    ):
        return None
    if len(texts) == len(spans):
        return texts
    *starts, end = itertools.accumulate(spans, initial=int(value_at(row, "trPr/gridBefore", "0")))
    is_astray = any(text for at, text in enumerate(texts) if at not in starts)
    return None if len(texts) != end or is_astray else [texts[at] for at in starts]


def _continues_merge(row: Node) -> bool:
    merges = row.xpath("*/*/*[local-name()='vMerge'] | *[@vMerge]")
    return any(attribute(merge, "val") != "restart" for merge in merges)


def new_table(reviser: Reviser, part: str, above: Node, grid: Grid) -> Node:
    """For the caller to place after `above`."""
    model, table = _model_table(above), etree.Element(kin(above, "tbl"))
    settings = add_setting(table, "tblPr")
    if model is not None:
        taken = (node for node in model.iterfind("{*}tblPr/*") if tag_of(node) in (*_TAKEN, *_TAKEN_TOO))
        settings.extend(map(copy.deepcopy, taken))
    elif style := style_named(reviser.parts, "table grid"):
        add_setting(settings, "tblStyle", val=style)
    else:
        borders = add_setting(settings, "tblBorders")
        for edge in _EDGES:
            add_setting(borders, edge, val="single", sz="4", space="0", color="auto")
    put(settings, _TABLE_ORDER, "tblW", {"w": "5000", "type": "pct"})
    widths = [str(int(_width_at(above) * share)) for share in grid.shares()]
    columns = add_setting(table, "tblGrid")
    for width in widths:
        add_setting(columns, "gridCol", w=width)
    models = [] if model is None else model.findall("{*}tr")
    for number, cells in enumerate(grid.rows):
        pattern = etree.Element(kin(above, "tr"))
        for column, (width, alignment) in enumerate(zip(widths, grid.alignments, strict=True)):
            like = models[min(number, 1)].findall("{*}tc") if models else []
            pattern.append(
                _pattern_cell(above, like[min(column, len(like) - 1)] if like else None, width, alignment)
            )
        is_plain_header = not number and not models
        table.append(
            row := reviser.add_row(part, pattern, list(map(_bold, cells)) if is_plain_header else cells)
        )
        if not number:  # repeated on each page
            if row.find("{*}trPr") is None:
                row.insert(0, etree.Element(kin(row, "trPr")))
            row[0].insert(0, etree.Element(kin(row, "tblHeader")))
    return table


def _model_table(above: Node) -> Node:
    """The nearest that is a plain grid with lines or a style, and so no mere means of layout."""
    earlier = reversed(above.xpath("preceding::*[local-name()='tbl']"))
    for table in itertools.chain(
        above.iter("{*}tbl"), earlier, above.xpath("following::*[local-name()='tbl']")
    ):
        counts = [len(row.findall("{*}tc")) for row in table.findall("{*}tr")[:2]]
        lines = table.xpath(
            "*[local-name()='tblPr']/*[local-name()='tblBorders']/* | */*/*/*[local-name()='tcBorders']/*"
        )
        is_drawn = any(attribute(line, "val") not in ("none", "nil") for line in lines)
        is_styled = value_at(table, "tblPr/tblStyle") and not lines
        if len(counts) == 2 and counts[0] == counts[1] > 1 and (is_drawn or is_styled):
            return table
    return None


def _pattern_cell(above: Node, like: Node, width: str, alignment: str) -> Node:
    cell = etree.Element(kin(above, "tc"))
    add_setting(settings := add_setting(cell, "tcPr"), "tcW", w=width, type="dxa")
    taken = () if like is None else like.iterfind("{*}tcPr/*")
    settings.extend(
        copy.deepcopy(node) for node in taken if tag_of(node) in ("tcBorders", "shd", "tcMar", "vAlign")
    )
    cell.append(
        paragraph := etree.Element(kin(above, "p"))
        if like is None
        else copy.deepcopy(next(like.iter("{*}p")))
    )
    layout = settings_of(paragraph)
    for node in [node for node in layout if tag_of(node) in ("numPr", "jc")]:
        detach(node)
    if alignment != "left":
        place = sum(tag_of(node) not in (*_AFTER_ALIGNMENT, "pPrChange") for node in layout)
        layout.insert(place, add_setting(layout, "jc", val=alignment))
    return cell


def _bold(pieces: list[Piece]) -> list[Piece]:
    return [(text, look._replace(styles=look.styles | {"bold"})) for text, look in pieces]


def _width_at(above: Node) -> int:
    """Of the text there. The columns' widths only set their shares, since the table takes the whole."""
    section = next(iter(above.xpath("following::*[local-name()='sectPr']")), None)
    stated = (
        [attribute(section.find(f"{{*}}{name}"), key) for name, key in _PAGE] if section is not None else []
    )
    if not (stated and all(map(str.isdecimal, stated))):
        return _USUAL_WIDTH
    page, left, right = map(int, stated)
    return max(page - left - right, _USUAL_WIDTH // 4)
