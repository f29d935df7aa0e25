"""Finds the rows and cells in a sheet's XML without parsing it, which is many times quicker."""

import itertools
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from obsigen.content.documents.formats.sheets import column_number
from obsigen.content.documents.jobs import Fault

_ELEMENT = rb"<(?:\w+:)?%b\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?%b>)"
_CELL, FORMULA = (re.compile(_ELEMENT % (tag, tag), re.DOTALL) for tag in (b"c", b"f"))
_ROW = re.compile(rb"<(?:\w+:)?row\b([^>]*)(?:/>|(?<!/)>(.*)</(?:\w+:)?row>)", re.DOTALL)  # in its own bounds
"""Each gives an element's attributes, and what is inside it."""
_COLUMN = re.compile(rb"""\sr=["']([A-Za-z]+)""")


class SheetData(NamedTuple):
    """Where the rows lie in a sheet's XML."""

    xml: bytes
    prefix: bytes
    """Of its elements, such as `x:`. Most files have none."""
    head_end: int
    start: int
    end: int
    tail_start: int

    @classmethod
    def of(cls, xml: bytes) -> "SheetData":
        if not (opening := re.search(rb"<(\w+:)?sheetData\b[^>]*?(/?)>", xml)):
            raise Fault(
                "has a sheet that is stored in an unusual way. "
                "Ask the user to open the file and save it again."
            )
        prefix = opening[1] or b""
        closing = b"" if opening[2] else b"</%bsheetData>" % prefix
        end = xml.rindex(closing) if closing else opening.end()
        return cls(xml, prefix, opening.start(), opening.end(), end, end + len(closing))

    @property
    def head(self) -> bytes:
        return self.xml[: self.head_end] + b"<%bsheetData>" % self.prefix

    @property
    def tail(self) -> bytes:
        return b"</%bsheetData>" % self.prefix + self.xml[self.tail_start :]

    def rows(self, only: Container[int] | None = None) -> Iterator[tuple[int, re.Match[bytes]]]:
        opening = re.compile(rb"""<%brow\b(?:[^>]*?\sr=["'](\d+))?""" % self.prefix)
        number, starts = 0, itertools.chain(opening.finditer(self.xml, self.start, self.end), [None])
        for start, following in itertools.pairwise(starts):
            number = int(start[1]) if start and start[1] else number + 1
            if start and (only is None or number in only):
                if not (
                    row := _ROW.match(self.xml, start.start(), following.start() if following else self.end)
                ):
                    raise ValueError("a row has no end")
                yield number, row

    def narrowed(self, wanted: Container[int], *, with_formulas: bool = False) -> bytes:
        """The sheet with only the rows that are wanted, and `with_formulas` those of the others too."""
        kept, mark = [self.head], b"<%bf" % self.prefix
        for number, row in self.rows(None if with_formulas else wanted):
            inside = row[2] or b""
            if number in wanted:
                kept.append(row_xml(self.prefix, number, row[1], inside))
            elif mark in inside:
                cells = formula_cells(inside, self.prefix)
                inside = (
                    b"".join(cell[0] for cell in cells)
                    if all(b" r=" in cell[1] for cell in cells)
                    else inside
                )
                kept.append(b'<%brow r="%d">%b</%brow>' % (self.prefix, number, inside, self.prefix))
        return b"".join([*kept, self.tail])


def formula_cells(row: bytes, prefix: bytes) -> list[re.Match[bytes]]:
    cells, at, mark, opening = [], 0, b"<%bf" % prefix, b"<%bc" % prefix
    while (at := row.find(mark, at)) >= 0:
        cell = _CELL.match(row, max(0, row.rfind(opening, 0, at)))
        if cell and cell.end() > at:
            cells.append(cell)
        at = max(at + 1, cell.end() if cell else 0)
    return cells


def formulas_in(row: bytes, prefix: bytes) -> Iterable[tuple[int, re.Match[bytes]]]:
    """As `cells_in`, but it may leave out those that have no formula."""
    cells = formula_cells(row, prefix)
    columns = [column_number(name[1].decode()) for cell in cells if (name := _COLUMN.search(cell[1]))]
    return zip(columns, cells, strict=True) if len(columns) == len(cells) else cells_in(row)


def cells_in(row: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """With each one's column."""
    column = 0
    for cell in _CELL.finditer(row):
        column = column_number(name[1].decode()) if (name := _COLUMN.search(cell[1])) else column + 1
        yield column, cell


def row_xml(prefix: bytes, number: int, attributes: bytes, inside: bytes) -> bytes:
    return b'<%brow r="%d"%b>%b</%brow>' % (prefix, number, without(attributes, b"r|spans"), inside, prefix)


def without(attributes: bytes, names: bytes) -> bytes:
    return re.sub(rb"""\s(?:%b)=["'][^"']*["']""" % names, b"", attributes)
