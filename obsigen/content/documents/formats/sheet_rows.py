"""Finds the rows and cells in a sheet's XML without parsing it, which is many times quicker."""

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
_ADDRESS = re.compile(rb"""\sr=["'][A-Z]+(\d+)""")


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

    def spans(self) -> Iterator[tuple[int, int, int]]:
        """Each row's number, where it starts, and where the next one does."""
        number, start = 0, None
        for found in self._row_start().finditer(self.xml, self.start, self.end):
            if start is not None:
                yield number, start, found.start()
            number, start = int(found[1]) if found[1] else number + 1, found.start()
        if start is not None:
            yield number, start, self.end

    def row(self, start: int, end: int) -> re.Match[bytes]:
        if not (row := _ROW.match(self.xml, start, end)):
            raise ValueError("a row has no end")
        return row

    def rows(self, only: Container[int] | None = None) -> Iterator[tuple[int, re.Match[bytes]]]:
        for number, start, end in self.spans():
            if only is None or number in only:
                yield number, self.row(start, end)

    def narrowed(self, wanted: Container[int]) -> bytes:
        """The sheet with only the rows that are wanted."""
        found = self.rows(wanted) if wanted else ()
        rows = (row_xml(self.prefix, number, row[1], row[2] or b"") for number, row in found)
        return b"".join([self.head, *rows, self.tail])

    def formula_cells(self) -> list[bytes] | None:
        """None unless each has an address, and that agrees with the row that it stands in."""
        xml, cells, opening, row_start = self.xml, [], b"<%brow" % self.prefix, self._row_start()
        row, passed = None, self.start
        for cell in _formula_cells(xml, self.prefix, self.start, self.end):
            if (start := xml.rfind(opening, passed, cell.start())) >= 0:
                row = row_start.match(xml, start)
            if not (row and (address := _ADDRESS.search(cell[1])) and address[1] == row[1]):
                return None
            cells.append(cell[0])
            passed = cell.end()
        return cells

    def with_cells(self, cells: Iterable[bytes]) -> bytes:
        """The sheet with only these cells, all in one row, and without its tail, which can be long."""
        row, last_tag = row_xml(self.prefix, 1, b"", b"".join(cells)), self.xml[self.xml.rindex(b"</") :]
        return b"".join([self.head, row, b"</%bsheetData>" % self.prefix, last_tag])

    def _row_start(self) -> re.Pattern[bytes]:
        return re.compile(rb"""<%brow\b(?:[^>]*?\sr=["'](\d+))?""" % self.prefix)


def _formula_cells(xml: bytes, prefix: bytes, at: int, end: int) -> Iterator[re.Match[bytes]]:
    mark, opening = b"<%bf" % prefix, b"<%bc" % prefix
    while (at := xml.find(mark, at, end)) >= 0:
        cell = _CELL.match(xml, xml.rfind(opening, 0, at))
        if cell and cell.end() > at:
            yield cell
            at = cell.end()
        else:
            at += 1


def formulas_in(row: bytes, prefix: bytes) -> Iterable[tuple[int, re.Match[bytes]]]:
    """As `cells_in`, but it may leave out those that have no formula."""
    cells = list(_formula_cells(row, prefix, 0, len(row)))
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
