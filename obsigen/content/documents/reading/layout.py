"""The form that all readers give their text: table rows, margins, numbers, notes, and notices beside it."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from obsigen.content.documents.jobs import Fault, RowRun, listed
from obsigen.core.base.visible import count_text

TRACKED_CHANGES = "Tracked changes are shown as if accepted."
HIDDEN_TEXT = "Text formatted as hidden is left out."

_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_NOTE_PREFIXES = {"footnote": "", "endnote": "e", "comment": "c"}


@dataclass
class Notices:
    """What a reader has to say beside the text: sentences, each with the things that it is about."""

    gaps: dict[str, list[str]] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=dict)
    addresses: list[str] = field(default_factory=list)
    outline: str = ""
    rows: list[RowRun] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)
    """When the whole reading began."""

    def gap(self, sentence: str, *about: object) -> None:
        self.gaps.setdefault(sentence, []).extend(map(str, about))

    def remark(self, sentence: str, *about: object) -> None:
        self.remarks.setdefault(sentence, []).extend(map(str, about))

    def link(self, text: str, address: str) -> None:
        if address.removeprefix("mailto:").rstrip("/") not in text:
            self.addresses.append(address)
            self.remark("Links", f"{text.strip()[:40]} <{address[:200]}>".strip())

    def link_lines(self) -> Iterator[str]:
        yield from (f"Link: {address}" for address in dict.fromkeys(self.addresses))

    def picture(self, description: str) -> str:
        self.remark("Pictures are marked, not read; view_file shows them.")
        description = " ".join(description.split())
        return f"[Picture: {description}]" if description else "[Picture]"

    def embedded(self) -> str:
        self.gap("Embedded files are marked, not read.")
        return "[Embedded file]"


def sentences(notices: dict[str, list[str]]) -> str:
    return " ".join(f"{text}: {listed(about)}." if about else text for text, about in notices.items())


def margin_lines(margin: str, variants: Iterable[Iterable[str]]) -> Iterator[str]:
    """Each different header, or each different footer."""
    for text in dict.fromkeys(filter(None, ("\n".join(lines).strip() for lines in variants))):
        yield from ("", f"## {margin.capitalize()}", text)


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def page_numbers(wanted: str | None, count: int) -> list[int]:
    """From `3`, `2-5`, `7-` or `1,4-6`; all if none are named."""
    if wanted is None:
        return list(range(1, count + 1))
    numbers: set[int] = set()
    for piece in wanted.split(","):
        if not (span := re.fullmatch(r"\s*(\d{1,9})\s*(?:(-)\s*(\d{0,9})\s*)?", piece)):
            raise Fault("was not read: write `pages` as in 3, 2-5 or 1,4-6.")
        first, last = int(span[1]), min(count, int(span[3] or (count if span[2] else span[1])))
        if not 1 <= first <= last:
            raise Fault(f"has {count_text(count, 'page')}, so there is no page {piece.strip()}.")
        numbers.update(range(first, last + 1))
    return sorted(numbers)


class Level(NamedTuple):
    label: str = "-"
    """Such as `%1.%2`, where `%1` is the count at the first level."""
    form: str = "1"
    """How this level writes the number one: 1, a, A, i or I."""
    start: int = 1


@dataclass
class Numbering:
    """The numbers of one list or of the headings, which a file does not store. Depths count from 0."""

    levels: dict[int, Level] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)

    def next_label(self, depth: int, restart: int | None = None) -> str:
        """With its space after it."""
        level = self.levels.get(depth, Level())
        count = self.counts.get(depth, level.start - 1) + 1 if restart is None else restart
        self.counts = {above: kept for above, kept in self.counts.items() if above < depth} | {depth: count}
        label = re.sub(r"%([1-9])", lambda found: self._number(int(found[1]) - 1), level.label).strip()
        return label and label + " "

    def _number(self, depth: int) -> str:
        level = self.levels.get(depth, Level())
        count = self.counts.get(depth, level.start)
        if level.form not in ("a", "A", "i", "I") or not 0 < count < 4000:
            return str(count)
        letters = _roman(count) if level.form in "iI" else chr(65 + (count - 1) % 26) * ((count + 25) // 26)
        return letters.lower() if level.form.islower() else letters


class Notes:
    """Footnotes, endnotes and comments: a mark in the text, and the note after it all."""

    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {kind: [] for kind in _NOTE_PREFIXES}

    def mark(self, kind: str, text: str) -> str:
        mark = f"[^{_NOTE_PREFIXES[kind]}{len(self._lines[kind]) + 1}]"
        self._lines[kind].append(f"{mark}: {text.strip()}")
        return mark

    def lines(self) -> Iterator[str]:
        for kind, lines in self._lines.items():
            if lines:
                yield from ("", f"## {kind.capitalize()}s", *lines)


def _roman(count: int) -> str:
    letters = ""
    for numeral, value in _ROMAN.items():
        times, count = divmod(count, value)
        letters += numeral * times
    return letters
