"""The unpacked copy on Windows.

A virus scanner that reads new files keeps their folder from being renamed, so the copy is made in place, and
an empty file, written last, says that it is whole. Each Runtime keeps that file open. Windows then refuses
to delete it, by which a newer build knows to leave the copy alone.
"""

import ctypes
import msvcrt
import os
import sys

import obsigen_windows_rights as rights
from obsigen_build import LONGEST_NAME

assert sys.platform == "win32"

_WHOLE = ".whole"
_LOCAL_APP_DATA = 28
_EXCLUSIVELY = 2
# Longer paths work only where an administrator has turned them on.
_MAX_PATH = 259


def usual_cache() -> str:
    """As platformdirs finds it, which asks Windows and not the variable LOCALAPPDATA."""
    folder = ctypes.create_unicode_buffer(_MAX_PATH + 1)
    if ctypes.WinDLL("shell32").SHGetFolderPathW(None, _LOCAL_APP_DATA, None, 0, folder):
        sys.exit("Windows names no AppData folder for this user. Set OBSIGEN_HOME to a folder of yours.")
    return os.path.join(os.environ.get("WIN_PD_OVERRIDE_LOCAL_APPDATA") or folder.value, "obsigen", "Cache")


def hold(archive: str, python: str, unpacked: str) -> int:
    """Unpacks if need be. No other build removes the copy while the descriptor is open."""
    try:
        return _open_mark(unpacked)
    except OSError:  # not only FileNotFoundError: a file that is being deleted gives PermissionError
        return _unpack(archive, python, unpacked)


def is_private(held: int, unpacked: str) -> bool:
    return rights.only_user_can_change(unpacked)


def search_path(unpacked: str) -> list[str]:
    # The Store's Python moves new folders in AppData elsewhere, and a DLL loads only by its real path.
    real = os.path.realpath(unpacked)
    return [real, os.path.dirname(os.__file__), os.path.join(sys.base_exec_prefix, "DLLs")]


def _open_mark(unpacked: str, flags: int = 0) -> int:
    return os.open(os.path.join(unpacked, _WHOLE), os.O_RDONLY | flags)


def _unpack(archive: str, python: str, target: str) -> int:
    from obsigen_unpack import builds_for, fill

    builds = os.path.dirname(target)
    _make_missing(builds)
    _check_length(os.path.join(os.path.realpath(builds), os.path.basename(target)))
    lock = os.open(os.path.join(builds, "lock"), os.O_RDWR | os.O_CREAT)
    try:
        _wait_for(lock)
        if os.path.exists(os.path.join(target, _WHOLE)):  # another start has done it meanwhile
            return _open_mark(target)
        for build in builds_for(python, builds):
            _remove_unless_held(build)
        rights.make_private_folder(target)
        fill(target, archive, python)
        return _open_mark(target, os.O_CREAT | os.O_EXCL)
    finally:
        os.close(lock)


def _make_missing(folder: str) -> None:
    parent = os.path.dirname(folder)
    if parent != folder and not os.path.isdir(parent):
        _make_missing(parent)
    try:
        rights.make_private_folder(folder)
    except FileExistsError:
        return


def _check_length(target: str) -> None:
    excess = len(target) + 1 + LONGEST_NAME - _MAX_PATH
    if excess > 0:
        sys.exit(
            f"Can't unpack into {target}: that path is {excess} characters too long for Windows. "
            "Set OBSIGEN_HOME to a folder with a shorter path."
        )


def _wait_for(lock: int) -> None:
    """msvcrt's own waiting gives up after ten seconds, and unpacking can take longer."""
    kernel, handle = ctypes.WinDLL("kernel32", use_last_error=True), msvcrt.get_osfhandle(lock)
    from_the_start = ctypes.create_string_buffer(32)  # an OVERLAPPED of zeros
    if not kernel.LockFileEx(ctypes.c_void_p(handle), _EXCLUSIVELY, 0, 1, 0, from_the_start):
        raise ctypes.WinError(ctypes.get_last_error())


def _remove_unless_held(build: str) -> None:
    import shutil

    try:
        os.unlink(os.path.join(build, _WHOLE))
    except FileNotFoundError:
        pass  # its unpacking or removal was broken off
    except PermissionError:
        return
    shutil.rmtree(build, ignore_errors=True)
