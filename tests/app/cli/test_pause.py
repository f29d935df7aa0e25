"""`pause` when the disk or the Runtime does not help."""

import os
import signal

import pytest

from harness.observing import wait_until
from obsigen.core.system.storage import state_dir

pytestmark = pytest.mark.slow


def test_pause_holds_while_nothing_can_be_written_and_is_saved_later(device, folder, cli):
    running = device.start("run_command", folder="S", command="touch begun; sleep 600")
    wait_until((folder / "begun").exists)
    state_dir().chmod(0o500)
    try:
        assert "a restart would end it" in cli("pause").stdout
        assert device.finish(running)["error"]["code"] == "paused"
        assert device.refusal("list_directory", path="S")["code"] == "paused"
        assert "Can't resume" in cli("resume", status=1).stderr
    finally:
        state_dir().chmod(0o700)
    assert "Resumed" in cli("resume").stdout
    device.call("list_directory", path="S")


def test_a_runtime_that_does_not_answer_is_named(device, cli):
    os.kill(device.process.pid, signal.SIGSTOP)
    try:
        assert str(device.process.pid) in cli("pause", status=1).stderr
    finally:
        os.kill(device.process.pid, signal.SIGCONT)
    assert device.refusal("list_directory", path="S")["code"] == "paused"
