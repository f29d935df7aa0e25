"""`os.path` on Windows, with its answers in the Runtime's own form: `C:/Users/a`."""

import ntpath
import os

from obsigen.core.system.windows.names import AnyPath, usual_form


def abspath(path: AnyPath) -> str:
    return usual_form(ntpath.abspath(path))


def realpath(path: AnyPath) -> str:
    return usual_form(ntpath.realpath(path))


def relpath(path: str, start: str) -> str:
    return usual_form(ntpath.relpath(path, start))


def normpath(path: str) -> str:
    return usual_form(ntpath.normpath(path))


def join(path: str, *more: str) -> str:
    return usual_form(ntpath.join(path, *more))


def expanduser(path: str) -> str:
    return usual_form(ntpath.expanduser(path))


def getcwd() -> str:
    return realpath(os.getcwd())
