"""Rewrites a query so that its arithmetic and comparisons go through `functions`.

SQLite divides whole numbers to a whole number, reads "1,250 kg" as 1, and finds any text greater than any
number, and none of that can be switched off. Only expressions are recognised here. Every other word is passed
on as it is, and SQLite judges whether the query is well formed.
"""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar

from obsigen.content.documents.query.functions import ANY_CASE, BY_FIGURE, STATISTICS
from obsigen.content.documents.query.keys import Keys

T = TypeVar("T")
Tables = Mapping[str, Sequence[str]]
"""The columns of each table, by its name in lower case."""

_MANNER = re.compile(r"(ASC|DESC)? ?(NULLS (?:FIRST|LAST))?")
_AFTER_ORDER = {"LIMIT", "ROWS", "GROUPS", "RANGE", ";"}
_COMPOUND = {"UNION", "EXCEPT", "INTERSECT"}
_ONE_TABLE = re.compile(r"(?:(?:AS )?\S+ )?(?:WHERE|GROUP|$)")

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))|(?P<text>[xX]?'(?:[^']|'')*')"""
    r"""|(?P<number>0[xX][\dA-Fa-f]+|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?!\w)"""
    r"""|(?P<name>"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$\x80-\U0010ffff]+)"""
    r"|\|\||->>?|<[<=>]|>[>=]|[=!]=|.",
    re.DOTALL,
)
_KEYWORDS = {
    *("ALL", "AND", "AS", "BETWEEN", "DISTINCT", "ELSE", "ESCAPE", "EXCEPT", "FROM", "HAVING", "IN", "IS"),
    *("INTERSECT", "JOIN", "LIMIT", "NOT", "ON", "OR", "SELECT", "THEN", "UNION", "USING", "VALUES", "WHEN"),
    "WHERE",
}
# These are keywords only after an operand. Elsewhere they can name a column, as in `end - start`.
_KEYWORDS_AFTER_OPERAND = {"BY", "END", "GLOB", "LIKE", "MATCH", "OFFSET", "REGEXP"}
_OPERATORS = {"+": "plus", "-": "minus", "*": "multiply", "/": "divide", "%": "remainder"}
_ORDERINGS = ("<", "<=", ">", ">=")
_EQUALITIES = ("=", "==", "<>", "!=")
_LEVELS = (_EQUALITIES, _ORDERINGS, ("&", "|", "<<", ">>"), ("+", "-"), ("*", "/", "%"), ("||", "->", "->>"))
_SUMS = ("sum", "total", "avg")
_OF_NUMBERS = {"abs", "ceil", "ceiling", "exp", "floor", "ln", "log", "log10", "mod", "pow", "power", "round"}
_OF_NUMBERS |= {"sign", "sqrt", "trunc"}
_DATE_ARGUMENT = {"date": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}
_DAY = re.compile(r"'\d{4}-\d\d-\d\d'")
# Older versions of SQLite give NULL for any other code, such as %b, which would put all months in one group.
_SQLITE_DATE_CODES = re.compile(r"%[dfHjJmMsSwWY%]")
_TRUTHS = {"'true'": 1, "'false'": 0}
_NUMERIC_TYPE = re.compile("INT|REAL|FLOA|DOUB|NUM|DEC")


def bare(name: str) -> str:
    return name.strip("\"'`[]").lower()


def ordering(before: list[str], after: list[str], tables: Tables) -> str:
    """What follows ORDER BY, from the terms that stand `before` and `after` those two words.

    SQLite puts blanks first, "Zoe" before "adam", and "#N/A" above any number. A spreadsheet's user expects
    figures and dates first in either direction, then other text by the alphabet, then blanks.
    """
    ends = (at for at in range(1, len(after)) if after[at].upper() in _AFTER_ORDER and after[at - 1] != ",")
    end = next(ends, len(after))
    keys, rest = split_at_commas(after[:end]), after[end:]
    if rest and rest[0].upper() == "RANGE":  # such a frame measures distances in its one key
        return " ".join(after)
    return " ".join([", ".join(_key(key, before, tables) for key in keys), *rest])


