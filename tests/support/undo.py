"""Runtimes that record changes in each of the two ways, and whole trees to compare."""

import hashlib
import os
import stat
import sys
from pathlib import Path

from obsigen.core.undo.attributes import read_attributes
from tests.support.device import PROGRAM

GIT = "git -c user.name=staff -c user.email=staff@example.com"

# The kernel allows one listener a process. This is what the Runtime meets on some WSL2 kernels.
_ANOTHER_LISTENER = """
from obsigen.core.undo.watcher import kernel
kernel._program = lambda machine: bytes.fromhex("060000000000ff7f")  # allow every call
kernel.install_filter()
kernel._program = kernel.filter_program
"""
_EVERY_MOVE_IS_LARGE = "from obsigen.core.undo import capture; capture.MOVE_COPY_FILES = 0"


def runtime_after(prelude):
    """The real program, in a process that first runs `prelude`."""
    start = f"import sys; sys.path.insert(0, {os.path.dirname(PROGRAM[1])!r})"
    finish = f"import runpy; runpy.run_path({PROGRAM[1]!r}, run_name='__main__')"
    return sys.executable, "-c", "\n".join([start, prelude, finish])


if sys.platform == "linux":
    WAYS = {"watcher": PROGRAM, "snapshot": runtime_after(_ANOTHER_LISTENER)}
else:
    WAYS = {"snapshot": PROGRAM}
LARGE_MOVES = runtime_after(_EVERY_MOVE_IS_LARGE)


def exact_tree(root, *, directory_times=True):
    """Everything that undo promises to bring back, by relative path."""
    found, names_of = {}, {}

    def visit(path):
        status = path.lstat()
        name = str(path.relative_to(root))
        facts = found[name] = {"mode": stat.filemode(status.st_mode), "mtime": status.st_mtime_ns}
        if stat.S_ISLNK(status.st_mode):
            facts["target"] = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            facts["names"] = names_of.setdefault(status.st_ino, [])
            facts["names"].append(name)
            _read(path, status, facts)
        elif stat.S_ISDIR(status.st_mode):
            _read(path, status, facts)
            if not directory_times:
                del facts["mtime"]

    def _read(path, status, facts):
        is_directory = stat.S_ISDIR(status.st_mode)
        is_locked = not os.access(path, os.R_OK | (os.X_OK if is_directory else 0))
        if is_locked:
            path.chmod(0o700)
        descriptor = os.open(path, os.O_RDONLY)
        facts["attributes"] = read_attributes(descriptor)
        os.close(descriptor)
        if is_directory:
            for child in sorted(path.iterdir()):
                visit(child)
        else:
            data = path.read_bytes()
            facts["content"] = data if len(data) < 200 else hashlib.sha256(data).hexdigest()
        if is_locked:
            path.chmod(stat.S_IMODE(status.st_mode))

    visit(Path(root))
    return found


def differences(one, other):
    return {
        name: (one.get(name), other.get(name)) for name in one | other if one.get(name) != other.get(name)
    }


def plant(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def turn(device, *lines, **arguments):
    """Run some commands, which must succeed, as one turn."""
    for line in lines:
        result = device.run(line, **arguments)
        assert result["exit_code"] == 0, result
    return device.call("end_turn")


def store(home):
    return home / ".obsigen/state/undo"


def stored_copies(home):
    return sorted(path for path in store(home).glob("copies/*/*"))


def copy_of(home, content):
    name = hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()
    return store(home) / "copies" / name[:2] / name
