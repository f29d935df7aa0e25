"""Keeps fences waiting for the commands that are likely to come. Each serves one command, or none."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace

from obsigen.core.access.launch import Launch
from obsigen.core.base.errors import Problem
from obsigen.core.fence.plan import Waiting
from obsigen.core.fence.watch import Listener, WatchedParent
from obsigen.core.state.control import is_paused, undo_lock
from obsigen.core.system.storage import is_locked

MOST_WAITING = 4
WAITING_SECONDS = 60.0
"""It is dropped after this, since its mounts keep the user from ejecting a share's drive."""
_REPLY_SECONDS = 0.002
_HURRY_SECONDS = 0.02
"""When commands follow each other this closely, the next fence is set up while one still runs."""

Ready = tuple[Waiting, WatchedParent]


@dataclass(frozen=True, slots=True)
class Shape:
    """All of a command that its fence depends on. Each field of `Launch` counts unless `of` clears it."""

    turn: object
    network: object
    launch: Launch
    new_listener: Callable[[], Listener]

    @classmethod
    def of(
        cls, turn: object, network: object, launch: Launch, new_listener: Callable[[], Listener]
    ) -> "Shape | None":
        if launch.attached or launch.terminal or launch.stdin is not None:
            return None  # a fence's streams are set when it starts
        cleared = replace(
            launch,
            argv=(),
            cwd=launch.share.path,
            timeout_s=None,
            output_bytes=None,
            background=False,
            keep=False,
        )
        return cls(turn, network, cleared, new_listener)


@dataclass(eq=False)
class _Slot:
    due: threading.Event = field(default_factory=threading.Event)
    ready: Future[Ready | None] = field(default_factory=Future)
    released: threading.Event = field(default_factory=threading.Event)
    is_taken: bool = False

    def release(self) -> None:
        self.ready.cancel()
        self.released.set()
        self.due.set()


class Ahead:
    """The only holder of waiting fences. If it gives none, a command sets up its own."""

    def __init__(self) -> None:
        self._slots: dict[Shape, _Slot] = {}
        self._last_end = 0.0
        self._lock = threading.Lock()

    def expect(self, shape: Shape, set_up: Callable[[], Ready | None], *, at_once: bool) -> None:
        """Unless `at_once`, the set-up waits for `ended`, so that it guards what the command has made."""
        at_once = at_once or time.monotonic() - self._last_end < _HURRY_SECONDS
        with self._lock:
            if shape in self._slots:
                return
            slot = self._slots[shape] = _Slot()
            if len(self._slots) > MOST_WAITING:
                self._slots.pop(next(iter(self._slots))).release()
        threading.Thread(
            target=self._keep, args=(shape, slot, set_up, at_once), name="fence ahead", daemon=True
        ).start()

    def ended(self, shape: Shape) -> None:
        self._last_end = time.monotonic()
        if slot := self._slots.get(shape):
            slot.due.set()

    def take(self, shape: Shape, fits: Callable[[Waiting], bool]) -> Ready | None:
        with self._lock:
            slot = self._slots.pop(shape, None)
        if slot is None:
            return None
        try:
            ready = None if slot.ready.cancel() else slot.ready.result()
            slot.is_taken = ready is not None and fits(ready[0])
            return ready if slot.is_taken else None
        finally:
            slot.release()

    def drop(self, turn: object = None) -> list[Shape]:
        """Ends the waiting fences of one turn, or of all, and gives their shapes."""
        with self._lock:
            shapes = [shape for shape in self._slots if turn is None or shape.turn is turn]
            for shape in shapes:
                self._slots.pop(shape).release()
        return shapes

    def _keep(self, shape: Shape, slot: _Slot, set_up: Callable[[], Ready | None], at_once: bool) -> None:
        if not at_once:
            slot.due.wait()
            slot.released.wait(_REPLY_SECONDS)  # the command's reply goes first
        if not slot.ready.set_running_or_notify_cancel():
            return
        ready = None
        try:
            # The command that needs what failed here will meet the failure again, and report it.
            with suppress(Problem, OSError):
                # Bubblewrap would make again, to mount on it, a path that an undo is taking away.
                ready = None if is_paused() or is_locked(undo_lock()) else set_up()
        finally:
            slot.ready.set_result(ready)
        if not slot.released.wait(WAITING_SECONDS):
            with self._lock:
                if self._slots.get(shape) is slot:
                    self._slots.pop(shape).release()
            slot.released.wait()
        if ready and not slot.is_taken:
            ready[0].drop()
            ready[1].close()
