"""Turning the path that a fenced thread named into the file of a share that it means."""

import errno
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from obsigen.core.access.paths import link_text, route_to
from obsigen.core.access.share import Share
from obsigen.core.undo.capture.watcher.kernel import AT_FDCWD, look_without_links
from obsigen.core.undo.store.tree import parent_of

NAME_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_OWN_PROC = ("/proc/self", "/proc/thread-self")
_DELETED = " (deleted)"


@dataclass(slots=True)
class Target:
    path: str
    """The path on disk: in the share's folder, or in its isolated copy."""
    seen: str
    """The path as the command sees it."""
    exists: bool
    descriptor: str | None = None
    """The link in /proc, if the call goes by a read-only descriptor and so to the file that was opened."""
    status: os.stat_result | None = None
    """What is at `path`, if finding it has shown that."""


class View:
    def __init__(self, shares: Sequence[Share]) -> None:
        inner_first = sorted(shares, key=lambda share: len(share.path), reverse=True)
        self._places = [(share.path + "/", share.path, share.root) for share in inner_first]
        self._last_start = "", ""
        """The link in /proc at which the last relative path began, and that directory's name then."""

    def _stored_at(self, seen: str) -> str | None:
        for prefix, place, root in self._places:
            if seen.startswith(prefix) or seen == place:
                return seen if root == place else root + seen[len(place) :]
        return None

    def _held(self, thread: int, descriptor: int) -> Target | None:
        """The usual case, in few calls: the descriptor holds the very file that is at its path."""
        link = _link_to(thread, descriptor)
        try:
            seen = os.readlink(link)
            path = self._stored_at(seen)
            return Target(path, seen, True, link) if path and _is_at(path, os.stat(link)) else None
        except FileNotFoundError:
            return None

    def of_descriptor(self, thread: int, descriptor: int) -> Target | None:
        if target := self._held(thread, descriptor):
            return target
        seen = _opened(thread, descriptor)
        path = self._stored_at(seen)
        link = _link_to(thread, descriptor)
        if path and seen.endswith(_DELETED):
            return _if_named(path, seen, link)
        return self._confirmed(thread, Target(path, seen, True, link)) if path else None

    def of_path(self, thread: int, directory: int, text: str, *, follows: bool) -> Target | None:
        """None if it lies in no share."""
        if text == "/dev/null":
            return None
        if found := self._plain(thread, directory, text, follows):
            return found
        seen = text if text[0] == "/" else f"{_opened(thread, directory)}/{text}"
        if seen[0] != "/":
            return None
        seen, exists, link = _walk(thread, seen, follows=follows or seen.endswith(("/", "/.")))
        path = self._stored_at(seen)
        if path and link and seen.endswith(_DELETED) and not _is_at(path, os.stat(link)):
            return _if_named(path, seen, link)
        return self._confirmed(thread, Target(path, seen, exists, link)) if path else None

    def _plain(self, thread: int, directory: int, text: str, follows: bool) -> Target | None:
        """The usual case, in few calls: a path in a share with no link or `..`. None in any doubt."""
        if text[0] == "/":
            return self._if_same(text, f"/proc/{thread}/root{text}", follows)
        link = _link_to(thread, directory)
        theirs, (last_link, name) = f"{link}/{text}", self._last_start
        # A program mostly stays in a directory for many calls. The guess is checked like any other name.
        if link == last_link and (target := self._if_same(f"{name}/{text}", theirs, follows)):
            return target
        try:
            name = os.readlink(link)
        except OSError:
            return None
        self._last_start = link, name
        return self._if_same(f"{name}/{text}", theirs, follows)

    def _if_same(self, seen: str, theirs: str, follows: bool) -> Target | None:
        """The target at `seen`, if the call will come to that very entry. `theirs` is its way there."""
        seen = seen.replace("/./", "/")
        path = self._stored_at(seen)
        if path is None or "//" in seen or "/../" in seen or seen.endswith(("/", "/.", "/..")):
            return None
        try:
            status = _status_without_links(path)
            if status and follows and stat.S_ISLNK(status.st_mode):
                return None
            if status and status.st_nlink == 1:  # its only name, so the directory is the same too
                is_same = os.path.samestat(os.lstat(theirs), status)
            else:
                is_same = os.path.samestat(os.stat(parent_of(theirs)), os.stat(parent_of(path)))
        except OSError:
            return None
        return Target(path, seen, status is not None, status=status) if is_same else None

    def _confirmed(self, thread: int, target: Target) -> Target | None:
        return target if self.confirm(thread, target) else None

    def confirm(self, thread: int, target: Target) -> bool:
        """Check that the directory which the thread holds is the one at the target's path.

        Raises if the share was renamed or unmounted. False under a mask, where the call fails by itself.
        """
        path, seen = target.path, target.seen
        if all(seen != place for _, place, _ in self._places):
            path, seen = path.rpartition("/")[0], seen.rpartition("/")[0]
        if _is_at(path, os.stat(f"/proc/{thread}/root{seen}")):
            return True
        if is_read_only(thread, seen):
            return False
        raise _error(errno.ESTALE)


