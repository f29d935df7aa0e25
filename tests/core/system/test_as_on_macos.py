"""What macOS does differently, acted out here by changing what the system's calls answer."""

import errno
import fcntl
import os
import pwd
import re
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import obsigen
from harness.device import Device
from harness.observing import tree
from harness.ways import CASE_FOLDING, IGNORING_CASE, runtime_after
from obsigen.core.access.index import UNLISTABLE, ShareIndex
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import files as attributes
from obsigen.core.system import fs, keychain
from obsigen.core.system.host import host
from obsigen.core.system.storage import write_private
from obsigen.core.undo.restore.undoing import undo_turn
from obsigen.dialogs import asker, window
from tests.core.undo.conftest import shared  # noqa: F401
from tests.core.undo.test_snapshot import snapshot_turn
from tests.support.undo import plant, stored_copies

pytestmark = pytest.mark.usefixtures("shared")


@pytest.fixture
def share(folder):
    return Share(name="S", path=str(folder))


def test_a_tree_deeper_than_a_path_may_be_is_masked_and_never_walked_for_ever(share, folder, monkeypatch):
    def limited(call):
        def checked(path, *rest, **options):
            if len(os.fsencode(path)) >= 1024:
                raise OSError(errno.ENAMETOOLONG, "too long")
            return call(path, *rest, **options)

        return checked

    plant(folder, {"/".join(["d" * 100] * 12) + "/.env": "canary", "a.key": "canary"})
    with monkeypatch.context() as patch:
        for name in ("open", "lstat"):
            patch.setattr(fs, name, limited(getattr(fs, name)))
        with closing(ShareIndex(share)) as index:
            for _ in range(2):
                with pytest.raises(Refusal, match="neither searched"):
                    index.entries()
        patch.setattr(host, "LONGEST_DIRECTORY_BYTES", 760)
        with closing(ShareIndex(share)) as index:
            deep, key = sorted(index.entries(), key=lambda entry: -len(entry.relative))
    assert (deep.rule, key.relative) == (UNLISTABLE, "a.key")
    assert deep.relative.startswith("d" * 100) and len(f"{folder}/{deep.relative}") < 1024


@pytest.fixture
def online_only(monkeypatch):
    """Files with the sticky bit are online only, and reading one is noted."""
    downloads, pread = [], os.pread

    def noting(descriptor, *rest):
        if host.is_online_only(os.fstat(descriptor)):
            downloads.append(descriptor)
            raise OSError(errno.EDEADLK, os.strerror(errno.EDEADLK))
        return pread(descriptor, *rest)

    monkeypatch.setattr(host, "is_online_only", lambda status: bool(status.st_mode & 0o1000))
    monkeypatch.setattr(fs, "pread", noting)
    return downloads


def test_the_snapshot_downloads_nothing_and_says_what_it_leaves_out(share, folder, home, online_only):
    plant(folder, {"far": "in the cloud", "moved": "that too", "near": "old"})
    for name in ("far", "moved"):
        (folder / name).chmod(0o1644)
    before = tree(folder)
    assert snapshot_turn(share, "echo new > near; mv moved m") == "Undo can't cover 2 online-only files in S."
    assert len(stored_copies(home)) == 2
    assert not undo_turn(None).reasons
    assert (tree(folder), online_only) == (before, [])


def test_a_search_downloads_nothing_and_names_what_it_left_out(folder):
    plant(folder, {"far": "needle", "near": "needle"})
    (folder / "far").chmod(0o1644)
    prelude = """
from obsigen.core.system import fs
from obsigen.core.system.host import host
host.HAS_ONLINE_ONLY_FILES, host.is_online_only = True, lambda status: status.st_mode & 0o1000
"""
    with Device(runtime_after(prelude)) as device:
        found = device.call("search_text", path="S", pattern="needle")
    assert [match["path"] for match in found["matches"]] == ["S/near"]
    assert "S/far is online only" in found["note"]


@pytest.mark.parametrize("copied", [True, False])
@pytest.mark.parametrize("line", ["mv a.txt A.TXT", "mv docs Docs", "mv docs Docs; echo new > Docs/in/b"])
def test_a_rename_that_changes_only_letter_case_is_undone(share, folder, monkeypatch, line, copied):
    plant(folder, {"a.txt": "one", "docs/in/b": "two", "docs/c": "three" * 300_000})
    before = tree(folder)
    snapshot_turn(share, line, cap=100 << 20 if copied else 2 << 20)
    exec(CASE_FOLDING, made := {})
    with monkeypatch.context() as patch:
        patch.setattr(host, "open_without_links", lambda _: None)
        for name, call in made["FOLDING"].items():
            patch.setattr(os, name, call)
            patch.setattr(fs, name, call, raising=False)
        assert os.path.exists(f"{folder}/DOCS/C")
        report = undo_turn(None)
    assert (report.reasons, tree(folder)) == ({}, before)


