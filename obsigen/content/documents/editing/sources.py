"""Text that Office fills in from elsewhere: fields, forms, bound controls, and links that show their address.

To change only the stored text would leave the reader with the old one. So `Sources` notes what each shows
before an edit, and afterwards changes the source of each that differs, or cuts the text loose from it.
"""

import datetime as dt
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from lxml import etree

from obsigen.content.documents.editing.looks import put
from obsigen.content.documents.editing.runs import Role, Story, is_word, set_text, text_of, visible_runs
from obsigen.content.documents.formats.package import attribute, tag_of, value_at
from obsigen.content.documents.formats.parts import Node, Parts, detach, kin
from obsigen.content.documents.jobs import Fault

_KEEP_THEIR_TEXT = ("HYPERLINK", "FORMTEXT", "TOC", "INDEX", "BIBLIOGRAPHY", "ADDIN")
"""Word computes these anew only when the user asks, or never."""
_ADDRESS = re.compile(r"(?i)(?:https?://|mailto:)\S+|[\w-]+(?:\.[\w-]+)+(?:[/?#:]\S*)?|[^\s@]+@[\w.-]+")
_PROPERTIES = {
    "{6C3C8BC8-F283-45AE-878A-BAB7291924A1}": "core-properties",
    "{6668398D-A668-4E3E-A5EB-62B293D839F1}": "extended-properties",
}
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"}
_DATE_CODES |= {"dddd": "%A", "ddd": "%a", "dd": "%d", "d": "%d"}

_BOX = re.compile("[☐☒☑]")


@dataclass
class Field:
    code: list[Node] = field(default_factory=list)
    """From its beginning to the separator, and its end. Or the one `fldSimple`."""
    result: list[Node] = field(default_factory=list)

    @property
    def instruction(self) -> str:
        written = (node.text or "" for node in self.code if tag_of(node) == "instrText")
        return attribute(self.code[0], "instr") or "".join(written)

    @property
    def kind(self) -> str:
        return "".join(self.instruction.split()[:1]).upper()

    @property
    def text(self) -> str:
        return "".join(node.text or "" for node in self.result)


