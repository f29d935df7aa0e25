"""What a command sees, and where it can write."""

import os

import pytest

from harness.observing import tree
from obsigen.core.access.launch import writable_shares
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Refusal
from tests.core.fence.conftest import finished, linux_only, plant, put_first_on_path


def share_at(path, **options):
    path.mkdir(parents=True, exist_ok=True)
    return Share(name=path.name, path=str(path), **options)


def test_a_command_writes_in_its_share(shell, folder):
    shell.ok("mkdir d && echo a > d/a && mv d e")
    assert tree(folder) == {"e/a": "a\n"}


@pytest.mark.parametrize(
    "line", ["cat ~/diary", "sh -c 'sh -c \"cat ../diary\"'", "ln -sf ../diary l && cat l"]
)
def test_no_other_file_of_the_users_is_seen(shell, home, line):
    plant(home, "diary")
    assert "canary" not in shell.forbids(line).stdout


def test_a_write_outside_the_shares_fails_with_a_hint_and_never_vanishes(shell, home):
    report = home.parent / "report.txt"
    outcome = shell.run(f"echo x > {report}")
    assert outcome.exit_code == 1
    assert f"{report} is outside the shared folders" in outcome.notes[0]
    assert "share PATH" in outcome.notes[0]
    assert not report.exists()


def test_see_adds_a_place_that_cannot_be_written(shell, home):
    plant(home, "papers/a", "diary")
    assert shell.ok("cat ~/papers/a; ! cat ~/diary", see=("~/papers",)) == "canary\n"
    assert shell.ok("cat ~/diary; touch mine", see=("~",)) == "canary\n"
    assert "--see ~" in shell.forbids("echo x >> ~/diary", see=("~",)).notes[0]


def test_see_of_the_root_still_masks_credentials(shell, home):
    plant(home, ".ssh/id")
    shell.forbids("cat ~/.ssh/id", see=("/", "~"))


def test_a_turn_cannot_bend_see_or_path_with_a_link(shell, folder, home, monkeypatch):
    plant(home, "papers/a")
    (folder / "tools").symlink_to(home / "papers")
    put_first_on_path(monkeypatch, folder / "tools")
    shell.forbids("cat ~/papers/a", see=(str(folder / "tools"),))


def test_a_program_planted_in_a_share_does_not_stand_in_for_the_systems(shell, folder, monkeypatch):
    plant(folder, "bin/ls", "bin/mine", text="#!/bin/sh\necho planted\n")
    shell.ok("chmod +x bin/*")
    put_first_on_path(monkeypatch, folder / "bin")
    assert shell.ok("ls; mine") == "bin\nplanted\n"


def test_a_project_with_its_bin_on_path_shows_only_its_programs(shell, home, monkeypatch):
    plant(home, "project/bin/tool", "project/src/work", "project/notes")
    put_first_on_path(monkeypatch, home / "project/bin")
    shell.ok("cat ~/project/bin/tool")
    shell.forbids("cat ~/project/src/work || cat ~/project/notes")


def test_a_forged_virtual_environment_shows_nothing(shell, folder, home):
    plant(home, "private/bin/python")
    shell.ok(f"mkdir -p .venv/bin && ln -s {home}/private/bin/python .venv/bin/python")
    shell.forbids("cat .venv/bin/python")


@pytest.mark.parametrize(
    ("options", "hint"), [({"read_only": True}, "--read-only"), ({"plan": True}, "plan")]
)
def test_a_read_only_share_or_turn_writes_only_temporary_files(shell, options, hint):
    shell.ok("mktemp", **options)
    assert writable_shares(shell.launch("", **options)) == []
    assert hint in shell.forbids("touch made", **options).notes[0]


def test_the_temporary_directory_lasts_for_the_turn_and_no_longer(shell, home):
    shell.ok('mkdir "$TMPDIR/d" && echo left-behind > "$TMPDIR/d/a" && chmod 500 "$TMPDIR/d"')
    assert shell.ok('cat "$TMPDIR/d/a"') == "left-behind\n"
    shell.turn.close()
    assert "left-behind\n" not in tree(home / ".obsigen").values()
    with pytest.raises(Refusal, match="ended"):
        shell.run("true")


