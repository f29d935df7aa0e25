"""Puts text and rows into a story and takes them out, for good or as Word's tracked changes."""

import copy
import datetime as dt
import itertools
import re
from collections.abc import Iterable, Sequence

from lxml import etree

from obsigen.content.documents.editing.looks import dress, linked, new_run
from obsigen.content.documents.editing.markup import Look, Piece
from obsigen.content.documents.editing.runs import Story, is_joined_to_next, is_word, main_run, text_of
from obsigen.content.documents.editing.sources import field_edge
from obsigen.content.documents.formats.package import outermost, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, kin
from obsigen.content.documents.jobs import Fault

_AUTHOR = "Obsigen"
_OWN_SETTINGS = ("rPr", "sectPr", "pPrChange")
"""Those that stay with a paragraph when it takes on another's."""
_AFTER_MARK = ("sectPr", "pPrChange")
_BETWEEN_PARAGRAPHS = ("bookmarkStart", "bookmarkEnd", "proofErr", "")
_SPLITTABLE = ("ins", "moveTo", "hyperlink", "smartTag")
_REVISIONS = ("ins", "del", "moveFrom", "moveTo", "rPrChange", "pPrChange", "tcPrChange", "trPrChange")
_NOT_FOR_NEW_ROWS = ("tblHeader", "cnfStyle", "cellIns", "cellDel", "extLst", *_REVISIONS)


