"""Tells what the steps of one call did, in their order."""

from collections.abc import Container, Iterator

from obsigen.content.documents.comparing.changes import cell_lines
from obsigen.content.documents.editing.workbook import Edited, ShownCell
from obsigen.content.documents.formats.sheets import Place, place_name


class Reply:
    """A formula that a later step changes is shown once, with its last value, unless its sheet has moved."""

    def __init__(self) -> None:
        self._parts: list[str | ShownCell] = []
        self._in_place: dict[Place, ShownCell] = {}

    def say(self, sentence: str) -> None:
        self._parts.append(sentence)

    def keep_places_on(self, sheets: Container[str]) -> None:
        """On any other sheet, an address may now mean another cell."""
        self._in_place = {place: cell for place, cell in self._in_place.items() if place[0] in sheets}

    def add(self, edited: Edited) -> None:
        shown = {cell.place: cell for cell in edited.shown}
        for place in self._in_place.keys() & edited.before.keys():
            if later := shown.pop(place, None):
                self._in_place[place].new = later.new
            else:
                formula = edited.before[place]._replace(value=edited.values[place])
                self._in_place[place].new = edited.book.cell(formula)
        self._parts += [*shown.values(), *edited.left_out]
        self._in_place |= shown

    def lines(self) -> Iterator[str]:
        for part in self._parts:
            if isinstance(part, str):
                yield part
            else:
                yield from cell_lines(name := place_name(part.place), part.old, name, part.new)
