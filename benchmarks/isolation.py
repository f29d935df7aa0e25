"""What an isolated turn's copy costs, beside `cp -a`: python -m benchmarks.isolation [--quick]"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from obsigen.core.cancel import Cancel
from obsigen.core.folders.share import Share
from obsigen.core.turns.isolation import drop_copies, isolate


def seconds(work: Callable[[], object]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    counts = (1000, 10_000) if parser.parse_args().quick else (1000, 10_000, 100_000)
    print("| files of 1 KiB | copy | `cp -a` | drop |\n|---|---|---|---|")
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["OBSIGEN_HOME"] = f"{scratch}/own"
            folder = Path(scratch).resolve() / "S"
            for number in range(count):
                (folder / str(number // 100)).mkdir(parents=True, exist_ok=True)
                (folder / str(number // 100) / f"{number}.txt").write_bytes(os.urandom(1024))
            copy = seconds(partial(isolate, "turn", Share(name="S", path=str(folder)), Cancel()))
            floor = seconds(partial(subprocess.run, ["cp", "-a", folder, f"{scratch}/plain"], check=True))
            print(f"| {count:,} | {copy} | {floor} | {seconds(partial(drop_copies, 'turn'))} |", flush=True)


if __name__ == "__main__":
    main()
