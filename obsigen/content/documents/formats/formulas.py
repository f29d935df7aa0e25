"""A formula's text: its tokens, and the references among them. What is not changed keeps its spelling."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from obsigen.content.documents.formats.sheets import LAST_COLUMN, LAST_ROW, Area, column_name, column_number

_CELL, _COLUMN, _ROW = r"\$?[A-Za-z]{1,3}\$?[1-9]\d{0,6}", r"\$?[A-Za-z]{1,3}", r"\$?[1-9]\d{0,6}"
_TOKEN = re.compile(
    r'(?P<text>"(?:[^"]|"")*")'
    rf"|(?P<sheet>'(?:[^']|'')+'!|(?:\[\d+\])?(?:(?!{_CELL}:)[\w.]+:)?[\w.]+!|\[\d+\]!)?"
    rf"(?:(?P<area>{_CELL}(?::{_CELL})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(\[!])"
    r"|(?P<error>(?i:#(?:REF!|DIV/0!|N/A|NAME\?|NULL!|NUM!|VALUE!)))"
    r"|(?P<name>(?:[^\W\d]|\\)[\w.\\?]*))"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[Ee][+-]?[0-9]+)?)"
    r"|(?P<columns>\[(?:'.|[^\[\]']|\[(?:'.|[^\[\]'])*+\])*+\])"
    r"|(?P<space>[ \r\n]+)|(?P<sign><>|<=|>=|.)",
    re.DOTALL,
)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)(\d+))?")
_RELATIVE_ROW = re.compile(r"(?<![$\d])\d+")
_NEEDS_QUOTES = re.compile(r"(?i)[^\w.]|^[\d.]|^[A-Z]{1,3}\d+$|^(?:R\d*)?(?:C\d*)?$|^(?:TRUE|FALSE)$")


class Token(NamedTuple):
    kind: str
    """text, number, error, area, name, columns (of a table), space or sign."""
    text: str
    prefix: str = ""
    """The sheet before it as written, such as `'Q1 plan'!`."""


@dataclass(frozen=True, slots=True)
class Sheets:
    """What stands before a `!`: no sheet, one, or the first and last of several."""

    names: tuple[str, ...] = ()
    book: str = ""
    """Another workbook, by its number among this one's links."""

    @staticmethod
    def of(prefix: str) -> "Sheets":
        text = prefix[1:-2].replace("''", "'") if prefix.startswith("'") else prefix[:-1]
        book, _, names = text.rpartition("]")
        return Sheets(tuple(names.split(":")) if names else (), book.removeprefix("["))

    def __str__(self) -> str:
        text = (f"[{self.book}]" if self.book else "") + ":".join(self.names)
        if any(map(_NEEDS_QUOTES.search, self.names)):
            text = "'" + text.replace("'", "''") + "'"
        return text and f"{text}!"


class Corner(NamedTuple):
    """The row is 0 in a reference to whole columns, and the column in one to whole rows."""

    row: int
    column: int
    fixed_row: bool = False
    fixed_column: bool = False

    def moved(self, down: int, across: int) -> "Corner":
        return Corner(*self.position(down, across), self.fixed_row, self.fixed_column)

    def position(self, down: int, across: int) -> tuple[int, int]:
        """Once it is moved. Past an edge it comes in at the other, as references in defined names do."""
        row, column, fixed_row, fixed_column = self
        if row and not fixed_row:
            row = (row + down - 1) % LAST_ROW + 1
        if column and not fixed_column:
            column = (column + across - 1) % LAST_COLUMN + 1
        return row, column

    def __str__(self) -> str:
        across, down = ("$" if is_fixed else "" for is_fixed in (self.fixed_column, self.fixed_row))
        return f"{across}{column_name(self.column)}{down}{self.row or ''}"


