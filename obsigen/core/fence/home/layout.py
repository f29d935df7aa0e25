"""A command's private home: the mount points and links that it needs, and what a command saved there."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from obsigen.core.access.credentials import home_directory
from obsigen.core.base.visible import some_of
from obsigen.core.system.host import host

_MOST_LOOKED_AT = 500


def make_mount_point(home: str, name: str, *, is_directory: bool) -> None:
    """Whatever else a command has left under that name is moved aside."""
    path = f"{home}/{name}"
    with suppress(FileNotFoundError):
        if stat.S_IFMT(os.lstat(path).st_mode) == (stat.S_IFDIR if is_directory else stat.S_IFREG):
            return
        os.rename(path, f"{path}.{time.time_ns()}")
    with suppress(FileExistsError):
        if is_directory:
            os.mkdir(path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def make_link(directory: str, relative: str, target: str) -> None:
    """Follows no link on the way, and leaves a file that a command has put there."""
    with suppress(OSError), _folder_for(directory, relative) as (here, name):
        with suppress(FileNotFoundError):
            if os.readlink(name, dir_fd=here) == target:
                raise FileExistsError
            os.unlink(name, dir_fd=here)
        os.symlink(target, name, dir_fd=here)


def make_file(directory: str, relative: str, data: bytes) -> None:
    """As `make_link`, for a file that is not there yet."""
    with (
        suppress(OSError),
        _folder_for(directory, relative) as (here, name),
        open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=here), "wb") as file,
    ):
        file.write(data)


@contextmanager
def _folder_for(directory: str, relative: str) -> Iterator[tuple[int, str]]:
    *folders, name = relative.split("/")
    here = os.open(directory, host.PASSAGE)
    try:
        for folder in folders:
            with suppress(FileExistsError):
                os.mkdir(folder, dir_fd=here)
            here, above = os.open(folder, host.PASSAGE, dir_fd=here), here
            os.close(above)
        yield here, name
    finally:
        os.close(here)


def other_account_home() -> str | None:
    """Java and OpenSSH go by the account's home, whatever HOME says."""
    with suppress(KeyError):
        if (account := host.account_home()) and (path := os.path.normpath(account)) != home_directory():
            return path if os.path.isabs(path) else None
    return None


class Strays:
    """Finds the files that a command saved in its private home. Make it before the command starts.

    Tools keep their state under dotted names, so those count only when the command line names them.
    """

    def __init__(self, directory: str, line: str) -> None:
        self._directory = directory
        starts = "|".join(("~", r"\$HOME", r"\$\{HOME\}", re.escape(home_directory())))
        self._named = re.findall(rf"""(?:{starts})"?/(\.[^\s"';&|<>()/.][^\s"';&|<>()]*)""", line)
        self._before = self._files()

    def notes(self) -> list[str]:
        saved = sorted(
            f"~/{name}" for name, version in self._files().items() if self._before.get(name) != version
        )
        if not saved:
            return []
        note = (
            f"Saved in the fence's private home, not the user's: {some_of(saved)}. The user does not see it "
            f"there, and undo does not cover it. Move what they need into a shared folder."
        )
        return [note]

    def _files(self) -> dict[str, object]:
        files: dict[str, object] = {}
        # A link in the home could lead to the user's own files.
        named = [name for name in self._named if os.path.realpath(path := self._path(name)) == path]
        for name in (*islice(self._plain_names(), _MOST_LOOKED_AT), *named):
            with suppress(OSError):
                if stat.S_ISREG((status := os.lstat(self._path(name))).st_mode):
                    files[name] = status.st_ctime_ns, status.st_size
        return files

    def _plain_names(self) -> Iterator[str]:
        """The top first, so that a tool's large tree does not use up the count."""
        folders = [""]
        for folder in folders:
            with suppress(OSError), os.scandir(self._path(folder)) as entries:
                for entry in entries:
                    if folder or not entry.name.startswith("."):
                        yield folder + entry.name
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(f"{folder}{entry.name}/")

    def _path(self, name: str) -> str:
        return f"{self._directory}/{name}"
