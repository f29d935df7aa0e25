"""Makes one column of its pieces in several files, each of which was typed by what its own file shows."""

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from obsigen.content.documents.jobs import Scalar, listed
from obsigen.content.documents.query.columns import (
    IDENTIFIER,
    MOSTLY,
    Column,
    case_rule,
    is_nothing,
    tidy,
    typed_column,
)
from obsigen.content.documents.query.functions import BY_FIGURE

_DATE_ORDERS = {"date, day first": "31/01/2000", "date, month first": "01/31/2000"}


def merged_column(pieces: Mapping[str, Column]) -> Column:
    """`pieces` are by their file's label, in order."""
    pieces = _with_one_date_order(pieces)
    filled = {label: piece for label, piece in pieces.items() if not _is_blank(piece)}
    units = sorted({piece.unit for piece in filled.values()} - {""})
    if len(units) > 1:
        reading = f"text, since it mixes {' and '.join(units)}"
        return _text(_joined(map(_as_written, pieces.values())), reading, "")
    caution = _cautions(filled)
    numeric = [piece for piece in filled.values() if piece.declaration == "NUMERIC"]
    if numeric and len(numeric) < len(filled):
        keys = {text for piece in filled.values() for text in piece.texts if IDENTIFIER.fullmatch(text)}
        if keys:
            return _keys(pieces, keys, caution)
        if not _are_mostly_numbers(filled.values()):
            return _text(_joined(map(_as_written, pieces.values())), "text", caution)
        filled = {label: _as_numbers(piece) for label, piece in filled.items()}
    declarations = {piece.declaration for piece in filled.values()}
    has_figures = any(piece.has_figures for piece in filled.values())
    texts = {text for piece in filled.values() for text in piece.texts}
    if declarations <= {"NUMERIC"}:
        declaration = "NUMERIC"
    elif has_figures or declarations == {f"TEXT COLLATE {BY_FIGURE}"}:
        declaration = f"TEXT COLLATE {BY_FIGURE}"
    else:
        declaration, of_case = case_rule(texts)
        caution = caution or of_case
    is_text = any(piece.reading == "text" for piece in filled.values()) and declaration != "NUMERIC"
    values = _joined(
        filled.get(label, piece).values if label in filled or is_text else [None] * len(piece.values)
        for label, piece in pieces.items()
    )
    spelled = dict[str, float]()
    for piece in filled.values():
        spelled |= piece.spelled
    # A text that two files read differently has no number.
    for piece in filled.values():
        for text in [text for text, number in piece.spelled.items() if spelled.get(text) != number]:
            spelled.pop(text, None)
    readings = dict.fromkeys(piece.reading.partition(";")[0] for piece in filled.values())
    return Column(values, declaration, " or ".join(readings) or "empty", has_figures, spelled, texts, caution)


def _is_blank(piece: Column) -> bool:
    return all(value is None or is_nothing(value) for value in piece.values)


def _joined(parts: Iterable[Sequence[Scalar]]) -> list[Scalar]:
    return list(itertools.chain.from_iterable(parts))


def _with_one_date_order(pieces: Mapping[str, Column]) -> Mapping[str, Column]:
    """A file of the first twelve days can't tell day from month. The other files do, if they agree."""
    orders = {piece.reading.partition(";")[0] for piece in pieces.values()} & _DATE_ORDERS.keys()
    if len(orders) != 1:
        return pieces
    order, settled = orders.pop(), dict(pieces)
    for label, piece in pieces.items():
        if piece.is_date_in_doubt:
            dated = typed_column([*piece.cells, _DATE_ORDERS[order]], ".", is_typed=False)
            caution = f"its dates were taken {order.removeprefix('date, ')}, as in the other files"
            settled[label] = replace(dated, values=dated.values[:-1], cells=piece.cells, caution=caution)
    return settled


def _cautions(pieces: Mapping[str, Column]) -> str:
    said = [f"in {label}, {piece.caution}" for label, piece in pieces.items() if piece.caution]
    dated = [label for label, piece in pieces.items() if piece.reading.startswith("date")]
    if dated and len(dated) < len(pieces):
        said.insert(0, f"it was read as dates, but not in {listed(pieces.keys() - dated)}")
    return listed(said)


def _are_mostly_numbers(pieces: Collection[Column]) -> bool:
    numbers = filled = 0
    for piece in pieces:
        if len(set(piece.spelled.values())) < len(piece.spelled) and piece.has_figures:
            return False  # such as 1.1 and 1.10, which are two keys
        numbers += sum(figure is not None for figure in piece.figures())
        filled += sum(value is not None for value in piece.values)
    return numbers >= MOSTLY * filled or all(piece.has_figures for piece in pieces)


def _as_numbers(piece: Column) -> Column:
    if piece.declaration == "NUMERIC":
        return piece
    values = [piece.spelled.get(value, value) if isinstance(value, str) else value for value in piece.values]
    values = [None if is_nothing(value) else value for value in values]
    texts = {value for value in values if isinstance(value, str)}
    return Column(values, "NUMERIC", "number" if piece.spelled else "text", True, texts=texts)


def _as_written(piece: Column) -> list[Scalar]:
    """Text as the file has it, and a workbook's numbers in their plain spelling."""
    if piece.reading.startswith("date"):
        return list(piece.values)
    return [
        (tidy(cell) or None) if isinstance(cell, str) else str(value)
        for cell, value in zip(piece.cells, piece.values, strict=True)
    ]


def _text(values: list[Scalar], reading: str, caution: str) -> Column:
    texts = {value for value in values if isinstance(value, str)}
    declaration, of_case = case_rule(texts)
    return Column(values, declaration, reading, texts=texts, caution=caution or of_case)


def _keys(pieces: Mapping[str, Column], padded: set[str], caution: str) -> Column:
    """A spreadsheet drops a key's leading zeros. They come back where the other files show them."""
    written = {
        text for piece in pieces.values() for text in piece.texts if re.fullmatch(r"\d+", text, re.ASCII)
    }
    widths, spellings = set(map(len, written)), dict[str, set[str]]()
    for text in written:
        spellings.setdefault(text.lstrip("0"), set()).add(text)
    width = widths.pop() if len(widths) == 1 and any(text[0] == "0" for text in padded) else 0
    parts, example = [], ""
    for label, piece in pieces.items():
        parts.append(values := _as_written(piece))
        for at, value in enumerate(values if piece.declaration == "NUMERIC" else ()):
            if isinstance(value, str) and value.isdigit():
                known = spellings.get(value, ())
                values[at] = next(iter(known)) if len(known) == 1 else value.zfill(width)
                if not example and values[at] != value:
                    example = f"keys got their leading zeros back: {value} in {label} is {values[at]}"
    return _text(_joined(parts), "text, to keep every digit", "; ".join(filter(None, (example, caution))))
