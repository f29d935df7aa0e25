"""Runs inside the fence, as its first process. It keeps libraries loaded, and forks a child for each job.

It never sees a file. A child that a hostile file has taken over can't reach a later job: it can neither
signal nor trace this process, all that it started is killed, and if it has left a mark, the fence ends.
"""

import ctypes
import gc
import importlib
import os
import resource
import signal
import socket
from contextlib import suppress

_SET_DUMPABLE = 4
_LIMITS = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]


def main() -> None:
    """Each request is a socket for the job, with a module's name and the words for its `warm_up`."""
    if os.getpid() != 1 or ctypes.CDLL(None).prctl(_SET_DUMPABLE, 0, 0, 0, 0):
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # with no handler, a first process gets no signal
    requests, surroundings = socket.socket(fileno=os.dup(0)), _surroundings()
    while _surroundings() == surroundings and (request := socket.recv_fds(requests, 4096, 1))[1]:
        (name, *kind), job = request[0].decode().split(), request[1][0]
        (module := importlib.import_module(name)).warm_up(*kind)
        gc.freeze()  # or each child would copy every page that holds an object
        if not (child := os.fork()):
            try:
                requests.close()
                os.dup2(job, 0)
                os.dup2(job, 1)
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                os.close(job)
                os.write(1, b"+")  # the job is taken
                module.main()
            finally:
                os._exit(1)
        os.close(job)
        os.waitpid(child, 0)
        _end_all_others()


def _end_all_others() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()


def _surroundings() -> object:
    """All that a child can change, and that a later one would inherit."""
    limits = [resource.getrlimit(limit) for limit in _LIMITS]
    scheduling = os.nice(0), vars(os)["sched_getaffinity"](0), vars(os)["sched_getscheduler"](0)
    return os.listdir("/tmp"), os.stat("/tmp").st_ctime_ns, limits, scheduling


if __name__ == "__main__":
    main()
