"""The processes of a command that has no namespace: on macOS, and outside the fence.

They are known by their session, by their descent, and by a mark in their environment.
"""

import os
import secrets
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import psutil

from obsigen.core.access.launch import Launch
from obsigen.core.fence.process import Started, Streams
from obsigen.core.system.programs import SHELL
from obsigen.core.system.spawning import ParentThread

_MARK = "OBSIGEN_COMMAND"
# The shell waits at the barrier, then leaves a sentry process that reads our private socket. If the Runtime
# dies, the socket closes and the sentry kills the process group.
_STARTER = (
    "read -r _ <&3 || exit 125; "
    "( trap '' TERM; (read -r _ <&3; kill -s KILL 0) <&- >&- 2>&- & echo $! >&3 ); "
    'cd -- "$1" || exit 125; shift; exec "$@" 3>&-'
)
_ROUNDS_OF_KILLING = 200


def start_in_session(
    launch: Launch, argv: Sequence[str], environment: Mapping[str, str], parent: ParentThread
) -> Started:
    mark, streams = secrets.token_hex(8), Streams(launch)
    try:
        starter = (SHELL, "-c", _STARTER, "command", launch.real_cwd, *argv)
        child = parent.start(starter, {**environment, _MARK: mark}, streams.theirs)
    except BaseException:
        streams.close()
        raise
    streams.hand_over()
    return Started(child, streams, SessionFamily(child.pid, mark, streams.control), over=child.ended)


class SessionFamily:
    def __init__(self, leader: int, mark: str, control: socket.socket) -> None:
        self.first, self._mark, self._control = leader, mark, control
        self._known: set[psutil.Process] = set()
        self._strangers: set[psutil.Process] = set()
        self._sentry: int | None = None

    def terminate(self) -> None:
        self.send(signal.SIGTERM, signal.SIGCONT)

    def send(self, *signals: int) -> None:
        members = self._members()
        for number in signals:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.first, number)
            for member in members:
                with suppress(psutil.Error, OSError):
                    if os.getpgid(member.pid) != self.first:
                        member.send_signal(number)

    def has_strays(self) -> bool:
        with suppress(OSError, ValueError):
            self._sentry = self._sentry or int(self._control.recv(32, socket.MSG_DONTWAIT))
        return any(member.pid != self._sentry for member in self._members())

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.first, signal.SIGKILL)

    def count(self) -> int:
        return int(total(self._members(), psutil.Process.num_threads)) - 1  # less the sentry

    def uses_more_than(self, memory_bytes: int) -> bool:
        return total(self._known, lambda member: member.memory_info().rss) > memory_bytes

    def processor_seconds(self) -> float:
        return total(self._known, lambda member: sum(member.cpu_times()[:4]))  # with its ended children's

    def ports(self) -> list[int]:
        return listening_ports(self._known)

    def end(self) -> None:
        members = self._members()
        for _ in range(_ROUNDS_OF_KILLING):
            for member in members:
                with suppress(psutil.Error):
                    member.kill()
            if not (members := self._members()):
                break
            time.sleep(0.005)

    def _members(self) -> set[psutil.Process]:
        members = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                candidate = psutil.Process(pid)
                if candidate in self._strangers:
                    continue
                if candidate not in self._known and not self._belongs(candidate):
                    self._strangers.add(candidate)
                elif candidate.status() != psutil.STATUS_ZOMBIE:
                    members.add(candidate)
        self._known = members
        return members

    def _belongs(self, candidate: psutil.Process) -> bool:
        if os.getsid(candidate.pid) == self.first or any(m.pid == candidate.ppid() for m in self._known):
            return True
        return candidate.environ().get(_MARK) == self._mark


def total(members: set[psutil.Process], measure: Callable[[psutil.Process], float]) -> float:
    amount = 0.0
    for member in members:
        with suppress(psutil.Error, OSError):
            amount += measure(member)
    return amount


def listening_ports(members: set[psutil.Process]) -> list[int]:
    found: set[int] = set()
    for member in members:
        with suppress(psutil.Error, OSError):
            sockets = member.net_connections("tcp")
            found.update(
                each.laddr[1] for each in sockets if each.laddr and each.status == psutil.CONN_LISTEN
            )
    return sorted(found)
