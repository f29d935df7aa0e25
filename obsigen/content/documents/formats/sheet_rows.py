"""Finds the rows and cells in a sheet's XML without parsing it, which is many times quicker."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from obsigen.content.documents.formats.sheets import position_of
from obsigen.content.documents.jobs import Fault

_ELEMENT = rb"<(?:\w+:)?%b\b([^>]*?)(?:/>|>(.*?)</(?:\w+:)?%b>)"
_ROW, _CELL, FORMULA = (re.compile(_ELEMENT % (tag, tag), re.DOTALL) for tag in (b"row", b"c", b"f"))
"""Each gives an element's attributes, and what is inside it."""
_NAME = re.compile(rb"""\sr=["'](\w+)["']""")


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

    def rows(self) -> Iterator[tuple[int, re.Match[bytes]]]:
        number = 0
        for row in _ROW.finditer(self.xml, self.start, self.end):
            number = int(name[1]) if (name := _NAME.search(row[1])) else number + 1
            yield number, row

    def narrowed(self, is_wanted: Callable[[int, bytes], bool]) -> bytes:
        """The sheet with only the rows that are wanted, judged by their number and their XML."""
        rows = (
            row_xml(self.prefix, number, row[1], row[2] or b"")
            for number, row in self.rows()
            if is_wanted(number, row[0])
        )
        return b"".join([self.head, *rows, self.tail])


def cells_in(row: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """With each one's column."""
    column = 0
    for cell in _CELL.finditer(row):
        column = position_of(name[1].decode())[1] if (name := _NAME.search(cell[1])) else column + 1
        yield column, cell


def row_xml(prefix: bytes, number: int, attributes: bytes, inside: bytes) -> bytes:
    return b'<%brow r="%d"%b>%b</%brow>' % (prefix, number, without(attributes, b"r|spans"), inside, prefix)


def without(attributes: bytes, names: bytes) -> bytes:
    return re.sub(rb"""\s(?:%b)=["'][^"']*["']""" % names, b"", attributes)
