"""An isolated turn works in a copy, and the user's folder changes only through `apply`."""

import errno
import os
import random
import re
import shutil
import time

import pytest

from harness.device import Device, run_cli
from harness.observing import tree
from obsigen.app.cli.main import main
from obsigen.core.access.share import Share
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system.storage import state_dir
from obsigen.core.undo.isolated import copies
from obsigen.core.undo.isolated.apply import apply_turn
from obsigen.core.undo.isolated.copies import isolate, waiting_turns
from tests.core.fence.conftest import linux_only
from tests.core.undo.test_databases import INSERT, opened, rows
from tests.support.logs import audit_json
from tests.support.repositories import GIT, commit_all, shell, tree_with_modes


@pytest.fixture
def device(folder):
    shell(folder, "echo a > a.txt; echo b > b.txt; mkdir dir; echo c > dir/c.txt")
    run_cli("share", folder, "--ask", "outside", "--isolated")
    with Device() as running:
        running.meta["turn"] = "work"
        yield running


def do_turn(device, line):
    result = device.run(line)
    assert result["exit_code"] == 0, result
    return device.call("end_turn")


@pytest.mark.slow
@linux_only
def test_a_change_of_attributes_or_of_the_time_alone_is_applied_and_undone(device, folder, cli):
    shell(folder, "setfattr -n user.old -v 1 a.txt dir; touch -d 2001-01-01 a.txt b.txt")
    line = "setfattr -n user.new -v 2 a.txt .; setfattr -x user.old a.txt dir; touch -d 2002-02-02 b.txt"
    do_turn(device, f"{line}; chmod 600 dir/c.txt")
    shell(folder, "setfattr -n user.mine -v 3 a.txt")
    look = "getfattr -d . a.txt dir; date -r a.txt +%F; date -r b.txt +%F; stat -c %a dir/c.txt"
    before = shell(folder, look)
    undo = re.search(r"undo \w+", cli("apply").stdout)[0]
    assert shell(folder, look).split() == [
        *("#", "file:", ".", 'user.new="2"', "#", "file:", "a.txt", 'user.mine="3"', 'user.new="2"'),
        *("2001-01-01", "2002-02-02", "600"),
    ]
    cli(*undo.split())
    assert shell(folder, look) == before


@pytest.mark.slow
@pytest.mark.parametrize("where", [".", "dir"])
def test_apply_writes_nothing_in_a_share_that_is_read_only_by_then(device, folder, cli, where):
    before = tree(folder)
    do_turn(device, "echo new > dir/new; rm dir/c.txt")
    cli("share", folder / where, "--read-only")
    assert "read-only" in cli("apply", "--force", status=1).stderr
    assert tree(folder) == before
    cli("share", folder / where, "--no-read-only")
    cli("apply")
    assert tree(folder / "dir") == {"new": "new\n"}


@pytest.mark.slow
def test_an_apply_that_wrote_nothing_offers_no_undo(device, folder, monkeypatch, capsys):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    do_turn(device, "echo 2 > a.txt")
    monkeypatch.setattr("obsigen.core.undo.restore.restorer.replace_file", fail)
    assert main(["apply"]) == 3
    assert "undo" not in capsys.readouterr().out
    assert [(entry["paths"], entry["conflicts"]) for entry in audit_json() if "conflicts" in entry] == [
        (0, 1)
    ]


@pytest.mark.slow
def test_tools_and_commands_share_a_copy_at_the_same_path_until_apply(device, folder, cli):
    before = tree(folder)
    device.call("write_file", path=f"{folder}/new.txt", content="new\n")
    assert device.run("pwd; cat new.txt; echo more >> a.txt; rm b.txt")["stdout"] == f"{folder}\nnew\n"
    assert device.call("read_file", path="S/a.txt")["text"] == "a\nmore\n"
    assert device.call("read_file", path="S/a.txt", meta={"turn": "other"})["text"] == "a\n"
    device.call("end_turn", meta={"turn": "other"})
    assert len(device.call("end_turn")["changes"]) == 3
    assert "+more" in cli("diff", "work").stdout
    assert "Would apply 3 changes" in cli("apply", "--dry-run").stdout
    assert tree(folder) == before

    assert "Applied 3 changes of turn work" in cli("apply").stdout
    after = {"a.txt": "a\nmore\n", "dir/c.txt": "c\n", "new.txt": "new\n"}
    assert (tree(folder), waiting_turns()) == (after, [])
    assert "You applied turn work: 3 paths" in cli("audit").stdout
    assert "No isolated turn" in cli("apply", status=1).stderr
    cli("undo")
    assert tree(folder) == before
    cli("redo")
    assert tree(folder) == after


