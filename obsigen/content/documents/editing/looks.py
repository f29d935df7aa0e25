"""Makes runs that look like a model, with the emphasis and links that an edit's marks ask for."""

import copy
import re
from collections.abc import Sequence

from lxml import etree

from obsigen.content.documents.editing.markup import Look
from obsigen.content.documents.editing.runs import is_word, set_text
from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, kin

# The schemas fix the order of a run's settings.
_WORD_ORDER = (
    *("rStyle", "rFonts", "b", "bCs", "i", "iCs", "caps", "smallCaps", "strike", "dstrike", "outline"),
    *("shadow", "emboss", "imprint", "noProof", "snapToGrid", "vanish", "webHidden", "color", "spacing"),
    *("w", "kern", "position", "sz", "szCs", "highlight", "u", "effect", "bdr", "shd", "fitText"),
    "vertAlign",
)
_SLIDE_ORDER = (
    *("ln", "noFill", "solidFill", "gradFill", "blipFill", "pattFill", "grpFill", "effectLst", "effectDag"),
    *("highlight", "uLnTx", "uLn", "uFillTx", "uFill", "latin", "ea", "cs", "sym", "hlinkClick"),
)
_FIXED_WIDTH = "Courier New"
_IN_WORD = {
    "bold": ("b", {}),
    "italic": ("i", {}),
    "struck": ("strike", {}),
    "raised": ("vertAlign", {"val": "superscript"}),
    "lowered": ("vertAlign", {"val": "subscript"}),
    "code": ("rFonts", {"ascii": _FIXED_WIDTH, "hAnsi": _FIXED_WIDTH}),
}
_ON_SLIDES = {
    "bold": ("b", "1"),
    "italic": ("i", "1"),
    "struck": ("strike", "sngStrike"),
    "raised": ("baseline", "30000"),
    "lowered": ("baseline", "-25000"),
}
_REVISIONS = ("{*}rPrChange", "{*}ins", "{*}del", "{*}moveFrom", "{*}moveTo")


def put(holder: Node, order: Sequence[str], name: str, details: dict[str, str] | None = None) -> Node:
    """Sets a child at its place in `order`, in place of any that has its name."""
    for old in holder.findall(kin(holder, name)):
        detach(old)
    keys = {kin(holder, key) if is_word(holder) else key: value for key, value in (details or {}).items()}
    earlier = {kin(holder, other) for other in order[: order.index(name)]}
    place = max((at for at, node in enumerate(holder, 1) if node.tag in earlier), default=0)
    holder.insert(place, node := etree.Element(kin(holder, name), keys))
    return node


def new_run(model: Node, text: str) -> Node:
    run = etree.Element(kin(model, "r"))
    for piece in filter(None, re.split("([\t\n])", text)) if is_word(model) else [text]:
        if piece in ("\t", "\n") and is_word(model):
            add_child(run, "tab" if piece == "\t" else "br")
        else:
            set_text(add_child(run, "t"), piece)
    return run


def dress(run: Node, model: Node, look: Look, without: frozenset[str] = frozenset()) -> None:
    """Gives it the settings of a run, or of an empty paragraph, and then `look`."""
    etree.strip_elements(run, "{*}rPr")
    paths = ("{*}pPr/{*}rPr", "{*}endParaRPr") if tag_of(model) == "p" else ("{*}rPr",)
    found = next((found for path in paths if (found := model.find(path)) is not None), None)
    settings = etree.Element(run.tag) if found is None else copy.deepcopy(found)
    settings.tag = kin(run, "rPr")
    etree.strip_elements(settings, *_REVISIONS, "{*}vanish")
    run.insert(0, settings)
    if is_word(run):
        _style_in_word(settings, look, without - look.styles)
    else:
        _style_on_slides(settings, look, without - look.styles)
    if not (len(settings) or settings.attrib or look.link):
        detach(settings)


def linked(run: Node, address: str, parts: Parts, part: str) -> Node:
    """What to put in the paragraph so that the run leads there."""
    target = {f"{{{parts.related_namespace}}}id": parts.link(part, "hyperlink", address, external=True)}
    if not is_word(run):
        put(run[0], _SLIDE_ORDER, "hlinkClick", target)
        return run
    put(run[0], _WORD_ORDER, "color", {"val": "0563C1"})
    put(run[0], _WORD_ORDER, "u", {"val": "single"})
    return etree.Element(kin(run, "hyperlink"), target)


def _style_in_word(settings: Node, look: Look, without: frozenset[str]) -> None:
    for style in without:  # switched off, since a named style may be what turns it on
        name = _IN_WORD[style][0]
        if name in ("strike", "vertAlign"):
            etree.strip_elements(settings, "{*}dstrike" if name == "strike" else "{*}position")
            put(settings, _WORD_ORDER, name, {"val": "0" if name == "strike" else "baseline"})
        elif name in ("b", "i"):
            put(settings, _WORD_ORDER, name, {"val": "0"})
    for style in sorted(look.styles):
        put(settings, _WORD_ORDER, *_IN_WORD[style])


def _style_on_slides(settings: Node, look: Look, without: frozenset[str]) -> None:
    for style in without & _ON_SLIDES.keys():
        if (name := _ON_SLIDES[style][0]) in ("b", "i"):  # the layout may be what turns it on
            settings.set(name, "0")
        else:
            settings.attrib.pop(name, None)
    for style in sorted(look.styles):
        if style == "code":
            put(settings, _SLIDE_ORDER, "latin", {"typeface": _FIXED_WIDTH})
        else:
            settings.set(*_ON_SLIDES[style])
