"""One question on several surfaces: the Runtime's terminal, `approve` and an editor."""

import signal
import subprocess
from contextlib import contextmanager

import pytest

from harness.device import PATIENCE, PROGRAM, Device
from harness.editor import Editor
from harness.observing import wait_until
from harness.terminal import Terminal
from tests.core.access.asking import code, start


@pytest.fixture
def device(victim):
    with Device() as running:
        yield running


@pytest.fixture
def board(home):
    return home / ".obsigen/state/questions"


@contextmanager
def approving(*arguments):
    with Terminal() as terminal:
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.tty)
        command = terminal.wrap([*PROGRAM, "approve", *arguments])
        with subprocess.Popen(command, start_new_session=True, **streams) as process:
            try:
                yield terminal, process
            finally:
                process.kill()


@pytest.mark.slow
def test_an_editor_is_somebody_to_ask_for_as_long_as_it_runs(device, victim, folder, board):
    device.meta = {"turn": "tidy"}
    with Editor() as editor:
        started = start(device, meta={"label": "Tidy up · Remove the draft"})
        shown = editor.next("open")
        assert shown == {
            "event": "open",
            "id": shown["id"],
            "title": 'Run a command in the "S" folder?',
            "request": "Tidy up",
            "purpose": "Remove the draft",
            "details": [
                "The command sees only the shared folders.",
                "It can delete or overwrite files.",
                "It has no internet, and undo covers it.",
            ],
            "subject": "rm a.txt",
            "warning": False,
            "answers": [
                {"answer": "run", "label": "Run"},
                {"answer": "run_all", "label": "Run all in this turn"},
                {"answer": "skip", "label": "Skip"},
                {"answer": "terminal", "label": "To terminal"},
            ],
            "handover": f"cd {folder} && rm a.txt",
            "turn": "tidy",
            "folder": str(folder),
        }
        assert [path.stat().st_mode & 0o777 for path in board.iterdir()] == [0o600]
        assert editor.reply(shown, "terminal")["event"] == "answered"
        assert editor.next("closed")["id"] == shown["id"]
        assert code(device, started) == "handed_to_terminal"

        started = start(device, meta={"label": "Tidy up · Remove the draft"})
        again = editor.next("open")
        assert "not open" in editor.reply(shown, "run")["message"]
        editor.reply(again, "skip")
        assert code(device, started) == "skipped" and victim.exists()

        started = start(device)
        editor.answer("run")
        assert device.finish(started)["exit_code"] == 0 and not victim.exists()
    assert editor.process.returncode == 0 and not list(board.iterdir())
    message = device.refusal("run_command", folder="S", command="make")["message"]
    assert "obsigen-runtime approve" in message and "--ask-client" in message


def test_a_wrong_line_or_an_answer_that_is_not_offered_leaves_the_question_open(device, victim):
    with Editor() as editor:
        started = start(device, outside_fence=True)
        shown = editor.next("open")
        assert shown["warning"]
        for line in (
            b"run",
            b"\xff",
            b"[]",
            b'{"id": 1, "answer": "run"}',
            b'{"id": "../x", "answer": "run"}',
        ):
            assert editor.send(line)["event"] == "error"
        for answer in ("run_all", "unanswered", "yes"):
            assert "one of: run, skip, terminal" in editor.reply(shown, answer)["message"]
        editor.reply(shown, "skip")
        assert code(device, started) == "skipped" and victim.exists()


@pytest.mark.slow
def test_an_editor_of_one_folder_is_not_asked_about_another(device, home, cli):
    (home / "T").mkdir()
    cli("share", home / "T")
    assert "not a shared folder" in cli("questions", "--folder", "U", status=1).stderr
    with Editor("--folder", "T") as editor:
        assert code(device, start(device)) == "no_consent"
        started = device.start("run_command", folder="T", command="rm -f a")
        editor.answer("run")
        assert device.finish(started)["exit_code"] == 0 and len(editor.questions) == 1


@pytest.mark.slow
def test_the_first_answer_wins_and_the_other_surfaces_close(terminal, victim):
    with terminal.device() as device, Editor() as editor, approving("--follow") as (other, _):
        other.expect("Waiting")
        started = start(device)
        terminal.question(), other.question()
        editor.answer("skip")
        assert code(device, started) == "skipped"
        terminal.expect("answered elsewhere"), other.expect("answered elsewhere")

        started = start(device)
        shown = editor.next("open")
        other.question()
        terminal.answer("s")
        assert code(device, started) == "skipped"
        assert "not open" in editor.reply(shown, "run")["message"]
        other.expect("answered elsewhere")
    assert victim.exists()


def test_approve_shows_a_question_that_is_already_open_and_ends_with_its_answer(terminal, victim, folder):
    with terminal.device() as device:
        started = start(device)
        asked = terminal.question()
        with approving() as (other, process):
            assert other.answer("t") == asked
            other.expect(f"cd {folder} && rm a.txt\n")
            assert process.wait(PATIENCE) == 0
        assert code(device, started) == "handed_to_terminal" and victim.exists()


@pytest.mark.slow
def test_a_waiting_approve_is_somebody_to_ask_and_a_killed_one_is_not(device, victim):
    with approving("--follow") as (terminal, _):
        terminal.expect("Waiting")
        started = start(device)
        terminal.answer("r")
        assert device.finish(started)["exit_code"] == 0 and not victim.exists()
    assert code(device, start(device, "make")) == "no_consent"


def test_approve_needs_a_terminal(cli):
    assert "needs a terminal" in cli("approve", input="r\n", status=1).stderr


@pytest.mark.slow
def test_a_killed_runtimes_question_closes_and_its_text_is_deleted(device, board):
    with Editor() as editor:
        start(device)
        shown = editor.next("open")
        device.process.send_signal(signal.SIGKILL)
        assert editor.next("closed")["id"] == shown["id"]
    assert not list(board.iterdir())


@pytest.mark.slow
def test_the_next_command_deletes_such_text_when_nobody_was_waiting(terminal, victim, board, cli):
    with terminal.device() as device:
        start(device)
        terminal.question()
        cli("status")
        assert len(list(board.iterdir())) == 1
        device.kill()
    cli("status")
    assert not list(board.iterdir())


@pytest.mark.slow
def test_approve_outlasts_a_question_that_is_too_long_for_it_in_a_folder_of_any_name(device, home, cli):
    (odd := home / "caf\udce9").mkdir()
    cli("share", odd, "--name", "T")
    with approving() as (terminal, _):
        terminal.expect("Waiting")
        started = device.start("run_command", folder="T", command="make" + "\n" * 5000)
        terminal.expect("too long to read here")
        device.cancel(started)
        started = device.start("run_command", folder="T", command="echo > a")
        terminal.answer("a")
        assert device.finish(started)["exit_code"] == 0


def test_a_fenced_command_does_not_see_the_open_question(device, board):
    with Editor() as editor:
        started = start(device)
        shown = editor.next("open")
        line = f"cat {board}/{shown['id']}.json"
        assert "rm a.txt" in subprocess.run(["sh", "-c", line], capture_output=True, text=True).stdout
        fenced = device.run(line)
        assert fenced["exit_code"] != 0 and fenced["stdout"] == ""
        device.cancel(started)
        editor.next("closed")
        wait_until(lambda: not list(board.iterdir()))


def test_the_terminal_still_asks_when_the_question_cannot_be_stored(terminal, victim, board):
    with terminal.device() as device:
        board.mkdir(mode=0o500)
        started = start(device)
        terminal.answer("r")
        assert device.finish(started)["exit_code"] == 0
