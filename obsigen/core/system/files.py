"""Careful work on a share's files: replacing one whole, extended attributes, and deleting a tree."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd

SPARE_PREFIX = ".obsigen-saving-"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)

Attributes = tuple[tuple[str, str], ...]
"""Extended attributes: sorted pairs of a name and its value in hex."""

# The system sets these by itself, so undo leaves them alone.
_AUTOMATIC = (
    "security.",
    "com.apple.provenance",
    "com.apple.macl",
    "com.apple.lastuseddate",
)
# These mark a download, so that the system warns before it is opened. Undo never takes one off.
_QUARANTINE = {"com.apple.quarantine", ":Zone.Identifier"}

_DIRECTORY = os.O_RDONLY | fs.O_DIRECTORY | fs.O_NOFOLLOW


def replace_file(
    dir_fd: int,
    name: str,
    chunks: Iterable[bytes],
    *,
    like: int | None = None,
    prepare: Callable[[int], None] | None = None,
) -> None:
    """Make `name` hold `chunks`, replacing any file or link there. Raises OSError.

    `like` is an open file whose mode, owner and extended attributes carry over. `prepare` gets
    the finished file just before it takes the name, and may raise to call the write off.
    """
    with _draft(dir_fd, name, chunks, like, prepare) as spare:
        fs.rename(spare, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)


def create_file(
    dir_fd: int,
    name: str,
    chunks: Iterable[bytes],
    *,
    like: int | None = None,
    prepare: Callable[[int], None] | None = None,
) -> None:
    """As `replace_file`, but raise FileExistsError if the name is taken."""
    with _draft(dir_fd, name, chunks, like, prepare) as spare:
        if try_rename_exclusive(dir_fd, spare, dir_fd, name):
            return
        try:
            fs.link(spare, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            if fs.access(name, os.F_OK, dir_fd=dir_fd, follow_symlinks=False):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name) from None
            fs.rename(spare, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
        else:
            fs.unlink(spare, dir_fd=dir_fd)


def try_rename_exclusive(old_fd: int, old: str, new_fd: int, new: str) -> bool:
    """False where the drive has no rename that refuses to replace."""
    try:
        host.rename_exclusive(old_fd, old, new_fd, new)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise
        return False
    return True


def relink(source_dir_fd: int, source: str, dir_fd: int, name: str) -> None:
    """Make `name` another hard link to `source`, with no moment at which it is missing."""
    spare = free_spare_name(dir_fd, name)
    fs.link(source, spare, src_dir_fd=source_dir_fd, dst_dir_fd=dir_fd, follow_symlinks=False)
    try:
        fs.rename(spare, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    finally:
        # rename() leaves both names alone when they are already one file.
        with suppress(FileNotFoundError):
            fs.unlink(spare, dir_fd=dir_fd)


def free_spare_name(dir_fd: int, name: str) -> str:
    """A temporary name for `name`. It is the same each time, so a write deletes what a killed one left."""
    spare = SPARE_PREFIX + hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    try:
        with closing_fd(fs.open(spare, os.O_RDONLY | fs.O_NOFOLLOW | fs.O_NONBLOCK, dir_fd=dir_fd)) as fd:
            fs.flock(fd, fs.LOCK_SH | fs.LOCK_NB)
            fs.unlink(spare, dir_fd=dir_fd)
    except FileNotFoundError:
        pass
    except OSError:
        return SPARE_PREFIX + os.urandom(8).hex()
    return spare


def set_owner(descriptor: int, uid: int, gid: int) -> None:
    """As far as is allowed: only root can set more than the group."""
    for owner in (uid, -1):
        with suppress(OSError):
            fs.fchown(descriptor, owner, gid)
            return


def set_mode(descriptor: int, mode: int) -> None:
    try:
        fs.fchmod(descriptor, mode)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # FAT and some network drives
            raise


def read_attributes(descriptor: int) -> Attributes:
    try:
        names = host.list_attributes(descriptor)
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.ENOSYS):
            return ()
        raise
    found = []
    for name in names:
        if not name.startswith(_AUTOMATIC):
            with suppress(OSError):  # removed just now
                found.append((name, host.get_attribute(descriptor, name).hex()))
    return tuple(sorted(found))


def write_attributes(descriptor: int, attributes: Attributes) -> None:
    present, wanted = dict(read_attributes(descriptor)), dict(attributes)
    for name in present.keys() - wanted.keys() - _QUARANTINE:
        host.remove_attribute(descriptor, name)
    for name, value in wanted.items() - present.items():
        try:
            host.set_attribute(descriptor, name, bytes.fromhex(value))
        except OSError as error:
            if error.errno != errno.ENOTSUP:  # FAT and some network drives
                raise


def discard_tree(path: str | Path) -> None:
    """For the Runtime's own directories. What cannot go now is pruned later."""
    with suppress(OSError):
        remove_tree(path, unlock=True)


