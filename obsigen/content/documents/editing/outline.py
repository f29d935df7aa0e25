"""The Markdown of new paragraphs or slides, read as an edit's `new` is: each line is a paragraph."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from obsigen.content.documents.editing import markup
from obsigen.content.documents.editing.markup import NO_LEAD, Lead, Look, Piece
from obsigen.content.documents.jobs import Fault

_RULE = re.compile(r" *([-*_])(?: *\1){2,} *")
_RULER = re.compile(r"[ |]*:?-+:?(?: *\| *:?-+:?)*[ |]*")
_BREAK = re.compile(r"(?i) *<br ?/?> *")
_FIGURE = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' ]*[%)]? ?[$€£]?")
_CODE = Look(frozenset({"code"}))
_MOST_COLUMNS = 63  # Word's limit


class Line(NamedTuple):
    lead: Lead
    pieces: list[Piece]
    is_quoted: bool = False

    @property
    def text(self) -> str:
        return text_in(self.pieces)


class Grid(NamedTuple):
    rows: list[list[list[Piece]]]
    """The first is the header."""
    alignments: list[str]
    """Of each column: left, center or right."""

    def shares(self) -> list[float]:
        """Of the whole width, for each column."""
        needs = [min(40, max(map(len, map(text_in, column)))) + 4 for column in zip(*self.rows, strict=True)]
        return [need / sum(needs) for need in needs]


def text_in(pieces: Iterable[Piece]) -> str:
    return "".join(text for text, _ in pieces)


def outline(markdown: str, shapes: Callable[[int], Iterable[str]] = lambda _: ()) -> list[Line | Grid]:
    """`shapes` gives those of the file's own numbers for a level of heading, or with 0 for its lists."""
    blocks: list[Line | Grid] = []
    for number, stretch in enumerate(re.split(r"(?m)^ *```.*\n?", markdown)):
        if number % 2:
            blocks += (Line(NO_LEAD, [(line, _CODE)] if line else []) for line in stretch.splitlines())
            continue
        for has_bars, group in itertools.groupby(
            markup.protected(stretch).split("\n"), lambda line: "|" in line
        ):
            lines = list(group)
            if has_bars and (lines[0].lstrip().startswith("|") or any(map(_RULER.fullmatch, lines[1:2]))):
                blocks.append(_grid(lines))
            else:
                blocks += (
                    _line(line, shapes) for line in lines if line.strip() and not _RULE.fullmatch(line)
                )
    if not blocks:
        raise Fault("was not changed: `markdown` has no text.")
    return list(_nested(blocks))


def cell_pieces(typed: str) -> list[Piece]:
    """`typed` is as `markup.protected` gives it."""
    return [(_BREAK.sub("\n", text), look) for text, look in markup.pieces(typed.strip())]


def _line(line: str, shapes: Callable[[int], Iterable[str]]) -> Line:
    quote = re.match(r" *> ", line)
    line = line[quote.end() :] if quote else re.sub(r"^\t+", lambda tabs: "  " * len(tabs[0]), line)
    lead, text = markup.split_lead(line, shapes(markup.split_lead(line)[0].heading))
    return Line(lead, cell_pieces(text), bool(quote))


def _nested(blocks: Iterable[Line | Grid]) -> Iterator[Line | Grid]:
    """An item that is indented further than the one above is one level down, be it by two spaces or four."""
    depths: dict[int, int] = {}
    for block in blocks:
        if isinstance(block, Grid) or block.lead.heading or not block.lead.label:
            depths = {}
            yield block
            continue
        indent = block.lead.depth
        depths = {above: depth for above, depth in depths.items() if above <= indent}
        depths.setdefault(indent, max(depths.values()) + 1 if depths else indent)
        yield block._replace(lead=block.lead._replace(depth=depths[indent]))


def _grid(lines: list[str]) -> Grid:
    typed = [line.strip().removeprefix("|").removesuffix("|").split("|") for line in lines]
    ruler = typed.pop(1) if any(map(_RULER.fullmatch, lines[1:2])) else []
    width = len(typed[0])
    if width > _MOST_COLUMNS or any(len(row) != width for row in typed):
        raise Fault(
            "was not changed: each row of a table in `markdown` needs as many cells as its header, and at "
            f"most {_MOST_COLUMNS}. Write \\| for a plain bar."
        )
    rows = [list(map(cell_pieces, row)) for row in typed]
    alignments = []
    for column, stated in zip(zip(*rows, strict=True), [*ruler, *[""] * width], strict=False):
        texts = list(filter(None, map(text_in, column[1:])))
        usual = "right" if texts and all(map(_FIGURE.fullmatch, texts)) else "left"
        ends = stated.strip().startswith(":"), stated.strip().endswith(":")
        alignments.append(
            {(True, True): "center", (False, True): "right", (True, False): "left"}.get(ends, usual)
        )
    return Grid(rows, alignments)
