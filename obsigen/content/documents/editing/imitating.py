"""Gives a new Word paragraph's text the look of another's: its font, its lead-in and its number."""

import copy
import itertools
import re
from collections.abc import Mapping

from lxml import etree

from obsigen.content.documents.editing.looks import dress
from obsigen.content.documents.editing.markup import PLAIN, Look
from obsigen.content.documents.editing.revisions import layout, settings_of
from obsigen.content.documents.editing.runs import main_run, set_text, text_of, visible_runs
from obsigen.content.documents.formats.package import attribute, is_on, tag_of
from obsigen.content.documents.formats.parts import Node, kin

_EMPHASIS = ("b", "i", "u", "highlight")
_OF_THE_MARK = ("rFonts", "b", "i", "color", "sz", "szCs")
_LEAD_IN = re.compile(r"([^.:]{2,60})([.:])(?=\s+\S)")
_OPENING = re.compile(r"\(?\d{1,3} ?[-.)](?!\d)|[^.:\d]{2,60}:(?!//)|[^.\d]{4,60}\d+$")
_LONGEST_LINE = 80
_USUAL_SIZE, _LARGER = 24, 4
_NEIGHBOURS = 100


def take_after(paragraph: Node, model: Node, looks: Mapping[Node, Look], *, is_heading: bool) -> None:
    """`looks` has the emphasis that each of its runs was typed with."""
    runs = [run for run in visible_runs(paragraph) if (look := looks.get(run)) and not look.link]
    if model is None:
        usual = etree.Element(kin(paragraph, "r"))
    else:
        usual = main_run(model) if is_heading else _usual_run(model)
        _copy_mark(paragraph, model)
    for run in runs:
        dress(run, usual, looks[run])
    if model is not None and runs and all(looks[run] == PLAIN for run in runs):
        _copy_lead_in(runs[0], model, usual)


def opening_of(text: str) -> str:
    """What the lines of one series have in common: "Platform:", the form of "3-", or "Week 0"."""
    found = _OPENING.match(" ".join(text.casefold().split()))
    return re.sub(r"\d+", "0", found[0]) if found else ""


def is_all_bold(paragraph: Node) -> bool:
    return all("b" in _emphasis(run) for run in visible_runs(paragraph) if text_of(run).strip())


def is_bold_line(paragraph: Node) -> bool:
    return 0 < len(text_of(paragraph).strip()) < _LONGEST_LINE and is_all_bold(paragraph)


def size_of(paragraph: Node) -> float:
    """In half points, or 0 if its style decides."""
    size = attribute(main_run(paragraph).find("{*}rPr/{*}sz"), "val")
    return float(size) if size.replace(".", "", 1).isdecimal() else 0


def is_heading_by_hand(paragraph: Node, body: Node) -> bool:
    """A short line that is bold, or clearly larger than the `body` text."""
    is_short = 0 < len(text_of(paragraph).strip()) < _LONGEST_LINE
    usual = _USUAL_SIZE if body is None else size_of(body) or _USUAL_SIZE
    return is_short and (is_all_bold(paragraph) or size_of(paragraph) >= usual + _LARGER)


def look_of(paragraph: Node) -> tuple[bytes, ...]:
    return tuple(map(etree.tostring, (*layout(paragraph), *main_run(paragraph).iterfind("{*}rPr/{*}sz"))))


def _emphasis(run: Node) -> set[str]:
    settings = (node for node in run.iterfind("{*}rPr/*") if tag_of(node) in _EMPHASIS)
    return {tag_of(node) for node in settings if is_on(node) and "none" not in node.attrib.values()}


def _usual_run(model: Node) -> Node:
    """Its main run, less any emphasis that most text of its kind lacks."""
    run, kind = copy.deepcopy(main_run(model)), look_of(model)
    near = (itertools.islice(model.itersiblings("{*}p", preceding=way), _NEIGHBOURS) for way in (True, False))
    alike = [model, *(other for other in itertools.chain(*near) if look_of(other) == kind)]
    texts = [(len(text_of(one)), _emphasis(one)) for other in alike for one in visible_runs(other)]
    for name in _emphasis(run):
        if sum(length if name in emphasis else -length for length, emphasis in texts) < 0:
            etree.strip_elements(run, f"{{*}}{name}", f"{{*}}{name}Cs")
    return run


def _copy_mark(paragraph: Node, model: Node) -> None:
    """An automatic number looks as the paragraph's end mark does."""
    taken = [node for node in model.iterfind("{*}pPr/{*}rPr/*") if tag_of(node) in _OF_THE_MARK]
    if not taken or paragraph.find("{*}pPr/{*}numPr") is None:
        return
    settings = settings_of(paragraph)
    if (mark := settings.find("{*}rPr")) is None:
        place = sum(tag_of(node) not in ("sectPr", "pPrChange") for node in settings)
        settings.insert(place, mark := etree.Element(kin(paragraph, "rPr")))
    mark[:] = [*mark.findall("{*}ins"), *map(copy.deepcopy, taken)]


def _copy_lead_in(run: Node, model: Node, usual: Node) -> None:
    """The first words of a clause or an item are often set off, as in "Exclusions." or "Target:"."""
    own, theirs = (_LEAD_IN.match(text_of(node)) for node in (run, model))
    runs = [one for one in visible_runs(model) if text_of(one)]
    if not (own and theirs and own[2] == theirs[2] and len(run.findall("{*}t")) == 1):
        return
    emphasis = _emphasis(runs[0])
    set_off = "".join(
        map(text_of, itertools.takewhile(lambda one: _emphasis(one) == emphasis, runs))
    ).rstrip()
    if emphasis - _emphasis(usual) and set_off in (theirs[0], theirs[1]):
        words, rest = own[set_off != theirs[0]], run.find("{*}t")
        run.addprevious(lead_in := copy.deepcopy(run))
        set_text(lead_in.find("{*}t"), words)
        set_text(rest, rest.text[len(words) :])
        dress(lead_in, runs[0], PLAIN)
