"""The thread that answers a command's stopped calls, each once its copy is in the store."""

import errno
import os
import select
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from obsigen.core.errors import Code, Problem, Refusal
from obsigen.core.folders.share import Share
from obsigen.core.undo.capture import Capture
from obsigen.core.undo.recorder import Recorder
from obsigen.core.undo.recovery import HEARTBEAT_S
from obsigen.core.undo.watcher import kernel
from obsigen.core.undo.watcher.calls import calls_by_number, unlinks
from obsigen.core.undo.watcher.inspection import Inspector, Intent
from obsigen.core.undo.watcher.shipped_secrets import delete_shipped_secret
from obsigen.core.undo.watcher.view import Target, is_masked

_CALLS = calls_by_number(kernel.MACHINE)
_QUIET_MS = 4
_SETTLED_AT_ONCE = 32
_MAX_THREADS_NOTED = 256


class CallWatch:
    def __init__(
        self, shares: Sequence[Share], lock: threading.RLock, open_recorder: Callable[[], Recorder]
    ) -> None:
        self.refusal: str | None = None
        """Why a call was failed for want of a copy, to go with the command's result."""
        self._shares = shares
        self._inspector = Inspector(shares)
        self._lock = lock
        self._open_recorder = open_recorder
        self._recorder: Recorder | None = None
        self._last_calls: dict[int, tuple[int, Collection[str]]] = {}
        self._listener = -1
        self._muted = False
        self._attached = threading.Event()
        self._finishing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._stop: Callable[[], None] = lambda: None
        self._wake_reader, self._wake_writer = -1, -1

    def attach(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._wake_reader, self._wake_writer = os.pipe()
        # Started first, or it would inherit the filter and wait for itself.
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._thread.start()
        try:
            self._listener = kernel.install_filter()
        except OSError as error:
            raise Refusal(
                Code.FENCE_UNAVAILABLE,
                f"The command was not run, because undo could not watch it: {error.strerror}. Try again.",
            ) from error
        finally:
            self._attached.set()

    def mute(self, muted: bool) -> None:
        """While the fence sets itself up and no code of the command has run, let every call through."""
        self._muted = muted

    def finish(self) -> None:
        with self._finishing:
            if self._thread is None:
                return
            os.write(self._wake_writer, b"!")
            self._thread.join()
            self._thread = None
            os.close(self._wake_reader)
            os.close(self._wake_writer)
            if self._recorder:
                with self._lock:
                    self._recorder.leave(self)

    def in_flight(self) -> Collection[str]:
        for thread, (number, _) in list(self._last_calls.items()):
            if _has_moved_on(thread, number):
                del self._last_calls[thread]
        return [path for _, paths in self._last_calls.values() for path in paths]

    def _run(self) -> None:
        self._attached.wait()
        if self._listener < 0:
            return
        try:
            self._serve()
        except BaseException:
            self._stop()
            raise
        finally:
            # From here on the kernel fails every call that the filter stops.
            os.close(self._listener)

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        poller.register(self._wake_reader, select.POLLIN)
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
                paths = list(self._recorder.ledger.pending)
            while paths and not interrupted():
                with self._lock:
                    self._recorder.settle(paths[-_SETTLED_AT_ONCE:])
                del paths[-_SETTLED_AT_ONCE:]

    def _answer(self) -> None:
        try:
            call_id, thread, number, *arguments = kernel.receive(self._listener)
        except (FileNotFoundError, InterruptedError):
            return  # the caller was interrupted or killed
        error, call = None, _CALLS[number]
        try:
            if not self._muted and (intent := self._inspector.intent(thread, call, arguments)):
                with self._lock:
                    paths = self._record(call_id, thread, intent)
                    self._last_calls[thread] = number, paths
                    if (
                        not paths
                        and unlinks(call, arguments)
                        and self._delete_masked(call_id, thread, intent)
                    ):
                        error = 0
                    if len(self._last_calls) > _MAX_THREADS_NOTED:
                        self.in_flight()
        except OSError as failure:
            error = failure.errno or errno.EIO
            if error in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                self.refusal = (
                    f"A write failed because its copy for undo could not be made: {failure.strerror}."
                )
        except Problem as problem:
            error, self.refusal = errno.ENOSPC, problem.message
        try:  # noqa: SIM105 (`suppress` would cost each call a microsecond)
            kernel.answer(self._listener, call_id, error)
        except FileNotFoundError:
            pass

    def _delete_masked(self, call_id: int, thread: int, target: Target | Intent) -> bool:
        if not (isinstance(target, Target) and (recorder := self._recorder)):
            return False

        def keep_copy() -> bool:
            if still_waits := kernel.still_waits(self._listener, call_id):
                recorder.capture(lambda capture: capture.change(target.path))
            return still_waits

        return delete_shipped_secret(thread, target.seen, self._shares, keep_copy)

    def _record(self, call_id: int, thread: int, intent: Target | Intent) -> Collection[str]:
        if self._recorder is None:
            self._recorder = self._open_recorder()
            self._recorder.writers.add(self)
        if isinstance(intent, Target):
            # Reads and copies nothing, so it is harmless even if the thread has gone.
            if self._recorder.covers(intent.path, is_absent=not intent.exists):
                return (intent.path,)
            intent = Intent((intent,))
        changed, moved = intent

        def is_reached(target: Target) -> bool:
            return not (target.exists and is_masked(thread, target))

        def describe(capture: Capture) -> None:
            for target in filter(is_reached, changed):
                capture.change(target.path)
            for source, destination in moved:
                if is_reached(source) and (destination is None or is_reached(destination)):
                    capture.move(source.path, destination.path if destination else None)

        return self._recorder.capture(describe) if kernel.still_waits(self._listener, call_id) else ()


def _has_moved_on(thread: int, number: int) -> bool:
    """Whether a thread has surely finished its last call: it is gone, or waits in another."""
    try:
        doing = Path(f"/proc/{thread}/syscall").read_bytes().split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return True
    except OSError:
        return False
    return doing not in (b"running", b"%d" % number)
