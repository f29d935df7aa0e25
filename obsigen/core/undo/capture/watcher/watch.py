"""The thread that answers a command's stopped calls, each once its copy is in the store."""

import errno
import os
import select
import stat
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from obsigen.core.access.paths import locate
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.fence.watch import Listener, Questions, Step
from obsigen.core.undo.capture.recorder import Capture, Recorder
from obsigen.core.undo.capture.watcher import kernel
from obsigen.core.undo.capture.watcher.calls import Effect, Syscall, calls_by_number
from obsigen.core.undo.capture.watcher.held import (
    SettingsRewrite,
    altered_by,
    announcement,
    hold_over,
    settings_rewrite,
)
from obsigen.core.undo.capture.watcher.inspection import (
    Inspector,
    Intent,
    LinkedFiles,
    NewAutorun,
    ReachesOutside,
    is_like_write,
)
from obsigen.core.undo.capture.watcher.kernel import CallListener
from obsigen.core.undo.capture.watcher.view import Target, is_masked
from obsigen.core.undo.store.completion import HEARTBEAT_S
from obsigen.core.undo.store.rename_lock import COMPUTING_TICKS, RenameLock, pause, thread_status

_PATIENCE_S = 30
_CALLS = calls_by_number(kernel.MACHINE)
_QUIET_MS = 4
_SETTLED_AT_ONCE = 32
_MAX_THREADS_NOTED = 256
_MOVED_AWAY = (
    "A write failed because its folder was moved or unmounted while the command ran, so undo could not "
    "follow it. Run the command again once the folder is back."
)
_DENIALS = (Code.CHANGED_OUTSIDE, Code.NO_CONSENT, Code.KEY_UNAVAILABLE)


class _Answered(Exception):
    """The call was only a message to the watcher, so it succeeds without the kernel."""


