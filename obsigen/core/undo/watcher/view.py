"""Turning the path that a fenced thread named into the file of a share that it means."""

import errno
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from obsigen.core.folders.share import Share
from obsigen.core.undo.watcher.kernel import AT_FDCWD, look_without_links

NAME_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_MAX_LINKS = 40
_OWN_PROC = ("/proc/self", "/proc/thread-self")
_PROC_LINK = re.compile(r"/proc/(?:self|thread-self)/(cwd|root|fd/\d+)")


@dataclass(slots=True)
class Target:
    path: str
    """Where its bytes are."""
    seen: str
    exists: bool


class View:
    def __init__(self, shares: Sequence[Share]) -> None:
        inner_first = sorted(shares, key=lambda share: len(share.path), reverse=True)
        self._places = [(share.path + "/", share.path, share.root) for share in inner_first]

    def _stored_at(self, seen: str) -> str | None:
        for prefix, place, root in self._places:
            if seen.startswith(prefix) or seen == place:
                return seen if root == place else root + seen[len(place) :]
        return None

    def of_descriptor(self, thread: int, descriptor: int) -> Target | None:
        seen = _opened(thread, descriptor)
        path = self._stored_at(seen)
        return Target(path, seen, True) if path else None

    def of_path(self, thread: int, directory: int, text: str, *, follows: bool) -> Target | None:
        """None if it lies in no share."""
        seen = text if text[0] == "/" else f"{_opened(thread, directory)}/{text}"
        if "/./" in seen:
            seen = seen.replace("/./", "/")
        path = self._stored_at(seen)
        if path is None and (seen[:1] != "/" or seen == "/dev/null"):
            return None
        if path and "//" not in seen and "/../" not in seen and not seen.endswith(("/", "/.", "/..")):
            # Most paths hold no link, and one call shows it.
            found = look_without_links(path.encode(*NAME_CODEC))
            if found == -errno.ENOENT:
                return Target(path, seen, False)
            if found >= 0:
                os.close(found)
                if not (follows and os.path.islink(path)):
                    return Target(path, seen, True)
        seen, exists = _walk(thread, seen, follows=follows or seen.endswith(("/", "/.")))
        path = self._stored_at(seen)
        return Target(path, seen, exists) if path else None


def is_masked(thread: int, target: Target) -> bool:
    """Whether the fence shows the command something else at this path."""
    try:
        return not os.path.samestat(os.lstat(target.path), os.lstat(f"/proc/{thread}/root{target.seen}"))
    except FileNotFoundError:
        return os.path.lexists(target.path)
    except OSError:
        return False


def _opened(thread: int, descriptor: int) -> str:
    try:
        return os.readlink(
            f"/proc/{thread}/cwd" if descriptor == AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"
        )
    except FileNotFoundError:
        return "none:"  # no such descriptor, so the call fails by itself


def _walk(thread: int, seen: str, *, follows: bool) -> tuple[str, bool]:
    """Resolve as the kernel will, in the thread's own mounts. Gives "" if the call is bound to fail."""
    waiting = _names(seen)
    reached, links = "", 0
    while waiting:
        name = waiting.pop()
        if name == "..":
            reached = reached.rpartition("/")[0]
            continue
        candidate = f"{reached}/{name}"
        try:
            target = _link_target(thread, candidate)
        except FileNotFoundError:
            return ("" if waiting else candidate), False
        if target is None or not (waiting or follows):
            reached = candidate
        elif (links := links + 1) > _MAX_LINKS:
            return "", False
        else:
            reached = "" if target.startswith("/") else reached
            waiting += _names(target)
    return reached, True


def _names(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _link_target(thread: int, seen: str) -> str | None:
    link = f"/proc/{thread}/root{seen}"
    if seen.startswith(_OWN_PROC):
        # The fence's /proc has no "self" for a process outside it.
        own = _PROC_LINK.fullmatch(seen)
        if own is None:
            return None
        link = f"/proc/{thread}/{own[1]}"
    try:
        return os.readlink(link)
    except OSError as error:
        if error.errno == errno.EINVAL:
            return None
        raise
