"""A real Runtime, a real notification server, and a real mouse."""

import os
import signal
import sys

import pytest

from harness.device import Device
from harness.observing import tree, wait_until
from tests.core.access.asking import code, start

if sys.platform != "linux":
    pytest.skip("desktop notifications are Linux only", allow_module_level=True)

from jeepney import HeaderFields, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from tests.support.desktop import LEFT, MIDDLE, Desktop


@pytest.fixture
def device(desktop, victim):
    with desktop.device() as running:
        yield running


def test_the_dialog_reads_as_documented_and_run_runs(desktop, home, cli):
    (home / "Quality").mkdir()
    (home / "Quality/causes.py").write_text("import sys; print(sys.argv[1])")
    cli("share", home / "Quality")
    with desktop.device() as device:
        line = "python3 causes.py complaints-2026.xlsx"
        label = {"label": "Count complaints by cause"}
        started = device.start("run_command", folder="Quality", command=line, meta=label)
        first = desktop.answer("Show more")
        shown = desktop.dialog()
        desktop.click(MIDDLE)
        desktop.await_menu()
        desktop.choose("Run")
        assert device.finish(started)["stdout"] == "complaints-2026.xlsx\n"
    assert shown.title == '(2/2) Run a command in the "Quality" folder?'
    assert f"{first.body}\n{shown.body}".split("\n") == [
        'The agent says: "Count complaints by cause"',
        line,
        "The command sees only the shared folders.",
        "It runs a program that can change files.",
        "It has no internet, and undo covers it.",
    ]
    assert shown.buttons == ["Run", "Skip", "To terminal", "Run all in this turn"]


def test_only_run_runs(desktop, device, victim):
    def middle_click_and_leave_the_menu():
        desktop.click(MIDDLE)
        desktop.choose(None)
        desktop.close_dialog()

    for refuse in (
        lambda: desktop.press("Skip"),
        lambda: desktop.click(LEFT),
        desktop.close_dialog,
        middle_click_and_leave_the_menu,
    ):
        started = start(device)
        desktop.dialog()
        refuse()
        assert code(device, started) == "skipped"
        assert victim.exists()
        wait_until(lambda: not desktop.on_screen())
    started = start(device)
    desktop.answer("Run")
    assert device.finish(started)["exit_code"] == 0
    assert not victim.exists()


def test_to_terminal_hands_the_command_over_and_runs_nothing(desktop, terminal, victim, folder):
    with desktop.device(terminal) as device:
        started = start(device)
        desktop.answer("To terminal")
        assert code(device, started) == "handed_to_terminal"
    assert desktop.clipboard() == f"cd {folder} && rm a.txt"
    terminal.expect(f"on your clipboard:\ncd {folder} && rm a.txt\n")
    assert victim.exists() and terminal.prompts == 0


@pytest.mark.parametrize("ending", ["cancel", "lost connection", "Ctrl-C"])
def test_a_request_that_ends_takes_its_dialog_away(ending, desktop, device, victim):
    started = start(device)
    desktop.dialog()
    if ending == "cancel":
        device.cancel(started)
    elif ending == "lost connection":
        device.process.stdin.close()
    else:
        device.process.send_signal(signal.SIGINT)
    wait_until(lambda: not desktop.on_screen())
    device.close()
    assert victim.exists()


def test_one_dialog_at_a_time_while_other_requests_go_on_and_a_flood_is_refused(desktop, device, folder):
    flood = [start(device, f"echo > {number}") for number in range(8)]
    wait_until(lambda: sum(started.done() for started in flood) == 5)
    assert {code(device, started) for started in flood if started.done()} == {"busy"}
    assert device.call("read_file", path="S/a.txt")["text"] == device.run("cat a.txt")["stdout"] == "one\n"
    approved = desktop.dialog().body.split("\n")[0].removeprefix("echo > ")
    assert len(desktop.dialogs) == desktop.on_screen() == 1
    desktop.press("Run")
    desktop.answer("Skip")
    desktop.answer("Skip")
    assert sum("error" not in device.finish(started) for started in flood) == 1
    assert set(tree(folder)) == {"a.txt", approved}


