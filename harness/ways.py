"""Runtimes that record a command's changes in each of the two ways."""

import os
import sys

from harness.device import PROGRAM

# The kernel allows one listener a process. This is what the Runtime meets on some WSL2 kernels.
_ANOTHER_LISTENER = """
from obsigen.core.undo.capture.watcher import kernel
kernel._program = lambda machine: bytes.fromhex("060000000000ff7f")  # allow every call
kernel.install_filter()
kernel._program = kernel.filter_program
"""
_EVERY_MOVE_IS_LARGE = "from obsigen.core.undo.capture import recorder; recorder.MOVE_COPY_FILES = 0"


def runtime_after(prelude: str) -> tuple[str, ...]:
    """The real program, in a process that first runs `prelude`."""
    start = f"import sys; sys.path.insert(0, {os.path.dirname(PROGRAM[1])!r})"
    finish = f"import runpy; runpy.run_path({PROGRAM[1]!r}, run_name='__main__')"
    return sys.executable, "-c", "\n".join([start, prelude, finish])


WAYS: dict[str, tuple[str, ...]]
if sys.platform == "linux":
    WAYS = {"watcher": PROGRAM, "snapshot": runtime_after(_ANOTHER_LISTENER)}
else:
    WAYS = {"snapshot": PROGRAM}
NO_TOOLKIT = runtime_after("from obsigen.core.system.host import host; host.TOOLKIT_PYTHONS = ()")
"""As on a desktop whose system has no Python, and so neither GTK's bindings nor Tk."""
LARGE_MOVES = runtime_after(_EVERY_MOVE_IS_LARGE)

CASE_FOLDING = """
import os
from obsigen.core.system import fs
from obsigen.core.system.host import host

def stored(path, dir_fd):
    here, found = "." if dir_fd is None else f"/proc/self/fd/{dir_fd}", []
    for name in os.fspath(path).split("/"):
        directory = "/".join(found) + "/" if found[:1] == [""] else "/".join([here, *found])
        names = os.listdir(directory) if name and os.access(directory + "/", os.R_OK) else []
        found.append(next((entry for entry in names if entry.lower() == name.lower()), name))
    return "/".join(found)

def folding(call):
    return lambda path, *rest, **options: call(
        stored(path, options.get("dir_fd")) if isinstance(path, str) else path, *rest, **options
    )

NAMES = ("open", "stat", "lstat", "statvfs", "mkdir", "rmdir", "unlink")
FOLDING = {name: folding(getattr(os, name)) for name in NAMES}
"""
IGNORING_CASE = runtime_after(
    CASE_FOLDING
    + "vars(os).update(FOLDING); vars(fs).update(FOLDING); host.open_without_links = lambda _: None"
)
"""As on a drive that ignores letter case."""
