"""What the device says of a turn or a call that is over."""

import hashlib
import sqlite3
import time
from contextlib import closing

import pytest

from harness.device import Device
from harness.observing import wait_until
from obsigen.core.road.keys import KeyUsed, UsedKeys
from obsigen.core.system.storage import state_dir

pytestmark = pytest.mark.slow


def test_the_users_own_files_come_first_and_the_rest_is_counted(cli, device, folder):
    (folder / "src").mkdir()
    (folder / "src/main.js").write_text("a")
    (folder / ".gitignore").write_text("node_modules/\n*.log\n")
    fill = "mkdir -p {0}/p && (cd {0}/p && touch $(seq 1200)); echo b >> src/main.js"
    device.run(fill.format("node_modules") + "; touch a.log")
    ended = device.call("end_turn")
    assert [change["path"] for change in ended["changes"]] == ["S/src/main.js", "S/a.log"]
    assert ended["unlisted"] == [{"folder": "S/node_modules", "count": 1202}]
    assert (ended["total"], ended["truncated"]) == (1204, True)
    story = cli("audit").stdout
    assert story.index("modified S/src/main.js") < story.index("1,202 paths in S/node_modules")

    device.run(fill.format("build"))  # which no rule ignores
    ended = device.call("end_turn")
    assert "S/src/main.js" in [change["path"] for change in ended["changes"][:2]]
    assert ended["unlisted"] == [{"folder": "S/build/p", "count": 203}]


def test_ending_a_turn_again_gives_its_changes_and_a_name_used_again_its_own(device):
    def end():
        ended = device.call("end_turn")
        return [change["path"] for change in ended["changes"]], ended["repeated"]

    device.meta = {"turn": "same"}
    assert end() == ([], False)
    for name in ("S/a", "S/b"):
        device.call("write_file", path=name, content="x")
        assert [end(), end(), end()] == [([name], False), ([name], True), ([name], True)]
    device.call("read_file", path="S/a")
    assert end() == ([], False)


def test_a_refused_result_creates_nothing(device, home):
    assert device.refusal("save_result", name="r.docx", content="text")["code"] != "read_only"
    assert device.refusal("save_result", name="id_rsa", content="x")["code"] == "secret"
    assert not (home / "Obsigen").exists()
    device.call("save_result", name="r.md", content="text")
    assert (home / "Obsigen/r.md").read_text() == "text"


def test_a_repeat_after_a_restart_says_how_far_the_call_got(device, folder):
    calls = {
        "done": ("write_file", {"path": "S/a", "content": "x"}),
        "not_run": ("write_file", {"path": "/outside", "content": "x"}),
        "interrupted": ("run_command", {"folder": "S", "command": "touch began; sleep 600"}),
    }
    started = [device.start(tool, meta={"key": key}, **arguments) for key, (tool, arguments) in calls.items()]
    for call in started[:2]:
        device.finish(call)
    wait_until((folder / "began").exists)
    device.kill()
    with Device() as restarted:
        for key, (tool, arguments) in calls.items():
            refusal = restarted.refusal(tool, meta={"key": key}, **arguments)
            assert (refusal["code"], refusal["outcome"]) == ("already_done", key)


def test_a_key_stored_without_an_outcome_stays_used_and_none_is_claimed():
    with closing(sqlite3.connect(state_dir() / "keys.sqlite", isolation_level=None)) as old:
        old.execute("CREATE TABLE used (digest BLOB PRIMARY KEY, at INTEGER) WITHOUT ROWID")
        old.execute("INSERT INTO used VALUES (?, ?)", (hashlib.sha256(b"stdio:k").digest()[:16], time.time()))
        old.execute("PRAGMA user_version = 1")
    for _ in range(2):
        with pytest.raises(KeyUsed) as caught:
            UsedKeys("stdio").claim("k")
        assert caught.value.outcome == "unknown"
