"""The private network of one turn: a loopback that its commands share with each other and nobody else."""

import fcntl
import os
import re
import sys
import threading
from contextlib import suppress

from obsigen.core.fence.linux.bubblewrap import bubblewrap, explain_failure, required_program
from obsigen.core.fence.linux.family import FIRST_PROCESS, abandon, prepare_barrier, waiting_process
from obsigen.core.fence.networks import Entrance
from obsigen.core.fence.process import Attempts, Streams
from obsigen.core.system.linux import listening_ports
from obsigen.core.system.programs import SHELL
from obsigen.core.system.spawning import ParentThread

assert sys.platform == "linux"


_OWNING_USER_NAMESPACE = 0xB701
# Not all of `/`: bubblewrap would touch every mount below it, and fail at one that cannot be reached.
_FOR_THE_SHELL = (
    *("/bin", "/usr/bin", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/gnu/store"),
    *("/etc/alternatives", "/etc/ld.so.cache"),
)
_OUTWARD = ("Ip:OutNoRoutes", "Ip6OutNoRoutes", "Udp:NoPorts", "Udp6NoPorts")  # a resolver asks by UDP
_REFUSED = "Tcp:AttemptFails"
_TABLE_BYTES = 1 << 14


class PrivateNetwork:
    """Bubblewrap makes the namespaces and leaves. Two descriptors keep them, so no process has to."""

    def __init__(self, existing: Entrance | None = None) -> None:
        bubblewrap()  # if both programs are missing, this is the one to name
        self.enter = _enter()
        self.descriptors = dict(existing.descriptors) if existing else {}
        if not existing:
            self._make()

    def _make(self) -> None:
        argv = [bubblewrap(), "--unshare-user", "--unshare-net"]
        argv += (word for path in _FOR_THE_SHELL for word in ("--ro-bind-try", path, path))
        streams, parent = Streams(None), ParentThread(())
        try:
            prepare_barrier(streams)
            child = parent.start((*argv, "--", SHELL, "-c", FIRST_PROCESS), {}, streams.theirs)
            streams.hand_over()
            try:
                if pid := waiting_process(streams):
                    for number, name in ((4, "user"), (5, "net")):
                        self.descriptors[number] = os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY)
            finally:
                complaint = abandon(child, streams)
            if not pid:
                raise explain_failure(complaint)
        except BaseException:
            self.close()
            raise
        finally:
            streams.close()
            parent.close()

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.popitem()[1])


class Counters:
    """The kernel's counts for a fence's network. The open files can be read after its processes are gone."""

    def __init__(self, pid: int) -> None:
        self._tables: list[int] = []
        self._lock = threading.Lock()
        for name in ("snmp", "snmp6"):
            with suppress(OSError):  # there may be no IPv6
                self._tables.append(os.open(f"/proc/{pid}/net/{name}", os.O_RDONLY))
        self._at_start = self._read()

    def attempts(self) -> Attempts | None:
        if not (now := self._read()):
            return None
        if now == self._at_start:  # most commands use no network, and their reply would wait for the parsing
            return Attempts(outward=False, refused=False)
        risen = {name for name, _ in _counts_in(now).items() - _counts_in(self._at_start).items()}
        return Attempts(outward=not risen.isdisjoint(_OUTWARD), refused=_REFUSED in risen)

    def close(self) -> None:
        with self._lock:
            while self._tables:
                os.close(self._tables.pop())

    def _read(self) -> bytes:
        with self._lock, suppress(OSError):
            return b"".join(os.pread(table, _TABLE_BYTES, 0) for table in self._tables)
        return b""


def _counts_in(tables: bytes) -> dict[str, str]:
    """IPv4's table has a row of names over each row of counts. IPv6's has a name and a count a row."""
    text = tables.decode()
    counts: dict[str, str] = {}
    for names, values in re.findall(r"(?m)^(\w+: [A-Za-z].*)\n\w+: (.*)", text):
        kind, *rest = names.split()
        counts |= zip((kind + name for name in rest), values.split(), strict=False)
    counts |= re.findall(r"(?m)^(\w+6\w*No\w+)\s+(\d+)", text)
    return counts


def entrance_at(pid: int, port: int) -> Entrance | None:
    with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
        if port in listening_ports(pid).values():
            network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
            return Entrance(_enter(), {4: fcntl.ioctl(network, _OWNING_USER_NAMESPACE), 5: network})
    return None


def _enter() -> tuple[str, ...]:
    namespaces = ("--user=/proc/self/fd/4", "--net=/proc/self/fd/5")
    return required_program("nsenter", "util-linux"), *namespaces, "--preserve-credentials", "--"
