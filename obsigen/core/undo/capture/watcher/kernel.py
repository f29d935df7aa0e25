"""The watcher's side of seccomp: whether it works here, installing the filter, and answering calls."""

import ctypes
import errno
import fcntl
import os
import select
import shutil
import stat
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.watch import Listener
from obsigen.core.system.host import host
from obsigen.core.system.seccomp import AUDIT_ARCHITECTURES
from obsigen.core.undo.capture.watcher.calls import filter_program

MACHINE = host.MACHINE
AT_FDCWD = -100
_SECCOMP = {"x86_64": 317, "aarch64": 277}
_OPENAT2 = ctypes.c_long(437)
_PR_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 1 << 2, 1 << 3, 1 << 5
_RECEIVE, _SEND, _ID_VALID, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40082104
_SYNC_WAKE_UP = _CONTINUE = 1
_RESOLVE_NO_SYMLINKS = 4
_PAGE_BYTES = _PATH_MAX = 4096
_NOTIFICATION = struct.Struct("=QI4xi12x6Q")
_RESPONSE = struct.Struct("=QqiI")
_TWO_RANGES = struct.Struct("=4Q")
_LOOK_ONLY = struct.pack(
    "=3Q", getattr(os, "O_PATH", 0) | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS
)
_LOOK_ONLY_BYTES = ctypes.c_size_t(len(_LOOK_ONLY))
_ZERO, _ONE = ctypes.c_ulong(0), ctypes.c_ulong(1)
_libc = ctypes.CDLL(None, use_errno=True)
_program = cache(filter_program)


class CallListener(Listener):
    """Installs the filter, and runs the thread that answers the stopped calls.

    Until `serve` is set it lets every call through, since only the fence's own set-up makes any.
    """

    def __init__(self) -> None:
        self.descriptor = -1
        self.poller = select.poll()
        """Gives the descriptor while a call waits, and something else once the listener is closed."""
        self.serve: Callable[[], None] | None = None
        self._attached = threading.Event()
        self._closing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._wake_reader, self._wake_writer = -1, -1

    def attach(self) -> None:
        self._wake_reader, self._wake_writer = os.pipe()
        # Started first, or it would inherit the filter and wait for itself.
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._thread.start()
        try:
            self.descriptor = install_filter()
        except OSError as error:
            raise Refusal(
                Code.FENCE_UNAVAILABLE,
                f"The command was not run, because undo could not watch it: {error.strerror}. Try again.",
            ) from error
        finally:
            self._attached.set()

    def close(self) -> None:
        with self._closing:
            if self._thread:
                os.write(self._wake_writer, b"!")
                self._thread.join()
                self._thread = None
                os.close(self._wake_reader)
                os.close(self._wake_writer)

    def _run(self) -> None:
        self._attached.wait()
        if self.descriptor < 0:
            return None
        try:
            self.poller.register(self.descriptor, select.POLLIN)
            self.poller.register(self._wake_reader, select.POLLIN)
            while self.poller.poll() == [(self.descriptor, select.POLLIN)]:
                if self.serve:
                    return self.serve()
                with suppress(FileNotFoundError, InterruptedError):
                    answer(self.descriptor, receive(self.descriptor)[0], None)
        finally:
            # From here on the kernel fails every call that the filter stops.
            os.close(self.descriptor)


