"""Secret, protected and autorun files inside a share."""

import os
import shutil
import sys

import pytest

from harness.observing import tree
from obsigen.core.access.rules import own_code
from obsigen.core.base.errors import Refusal
from obsigen.core.fence.linux import start
from tests.core.fence.conftest import linux_only, plant


@pytest.mark.parametrize("name", [".env", "a/b/.env.local", "a/server.KEY", "id_rsa", "a\nb/pay.csv", "hr/a"])
def test_secret_files_cannot_be_read(shell, folder, name):
    plant(folder, name)
    shell.forbids("grep -rs canary .", hide=("pay.*", "hr/"))


def test_templates_and_a_virtual_environment_named_env_stay_readable(shell, folder):
    plant(folder, ".env.example", ".env/bin/activate", "certifi/cacert.pem")
    assert shell.ok("cat .env.example .env/bin/activate certifi/cacert.pem") == "canary\n" * 3


@pytest.mark.parametrize(
    "line",
    ["mv .env a", "ln .env a", "echo x > .env", "rm .env", "touch b && mv -f b .env", "chmod 777 .env"],
)
def test_a_secret_file_cannot_be_moved_linked_or_overwritten(shell, folder, line):
    plant(folder, ".env")
    shell.run(line)
    assert (tree(folder).get(".env"), tree(folder).get("a", "")) == ("canary\n", "")
    shell.forbids(line)


def test_reading_a_masked_file_says_why_it_looks_empty(shell, folder):
    plant(folder, "pay.csv")
    assert "--hide *.csv" in shell.run("cat pay.csv", hide=("*.csv",)).notes[0]


@linux_only
@pytest.mark.parametrize("name", ["moved", "node_modules", "$'a\\nb'", ".env.example"])
def test_a_folder_with_a_secret_can_be_renamed_and_the_secret_stays_hidden(shell, folder, name):
    plant(folder, "app/.env", "app/pay.csv")
    assert shell.ok(f"mv app {name} && ! grep -r canary .", hide=("pay.csv",)) == ""
    shell.forbids("grep -r canary .", hide=("pay.csv",))


@pytest.mark.parametrize("option", ["hide", "protect"])
def test_a_folder_that_a_pattern_names_is_pinned_but_still_takes_renames(shell, folder, option):
    plant(folder, "a/b/c.csv", "loose")
    rename = "python3 -c \"import os; os.rename('loose', 'a/b/loose'); os.rename('a/b/loose', 'loose')\""
    shell.ok(rename, **{option: ("a/b/*.csv",)})
    assert shell.run("mv a/b a/x", **{option: ("a/b/*.csv",)}).exit_code == 1
    assert f"--{option}" in shell.forbids("mv a x", **{option: ("a/b/*.csv",)}).notes[0]


def test_the_target_of_a_secret_link_is_masked(shell, folder):
    plant(folder, "settings/live.txt")
    (folder / ".env").symlink_to("settings/live.txt")
    shell.forbids("grep -s canary .env settings/live.txt")


def test_a_secret_link_to_anything_else_breaks_nothing(shell):
    shell.ok("ln -s . a.key; ln -s /bin/sh b.key; ln -s /dev/null c.key; ln -s d.key d.key; ln -s .. .envrc")
    shell.ok("sh -c 'touch a' > /dev/null")


def test_a_locked_folder_cannot_carry_a_secret_past_the_index(shell, folder):
    plant(folder, "app/.env")
    (folder / "app").chmod(0)
    shell.forbids("chmod 700 app; grep -s canary app/.env")
    shell.ok("touch app/a")


def test_a_secret_made_or_replaced_between_commands_is_hidden(shell, folder):
    shell.ok("true")
    plant(folder, "new/deep/.env")
    shell.forbids("grep -rs canary .")
    plant(folder, "saved")
    os.replace(folder / "saved", folder / "new/deep/.env")
    shell.forbids("grep -rs canary .")
    shutil.rmtree(folder / "new")
    assert shell.ok("ls -A") == ""


def during_set_up(monkeypatch, before, after=lambda: None):
    """Change the share after the first plan is made, and again just before its barrier is checked."""
    pending, set_up, waiting = [before, after], start._set_up, start.waiting_process

    def setting_up(*arguments, **keywords):
        if len(pending) == 2:
            pending.pop(0)()
        set_up(*arguments, **keywords)

    def at_the_barrier(streams):
        pid = waiting(streams)
        if pending:
            pending.pop()()
        return pid

    monkeypatch.setattr(start, "_set_up", setting_up)
    monkeypatch.setattr(start, "waiting_process", at_the_barrier)


@linux_only
@pytest.mark.parametrize("swaps_back", [False, True])
def test_a_folder_swapped_during_set_up_does_not_lose_its_mask(shell, folder, monkeypatch, swaps_back):
    plant(folder, "app/.env")
    (folder / "decoy").mkdir()

    def swap():
        for old, new in (("app", "x"), ("decoy", "app"), ("x", "decoy")):
            os.rename(folder / old, folder / new)

    during_set_up(monkeypatch, swap, swap if swaps_back else lambda: None)
    shell.forbids("grep -rs canary .")


@linux_only
@pytest.mark.parametrize(
    ("secret", "gone", "deleted"),
    [
        (".env", "app/.env", False),
        (".env", "app/.env", True),
        (".env", "app", False),
        (".ssh/a", "app/.ssh", False),
    ],
)
def test_a_secret_gone_during_set_up_leaves_no_placeholder(shell, folder, monkeypatch, secret, gone, deleted):
    plant(folder, f"app/{secret}")

    def take_away():
        os.rename(folder / gone, folder.parent / "gone")
        if deleted:
            os.unlink(folder.parent / "gone")

    during_set_up(monkeypatch, take_away)
    shell.ok("true")
    assert tree(folder) == ({} if gone == "app" else {"app": None})


