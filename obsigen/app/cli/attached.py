"""What `exec` and `agent` share: the folder to run in, the user's own call, and a terminal."""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from obsigen.app.cli.arguments import find_share
from obsigen.app.cli.relay import Relay, terminal_like_ours
from obsigen.app.service.service import Service
from obsigen.core.access.launch import ApprovedLaunch
from obsigen.core.access.paths import is_within, locate
from obsigen.core.access.share import Share
from obsigen.core.access.shell.classes import Command
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.fence.process import Outcome, Process
from obsigen.core.road.call import Call
from obsigen.core.road.contract import Source
from obsigen.core.road.jobs import announce
from obsigen.core.road.launches import admit_folder
from obsigen.core.road.request import Request
from obsigen.core.road.road import serve_user
from obsigen.core.road.start import start
from obsigen.core.system.host import host
from obsigen.dialogs.asker import Dialogs
from obsigen.dialogs.console import warn

INTERRUPTED = 130
_BRIEF_SECONDS = 0.1
_STOPPED = Refusal(Code.SKIPPED, "Stopped.")


Work = Callable[[Call, Share, str], Outcome]
"""Given the share as the turn has it, and the directory to start in."""


def chosen_folder(name: str | None, shares: tuple[Share, ...]) -> Share:
    if name is not None:
        return find_share(name, shares)
    if here := locate(_here(), shares):
        return here.share
    if len(shares) == 1:
        return shares[0]
    if not shares:
        raise Problem(
            "No folder is shared, so there is nowhere to run. Use `obsigen-runtime share PATH` first."
        )
    names = ", ".join(f'"{share.name}"' for share in shares)
    raise Problem(f"Say where to run it: go into a shared folder, or give --folder with one of {names}.")


def run_attached(
    source: Source, label: str, folder: Share, work: Work, confined_to: tuple[str, ...] | None = None
) -> int:
    def in_turn(call: Call) -> int:
        share = admit_folder(call, folder)
        outcome = work(call, share, _here() if is_within(_here(), share.path) else share.path)
        for note in outcome.notes:
            warn(note)
        if share.isolated and call.journal.changes():
            warn("The changes are in an isolated copy. Use `obsigen-runtime apply` or `discard`.")
        return 1 if outcome.exit_code is None else outcome.exit_code

    request = Request("run_command", {}, peer=object(), label=label, folders=confined_to)
    with Service(source=source) as service:
        threading.Thread(target=_stop_with, args=(service, request), daemon=True).start()
        try:
            status = serve_user(service.turns, request, in_turn, writes=True)
        except Refusal as refusal:
            if not service.stopped.is_set():
                raise Problem(refusal.message) from None
    return INTERRUPTED if service.stopped.is_set() else status


def run_in_terminal(call: Call, command: Command, launch: ApprovedLaunch) -> Outcome:
    """With a terminal of its own in place of the user's, where there is one."""
    with ExitStack() as stack:
        relay = None
        if terminal := terminal_like_ours() if host.HAS_FENCED_HELPERS else None:
            stack.callback(terminal.close)
            relay = Relay(terminal)
            stack.callback(
                lambda: relay.reset_screen() if call.cancel.reason and relay.had_keyboard else None
            )
            stack.enter_context(relay)
            if isinstance(dialogs := call.turn.device.asker, Dialogs):
                dialogs.leave_terminal(relay.tell)
                relay.on_ctrl_c = dialogs.withdraw  # a call that waits for consent takes no signal
        # Ctrl-Z comes to us where the command does not have the keyboard, as after a pipe.
        usual, pressed_early = signal.getsignal(signal.SIGTSTP), list[int]()
        if usual is not signal.SIG_IGN:
            signal.signal(signal.SIGTSTP, lambda number, _: pressed_early.append(number))
            stack.callback(signal.signal, signal.SIGTSTP, usual)
        running = start(call, command, replace(launch, terminal=terminal))
        if usual is not signal.SIG_IGN:
            signal.signal(signal.SIGTSTP, lambda *_: _suspend(running.process, relay))
        if pressed_early:
            _suspend(running.process, relay)
        if not running.process.wait(_BRIEF_SECONDS):
            announce(running, command)
        return running.wait(call.request)


def _suspend(process: Process, relay: Relay | None) -> None:
    """The command stops with us, and goes on with us."""

    def send(number: int) -> None:
        if family := process.family:
            family.send(number)

    with relay.paused() if relay else nullcontext():
        send(signal.SIGSTOP)
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        send(signal.SIGCONT)


def _stop_with(service: Service, request: Request) -> None:
    service.stopped.wait()
    request.stop(_STOPPED)


def _here() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "/"