def _key(terms: list[str], before: list[str], tables: Tables) -> str:
    manner = _MANNER.fullmatch(" ".join(terms[1:]).upper())
    if not (terms and manner) or terms[0].lower() == "rowid" or " COLLATE " in terms[0].upper():
        return " ".join(terms)
    direction, blanks = manner[1] or "", manner[2] or "NULLS LAST"
    if not (value := _meant(terms[0], before, tables)):
        return f"{terms[0]} COLLATE {BY_FIGURE} {direction} {blanks}"
    # The last key settles ties such as 1.1 and 1.10. In a call, a number is not taken for a result's number.
    keys = f"sort_key({value}) {direction}, nullif({value}, NULL) COLLATE NOCASE {direction}"
    return f"is_word({value}) {blanks}, {keys}"


def _meant(key: str, before: list[str], tables: Tables) -> str | None:
    """The expression that a key stands for, since it can be a result's number or alias."""
    if not _COMPOUND.isdisjoint(before):  # these sort only by their results
        return None
    start = before.index("SELECT") + 1 if "SELECT" in before else len(before)
    listing = list(itertools.takewhile(lambda term: term != "FROM", before[start:]))
    source = before[start + len(listing) + 1 :]
    results: list[str | None] = []
    is_counted = True
    for item in split_at_commas([term for term in listing if term not in ("DISTINCT", "ALL")]):
        has_alias = len(item) == 2 and item[1].upper() not in ("ISNULL", "NOTNULL")
        if has_alias or item[-2:-1] == ["AS"]:
            value: str | None = " ".join(item[: 1 if has_alias else -2])
            if not key.isdigit() and bare(item[-1]) == bare(key):
                return value
        else:
            value = item[0] if len(item) == 1 else None
        if item[-1:] == ["*"]:
            columns = [] if before[0].upper() == "WITH" else _columns(source, tables)
            is_counted = is_counted and bool(columns)
            results += columns if is_counted else []
        elif is_counted:
            results.append(value)
    if not key.isdigit() or not listing:
        return key
    return results[int(key) - 1] if 0 < int(key) <= len(results) else None


def _columns(source: list[str], tables: Tables) -> list[str]:
    """What `*` stands for, where it is one table's columns."""
    if not source or not _ONE_TABLE.match(" ".join([*source[1:], ""]).upper()):
        return []
    return ["`" + name.replace("`", "``") + "`" for name in tables.get(bare(source[0]), ())]


def split_at_commas(terms: list[T], text_of: Callable[[T], str] = str) -> list[list[T]]:
    parts: list[list[T]] = [[]]
    for term in terms:
        if text_of(term) == ",":
            parts.append([])
        else:
            parts[-1].append(term)
    return parts


class _Shape(Enum):
    NUMBER = auto()
    """Known to give a number or NULL."""
    COLUMN = auto()
    CALL = auto()
    VERBATIM = auto()
    """A row value, or a term with its own collation. SQLite compares these itself."""
    OTHER = auto()
    WORD = auto()
    """A keyword or a sign between expressions."""


@dataclass(frozen=True, slots=True)
class _Term:
    sql: str
    source: str
    shape: _Shape


@dataclass(frozen=True, slots=True)
class Rewritten:
    sql: str
    operands: list[str]
    """As the query wrote them. The functions get an index into this, to name one in an error."""
    sources: dict[str, str]

    def as_written(self, heading: str) -> str:
        """SQLite names a result's column after its expression."""
        for sql in sorted(self.sources, key=len, reverse=True):
            heading = heading.replace(sql, self.sources[sql])
        return heading


def rewrite(sql: str, mixed: Collection[str], tables: Tables, keys: Keys) -> Rewritten:
    """`mixed` names, in lower case, the columns that hold some text among their figures."""
    parser = _Parser(sql, mixed, tables, keys)
    terms = parser.terms(until="")
    return Rewritten(_joined(terms), list(parser.operands), parser.sources)


def _joined(terms: list[_Term]) -> str:
    return " ".join(term.sql for term in terms)