def remove_tree(path: str | Path, dir_fd: int | None = None, *, unlock: bool = False) -> None:
    """Deletes a tree that an agent shaped, of any depth. No link is followed.

    It holds one directory open at a time and climbs back by `..`. `unlock` lifts permissions that forbid it.
    """
    here = _enter(path, dir_fd, unlock)
    if here is None:
        return
    try:
        trail = [(fs.fstat(here), fs.listdir(here))]
        while (names := trail[-1][1]) or len(trail) > 1:
            if not names:
                trail.pop()
                here, below = fs.open("..", _DIRECTORY, dir_fd=here), here
                os.close(below)
                if not os.path.samestat(fs.fstat(here), trail[-1][0]):  # moved meanwhile
                    raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
                fs.rmdir(trail[-1][1].pop(), dir_fd=here)
            elif (inner := _enter(names[-1], here, unlock)) is None:
                names.pop()
            else:
                os.close(here)
                here = inner
                trail.append((fs.fstat(here), fs.listdir(here)))
    finally:
        os.close(here)
    fs.rmdir(path, dir_fd=dir_fd)


@contextmanager
def _draft(
    dir_fd: int,
    name: str,
    chunks: Iterable[bytes],
    like: int | None,
    prepare: Callable[[int], None] | None,
) -> Iterator[str]:
    """Write the content out, and give the spare name under which it waits to be renamed."""
    spare = free_spare_name(dir_fd, name)
    mode = 0o666 if like is None else 0o600
    fd = host.open_nameless(dir_fd, mode)
    named = fd is None
    if fd is None:
        fd = fs.open(spare, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode, dir_fd=dir_fd)
    try:
        with suppress(OSError):
            fs.flock(fd, fs.LOCK_EX | fs.LOCK_NB)
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                rest = rest[os.write(fd, rest) :]
        if like is not None:
            _carry_over(like, fd)
        # A network drive may report that it is full only now.
        fs.sync(fd)
        if prepare is not None:
            prepare(fd)
        if not named:
            fs.link(f"/proc/self/fd/{fd}", spare, dst_dir_fd=dir_fd, follow_symlinks=True)
            named = True
        yield spare
    except BaseException:
        if named:
            with suppress(OSError):
                fs.unlink(spare, dir_fd=dir_fd)
        raise
    finally:
        os.close(fd)


def _carry_over(source: int, target: int) -> None:
    status = fs.fstat(source)
    set_owner(target, status.st_uid, status.st_gid)
    host.copy_attributes(source, target)
    # As with a write in place, new content does not inherit set-user-ID or set-group-ID.
    set_mode(target, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))


def _enter(name: str | Path, holder: int | None, unlock: bool) -> int | None:
    """Open a directory. Anything else is deleted."""
    with suppress(FileNotFoundError):
        mode = fs.lstat(name, dir_fd=holder).st_mode
        if stat.S_ISDIR(mode):
            if unlock and mode & 0o700 != 0o700:
                fs.chmod(name, 0o700, dir_fd=holder, follow_symlinks=False)
            return fs.open(name, _DIRECTORY, dir_fd=holder)
        fs.unlink(name, dir_fd=holder)
    return None
