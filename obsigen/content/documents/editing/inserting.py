"""Puts new paragraphs and tables, or a comment, into a Word file, in the styles that it already uses."""

import itertools
from collections.abc import Iterator

from lxml import etree

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.looks import dress, new_run
from obsigen.content.documents.editing.markup import NO_LEAD, PLAIN, Lead
from obsigen.content.documents.editing.outline import Grid, Line, outline
from obsigen.content.documents.editing.paragraphs import (
    Styler,
    add_setting,
    is_clause,
    is_running_text,
    style_named,
    word_part,
)
from obsigen.content.documents.editing.revisions import Reviser, layout, neighbour, set_layout, settings_of
from obsigen.content.documents.editing.runs import Story, text_of
from obsigen.content.documents.editing.tables import new_table
from obsigen.content.documents.formats.package import attribute, tag_of
from obsigen.content.documents.formats.parts import Node, kin
from obsigen.content.documents.jobs import Fault

_DEEPEST_HEADING = 6
_MARKDOWN_NUMBERS = (r"[0-9]+\.", r"[0-9]+\)")


class Inserter:
    def __init__(self, reviser: Reviser, styler: Styler, part: str) -> None:
        self._reviser, self._styler, self._part = reviser, styler, part
        self.notes: list[str] = []
        self._twin: Node = None

    def insert(self, anchor: Node, markdown: str, *, is_row: bool) -> None:
        """`anchor` is the paragraph that `after` names, and `is_row` whether it named a table's row."""
        blocks = outline(markdown, lambda heading: self._shapes(anchor, heading))
        if len(blocks) > 1 and isinstance(first := blocks[0], Line) and self._is_title(anchor, first):
            blocks[0] = first._replace(lead=Lead(heading=_DEEPEST_HEADING))
        if isinstance(first := blocks[0], Line) and first.lead.heading and (own := self._section_of(anchor)):
            if (lead := self._lead(anchor)).label:  # a numbered title gets the next number
                blocks[0] = first._replace(lead=lead)
            self.notes.append("It follows all that stands under the title in `after`.")
            anchor = own[-1]
        above = last = self._place(anchor, blocks[0], is_row=is_row)
        added: list[Node] = []
        self._twin = None
        for number, block in enumerate(blocks):
            if isinstance(block, Grid):
                if tag_of(last) == "tbl":  # or Word would join the two
                    added.append(last := self._paragraph(last, Line(NO_LEAD, [])))
                last.addnext(table := new_table(self._reviser, self._part, last, block))
                added.append(last := table)
                if _needs_gap(table, blocks[number + 1 :]):
                    added.append(last := self._paragraph(last, Line(NO_LEAD, [])))
            else:
                has_heading = any(isinstance(one, Line) and one.lead.heading for one in blocks[:number])
                added.append(last := self._paragraph(last, block, None if has_heading else anchor))
        if _is_blank(above) and not _is_blank(last) and self._lead(last.getnext()).heading:
            last = self._blank_after(last, above)
        self._keep_last_mark(above, last)

    def _is_title(self, anchor: Node, line: Line) -> bool:
        """read_file shows a heading that was made by hand as plain text, so a new one is typed as that."""
        model = self._styler.heading_by_hand(anchor) if line.lead == NO_LEAD and len(line.text) < 60 else None
        if model is None or line.text.endswith(".") or self._styler.twin(anchor, line.text) is not None:
            return False
        is_bold = all("bold" in look.styles for _, look in line.pieces)
        return is_bold or line.text.endswith(":") == text_of(model).rstrip().endswith(":")

    def _section_of(self, title: Node) -> list[Node]:
        """What stands between a title that was made by hand and the next of its kind."""
        if self._lead(title).heading or not self._styler.looks_like_heading(title):
            return []

        def is_alike(node: Node) -> bool:
            has_shape = tag_of(node) == "p" and self._lead(node).shape == self._lead(title).shape
            return has_shape and self._styler.looks_like_heading(node, title)

        if not any(is_alike(node) for node in title.getparent() if node is not title):
            return []  # it is the document's own title
        following = title.itersiblings("{*}p", "{*}tbl", "{*}sdt")
        own = list(
            itertools.takewhile(lambda node: not (is_alike(node) or self._lead(node).heading), following)
        )
        while own and _is_blank(own[-1]):
            own.pop()
        return own

    def _lead(self, node: Node) -> Lead:
        return self._styler.leads.get(node, NO_LEAD)

    def _shapes(self, anchor: Node, heading: int) -> set[str]:
        """A bare number starts many a sentence, so it is a label only beside such a label."""
        own = self._lead(anchor).shape
        return {
            lead.shape
            for lead in self._styler.leads.values()
            if lead.heading == heading and (heading or not lead.label.isalnum() or lead.shape == own)
        }

    def _place(self, anchor: Node, first: Line | Grid, *, is_row: bool) -> Node:
        """The paragraph, table or control that the new text follows."""
        holder = next(anchor.iterancestors("{*}tc", "{*}txbxContent"), None)
        if holder is not None and tag_of(holder) == "tc":
            is_section = isinstance(first, Grid) or first.lead.heading
            if is_row or (is_section and len(holder.findall("{*}p")) == 1):
                return _outside_controls(next(anchor.iterancestors("{*}tbl")))
            self.notes.append(
                "It went into that cell. To follow the table, give `after` as a row with its | marks."
            )
        if isinstance(first, Line) and (own := list(self._subordinates(anchor, first.lead))):
            self.notes.append("It follows all that stands under the heading or item in `after`.")
            anchor = own[-1]
        return _outside_controls(anchor)

    def _subordinates(self, anchor: Node, new: Lead) -> Iterator[Node]:
        """What lies under a heading or an item, which a new one of its rank would take over."""
        old = self._lead(anchor)
        for node in anchor.itersiblings("{*}p", "{*}tbl", "{*}sdt"):
            leads = [self._lead(paragraph) for paragraph in node.iter("{*}p")]
            if 0 < new.heading <= old.heading:
                is_under = not any(0 < lead.heading <= old.heading for lead in leads)
            else:
                is_item = old.label and new.label and not (old.heading or new.heading)
                is_sibling = new.depth <= old.depth and self._in_list(anchor, new).depth <= old.depth
                is_under = bool(is_item and is_sibling and self._lead(node).depth > old.depth)
            if not is_under:
                return
            yield node

    def _in_list(self, above: Node, typed: Lead) -> Lead:
        """An item's place in the list that it follows. Markdown writes (c) as `1.`, and may not indent."""
        around = itertools.chain([above], above.itersiblings("{*}p", preceding=True))
        following = above.itersiblings("{*}p")
        items = [
            lead
            for nodes in (around, following)
            for lead in itertools.takewhile(
                lambda lead: lead.label and not lead.heading, map(self._lead, nodes)
            )
        ]
        kindred = [lead for lead in items if (lead.label == "-") == (typed.label == "-")]
        top = min((lead.depth for lead in items), default=0)
        fits = itertools.chain(
            (lead for lead in kindred if (lead.shape, lead.depth) == (typed.shape, typed.depth)),
            (lead for lead in kindred if lead.shape == typed.shape not in (r"\-", *_MARKDOWN_NUMBERS)),
            (lead for lead in kindred if lead.depth == max(typed.depth, top)),
            (lead for lead in kindred[:1] if not typed.depth and lead == self._lead(above)),
        )
        found = next(fits, typed)
        return typed if (found.shape, found.depth) == (typed.shape, typed.depth) else found

    def _paragraph(self, above: Node, line: Line, anchor: Node = None) -> Node:
        """`anchor` is given while the new text goes on from it, with no heading between."""
        lead, pieces, like = line.lead, line.pieces, None
        label = f"{lead.label} " if lead.label else ""
        # A list that is numbered by hand is followed only in a block that repeats another.
        may_repeat = lead.label != "-" and (not label or self._twin is not None)
        twin = self._twin = self._styler.twin(above, label + line.text, self._twin) if may_repeat else None
        if twin is not None:
            lead, pieces, like = NO_LEAD, [(label, PLAIN)] * bool(label) + pieces, twin
        elif anchor is not None and self._lead(anchor) == NO_LEAD and not lead.heading:
            is_list_by_hand = lead.label and markup.split_lead(text_of(anchor))[0].shape == lead.shape
            if is_list_by_hand:
                lead, pieces, like = NO_LEAD, [(f"{lead.label} ", PLAIN), *pieces], anchor
            elif lead == NO_LEAD and anchor.getparent() is above.getparent() and is_running_text(anchor):
                like = anchor
        elif anchor is not None and lead == NO_LEAD and self._lead(anchor).heading and is_clause(anchor):
            like = anchor
        if lead.label and not lead.heading:
            lead = self._in_list(above, lead)
        above.addnext(paragraph := etree.Element(kin(above, "p")))
        self._reviser.write(self._part, paragraph, pieces, paragraph)
        quote = style_named(self._reviser.parts, "quote") if line.is_quoted and lead == NO_LEAD else None
        if quote:
            add_setting(settings_of(paragraph), "pStyle", val=quote)
        else:
            like = self._styler.restyle(paragraph, lead, is_new=True, like=like, is_twin=twin is not None)
        if like is None or (lead.label and not lead.heading):
            return paragraph
        # Some people set a heading or each paragraph off with empty lines.
        before, after = like.getprevious(), paragraph.getnext() if like is above else like.getnext()
        if (
            _is_blank(before)
            and not _is_blank(above)
            and (lead.heading or like is twin or (_is_blank(after) and not self._lead(above).heading))
        ):
            self._blank_after(above, before)
        return self._blank_after(paragraph, after) if lead.heading and _is_blank(after) else paragraph

    def _blank_after(self, above: Node, model: Node) -> Node:
        above.addnext(blank := etree.Element(kin(above, "p")))
        set_layout(settings_of(blank), layout(model))
        self._reviser.write(self._part, blank, [], blank)
        return blank

    def _keep_last_mark(self, above: Node, last: Node) -> None:
        """The mark that ends a section, a cell or the text must stay its last, and Word can't reject it."""
        if tag_of(above) != "p" or tag_of(last) != "p":
            return
        following, section = neighbour(last.itersiblings()), above.find("{*}pPr/{*}sectPr")
        is_end = section is not None or following is None or tag_of(following) == "sectPr"
        if self._reviser.track and is_end and above.find("{*}pPr/{*}rPr/{*}ins") is None:
            etree.strip_elements(settings_of(last), "{*}ins")
            self._reviser.mark_end(above, "ins")
            self._reviser.note_old_layout(settings_of(last), layout(above))
        if section is not None:
            settings = settings_of(last)
            settings.insert(len(settings) - len(settings.findall("{*}pPrChange")), section)


