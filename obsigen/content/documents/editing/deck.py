"""Adds and deletes a deck's slides, and keeps all that lists them in step: sections, shows and links."""

import itertools
from collections.abc import Iterator

from lxml import etree

from obsigen.content.documents.comparing.inventory import reachable
from obsigen.content.documents.editing.charts import set_chart_rows
from obsigen.content.documents.editing.new_slides import PRESENTATION_ORDER, SlideMaker
from obsigen.content.documents.formats.package import attribute, outermost
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, insert_in_order, kin
from obsigen.content.documents.jobs import ChartRows, Fault, NewSlides, SlideDeletion, SlideEdit
from obsigen.content.documents.reading.slides import slide_parts
from obsigen.core.base.visible import count_text

_IDS = range(256, 2**31)
_REFERENCES = ("hlinkClick", "hlinkHover", "hlinkMouseOver", "sld")


class Deck:
    def __init__(self, parts: Parts) -> None:
        self.notes: list[str] = []
        self._parts, self._main = parts, parts.main or ""
        self._root = parts.parse(self._main)

    def apply(self, edit: SlideEdit) -> int:
        """Gives the number of replacements, as `Text.apply` does."""
        match edit:
            case NewSlides():
                self._add(edit.after, edit.markdown)
            case SlideDeletion():
                self._delete(edit.slide)
            case ChartRows():
                self.notes += set_chart_rows(self._parts, self._chart(edit), edit.rows)
        return 0

    def _slide(self, number: int, argument: str) -> str:
        slides = slide_parts(self._parts)
        if not 1 <= number <= len(slides):
            raise Fault(
                f"was not changed: `{argument}` is {number}, and it has {count_text(len(slides), 'slide')}. "
                "Each edit counts them as the one before left them."
            )
        return slides[number - 1]

    def _add(self, after: int, markdown: str) -> None:
        parts = self._parts
        beside = self._slide(after, "after_slide") if after else next(iter(slide_parts(parts)), None)
        names = (maker := SlideMaker(parts, beside)).made(markdown, after + 1)
        if (listing := self._root.find("{*}sldIdLst")) is None:
            listing = insert_in_order(
                self._root, etree.Element(kin(self._root, "sldIdLst")), PRESENTATION_ORDER
            )
        taken = {int(entry.get("id")) for entry in listing}
        free = (
            key
            for key in itertools.chain(range(max(taken, default=_IDS[0]), _IDS.stop), _IDS)
            if key not in taken
        )
        for at, (name, key) in enumerate(zip(names, map(str, free), strict=False), after):
            listing.insert(at, entry := add_child(listing, "sldId", id=key))
            entry.set(f"{{{parts.related_namespace}}}id", parts.link(self._main, "slide", name))
            if at:
                for above in self._in_sections(listing[at - 1].get("id")):
                    above.addnext(etree.Element(above.tag, id=key))
            elif (first := self._root.find(".//{*}section/{*}sldIdLst")) is not None:
                first.insert(0, add_child(first, "sldId", id=key))
        self._move_shown_range(after + 1, len(names))
        self.notes += maker.notes

    def _delete(self, number: int) -> None:
        parts, name = self._parts, self._slide(number, "delete_slide")
        entry, before = self._root.find("{*}sldIdLst")[number - 1], self._reachable()
        for at, slide in enumerate(slide_parts(parts), 1):
            zooms = parts.parse(slide).iter("{*}sldZmObj") if slide != name and slide in parts else ()
            if any(zoom.get("sldId") == entry.get("id") for zoom in zooms):
                raise Fault(
                    f"was not changed: slide {at} zooms to slide {number}. Ask the user to remove that first."
                )
        for node in (entry, *self._in_sections(entry.get("id"))):
            detach(node)
        dropped = {source: self._unlink(source, name) for source in before - {name}}
        for part in before - self._reachable():
            parts.remove(part)
        self._move_shown_range(number, -1)
        if linking := [at for at, slide in enumerate(slide_parts(parts), 1) if dropped.get(slide)]:
            self.notes.append(
                f"Links to the deleted slide are gone from slide {', '.join(map(str, linking))}."
            )

    def _unlink(self, source: str, slide: str) -> bool:
        """Takes out the links and the places in custom shows that lead to it. Says if there were any."""
        keys = [key for key, link in self._parts.links(source).items() if link.target == slide]
        for key in keys:
            for node in list(self._parts.parse(source).iter(*(f"{{*}}{name}" for name in _REFERENCES))):
                if attribute(node, "id") == key:
                    detach(node)
            self._parts.unlink(source, key)
        return bool(keys)

    def _reachable(self) -> set[str]:
        return {link.target for link in reachable(self._parts)}

    def _in_sections(self, key: str) -> list[Node]:
        return [node for node in self._root.iterfind(".//{*}section/*/{*}sldId") if node.get("id") == key]

    def _move_shown_range(self, number: int, count: int) -> None:
        """A show may be set to run from one number to another."""
        last = max(len(slide_parts(self._parts)), 1)
        for settings in map(self._parts.parse, self._parts.related(self._main, "presProps")):
            for shown in settings.iter("{*}sldRg"):
                start, end = int(shown.get("st")), int(shown.get("end"))
                start = min(start + count if start > number - (count > 0) else start, last)
                end = min(end + count if end >= number else end, last)
                shown.attrib.update({"st": str(start), "end": str(max(start, end))})

    def _chart(self, edit: ChartRows) -> str:
        charts = list(self._charts(self._slide(edit.slide, "slide")))
        if not charts:
            having = (at for at, slide in enumerate(slide_parts(self._parts), 1) if any(self._charts(slide)))
            where = ", ".join(map(str, having)) or "none"
            raise Fault(f"was not changed: `slide` {edit.slide} has no chart. Slides that have one: {where}.")
        if (edit.chart is None and len(charts) > 1) or not 1 <= (edit.chart or 1) <= len(charts):
            raise Fault(
                f"was not changed: slide {edit.slide} has {count_text(len(charts), 'chart')}. Say which, in "
                'the order of read_file, as in "chart": 1.'
            )
        return charts[(edit.chart or 1) - 1]

    def _charts(self, slide: str) -> Iterator[str]:
        links = self._parts.links(slide)
        for node in outermost(self._parts.parse(slide), "chart") if slide in self._parts else ():
            if (link := links.get(attribute(node, "id"))) and link.target in self._parts:
                yield link.target
