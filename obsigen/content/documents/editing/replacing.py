"""Carries out one replacement: only the words that differ change, and marks become real structure."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.markup import BORDER, NO_LEAD, PLAIN, Lead, Piece
from obsigen.content.documents.editing.paragraphs import Styler, is_in_title
from obsigen.content.documents.editing.revisions import Reviser
from obsigen.content.documents.editing.runs import Role, Story, is_word, text_of
from obsigen.content.documents.editing.sources import filled_in
from obsigen.content.documents.formats.package import outermost, tag_of, value_at
from obsigen.content.documents.formats.parts import Node
from obsigen.content.documents.jobs import Fault

_MARK = r"\[(?:\^[ec]?\d+|Picture(?:: [^\]\n]*)?|Embedded file)\]"
_WORDS = re.compile(rf"{_MARK}|[\w\xad]+(?:[.,]\d+)*|[ \xa0]+|.", re.DOTALL)
_REMOVABLE = ("footnoteReference", "endnoteReference", "drawing", "pict", "AlternateContent", "sym")
_SAME_ROWS = "Keep each row's `|` marks as read_file shows them, and add or remove whole rows."

_Token = tuple[Piece, ...]


class _Line(NamedTuple):
    """Of the text as it is."""

    span: range
    typed: str


@dataclass
class Replacer:
    reviser: Reviser
    styler: Callable[[], Styler]
    """Finding the leads takes a reading of the whole file, which most edits do not need."""
    part: str
    story: Story
    is_marked: bool
    """Whether `old` was found with read_file's marks."""
    renumbered: dict[Node, Lead] = field(default_factory=dict)
    """Paragraphs whose automatic number was typed otherwise than it was."""

    def replace(self, span: range, old: str, new: str) -> None:
        """`old` and `new` are as `markup.protected` gives them."""
        if old.endswith("\n") and (new.endswith("\n") or self.story.at(span.stop - 1).role is Role.GRID):
            span, old, new = range(span.start, span.stop - 1), old[:-1], new.removesuffix("\n")
        if self._around_title(span, old, new):
            return
        if not new and BORDER not in old and self._ends_whole_item(span):
            span, old = range(span.start, span.stop + 1), old + "\n"
        if BORDER in old:
            self._with_rows(span, old, markup.with_borders(new))
        elif "|" not in self._text(span) and re.search(r"(?m)^\|.*\|\n\|.*\|$|\n\|.*\|$", new):
            raise Fault(
                "was not changed: `new` has a table's row, and `old` has none. To add rows, take in a whole "
                "row of the table. A new table needs obsigen-python. Write \\| for a plain bar."
            )
        else:
            self._words(span, old, new)

    def _around_title(self, span: range, old: str, new: str) -> bool:
        """Replaces a slide's title and the text below it apart, so that new lines go to that text."""
        atoms = self.story.atoms(span.start, span.stop - 1)
        ends = (at for at, atom in atoms if atom.role is Role.END and _ends_title(atom.node))
        if (end := next(ends, None)) is None:
            return False
        count = self.story.text.count("\n", span.start, end) + 1
        before, after = old.split("\n"), new.split("\n")
        if before[:count] != after[:count] and (len(after) <= count or after[count - 1] in before[count:]):
            return False
        self.replace(range(end + 1, span.stop), "\n".join(before[count:]), "\n".join(after[count:]))
        self.replace(range(span.start, end), "\n".join(before[:count]), "\n".join(after[:count]))
        return True

    def _ends_whole_item(self, span: range) -> bool:
        """Whether a bullet, number or heading would be left with nothing after it."""
        end = self.story.at(span.stop)
        return (
            span.stop < len(self.story.text)
            and (end.role, end.text) == (Role.END, "\n")
            and self.story.starts_paragraph(span.start)
            and not self._text(span).endswith("\n")
            and (end.node in self.styler().leads or _is_line_of_slide(end.node))
            and (self.is_marked or next(outermost(end.node, *_REMOVABLE, "object", "oMath"), None) is None)
        )

    def _text(self, span: range) -> str:
        return self.story.text[span.start : span.stop]

    def _cut(self, span: range, typed: str, sign: str) -> list[_Line]:
        starts = accumulate((len(text) + 1 for text in self._text(span).split(sign)), initial=span.start)
        spans = [range(start, end - 1) for start, end in pairwise(starts)]
        return list(map(_Line, spans, typed.split(sign)))

    def _with_rows(self, span: range, old: str, new: str) -> None:
        lines = self._cut(span, old, "\n")
        before = [(is_row, [*run]) for is_row, run in groupby(lines, lambda line: BORDER in line.typed)]
        after = [(is_row, [*run]) for is_row, run in groupby(new.split("\n"), lambda line: BORDER in line)]
        if not new:
            after = [(is_row, []) for is_row, _ in before]
        if [is_row for is_row, _ in before] != [is_row for is_row, _ in after]:
            raise Fault(f"was not changed: {_SAME_ROWS} Edit the text around the table by itself.")
        for (is_row, old_lines), (_, new_lines) in reversed(list(zip(before, after, strict=True))):
            if is_row:
                self._rows(old_lines, new_lines)
            else:
                whole = range(old_lines[0].span.start, old_lines[-1].span.stop)
                self._words(whole, "\n".join(line.typed for line in old_lines), "\n".join(new_lines))

    def _rows(self, old: list[_Line], new: list[str]) -> None:
        rows = [self._row_at(line) for line in old]
        steps = difflib.SequenceMatcher(None, [line.typed for line in old], new, autojunk=False).get_opcodes()
        for action, old_start, old_end, new_start, new_end in reversed(steps):
            if action == "equal":
                continue
            paired = min(old_end - old_start, new_end - new_start)
            for typed in reversed(new[new_start + paired : new_end]):
                self._add_row(rows[max(old_start + paired - 1, 0)], typed, after=bool(old_start + paired))
            for index in range(old_start + paired, old_end):
                if self._row_length(old[index].span.start) != len(old[index].span) or _is_merged(rows[index]):
                    raise Fault(
                        f"was not changed: a row goes only whole, and if no cell spans rows. {_SAME_ROWS}"
                    )
                self.reviser.delete_row(rows[index])
            for offset in reversed(range(paired)):
                cells = self._cut(*old[old_start + offset], BORDER)
                if len(cells) != len(texts := new[new_start + offset].split(BORDER)):
                    raise Fault(f"was not changed: a row would get another number of cells. {_SAME_ROWS}")
                for cell, text in reversed(list(zip(cells, texts, strict=True))):
                    if cell.typed != text:
                        self._cell(cell, text)

    def _cell(self, cell: _Line, text: str) -> None:
        span = self._trimmed(cell.span)
        position, first = next(self.story.atoms(span.start, span.start + 1))
        if first.role is Role.LEAD and first.text.strip() == cell.typed:  # it has only its automatic number
            end = position + len(first.text)
            self._words(range(end, end), "", text.removeprefix(cell.typed).lstrip())
        else:
            self._words(span, cell.typed, text)

    def _row_at(self, line: _Line) -> Node:
        node = self.story.at(self.story.text.index(BORDER, line.span.start)).node
        return node if tag_of(node) == "tr" else next(node.iterancestors("{*}tr"))

    def _row_length(self, position: int) -> int:
        return self.story.text.index("\n", position) - self.story.text.rfind("\n", 0, position) - 1

    def _trimmed(self, span: range) -> range:
        text = self._text(span)
        start = span.start + len(text) - len(text.lstrip()) if text.strip() else span.start
        return range(start, start + len(text.strip()))

    def _add_row(self, anchor: Node, typed: str, *, after: bool) -> None:
        below = next(anchor.itersiblings("{*}tr"), None)
        is_header = next(anchor.itersiblings("{*}tr", preceding=True), None) is None
        model = below if is_header and after and below is not None else anchor
        spans = [int(value_at(cell, "tcPr/gridSpan", "1")) for cell in outermost(model, "tc")]
        columns = list(accumulate(spans, initial=1 + int(value_at(model, "trPr/gridBefore", "0"))))
        texts = typed.split(BORDER)
        is_astray = any(text for at, text in enumerate(texts) if at not in columns[:-1])
        if len(texts) != columns[-1] + 1 or is_astray:
            raise Fault(f"was not changed: a new row needs the cells of the one beside it. {_SAME_ROWS}")
        if _is_merged(anchor) or _is_merged(model):
            raise Fault(
                "was not changed: cells there span rows. Add the row elsewhere, or use obsigen-python."
            )
        row = self.reviser.add_row(self.part, model, [markup.pieces(texts[at]) for at in columns[:-1]])
        anchor.addnext(row) if after else anchor.addprevious(row)

    def _words(self, span: range, old: str, new: str) -> None:
        new = filled_in(self.story, span, old, new, track=self.reviser.track) if span else new
        positions, typed_old, shown = self._without_leads(span, old)
        actual = "".join(self.story.text[at] for at in positions)
        leads, lines = self._parsed(span, new, actual, has_leads=any(shown))
        offsets = [*(match.start() for match in _WORDS.finditer(actual)), len(actual)]
        before = _tokens([markup.pieces(line) if self.is_marked else [(line, PLAIN)] for line in typed_old])
        if len(before) != len(offsets) - 1:  # else what was typed is compared, so that look-alikes stay
            before = _tokens([[(line, PLAIN)] for line in actual.split("\n")])
        after, places = _tokens(lines), [*positions, span.stop]
        ends = [self.story.paragraph_at(span.stop)]
        starts_paragraph = self.story.starts_paragraph(places[0])
        kept = [not starts_paragraph, *[False] * (len(lines) - 1)]
        kept[-1] |= span.stop < len(self.story.text) and self.story.at(span.stop).role is not Role.END
        steps = difflib.SequenceMatcher(None, before, after, autojunk=len(before) > 2000).get_opcodes()
        for action, old_start, old_end, new_start, new_end in reversed(steps):
            first, last = offsets[old_start], offsets[old_end]
            if action == "equal":
                breaks = (self.story.at(places[at]) for at in range(first, last) if actual[at] == "\n")
                ends[:0] = [atom.node if atom.role is Role.END else None for atom in breaks]
                _note_kept(kept, after, new_start, new_end)
            else:
                changed = range(places[first], places[last - 1] + 1 if last > first else places[first])
                leads_in = action == "insert" and not old_start and bool(before)
                ends[:0] = self._change(
                    changed, before[old_start:old_end], after[new_start:new_end], leads_in
                )
        if any(lead != NO_LEAD for lead in leads) or any(shown) or len(lines) > len(typed_old):
            if len(lines) <= len(typed_old) or not any(kept):
                kept[: len(typed_old)] = [True] * len(kept[: len(typed_old)])
            self._structure(leads, ends, kept, starts_paragraph=starts_paragraph, had=shown)

    def _without_leads(self, span: range, old: str) -> tuple[list[int], list[str], list[str]]:
        """The positions of the text itself, the lines of `old`, and the lead that each had there."""
        positions, lines, leads = list[int](), [], []
        for line in self._cut(span, old, "\n"):
            atom, start, typed = self.story.at(line.span.start), line.span.start, line.typed
            has_lead = atom.role is Role.LEAD and bool(line.span)
            if has_lead:
                start = min(next(self.story.atoms(start, start + 1))[0] + len(atom.text), line.span.stop)
                typed = typed.lstrip(" ")[len(atom.text.strip()) :].lstrip(" ")
            positions += range(start, min(line.span.stop + 1, span.stop))
            lines.append(typed)
            leads.append(atom.text if has_lead else "")
        return positions, lines, leads

    def _parsed(
        self, span: range, new: str, actual: str, *, has_leads: bool
    ) -> tuple[list[Lead], list[list[Piece]]]:
        """Each line's lead and text. A mark that the document has as plain text is plain text."""
        lines, literal = new.split("\n"), "" if self.is_marked else actual
        if len(lines) == 1 and not has_leads and markup.split_lead(new)[0] == NO_LEAD:
            return [NO_LEAD], [markup.pieces(new, literal)]
        atoms = self.story.atoms(span.start, span.stop + 1)
        paragraphs = {atom.node for _, atom in atoms if atom.role is Role.END}
        paragraphs |= {self.story.paragraph_at(span.stop)} - {None}
        known = self.styler().leads
        own = {known[paragraph].shape for paragraph in paragraphs if paragraph in known}
        # A bare number starts many a sentence, so it is a label only beside such a label.
        shapes = {lead.shape for lead in known.values() if not lead.label.isalnum()}
        if has_leads:
            shapes |= own
        as_text = {
            (lead.heading, lead.shape)
            for paragraph in paragraphs
            if (lead := markup.split_lead(text_of(paragraph), shapes)[0]) != NO_LEAD
        }
        parsed = []
        for number, line in enumerate(lines):
            lead, text = markup.split_lead(line, shapes)
            if has_leads and lead == NO_LEAD and not all(map(is_word, paragraphs)):
                text = line.lstrip(" ")  # on a slide, an indent is all that marks a level
                lead = Lead(0, min((len(line) - len(text)) // 2, 8))
            if (lead.heading, lead.shape) in as_text or not (
                number or has_leads or self._may_lead(span, lead, paragraphs, own, len(lines))
            ):
                lead, text = NO_LEAD, line
            parsed.append((lead, markup.pieces(text, literal)))
        if any(lead != NO_LEAD for lead, _ in parsed) and "\n\n" not in actual:  # Markdown's blank lines
            parsed = [line for at, line in enumerate(parsed) if line[1] or at in (0, len(parsed) - 1)]
        return [lead for lead, _ in parsed], [pieces for _, pieces in parsed]

    def _may_lead(self, span: range, lead: Lead, paragraphs: set[Node], own: set[str], lines: int) -> bool:
        """Whether `new` begins with a mark. Alone, `3. März` is a date, and in a cell `# of days` a title."""
        if not self.story.starts_paragraph(span.start):
            return False
        is_in_cell = any(tag_of(above) == "tc" for node in paragraphs for above in node.iterancestors())
        is_number = not lead.heading and lead.label != "-"
        return lines > 1 or lead.shape in own - {""} or not (is_in_cell or is_number)

    def _change(self, span: range, old: list[_Token], new: list[_Token], leads_in: bool) -> list[Node]:
        """New text that `leads_in` to the old looks like that, and not like what stands before both."""
        for position, atom in self.story.atoms(span.start, span.stop) if span else ():
            is_whole = span.start <= position and position + len(atom.text) <= span.stop
            if atom.role is Role.GRID or atom.text == BORDER:
                raise Fault(f"was not changed: {_SAME_ROWS}")
            if atom.role is Role.OBJECT and not (is_whole and tag_of(atom.node) in _REMOVABLE):
                raise Fault(f"was not changed: {atom.text} is not text. Keep it in `new` as it is.")
        lines: list[list[Piece]] = [[]]
        for token in new:
            if re.fullmatch(_MARK, text := "".join(piece for piece, _ in token)) and self.is_marked:
                raise Fault(f"was not changed: {text} can't be moved or changed. Edit the text on each side.")
            lines.append([]) if text == "\n" else lines[-1].extend(token)
        without = frozenset(style for token in old for _, look in token for style in look.styles)
        following = self.story.at(span.start).node if leads_in else None
        like = following.getparent() if following is not None and tag_of(following) == "t" else None
        return self.reviser.replace(self.part, self.story, span, list(map(_joined, lines)), without, like)

    def _structure(
        self, leads: list[Lead], ends: list[Node], kept: list[bool], *, starts_paragraph: bool, had: list[str]
    ) -> None:
        """`ends` has the paragraph that each line ends, or None for a line break within one."""
        styler = self.styler()
        for end in reversed(ends):
            if (whole := self.reviser.halves.get(end)) in styler.leads:
                styler.leads.setdefault(end, styler.leads[whole])
        for number, lead in enumerate(leads):
            paragraph = next((end for end in ends[number:] if end is not None), None)
            if paragraph is None or paragraph.getparent() is None:
                continue
            if not (ends[number - 1] is not None if number else starts_paragraph):
                if lead != NO_LEAD:
                    raise Fault("was not changed: a heading or item can't start after that line break.")
                continue
            now, is_new = styler.leads.get(paragraph, NO_LEAD), not kept[number]
            if lead == NO_LEAD:
                was_typed = now in map(markup.shown_lead, had)
                wanted = now != NO_LEAD and (was_typed or (is_new and is_word(paragraph)))
                wanted = wanted and (bool(text_of(paragraph)) or is_new)
            else:
                wanted = (lead.heading, lead.depth) != (now.heading, now.depth) or (
                    lead.shape != now.shape and bool(lead.label or not lead.heading)
                )
            if wanted and number and lead.label and is_in_title(paragraph):
                raise Fault(
                    "was not changed: that item would stand in the slide's title. Put a line of the text "
                    "below the title into `old`. If there is none, use obsigen-python."
                )
            if wanted:
                styler.restyle(paragraph, lead, is_new=is_new)
            elif lead.label not in ("", now.label) and not is_new:
                self.renumbered[paragraph] = lead


def _ends_title(paragraph: Node) -> bool:
    return is_in_title(paragraph) and paragraph.getnext() is None


def _is_line_of_slide(paragraph: Node) -> bool:
    """Its bullet may come from the layout, and read_file shows none."""
    return not is_word(paragraph) and len(paragraph.getparent().findall("{*}p")) > 1


def _tokens(lines: list[list[Piece]]) -> list[_Token]:
    """Words, spaces and signs, each as its pieces: half a word can be bold."""
    tokens: list[_Token] = []
    for number, line in enumerate(lines):
        letters = [(letter, look) for text, look in line for letter in text]
        words = _WORDS.finditer("".join(text for text, _ in line))
        tokens += [(("\n", PLAIN),)] if number else []
        tokens += (tuple(_joined(letters[word.start() : word.end()])) for word in words)
    return tokens


def _joined(pieces: list[Piece]) -> list[Piece]:
    alike = groupby(pieces, key=lambda piece: piece[1])
    return [("".join(text for text, _ in group), look) for look, group in alike]


def _note_kept(kept: list[bool], tokens: list[_Token], start: int, end: int) -> None:
    """Marks the lines of `new` that hold one of these words, which stay from the old text."""
    if len(kept) > 1:
        line = sum(token[0][0] == "\n" for token in tokens[:start])
        for token in tokens[start:end]:
            line += token[0][0] == "\n"
            kept[line] |= token[0][0][0].isalnum()


def _is_merged(row: Node) -> bool:
    return bool(row.xpath("*/*/*[local-name()='vMerge'] | *[@rowSpan > 1 or @vMerge]"))
