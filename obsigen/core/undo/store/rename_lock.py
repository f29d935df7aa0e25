"""The lock that keeps renames apart from other changes, across all turns and Runtimes of the device.

The watcher records a call by its path, and the kernel carries it out a moment later. A rename in between
would send the call to another file than the one that was copied.
"""

import errno
import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from obsigen.core.system import fs
from obsigen.core.system.storage import open_private
from obsigen.core.undo.store.layout import in_store

# The lock's file holds the thread that was last let through to rename, then a table of other callers.
_THREAD = struct.Struct("I")
_SLOTS = 4095
_TABLE_BYTES = _SLOTS * _THREAD.size
_PATIENCE_S = 120
_PAUSE_S = 0.0002
COMPUTING_TICKS = 3
"""A thread that has computed for this many hundredths of a second has left its system call."""


class RenameLock:
    """Ordinary calls hold it together. A rename or an undo holds it alone. Each thread needs its own."""

    def __init__(self) -> None:
        self._descriptor = open_private(in_store("barrier"))
        self._mode = fs.LOCK_SH
        self._own_mover = 0
        # Written out now, so that noting a call takes no room on a disk that has filled up since.
        if (size := fs.fstat(self._descriptor).st_size) < _THREAD.size + _TABLE_BYTES:
            with suppress(OSError):
                fs.pwrite(self._descriptor, bytes(_THREAD.size + _TABLE_BYTES - size), size)

    def held(self, *, alone: bool) -> Self:
        """For a `with` block, which begins once anyone else's last rename has happened."""
        self._mode = fs.LOCK_EX if alone else fs.LOCK_SH
        return self

    def __enter__(self) -> None:
        deadline = 0.0
        while True:
            try:
                fs.flock(self._descriptor, self._mode | fs.LOCK_NB)
                break
            except BlockingIOError:
                deadline = deadline or time.monotonic() + _PATIENCE_S
                pause(deadline)
        try:
            mover = int.from_bytes(fs.pread(self._descriptor, _THREAD.size, 0), sys.byteorder)
            if mover and mover != self._own_mover:
                _wait_for({mover})
                fs.pwrite(self._descriptor, _THREAD.pack(0), 0)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        fs.flock(self._descriptor, fs.LOCK_UN)

    def note_call(self, thread: int, *, moves: bool) -> None:
        """Note a thread whose call is about to be let through, so that others can wait for it."""
        if moves:
            self._own_mover = thread
        note, at = _THREAD.pack(thread), 0 if moves else (1 + thread % _SLOTS) * _THREAD.size
        try:
            # It is mostly there from the thread's last call, and reading is cheaper than writing.
            if fs.pread(self._descriptor, _THREAD.size, at) != note:
                fs.pwrite(self._descriptor, note, at)
        except OSError:
            pass

    def wait_for_calls(self) -> None:
        """Wait for the calls that were let through. Before a directory moves, with the lock held alone."""
        table = fs.pread(self._descriptor, _TABLE_BYTES, _THREAD.size)
        if threads := set(memoryview(table).cast("I")) - {0}:
            _wait_for(threads)
            fs.pwrite(self._descriptor, bytes(len(table)), _THREAD.size)

    def close(self) -> None:
        os.close(self._descriptor)


@contextmanager
def holding_calls() -> Iterator[None]:
    """No watched command of any turn changes a file until the block ends."""
    with closing(RenameLock()) as lock, lock.held(alone=True):
        lock.wait_for_calls()
        yield


def thread_status(thread: int) -> tuple[bool, int, int]:
    """Whether a thread runs or waits for a disk, and its processor time in its own code and in the kernel."""
    fields = Path(f"/proc/{thread}/task/{thread}/stat").read_bytes().rpartition(b")")[2].split()
    return fields[0] in b"RD", int(fields[11]), int(fields[12])


def pause(deadline: float) -> None:
    """One short sleep of a wait that fails at `deadline`."""
    if time.monotonic() > deadline:
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
    time.sleep(_PAUSE_S)


def _wait_for(threads: set[int]) -> None:
    """Wait until the kernel has resolved each thread's path: the thread is gone, sleeps, or has computed.

    Only the Runtime that started a thread may read which call it is in, so this goes by its state alone.
    """
    deadline = time.monotonic() + _PATIENCE_S
    busy = {thread: ticks for thread in threads if (ticks := _ticks_if_running(thread)) is not None}
    while busy:
        pause(deadline)
        for thread, start in list(busy.items()):
            if (ticks := _ticks_if_running(thread)) is None or ticks >= start + COMPUTING_TICKS:
                del busy[thread]


def _ticks_if_running(thread: int) -> int | None:
    with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        is_running, user_ticks, system_ticks = thread_status(thread)
        return user_ticks + system_ticks if is_running else None
    return None
