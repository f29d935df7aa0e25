"""The rules for what the user picks in an editor, to attach or to look at. It may lie outside the shares."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from obsigen.core.access.causes import KeptFromAgent
from obsigen.core.access.credentials import bytes_hold_token, key_file_kind
from obsigen.core.access.eligibility import check_shareable
from obsigen.core.access.paths import SharedPath, locate
from obsigen.core.access.policy import allowed_shares, load_policy
from obsigen.core.access.rules import hidden_by
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.road.call import Call
from obsigen.core.road.device import Asker, Device
from obsigen.core.road.request import Request
from obsigen.core.road.road import serve_user
from obsigen.core.road.turns import Turns
from obsigen.core.system import fs

Read = Callable[[Call], bytes]


@contextmanager
def reading_turn(paths: Sequence[str], label: str, asker: Asker) -> Iterator[Callable[[Read], bytes]]:
    """Gives a function that runs one read as a step, and raises Problem if it is refused."""
    turns, peer = Turns(_ReadingDevice(paths, asker)), object()

    def step(read: Read) -> bytes:
        try:
            return serve_user(
                turns, Request("read_file", {}, peer, label=label, plan=True), read, writes=False
            )
        except KeptFromAgent as refusal:
            raise Problem(refusal.fact) from None
        except Refusal as refusal:
            raise Problem(refusal.message) from None

    try:
        yield step
    finally:
        for turn in turns.all():
            turns.let_go(turn)
        turns.device.fence.close()


def check_name(path: str) -> None:
    """The rules that go by a name, for an answer as soon as a file is picked."""
    if not fs.isabs(path) or "\0" in path:
        raise Problem("That is not a file on this computer, so it can't be attached. Save it first.")
    real = fs.realpath(path)
    shares = allowed_shares(load_policy())
    try:
        placed = locate(real, shares) or SharedPath(_folder_of(real), (os.path.basename(real),))
    except Problem as problem:
        raise Problem(f"{os.path.basename(real)} can't be attached from where it is. {problem}") from None
    if rule := hidden_by(placed):
        raise Problem(f"{os.path.basename(path)} can't be attached: {rule.reason}.")


def check_pasted(image: bytes) -> None:
    if bytes_hold_token(image):
        raise Refusal(Code.SECRET, "It holds a token.")


def check_buffer(text: str) -> None:
    """No selection is taken from a key file."""
    if kind := key_file_kind(text.encode(errors="replace")):
        raise Refusal(Code.SECRET, f"Its file holds {kind}.")


class _ReadingDevice(Device):
    """The user chose these files, so the folder of each is readable for this one turn."""

    def __init__(self, paths: Sequence[str], asker: Asker) -> None:
        self._paths = paths
        super().__init__("editor", asker)

    def refresh(self) -> None:
        super().refresh()
        for path in self._paths:
            if not locate(path, self.shares):
                self.shares += (_folder_of(path),)


def _folder_of(path: str) -> Share:
    """For a file outside the shares. Raises Problem unless the user could share its folder."""
    check_shareable(folder := os.path.dirname(path))
    share = load_policy().cap(Share(name=os.path.basename(folder), path=folder, read_only=True))
    if share is None:
        raise Problem("Your administrator does not allow its folder.")
    return share
