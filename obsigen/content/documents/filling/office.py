"""Fills a Word file or a deck: its marks, and in Word its merge fields, controls and older form fields."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

from lxml import etree

from obsigen.content.documents.editing.looks import dress, new_run
from obsigen.content.documents.editing.markup import PLAIN
from obsigen.content.documents.editing.places import TextPlace, rename_in_chart_data, text_places
from obsigen.content.documents.editing.revisions import Reviser
from obsigen.content.documents.editing.runs import Story, is_word, set_text
from obsigen.content.documents.editing.sources import Field, Sources, check_choice, fields_in, set_state
from obsigen.content.documents.formats.package import attribute, links_part, tag_of, value_at
from obsigen.content.documents.formats.parts import Node, Parts, detach
from obsigen.content.documents.jobs import Fault, Record
from obsigen.content.documents.placeholders import MARK, is_ticked, key_of, names_in
from obsigen.core.access.disclosure import check_none_bared
from obsigen.core.base.redaction import find_tokens

_MERGE_FIELD = re.compile(r'(?i)\s*MERGEFIELD\s+(?:"([^"]+)"|([^\s\\]+))')
_TAG = re.compile(r"\{%[^{}\n]{1,80}%\}|\{\{[#/][^{}\n]{1,80}\}\}")
_SWITCH = re.compile(r'\\([bf*])\s*(?:"([^"]*)"|(\S+))')
_CASES = {"upper": str.upper, "lower": str.lower, "caps": str.title, "firstcap": str.capitalize}
_ONLY_BY_WORD = ("NEXT", "NEXTIF", "SKIPIF", "ADDRESSBLOCK", "GREETINGLINE", "MERGEREC", "MERGESEQ")
_NOT_TEXT = ("sdt", "tbl", "tr", "drawing", "pict")


class OfficeTemplate:
    def __init__(self, data: bytes, *, is_deck: bool) -> None:
        self._data, self._is_deck = data, is_deck
        places = text_places(parts := Parts(data), is_deck=is_deck)
        roots, text = _roots(parts, places), _text(places)
        if tag := _TAG.search(text):
            raise Fault(
                f"was not filled: it has loops or conditions, such as {tag[0]}, and only {{{{name}}}} marks "
                "are filled. Use copy_path, and then edit_file to replace the text and add the rows."
            )
        self.required = names_in(text) | names_in(
            "\n".join(unquote(link.get("Target")) for link in _links(parts, roots))
        )
        self.optional: dict[str, str] = {}
        for root in roots.values():
            self.required |= {key_of(name): name for name, _ in _merge_fields(root)}
            self.optional |= {key_of(name): name for control in _controls(root) for name in _names(control)}
            self.optional |= {key_of(name): name for name, _ in _form_fields(root)}
        self._tokens = {
            token.marker for token in find_tokens(text) if "{{" not in text[token.start : token.end]
        }

    def filled(self, record: Record) -> bytes:
        places = text_places(parts := Parts(self._data), is_deck=self._is_deck)
        roots, values = _roots(parts, places), record.values
        sources, reviser = Sources(parts, roots, None), Reviser(parts, roots.values(), track=False)
        for place in places:
            story = Story(place.holder)
            for mark in reversed(list(MARK.finditer(story.text))):
                _write(reviser, place.part, story, range(*mark.span()), values[key_of(mark[1])])
            if (renamed := place.store()) and tag_of(roots[place.part]) == "chartSpace":
                rename_in_chart_data(parts, place.part, dict([renamed]))
        for link in _links(parts, roots):
            link.set("Target", _filled_address(unquote(link.get("Target")), values))
        for part, root in roots.items():
            _fill_fields(reviser, part, root, values)
        sources.follow()
        _end_mail_merge(parts)
        if self._tokens:
            check_none_bared(self._tokens, {token.marker for token in find_tokens(_text(places))})
        return parts.saved()


def _fill_fields(reviser: Reviser, part: str, root: Node, values: Mapping[str, str]) -> None:
    for name, field in list(_merge_fields(root)):
        _merge(field, values[key_of(name)])
    for name, field in list(_form_fields(root)):
        if key_of(name) in values:
            _fill_form_field(name, field, values[key_of(name)])
    for control in list(_controls(root)):
        for name in [name for name in _names(control) if key_of(name) in values][:1]:
            _fill_control(reviser, part, control, name, values[key_of(name)])
    if is_word(root):
        reviser.renumber(root)


def _roots(parts: Parts, places: Iterable[TextPlace]) -> dict[str, Node]:
    return {place.part: parts.parse(place.part) for place in places}


def _text(places: Iterable[TextPlace]) -> str:
    return "".join(Story(place.holder).text for place in places)


def _write(reviser: Reviser, part: str, story: Story, span: range, value: str) -> None:
    reviser.replace(part, story, span, [[(value, PLAIN)]], frozenset())


def _links(parts: Parts, names: Iterable[str]) -> list[Node]:
    """The relationships whose address holds a mark."""
    listings = (parts.parse(listing) for name in names if (listing := links_part(name)) in parts)
    links = (link for listing in listings for link in listing if link.get("Type", "").endswith("/hyperlink"))
    return [link for link in links if MARK.search(unquote(link.get("Target", "")))]


def _filled_address(address: str, values: Mapping[str, str]) -> str:
    """A value may be a whole web address. Otherwise it is only text within one."""
    if (whole := MARK.fullmatch(address)) and re.match("(?i)https?://", value := values[key_of(whole[1])]):
        return quote(value, safe="%/:?#&=@+,;")
    pieces = enumerate(MARK.split(address))
    return "".join(
        quote(values[key_of(piece)], safe="@") if at % 2 else quote(piece, safe="/:?#&=@+,;")
        for at, piece in pieces
    )


def _merge_fields(root: Node) -> Iterator[tuple[str, Field]]:
    for field in fields_in(root):
        if found := _MERGE_FIELD.match(field.instruction):
            yield found[1] or found[2], field
        elif field.kind in _ONLY_BY_WORD or "MERGEFIELD" in field.instruction.upper():
            raise Fault(
                f"was not filled: only Word's own mail merge computes its {field.kind} field. Ask the user "
                "to put plain merge fields or {{name}} marks in its place."
            )


def _merge(field: Field, value: str) -> None:
    """Puts plain text in its place, as Word's merge does."""
    for switch, quoted, bare in _SWITCH.findall(field.instruction) if value else ():
        if switch == "*":
            value = _CASES.get(bare.lower(), str)(value)
        else:
            value = (quoted or bare) + value if switch == "b" else value + (quoted or bare)
    is_simple = tag_of(field.code[0]) == "fldSimple"
    first = field.code[0] if is_simple else field.code[0].getparent()
    run = new_run(first, value)
    dress(run, field.result[0].getparent() if field.result else first, PLAIN)
    first.addprevious(run) if is_simple else _split_at(field.code[0], run)
    for node in field.code if is_simple else (*field.code, *field.result):
        (holder := node.getparent()).remove(node)
        if tag_of(holder) == "r" and all(tag_of(inner) == "rPr" for inner in holder):
            detach(holder)


