"""The processes of a command on a system with no fence. A job holds them, and ends them with the Runtime."""

import os
import subprocess
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import psutil

from obsigen.core.access.launch import Launch
from obsigen.core.fence.process import Started
from obsigen.core.fence.session_family import listening_ports, total
from obsigen.core.system.base import Job
from obsigen.core.system.spawning import Child
from obsigen.core.system.waiting import start_sending

_ENDING_SECONDS = 5


def start_in_job(launch: Launch, environment: Mapping[str, str], job: Job) -> Started:
    with ExitStack() as theirs, ExitStack() as on_failure:
        on_failure.callback(job.close)
        pipes = {number: os.pipe() for number in (1, 2)}
        for ours, their_end in pipes.values():
            on_failure.callback(os.close, ours)
            theirs.callback(os.close, their_end)
        stdin = subprocess.DEVNULL if launch.stdin is None else subprocess.PIPE
        environment = {**environment, "TERM": "dumb"}  # or PowerShell colours its errors even in a pipe
        process = job.start(launch.argv, environment, launch.real_cwd, (stdin, pipes[1][1], pipes[2][1]))
        if process.stdin:
            with process.stdin:
                start_sending(process.stdin.fileno(), launch.stdin or b"")
        ended, signal = os.pipe()
        on_failure.pop_all()
    child = Child(process.pid, ended)

    def reap() -> None:
        child.exit_code = process.wait()
        os.close(signal)

    threading.Thread(target=reap, name="command parent", daemon=True).start()
    streams = _Streams({number: ours for number, (ours, _) in pipes.items()}, job)
    return Started(child, streams, JobFamily(process.pid, job), over=ended, release=job.close)


class _Streams:
    def __init__(self, ours: dict[int, int], job: Job) -> None:
        self.ours, self.open_barrier = ours, job.resume

    def close(self) -> None:
        while self.ours:
            os.close(self.ours.popitem()[1])


class JobFamily:
    def __init__(self, first: int, job: Job) -> None:
        self.first, self._job = first, job
        self.kill, self.processor_seconds = job.kill, job.processor_seconds

    def terminate(self) -> None:
        """There is no signal that would let them clear up first."""
        self.kill()

    def send(self, *signals: int) -> None:
        """Only the user's own `exec` sends any, and that needs the fence."""

    def has_strays(self) -> bool:
        return bool(self._job.members())

    def count(self) -> int:
        return int(total(self._members(), psutil.Process.num_threads))

    def uses_more_than(self, memory_bytes: int) -> bool:
        return total(self._members(), lambda member: member.memory_info().rss) > memory_bytes

    def ports(self) -> list[int]:
        return listening_ports(self._members())

    def end(self) -> None:
        self.kill()
        deadline = time.monotonic() + _ENDING_SECONDS
        while self._job.members() and time.monotonic() < deadline:  # until then they hold their files
            time.sleep(0.005)

    def _members(self) -> set[psutil.Process]:
        members = set()
        for pid in self._job.members():
            with suppress(psutil.Error):
                members.add(psutil.Process(pid))
        return members
