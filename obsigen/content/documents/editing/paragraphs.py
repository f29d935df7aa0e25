"""Makes a paragraph a heading, a list item or body text, in the styles that the file already uses."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from lxml import etree

from obsigen.content.documents.editing.imitating import (
    is_all_bold,
    is_bold_line,
    is_heading_by_hand,
    look_of,
    opening_of,
    size_of,
    take_after,
)
from obsigen.content.documents.editing.looks import dress, put
from obsigen.content.documents.editing.markup import NO_LEAD, Lead, Look
from obsigen.content.documents.editing.revisions import Reviser, layout, set_layout, settings_of
from obsigen.content.documents.editing.runs import is_word, text_of, visible_runs
from obsigen.content.documents.formats.package import TRUE, attribute, is_on, tag_of, value_at
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, kin

_ORDER = ("pStyle", "keepNext", "keepLines", "pageBreakBefore", "framePr", "widowControl", "numPr")
SLIDE_ORDER = (
    *("lnSpc", "spcBef", "spcAft", "buClrTx", "buClr", "buSzTx", "buSzPct", "buSzPts", "buFontTx", "buFont"),
    *("buNone", "buAutoNum", "buChar", "buBlip"),
)
_BULLETS = SLIDE_ORDER[-4:]
_HEADING_SIZES = (32, 28, 26, 24, 22, 22)  # in half points
_SLIDE_INDENT = 342_900
_LONGEST_HEADING = 120


class Styler:
    def __init__(self, reviser: Reviser, leads: dict[Node, Lead]) -> None:
        self._reviser, self._parts = reviser, reviser.parts
        self.leads = leads
        """Of the paragraphs that have one. Those that are restyled here get the one that was asked for."""

    def restyle(
        self, paragraph: Node, lead: Lead, *, is_new: bool, like: Node = None, is_twin: bool = False
    ) -> Node:
        """In Word, `like` is the paragraph to take after, if the caller knows one. Gives the one taken."""
        if is_word(paragraph):
            like = self._model(paragraph, lead) if like is None else like
            like = self._in_word(paragraph, lead, like, is_new=is_new, is_twin=is_twin)
        else:
            self._on_slide(paragraph, settings_of(paragraph), lead)
        self.leads[paragraph] = lead
        return like

    def _in_word(self, paragraph: Node, lead: Lead, like: Node, *, is_new: bool, is_twin: bool) -> Node:
        before, settings = layout(paragraph), settings_of(paragraph)
        model = like if like is not None else None if lead.heading else self._body_text(paragraph)
        set_layout(settings, [] if model is None else layout(model))
        if like is None and lead.heading:
            put(settings, _ORDER, "pStyle", {"val": self._heading_style(paragraph, lead.heading)})
        elif like is None and lead.label:
            etree.strip_elements(settings, "{*}ind")
            family = "list bullet" if lead.label == "-" else "list number"
            names = (f"{family} {lead.depth + 1}" if lead.depth else family, "list paragraph")
            if style := style_named(self._parts, *names):
                put(settings, _ORDER, "pStyle", {"val": style})
            key = self._list_above(paragraph, lead) or self._list_for(paragraph, lead)
            numbering = put(settings, _ORDER, "numPr")
            for name, value in (("ilvl", str(lead.depth)), ("numId", key)):
                add_setting(numbering, name, val=value)
        if lead == NO_LEAD and self.leads.get(model, NO_LEAD).label:  # it goes on from a numbered clause
            if (own := settings.find("{*}numPr")) is not None:
                detach(own)
            else:
                add_setting(put(settings, _ORDER, "numPr"), "numId", val="0")
        self._reviser.note_old_layout(settings, before)
        if is_new:
            is_heading = bool(lead.heading) and model is not None and not is_clause(model)
            is_heading |= is_twin and is_all_bold(model)
            take_after(paragraph, model, self._reviser.looks, is_heading=is_heading)
        return model

    def _model(self, paragraph: Node, lead: Lead) -> Node:
        """A paragraph that is already what `lead` asks for. For a number, one of the list to go on with."""
        if lead == NO_LEAD:
            return None

        def is_alike(other: Lead) -> bool:
            if lead.heading:
                return other.heading == lead.heading and (not lead.label or other.shape == lead.shape)
            return not other.heading and other.shape == lead.shape and other.depth == lead.depth

        if lead.heading and (found := self._nearest(paragraph, is_alike)) is None:
            return self.heading_by_hand(paragraph)
        if lead.heading:
            return found
        if lead.shape not in (r"[0-9]+\.", r"[0-9]+\)"):
            return self._nearest(paragraph, is_alike)
        for neighbours in (paragraph.itersiblings("{*}p", preceding=True), paragraph.itersiblings("{*}p")):
            for other in itertools.takewhile(lambda other: self.leads.get(other, NO_LEAD).label, neighbours):
                if is_alike(self.leads[other]):
                    return other
                if self.leads[other].depth < lead.depth:  # under another item, the count starts anew
                    break
        return self._nearest(paragraph, lambda other: is_alike(other) and other.number == lead.number - 1)

    def heading_by_hand(self, paragraph: Node) -> Node:
        """Many people make a heading by setting a short line bold or large. The commonest look counts."""
        found = [one for one in _around(paragraph) if self.leads.get(one, NO_LEAD) == NO_LEAD]
        body = self._body_text(paragraph)
        looks = {
            one: look_of(one) for one in found if is_heading_by_hand(one, body) and not _is_set_apart(one)
        }
        usual, count = next(iter(Counter(looks.values()).most_common()), (None, 0))
        return next(one for one, look in looks.items() if look == usual) if count > 1 else None

    def looks_like_heading(self, paragraph: Node, like: Node = None) -> bool:
        """Bold or large. With `like`, it must be as bold and as large as that one."""
        if like is None:
            return is_heading_by_hand(paragraph, self._body_text(paragraph))
        return (
            bool(text_of(paragraph).strip())
            and size_of(paragraph) >= size_of(like)
            and is_all_bold(paragraph) >= is_all_bold(like)
        )

    def twin(self, above: Node, text: str, earlier: Node = None) -> Node:
        """The nearest plain paragraph of the series that `text` goes on with.

        `earlier` is the twin of the paragraph above, if a whole block is being repeated.
        """
        wanted = opening_of(text)
        near = itertools.islice(itertools.chain([above], _around(above)), 200 if wanted else 0)
        following = earlier.itersiblings("{*}p") if earlier is not None else ()
        parallel = itertools.islice((one for one in following if text_of(one).strip()), 1)
        found = itertools.chain(
            (one for one in near if tag_of(one) == "p" and opening_of(text_of(one)) == wanted),
            (one for one in parallel if text.endswith(":") and is_bold_line(one)),
        )
        return next((one for one in found if self.leads.get(one, NO_LEAD) == NO_LEAD), None)

    def _nearest(self, paragraph: Node, fits: Callable[[Lead], bool]) -> Node:
        return next((other for other in _around(paragraph) if fits(self.leads.get(other, NO_LEAD))), None)

    def _body_text(self, paragraph: Node) -> Node:
        """The nearest paragraph of the kind that holds most of the text here."""
        plain = [
            (other, b"".join(look_of(other)), len(text_of(other)))
            for other in itertools.islice(_around(paragraph), 200)
            if self.leads.get(other, NO_LEAD) == NO_LEAD and not _is_set_apart(other)
        ]
        amounts = Counter[bytes]()
        for _, kind, length in plain:
            amounts[kind] += length
        usual = max(amounts, key=amounts.__getitem__, default=None)
        return next((other for other, kind, length in plain if kind == usual and length), None)

    def _heading_style(self, paragraph: Node, level: int) -> str:
        """Word stores only the styles that have been used."""
        styles = word_part(self._parts, paragraph, "styles")
        known = {attribute(style, "styleId"): style for style in styles.findall("{*}style")}
        for key, style in known.items():
            if value_at(style, "name").lower() == f"heading {level}":
                return key
        key = next(key for extra in range(99) if (key := f"Heading{level}{'x' * extra}") not in known)
        add_setting(
            style := add_setting(styles, "style", type="paragraph", styleId=key),
            "name",
            val=f"heading {level}",
        )
        for usual, other in known.items():
            if attribute(other, "type") == "paragraph" and attribute(other, "default") in TRUE:
                add_setting(style, "basedOn", val=usual)
                add_setting(style, "next", val=usual)
                break
        add_setting(style, "qFormat")
        add_setting(settings := add_setting(style, "pPr"), "keepNext")
        add_setting(settings, "spacing", before="240", after="80")
        add_setting(settings, "outlineLvl", val=str(level - 1))
        add_setting(look := add_setting(style, "rPr"), "b")
        add_setting(look, "sz", val=str(_HEADING_SIZES[level - 1]))
        for twin in self._parts.related(self._parts.main or "", "stylesWithEffects"):  # Word 2010's copy
            self._parts.parse(twin).append(copy.deepcopy(style))
        return key

    def _list_above(self, paragraph: Node, lead: Lead) -> str:
        """The id of the list of the item above, if that list has a level for an item like this under it."""
        above = next(paragraph.itersiblings("{*}p", preceding=True), None)
        if (
            not lead.depth
            or self.leads.get(above, NO_LEAD).heading
            or not (key := value_at(above, "pPr/numPr/numId"))
        ):
            return ""
        numbering = word_part(self._parts, paragraph, "numbering")
        used = [
            value_at(one, "abstractNumId")
            for one in numbering.findall("{*}num")
            if attribute(one, "numId") == key
        ]
        forms = [
            value_at(level, "numFmt")
            for level in numbering.iterfind("{*}abstractNum/{*}lvl")
            if attribute(level.getparent(), "abstractNumId") in used
            and attribute(level, "ilvl") == str(lead.depth)
        ]
        return key if forms and forms[0] != "none" and (forms[0] == "bullet") == (lead.label == "-") else ""

    def _list_for(self, paragraph: Node, lead: Lead) -> str:
        """Defines a new list, and gives its id."""
        numbering = word_part(self._parts, paragraph, "numbering")
        definition_id = _free_id(numbering, "abstractNum")
        definition = add_setting(numbering, "abstractNum", abstractNumId=definition_id)
        for depth in range(lead.depth + 1):
            add_setting(
                level := add_setting(definition, "lvl", ilvl=str(depth)), "start", val=str(lead.number or 1)
            )
            add_setting(level, "numFmt", val="bullet" if lead.label == "-" else "decimal")
            add_setting(level, "lvlText", val="•" if lead.label == "-" else f"%{depth + 1}{lead.label[-1]}")
            add_setting(add_setting(level, "pPr"), "ind", left=str(720 + 360 * depth), hanging="360")
        list_id = _free_id(numbering, "num")
        add_setting(add_setting(numbering, "num", numId=list_id), "abstractNumId", val=definition_id)
        order = ("numPicBullet", "abstractNum", "num")
        numbering[:] = sorted(numbering, key=lambda node: (*order, tag_of(node)).index(tag_of(node)))
        return list_id

    def _on_slide(self, paragraph: Node, settings: Node, lead: Lead) -> None:
        """A slide has one title, so a heading within its text is a bold line with no bullet."""
        if lead.heading and is_in_title(paragraph):
            return
        own = [node for node in settings if tag_of(node) in _BULLETS]
        is_same_level = int(settings.get("lvl", "0")) == lead.depth
        if lead.label == "-" and is_same_level and any(tag_of(node) in _BULLETS[2:] for node in own):
            return
        for node in own:
            detach(node)
        settings.set("lvl", str(lead.depth))
        hanging = _SLIDE_INDENT if lead.label else 0
        settings.attrib.update({"marL": str(_SLIDE_INDENT * lead.depth + hanging), "indent": str(-hanging)})
        if lead.heading or not lead.label:
            put(settings, SLIDE_ORDER, "buNone")
        elif lead.label == "-":
            put(settings, SLIDE_ORDER, "buChar", {"char": "•"})
        else:  # a list counts on only while its paragraphs name the same start
            above = paragraph.itersiblings("{*}p", preceding=True)
            previous = next(
                (other for other in above if self.leads.get(other, NO_LEAD).depth <= lead.depth), None
            )
            counted = None if previous is None else previous.find("{*}pPr/{*}buAutoNum")
            start = {"type": "arabicPeriod", "startAt": str(lead.number or 1)}
            goes_on = counted is not None and self.leads.get(previous, NO_LEAD).depth == lead.depth
            put(settings, SLIDE_ORDER, "buAutoNum", dict(counted.attrib) if goes_on else start)  # type: ignore[union-attr]
        for run in visible_runs(paragraph) if lead.heading else ():
            dress(run, copy.deepcopy(run), Look(frozenset({"bold"})))


def word_part(parts: Parts, like: Node, kind: str) -> Node:
    """The root of the styles, the numbering or the comments, which is added if the file lacks it."""
    main = parts.main or ""
    if not parts.related(main, kind):
        name, namespace = parts.free_name(f"word/{kind}.xml"), etree.QName(like).namespace
        media_type = f"application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}+xml"
        parts.write(name, f'<w:{kind} xmlns:w="{namespace}"/>'.encode(), media_type)
        parts.link(main, kind, name)
    return parts.parse(parts.related(main, kind)[0])


def style_named(parts: Parts, *names: str) -> str | None:
    """The id of the first of these that the file has. Its id is translated with Word; its name is not."""
    styles = (style for part in parts.related(parts.main or "", "styles") for style in parts.parse(part))
    keys = {value_at(style, "name").lower(): attribute(style, "styleId") for style in styles}
    return next((keys[name] for name in names if name in keys), None)


def is_running_text(paragraph: Node) -> bool:
    """Whether what follows should look like it, unlike a title or a line that only looks like a heading."""
    if _is_set_apart(paragraph):
        return False
    neighbours = (node for node in (paragraph.getprevious(), paragraph.getnext()) if node is not None)
    is_in_list = any(text_of(other).strip() and look_of(other) == look_of(paragraph) for other in neighbours)
    is_sentence = text_of(paragraph).rstrip().endswith((*".,;!?",))
    return (
        tag_of(paragraph.getparent()) != "body" or is_sentence or (is_in_list and not is_bold_line(paragraph))
    )


def is_clause(paragraph: Node) -> bool:
    """Contracts often have their whole text in a heading's style, for the sake of its numbers."""
    return len(text_of(paragraph)) > _LONGEST_HEADING


def _is_set_apart(paragraph: Node) -> bool:
    return value_at(paragraph, "pPr/pStyle").startswith(("Tit", "Subtit", "TOC", "Caption")) or any(
        tag_of(node) in ("framePr", "pageBreakBefore") and is_on(node)
        for node in paragraph.iterfind("{*}pPr/*")
    )


def is_in_title(paragraph: Node) -> bool:
    """Of a slide."""
    holders = (shape.find("*/*/{*}ph") for shape in paragraph.iterancestors("{*}sp"))
    return any(holder is not None and holder.get("type") in ("title", "ctrTitle") for holder in holders)


def _around(paragraph: Node) -> Iterator[Node]:
    """Those before it, nearest first, and then those after it."""
    return itertools.chain(paragraph.itersiblings("{*}p", preceding=True), paragraph.itersiblings("{*}p"))


def _free_id(numbering: Node, name: str) -> str:
    taken = (int(attribute(node, f"{name}Id")) for node in numbering.findall(f"{{*}}{name}"))
    return str(max(taken, default=0) + 1)


def add_setting(parent: Node, tag: str, **details: str) -> Node:
    """Word's attributes have the namespace too."""
    return add_child(parent, tag, **{kin(parent, key): value for key, value in details.items()})
