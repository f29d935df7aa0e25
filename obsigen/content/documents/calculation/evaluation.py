"""Works out one formula from the values in the grid."""

import datetime as dt
from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto

from obsigen.content.documents.calculation.functions import (  # noqa: F401 (each registers its functions)
    arrays,
    criteria,
    dates,
    finance,
    lookup,
    numbers,
    statistics,
    text,
)
from obsigen.content.documents.calculation.functions.operators import BINARY, UNARY, for_each
from obsigen.content.documents.calculation.functions.registry import FUNCTIONS
from obsigen.content.documents.calculation.grid import Array, Grid, Operand, Range, Ranges, as_array, as_block
from obsigen.content.documents.calculation.values import (
    DIALECT,
    NA,
    REF,
    VALUE,
    Dialect,
    Doubt,
    Failed,
    Unknown,
    agree,
    as_integer,
    as_text,
    as_truth,
    compare,
    differ_by_noise,
    either,
    require,
    supported,
    undisputed,
)
from obsigen.content.documents.formats.formula_tree import (
    REFERENCE_SIGNS,
    Call,
    Constant,
    FormulaError,
    Matrix,
    Name,
    Node,
    Operation,
    TablePart,
    parse,
)
from obsigen.content.documents.formats.formulas import Formula, Reference, Sheets
from obsigen.content.documents.formats.names import Names, table_area
from obsigen.content.documents.formats.sheets import Area, Place
from obsigen.content.documents.formats.signatures import CHOOSING, SIGNATURES, SPILLING, Signature
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Value

_OMITTED = Constant(None)
# In Excel, these former add-in functions take neither TRUE nor a range for a number.
_FROM_TOOLPAK = {
    *("EDATE", "EFFECT", "EOMONTH", "ISEVEN", "ISODD", "MROUND", "NETWORKDAYS", "NOMINAL", "QUOTIENT"),
    *("CUMIPMT", "CUMPRINC", "NETWORKDAYS.INTL", "WEEKNUM", "WORKDAY", "WORKDAY.INTL", "XIRR", "XNPV"),
    "YEARFRAC",
}
# The programs often differ on these, and only their arguments tell whether they do.
_DELICATE = {"DATEDIF", "HLOOKUP", "LOOKUP", "MATCH", "RANK", "RANK.EQ", "VLOOKUP", "WEEKNUM", "YEARFRAC"}
_GAP_IS_ZERO = {"FV", "HLOOKUP", "INDEX", "MATCH", "NPER", "PMT", "PV", "SUM", "VLOOKUP"}
_MANY = (Range, Array, Ranges)
SPECIAL = CHOOSING | {"ANCHORARRAY", "COLUMN", "INDIRECT", "LET", "ROW", "SINGLE"}
"""The functions that are computed here, since they decide what is worked out or depend on their cell."""


class Mode(Enum):
    """What becomes of a range where one value is wanted."""

    PLAIN = auto()
    """The cell in the formula's own row or column is taken."""
    ARRAY = auto()
    """Each cell is taken in turn."""
    FORCED = auto()
    """So too, as inside SUMPRODUCT, except by IF and its kin."""
    NAMED = auto()
    """In a defined name, Excel takes each cell and LibreOffice one."""


def evaluate(grid: Grid, names: Names, place: Place, cell: StoredCell) -> Array:
    """The formula's result, which is one value unless it is an array formula. Raises Unknown and Needs."""
    formula = (cell.formula or Formula("")).from_first_row(cell.row, cell.column)
    day_zero = dt.datetime(1904, 1, 1) if grid.book.epoch.year == 1904 else dt.datetime(1899, 12, 30)
    DIALECT.set(dialect := Dialect(day_zero))
    try:
        tree = parse(formula.stored)
        result = _Evaluation(grid, names, place, cell, formula).result(tree)
        if dialect.parted:
            dialect.is_excel = True
            excel = _Evaluation(grid, names, place, cell, formula).result(tree)
            undisputed(result.size == excel.size)
            result = Array([list(map(_common, *rows)) for rows in zip(excel.rows, result.rows, strict=True)])
    except (FormulaError, RecursionError):
        raise Unknown(Doubt.OUTSIDE) from None
    except (ArithmeticError, ValueError):  # past the range of Python's dates or numbers
        raise Unknown(Doubt.DISPUTED) from None
    return Array([[0.0 if value is None else value for value in row] for row in result.rows])