def _is_blank(node: Node) -> bool:
    if node is None or tag_of(node) != "p" or text_of(node).strip():
        return False
    return next(node.iter("{*}drawing", "{*}pict", "{*}br", "{*}sectPr", "{*}numPr"), None) is None


def _outside_controls(node: Node) -> Node:
    """What follows a control's last paragraph is no part of the control."""
    while tag_of(holder := node.getparent()) == "sdtContent" and neighbour(node.itersiblings()) is None:
        node = holder.getparent()
    return node


def _needs_gap(table: Node, rest: list[Line | Grid]) -> bool:
    """A table has no space below it, and can't be the last thing in a cell or a document."""
    if rest:
        return isinstance(rest[0], Line) and not rest[0].lead.heading
    following, above = neighbour(table.itersiblings()), table.getprevious()
    ends_section = above.find("{*}pPr/{*}sectPr") is not None
    return following is None or tag_of(following) != "p" or bool(text_of(following)) or ends_section


def add_comment(reviser: Reviser, story: Story, span: range, text: str) -> None:
    runs = [node for node in story.take(span.start, span.stop) if tag_of(node) == "r"]
    if not runs:
        raise Fault("was not changed: `old` must be the words that the comment is about.")
    parts, first, last = reviser.parts, runs[0], runs[-1]
    word_part(parts, first, "comments").append(comment := reviser.mark(first, "comment"))
    key = {kin(first, "id"): attribute(comment, "id")}

    def sign(name: str, details: dict[str, str]) -> Node:
        run = etree.Element(kin(first, "r"))
        if style := style_named(parts, "annotation reference"):
            add_setting(add_setting(run, "rPr"), "rStyle", val=style)
        etree.SubElement(run, kin(first, name), details)
        return run

    for number, line in enumerate(text.strip().split("\n")):
        paragraph = add_setting(comment, "p")
        if style := style_named(parts, "annotation text"):
            add_setting(settings_of(paragraph), "pStyle", val=style)
        if not number:
            paragraph.append(sign("annotationRef", {}))
        paragraph.append(run := new_run(first, line))
        dress(run, paragraph, PLAIN)
    _in_paragraph(first).addprevious(etree.Element(kin(first, "commentRangeStart"), key))
    _in_paragraph(last).addnext(end := etree.Element(kin(first, "commentRangeEnd"), key))
    end.addnext(sign("commentReference", key))


def _in_paragraph(run: Node) -> Node:
    """The run, or the link, control or insertion around it: a comment must outlast a rejected insertion."""
    while tag_of(run.getparent()) != "p":
        run = run.getparent()
    return run
