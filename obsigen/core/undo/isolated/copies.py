"""The disposable copies that isolated turns work in: making, listing and dropping them.

A copy has the share as it is, uncommitted work included. Hidden files are there by name, but empty.
"""

import errno
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from obsigen.core.access.paths import SharedPath, is_within, open_directory
from obsigen.core.access.retention import kept_seconds
from obsigen.core.access.rules import hidden_by
from obsigen.core.access.share import Share, load_settings
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs
from obsigen.core.system.files import discard_tree, read_attributes, write_attributes
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd, expiry_now, locked, own_dirs, state_dir, write_private
from obsigen.core.undo.store.tree import require_drive

# Each is as large as its folder, and a tenant can start turns without end.
MAX_WAITING_TURNS = 20
_DROPPED = ".dropped-"
_ABANDONED_SECONDS = 600  # until then, whoever dropped a copy may still be deleting it
SPARE_BYTES = 256 * 1024**2  # left free for the log, undo and the user's own work
_CHUNK = 8 * 1024**2
_READ = os.O_RDONLY | fs.O_NOFOLLOW | fs.O_NONBLOCK
# The entry was removed, replaced or locked while we looked. It is left out of the copy.
_OUT_OF_REACH = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.ELOOP, errno.ENOTDIR, errno.EINVAL)


def isolate(turn_id: str, share: Share, cancel: Cancel) -> Share:
    """The share, backed by this turn's copy. The copy is made on first use and outlasts restarts."""
    copy = _copies_dir() / turn_id / hashlib.sha256(os.fsencode(share.path)).hexdigest()[:16]
    try:
        if not copy.is_dir():
            _make_copy(share, copy, cancel)
    except OSError as error:
        # An unplugged drive must not stop work in other shares. The resolver reports it when it is used.
        if os.path.isdir(share.path):
            raise Refusal(
                Code.NO_SPACE,
                f'"{share.name}" is isolated, and its copy could not be made ({error.strerror}). '
                "Ask the user to free disk space, or to apply or discard earlier turns.",
            ) from None
    return share.model_copy(update={"backing": copy.as_posix()})


def require_same_drives(shares: Iterable[Share], changed: list[str]) -> None:
    """Refuse if a changed path is no longer on the drive that it was copied from."""
    for share in (share for share in shares if share.backing):
        with suppress(FileNotFoundError):  # an older copy names no drives
            drives = json.loads(Path(f"{share.backing}.drives").read_bytes())["drives"]
            for directory in {os.path.dirname(path) for path in changed if path.startswith(f"{share.path}/")}:
                if tops := [top for top in drives if is_within(directory, top)]:
                    require_drive(directory, drives[max(tops, key=len)])


def copied_ns(backing: str) -> int:
    """When the copy was begun: its lock file is made just before, and never written."""
    return Path(backing).with_suffix(".lock").stat().st_mtime_ns


def waiting_turns() -> list[str]:
    """The ids of the turns that have a copy, newest first."""
    made = {}
    with suppress(FileNotFoundError), fs.scandir(_copies_dir()) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if not entry.name.startswith(_DROPPED):
                    made[entry.name] = entry.stat().st_mtime
    return sorted(made, key=made.__getitem__, reverse=True)


def drop_copies(turn_id: str) -> None:
    """Remove a turn's copies, if it has any. They are gone at once, however long deleting takes."""
    dropped = _copies_dir() / f"{_DROPPED}{os.urandom(8).hex()}"
    try:
        (_copies_dir() / turn_id).rename(dropped)
    except FileNotFoundError:
        return
    discard_tree(dropped)


def prune_isolated() -> None:
    """Drop expired copies, and what an interrupted removal left."""
    with suppress(OSError), fs.scandir(_copies_dir()) as entries:
        for entry in entries:
            age = expiry_now() - entry.stat().st_mtime
            if not entry.name.startswith(_DROPPED):
                if age > kept_seconds():
                    drop_copies(entry.name)
            elif age > _ABANDONED_SECONDS:
                discard_tree(entry.path)


def _copies_dir() -> Path:
    return state_dir() / "isolated"


def _make_copy(share: Share, copy: Path, cancel: Cancel) -> None:
    if not copy.parent.exists() and len(waiting_turns()) >= MAX_WAITING_TURNS:
        raise Refusal(
            Code.NO_SPACE,
            f"{MAX_WAITING_TURNS} isolated turns are waiting for the user. Ask them to run "
            "`obsigen-runtime apply` or `obsigen-runtime discard`.",
        )
    _copies_dir().mkdir(0o700, exist_ok=True)
    with locked(copy.with_suffix(".lock")):
        if copy.is_dir():
            return
        draft = copy.with_suffix(".draft")
        discard_tree(draft)
        try:
            drives = _copy_share(share.model_copy(update={"backing": None}), draft, cancel)
            write_private(copy.with_suffix(".drives"), json.dumps({"version": 1, "drives": drives}).encode())
            draft.rename(copy)
        finally:
            discard_tree(draft)


