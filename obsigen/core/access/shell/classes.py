"""Classes a shell line as the worst of its parts, and matches the parts against --allow prefixes."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from obsigen.core.access.shell.parsing import Redirection, Word, parse_line
from obsigen.core.access.shell.programs import (
    Outsider,
    Program,
    Risk,
    changes_settings,
    find_actions,
    longest_name,
    risk_of,
    shell_line,
    tables,
    unwrap,
)
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system.host import host
from obsigen.core.system.programs import trusted_program

_MAX_NESTING = 8
_MAX_PARTS = 400
_SYSTEM_DIRECTORIES = ("", "/bin", "/usr/bin")
_ENQUIRIES = ((Word("--version"),), (Word("--help"),))
# Neither the shell nor the programs that it starts read variables with such names.
_PRIVATE_VARIABLE = re.compile(r"[a-z][a-z0-9]*")
_FOREIGN_WORD = re.compile(r"""'[^']*'|"[^"]*"|[^\s;|&,(){}<>'"]+""")
_MAX_DIRECTORY_CHANGES = 4
_WRITING_HISTORY = ("add", "commit")
_MAX_PATHS = 2_000


@dataclass(frozen=True, slots=True)
class Spelling:
    """Words for --allow to match. The first `wrapping` only wrap it (`timeout 5`); a prefix needs more."""

    words: tuple[Word, ...]
    wrapping: int = 0


@dataclass(frozen=True, slots=True)
class Part:
    """One call of a program, or one redirection."""

    risk: Risk
    spellings: tuple[Spelling, ...] = ()
    files: tuple[Word, ...] = ()
    only_read_only: bool = False  # It is harmless only while the folders are mounted read-only.
    changes_autorun: bool = False
    changes_settings: bool = False


@dataclass(frozen=True, slots=True)
class Command:
    line: str
    risk: Risk
    programs: tuple[str, ...] = ()
    reads_history: bool = False  # It has a git command that may print what a history holds.
    paths: tuple[str, ...] = ()  # Words that may be paths, relative to where the line starts.
    needs_outside: str | None = None  # A program that cannot work in the fence...
    network_is_enough: bool = False  # ...unless this is set and the share's network is on.
    sources: tuple[str, ...] = ()  # The hosts that it would download from, where they are known.
    targets: tuple[str, ...] = ()  # The paths named by the parts that do more than read.
    changes_autorun: bool = False
    changes_settings: bool = False  # Those of git, such as a remote's address.
    installs_hooks: bool = False  # It is an install in a project that has husky set up its git hooks then.
    parts: tuple[Part, ...] = ()  # Those that --allow must cover for the line to run unasked.
    has_terminal: bool = False
    is_kept: bool = False  # It outlives its turn.


def classify(line: str) -> Command:
    found = _Breakdown()
    found.add_line(line)
    parts = found.parts
    if len(found.directories) > _MAX_DIRECTORY_CHANGES:
        parts.append(Part(Risk.READ, only_read_only=True))
    risk = max((part.risk for part in parts), default=Risk.READ)
    # A line that appends runs unasked with the folders writable, so no part of it may be in doubt.
    if risk is Risk.APPEND and any(part.only_read_only for part in parts):
        risk = Risk.EXECUTE
    changing = [part for part in parts if part.risk > Risk.READ]
    targets = _paths(changing, found.directories)
    if risk is Risk.APPEND and len(targets) > _MAX_PATHS:
        risk = Risk.EXECUTE
    outsiders = sorted(found.outsiders, key=lambda outsider: outsider[1].network_is_enough)
    return Command(
        line,
        risk,
        programs=tuple(dict.fromkeys(found.programs)),
        reads_history=found.reads_history,
        paths=_paths(parts, found.directories)[:_MAX_PATHS],
        needs_outside=outsiders[0][0] if outsiders else None,
        network_is_enough=bool(outsiders) and outsiders[0][1].network_is_enough,
        targets=targets[:_MAX_PATHS],
        changes_autorun=any(part.changes_autorun for part in parts),
        changes_settings=any(part.changes_settings for part in parts),
        parts=tuple(part for part in parts if part.risk > Risk.APPEND or part.only_read_only),
    )


def unparsed(line: str) -> Command:
    """For a line of another shell, which is always asked about. Its words are found only for the log."""
    words = [word.strip("\"'") for word in _FOREIGN_WORD.findall(line)[:_MAX_PATHS]]
    return Command(line, Risk.EXECUTE, (host.SHELL_NAME.lower(),), paths=tuple(filter(None, words[1:])))


