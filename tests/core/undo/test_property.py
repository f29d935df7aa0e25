"""Random turns of tools and commands, with the user's edits in between, undone and redone."""

import os
import random
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from pprint import pformat

import pytest

from harness.device import Device
from harness.observing import wait_until
from harness.ways import LARGE_MOVES, WAYS
from obsigen.core.access.share import editing_settings
from obsigen.core.system.storage import is_locked
from obsigen.core.undo.history import find_turn
from obsigen.core.undo.isolated.apply import apply_turn
from obsigen.core.undo.restore.undoing import redo_turn, undo_turn
from obsigen.core.undo.store.layout import files_in, manifests_dir
from obsigen.core.undo.store.manifest import read_manifest
from tests.core.undo.playing import Player
from tests.support.undo import GIT, differences, exact_tree, plant

pytestmark = pytest.mark.slow

PROGRAMS = {**WAYS, "large moves": LARGE_MOVES}
SEEDS = range(*map(int, os.environ.get("UNDO_SEEDS", "8").split(":")))


def for_each_seed(folder, play):
    """Give what `play` gave for each seed. Every seed is tried, and each failure is shown."""
    results, failures = [], []
    for seed in SEEDS:
        player = Player(random.Random(seed), folder / f"seed{seed}")
        root = player.root
        plant(root, {"a": "w1\n", "b/a": "w2\n", "b/c/d": "w3\n", "d/e f": "w4\n", "d/b": "w1\n", "é": "w5"})
        os.truncate(root / "é", 2**18)
        os.link(root / "b/a", root / "d/a")
        (root / "c").symlink_to("b")
        try:
            results.append(play(player))
        except AssertionError as failure:
            failure.add_note(f"seed {seed}\n{pformat(player.played, width=400)}")
            failures.append(failure)
        subprocess.run(["sh", "-ec", 'chmod -R u+rwx "$0"; rm -rf "$0"', root], check=True)
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(SEEDS)} seeds failed", failures)
    return results


@pytest.mark.parametrize("program", PROGRAMS)
def test_any_turns_are_undone_exactly_and_the_users_work_is_never_lost(shared, folder, program):
    with Device(PROGRAMS[program]) as device:
        turns_with_changes = for_each_seed(folder, lambda player: play_and_undo(player, device))
    assert sum(turns_with_changes) > len(SEEDS)


@pytest.mark.parametrize("program", PROGRAMS)
def test_any_turn_is_undone_a_path_at_a_time(shared, folder, program):
    def play(player):
        def now():
            return exact_tree(player.root, directory_times=False)

        before = now()
        device.run(f"echo > {(began := folder / f'{player.root.name}.began')}")
        for _ in range(3):
            player.play_step(device)
        turn, after = device.call("end_turn")["turn"], now()
        for _ in range(2):
            stored = find_turn(turn)
            paths = [change.path for change in stored.path_changes() if change.path.name != began.name]
            if paths := [path for path in paths if not stored.record.is_put_back(path.absolute)]:
                path = player.chance.choice(paths)
                player.played.append(("undo", path.shown))
                assert not undo_turn(turn, paths=[path.shown]).reasons
                name = "/".join(path.parts[1:])
                assert now().get(name, {}).get("content") == before.get(name, {}).get("content")
        assert began.exists() and not undo_turn(turn).reasons
        assert not differences(now(), before)
        assert not redo_turn(turn).reasons
        assert not differences(now(), after)

    with Device(PROGRAMS[program]) as device:
        for_each_seed(folder, play)


