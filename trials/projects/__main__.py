"""Works on projects in the fence and outside it. The results must be equal.

Public projects are installed and tested. In those of `days.toml`, the user and the agent take turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from trials.projects.alternating import compare_days
from trials.projects.catalog import Day, Project, days, projects
from trials.projects.comparing import compare
from trials.projects.downloads import download, download_tools
from trials.projects.index import HOSTS_FILE, serving

_ALONE = ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent")


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev trials projects", description=__doc__)
    known: dict[str, Project | Day] = {one.slug: one for one in projects()} | {
        one.name: one for one in days()
    }
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(known)}")
    parser.add_argument(
        "--downloads", type=Path, metavar="FOLDER", help="keep the downloads here for next time"
    )
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"there is no project {unknown.pop()}. There are: {', '.join(known)}")
    chosen = [known[name] for name in arguments.names or known]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        scratch = Path(name).resolve()
        store = (arguments.downloads or scratch).resolve()
        if arguments.offline:
            return _compare_all(chosen, store, scratch / "home")
        store.mkdir(exist_ok=True)
        for project in chosen:
            download(project, store) if isinstance(project, Project) else download_tools(store)
        # With only loopback, so that the suites reach nothing on either side but the index.
        again = (
            sys.executable,
            "-m",
            "trials.projects",
            "--offline",
            f"--downloads={store}",
            *arguments.names,
        )
        (hosts := scratch / "hosts").write_text(HOSTS_FILE)
        return subprocess.call([*_ALONE, "--ro-bind", hosts, "/etc/hosts", *again])


def _compare_all(chosen: list[Project | Day], store: Path, home: Path) -> int:
    home.mkdir()
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH="/usr/local/bin:/usr/bin:/bin", LANG="C.UTF-8", TERM="xterm")
    with serving(store, home) as host:
        faults = _compare_public([one for one in chosen if isinstance(one, Project)], store, home, host)
        faults += compare_days([one for one in chosen if isinstance(one, Day)], home, host)
    print(*faults, sep="\n\n", file=sys.stderr)
    return int(bool(faults))


def _compare_public(chosen: list[Project], store: Path, home: Path, host: str) -> list[str]:
    if chosen:
        print(
            "| Project | Passed outside | In the fence | Options | Seconds, outside and in | Paths undone |"
        )
        print("|---|--:|--:|---|--:|--:|", flush=True)
    faults = []
    for project in chosen:
        result = compare(project, store / "sources" / project.slug, home, host)
        host_option = "`--host`" + " for the install," * project.offline_tests
        options = [host_option] * bool(project.needs) + [f"`--reveal '{glob}'`" for glob in project.reveal]
        without = "" if result.unrevealed is None else f" ({result.unrevealed} without it)"
        seconds = ", ".join(f"{seconds:.0f}" for seconds in result.seconds)
        cells = (result.outside, result.fenced, (" ".join(options) or "none") + without, seconds)
        print("|", " | ".join(map(str, (project.name, *cells, f"{result.undone:,}"))), "|", flush=True)
        faults += [f"{project.name}: {fault}" for fault in result.faults]
    return faults


if __name__ == "__main__":
    sys.exit(main())
