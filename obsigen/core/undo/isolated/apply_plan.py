"""Deciding which of an isolated turn's changes can go into the user's folder. Nothing is written here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from obsigen.core.access.gate import Withhold, hidden_then_or_now, judge_apply
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share
from obsigen.core.state.leases import unsaved_files
from obsigen.core.system.files import Attributes
from obsigen.core.undo.changes import Change
from obsigen.core.undo.history import StoredTurn
from obsigen.core.undo.restore.companions import database_of, is_in_use
from obsigen.core.undo.restore.operations import ConflictReason
from obsigen.core.undo.store.copies import chunks_of, with_content
from obsigen.core.undo.store.git import has_history_since, is_index, staged
from obsigen.core.undo.store.manifest import old_times_since
from obsigen.core.undo.store.tree import State, Tree, case_twins, parent_of, same_content


@dataclass(frozen=True, slots=True)
class Transfer:
    """One path to bring over. `path` is in the user's folder, where `found` is now."""

    path: SharedPath
    change: Change
    found: State

    @property
    def clears(self) -> bool:
        """Whether what is there must be removed, rather than replaced in one step."""
        wanted = self.change.after
        return self.found.exists and (
            not wanted.exists or (self.found.kind == "directory") != (wanted.kind == "directory")
        )

    @property
    def attributes(self) -> Attributes:
        """Those that the user's file has, with what the turn set and removed."""
        before, after = self.change.before, self.change.after
        if self.found.kind != after.kind:
            return after.attributes
        removed = dict(before.attributes).keys() - dict(after.attributes).keys()
        kept = {name: value for name, value in self.found.attributes if name not in removed}
        return tuple(sorted((kept | dict(set(after.attributes) - set(before.attributes))).items()))

    @property
    def is_restamped(self) -> bool:
        """Whether the turn gave a file another time and the same bytes. git's own files get that unasked."""
        before, after = self.change.before, self.change.after
        is_same_file = before.kind == "file" and same_content(before, after) and not repository_of(self.path)
        return is_same_file and before.mtime_ns != after.mtime_ns

    @property
    def verb(self) -> str:
        return "deleted" if not self.change.after.exists else "modified" if self.found.exists else "created"


@dataclass(frozen=True, slots=True)
class Conflict:
    path: SharedPath
    reason: str
    can_force: bool = False


@dataclass(slots=True)
class ApplyPlan:
    """Both by the path in the user's folder; `moves` has parents first."""

    moves: dict[str, Transfer] = field(default_factory=dict)
    conflicts: dict[str, Conflict] = field(default_factory=dict)
    read_only: list[Share] = field(default_factory=list)
    """The shares that changes were held back from because they are read-only now."""

    def hold(self, path: SharedPath, reason: str, *, can_force: bool = False) -> None:
        self.moves.pop(path.seen, None)
        self.conflicts.setdefault(path.seen, Conflict(path, reason, can_force))

    def withhold(self, path: SharedPath, verdict: Withhold) -> None:
        if verdict.read_only:
            self.read_only.append(verdict.read_only)
        self.hold(path, verdict.rule.reason if verdict.rule else "its folder is shared read-only now")


def repository_of(path: SharedPath) -> str | None:
    """The `.git` directory that a path is, or lies in. Its files change together or not at all."""
    if ".git" not in path.parts:
        return None
    return SharedPath(path.share, path.parts[: path.parts.index(".git") + 1]).seen


def plan_apply(turn: StoredTurn, shares: Sequence[Share], *, force: bool) -> ApplyPlan:
    plan = ApplyPlan()
    changes = [change for change in turn.path_changes() if change.path.share.backing]
    real = {share.root: share.model_copy(update={"backing": None}) for share in turn.record.shares.values()}
    twins = case_twins([change.path.seen for change in changes])
    with Tree() as tree:
        for change in changes:
            path = SharedPath(real[change.path.share.root], change.path.parts)
            try:
                move = Transfer(path, change, tree.observe_as_spelled(path.seen, twins))
                if _is_nothing_to_write(move, shares):
                    continue
                if withheld := judge_apply(path, shares, exists=move.found.exists):
                    plan.withhold(path, withheld)
                else:
                    _compare_with_folder(plan, turn, tree, move, force)
            except OSError as error:
                plan.hold(path, f"it can't be read ({error.strerror})")
        for unsaved in unsaved_files() & plan.moves.keys():
            plan.hold(plan.moves[unsaved].path, "it has unsaved changes in your editor")
        _hold_databases(plan, tree)
        _hold_pruning(plan, tree, turn.record.started_ns)
        renames = {change.path.seen: change.source.seen for change in turn.changes() if change.source}
        # Holding one path back can rule out others, so this repeats until nothing more is held.
        held = None
        while held != len(plan.conflicts):
            held = len(plan.conflicts)
            _hold_stranded(plan, tree)
            _hold_twins(plan, tree, twins)
            _hold_sources(plan, renames)
            _hold_repositories(plan)
    return plan


