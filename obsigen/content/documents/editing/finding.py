"""Finds an edit's text in a Word or PowerPoint file, as plain text or as read_file shows it."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.markup import BORDER
from obsigen.content.documents.editing.places import TextPlace
from obsigen.content.documents.editing.runs import Role, Story, is_word, text_of
from obsigen.content.documents.formats.package import tag_of, value_at
from obsigen.content.documents.formats.parts import Node
from obsigen.content.documents.jobs import Comment, Fault, Insertion, NewRow, TextEdit, listed
from obsigen.core.base.errors import Code
from obsigen.core.base.redaction import find_tokens, redact

# A model types the plain sign where a word processor put its own.
_ALIKE = {" ": "[ \xa0\u202f]", "'": "['\u2018\u2019]", '"': '["\u201c\u201d\u201e]', "-": "[-\u2011]"}
_SPACES = "[ \t\xa0\u202f]"
# What read_file puts around text that lies elsewhere in the file.
_SECTION = re.compile(r"## (?:Slide (\d+)(?: \(hidden\))?|Header|Footer|Footnotes|Endnotes|Comments)\n")
_LABEL = re.compile(r'(?m)^(?:Notes: |Comment: |Axes: |\[\^[ec]?\d+\]: )|^\[[\w ]*chart "(.*)"\]$')
_NUMBERED = re.compile(r"\(?\w{1,4}(?:\.\w{1,3})*[.)]? ")
_WITH_COMMENTS = ("document", "footnotes", "endnotes")
_UNFIT = {
    Insertion: "`after` is in a chart, diagram or comment. Give text of the paragraph to follow.",
    NewRow: "`after` is in no table. Give text of the row to follow, or make a table with `markdown`.",
    Comment: "`old` is in a header, footer, text box, chart or comment, where Word takes no comment.",
}


class Match(NamedTuple):
    place: TextPlace
    story: Story
    span: range


class Found(NamedTuple):
    matches: list[Match]
    old: str
    new: str
    is_marked: bool

    @property
    def amount(self) -> int:
        return sum(not match.place.is_copy for match in self.matches)


def search_marked(every: list[tuple[TextPlace, Story]], old: str, new: str, edit: TextEdit) -> Found:
    if section := _SECTION.match(old):
        if not new.startswith(section[0]):
            raise Fault(
                f"was not changed: read_file adds the line {section[0].strip()}. Leave it out of `old`."
            )
        old, new = old[section.end() :], new[section.end() :]
        every = [pair for pair in every if not section[1] or pair[0].slide == int(section[1])]
    if _LABEL.search(old):
        old, new = (_LABEL.sub(lambda label: label[1] or "", text) for text in (old, new))
    old, new = markup.protected(old), markup.protected(new)
    for typed in dict.fromkeys((markup.with_borders(old), old)):
        found = typed.strip(" \t\n") and search(every, markup.plain(typed), typed, new, edit, is_marked=True)
        if found and found.amount:
            return found
    # A heading's number may be copied without the marks before it.
    for marks in ("#" * level + " " for level in range(1, 7)) if _NUMBERED.match(old) else ():
        whole = new if new.startswith("#") or not _NUMBERED.match(new) else marks + new
        if (
            found := search(every, markup.plain(marks + old), marks + old, whole, edit, is_marked=True)
        ).amount:
            return found
    return Found([], old, new, is_marked=True)


def search(
    every: list[tuple[TextPlace, Story]], text: str, old: str, new: str, edit: TextEdit, *, is_marked: bool
) -> Found:
    found = Found([], old, new, is_marked)
    for form in dict.fromkeys((text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text))):
        pattern = pattern_of(form, is_marked=is_marked)
        matches = [
            Match(place, story, range(*match.span()))
            for place, story in every
            for match in _matches(pattern, story.text)
            if not (is_marked and _cuts_a_mark(story, *match.span()))
        ]
        in_text = found._replace(matches=[match for match in matches if not match.place.is_aside])
        found = in_text if in_text.amount and not edit.everywhere else found._replace(matches=matches)
        if found.amount:
            break
    return found


def pattern_of(text: str, *, is_marked: bool) -> re.Pattern[str]:
    """read_file shows a cell's spaces as one, and pads its borders."""
    if not is_marked:
        return re.compile("\xad?".join(_ALIKE.get(letter, re.escape(letter)) for letter in text))
    loose = {**_ALIKE, " ": f"{_SPACES}++", BORDER: f"{_SPACES}*+{BORDER}{_SPACES}*+"}
    return re.compile(
        "\xad?".join(loose.get(letter, re.escape(letter)) for letter in re.sub(" +", " ", text))
    )