def any_program(line: str) -> Command:
    """For a line whose words do not tell what it will do, such as one that is typed into later."""
    return replace(classify(line), risk=Risk.EXECUTE)


def is_allowed(command: Command, prefixes: Iterable[str]) -> bool:
    """Whether each part that would be asked about starts with one of the prefixes."""
    allowed = [words for prefix in prefixes if (words := _words(prefix))]
    return bool(command.parts) and all(
        any(_starts_with(spelling, words) for spelling in part.spellings for words in allowed)
        for part in command.parts
    )


def check_prefix(prefix: str) -> None:
    """Refuses an --allow prefix that could never match."""
    if not _words(prefix):
        raise Problem(
            f'Can\'t allow "{visible(prefix)}": a prefix is the first words of one command, with '
            'no pipe, redirection, wildcard or variable. Give one such as "npm test".'
        )


@dataclass(slots=True)
class _Breakdown:
    """Collects the parts of a line, and of the lines nested in it."""

    parts: list[Part] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    reads_history: bool = False
    directories: list[str] = field(default_factory=list)
    outsiders: list[tuple[str, Outsider]] = field(default_factory=list)

    def add_line(self, line: str, nesting: int = 0) -> None:
        if self._gives_up(nesting):
            return
        script = parse_line(line)
        for words in script.calls:
            self._add_call(words, (), nesting)
        for inner in script.backticked:
            self.add_line(inner, nesting + 1)
        self.parts += map(_redirection_part, script.redirections)
        assigned = [name for name in script.assigned if not _PRIVATE_VARIABLE.fullmatch(name)]
        self._add_variables(script.exported + assigned)
        if script.has_loop:
            self.parts.append(Part(Risk.READ, only_read_only=True))
        if not script.understood:
            self.parts.append(Part(Risk.EXECUTE))

    def _gives_up(self, nesting: int) -> bool:
        if too_much := nesting > _MAX_NESTING or len(self.parts) > _MAX_PARTS:
            self.parts.append(Part(Risk.EXECUTE))
        return too_much

    def _add_variables(self, names: Sequence[str]) -> None:
        if not all(tables().harmless_variables.fullmatch(name) for name in names):
            self.parts.append(Part(Risk.EXECUTE))

    def _add_call(self, words: tuple[Word, ...], outer: tuple[Spelling, ...], nesting: int) -> None:
        if self._gives_up(nesting):
            return
        spellings = (*outer, Spelling(words))
        directory, name = posixpath.split(words[0].text)
        if not words[0].literal or directory not in _SYSTEM_DIRECTORIES:
            self.parts.append(Part(Risk.EXECUTE, spellings, self._without_script(words)))
        if not words[0].literal:
            return
        self.programs.append(name)
        arguments = words[1:]
        self.reads_history |= name == "git" and not (arguments and arguments[0].text in _WRITING_HISTORY)
        known = longest_name([name, *(word.text for word in arguments[:3])], tables().programs)
        if arguments in _ENQUIRIES and trusted_program(name):
            self.parts.append(Part(Risk.READ, spellings, only_read_only=True))
        elif name in tables().shells and (line := shell_line(arguments)) is not None:
            self.add_line(line, nesting + 1)
        elif name in tables().wrappers and not known:
            self._add_wrapped(name, arguments, spellings, nesting)
        else:
            self._add_program(name, arguments, spellings)
        if name == "find":
            for action in find_actions(arguments):
                self._add_call(action, (), nesting + 1)
                if len(self.parts) > _MAX_PARTS:
                    self.parts.append(Part(Risk.EXECUTE))
                    break

    def _add_wrapped(
        self, name: str, arguments: Sequence[Word], spellings: tuple[Spelling, ...], nesting: int
    ) -> None:
        inner = unwrap(tables().wrappers[name], arguments)
        self._add_variables(inner.variables)
        if not inner.safe:
            self.parts.append(Part(Risk.EXECUTE, spellings, tuple(arguments)))
        if inner.words:
            outer = tuple(Spelling(s.words, s.wrapping + 1 + inner.skipped) for s in spellings)
            self._add_call(inner.words, outer, nesting + 1)

    def _add_program(self, name: str, arguments: Sequence[Word], spellings: tuple[Spelling, ...]) -> None:
        if options := tables().subcommands.get(name):
            inner = unwrap(options, arguments)
            if not inner.safe:
                self.parts.append(Part(Risk.EXECUTE, spellings, tuple(arguments)))
            elif inner.skipped:
                spellings += (Spelling((spellings[-1].words[0], *inner.words)),)
            self.directories += (value.text for flag, value in inner.values if flag == "-C")
            arguments = inner.words
        texts = [name, *(word.text if word.literal else "" for word in arguments)]
        known = longest_name(texts, tables().programs)
        program = tables().programs.get(known, Program())
        rest = tuple(arguments[max(len(known) - 1, 0) :])
        risk = risk_of(program, rest)
        settings = risk > Risk.READ and changes_settings(known, program, rest)
        autorun = risk > Risk.READ and program.changes_autorun and not settings
        unknown_directory = name == "cd" and not self._follow(rest)
        only_read_only = program.only_read_only or unknown_directory
        files = self._without_script(rest) if name in tables().interpreters else rest
        self.parts.append(Part(risk, spellings, files, only_read_only, autorun, settings))
        if risk > Risk.READ:
            self._note_outsider(texts)

    def _without_script(self, words: tuple[Word, ...]) -> tuple[Word, ...]:
        """The first that is no option is only read. As a target, a hook's script would ask to be changed."""
        at = next((at for at, word in enumerate(words) if not word.text.startswith("-")), len(words))
        self.parts.append(Part(Risk.READ, files=words[at : at + 1]))
        return words[:at] + words[at + 1 :]

    def _follow(self, arguments: Sequence[Word]) -> bool:
        """Notes where `cd` goes, if that can be told."""
        if len(arguments) != 1 or not arguments[0].literal or arguments[0].text.startswith("-"):
            return False
        self.directories.append(arguments[0].text)
        return True

    def _note_outsider(self, texts: list[str]) -> None:
        if texts[0].startswith("python") and texts[1:2] == ["-m"]:
            texts = texts[2:]
        if not (known := longest_name(texts, tables().outsiders)):
            return
        row, rest = tables().outsiders[known], texts[len(known) :]
        if row.unless and any(map(row.unless.fullmatch, rest)):
            return
        if not row.only_with or any(map(row.only_with.match, rest)):
            self.outsiders.append((" ".join(known), row))


