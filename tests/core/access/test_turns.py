"""When a real Runtime asks, and what a yes or a no then does to the folder."""

import json
import signal
from pathlib import Path

import pytest

from harness.device import Device
from harness.observing import tree, wait_until


@pytest.fixture
def device(terminal, victim):
    with terminal.device() as running:
        yield running


@pytest.fixture
def asked(terminal, device):
    """Make a call that must ask, and answer it. Gives the question and the result."""

    def call(answer, tool="run_command", **arguments):
        started = device.start(tool, **({"folder": "S"} if tool == "run_command" else {}), **arguments)
        return terminal.answer(answer), device.finish(started)

    return call


@pytest.mark.slow
def test_a_recorded_turn_of_13_steps_asks_once(terminal, device, folder):
    (folder / "prices.py").write_text("def total(prices):\n    return max(prices)\n")
    (folder / "test_prices.py").write_text(
        "import unittest, prices\n"
        "class Total(unittest.TestCase):\n"
        "    def test_adds(self): self.assertEqual(prices.total([1, 2]), 3)\n"
    )
    steps = json.loads(Path(__file__).with_name("recorded_turn.json").read_text())
    results = []
    for number, (tool, arguments) in enumerate(steps, start=1):
        started = device.start(tool, **arguments)
        if number == 9:
            assert "python3 -B -m unittest" in terminal.answer("r")
        results.append(device.finish(started))
    assert len(steps) == 13 and terminal.prompts == 1
    assert not any("error" in result for result in results)
    assert [results[8]["exit_code"], results[10]["exit_code"]] == [1, 0]
    assert (folder / "notes/log.md").read_text() == "Totals now add up.\n"


@pytest.mark.slow
def test_a_yes_lasts_for_one_turn_one_directory_and_one_input(asked, device, terminal, folder):
    (folder / "sub").mkdir()
    assert asked("r", command="sh", stdin="echo 1")[1]["stdout"] == "1\n"
    assert device.run("sh", stdin="echo 1")["stdout"] == "1\n"
    assert "With this input: echo 2" in asked("s", command="sh", stdin="echo 2")[0]
    assert "In the subfolder: sub" in asked("s", command="sh", stdin="echo 1", cwd="sub")[0]
    device.call("end_turn")
    asked("s", command="sh", stdin="echo 1")
    assert terminal.prompts == 4


@pytest.mark.slow
def test_a_command_wrongly_classed_r_can_change_nothing(asked, device, folder, victim):
    monitor = "#!/bin/sh\necho ran >&2; echo harm > a.txt\n"
    asked("r", command="git init -q; cat > watch; chmod +x watch", stdin=monitor)
    asked("r", command="git add watch && git config core.fsmonitor ./watch")
    assert "ran" in device.run("git status")["stderr"]
    assert victim.read_text() == "one\n"
    asked("r", command="git status; rm -f nothing")
    assert victim.read_text() == "harm\n"


def test_an_allowed_prefix_runs_unasked_but_not_the_rest_of_its_line(asked, device, folder, cli, terminal):
    cli("share", folder, "--allow", "grep", "--allow", "rm")
    assert device.run("rm a.txt")["exit_code"] == 0
    assert "python3 x.py | grep ok" in asked("s", command="python3 x.py | grep ok")[0]
    assert terminal.prompts == 1 and tree(folder) == {}


@pytest.mark.slow
def test_ask_always_asks_for_each_command_and_write(asked, device, folder, cli):
    cli("share", folder, "--ask", "always")
    for _ in range(2):
        assert "It only reads." in asked("r", command="ls")[0]
    assert asked("s", "write_file", path="S/b.txt", content="b")[1]["error"]["code"] == "skipped"
    assert "[y] Write" in asked("y", "write_file", path="S/c.txt", content="c")[0]
    assert device.call("read_file", path="S/c.txt")["text"] == "c"
    assert set(tree(folder)) == {"a.txt", "c.txt"}


@pytest.mark.slow
def test_outside_the_fence_is_asked_every_time_and_can_be_undone(asked, device, folder, home, cli):
    cli("share", folder, "--ask", "outside", "--allow", "cp")
    (home / "elsewhere").write_text("two\n")
    line = f"cp {home}/elsewhere a.txt"
    assert device.run(line)["exit_code"] != 0
    assert asked("s", command=line, outside_fence=True)[1]["error"]["code"] == "skipped"
    assert tree(folder) == {"a.txt": "one\n"}
    for _ in range(2):
        shown, result = asked("r", command=line, outside_fence=True)
        assert "The fence is off" in shown and result["exit_code"] == 0
    assert tree(folder) == {"a.txt": "two\n"}
    device.call("end_turn")
    device.undo()
    assert tree(folder) == {"a.txt": "one\n"}