class CallWatch:
    """Follows one command with the watcher."""

    new_listener: Callable[[], Listener] = CallListener

    def __init__(
        self,
        shares: Sequence[Share],
        lock: threading.RLock,
        open_recorder: Callable[[], Recorder],
        guard: Questions | None,
    ) -> None:
        self.refusal: str | None = None
        """Why a call was failed, to go with the command's result."""
        self._shares = shares
        self._inspector = Inspector(shares)
        self._guard = guard
        self._autorun = NewAutorun(shares)
        self._linked = LinkedFiles(shares)
        self._lock = lock
        self._open_recorder = open_recorder
        self._recorder: Recorder | None = None
        self._last_calls: dict[int, _PassedCall] = {}
        self._last_move: _PassedCall | None = None
        self._listener = -1

    def begin(self, listener: Listener, stop: Callable[[], None]) -> None:
        assert isinstance(listener, CallListener)
        self._listener = listener.descriptor
        listener.serve = partial(self._serve, listener.poller, stop)

    def finish(self) -> None:
        with self._lock:
            if recorder := self._recorder:
                self._recorder = None
                recorder.leave(self)

    def in_flight(self) -> Collection[str]:
        self._last_calls = {thread: call for thread, call in self._last_calls.items() if not call.is_over()}
        return [path for call in self._last_calls.values() for path in call.paths]

    def wait_for_calls(self, *, only_moves: bool) -> None:
        if self._last_move and self._last_calls.get(self._last_move.thread) is self._last_move:
            self._last_move.wait()
        self._last_move = None
        for call in () if only_moves else self._last_calls.values():
            call.wait()

    def _serve(self, poller: "select.poll", stop: Callable[[], None]) -> None:
        try:
            with closing(RenameLock()) as self._rename_lock:
                self._answer_all(poller)
        except BaseException:
            stop()
            raise

    def _answer_all(self, poller: "select.poll") -> None:
        call_waits = [(self._listener, select.POLLIN)]
        patience, next_beat = _QUIET_MS, 0.0
        while True:
            events = poller.poll(patience)
            if events == call_waits:
                self._answer()
                patience = _QUIET_MS
            elif events:
                return
            else:
                self._settle_until(lambda: bool(poller.poll(0)))
                patience = min(patience * 2, int(HEARTBEAT_S * 1000))
            if self._recorder and (now := time.monotonic()) > next_beat:
                next_beat = now + HEARTBEAT_S
                with suppress(OSError):
                    self._recorder.manifest.note_alive()

    def _settle_until(self, interrupted: Callable[[], bool]) -> None:
        """In a quiet moment, note what the command has finished with: a later save is then the user's."""
        if self._recorder:
            with self._lock:
                paths = list(self._recorder.pending)
            while paths and not interrupted():
                with self._lock:
                    self._recorder.settle(paths[-_SETTLED_AT_ONCE:])
                del paths[-_SETTLED_AT_ONCE:]

    def _answer(self) -> None:
        try:
            call_id, thread, *words = kernel.receive(self._listener)
        except (FileNotFoundError, InterruptedError):
            return  # the caller was interrupted or killed
        try:
            if is_like_write(thread, _CALLS[words[0]], words[1:]):
                self._reply(call_id, None)
                return
            while ask := self._pass(call_id, thread, words):
                ask()
        except _Answered:
            self._reply(call_id, 0)
        except OSError as failure:
            if failure.errno == errno.ESTALE:
                self.refusal = _MOVED_AWAY
            elif failure.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                self.refusal = (
                    f"A write failed because its copy for undo could not be made: {failure.strerror}."
                )
            self._reply(call_id, failure.errno or errno.EIO)
        except ReachesOutside as refusal:
            self.refusal = str(refusal)
            self._reply(call_id, errno.EACCES)
        except Problem as problem:
            self.refusal = problem.message
            denied = isinstance(problem, Refusal) and problem.code in _DENIALS
            self._reply(call_id, errno.EACCES if denied else errno.ENOSPC)

    def _reply(self, call_id: int, error: int | None) -> None:
        try:  # noqa: SIM105 (`suppress` would cost each call a microsecond)
            kernel.answer(self._listener, call_id, error)
        except FileNotFoundError:
            pass

    def _pass(self, call_id: int, thread: int, words: Sequence[int]) -> Callable[[], None] | None:
        """Record a call and let it go on, or give the question that must come first."""
        call, arguments = _CALLS[words[0]], words[1:]
        with self._lock, self._rename_lock.held(alone=call.effect is Effect.RENAME):
            self._last_calls.pop(thread, None)
            # Until a rename has happened, it is not known which file a path names.
            for writer in self._recorder.writers if self._recorder else ():
                writer.wait_for_calls(only_moves=True)
            passed, is_done = _PassedCall(thread, words, ()), False
            if intent := self._inspector.intent(thread, call, arguments):
                if self._guard and (announced := announcement(thread, call, arguments)):
                    return partial(self._admit_checkout, self._guard, intent.changed[0], *announced)
                if self._recorder is None:
                    self._recorder = self._open_recorder()
                    self._recorder.writers.add(self)
                    return lambda: None  # start again, to wait for the renames of the turn's other commands
                if rewrite := self._settings_rewrite(thread, intent):
                    intent = Intent((rewrite.source, rewrite.destination))
                for source, _ in intent.moved:
                    passed.moves = source.path, os.lstat(source.path)
                    if not stat.S_ISREG(passed.moves[1].st_mode):
                        self._recorder.wait_for_calls()
                        self._rename_lock.wait_for_calls()
                if ask := self._question(self._recorder, call_id, thread, call, intent, rewrite):
                    return ask
                linked = self._linked.must_part(thread, call, intent)
                passed.paths = self._record(self._recorder, call_id, thread, intent)
                if linked and passed.paths:
                    is_done = self._linked.part(linked, call, arguments)
                if rewrite and passed.paths:
                    is_done = rewrite.carry_out()
                self._rename_lock.note_call(thread, moves=passed.moves is not None)
            if len(self._last_calls) > _MAX_THREADS_NOTED:
                self.in_flight()
            self._last_calls[thread] = passed
            self._last_move = passed if passed.moves else None
            self._reply(call_id, 0 if is_done else None)
        return None

    def _question(
        self,
        recorder: Recorder,
        call_id: int,
        thread: int,
        call: Syscall,
        intent: Intent,
        rewrite: SettingsRewrite | None,
    ) -> Step | None:
        if guard := self._guard:
            for target in intent.targets:
                is_others = target.exists and target.path not in recorder.pending
                if is_others and (ask := guard.before_changing(target.path)):
                    return ask
            if rewrite and (settings := locate(rewrite.destination.seen, self._shares)):
                return guard.autorun.before_rewriting_settings(settings, rewrite.old, rewrite.new)
            for target in altered_by(call, intent):
                if path := self._autorun.autorun_at(target.seen):
                    hold = hold_over(thread, target)
                    if ask := guard.autorun.before_changing(
                        path, hold, partial(self._lift, call_id, thread, hold)
                    ):
                        return ask
            for path in self._autorun.added_by(thread, call, intent):
                if ask := guard.autorun.before_adding(path):
                    return ask
        return None

    def _settings_rewrite(self, thread: int, intent: Intent) -> SettingsRewrite | None:
        rewrite = settings_rewrite(thread, intent) if self._guard and intent.moved else None
        path = rewrite and locate(rewrite.destination.seen, self._shares)
        return rewrite if path and self._guard and self._guard.autorun.may_rewrite_settings(path) else None

    def _lift(self, call_id: int, thread: int, hold: str | None) -> bool:
        from obsigen.core.fence.linux.start import lift_hold

        path = locate(hold, self._shares) if hold else None
        return bool(path and kernel.still_waits(self._listener, call_id) and lift_hold(thread, path))

    def _admit_checkout(
        self, guard: Questions, top: Target, names: list[str], commits: list[str] | None
    ) -> None:
        if path := locate(top.seen, self._shares):
            guard.autorun.admit_checkout(path, names, commits)
        raise _Answered

    def _record(self, recorder: Recorder, call_id: int, thread: int, intent: Intent) -> Collection[str]:
        changed, moved = intent
        # Reads and copies nothing, so it is harmless even if the thread has gone.
        if len(changed) == 1:
            (only,) = changed
            if recorder.try_quick_capture(only.path, only.status, is_absent=not only.exists):
                return (only.path,)

        def is_reached(target: Target) -> bool:
            return not (target.exists and is_masked(thread, target))

        def describe(capture: Capture) -> None:
            for target in filter(is_reached, changed):
                capture.change(target.path)
            for source, destination in moved:
                if is_reached(source) and (destination is None or is_reached(destination)):
                    capture.move(source.path, destination.path if destination else None)
            # If the folder was moved meanwhile, its files were wrongly noted as absent.
            for target in intent.targets:
                self._inspector.view.confirm(thread, target)

        return recorder.capture(describe) if kernel.still_waits(self._listener, call_id) else ()


