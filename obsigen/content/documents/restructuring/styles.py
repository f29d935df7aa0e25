"""Adds to a workbook's styles. A look that it has already is used again."""

import copy
import posixpath
from dataclasses import dataclass
from typing import cast

from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS

from obsigen.content.documents.formats.package import tag_of
from obsigen.content.documents.formats.parts import (
    Node,
    Parts,
    add_child,
    append_counted,
    detach,
    insert_in_order,
    kin,
)

_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.styles+xml"
_PLAIN = """<styleSheet xmlns="{}"><fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/>
</fill></fills><borders count="1"><border/></borders>
<cellXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellXfs></styleSheet>"""
_SECTIONS = (
    *("numFmts", "fonts", "fills", "borders", "cellStyleXfs", "cellXfs", "cellStyles", "dxfs", "tableStyles"),
    *("colors", "extLst"),
)
_IN_FONT = (
    *("b", "i", "strike", "condense", "extend", "outline", "shadow", "u", "vertAlign", "sz", "color", "name"),
    *("family", "charset", "scheme"),
)
_FIRST_OWN_FORMAT = 164
LOCAL_DAY, LOCAL_MOMENT = "[local day]", "[local moment]"
"""These stand for Excel's own formats that follow the reader's language."""
_BUILT_IN = {BUILTIN_FORMATS[number]: str(number) for number in (0, 1, 2, 3, 4, 9, 10, 11, 49)}
_BUILT_IN |= {LOCAL_DAY: "14", LOCAL_MOMENT: "22"}


@dataclass(frozen=True, slots=True)
class Look:
    """What to change in a style. None leaves a thing as it is, and an empty colour takes it off."""

    number: str | None = None
    bold: bool | None = None
    color: str | None = None
    fill: str | None = None
    number_of: int | None = None
    """The style to take the number format from."""
    border_of: int | None = None


class Styles:
    def __init__(self, parts: Parts, main: str) -> None:
        if not parts.related(main, "styles"):
            name = parts.free_name(posixpath.join(posixpath.dirname(main), "styles.xml"))
            parts.write(name, _PLAIN.format(etree.QName(parts.parse(main)).namespace).encode(), _TYPE)
            parts.link(main, "styles", name)
        self._root = parts.parse(parts.related(main, "styles")[0])
        self._made: dict[tuple[int, Look], int] = {}
        self._indexes: dict[str, dict[object, int]] = {}

    def changed(self, style: int, look: Look) -> int:
        if (style, look) not in self._made:
            self._made[style, look] = self._index("cellXfs", self._changed(style, look))
        return self._made[style, look]

    def setting(self, style: int, name: str) -> str:
        return str(self._entry("cellXfs", style, "xf").get(name, "0"))

    def is_plain(self, style: int) -> bool:
        """Whether it has at most a number format of its own."""
        return all(
            self.setting(style, name) == self.setting(0, name) for name in ("fontId", "fillId", "borderId")
        )

    def wraps(self, style: int) -> bool:
        return bool(self._entry("cellXfs", style, "xf").xpath("*[@wrapText='1' or @shrinkToFit='1']"))

    def for_rule(self, look: Look) -> int:
        """A conditional format's style, which has only what it changes."""
        style = self._new("dxf")
        if look.bold is not None or look.color:
            _set_font(add_child(style, "font"), look, in_rule=True)
        if look.number:
            add_child(style, "numFmt", numFmtId=self._number(look.number), formatCode=look.number)
        if look.fill:
            pattern = add_child(add_child(style, "fill"), "patternFill", patternType="solid")
            for layer in ("fgColor", "bgColor"):  # in a rule, Excel paints with the second
                add_child(pattern, layer, rgb=look.fill)
        return self._index("dxfs", style)

    def _changed(self, style: int, look: Look) -> Node:
        new = self._entry("cellXfs", style, "xf")
        if look.number is not None:
            new.attrib.update({"numFmtId": self._number(look.number), "applyNumberFormat": "1"})
        if look.number_of is not None:
            new.attrib.update(
                {"numFmtId": self.setting(look.number_of, "numFmtId"), "applyNumberFormat": "1"}
            )
        if look.border_of is not None and self.setting(look.border_of, "borderId") != new.get(
            "borderId", "0"
        ):
            new.attrib.update({"borderId": self.setting(look.border_of, "borderId"), "applyBorder": "1"})
        if look.bold is not None or look.color is not None:
            _set_font(font := self._entry("fonts", int(new.get("fontId", "0")), "font"), look, in_rule=False)
            new.attrib.update({"fontId": str(self._index("fonts", font)), "applyFont": "1"})
        if look.fill is not None:
            pattern = add_child(fill := self._new("fill"), "patternFill", patternType="none")
            if look.fill:
                pattern.set("patternType", "solid")
                add_child(pattern, "fgColor", rgb=look.fill)
                add_child(pattern, "bgColor", indexed="64")
            new.attrib.update({"fillId": str(self._index("fills", fill)), "applyFill": "1"})
        return new

    def _number(self, code: str) -> str:
        if code in _BUILT_IN:
            return _BUILT_IN[code]
        known = {entry.get("formatCode"): entry.get("numFmtId") for entry in self._section("numFmts")}
        if code not in known:
            taken = (int(number) for number in self._root.xpath("//*[local-name()='numFmt']/@numFmtId"))
            known[code] = str(max([_FIRST_OWN_FORMAT - 1, *taken]) + 1)
            append_counted(
                self._section("numFmts"), self._new("numFmt", numFmtId=known[code], formatCode=code)
            )
        return str(known[code])

    def _entry(self, section: str, index: int, tag: str) -> Node:
        """A copy."""
        listing = self._section(section)
        return copy.deepcopy(listing[index]) if index < len(listing) else self._new(tag)

    def _index(self, section: str, entry: Node) -> int:
        listing = self._section(section)
        if section not in self._indexes:
            self._indexes[section] = {_key(other): at for at, other in reversed(list(enumerate(listing)))}
        if (key := _key(entry)) not in self._indexes[section]:
            if not len(listing) and section != "dxfs":  # the first is every other cell's
                append_counted(listing, self._new(tag_of(entry)))
            self._indexes[section][key] = append_counted(listing, entry)
        return self._indexes[section][key]

    def _section(self, tag: str) -> Node:
        found = self._root.find(kin(self._root, tag))
        return insert_in_order(self._root, self._new(tag), _SECTIONS) if found is None else found

    def _new(self, tag: str, **attributes: str) -> Node:
        return etree.Element(kin(self._root, tag), attributes)


def _set_font(font: Node, look: Look, *, in_rule: bool) -> None:
    for tag, wanted in (("b", look.bold), ("color", look.color)):
        if wanted is None:
            continue
        for old in font.findall(kin(font, tag)):
            detach(old)
        if wanted or (in_rule and tag == "b"):
            settings = {"rgb": cast(str, wanted)} if tag == "color" else {} if wanted else {"val": "0"}
            insert_in_order(font, etree.Element(kin(font, tag), settings), _IN_FONT)


def _key(node: Node) -> object:
    return node.tag, frozenset(node.attrib.items()), tuple(map(_key, node))
