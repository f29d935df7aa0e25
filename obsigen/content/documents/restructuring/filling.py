"""Makes new rows and columns like their neighbours: their looks, and a list's formulas."""

import copy
from collections.abc import Iterator

from obsigen.content.documents.formats.formulas import Formula, Reference, with_references
from obsigen.content.documents.formats.sheet_rows import without
from obsigen.content.documents.formats.sheets import Area, area_of, column_name
from obsigen.content.documents.formats.xlsx import Worksheet
from obsigen.content.documents.jobs import listed
from obsigen.content.documents.restructuring import mentions
from obsigen.content.documents.restructuring.draft import (
    Draft,
    RawCell,
    RawFormula,
    RawRow,
    attribute_in,
    with_attribute,
)
from obsigen.content.documents.restructuring.mentions import Site
from obsigen.content.documents.restructuring.moves import Axis, Insertion
from obsigen.content.documents.restructuring.references import Follower
from obsigen.content.documents.restructuring.styles import Look


class Filling:
    """Looks at the neighbours before the insertion, and fills the new lines after it."""

    def __init__(self, draft: Draft, sheet: Worksheet, move: Insertion, filled: Area | None) -> None:
        self._draft, self._sheet, self._move, self._xml = draft, sheet, move, draft.xml(sheet)
        self._columns = move.band if move.pushes or not filled else filled
        near = range(move.at - 3, move.at + 2) if move.axis is Axis.ROWS else range(0)
        self._near = {row: self._own_cells(row) for row in near}
        self._old = self._xml.formulas(near) if near else {}
        self._new: dict[tuple[int, int], RawFormula] = {}
        columns = sorted(
            {column for _, column in self._old if self._columns.left <= column <= self._columns.right}
        )
        unfilled = []
        for column in columns:
            if (source := self._source(column)) and filled and filled.left <= column <= filled.right:
                self._plan(column, *source)
            elif source:
                unfilled.append(column_name(column))
        if unfilled and move.like is not None:
            draft.notes.append(
                f"The rows around have formulas in column {listed(unfilled)}, and the new ones have none. "
                "Give insert_rows `rows` to have them filled in."
            )

    def fill(self) -> None:
        if self._move.like is None:
            return
        if self._move.axis is Axis.COLUMNS:
            self._style_columns(self._move.line(self._move.like))
            return
        self._style_rows()
        self._copy_marks(self._move.line(self._move.like))
        waiting = {
            at: raw
            for at, raw in self._new.items()
            if self._move.pushes or not self._xml.cells(at[0]).get(at[1], RawCell()).is_filled
        }
        self._xml.put_formulas(waiting, keep_values=False)
        for row, column in waiting:
            source = self._near[self._move.like].get(column, RawCell())
            if attribute_in(waiting[row, column].attributes, b"ref") and (
                mark := attribute_in(source.attributes, b"cm")
            ):
                cell = self._xml.cells(row)[column]
                self._xml.put(
                    row, {column: cell._replace(attributes=with_attribute(cell.attributes, b"cm", mark))}
                )

    def _own_cells(self, row: int) -> dict[int, RawCell]:
        return {
            at: cell
            for at, cell in self._xml.cells(row).items()
            if self._columns.left <= at <= self._columns.right
        }

    def _source(self, column: int) -> tuple[int, bool] | None:
        """The row whose formula goes on, and whether its references to other rows move along."""
        at, records = self._move.at, self._move.records
        is_last, is_first = bool(records and records.bottom == at - 1), bool(records and records.top == at)
        pairs = [(at - 1, at - 2)] * (not is_first) + [(at, at + 1)] * (not is_last)
        pairs += [(at + 1, at)] if is_first else [] if is_last else [(at - 1, at)]
        for row, other in pairs:
            for moves_all in (True, False):
                if (other, column) in self._old and self._text(column, row, other, moves_all) == self._old[
                    other, column
                ].formula.text:
                    return row, moves_all
        row = at if is_first else at - 1
        is_short = records is not None and records.size[0] <= 2
        own = self._old.get((row, column))
        reads_row = own and any(
            mention.area and mention.area.top == row for mention in own.formula.references()
        )
        return (
            (row, True) if own and ((is_short and reads_row) or "[#This Row]" in own.formula.stored) else None
        )

    def _text(
        self, column: int, source: int, row: int, moves_all: bool, text: str | None = None
    ) -> str | None:
        """The formula of the source row, as it reads in another."""
        if not (raw := self._old.get((source, column))) or (
            (area_of(attribute_in(raw.attributes, b"ref")) or Area(1, 1, 1, 1)).size != (1, 1)
            and raw.group is None
        ):
            return None

        def moved(reference: Reference) -> Reference:
            is_own_row = all(corner.row == source for corner in reference.corners)
            return reference.moved(row - source, 0) if moves_all or is_own_row else reference

        return with_references(text or raw.formula.text, moved)

    def _plan(self, column: int, source: int, moves_all: bool) -> None:
        raw, move = self._old[source, column], self._move
        follower = Follower(self._draft, move, {})
        site = Site(mentions.CELL, self._sheet.name, (source, column))
        # What counts from the formula's own row must keep its distance, and so does not follow the move.
        text = follower.followed_where_fixed(raw.formula.text, site, fixes_others=not moves_all)
        rows = list(move.lines)
        if self._reads_neighbour(raw.formula, source) and move.pushes:
            around = (row for row in (move.at - 1, move.at) if (row, column) in self._old)
            rows += [
                move.line(row)
                for row in around
                if self._text(column, source, row, moves_all) == self._old[row, column].formula.text
            ]
        for row in rows:
            attributes = b"" if raw.group is not None else raw.attributes
            if attribute_in(attributes, b"ref"):
                attributes = with_attribute(attributes, b"ref", Area(row, column, row, column))
            self._new[row, column] = RawFormula(
                Formula(self._text(column, source, row, moves_all, text) or ""), attributes
            )

    def _reads_neighbour(self, formula: Formula, row: int) -> bool:
        areas = (mention.area for mention in formula.references() if not mention.sheet)
        return any(area and {area.top, area.bottom} & {row - 1, row + 1} for area in areas)

    def _style_rows(self) -> None:
        move, xml = self._move, self._xml
        like, number = move.like or 0, self._draft.styles.setting
        looks = {row: {at: cell.style for at, cell in cells.items()} for row, cells in self._near.items()}
        for column, style in looks.get(like, {}).items():  # the mark on one cell is not the list's look
            above, second, below = (looks.get(like + down, {}).get(column) for down in (-1, -2, 1))
            if above is not None and above == below and second != style:
                looks[like][column] = above
        attributes = without(xml.rows.get(move.line(like), RawRow()).attributes, b"hidden|collapsed")
        if not attribute_in(attributes, b"customHeight"):  # it was fitted to that row's text
            attributes = without(attributes, b"ht")
        for row, styles in zip(move.lines, self._looks(looks), strict=False):
            has = xml.cells(row)
            cells = {
                at: has.get(at, RawCell()).styled(style)
                for at, style in styles.items()
                if not (old := has.get(at, RawCell()).style)
                or number(old, "numFmtId") != number(style, "numFmtId") != "0"
            }
            xml.put(
                row, cells, attributes if move.is_whole and not xml.rows.get(row, RawRow()).inside else None
            )
        if like == move.at - 1 and self._closes_list(looks):
            self._swap_borders(like, move.lines[-1], looks)

    def _looks(self, looks: dict[int, dict[int, int]]) -> Iterator[dict[int, int]]:
        """Stripes go on, and the mark on one row is not taken for the list's look."""
        like, records = self._move.like or 0, self._move.records
        last, second, third = (looks.get(like - up, {}) for up in range(3))
        is_inside = like == self._move.at - 1 and (records is None or records.size[0] > 2)
        while True:
            if is_inside and records and last != second and last == third:
                yield from (second, last)
            else:
                yield (
                    second
                    if is_inside and records and second == third and second.keys() == last.keys()
                    else last
                )

    def _closes_list(self, looks: dict[int, dict[int, int]]) -> bool:
        """Whether the last record differs from the others by a line under it."""
        records, at = self._move.records, self._move.at
        if not records or records.size[0] < 3 or looks[at - 2] != looks[at - 3]:
            return False
        border = self._draft.styles.setting
        return any(
            border(style, "borderId") != border(looks[at - 2].get(column, style), "borderId")
            for column, style in looks[at - 1].items()
        )

    def _swap_borders(self, old_last: int, new_last: int, looks: dict[int, dict[int, int]]) -> None:
        for row, borders in ((old_last, looks[old_last - 1]), (new_last, looks[old_last])):
            cells = ((at, cell) for at, cell in self._xml.cells(row).items() if at in borders)
            changed = self._draft.styles.changed
            self._xml.put(
                row, {at: cell.styled(changed(cell.style, Look(border_of=borders[at]))) for at, cell in cells}
            )

    def _style_columns(self, like: int) -> None:
        for row in list(self._xml.rows):
            if (cell := self._xml.cells(row).get(like)) and cell.style:
                self._xml.put(row, dict.fromkeys(self._move.lines, cell.emptied()))

    def _copy_marks(self, like: int) -> None:
        """The merged cells and sparklines that each record has."""
        root, move = self._xml.root, self._move
        merged = {area_of(merge.get("ref")): merge for merge in root.findall("{*}mergeCells/*")}
        other = like + (1 if like > move.at else -1)
        for area, merge in merged.items():
            if area and area.top == area.bottom == like and area._replace(top=other, bottom=other) in merged:
                for new in (area._replace(top=row, bottom=row) for row in move.lines):
                    if new not in merged and self._columns.overlap(new):
                        merge.getparent().append(added := copy.deepcopy(merge))
                        added.set("ref", str(new))
                        merge.getparent().set("count", str(len(merge.getparent())))
        sparklines = {area_of(one.findtext("{*}sqref", "")): one for one in root.findall(".//{*}sparkline")}
        for area, sparkline in sparklines.items():
            source = next(Formula(sparkline.findtext("{*}f", "")).references(), None)
            if not (
                area
                and area.top == like
                and source
                and source.area
                and source.area.top == source.area.bottom == like
            ):
                continue
            for new in (area._replace(top=row, bottom=row) for row in move.lines):
                if new not in sparklines:
                    sparkline.getparent().append(added := copy.deepcopy(sparkline))
                    added.find("{*}sqref").text = str(new)
                    added.find("{*}f").text = Formula(
                        added.findtext("{*}f").replace("$", ""), new.top - like
                    ).text