class Sources:
    def __init__(
        self, parts: Parts, roots: dict[str, Node], strike_out: Callable[[Node], None] | None
    ) -> None:
        """`strike_out` deletes a run as a tracked change, if changes are tracked."""
        self._parts, self._roots, self._strike_out = parts, roots, strike_out
        self._fields = {found.code[0]: found.text for root in roots.values() for found in fields_in(root)}
        self._controls = {control: _content(control) for control in self._all("sdt")}
        self._links = {key: text for name in roots for key, text, _ in self._linked(name)}

    def follow(self) -> list[str]:
        """Call it after the edit. Gives notes for the reply."""
        changed = [
            control for control in self._all("sdt") if self._controls.get(control) != _content(control)
        ]
        stored: dict[tuple[str, str], str] = {}
        for control in changed:
            if control.find("{*}sdtContent//{*}sdt") is None:
                self._follow_control(control, stored)
        for name in self._roots:
            for key, text, holders in list(self._linked(name)):
                self._follow_link(name, self._links.get(key, text), text, holders)
        kinds = [
            kind
            for root in self._roots.values()
            for found in list(fields_in(root))
            if (before := self._fields.get(found.code[0], found.text)) != found.text
            and (kind := self._follow_field(found, before))
        ]
        named = ", ".join(dict.fromkeys(kinds))
        return [f"Fields that Word would have filled in again are now plain text: {named}."] if kinds else []

    def _all(self, name: str) -> list[Node]:
        return [node for root in self._roots.values() for node in root.iter(f"{{*}}{name}")]

    def _follow_field(self, found: Field, before: str) -> str | None:
        """Gives its kind if it was cut loose."""
        words = found.instruction.split()
        if found.kind == "HYPERLINK":
            address = re.search(r'HYPERLINK\s+"?([^"\s]+)', found.instruction)
            if address and (new := _moved_address(address[1], before, found.text)):
                _instruct(found, found.instruction.replace(address[1], new, 1))
        if (found.kind in _KEEP_THEIR_TEXT and (found.text or found.kind != "HYPERLINK")) or (
            found.kind == "REF" and len(words) > 1 and self._bookmarked(words[1]) == found.text
        ):
            return None
        if self._strike_out and not found.text:
            for run in dict.fromkeys(node.getparent() for node in found.code):
                if tag_of(run) == "r" and tag_of(run.getparent()) != "del":
                    self._strike_out(run)
            return None
        if self._strike_out:
            raise Fault(
                f"was not changed: that text is a {found.kind} field, which Word fills in. To replace the "
                "field with plain text, leave out `track`."
            )
        for node in found.code:
            if tag_of(node) == "fldSimple":
                for inner in [inner for inner in node if tag_of(inner) != "fldData"]:
                    node.addprevious(inner)
            if node.getparent() is not None:
                detach(node)
        return found.kind if found.text else None

    def _bookmarked(self, name: str) -> str | None:
        for start in self._all("bookmarkStart"):
            if attribute(start, "name") == name:
                inside = []
                for node in start.itersiblings():
                    if tag_of(node) == "bookmarkEnd" and attribute(node, "id") == attribute(start, "id"):
                        break
                    inside.append(node)
                return text_of(inside)
        return None

    def _linked(self, part: str) -> Iterator[tuple[object, str, list[Node]]]:
        """Each link's identity, its text, and the elements that name its relationship."""
        root = self._roots[part]
        for link in root.iter("{*}hyperlink"):
            yield link, text_of(link), [link]
        for body in root.iter("{*}txBody", "{*}rich") if root.find(".//{*}hlinkClick") is not None else ():
            seen: dict[str, Iterator[int]] = {}
            for paragraph in body.iter("{*}p"):
                for key, group in itertools.groupby(visible_runs(paragraph), _link_of):
                    if key and (runs := list(group)):
                        identity = body, key, next(seen.setdefault(key, itertools.count()))
                        yield identity, text_of(runs), [run.find("{*}rPr/{*}hlinkClick") for run in runs]

    def _follow_link(self, part: str, before: str, text: str, holders: list[Node]) -> None:
        if before == text or not (link := self._parts.links(part).get(key := attribute(holders[0], "id"))):
            return
        if link.external and (address := _moved_address(link.target, before, text)):
            new = self._parts.link(part, "hyperlink", address, external=True)
            for holder in holders:
                holder.set(f"{{{self._parts.related_namespace}}}id", new)
            if not self._roots[part].xpath("//@*[. = $key]", key=key):
                self._parts.unlink(part, key)

    def _follow_control(self, control: Node, stored: dict[tuple[str, str], str]) -> None:
        text = _content(control)
        value = _settle(control, text)
        if not (key := _binding(control)):
            return
        if stored.setdefault(key, value) != value:
            raise Fault("was not changed: two of those places show one value, so give both the same text.")
        for node in self._bound_nodes(control.find("{*}sdtPr/{*}dataBinding")):
            if isinstance(node, str):  # an attribute
                node.getparent().set(node.attrname, value)  # type: ignore[attr-defined]
            elif len(node) or (node.text or "").startswith("<"):  # formatted text, in a package of its own
                etree.strip_elements(control.find("{*}sdtPr"), "{*}dataBinding")
                return
            else:
                node.text = value
        for twin in self._all("sdt"):
            if _binding(twin) == key and _content(twin) == self._controls.get(twin) != text:
                _fill(twin, text)
                _settle(twin, text)

    def _bound_nodes(self, binding: Node) -> list[Node]:
        store, parts = attribute(binding, "storeItemID").upper(), self._parts
        names = parts.related("", _PROPERTIES[store]) if store in _PROPERTIES else []
        items = parts.related(parts.main or "", "customXml")
        named = [
            item
            for item in items
            for about in parts.related(item, "customXmlProps")
            if attribute(parts.parse(about), "itemID").upper() == store
        ]
        prefixes = dict(re.findall(r"""xmlns:(\w+)=['"]([^'"]+)""", attribute(binding, "prefixMappings")))
        for name in names or named or items:  # Word too looks in every item if none has that id
            try:
                found = (
                    parts.parse(name).getroottree().xpath(attribute(binding, "xpath"), namespaces=prefixes)
                )
            except etree.LxmlError:
                continue
            if isinstance(found, list) and found:
                return found[:1]
        return []


