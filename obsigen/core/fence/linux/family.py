"""The processes of one fence. They have a process namespace to themselves, which dies with the first.

That first process holds the fence at a barrier between set-up and command, where it is checked and limited.
"""

import os
import re
import resource
import select
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from obsigen.core.access.share import Limits
from obsigen.core.fence.process import Streams
from obsigen.core.system import libc
from obsigen.core.system.linux import kernel_version, listening_ports
from obsigen.core.system.spawning import Child
from obsigen.core.system.storage import closing_fd

assert sys.platform == "linux"

COMMAND_FD = 8
# The fence's first process. It waits at the barrier for a line from the Runtime; without one, nothing runs.
# The file on COMMAND_FD then gives a directory and a command. At the end it reports the exit code, with a
# plus if anything in the fence is still alive. In that case it stays, since its exit would kill the rest.
FIRST_PROCESS = (
    "exec 4<&- 5<&-; echo >&3 && read -r _ <&3 || exit 125; "
    '(. /proc/self/fd/8 && cd -P "$1" || exit 125; unset OLDPWD; shift; exec "$@" 8<&-) 3>&-; '
    'set -- $?; kill -0 -1 2>&- && set -- $1 +; echo "$@" >&3; [ $# = 1 ] || read -r _ <&3; exit $1'
)
_SET_UP_SECONDS = 120
_CREDENTIALS = struct.Struct("iII")
_PROPORTIONAL = re.compile(rb"^Pss_(?:Anon|Shmem): +(\d+)", re.MULTILINE)
_STATE_FIELD, _GROUP_FIELD, _THREADS_FIELD, _RESIDENT_FIELD = 0, 2, 17, 21
_TICK_FIELDS = slice(11, 15)  # its own time, and that of the children that it has waited for
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_COUNTS_BY_NAMESPACE_SINCE = (5, 14)


def prepare_barrier(streams: Streams) -> None:
    streams.control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)


def waiting_process(streams: Streams) -> int | None:
    """The id, outside the fence, of the process at the barrier. None when set-up failed."""
    streams.control.settimeout(_SET_UP_SECONDS)
    try:
        data, ancillary, _, _ = streams.control.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    except (TimeoutError, ConnectionError):
        return None
    finally:
        streams.control.settimeout(None)
    return _CREDENTIALS.unpack(ancillary[0][2])[0] if data else None


def abandon(child: Child, streams: Streams) -> str:
    """End a fence whose barrier never opened, and give what it had to say."""
    streams.control.close()
    if child.exit_code is None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    os.read(child.ended, 1)
    os.close(child.ended)
    complaint = b""
    if 2 in streams.ours:
        os.set_blocking(streams.ours[2], False)
        with suppress(BlockingIOError):
            complaint = os.read(streams.ours[2], 4096)
    streams.close()
    return complaint.decode(errors="replace")


