"""The modification times that restored files get, so that builds and editors notice them.

A file that gets other bytes gets the present time. A build output that is older than its source keeps its old
time, or it would pass for current. Makefiles are only read: `make` would run what a turn wrote there.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache

from obsigen.core.access.paths import is_within
from obsigen.core.system import fs
from obsigen.core.undo.restore.operations import Goals, Method, RestorePlan, Step
from obsigen.core.undo.store.tree import UNKNOWN, State, Tree, ancestors, same_content

_OBJECTS = (".o", ".lo")
# How a program or library starts: ELF, Mach-O and an `ar` archive.
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"!<arch>\n")
_COMPILED = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".m", ".mm"),
    *(".s", ".S", ".f", ".f90", ".go", ".rs"),
)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MAKEFILE_BYTES = 2**20
_RULE = re.compile(r"^([^\s#:=][^\n#:=]*)::?([^\n#:=;|]*)(?:[#;|]|$)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^ *(?:export +|override +)?(\w+)[ \t]*[:+?]*=([^\n#]*)", re.MULTILINE)
# $(NAME), ${NAME} or $(NAME:.c=.o)
_REFERENCE = re.compile(r"\$[({](\w+)(?::([^\s=$(){}]*)=([^\s$(){}]*))?[)}]")
_NESTING = 8
# Many programs compare whole milliseconds. A great many files get smaller steps, to stay near the present.
_STEP_NS = 1_000_000
_SPREAD_NS = 20 * _STEP_NS


def renew_times(plan: RestorePlan, goals: Goals, tree: Tree, *, resuming: bool) -> None:
    """A file that gets other bytes gets the present time. One that only comes back keeps its date."""
    files = {path: step for path, step in plan.steps.items() if step.target.kind == "file"}
    # The names of a hard-linked file have one time, which is set through the name that the others join.
    leaders = {
        path: step.source if step.method is Method.RELINK and step.source else path
        for path, step in files.items()
    }
    renewed = set()
    for path, step in files.items():
        after = goals.entries[path].after or UNKNOWN
        if _gets_other_bytes(step, after, resuming) or (path in goals.outdated and not step.found.exists):
            renewed.add(leaders[path])
        elif step.found.kind == "file" and step.found.mtime_ns != after.mtime_ns:
            # Only a time that the turn itself set goes back: a later one may stand for bytes since undone.
            step.target = step.target._replace(mtime_ns=step.found.mtime_ns)
    renewed -= stale_outputs(renewed & files.keys(), plan, tree)
    for path in renewed - files.keys():
        found = plan.anchors[path].found
        plan.steps[path] = files[path] = Step(Method.ADJUST, found, found)
    old = {path: step.target.mtime_ns for path, step in files.items() if path in renewed}
    times = fresh_times(old.values())
    for path, step in files.items():
        if (leader := leaders.get(path, path)) in renewed:
            step.old_time = step.target.mtime_ns
            step.target = step.target._replace(mtime_ns=times[old[leader]])


def fresh_times(old_times: Iterable[int]) -> dict[int, int]:
    """A present time for each old one, in the same order, so that what was out of date stays so."""
    ordered = sorted(set(old_times))
    step = min(_STEP_NS, max(_SPREAD_NS // max(len(ordered), 1), 100))
    start = time.time_ns()
    return {old: start + rank * step for rank, old in enumerate(ordered)}


def wait_for_the_clock(plan: RestorePlan) -> None:
    """Wait until the new times have passed, since `make` warns of a time in the future."""
    renewed = (step for step in plan.steps.values() if step.old_time is not None)
    latest = max((step.target.mtime_ns for step in renewed), default=0)
    time.sleep(min(max(latest - time.time_ns(), 0), _SPREAD_NS) / 1e9)


def stale_outputs(
    renewed: Collection[str], plan: RestorePlan, tree: Tree, origins: Mapping[str, str] | None = None
) -> set[str]:
    """Those of `renewed` that are older than a source whose time is not renewed along with theirs.

    `origins` tells where to look at a file that is not in its place yet.
    """

    def time_of(source: str) -> int:
        with suppress(OSError):
            state = plan.steps[source].target if source in plan.steps else tree.glance(source)
            if state.kind == "file" and source not in renewed:
                return state.mtime_ns
        return 0

    @cache
    def newest_compiled(root: str) -> int:
        """The newest source of any compiled language: only the compiler knows which ones it used."""
        return max((time_of(path) for path, _ in tree.beneath(root) if path.endswith(_COMPILED)), default=0)

    makefile_in = cache(lambda directory: _Makefile(tree, directory))

    def source_times(path: str) -> Iterator[int]:
        for root in (root for root in tree.roots if is_within(path, root)):
            for directory in ancestors([path]):
                if is_within(directory, root):
                    yield from map(time_of, makefile_in(directory).sources_of(path))
            file = (origins or {}).get(path, path)
            if file.endswith(_OBJECTS) or _start_of(tree, file, 8).startswith(_MACHINE_CODE):
                yield newest_compiled(root)

    return {
        path
        for path in renewed
        if any(time > plan.steps[path].target.mtime_ns for time in source_times(path))
    }


def _gets_other_bytes(step: Step, after: State, resuming: bool) -> bool:
    if step.found.kind == "file" and not resuming:
        return step.method is Method.MOVE_BACK or not same_content(step.found, step.target)
    # A killed run may have written the file already, and its time must keep its place among the others.
    replaced = [state for state in (step.found, after) if state.exists]
    return any(not same_content(state, step.target) for state in replaced)


def _start_of(tree: Tree, path: str, size: int) -> bytes:
    with suppress(OSError):
        if tree.glance(path).kind == "file" and not tree.is_online_only(path):
            with tree.reading(path) as descriptor:
                return os.read(descriptor, size)
    return b""


def _expanded(makefile: str) -> str:
    """Its rules, with plain variables filled in. A variable has the values of all branches of a condition."""
    values: dict[str, list[str]] = defaultdict(list)
    for name, value in _ASSIGNMENT.findall(makefile):
        values[name] += value.split()
    room = 4 * _MAKEFILE_BYTES  # variables that name each other would grow without end

    def expand(text: str, depth: int) -> str:
        return _REFERENCE.sub(lambda reference: value_of(reference, depth), text)

    def value_of(reference: re.Match[str], depth: int) -> str:
        nonlocal room
        name, old, new = reference.groups()
        if name not in values or depth == _NESTING or room < 0:
            return reference[0]
        value = " ".join(values[name])
        room -= len(value)
        words = []
        for word in expand(value, depth + 1).split():
            if room < 0:
                return reference[0]
            words.append(word if old is None else _substituted(word, old, new))
            room -= len(words[-1])
        return " ".join(words)

    rules = (line for line in makefile.split("\n") if not (line.startswith("\t") or _ASSIGNMENT.match(line)))
    return "\n".join(expand(line, 0) for line in rules)


def _substituted(word: str, old: str, new: str) -> str:
    if "%" not in old:
        old, new = f"%{old}", f"%{new}"
    start, _, end = old.partition("%")
    if word.startswith(start) and word.endswith(end):
        return new.replace("%", word[len(start) : len(word) - len(end)], 1)
    return word


class _Makefile:
    """A directory's rules, as far as they name their files outright, by variables or by patterns."""

    def __init__(self, tree: Tree, directory: str) -> None:
        self._directory = directory
        self._named: dict[str, list[str]] = defaultdict(list)
        self._patterns: list[tuple[str, str, list[str]]] = []
        for targets, sources in _RULE.findall(_expanded(self._read(tree).replace("\\\n", " "))):
            for target in map(fs.normpath, targets.split()):
                start, percent, end = target.partition("%")
                if percent:
                    self._patterns.append((start, end, sources.split()))
                else:
                    self._named[target] += sources.split()

    def _read(self, tree: Tree) -> str:
        for name in _MAKEFILES:
            if text := _start_of(tree, f"{self._directory}/{name}", _MAKEFILE_BYTES):
                return os.fsdecode(text).replace("\0", " ")
        return ""

    def sources_of(self, path: str) -> list[str]:
        name = path[len(self._directory) + 1 :]
        sources = list(self._named.get(name, ()))
        for start, end, patterns in self._patterns:
            if name.startswith(start) and name.endswith(end) and (start or end):
                stem = name[len(start) : len(name) - len(end)]
                made_from = [pattern.replace("%", stem, 1) for pattern in patterns]
                # As for `make`, a pattern applies only if its sources are there.
                if all(os.path.exists(f"{self._directory}/{file}") for file in made_from if "$" not in file):
                    sources += made_from
        return [fs.normpath(fs.join(self._directory, source)) for source in sources]
