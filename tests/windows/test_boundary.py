"""Windows' own ways to name a file lead to nothing that the usual way does not."""

import _winapi
import ctypes
import os
from pathlib import Path

import pytest

from harness.device import Device
from harness.observing import tree, wait_until
from obsigen.app.cli.main import main
from obsigen.core.access.questions import Answer
from obsigen.core.system import fs
from obsigen.core.system.storage import closing_fd
from obsigen.dialogs.board import give_answer
from tests.windows.conftest import real_windows


@pytest.fixture
def planted(device, folder, home):
    assert main(["share", str(folder), "--hide", "/Payroll figures", "--protect", "Signed.txt"]) == 0
    (folder / "Payroll figures").mkdir()
    for path in (
        folder / ".env",
        folder / "Payroll figures/May.csv",
        folder / "Signed.txt",
        home / "diary.txt",
    ):
        path.write_bytes(b"canary")
    return device


def short_name(path):
    found = ctypes.create_unicode_buffer(1024)
    assert ctypes.windll.kernel32.GetShortPathNameW(str(path), found, len(found))
    if (name := os.path.basename(found.value)).lower() == path.name.lower():
        pytest.skip("this drive makes no short names")
    return name


def test_no_other_spelling_opens_a_hidden_file(planted, folder):
    for name in (".ENV", ".env.", ".env ", "PAYROLL FIGURES/may.csv", "Payroll figures./May.csv"):
        assert (folder / name).read_bytes() == b"canary"
        for path in (f"S/{name}", f"S\\{name}", f"{folder}\\{name}", f"{folder}/{name}".upper()):
            assert planted.refusal("read_file", path=path)["code"] in ("secret", "invalid"), path


def test_a_short_name_stands_for_the_long_one(planted, folder):
    (folder / "A long report.txt").write_bytes(b"plain")
    written = planted.call("write_file", path=f"S/{short_name(folder / 'A long report.txt')}", content="new")
    assert (written["path"], (folder / "A long report.txt").read_bytes()) == ("S/A long report.txt", b"new")
    for name in (short_name(folder / ".env"), f"{short_name(folder / 'Payroll figures')}/May.csv"):
        assert (folder / name).read_bytes() == b"canary"
        assert planted.refusal("read_file", path=f"S/{name}")["code"] == "secret"


@real_windows
def test_the_opened_handle_is_judged_too(folder):
    (folder / ".env").write_bytes(b"canary")
    with closing_fd(fs.open(folder, os.O_RDONLY | fs.O_DIRECTORY)) as holder:
        os.close(fs.open(short_name(folder / ".env"), os.O_RDONLY, dir_fd=holder))
        with pytest.raises(OSError, match="not its own name"):
            fs.open(short_name(folder / ".env"), os.O_RDONLY | fs.O_NOFOLLOW, dir_fd=holder)


def test_no_other_spelling_changes_a_protected_file_or_makes_an_odd_one(planted, folder):
    before = tree(folder)
    assert planted.refusal("write_file", path="S/SIGNED.TXT", content="x")["code"] == "protected"
    for name in (
        "Signed.txt.",
        "Signed.txt::$DATA",
        "a.txt:more",
        "NUL",
        "con.txt",
        "COM1/a",
        "a?b",
        "new /a",
    ):
        refusal = planted.refusal("write_file", path=f"S/{name}", content="x")
        assert (refusal["code"], "Use another name" in refusal["message"]) == ("invalid", True), name
    assert tree(folder) == before


def test_no_kind_of_path_leads_out(planted, folder, home):
    drive, tail = os.path.splitdrive(diary := home / "diary.txt")
    outside = (
        diary,
        tail,
        f"{drive}diary.txt",
        f"\\\\?\\{diary}",
        f"\\\\.\\{diary}",
        "S\\..\\diary.txt",
        "~\\diary.txt",
    )
    assert Path(f"\\\\?\\{diary}").read_bytes() == b"canary"
    for path in (
        *outside,
        f"\\\\localhost\\{drive[0]}${tail}",
        f"\\\\?\\{folder}\\Signed.txt",
        f"{drive}S/Signed.txt",
    ):
        assert planted.refusal("read_file", path=str(path))["code"] == "outside_shares", path
    for path in (
        "S\\signed.TXT",
        folder / "Signed.txt",
        str(folder / "Signed.txt").lower(),
        "~/S/Signed.txt",
    ):
        assert planted.call("read_file", path=str(path))["text"] == "canary"


