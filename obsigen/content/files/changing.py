"""Saves, copies, moves and deletes permitted files and folders. Undo gets its copy first."""

import errno
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from obsigen.content.files.walking import everything_under
from obsigen.core.access.credentials import HEAD_BYTES
from obsigen.core.access.opening import (
    OpenFile,
    Readable,
    Writable,
    existing,
    open_file,
    open_file_at,
    status_of,
    version_of,
)
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.failures import as_refusal
from obsigen.core.base.limits import PAGE_SECONDS, TREE_ENTRIES
from obsigen.core.system import fs
from obsigen.core.system.files import create_file, relink, remove_tree, replace_file, try_rename_exclusive
from obsigen.core.undo.capture.journal import TurnJournal
from obsigen.core.undo.unfinished_moves import SPARE_PREFIX, Mover, planned


def missing_directories(directory: Writable) -> list[Writable]:
    """`directory` and those above it that do not exist, outermost first."""
    missing: list[Writable] = []
    while (status := status_of(directory)) is None and directory.parts:
        missing.insert(0, directory)
        directory = directory.holder()
    if status and not stat.S_ISDIR(status.st_mode):
        raise Refusal(Code.EXISTS, f"{directory.shown} exists and is not a folder. Choose another name.")
    return missing


@contextmanager
def directories_made(missing: list[Writable]) -> Iterator[None]:
    """They are taken away again if the block fails."""
    try:
        for directory in missing:
            with directory.open_parent() as dir_fd:
                fs.mkdir(directory.name, dir_fd=dir_fd)
        yield
    except BaseException:
        remove_if_empty(missing)
        raise


def remove_if_empty(directories: list[Writable]) -> None:
    """They are given outermost first."""
    for directory in reversed(directories):
        with suppress(OSError), directory.open_parent() as dir_fd:
            fs.rmdir(directory.name, dir_fd=dir_fd)


def save_new(path: Writable, data: bytes, journal: TurnJournal) -> None:
    missing = missing_directories(path.holder())
    with journal.changing(*missing, path), directories_made(missing), path.open_parent() as dir_fd:
        create_file(dir_fd, path.name, [data])


def save_over(
    path: Writable,
    file: OpenFile,
    twins: list[Writable],
    chunks: Iterable[bytes],
    journal: TurnJournal,
    cancel: Cancel,
) -> list[Writable]:
    """`file` is `path`, open. Gives those of its other names, `twins`, that now have the new content too."""
    with journal.changing(path, *twins), path.open_parent() as dir_fd:

        def check_unchanged(_: int) -> None:
            cancel.check()
            now = fs.stat(path.name, dir_fd=dir_fd, follow_symlinks=False)
            if version_of(now) != version_of(file.status):
                raise Refusal(
                    Code.CHANGED_OUTSIDE,
                    f"Another program changed {path.shown} during the save, so it was left alone. "
                    "Read it again and redo the change.",
                )

        _require_writable(file, dir_fd)
        replace_file(dir_fd, path.name, chunks, like=file.fd, prepare=check_unchanged)
        return [twin for twin in twins if _relinked(dir_fd, path, twin)]


def _require_writable(file: OpenFile, dir_fd: int) -> None:
    """Renaming over a file needs no permission on the file, so its own is honoured here."""
    if not file.status.st_mode & 0o222 or not fs.access(file.path.name, os.W_OK, dir_fd=dir_fd):
        raise PermissionError(errno.EACCES, "the file is read-only")


def _relinked(dir_fd: int, path: Writable, twin: Writable) -> bool:
    with suppress(OSError), twin.open_parent() as twin_dir_fd:
        relink(dir_fd, path.name, twin_dir_fd, twin.name)
        return True
    return False


def other_names(file: OpenFile, top: Readable, cancel: Cancel) -> list[SharedPath]:
    found: list[SharedPath] = []
    deadline = time.monotonic() + PAGE_SECONDS
    for batch in everything_under(top, cancel, passable=True):
        for entry in batch.entries:
            if entry.inode() == file.status.st_ino and batch.directory.child(entry.name) != file.path:
                with suppress(OSError):
                    if os.path.samestat(entry.stat(follow_symlinks=False), file.status):
                        found.append(batch.directory.child(entry.name))
        if len(found) == file.status.st_nlink - 1 or time.monotonic() > deadline:
            break
    return found


