"""The four classes of command, and the tables of `fence_profiles/` that give each program its class.

Its arguments can change that, or run another command: `timeout 5 X`, `sh -c X` and `find -exec X ;` run X.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any

from obsigen.core.access.git_settings import is_plain_setting
from obsigen.core.access.shell.parsing import UNKNOWN_WORD, Word
from obsigen.core.base.profiles import load_profile

Name = tuple[str, ...]
_LONGEST_NAME = 4
_LETTERS = "RADX"

_SHELL_FLAGS = re.compile(r"-[eux]*c")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


class Risk(IntEnum):
    """The worst that a command can do to the shared folders."""

    READ = 0
    APPEND = 1
    DELETE = 2
    EXECUTE = 3

    @property
    def letter(self) -> str:
        return _LETTERS[self]


@dataclass(frozen=True, slots=True)
class Program:
    """One row of commands.toml, where each field is explained."""

    risk: Risk = Risk.EXECUTE
    flags: Mapping[str, Risk] = field(default_factory=dict)
    only_flags: re.Pattern[str] | None = None
    max_operands: int | None = None
    more_operands: Risk = Risk.EXECUTE
    script: re.Pattern[str] | None = None
    only_read_only: bool = False
    changes_autorun: bool = False
    changes_settings: bool = False
    settings_flags: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Options:
    """The options that stand between a program and the command or subcommand that it runs."""

    plain: re.Pattern[str]
    valued: Sequence[str] = ()
    unsafe_valued: Sequence[str] = ()
    operands: int = 0
    adds_words: bool = False
    takes_variables: bool = False


@dataclass(frozen=True, slots=True)
class Outsider:
    """A program that can't work in the fence: one row of commands_outside.toml."""

    network_is_enough: bool = False
    unless: re.Pattern[str] | None = None
    only_with: re.Pattern[str] | None = None


@dataclass(frozen=True, slots=True)
class Tables:
    programs: Mapping[Name, Program]
    outsiders: Mapping[Name, Outsider]
    wrappers: Mapping[str, Options]
    subcommands: Mapping[str, Options]
    shells: frozenset[str]
    interpreters: frozenset[str]
    harmless_variables: re.Pattern[str]


@cache
def tables() -> Tables:
    commands, wrappers = load_profile("commands"), load_profile("commands_wrappers")
    outside = load_profile("commands_outside")
    return Tables(
        programs={tuple(n.split()): Program(**row) for n, row in _rows(commands["program"])},
        outsiders={tuple(n.split()): Outsider(**row) for n, row in _rows(outside["program"])},
        wrappers={name: Options(**row) for name, row in _rows(wrappers["wrapper"])},
        subcommands={name: Options(**row) for name, row in _rows(wrappers["subcommands"])},
        shells=frozenset(wrappers["shells"]),
        interpreters=frozenset(wrappers["interpreters"]),
        harmless_variables=re.compile(wrappers["harmless_variables"]),
    )


def longest_name(words: Sequence[str], known: Mapping[Name, object]) -> Name:
    """The most leading words that name a row, such as `git stash list`; empty if none do."""
    names = (tuple(words[:length]) for length in range(_LONGEST_NAME, 0, -1))
    return next((name for name in names if name in known), ())


