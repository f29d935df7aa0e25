"""Carrying out a plan. Each step leaves a file whole, so a killed run can be planned and run again."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from obsigen.core.system import fs
from obsigen.core.system.files import relink, replace_file, set_mode, set_owner, write_attributes
from obsigen.core.system.storage import closing_fd
from obsigen.core.undo.restore.operations import ConflictReason, Method, Progress, RestorePlan, Step
from obsigen.core.undo.restore.times import wait_for_the_clock
from obsigen.core.undo.store.copies import BrokenSeal, write_chunks
from obsigen.core.undo.store.layout import on_disk
from obsigen.core.undo.store.tree import ABSENT, State, Tree, parent_of, state_of

_NODES = {"fifo": stat.S_IFIFO, "socket": stat.S_IFSOCK}


class _ChangedMeanwhile(Exception):
    """Someone changed the path after the plan was made."""


class Restorer:
    """`read` gives the bytes that a path is to hold.

    With `may_make_room`, a file goes before the one that replaces it is whole, if the drive cannot hold both.
    """

    def __init__(
        self,
        plan: RestorePlan,
        tree: Tree,
        read: Callable[[str, State], Iterable[bytes]],
        *,
        may_make_room: bool = False,
    ) -> None:
        self._may_make_room = may_make_room
        self._plan = plan
        self._tree = tree
        self._read = read
        self._now = {path: step.found for path, step in plan.steps.items()}
        self._own_versions: set[tuple[int, ...]] = set()
        """The versions that steps have made in place. They show under the file's other names too."""

    def run(self, progress: Progress) -> None:
        """A step that fails moves from the plan's `steps` to its `left`."""
        steps = self._plan.steps
        paths = sorted(steps)
        directories = [path for path in paths if steps[path].target.kind == "directory"]
        blocked = self._plan.blocked_paths()
        free = [path for path in directories if not steps[path].found.exists and path not in blocked]
        sources = {step.source for step in steps.values() if step.method is Method.MOVE_BACK}
        # Steps that free room go first, in case the turn has filled the drive.
        freeing = sorted(
            (path for path in paths if _frees_room(steps[path]) and path not in sources),
            key=lambda path: steps[path].target.size - steps[path].found.size,
        )
        rest = sorted({*paths} - {*freeing})

        def chosen_for(method: Method, among: list[str] = rest) -> list[str]:
            others = (path for path in among if steps[path].target.kind != "directory")
            return [path for path in others if steps[path].method is method]

        phases: list[tuple[Callable[[str, Step], None], Iterable[str]]] = [
            (self._clear, chosen_for(Method.REMOVE, freeing)),
            (self._write_in_place, chosen_for(Method.WRITE_IN_PLACE, freeing)),
            (self._write, chosen_for(Method.WRITE, freeing)),
            (self._make_directory, free),
            (self._move_back, chosen_for(Method.MOVE_BACK)),
            (self._clear, [path for path in reversed(rest) if _must_clear(steps[path])]),
            (self._make_directory, [path for path in directories if steps[path].method is Method.WRITE]),
            (self._write, chosen_for(Method.WRITE)),
            (self._write_in_place, chosen_for(Method.WRITE_IN_PLACE)),
            (self._adjust, chosen_for(Method.ADJUST)),
            (self._relink, chosen_for(Method.RELINK)),
            (self._adjust, reversed(directories)),
        ]
        work = [(act, path) for act, chosen in phases for path in chosen]
        for done, (act, path) in enumerate(work):
            progress(done, len(work))
            if step := steps.get(path):
                self._attempt(act, path, step)
        wait_for_the_clock(self._plan)

    def _attempt(self, act: Callable[[str, Step], None], path: str, step: Step) -> None:
        try:
            act(path, step)
            return
        except _ChangedMeanwhile:
            self._plan.leave(path, ConflictReason.CHANGED_SINCE)
        except BrokenSeal as fault:
            self._plan.leave(path, f"its copy {fault}")
        except OSError as error:
            if step.found.kind == step.target.kind == "directory" and step.found.mode == step.target.mode:
                return  # only its owner may set a directory's time
            self._plan.leave(path, f"it can't be changed: {error.strerror}")
        if not self._now[path].exists and step.found.exists and step.found.kind != "file":
            with suppress(OSError):
                self._put_back(path, step.found)
        if step.method is Method.MOVE_BACK and step.source:
            self._plan.leave(step.source, ConflictReason.CANNOT_GO_BACK)

    def _put_back(self, path: str, found: State) -> None:
        """Make a directory or link again that was removed for something that then could not be written."""
        holder, name = self._tree.holder(path)
        if found.kind == "directory":
            fs.mkdir(name, 0o700, dir_fd=holder)
            with self._tree.reading(path) as descriptor:
                _set_metadata(descriptor, found)
        else:
            _make_node(holder, name, found)

    def _require_unchanged(self, path: str) -> None:
        now, expected = self._tree.glance(path), self._now[path]
        is_known = (
            now.kind == "directory" or now.version == expected.version or now.version in self._own_versions
        )
        if now.kind != expected.kind or not is_known:
            raise _ChangedMeanwhile

    def _enter(self, path: str) -> tuple[int, str]:
        """The path's directory and name, once it is sure that nobody has changed the path."""
        self._tree.unlock(parent_of(path))
        self._require_unchanged(path)
        return self._tree.holder(path)

    def _make_directory(self, path: str, step: Step) -> None:
        if self._now[path].kind != "directory":
            holder, name = self._enter(path)
            fs.mkdir(name, 0o700, dir_fd=holder)
            self._now[path] = step.target

    def _clear(self, path: str, _: Step) -> None:
        if self._now[path].exists:
            holder, name = self._enter(path)
            (fs.rmdir if self._now[path].kind == "directory" else fs.unlink)(name, dir_fd=holder)
            self._now[path] = ABSENT
            self._tree.replaced(path)

    def _move_back(self, path: str, step: Step) -> None:
        assert step.source
        source_holder, source_name = self._enter(step.source)
        with closing_fd(os.dup(source_holder)) as kept:  # the tree closes its own at its next call
            holder, name = self._enter(path)
            fs.rename(source_name, name, src_dir_fd=kept, dst_dir_fd=holder)
        self._now[step.source], self._now[path] = ABSENT, self._now[step.source]
        self._tree.replaced(step.source)
        self._tree.replaced(path)
        if (
            step.old_time is not None
            or self._tree.observe(path)[:2] != step.target[:2]
            or self._now[path].attributes != step.target.attributes
        ):
            self._adjust(path, step)

    def _write(self, path: str, step: Step) -> None:
        target = step.target
        holder, name = self._enter(path)
        if target.kind == "file":
            try:
                self._replace(holder, name, path, target)
            except OSError as error:
                is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
                if not (is_full and self._may_make_room) or not _fits_in_its_place(holder, step):
                    raise
                self._clear(path, step)
                self._replace(*self._enter(path), path, target)
        else:
            _make_node(holder, name, target)
            if target.kind != "link":
                self._tree.set_mode(path, target.mode)
        self._tree.replaced(path)

    def _replace(self, holder: int, name: str, path: str, target: State) -> None:
        chunks = self._read(path, target)

        def prepare(descriptor: int) -> None:
            if target.holes:
                write_chunks(descriptor, chunks, sparse=True)
                fs.sync(descriptor)
            _set_metadata(descriptor, target)
            self._require_unchanged(path)

        replace_file(holder, name, () if target.holes else chunks, prepare=prepare)

    def _write_in_place(self, path: str, step: Step) -> None:
        self._tree.unlock(path)
        holder, name = self._tree.holder(path)
        descriptor = fs.open(name, os.O_WRONLY | fs.O_NOFOLLOW | fs.O_NONBLOCK, dir_fd=holder)
        with open(descriptor, "wb"):
            if state_of(fs.fstat(descriptor)).version != self._now[path].version:
                raise _ChangedMeanwhile
            write_chunks(descriptor, self._read(path, step.target), sparse=step.target.holes > 0)
            fs.sync(descriptor)
            _set_metadata(descriptor, step.target)
            self._own_versions.add(state_of(fs.fstat(descriptor)).version)
        self._tree.replaced(path)

    def _adjust(self, path: str, step: Step) -> None:
        self._require_unchanged(path)
        if step.found.attributes != step.target.attributes:
            self._tree.unlock(path)
        with self._tree.reading(path) as descriptor:
            _set_metadata(descriptor, step.target)
            self._own_versions.add(state_of(fs.fstat(descriptor)).version)
            self._tree.replaced(path)

    def _relink(self, path: str, step: Step) -> None:
        assert step.source
        if step.source not in self._plan.steps and step.source not in self._plan.anchors:
            self._write(path, step)  # the first name could not be restored
        elif self._tree.glance(path).identity != self._tree.glance(step.source).identity:
            source_holder, source_name = self._tree.holder(step.source)
            with closing_fd(os.dup(source_holder)) as kept:
                relink(kept, source_name, *self._enter(path))
        self._tree.replaced(path)


