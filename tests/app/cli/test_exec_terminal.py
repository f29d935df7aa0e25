"""`exec` and `agent` in a real terminal, typed into the user's own interactive shell."""

import os
import shlex
import signal
import subprocess
import termios

import psutil
import pytest

from harness.device import PROGRAM
from harness.observing import wait_until
from harness.terminal import Terminal
from tests.core.fence.conftest import linux_only

pytestmark = [linux_only, pytest.mark.slow]
RUNTIME = shlex.join(PROGRAM)
INNER = "env PS1='in> ' bash --norc"
WHERE = "test -d /.obsigen && echo fen''ced || echo out''side\r"


@pytest.fixture
def shell(terminal, folder, cli):
    cli("share", folder)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.tty)
    variables = os.environ | {"PS1": "out$ ", "TERM": "dumb"}
    command = terminal.wrap(["bash", "--norc", "-i"])
    process = subprocess.Popen(command, start_new_session=True, cwd=folder, env=variables, **streams)
    terminal.expect("out$ ")
    terminal.process = psutil.Process(process.pid)
    yield terminal
    for child in terminal.process.children(recursive=True):
        if child.is_running():
            child.send_signal(signal.SIGKILL)
    process.kill()
    process.wait()


def started(shell, name):
    return wait_until(
        lambda: [each for each in shell.process.children(recursive=True) if is_named(each, name)]
    )[0]


def is_named(process, name):
    try:
        return process.name() == name
    except psutil.Error:
        return False


def answer(shell, line, prompt="out$ "):
    shell.type(line + "\r")
    return shell.expect(prompt)


@pytest.mark.parametrize("way", ["exec", "agent"])
def test_a_shell_in_the_fence_has_job_control_and_keeps_every_line(shell, way):
    shell.type(f"{RUNTIME} {way} -- {INNER}\r")
    shell.expect("bash --norc")
    assert "no job control" not in shell.expect("in> ")
    shell.type("\x1a" + WHERE)
    assert "fenced" in shell.expect("\nin> ")
    shell.type("sleep 100\r")
    sleeper = started(shell, "sleep")
    shell.type("\x1a")
    assert "Stopped" in shell.expect("in> ")
    assert "Stopped" in answer(shell, "read -t 0.7; jobs", "in> ") and sleeper.status() == "stopped"
    shell.type("fg\r")
    wait_until(lambda: sleeper.status() != "stopped")
    shell.type("\x03")
    shell.expect("in> ")
    assert "130" in answer(shell, "echo $?", "in> ")
    answer(shell, "exit 7")
    assert "\n7\n" in answer(shell, "echo $?") and "outside" not in shell.text


def test_ctrl_c_is_the_commands_own_and_what_it_left_unread_is_not_run_outside(shell, folder):
    shell.type(f"{RUNTIME} exec -- sh -c 'trap \"exit 5\" INT; sleep 100'\r")
    started(shell, "sleep")
    wait_until(lambda: not termios.tcgetattr(shell.tty)[3] & termios.ICANON)
    shell.type("touch unread\r")
    shell.expect("touch unread")
    shell.type("\x03")
    shell.expect("out$ ")
    assert "\n5\n" in answer(shell, "echo $?") and not (folder / "unread").exists()


def test_pipes_and_redirections_carry_bytes_as_they_are(shell, folder):
    (folder / "in").write_bytes(data := bytes(range(256)) * 300)
    answer(shell, f"cat in | {RUNTIME} exec -- cat | cat >a; {RUNTIME} exec -- cat <in >b")
    answer(shell, f"{RUNTIME} exec -- sh -c 'cat in; cat in >&2' 2>c | cat >d")
    assert [(folder / name).read_bytes() for name in "abcd"] == [data] * 4
    assert "\n1\n2\n" in answer(shell, f"{RUNTIME} exec -- seq 2 | cat")
    assert "\n1\n2\n" in answer(shell, f"echo | {RUNTIME} exec -- seq 2")


def test_in_a_pipeline_the_command_gets_lines_and_a_password_prompt_keeps_its_keys(shell):
    shell.type(f"{RUNTIME} exec -- sh -c 'echo rea\"\"dy >&2; cat' | tr a-z A-Z\r")
    shell.expect("ready")
    shell.type("typed\r\x04")
    assert shell.expect("out$ ").split() == ["typed", "TYPED", "out$"]
    reader = "{ read first; read -s -p 'word? ' word </dev/tty; echo got $word; }"
    shell.type(f"{RUNTIME} exec -- sh -c 'echo; read line; echo fence $line >&2' | {reader}\r")
    shell.expect("\nword? ")
    shell.type("made-up\r")
    shell.expect("got made-up")
    assert "fence second" in answer(shell, "second")


def test_a_shell_whose_output_is_piped_still_keeps_ctrl_z(shell):
    shell.type(f"{RUNTIME} exec -- {INNER} | cat\r")
    shell.expect("| cat")
    shell.expect("in> ")
    shell.type("\x1a" + WHERE)
    assert "Stopped" not in shell.expect("fenced")


def test_without_the_keyboard_the_command_is_suspended_with_the_runtime(shell):
    shell.type(f"echo | {RUNTIME} exec -- sleep 100\r")
    sleeper = started(shell, "sleep")
    shell.type("\x1a")
    assert "Stopped" in shell.expect("out$ ")
    wait_until(lambda: sleeper.status() == "stopped")
    shell.type("fg\r")
    wait_until(lambda: sleeper.status() != "stopped")
    shell.type("\x03")
    shell.expect("out$ ")
    assert "130" in answer(shell, "echo $?")


def test_in_the_background_it_leaves_the_keyboard_alone_until_fg(shell):
    answer(shell, f"{RUNTIME} exec -- sh -c 'echo rea\"\"dy; read line; echo got $line' &")
    shell.expect("ready")
    assert "Running" in answer(shell, "jobs")
    shell.type("fg\r")
    shell.expect("echo got $line'")
    assert "got this" in answer(shell, "this")


@pytest.mark.parametrize("way", ["exec", "agent"])
def test_a_question_goes_to_approve_and_nothing_typed_in_the_fence_answers_it(shell, folder, way):
    (folder / "package.json").write_text("{}")
    shell.type(f"{RUNTIME} {way} -- sh -c 'name=.envrc; echo x >$name'\r")
    shell.expect("Answer it with `obsigen-runtime approve`")
    shell.type("y\rr\r")
    with Terminal() as other:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), other.tty)
        with subprocess.Popen(other.wrap([*PROGRAM, "approve"]), start_new_session=True, **streams):
            assert ".envrc" in other.question() and not (folder / ".envrc").exists()
            other.type("y\n")
    shell.expect("out$ ")
    assert (folder / ".envrc").read_text() == "x\n"


def test_ctrl_c_withdraws_a_question(shell, folder):
    shell.type(f"{RUNTIME} exec -- sh -c 'trap : INT; sleep 1; name=.envrc; echo x >$name'\r")
    shell.expect("Answer it with")
    shell.type("\x03")
    shell.expect("out$ ")
    assert not (folder / ".envrc").exists()