def _rows(rows: Sequence[Mapping[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    named = []
    for row in rows:
        fields = {key: _typed(key, value) for key, value in row.items() if key != "names"}
        named += [(name, fields) for name in row["names"]]
    return named


def _typed(key: str, value: Any) -> object:
    if key in ("risk", "more_operands"):
        return Risk(_LETTERS.index(value))
    if key == "flags":
        return {flag: Risk(_LETTERS.index(letter)) for letter, flags in value.items() for flag in flags}
    if key in ("only_flags", "script", "plain", "unless", "only_with"):
        return re.compile(value, re.VERBOSE)
    return tuple(value) if isinstance(value, list) else value


@dataclass(slots=True)
class Unwrapped:
    """What follows a program's own options. Unless `safe`, those may do anything."""

    words: tuple[Word, ...] = ()
    skipped: int = 0
    safe: bool = True
    values: list[tuple[str, Word]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)


def risk_of(program: Program, arguments: Sequence[Word]) -> Risk:
    risks = [program.risk]
    if program.flags or program.only_flags:
        risks += (_flag_risk(program, word) for word in arguments)
    operands = _operands(arguments)
    all_literal = all(word.literal for word in arguments)
    if program.max_operands is not None:
        if not all_literal:
            risks.append(Risk.EXECUTE)
        elif len(operands) > program.max_operands:
            risks.append(program.more_operands)
    if program.script:
        script = operands[0] if operands else None
        if not (script and script.literal and program.script.fullmatch(script.text)):
            risks.append(Risk.EXECUTE)
    # Nobody is asked before an append, so the files that it writes must be known.
    if program.risk is Risk.APPEND and not all_literal:
        risks.append(Risk.EXECUTE)
    return max(risks)


def changes_settings(name: Sequence[str], program: Program, arguments: Sequence[Word]) -> bool:
    """Whether it changes git's settings, and is likely to leave alone those that can run something."""
    if tuple(name) == ("git", "config"):
        key = next((word.text for word in arguments if word.text not in ("--local", "--unset", "set")), "")
        return is_plain_setting(key)
    flagged = any(_gives(word.text, flag) for word in arguments for flag in program.settings_flags)
    return program.changes_settings or flagged


def unwrap(options: Options, arguments: Sequence[Word]) -> Unwrapped:
    found = Unwrapped()
    position = 0
    while position < len(arguments) and (flag := arguments[position].text).startswith("-"):
        position += 1
        if flag == "--":
            break
        if flag in (*options.valued, *options.unsafe_valued) and position < len(arguments):
            found.values.append((flag, arguments[position]))
            found.safe &= flag in options.valued
            position += 1
        elif options.plain.fullmatch(flag):
            found.values.append((flag[:2], Word(flag[2:])))
        else:
            found.safe = False
    position += options.operands
    while options.takes_variables and position < len(arguments) and "=" in arguments[position].text:
        found.variables.append(arguments[position].text.partition("=")[0])
        position += 1
    found.safe &= all(word.literal for word in arguments[:position])
    found.skipped, found.words = position, tuple(arguments[position:])
    if options.adds_words and found.words:
        for flag, value in found.values:
            if flag == "-I":
                found.words = _with_placeholder(found.words, value.text, may_become_flag=True)
        found.words += (UNKNOWN_WORD,)
    return found


def shell_line(arguments: Sequence[Word]) -> str | None:
    """The line in `sh -c LINE`, if that is all that the shell is told."""
    if len(arguments) < 2 or not all(word.literal for word in arguments[:2]):
        return None
    flags, line = arguments[0].text, arguments[1].text
    return line if _SHELL_FLAGS.fullmatch(flags) and not line.startswith(("-", "+")) else None


def find_actions(arguments: Sequence[Word]) -> Iterator[tuple[Word, ...]]:
    for start, word in enumerate(arguments):
        if word.text in _FIND_ACTIONS:
            action: list[Word] = []
            for inner in arguments[start + 1 :]:
                if inner.text == ";" or (inner.text == "+" and action[-1:] == [Word("{}")]):
                    break
                action.append(inner)
            # A found path never starts with "-", except with -files0-from, which is asked about anyway.
            yield _with_placeholder(action, "{}", may_become_flag=False) or (UNKNOWN_WORD,)


def _with_placeholder(words: Sequence[Word], placeholder: str, *, may_become_flag: bool) -> tuple[Word, ...]:
    return tuple(
        Word(word.text, False, may_become_flag or word.may_become_flag or word.text[:1] == "-")
        if placeholder in word.text
        else word
        for word in words
    )


def _flag_risk(program: Program, word: Word) -> Risk:
    if word.may_become_flag:
        return Risk.EXECUTE
    if not _is_flag(word):
        return Risk.READ
    if program.only_flags and not program.only_flags.fullmatch(word.text):
        return Risk.EXECUTE
    listed = (risk for flag, risk in program.flags.items() if _gives(word.text, flag))
    return max(listed, default=Risk.READ)


def _gives(text: str, flag: str) -> bool:
    """Whether `text` may be `flag`: `-ro` holds `-o`, and `--out=x` is short for `--output`."""
    if flag.startswith("--"):
        name = text.partition("=")[0]
        return len(name) > 2 and flag.startswith(name)
    if len(flag) == 2:
        return text.startswith("-") and not text.startswith("--") and flag[1] in text
    return text == flag


def _operands(arguments: Sequence[Word]) -> Sequence[Word]:
    """All from the first operand on: BSD tools take no flags after it."""
    for index, word in enumerate(arguments):
        if word.text == "--":
            return arguments[index + 1 :]
        if not _is_flag(word):
            return arguments[index:]
    return ()


def _is_flag(word: Word) -> bool:
    return word.text.startswith("-") and word.text != "-"
