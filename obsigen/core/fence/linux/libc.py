"""The C library, for the few Linux calls that Python does not wrap."""

import ctypes
import os
from functools import cache


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | bytes | ctypes.Array[ctypes.c_char] | None) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(_library(), name)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
