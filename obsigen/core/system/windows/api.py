"""Windows' own libraries, for the calls that Python lacks. A failure is an OSError with POSIX's `errno`."""

import ctypes
import errno
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

assert sys.platform == "win32"

Buffer = ctypes.Array[ctypes.c_char]
Argument = int | str | bytes | ctypes.Array[Any] | None

_SHARING_VIOLATION = 32
_UNSUPPORTED = (1, 50, 87, 120)  # how a drive or an older Windows refuses a kind of call
# For these, Windows' usual translation loses the cause.
_ERRNO_BY_STATUS = {
    0xC0000033: errno.ENAMETOOLONG,  # OBJECT_NAME_INVALID
    0xC0000056: errno.ENOENT,  # DELETE_PENDING
    0xC00000BA: errno.EISDIR,  # FILE_IS_A_DIRECTORY
    0xC0000103: errno.ENOTDIR,  # NOT_A_DIRECTORY
}
_FOLDERS = {
    "profile": "5E6C858F-0E22-4760-9AFE-EA3317B67173",
    "local": "F1B32785-6FBA-4FCF-9D55-7B8E7F157091",
    "low": "A520A1A4-1780-4FF6-BD18-167343C5AF16",
    "programs": "905E63B6-C1BF-494E-B29C-65B732D3D21A",
    "windows": "F38BF404-1D43-42F2-9305-67DE0B28FC23",
}
_PEB_FLAGS, _LONG_PATHS = 3, 0x80


def attempt(function: str, *arguments: Argument) -> int:
    """`function` is such as "kernel32.CloseHandle". Gives its result, unchecked."""
    return int(_function(function)(*_widened(arguments)))


def pointer_from(function: str, *arguments: Argument) -> int:
    """As `attempt`, for a result that needs all 64 bits. A kernel handle never does."""
    (found := _function(function)).restype = ctypes.c_int64
    return int(found(*_widened(arguments)))


def call(function: str, *arguments: Argument) -> int:
    """For a function that gives 0 when it fails."""
    if not (result := attempt(function, *arguments)):
        raise error_for(ctypes.get_last_error())
    return result


def call_kernel(name: str, *arguments: Argument) -> None:
    """For a function of `ntdll`, which gives a status."""
    if (status := attempt(f"ntdll.{name}", *arguments)) < 0:
        error = error_for(attempt("ntdll.RtlNtStatusToDosError", status))
        number = _ERRNO_BY_STATUS.get(status & 0xFFFFFFFF)
        raise OSError(number, error.strerror) if number else error


def error_for(code: int) -> OSError:
    if code == _SHARING_VIOLATION:
        return PermissionError(errno.ETXTBSY, "another program has it open, so close it first")
    error = ctypes.WinError(code)
    number = errno.ENOTSUP if code in _UNSUPPORTED else error.errno
    return OSError(number, (error.strerror or "").rstrip("."))


def buffer(content: int | bytes) -> Buffer:
    return ctypes.create_string_buffer(content)


def number_in(answer: Buffer) -> int:
    return int.from_bytes(answer.raw[:8], "little")


def wide(text: str) -> bytes:
    return text.encode("utf-16-le", "surrogatepass")


def from_wide(data: bytes) -> str:
    return data.decode("utf-16-le", "surrogatepass")


def taken_text(pointer: Buffer, free: str = "kernel32.LocalFree") -> str:
    """A text that Windows has allocated for us."""
    text = ctypes.wstring_at(number_in(pointer))
    attempt(free, number_in(pointer))
    return text


@contextmanager
def closing_handle(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        attempt("kernel32.CloseHandle", handle)


@cache
def known_folder(name: str) -> str:
    """From Windows itself, since the variables for these are the user's to set."""
    do_not_verify, found = 0x4000, buffer(8)
    if attempt(
        "shell32.SHGetKnownFolderPath", uuid.UUID(_FOLDERS[name]).bytes_le, do_not_verify, None, found
    ):
        raise FileNotFoundError(errno.ENOENT, f"Windows names no {name} folder")
    return taken_text(found, "ole32.CoTaskMemFree").replace("\\", "/")


def allow_long_paths() -> None:
    """Lifts the limit of 260 characters for this process, as only an administrator can for the computer.

    The flag is not documented. Every program written in Go sets it in this way.
    """
    ctypes.c_uint8.from_address(pointer_from("ntdll.RtlGetCurrentPeb") + _PEB_FLAGS).value |= _LONG_PATHS


def _widened(arguments: tuple[Argument, ...]) -> Iterator[object]:
    return (ctypes.c_int64(value) if isinstance(value, int) else value for value in arguments)


@cache
def _function(name: str) -> Any:
    library, _, function = name.partition(".")
    only_system32 = 0x800
    return ctypes.WinDLL(library, use_last_error=True, winmode=only_system32)[function]
