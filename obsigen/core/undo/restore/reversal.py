"""One undo or redo of one turn: plan it, secure every copy, log it, and only then act."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from obsigen.core.audit.events import TurnUndone
from obsigen.core.audit.events import record as log
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.undo.changes import renames
from obsigen.core.undo.history import broken_copy
from obsigen.core.undo.restore.companions import made_or_removed_parents, with_companions
from obsigen.core.undo.restore.operations import FORCE_OVERRIDES, Method, Progress, RestorePlan, Step
from obsigen.core.undo.restore.plan import RestorePlanner
from obsigen.core.undo.restore.restorer import Restorer
from obsigen.core.undo.restore.scope import goals_of
from obsigen.core.undo.store.copies import BrokenSeal, Copies, with_content
from obsigen.core.undo.store.git import is_history, is_index, overlooking_refreshes, staged_in
from obsigen.core.undo.store.manifest import Manifest
from obsigen.core.undo.store.record import Action, PathRecord
from obsigen.core.undo.store.rows import Row
from obsigen.core.undo.store.tree import UNKNOWN, State, Tree, ancestors, same_work
from obsigen.core.undo.timeline import History, Standing, standing_of


@dataclass(frozen=True, slots=True)
class UndoReport:
    """Paths are as shown: FOLDER/relative/path."""

    action: Action
    turn: str
    """The turn's name."""
    id: str
    label: str | None
    outcomes: dict[str, str]
    """For each path put right: restored, removed or renamed. A rename stands under the name it has now."""
    restored: list[str]
    """Every path that changed, so both names of a rename."""
    reasons: dict[str, str]
    """For each path left alone, why."""
    kept: list[str]
    replaced: list[str]
    """Someone's later work that `--force` replaced."""
    unredoable: list[str]
    """Paths that redo can't bring back, because the store had no room for what undo took away."""
    standing: Standing
    """The turn's state afterwards. After a dry run, its state as it is."""
    waits_for: dict[str, Action]
    """The ids of the turns to undo or redo first, for the sake of paths that were left alone."""
    in_part: bool = False
    """Only some paths were asked for, and the turn's other changes stand."""

    @property
    def conflicts(self) -> list[str]:
        return list(self.reasons)

    @property
    def forceable(self) -> bool:
        return self.action == "undo" and any(reason in FORCE_OVERRIDES for reason in self.reasons.values())