def _common(excel: Value, libreoffice: Value) -> Value:
    """The one result of both ways of computing, if they differ by no more than rounding noise."""
    if libreoffice is None and excel in (0.0, False):
        return excel
    undisputed(differ_by_noise(excel, libreoffice) or agree(excel, libreoffice))
    return libreoffice


class _Evaluation:
    def __init__(self, grid: Grid, names: Names, place: Place, cell: StoredCell, formula: Formula) -> None:
        self._grid, self._names, self._place, self._cell = grid, names, place, cell
        self._offset = formula.down, formula.across
        self._variables: dict[str, Operand] = {}
        self._lacking: set[int] = set()
        """The ids of the parts that we can't compute."""

    def result(self, tree: Node) -> Array:
        mode = Mode.ARRAY if self._cell.fills else Mode.PLAIN
        found = self._single(self._operand(tree, mode), mode)
        if isinstance(found, Array):
            supported(found.size[0] * found.size[1] <= 1_000_000)
            return found if self._cell.fills else found.part(0, 0, 1, 1)
        return Array([[found]])

    def _operand(self, node: Node, mode: Mode) -> Operand:
        try:
            match node:
                case Reference():
                    return self._range(node.sheets, node.area(*self._offset))
                case Constant():
                    return node.value
                case Operation() | Call():
                    return self._computed(node, mode)
                case Matrix():
                    return Array([list(row) for row in node.rows])
                case Name():
                    return self._name(node, mode)
                case TablePart():
                    return self._table_part(node)
        except Failed as failure:
            return failure.error
        except Unknown as unknown:
            if unknown.doubt is Doubt.UNSUPPORTED and isinstance(node, Call | Operation):
                self._vet(node, mode)
            raise

    def _computed(self, node: Call | Operation, mode: Mode) -> Operand:
        """The cells of a summary share parts such as `MONTH($A$2:$A$30000)=C$3`, worked out once."""

        def compute() -> Operand:
            return self._call(node, mode) if isinstance(node, Call) else self._operation(node, mode)

        if mode not in (Mode.ARRAY, Mode.FORCED) or (meaning := self._meaning(node)) is None:
            return compute()
        dialect = DIALECT.get()
        key = meaning, mode, self._cell.spills, dialect.is_excel
        parted, dialect.parted = dialect.parted, False
        try:
            result, dialect.parted = self._grid.remembered(key, lambda: (compute(), dialect.parted))
        finally:
            dialect.parted |= parted
        return result

    def _meaning(self, node: Node) -> Hashable:
        """Equal for two parts that give the same in any cell. None if that is not plain to see."""
        match node:
            case Constant():
                return repr(node.value)  # to Python, TRUE equals 1
            case Reference() if not node.sheets.book:
                return self._place[0], node.sheets, node.area(*self._offset)
            case TablePart():
                return self._table_part(node)
            case Operation("(", (inner,)):
                return self._meaning(inner)
            case Operation("*"):  # each cell has a product of its own, which would crowd out the shared parts
                return None
            case Operation(name, arguments) | Call(name, arguments) if name not in SPECIAL:
                parts = tuple(map(self._meaning, arguments))
                return None if None in parts else (getattr(node, "written", name), parts)
        return None

    def _vet(self, node: Call | Operation, mode: Mode) -> None:
        """LibreOffice will compute the whole formula, so no other part of it may be in dispute."""
        undisputed(not (isinstance(node, Call) and node.name in _DELICATE))
        self._lacking.add(id(node))
        for argument in node.arguments:
            try:
                if isinstance(argument, Call | Operation) and id(argument) not in self._lacking:
                    self._operand(argument, mode)
            except Unknown as unknown:
                if unknown.doubt is not Doubt.UNSUPPORTED:
                    raise

    def _single(self, operand: Operand, mode: Mode) -> Value | Array:
        """For a place that takes one value. An array is to be taken item by item."""
        if not isinstance(operand, _MANY):
            return operand
        block = as_block(operand)
        if block.size == (1, 1):
            return block.at(0, 0)
        if isinstance(block, Array) or mode in (Mode.ARRAY, Mode.FORCED):
            return as_array(block)
        undisputed(mode is Mode.PLAIN)
        (height, width), (_, row, column) = block.size, self._place
        down = row - block.area.top if height > 1 else 0
        across = column - block.area.left if width > 1 else 0
        undisputed(1 in block.size)
        return block.at(down, across) if 0 <= down < height and 0 <= across < width else VALUE

    def _value(self, node: Node, mode: Mode) -> Value | Array:
        return self._single(self._operand(node, mode), mode)

    def _range(self, written: Sheets, area: Area) -> Range | Ranges:
        if not (sheets := self._names.sheets(written, self._place[0])):
            # Of another file, a workbook keeps only the cells that its formulas read when it was saved.
            if written.book and len(written.names) == 1 and self._cell.value is not None:
                return self._grid.linked(written.book, written.names[0], area)
            raise Unknown(Doubt.OUTSIDE)
        if len(sheets) == 1:
            return Range(self._grid, sheets[0], area)
        return Ranges(tuple(Range(self._grid, sheet, area) for sheet in sheets))

    def _name(self, name: Name, mode: Mode) -> Operand:
        if (key := name.name.upper()) in self._variables:
            return self._variables[key]
        if (meaning := self._names.meaning(name, self._place[0])) is None:
            raise Unknown(Doubt.OUTSIDE)
        outer, self._offset = self._offset, (self._place[1] - 1, self._place[2] - 1)
        try:
            return self._operand(parse(meaning), Mode.NAMED if mode is Mode.PLAIN else mode)
        finally:
            self._offset = outer

    def _table_part(self, part: TablePart) -> Range:
        if not (found := self._names.table(part, self._place)):
            raise Unknown(Doubt.OUTSIDE)
        if not (area := table_area(found[1], part, self._place[1])):
            raise Unknown(Doubt.DISPUTED)
        return Range(self._grid, found[0], area)

    def _operation(self, node: Operation, mode: Mode) -> Operand:
        sign, arguments = node.sign, node.arguments
        if len(arguments) == 1 and sign in "(+":
            return self._operand(arguments[0], mode)
        if sign in REFERENCE_SIGNS:
            return _combined(sign, [self._operand(argument, mode) for argument in arguments])
        if sign == "call":
            raise Unknown(Doubt.OUTSIDE)
        values = [self._value(argument, mode) for argument in arguments]
        return _applied((BINARY if len(values) == 2 else UNARY)[sign], values, range(len(values)))

    def _call(self, call: Call, mode: Mode) -> Operand:
        signature = SIGNATURES.get(call.name)
        if not signature or not signature.takes(len(call.arguments)):
            raise Unknown(Doubt.OUTSIDE)
        if signature.prefix:  # without it, Excel gives #NAME? and LibreOffice may give a value
            undisputed(call.written.lower().startswith(signature.prefix))
        if call.name in SPECIAL:
            return self._special(call, mode)
        given = self._arguments(call, signature, mode)
        if not (compute := FUNCTIONS.get(call.name)):
            raise Unknown(Doubt.UNSUPPORTED)
        if call.name in ("OFFSET", "SUMIF", "AVERAGEIF"):  # these reach past the cells that are kept
            undisputed(not any(isinstance(cells, Range) and cells.sheet.startswith("[") for cells in given))
        if call.name == "INDEX" and mode is Mode.PLAIN and isinstance(given[0], Array):
            undisputed(_is_array_anywhere(call.arguments[0]))  # only Excel works on each cell there
        omitted = [index for index, argument in enumerate(call.arguments) if argument == _OMITTED]
        if omitted and call.name == "SUM":  # clicking on the cells to add often leaves a last comma
            given = [0.0 if index in omitted else each for index, each in enumerate(given)]
        if not (signature.is_recent or call.name == "OFFSET"):  # the older ones take a gap for 0
            undisputed(not omitted or call.name in _GAP_IS_ZERO)
            omitted = []
        singles = [index for index in range(len(given)) if signature.kind(index) == "v"]
        if call.name in ("INDEX", "OFFSET", "VLOOKUP", "HLOOKUP") and not self._cell.spills:
            undisputed(not any(isinstance(given[index], Array) for index in singles))
        return _applied(lambda arguments: compute(arguments, omitted), given, singles)

    def _arguments(self, call: Call, signature: Signature, mode: Mode) -> list[Operand]:
        given: list[Operand] = []
        for index, argument in enumerate(call.arguments):
            kind = signature.kind(index)
            if kind == "v":
                operand = self._operand(argument, mode)
                given.append(value := self._single(operand, mode))
                if call.name in _FROM_TOOLPAK:
                    is_range = isinstance(operand, Range) and not operand.area.is_cell
                    undisputed(not is_range and not isinstance(value, bool))
            else:
                is_forced = kind == "a" and mode is not Mode.ARRAY
                given.append(self._operand(argument, Mode.FORCED if is_forced else mode))
        return given

    def _special(self, call: Call, mode: Mode) -> Operand:
        arguments = call.arguments
        match call.name:
            case "ROW" | "COLUMN":
                return self._position(call, mode)
            case "INDIRECT":
                return self._indirect([self._value(argument, mode) for argument in arguments])
            case "SINGLE":
                found = self._single(self._operand(arguments[0], mode), Mode.PLAIN)
                return found.at(0, 0) if isinstance(found, Array) else found
            case "ANCHORARRAY":
                return self._spilled(self._operand(arguments[0], mode))
            case "LET":
                return self._let(arguments, mode)
        return self._choice(call, mode)

    def _choice(self, call: Call, mode: Mode) -> Operand:
        """Only the branch that is chosen is worked out, unless an array chooses."""
        arguments, choose = call.arguments, _CHOOSERS[call.name]
        first = self._value(arguments[0], mode)

        def single(index: int) -> Value:
            found = self._value(arguments[index], mode) if index else first
            if isinstance(found, Array):
                raise _ByArray
            return found

        try:
            chosen = choose(single, len(arguments))
        except _ByArray:
            undisputed(mode is Mode.ARRAY)
            values = [first, *(self._value(argument, mode) for argument in arguments[1:])]
            undisputed(_OMITTED not in arguments)
            return _applied(lambda items: _chosen_item(choose, items), values, range(len(values)))
        if chosen is None:
            return False
        undisputed(arguments[chosen] != _OMITTED or call.name == "IF")
        if arguments[chosen] == _OMITTED:
            return 0.0
        if call.name in ("IFERROR", "IFNA"):
            found = self._value(arguments[chosen], mode) if chosen else first
            return either(0.0, None) if found is None else found
        return self._operand(arguments[chosen], mode)

    def _position(self, call: Call, mode: Mode) -> Operand:
        area = self._cell.area if not self._cell.spills else self._cell.area.resized(1, 1)
        if call.arguments:
            found = self._operand(call.arguments[0], mode)
            if not isinstance(found, Range):
                raise Unknown(Doubt.DISPUTED)
            area = found.area
        first, last = (area.top, area.bottom) if call.name == "ROW" else (area.left, area.right)
        if first == last or mode is Mode.PLAIN:
            undisputed(first == last)
            return float(first)
        undisputed(mode is not Mode.NAMED)
        line = Array([[float(number)] for number in range(first, last + 1)])
        return line if call.name == "ROW" else line.transposed()

    def _indirect(self, given: list[Value | Array]) -> Operand:
        address = given[0]
        if isinstance(address, Array) or given[1:] not in ([], [True]):
            raise Unknown(Doubt.DISPUTED)
        try:
            target = parse(as_text(address))
        except FormulaError:
            raise Unknown(Doubt.DISPUTED) from None
        if isinstance(target, Reference):
            undisputed(len(target.sheets.names) < 2 and not target.sheets.book)
            require(self._names.sheets(target.sheets, self._place[0]), REF)
            return self._range(target.sheets, target.area())
        undisputed(isinstance(target, Name | TablePart))
        if isinstance(target, Name) and (meaning := self._names.meaning(target, self._place[0])):
            undisputed(isinstance(parse(meaning), Reference | TablePart))
        return self._operand(target, Mode.PLAIN)

    def _spilled(self, anchor: Operand) -> Range:
        if not isinstance(anchor, Range):
            raise Unknown(Doubt.DISPUTED)
        anchor.at(0, 0)  # its size is known once it is computed
        cell = self._grid.formulas.get((anchor.sheet, *anchor.area[:2]))
        if not (cell and cell.spills):
            raise Unknown(Doubt.DISPUTED)
        return Range(self._grid, anchor.sheet, cell.area)

    def _let(self, arguments: Sequence[Node], mode: Mode) -> Operand:
        outer, self._variables = self._variables, dict(self._variables)
        try:
            for name, meaning in zip(arguments[:-1:2], arguments[1::2], strict=True):
                if not isinstance(name, Name):
                    raise Unknown(Doubt.OUTSIDE)
                self._variables[name.name.upper()] = self._operand(meaning, mode)
            return self._operand(arguments[-1], mode)
        finally:
            self._variables = outer


