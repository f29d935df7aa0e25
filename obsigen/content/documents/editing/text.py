"""Changes the text of a Word or PowerPoint file: replaces it, adds to it or comments on it."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.finding import Found, Match, anchors, pattern_of, search, search_marked
from obsigen.content.documents.editing.inserting import Inserter, add_comment
from obsigen.content.documents.editing.markup import BORDER
from obsigen.content.documents.editing.paragraphs import Styler, is_in_title
from obsigen.content.documents.editing.places import TextPlace, rename_in_chart_data, shown_marks, text_places
from obsigen.content.documents.editing.replacing import Replacer
from obsigen.content.documents.editing.revisions import Reviser
from obsigen.content.documents.editing.runs import Role, Shown, Story, is_word
from obsigen.content.documents.editing.sources import Sources
from obsigen.content.documents.editing.tables import add_row_after
from obsigen.content.documents.formats.package import TRUE, attribute, is_on, tag_of
from obsigen.content.documents.formats.parts import Node, Parts
from obsigen.content.documents.jobs import Comment, Fault, Insertion, NewRow, TextEdit, listed
from obsigen.content.documents.reading.drawings import chart_figures
from obsigen.content.documents.reading.layout import Notices
from obsigen.content.documents.reading.slides import slide_lines
from obsigen.content.documents.reading.word import word_lines
from obsigen.content.text.editing import near_lines
from obsigen.core.access.disclosure import check_none_bared
from obsigen.core.base.errors import Code
from obsigen.core.base.redaction import MARKER, find_tokens, redact

_MOST_PLACES = 20_000
NOT_XML = re.compile("[\0-\x08\x0b-\x1f\ufdd0-\ufdef\ufffe\uffff]")
_NEW_SLIDE = re.compile(r"(?m)^## Slide \d+")
_NEW_IN_WORD = re.compile(r"(?m)^## (?:Header|Footer)$|(?<!\\)\[\^[ec]?\d+\]")
_PICTURE = re.compile(r"!\[[^\]\n]*\]\([^)\n]+\)")
_FIGURES_IN_WORD = "edit_file changes no figure or date of a chart in Word: use obsigen-python."
_FIGURES_ON_SLIDES = 'To change a chart, give {"slide": 2, "chart_rows": [["", "Q1"], ["Sales", 120]]}.'
_ABOUT_LINKS = "To change a link's address, replace its text with [text](address). "
_MOST_SPELLINGS = 5
_CITATION = re.compile(r"(?:\b(?:[A-ZÄÖÜ]\w{3,}\.?|sections?|clauses?)|§)[ \xa0](\d+(?:\.\d+)*)\b")
_ASIDE = re.compile(r"\n(?:Notes|Comment): ")


class Text:
    def __init__(self, parts: Parts, *, is_deck: bool, track: bool) -> None:
        self.notes: list[str] = []
        settings = [
            node for name in parts.related(parts.main or "", "settings") for node in parts.parse(name)
        ]
        if not track and any(is_on(node) for node in settings if tag_of(node) == "trackRevisions"):
            self.notes.append(
                "The document is set to track changes, but this edit had no `track`. Tell the user."
            )
        if any(map(_forbids_edits, settings)):
            self.notes.append("Its author protected it against edits in Word. Tell the user.")
        self._parts, self._is_deck = parts, is_deck
        self._about_figures = _FIGURES_ON_SLIDES if is_deck else _FIGURES_IN_WORD
        self._places = text_places(parts, is_deck=is_deck)
        self._roots = {place.part: parts.parse(place.part) for place in self._places}
        self._reviser = Reviser(parts, self._roots.values(), track=track)
        self._sources = Sources(parts, self._roots, self._reviser.delete if track else None)
        self._renumbered: dict[Node, markup.Lead] = {}
        self._edited: set[str] = set()
        self._labels: dict[str, dict[str, str]] = defaultdict(dict)

    def apply(self, edit: TextEdit | Insertion | NewRow | Comment) -> int:
        """Gives the number of replacements."""
        if isinstance(edit, TextEdit):
            return self._replace(edit)
        self._add(edit)
        return 0

    def _replace(self, edit: TextEdit) -> int:
        old, new = map(_with_plain_line_ends, (edit.old, edit.new))
        if MARKER.search(old + new) or NOT_XML.search(new) or BORDER in old:
            raise Fault(
                "was not changed: an edit of a document can't hold a [redacted ...] marker or a control "
                "character."
            )
        self._refuse_additions(old, new)
        shown = cache(self._shown)
        plain = [(place, Story(place.holder)) for place in self._places]
        found = self._find(plain, shown, TextEdit(old, new, edit.everywhere), "old")
        self._check(found, edit)
        if self._is_deck:
            found = self._with_notes(found, old, new)
        tokens = _tokens([story for _, story in plain])
        styler = cache(lambda: Styler(self._reviser, _leads(shown())))
        is_one_line = found.new and "\n" not in found.new
        if not is_one_line or found.is_marked or markup.split_lead(found.new)[0] != markup.NO_LEAD:
            styler()  # before anything changes
        for place, story, span in reversed(found.matches):
            replacer = Replacer(self._reviser, styler, place.part, story, found.is_marked, self._renumbered)
            replacer.replace(span, found.old, found.new)
            self._edited.add(place.part)
        if tokens:
            check_none_bared(tokens, _tokens([Story(place.holder) for place in self._places]))
        return found.amount

    def _add(self, edit: Insertion | NewRow | Comment) -> None:
        argument, typed = ("old", edit.old) if isinstance(edit, Comment) else ("after", edit.after)
        typed = _with_plain_line_ends(typed).strip("\n")
        if not typed.strip():
            raise Fault(f"was not changed: `{argument}` is empty. Copy some words from read_file.")
        shown, tokens = self._shown(), self._tokens_as_read()
        plain = [(place, Story(place.holder)) for place in self._places if not place.value]
        found = self._find(plain, lambda: shown, TextEdit(typed, typed), argument)
        for match, node in anchors(found, edit):
            part = match.place.part
            if isinstance(edit, Comment):
                add_comment(self._reviser, match.story, match.span, _with_plain_line_ends(edit.text))
            elif isinstance(edit, NewRow):
                self.notes += add_row_after(
                    self._reviser, part, node, list(map(_with_plain_line_ends, edit.cells))
                )
            else:
                self._refuse_additions("", markdown := _with_plain_line_ends(edit.markdown))
                self._insert(match, node, markdown, _leads(shown), is_row=BORDER in found.old)
            self._edited.add(part)
        if tokens:
            check_none_bared(tokens, self._tokens_as_read())

    def _insert(
        self, match: Match, paragraph: Node, markdown: str, leads: dict[Node, markup.Lead], *, is_row: bool
    ) -> None:
        styler = Styler(self._reviser, dict(leads))
        if self._is_deck:
            if is_in_title(paragraph) or _ASIDE.search(f"\n{markdown}"):
                raise Fault("was not changed: on a slide, `after` is a line of the text that is to go on.")
            story, lines = match.story, re.sub(r"\n+", "\n", markup.protected(markdown).strip("\n"))
            end = next(
                at for at, atom in story.atoms(0, len(story.text)) if atom[::2] == (paragraph, Role.END)
            )
            replacer = Replacer(self._reviser, lambda: styler, match.place.part, story, is_marked=False)
            replacer.replace(range(end, end), "", f"\n{lines}")
            return
        (inserter := Inserter(self._reviser, styler, match.place.part)).insert(
            paragraph, markdown, is_row=is_row
        )
        self.notes += inserter.notes
        now = _leads(self._shown())
        codes = (code.text or "" for code in self._roots[match.place.part].iter("{*}instrText"))
        if re.search(r"(?m)^#", markdown) and any(code.lstrip().startswith("TOC") for code in codes):
            self.notes.append(
                "The table of contents lacks the new heading until the user updates it in Word."
            )
        moved = {
            old.label.strip("."): now[node].label for node, old in leads.items() if now.get(node, old) != old
        }
        text = "".join(Story(place.holder).text for place in self._places)
        if cited := [found[0] for found in _CITATION.finditer(text) if found[1] in moved]:
            self.notes.append(
                f"Later numbers have moved on, and the text still cites the old ones: {listed(cited)}. "
                "Correct these, or tell the user."
            )

    def _tokens_as_read(self) -> set[str]:
        """A comment's mark or a new row can part a password from the word that shows it to be one."""
        reader = (
            slide_lines(self._parts, None, Notices()) if self._is_deck else word_lines(self._parts, Notices())
        )
        return {token.marker for token in find_tokens("\n".join(reader))}

    def _find(
        self, plain: list[tuple[TextPlace, Story]], shown: Callable[[], Shown], edit: TextEdit, argument: str
    ) -> Found:
        old, new = edit.old, edit.new
        found = search(plain, old, old, new if "\\" in old else markup.protected(new), edit, is_marked=False)
        if not found.amount:
            found = search_marked(
                [(place, Story(place.holder, shown())) for place, _ in plain], old, new, edit
            )
        if not found.amount:
            advice = near_lines(
                redact("".join(story.text for place, story in plain if not place.is_copy)), old
            )
            rows = "Of a chart's row, or a table within a table, give one label alone. " if "|" in old else ""
            link = _ABOUT_LINKS if "://" in old else ""
            if {cell.strip() for cell in old.split("|")} & self._figures():
                advice = f"{self._about_figures} {advice}"
            raise Fault(
                f"was not changed: `{argument}` is not in its text. {rows}{link}{advice}", Code.NO_MATCH
            )
        return found

    def saved(self) -> bytes:
        parts = self._parts
        for place in self._places:
            if (renamed := place.store()) and tag_of(self._roots[place.part]) == "chartSpace":
                self._labels[place.part].update([renamed])
        if not all([rename_in_chart_data(parts, *labels) for labels in self._labels.items()]):  # noqa: C419
            self.notes.append("A chart takes its labels from another file. Change them there too.")
        self.notes += self._sources.follow()
        now = _leads(self._shown()) if self._renumbered else {}
        for paragraph, lead in self._renumbered.items():
            if (label := now.get(paragraph, lead).label) != lead.label:
                raise Fault(
                    f"was not changed: its numbers are automatic, and {lead.label} would read {label}. "
                    "Leave the numbers as they are, or out: they follow when items are added or removed."
                )
        for root in filter(is_word, map(self._roots.get, self._edited)):
            self._reviser.renumber(root)
        return parts.saved()

    def note_what_stays(self, edits: list[TextEdit]) -> None:
        """What a reader would take for `old`, and would expect `all` to have replaced."""
        if not edits:
            return
        text = "".join(Story(place.holder).text for place in self._places)
        text, figures = MARKER.sub("\n", redact(text)), "\n".join(self._figures())
        spellings = dict[str, None]()
        for edit in edits:
            exact = pattern_of(edit.old, is_marked=False)
            alike = re.compile(rf"(?<!\w)(?<!\d\.){exact.pattern}(?!\w|\.\d)", re.IGNORECASE)
            others = (found for found in alike.findall(text) if not exact.fullmatch(found))
            spellings |= dict.fromkeys(f'"{found}"' for found in others if found not in edit.new)
            if alike.search(figures):
                self.notes.append(f'A chart still has "{edit.old}". {self._about_figures}')
        if spellings:
            listed = ", ".join(list(spellings)[:_MOST_SPELLINGS])
            self.notes.append(f"`all` minds letter case, so the file still has {listed}.")

    def _figures(self) -> set[str]:
        charts = (root for root in self._roots.values() if tag_of(root) == "chartSpace")
        return {figure for chart in charts for figure in chart_figures(chart) if figure}

    def _shown(self) -> dict[Node, str]:
        return shown_marks(self._parts, self._places, is_deck=self._is_deck)

    def _refuse_additions(self, old: str, new: str) -> None:
        """Typed as text, these marks would read back just like the real thing."""
        refuse_pictures(old, new)
        added = _NEW_SLIDE if self._is_deck else _NEW_IN_WORD
        for mark in sorted({*added.findall(new)} - {*added.findall(old)}):
            raise Fault(
                f"was not changed: {mark} would be plain text. `after_slide` adds a slide and `comment` a "
                "comment; a header, footer or note needs obsigen-python. Or put a backslash before the mark."
            )

    def _with_notes(self, found: Found, old: str, new: str) -> Found:
        """A line for the speaker must not land on the slide."""
        if all(tag_of(match.place.holder) == "notes" for match in found.matches):
            return found._replace(new=found.new.replace("\nNotes: ", "\n"))
        if len(_ASIDE.findall(new)) > len(_ASIDE.findall(old)):
            raise Fault(
                "was not changed: that note or comment would stand on the slide, for all to see. Add to a "
                "line of the slide's notes, or use `slide.notes_slide` in obsigen-python. For text on the "
                "slide, write **Notes:**."
            )
        return found

    def _check(self, found: Found, edit: TextEdit) -> None:
        if found.amount > 1 and not edit.everywhere:
            raise Fault(
                f"was not changed: `old` occurs {found.amount} times. Add the text around the one you mean, "
                "or pass all: true.",
                Code.AMBIGUOUS,
            )
        if found.amount > _MOST_PLACES:
            raise Fault(
                f"was not changed: an edit makes at most {_MOST_PLACES:,} replacements in a document.",
                Code.TOO_LARGE,
            )
        if self._reviser.track and not all(is_word(match.place.holder) for match in found.matches):
            raise Fault(
                "was not changed: `old` is in a chart, diagram, equation or picture's description, where "
                "Word tracks no changes. Edit the other places one by one with `track`, and that one without."
            )


def _forbids_edits(setting: Node) -> bool:
    is_enforced = tag_of(setting) == "documentProtection" and attribute(setting, "enforcement") in (
        *TRUE,
        "on",
    )
    return is_enforced and attribute(setting, "edit") in ("readOnly", "comments")


def refuse_pictures(old: str, new: str) -> None:
    if {*_PICTURE.findall(new)} - {*_PICTURE.findall(old)}:
        raise Fault(
            "was not changed: edit_file adds no picture. Use `add_picture` in obsigen-python, "
            "or write !\\[ for plain text."
        )


def _with_plain_line_ends(text: str) -> str:
    return re.sub("\r\n?", "\n", text)


def _tokens(every: list[Story]) -> set[str]:
    return {token.marker for story in every for token in find_tokens(story.text)}


def _leads(shown: dict[Node, str]) -> dict[Node, markup.Lead]:
    return {node: markup.shown_lead(text) for node, text in shown.items() if tag_of(node) == "p"}
