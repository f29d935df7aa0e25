"""A whole agent in the fence. A shell stands in for the agent, and the test's own server for its provider."""

import json
import os
import signal
import subprocess
import termios

import pytest

from harness.device import PATIENCE, PROGRAM
from harness.observing import tree
from obsigen.app.cli.agent_run import profile_for
from obsigen.app.cli.relay import EscapeFilter
from obsigen.core.base.profiles import load_profile
from tests.core.access.test_policy import managed  # noqa: F401
from tests.core.fence.conftest import linux_only, put_first_on_path

pytestmark = linux_only
# Reads a request, tells the hook as Claude Code does, and runs it.
AGENT = """#!/bin/bash
trap 'echo "caught Ctrl-C"' INT
trap 'echo continued' CONT
trap 'echo "resized to $(stty size)"' WINCH
while echo "ready $((++n))"; do
  until read -r -t 0.2 request; do :; done
  printf '{"prompt": "request %s"}' $n | "$OBSIGEN_HOOK" before
  eval "$request"
done
"""


@pytest.fixture
def agent(home, folder, cli, terminal, monkeypatch):
    (home / "tools").mkdir()
    (home / "tools/claude").write_text(AGENT)
    (home / "tools/claude").chmod(0o755)
    put_first_on_path(monkeypatch, home / "tools")
    cli("share", folder)
    started = []

    def start():
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.tty)
        command = terminal.wrap([*PROGRAM, "agent", "--", "claude"])
        started.append(subprocess.Popen(command, start_new_session=True, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_an_agent_has_a_terminal_its_hosts_and_a_turn_for_each_request(
    agent, terminal, serve, folder, home, cli, monkeypatch
):
    def request(line):
        terminal.type(line + "\r")
        return terminal.expect("\nready ")

    port = serve().port
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    monkeypatch.setenv("OTHER_API_KEY", "canary")
    (folder / ".env").write_text("canary")
    (home / "T").mkdir()
    (home / "T/plans").write_text("canary")
    cli("share", home / "T")
    monkeypatch.chdir(folder)
    modes, process = termios.tcgetattr(terminal.tty), agent()
    assert f"localhost:{port} api.anthropic.com:443" in terminal.answer("y")
    assert "can read that sign-in" in terminal.expect("ready 1")

    assert "\nhello made-up\n" in request('echo "$(curl -s $ANTHROPIC_BASE_URL/page) $ANTHROPIC_API_KEY"')
    request(f"cat .env ~/T/plans ~/.obsigen/config/* {os.ttyname(terminal.tty)}; env; echo me >~/.sign-in")
    assert "canary" not in terminal.text and '"shares"' not in terminal.text
    assert "\x1b]52" not in request(r"printf '\033]52;c;eA==\a\033[1mbold\n'") and "\x1b[1m" in terminal.text
    termios.tcsetwinsize(terminal.tty, (33, 99))
    terminal.expect("resized to 33 99")
    terminal.type("\x03")
    terminal.expect("caught Ctrl-C")
    terminal.type("\x1a")
    terminal.expect("continued")

    request("echo one >a; exec 7>>log; echo one >&7")
    request("echo two >a; echo two >b; echo two >&7")
    assert [turn["label"] for turn in json.loads(cli("turns", "--json").stdout)["turns"]] == [
        "request 5",
        "request 4",
    ]
    cli("undo")
    assert tree(folder) == {".env": "canary", "a": "one\n", "log": "one\n"}
    cli("end-turn")
    cli("undo")
    assert tree(folder) == {".env": "canary"}
    terminal.type("exit 7\r")
    assert (process.wait(PATIENCE), termios.tcgetattr(terminal.tty)) == (7, modes)
    story = cli("audit").stdout
    assert "created S/a" in story and f"Reached   localhost:{port}" in story and "request 4" not in story

    process = agent()
    terminal.expect("ready 1")
    assert ("\nme\n" in request("cat ~/.sign-in"), terminal.prompts) == (True, 1)
    cli("pause")
    assert (process.wait(PATIENCE), termios.tcgetattr(terminal.tty)) == (1, modes)
    cli("resume")

    cli("agent", "--forget", "--", "claude")
    process = agent()
    terminal.answer("s")
    assert (process.wait(PATIENCE), list(home.rglob(".sign-in"))) == (1, [])


@pytest.mark.slow
def test_any_program_runs_with_pipes_and_only_the_hosts_typed(cli, folder, serve):
    cli("share", folder)
    line = f"cat; curl -fsS http://localhost:{(port := serve().port)}/page"
    assert cli("agent", "--", "sh", "-c", line, input="in", status=7).stdout == "in"
    assert cli("agent", "--host", f"localhost:{port}", "--", "sh", "-c", line).stdout == "hello"
    assert "no program" in cli("agent", "--", "no-such-agent", status=1).stderr


@pytest.mark.slow
def test_a_signal_stops_the_agent_and_gives_the_terminal_back(agent, terminal, cli, folder):
    cli("share", folder, "--network", "on")
    modes, process = termios.tcgetattr(terminal.tty), agent()
    assert "any host" in terminal.expect("ready 1")
    assert termios.tcgetattr(terminal.tty) != modes
    process.send_signal(signal.SIGTERM)
    assert (process.wait(PATIENCE), termios.tcgetattr(terminal.tty)) == (130, modes)


@pytest.mark.parametrize("rule", ["stdio = false", 'ask = "risky"'])
def test_a_policy_that_an_agent_would_pass_by_refuses_it(managed, folder, rule):  # noqa: F811
    managed.set(rule)
    managed.cli("share", folder)
    assert "administrator" in managed.cli("agent", "--", "true", status=1).stderr


@pytest.mark.parametrize("program", load_profile("agents"))
def test_each_profile_has_hosts_and_a_hook(program):
    profile = profile_for(f"/usr/bin/{program}")
    assert all(host.endswith(":443") for host in profile.wanted_hosts())
    assert "{hook}" in str([profile.arguments, [json.loads(text) for text in profile.files.values()]])


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        (
            "é\x1b[1;31m\x1b[?2004h\x1b7\x1b(B\x1b]0;title\x07\x1b]8;;http://a.test\x1b\\\x1b]11;?\x07\x1b[18t",
            None,
        ),
        ("a\x1b]52;c;?\x07b\x1b]1337;File=x\x1b\\c", "abc"),
        ("a\x1bP@kitty-cmd{}\x1b\\b\x1b_Gt=f;x\x1b\\c\x1b[21t\x1b[5i\x05", "abc"),
        ("\x1b\x1b[21t]52;c;?\x07", "]52;c;?\x07"),
        ("\x9d52;c;?\x07\x1b\x05]52;c;?\x07", "52;c;?\x07"),
        ("\x1b]52;c;\x1b[1mx", "]52;c;\x1b[1mx"),
    ],
)
def test_only_what_draws_reaches_the_real_terminal_however_it_is_cut(printed, shown):
    data = printed.encode()
    for cut in range(len(data)):
        escapes = EscapeFilter()
        assert (escapes.passed(data[:cut]) + escapes.passed(data[cut:])).decode() == (shown or printed)