class Reviser:
    def __init__(self, parts: Parts, roots: Iterable[Node], *, track: bool) -> None:
        self.parts, self.track = parts, track
        self.looks: dict[Node, Look] = {}
        """The runs that were put in, with the marks that each was typed with."""
        self.halves: dict[Node, Node] = {}
        """Each paragraph that was split off, and the one that it came from."""
        ids = (key for root in roots for key in root.xpath("//@*[local-name()='id' and namespace-uri()]"))
        self._ids = itertools.count(
            max((int(key) for key in ids if re.fullmatch("[0-9]{1,9}", key)), default=0) + 1
        )
        self._now = dt.datetime.now(dt.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def replace(
        self,
        part: str,
        story: Story,
        span: range,
        lines: list[list[Piece]],
        without: frozenset[str],
        like: Node = None,
    ) -> list[Node]:
        """New text looks as `like` or the old does, less `without`. Gives the paragraphs that it ends."""
        old = story.take(span.start, span.stop) if span else []
        ended = []
        if text := "\n".join("".join(piece for piece, _ in line) for line in lines):
            if old and tag_of(model := old[0]) != "p":
                cursor = _cursor_after(old)
            else:
                model, cursor = _cursor_beside(*story.beside(span.start), text)
            ended = self._insert(part, lines, model if like is None else like, cursor, without)
        for node in old:
            if tag_of(node) != "p":
                self.delete(node)
        for node in (paragraphs := [node for node in old if tag_of(node) == "p"]):
            self._join(node, is_last=node is old[-1])
        if self.track and paragraphs:
            self._hand_on_layout(paragraphs[-1])
        return ended

    def add_row(self, part: str, model: Node, cells: Sequence[list[Piece]]) -> Node:
        """One like `model`, for the caller to place."""
        row = _empty_like(model, "tblPrEx", "trPr")
        row.attrib.update({} if is_word(model) else model.attrib)
        if self.track:
            self._mark_row(row, "ins")
        for old, pieces in zip(list[Node](outermost(model, "tc")), cells, strict=True):
            source = next(old.iter("{*}p"))
            row.append(cell := _empty_like(old, "tcPr"))
            paragraph = _empty_like(source, "pPr", "endParaRPr")
            if is_word(model):
                cell.append(paragraph)
            else:
                cell.attrib.update(old.attrib)
                cell.insert(0, body := _empty_like(source.getparent(), "bodyPr", "lstStyle"))
                body.append(paragraph)
            self.write(part, paragraph, pieces, main_run(source))
        return row

    def write(self, part: str, paragraph: Node, pieces: list[Piece], model: Node) -> None:
        """Fills a new paragraph with text that looks like `model`."""
        self._insert(part, [pieces], model, _cursor_beside(paragraph, False, "")[1], frozenset())
        if self.track:
            self.mark_end(paragraph, "ins")

    def delete_row(self, row: Node) -> None:
        if self.track:
            for run in row.xpath(".//*[local-name()='r'][not(ancestor::*[local-name()='del'])]"):
                self.delete(run)
            for paragraph in row.iter("{*}p"):
                self.mark_end(paragraph, "del")
            self._mark_row(row, "del")
            return
        table = next(row.iterancestors("{*}tbl"))
        detach(row)
        if next(outermost(table, "tr"), None) is None:
            detach(table if is_word(table) else next(table.iterancestors("{*}graphicFrame")))

    def mark(self, model: Node, name: str) -> Node:
        details = {"id": str(next(self._ids)), "author": _AUTHOR, "date": self._now}
        return etree.Element(kin(model, name), {kin(model, key): value for key, value in details.items()})

    def renumber(self, root: Node) -> None:
        """Splitting a run or a paragraph copies its tracked changes, and each needs an id of its own."""
        seen = set()
        for node in root.iter(*(kin(root, name) for name in _REVISIONS)):
            if (key := node.get(kin(root, "id"))) in seen:
                node.set(kin(root, "id"), str(next(self._ids)))
            seen.add(key)

    def _insert(
        self, part: str, lines: list[list[Piece]], model: Node, cursor: Node, without: frozenset[str]
    ) -> list[Node]:
        ended = []
        for number, line in enumerate(lines):
            if number:
                ended.append(self._break_at(cursor))
            for text, look in line if is_word(model) else _with_breaks(line):
                if text == "\n" and not is_word(model):
                    cursor.addprevious(etree.Element(kin(model, "br")))
                    continue
                unfit = ("ins", "moveTo", "hyperlink") if look.link else ("ins", "moveTo")
                while tag_of(cursor.getparent()) in unfit:
                    _step_out(cursor)  # one insertion or link can't lie in another
                dress(node := new_run(model, text), model, look, without)
                self.looks[node] = look
                holder = linked(node, look.link, self.parts, part) if look.link else node
                is_link = holder is not node
                if self.track:
                    (insertion := self.mark(node, "ins")).append(node)
                    node = insertion
                if is_link:
                    holder.append(node)
                cursor.addprevious(holder if is_link else node)
        detach(cursor)
        return ended

    def delete(self, node: Node) -> None:
        if self.track:
            for piece in node.iter(kin(node, "t"), kin(node, "instrText")):
                piece.tag = kin(piece, "delText" if tag_of(piece) == "t" else "delInstrText")
            node.addprevious(deletion := self.mark(node, "del"))
            deletion.append(node)
            return
        while len(holder := node.getparent()) == 1 and tag_of(holder) in _SPLITTABLE:
            node = holder
        detach(node)

    def _break_at(self, cursor: Node) -> Node:
        """Gives the first half. The paragraph goes on as the second: Word keeps its settings at its end."""
        while tag_of(paragraph := cursor.getparent()) != "p":
            if tag_of(paragraph) not in _SPLITTABLE:
                raise Fault("was not changed: a new paragraph can't start inside that field or control.")
            _step_out(cursor)
        paragraph.addprevious(first := etree.Element(paragraph.tag))
        first.extend(map(copy.deepcopy, paragraph.findall("{*}pPr")))
        etree.strip_elements(first, "{*}sectPr", "{*}del")
        first.extend([node for node in cursor.itersiblings(preceding=True) if tag_of(node) != "pPr"][::-1])
        if self.track:
            self.mark_end(first, "ins")
        else:
            for repeated in paragraph.findall("{*}pPr/{*}pageBreakBefore"):
                detach(repeated)
        self.halves[first] = paragraph
        return first

    def _join(self, paragraph: Node, *, is_last: bool) -> None:
        following = neighbour(paragraph.itersiblings())
        ends_section = paragraph.find("{*}pPr/{*}sectPr") is not None
        content = [node for node in paragraph if tag_of(node) not in ("pPr", "endParaRPr")]
        if following is None or tag_of(following) != "p" or ends_section:
            if not is_last:
                raise Fault(
                    "was not changed: `old` runs past the end of a cell, box or section. Edit each by itself."
                )
            # Nothing follows that it could join, so it goes only if it is empty and not the only one.
            before = neighbour(paragraph.itersiblings(preceding=True))
            if ends_section or before is None or tag_of(before) != "p" or _holds_something(paragraph):
                return
            following = before
        if self.track:
            self.mark_end(paragraph, "del")
            return
        if text_of(paragraph) and following.find("{*}pPr/{*}sectPr") is None:  # its own settings hold
            for settings in following.findall("{*}pPr"):
                detach(settings)
            following[:0] = paragraph.findall("{*}pPr")
        place = len(following.findall("{*}pPr"))
        if following.getparent().index(following) < paragraph.getparent().index(paragraph):
            place = len(following) - len(following.findall("{*}endParaRPr"))
        following[place:place] = content
        detach(paragraph)

    def _hand_on_layout(self, paragraph: Node) -> None:
        """Once accepted, joined paragraphs have the settings of the last. They should have the first's."""
        following = neighbour(paragraph.itersiblings())
        if following is None or tag_of(following) != "p" or not is_joined_to_next(paragraph):
            return
        earlier = paragraph.itersiblings("{*}p", preceding=True)
        joined = [paragraph, *itertools.takewhile(is_joined_to_next, earlier)]
        if (first := next(filter(text_of, reversed(joined)), None)) is None:
            return
        wanted, before = layout(first), layout(following)
        if list(map(etree.tostring, wanted)) == list(map(etree.tostring, before)):
            return
        set_layout(settings := settings_of(following), wanted)
        self.note_old_layout(settings, before)

    def note_old_layout(self, settings: Node, before: list[Node]) -> None:
        """So that rejecting the change brings it back."""
        if self.track and not settings.xpath("*[local-name()='pPrChange'] | */*[local-name()='ins']"):
            settings.append(change := self.mark(settings, "pPrChange"))
            add_child(change, "pPr").extend(before)

    def _mark_row(self, row: Node, name: str) -> None:
        if (settings := row.find("{*}trPr")) is None:
            row.insert(len(row.findall("{*}tblPrEx")), settings := etree.Element(kin(row, "trPr")))
        if not len(settings):  # some validators want a setting before the mark, and this one is the default
            etree.SubElement(settings, kin(row, "gridBefore"), {kin(row, "val"): "0"})
        settings.insert(len(settings) - len(settings.findall("{*}trPrChange")), self.mark(row, name))

    def mark_end(self, paragraph: Node, name: str) -> None:
        settings = settings_of(paragraph)
        if (style := settings.find("{*}rPr")) is None:
            place = sum(tag_of(node) not in _AFTER_MARK for node in settings)
            settings.insert(place, style := etree.Element(kin(paragraph, "rPr")))
        if style.find("{*}" + name) is None:
            style.insert(len(style.findall("{*}ins")), self.mark(paragraph, name))


def settings_of(paragraph: Node) -> Node:
    """Its `pPr`, which is added if it has none."""
    if (settings := paragraph.find("{*}pPr")) is None:
        paragraph.insert(0, settings := etree.Element(kin(paragraph, "pPr")))
    return settings


def layout(paragraph: Node) -> list[Node]:
    """Copies of the settings that one paragraph can take from another."""
    return [
        copy.deepcopy(node) for node in paragraph.iterfind("{*}pPr/*") if tag_of(node) not in _OWN_SETTINGS
    ]


def set_layout(settings: Node, taken: list[Node]) -> None:
    settings[:] = [*taken, *(node for node in settings if tag_of(node) in _OWN_SETTINGS)]


def _with_breaks(line: list[Piece]) -> list[Piece]:
    """On a slide a line break stands between runs, not in one."""
    return [(piece, look) for text, look in line for piece in re.split("(\n)", text) if piece]


def _cursor_after(old: list[Node]) -> Node:
    """A place-keeper behind the first stretch of runs that are replaced. New runs go in before it."""
    last = old[0]
    for node in old[1:]:
        if last.getnext() is not node:
            break
        last = node
    last.addnext(cursor := etree.Element("cursor"))
    return cursor


def _cursor_beside(run: Node, after: bool, text: str) -> tuple[Node, Node]:
    """The model for text that is put in next to a run, and the place-keeper for it."""
    cursor = etree.Element("cursor")
    if tag_of(run) == "tr":
        raise Fault(
            "was not changed: that column is part of a merged cell. Put the text in its first column."
        )
    if tag_of(run) == "p":
        run.insert(len(run) - len(run.findall("{*}endParaRPr")), cursor)
        return run, cursor
    if tag_of(run) == "oMath":
        edge = next(run.iterancestors("{*}oMathPara"), run)
        edge.addnext(cursor) if after else edge.addprevious(cursor)
        return main_run(next(run.iterancestors("{*}p"))), cursor
    # Words beside a link or a field are no part of it, but letters that go on from its own are.
    is_apart = bool(re.match(r"[.,;:!?)]*(?:\s|$)", text) if after else re.search(r"[\s(]$", text))
    is_new_line = text.startswith("\n") if after else text.endswith("\n")
    edge = field_edge(run, after=after, is_apart=is_apart, is_new_line=is_new_line)
    edge.addnext(cursor) if after else edge.addprevious(cursor)
    is_linked = run.find("{*}rPr/{*}hlinkClick") is not None or tag_of(run.getparent()) == "hyperlink"
    is_unlike = not text_of(run) or (is_apart and (is_linked or edge is not run)) or is_new_line
    model = main_run(next(run.iterancestors("{*}p"))) if is_unlike else run
    if is_apart and model.find("{*}rPr/{*}hlinkClick") is not None:
        etree.strip_elements(model := copy.deepcopy(model), "{*}hlinkClick")
    return model, cursor


def _step_out(cursor: Node) -> None:
    """Moves it out of its parent, which is split in two if need be."""
    parent, rest = cursor.getparent(), list(cursor.itersiblings())
    if cursor.getprevious() is None:
        parent.addprevious(cursor)
        return
    if rest:
        parent.addnext(twin := etree.Element(parent.tag, parent.attrib))
        twin.extend(rest)
    parent.addnext(cursor)


def neighbour(siblings: Iterable[Node]) -> Node:
    return next((node for node in siblings if tag_of(node) not in _BETWEEN_PARAGRAPHS), None)


def _holds_something(paragraph: Node) -> bool:
    objects = outermost(paragraph, "drawing", "pict", "object", "oMath", "footnoteRef", "endnoteRef")
    return bool(text_of(paragraph)) or next(objects, None) is not None


def _empty_like(model: Node, *settings: str) -> Node:
    node = etree.Element(model.tag)
    node.extend(copy.deepcopy(inner) for inner in model if tag_of(inner) in settings)
    etree.strip_elements(node, *(f"{{*}}{name}" for name in _NOT_FOR_NEW_ROWS))
    return node
