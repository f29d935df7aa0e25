"""The values that an undo passes along: its goals for each path, and the plan of steps that meets them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from obsigen.core.undo.store.record import Action, PathRecord
from obsigen.core.undo.store.tree import State, ancestors, differs

Progress = Callable[[int, int], None]
"""Told how many of how many things are done."""


def unreported(done: int, total: int) -> None:
    """Progress that nobody watches."""


class Method(Enum):
    REMOVE = auto()
    WRITE = auto()
    """Make it anew: a file from its copy, anything else from its state."""
    WRITE_IN_PLACE = auto()
    """The only way to reach a hard link that lies outside the shares."""
    MOVE_BACK = auto()
    """Rename a file that was moved without a copy."""
    RELINK = auto()
    """Make the name a hard link to another."""
    ADJUST = auto()
    """Only permissions, times, owner or attributes."""


class ConflictReason(StrEnum):
    """Why a path is left alone."""

    CHANGED_SINCE = "changed since"
    CHANGED_DURING = "also changed by someone else during the turn"
    RESTS_ON_UNDONE = "its change builds on one that is undone"
    UNSAVED = "it has unsaved changes in your editor"
    REPOSITORY_USED = "the repository has been used since, and that work may rest on the turn's"
    DATABASE_USED = "the database is open, or has later changes in its log"
    FOLDER_GONE = "its folder is gone"
    IN_THE_WAY = "a folder with other files is in its place"
    OTHER_CASE = "a folder renamed only in letter case changes as a whole, and with no later file in it"
    NO_COPY = "no copy was made of it"
    MOVED_AND_CHANGED = "moved without a copy, and changed since"
    MAY_HOLD_LOST = "may hold what is left of a file that has no copy"
    CANNOT_GO_BACK = "it can't go back to where it was"
    NEW_NAME_HELD = "it was renamed, and its new name is in conflict"


FORCE_OVERRIDES = (
    ConflictReason.CHANGED_SINCE,
    ConflictReason.CHANGED_DURING,
    ConflictReason.FOLDER_GONE,
    ConflictReason.MAY_HOLD_LOST,
)


@dataclass(slots=True)
class Goals:
    """What an undo or a redo should bring about, worked out from the manifests."""

    entries: dict[str, PathRecord]
    """Each path is expected to be as `after` now, and is to become as `before`."""
    own: set[str]
    """The turn's changes that are to be reversed. The other entries are there for times and hard links."""
    passed_over: set[str] = field(default_factory=set)
    """Entries that need nothing done."""
    adopted: set[str] = field(default_factory=set)
    """Directories that are not among the turn's changes, but come or go with its files."""
    overtaken: dict[str, State] = field(default_factory=dict)
    """What a later turn left at a path, which is then left alone. With `--force`, UNKNOWN."""
    barred: dict[str, str] = field(default_factory=dict)
    """Paths that are left alone whatever they hold, and why."""
    postponed: set[str] = field(default_factory=set)
    """The barred paths whose own directory was replaced by the one that is there now."""
    in_part: dict[str, str] = field(default_factory=dict)
    """Paths whose entry reverses only some of the turn's changes, and why."""
    waits_for: dict[str, dict[str, Action]] = field(default_factory=dict)
    """For each path, the turns that stand in its way, and whether to undo or redo each first."""
    outdated: set[str] = field(default_factory=set)
    """Paths that have held other bytes meanwhile, so that a file which comes back there needs a new time."""
    restaged: set[str] = field(default_factory=set)
    """The git indexes in which the turn changed what is staged."""

    @property
    def pending(self) -> set[str]:
        return self.own - self.passed_over


@dataclass(slots=True)
class Step:
    """Turns one path from `found` into `target`."""

    method: Method
    found: State
    target: State
    source: str | None = None
    """Where to move or link it from."""
    forced: bool = False
    """Whether `found` is someone else's work, which `--force` replaces."""
    old_time: int | None = None
    """Set if `target` has the present time in place of this one."""

    @property
    def has_effect(self) -> bool:
        return self.method is not Method.ADJUST or differs(self.found, self.target)


@dataclass(slots=True)
class RestorePlan:
    steps: dict[str, Step] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    """Paths left alone, and why."""
    kept: list[str] = field(default_factory=list)
    """Created directories that stay for the sake of what they hold."""
    anchors: dict[str, Step] = field(default_factory=dict)
    """Hard-linked files that are right already. Other names may be linked to them."""

    def leave(self, path: str, reason: str) -> None:
        self.steps.pop(path, None)
        self.anchors.pop(path, None)
        self.left[path] = reason

    def blocked_paths(self) -> set[str]:
        """The paths that can't be made until another step has cleared their way.

        A file stands in the place of one of their directories, or their name is taken in another letter case.
        """
        steps = self.steps.items()
        leaving = {path.casefold() for path, step in steps if step.method is Method.REMOVE}
        files = {path for path, step in steps if step.found.kind not in ("absent", "directory")}
        coming = (path for path, step in steps if step.target.exists)
        return {path for path in coming if path.casefold() in leaving or ancestors([path]) & files}
