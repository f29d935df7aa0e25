"""The text of Word documents. No library gives the numbers of clauses, on which contracts depend."""

import itertools
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from obsigen.content.documents.formats.marks import Marks, escaped, height_of, marked, marks_of
from obsigen.content.documents.formats.package import (
    Element,
    Link,
    Package,
    attribute,
    child,
    is_on,
    outermost,
    tag_of,
    value_at,
)
from obsigen.content.documents.reading.drawings import equation_text, graphic_lines, symbol, symbol_text
from obsigen.content.documents.reading.layout import (
    HIDDEN_TEXT,
    TRACKED_CHANGES,
    Level,
    Notes,
    Notices,
    Numbering,
    margin_lines,
    table_row,
)

SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTE_KINDS = {f"{kind}Reference": kind for kind in ("footnote", "endnote", "comment")}
_FORMS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_BASE_STYLES = 16
_TRACKED = f"{TRACKED_CHANGES} read_file with `changes` shows them."


def word_lines(package: Package, notices: Notices, shown: dict[Element, str] | None = None) -> Iterator[str]:
    """`shown` is filled with what was added to the text: before a paragraph, and for a note or a picture."""
    main = package.main or ""
    reader = _Reader(package, main, notices, {} if shown is None else shown)
    yield from reader.part_lines(main, package.parse(main))
    for margin in ("header", "footer"):
        parts = package.related(main, margin)
        yield from margin_lines(margin, (reader.part_lines(name, package.parse(name)) for name in parts))
    for kind, key in list(reader.unplaced):  # such as a reply to a comment
        reader.note_mark(kind, key)
    yield from reader.notes.lines()


