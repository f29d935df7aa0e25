"""These run on Windows alone: in its own job of the workflow, and under Wine in `./dev trials windows`."""

import ctypes
import sys

import pytest

from harness.observing import wait_until
from obsigen.core.access.questions import Answer
from obsigen.dialogs.board import Attendant, give_answer

IS_WINE = sys.platform == "win32" and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")
real_windows = pytest.mark.skipif(IS_WINE, reason="Wine has no junctions or streams, and enforces no rights")


class User:
    """Answers each command's question, as `approve` would."""

    def __init__(self, device, attendant):
        self.device, self.attendant, self.asked = device, attendant, []

    def start(self, line, answer=Answer.RUN, **arguments):
        started = self.device.start("run_command", folder="S", command=line, **arguments)
        wait_until(lambda: self.attendant.questions() or started.done())
        for name, question in self.attendant.questions().items():
            self.asked.append(question)
            assert give_answer(name, answer)
        return started

    def run(self, line, answer=Answer.RUN, **arguments):
        return self.device.finish(self.start(line, answer, **arguments))


@pytest.fixture
def user(device):
    with Attendant() as attendant:
        yield User(device, attendant)
