"""The zipapp's bootstrap on Windows, around a stand-in for the Runtime, and `update` replacing the file."""

import json
import os
import runpy
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import platformdirs
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it starts the zipapp for Windows")

PACKAGING = Path(__file__).parents[2] / "packaging"
SINGLE_FILE = runpy.run_path(str(PACKAGING / "single_file.py"))
WINDOWS = next(each for each in SINGLE_FILE["PLATFORMS"] if each.reported == "win32-AMD64")
# It tells its search path, and then runs until its input ends.
STAND_IN = """
import json, sqlite3, sys

def main():
    print(json.dumps(sys.path), flush=True)
    if "--version" not in sys.argv:
        sys.stdin.read()
"""


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("OBSIGEN_HOME", str(tmp_path / "Émile's"))
    return tmp_path / "Émile's/cache/app"


@pytest.fixture
def build(tmp_path, builds):
    def make(name, platform=WINDOWS):
        files = {"obsigen_runtime.py": STAND_IN.encode(), **{f"{name}/{n}.txt": b"" for n in range(200)}}
        path = tmp_path / f"{name[:10]}.pyz"
        path.write_bytes(SINGLE_FILE["zipapp"]({"common": files}, platform, []))
        return path

    return make


def start(zipapp):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-X", "utf8", zipapp], encoding="utf-8", **pipes)


def search_path(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return list(map(Path, json.loads(output)))


def refusal(zipapp):
    process = start(zipapp)
    output, errors = process.communicate()
    assert (process.returncode, output) == (1, "")
    assert "Traceback" not in errors
    return errors


def test_it_runs_with_only_its_own_files_and_the_standard_library(build, builds, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "DLLs"))
    unpacked, *standard = search_path(start(build("a")))
    assert unpacked.parent.samefile(builds)
    assert standard == [Path(sys.base_prefix, "Lib"), Path(sys.base_prefix, "DLLs")]


def test_it_unpacks_into_the_cache_that_platformdirs_names(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGING / "bootstrap")
    monkeypatch.setitem(sys.modules, "obsigen_build", type("Build", (), {"LONGEST_NAME": 0}))
    usual_cache = runpy.run_path(str(PACKAGING / "bootstrap/obsigen_windows.py"))["usual_cache"]
    assert usual_cache() == platformdirs.user_cache_dir("obsigen", appauthor=False)


def test_first_starts_at_the_same_moment_share_one_copy(build):
    zipapp = build("a")
    processes = [start(zipapp) for _ in range(4)]
    (unpacked,) = {search_path(process)[0] for process in processes}
    assert len(os.listdir(unpacked / "a")) == 200


def test_a_newer_build_removes_an_older_one_only_once_it_has_ended(build):
    running = start(build("old"))
    old = Path(json.loads(running.stdout.readline())[0])
    search_path(start(build("new")))
    assert len(os.listdir(old / "old")) == 200
    running.communicate()
    search_path(start(build("newest")))
    assert not old.exists()


def test_an_unpacking_that_was_broken_off_is_done_again(build):
    zipapp = build("a")
    unpacked = search_path(start(zipapp))[0]
    for name in (".whole", "obsigen_runtime.py"):
        (unpacked / name).unlink()
    assert search_path(start(zipapp))[0] == unpacked


def test_a_copy_that_others_can_change_is_refused(build):
    zipapp = build("a")
    unpacked = search_path(start(zipapp))[0]
    open_to_everyone(unpacked)
    assert "Others could have changed" in refusal(zipapp)


def open_to_everyone(folder):
    import ctypes  # Wine's icacls does nothing

    security, descriptor, only_the_rules = ctypes.WinDLL("advapi32"), ctypes.c_void_p(), 4
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse("D:(A;OICI;FA;;;WD)", 1, ctypes.byref(descriptor), None)
    assert security.SetFileSecurityW(str(folder), only_the_rules, descriptor)


def test_a_path_that_is_too_long_for_windows_is_named(build):
    assert "Set OBSIGEN_HOME to a folder with a shorter path" in refusal(build("a" * 220))


@pytest.mark.parametrize(
    ("platform", "words"), [("linux-x86_64", "is for linux-x86_64"), ("win32-ARM64", "needs CPython")]
)
def test_a_file_for_another_platform_says_so(build, platform, words):
    assert words in refusal(build("a", replace(WINDOWS, reported=platform)))


def test_update_replaces_the_file_of_a_running_runtime_once_nobody_reads_it(build, tmp_path):
    from obsigen.app.cli.commands.update import Zipapp, replacing
    from obsigen.core.base.errors import Problem

    installed, new = Zipapp(build("old"), WINDOWS.reported, ()), build("new").read_bytes()
    running = start(installed.path)
    running.stdout.readline()
    with installed.path.open("rb") as scanner:
        with pytest.raises(Problem, match="open in another program"), replacing(installed, new):
            pass
        with replacing(installed, new):
            threading.Timer(0.1, scanner.close).start()
    running.communicate()
    assert installed.path.read_bytes() == new
    assert not list(tmp_path.glob(".obsigen-update-*"))
