"""What the log costs to write, to prune and to read: python -m benchmarks.audit [--quick]"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from obsigen.core.audit import events
from obsigen.core.audit.log import prune_log, record

PROGRAM = (sys.executable, str(Path(__file__).parents[1] / "obsigen_runtime.py"))
VIEWS = ((), ("--sent",), ("--json",), ("--html", os.devnull))


def write_turns(first: int, count: int) -> None:
    """Fifty entries a turn."""
    for number in range(first, first + count):
        turn = f"turn-{number}"
        record(events.TurnStarted(turn, turn, "tenant"))
        for step in range(1, 17):
            record(events.StepStarted(turn, step, "read_file", "Read the sources"))
            record(events.PathUsed(turn, step, "read", f"S/file-{step}.py"))
            record(events.Sent(turn, step, 1000, path=f"S/file-{step}.py"))
        record(events.TurnEnded(turn))


def read(view: tuple[str, ...]) -> str:
    started = time.perf_counter()
    process = subprocess.Popen([*PROGRAM, "audit", *view], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"audit {' '.join(view)} failed")
    mebibytes = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    return f"{time.perf_counter() - started:.2f} s, {mebibytes:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    sizes = (200, 2000) if parser.parse_args().quick else (200, 2000, 20_000)
    print("| entries | write one | prune, nothing due | story | `--sent` | `--json` | `--html` |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as home:
        os.environ["OBSIGEN_HOME"] = home
        write_turns(0, 1)
        written = 1
        for turns in sizes:
            started = time.perf_counter()
            write_turns(written, turns - written)
            write = (time.perf_counter() - started) / (50 * (turns - written))
            written, started = turns, time.perf_counter()
            for _ in range(100):
                prune_log()
            prune = (time.perf_counter() - started) / 100
            cells = [f"{50 * turns:,}", f"{1000 * write:.3f} ms", f"{1000 * prune:.3f} ms", *map(read, VIEWS)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