def contents(top: Readable, cancel: Cancel) -> Iterator[tuple[str, ...]]:
    """The way from `top` to each thing under it. Refuses at a file that holds a key."""
    mode = existing(top).st_mode
    if stat.S_ISREG(mode):
        with _blaming(top), open_file(top):
            return
    count = 0
    for batch in everything_under(top, cancel) if stat.S_ISDIR(mode) else ():
        if (count := count + len(batch.entries)) > TREE_ENTRIES:
            raise Refusal(
                Code.TOO_LARGE, f"{top.shown} holds over {TREE_ENTRIES:,} things. Take a part at a time."
            )
        for entry in batch.entries:
            yield (*batch.relative, entry.name)
            if entry.is_file(follow_symlinks=False):
                file = batch.directory.inside(entry.name)
                with _blaming(file), open_file_at(batch.fd, file, HEAD_BYTES):
                    pass


@contextmanager
def _blaming(path: SharedPath) -> Iterator[None]:
    """Otherwise a failure would be told of the call's last path, which for a copy is its destination."""
    try:
        yield
    except OSError as error:
        raise as_refusal(error, path.shown) from error


def remove(path: Writable) -> None:
    existing(path)
    with path.open_parent() as dir_fd:
        remove_tree(path.name, dir_fd)


def rename(old: Writable, new: Writable) -> None:
    """Never onto something, not even something that appeared a moment ago."""
    with old.open_parent() as old_fd, new.open_parent() as new_fd:
        if try_rename_exclusive(old_fd, old.name, new_fd, new.name):
            return
        if status_of(new):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        fs.rename(old.name, new.name, src_dir_fd=old_fd, dst_dir_fd=new_fd)


def carry(old: Writable, new: Writable, cancel: Cancel) -> None:
    """A move to another drive. Nothing is removed until all of it has arrived."""
    copy_tree(old, new, list(contents(old, cancel)), cancel)
    remove(old)


def copy_tree(
    old: Readable, new: Writable, ways: Sequence[tuple[str, ...]], cancel: Cancel
) -> list[tuple[Writable, int, str]]:
    """All or none. `ways` are its `contents`. Gives each new file with its size and SHA-256."""
    files = [_copy_one(old, new, cancel)]
    try:
        files += (_copy_one(old.inside(*way), new.inside(*way), cancel) for way in ways)
        for way in reversed([(), *ways]):
            if stat.S_ISDIR(mode := existing(old.inside(*way)).st_mode):
                with suppress(PermissionError), new.inside(*way).open_directory() as fd:
                    fs.fchmod(fd, stat.S_IMODE(mode))
    except BaseException:
        with suppress(OSError):
            remove(new)
        raise
    return list(filter(None, files))


def _copy_one(old: Readable, new: Writable, cancel: Cancel) -> tuple[Writable, int, str] | None:
    cancel.check()
    status, digest = existing(old), hashlib.sha256()

    def counted(file: OpenFile) -> Iterator[bytes]:
        for chunk in file.chunks():
            cancel.check()
            digest.update(chunk)
            yield chunk

    with new.open_parent() as new_fd:
        if stat.S_ISDIR(status.st_mode):
            fs.mkdir(new.name, 0o700, dir_fd=new_fd)
            return None
        with old.open_parent() as old_fd:
            if stat.S_ISLNK(status.st_mode):
                fs.symlink(fs.readlink(old.name, dir_fd=old_fd), new.name, dir_fd=new_fd)
                return None
            keep_times = partial(fs.utime, ns=(status.st_atime_ns, status.st_mtime_ns))
            with open_file_at(old_fd, old) as file:
                create_file(new_fd, new.name, counted(file), like=file.fd, prepare=keep_times)
                return new, file.size, digest.hexdigest()


def rename_all(
    moves: Mapping[Writable, Writable], journal: TurnJournal, cancel: Cancel, mover: Mover
) -> None:
    """In an order that works, and back again if one fails."""

    def move(old: Writable, new: Writable) -> None:
        with journal.moving(old, new):
            rename(old, new)

    missing = list(
        dict.fromkeys(path for new in moves.values() for path in missing_directories(new.holder()))
    )
    renames = list(_in_order(moves))
    with (
        planned(mover, renames, missing),
        journal.changing(*missing),
        directories_made(missing),
        ExitStack() as way_back,
    ):
        for old, new in renames:
            cancel.check()
            move(old, new)
            way_back.callback(move, new, old)
        way_back.pop_all()


def _in_order(moves: Mapping[Writable, Writable]) -> Iterator[tuple[Writable, Writable]]:
    """Each goes after the one that frees its new name.

    A circle, such as a swap, takes a spare name. So does a change of letter case alone.
    """
    waiting = dict(moves)
    while waiting:
        chain = [waiting.popitem()]
        while (blocker := chain[-1][1]) in waiting:
            chain.append((blocker, waiting.pop(blocker)))
        first, goal = chain[0]
        if blocker == first or first.seen.casefold() == goal.seen.casefold():
            chain[0] = first.holder().inside(SPARE_PREFIX + secrets.token_hex(4)), goal
            yield first, chain[0][0]
        yield from reversed(chain)