@pytest.mark.slow
def test_move_path_changes_only_letter_case(folder):
    plant(folder, {"a.txt": "one", "docs/b": "two", "taken": "three"})
    before = tree(folder)
    with Device(IGNORING_CASE) as device:
        assert device.call("move_path", source="S/a.txt", destination="S/A.txt")["path"] == "S/A.txt"
        device.call("move_paths", moves=[{"source": "S/docs", "destination": "S/Docs"}])
        assert device.refusal("move_path", source="S/A.txt", destination="S/TAKEN")["code"] == "exists"
        assert sorted(os.listdir(folder)) == ["A.txt", "Docs", "taken"]
        device.call("end_turn")
    assert (undo_turn(None).reasons, tree(folder)) == ({}, before)


@pytest.mark.parametrize(("added", "left"), [([], []), (["new/mine"], ["new/.DS_Store", "new/mine"])])
def test_a_folder_that_finder_has_looked_into_goes_unless_it_holds_more(share, folder, added, left):
    snapshot_turn(share, "mkdir -p new/inner && echo a > new/inner/a")
    plant(folder, dict.fromkeys(["new/.DS_Store", "new/inner/.DS_Store", *added], "x"))
    assert not undo_turn(None).reasons
    assert sorted(tree(folder)) == left


def test_undo_leaves_a_download_marked_as_one(share, folder, monkeypatch):
    """Linux wants `user.` before every name."""
    names, get, put = host.list_attributes, host.get_attribute, host.set_attribute
    monkeypatch.setattr(host, "list_attributes", lambda fd: [name[5:] for name in names(fd)])
    monkeypatch.setattr(host, "get_attribute", lambda fd, name: get(fd, f"user.{name}"))
    monkeypatch.setattr(host, "set_attribute", lambda fd, name, value: put(fd, f"user.{name}", value))
    plant(folder, {"setup.command": "echo"})
    put(folder / "setup.command", "user.com.apple.quarantine", b"0083;0;Safari;")
    snapshot_turn(share, "rm setup.command")
    undo_turn(None)
    with open(folder / "setup.command") as file:
        attributes.write_attributes(file.fileno(), ())
    assert get(folder / "setup.command", "user.com.apple.quarantine") == b"0083;0;Safari;"


def test_every_durable_write_empties_the_drives_cache(home, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append(command))
    write_private(home / "a", b"")
    assert asked == [51]
    sources = Path(obsigen.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "os.fsync" in path.read_text()] == ["fs.py"]


@pytest.mark.parametrize("is_own", [False, True])
def test_only_the_accounts_own_home_leads_to_the_keychain_and_the_desktop(home, monkeypatch, is_own):
    reached = []

    def note(name):
        reached.append(name)
        raise RuntimeError if name == "keychain" else OSError

    account = pwd.struct_passwd(("staff", "", 0, 0, "", str(home if is_own else home.parent), ""))
    monkeypatch.setattr(pwd, "getpwuid", lambda _: account)
    monkeypatch.setattr(host, "NAME", "darwin")
    monkeypatch.setattr(host, "DIALOGS", ("alert",))
    monkeypatch.setattr("keyring.core.load_keyring", lambda _: note("keychain"))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: note("dialog"))
    monkeypatch.setattr(asker, "trusted_program", lambda *_: reached.append("clipboard"))
    assert keychain.keychain_state() == "absent"
    assert not window.has_mac_desktop() and not asker.copy_to_clipboard("a")
    assert reached == (["keychain", "dialog", "clipboard"] if is_own else [])


def test_the_proofs_that_only_a_mac_runs_are_sound_shell_and_python():
    profile = load_profile("proofs")
    compile(profile["lookup"], "lookup", "exec")
    for proof in profile["proof"]:
        line = proof.get("works") or proof["forbidden"]
        subprocess.run(["sh", "-n", "-c", line], check=True)
        for source in re.findall(r'-ISc "([^"]*)"', line):
            compile(re.sub(r"\$\w+", "1", source), proof["name"], "exec")