class _Reader:
    def __init__(self, package: Package, main: str, notices: Notices, shown: dict[Element, str]) -> None:
        self.notes = Notes()
        self.unplaced = {
            (kind, attribute(note, "id")): (name, note)
            for kind in _NOTE_KINDS.values()
            for name in package.related(main, f"{kind}s")
            for note in package.parse(name)
        }
        self._package, self._notices, self._shown = package, notices, shown
        self._links: Mapping[str, Link] = {}
        self._main = main
        self._restarts: dict[tuple[str, int], int] = {}

    def _entries(self, kind: str) -> list[Element]:
        return [
            entry for name in self._package.related(self._main, kind) for entry in self._package.parse(name)
        ]

    @cached_property
    def _styles(self) -> dict[str, Element]:
        """Parsed when a paragraph names one, since they are often larger than the text."""
        return {key: style for style in self._entries("styles") if (key := attribute(style, "styleId"))}

    def part_lines(self, name: str, root: Element) -> Iterator[str]:
        outer, self._links = self._links, self._package.links(name)
        yield from self._lines(root)
        self._links = outer

    def note_mark(self, kind: str, key: str) -> str:
        note = self.unplaced.pop((kind, key), None)
        text = "" if note is None else " ".join(self.part_lines(*note)).strip()
        return text and self.notes.mark(kind, text)

    def _show(self, element: Element, text: str) -> str:
        if text:
            self._shown[element] = text
        return text

    @cached_property
    def _lists(self) -> dict[str, Numbering]:
        """Lists that are based on one definition share its counts, unless they ask for `_restarts`."""
        entries, lists = self._entries("numbering"), {}
        definitions = {
            attribute(entry, "abstractNumId"): Numbering(dict(map(_level, outermost(entry, "lvl"))))
            for entry in entries
            if tag_of(entry) == "abstractNum"
        }
        for entry in entries:
            if tag_of(entry) == "num" and (key := attribute(entry, "numId")) != "0":
                lists[key] = definitions.get(value_at(entry, "abstractNumId"), Numbering())
                for override in outermost(entry, "lvlOverride"):
                    if start := value_at(override, "startOverride"):
                        self._restarts[key, int(attribute(override, "ilvl", "0"))] = int(start)
        return lists

    def _lines(self, parent: Element, *, in_cell: bool = False) -> Iterator[str]:
        text = ""
        for block, following in itertools.pairwise([*outermost(parent, "p", "tbl", "altChunk"), parent]):
            if tag_of(block) == "altChunk":
                yield self._notices.embedded()
            elif tag_of(block) == "tbl":
                yield from self._table_lines(block)
            else:
                text += marked(self._runs(block, self._lineage(value_at(block, "pPr/pStyle"))))
                # A paragraph whose end is deleted runs on into the next, and takes no number.
                if child(block, "pPr/rPr/del") is None or (text and tag_of(following) != "p"):
                    lead = self._show(block, self._lead(block))
                    yield lead + (text if lead or in_cell else escaped(text))
                    text = ""
                for inset in outermost(block, "txbxContent", "chart", "relIds", "del", "moveFrom"):
                    yield from self._inset_lines(inset)

    def _inset_lines(self, inset: Element) -> Iterator[str]:
        if tag_of(inset) == "txbxContent":
            yield from self._lines(inset)
        elif tag_of(inset) in ("chart", "relIds"):
            yield from graphic_lines(self._package, self._links, inset, self._notices)

    def _table_lines(self, table: Element) -> Iterator[str]:
        """Columns that a row skips or a cell spans are left empty, so the rest stay under their headings."""
        for row in outermost(table, "tr"):
            if child(row, "trPr/del") is not None:
                self._notices.gap(_TRACKED)
                continue
            texts = [""] * min(int(value_at(row, "trPr/gridBefore", "0")), 64)
            for cell in outermost(row, "tc"):
                texts += [
                    " ".join(self._lines(cell, in_cell=True)),
                    *[""] * min(int(value_at(cell, "tcPr/gridSpan", "1")) - 1, 64),
                ]
            yield table_row(texts)

    def _lineage(self, key: str) -> list[Element]:
        """A style, and those that it is based on."""
        styles: list[Element] = []
        while key and (style := self._styles.get(key)) is not None and len(styles) < _BASE_STYLES:
            styles.append(style)
            key = value_at(style, "basedOn")
        return styles

    def _lead(self, paragraph: Element) -> str:
        """The marks of a heading, and the bullet or number."""
        if child(paragraph, "pPr") is None:
            return ""
        styles = self._lineage(value_at(paragraph, "pPr/pStyle"))
        # A style's id is translated with the program; its name is not.
        style = value_at(styles[0], "name") if styles else ""
        heading = re.fullmatch(r"(?i)heading ([1-6])", style)
        key, depth = (
            attribute(_inherited([paragraph, *styles], f"pPr/numPr/{name}"), "val", "0")
            for name in ("numId", "ilvl")
        )
        label = ""
        if key != "0" and (numbering := self._lists.get(key)):
            label = numbering.next_label(int(depth), self._restarts.pop((key, int(depth)), None))
        if heading:
            return "#" * int(heading[1]) + " " + label
        # A paragraph or a style of the user's own can also be made a heading, by its outline level.
        if (level := attribute(_inherited([paragraph, *styles], "pPr/outlineLvl"), "val", "9")) in [
            *"012345"
        ]:
            return "#" * (int(level) + 1) + " " + label
        # Word's own list styles nest by their names: each is the top level of a list of its own.
        nested = re.fullmatch(r"(?i)list (?:bullet|number) ([2-5])", style)
        indent = int(nested[1]) - 1 if nested and not int(depth) else int(depth)
        return label and "  " * min(indent, 9) + label

    def _runs(self, parent: Element, styles: list[Element]) -> Iterator[tuple[str, Marks]]:
        for element in outermost(parent, "r", "oMath", "pPr", "ins", "del", "moveFrom", "hyperlink"):
            match tag := tag_of(element):
                case "r":
                    yield from self._run(element, styles)
                case "oMath":
                    yield self._show(element, equation_text(element)), ()
                case "hyperlink":
                    yield from (runs := list(self._runs(element, styles)))
                    if runs and (link := self._links.get(attribute(element, "id"))):
                        self._notices.link(marked(runs), link.target)
                case "ins" | "del" | "moveFrom":
                    self._notices.gap(_TRACKED)
                    yield from self._runs(element, styles) if tag == "ins" else ()

    def _run(self, run: Element, styles: list[Element]) -> Iterator[tuple[str, Marks]]:
        sources = [*reversed([*self._lineage(value_at(run, "rPr/rStyle")), *styles]), run]
        look = {tag_of(setting): setting for source in sources for setting in _settings(source)}
        if is_on(look.get("vanish")):
            self._notices.gap(HIDDEN_TEXT)
            return
        struck = is_on(look.get("strike")) or is_on(look.get("dstrike"))
        height = height_of(attribute(look.get("vertAlign"), "val")) or _shift(look.get("position"))
        marks = marks_of(struck=struck, height=height)
        font = attribute(look.get("rFonts"), "ascii")
        for content in run:
            if tag_of(content) == "t":
                yield symbol_text(content.text or "", font), marks
            elif tag_of(content) in _NOTE_KINDS:
                mark = self.note_mark(_NOTE_KINDS[tag_of(content)], attribute(content, "id"))
                yield self._show(content, mark), ()
            else:
                text = self._show(content, self._other_text(content, styles))
                yield text, () if tag_of(content) == "object" else marks

    def _other_text(self, content: Element, styles: list[Element]) -> str:
        match tag := tag_of(content):
            case "sym":
                return symbol(int(attribute(content, "char", "20"), 16), attribute(content, "font"))
            case "ruby":
                reading, base = (
                    marked(self._runs(part, styles)) for part in outermost(content, "rt", "rubyBase")
                )
                return f"{base}({reading})"
            case "fldChar":
                return _form_field_text(child(content, "ffData"))
            case "instrText" if address := re.match(r'\s*HYPERLINK\s+"([^"]+)"', content.text or ""):
                self._notices.link("", address[1])
            case "object" | "contentPart":
                return self._notices.embedded()
            case "drawing" | "pict" | "AlternateContent":
                description = attribute(next(outermost(content, "docPr"), None), "descr")
                found = outermost(content, "pic", "imagedata", "textpath", "txbxContent")
                return "".join(
                    inner.get("string", "")
                    if tag_of(inner) == "textpath"
                    else self._notices.picture(description)
                    for inner in found
                    if tag_of(inner) != "txbxContent"
                )
        return SIGNS.get(tag, "")


