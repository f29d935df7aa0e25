"""Asks one question at a time: on the best surface that works here, and wherever else the user is waiting.

It also refuses a flood of questions, and hands a command over to the user's own terminal.
"""

import math
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from obsigen.core.access.questions import Answer, Question, nobody_to_ask
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system.host import host
from obsigen.core.system.programs import trusted_program
from obsigen.core.system.session import desktop_environment, has_own_home
from obsigen.dialogs.board import Posting, call_attendants
from obsigen.dialogs.surface import SETTLE_S, Surface, Unavailable, Wait
from obsigen.dialogs.terminal import Terminal
from obsigen.dialogs.window import mac_alert, tell_on_mac, toolkit_window

if TYPE_CHECKING:
    from obsigen.dialogs.notifications import Notifications

_MAX_WAITING = 2  # Agents send a few calls at once.
MAX_UNWANTED = 10
_UNWANTED_WINDOW_S = 60.0
_DOUBLE_CLICK_S = 0.5  # Its second press must not land on the next question.

PATIENCE_S = 120.0
_NO_WAY_TO_ASK = "none: there is no desktop dialog with buttons, and no terminal"
_EDITORS_HEAD_START_S = 20.0
_CLIPBOARD_S = 10
# The variable that shows a tool's desktop to be there, the tool, and its options.
_CLIPBOARD_TOOLS: tuple[tuple[str, str, tuple[str, ...]], ...] = (
    ("WAYLAND_DISPLAY", "wl-copy", ()),
    ("DISPLAY", "xclip", ("-selection", "clipboard")),
    ("DISPLAY", "xsel", ("--clipboard", "--input")),
)


class Dialogs:
    def __init__(self, patience_s: float = PATIENCE_S) -> None:
        self._patience_s = patience_s
        self._queue = QuestionQueue()
        self._open: tuple[Posting, threading.Event, Wait] | None = None
        self.surfaces: list[Callable[[Cancel], Surface]] = [*_desktop_surfaces(), lambda _: Terminal()]
        """The ways of asking, best first."""

    def leave_terminal(self, tell: Callable[[str], None]) -> None:
        """A fenced program now draws on our terminal and reads its keys, so no question may be put there."""
        self.surfaces[-1] = lambda _: _Elsewhere(tell)

    def describe(self) -> str:
        """How a question would be asked now."""
        for open_surface in self.surfaces:
            with suppress(Unavailable), closing(open_surface(Cancel())) as surface:
                return surface.name
        return _NO_WAY_TO_ASK

    def ask(
        self, question: Question, cancel: Cancel, settled: Callable[[], bool] = lambda: False
    ) -> Answer | None:
        with self._queue.at_front(cancel):
            if settled():
                return None
            try:
                answer, surface = self._ask_everywhere(question, cancel)
            except Refusal:
                if cancel.reason:
                    self._queue.note_unwanted(withdrawn=True)
                raise
            if answer.is_yes or answer is Answer.TERMINAL:
                self._queue.note_wanted(withdrawn=surface is None)
            else:
                self._queue.note_unwanted(withdrawn=surface is None or answer is Answer.UNANSWERED)
            if answer is Answer.TERMINAL and question.handover and surface:
                _hand_over(question.handover, surface)
            return answer

    def take_answer(self) -> None:
        """The doorbell rang: another program may have answered the open question, or be showing it."""
        if asked := self._open:
            posting, closed, wait = asked
            if not posting.is_open():
                closed.set()
            elif posting.was_read():
                wait.renew()

    def withdraw(self) -> None:
        """Closes the open question with no answer."""
        if asked := self._open:
            asked[1].set()

    def _ask_everywhere(self, question: Question, cancel: Cancel) -> tuple[Answer, Surface | None]:
        """The first answer, and the surface that it came from if that is one of our own."""
        closed = threading.Event()
        wait = Wait(self._patience_s, cancel, lambda: not closed.is_set())
        try:
            posting = Posting(question)
        except OSError:  # on a full disk, our own surfaces can still ask
            return self._ask_here(question, wait, attended=False)
        try:
            self._open = (posting, closed, wait)
            self.take_answer()
            editors, others = call_attendants(question)
            here: tuple[Answer, Surface | None] = (Answer.UNANSWERED, None)
            if not editors or wait.sit_out(_EDITORS_HEAD_START_S):
                here = self._ask_here(question, wait, attended=bool(editors or others))
            if editors and here[0] is Answer.UNANSWERED:  # a notification expires while the card is read
                wait.sit_out(math.inf)
        finally:
            self._open = None
            earlier = posting.take_down()
        return (earlier, None) if earlier else here

    def _ask_here(self, question: Question, wait: Wait, *, attended: bool) -> tuple[Answer, Surface | None]:
        refusal = nobody_to_ask()
        for open_surface in self.surfaces:
            try:
                with closing(open_surface(wait.cancel)) as surface:
                    return surface.ask(question, wait), surface
            except Unavailable:
                continue
            except Refusal as error:
                if error.code is not Code.TOO_LARGE:
                    raise
                refusal = error
        if not attended:
            raise refusal
        wait.sit_out(math.inf)
        return Answer.UNANSWERED, None