class Reversal:
    """Runs once. `only` limits an undo to those paths and their companions."""

    def __init__(
        self,
        history: History,
        action: Action,
        copies: Copies,
        progress: Progress,
        *,
        force: bool,
        only: Collection[str] = (),
    ) -> None:
        self._history = history
        self._record = record = history.record
        self._action = action
        self._copies = copies
        self._progress = progress
        self._force = force
        self._unredoable: list[str] = []
        self._roots = [root for root, share in record.shares.items() if share.backing is None]
        self._goals = goals = goals_of(history, action, force=force)
        self._paths = goals.entries.keys() | goals.own
        self._directories = set(goals.adopted)
        """Directories that come or go only as far as the other paths allow."""
        self._only: Collection[str] = ()
        """Empty if all that is left of the turn is reversed."""
        if only:
            self._limit_to(only)

    def _limit_to(self, only: Collection[str]) -> None:
        goals, chosen = self._goals, with_companions(self._record, only)
        self._directories |= made_or_removed_parents(self._record, chosen) - chosen
        if goals.own - chosen - self._directories - self._record.kept:  # some changes are to stay
            self._only = only
            self._directories &= ancestors(chosen)
            linked = {path for path, entry in goals.entries.items() if entry.before.is_hard_linked}
            self._paths &= chosen | self._directories | (linked - goals.own)

    def preview(self) -> UndoReport:
        with Tree(self._roots) as tree:
            return self._report(self._plan(tree))

    def carry_out(self, manifest: Manifest) -> UndoReport:
        with Tree(self._roots) as tree:
            plan = self._plan(tree)
            while self._copy_tangled(plan, tree, manifest):
                self._goals = goals_of(self._history, self._action, force=self._force)
                plan = self._plan(tree)
            has_effect = any(step.has_effect for step in plan.steps.values())
            if plan.left and not (has_effect or self._record.is_interrupted):
                plan.steps.clear()  # with nothing to put back, the times of directories stay too
            self._verify_copies(plan)
            rows = self._keep_for_redo(plan, tree) if self._action == "undo" else []
            log(announced := self._entry(plan))
            limit = [("only", *sorted(self._only))] if self._only or self._record.only else []
            manifest.add([*limit, ("status", f"{self._action}ing", time.time_ns(), 0), *rows])
            manifest.flush()
            Restorer(plan, tree, self._read, may_make_room=True).run(self._progress)
            happened = self._entry(plan) if len(plan.left) != announced.conflicts else None
            rows = [*self._touched_rows(plan, tree), *self._retimed_rows(plan, tree), self._outcome_row(plan)]
            status = "undone" if self._action == "undo" else "done"
            manifest.add([*rows, ("status", status, time.time_ns(), len(plan.left))])
        manifest.flush()
        if happened:
            log(replace(happened, corrects=True))
        return self._report(plan)

    def _entry(self, plan: RestorePlan) -> TurnUndone:
        """For the log, with the state that the turn has if every step succeeds."""
        report, record = self._report(plan), self._record
        expected = replace(record, status="undoing" if self._action == "undo" else "redoing", outcomes=[])
        expected.undone, expected.kept = dict(record.undone), set(record.kept)
        expected.only = tuple(self._only)
        expected.apply(self._outcome_row(plan))
        expected.status = "done"
        return TurnUndone(
            turn=report.id,
            action=self._action,
            paths=len(report.outcomes),
            conflicts=len(plan.left),
            in_part=report.in_part or None,
            state=standing_of(expected).reversal or "done",
        )

    def _outcome_row(self, plan: RestorePlan) -> Row:
        """Three lists: the paths wholly reversed, those partly reversed, and the directories that stay."""
        record = self._record
        done = {path for path, step in plan.steps.items() if step.has_effect}
        # If nothing could be done, nothing counts. But another turn's undo may have done the work already.
        if plan.left and not (done or record.is_interrupted or self._history.others):
            return "outcome", [], [], []
        held = plan.left.keys() - done
        reached = {
            path
            for path in (self._paths & self._goals.own) - held
            if record.repository_at(path) not in held and (path not in self._directories or path in done)
        }
        # A directory that stays for the turn's own remaining changes is not undone yet.
        unfinished = ancestors((self._goals.own - reached - record.kept) | plan.left.keys())
        reached -= unfinished.intersection(plan.kept)
        staying = ((path, record.entries[path]) for path in plan.kept if path in reached)
        kept = [path for path, entry in staying if not (entry.original.exists and entry.before.exists)]
        return "outcome", sorted(reached - plan.left.keys()), sorted(reached & plan.left.keys()), kept

    def _touched_rows(self, plan: RestorePlan, tree: Tree) -> Iterator[Row]:
        """What each step did, so that a turn which is still running does not take it for its own work."""
        for path, step in plan.steps.items() if self._history.others else ():
            if not step.has_effect:
                continue
            found, target = step.found, step.target
            # Once a redo has renewed its time, a running turn's version is known only by its hash.
            copied = self._record.steps.get(path, PathRecord(UNKNOWN)).before
            if found.is_unread_file and copied.version == found.version:
                found = found._replace(sha256=copied.sha256)
            with suppress(OSError):
                now = tree.glance(path)
                now = now._replace(target=target.target, attributes=target.attributes, sha256=target.sha256)
                yield "touched", path, found, now
                # A change in place shows under the file's other names too.
                is_in_place = found.is_hard_linked and found.identity == now.identity
                for name in tree.names_of(found.inode) if is_in_place else ():
                    if name not in plan.steps and tree.glance(name).identity == now.identity:
                        yield "touched", name, found, now

    def _retimed_rows(self, plan: RestorePlan, tree: Tree) -> Iterator[Row]:
        """The old times of repository files, so that new ones do not pass for someone's use of git."""
        for path, step in plan.steps.items():
            repository = step.old_time is not None and self._record.repository_at(path)
            if repository and (is_history(path, repository) or is_index(path)):
                with suppress(OSError):
                    yield "retimed", path, step.old_time, tree.glance(path).mtime_ns

    def _read(self, _: str, target: State) -> Iterator[bytes]:
        if not target.sha256:
            raise BrokenSeal("is missing")
        return self._copies.read(target.sha256)

    def _shown(self, path: str) -> str:
        return self._record.shared_path(path).shown

    def _plan(self, tree: Tree) -> RestorePlan:
        entries = dict(self._goals.entries)
        restaged = set()
        for path in filter(is_index, entries):
            entry = entries[path] = overlooking_refreshes(path, entries[path], tree, self._copies)
            if entry.after and staged_in(entry.before, self._copies) != staged_in(entry.after, self._copies):
                restaged.add(path)
        goals = replace(self._goals, entries=entries, restaged=restaged)
        planner = RestorePlanner(goals, self._record, tree, force=self._force)
        return planner.plan(self._paths, self._action, self._progress)

    def _copy_tangled(self, plan: RestorePlan, tree: Tree, manifest: Manifest) -> bool:
        """Copy the moved files that can't simply be renamed back. True if the plan must then be made anew.

        A moved file that gets a new time is copied too, if there is room: afterwards only its hash can tell
        it.
        """
        rows: list[Row] = []
        tangled = _tangled_moves(plan)
        for path, step in plan.steps.items():
            if path not in tangled and (step.method is not Method.MOVE_BACK or step.old_time is None):
                continue
            entry = self._goals.entries[path]
            try:
                with tree.reading(step.source or path) as descriptor:
                    sha256 = self._copies.keep(descriptor, durable=True)
            except (Problem, OSError):
                if path in tangled:
                    raise
                continue
            if self._action == "undo":
                version = *step.target.version[:3], step.old_time or step.target.mtime_ns
                rows.append(("copied", path, sha256, version))
            else:
                rows.append(("step", path, entry.before._replace(sha256=sha256), entry.after))
                if step.source in self._record.entries:  # for the next undo
                    rows.append(("copied", step.source, sha256, entry.before.version))
        manifest.add(rows)
        return bool(rows)

    def _verify_copies(self, plan: RestorePlan) -> None:
        needed = {
            step.target.sha256: path
            for path, step in plan.steps.items()
            if step.target.sha256 and step.method in (Method.WRITE, Method.WRITE_IN_PLACE)
        }
        for done, (sha256, path) in enumerate(needed.items()):
            self._progress(done, len(needed))
            try:
                self._copies.verify(sha256)
            except BrokenSeal as fault:
                raise broken_copy(self._shown(path), fault) from fault

    def _keep_for_redo(self, plan: RestorePlan, tree: Tree) -> list[Row]:
        """Copy what the undo is about to replace, and give the rows by which redo brings it back."""
        rows: list[Row] = []
        earlier = self._record.steps
        moving = {step.source: step.target for step in plan.steps.values() if step.method is Method.MOVE_BACK}
        for done, (path, step) in enumerate(sorted(plan.steps.items())):
            self._progress(done, len(plan.steps))
            # Redo goes back to how the first pass of this undo found the path.
            first_pass = earlier.get(path)
            if (
                first_pass
                and (first_pass.changed or not step.has_effect)
                and (not step.forced or same_work(step.found, first_pass.after or UNKNOWN))
            ):
                found = first_pass.before
            elif path in moving:
                # Redo knows a file that was only moved by its having one version on both sides.
                moved = moving[path]
                found = step.found._replace(
                    device=moved.device, inode=moved.inode, mtime_ns=moved.mtime_ns, sha256=None
                )
            else:
                found = self._with_copy(tree, path, step) if step.found.kind == "file" else step.found
            rows.append(("step", path, found, step.target))
        for path in sorted(self._other_names(plan, tree) - plan.steps.keys() - earlier.keys()):
            with suppress(OSError):
                if (state := tree.observe(path)).kind == "file":
                    state = with_content(tree, path, state)
                    rows.append(("step", path, state, state))
        return rows

    def _other_names(self, plan: RestorePlan, tree: Tree) -> set[str]:
        """The other names of the hard-linked files that the plan parts or joins. Redo needs them."""
        names = Counter(step.found.identity for step in plan.steps.values() if step.found.is_hard_linked)
        parted = {
            step.found.inode
            for step in plan.steps.values()
            if step.found.is_hard_linked and step.found.links > names[step.found.identity]
        }
        return {*plan.anchors, *(path for inode in parted for path in tree.names_of(inode))}

    def _with_copy(self, tree: Tree, path: str, step: Step) -> State:
        if step.method is Method.ADJUST and not step.target.sha256:
            return step.found._replace(sha256=None)
        try:
            with tree.reading(path) as descriptor:
                return step.found._replace(sha256=self._copies.keep(descriptor, durable=step.forced))
        except (Problem, OSError) as error:
            if step.forced:
                cause = error.message if isinstance(error, Problem) else f"{error.strerror}."
                shown = visible(self._shown(path))
                raise Problem(
                    f"Nothing was changed, because no copy could be kept of {shown}: {cause}"
                ) from error
            # A full store must not stand in the way of taking back the agent's own work.
            self._unredoable.append(self._shown(path))
            return step.found._replace(sha256=None)

    def _report(self, plan: RestorePlan) -> UndoReport:
        words = {Method.REMOVE: "removed", Method.MOVE_BACK: "moved back"}
        steps = {self._shown(path): step for path, step in sorted(plan.steps.items()) if step.has_effect}
        outcomes = {shown: words.get(step.method, "restored") for shown, step in steps.items()}
        for new, old in renames(self._record).items():
            comes, goes = map(self._shown, (old, new) if self._action == "undo" else (new, old))
            if comes in outcomes and outcomes.get(goes) == "removed":
                outcomes[comes] = "renamed back" if self._action == "undo" else "renamed"
                del outcomes[goes]
        obstacles = [self._goals.waits_for.get(path, {}) for path in sorted(plan.left)]
        return UndoReport(
            action=self._action,
            turn=self._record.name,
            id=self._record.id,
            label=self._record.label,
            outcomes=outcomes,
            restored=list(steps),
            reasons={self._shown(path): str(reason) for path, reason in sorted(plan.left.items())},
            kept=[self._shown(path) for path in sorted(plan.kept) if path not in self._directories],
            replaced=[shown for shown, step in steps.items() if step.forced and step.found.exists],
            unredoable=self._unredoable,
            standing=standing_of(self._record),
            waits_for={turn: action for turns in obstacles for turn, action in turns.items()},
            in_part=bool(self._only),
        )


def _tangled_moves(plan: RestorePlan) -> set[str]:
    """Files that can't be renamed back: their old place is not free in time, or their new one needs them."""
    moves = {path: step for path, step in plan.steps.items() if step.method is Method.MOVE_BACK}
    leaving = {path for path, step in plan.steps.items() if step.method is not Method.ADJUST}
    taken = plan.blocked_paths() | {step.source for step in moves.values()}
    return {
        path
        for path, step in moves.items()
        if path in taken or step.source not in leaving or step.found.kind == "directory"
    }
