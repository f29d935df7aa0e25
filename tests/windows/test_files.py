"""Saving and undoing, where Windows differs: held files, flags, streams, rights and long paths."""

import _winapi
import ctypes
import os
import stat
import subprocess
from importlib import import_module
from pathlib import Path
from re import search

import docx
import pytest
from PIL import Image

import obsigen
from harness.observing import tree
from obsigen.app.cli.main import main
from obsigen.core.system.host import host
from obsigen.core.system.storage import state_dir
from tests.windows.conftest import real_windows

HIDDEN, OFFLINE = 0x2, 0x1000


def set_flags(path, flags):
    assert ctypes.windll.kernel32.SetFileAttributesW(str(path), flags)


def test_every_module_that_needs_no_fence_loads():
    top = Path(obsigen.__file__).parent
    fenced = "|".join(Path(__file__).with_name("needs_the_fence.txt").read_text().split())
    for path in top.rglob("[!_]*.py"):
        if not search(f"{fenced}|sitecustomize", name := path.relative_to(top.parent).as_posix()):
            import_module(name.removesuffix(".py").replace("/", "."))


def test_a_turn_of_every_kind_of_change_is_undone_and_redone(device, folder, cli):
    (folder / "Old/deep").mkdir(parents=True)
    for name in ("a.txt", "b.txt", "Old/deep/Überblick.txt", "gone.txt"):
        (folder / name).write_bytes(f"{name}\r\n\x1a\r\n".encode())
    (folder / "gone.txt").chmod(stat.S_IREAD)
    before = tree(folder)
    device.call("edit_file", path="S/A.TXT", edits=[{"old": "a.txt", "new": "changed"}])
    device.call("write_file", path="S\\New\\c.txt", content="new\n")
    device.call("move_path", source="S/b.txt", destination="S\\B.txt")
    device.call("copy_path", source="S/Old", destination="S/Copy")
    device.call("move_path", source="S/Old", destination="S/New/Moved")
    device.call("delete_path", path="S/gone.txt")
    device.call("delete_path", path="S/Copy", recursive=True)
    device.call("end_turn")
    after = tree(folder)
    assert sorted(os.listdir(folder)) == ["B.txt", "New", "a.txt"]
    assert (folder / "a.txt").read_bytes() == b"changed\r\n\x1a\r\n"
    assert "+changed" in cli("diff").stdout
    device.undo()
    assert (tree(folder), os.access(folder / "gone.txt", os.W_OK)) == (before, False)
    cli("redo")
    assert tree(folder) == after
    device.undo("--path", str(folder / "a.txt").upper())
    assert tree(folder) == after | {"a.txt": before["a.txt"]}


def test_a_file_that_is_held_open_is_left_whole_by_tools_and_by_undo(device, folder, cli):
    (folder / "docs").mkdir()
    for name in ("a.txt", "held.txt", "z.txt"):
        (folder / "docs" / name).write_bytes(b"old")
    before, path = tree(folder), "S/docs/held.txt"
    with (folder / "docs/held.txt").open("r+b"):  # as Excel holds a workbook
        assert device.call("read_file", path=path)["text"] == "old"
        refusals = [
            device.refusal("write_file", path=path, content="new"),
            device.refusal("move_path", source=path, destination="S/b.txt"),
            device.refusal("move_path", source="S/docs", destination="S/b"),
            device.refusal("delete_path", path="S/docs", recursive=True),
        ]
    assert all("close it first" in refusal["message"] for refusal in refusals), refusals
    assert tree(folder) == before
    device.call("write_file", path=path, content="new")
    turn = device.call("end_turn")["turn"]
    with (folder / "docs/held.txt").open("r+b"):
        done = device.undo(status=None)
    assert done.returncode and "close it first" in done.stdout + done.stderr
    assert tree(folder) == before | {"docs/held.txt": "new"}
    assert "Correction, since some steps failed. You undid nothing of turn" in " ".join(
        cli("audit").stdout.split()
    )
    device.undo(turn)
    assert tree(folder) == before


def test_a_long_path_works(device, folder):
    deep = "/".join(["a folder with a long name " * 3 + "x"] * 6)
    device.call("write_file", path=f"S/{deep}/a.txt", content="needle")
    device.call("edit_file", path=f"S/{deep}/a.txt", edits=[{"old": "needle", "new": "needle two"}])
    (match,) = device.call("search_text", path="S", pattern="needle two")["matches"]
    assert match["path"] == f"S/{deep}/a.txt"
    device.call("copy_path", source=f"S/{deep.partition('/')[0]}", destination="S/copy")
    device.call("delete_path", path="S/copy", recursive=True)
    device.call("end_turn")
    device.undo()
    assert not os.listdir(folder)


def test_a_read_only_file_is_not_replaced(device, folder):
    (folder / "a.txt").write_bytes(b"old")
    (folder / "a.txt").chmod(stat.S_IREAD)
    assert device.refusal("write_file", path="S/a.txt", content="new")["code"] == "read_only"