def filled_in(story: Story, span: range, old: str, new: str, *, track: bool) -> str:
    """Sets the form fields in `span` as `new` shows them, and gives `new` with their old look.

    The check boxes and lists of Word's older forms store a state and no text.
    """
    signs, typed = list(_BOX.finditer(story.text, span.start, span.stop)), list(_BOX.finditer(new))
    for sign, wanted in zip(signs, typed, strict=True) if len(signs) == len(typed) else ():
        box = story.at(sign.start()).node.find("{*}ffData/{*}checkBox")
        if box is not None and wanted[0] != sign[0]:
            set_state(box, ("size", "sizeAuto", "default", "checked"), int(wanted[0] != "☐"), track=track)
            new = new[: wanted.start()] + sign[0] + new[wanted.end() :]
    for _, atom in story.atoms(span.start, span.stop):
        if atom.role is Role.OBJECT and (menu := atom.node.find("{*}ffData/{*}ddList")) is not None:
            choices = [attribute(entry, "val") for entry in menu.findall("{*}listEntry")]
            head, _, tail = old.partition(atom.text)
            choice = new.removeprefix(head).removesuffix(tail)
            if head + choice + tail == new != old and (atom.text not in choice or choice in choices):
                check_choice(choice, choices)
                set_state(menu, ("result",), choices.index(choice), track=track)
                return old
    return new


def field_edge(run: Node, *, after: bool, is_apart: bool, is_new_line: bool) -> Node:
    """The run; or if it is at the edge of a field, link or control that new text is no part of, that edge."""
    edge = run
    if is_word(run) and (paragraph := next(run.iterancestors("{*}p"))).find(".//{*}fldChar") is not None:
        for found in fields_in(paragraph):
            at_edge = found.result and found.result[-1 if after else 0].getparent() is run
            stays_in = found.kind == "FORMTEXT" or (found.kind == "HYPERLINK" and not is_apart)
            if at_edge and (is_new_line or not stays_in) and tag_of(found.code[0]) == "fldChar":
                edge = found.code[-1 if after else 0].getparent()
    while not any(text_of([node]) for node in edge.itersiblings(preceding=not after)):
        name = tag_of(holder := edge.getparent())
        if name == "sdtContent" and is_new_line:
            edge = holder.getparent()
        elif name in ("fldSimple", "ins") or (name == "hyperlink" and is_apart):
            edge = holder
        else:
            break
    return edge


def fields_in(root: Node) -> Iterator[Field]:
    """Inner ones first. A field whose end is not in `root` is left out."""
    if not is_word(root):
        return
    opened: list[tuple[Field, bool]] = []
    for node in root.iter(*(kin(root, name) for name in ("fldChar", "instrText", "t", "fldSimple"))):
        step = attribute(node, "fldCharType") or tag_of(node)
        if step == "fldSimple":
            yield Field([node], list(node.iter(kin(root, "t"))))
        elif step == "begin":
            opened.append((Field(), False))
        if step == "fldSimple" or not opened:
            continue
        for found, has_result in opened:
            if not has_result or (found is opened[-1][0] and step == "end"):
                found.code.append(node)
            elif step == "t":
                found.result.append(node)
        if step == "separate":
            opened[-1] = opened[-1][0], True
        elif step == "end":
            yield opened.pop()[0]


def _instruct(found: Field, instruction: str) -> None:
    if tag_of(first := found.code[0]) == "fldSimple":
        first.set(kin(first, "instr"), instruction)
    for number, node in enumerate(node for node in found.code if tag_of(node) == "instrText"):
        set_text(node, "" if number else instruction)


def _link_of(run: Node) -> str:
    return attribute(run.find("{*}rPr/{*}hlinkClick"), "id")


