"""Makes slides from Markdown in a deck's own layouts. What does not fit goes on to another slide."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from lxml import etree

from obsigen.content.documents.editing.layouts import (
    MARGINALS,
    Box,
    Layout,
    Purpose,
    best_layout,
    placeholder_of,
    role_of,
    shown_size,
)
from obsigen.content.documents.editing.looks import put
from obsigen.content.documents.editing.markup import NO_LEAD, PLAIN, Piece
from obsigen.content.documents.editing.outline import Grid, Line, outline, text_in
from obsigen.content.documents.editing.paragraphs import SLIDE_ORDER
from obsigen.content.documents.editing.precedents import Precedent, find_precedent
from obsigen.content.documents.editing.revisions import Reviser, settings_of
from obsigen.content.documents.editing.runs import main_run, text_of, visible_runs
from obsigen.content.documents.formats.package import attribute, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, insert_in_order, kin
from obsigen.content.documents.reading.slides import slide_parts

_SPEAKER = "Notes: "
_POINT, _INDENT = 12_700, 342_900
_SCALES = (1.0, 0.925, 0.85, 0.775, 0.7)  # the steps by which PowerPoint shrinks text to fit
_CELL_TEXT = 14
_USUAL_TABLE = "{5C22544A-7EE6-4342-B048-85BDC9FD1C3A}"
_TYPE = "application/vnd.openxmlformats-officedocument.presentationml.{}+xml"
_TRANSITIONAL, _STRICT = "http://schemas.openxmlformats.org/{}/2006/", "http://purl.oclc.org/ooxml/{}/"
_NAMESPACES = (
    'xmlns:p="http://schemas.openxmlformats.org/presentationml/2006/main" '
    'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main" '
    'xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'
)
_PAGE = (
    '<p:{0} {1}><p:cSld><p:spTree><p:nvGrpSpPr><p:cNvPr id="1" '
    'name=""/><p:cNvGrpSpPr/><p:nvPr/></p:nvGrpSpPr>'
    "<p:grpSpPr/></p:spTree></p:cSld><p:clrMapOvr><a:masterClrMapping/></p:clrMapOvr></p:{0}>"
)
_SHAPE = (
    f"<p:sp {_NAMESPACES}><p:nvSpPr><p:cNvPr/><p:cNvSpPr/><p:nvPr/></p:nvSpPr><p:spPr/>"
    "<p:txBody><a:bodyPr/><a:lstStyle/></p:txBody></p:sp>"
)
_TABLE = (
    f"<p:graphicFrame {_NAMESPACES}><p:nvGraphicFramePr><p:cNvPr/><p:cNvGraphicFramePr/><p:nvPr/>"
    '</p:nvGraphicFramePr><p:xfrm/><a:graphic><a:graphicData uri="http://schemas.openxmlformats.org/drawingml/'
    '2006/table"><a:tbl><a:tblPr firstRow="1" bandRow="1"><a:tableStyleId/></a:tblPr><a:tblGrid/></a:tbl>'
    "</a:graphicData></a:graphic></p:graphicFrame>"
)
_ALIGNMENTS = {"left": "l", "center": "ctr", "right": "r"}
PRESENTATION_ORDER = ("sldMasterIdLst", "notesMasterIdLst", "handoutMasterIdLst", "sldIdLst")


@dataclass
class _Draft:
    title: list[Piece]
    level: int = 0
    blocks: list[Line | Grid] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class SlideMaker:
    def __init__(self, parts: Parts, beside: str | None) -> None:
        """`beside` is the slide whose neighbours the new ones will be."""
        self._parts, self._beside, self._slides = parts, beside, slide_parts(parts)
        self._reviser = Reviser(parts, (), track=False)
        size = parts.parse(parts.main or "").find("{*}sldSz")
        self._width, self._height = (
            (9_144_000, 6_858_000) if size is None else map(int, (size.get("cx"), size.get("cy")))
        )
        self._precedent = find_precedent(parts, self._slides, beside, self._height)
        self.notes: list[str] = []

    def made(self, markdown: str, first: int) -> list[str]:
        """The new parts, for the caller to list in the deck. `first` is the first one's number."""
        names: list[str] = []
        for draft in _drafts(markdown):
            layout = self._layout(_purpose(draft, first + len(names)))
            pages = list(self._paged(draft.blocks, layout))
            if len(pages) > 1:
                self.notes.append(
                    f'"{text_in(draft.title)}" did not fit on one slide, and takes {len(pages)}.'
                )
            for number, blocks in enumerate(pages):
                names.append(name := self._slide(layout, draft.title, blocks, first + len(names)))
                if draft.notes and not number:
                    self._add_notes(name, draft.notes)
        return names

    def _layout(self, purpose: Purpose) -> Layout:
        """That of the deck's usual slides if it will do, whatever its kind says that it is for."""
        area, usual = self._width * self._height, self._precedent
        if usual and purpose != "cover":
            (layout := Layout(self._parts, usual.layout)).follow(usual.title, usual.body)
            is_for_text = usual.body is not None and layout.has_room(area)
            if is_for_text or (layout.body is None and (purpose == "title" or usual.has_own_look)):
                return layout
        layout = best_layout(self._parts, self._slides, self._beside, purpose, area)
        if usual and layout.name == usual.layout:
            layout.follow(usual.title, None)
        return layout

    def _precedent_in(self, layout: Layout) -> Precedent | None:
        """The deck's usual slide, if it has that layout."""
        return self._precedent if self._precedent and self._precedent.layout == layout.name else None

    def _xml(self, text: str) -> bytes:
        if "purl.oclc.org" in self._parts.related_namespace:
            for area in ("presentationml", "drawingml", "officeDocument"):
                text = text.replace(_TRANSITIONAL.format(area), _STRICT.format(area))
        return text.encode()

    def _page(self, like: str, root: str, kind: str) -> tuple[str, Node]:
        name = self._parts.free_name(like)
        self._parts.write(name, self._xml(_PAGE.format(root, _NAMESPACES)), _TYPE.format(kind))
        return name, self._parts.parse(name).find("{*}cSld/{*}spTree")

    def _title_box(self, layout: Layout) -> Box:
        own = None if layout.title is None else layout.box(layout.title)
        return own or Box(self._width // 20, self._height // 25, self._width * 9 // 10, self._height // 6)

    def _body_box(self, layout: Layout) -> Box:
        if layout.body is not None and (own := layout.box(layout.body)):
            return own
        title = self._title_box(layout)
        usual = self._precedent_in(layout)
        banners = (box for shape in usual.fixtures if (box := usual.box(shape))) if usual else ()
        edges = [box.top + box.height for box in banners if box.top < title.top + title.height]
        margin = self._height // 30
        lowest = max((edge + margin for edge in edges if edge < self._height * 0.45), default=0)
        top = min(max(title.top + title.height, lowest), self._height // 2)
        return Box(self._width // 20, top, self._width * 9 // 10, self._height * 9 // 10 - top)

    def _height_of(self, block: Line | Grid, layout: Layout, scale: float = 1) -> int:
        """An estimate: only PowerPoint knows where its lines break."""
        width = self._body_box(layout).width
        if isinstance(block, Grid):
            return sum(_row_height(row, block.shares(), width) for row in block.rows) + 8 * _POINT
        size = scale * (18 if layout.body is None else layout.size(layout.body, block.lead.depth))
        return _text_height(block.text, width - _INDENT * (block.lead.depth + 1), size) + int(
            size * _POINT / 4
        )

    def _paged(self, blocks: Sequence[Line | Grid], layout: Layout) -> Iterator[list[Line | Grid]]:
        page: list[Line | Grid] = []
        room = whole = self._body_box(layout).height
        scale = 1 if any(isinstance(block, Grid) for block in blocks) else _SCALES[-1]
        for block in blocks:
            while isinstance(block, Grid) and self._height_of(block, layout) > room and len(block.rows) > 2:
                heights = (
                    _row_height(row, block.shares(), self._body_box(layout).width) for row in block.rows
                )
                count = sum(bottom <= room for bottom in itertools.accumulate(heights))
                if count > 2 or not page:
                    count = min(max(count, 2), len(block.rows) - 1)
                    page.append(block._replace(rows=block.rows[:count]))
                    block = block._replace(rows=[block.rows[0], *block.rows[count:]])  # noqa: PLW2901
                yield page
                page, room = [], whole
            if (height := self._height_of(block, layout, scale)) > room and page:
                yield page
                page, room = [], whole
            page.append(block)
            room -= height
        yield page

    def _slide(self, layout: Layout, title: list[Piece], blocks: list[Line | Grid], number: int) -> str:
        name, tree = self._page("ppt/slides/slide1.xml", "sld", "slide")
        self._parts.link(name, "slideLayout", layout.name)
        if usual := self._precedent_in(layout):
            usual.decorate(name)
        if title:
            box = None if layout.title is not None else self._title_box(layout)
            shape = self._shape(tree, layout.title, box, layout.model(layout.title))
            paragraph = self._write(name, shape[-1], title, *[layout.model_line(layout.title, 0)] * 2)
            for run in paragraph.iterfind("{*}r") if layout.title is None else ():
                _look_of(run).set("sz", "3200")
        groups = [
            list(group)
            for _, group in itertools.groupby(blocks, lambda one: isinstance(one, Line) or id(one))
        ]
        box, holder = self._body_box(layout), layout.body
        for group in groups:
            height = sum(self._height_of(block, layout) for block in group)
            if isinstance(group[0], Grid):
                self._table(name, tree, group[0], box)
            else:
                place = box._replace(height=height + 8 * _POINT) if len(groups) > 1 else box
                is_whole = holder is not None and len(groups) == 1
                shape = self._shape(tree, holder, None if is_whole else place, layout.model(holder))
                self._fill(
                    name, shape[-1], [line for line in group if isinstance(line, Line)], layout, holder, place
                )
                holder, height = None, place.height
            box = box._replace(top=box.top + height)
        self._copy_marginals(tree, layout, number)
        return name

    def _shape(self, tree: Node, holder: Node, box: Box | None, model: Node = None) -> Node:
        """In the placeholder, or else a text box. `model` is another slide's shape in that placeholder."""
        tree.append(shape := etree.fromstring(self._xml(_SHAPE)))
        for path in ("{*}spPr", "{*}txBody/{*}bodyPr", "{*}txBody/{*}lstStyle") if model is not None else ():
            if (own := model.find(path)) is not None and own.find(".//{*}blip") is None:
                (old := shape.find(path)).getparent().replace(old, copy.deepcopy(own))
        etree.strip_elements(shape, "{*}normAutofit", "{*}spAutoFit", "{*}noAutofit", "{*}extLst")
        (about, kind, role), frame, body = shape
        name = "Text" if holder is None else holder[0][0].get("name", "")
        about.attrib.update({"id": _next_id(tree), "name": name})
        if box:
            etree.strip_elements(frame, "{*}xfrm")
            frame.insert(0, place := etree.Element(kin(body[0], "xfrm")))
            _place(place, box, body[0])
        if holder is None or not role_of(holder):
            kind.set("txBox", "1")
            body[0].set("wrap", "square")
            if frame.find("{*}prstGeom") is None and frame.find("{*}custGeom") is None:
                frame.insert(1, etree.Element(kin(body[0], "prstGeom"), prst="rect"))
        else:
            stated = {key: value for key, value in placeholder_of(holder).items() if key != "hasCustomPrompt"}
            add_child(role, "ph", **stated)
        return shape

    def _write(
        self, part: str, body: Node, pieces: list[Piece], model: Node = None, text: Node = None
    ) -> Node:
        """It is laid out as the paragraph `model`, with the letters of the paragraph `text`."""
        paragraph = etree.SubElement(body, kin(body[0], "p"))
        self._reviser.write(part, paragraph, pieces, paragraph if text is None else _plain_run(text))
        for look in paragraph.findall("{*}r/{*}rPr[@sz]") if text is not None else ():
            look.set("sz", str(shown_size(text) or look.get("sz")))
        if model is not None and (settings := model.find("{*}pPr")) is not None:
            paragraph.insert(0, copy.deepcopy(settings))
            etree.strip_elements(paragraph, "{*}buBlip")  # its picture is the other slide's
        return paragraph

    def _fill(self, part: str, body: Node, lines: list[Line], layout: Layout, holder: Node, box: Box) -> None:
        starts: dict[int, int] = {}
        ink = usual.ink() if (usual := self._precedent_in(layout)) else None
        for lead, pieces, _ in lines:
            more = {"bold"} if lead.heading else set()  # a slide has one title, so a heading is a bold line
            looks = [(text, look._replace(styles=look.styles | more)) for text, look in pieces]
            models = layout.model_line(holder, lead.depth), layout.model_text(holder, lead.depth)
            settings = settings_of(paragraph := self._write(part, body, looks, *models))
            for run in paragraph.iterfind("{*}r") if models[1] is None and ink is not None else ():
                _look_of(run).insert(0, copy.deepcopy(ink))
            if lead.depth:
                settings.set("lvl", str(lead.depth))
            is_number = lead.label not in ("", "-")
            starts = {depth: start for depth, start in starts.items() if depth < lead.depth + is_number}
            has_bullet = holder is not None and layout.has_bullet(holder, lead.depth)
            if is_number or (lead.label == "-") != has_bullet:
                hanging = (_INDENT * 3 // 2 if is_number else _INDENT) if lead.label else 0
                settings.attrib.update({"marL": str(_INDENT * lead.depth + hanging), "indent": str(-hanging)})
                etree.strip_elements(settings, *(f"{{*}}{name}" for name in SLIDE_ORDER[-5:]))
                if is_number:  # a list counts on only while its paragraphs name the same start
                    put(settings, SLIDE_ORDER, "buFont", {"typeface": "+mj-lt"})
                    start = str(starts.setdefault(lead.depth, max(lead.number, 1)))
                    put(settings, SLIDE_ORDER, "buAutoNum", {"type": "arabicPeriod", "startAt": start})
                elif lead.label:
                    put(settings, SLIDE_ORDER, "buFont", {"typeface": "Arial"})
                    put(settings, SLIDE_ORDER, "buChar", {"char": "•"})
                else:
                    put(settings, SLIDE_ORDER, "buNone")
        fitting = (
            one for one in _SCALES if sum(self._height_of(line, layout, one) for line in lines) <= box.height
        )
        if (scale := next(fitting, _SCALES[-1])) < 1:
            add_child(body[0], "normAutofit", fontScale=str(int(scale * 100_000)))

    def _table(self, part: str, tree: Node, grid: Grid, box: Box) -> None:
        tree.append(frame := etree.fromstring(self._xml(_TABLE)))
        frame[0][0].attrib.update({"id": _next_id(tree), "name": "Table"})
        table, shares = frame.find(".//{*}tbl"), grid.shares()
        styles = (
            node.text for slide in self._slides for node in self._parts.parse(slide).iter("{*}tableStyleId")
        )
        table[0][0].text = next(styles, _USUAL_TABLE)
        for share in shares:
            add_child(table[1], "gridCol", w=str(int(box.width * share)))
        for cells in grid.rows:
            row = add_child(table, "tr", h=str(_row_height(cells, shares, box.width)))
            for pieces, alignment in zip(cells, grid.alignments, strict=True):
                body = add_child(cell := add_child(row, "tc"), "txBody")
                add_child(body, "bodyPr")
                paragraph = self._write(part, body, pieces)
                paragraph.insert(0, add_child(paragraph, "pPr", algn=_ALIGNMENTS[alignment]))
                for look in (*map(_look_of, paragraph.findall("{*}r")), add_child(paragraph, "endParaRPr")):
                    look.set("sz", str(100 * _CELL_TEXT))
                add_child(cell, "tcPr")
        _place(frame[1], box._replace(height=sum(int(row.get("h")) for row in table[2:])), table)

    def _copy_marginals(self, tree: Node, layout: Layout, number: int) -> None:
        """A footer, date or slide number shows only if the slide has it, so it is taken from a neighbour."""
        parts = self._parts
        alike = (slide for slide in self._slides if layout.name in parts.related(slide, "slideLayout"))
        if not (model := next(alike, self._beside)):
            return
        for shape in parts.parse(model).iter("{*}sp"):
            holder = next((own for own in layout.shapes if role_of(own) == role_of(shape)), None)
            if role_of(shape) in MARGINALS and holder is not None and shape.find("{*}txBody") is not None:
                made = self._shape(tree, holder, None)
                made.replace(made[-1], body := copy.deepcopy(shape.find("{*}txBody")))
                etree.strip_elements(body, "{*}hlinkClick")
                for text in body.iterfind("*/{*}fld[@type='slidenum']/{*}t"):
                    text.text = str(number)

    def _add_notes(self, slide: str, lines: list[str]) -> None:
        parts, master = self._parts, self._notes_master()
        name, tree = self._page("ppt/notesSlides/notesSlide1.xml", "notes", "notesSlide")
        for source, kind, target in (
            (slide, "notesSlide", name),
            (name, "notesMaster", master),
            (name, "slide", slide),
        ):
            parts.link(source, kind, target)
        holders = {role_of(shape): shape for shape in parts.parse(master).iter("{*}sp")}
        if "sldImg" in holders:
            picture = self._shape(tree, holders["sldImg"], None)
            picture.remove(picture[-1])
        if (holder := holders.get("body")) is None:
            add_child((holder := etree.fromstring(self._xml(_SHAPE)))[0][2], "ph", type="body", idx="1")
        body = self._shape(tree, holder, None)[-1]
        for line in lines:
            self._write(name, body, [(line, PLAIN)])

    def _notes_master(self) -> str:
        """A deck has none until it has notes. python-pptx has one to start from."""
        parts, main = self._parts, self._parts.main or ""
        for name in parts.related(main, "notesMaster"):
            return name
        name, theme = map(parts.free_name, ("ppt/notesMasters/notesMaster1.xml", "ppt/theme/theme1.xml"))
        page, colours = (
            files("pptx").joinpath(f"templates/{file}.xml").read_text("utf-8")
            for file in ("notesMaster", "theme")
        )
        parts.write(name, self._xml(page), _TYPE.format("notesMaster"))
        parts.write(theme, self._xml(colours), "application/vnd.openxmlformats-officedocument.theme+xml")
        parts.link(name, "theme", theme)
        root = parts.parse(main)
        etree.strip_elements(root, "{*}notesMasterIdLst")
        listing = insert_in_order(root, etree.Element(kin(root, "notesMasterIdLst")), PRESENTATION_ORDER)
        add_child(listing, "notesMasterId").set(
            f"{{{parts.related_namespace}}}id", parts.link(main, "notesMaster", name)
        )
        return name


def _drafts(markdown: str) -> list[_Draft]:
    """A heading of level 1 or 2 starts a slide, as does the first of any level."""
    drafts: list[_Draft] = []
    for block in outline(markdown):
        if isinstance(block, Line) and block.lead.heading and (block.lead.heading < 3 or not drafts):
            drafts.append(_Draft(block.pieces, block.lead.heading))
            continue
        drafts = drafts or [_Draft([])]
        is_plain = (
            isinstance(block, Line) and block.lead == NO_LEAD and block.pieces and block.pieces[0][1] == PLAIN
        )
        if is_plain and isinstance(block, Line) and block.text.startswith(_SPEAKER):
            drafts[-1].notes.append(block.text.removeprefix(_SPEAKER))
        else:
            drafts[-1].blocks.append(block)
    return drafts


def _purpose(draft: _Draft, number: int) -> Purpose:
    is_brief = len(draft.blocks) < 2 and all(
        isinstance(one, Line) and one.lead == NO_LEAD for one in draft.blocks
    )
    if number == 1 and draft.level == 1 and is_brief:
        return "cover"
    return "text" if draft.blocks else "title"


def _plain_run(model: Node) -> Node:
    """Its main run without a link, and without an emphasis that only a part of the shape's text has."""
    run, others = copy.deepcopy(main_run(model)), list(visible_runs(model.getparent()))
    etree.strip_elements(run, "{*}hlinkClick", "{*}highlight", "{*}blipFill")
    etree.strip_attributes(run, "err")  # a mark of the spelling check
    for look, name in itertools.product(run.iterfind("{*}rPr"), ("b", "i", "u", "baseline")):
        if any(
            attribute(other.find("{*}rPr"), name) != look.get(name)
            for other in others
            if text_of(other).strip()
        ):
            look.attrib.pop(name, None)
    return run


def _next_id(tree: Node) -> str:
    return str(max(int(about.get("id", "0")) for about in tree.iter("{*}cNvPr")) + 1)


def _text_height(text: str, width: float, size: float) -> int:
    letters = max(width / _POINT - 15, size) / (size * 0.5)
    return int(1.2 * size * _POINT * sum(math.ceil(len(line) / letters) or 1 for line in text.split("\n")))


def _row_height(cells: list[list[Piece]], shares: list[float], width: int) -> int:
    pairs = zip(cells, shares, strict=True)
    return max(_text_height(text_in(cell), width * share, _CELL_TEXT) for cell, share in pairs) + 8 * _POINT


def _place(frame: Node, box: Box, drawn: Node) -> None:
    """`drawn` is any element of DrawingML, for its namespace."""
    etree.SubElement(frame, kin(drawn, "off"), x=str(box.left), y=str(box.top))
    etree.SubElement(frame, kin(drawn, "ext"), cx=str(box.width), cy=str(box.height))


def _look_of(run: Node) -> Node:
    if tag_of(run[0]) != "rPr":
        run.insert(0, etree.Element(kin(run, "rPr")))
    return run[0]
