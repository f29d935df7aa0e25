"""The operators on values, and how one that takes single values is applied to arrays."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from obsigen.content.documents.calculation.functions.registry import Function, Sound, described
from obsigen.content.documents.calculation.grid import LARGEST_ARRAY, Array, Operand, as_block
from obsigen.content.documents.calculation.values import (
    Doubt,
    Unknown,
    added,
    as_number,
    compare,
    supported,
    undisputed,
)
from obsigen.content.documents.formats.sheets import CELL_CHARS
from obsigen.content.documents.formats.xlsx import Error, Value


def power(base: float, exponent: float) -> float:
    undisputed(base > 0 or (exponent.is_integer() if base else exponent > 0))
    result = math.pow(base, exponent)
    undisputed(abs(result) > 1e-300 or not base)
    return result


def joined(*texts: str) -> str:
    undisputed(sum(map(len, texts)) <= CELL_CHARS)
    return "".join(texts)


def _arithmetic(compute: Callable[[float, float], float]) -> Function:
    def apply(one: Value, other: Value) -> float:
        if isinstance(other, Error) and isinstance(one, str):  # they differ in which error comes first
            undisputed(isinstance(one, Error))
        return compute(as_number(one), as_number(other))

    return described(apply)


def _comparison(*outcomes: int) -> Function:
    is_ordered = (-1 in outcomes) != (1 in outcomes)

    def apply(one: Sound, other: Sound) -> bool:
        return compare(one, other, ordered=is_ordered) in outcomes

    return described(apply)


def _negated(number: float) -> float:
    return 0.0 - number


def _percent(number: float) -> float:
    return number / 100


UNARY = {"-": described(_negated), "%": described(_percent)}
BINARY = {
    "+": _arithmetic(added),
    "-": _arithmetic(lambda one, other: added(one, -other)),
    "*": _arithmetic(float.__mul__),
    "/": _arithmetic(float.__truediv__),
    "^": _arithmetic(power),
    "&": described(joined),
    "=": _comparison(0),
    "<>": _comparison(-1, 1),
    "<": _comparison(-1),
    "<=": _comparison(-1, 0),
    ">": _comparison(1),
    ">=": _comparison(0, 1),
}


def for_each(
    compute: Callable[[list[Operand]], Operand], arguments: Sequence[Operand], arrays: dict[int, Array]
) -> Array:
    """Computes once for each item of the `arrays`, which stand for the arguments at those places."""
    heights, widths = (set(sizes) for sizes in zip(*(array.size for array in arrays.values()), strict=True))
    undisputed(len(heights - {1}) < 2 and len(widths - {1}) < 2)  # Excel pads with #N/A, LibreOffice cuts
    height, width = max(heights), max(widths)
    supported(height * width <= LARGEST_ARRAY)
    given = list(arguments)

    def item(*values: Value) -> Value:
        for index, value in zip(arrays, values, strict=True):
            given[index] = value
        return _one_value(compute(given))

    stretched = [array.rows * height if len(array.rows) == 1 else array.rows for array in arrays.values()]
    if width == 1:  # a long column mostly has few different values
        row_for = functools.lru_cache(maxsize=4096, typed=True)(lambda *values: [item(*values)])
        return Array(list(map(row_for, *(map(operator.itemgetter(0), rows) for rows in stretched))))
    previous: tuple[list[Value], ...] = ()
    result, line = list[list[Value]](), list[Value]()
    for rows in zip(*stretched, strict=True):
        # The empty rows at the foot of whole columns all have one result.
        if not (previous and all(map(operator.is_, rows, previous))):
            previous, line = rows, list(map(item, *(row * (width // len(row)) for row in rows)))
        result.append(line)
    return Array(result)


def _one_value(operand: Operand) -> Value:
    if operand is None or isinstance(operand, float | str | bool):
        return operand
    if (block := as_block(operand)).size != (1, 1):
        raise Unknown(Doubt.DISPUTED)
    return block.at(0, 0)