def _moved_address(address: str, before: str, text: str) -> str | None:
    """Where a link is to lead, if its text was its address and now is another."""

    def bare(written: str) -> str:
        return re.sub(r"(?i)^(?:https?://|mailto:)?(?:www\.)?|/$|\?subject=.*", "", written.strip()).lower()

    if bare(before) != bare(address) or not _ADDRESS.fullmatch(text := text.strip()):
        return None
    if re.match("(?i)https?://|mailto:", text):
        return text
    is_mail = "@" in text and "/" not in text
    return ("mailto:" if is_mail else "http://" if address.startswith("http:") else "https://") + text


def _content(control: Node) -> str:
    return text_of(control.findall("{*}sdtContent"))


def _binding(control: Node) -> tuple[str, str] | None:
    binding = control.find("{*}sdtPr/{*}dataBinding")
    return (
        None if binding is None else (attribute(binding, "storeItemID").upper(), attribute(binding, "xpath"))
    )


def _fill(control: Node, text: str) -> None:
    pieces = [node for run in visible_runs(control.find("{*}sdtContent")) for node in run.findall("{*}t")]
    for number, node in enumerate(pieces):
        set_text(node, "" if number else text.replace("\n", " "))


def _settle(control: Node, text: str) -> str:
    """Makes the control's own settings agree with its text. Gives the value that it stores."""
    if (settings := control.find("{*}sdtPr")) is None:
        return text
    if settings.find("{*}showingPlcHdr") is not None:
        etree.strip_elements(settings, "{*}showingPlcHdr")
        for run in visible_runs(control.find("{*}sdtContent")):  # the prompt's grey gives way
            etree.strip_elements(run, "{*}rPr")
            run[:0] = [etree.fromstring(etree.tostring(look)) for look in settings.findall("{*}rPr")]
    if "\n" in text and settings.find("{*}text") is not None and len(control.findall(".//{*}p")) > 1:
        raise Fault("was not changed: that control holds one paragraph. Put the rest outside it.")
    if (box := settings.find("{*}checkbox/{*}checked")) is not None:
        sign = chr(int(value_at(settings, "checkbox/checkedState", "2612"), 16))
        box.set(kin(box, "val"), str(int(is_checked := text.strip() in (sign, "☒", "☑"))))
        return str(is_checked).lower()
    if (date := settings.find("{*}date")) is not None:
        return _settle_date(date, text, is_bound=_binding(control) is not None)
    menu = next(settings.iter("{*}dropDownList", "{*}comboBox"), None)
    return text if menu is None else _settle_choice(menu, text)


def _settle_choice(menu: Node, text: str) -> str:
    values = {
        attribute(item, "displayText") or attribute(item, "value"): attribute(item, "value") for item in menu
    }
    if tag_of(menu) == "dropDownList":
        check_choice(text, values)
    if attribute(menu, "lastValue"):
        menu.set(kin(menu, "lastValue"), values.get(text, text))
    return values.get(text, text)


def _settle_date(date: Node, text: str, *, is_bound: bool) -> str:
    form = value_at(date, "dateFormat", "M/d/yyyy")
    try:
        codes = re.sub("|".join(_DATE_CODES), lambda code: _DATE_CODES[code[0]], form.replace("'", ""))
        moment = dt.datetime.strptime(text.strip(), codes).strftime("%Y-%m-%dT00:00:00Z")
    except (ValueError, re.error):
        if is_bound and text:
            raise Fault(f"was not changed: that is a date control. Write its date as {form}.") from None
        date.attrib.pop(kin(date, "fullDate"), None)
        return text
    date.set(kin(date, "fullDate"), moment)
    return {"text": text, "date": moment[:10]}.get(value_at(date, "storeMappedDataAs"), moment)


def check_choice(choice: str, choices: Collection[str]) -> None:
    if choice not in choices:
        raise Fault(f"was not changed: that is a list to choose from. Use one of: {', '.join(choices)}.")


def set_state(field: Node, order: tuple[str, ...], state: int, *, track: bool) -> None:
    """The state is the last of the settings in `order`."""
    if track:
        raise Fault("was not changed: Word tracks no change of that box or list. Leave out `track`.")
    put(field, order, order[-1], {"val": str(state)})