def _is_nothing_to_write(move: Transfer, shares: Sequence[Share]) -> bool:
    before, after = move.change.before, move.change.after
    if (_same(before, after) and not move.is_restamped) or not (move.found.exists or after.exists):
        return True
    # The copy has an empty stand-in for each hidden file, and the turn may have moved one.
    is_stand_in = after.kind == "file" and not after.size and bool(hidden_then_or_now(move.path, shares))
    return not before.exists and (is_stand_in or after.kind in ("socket", "device"))


def _compare_with_folder(plan: ApplyPlan, turn: StoredTurn, tree: Tree, move: Transfer, force: bool) -> None:
    """Plan the change, unless the user's folder has it already, or has a change of its own there."""
    path, before, after = move.path, move.change.before, move.change.after
    found = with_content(tree, path.seen, move.found) if move.found.kind == "file" else move.found
    if found.kind == "file" and after.is_unread_file:
        after = with_content(tree, move.change.path.absolute, after)
    untouched = same_content(found, before)
    if move.is_restamped and _same(before, after):
        if untouched and found.mtime_ns == before.mtime_ns:  # or the user has set a time, which stays
            plan.moves[path.seen] = move
        return
    if _same(found, after._replace(attributes=move.attributes)):
        return
    if not before.exists and found.kind == after.kind == "directory":
        return
    if is_index(path.seen) and found.kind == before.kind == after.kind == "file":
        original = staged(turn.read_before(move.change))
        if original == staged(turn.read_after(move.change)):
            return
        with tree.reading(path.seen) as descriptor:
            untouched = original == staged(chunks_of(descriptor))
    if after.kind not in ("absent", "file", "directory", "link", "fifo"):
        plan.hold(path, "the turn's version of it was not recorded, or is no ordinary file")
    elif untouched or (force and not repository_of(path)):
        plan.moves[path.seen] = move
    else:
        what = "deleted" if not found.exists else "changed" if before.exists else "created"
        plan.hold(path, f"it was {what} in your folder meanwhile", can_force=not repository_of(path))


def _same(one: State, other: State) -> bool:
    """Times do not count, and a file that was not hashed is the same only if it is the very same."""
    unsure = one.kind == "file" and not (one.sha256 and other.sha256) and one.ctime_ns != other.ctime_ns
    is_alike = same_content(one, other) and (one.mode, one.attributes) == (other.mode, other.attributes)
    return is_alike and not unsure


def _hold_databases(plan: ApplyPlan, tree: Tree) -> None:
    """A database and its log come over together, and not while the user's is in use."""
    troubled = set(map(database_of, plan.conflicts))
    for seen, move in list(plan.moves.items()):
        with suppress(OSError):
            if (database := database_of(seen)) in troubled or is_in_use(tree, database, plan.moves):
                troubled.add(database)
                plan.hold(move.path, ConflictReason.DATABASE_USED)


def _hold_pruning(plan: ApplyPlan, tree: Tree, started_ns: int) -> None:
    """What the user has done in their repository meanwhile may rest on objects that the turn removed."""
    pruned = {
        repository: move.path
        for seen, move in plan.moves.items()
        if "/objects/" in seen and not move.change.after.exists and (repository := repository_of(move.path))
    }
    for repository, path in pruned.items():
        if has_history_since(tree, repository, started_ns, plan.moves, old_times_since(started_ns)):
            plan.hold(path, ConflictReason.REPOSITORY_USED)


def _hold_stranded(plan: ApplyPlan, tree: Tree) -> None:
    """Hold a new path that has no folder to go in, and a folder that would not be empty."""
    for seen, move in list(plan.moves.items()):
        parent = plan.moves.get(parent_of(seen))
        if move.change.after.exists and not move.found.exists:
            holder = parent.change.after if parent else tree.glance(parent_of(seen))
            if holder.kind != "directory":
                plan.hold(move.path, "its folder is gone, or is a link or a file now")
    for seen, move in reversed(list(plan.moves.items())):
        if move.clears and move.found.kind == "directory":
            try:
                with tree.listing(seen) as entries:
                    stays = any(f"{seen}/{entry.name}" not in plan.moves for entry in entries)
            except OSError:
                stays = True
            if stays:
                plan.hold(move.path, "it still holds files of yours")


def _hold_twins(plan: ApplyPlan, tree: Tree, twins: set[str]) -> None:
    moves = [(seen, move) for seen, move in plan.moves.items() if seen.casefold() in twins] if twins else []
    coming = (seen for seen, move in moves if move.verb == "created")
    for seen in tree.stuck_twins(plan.moves, coming, (seen for seen, move in moves if move.clears)):
        plan.hold(plan.moves[seen].path, ConflictReason.OTHER_CASE)


def _hold_sources(plan: ApplyPlan, renames: dict[str, str]) -> None:
    """A renamed file that cannot take its new name must keep its old one."""
    for seen in list(plan.conflicts):
        top = seen
        while top and top not in renames:
            top = parent_of(top)
        if top and (move := plan.moves.get(renames[top] + seen[len(top) :])):
            plan.hold(move.path, ConflictReason.NEW_NAME_HELD)


def _hold_repositories(plan: ApplyPlan) -> None:
    troubled = {repository_of(conflict.path) for conflict in plan.conflicts.values()} - {None}
    for move in list(plan.moves.values()) if troubled else ():
        if repository_of(move.path) in troubled:
            plan.hold(move.path, "other files of this repository are in conflict")