def _frees_room(step: Step) -> bool:
    if step.found.kind != "file" or step.method not in (Method.REMOVE, Method.WRITE, Method.WRITE_IN_PLACE):
        return False
    return step.target.kind in ("absent", "file") and step.target.size <= step.found.size


def _fits_in_its_place(holder: int, step: Step) -> bool:
    """Whether a drive with no room for both files has room for the restored one, once the other is gone."""
    found, target = step.found, step.target
    if found.kind != "file" or found.is_hard_linked:
        return False
    room = on_disk(found.size - found.holes) + (fs.free_bytes(holder) or 0)
    return on_disk(target.size - target.holes) <= room


def _must_clear(step: Step) -> bool:
    """A file takes the place of anything but a directory in one move. Everything else needs a free name."""
    if step.method in (Method.ADJUST, Method.MOVE_BACK) or not step.found.exists:
        return False
    return step.target.kind != "file" or step.found.kind == "directory"


def _make_node(holder: int, name: str, target: State) -> None:
    if target.target is not None:
        fs.symlink(target.target, name, dir_fd=holder)
    elif target.kind in _NODES:
        fs.mknod(name, _NODES[target.kind] | target.mode, dir_fd=holder)
    else:
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))
    with suppress(OSError):
        fs.chown(name, target.uid, target.gid, dir_fd=holder, follow_symlinks=False)
    fs.utime(name, ns=(target.mtime_ns, target.mtime_ns), dir_fd=holder, follow_symlinks=False)


def _set_metadata(descriptor: int, target: State) -> None:
    status = fs.fstat(descriptor)
    if (status.st_uid, status.st_gid) != (target.uid, target.gid):
        set_owner(descriptor, target.uid, target.gid)  # first, since it clears set-user-ID
    write_attributes(descriptor, target.attributes)
    if stat.S_IMODE(fs.fstat(descriptor).st_mode) != target.mode:
        set_mode(descriptor, target.mode)
    fs.utime(descriptor, ns=(status.st_atime_ns, target.mtime_ns))