@pytest.mark.slow
def test_every_kind_of_change_is_applied_as_if_made_in_place_and_undone(device, folder, home, cli):
    shell(folder, "mkdir -p was-dir/x big; echo x > was-dir/x/y; echo f > was-file; ln -s a.txt link")
    shell(folder, "for n in $(seq 200); do echo $n > big/$n; done; chmod 600 b.txt")
    line = (
        "chmod +x a.txt; echo 2 >> b.txt; mv dir moved; mv big bigger; rm -r was-dir was-file; "
        "echo f > was-dir; mkdir -p was-file/empty ro; echo r > ro/r; chmod 555 ro; ln -sf /nowhere link; "
        r"printf '\0\1' > $'caf\xe9\n.bin'"
    )
    twin = shutil.copytree(folder, home / "twin", symlinks=True)
    before = tree_with_modes(folder)
    shell(twin, line)
    do_turn(device, line)
    cli("apply", "work")
    assert tree_with_modes(folder) == tree_with_modes(twin)
    assert (folder / "ro").stat().st_mode & 0o777 == 0o555
    cli("undo")
    assert tree_with_modes(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_work_is_applied_exactly(device, folder, home, cli, seed):
    chance = random.Random(seed)
    names = ["a.txt", "b.txt", "dir", "dir/c.txt", "dir/d", "e", "e/f", "e/f/g"]
    forms = ["echo {n} >> {a}", "echo {n} > {a}", "rm -r {a}", "mv {a} {b}", "mkdir -p {a}", "cp -r {a} {b}"]
    forms += ["ln -sfn nowhere{n} {a}", "chmod 750 {a}"]
    steps = (
        chance.choice(forms).format(n=n, a=chance.choice(names), b=chance.choice(names)) for n in range(60)
    )
    line = "; ".join(f"{step} || true" for step in steps)
    twin = shutil.copytree(folder, home / "twin")
    shell(twin, line)
    do_turn(device, line)
    cli("apply")
    assert tree_with_modes(folder) == tree_with_modes(twin)


@pytest.mark.slow
def test_discard_drops_the_copy_and_undo_never_touches_the_folder(device, folder, cli):
    do_turn(device, "echo new > new.txt; rm a.txt")
    (folder / "new.txt").write_text("new\n")
    before = tree(folder)
    cli("undo", status=None)
    assert "2 changes" in cli("discard", "work").stdout
    assert (tree(folder), os.listdir(state_dir() / "isolated")) == (before, [])
    assert "No isolated turn" in cli("apply", "work", status=1).stderr
    assert "No isolated turn" in cli("discard", status=1).stderr
    assert [entry["action"] for entry in audit_json() if entry["event"] == "turn_undone"][-1] == "discard"


@pytest.mark.slow
def test_the_users_own_work_is_left_alone_and_named(device, folder, cli):
    do_turn(device, "echo turn | tee a.txt new.txt same.txt fine.txt; rm -r b.txt dir")
    shell(folder, "echo mine | tee a.txt new.txt b.txt dir/mine.txt; echo turn > same.txt")
    report = cli("apply", status=3).stdout.partition("Left alone:")[2]
    assert all(f"S/{name}:" in report for name in ("a.txt", "new.txt", "b.txt", "dir"))
    assert "same.txt" not in report
    mine = dict.fromkeys(("a.txt", "new.txt", "b.txt", "dir/mine.txt"), "mine\n")
    partly = mine | {"same.txt": "turn\n", "fine.txt": "turn\n"}
    assert tree(folder) == partly

    cli("apply", "--force", status=3)
    assert tree(folder) == {"dir/mine.txt": "mine\n"} | dict.fromkeys(
        ("a.txt", "new.txt", "same.txt", "fine.txt"), "turn\n"
    )
    cli("undo")
    assert tree(folder) == partly


@pytest.mark.slow
@pytest.mark.parametrize("edited", ["never", "during", "after"])
def test_what_the_turn_built_is_stale_if_the_user_has_edited_a_source(device, folder, cli, edited):
    rules = "all: text code\ntext: a.c b.c\n\tcat $^ > $@\n"
    (folder / "Makefile").write_text(rules + "code: $(wildcard *.c)\n\t(head -c8 /bin/sh; cat $^) > $@\n")
    shell(folder, "echo a > a.c; echo b > b.c")
    device.call("read_file", path="S/a.c")
    if edited == "during":
        shell(folder, "echo mine > a.c")
    do_turn(device, "echo turn > b.c; make -s")
    if edited == "after":
        shell(folder, "echo mine > a.c")
    cli("apply")
    assert shell(folder, "make | wc -l").strip() == ("1" if edited == "never" else "2")
    expected = b"a\nturn\n" if edited == "never" else b"mine\nturn\n"
    assert (folder / "text").read_bytes() == (folder / "code").read_bytes()[8:] == expected


@pytest.mark.slow
def test_an_edit_that_keeps_size_and_time_is_still_a_conflict(device, folder, cli):
    do_turn(device, "echo turn > a.txt")
    shell(folder, "cp -p a.txt ../was; echo z > a.txt; touch -r ../was a.txt")
    cli("apply", status=3)
    assert tree(folder)["a.txt"] == "z\n"


@pytest.mark.slow
def test_an_edit_made_while_apply_is_at_work_is_kept(device, folder):
    do_turn(device, "for n in $(seq 100); do echo $n > $n; done; echo turn > b.txt")

    def user_saves(done, total):
        if done < total:
            (folder / "b.txt").write_text("mine")

    plan = apply_turn(None, force=False, dry_run=False, progress=user_saves).plan
    assert ([conflict.path.shown for conflict in plan.conflicts.values()], len(plan.moves)) == (
        ["S/b.txt"],
        100,
    )
    assert tree(folder)["b.txt"] == "mine"


@pytest.mark.slow
def test_a_renamed_file_whose_new_name_is_taken_keeps_its_old_one(device, folder, cli):
    do_turn(device, "mv a.txt z.txt; mv dir place")
    shell(folder, "echo mine | tee z.txt place")
    before = tree(folder)
    cli("apply", status=3)
    assert tree(folder) == before


@pytest.mark.slow
@pytest.mark.parametrize("force", [(), ("--force",)])
def test_apply_never_writes_through_a_link(device, folder, home, cli, force):
    do_turn(device, "echo turn | tee a.txt dir/c.txt dir/new.txt")
    shell(
        folder, "mv dir ../outside; mv a.txt ../outside; ln -s ../outside dir; ln -s ../outside/a.txt a.txt"
    )
    cli("apply", *force, status=3)
    assert tree(home / "outside") == {"a.txt": "a\n", "c.txt": "c\n"}


@pytest.mark.slow
def test_hidden_files_are_not_copied_and_come_to_no_harm(device, folder, cli):
    shell(folder, "echo made-up-secret | tee dir/.env pay.csv")
    cli("share", folder, "--hide", "pay.csv")
    assert "made-up" not in device.run("cat dir/.env pay.csv; rm -rf dir pay.csv; echo x > new.txt")["stdout"]
    assert device.refusal("read_file", path="S/pay.csv")["code"] == "secret"
    device.call("end_turn")
    assert "made-up" not in str(tree(state_dir() / "isolated"))
    cli("apply", "--force", status=None)
    assert tree(folder) == {"a.txt": "a\n", "b.txt": "b\n", "new.txt": "x\n"} | dict.fromkeys(
        ("dir/.env", "pay.csv"), "made-up-secret\n"
    )


@pytest.mark.slow
def test_force_does_not_replace_a_secret_or_a_protected_file(device, folder, cli):
    do_turn(device, "echo turn | tee .env a.txt")
    (folder / ".env").write_text("mine")
    cli("share", folder, "--protect", "a.txt")
    before = tree(folder)
    assert "--protect a.txt" in cli("apply", "--force", status=3).stdout
    assert tree(folder) == before


@pytest.mark.slow
def test_apply_follows_a_rule_through_a_link_as_the_tools_do(device, folder, cli):
    do_turn(device, "echo turn | tee a.txt b.txt free.txt")
    (folder / ".env").symlink_to("a.txt")
    (folder / "held").symlink_to("b.txt")
    cli("share", folder, "--protect", "held")
    before = tree(folder)
    said = cli("apply", "--force", status=3).stdout
    assert "S/.env links to it" in said
    assert "S/held links to it, and it matches --protect held" in said
    assert tree(folder) == before | {"free.txt": "turn\n"}


@pytest.mark.slow
def test_apply_names_autorun_files_and_a_failed_verification(device, folder, cli):
    cli("share", folder, "--verify", "test ! -e new/.envrc")
    ended = do_turn(device, "mkdir new; python3 -c \"open('new/.envrc', 'w').write('echo hi')\"")
    assert ended["verification"]["passed"] is False
    done = cli("apply")
    assert "S/new/.envrc" in done.stdout.partition("run by themselves")[2]
    assert "FAILED" in done.stderr


@pytest.mark.slow
def test_a_commit_comes_over_although_the_users_git_refreshed_its_index(device, folder, cli):
    commit_all(folder)
    (folder / "b.txt").write_text("uncommitted\n")
    assert device.run("git status --porcelain")["stdout"] == " M b.txt\n"
    do_turn(device, f"echo turn > a.txt; {GIT} commit -qm turn a.txt")
    index = (folder / ".git/index").read_bytes()
    shell(folder, "touch -d 2020-01-01 dir/c.txt; git status")
    assert (folder / ".git/index").read_bytes() != index
    cli("apply")
    assert shell(folder, "git fsck; git log --format=%s; git status --porcelain") == "turn\nstart\n M b.txt\n"


@pytest.mark.slow
def test_when_both_committed_the_repository_is_left_whole(device, folder, cli):
    commit_all(folder)
    do_turn(device, f"echo turn > a.txt; {GIT} commit -qam turn")
    shell(folder, f"echo mine > b.txt; {GIT} commit -qam mine")
    repository = tree(folder / ".git")
    assert "commits stay out" in cli("apply", "--force", status=3).stdout
    assert tree(folder / ".git") == repository
    assert shell(folder, "git status --porcelain") == " M a.txt\n"


@pytest.mark.slow
def test_the_copy_outlasts_a_killed_runtime_and_a_lifted_option(device, folder, cli):
    device.run("echo one >> a.txt")
    device.kill()
    cli("share", folder, "--no-isolated")
    with Device() as again:
        again.meta["turn"] = "work"
        again.run("echo two >> a.txt")
        again.run("sleep 600", background=True)
        assert tree(folder)["a.txt"] == "a\n"
        cli("apply")
    assert tree(folder)["a.txt"] == "a\none\ntwo\n"


@pytest.mark.slow
def test_a_turn_left_open_is_ended_and_can_be_applied_twice_and_exported(device, folder, home, cli):
    device.run("for n in $(seq 50); do echo $n > $n; done; echo turn > a.txt")
    device.run("mkdir gone; rmdir gone", meta={"turn": "later, with no change"})
    device.close()
    (folder / "a.txt").write_text("mine")
    assert "Applied 50 changes" in cli("apply", status=3).stdout
    assert "Applied 1 change " in cli("apply", "--force").stdout
    assert "51 files" in cli("export", "work", home / "out").stdout
    assert audit_json("--turn", "work")[-4]["event"] == "turn_ended"


@pytest.mark.slow
def test_a_turn_over_two_folders_applies_the_isolated_one_only(device, folder, home, cli):
    (home / "T").mkdir()
    cli("share", home / "T", "--ask", "outside")
    do_turn(device, "echo turn | tee a.txt ../T/t.txt")
    assert (tree(folder)["a.txt"], tree(home / "T")) == ("a\n", {"t.txt": "turn\n"})
    cli("discard")
    cli("undo", "work")
    assert tree(home / "T") == {}


@pytest.mark.slow
def test_a_copy_goes_when_nothing_changed_or_after_seven_days_whatever_is_in_it(device, home, cli):
    do_turn(device, "cat a.txt")
    assert waiting_turns() == []
    (home / "outside").mkdir()
    (home / "outside/kept").write_text("kept")
    do_turn(device, f"ln -s {home}/outside out; mkdir -p shut/in; chmod 0 shut/in shut")
    turn = state_dir() / "isolated" / waiting_turns()[0]
    shell(turn, "mkdir -p deep/$(printf 'd/%.0s' $(seq 1500))")
    os.utime(turn, (time.time() - 7.1 * 86400,) * 2)
    cli("status")
    assert (os.listdir(turn.parent), tree(home / "outside")) == ([], {"kept": "kept"})


def test_the_copy_keeps_modes_times_links_and_holes_and_passes_over_a_pipe(folder):
    shell(folder, "mkdir d; echo x > d/x; chmod 751 d/x; touch -d 2020-01-01 d/x; chmod 555 d; ln -s d l")
    shell(folder, "mkfifo pipe; truncate -s 20M holes; echo end >> holes")
    copy = state_dir() / isolate("t", Share(name="S", path=str(folder)), Cancel()).root
    (folder / "pipe").unlink()
    assert tree_with_modes(copy) == tree_with_modes(folder)
    assert (copy / "d/x").stat().st_mtime_ns == (folder / "d/x").stat().st_mtime_ns
    assert (copy / "holes").stat().st_blocks * 512 < 10 * 1024**2


def test_a_copy_that_is_cancelled_or_does_not_fit_leaves_nothing(folder, monkeypatch):
    (folder / "a").write_text("a")
    share, cancel = Share(name="S", path=str(folder)), Cancel()
    cancel.set(Refusal(Code.PAUSED, "paused"))
    with pytest.raises(Refusal, match="paused"):
        isolate("t", share, cancel)
    clone = copies.host.clone
    monkeypatch.setattr(copies.host, "clone", lambda *given: (clone(*given)[0], False))
    monkeypatch.setattr(copies, "SPARE_BYTES", 1 << 62)
    with pytest.raises(Refusal, match="No space left"):
        isolate("t", share, Cancel())
    assert not [path for path in (state_dir() / "isolated/t").iterdir() if path.is_dir()]


def test_a_tenant_cannot_pile_up_copies(folder, cli):
    share = Share(name="S", path=str(folder))
    for number in range(copies.MAX_WAITING_TURNS):
        isolate(f"t{number}", share, Cancel())
    with pytest.raises(Refusal, match="discard"):
        isolate("more", share, Cancel())
    cli("discard")
    isolate("more", share, Cancel())


@pytest.mark.slow
def test_a_change_in_a_read_only_directory_and_a_named_pipe_are_applied(device, folder, cli):
    shell(folder, "echo gone > dir/gone; chmod 555 dir")
    before = tree_with_modes(folder)
    do_turn(device, "echo turn > dir/c.txt; chmod u+w dir; rm dir/gone; mkfifo dir/pipe; chmod u-w dir")
    cli("apply")
    assert (sorted(os.listdir(folder / "dir")), (folder / "dir/pipe").is_fifo()) == (["c.txt", "pipe"], True)
    assert ((folder / "dir/c.txt").read_text(), (folder / "dir").stat().st_mode & 0o777) == ("turn\n", 0o555)
    cli("undo")
    assert tree_with_modes(folder) == before


@pytest.mark.slow
def test_apply_leaves_a_database_that_the_user_has_open(device, folder, cli):
    with opened(folder):
        pass
    do_turn(device, INSERT)
    with opened(folder) as database:
        database.execute("insert into t values (2)")
        assert "the database is open" in cli("apply", status=3).stdout
    assert rows(folder) == [2]
    cli("apply", "--force")
    assert rows(folder) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("is_tagged", [True, False])
def test_apply_prunes_no_commit_that_the_user_has_tagged_since(device, folder, cli, is_tagged):
    commit_all(folder)
    shell(folder, f"git branch old $({GIT} commit-tree -m old HEAD^{{tree}})")
    do_turn(device, "git update-ref -d refs/heads/old && git prune")
    if is_tagged:
        shell(folder, "git tag kept old")
    cli("apply", status=3 if is_tagged else 0)
    shell(folder, "git fsck --strict")
    assert ("old" in shell(folder, "git branch")) == is_tagged
