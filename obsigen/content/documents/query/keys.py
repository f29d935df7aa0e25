"""Joins a column of numbers to one that holds the same keys as text, such as 123 and 00123.

SQLite would do so by itself, but it would match 7 with both 7 and 007, and it can use no index on the text.
"""

import re
import sqlite3
from collections.abc import Iterable

from obsigen.content.documents.jobs import Scalar
from obsigen.content.documents.query.functions import PLAIN_NUMBER

_NAME = r"""(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]|[\w$]+)"""
_SOURCE = re.compile(rf"(?i)(?:\bFROM|\bJOIN|,)\s*(?=({_NAME})\s*(?:AS\s+)?({_NAME})?)")


class Keys:
    def __init__(self, database: sqlite3.Connection, tables: Iterable[str], sql: str) -> None:
        self._database, self._spellings = database, list[dict[float, str]]()
        declared = "SELECT lower(name), type FROM pragma_table_info(?)"
        self._types = {table.lower(): dict(database.execute(declared, (table,))) for table in tables}
        self._aliases: dict[str, set[str]] = {}
        for table, alias in (map(_unquoted, found) for found in _SOURCE.findall(sql)):
            for name in (table, alias) if table in self._types else ():
                self._aliases.setdefault(name, set()).add(table)
        database.create_function("as_key", 2, self._as_key, deterministic=True)

    def condition(self, left: str, right: str) -> str:
        """What must hold besides `left = right`, which are columns. Mostly nothing."""
        for number, text in ((left, right), (right, left)):
            if self._find(number, "NUMERIC") and (found := self._find(text, "TEXT")):
                table, column = ("`" + name.replace("`", "``") + "`" for name in found)
                keys = self._database.execute(f"SELECT DISTINCT {column} COLLATE BINARY FROM {table}")
                # Of several spellings, the shortest comes last and stays.
                figures = sorted((key for (key,) in keys if key and PLAIN_NUMBER.fullmatch(key)), key=len)
                self._spellings.append({float(key): key for key in reversed(figures)})
                return f"as_key({number}, {len(self._spellings) - 1}) = {text}"
        return ""

    def _find(self, written: str, declared: str) -> tuple[str, str] | None:
        """Its table and its name, if the query leaves no doubt about them and it has that type."""
        *qualifiers, column = map(_unquoted, re.findall(_NAME, written))
        named = [self._aliases.get(qualifiers[-1], set())] if qualifiers else self._aliases.values()
        tables = [table for table in set[str]().union(*named) if column in self._types[table]]
        is_found = len(tables) == 1 and self._types[tables[0]][column] == declared
        return (tables[0], column) if is_found else None

    def _as_key(self, value: Scalar, column: int) -> Scalar:
        return self._spellings[column].get(value, value) if isinstance(value, int | float) else value


def _unquoted(name: str) -> str:
    if name[:1] in ('"', "`", "["):
        name = name[1:-1].replace(name[-1] * 2, name[-1])
    return name.lower()
