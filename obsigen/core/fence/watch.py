"""What the fence needs of whoever follows a command's changes. The undo journal implements it."""

from collections.abc import Callable, Sequence
from typing import Protocol

from obsigen.core.access.paths import SharedPath
from obsigen.core.system.spawning import ParentThread

Step = Callable[[], None]
"""What must come before a system call goes on, such as a question. It raises if the call must fail."""


class AutorunQuestions(Protocol):
    def before_adding(self, path: SharedPath) -> Step | None: ...

    def before_changing(
        self, path: SharedPath, hold: str | None, lift: Callable[[], bool]
    ) -> Step | None: ...

    def may_rewrite_settings(self, path: SharedPath) -> bool: ...

    def before_rewriting_settings(self, path: SharedPath, old: bytes, new: bytes) -> Step | None: ...

    def admit_checkout(
        self, top: SharedPath, names: Sequence[str], commits: Sequence[str] | None
    ) -> None: ...


class Questions(Protocol):
    """Consulted while a system call waits."""

    @property
    def autorun(self) -> AutorunQuestions: ...

    def before_changing(self, absolute: str) -> Step | None: ...


class Listener:
    """The part of a watch that must be in place before the fence starts. This base class does nothing."""

    def attach(self) -> None:
        """Called on the thread that starts the fence. It lives as long as the fence, and changes no file."""

    def close(self) -> None:
        """After the last process is gone."""


class WatchedParent(ParentThread):
    def __init__(self, listener: Listener, confinements: Sequence[Callable[[], None]] = ()) -> None:
        super().__init__([listener.attach, *confinements])
        self.listener = listener

    def close(self) -> None:
        super().close()
        self.listener.close()


class Watch(Protocol):
    @property
    def new_listener(self) -> Callable[[], Listener]:
        """The same for all watches of one kind, since a fence may start before its command is known."""

    def begin(self, listener: Listener, stop: Callable[[], None]) -> None:
        """Called while the fence waits at its barrier. `stop` kills the command."""

    def finish(self) -> None:
        """Called once the listener is closed, or when no process could start."""