def _is_array_anywhere(node: Node) -> bool:
    return isinstance(node, Matrix) or (isinstance(node, Call) and node.name in SPILLING)


def _applied(
    compute: Callable[[list[Operand]], Operand], given: Sequence[Operand], singles: Sequence[int]
) -> Operand:
    several = {index: argument for index in singles if isinstance(argument := given[index], Array)}
    return for_each(compute, given, several) if several else compute(list(given))


def _combined(sign: str, sides: list[Operand]) -> Operand:
    parts: list[Range] = []
    for side in sides:
        if isinstance(side, Error):
            return side
        if not isinstance(side, Range | Ranges):
            raise Unknown(Doubt.DISPUTED)
        parts += side.parts if isinstance(side, Ranges) else [side]
    undisputed(len({part.sheet for part in parts}) == 1)
    if sign == ",":
        return Ranges(tuple(parts))
    undisputed(len(parts) == 2)
    one, other = parts[0].area, parts[1].area
    if not (area := one.including(other) if sign == ":" else one.overlap(other)):
        raise Unknown(Doubt.DISPUTED)
    return Range(parts[0].grid, parts[0].sheet, area)


class _ByArray(Exception):
    """A choice depends on an array, and so is made for each item."""


_Argument = Callable[[int], Value]
_Chooser = Callable[[_Argument, int], int | None]
"""From the arguments and their count, which one is the result. None stands for FALSE."""