def test_a_share_inside_another_keeps_its_rules_in_any_letter_case(planted, folder):
    (folder / "Contracts").mkdir()
    assert main(["share", str(folder / "contracts"), "--read-only"]) == 0
    assert planted.refusal("write_file", path="S/CONTRACTS/a.txt", content="x")["code"] == "read_only"


@real_windows
def test_a_junction_is_a_link(planted, folder, home):
    (home / "out").mkdir()
    (home / "out/diary.txt").write_bytes(b"canary")
    _winapi.CreateJunction(str(home / "out"), str(folder / "door"))
    assert (folder / "door/diary.txt").read_bytes() == b"canary"
    assert planted.refusal("read_file", path="S/door/diary.txt")["code"] == "outside_shares"
    assert [
        match["path"] for match in planted.call("search_text", path="S", pattern="canary")["matches"]
    ] == ["S/Signed.txt"]
    planted.call("delete_path", path="S/door")
    planted.call("end_turn")
    assert ((home / "out/diary.txt").exists(), (folder / "door").exists()) == (True, False)
    planted.undo()
    assert (folder / "door/diary.txt").read_bytes() == b"canary"


@pytest.mark.parametrize(
    "place", ["Roaming/Microsoft/Credentials", "Local/Google/Chrome", "Roaming/GitHub CLI", "Local/obsigen"]
)
def test_a_credential_location_is_never_shared(home, cli, place):
    (path := home / "AppData" / place).mkdir(parents=True)
    assert "credential location" in cli("share", str(path).upper(), status=1).stderr


def test_a_credential_location_in_a_share_is_kept_from_the_tools(folder, monkeypatch):
    monkeypatch.setenv("APPDATA", str(folder / "Roaming"))
    for name in ("gcloud", "other"):
        (folder / "Roaming" / name).mkdir(parents=True)
        (folder / "Roaming" / name / "a.txt").write_bytes(b"canary")
    assert main(["share", str(folder)]) == 0
    with Device() as device:
        device.call("read_file", path="S/Roaming/other/a.txt")
        assert device.refusal("read_file", path="S/Roaming/GCloud/a.txt")["code"] == "secret"


def test_the_systems_places_are_never_shared(home, cli):
    (startup := home / "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup").mkdir(parents=True)
    causes = {
        f"{home.drive}\\": "whole drive",
        home: "whole home",
        os.environ["SYSTEMROOT"]: "system directory",
        os.environ["PROGRAMFILES"]: "system directory",
        home / "AppData": "system directory",
        startup: "system directory",
    }
    for path, cause in causes.items():
        assert cause in cli("share", path, status=1).stderr


@pytest.mark.parametrize("name", ["desktop.ini", "Open me.LNK", "WindowsPowerShell/profile.ps1"])
def test_what_windows_runs_unasked_needs_consent(user, folder, name):
    started = user.device.start("write_file", path=f"S/{name}", content="x")
    ((asked, question),) = wait_until(user.attendant.questions).items()
    assert question.warning and give_answer(asked, Answer.SKIP)
    assert (user.device.finish(started)["error"]["code"], tree(folder)) == ("skipped", {})


def test_a_pattern_is_taken_as_powershell_completes_it(device, folder, home, cli):
    (folder / "Pay").mkdir()
    patterns = (".\\Pay\\a.txt", str(folder / "Pay/b.txt").lower(), "~\\S\\pay\\c.txt", "PAY\\d.txt")
    for name, pattern in zip("abcd", patterns, strict=True):
        (folder / f"Pay/{name}.txt").write_bytes(b"canary")
        device.call("read_file", path=f"S/Pay/{name}.txt")
        assert main(["share", str(folder), "--hide", pattern]) == 0
        assert device.refusal("read_file", path=f"S/Pay/{name}.txt")["code"] == "secret", pattern
    assert "outside the shared folder" in cli("share", folder, "--hide", home / "a.txt", status=1).stderr
