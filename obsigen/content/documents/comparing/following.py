"""Tells a formula that only followed its cells from one that was changed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from obsigen.content.documents.comparing.alignment import Axis
from obsigen.content.documents.formats.formulas import Corner, Reference, Sheets, tokens
from obsigen.content.documents.formats.sheets import column_name, column_number

_CELL = re.compile(r"\b([A-Z]{1,3})(\$?)(\d+)\b(?!\()")
_NEEDS_PARSING = re.compile(r"""[!"'\[:]""")


@dataclass(frozen=True, slots=True)
class Moves:
    """What became of one sheet."""

    name: str
    """Its new one."""
    rows: Axis
    columns: Axis

    def cell(self, name: re.Match[str]) -> str:
        """The new address of a cell."""
        column, row = column_number(name[1]), int(name[3])
        column = self.columns.pairs.get(column) or self.columns.place(column)
        return f"{column_name(column)}{name[2]}{self.rows.pairs.get(row) or self.rows.place(row)}"

    def with_cells_moved(self, text: str, count: int = 0) -> str:
        return _CELL.sub(self.cell, text, count)


def has_followed(old: str, new: str, own: Moves, sheets: Mapping[str, Moves], down: int) -> bool:
    """`sheets` are by their old names in lower case. The formula's own cell went `down` so many rows."""
    if not _NEEDS_PARSING.search(old) and own.with_cells_moved(old) == new:
        return True
    before, after = list(tokens(old)), list(tokens(new))
    if len(before) != len(after):
        return False
    for was, now in zip(before, after, strict=True):
        named, renamed = Sheets.of(was.prefix), Sheets.of(now.prefix)
        targets = [] if named.book else [sheets.get(name.lower()) for name in named.names]
        names = tuple(target.name for target in targets if target)
        if renamed != (Sheets(names) if targets and all(targets) else named):
            return False
        target = None if named.book else targets[0] if targets else own
        first, second = Reference.of(was), Reference.of(now)
        if not (first and second and target):
            if was.text != now.text:
                return False
        elif not _is_same_cells(first.corners, second.corners, target, down if own.rows.moved else None):
            return False
    return True


def _is_same_cells(
    old: tuple[Corner, ...], new: tuple[Corner, ...], sheet: Moves, sorted_by: int | None
) -> bool:
    """A sort moves a formula as a copy would, so its relative rows shift by as much as its own."""
    if len(old) != len(new):
        return False
    for was, now in zip(old, new, strict=True):
        is_copied = sorted_by is not None and not was.fixed_row and now.row - was.row == sorted_by
        if was[2:] != now[2:] or not (
            is_copied or _leads(sheet.rows, was.row, now.row, is_edge=len(old) > 1)
        ):
            return False
        if not _leads(sheet.columns, was.column, now.column, is_edge=len(old) > 1):
            return False
    return True


def _leads(axis: Axis, old: int, new: int, *, is_edge: bool) -> bool:
    """0 stands for whole rows or columns."""
    if not old or axis.is_unchanged:
        return old == new
    if is_edge and (axis.added or axis.removed) and new in axis.span(old):
        return True
    return new in (axis.pairs.get(old), axis.place(old))
