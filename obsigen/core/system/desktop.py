"""Has the desktop open a file, or show it in its folder."""

import os
import shutil
import subprocess
import sys
import threading

from obsigen.core.system.session import desktop_environment, has_screen

# Some openers wait for the application, so one that has not failed by then has worked.
_FAILS_WITHIN_S = 2


class NoDesktop(Exception):
    pass


def open_on_desktop(path: str, *, in_folder: bool, search_path: str) -> bool:
    """False if no application opened it."""
    if not has_screen():
        raise NoDesktop
    if sys.platform == "win32":
        try:
            os.startfile(os.path.normpath(os.path.dirname(path) if in_folder else path))
        except OSError:
            return False
        return True
    if sys.platform == "darwin":
        name, arguments = "open", ["-R", path] if in_folder else [path]
    else:
        name, arguments = "xdg-open", [os.path.dirname(path) if in_folder else path]
    if not (opener := shutil.which(name, path=search_path)):
        raise NoDesktop
    child = subprocess.Popen(
        [opener, *arguments],
        env={**desktop_environment(), "PATH": search_path},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        return not child.wait(_FAILS_WITHIN_S)
    except subprocess.TimeoutExpired:
        threading.Thread(target=child.wait, daemon=True).start()
        return True