@dataclass(frozen=True, slots=True)
class Reference:
    sheets: Sheets
    corners: tuple[Corner, ...]
    """One for a cell, and two for anything larger."""

    @staticmethod
    def of(token: Token) -> "Reference | None":
        """None for any other token, and for a name such as `ZZZ1` that lies past the sheet's edge."""
        if token.kind != "area":
            return None
        corners = tuple(
            Corner(int(part[4] or 0), column_number(part[2] or ""), bool(part[3]), bool(part[1]))
            for part in map(_CORNER.fullmatch, token.text.split(":"))
            if part
        )
        fits = all(corner.row <= LAST_ROW and corner.column <= LAST_COLUMN for corner in corners)
        return Reference(Sheets.of(token.prefix), corners) if fits else None

    def area(self, down: int = 0, across: int = 0) -> Area:
        """Where it leads from a formula that was filled this far."""
        row, column = self.corners[0].position(down, across)
        if len(self.corners) == 1:
            return Area(row, column, row, column)
        last_row, last_column = self.corners[1].position(down, across)
        (top, bottom), (left, right) = sorted((row, last_row)), sorted((column, last_column))
        return Area(top or 1, left or 1, bottom or LAST_ROW, right or LAST_COLUMN)

    def moved(self, down: int, across: int) -> "Reference":
        return replace(self, corners=tuple(corner.moved(down, across) for corner in self.corners))

    def __str__(self) -> str:
        return str(self.sheets) + ":".join(map(str, self.corners))


def tokens(formula: str) -> Iterator[Token]:
    """Their prefixes and texts, joined, are the formula again."""
    for found in _TOKEN.finditer(formula):
        kind = found.lastgroup or "sign"
        yield Token(kind, found[kind], found["sheet"] or "")


def with_references(formula: str, change: Callable[[Reference], Reference | None]) -> str:
    """With each reference to cells as `change` gives it. None makes it `#REF!`."""
    pieces = []
    for token in tokens(formula):
        if (old := Reference.of(token)) and (new := change(old)) != old:
            pieces.append(str(new) if new else f"{token.prefix}#REF!")
        else:
            pieces.append(token.prefix + token.text)
    return "".join(pieces)


def as_typed(formula: str) -> str:
    """Without the prefixes that only a file has."""
    if "_xl" not in formula:
        return formula
    hidden = r'("(?:[^"]|"")*")|_xlfn\.ANCHORARRAY\(([^()]+)\)|_xl(?:fn|ws|pm|eta)\.'
    return re.sub(hidden, lambda found: found[1] or (f"{found[2]}#" if found[2] else ""), formula)


class Mention(NamedTuple):
    """Cells or a name, as a formula mentions them."""

    sheet: str | None
    area: Area | None = None
    name: str | None = None
    """A defined name, a table or a function, in capitals. "" is the table around the formula."""


class Formula(NamedTuple):
    """A file stores a filled-down formula once, so a cell has that text and its distance from it."""

    stored: str
    down: int = 0
    across: int = 0

    @property
    def text(self) -> str:
        if not (self.down or self.across):
            return self.stored
        return with_references(self.stored, lambda reference: reference.moved(self.down, self.across))

    def references(self) -> Iterator[Mention]:
        """As written. `calculation.dependents.reading` also follows names and tables to their cells."""
        previous = ""
        for token in tokens(self.stored):
            sheet = ":".join(Sheets.of(token.prefix).names) or None
            if reference := Reference.of(token):
                yield Mention(sheet, reference.area(self.down, self.across))
            elif token.kind in ("name", "area"):
                yield Mention(sheet, name=token.text.upper())
            elif token.kind == "columns" and previous != "name":
                yield Mention(None, name="")
            previous = token.kind

    def from_first_row(self, row: int, column: int) -> "Formula":
        """A cell's formula, as if filled down from row 1. A column of them shares one text."""
        if self.down or self.across:
            return self
        pattern = _last_patterns.get(column)
        if not pattern or pattern.text(row) != self.stored:
            pattern = _last_patterns[column] = _Pattern(self.stored, row)
        return Formula(pattern.in_first_row, row - 1)


class _Pattern:
    """A formula that stands in `row`, as it reads when it is filled up or down."""

    def __init__(self, formula: str, row: int) -> None:
        self._distances: list[int] = []

        def gap(number: re.Match[str]) -> str:
            self._distances.append(int(number[0]) - row)
            return "%d"

        def with_gaps(found: re.Match[str]) -> str:
            area = found["area"]
            if not area or (len(area) > 3 and not Reference.of(Token("area", area))):
                return found[0]
            return (found["sheet"] or "") + _RELATIVE_ROW.sub(gap, area)

        self._template = _TOKEN.sub(with_gaps, formula.replace("%", "%%"))
        self.in_first_row = self.text(1)

    def text(self, row: int) -> str:
        return self._template % tuple([(row + distance - 1) % LAST_ROW + 1 for distance in self._distances])


_last_patterns: dict[int, _Pattern] = {}
"""By column. Its next formula tends to have the same one, which is many times quicker to try than to find."""