class NamespaceFamily:
    def __init__(self, first: int, control: socket.socket) -> None:
        self.first = first
        self._control = control
        self._report: list[bytes] = []
        self.has_ended = False
        self._proc = f"/proc/{first}/root/proc"
        self._handle = libc.call("syscall", _PIDFD_OPEN, first, 0)

    def limit(self, limits: Limits) -> None:
        """The kernel holds each process to these; the Runtime watches the sum."""
        caps = {resource.RLIMIT_DATA: limits.command_memory_bytes, resource.RLIMIT_CORE: 0}
        # Older kernels count all of the user's processes against the limit.
        if kernel_version() >= _COUNTS_BY_NAMESPACE_SINCE:
            caps[resource.RLIMIT_NPROC] = limits.command_processes + 1
        for kind, cap in caps.items():
            soft, hard = (cap if old < 0 else min(old, cap) for old in resource.getrlimit(kind))
            resource.prlimit(self.first, kind, (soft, hard))

    def terminate(self) -> None:
        if self._living():
            self.send(signal.SIGTERM, signal.SIGCONT)
        else:
            self.kill()  # its command is only about to start, and would miss the signal

    def send(self, *signals: int) -> None:
        living = self._living()
        # The first process leads a group and takes no signal but SIGKILL. A signal to a group also reaches a
        # child that is being forked, so only those that have left the group are sent one each.
        for number in signals:
            with suppress(ProcessLookupError):
                os.killpg(self.first, number)
        for process in (process for process, fields in living.items() if fields[_GROUP_FIELD] != b"1"):
            with suppress(OSError), closing_fd(os.open(process, os.O_RDONLY | os.O_DIRECTORY)) as handle:
                _send(handle, *signals)

    def kill(self) -> None:
        _send(self._handle, signal.SIGKILL)

    def has_strays(self) -> bool:
        return len(self._read_report()) > 1 and bool(self._living())

    def count(self) -> int:
        return sum(self._fields(_THREADS_FIELD))

    def uses_more_than(self, memory_bytes: int) -> bool:
        if sum(self._fields(_RESIDENT_FIELD)) * resource.getpagesize() <= memory_bytes:
            return False
        # That sum counts a shared page many times. This one is right, but slower to get.
        sizes = (size for text in self._read("smaps_rollup") for size in _PROPORTIONAL.findall(text))
        return sum(map(int, sizes)) * 1024 > memory_bytes

    def processor_seconds(self) -> float:
        texts = []
        with suppress(OSError):  # the fence's own /proc hides its first process
            texts.append(Path(f"/proc/{self.first}/stat").read_bytes())
        texts += self._read("stat")
        ticks = (field for text in texts for field in text.rpartition(b")")[2].split()[_TICK_FIELDS])
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def sockets(self) -> set[int]:
        found = set()
        for process in self._processes():
            with suppress(OSError):
                for fd in os.listdir(f"{process}/fd"):
                    with suppress(OSError):
                        if (target := os.readlink(f"{process}/fd/{fd}")).startswith("socket:["):
                            found.add(int(target[8:-1]))
        return found

    def ports(self) -> list[int]:
        servers = listening_ports(self.first)
        return sorted({servers[inode] for inode in self.sockets() & servers.keys()}) if servers else []

    def end(self) -> int | None:
        words, self.has_ended = self._read_report(), True
        self.kill()
        # When only the barrier's shell was left, the result need not wait for the kernel to unmount it all.
        if len(words) != 1:
            gone = select.poll()
            gone.register(self._handle, select.POLLIN)
            gone.poll()
        os.close(self._handle)
        return int(words[0]) if words else None

    def _read_report(self) -> list[bytes]:
        """The exit code and the plus, once the command has ended."""
        with suppress(OSError):
            self._report = self._report or self._control.recv(16, socket.MSG_DONTWAIT).split()
        return self._report

    def _living(self) -> dict[str, list[bytes]]:
        """The fields of `stat` for each process but the first. A zombie counts while it has other threads."""
        found = {}
        for process in set(self._processes()) - {f"{self._proc}/1"}:
            with suppress(OSError, IndexError):
                fields = Path(process, "stat").read_bytes().rpartition(b")")[2].split()
                if fields[_STATE_FIELD] != b"Z" or int(fields[_THREADS_FIELD]) > 1:
                    found[process] = fields
        return found

    def _processes(self) -> list[str]:
        try:
            return [f"{self._proc}/{name}" for name in os.listdir(self._proc) if name.isdigit()]
        except OSError:
            return []

    def _read(self, name: str) -> Iterator[bytes]:
        for process in self._processes():
            with suppress(OSError):
                yield Path(process, name).read_bytes()

    def _fields(self, index: int) -> Iterator[int]:
        return (int(text.rpartition(b")")[2].split()[index]) for text in self._read("stat") if text)


def _send(handle: int, *signals: int) -> None:
    with suppress(ProcessLookupError):
        for number in signals:
            libc.call("syscall", _PIDFD_SEND_SIGNAL, handle, number, None, 0)