def _if_named(path: str, seen: str, link: str) -> Target | None:
    """A deleted file matters only while it has another name."""
    return Target(path, seen, False, link) if os.stat(link).st_nlink else None


def _is_at(path: str, held: os.stat_result) -> bool:
    try:
        status = _status_without_links(path)
    except OSError:
        return False
    return status is not None and os.path.samestat(held, status)


def _status_without_links(path: str) -> os.stat_result | None:
    """As `lstat`, but a link on the way is an error. None if nothing is there."""
    if (found := look_without_links(path.encode(*NAME_CODEC))) == -errno.ENOENT:
        return None
    if found < 0:
        raise _error(-found)
    try:
        return os.fstat(found)
    finally:
        os.close(found)


def is_open_for_writing(thread: int, descriptor: int) -> bool:
    try:
        return bool(os.lstat(f"/proc/{thread}/fd/{descriptor}").st_mode & stat.S_IWUSR)
    except OSError:
        return False


def is_read_only(thread: int, seen: str) -> bool:
    try:
        return bool(os.statvfs(f"/proc/{thread}/root{seen}").f_flag & os.ST_RDONLY)
    except FileNotFoundError:
        return False


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def is_masked(thread: int, target: Target) -> bool:
    """Whether the fence shows the command something else at this path."""
    try:
        return not os.path.samestat(os.lstat(target.path), os.lstat(f"/proc/{thread}/root{target.seen}"))
    except FileNotFoundError:
        return os.path.lexists(target.path)
    except OSError:
        return False


def _link_to(thread: int, descriptor: int) -> str:
    return f"/proc/{thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"


def _opened(thread: int, descriptor: int) -> str:
    try:
        return _name_of(thread, _link_to(thread, descriptor))
    except FileNotFoundError:
        return "none:"  # no such descriptor, so the call fails by itself


def _name_of(thread: int, link: str) -> str:
    """The path of what a link in /proc holds, checked: a file that has left its mount reads as "/"."""
    name = os.readlink(link)
    if name[0] != "/":
        return name
    held = os.stat(link)
    with suppress(FileNotFoundError, NotADirectoryError):
        if os.path.samestat(held, os.lstat(f"/proc/{thread}/root{name}")):
            return name
    if name.endswith(_DELETED):
        return name
    if os.readlink(link) != name:
        return _name_of(thread, link)  # renamed just now
    raise _error(errno.ESTALE)


def _walk(thread: int, seen: str, *, follows: bool) -> tuple[str, bool, str | None]:
    """Resolve as the kernel will, in the thread's own mounts. Fails where the call would.

    Gives the fields of a `Target`, from `seen` on.
    """
    descriptor = None

    def read_link(step: str) -> str | None:
        nonlocal descriptor
        target, link = _link_target(thread, step), f"/proc/{thread}/root{step}"
        if target and step.startswith("/proc/") and os.path.isfile(link):
            is_writable = "/fd/" in step and os.lstat(link).st_mode & stat.S_IWUSR
            descriptor = None if is_writable else link
        return target

    names = "/".join(name for name in seen.split("/") if name not in ("", "."))
    route = route_to(names, follow=follows, strict=True, read_link=read_link)
    if route.loops:
        raise _error(errno.ELOOP)
    return route.real, route.exists, descriptor


def _link_target(thread: int, seen: str) -> str | None:
    link = f"/proc/{thread}/root{seen}"
    if seen in _OWN_PROC:
        # The fence's /proc has no "self" for a process outside it.
        lines = Path(f"/proc/{thread}/status").read_bytes().split(b"\n")
        process, task = (int(line.split()[-1]) for line in lines if line.startswith((b"NStgid:", b"NSpid:")))
        return f"{process}" if seen == _OWN_PROC[0] else f"{process}/task/{task}"
    target = link_text(link)
    return _name_of(thread, link) if target and seen.startswith("/proc/") else target
