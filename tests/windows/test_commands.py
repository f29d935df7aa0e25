"""Commands have no fence, so each one asks. A job ends them, and the snapshot undoes them."""

import sys

import psutil
import pytest

from harness.device import Device
from harness.observing import tree, wait_until
from harness.ways import runtime_after
from obsigen.app.cli.main import main
from obsigen.core.access.questions import Answer
from obsigen.core.access.share import Asking, editing_settings
from obsigen.dialogs.board import Attendant
from tests.windows.conftest import User

CHILD = "import os, time; print(os.getpid(), $PID, file=open('pids', 'w'), flush=True); time.sleep(600)"
WITH_A_CHILD = f'& "{sys.executable}" -c "{CHILD}"'


def started_processes(folder):
    pids = wait_until(lambda: (folder / "pids").exists() and (folder / "pids").read_text().split())
    processes = [psutil.Process(int(pid)) for pid in pids]
    assert [process.is_running() for process in processes] == [True, True]
    return processes


def test_every_command_asks_every_time_whatever_the_settings_say(user, folder):
    with editing_settings() as settings:
        lenient = {"ask": Asking.OUTSIDE, "allow": ("Set-Content",)}
        settings.shares = (settings.shares[0].model_copy(update=lenient),)
    assert user.run("Set-Content a.txt one")["exit_code"] == 0
    (folder / "a.txt").unlink()
    for line in ("Set-Content a.txt one", "ls"):
        assert user.run(line, Answer.SKIP)["error"]["code"] == "skipped"
    assert (len(user.asked), tree(folder)) == (3, {})
    for question in user.asked:
        assert list(question.answers) == [Answer.RUN, Answer.SKIP]
        assert question.warning and "all your rights" in question.details[0]


def test_the_model_is_told_of_powershell_and_what_is_refused(user):
    tools = user.device.request("tools/list").result(60)["result"]["tools"]
    (command,) = (tool for tool in tools if tool["name"] == "run_command")
    assert "PowerShell" in command["description"] and "Bash" not in str(tools)
    assert "tty" not in command["inputSchema"]["properties"]
    assert "job_input" not in [tool["name"] for tool in tools]
    assert "PowerShell" in user.device.call("list_folders")["note"]
    for name, value in {"tty": True, "keep": True, "hosts": ["example.invalid"], "secrets": [".env"]}.items():
        assert f"`{name}` needs the fence" in user.run("ls", **{name: value})["error"]["message"]
    assert not user.asked


def test_text_input_status_and_folder_arrive_whole(user, folder):
    (folder / "Q3 [final] 'ü'").mkdir()
    line = (
        """'say "€ 漢字" \\' + "  two`n"; Split-Path -Leaf $PWD; [Console]::In.ReadToEnd(); cmd /c exit 7"""
    )
    ran = user.run(line, cwd="Q3 [final] 'ü'", stdin="Zoë")
    assert ran["stdout"].splitlines() == ['say "€ 漢字" \\  two', "", "Q3 [final] 'ü'", "Zoë"]
    assert (ran["exit_code"], ran["stderr"], ran["notes"]) == (7, "", [])
    assert user.run("$INPUT | % { '\u2019\u2019<' + $_ }; cmd /c exit 3", stdin="Müller\n€\n") | {
        "stderr": ""
    } == (ran | {"stdout": "\u2019<Müller\r\n\u2019<€\r\n", "exit_code": 3})
    failed = user.run("Get-Item missing.txt")
    assert (failed["exit_code"], "missing.txt" in failed["stderr"], "\x1b" in failed["stderr"]) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("cmd /c exit 4", 4), ("Get-Item none", 1)])
def test_a_table_arrives_however_the_command_ends(user, ending, status):
    ran = user.run(f"[pscustomobject]@{{ Region = 'North'; Sales = 12 }}; {ending}")
    assert (ran["stdout"].split()[-2:], ran["exit_code"]) == (["North", "12"], status)


def test_secret_variables_stay_behind(folder, monkeypatch):
    monkeypatch.setenv("Sales_Api_Token", "made-up")
    monkeypatch.setenv("SALES_REGION", "north")
    assert main(["share", str(folder)]) == 0
    with Device() as device, Attendant() as attendant:
        ran = User(device, attendant).run('"[$env:SALES_API_TOKEN] [$env:SALES_REGION]"')
    assert ran["stdout"].strip() == "[] [north]"


def test_what_a_command_changed_is_undone_byte_for_byte(user, folder, cli):
    (folder / "old").mkdir()
    for name in ("a.txt", "b.txt", "old/c.txt", ".env"):
        (folder / name).write_bytes(name.encode() + b"\r\n\n")
    before = tree(folder)
    line = (
        "Add-Content a.txt x; Rename-Item b.txt B2.txt; Remove-Item -Force -Recurse old, .env; mkdir new; 1 "
        "> new/d"
    )
    assert user.run(line)["exit_code"] == 0
    user.device.call("end_turn")
    assert sorted(tree(folder)) == ["B2.txt", "a.txt", "new/d"]
    assert "powershell" in cli("audit").stdout
    user.device.undo()
    assert tree(folder) == before


@pytest.mark.parametrize("end", ["timeout", "pause", "death", "job_stop"])
def test_nothing_of_a_command_outlives_its_end(user, folder, cli, end):
    started = user.start(
        WITH_A_CHILD, timeout_s=15 if end == "timeout" else 600, background=end == "job_stop"
    )
    processes = started_processes(folder)
    if end == "timeout":
        assert user.device.finish(started)["timed_out"]
    elif end == "pause":
        cli("pause")
        assert user.device.finish(started)["error"]["code"] == "paused"
    elif end == "job_stop":
        user.device.call("job_stop", job=user.device.finish(started)["job"])
    else:
        user.device.kill()
    assert not psutil.wait_procs(processes, timeout=30)[1]


def test_a_policy_that_forbids_leaving_the_fence_forbids_every_command(folder):
    prelude = """
from obsigen.core.access import policy
policy._read_rules = lambda _: policy.parse_rules(b"outside_fence = false")
"""
    assert main(["share", str(folder)]) == 0
    with Device(runtime_after(prelude)) as device:
        assert "administrator" in device.refusal("run_command", folder="S", command="ls")["message"]
        device.call("write_file", path="S/a.txt", content="the tools still work")