class Memory:
    """Reads the memory of other processes. For one thread's use."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE_BYTES)
        self._bytes = memoryview(self._buffer).cast("B")
        self._address = ctypes.addressof(self._buffer)
        self._ranges = ctypes.create_string_buffer(_TWO_RANGES.size)
        self._theirs = ctypes.byref(self._ranges, _TWO_RANGES.size // 2)

    def read(self, thread: int, address: int, size: int) -> bytes:
        _TWO_RANGES.pack_into(self._ranges, 0, self._address, size, address, size)
        count = _libc.process_vm_readv(thread, self._ranges, _ONE, self._theirs, _ONE, _ZERO)
        if count < 0:
            raise _failure()
        return self._bytes[:count].tobytes()

    def read_text(self, thread: int, address: int) -> bytes:
        text = b""
        while len(text) < _PATH_MAX:
            # Never across the end of a page: the next one may not be mapped.
            size = min(_PAGE_BYTES - address % _PAGE_BYTES, 512)
            more, end, _ = self.read(thread, address, size).partition(b"\0")
            text += more
            if end:
                return text
            address += len(more)
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))


@cache
def can_watch() -> bool:
    """Whether this machine lets the watcher work. Where it does not, the snapshot is used."""
    if MACHINE not in AUDIT_ARCHITECTURES or _bubblewrap_is_setuid() or _memory_is_closed():
        return False
    passed = threading.Event()
    # A filter cannot be taken off, so it is tried on a thread that then ends.
    thread = threading.Thread(target=_try_each_part, args=(passed,), name="watcher probe")
    thread.start()
    thread.join()
    return passed.is_set()


def install_filter() -> int:
    """Filter the calling thread and all that it starts, and give the descriptor on which they wait."""
    program = _program(MACHINE)
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    if _libc.prctl(_PR_SET_NO_NEW_PRIVS, _ONE, _ZERO, _ZERO, _ZERO):
        raise _failure()
    # Before Linux 5.19, a signal can interrupt a call whose copy is under way.
    for flags in (_NEW_LISTENER | _SPEC_ALLOW | _WAIT_KILLABLE_RECV, _NEW_LISTENER | _SPEC_ALLOW):
        listener: int = _libc.syscall(ctypes.c_long(_SECCOMP[MACHINE]), _SET_MODE_FILTER, flags, header)
        if listener >= 0:
            with suppress(OSError):  # from Linux 6.6: hand the processor straight over
                fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)
            return listener
    raise _failure()


def receive(listener: int) -> tuple[int, ...]:
    """A waiting call: its id, thread, number and six arguments."""
    # Given `bytes`, `ioctl` first raises and drops an error, which takes longer than the call.
    fcntl.ioctl(listener, _RECEIVE, notification := bytearray(_NOTIFICATION.size))
    return _NOTIFICATION.unpack(notification)


def still_waits(listener: int, call_id: int) -> bool:
    """Whether the call is still stopped. If not, its thread's number may be another process's by now."""
    try:
        fcntl.ioctl(listener, _ID_VALID, call_id.to_bytes(8, "little"))
    except FileNotFoundError:
        return False
    return True


def answer(listener: int, call_id: int, error: int | None) -> None:
    """Let the call go on, or end it with `error`. With 0 it succeeds without the kernel doing it."""
    response = (0, _CONTINUE) if error is None else (-error, 0)
    fcntl.ioctl(listener, _SEND, bytearray(_RESPONSE.pack(call_id, 0, *response)))


def look_without_links(path: bytes) -> int:
    """A descriptor of whatever is at the path, or the negated error: ELOOP if a link is on the way."""
    descriptor: int = _libc.syscall(_OPENAT2, AT_FDCWD, path, _LOOK_ONLY, _LOOK_ONLY_BYTES)
    return descriptor if descriptor >= 0 else -ctypes.get_errno()


def _failure() -> OSError:
    number = ctypes.get_errno()
    return OSError(number, os.strerror(number))


def _try_each_part(passed: threading.Event) -> None:
    with suppress(OSError, AttributeError):
        sample = ctypes.create_string_buffer(b"x")
        Memory().read(os.getpid(), ctypes.addressof(sample), 1)
        # Linux 5.6, which also lets a stopped call go on.
        os.close(look_without_links(b"/"))
        # EBUSY under another listener, as on some WSL2 kernels.
        os.close(install_filter())
        passed.set()


def _bubblewrap_is_setuid() -> bool:
    """A filter switches setuid off."""
    program = shutil.which("bwrap", path="/usr/bin:/bin:/usr/local/bin:/run/wrappers/bin")
    return program is not None and bool(os.stat(program).st_mode & stat.S_ISUID)


def _memory_is_closed() -> bool:
    """From level 2, Yama keeps a process from reading even its own children."""
    with suppress(OSError, ValueError):
        return int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()) >= 2
    return False
