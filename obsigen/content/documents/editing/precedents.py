"""What a deck's own slides show of how a new one should look.

Many decks keep their look on the slides, and not in the layouts: a background, a logo, a title's font.
"""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence

from lxml import etree

from obsigen.content.documents.editing.layouts import BODIES, MARGINALS, TITLES, Box, Layout, role_of
from obsigen.content.documents.editing.runs import text_of
from obsigen.content.documents.formats.package import links_part, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, detach

_SHAPES = ("sp", "pic", "cxnSp", "grpSp", "graphicFrame")
_NEAREST = 30
_TITLE_LETTERS = 80


class Precedent:
    """An ordinary slide near the new one."""

    def __init__(self, parts: Parts, name: str, height: int) -> None:
        self._parts, self.name, self.root = parts, name, parts.parse(name)
        self.layout = next(iter(parts.related(name, "slideLayout")), "")
        shapes = [shape for shape in self.root.find("{*}cSld/{*}spTree") if tag_of(shape) in _SHAPES]
        self._layout = Layout(parts, self.layout) if self.layout in parts else None
        written = [shape for shape in shapes if tag_of(shape) == "sp" and text_of(shape).strip()]
        # Many people type into text boxes, and leave the placeholders unused or put them to other uses.
        texts = {
            one: box
            for one in written
            if (role_of(one) in (*TITLES, *BODIES) or _is_bare(one)) and (box := self.box(one))
        }
        short = [
            one
            for one, box in texts.items()
            if box.top < height / 4 and (role_of(one) in TITLES or len(text_of(one)) < _TITLE_LETTERS)
        ]
        self.title: Node = max(
            short, key=lambda one: (role_of(one) in TITLES, texts[one].height), default=None
        )
        is_alone = (
            sum(role_of(shape) not in MARGINALS for shape in shapes) == 2
        )  # its box may fit a short text
        bodies = [
            one
            for one, box in texts.items()
            if one is not self.title
            and box.top < 0.35 * height
            and (box.height > 0.35 * height or (is_alone and role_of(one) in BODIES[:2]))
        ]
        self.body: Node = bodies[0] if len(bodies) == 1 and texts[bodies[0]].width > 0.6 * height else None
        others = (shape for shape in shapes if not role_of(shape) and shape not in (self.title, self.body))
        self.others = {self._likeness(shape): shape for shape in others}
        """The rest of the shapes, by what they show and where."""
        self.has_more = any(tag_of(shape) != "sp" and role_of(shape) for shape in shapes)
        self.fixtures: list[Node] = []
        """Those that most slides have, such as a logo."""

    @property
    def has_own_look(self) -> bool:
        return bool(self.fixtures) or self.root.find("{*}cSld/{*}bg") is not None

    def ink(self) -> Node:
        """The fill of its text, if it sets one. The master's may not show on this slide's own background."""
        shapes = (*(one for one in self.root.iter("{*}sp") if role_of(one) in BODIES), self.title)
        fills = (fill for one in shapes for fill in one.iterfind("{*}txBody/{*}p/{*}r/{*}rPr/{*}solidFill"))
        return next(fills, None) if self.has_own_look else None

    def box(self, shape: Node) -> Box | None:
        return self._layout.box_on_slide(shape) if self._layout and shape is not None else None

    def is_backing(self, shape: Node) -> bool:
        """Whether it is a panel or a picture behind the title or the text, which may need it to be read."""
        outer, tree = self.box(shape), shape.getparent()
        if (
            tag_of(shape) == "sp"
            and not text_of(shape).strip()
            and tree.index(shape) < tree.index(self.title)
        ):
            return True  # it may be turned, or of any outline
        for text in (self.title, self.body) if outer and not text_of(shape).strip() else ():
            if outer and (inner := self.box(text)) and tree.index(shape) < tree.index(text):
                across, down = (
                    inner.left + inner.width // 2 - outer.left,
                    inner.top + inner.height // 2 - outer.top,
                )
                if 0 < across < outer.width and 0 < down < outer.height:
                    return True
        return False

    def decorate(self, slide: str) -> None:
        """Gives a new, empty slide this one's background and fixtures."""
        root = self._parts.parse(slide)
        root.attrib.update({key: value for key, value in self.root.items() if key == "showMasterSp"})
        for background in self.root.iterfind("{*}cSld/{*}bg"):
            root[0].insert(0, self._copied(background, slide))
        for colours in self.root.iterfind("{*}clrMapOvr"):
            root.replace(root.find("{*}clrMapOvr"), copy.deepcopy(colours))
        (tree := root.find("{*}cSld/{*}spTree")).extend(self._copied(one, slide) for one in self.fixtures)
        numbers = {about.get("id"): str(at) for at, about in enumerate(tree.iter("{*}cNvPr"), 1)}
        for at, about in enumerate(tree.iter("{*}cNvPr"), 1):
            about.set("id", str(at))
        for end in list(tree.iter("{*}stCxn", "{*}endCxn")):
            end.set("id", numbers[end.get("id")]) if end.get("id") in numbers else detach(end)

    def _copied(self, node: Node, slide: str) -> Node:
        links, twin = self._parts.links(self.name), copy.deepcopy(node)
        types = {entry.get("Id"): entry.get("Type") for entry in self._parts.parse(links_part(self.name))}
        for inner, key in self._mentions(twin):
            link = links[old := inner.get(key)]
            inner.set(key, self._parts.link(slide, types[old], link.target, external=link.external))
        return twin

    def _mentions(self, node: Node) -> Iterator[tuple[Node, str]]:
        """The attributes that name another part."""
        namespace, links = f"{{{self._parts.related_namespace}}}", self._parts.links(self.name)
        for inner in node.iter("{*}*"):
            yield from (
                (inner, key) for key, to in inner.items() if key.startswith(namespace) and to in links
            )

    def _likeness(self, shape: Node) -> object:
        links = self._parts.links(self.name)
        targets = tuple(links[inner.get(key)].target for inner, key in self._mentions(shape))
        text = "".join(run.findtext("{*}t", "") for run in shape.iter("{*}r"))
        return tag_of(shape), _place_of(shape), targets, text


