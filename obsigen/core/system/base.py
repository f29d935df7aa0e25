"""The contract that each operating system's module meets. `host.py` picks the module.

mypy holds `linux.py` to it, and `macos.py` with `--platform darwin`. A new system starts here.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple, Protocol


class System(Protocol):
    NAME: str
    """As in `sys.platform`."""
    MACHINE: str
    POLICY_FILE: str
    """Where only an administrator can write."""
    IGNORES_CASE: bool
    HAS_MOUNTS: bool
    """Whether the fence can show one directory in the place of another."""
    HAS_PRIVATE_LOOPBACK: bool
    """Whether a turn's commands get a `localhost` of their own."""
    HAS_ONLINE_ONLY_FILES: bool
    HAS_FENCED_HELPERS: bool
    """Whether `obsigen-python` and a browser can run in the fence."""
    SPAWN_FLAGS: int
    """For `posix_spawn`. They give the child a session of its own."""
    PASSAGE: int
    """Flags that open a directory only to pass through it, never following a link."""
    LONGEST_DIRECTORY_BYTES: int
    """The longest path of a directory that leaves room for a name in it, inside the fence too."""

    # Extended attributes of an open file. These four raise OSError.
    def list_attributes(self, descriptor: int, /) -> list[str]: ...
    def get_attribute(self, descriptor: int, name: str, /) -> bytes: ...
    def set_attribute(self, descriptor: int, name: str, value: bytes, /) -> None: ...
    def remove_attribute(self, descriptor: int, name: str, /) -> None: ...

    def copy_attributes(self, source: int, target: int) -> None:
        """Copies those that it can, and never fails."""

    def open_without_links(self, directory: str) -> int | None:
        """Opens it in one call if its path has no link. After None, a walk name by name finds out why."""

    def open_nameless(self, dir_fd: int, mode: int) -> int | None:
        """A file with no name, which leaves nothing behind if the process is killed. None if unsupported."""

    def clone(self, source: int, dir_fd: int, name: str) -> tuple[int, bool]:
        """A new file, and whether it already shares the source's blocks. If not, it is open for writing."""

    def rename_exclusive(self, old_fd: int, old: str, new_fd: int, new: str) -> None:
        """Renames in one step, and raises FileExistsError rather than replace anything."""

    def allocate(self, descriptor: int, size: int) -> None:
        """Reserves disk space for an empty file."""

    def may_be_open_for_writing(self, descriptor: int) -> bool:
        """False only if no process can be writing to the file."""

    def is_online_only(self, status: os.stat_result) -> bool:
        """Whether the content is in the cloud, so that reading the file downloads it or fails."""

    def inode_and_birth(self, path: str) -> tuple[int, int]:
        """The birth tells a file from an earlier one with its inode. In nanoseconds, or 0 if unknown."""

    def parent_of(self, pid: int) -> int: ...

    def listening_ports(self, process: int | str) -> dict[int, int]:
        """The TCP ports that are known to have a server in that process's network, by socket."""

    def is_listened_on(self, port: int) -> bool:
        """Whether a program outside the fence is known to listen on this TCP port."""

    def directory_events(self) -> "DirectoryEvents | None":
        """None where the system cannot report them. The caller then compares timestamps."""

    def open_events(self) -> "OpenEvents | None": ...


class NameEvent(NamedTuple):
    watch: int
    name: str
    """Empty when the watched directory itself has gone."""
    is_directory: bool
    mode_only: bool


class DirectoryEvents(Protocol):
    """Reports the names that come or go in watched directories."""

    exhausted: bool
    """The user has no watch left, so ours should be given up for other programs."""

    def watch(self, directory_fd: int) -> int | None:
        """The watch's number, or None if events could not be relied on for this directory."""

    def drop(self, watch: int) -> None: ...

    def events(self) -> Iterator[NameEvent | None]:
        """What happened since the last call. None means that something may have gone unreported."""

    def close(self) -> None: ...


class OpenEvents(Protocol):
    """Reports the files that are opened in watched directories."""

    def watch(self, directory: str) -> int: ...

    def events(self) -> Iterator[tuple[int, str]]:
        """The watch and the name of each file that was opened since the last call."""

    def close(self) -> None: ...