class _Parser:
    def __init__(self, sql: str, mixed: Collection[str], tables: Tables, keys: Keys) -> None:
        self._sql, self._mixed, self._tables, self._keys = sql, mixed, tables, keys
        self._tokens = [token for token in _TOKEN.finditer(sql) if not token["blank"]]
        self._at = 0
        self._is_summing = False
        self.operands: dict[str, int] = {}
        self.sources: dict[str, str] = {}

    def terms(self, until: str) -> list[_Term]:
        """Expressions and the words between them, up to the closing word, which is left unread."""
        terms: list[_Term] = []
        while word := self._peek():
            after_operand = bool(terms) and (terms[-1].shape is not _Shape.WORD or terms[-1].sql == "NOT")
            if word == until and (word == ")" or after_operand):
                break
            if self._starts_operand() and not (after_operand and word in _KEYWORDS_AFTER_OPERAND):
                terms.append(term := self._expression(0))
                if term.sql != term.source:
                    self.sources[term.sql] = term.source
            else:
                terms.append(_Term(word, self._take(), _Shape.WORD))
        return self._with_ordering(terms)

    def _with_ordering(self, terms: list[_Term]) -> list[_Term]:
        words = [term.sql for term in terms]
        for at in range(len(words) - 2):
            if words[at].upper() == "ORDER" and words[at + 1] == "BY":
                keys = ordering(words[:at], words[at + 2 :], self._tables)
                return [*terms[: at + 2], replace(_as_one(terms[at + 2 :]), sql=keys)]
        return terms

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._tokens[at][0].upper() if at < len(self._tokens) else ""

    def _take(self) -> str:
        if self._at == len(self._tokens):
            return ""
        self._at += 1
        return self._tokens[self._at - 1][0]

    def _starts_operand(self, ahead: int = 0) -> bool:
        word = self._peek(ahead)
        if word in ("+", "-", "~"):
            return self._starts_operand(ahead + 1)
        return word == "(" or bool(
            word and word not in _KEYWORDS and self._tokens[self._at + ahead].lastgroup
        )

    def _term(self, start: int, sql: str, shape: _Shape) -> _Term:
        return _Term(sql, self._sql[self._tokens[start].start() : self._tokens[self._at - 1].end()], shape)

    def _index(self, term: _Term) -> int:
        return self.operands.setdefault(term.source, len(self.operands))

    def _number(self, term: _Term) -> str:
        if term.shape is _Shape.NUMBER:
            return term.sql
        checked = f"as_number({term.sql}, {self._index(term)})"
        if term.shape is _Shape.COLUMN:  # most cells are numbers already, and need no call into Python
            return f"CASE typeof({term.sql}) WHEN 'text' THEN {checked} ELSE {term.sql} END"
        return checked

    def _expression(self, level: int) -> _Term:
        if level == len(_LEVELS):
            return self._operand()
        start, left = self._at, self._expression(level + 1)
        while self._peek() in _LEVELS[level] and self._starts_operand(1):
            sign, right = self._take(), self._expression(level + 1)
            left = self._term(start, *self._combined(left, sign, right))
        return self._with_range(start, left) if level == 0 else left

    def _combined(self, left: _Term, sign: str, right: _Term) -> tuple[str, _Shape]:
        if sign in _OPERATORS:
            first, second = self._number(left), self._number(right)
            if self._is_summing and sign in "+-":
                first = self._unless_blank(first, left, right)
                second = self._unless_blank(second, right, left)
            return f"{_OPERATORS[sign]}({first}, {second})", _Shape.NUMBER
        shapes = {left.shape, right.shape}
        if sign in _ORDERINGS and _Shape.VERBATIM not in shapes and shapes != {_Shape.NUMBER}:
            return self._compared(left, sign, right), _Shape.OTHER
        if sign in _EQUALITIES and shapes == {_Shape.CALL, _Shape.NUMBER}:  # as in strftime('%Y', day) = 2026
            return f"number_if_digits({left.sql}) {sign} number_if_digits({right.sql})", _Shape.OTHER
        if sign in _EQUALITIES and left.shape is _Shape.COLUMN and right.sql.lower() in _TRUTHS:
            negation = "" if sign in ("=", "==") else "NOT"
            return f"{left.sql} {negation} IN ({right.sql}, {_TRUTHS[right.sql.lower()]})", _Shape.OTHER
        is_join = sign in ("=", "==") and shapes == {_Shape.COLUMN}
        if is_join and (condition := self._keys.condition(left.sql, right.sql)):
            return f"({left.sql} = {right.sql} AND {condition})", _Shape.OTHER
        first, second = (
            (_beside(left, right), _beside(right, left)) if sign in _EQUALITIES else (left.sql, right.sql)
        )
        if sign in _EQUALITIES and _Shape.VERBATIM not in shapes:
            second += _collation(left, right) or _collation(right, left)
        return f"{first} {sign} {second}", _Shape.VERBATIM if _Shape.VERBATIM in shapes else _Shape.OTHER

    def _unless_blank(self, sql: str, term: _Term, other: _Term) -> str:
        """In sum(debit - credit), a blank in one column would take the other's figure out of the sum too."""
        if term.shape is not _Shape.COLUMN:
            return sql
        return f"coalesce({sql}, blank_beside({other.sql}, {self._index(term)}))"

    def _compared(self, left: _Term, sign: str, right: _Term) -> str:
        values = f"{_beside(left, right)}, {_beside(right, left)}"
        return f"compare({values}, {self._index(left)}, {self._index(right)}) {sign} 0"

    def _with_range(self, start: int, tested: _Term) -> _Term:
        """`tested`, with the BETWEEN or the IN of numbers that follows it."""
        resume = self._at
        negation = self._take() if self._peek() == "NOT" else ""
        word = self._take().upper()
        if word == "IN" and tested.shape is _Shape.CALL and self._peek() == "(" and self._peek(1).isdigit():
            choices = self._operand().sql
            return self._term(start, f"number_if_digits({tested.sql}) {negation} IN {choices}", _Shape.OTHER)
        if word == "IN" and self._peek() == "(" and self._peek(1).startswith("'"):
            listed = self._operand()
            within = f"{tested.sql}{_collation(tested, listed)} {negation} IN {listed.sql}"
            return self._term(start, within, _Shape.OTHER)
        if word == "BETWEEN" and self._starts_operand():
            low = self._expression(1)
            if self._take().upper() == "AND" and self._starts_operand():
                high = self._expression(1)
                if _Shape.VERBATIM not in (tested.shape, low.shape, high.shape):
                    within = f"{self._compared(tested, '>=', low)} AND {self._compared(tested, '<=', high)}"
                    return self._term(start, f"({negation} ({within}))", _Shape.OTHER)
        self._at = resume
        return tested

    def _operand(self) -> _Term:
        start, word = self._at, self._peek()
        if word in ("+", "-", "~"):
            sign, signed = self._take(), self._operand()
            if sign == "+":  # it changes nothing
                return self._term(start, f"+ {signed.sql}", signed.shape)
            return self._term(start, f"{sign} {self._number(signed)}", _Shape.NUMBER)
        term = self._term(start, *self._primary())
        while self._peek() == "COLLATE":
            keyword, name = self._take(), self._take()
            name = ANY_CASE if bare(name) == "nocase" else name
            term = self._term(start, f"{term.sql} {keyword} {name}", _Shape.VERBATIM)
        return term

    def _primary(self) -> tuple[str, _Shape]:
        word, kind = self._peek(), self._tokens[self._at].lastgroup
        if word == "(":
            inside = self._bracketed()
            has_commas = any(term.sql == "," for term in inside)
            is_row = has_commas and inside[0].sql.upper() not in ("SELECT", "WITH")
            shape = inside[0].shape if len(inside) == 1 else _Shape.VERBATIM if is_row else _Shape.OTHER
            return f"({_joined(inside)})", shape
        text = self._take()
        if kind != "name":
            return text, _Shape.NUMBER if kind == "number" else _Shape.OTHER
        if word == "CASE":
            return f"CASE {_joined(self.terms(until='END'))} {self._take()}", _Shape.OTHER
        if self._peek() == "(":
            return self._call(_strictly_quoted(text))
        names = [text]
        while self._peek() == "." and self._starts_operand(1):
            self._take()
            names.append(self._take())
        return ".".join(map(_strictly_quoted, names)), _Shape.COLUMN

    def _bracketed(self, *, summing: bool | None = None) -> list[_Term]:
        outer = self._is_summing
        self._is_summing = outer and self._peek(1) != "SELECT" if summing is None else summing
        self._take()
        inside = self.terms(until=")")
        if not self._take():
            raise ValueError("a bracket is never closed")
        self._is_summing = outer
        return inside

    def _call(self, written: str) -> tuple[str, _Shape]:
        name = written.lower()
        inside = self._bracketed(summing=name in _SUMS)
        suffix = self._clause("FILTER")
        window = self._clause("OVER")
        if self._peek() == "AS" and self._peek(1) == "(":  # WITH total(n) AS (…) names a table
            return f"{written}({_joined(inside)})", _Shape.OTHER
        if name in _SUMS and inside:
            return self._sum(name, inside, suffix, window), _Shape.NUMBER
        if name == "cast":
            return self._cast(inside)
        if name in _DATE_PARTS and len(inside) == 1:
            date = f"as_date({inside[0].sql}, {self._index(inside[0])})"
            return f"CAST(strftime('{_DATE_PARTS[name]}', {date}) AS INTEGER)", _Shape.NUMBER
        ranks_mixed = name in ("max", "min") and any(
            bare(term.sql.rpartition(".")[2]) in self._mixed for term in inside
        )
        if name in _OF_NUMBERS or name in STATISTICS or ranks_mixed:
            arguments = _each_argument(inside, lambda _, term: self._number(term))
            return f"{written}({arguments}){suffix}{window}", _Shape.NUMBER

        def dated(place: int, term: _Term) -> str:
            is_seconds = any(other.sql.lower() == "'unixepoch'" for other in inside)
            is_date = place == _DATE_ARGUMENT.get(name) and not is_seconds
            return f"as_date({term.sql}, {self._index(term)})" if is_date else term.sql

        if name == "strftime" and inside and "%" in _SQLITE_DATE_CODES.sub("", inside[0].sql):
            moment = _each_argument(inside[2:], lambda place, term: dated(place + 1, term))
            return f"spelled_date({inside[0].sql}, datetime({moment}))", _Shape.CALL
        shape = _Shape.NUMBER if name in ("count", "julianday", "length") else _Shape.CALL
        return f"{written}({_each_argument(inside, dated)}){suffix}{window}", shape

    def _clause(self, keyword: str) -> str:
        if self._peek() != keyword or not (self._peek(1) == "(" or keyword == "OVER"):
            return ""
        self._take()
        body = f"({_joined(self._bracketed(summing=False))})" if self._peek() == "(" else self._take()
        return f" {keyword} {body}"

    def _sum(self, name: str, inside: list[_Term], suffix: str, window: str) -> str:
        distinct = inside.pop(0).sql if inside[0].sql in ("DISTINCT", "ALL") else ""
        figure = _each_argument(inside, lambda _, term: self._number(term))
        if window:  # Python's sqlite3 crashes on a window function of ours whose frame is empty
            size = f"{name}(abs({figure})){suffix}{window}"
            return f"settled({name}({distinct} {figure}){suffix}{window}, {size} * 10)"
        exact = f"exact_{'avg' if name == 'avg' else 'sum'}({distinct} {figure}){suffix}"
        return f"coalesce({exact}, 0)" if name == "total" else exact

    def _cast(self, inside: list[_Term]) -> tuple[str, _Shape]:
        split = max((at for at, term in enumerate(inside) if term.sql == "AS"), default=len(inside))
        wanted = _joined(inside[split:])
        if "DATE" in wanted.upper() or "TIME" in wanted.upper():
            raise ValueError("CAST to a date would give its year alone. Use date(…)")
        if not (inside[:split] and _NUMERIC_TYPE.search(wanted.upper())):
            return f"CAST({_joined(inside)})", _Shape.OTHER
        return f"CAST({self._number(_as_one(inside[:split]))} {wanted})", _Shape.NUMBER