@linux_only
def test_a_held_file_gone_during_set_up_leaves_no_placeholder(shell, folder, monkeypatch):
    plant(folder, ".vscode/tasks.json", text="{}")

    def as_bubblewrap_does():
        (folder / ".vscode/tasks.json").rename(folder.parent / "gone")
        (folder / ".vscode/tasks.json").touch(0o444)

    during_set_up(monkeypatch, as_bubblewrap_does)
    shell.ok("true")
    assert tree(folder) == {".vscode": None}


@linux_only
def test_a_held_file_swapped_for_a_link_during_set_up_shows_nothing(shell, folder, home, monkeypatch):
    plant(home, "private/tasks.json")
    plant(folder, ".vscode/tasks.json", text="{}")

    def swap():
        os.rename(folder / ".vscode", folder / "old")
        (folder / ".vscode").symlink_to(home / "private")

    during_set_up(monkeypatch, swap)
    shell.forbids("grep -s canary .vscode/tasks.json ~/private/tasks.json")


def test_an_empty_read_only_secret_is_not_taken_for_a_placeholder(shell, folder):
    shell.ok("touch .env")
    (folder / ".env").chmod(0o444)
    shell.ok("true")
    assert tree(folder) == {".env": ""}


@pytest.mark.slow
@linux_only
def test_a_job_that_keeps_swapping_folders_never_uncovers_a_secret(shell, folder):
    plant(folder, "app/.env", "decoy/.env.example")
    (folder / "decoy/.env.example").write_text("")
    job = shell.start("while :; do mv app x; mv decoy app; mv x decoy; sleep 0.01; done")
    outputs = []
    for _ in range(15):
        try:
            outputs.append(shell.run("cat */.env").stdout)
        except Refusal as refusal:
            assert refusal.code == "busy"
    assert job.outcome().running and not any(outputs)


def test_protected_files_are_read_but_never_changed(shell, folder):
    plant(folder, "raw/a.csv", "raw/.env")
    assert shell.run("cat raw/a.csv raw/.env", protect=("raw",)).stdout == "canary\n"
    for line in ("touch raw/new", "echo x >> raw/a.csv", "rm -r raw"):
        assert "--protect raw" in shell.forbids(line, protect=("raw",), unlock_autorun=True).notes[0]


@pytest.mark.parametrize(
    "line",
    [
        "echo x > .git/hooks/pre-commit",
        "echo x >> .git/config",
        "git config core.fsmonitor planted",
        "mv .git/hooks .git/old",
        "mv .git old",
        "echo x >> .envrc",
        "echo x >> src/.vscode/tasks.json",
        "mv src/.vscode src/old",
        "echo x >> .claude/settings.json",
    ],
)
def test_autorun_files_change_only_with_consent(shell, repository, line):
    plant(repository, ".envrc", "src/.vscode/tasks.json", ".claude/settings.json")
    before = tree(repository)
    outcome = shell.run(line)
    assert outcome.exit_code and "consent" in outcome.notes[0]
    assert tree(repository) == before
    shell.ok(line, unlock_autorun=True)


def test_a_git_file_and_a_linked_hook_are_held(shell, repository):
    plant(repository, "scripts/check", "module/.git")
    (repository / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    shell.forbids("echo x >> scripts/check")
    shell.forbids("echo 'gitdir: forged' > module/.git")


def test_new_autorun_and_protected_names_are_flagged_and_then_held(shell):
    outcome = shell.run("echo x > .envrc; echo x > new.csv", protect=("*.csv",))
    assert "S/.envrc, S/new.csv" in outcome.notes[0]
    shell.forbids("echo y > .envrc || echo y > new.csv", protect=("*.csv",))


def test_a_new_autorun_file_leads_the_turns_changes(device):
    device.run("echo a > a; mkdir z; python3 -c \"open('z/.env' + 'rc', 'w')\"")
    assert device.call("end_turn")["changes"][0]["path"] == "S/z/.envrc"


def test_installed_packages_can_be_removed_whole(shell, folder):
    plant(folder, "node_modules/a/.vscode/settings.json", "node_modules/a/.husky/pre-commit")
    shell.ok("rm -r node_modules")


def test_the_runtimes_own_libraries_cannot_be_written(shell, folder, monkeypatch):
    plant(folder, "environment/libraries/a.py")
    monkeypatch.setattr(sys, "path", [*sys.path, str(folder / "environment/libraries")])
    own_code.cache_clear()
    try:
        shell.forbids("touch environment/libraries/planted.py || mv environment old")
    finally:
        own_code.cache_clear()


@linux_only
def test_too_many_guards_are_refused_rather_than_left_out(shell, folder, monkeypatch):
    monkeypatch.setattr("obsigen.core.fence.linux.mounts.MAX_MOUNTS", 2000)
    plant(folder, *(f"data/{number}.csv" for number in range(2100)))
    with pytest.raises(Refusal, match="whole folder"):
        shell.run("true", protect=("*.csv",))
    shell.forbids("rm data/1.csv", protect=("data",))


def test_commands_change_a_configured_hook_only_with_consent(shell, repository):
    plant(repository, "scripts/hooks/pre-commit")
    lines = ("echo x >> scripts/hooks/pre-commit", "touch scripts/hooks/pre-push", "mv scripts old")
    shell.ok(lines[0])
    shell.ok("git config core.hooksPath scripts/hooks", unlock_autorun=True)
    for line in lines:
        outcome = shell.run(line)
        assert outcome.exit_code and "consent" in outcome.notes[0]
        shell.ok(line, unlock_autorun=True)
