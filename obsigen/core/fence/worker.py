"""Starts a module of ours for untrusted bytes, in a fence with no share and nowhere to write."""

import glob
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import fence_profiles
import obsigen
from obsigen.core.access.paths import is_within
from obsigen.core.access.scenery import system_scenery
from obsigen.core.fence.fence import new_backend
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import cache_dir

# The fence dies with the thread that started it, and this thread lasts as long as the Runtime.
_parent = ThreadPoolExecutor(1, "parser parent")


def start_worker(
    module: str,
    stdin: IO[bytes] | int,
    stderr: int,
    memory_bytes: int,
    *,
    network: bool = False,
    is_first: bool = False,
) -> subprocess.Popen[bytes]:
    """Only the proxy gets a `network`. With `is_first`, on Linux, it is the fence's process 1."""
    search_path = _search_path()
    packages = [os.path.dirname(package.__file__ or "") for package in (obsigen, fence_profiles)]
    python_path = [*map(os.path.dirname, packages), *search_path]
    if host.new_job:  # there is no fence, so it only has low rights
        return host.new_job(memory_bytes).start_lowered(module, python_path, (stdin, subprocess.PIPE, stderr))
    scenery, interpreter = system_scenery(), fs.realpath(sys.executable)
    for path in (interpreter, f"{sys.base_prefix}/lib", *search_path, *packages):
        scenery.show(fs.abspath(path), "it is part of the Runtime")
    shown = [path for path in scenery.reasons if not scenery.shows(os.path.dirname(path))]
    python = (interpreter, "-S", "-P", "-B", "-m", module)
    environment = {
        "PATH": f"/usr/local/bin:{os.defpath}",
        "PYTHONPATH": os.pathsep.join(python_path),
        "PYTHONUTF8": "1",
    }
    fence, held = new_backend().worker_command(shown, scenery.links, memory_bytes, network=network)
    argv = [fence[0], *["--as-pid-1"] * is_first, *fence[1:], *python]
    try:
        return _parent.submit(
            lambda: subprocess.Popen(
                argv,
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd="/",
                env=environment,
                pass_fds=held,
                start_new_session=True,
            )
        ).result()
    finally:
        for fd in held:
            os.close(fd)


def _search_path() -> list[str]:
    """The libraries on sys.path. It can also hold the current directory, which may be a share."""
    libraries = [fs.normpath(place) for place in (sys.prefix, sys.base_prefix, str(cache_dir()))]
    return [
        path
        for path in sys.path
        if fs.isabs(path)
        and (
            any(is_within(fs.normpath(path), library) for library in libraries)
            or glob.glob("*.dist-info", root_dir=path)
        )
    ]