def test_a_hidden_file_stays_hidden(device, folder):
    (path := folder / "a.txt").write_bytes(b"old")
    set_flags(path, HIDDEN)
    device.call("write_file", path="S/a.txt", content="new")
    assert path.stat().st_file_attributes & HIDDEN
    device.call("delete_path", path="S/a.txt")
    device.call("end_turn")
    device.undo()
    assert (path.read_bytes(), path.stat().st_file_attributes & HIDDEN) == (b"old", HIDDEN)


def test_an_isolated_turn_is_applied(device, folder, cli):
    (folder / "a.txt").write_bytes(b"old")
    assert main(["share", str(folder), "--isolated"]) == 0
    device.call("write_file", path="S/a.txt", content="new")
    assert "isolated" in device.refusal("run_command", folder="S", command="dir")["message"]
    device.call("end_turn")
    assert tree(folder) == {"a.txt": "old"}
    cli("apply")
    assert tree(folder) == {"a.txt": "new"}


@real_windows
def test_a_save_and_an_undo_keep_the_mark_of_a_download_and_the_files_own_rights(device, folder):
    def facts():
        rights = subprocess.run(["icacls", path], capture_output=True, check=True).stdout
        return Path(f"{path}:Zone.Identifier").read_bytes(), rights

    (path := folder / "a.txt").write_bytes(b"old")
    Path(f"{path}:Zone.Identifier").write_bytes(b"[ZoneTransfer]\r\nZoneId=3\r\n")
    subprocess.run(["icacls", path, "/inheritance:r", "/grant", f"{os.environ['USERNAME']}:F"], check=True)
    before = facts()
    device.call("write_file", path="S/a.txt", content="new")
    assert facts() == before
    device.call("delete_path", path="S/a.txt")
    device.call("end_turn")
    device.undo()
    assert facts() == before


@real_windows
def test_a_search_passes_over_a_file_that_is_online_only(device, folder):
    for name in ("far.txt", "near.txt"):
        (folder / name).write_bytes(b"needle")
    set_flags(folder / "far.txt", OFFLINE)
    found = device.call("search_text", path="S", pattern="needle")
    assert [match["path"] for match in found["matches"]] == ["S/near.txt"]
    assert "S/far.txt is online only" in found["note"]
    assert device.call("read_file", path="S/far.txt")["text"] == "needle"


@real_windows
def test_state_is_private_and_a_policy_that_the_user_could_write_is_not_believed(home):
    subprocess.run(["icacls", home, "/grant", "*S-1-1-0:(OI)(CI)M"], check=True)
    assert (host.is_private(home), host.is_private(state_dir())) == (False, True)
    assert host.why_users_can_change(home)
    assert not host.why_users_can_change(Path(os.environ["PROGRAMFILES"]))


@pytest.mark.parametrize(
    "words", [["exec", "--", "dir"], ["agent", "claude"], ["open", "80"], ["check", "."]]
)
def test_a_command_that_needs_the_fence_is_refused_by_name(cli, words):
    assert f"`{words[0]}` needs the fence" in cli(*words, status=1).stderr


@pytest.mark.parametrize(
    "option",
    [["--allow", "dir"], ["--ask", "outside"], ["--network", "off"], ["--verify", "dir"], ["--lend", ".env"]],
)
def test_an_option_that_needs_the_fence_is_refused_by_name(folder, cli, option):
    assert search(f"{option[0]}.* needs the fence", cli("share", folder, *option, status=1).stderr)


def test_a_saved_source_file_is_checked_in_the_parser(device):
    assert device.call("write_file", path="S/a.py", content="a = (")["syntax"]["ok"] is False
    assert device.call("write_file", path="S/a.py", content="a = ()")["syntax"] == {"ok": True}


def test_globs_and_a_shares_name_ignore_letter_case(device, folder):
    for name in ("Bikes.xlsx", "Dirty.XLSX"):
        (folder / name).touch()
    assert len(device.call("find_files", path="s", glob="*.Xlsx")["paths"]) == 2


def test_a_copy_names_the_file_that_is_held(device, folder):
    (folder / "docs").mkdir()
    (folder / "docs/held.txt").touch()
    alone = _winapi.CreateFile(
        str(folder / "docs/held.txt"), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    refusal = device.refusal("copy_path", source="S/docs", destination="S/copy")
    _winapi.CloseHandle(alone)
    assert refusal["message"].startswith("S/docs/held.txt: another program has it open")


def test_a_picture_can_have_a_full_path(device, folder):
    Image.new("RGB", (9, 9)).save(picture := folder / "Our logo[1].png")
    device.call("create_document", path="S/a.docx", markdown=f"![]({picture})")
    assert len(docx.Document(folder / "a.docx").inline_shapes) == 1


def test_moves_that_spell_a_new_folder_in_two_ways_are_told_so(device, folder):
    for name in "ab":
        (folder / name).touch()
    moves = [{"source": "S/a", "destination": "S/New/a"}, {"source": "S/b", "destination": "S/NEW/b"}]
    assert "one spelling" in device.refusal("move_paths", moves=moves)["message"]
