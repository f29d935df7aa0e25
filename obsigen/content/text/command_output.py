"""A running command's output as redacted text, in pieces that never split a token between them."""

import codecs
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from obsigen.content.text.stream import size_of
from obsigen.core.base.redaction import (
    CONTEXT_CHARS,
    find_tokens,
    known_values,
    redact_between,
    token_patterns,
)
from obsigen.core.fence.output import Output, Piece, gap_line

# One of these completes any token that has begun: random, upper case, hex, a URL's password, a dotted one.
_ENDINGS = (
    "aZ3" * 30,
    "Z3" * 45,
    "a3" * 45,
    "aZ3@a",
    "@a",
    *(f"{'aZ3' * 4}.eyJ{'aZ3' * 4}.{'aZ3' * 8}"[start:] for start in (0, 13, 14, 15)),
    *(f"{'Z' * missing}.{'aZ3' * 15}" for missing in range(23)),
)
_LAST_WORD = re.compile(r"[^\s\ufffd]{1,4096}\Z")
_LEAD_CHARS = 64
# Not a plain word, a number or a row of dots, as a prompt or a progress report ends in.
_COULD_BEGIN_A_VALUE = re.compile(r"(?:[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]|[\w-]{12})")
_SMALLEST_BYTES = 64


class Span(NamedTuple):
    start: int
    end: int | None
    """With one, the output is read on from `start`. Without, its newest part counts as much as its first."""


class Excerpt(NamedTuple):
    text: str
    end: int
    rest: range = range(0)
    """The offsets that are still to be read."""
    is_cut: bool = False
    holds_back: bool = False


def excerpts(
    outputs: Sequence[Output], spans: Sequence[Span], room: int | None, *, is_last: bool
) -> list[Excerpt]:
    """One of each stream, together within `room` bytes. What the shorter does not need goes to the other."""
    sizes = [
        (output.total if end is None else end) - start
        for output, (start, end) in zip(outputs, spans, strict=True)
    ]
    found = dict[int, Excerpt]()
    for number in sorted(range(len(outputs)), key=sizes.__getitem__):
        own = None if room is None else room // (len(outputs) - len(found))
        found[number] = excerpt = _fitted(outputs[number], spans[number], own, is_last)
        room = None if room is None else room - size_of(excerpt.text)
    return [found[number] for number in sorted(found)]


def _fitted(output: Output, span: Span, room: int | None, is_last: bool) -> Excerpt:
    """Escapes and markers make a text longer than its bytes, so it may take a second, shorter cut."""
    size = min(output.limit, room or output.limit)
    while True:
        excerpt = (
            _both_ends(output, span.start, size, is_last)
            if span.end is None
            else _page(output, span.start, span.end, size, is_last)
        )
        if room is None or (used := size_of(excerpt.text)) <= room or size <= _SMALLEST_BYTES:
            return excerpt
        size = max(_SMALLEST_BYTES, int(0.98 * size * room / used))


def _both_ends(output: Output, start: int, size: int, is_last: bool) -> Excerpt:
    head, tail = output.ends(start, size)
    text, end = piece_text(last := tail or head, is_last=is_last)
    holds_back = last.end - end > 3  # more than half a character
    if tail is None:
        return Excerpt(text, end, holds_back=holds_back)
    first, reached = piece_text(head, is_last=is_last)
    gap = gap_line(first[-1:] in "\n", tail.start - reached)
    return Excerpt(first + gap + text, end, range(reached, tail.start), True, holds_back)


def _page(output: Output, start: int, end: int, size: int, is_last: bool) -> Excerpt:
    piece = output.page(start, end, size)
    text, reached = piece_text(piece, is_last=is_last)
    gone = piece.start - start
    gap = f"[... {gone:,} bytes are no longer held ...]\n" if gone else ""
    return Excerpt(gap + text, reached, range(reached, end), is_cut=bool(gone) or reached < end)


def piece_text(piece: Piece, *, is_last: bool) -> tuple[str, int]:
    """The redacted text, and the offset that it reaches. What may be a token's start waits for the rest."""
    before = piece.before[-CONTEXT_CHARS:].decode(errors="replace")
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text, after = decoder.decode(piece.data, final=is_last), piece.after.decode(errors="replace")
    is_open = not is_last and len(piece.after) < CONTEXT_CHARS  # it is at or near the end so far
    held = text[max(0, _unfinished_token(before + text + after) - len(before)) :] if is_open else ""
    end = piece.end - len(decoder.getstate()[0]) - len(held.encode())
    return redact_between(before, text[: len(text) - len(held)], held + after), end


def _unfinished_token(text: str) -> int:
    """Where a token starts that more text could complete or lengthen; else the text's end."""
    if not (word := _LAST_WORD.search(text[-4096:])):
        return len(text)
    start = len(text) - len(word[0])
    lead = max(0, start - _LEAD_CHARS)
    starts = [
        lead + found.start(found.lastindex or 0)
        for ending in _ENDINGS
        for found in _any_token().finditer(text[lead:] + ending)
        if lead + found.end() >= len(text) and not found[0].startswith("-----")
    ]
    context = max(0, len(text) - CONTEXT_CHARS)  # a key's lines are known by the heading above them
    tokens = find_tokens(text[context:] + _ENDINGS[0], by_value=False)
    # Any word that could begin a known value waits. If only true beginnings did, that would spell them out.
    if known_values.current() and _COULD_BEGIN_A_VALUE.search(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", word[0])):
        starts.append(start)
    starts += (context + token.start for token in tokens if context + token.end >= len(text))
    return min([len(text), *starts])


@functools.cache
def _any_token() -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in token_patterns()), re.ASCII)
