"""A real Runtime with no desktop, asking through a real terminal."""

import termios
import tty

import pytest

from harness.observing import wait_until
from obsigen.dialogs.asker import MAX_UNWANTED
from tests.core.access.asking import code, start


@pytest.fixture
def device(terminal, victim):
    with terminal.device() as running:
        yield running


@pytest.mark.slow
def test_only_run_runs(terminal, device, victim, folder):
    for keys, expected in [
        ("s\n", "skipped"),
        ("\n", "skipped"),
        ("\x04", "skipped"),
        ("t\n", "handed_to_terminal"),
    ]:
        started = start(device)
        shown = terminal.question()
        terminal.type(keys)
        assert code(device, started) == expected
        assert victim.exists()
    terminal.expect(f"cd {folder} && rm a.txt\n")
    assert shown.endswith(
        '\nRun a command in the "S" folder?\n'
        "  | rm a.txt\n"
        "  | The command sees only the shared folders.\n"
        "  | It can delete or overwrite files.\n"
        "  | It has no internet, and undo covers it.\n"
        "[r] Run  [a] Run all in this turn  [s] Skip  [t] To terminal, then Enter: "
    )
    started = start(device)
    terminal.answer("rubbish")
    terminal.answer("R")
    assert device.finish(started)["exit_code"] == 0 and not victim.exists()


@pytest.mark.slow
def test_a_key_lends_the_env_file(terminal, device, folder):
    (folder / ".env").write_text("MODE=staging\n")
    started = start(device, ". ./.env; echo $MODE")
    assert "[r] Run  [l] Run with .env  [a] Run all" in terminal.question()
    terminal.type("l\n")
    assert device.finish(started)["stdout"] == "staging\n"


@pytest.mark.parametrize("typed", ["r\nr\n", "r"])
def test_what_was_typed_ahead_is_no_answer(typed, terminal, device, victim):
    terminal.type(typed)
    terminal.expect(typed)
    started = start(device)
    terminal.answer("")
    assert code(device, started) == "skipped" and victim.exists()


def test_escape_sequences_never_reach_the_terminal(terminal, device):
    started = start(device, "rm a.txt \x1b[2K\rls", stdin="\x1b]0;x\x07", meta={"label": "\x1b[8m"})
    assert "rm a.txt \\x1b[2K\\rls" in terminal.answer("t")
    assert code(device, started) == "handed_to_terminal"
    terminal.expect("bash -c")
    assert not set("\x1b\r\x07") & set(terminal.text)


def test_the_start_of_a_command_cannot_be_scrolled_out_of_sight(terminal, device, victim):
    started = start(device, "rm a.txt" + "\n" * 50 + "ls")
    first = terminal.answer("r")
    assert "rm a.txt" in first and "[r]" not in first and first.count("\n") < 40
    terminal.answer("m")
    assert "(2/2)" in terminal.answer("s")
    assert code(device, started) == "skipped" and victim.exists()


def test_a_command_of_endless_pages_is_refused(terminal, device):
    assert code(device, start(device, "rm a.txt" + "\n" * 20_000)) == "too_large"
    assert terminal.prompts == 0


@pytest.mark.slow
def test_a_late_answer_to_a_cancelled_question_approves_nothing(terminal, device, victim):
    harmless = start(device, "make")
    terminal.question()
    swapped = start(device)
    device.cancel(harmless)
    terminal.expect("withdrawn")
    terminal.type("r\n")
    terminal.answer("s")
    assert code(device, swapped) == "skipped" and victim.exists()


def test_a_terminal_that_a_full_screen_program_reads_is_left_alone(terminal, device):
    tty.setcbreak(terminal.tty, termios.TCSANOW)
    assert code(device, start(device)) == "no_consent"
    assert terminal.text == ""


def test_asking_again_and_again_after_a_no_is_refused(terminal, device):
    for _ in range(MAX_UNWANTED):
        started = start(device)
        terminal.answer("s")
        assert code(device, started) == "skipped"
    assert code(device, start(device)) == "busy"
    assert device.run("cat a.txt")["stdout"] == "one\n"


def test_a_pause_withdraws_the_question(terminal, device, victim, cli):
    started = start(device)
    terminal.question()
    cli("pause")
    assert code(device, started) == "paused"
    wait_until(lambda: "withdrawn" in terminal.text)
    assert victim.exists()