def _split_at(node: Node, run: Node) -> None:
    """Puts the run between what the node's own run has before the node, and the rest."""
    holder = node.getparent()
    holder.addprevious(run)
    if before := [inner for inner in node.itersiblings(preceding=True) if tag_of(inner) != "rPr"]:
        run.addprevious(head := etree.Element(holder.tag))
        head.extend(reversed(before))
        dress(head, holder, PLAIN)


def _form_fields(root: Node) -> Iterator[tuple[str, Field]]:
    return ((name, field) for field in fields_in(root) if (name := value_at(field.code[0], "ffData/name")))


def _fill_form_field(name: str, field: Field, value: str) -> None:
    if (box := field.code[0].find("{*}ffData/{*}checkBox")) is not None:
        set_state(box, ("size", "sizeAuto", "default", "checked"), int(_ticked(name, value)), track=False)
    elif (menu := field.code[0].find("{*}ffData/{*}ddList")) is not None:
        check_choice(value, choices := [attribute(entry, "val") for entry in menu.findall("{*}listEntry")])
        set_state(menu, ("result",), choices.index(value), track=False)
    elif field.result:
        for node in field.result:
            set_text(node, "")
        (first := field.result[0].getparent()).addnext(run := new_run(first, value))
        dress(run, first, PLAIN)
    else:
        end = field.code[-1].getparent()
        if not any(attribute(node, "fldCharType") == "separate" for node in field.code):
            end.addprevious(separator := etree.Element(end.tag))
            etree.SubElement(
                separator, field.code[-1].tag, dict.fromkeys(field.code[-1].keys()[:1], "separate")
            )
        end.addprevious(run := new_run(end, value))
        dress(run, end, PLAIN)


def _controls(root: Node) -> Iterator[Node]:
    """Those that hold text and nothing else."""
    for control in root.iter("{*}sdt"):
        content = control.find("{*}sdtContent")
        if content is not None and next(content.iter(*(f"{{*}}{name}" for name in _NOT_TEXT)), None) is None:
            yield control


def _names(control: Node) -> list[str]:
    return [name for setting in ("alias", "tag") if (name := value_at(control, f"sdtPr/{setting}"))]


def _fill_control(reviser: Reviser, part: str, control: Node, name: str, value: str) -> None:
    """Only its text: `Sources` then brings its settings and the XML that it is bound to in line."""
    if (box := control.find("{*}sdtPr/{*}checkbox")) is not None:
        state, sign = ("checkedState", "2612") if _ticked(name, value) else ("uncheckedState", "2610")
        value = chr(int(value_at(box, state, sign), 16))
    elif (menu := control.find("{*}sdtPr/{*}dropDownList")) is not None:
        shown = {
            attribute(item, "value"): attribute(item, "displayText") or attribute(item, "value")
            for item in menu
        }
        if not value:
            return
        if (value := value if value in shown.values() else shown.get(value, "")) == "":
            raise Fault(
                f"was not filled: {name} is a list to choose from. Use one of: {', '.join(shown.values())}."
            )
    story = Story(content := control.find("{*}sdtContent"))
    if story.text:
        _write(reviser, part, story, range(len(story.text.removesuffix("\n"))), value)
    else:
        content.append(new_run(content, value))


def _ticked(name: str, value: str) -> bool:
    if (ticked := is_ticked(value)) is None:
        raise Fault(f"was not filled: {name} is a check box. Give true or false.")
    return ticked


def _end_mail_merge(parts: Parts) -> None:
    """Or Word would ask for the template's list of recipients whenever a letter is opened."""
    for name in parts.related(parts.main or "", "settings"):
        if b"mailMerge" in parts.read(name):
            etree.strip_elements(parts.parse(name), "{*}mailMerge")
            for key, link in parts.links(name).items():
                if link.kind in ("mailMergeSource", "mailMergeHeaderSource", "recipientData"):
                    parts.unlink(name, key)
                    if not link.external:
                        parts.remove(link.target)
