"""What a developer waits for, in the fence and outside: git, a warm `pnpm install`, and the turn's end."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import fill, heading, is_quick, medians, row, scratch_home, timed
from harness.device import Device, run_cli

_PNPM = Path(__file__).with_name("node") / "node_modules/pnpm"
_COMMIT = "echo a >> 0/0 && git add -A && git commit -qm more"


def outside(folder: Path, line: str) -> float:
    return timed(lambda: subprocess.run(["bash", "-c", line], cwd=folder, check=True, capture_output=True))


def fenced(device: Device, folder: Path, line: str) -> float:
    results = []
    took = timed(lambda: results.append(device.run(line, folder=folder.name)))
    assert results[0]["exit_code"] == 0, results
    return took


def git(home: Path, count: int, rounds: int, *, has_secret: bool) -> None:
    folder = fill(home / f"git-{count}-{has_secret}", count)
    (folder / ".gitignore").write_text(".env\n")
    if has_secret:
        (folder / ".env").write_text("KEY=made-up\n")
    outside(folder, "git init -q && git add -A && git commit -qm first && sleep 1 && git status")
    run_cli("share", folder, "--ask", "outside")
    with Device() as device:

        def rested(line: str) -> float:
            """A model takes a moment between its calls."""
            outside(folder, "sleep 0.1")
            return fenced(device, folder, line)

        for name, line in (("`git status`", "git status"), ("add and commit", _COMMIT)):
            bare, ours = medians(rounds, partial(outside, folder, line), partial(rested, line))
            row(f"{name}, {count:,} files" + " and a `.env`" * has_secret, bare, ours, ours / bare)
    run_cli("unshare", folder)


def pack(folder: Path, packages: int) -> None:
    """Each has 100 files in 10 directories."""
    for number in range(packages):
        files = {f"lib/{at // 10}/{at}.js": os.urandom(300).hex() for at in range(99)}
        files["package.json"] = json.dumps({"name": f"p{number}", "version": "1.0.0"})
        with tarfile.open(folder / f"p{number}.tgz", "w:gz") as archive:
            for name, text in files.items():
                (member := tarfile.TarInfo(f"package/{name}")).size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    needs = {f"p{number}": f"file:p{number}.tgz" for number in range(packages)}
    (folder / "package.json").write_text(json.dumps({"dependencies": needs}))
    (folder / ".gitignore").write_text("node_modules\n")


def pnpm(home: Path, packages: int, rounds: int) -> None:
    (folder := home / "app").mkdir()
    pack(folder, packages)
    shutil.copytree(_PNPM, folder / "pnpm")
    install = "node pnpm/bin/pnpm.cjs install --offline --config.update-notifier=false"
    run_cli("share", folder, "--ask", "outside")
    endings = []
    with Device() as device:

        def theirs() -> float:
            outside(folder, "rm -rf node_modules")
            return outside(folder, install)

        def ours() -> float:
            outside(folder, "rm -rf node_modules")
            took = fenced(device, folder, install)
            endings.append(timed(partial(device.call, "end_turn")))
            return took

        medians(1, theirs, ours)  # which fills the two stores
        bare, taken = medians(rounds, theirs, ours)
    paths = sum(1 for _ in (folder / "node_modules").rglob("*"))
    row(f"a warm `pnpm install` of {paths:,} paths", bare, taken, taken / bare)
    row("`end_turn` after it, against the install", taken, endings[-1], endings[-1] / taken)


def main() -> None:
    is_small = is_quick(__doc__)
    heading("work", "outside, ms", "in the fence, ms", "times")
    with scratch_home() as home:
        (home / ".gitconfig").write_text("[user]\nname = Staff\nemail = staff@example.com\n")
        for count, has_secret in ((300, False), (5000, False), (5000, True)):
            git(home, count, 7 if is_small else 21, has_secret=has_secret)
        pnpm(home, 80 if is_small else 240, 1 if is_small else 3)


if __name__ == "__main__":
    main()
