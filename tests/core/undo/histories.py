"""Random histories of one share: turns that overlap, then undos and redos in any order.

This process is one Runtime and a `stdio` process is the other, which runs each seed's kept job. The oracle
reads only the folder, `make` and what the reports say. As a program it plays the seeds from FIRST up to LAST:

    python -m tests.core.undo.histories FOLDER FIRST LAST WAY
"""

import os
import random
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path

from harness.device import Device
from harness.trees import differences, exact_tree
from harness.ways import WAYS
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share, editing_settings
from obsigen.core.state.leases import end_live_turn
from obsigen.core.undo.capture.journal import Journal
from obsigen.core.undo.history import stored_turns
from obsigen.core.undo.restore.undoing import redo_turn, undo_turn
from obsigen.core.undo.store.layout import files_in, manifests_dir
from obsigen.core.undo.store.retention import drop_all_turns
from obsigen.core.undo.timeline import History
from tests.core.undo.direct import run_watched
from tests.core.undo.playing import Player
from tests.support.undo import plant

SOURCES = ("one.c", "two.c")
SMALL_DRIVE_BYTES = 32 * 2**20


def look_at(root):
    """What a person would call the folder's contents, and each path's time and names."""
    tree = exact_tree(root)
    return [
        {name: tuple(map(found.get, facts)) for name, found in tree.items()}
        for facts in (("mode", "content", "target", "attributes"), ("mtime", "names"))
    ]


def links_in(root):
    return {name: found.get("names") for name, found in exact_tree(root).items()}


class Oracle:
    """Knows which turns went into each version of each path, from looking at the folder after each step."""

    def __init__(self, root):
        self.root = root
        self.now, self.stamps = look_at(root)
        self.start = self.now
        self.makers = defaultdict(list)
        """By path and version: for each time that it arose, the turns whose work at that path was in it."""
        self.left = defaultdict(list)
        """By turn and path: the versions that the turn has left there."""
        self.stamped = defaultdict(list)
        """Likewise, those that it only gave another time or other names, as `touch` and `ln -f` may."""
        for name, version in self.start.items():
            self.makers[name, version].append(frozenset())

    def changed(self):
        before = self.now
        self.now, self.stamps = look_at(self.root)
        return {
            name: before.get(name) for name in before | self.now if before.get(name) != self.now.get(name)
        }

    def note_step(self, turn):
        stamps = self.stamps
        for name, old in self.changed().items():
            makers = self.makers[name, old] if old else []
            self.makers[name, self.now.get(name)] += [turns | {turn} for turns in makers or [frozenset()]]
            self.left[turn, name].append(self.now.get(name))
        for name in stamps.keys() & self.stamps.keys():
            if stamps[name] != self.stamps[name]:
                self.stamped[turn, name].append(self.now[name])

    def check_states(self, states):
        """`states` has what the product says of each path of each turn."""
        for name in {name for turn in states for name in states[turn]}:
            now = self.now.get(name)
            said = {
                turn: states[turn][name] for turn in states if name in states[turn] and self.left[turn, name]
            }
            if now and now[0].startswith("d"):
                continue  # a directory may stay for the sake of other turns' files
            for turn, state in said.items():
                versions = self.left[turn, name] + self.stamped[turn, name]
                assert state != "in force" or now in versions, (name, now, said)
            undone = {turn for turn in said if said[turn] == "undone"}
            if now:
                assert any(turns.isdisjoint(undone) for turns in self.makers[name, now]), (name, now, said)
            if undone == {turn for turn in states if self.left[turn, name]}:
                assert now == self.start.get(name), (name, now, said)


