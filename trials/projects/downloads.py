"""Fetches a project and what it needs, with the ordinary clients. Nothing else in the trial has a network."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from trials.projects.catalog import HERE, Project, day_settings

_DEBIAN = (
    "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
    "http://deb.debian.org/debian bookworm main"
)
# This pins what an npm package depends on.
_PUBLISHED_BEFORE = "2025-07-20"
_PIP = (sys.executable, "-m", "pip", "--quiet")


def download(project: Project, store: Path) -> None:
    """Leaves the prepared source in `sources/`, and its dependencies in `wheels/` and `tarballs/`."""
    if (source := store / "sources" / project.slug).exists():
        return
    print(f"Downloading {project.name}", flush=True)
    with tempfile.TemporaryDirectory(dir=store) as name:
        scratch = Path(name)
        (unpacked := scratch / "unpacked").mkdir()
        _run("tar", "xf", _archive(project, scratch, store), "--strip-components=1", cwd=unpacked)
        folder = unpacked / project.folder
        _run("bash", "-c", project.prepare, cwd=folder)
        match project.needs:
            case ["pypi", pins]:
                _run(
                    *_PIP,
                    "wheel",
                    "--use-pep517",
                    "--no-deps",
                    "--wheel-dir",
                    store / "wheels",
                    *pins.split(),
                    cwd=scratch,
                )
            case ["npm"]:
                _pack_dependencies(folder, scratch, store / "tarballs")
        source.parent.mkdir(exist_ok=True)
        folder.rename(source)


def download_tools(store: Path) -> None:
    """What the projects of `days.toml` and their user install."""
    if not (done := store / "tools").exists():
        print("Downloading pnpm, husky, pre-commit and their kin", flush=True)
        (store / "tarballs").mkdir(exist_ok=True)
        _run("npm", "pack", "--silent", *day_settings()["npm"], cwd=store / "tarballs")
        _run(*_PIP, "download", "--dest", store / "wheels", *day_settings()["pypi"], cwd=store)
        done.touch()


def _archive(project: Project, scratch: Path, store: Path) -> Path:
    client, name = project.source
    if client == "pypi":
        _run(*_PIP, "download", "--no-deps", "--no-binary", name.partition("=")[0], name, cwd=scratch)
    elif client == "npm":
        _run("npm", "pack", "--silent", name, cwd=scratch)
    else:
        _run(*_apt(store / "apt"), "source", "--download-only", "--only-source", name, cwd=scratch)
    for file in filter(Path.is_file, scratch.iterdir()):
        if hashlib.sha256(file.read_bytes()).hexdigest() == project.sha256:
            return file
    sys.exit(
        f"The archive of {project.name} has another sha256 than projects.toml. Check it, then pin it anew."
    )


def _apt(state: Path) -> list[str]:
    """With a source list and a state of its own, so that it needs no privilege."""
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "none",
        "State::Lists": "lists",
        "Cache": ".",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={state / place}" for name, place in places.items())]
    if not (state / "sources.list").exists():
        (state / "lists/partial").mkdir(parents=True)
        (state / "none").mkdir()
        (state / "sources.list").write_text(_DEBIAN)
        _run(*apt, "update", cwd=state)
    return apt


def _pack_dependencies(folder: Path, scratch: Path, tarballs: Path) -> None:
    (resolved := scratch / "resolved").mkdir()
    shutil.copy(folder / "package.json", resolved)
    _run(
        "npm",
        "install",
        "--silent",
        "--ignore-scripts",
        "--no-audit",
        f"--before={_PUBLISHED_BEFORE}",
        cwd=resolved,
    )
    installed = json.loads((resolved / "node_modules/.package-lock.json").read_text())["packages"]
    names = {f"{path.rpartition('node_modules/')[2]}@{facts['version']}" for path, facts in installed.items()}
    tarballs.mkdir(exist_ok=True)
    _run("npm", "pack", "--silent", "--prefer-offline", *names, cwd=tarballs)


def _run(*words: str | Path, cwd: Path) -> None:
    subprocess.run(
        words, cwd=cwd, check=True, stdout=subprocess.DEVNULL, env=os.environ | {"TRIAL": str(HERE)}
    )
