"""A search pattern, matched in bounded time: line by line, and in prose as a reader sees the words."""

import bisect
import html
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

from obsigen.core.access.credentials import may_be_key_file
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import MATCH_CHARS
from obsigen.core.base.linear_regex import compile_linear, escape
from obsigen.core.base.redaction import MARKER, may_hold_token

RTF = b"{\\rtf"
"""It is read as the text that it is, with its codes between the words."""
_TAG = re.compile(r"(?i)</?(?:(a|b|i|u|em|strong|span|font|mark|small|sub|sup)\b|[a-z])[^<>]*>")
_TYPED = str.maketrans("\u2018\u2019\u201a\u201c\u201d\u201e\u2010\u2011\u2012\u2013\u2212", "'''\"\"\"-----")
_UNSEEN = str.maketrans("", "", "\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")
# What a reader of documents adds to their words: marks of emphasis, notes and quotations.
_MARKS = re.compile(r"\[\^\w+\]|\*\*|~~|^\s*>+|\\(?=[^\w\s])")
_NOTE_MARK = re.compile(r"\[\^\w+\]")
_NO_LETTERS = bytes(code for code in range(128) if not chr(code).isalnum())
# A PDF drops the hyphen that ends a line, whether or not the word had it already.
_INNER_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=[^\W\d])")
# The marks in 2^nd^ and CO~2~. 10^6^ must not read as 106.
_HEIGHT_MARKS = re.compile(r"(?<=[^\s\d])[~^]|(?<=\d)[~^](?!\d)")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff]")
_PAGE = re.compile(r"## Page \d+")
_MARGIN_LINES = 3
_DIGITS = re.compile(r"\d+")
_FIGURE = re.compile(r"([1-9]\d{0,2}(?:,\d{3}){1,5}|[1-9]\d{0,17}|0)(?:\.(\d+))?")

_REPEAT = re.compile(r"(?<=(.))\{([\d\s,]+)\}")
_NEEDS_A_LINE = re.compile(r"\\[Az]|\(\?[A-Za-z]*-")
_HEAVIEST = 10_000
# The engine holds the interpreter's lock, and at worst takes a step for each state and byte.
_STEPS_A_CALL = 10_000_000