def test_a_pause_takes_the_dialog_away_and_refuses_those_waiting(desktop, device, victim, cli):
    waiting = [start(device), start(device, "rm -f a.txt")]
    desktop.dialog()
    cli("pause")
    assert [code(device, started) for started in waiting] == ["paused", "paused"]
    wait_until(lambda: not desktop.on_screen())
    assert victim.exists() and len(desktop.dialogs) == 1


def test_markup_stays_text(desktop, device):
    line = "rm '<b>a</b>' '<img src=\"x\"/>' '&amp;'"
    started = start(device, line)
    shown = desktop.answer("Skip")
    assert "<" not in shown.markup and shown.body.startswith(line + "\n")
    assert code(device, started) == "skipped"


def test_a_long_command_can_be_approved_only_after_all_of_it_was_shown(desktop, device, victim):
    line = f"echo {'x' * 100}; rm a.txt"
    started = start(device, line)
    first = desktop.answer("Show more")
    assert first.title.startswith("(1/2)") and "Run" not in first.buttons
    last = desktop.answer("Run")
    assert (first.body + last.body).startswith(line + "\n")
    assert device.finish(started)["exit_code"] == 0 and not victim.exists()


def test_a_very_long_command_leads_to_the_terminal(desktop, terminal, victim):
    with desktop.device(terminal) as device:
        started = start(device, f"echo {'x' * 3000}; rm a.txt")
        assert f"{'x' * 3000}; rm a.txt" in terminal.answer("r")
        assert device.finish(started)["exit_code"] == 0
    (notice,) = desktop.notifications
    assert "terminal" in notice.body and not notice.buttons


@pytest.mark.heavy
def test_when_the_notification_server_dies_the_terminal_asks(terminal, victim, tmp_path):
    with Desktop(tmp_path) as desktop, desktop.device(terminal) as device:
        started = start(device)
        desktop.dialog()
        desktop.dunst.kill()
        assert "rm a.txt" in terminal.answer("s")
        assert code(device, started) == "skipped"


@pytest.mark.heavy
def test_a_notification_server_without_buttons_is_not_used(terminal, victim, tmp_path):
    with Desktop(tmp_path) as desktop, desktop.device(terminal) as device:
        desktop.dunst.kill()
        with open_dbus_connection(desktop.environment["DBUS_SESSION_BUS_ADDRESS"], auth_timeout=60) as server:
            claim = message_bus.RequestName("org.freedesktop.Notifications")
            wait_until(lambda: server.send_and_get_reply(claim).body[0] in (1, 4))
            started = start(device)
            while (call := server.receive(timeout=60)).header.fields[
                HeaderFields.member
            ] != "GetCapabilities":
                pass
            server.send(new_method_return(call, "as", (["body"],)))
            terminal.answer("s")
        assert code(device, started) == "skipped"
        assert desktop.notifications == []


@pytest.mark.parametrize("address", [None, "unix:path={home}/no-bus", "nonsense"])
def test_with_no_desktop_and_no_terminal_the_refusal_names_the_fix(address, victim, home):
    bus = {"DBUS_SESSION_BUS_ADDRESS": address.format(home=home)} if address else {}
    with Device(env={**os.environ, **bus}) as device:
        error = device.refusal("run_command", folder="S", command="rm a.txt")
    assert error["code"] == "no_consent" and "in a terminal" in error["message"]
    assert victim.exists()


def test_lending_is_among_the_three_buttons_that_every_desktop_shows(desktop, device, folder):
    (folder / ".env").write_text("MODE=staging\n")
    started = start(device, ". ./.env; echo $MODE")
    desktop.answer("Show more")
    assert desktop.answer("Run with .env").buttons[:3] == ["Run", "Run with .env", "Skip"]
    assert device.finish(started)["stdout"] == "staging\n"