class Story:
    def __init__(self, seed, share, device, way):
        self.chance = random.Random(seed)
        self.share, self.device, self.way = share, device, way
        self.root = Path(share.path) / f"seed{seed}"
        self.player = Player(self.chance, self.root / "files")
        self.played = self.player.played
        plant(self.player.root, {"a": "w1\n", "b/a": "w2\n", "b/c/d": "w3\n", "d/e f": "w4\n", "d/b": "w1\n"})
        os.link(self.player.root / "b/a", self.player.root / "d/a")
        plant(self.root, {name: f"{name}\n" for name in (*SOURCES, "log")})
        self.build = Path(share.path).parent / "build"
        plant(self.build, {"Makefile": f"VPATH = {self.root}\nbuilt: {' '.join(SOURCES)}\n\tcat $^ > $@\n"})
        self.links = links_in(self.root)
        self.oracle = Oracle(self.root)
        self.prefix = f"s{seed}-"
        self.turns = [f"{self.prefix}t{number}" for number in range(3)]
        self.stored, self.states, self.journals = {}, {}, {}
        self.job = None
        self.pipe = None

    def lines(self):
        lines = self.player.line() + "; " + self.player.line()
        if self.chance.random() < 0.5:
            lines += f"; echo w{self.chance.randrange(10**6)} >> ../{self.chance.choice(SOURCES)}"
        return f"cd {self.player.root} && {{ {lines}; }}"

    def play_turns(self):
        """The first is a kept job's, and takes steps between those of the other two."""
        keeper, *others = self.turns
        self.journals = journals = {turn: Journal(2**30).open_turn(turn, turn) for turn in others}
        pipe = Path(self.share.path).parent / "pipes/lines"
        self.pipe = os.open(pipe, os.O_RDWR)
        serving = (
            f'echo done; while read -r line; do (eval "$line") 2>/dev/null <&-; echo done; done < {pipe}'
        )
        self.job = self.device.run(serving, keep=True, meta={"turn": keeper})
        self.wait_for_job()
        self.device.call("end_turn", meta={"turn": keeper})
        for turn in self.chance.choices(self.turns, k=self.chance.randint(4, 8)):
            self.played.append((turn, line := self.lines()))
            if turn == keeper:
                os.write(self.pipe, os.fsencode(line) + b"\n")
                self.wait_for_job()
            else:
                run_watched(journals[turn], self.share, line, snapshot=self.way == "snapshot")
            self.oracle.note_step(turn)
        for journal in journals.values():
            journal.end()
        self.read_back()

    def wait_for_job(self):
        while not self.job["stdout"]:
            assert self.job["running"], self.job
            self.job = self.device.call("job_output", job=self.job["job"], since=self.job["mark"], wait_s=60)
        self.job["stdout"] = ""

    def play_turn(self, turn, line):
        self.played.append((turn, line))
        journal = Journal(2**30).open_turn(turn, turn)
        run_watched(journal, self.share, line, snapshot=self.way == "snapshot")
        journal.end()
        self.oracle.note_step(turn)
        self.read_back()

    def fill_the_drive(self):
        before = self.oracle.now
        filler = self.chance.choice(["> ../filler", ">> ../log", "> ../log"])
        self.play_turn(turn := f"{self.turns[0]}-full", f"{self.lines()}; cat /dev/zero {filler}")
        assert os.statvfs(self.root).f_bavail == 0
        assert not self.act("undo", turn).reasons
        assert self.oracle.now == before

    def read_back(self):
        """What the product says of each turn, and of each of its paths."""
        self.stored = {turn.name: turn for turn in stored_turns() if turn.name.startswith(self.prefix)}
        records = [turn.record for turn in self.stored.values()]
        self.states = {}
        for record in records:
            states = History(record, [other for other in records if other is not record]).path_states()
            self.states[record.name] = {path.removeprefix(f"{self.root}/"): states[path] for path in states}

    def shown(self, name):
        return SharedPath(self.share, (self.root.name, *name.split("/"))).shown

    def make(self, *options):
        made = subprocess.run(["make", "-s", *options], cwd=self.build, capture_output=True, check=True)
        assert not made.stderr, made.stderr
        return (self.build / "built").read_text()

    def act(self, action, turn, **options):
        """One undo or redo, held against the folder."""
        self.played.append((action, turn, options))
        sources = [(self.root / name).read_text() for name in SOURCES]
        touches_sources = any(self.oracle.left[turn, name] for name in SOURCES)
        if touches_sources:
            self.make("-B")
        began = time.time_ns()
        report = (undo_turn if action == "undo" else redo_turn)(turn, **options)
        self.played.append(f"{report.restored}, left {report.reasons}, kept {report.kept}")
        for name, old in self.oracle.changed().items():
            assert self.shown(name) in report.restored, f"{name} changed, and the report does not say so"
            new = self.oracle.now.get(name)
            if old and new and None is not old[1] != new[1] is not None:
                assert self.oracle.stamps[name][0] >= began, f"{name} has an old time"
        if sources != (now := [(self.root / name).read_text() for name in SOURCES]):
            assert touches_sources and self.make() == "".join(now)
        self.read_back()
        states = self.states
        self.oracle.check_states(states)
        if turn in states:  # a running job may turn out to have changed nothing
            self.check_standing(turn, states[turn])
        for name, state in states.get(turn, {}).items():
            is_asked_for = not options.get("paths") or self.shown(name) in options["paths"]
            if is_asked_for and (state == "undone") != (action == "undo"):
                assert self.shown(name) in report.conflicts + report.kept, (
                    f"{name} is {state}, and was not named"
                )
        return report

    def check_standing(self, turn, states):
        standing = self.stored[turn].standing
        assert standing.can_undo == any(state != "undone" for state in states.values())
        assert (standing.state == "undone") == (set(states.values()) == {"undone"})
        assert standing.can_redo or "undone" not in states.values()

    def act_at_random(self):
        turns = self.stored
        if not turns:
            return
        turn = self.chance.choice(sorted(turns))
        stored, dice = turns[turn], self.chance.random()
        if stored.standing.can_redo and (dice < 0.5 or not stored.standing.can_undo):
            self.act("redo", turn)
        elif stored.live:  # its job may yet put a path back
            self.act("undo", turn, force=dice < 0.25)
        else:
            standing = sorted(name for name, state in sorted(self.states[turn].items()) if state != "undone")
            paths = [self.shown(self.chance.choice(standing))] if self.chance.random() < 0.4 else []
            self.act("undo", turn, paths=paths, force=self.chance.random() < 0.25)

    def undo_everything(self):
        """A turn with a change in force can always be undone, and in the end the folder is as it was."""
        force = self.chance.random() < 0.3
        for _ in range(8):
            standing = sorted(turn for turn, stored in self.stored.items() if stored.standing.can_undo)
            for turn in self.chance.sample(standing, len(standing)):
                self.act("undo", turn, force=force)
        assert not standing
        assert not (left := differences(self.oracle.now, self.oracle.start)), left
        assert not (left := differences(links_in(self.root), self.links)), left

    def play(self):
        self.play_turns()
        drive = os.statvfs(self.root)
        if self.chance.random() < 0.25 and drive.f_blocks * drive.f_frsize < SMALL_DRIVE_BYTES:
            self.fill_the_drive()
        for number in range(self.chance.randint(2, 6)):
            self.act_at_random()
            if self.chance.random() < 0.15:
                self.play_turn(f"{self.turns[0]}-late{number}", self.lines())
        self.undo_everything()

    def clear_up(self):
        for journal in self.journals.values():
            journal.close()
        if self.job:
            self.device.finish(self.device.start("job_stop", job=self.job["job"]))
            os.close(self.pipe)
        for manifest in files_in(manifests_dir()):
            end_live_turn(manifest.name)
        subprocess.run(["sh", "-ec", 'chmod -R u+rwx "$0"; rm -rf "$0"', self.root], check=True)
        drop_all_turns()


def play_seeds(folder, seeds, way):
    """Prints a line for each seed, with the story of one that fails. Gives those that failed."""
    (pipes := folder.parent / "pipes").mkdir()
    os.mkfifo(pipes / "lines")
    share = Share(name="S", path=str(folder), ask="outside")
    with editing_settings() as settings:
        settings.shares = (share, Share(name="pipes", path=str(pipes), ask="outside", read_only=True))
    failed = []
    with Device(WAYS[way]) as device:
        for seed in seeds:
            story = Story(seed, share, device, way)
            try:
                story.play()
                print(f"seed {seed} passed", flush=True)
            except Exception:
                failed.append(seed)
                print(
                    f"seed {seed} failed",
                    *map(ascii, story.played),
                    traceback.format_exc(limit=-1),
                    sep="\n",
                    flush=True,
                )
            story.clear_up()
    return failed


if __name__ == "__main__":
    folder, first, last, way = sys.argv[1:]
    failures = play_seeds(Path(folder), seeds := range(int(first), int(last)), way)
    print(f"{len(failures)} of {len(seeds)} seeds failed: {failures}")
    sys.exit(bool(failures))