def _chosen_item(choose: _Chooser, items: list[Operand]) -> Operand:
    try:
        chosen = choose(lambda index: as_block(items[index]).at(0, 0), len(items))
    except Failed as failure:
        return failure.error
    if chosen is None:  # LibreOffice leaves a gap in the array, as it does for an empty cell
        return either(False, None)
    return either(0.0, None) if items[chosen] is None else items[chosen]


def _ifs(argument: _Argument, count: int) -> int:
    for index in range(0, count, 2):
        if as_truth(argument(index)):
            return index + 1
    raise Failed(NA)


def _choose(argument: _Argument, count: int) -> int:
    require(0 < (index := as_integer(argument(0))) < count, VALUE)
    return index


def _switch(argument: _Argument, count: int) -> int:
    for index in range(1, count - 1, 2):
        wanted, case = argument(0), argument(index)
        undisputed(isinstance(wanted, Error) or type(wanted) is type(case))
        if compare(wanted, case, ordered=False) == 0:
            return index + 1
    require(count % 2 == 0, NA)
    return count - 1


_CHOOSERS: dict[str, _Chooser] = {
    "IF": lambda argument, count: 1 if as_truth(argument(0)) else 2 if count > 2 else None,
    "IFERROR": lambda argument, _: int(isinstance(argument(0), Error)),
    "IFNA": lambda argument, _: int(isinstance(found := argument(0), Error) and found == NA),
    "IFS": _ifs,
    "CHOOSE": _choose,
    "SWITCH": _switch,
}
