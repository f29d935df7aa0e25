"""A real Runtime, its real window on each toolkit, and a real mouse and keyboard."""

import os
import sys

import pytest

from harness.device import PROGRAM, Device
from harness.observing import descendants, tree, wait_until
from harness.screen import xvfb
from obsigen.core.access.questions import Answer
from obsigen.dialogs.board import give_answer, open_questions
from tests.core.access.asking import code, start

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs an X server")]
# GTK cannot start with a back end that does not exist, which leaves Tk.
TOOLKITS = {"GTK": {}, "Tk": {"GDK_BACKEND": "none"}}


@pytest.fixture(scope="module")
def screen():
    with xvfb() as started:
        yield started


@pytest.fixture(params=TOOLKITS)
def device(request, screen, victim):
    screen.xdotool("mousemove", 0, 0)
    with Device(env=os.environ | screen.environment | TOOLKITS[request.param]) as running:
        running.toolkit = request.param
        yield running


def window_process(device):
    (child,) = descendants(device.process.pid, naming="toolkits")
    return child


def test_a_button_lends_the_env_file(screen, device, folder):
    (folder / ".env").write_text("MODE=staging\n")
    started = start(device, ". ./.env; echo $MODE")
    window = screen.window()
    window.await_button("To terminal")
    assert "will not have" in window.text()
    window.press("Run with .env")
    assert device.finish(started)["stdout"] == "staging\n"


def test_each_button_does_what_it_says(screen, device, victim, folder):
    started = start(device, meta={"label": "Tidy the folder · Remove the <b>draft</b>"})
    window = screen.window()
    assert f"toolkits.{device.toolkit.lower()}" in str(window_process(device).cmdline())
    window.await_button("Run")
    shown = window.text()
    said = [
        "agent's words Remove the <b>draft</b>",
        "agent's words Tidy the folder",
        "can delete",
        "rm a.txt",
    ]
    places = [shown.replace("’", "'").find(words) for words in said]
    assert -1 < places[0] < places[1] < places[2] < places[3], shown
    window.press("Skip")
    assert code(device, started) == "skipped"

    started = start(device)
    screen.window().press("To terminal")
    assert code(device, started) == "handed_to_terminal" and victim.exists()
    assert screen.tool("xclip", "-out", "-selection", "clipboard") == f"cd {folder} && rm a.txt"

    started = start(device)
    screen.window().press("Run")
    assert device.finish(started)["exit_code"] == 0 and not victim.exists()

    started = start(device, "echo 1 > b")
    screen.window().press("Run all in this turn")
    assert device.finish(started)["exit_code"] == device.run("mv b c")["exit_code"] == 0
    assert tree(folder) == {"c": "1\n"}


def test_run_is_out_of_reach_until_the_end_has_been_in_view(screen, device, victim):
    started = start(device, "true\n" * 40 + "rm a.txt")
    window = screen.window()
    _, y = window.await_button("Skip")
    assert set(window.buttons()) == {"Skip", "Toterminal"}
    run = (window.box[2] - 50, y)
    screen.click(*run)
    window.scroll(1)
    assert "Run" not in window.buttons() and not started.done()
    window.scroll(40)
    assert abs(window.await_button("Run")[0] - run[0]) < 25 and "rm a.txt" in window.text()
    screen.click(*run)
    assert device.finish(started)["exit_code"] == 0 and not victim.exists()


def test_keys_meant_for_another_window_answer_nothing_and_it_ends_with_the_runtime(screen, device, victim):
    screen.xdotool("mousemove", 640, 400)  # With no window manager, the keys go where the pointer is.
    started = start(device)
    window = screen.window()
    window.await_button("Run")
    screen.xdotool(
        "key", "l", "s", "Return", "space", "Tab", "space", "Tab", "Return", "Tab", "space", "Escape"
    )
    wait_until(lambda: started.done() or "Keys are ignored" in window.text())
    assert not started.done()

    left, _, _, bottom = window.box
    screen.click(left + 300, bottom - 115)
    screen.xdotool("key", "Return", "space", "Escape")
    assert code(device, started) == "skipped" and victim.exists()

    start(device)
    window = screen.window()
    device.kill()
    window.await_closing()


def test_a_window_goes_when_another_surface_answers_and_one_that_dies_is_no_answer(screen, terminal, victim):
    with terminal.device(env=os.environ | screen.environment | TOOLKITS["Tk"]) as device:
        started = start(device)
        window = screen.window()
        assert give_answer(*open_questions(), Answer.SKIP)
        assert code(device, started) == "skipped"
        window.await_closing()

        started = start(device)
        screen.window()
        window_process(device).kill()
        terminal.answer("s")
        assert code(device, started) == "skipped" and victim.exists()


def test_the_desktop_is_found_when_the_parent_has_dropped_its_variables(screen, victim, home, tmp_path):
    def started_by_an_agent(home):
        kept = f"HOME={home} OBSIGEN_HOME={os.environ['OBSIGEN_HOME']} PATH=/usr/bin:/bin"
        parent = ("sh", "-c", f'env -i {kept} "$@"; exit $?', "sh")
        return Device((*parent, *PROGRAM), env=os.environ | screen.environment)

    with started_by_an_agent(tmp_path) as device:
        assert code(device, start(device)) == "no_consent"
    with started_by_an_agent(home) as device:
        started = start(device)
        screen.window().press("Skip")
        assert code(device, started) == "skipped"
