"""Functions that sum up ranges: totals, counts and logic."""

import functools
import math
import statistics
from collections.abc import Callable, Iterable, Iterator

from obsigen.content.documents.calculation.functions.registry import function
from obsigen.content.documents.calculation.grid import Array, Block, Operand, Range, Ranges
from obsigen.content.documents.calculation.values import (
    DIV0,
    NUM,
    VALUE,
    Failed,
    as_truth,
    either,
    number_in,
    require,
    total,
    undisputed,
)
from obsigen.content.documents.formats.xlsx import Error, Value

Summary = Callable[[list[float]], float]


def values_of(operand: Operand) -> Iterator[Value]:
    """Those of a range or an array that are not empty. A single value is itself."""
    if isinstance(operand, Ranges):
        for part in operand.parts:
            yield from part.cells().values()
    elif isinstance(operand, Range | Array):
        yield from operand.cells().values()
    else:
        yield operand


def fail_on_errors(values: Iterable[Value]) -> None:
    if errors := {value for value in values if isinstance(value, Error)}:
        undisputed(len(errors) == 1)  # each program meets them in its own order
        raise Failed(errors.pop())


def numbers_among(values: Iterable[Value]) -> list[float]:
    """Text is passed over. So are TRUE and FALSE by Excel, while LibreOffice counts them."""
    every = list(values)
    numbers = [value for value in every if type(value) is float]
    if len(numbers) < len(every):
        fail_on_errors(every)
        if any(isinstance(value, bool) for value in every):
            return either(numbers, [float(value) for value in every if isinstance(value, float | bool)])
    return numbers


def numbers_of(*operands: Operand) -> list[float]:
    values: list[Value] = []
    for operand in operands:
        # Only Excel converts text given directly.
        undisputed(type(operand) is not str and operand is not None)
        values += [float(operand)] if isinstance(operand, bool) else values_of(operand)
    return numbers_among(values)


def average(numbers: list[float]) -> float:
    return total(numbers) / len(numbers)


def _at_least(count: int, summary: Summary) -> Summary:
    def checked(numbers: list[float]) -> float:
        require(len(numbers) >= count, DIV0)
        return summary(numbers)

    return checked


def _median(numbers: list[float]) -> float:
    require(numbers, NUM)
    return statistics.median(numbers)


SUMMARIES: dict[str, Summary] = {
    "SUM": total,
    "AVERAGE": average,
    "MAX": lambda numbers: max(numbers, default=0),
    "MIN": lambda numbers: min(numbers, default=0),
    "PRODUCT": lambda numbers: math.prod(numbers) if numbers else 0,
    "MEDIAN": _median,
    "SUMSQ": lambda numbers: math.fsum(number * number for number in numbers),
    **dict.fromkeys(("STDEV", "STDEV.S"), _at_least(2, statistics.stdev)),
    **dict.fromkeys(("STDEVP", "STDEV.P"), _at_least(1, statistics.pstdev)),
    **dict.fromkeys(("VAR", "VAR.S"), _at_least(2, statistics.variance)),
    **dict.fromkeys(("VARP", "VAR.P"), _at_least(1, statistics.pvariance)),
}
SUBTOTALS = ("AVERAGE", "COUNT", "COUNTA", "MAX", "MIN", "PRODUCT", "STDEV", "STDEVP", "SUM", "VAR", "VARP")


def _summary(name: str, *operands: Operand) -> float:
    if len(operands) == 1 and isinstance(only := operands[0], Range):
        numbers = only.grid.remembered(("numbers", only), lambda: _plain_numbers(only))
        if numbers is not None:
            return SUMMARIES[name](numbers)
    for array in operands if len(operands) > 1 else ():  # LibreOffice can overlook an error there
        undisputed(not (isinstance(array, Array) and Error in map(type, values_of(array))))
    return SUMMARIES[name](numbers_of(*operands))


def _plain_numbers(cells: Range) -> list[float] | None:
    values = cells.cells().values()
    is_plain = set(map(type, values)) <= {float, str}
    return [value for value in values if type(value) is float] if is_plain else None


for _name in SUMMARIES:
    function(_name)(functools.partial(_summary, _name))


@function("COUNT")
def count(*operands: Operand) -> int:
    values: list[Value] = []
    for operand in operands:
        undisputed(operand is not None)
        if type(operand) is str:
            undisputed(number_in(operand) is None)
        values += [1.0] if isinstance(operand, bool) else values_of(operand)
    return len(numbers_among(value for value in values if not isinstance(value, Error)))


@function("COUNTA")
def count_filled(*operands: Operand) -> int:
    undisputed(None not in operands)
    return sum(1 for operand in operands for _ in values_of(operand))


@function("COUNTBLANK")
def count_blank(cells: Range) -> int:
    return math.prod(cells.size) - sum(value != "" for value in cells.cells().values())


@function("SUBTOTAL")
def subtotal(code: int, *ranges: Range) -> float:
    """It passes over other subtotals and rows that a filter hides; from 101 on, over every hidden row."""
    undisputed(1 <= code <= 11 or 101 <= code <= 111)
    values = [value for cells in ranges for value in _subtotalled(cells, skips_hidden=code > 100)]
    name = SUBTOTALS[code % 100 - 1]
    if name.startswith("COUNT"):
        return len(values) if name == "COUNTA" else count(Array([values]))
    return SUMMARIES[name](numbers_among(values))


def _subtotalled(cells: Range, *, skips_hidden: bool) -> Iterator[Value]:
    page, (top, left, _, _) = cells.grid.page(cells.sheet), cells.area
    for (down, across), value in cells.cells().items():
        if (row := top + down) in page.hidden_rows:
            if skips_hidden or any(area.top < row <= area.bottom for area in page.filtered):
                continue
            undisputed(not page.filtered)  # on a filtered sheet, Excel takes every hidden row for filtered
        cell = cells.grid.formulas.get((cells.sheet, row, left + across))
        text = cell.formula.stored.upper() if cell and cell.formula else ""
        undisputed("AGGREGATE(" not in text)
        undisputed("SUBTOTAL(" not in text or not cells.area.is_cell)  # LibreOffice counts one named alone
        if "SUBTOTAL(" not in text:
            yield value


@function("SUMPRODUCT")
def sum_of_products(*blocks: Block) -> float:
    require(len({block.size for block in blocks}) == 1, VALUE)
    if len(blocks) == 1:
        return total(numbers_among(values_of(blocks[0])))
    first, *others = every = [block.cells() for block in blocks]
    fail_on_errors(value for cells in every for value in cells.values())
    products = []
    for position, value in first.items():
        factors = [value, *(cells.get(position) for cells in others)]
        if len(numbers := numbers_among(factors)) == len(factors):
            products.append(math.prod(numbers))
    return total(products)


def _truths(operands: Iterable[Operand]) -> list[bool]:
    values: list[Value] = []
    for operand in operands:
        undisputed(type(operand) is not str and operand is not None)
        found = list(values_of(operand))
        if isinstance(operand, Array):
            undisputed(len(found) == math.prod(operand.size) and str not in map(type, found))
        values += (value for value in found if type(value) is not str)
    fail_on_errors(values)
    require(values, VALUE)
    return list(map(as_truth, values))


function("AND")(lambda *operands: all(_truths(operands)))
function("OR")(lambda *operands: any(_truths(operands)))
function("XOR")(lambda *operands: sum(_truths(operands)) % 2 == 1)
