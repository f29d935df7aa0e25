"""The contract that each operating system's module meets. `host.py` picks the module.

mypy holds `linux.py` to it, and `macos.py` and `windows/host.py` with `--platform`. A new system starts here,
and in the four modules that take one of two bodies: `fs`, `doorbell`, `waiting` and `keyboard`.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import Popen
from typing import IO, NamedTuple, Protocol


class System(Protocol):
    NAME: str
    """As in `sys.platform`."""
    MACHINE: str
    POLICY_FILE: str
    """Where only an administrator can write."""
    IGNORES_CASE: bool
    FENCE: str
    """What builds it. Empty where there is none, and every command asks."""
    HAS_MOUNTS: bool
    """Whether the fence can show one directory in the place of another."""
    HAS_PRIVATE_LOOPBACK: bool
    """Whether a turn's commands get a `localhost` of their own."""
    HAS_ONLINE_ONLY_FILES: bool
    HAS_FENCED_HELPERS: bool
    """Whether `obsigen-python` and a browser can run in the fence."""
    HAS_TRUST_STORE: bool
    """Whether certificates are the system's to verify, and not OpenSSL's."""
    DIALOGS: tuple[str, ...]
    """The ways to ask on the desktop, best first."""
    TOOLKIT_PYTHONS: tuple[str, ...]
    """Those whose packages may include GTK or Tk. Never from PATH, which may lead into a share."""
    TRUSTED_DIRECTORIES: tuple[str, ...]
    """Where the system's own programs are."""
    PROGRAM_ENDING: str
    SHELL_NAME: str
    CREATION_FLAGS: int
    """For `subprocess`. They keep a child from opening a console window."""
    PASSAGE: int
    """Flags that open a directory only to pass through it, never following a link."""
    LONGEST_DIRECTORY_BYTES: int
    """The longest path of a directory that leaves room for a name in it, inside the fence too."""

    @property
    def new_job(self) -> "Callable[[int], Job] | None":
        """Takes a cap on memory, or 0. None where the fence, or a session, keeps processes together."""

    def shell_argv(self, line: str) -> tuple[str, ...]: ...

    def account_home(self) -> str | None:
        """Whatever the user's variables say."""

    def why_users_can_change(self, path: Path) -> str | None:
        """None if only an administrator can. Raises OSError."""

    def is_private(self, path: Path) -> bool:
        """Whether other users are kept out."""

    def name_fault(self, name: str, /) -> str | None:
        """Why the system would take this name for another file's, or for none."""

    def stored_name(self, path: str) -> str | None:
        """The last name as it is on disk, or as given if there is no such file. None if it can't tell."""

    def is_held_open(self, path: str) -> bool:
        """Whether another program keeps the file from being replaced, moved or deleted."""

    # Extended attributes of an open file. These four raise OSError.
    def list_attributes(self, descriptor: int, /) -> list[str]: ...
    def get_attribute(self, descriptor: int, name: str, /) -> bytes: ...
    def set_attribute(self, descriptor: int, name: str, value: bytes, /) -> None: ...
    def remove_attribute(self, descriptor: int, name: str, /) -> None: ...

    def copy_attributes(self, source: int, target: int) -> None:
        """Copies those that it can. It fails only if the target would be open to more people."""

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

    def give_back_memory(self) -> None:
        """Returns what has been freed to the system, where the C library would keep it."""

    def parent_of(self, pid: int) -> int: ...

    def listening_ports(self, process: int | str) -> dict[int, int]:
        """The TCP ports that are known to have a server in that process's network, by socket."""

    def is_listened_on(self, port: int) -> bool:
        """Whether a program outside the fence is known to listen on this TCP port."""

    def directory_events(self) -> "DirectoryEvents | None":
        """None where the system cannot report them. The caller then compares timestamps."""

    def open_events(self) -> "OpenEvents | None": ...


Stream = IO[bytes] | int


class Job(Protocol):
    """Holds a program and all that it starts. They end when it is closed, or when the Runtime dies."""

    def start(
        self, argv: Sequence[str], environment: Mapping[str, str], cwd: str, streams: Sequence[Stream]
    ) -> Popen[bytes]:
        """The program waits for `resume`."""

    def start_lowered(
        self, module: str, search_path: Sequence[str], streams: Sequence[Stream]
    ) -> Popen[bytes]:
        """Runs a module of ours that can change none of the user's files. The job closes with the result."""

    def resume(self) -> None: ...

    def members(self) -> list[int]: ...

    def processor_seconds(self) -> float: ...

    def kill(self) -> None: ...

    def close(self) -> None: ...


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
