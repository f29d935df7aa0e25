"""Stopped calls that meet a held autorun file: finding the hold, git's announcement, and git's settings."""

import os
import stat
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from obsigen.core.access.git_settings import is_settings_file
from obsigen.core.system.storage import closing_fd
from obsigen.core.undo.capture.watcher.calls import Effect, Syscall
from obsigen.core.undo.capture.watcher.inspection import Intent
from obsigen.core.undo.capture.watcher.kernel import Memory, look_without_links
from obsigen.core.undo.capture.watcher.view import Target, is_read_only
from obsigen.core.undo.store.tree import parent_of

_ANNOUNCEMENT = b"obsigen.consent"  # `CONSENT_OPTION` of the git front, which the core may not import
_MAX_SETTINGS_BYTES = 1 << 20
_MAX_ATTRIBUTE_BYTES = 1 << 16
_CHUNK_BYTES = 4096


def altered_by(call: Syscall, intent: Intent) -> Sequence[Target]:
    """A hard link's source is left as it is."""
    return intent.targets[-1:] if call.effect is Effect.LINK else intent.targets


def hold_over(thread: int, target: Target) -> str | None:
    """Where the read-only mount that covers the target begins, as the command sees it."""
    hold = target.seen
    while (above := os.path.dirname(hold)) != hold and is_read_only(thread, above):
        hold = above
    is_mounted = hold != target.seen or (not os.path.islink(target.path) and is_read_only(thread, hold))
    return hold if is_mounted else None


def announcement(
    thread: int, call: Syscall, arguments: Sequence[int]
) -> tuple[list[str], list[str] | None] | None:
    """The files that the git front is about to have changed, and the commits that it moves to, if it does.

    The front sets them as an attribute of the work tree, under a name that no file system accepts.
    """
    if call.name != "setxattr" or (memory := Memory()).read_text(thread, arguments[1]) != _ANNOUNCEMENT:
        return None
    address, size = arguments[2], min(arguments[3], _MAX_ATTRIBUTE_BYTES)
    chunks = (
        memory.read(thread, address + at, min(_CHUNK_BYTES, size - at)) for at in range(0, size, _CHUNK_BYTES)
    )
    commits, *names = os.fsdecode(b"".join(chunks)).split("\0")
    return names, commits.split() or None


class SettingsRewrite(NamedTuple):
    """git changes its settings by renaming a new file over them, which would end the hold in every fence.

    So the watcher does it instead, in place. It writes the very bytes that were judged.
    """

    source: Target
    destination: Target
    old: bytes
    new: bytes

    def carry_out(self) -> bool:
        """False if the settings have changed meanwhile. The call then fails on the hold."""
        with _looked_at(self.destination.path) as place:
            if not _is_plain(os.fstat(place)):
                return False
            with open(f"/proc/self/fd/{place}", "r+b") as file:
                if file.read() != self.old:
                    return False
                file.seek(0)
                # Padded, so that a git which reads meanwhile finds no end of the old text after the new.
                file.write(self.new.ljust(len(self.old), b"\n"))
                file.truncate(len(self.new))
        with _looked_at(parent_of(self.source.path)) as folder:
            os.unlink(os.path.basename(self.source.path), dir_fd=folder)
        return True


def settings_rewrite(thread: int, intent: Intent) -> SettingsRewrite | None:
    """None unless the call renames an ordinary file of the command's over held settings."""
    (source, destination), *exchanged = intent.moved
    if exchanged or not (destination and destination.exists and is_settings_file(destination.seen)):
        return None
    if hold_over(thread, destination) != destination.seen or hold_over(thread, source):
        return None
    old, new = _content(thread, destination), _content(thread, source)
    return None if old is None or new is None else SettingsRewrite(source, destination, old, new)


def _content(thread: int, target: Target) -> bytes | None:
    """Only of a file that the command sees too: never what lies under a mask."""
    with _looked_at(target.path) as place:
        status, seen = os.fstat(place), os.lstat(f"/proc/{thread}/root{target.seen}")
        if not (_is_plain(status) and os.path.samestat(status, seen)):
            return None
        with open(f"/proc/self/fd/{place}", "rb") as file:
            return file.read(_MAX_SETTINGS_BYTES)


def _is_plain(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_size <= _MAX_SETTINGS_BYTES


def _looked_at(path: str) -> AbstractContextManager[int]:
    if (place := look_without_links(os.fsencode(path))) < 0:
        raise OSError(-place, os.strerror(-place))
    return closing_fd(place)
