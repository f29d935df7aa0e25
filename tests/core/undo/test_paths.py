"""`diff --path`, `diff --all` and `undo --path`."""

import json
import subprocess

import pytest

from harness.observing import tree
from obsigen.core.base.errors import Problem
from obsigen.core.undo.history import find_turn
from obsigen.core.undo.restore.restorer import Restorer
from obsigen.core.undo.restore.undoing import redo_turn, undo_turn
from tests.support.undo import plant, turn


@pytest.mark.slow
def test_one_file_is_taken_out_and_is_the_users_from_then_on(folder, device, cli):
    plant(folder, {"a": "old", "b": "old"})
    turn(device, "echo new | tee a b c")
    assert "Undid part of" in device.undo("--path", "S/a").stdout
    assert tree(folder) == {"a": "old", "b": "new\n", "c": "new\n"}
    assert json.loads(cli("turns", "--json").stdout)["turns"][0]["state"] == "partly undone"
    assert "You undid part of turn" in cli("audit").stdout
    assert "modified S/a  (undone)\nmodified S/b\n" in cli("diff", "--names").stdout
    assert [path for path, state in find_turn(None).path_states().items() if state == "undone"] == [
        str(folder / "a")
    ]
    with pytest.raises(Problem, match="already undone"):
        undo_turn(None, paths=["S/a"])
    redo_turn()
    assert tree(folder) == dict.fromkeys("abc", "new\n")
    undo_turn(None, paths=[str(folder / "a"), "S/c"])
    (folder / "a").write_text("mine")
    assert not undo_turn(None).conflicts and find_turn(None).standing.state == "undone"
    assert tree(folder) == {"a": "mine", "b": "old"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "path", "expected"),
    [
        ("mv a moved", "S/moved", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mv a d/x", "S/d/x", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mv d e", "S/e/x", {"a": "1", "d/x": "2", "e/y": "3"}),
        ("mv d e", "S/d/", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mv a b; sed -i s/1/4/ b", "S/b", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("echo 4 >> a; mv a b; mv b c", "S/a", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mv d e; sed -i s/^/4/ e/x e/y; rm a", "S/e", {"d/x": "2", "d/y": "3"}),
        ("mkdir n; mv a n; mv n m; echo 4 >> m/a", "S/m", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mv d e; mv a e/", "S/e/a", {"a": "1", "e/x": "2", "e/y": "3"}),
        ("rm a; echo 4 > t; mv t b", "S/b", {"d/x": "2", "d/y": "3"}),
        ("rm -r a d", "S\\d\\y", {"d/y": "3"}),
        ("mv d/x x; rm -r d; echo 4 > d", "S/x", {"a": "1", "d/x": "2"}),
        ("mv a b; mkdir a; mv b a/in; echo 4 > a/new", "S/a/in", {"a": "1", "d/x": "2", "d/y": "3"}),
        ("mkdir -p n/m; echo 4 > n/m/z; rm a", "S/n/m/z", {"d/x": "2", "d/y": "3"}),
        ("echo 4 > a; echo 5 > a-wal; rm d/x", "S/a", {"a": "1", "d/y": "3"}),
    ],
)
def test_companions_go_back_too_and_the_rest_can_follow(folder, device, command, path, expected):
    plant(folder, before := {"a": "1", "d/x": "2", "d/y": "3"})
    turn(device, f"{command}; printf '' > other")
    after = tree(folder)
    report = undo_turn(None, paths=[path])
    assert (tree(folder), report.conflicts, report.kept) == (expected | {"other": ""}, [], [])
    assert not [path for path in folder.iterdir() if path.is_dir() and not any(path.iterdir())]
    assert not (folder / "n").exists()
    assert not undo_turn(None).conflicts and tree(folder) == before
    assert not redo_turn().conflicts and tree(folder) == after


def test_a_file_that_the_tools_moved_and_edited_goes_back_to_its_old_name(folder, either):
    plant(folder, {"a": "old"})
    either.call("move_path", source="S/a", destination="S/b")
    either.call("edit_file", path="S/b", edits=[{"old": "old", "new": "new"}])
    either.call("write_file", path="S/other", content="")
    either.call("end_turn")
    undo_turn(None, paths=["S/b"])
    assert tree(folder) == {"a": "old", "other": ""}


def test_a_repositorys_history_goes_back_whole(folder, device):
    git = "git -c user.name=a -c user.email=a@example.com"
    subprocess.run(
        f"git init -q -b main; {git} commit -q --allow-empty -m one", shell=True, cwd=folder, check=True
    )
    turn(device, f"echo 1 > a; git add a; {git} commit -qm two")
    undo_turn(None, paths=["S/.git/objects"])
    status = subprocess.check_output("git fsck; git log --format=%s; git status -s", shell=True, cwd=folder)
    assert status == b"one\n?? a\n"


@pytest.mark.slow
def test_a_conflict_is_forced_for_that_path_alone(folder, device):
    plant(folder, {"a b": "old", "c": "old"})
    turn(device, "echo new | tee 'a b' c")
    (folder / "a b").write_text("mine")
    assert "'--path=S/a b' --force" in device.undo("--path", "S/a b", status=3).stdout
    undo_turn(None, paths=["S/a b"], force=True)
    assert tree(folder) == {"a b": "old", "c": "new\n"}
    undo_turn(None, paths=["S/c"])
    assert find_turn(None).standing.state == "undone"


def test_an_undo_of_one_path_that_was_cut_short_is_finished_and_goes_no_further(folder, device, monkeypatch):
    turn(device, "echo new | tee a b")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Restorer, "run", lambda *_: 1 / 0)
        undo_turn(None, paths=["S/a"])
    undo_turn(None)
    assert tree(folder) == {"b": "new\n"}


def test_a_path_that_the_turn_did_not_change_names_the_turn_that_did(folder, device):
    turn(device, "echo 1 > a")
    first = find_turn(None).id
    turn(device, "echo 2 > ab")
    for path, advice in (("S/a", first), ("S/none", "--names"), ("", "--names")):
        with pytest.raises(Problem, match=f"did not change.*{advice}"):
            undo_turn(None, paths=["S/ab", path])
    with pytest.raises(Problem, match="did not change S/none"):
        undo_turn(None, paths=["S/none"])
    assert tree(folder) == {"a": "1\n", "ab": "2\n"}


@pytest.mark.slow
def test_diff_leads_with_the_users_files_and_counts_ignored_trees(folder, device, cli):
    plant(folder, {".gitignore": "build/\n*.log\n", "src/main.js": "old\n", "notes": "mine"})
    turn(
        device,
        "mkdir build node_modules; echo made | tee build/a node_modules/{b,c} run.log;"
        "echo new > src/main.js; mv notes build/",
    )
    shown = cli("diff").stdout
    assert "+new" in shown and "S/run.log" in shown and "renamed S/notes to S/build/notes" in shown
    assert "3 changes inside S/node_modules\n2 changes inside S/build\n" in shown and "build/a" not in shown
    everything = cli("diff", "--all").stdout
    assert everything.index("src/main.js") < everything.index("+++ b/S/build/a")
    one = cli("diff", "--path", "S/node_modules/b").stdout
    assert "1 change there" in one and "+made" in one and "main.js" not in one


@pytest.mark.slow
def test_diff_counts_the_packages_of_an_environment_of_any_name(device, cli):
    turn(device, "mkdir -p tools/lib/site-packages; echo made | tee tools/lib/site-packages/{a,b}.py")
    shown = cli("diff").stdout
    assert "3 changes inside S/tools/lib/site-packages" in shown and "+made" not in shown