def _shift(position: Element | None) -> int:
    """In half points. A small one only evens out a line."""
    shift = attribute(position, "val")
    return int(shift) if re.fullmatch(r"-?(?:[6-9]|[1-9]\d)", shift) else 0


def _settings(holder: Element) -> list[Element]:
    settings = child(holder, "rPr")
    return [] if settings is None else list(settings)


def _inherited(sources: list[Element], path: str) -> Element | None:
    return next((found for source in sources if (found := child(source, path)) is not None), None)


def _form_field_text(field: Element | None) -> str:
    if (box := child(field, "checkBox")) is not None:
        state = [*box.findall("{*}checked"), *box.findall("{*}default")]
        return "☒" if state and is_on(state[0]) else "☐"
    if (menu := child(field, "ddList")) is not None:
        chosen = int(value_at(menu, "result", "0"))
        return "".join(attribute(entry, "val") for entry in menu.findall("{*}listEntry")[chosen : chosen + 1])
    return ""


def _level(level: Element) -> tuple[int, Level]:
    form = value_at(level, "numFmt")
    label = "-" if form == "bullet" else value_at(level, "lvlText")
    start = int(value_at(level, "start", "0"))
    return int(attribute(level, "ilvl", "0")), Level(label, _FORMS.get(form, "1"), start)
