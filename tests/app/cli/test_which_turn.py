"""A command that names no turn acts on the one that the user means, and both sides are told what it did."""

import pytest

from harness.device import PATIENCE, Device
from harness.observing import tree, wait_until
from obsigen.core.undo.isolated.copies import waiting_turns
from obsigen.tools.catalog import TOOLS
from obsigen.tools.review import Undone
from obsigen.wire.protocol.messages import render_for_model
from tests.core.fence.conftest import linux_only
from tests.support.repositories import GIT, commit_all


@pytest.fixture
def other(home):
    (path := home / "T").mkdir()
    return path


def write(device, turn, *paths):
    device.meta["turn"] = turn
    for path in paths:
        device.call("write_file", path=path, content=turn)
    device.call("end_turn")


@pytest.mark.slow
def test_apply_discard_and_undo_keep_to_what_diff_shows_in_a_share(cli, folder, other, monkeypatch):
    cli("share", folder, "--isolated")
    cli("share", other, "--isolated")
    monkeypatch.chdir(folder)
    with Device() as device:
        write(device, "wanted", "S/a")
        write(device, "elsewhere", "T/a")
        cli("apply")
        assert (tree(folder), tree(other)) == ({"a": "wanted"}, {})
        write(device, "unwanted", "S/a")
        write(device, "elsewhere again", "T/a")
    assert "unwanted, changed only a copy" in cli("undo", status=1).stderr
    assert tree(folder) == {"a": "wanted"}
    assert "Discarded turn unwanted" in cli("discard").stdout
    assert "waits for another folder" in cli("discard", status=1).stderr
    assert len(waiting_turns()) == 2
    cli("undo")
    assert tree(folder) == {}


@pytest.mark.slow
def test_a_path_that_starts_like_a_share_is_not_taken_for_it(cli, folder, other, monkeypatch):
    cli("share", folder)
    cli("share", other)
    monkeypatch.chdir(folder)
    with Device() as device:
        write(device, "one", "S/T/a", "S/S/b", "S/c")
        write(device, "two", "T/a")
    for path in ("T", "T/a", "S"):
        assert f"--path ./{path} for" in cli("undo", "--path", path, status=1).stderr
    for path in ("./T", "S/b", "S/c"):
        cli("undo", "--path", path)
    assert (tree(folder), tree(other)) == ({}, {"a": "two"})


def test_undo_in_a_renamed_share_tells_where_its_turns_are(cli, folder, home, monkeypatch):
    cli("share", folder)
    with Device() as device:
        write(device, "one", "S/a")
    cli("share", moved := folder.rename(home / "Moved"))
    monkeypatch.chdir(moved)
    assert f"Turns did change {folder}" in cli("undo", status=1).stderr


@linux_only
def test_undo_names_the_job_that_it_stops_and_the_model_is_not_told_to_start_over(cli, folder, device):
    device.run("touch a; sleep 60", background=True)
    call = device.start("run_command", folder="S", command="touch b; sleep 60")
    wait_until((folder / "b").exists)
    assert "(touch, sleep) would be stopped" in cli("undo", "--dry-run").stdout
    assert "(touch, sleep) was stopped" in cli("undo").stdout
    assert "Do not send the call again" in str(call.result(PATIENCE))


def test_the_model_is_told_which_changes_wait_and_what_was_renamed(cli, folder, other):
    (folder / "old").write_text("text")
    cli("share", folder)
    cli("share", other, "--isolated")
    with Device(arguments=["--agent"]) as agent:
        agent.text("move_path", source="S/old", destination="S/new")
        agent.text("write_file", path="T/a", content="a")
        text = agent.text("end_turn")
    assert "renamed S/old to S/new" in text and "Those in T wait in a copy" in text


@pytest.mark.parametrize(
    ("restored", "left", "start"),
    [([], ["S/a"], "nothing of turn"), (["S/b"], ["S/a"], "only part of turn"), (["S/b"], [], "turn")],
)
def test_the_model_is_told_how_much_was_undone(restored, left, start):
    reasons = dict.fromkeys(left, "changed since")
    result = Undone(
        turn="t",
        restored=restored,
        conflicts=left,
        reasons=reasons,
        state="done",
        can_undo=True,
        can_redo=False,
    )
    text = render_for_model(TOOLS["undo_turn"], result, size=10_000, with_fields=False).decode()
    assert f"Undid {start} t" in text and ("left alone S/a: changed since" in text) == bool(left)


@pytest.mark.slow
def test_undo_counts_gits_own_files_and_names_the_rest(cli, folder):
    (folder / "a").write_text("a")
    commit_all(folder)
    cli("share", folder, "--ask", "outside")
    with Device() as device:
        assert device.run(f"echo b > a; {GIT} commit -qam b")["exit_code"] == 0
        device.call("end_turn")
    assert "S/.git/index" in cli("undo", "--dry-run").stdout
    named, counted = cli("undo").stdout.splitlines()[1:3]
    assert named.split() == ["restored", "S/a"] and "git's own files in S/.git: " in counted
