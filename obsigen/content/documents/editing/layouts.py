"""A deck's layouts: which one suits a new slide, and what its placeholders inherit."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, Parts
from obsigen.content.documents.jobs import Fault

Purpose = Literal["cover", "title", "text"]
TITLES = ("title", "ctrTitle")
MARGINALS = ("dt", "ftr", "sldNum")
_BODIES = ("body", "obj", "subTitle")
_STANDARD = {"cover": ("title",), "title": ("titleOnly",), "text": ("obj", "tx")}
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


class Layout:
    def __init__(self, parts: Parts, name: str) -> None:
        self.name, self.root = name, parts.parse(name)
        self.master_name = parts.related(name, "slideMaster")[0]
        self._master = parts.parse(self.master_name)
        self.shapes = [shape for shape in self.root.iter("{*}sp") if role_of(shape)]
        self.title = next((shape for shape in self.shapes if role_of(shape) in TITLES), None)
        bodies = (shape for shape in self.shapes if role_of(shape) in _BODIES)
        self.body = max(bodies, key=self._area, default=None)

    def box(self, shape: Node) -> Box | None:
        for source in self._lineage(shape):
            if (frame := source.find("{*}spPr/{*}xfrm")) is not None and len(frame) > 1:
                return Box(*(int(frame[at // 2].get(key)) for at, key in enumerate(("x", "y", "cx", "cy"))))
        return None

    def size(self, shape: Node, depth: int) -> float:
        """Of its text at that level, in points."""
        looks = (level.find("{*}defRPr") for level in self._levels(shape, depth))
        return next((int(look.get("sz")) / 100 for look in looks if look is not None and look.get("sz")), 18)

    def has_bullet(self, shape: Node, depth: int) -> bool:
        signs = (tag_of(node) for level in self._levels(shape, depth) for node in level)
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
        has_room = self.body is not None and self._area(self.body) > slide_area / 5
        fits = {
            "cover": is_cover and self.body is not None,
            "title": not is_cover and self.body is None,
            "text": not is_cover and has_room and self.root.get("type") != "secHead",
        }
        return (
            self.title is not None,
            is_upright,
            fits[purpose],
            not is_cover or purpose == "cover",
            not others,
        )

    def _area(self, shape: Node) -> int:
        return box.width * box.height if (box := self.box(shape)) else 0

    def _lineage(self, shape: Node) -> list[Node]:
        roles = TITLES if role_of(shape) in TITLES else ("body",)
        return [shape, *(other for other in self._master.iter("{*}sp") if role_of(other) in roles)]

    def _levels(self, shape: Node, depth: int) -> list[Node]:
        level = f"{{*}}lvl{depth + 1}pPr"
        style = "titleStyle" if role_of(shape) in TITLES else "bodyStyle"
        own = (
            found for source in self._lineage(shape) for found in source.iterfind(f"*/{{*}}lstStyle/{level}")
        )
        return [*own, *self._master.iterfind(f"{{*}}txStyles/{{*}}{style}/{level}")]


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