def _copy_share(share: Share, target: Path, cancel: Cancel) -> dict[str, str]:
    """Copy the share to `target`. Gives the drives that were read, each by its topmost directory."""
    target.mkdir(0o700)
    # A share that lies inside this one has its own hidden files.
    inner = {other.path: other for other in load_settings().shares if other.path != share.path}
    copier = _Copier(inner, {path.as_posix() for path in own_dirs()}, target, cancel)
    pending = [(SharedPath(share, ()), target)]
    made = []
    drives: dict[int, tuple[str, str]] = {}
    while pending:
        source, destination = pending.pop()
        try:
            with open_directory(source.absolute) as fd:
                made.append((destination, info := fs.fstat(fd)))
                if info.st_dev not in drives:
                    drives[info.st_dev] = source.seen, fs.drive_of(source.seen)
                pending += copier.copy_entries(source, fd, destination)
                with closing_fd(fs.open(destination, os.O_RDONLY | fs.O_DIRECTORY)) as copy:
                    write_attributes(copy, tuple(filter(_is_users, read_attributes(fd))))
        except OSError as error:
            if destination == target or error.errno not in _OUT_OF_REACH:
                raise
    # Last, and deepest first: a directory may be read-only, and filling it moves its time.
    for destination, info in reversed(made):
        fs.utime(destination, ns=(info.st_atime_ns, info.st_mtime_ns))
        destination.chmod(stat.S_IMODE(info.st_mode) | (0o700 if destination == target else 0))
    return dict(drives.values())


def _is_users(attribute: tuple[str, str]) -> bool:
    """Not a system attribute: an access list could lock us out of a directory still to be filled."""
    return not attribute[0].startswith("system.")


@dataclass
class _Copier:
    inner_shares: dict[str, Share]
    own_dirs: set[str]
    target: Path
    cancel: Cancel
    unchecked_bytes: int = _CHUNK

    def copy_entries(self, source: SharedPath, fd: int, destination: Path) -> list[tuple[SharedPath, Path]]:
        """Copy one directory's entries, and give the subdirectories that are still to be filled."""
        below = []
        with closing_fd(fs.open(destination, os.O_RDONLY | fs.O_DIRECTORY)) as into:
            for name in fs.listdir(fd):
                self.cancel.check()
                path = source.child(name)
                try:
                    if self._copy_entry(path, fd, into):
                        inner = self.inner_shares.get(path.seen)
                        below.append((SharedPath(inner, ()) if inner else path, destination / name))
                except OSError as error:
                    if error.errno not in _OUT_OF_REACH:
                        raise
        return below

    def _copy_entry(self, path: SharedPath, fd: int, into: int) -> bool:
        """True for a directory still to be filled. Anything hidden becomes an empty stand-in."""
        name = path.name
        info = fs.lstat(name, dir_fd=fd)
        if stat.S_ISDIR(info.st_mode):
            fs.mkdir(name, 0o700, dir_fd=into)
            return not hidden_by(path) and path.seen not in self.own_dirs
        if stat.S_ISLNK(info.st_mode):
            fs.symlink(fs.readlink(name, dir_fd=fd), name, dir_fd=into)
            fs.utime(name, ns=(info.st_atime_ns, info.st_mtime_ns), dir_fd=into, follow_symlinks=False)
        elif stat.S_ISREG(info.st_mode) and hidden_by(path):
            os.close(fs.open(name, os.O_WRONLY | os.O_CREAT, info.st_mode & 0o777, dir_fd=into))
        elif stat.S_ISREG(info.st_mode):
            with closing_fd(fs.open(name, _READ, dir_fd=fd)) as source:
                self._copy_file(source, name, into)
        return False

    def _copy_file(self, source: int, name: str, into: int) -> None:
        info = fs.fstat(source)
        if not stat.S_ISREG(info.st_mode):
            return
        copy, is_cloned = host.clone(source, into, name)
        with closing_fd(copy):
            if not is_cloned:
                self._copy_bytes(source, copy, info.st_size)
            host.copy_attributes(source, copy)
            fs.fchmod(copy, info.st_mode & 0o777)
            fs.utime(copy, ns=(info.st_atime_ns, info.st_mtime_ns))

    def _copy_bytes(self, source: int, copy: int, size: int) -> None:
        offset = 0
        while offset < size and (chunk := fs.pread(source, min(_CHUNK, size - offset), offset)):
            self.cancel.check()
            if chunk.count(0, 0, 64) == 64 and chunk.count(0) == len(chunk):
                offset += len(chunk)  # a sparse file stays sparse
                continue
            self._keep_room(len(chunk))
            offset += fs.pwrite(copy, chunk, offset)
        os.ftruncate(copy, offset)

    def _keep_room(self, size: int) -> None:
        self.unchecked_bytes += max(size, 4096)
        if self.unchecked_bytes >= _CHUNK:
            self.unchecked_bytes = 0
            if shutil.disk_usage(self.target).free < SPARE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