class _Elsewhere:
    """Says that a question waits for `approve`. It shows none of it, and takes no answer."""

    name = "`obsigen-runtime approve`, in another terminal"

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell

    def ask(self, question: Question, wait: Wait) -> Answer:
        self._tell(f"Obsigen has a question for you. Answer it with {self.name}.")
        wait.sit_out(math.inf)
        return Answer.UNANSWERED

    def close(self) -> None: ...


class QuestionQueue:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: list[object] = []
        self._unwanted: deque[float] = deque(maxlen=MAX_UNWANTED)
        self._quiet_until = 0.0

    @contextmanager
    def at_front(self, cancel: Cancel) -> Iterator[None]:
        place = object()
        with self._lock:
            self._refuse_flood()
            self._line.append(place)
        try:
            wait = Wait(float("inf"), cancel)
            while self._line[0] is not place or time.monotonic() < self._quiet_until:
                cancel.wait(wait.next_slice())
            cancel.check()
            yield
        finally:
            with self._lock:
                self._line.remove(place)

    def note_wanted(self, *, withdrawn: bool = False) -> None:
        with self._lock:
            self._unwanted.clear()
            self._quiet_until = time.monotonic() + (SETTLE_S if withdrawn else _DOUBLE_CLICK_S)

    def note_unwanted(self, *, withdrawn: bool) -> None:
        with self._lock:
            self._unwanted.append(time.monotonic())
            if withdrawn:
                self._quiet_until = time.monotonic() + SETTLE_S

    def _refuse_flood(self) -> None:
        if len(self._line) > _MAX_WAITING:
            raise Refusal(
                Code.BUSY, "Other questions are waiting for the user. Send this again once they are answered."
            )
        if len(self._unwanted) == MAX_UNWANTED and time.monotonic() - self._unwanted[0] < _UNWANTED_WINDOW_S:
            raise Refusal(
                Code.BUSY,
                f"The last {MAX_UNWANTED} questions got no yes, so none is shown for up to a minute. "
                "Ask the user what they want before you go on.",
            )


def handover_heading(copied: bool) -> str:
    heading = "Nothing ran. In your own terminal this command has no fence and no undo"
    return heading + ("; it is on your clipboard:" if copied else ":")


def copy_to_clipboard(text: str) -> bool:
    """With whichever of the desktop's own tools is there."""
    variables = desktop_environment()
    tools = [(name, options) for needed, name, options in _CLIPBOARD_TOOLS if variables.get(needed)]
    if "alert" in host.DIALOGS and has_own_home():
        tools, variables = [("pbcopy", ())], variables | {"LC_CTYPE": "UTF-8"}
    for name, options in tools:
        if program := trusted_program(name):
            with suppress(OSError, subprocess.SubprocessError):
                # The tool stays behind to serve the text, so it gets none of our streams, nor our Ctrl-C.
                subprocess.run(
                    [program, *options],
                    input=text.encode(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env=variables,
                    start_new_session=True,
                    timeout=_CLIPBOARD_S,
                    check=True,
                )
                return True
    return False


def _desktop_surfaces() -> list[Callable[[Cancel], Surface]]:
    others: dict[str, Callable[[Cancel], Surface]] = {"alert": mac_alert, "notifications": _notifications}
    return [others.get(kind) or partial(toolkit_window, kind) for kind in host.DIALOGS]


def _tell_on_desktop(title: str, text: str) -> None:
    """A notice that needs no answer."""
    if "alert" in host.DIALOGS:
        tell_on_mac(title, text)
        return
    with suppress(Unavailable), closing(_notifications(Cancel())) as notifications:
        notifications.tell(title, text)


def _notifications(cancel: Cancel) -> "Notifications":
    from obsigen.dialogs.notifications import Notifications  # its library is Linux's alone

    return Notifications(cancel)


def _hand_over(line: str, surface: Surface) -> None:
    copied = copy_to_clipboard(line)
    try:
        with closing(Terminal()) as terminal:
            terminal.tell(handover_heading(copied), line)
    except Unavailable:
        with suppress(OSError):
            print(handover_heading(copied), line, sep="\n", file=sys.stderr, flush=True)
    if isinstance(surface, Terminal):
        return
    if copied:
        _tell_on_desktop(
            "The command is on your clipboard", "In your own terminal it has no fence and no undo."
        )
    else:
        advice = "To get it on the clipboard as well, install wl-clipboard or xclip."
        _tell_on_desktop("The command is in the Runtime's output", advice)