def _cuts_a_mark(story: Story, start: int, end: int) -> bool:
    """`# Scope` is not in `## Scope`, nor `1 Scope` in `2.1 Scope`."""
    return any(
        atom.role in (Role.LEAD, Role.OBJECT)
        and (atom.text[: max(start - at, 0)].strip() or end < at + len(atom.text))
        for at, atom in story.atoms(start, end)
    )


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """None inside a token, or trying `old` after `old` would spell it out."""
    start = 0
    for token in find_tokens(text):
        yield from pattern.finditer(text, start, token.start)
        start = token.end
    yield from pattern.finditer(text, start)


def anchors(found: Found, edit: Insertion | NewRow | Comment) -> list[tuple[Match, Node]]:
    """The one paragraph or row that is meant, and then its copy, since a text box is stored twice."""
    every = [(match, _anchor(match, found, edit)) for match in found.matches]
    every = [(match, node) for match, node in every if node is not None]
    if not isinstance(edit, Comment):
        every = list({node: (match, node) for match, node in every}.values())
    meant = [(match, node) for match, node in every if not match.place.is_copy]
    if not meant:
        raise Fault(f"was not changed: {_UNFIT[type(edit)]}")
    # A heading is also in the contents, and often in a header or a sentence.
    for is_likelier in (
        _is_in_body,
        _is_outside_contents,
        *(() if isinstance(edit, Comment) else (_is_whole,)),
    ):
        meant = [(match, node) for match, node in meant if is_likelier(match)] or meant
    if len(meant) > 1:
        argument = "old" if isinstance(edit, Comment) else "after"
        raise Fault(
            f"was not changed: `{argument}` occurs {len(meant)} times. Add the text before the one you mean. "
            f"They follow: {listed(repr(_text_before(match)) for match, _ in meant)}.",
            Code.AMBIGUOUS,
        )
    around = next(meant[0][1].iterancestors("{*}AlternateContent"), None)
    copies = [
        (match, node) for match, node in every if match.place.is_copy and around in node.iterancestors()
    ]
    return meant + [(match, node) for match, node in copies if text_of([node]) == text_of([meant[0][1]])][:1]


def _text_before(match: Match) -> str:
    return redact(match.story.text[: match.span.start])[-40:].replace(BORDER, "|")


def _anchor(match: Match, found: Found, edit: Insertion | NewRow | Comment) -> Node:
    """The paragraph in which it ends, or for a new row its row. None where that edit can't be made."""
    last = match.story.at(match.span.stop - 1)
    is_row = BORDER in found.old
    node = (
        list(last.node.iter("{*}p"))[-1]
        if last.role is Role.GRID
        else match.story.paragraph_at(match.span.stop - 1)
    )
    if node is None or (isinstance(edit, Comment) and tag_of(match.place.holder) not in _WITH_COMMENTS):
        return None
    if isinstance(edit, NewRow):
        rows = [row for row in node.iterancestors("{*}tr") if match.place.holder in row.iterancestors()]
        return rows[-1 if is_row else 0] if rows else None
    is_text = is_word(node) or tag_of(match.place.holder) in ("sld", "notes")
    return node if is_text and tag_of(match.place.holder) != "comments" else None


def _is_in_body(match: Match) -> bool:
    return tag_of(match.place.holder.getroottree().getroot()) in ("document", "sld")


def _is_outside_contents(match: Match) -> bool:
    paragraph = match.story.paragraph_at(match.span.start)
    if paragraph is None:
        return True
    has_page = any("PAGEREF _Toc" in (code.text or "") for code in paragraph.iter("{*}instrText"))
    return not (has_page or value_at(paragraph, "pPr/pStyle").startswith("TOC"))


def _is_whole(match: Match) -> bool:
    return match.story.starts_paragraph(match.span.start) and match.story.at(match.span.stop).role is Role.END
