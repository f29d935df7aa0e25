"""Asks in a window of its own: a child process on GTK, Tk or macOS's alerts. Text goes to it only as data."""

import json
import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import obsigen
from obsigen.core.access.questions import Answer, Question
from obsigen.core.base.cancel import Cancel
from obsigen.core.system.host import host
from obsigen.core.system.session import desktop_environment, has_own_home, has_screen
from obsigen.core.system.spawning import Pipes, TooMuchOutput
from obsigen.dialogs.surface import Unavailable, Wait

_START = "import sys; sys.path.append(sys.argv[1]); from {}.toolkits.{} import main; main()"
_START_S = 20.0
_ANSWER_BYTES = 65536
_ABOUT_RUN_ALL = "Run all covers this folder's commands in the fence, until the turn ends."

_OSASCRIPT = "/usr/bin/osascript"
ALERT = Path(__file__).with_name("toolkits") / "alert.js"
_NOTICE = """on run argv
  display notification (item 3 of argv) with title (item 2 of argv)
end run"""
# osascript reads options up to its first other argument, so that one is ours.
_FIRST_ARGUMENT = "obsigen"
_QUICK_S = 10


class Window:
    def __init__(self, name: str, command: Sequence[str], cancel: Cancel) -> None:
        self.name = name
        try:
            child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=desktop_environment(),
                start_new_session=True,
                creationflags=host.CREATION_FLAGS,
            )
        except OSError as error:
            raise Unavailable from error
        self._pipes = Pipes(child, _ANSWER_BYTES)
        try:
            if self._next_word(Wait(_START_S, cancel)) != "ready":
                raise Unavailable
        except BaseException:
            self.close()
            raise

    def ask(self, question: Question, wait: Wait) -> Answer:
        self._pipes.send(json.dumps(_drawn(question)).encode() + b"\n")
        while (word := self._next_word(wait)) == "reading":
            wait.renew()
        if word is None:
            return Answer.UNANSWERED
        return Answer(word) if word in question.answers else Answer.SKIP

    def close(self) -> None:
        self._pipes.close()

    def _next_word(self, wait: Wait) -> str | None:
        """None when the wait is over. A child that ends without an answer is unavailable, not a no."""
        while seconds := wait.next_slice():
            try:
                return self._pipes.read_line(seconds).decode(errors="replace").removesuffix("\r")
            except TimeoutError:
                continue
            except (EOFError, TooMuchOutput):
                raise Unavailable from None
        return None


def toolkit_window(toolkit: str, cancel: Cancel) -> Window:
    """`toolkit` is GTK or Tk."""
    python = next(filter(os.path.exists, host.TOOLKIT_PYTHONS), None)
    if not python or not has_screen():
        raise Unavailable
    start, packages = _START.format(__package__, toolkit.lower()), str(Path(obsigen.__file__).parents[1])
    return Window(f"a window ({toolkit})", [python, "-I", "-B", "-c", start, packages], cancel)


def mac_alert(cancel: Cancel) -> Window:
    if not has_mac_desktop():
        raise Unavailable
    return Window("system dialogs", [_OSASCRIPT, "-l", "JavaScript", str(ALERT)], cancel)


def tell_on_mac(title: str, text: str) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        command = [_OSASCRIPT, "-e", _NOTICE, _FIRST_ARGUMENT, title, text]
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_QUICK_S)


def has_mac_desktop() -> bool:
    """False over ssh, where a dialog would never be seen."""
    if not has_own_home():
        return False
    with suppress(OSError, subprocess.TimeoutExpired):
        session = subprocess.run(
            ["/bin/launchctl", "managername"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_QUICK_S
        )
        return session.stdout.strip() == b"Aqua"
    return False


def _drawn(question: Question) -> dict[str, object]:
    words = {
        "This step, in the agent's words": question.purpose,
        "The request, in the agent's words": question.request,
    }
    return {
        "name": "Obsigen Runtime",
        "title": question.title,
        "words": [pair for pair in words.items() if pair[1]],
        "details": question.details,
        "warning": question.warning,
        "subject": question.subject,
        "hint": _ABOUT_RUN_ALL if question.offers_all else "",
        "buttons": [(answer, label, answer.is_yes) for answer, label in question.answers.items()],
    }