@dataclass(slots=True)
class _PassedCall:
    """A call that was let through. The kernel does not say when it has happened, so its thread is watched."""

    thread: int
    words: Sequence[int]
    """The call's number and arguments."""
    paths: Collection[str]
    moves: tuple[str, os.stat_result] | None = None
    """The path that it renames, and what was there."""
    _ticks: int | None = None

    def is_over(self, *, or_asleep: bool = False) -> bool:
        """Whether the thread is gone, waits in another call, or has since run code of its own."""
        try:
            is_running, ticks, _ = thread_status(self.thread)
            if self._ticks is None:
                self._ticks = ticks
            if ticks >= self._ticks + COMPUTING_TICKS or (or_asleep and not is_running):
                return True
            doing = Path(f"/proc/{self.thread}/task/{self.thread}/syscall").read_bytes().split()[:7]
        except (FileNotFoundError, ProcessLookupError):
            return True
        except OSError:
            return False
        return doing != [b"running"] and [int(word, 0) for word in doing] != list(self.words)

    def wait(self) -> None:
        """Wait until the kernel has resolved the call's path. If the thread sleeps, it is past that point."""
        deadline = time.monotonic() + _PATIENCE_S
        while not (self._has_moved() or self.is_over(or_asleep=True)):
            pause(deadline)

    def _has_moved(self) -> bool:
        try:
            return self.moves is not None and not os.path.samestat(os.lstat(self.moves[0]), self.moves[1])
        except FileNotFoundError:
            return True