def find_precedent(parts: Parts, slides: Sequence[str], beside: str | None, height: int) -> Precedent | None:
    """The nearest of the commonest kind of slide with a title and text. The cover is none."""
    at = slides.index(beside) if beside in slides else 0
    near = sorted(slides[1:], key=lambda name: abs(slides.index(name) - at))[:_NEAREST]
    every = [Precedent(parts, name, height) for name in near if name in parts]
    amounts = Counter(likeness for slide in every for likeness in slide.others)
    usual = {likeness for likeness, count in amounts.items() if count > max(1, len(every) / 2)}
    layouts = Counter(slide.layout for slide in every)

    def rank(slide: Precedent) -> tuple[int, ...]:
        is_plain = not slide.has_more and slide.others.keys() <= usual
        starts_at_top = slide.body is not None and bool(text_of(slide.body.find("{*}txBody/{*}p")))
        is_list = slide.body is not None and sum(map(bool, map(text_of, slide.body.iter("{*}p")))) > 2
        is_wide = bool((box := slide.box(slide.body)) and box.width > 0.85 * height)
        return slide.body is not None, is_wide, is_list, is_plain, layouts[slide.layout], starts_at_top

    titled = (slide for slide in every if slide.title is not None and slide.layout)
    best = max(titled, key=rank, default=None)
    if best:
        kept = (shape for key, shape in best.others.items() if key in usual or best.is_backing(shape))
        best.fixtures = list(filter(_is_ornament, kept))
        if (box := best.box(best.body)) and box.height <= 0.35 * height:
            best.body = copy.deepcopy(best.body)
            for size in best.body.iterfind("{*}spPr/{*}xfrm/{*}ext"):
                size.set("cy", str(height * 9 // 10 - box.top))
    return best


def _place_of(shape: Node) -> tuple[str, ...]:
    frame = next(shape.iter("{*}xfrm"), etree.Element("none"))
    return tuple(value for part in frame for value in part.attrib.values())


def _is_bare(shape: Node) -> bool:
    """A rectangle that only holds text."""
    return not role_of(shape) and not shape.xpath("*[local-name()='style'] | */*[local-name()='solidFill']")


def _is_ornament(shape: Node) -> bool:
    """A chart or a diagram has parts of its own, which two slides can't share."""
    return next(shape.iter("{*}graphicFrame", "{*}custDataLst"), None) is None