def _redirection_part(redirection: Redirection) -> Part:
    operator, target = redirection.operator, redirection.target
    if operator == "<<<" or (target.literal and target.text == "/dev/null"):
        return Part(Risk.READ)
    if operator == ">&" and target in (Word("1"), Word("2")):
        return Part(Risk.READ)
    if operator != "<" and target in (Word("/dev/stdout"), Word("/dev/stderr")):
        # Opening these again truncates a file that the stream was sent to.
        return Part(Risk.READ, only_read_only=True)
    if not target.literal or target.text.startswith("/dev/"):  # bash dials /dev/tcp/HOST/PORT
        return Part(Risk.EXECUTE, files=(target,))
    if operator == "<" and redirection.descriptor in ("", "0"):
        return Part(Risk.READ, files=(target,))
    if operator in (">>", "&>>"):
        return Part(Risk.APPEND, files=(target,))
    overwrites = operator in (">", ">|", "&>", ">&")
    return Part(Risk.DELETE if overwrites else Risk.EXECUTE, files=(target,))


def _paths(parts: Iterable[Part], directory_changes: Sequence[str]) -> tuple[str, ...]:
    """Each word as seen from each directory that the line may be in: a `cd` can fail."""
    directories = [""]
    for change in directory_changes[:_MAX_DIRECTORY_CHANGES]:
        directories += [posixpath.join(directory, change) for directory in directories]
    names: dict[str, None] = {}
    for part in parts:
        for word in part.files:
            if not word.text.startswith("-") or "/" in word.text:
                names[word.text] = None
            if "=" in word.text:
                names[word.text.partition("=")[2]] = None
    joined = (posixpath.join(start, name) for name in names if name for start in directories)
    return tuple(dict.fromkeys(joined))


def _starts_with(spelling: Spelling, prefix: tuple[Word, ...]) -> bool:
    return len(prefix) > spelling.wrapping and spelling.words[: len(prefix)] == prefix


@lru_cache(maxsize=256)
def _words(prefix: str) -> tuple[Word, ...]:
    script = parse_line(prefix)
    extras = script.redirections or script.exported or script.assigned or script.has_loop
    if not script.understood or extras or len(script.calls) != 1:
        return ()
    return script.calls[0] if all(word.literal for word in script.calls[0]) else ()
