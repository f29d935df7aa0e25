"""A deck's layouts: which one suits a new slide, and what its placeholders inherit."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from obsigen.content.documents.editing.runs import main_run, text_of
from obsigen.content.documents.formats.package import attribute, tag_of
from obsigen.content.documents.formats.parts import Node, Parts
from obsigen.content.documents.jobs import Fault

Purpose = Literal["cover", "title", "text"]
TITLES = ("title", "ctrTitle")
MARGINALS = ("dt", "ftr", "sldNum")
BODIES = ("body", "obj", "subTitle")
_STANDARD = {"cover": ("title",), "title": ("titleOnly",), "text": ("obj", "tx")}
_USUAL_SIZE = 1800
_BULLETS = ("buNone", "buAutoNum", "buChar", "buBlip")


class Box(NamedTuple):
    """In English Metric Units, 12,700 to a point."""

    left: int
    top: int
    width: int
    height: int


def placeholder_of(shape: Node) -> Node:
    return shape.find("*/*/{*}ph")


def role_of(shape: Node) -> str:
    """The type of its placeholder, or "" if it is none."""
    return "" if (holder := placeholder_of(shape)) is None else str(holder.get("type", "obj"))


def shown_size(line: Node) -> int | None:
    """In hundredths of a point, if it sets one. People type huge sizes to fight a shrinking box."""
    if not (size := int(attribute(main_run(line).find("{*}rPr"), "sz") or 0)):
        return None
    scale = attribute(line.getparent().find("{*}bodyPr/{*}normAutofit"), "fontScale")
    return max(size * int(scale) // 10_000_000 * 100 if scale.isdecimal() else size, min(size, _USUAL_SIZE))


class Layout:
    def __init__(self, parts: Parts, name: str) -> None:
        self.name, self.root = name, parts.parse(name)
        self.master_name = parts.related(name, "slideMaster")[0]
        self._master = parts.parse(self.master_name)
        self.shapes = [shape for shape in self.root.iter("{*}sp") if role_of(shape)]
        self.title = next((shape for shape in self.shapes if role_of(shape) in TITLES), None)
        bodies = (shape for shape in self.shapes if role_of(shape) in BODIES)
        self._models: dict[Node, Node] = {}
        self.body = max(bodies, key=self._area, default=None)

    def follow(self, title: Node, body: Node) -> None:
        """Takes a slide's own title and text as the models for new ones."""
        # A slide may have a text box in place of a placeholder, or a placeholder that its layout lacks.
        self.title = self._counterpart(title)
        if body is not None:
            self.body = self._counterpart(body)
        elif self.body is self.title:
            self.body = None
        self._models = {self.title: title} | ({} if body is None else {self.body: body})

    def box_on_slide(self, shape: Node) -> Box | None:
        return _own_box(shape) or (self.box(self._counterpart(shape)) if role_of(shape) else None)

    def _counterpart(self, shape: Node) -> Node:
        """The layout's placeholder for a slide's shape, or else that itself."""
        if role_of(shape) in TITLES:
            return next((own for own in self.shapes if role_of(own) in TITLES), shape)
        index = role_of(shape) and placeholder_of(shape).get("idx")
        return next((own for own in self.shapes if index and placeholder_of(own).get("idx") == index), shape)

    def model(self, shape: Node) -> Node:
        return self._models.get(shape)

    def has_room(self, slide_area: int) -> bool:
        return self.body is not None and self._area(self.body) > slide_area / 5

    def box(self, shape: Node) -> Box | None:
        return next(filter(None, map(_own_box, self._lineage(shape))), None)

    def size(self, shape: Node, depth: int) -> float:
        """Of its text at that level, in points."""
        looks = [level.find("{*}defRPr") for level in self._levels(shape, depth)]
        if (line := self.model_text(shape, depth)) is not None and (size := shown_size(line)):
            return size / 100
        return next((int(look.get("sz")) / 100 for look in looks if look is not None and look.get("sz")), 18)

    def model_line(self, shape: Node, depth: int) -> Node:
        """The model's longest paragraph at that level."""
        lines = self._models[shape].iter("{*}p") if shape in self._models else ()
        alike = (line for line in lines if int(attribute(line.find("{*}pPr"), "lvl") or 0) == depth)
        return max(filter(text_of, alike), key=lambda line: len(text_of(line)), default=None)

    def model_text(self, shape: Node, depth: int) -> Node:
        """A level that the model lacks has the letters of the one above."""
        lines = (self.model_line(shape, level) for level in range(depth, -1, -1))
        return next((line for line in lines if line is not None), None)

    def has_bullet(self, shape: Node, depth: int) -> bool:
        own = [] if (line := self.model_line(shape, depth)) is None else line.findall("{*}pPr")
        signs = (tag_of(node) for level in (*own, *self._levels(shape, depth)) for node in level)
        return next((sign for sign in signs if sign in _BULLETS), "") in _BULLETS[2:]

    def suits(self, purpose: Purpose, slide_area: int) -> tuple[bool, ...]:
        """The more of these hold, first ones first, the better."""
        others = [
            shape
            for shape in self.shapes
            if role_of(shape) not in MARGINALS and shape not in (self.title, self.body)
        ]
        is_cover = self.root.get("type") == "title" or any(
            role_of(shape) == "ctrTitle" for shape in self.shapes
        )
        is_upright = not any(placeholder_of(shape).get("orient") == "vert" for shape in self.shapes)
        above, below = (None if shape is None else self.box(shape) for shape in (self.title, self.body))
        fits = {
            "cover": is_cover and self.body is not None,
            "title": not is_cover and self.body is None,
            "text": not is_cover and self.has_room(slide_area) and self.root.get("type") != "secHead",
        }
        return (
            self.title is not None,
            purpose == "cover" or not (above and below and above.top > below.top),
            is_upright,
            fits[purpose],
            not is_cover or purpose == "cover",
            not others,
        )

    def _area(self, shape: Node) -> int:
        return box.width * box.height if (box := self.box(shape)) else 0

    def _lineage(self, shape: Node) -> list[Node]:
        if not role_of(shape):
            return [shape]
        roles = TITLES if role_of(shape) in TITLES else ("body",)
        models = [self._models[shape]] if shape in self._models else []
        return [*models, shape, *(other for other in self._master.iter("{*}sp") if role_of(other) in roles)]

    def _levels(self, shape: Node, depth: int) -> list[Node]:
        level = f"{{*}}lvl{depth + 1}pPr"
        style = "titleStyle" if role_of(shape) in TITLES else "bodyStyle" if role_of(shape) else "otherStyle"
        own = (
            found for source in self._lineage(shape) for found in source.iterfind(f"*/{{*}}lstStyle/{level}")
        )
        return [*own, *self._master.iterfind(f"{{*}}txStyles/{{*}}{style}/{level}")]


