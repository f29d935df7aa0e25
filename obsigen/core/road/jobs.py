"""The jobs that are running, on disk, for `status` to list, and for `open` and `exec` to reach."""

import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from obsigen.core.access.share import Network
from obsigen.core.base.errors import Problem
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system.host import host
from obsigen.core.system.storage import state_dir

if TYPE_CHECKING:  # `status` has no use for the road
    from obsigen.core.access.launch import Launch
    from obsigen.core.access.shell.classes import Command
    from obsigen.core.fence.fence import Fence, TurnFence
    from obsigen.core.road.commands import Running


class Job(Stored):
    job: str
    turn: str
    folder: str
    programs: tuple[str, ...]
    network: Network
    hosts: tuple[str, ...] = ()
    """Its share's."""
    kept: bool
    started: float
    pid: int
    born: float
    """When that process began: an id alone may have passed to another."""


def announce(running: "Running", command: "Command") -> None:
    launch, family = running.launch, running.process.family
    if family and (born := _birth(family.first)):
        job = Job(
            job=running.job,
            turn=running.commands.turn_id,
            folder=launch.share.name,
            programs=tuple(program[:64] for program in command.programs[:6]),
            network=Network.ON if launch.outside_fence else launch.share.network,
            hosts=launch.share.hosts,
            kept=launch.keep,
            started=time.time(),
            pid=family.first,
            born=born,
        )
        with suppress(OSError, Problem):  # the job runs all the same
            running_jobs()
            save(_directory() / f"{job.job}.json", job, durable=False)


def running_jobs() -> list[Job]:
    """Oldest first. The files of those that have ended are removed on the way."""
    jobs = []
    for path in _directory().glob("[!.]*.json"):
        with suppress(OSError, Problem):
            if (job := load(path, Job)) and _birth(job.pid) == job.born:
                jobs.append(job)
            else:
                path.unlink()
    return sorted(jobs, key=lambda job: job.started)


def join_servers(fence: "Fence", turn: "TurnFence", launch: "Launch") -> None:
    """The user's own command runs in the network of a job in its folder whose port it names.

    Failing that it joins a kept server, as any later turn does.
    """
    share = launch.share
    jobs = [
        job
        for job in reversed(running_jobs())
        if job.network is share.network is Network.LOCALHOST
        and (job.folder, set(job.hosts)) == (share.name, set(share.hosts))
    ]
    named = set(map(int, re.findall(r"(?<![\w.])\d{2,5}(?![\w.])", " ".join(launch.argv))))
    servers = [(job, port) for job in jobs for port in host.listening_ports(job.pid).values()]
    for job, port in sorted(servers, key=lambda server: server[1] not in named):
        if (port in named or job.kept) and (entrance := fence.backend.entrance_at(job.pid, port)):
            turn.borrow_network(launch, entrance)
            return


def _birth(pid: int) -> float | None:
    import psutil

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return round(process.create_time() - psutil.boot_time(), 2)  # whatever the clock does
    return None


def _directory() -> Path:
    return state_dir() / "jobs"