class Pattern:
    def __init__(self, text: str, *, regex: bool, ignore_case: bool) -> None:
        if "\n" in text or "\r" in text:
            raise Refusal(Code.INVALID, "A search matches within one line. Leave the line break out.")
        self.literal = not regex or escape(text) == text
        self._text, self._ignore_case = text, ignore_case
        forms = dict.fromkeys((text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)))
        body = "|".join(map(escape, forms)) if self.literal else text
        self.source = f"(?mi){body}" if ignore_case else f"(?m){body}"
        self.same_in_any_encoding = self.literal and text.isascii()
        self.fits_blocks = self.literal or not _NEEDS_A_LINE.search(text)
        self._bytes = text.encode() if self.same_in_any_encoding and not ignore_case else None
        weight = len(text) if self.literal else _weight(text)
        if weight > _HEAVIEST:
            raise Refusal(
                Code.TOO_LARGE, "That pattern repeats too much. Use + or * in place of large counts."
            )
        self._window = _STEPS_A_CALL // weight
        try:
            self._finds = compile_linear(self.source)
        except ValueError as error:
            raise Refusal(
                Code.INVALID,
                f"That is not a pattern that can be used: {error}. The syntax is ripgrep's, with no "
                "look-around or backreferences. For plain text, leave `regex` out.",
            ) from None

    def rules_out(self, data: bytes) -> bool:
        """A quick look at a whole small file. False means only that it needs a proper one."""
        if 0 in data or data.startswith((b"%PDF-", RTF)):
            return False
        if self._bytes is not None:
            return self._bytes not in data
        if not data.isascii() or len(data) > self._window or not self.fits_blocks:
            return False
        # A regex never runs over a secret: its answer, or just its speed, would tell what is there.
        if not self.literal and (b"\r" in data or may_hold_token(data) or may_be_key_file(data)):
            return False
        return not self._finds(data)

    def matches(self, text: str, cancel: Cancel) -> Iterator[tuple[int, str]]:
        """The index of each matching line of redacted text, and the line or its part round the match."""
        index, start = 0, 0
        while start < len(text):
            cancel.check()
            end = text.rfind("\n", start, start + min(self._window, 65536))
            end = text.find("\n", start) if end < 0 else end
            end = len(text) if end < 0 else end
            piece = text[start:end]
            if not self.fits_blocks or len(piece) > self._window or self._finds(piece):
                for offset, line in enumerate(piece.split("\n")):
                    if (excerpt := self._excerpt(line, cancel)) is not None:
                        yield index + offset, excerpt
            index, start = index + piece.count("\n") + 1, end + 1

    @cached_property
    def longest_word(self) -> "Pattern | None":
        """Of a plain phrase. Text that lacks it can't hold the phrase, however that is spaced."""
        words = re.findall(r"[^\W_]+", self._text)
        if not self.literal or len(self._text.split()) < 2 or not words:
            return None
        return Pattern(max(words, key=len), regex=False, ignore_case=self._ignore_case)

    @cached_property
    def in_any_case(self) -> "Pattern":
        """Of plain text. A regular expression says for itself which letters it means."""
        return Pattern(self._text, regex=False, ignore_case=True) if self.literal else self

    def matches_in_prose(
        self, text: str, cancel: Cancel, *, is_wrapped: bool, is_markup: bool = False
    ) -> Iterator[tuple[int, str]]:
        """As `matches`, and also where the words are spaced, typeset or wrapped otherwise."""
        found, lines = dict(self.matches(text, cancel)), text.split("\n")
        if self.literal:
            seen = list(map(_without_markup, lines)) if is_markup else lines
            spans: Iterator[range] = itertools.chain(
                _phrase_spans(self._text, seen, ignore_case=self._ignore_case),
                _figure_spans(self._text, seen),
            )
        else:
            spans = _pattern_spans(
                lambda line: self._excerpt(line, cancel) is not None, lines, is_wrapped=is_wrapped
            )
        for span in spans:
            if span.start not in found:
                passage = " ".join(lines[at].strip() for at in span)
                near = self.longest_word or self
                found[span.start] = near._excerpt(passage, cancel) or cut_line(passage, 0)
        return iter(sorted(found.items()))

    def _excerpt(self, line: str, cancel: Cancel) -> str | None:
        # Files are ruled out by their bare bytes, so a literal must not match a marker's own words.
        searched = line
        if self.literal and "[redacted " in line:
            searched = MARKER.sub(lambda marker: "\n" * len(marker[0]), line)
        if len(line) <= MATCH_CHARS:
            return line if self._finds(searched) else None
        overlap = min(self._window // 2, 4096)
        for start in range(0, max(1, len(line) - overlap), self._window - overlap):
            cancel.check()
            piece = searched[start : start + self._window]
            if self._finds(piece):
                end = bisect.bisect_left(range(len(piece)), True, key=lambda size: self._finds(piece[:size]))
                first = max(0, min(start + end - MATCH_CHARS // 2, len(line) - MATCH_CHARS))
                return cut_line(line, first)
        return None


def cut_line(line: str, start: int) -> str:
    end = start + MATCH_CHARS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _weight(pattern: str) -> int:
    """No fewer than the states that the engine may have to follow at once."""
    added, multiplied = len(pattern), []
    for before, counts in _REPEAT.findall(pattern):
        count = max(int(number or 1) for number in "".join(counts.split()).split(","))
        if before in ")*+?}" or before.isspace():
            multiplied.append(max(1, count))
        else:
            added += count
    return added * math.prod(multiplied)


def _without_markup(line: str) -> str:
    """Tags of emphasis can stand inside a word. Any other parts two words."""
    return html.unescape(_TAG.sub(lambda tag: "" if tag[1] else " ", line))


def _plainly(line: str) -> str:
    """As it would be typed into a search box."""
    if not line.isascii():
        line = unicodedata.normalize("NFKC", line).translate(_TYPED).translate(_UNSEEN)
    return " ".join(_MARKS.sub("", line).replace('""', '"').split())  # CSV doubles a quotation mark


def _phrase_spans(phrase: str, lines: list[str], *, ignore_case: bool) -> Iterator[range]:
    """The lines that each occurrence lies on."""

    def folded(text: str) -> str:
        return _INNER_HYPHEN.sub("", _HEIGHT_MARKS.sub("", text.casefold() if ignore_case else text))

    # A space at either end of the phrase asks for the start or the end of a word.
    before, after = (" " if end.isspace() else "" for end in (phrase[0], phrase[-1]))
    sought = before + folded(_plainly(phrase)) + after
    margins = _margins(lines)
    body = (
        "\n".join(line for at, line in enumerate(lines) if at not in margins) if margins else "\n".join(lines)
    )
    if not sought.strip() or _bare_letters(phrase) not in _bare_letters(body):
        return
    numbers, texts = _running_text([_without_markers(line) for line in lines])
    pieces = [folded(_with_break(*pair)) for pair in itertools.pairwise([*texts, ""])]
    whole, ends, at = "".join(pieces), list(itertools.accumulate(map(len, pieces))), 0
    while (at := whole.find(sought, at)) >= 0:
        inner = at + sought.startswith(" "), at + len(sought.rstrip()) - 1
        first, last = (bisect.bisect(ends, place) for place in inner)
        yield range(numbers[first], numbers[last] + 1)
        at = ends[first]


def _bare_letters(text: str) -> bytes:
    """What is left of a phrase however it is typeset. Seeking that first spares most documents the rest."""
    text = unicodedata.normalize("NFKC", _NOTE_MARK.sub("", text)).casefold()
    return text.encode("ascii", "ignore").translate(None, _NO_LETTERS)


def _figure_spans(phrase: str, lines: list[str]) -> Iterator[range]:
    """If the phrase is a figure, the lines that have it in another format, as 12,500.50 is 12500.5."""
    if not (figure := _FIGURE.fullmatch(phrase)):
        return
    whole, decimals = int(figure[1].replace(",", "")), (figure[2] or "").rstrip("0")
    # After a comma, 12,500 is two cells of a sheet's row.
    start = rf"(?<![\d.])(?:{whole}|(?<!,){whole:,}(?!,\d{{3}}))"
    spelled = re.compile(start + (rf"\.{decimals}0*" if decimals else r"(?:\.0+)?") + r"(?!\.?\d)")
    for at, line in enumerate(lines):
        if spelled.search(_without_markers(line)):
            yield range(at, at + 1)


def _pattern_spans(finds: Callable[[str], bool], lines: list[str], *, is_wrapped: bool) -> Iterator[range]:
    """The same for a regular expression. It could run on without end, so it is given two lines at most."""
    numbers, texts = _running_text(lines)
    found = list(map(finds, texts))
    for at, text in enumerate(texts):
        if found[at]:
            yield range(numbers[at], numbers[at] + 1)
            continue
        may_run_on = is_wrapped and found[at + 1 : at + 2] == [False]
        if may_run_on and finds(_with_break(text, texts[at + 1]) + texts[at + 1]):
            yield range(numbers[at], numbers[at + 1] + 1)


def _with_break(line: str, following: str) -> str:
    """The line, with what its end stands for: a space, or nothing inside a word."""
    if line.endswith("-") and line[-2:-1].isalnum():
        return line[:-1] if line[-2].isalpha() and following[:1].isalpha() else line
    return line if _UNSPACED_SCRIPT.match(line[-1]) and _UNSPACED_SCRIPT.match(following) else line + " "


def _running_text(lines: list[str]) -> tuple[list[int], list[str]]:
    """The lines that a sentence can run through, and the index of each."""
    margins = _margins(lines)
    kept = [(at, text) for at, line in enumerate(lines) if at not in margins and (text := _plainly(line))]
    return [at for at, _ in kept], [text for _, text in kept]


def _margins(lines: list[str]) -> set[int]:
    """Where pages start, and the headers, footers and page numbers that they repeat."""
    starts = [at for at, line in enumerate(lines) if line.startswith("## Page") and _PAGE.fullmatch(line)]
    edges: dict[int, str] = {}
    for start, end in itertools.pairwise([*starts, len(lines)]):
        for way in (range(start + 1, end), range(end - 1, start, -1)):
            outer = itertools.islice((at for at in way if lines[at].strip()), _MARGIN_LINES)
            edges |= {at: _DIGITS.sub("0", lines[at].strip()) for at in outer}
    counts = Counter(edges.values())
    return {
        *starts,
        *(at for at, text in edges.items() if counts[text] >= max(2, len(starts) / 3) or text == "0"),
    }


def _without_markers(line: str) -> str:
    return MARKER.sub("\0", line) if "[redacted " in line else line