def _own_box(shape: Node) -> Box | None:
    if (frame := shape.find("*/{*}xfrm")) is None or len(frame) < 2:
        return None
    return Box(*(int(frame[at // 2].get(key)) for at, key in enumerate(("x", "y", "cx", "cy"))))


def best_layout(
    parts: Parts, slides: Sequence[str], beside: str | None, purpose: Purpose, area: int
) -> Layout:
    """Among those that suit alike: the neighbour's, then the one that the deck uses most."""
    used = Counter(name for slide in slides for name in parts.related(slide, "slideLayout"))
    own = parts.related(beside, "slideLayout") if beside else []
    masters = parts.related(parts.main or "", "slideMaster")
    every = [Layout(parts, name) for master in masters for name in parts.related(master, "slideLayout")]
    own_masters = [layout.master_name for layout in every if layout.name in own]

    def rank(layout: Layout) -> tuple[int, ...]:
        *fit, is_bare = layout.suits(purpose, area)
        is_standard = layout.root.get("type") in _STANDARD[purpose]
        return (
            *fit,
            layout.master_name in own_masters,
            is_bare,
            layout.name in own,
            used[layout.name],
            is_standard,
        )

    if not every:
        raise Fault("was not changed: it has no slide layout. Ask the user to save it again in PowerPoint.")
    return max(every, key=rank)