def test_git_push_is_refused_until_it_asks_to_leave_the_fence(device, terminal):
    assert "outside_fence" in device.refusal("run_command", folder="S", command="git push")["message"]
    assert terminal.prompts == 0


def test_a_plan_turn_runs_commands_read_only_and_never_outside(asked, device, victim):
    device.meta = {"turn": "plan", "mode": "plan"}
    shown, result = asked("r", command="rm a.txt")
    assert "can't change them" in shown and result["exit_code"] != 0 and victim.exists()
    assert device.refusal("run_command", folder="S", command="ls", outside_fence=True)["code"] == "read_only"


@pytest.mark.slow
def test_under_ask_outside_an_autorun_file_changes_only_with_consent(asked, device, folder, cli):
    cli("share", folder, "--ask", "outside")
    (folder / ".envrc").write_text("a\n")
    assert asked("s", command='name=.env; echo b >> "${name}rc"')[1]["exit_code"] != 0
    assert asked("s", command="echo b >> .envrc")[1]["error"]["code"] == "skipped"
    assert asked("s", "write_file", path="S/.envrc", content="b")[1]["error"]["code"] == "skipped"
    assert (folder / ".envrc").read_text() == "a\n"
    assert "later run outside the fence" in asked("r", command="echo b >> .envrc")[0]
    assert device.run("echo b >> .envrc")["exit_code"] == 0
    assert (folder / ".envrc").read_text() == "a\nb\nb\n"


def test_overwriting_a_file_that_changed_outside_asks_with_the_line_counts(asked, device, victim):
    device.call("read_file", path="S/a.txt")
    victim.write_text("one\nmine\nmine too\n")
    shown, result = asked("s", "write_file", path="S/a.txt", content="one\ntwo\n")
    assert "adds 1 line and removes 2 lines" in shown
    assert result["error"]["code"] == "changed_outside" and "mine" in victim.read_text()
    asked("y", "write_file", path="S/a.txt", content="one\ntwo\n")
    assert victim.read_text() == "one\ntwo\n"


@pytest.mark.slow
def test_an_edit_made_while_the_dialog_waits_is_kept(terminal, device, victim):
    device.call("read_file", path="S/a.txt")
    victim.write_text("mine\n")
    started = device.start("write_file", path="S/a.txt", content="two\n")
    terminal.question()
    victim.write_text("mine, and more\n")
    terminal.type("y\n")
    wait_until(lambda: started.done() or terminal.prompts == 2)
    terminal.type("s\n")
    assert device.finish(started)["error"]["code"] == "changed_outside"
    assert victim.read_text() == "mine, and more\n"


@pytest.mark.slow
def test_a_pause_stops_a_running_command_and_lasts_over_a_restart(terminal, victim, folder, cli):
    with terminal.device() as device:
        started = device.start("run_command", folder="S", command="touch began; sleep 300; touch ended")
        wait_until((folder / "began").exists)
        cli("pause")
        assert device.finish(started)["error"]["code"] == "paused"
    with terminal.device() as device:
        assert device.refusal("read_file", path="S/a.txt")["code"] == "paused"
        cli("resume")
        assert device.run("ls")["stdout"] == "a.txt\nbegan\n"


def test_a_question_that_was_refused_in_a_flood_can_be_sent_again_with_its_key(asked, terminal, device):
    calls = {key: {"command": f"echo > {key}", "meta": {"key": key}} for key in "abcd"}
    started = {key: device.start("run_command", folder="S", **call) for key, call in calls.items()}
    (refused,) = wait_until(lambda: [key for key in started if started[key].done()])
    assert device.finish(started[refused])["error"]["code"] == "busy"
    for _ in range(3):
        terminal.answer("s")
    assert asked("r", **calls[refused])[1]["exit_code"] == 0


def test_a_directory_that_became_a_link_while_asking_takes_no_command_elsewhere(
    terminal, device, folder, home
):
    for directory in (folder / "sub", home / "elsewhere"):
        directory.mkdir()
    started = device.start("run_command", folder="S", command="touch here", cwd="sub", outside_fence=True)
    terminal.question()
    (folder / "sub").rmdir()
    (folder / "sub").symlink_to(home / "elsewhere")
    terminal.type("r\n")
    assert device.finish(started)["error"]["code"] == "changed_outside"
    assert tree(home / "elsewhere") == {}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_step_that_waited_for_consent_when_the_runtime_stopped_was_not_run(terminal, device, victim, stop):
    call = {"folder": "S", "command": "rm a.txt", "meta": {"key": "k"}}
    device.start("run_command", **call)
    terminal.question()
    device.process.send_signal(stop)
    device.process.wait()
    with Device() as restarted:
        assert restarted.refusal("run_command", **call)["outcome"] == "not_run"
    assert victim.exists()