def _beside(term: _Term, other: _Term) -> str:
    """A day that a query names is the whole day, so 14:00 on the 31st is in a month that ends on the 31st."""
    return f"day_of({term.sql})" if _DAY.fullmatch(other.sql) else term.sql


def _collation(column: _Term, other: _Term) -> str:
    """A column's own collation ignores the case of ASCII letters. This is for where that is not meant."""
    if column.shape is not _Shape.COLUMN:
        return ""
    if other.sql.lower() in (f"{change}({column.sql.lower()})" for change in ("upper", "lower")):
        return " COLLATE BINARY"
    return f" COLLATE {ANY_CASE}" if other.sql.startswith(("'", "('")) and not other.sql.isascii() else ""


def _each_argument(inside: list[_Term], change: Callable[[int, _Term], str]) -> str:
    arguments = split_at_commas(inside, lambda term: term.sql)
    return ", ".join(change(place, _as_one(terms)) if terms else "" for place, terms in enumerate(arguments))


def _as_one(terms: list[_Term]) -> _Term:
    if len(terms) == 1:
        return terms[0]
    source = " ".join(term.source for term in terms)
    return replace(terms[0], sql=_joined(terms), source=source, shape=_Shape.OTHER)


def _strictly_quoted(name: str) -> str:
    """SQLite takes a misspelt "name" for a piece of text, and its sum for 0. Backticks make it an error."""
    if not name.startswith('"'):
        return name
    return "`" + name[1:-1].replace('""', '"').replace("`", "``") + "`"
