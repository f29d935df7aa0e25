"""Round trips of the file tools over a real `stdio` Runtime, and search beside bare ripgrep.

python -m benchmarks.files [--quick]
"""

import itertools
import subprocess
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measuring import heading, is_quick, medians, row, scratch_home, timed
from tests.support.device import Device, run_cli

LINE = "the quick brown fox jumps over the lazy dog, and then runs off.\n"


def prepare(folder: Path, log_mib: int) -> None:
    for number in range(10_000):
        path = folder / f"tree/{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(LINE * 16)
    (folder / "flat").mkdir()
    for number in range(1000):
        (folder / f"flat/{number}.txt").write_text(LINE)
    (folder / "a.txt").write_text(LINE * 63 + "count 0\n")
    with open(folder / "log", "w") as log:
        for _ in range(log_mib):
            log.write(LINE * 16384)


def measure(device: Device, folder: Path, rounds: int) -> dict[str, float]:
    edits, writes = itertools.count(), itertools.count()

    def write(name: str, content: str) -> None:
        device.call("write_file", path=f"S/{name}", content=f"{content}# {next(writes)}\n")

    def edit() -> None:
        count = next(edits)
        device.call(
            "edit_file", path="S/a.txt", edits=[{"old": f"count {count}", "new": f"count {count + 1}"}]
        )

    def ripgrep(*words: str) -> None:
        subprocess.run(["rg", *words], cwd=folder, stdin=subprocess.DEVNULL)

    search = partial(device.call, "search_text")
    small = {
        "read 4 KiB": partial(device.call, "read_file", path="S/a.txt"),
        "list 1,000 entries": partial(device.call, "list_directory", path="S/flat"),
        "write 4 KiB": partial(write, "b.txt", LINE * 64),
        "write 4 KiB of Python, checked": partial(
            write, "b.py", "total = add(first_number, second_number)\n" * 100
        ),
        "edit 4 KiB": edit,
        "read 100 lines of the log": partial(device.call, "read_file", path="S/log", limit=100),
    }
    large = {
        "search 10,000 files": partial(search, path="S/tree", pattern="needle"),
        "the same, bare ripgrep": partial(ripgrep, "needle", "tree"),
        "search them by regex": partial(search, path="S/tree", pattern=r"ne+dle\d", regex=True),
        "search the log": partial(search, path="S", glob="/log", pattern="needle"),
        "the log, bare ripgrep": partial(ripgrep, "needle", "log"),
    }
    figures: dict[str, float] = {}
    for actions, count in ((small, 10 * rounds), (large, rounds)):
        figures |= zip(
            actions, medians(count, *(partial(timed, step) for step in actions.values())), strict=True
        )
    return figures


def main() -> None:
    log_mib, rounds = (64, 5) if is_quick(__doc__) else (1024, 21)
    with scratch_home() as home:
        prepare(home / "S", log_mib)
        run_cli("share", home / "S", "--ask", "outside")
        with Device() as device:
            figures = measure(device, home / "S", rounds)
            memory = psutil.Process(device.process.pid).memory_info().rss / 1024**2
    heading(f"with a log of {log_mib} MiB", "median ms")
    for name, took in figures.items():
        row(name, took)
    print(f"\nThe Runtime afterwards: {memory:.0f} MiB.")


if __name__ == "__main__":
    main()