def test_caches_are_the_fences_own_and_outlast_the_turn(shell, home):
    shell.ok("mkdir -p ~/.cache && echo poison > ~/.cache/a")
    shell.turn = shell.fence.open_turn()
    assert shell.ok("cat ~/.cache/a") == "poison\n"
    assert not (home / ".cache").exists()
    assert shell.run("cat ~/.cache/a", share=share_at(home / "other")).exit_code == 1


def test_a_command_with_more_network_sees_nothing_of_one_with_less(shell, home):
    closed = share_at(home / "closed", network="off")
    shell.ok('echo canary | tee a "$TMPDIR/a"', share=closed)
    assert shell.run('cat "$TMPDIR/a"', network="on").exit_code == 1
    outcome = shell.forbids("cat ../closed/a", network="on", others=[closed], see=("~",))
    assert "--network off" in outcome.notes[0]
    shell.ok("cat ../closed/a", network="off", others=[closed])


def test_a_share_that_allows_no_commands_is_not_seen(shell, home):
    results = share_at(home / "results", tools=("read_file",))
    plant(home, "results/a")
    shell.forbids("cat ../results/a", others=[results], see=("~",))


def test_nested_shares_each_keep_their_own_terms(shell, folder):
    raw = share_at(folder / "data/raw", read_only=True)
    closed = share_at(folder / "data/closed", network="off")
    opened = share_at(folder / "data/closed/in/open")
    plant(folder, "data/raw/a", "data/closed/a")
    others = [raw, closed, opened]
    shell.ok("cat data/raw/a && touch data/closed/in/open/b data/b", others=others)
    shell.forbids("touch data/raw/b", others=others)
    shell.forbids("cat data/closed/a", others=others)
    shell.forbids("mv data moved", others=others)


def test_a_writable_share_inside_a_read_only_one(shell, folder):
    inner = share_at(folder / "out")
    shell.ok("touch out/a && ! touch b", read_only=True, others=[inner])


def test_a_share_that_was_swapped_for_a_link_is_refused(shell, folder, home):
    plant(home, "papers/inner/a")
    (folder / "up").symlink_to(home / "papers")
    with pytest.raises(Refusal):
        shell.run("cat a", share=Share(name="inner", path=f"{folder}/up/inner"))


def test_another_share_that_is_missing_stops_nothing(shell, home):
    shell.ok("true", others=[Share(name="drive", path=str(home / "unplugged"))])


@linux_only
def test_an_isolated_turn_finds_its_copy_at_the_shares_path(shell, folder, home):
    copy = home / ".obsigen/state/copy"
    plant(copy, ".env")
    output = shell.ok("pwd; cat .env; echo a > a", isolated=True, backing=str(copy))
    assert (output, tree(folder), (copy / "a").read_text()) == (f"{folder}\n", {}, "a\n")
    shell.forbids("touch real", isolated=True)


@pytest.mark.parametrize("name", ["dev db", 'a"b\\c)', "-x", "caf\u00e9\nline"])
def test_any_name_will_do_for_a_share(shell, home, name):
    assert shell.ok("touch a && pwd", share=share_at(home / name)) == f"{home / name}\n"


def test_nothing_of_ours_appears_in_the_share_or_the_home(shell, folder, home):
    assert shell.ok("ls -A", see=("~",)) == ""
    process = shell.start("sleep 60")
    assert os.listdir(folder) == []
    process.stop()
    finished(process)
    assert (os.listdir(folder), sorted(os.listdir(home))) == ([], [".obsigen", "S"])


@pytest.mark.parametrize(
    ("line", "options", "code"),
    [
        ("echo \0", {}, "invalid"),
        ("echo \ud800", {}, "invalid"),
        ("true " + "a" * 3_000_000, {}, "too_large"),
        ("true", {"cwd": "/no/such/place"}, "not_found"),
        ("true", {"hide": (" ",)}, "invalid"),
    ],
    ids=["nul", "surrogate", "long", "cwd", "pattern"],
)
def test_bad_input_is_refused_and_the_next_command_runs(shell, folder, line, options, code):
    plant(folder, "a")
    with pytest.raises(Refusal) as refused:
        shell.run(line, **options)
    assert refused.value.code == code
    shell.ok("true")
