"""Which program the extension starts, and what it says when it can't work: its own code, run by Node."""

import shutil
import sys
from pathlib import Path

import pytest

from harness.device import PROGRAM
from harness.linked import log_in
from tests.forge.bridge import Bridge
from tests.forge.functions import evaluate

pytestmark = pytest.mark.heavy

WELL = {
    "platform": "linux",
    "folder": "/a",
    "failure": None,
    "signingIn": None,
    "typedTenant": "",
    "fenceFault": None,
    "models": 1,
}


def test_a_turn_has_one_state_after_each_event():
    working = {"phase": "working", "status": "Working", "cause": None, "reason": "", "can": ["stop"]}
    done = {"phase": "ended", "status": "", "cause": "done", "reason": "", "can": ["send", "accept"]}
    reviewing = done | {"phase": "reviewing", "status": "Reviewing", "can": ["stop", "send"]}
    offline, paused = {"status": {"online": False}}, {"status": {"online": True, "paused": True}}
    by_user, by_reload = ({"stop": {"cause": cause, "reason": cause}} for cause in ("user", "window_closed"))
    table = [
        (working, {}, "working", "Working", ["stop"]),
        (working, paused, "waiting", "This computer is paused", ["stop"]),
        (working, offline, "waiting", "Waiting for the tenant", ["stop"]),
        (working, {"status": None}, "waiting", "Waiting for the Runtime", ["stop"]),
        (working, by_user | offline, "ended", "user", []),
        (working, by_reload, "ended", "window_closed", []),
        (working, {"isGone": True}, "ended", "The tenant no longer", ["send"]),
        (reviewing, paused, "working", "Reviewing", ["stop", "send"]),
        (reviewing, offline, "ended", "", ["send"]),
        (done, by_user, "ended", "user", ["send"]),
        (done, by_reload | offline, "ended", "", ["send", "accept"]),
    ]
    usual = {"stop": None, "isGone": False, "status": {"online": True}}
    states = evaluate("turnState", "stateOf", *(usual | event | {"news": news} for news, event, *_ in table))
    for state, (*given, name, text, can) in zip(states, table, strict=True):
        assert (state["name"], state["text"][: len(text) or None], state["can"]) == (name, text, can), given


def test_no_program_comes_from_the_workspace_or_from_path(home, folder, monkeypatch):
    installed = home / ".local/bin/obsigen-runtime"
    for path in (installed, folder / "python3", folder / "obsigen-runtime"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o755)
    (home / "link").symlink_to(folder / "python3")
    monkeypatch.setenv("PATH", f"{folder}:{Path(shutil.which('node')).parent}")
    usual = {"runtimePath": "", "pythonPath": "", "zipapp": "/forge.pyz", "workspace": [str(folder)]}
    choices = [
        {},
        {"workspace": [str(home)]},
        {"workspace": [str(home / ".local")]},
        {"pythonPath": str(home / "link"), "workspace": []},
        {"pythonPath": str(home / "link")},
        {"runtimePath": str(folder / "obsigen-runtime")},
        {"runtimePath": "obsigen-runtime"},
    ]
    found, at_home, in_local, named, *refused = evaluate(
        "programs", "programs", *(usual | c for c in choices)
    )
    assert [str(installed)] in found
    assert not [program for program in found if program[0].startswith(str(folder))]
    assert at_home == found
    assert in_local == [program for program in found if program != [str(installed)]]
    assert named == [[str(home / "link"), "-I", "/forge.pyz"]]
    assert refused == [[], [], []]


@pytest.mark.skipif(sys.platform != "linux", reason="it hides bubblewrap")
def test_each_obstacle_gets_one_message_with_the_next_step(folder, tenant, cli):
    cli("share", folder)
    log_in(tenant)
    no_bubblewrap = (
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--ro-bind",
        "/dev/null",
        shutil.which("bwrap"),
        *PROGRAM,
    )
    with Bridge(folder, program=no_bubblewrap) as bridge:
        fault = bridge.ask("fence")
        bridge.ask("connect")
        well = WELL | {"status": bridge.await_status(online=True, older_runtime=False)}
    beside_older = well["status"] | {"older_runtime": True}
    obstacles = [{}, {"fenceFault": fault}, {"status": beside_older}, {"models": 0}]
    none, fence, older, models = evaluate("notices", "noticeFor", *(well | each for each in obstacles))
    assert none is None
    assert "apt install bubblewrap" in fence["cause"]
    assert fence["passable"]
    assert older["title"] == "An older Runtime is running"
    assert "administrator" in models["text"]
    assert not any(notice.get("passable") for notice in (older, models))
