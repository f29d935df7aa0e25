"""What "Run all in this turn" covers, and what it never does."""

import sys

import pytest

from harness.device import Device
from harness.editor import Editor
from harness.observing import tree, wait_until
from harness.ways import WAYS
from tests.core.access.asking import code, start
from tests.core.access.test_policy import Managed

pytestmark = pytest.mark.slow


@pytest.fixture
def editor():
    with Editor() as running:
        yield running


@pytest.fixture
def device(victim):
    with Device() as running:
        yield running


def offered(question):
    return "run_all" in [button["answer"] for button in question["answers"]]


def run_all(device, editor):
    started = start(device, "sh -c : > made")
    editor.answer("run_all")
    assert device.finish(started)["exit_code"] == 0


def skipped(device, editor, line, folder="S", **arguments):
    started = device.start("run_command", folder=folder, command=line, **arguments)
    question = editor.answer("skip")
    assert code(device, started) == "skipped"
    return question


def test_it_covers_the_folders_commands_until_the_turn_ends_and_is_logged(device, editor, folder, cli):
    run_all(device, editor)
    for line in ("rm a.txt", "python3 -c 'print(1)' > one", "mv one two"):
        assert device.run(line)["exit_code"] == 0
    assert tree(folder) == {"made": "", "two": "1\n"} and len(editor.questions) == 1
    assert offered(skipped(device, editor, "rm two", meta={"turn": "another"}))
    device.call("end_turn")
    skipped(device, editor, "rm two")
    assert "the folder's other fenced commands in this turn" in " ".join(cli("audit").stdout.split())
    device.undo()
    assert tree(folder) == {"a.txt": "one\n"}


def test_it_answers_the_questions_that_wait_behind_it(device, editor, folder):
    calls = [start(device, f"echo > {name}", meta={"progressToken": name}) for name in "xyz"]
    wait_until(lambda: len(device.unasked) == 3)
    editor.answer("run_all")
    assert [device.finish(started)["exit_code"] for started in calls] == [0, 0, 0]
    assert len(editor.questions) == 1


def test_it_never_covers_the_fence_an_autorun_file_or_a_file_changed_outside(device, editor, folder, victim):
    (folder / ".envrc").write_text("a\n")
    run_all(device, editor)
    assert not offered(skipped(device, editor, "rm made", outside_fence=True))
    assert not offered(skipped(device, editor, "echo b > .envrc"))
    started = start(device, 'name=.env; echo b > "${name}rc"')
    assert not offered(editor.answer("skip")) and device.finish(started)["exit_code"] != 0
    device.call("read_file", path="S/a.txt")
    victim.write_text("mine\n")
    started = start(device, "echo theirs > a.txt")
    question = editor.answer("skip")
    device.finish(started)
    assert question["title"].startswith("Overwrite") and not offered(question)
    assert tree(folder) == {".envrc": "a\n", "a.txt": "mine\n", "made": ""}


def test_it_answers_for_no_other_folder_but_grants_a_command_what_run_does(device, editor, home, cli):
    (home / "T").mkdir()
    cli("share", home / "T")
    run_all(device, editor)
    assert offered(skipped(device, editor, "echo > b", folder="T"))
    assert not offered(skipped(device, editor, "cp a.txt ../T/b"))
    unnamed = "name=T; cp a.txt ../$name/b"
    assert device.run(unnamed)["exit_code"] == 0 and list(tree(home / "T")) == ["b"]
    cli("share", home / "T", "--ask", "always")
    assert device.run("name=T; cp a.txt ../$name/c")["exit_code"] != 0


def test_it_never_covers_a_command_that_undo_cannot(editor, victim, folder, cli):
    cli("config", "store-bytes", "10M")
    with Device(WAYS["snapshot"]) as device:
        run_all(device, editor)
        assert device.run("rm made")["exit_code"] == 0
        (folder / "large").write_bytes(bytes(6 * 1024**2))
        question = skipped(device, editor, "rm a.txt")
    assert question["details"][-1].startswith("Undo can't cover") and not offered(question)


def test_ask_always_neither_offers_it_nor_honours_an_earlier_one(device, editor, folder, cli):
    run_all(device, editor)
    cli("share", folder, "--ask", "always")
    device.call("list_folders")
    assert not offered(skipped(device, editor, "rm a.txt"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_a_policy_forbids_it_even_after_it_was_given(editor, victim, home, tmp_path):
    managed = Managed(tmp_path / "etc", home)
    bubblewrap, *options = managed.program
    with Device([bubblewrap, "--cap-add", "ALL", *options]) as device:  # so that the fence starts inside
        started = start(device, "echo > made")
        editor.answer("run_all")
        device.finish(started)
        managed.set("run_all = false")
        assert not offered(skipped(device, editor, "rm a.txt"))
    assert "Run all in this turn: never offered" in managed.cli("status").stdout