def test_turns_that_overlap_are_undone_and_redone_in_any_order(folder, way):
    """On Linux the share is a drive of 2 MiB, which some seeds fill."""
    program = [sys.executable, "-m", "tests.core.undo.histories", folder, SEEDS.start, SEEDS.stop, way]
    if sys.platform == "linux":
        # The second namespace gives up the privileges that the mount took.
        script = 'mount -t tmpfs -o size=2m,mode=700 tmpfs "$0" && exec unshare --map-current-user "$@"'
        program = ["unshare", "--map-current-user", "--keep-caps", "-m", "sh", "-c", script, folder, *program]
    played = subprocess.run(
        list(map(str, program)), cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert played.stdout.endswith(f"0 of {len(SEEDS)} seeds failed: []\n"), played.stdout + played.stderr


def test_the_user_may_rename_the_share_save_or_run_git_while_a_job_runs(folder, either, way):
    def play(player):
        acts = (rename_the_share, save_a_file, run_git)
        acts[int(player.root.name.removeprefix("seed")) % len(acts)](player, either, way)

    for_each_seed(folder, play)


def test_any_isolated_turn_is_applied_as_it_was_made_and_then_undone(shared, folder):
    with editing_settings() as settings:
        settings.shares = (shared.model_copy(update={"isolated": True}),)

    def play(player):
        before = exact_tree(player.root)
        device.run(f"echo > {player.root.name}/began")
        for _ in range(3):
            player.play_step(device)
        turn = device.call("end_turn")["turn"]
        assert not differences(exact_tree(player.root), before)
        (copy,) = find_turn(turn).record.shares
        made = exact_tree(f"{copy}/{player.root.name}")
        applied = apply_turn(turn, force=False, dry_run=False, progress=lambda *_: None)
        assert not applied.plan.conflicts
        assert not differences(contents(exact_tree(player.root)), contents(made))
        assert not undo_turn(applied.undo_id).reasons
        assert not differences(exact_tree(player.root), before)

    with Device() as device:
        for_each_seed(folder, play)


@contextmanager
def paused_job(player, device, first, second):
    """The block runs between a job's two parts, and is given a function that lets the job finish."""
    gate = player.root.parent / "gate"
    gate.write_text("")
    waiting = "echo paused; until [ -s ../gate ]; do sleep 0.01; done"
    player.played.append(("job", first, second))
    line = f"cd {player.root.name}; echo > began; {first}; {waiting}; {second}"
    job = device.run(line, background=True)["job"]
    wait_until(lambda: "paused" in device.call("job_output", job=job)["stdout"])

    def finish():
        os.write(opened.fileno(), b"open")
        wait_until(lambda: not device.call("job_output", job=job)["running"])

    with gate.open("wb") as opened:
        yield finish


def rename_the_share(player, device, way):
    share, before = player.root.parent, exact_tree(player.root)
    with paused_job(player, device, player.lines(), player.lines()) as finish:
        away = share.rename(share.with_name("away"))
        finish()
        away.rename(share)
    assert not undo_turn(device.call("end_turn")["turn"]).reasons
    assert not differences(exact_tree(player.root), before)


def save_a_file(player, device, way):
    def is_finished_with(path):
        entry = read_manifest(next(filter(is_locked, files_in(manifests_dir())))).entries.get(str(path))
        return entry is None or entry.after is not None

    with paused_job(player, device, player.lines(), "true") as finish:
        paths = [player.root / name for name in player.files()]
        paths = [path for path in paths if os.access(path, os.W_OK | os.R_OK) and path.stat().st_nlink == 1]
        path = player.chance.choice(paths or [player.root / "mine"])
        if way == "watcher":
            wait_until(lambda: is_finished_with(path))
        path.write_text("the user's")
        player.played.append(("user", path))
        finish()
    undo_turn(device.call("end_turn")["turn"])
    if way == "snapshot":  # it takes the save for the turn's
        redo_turn()
    assert path.read_text() == "the user's"


def run_git(player, device, way):
    def git(line):
        return subprocess.run(["sh", "-c", line], cwd=player.root, capture_output=True, text=True)

    git(f"git init -q --template= -b main; git add .; {GIT} commit -qm one; git branch feature/old")
    commit = f"git add -A; {GIT} commit -qm"
    line = player.chance.choice(
        ["git tag v1", "git branch feature/keep", f"echo > mine; {commit} mine", "git status", "git gc -q"]
    )
    player.played.append(("user", line))
    is_during = player.chance.random() < 0.5
    with paused_job(player, device, f"echo w >> a; {commit} two", "echo w >> a") as finish:
        if is_during:
            git(line)
        finish()
    turn = device.call("end_turn")["turn"]
    if not is_during:
        git(line)
    undo_turn(turn)
    checked = git("git fsck --no-dangling && git log --all --oneline")
    assert checked.returncode == 0, checked


def contents(tree):
    return {name: (content(tree, name), facts["mode"]) for name, facts in tree.items()}


def play_and_undo(player, device):
    root = player.root
    history = []
    for number in range(3):
        before = exact_tree(root)
        for _ in range(player.chance.randint(2, 5)):
            player.play_step(device)
        ended = device.call("end_turn")
        player.played.append(("end", ended["turn"]))
        after = exact_tree(root)
        history.append((ended, before, after, player.user_edits(number)))
    for ended, before, after, edits in reversed(history):
        player.played.append(("undoing", ended["turn"]))
        if ended["changes"]:
            check_with_edits(root, ended["turn"], before, after, edits)
        edits.take_back()
        assert not differences(exact_tree(root), after)
        if ended["changes"]:
            assert not undo_turn(ended["turn"]).reasons
        else:  # only the times of directories may have moved
            for name, facts in before.items():
                os.utime(root / name, ns=(facts["mtime"],) * 2, follow_symlinks=False)
        assert not differences(exact_tree(root), before)
    assert (root / "é").stat().st_blocks * 512 < 2**17  # its hole came back
    return sum(bool(ended["changes"]) for ended, *_ in history)


def check_with_edits(root, turn, before, after, edits):
    edited = exact_tree(root)
    undo_turn(turn, dry_run=True)
    assert not differences(exact_tree(root), edited)

    report = undo_turn(turn)
    undone = exact_tree(root)
    for name, text in edits.saved.items():
        assert undone[name]["content"] == text.encode()
    if not edits.saved:
        assert not report.reasons
        assert not differences(undone, before)
    named = {path.split("/", 2)[2] for path in report.conflicts + report.kept}
    for name in before.keys() | undone.keys():
        if content(undone, name) != content(before, name):
            assert name in named or content(edited, name) != content(after, name), name
    assert not (report.standing.can_redo and redo_turn().reasons)
    assert not differences(exact_tree(root), edited)

    undo_turn(turn, force=True)
    assert not redo_turn().reasons
    assert not differences(exact_tree(root), edited)


def content(tree, name):
    facts = tree.get(name)
    return facts and (facts["mode"][0], facts.get("content"), facts.get("target"))
