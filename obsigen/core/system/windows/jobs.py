"""A job object holds a program and all that it starts. Windows ends them when the Runtime's handle closes.

As a program, this lowers its own rights and then runs the module that it is given.
"""

import _winapi
import ctypes
import errno
import os
import runpy
import shutil
import struct
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence

from obsigen.core.system.base import Stream
from obsigen.core.system.windows import api, security

assert sys.platform == "win32"

_ACCOUNTING, _PROCESSES, _LIMITS = 1, 3, 9
_MEMORY, _NO_CRASH_DIALOG, _END_WITH_HANDLE = 0x200, 0x400, 0x2000
_EXTENDED_LIMITS = struct.Struct("<16xI44x48x8xQ16x")
_SUSPENDED = 0x4
_KILLED = 137
_LONGEST_LINE = 32766
_MOST_LISTED = 8192


class Job:
    def __init__(self, memory_bytes: int) -> None:
        self._handle = api.call("kernel32.CreateJobObjectW", None, None)
        self._close = weakref.finalize(self, _winapi.CloseHandle, self._handle)
        flags = _NO_CRASH_DIALOG | _END_WITH_HANDLE | (_MEMORY if memory_bytes else 0)
        limits = _EXTENDED_LIMITS.pack(flags, memory_bytes)
        api.call("kernel32.SetInformationJobObject", self._handle, _LIMITS, limits, len(limits))

    def start(
        self, argv: Sequence[str], environment: Mapping[str, str], cwd: str, streams: Sequence[Stream]
    ) -> subprocess.Popen[bytes]:
        if len(api.wide(subprocess.list2cmdline(argv))) > 2 * _LONGEST_LINE:
            raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=os.path.normpath(cwd),
            env=environment,
            creationflags=_SUSPENDED | subprocess.CREATE_NO_WINDOW,
        )
        self._first = int(process._handle)  # type: ignore[attr-defined]
        try:
            api.call("kernel32.AssignProcessToJobObject", self._handle, self._first)
        except OSError:
            process.kill()
            raise
        return process

    def resume(self) -> None:
        api.call_kernel("NtResumeProcess", self._first)

    def kill(self) -> None:
        api.call("kernel32.TerminateJobObject", self._handle, _KILLED)

    def members(self) -> list[int]:
        listing = api.buffer(8 + 8 * _MOST_LISTED)
        api.attempt(
            "kernel32.QueryInformationJobObject", self._handle, _PROCESSES, listing, len(listing), None
        )
        (count,) = struct.unpack_from("<4xI", listing)
        return [pid for pid in struct.unpack_from(f"<{count}Q", listing, 8) if not _is_console(pid)]

    def processor_seconds(self) -> float:
        api.call(
            "kernel32.QueryInformationJobObject", self._handle, _ACCOUNTING, facts := api.buffer(48), 48, None
        )
        return float(sum(struct.unpack_from("<qq", facts)) / 10**7)

    def start_lowered(
        self, module: str, search_path: Sequence[str], streams: Sequence[Stream]
    ) -> subprocess.Popen[bytes]:
        windows, programs, low = map(api.known_folder, ("windows", "programs", "low"))
        os.makedirs(low, exist_ok=True)
        temporary = tempfile.mkdtemp(
            prefix="obsigen-", dir=low
        )  # at low integrity, nothing else can be written
        tools = (f"{programs}/LibreOffice/program", f"{programs}/Tesseract-OCR", f"{windows}/System32")
        environment = {
            "PATH": os.pathsep.join(map(os.path.normpath, tools)),
            "PYTHONPATH": os.pathsep.join(search_path),
            "PYTHONUTF8": "1",
            "SYSTEMROOT": os.path.normpath(windows),
            **dict.fromkeys(("TEMP", "TMP"), os.path.normpath(temporary)),
        }
        process = self.start(
            (python(), "-S", "-P", "-B", "-m", __name__, module), environment, windows, streams
        )
        weakref.finalize(process, self._clear_up, temporary)
        self.resume()
        return process

    def close(self) -> None:
        self._close()

    def _clear_up(self, temporary: str) -> None:
        self.close()
        shutil.rmtree(temporary, ignore_errors=True)


def _is_console(pid: int) -> bool:
    """Windows starts one for each command, and ends it a moment after."""
    path, size, limited_query = (
        ctypes.create_unicode_buffer(1024),
        api.buffer(struct.pack("<I", 1024)),
        0x1000,
    )
    with api.closing_handle(api.attempt("kernel32.OpenProcess", limited_query, False, pid)) as process:
        api.attempt("kernel32.QueryFullProcessImageNameW", process, 0, path, size)
    return os.path.normcase(path.value) == os.path.normcase(
        f"{api.known_folder('windows')}/System32/conhost.exe"
    )


def python() -> str:
    """A virtual environment's `python.exe` only starts this one."""
    return str(getattr(sys, "_base_executable", sys.executable))


if __name__ == "__main__":
    security.lower_own_rights()  # before anything of the user's is read
    api.allow_long_paths()
    runpy.run_module(sys.argv.pop(), run_name="__main__", alter_sys=True)
