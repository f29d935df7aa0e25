"""A drive that ignores letter case opens both names of a file whose name changed in nothing else.

Windows has such a drive. Elsewhere it is acted out, by changing what the system's calls answer.
"""

import sys

import pytest

from harness.device import PROGRAM, Device, run_cli
from harness.observing import tree
from harness.ways import IGNORING_CASE

pytestmark = pytest.mark.slow
RUNTIME = IGNORING_CASE if sys.platform == "linux" else PROGRAM
BEFORE = {"hall.txt": "hall", "gpl.txt": "old", "kunden/a.txt": "a", "kunden/deep/b.txt": "b"}


def cli(*words, status=0):
    return run_cli(*words, program=RUNTIME, status=status)


@pytest.fixture(autouse=True)
def files(folder):
    for name, text in BEFORE.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def rename_in_case():
    with Device(RUNTIME) as device:
        device.call("write_file", path="S/kunden/a.txt", content="new")
        device.call("move_path", source="S/kunden", destination="S/Kunden")
        device.call("move_path", source="S/hall.txt", destination="S/Hall.txt")
        device.call("delete_path", path="S/gpl.txt")
        device.call("write_file", path="S/GPL.txt", content="new")
        device.call("end_turn")
    return {"Hall.txt": "hall", "GPL.txt": "new", "Kunden/a.txt": "new", "Kunden/deep/b.txt": "b"}


def test_apply_brings_over_the_new_names(folder):
    cli("share", folder, "--isolated")
    after = rename_in_case()
    cli("apply")
    assert tree(folder) == after
    cli("undo")
    assert tree(folder) == BEFORE


def test_a_part_of_such_a_folder_is_not_undone_and_nothing_is_lost(folder):
    cli("share", folder)
    after = rename_in_case()
    done = cli("undo", "--path", "S/Kunden/a.txt", "--path", "S/kunden/a.txt", status=None)
    assert done.returncode and "letter case" in done.stdout + done.stderr
    assert tree(folder) == after
    for command, expected in (("undo", BEFORE), ("redo", after), ("undo", BEFORE)):
        cli(command)
        assert tree(folder) == expected


def test_such_a_folder_stays_whole_if_the_user_has_worked_in_it(folder):
    cli("share", folder)
    after = rename_in_case() | {"Kunden/mine.txt": "mine"}
    (folder / "Kunden/mine.txt").write_text("mine")
    cli("undo", status=3)
    kept = {name: text for name, text in after.items() if name.startswith("Kunden")}
    assert tree(folder) == kept | {"hall.txt": "hall", "gpl.txt": "old"}
    cli("redo", status=None)
    assert tree(folder) == after


def test_apply_leaves_such_a_folder_whole_until_the_users_file_is_out_of_it(folder):
    cli("share", folder, "--isolated")
    after = rename_in_case()
    (mine := folder / "kunden/mine.txt").write_text("mine")
    assert "created S/Kunden" not in " ".join(cli("apply", status=3).stdout.split())
    kept = {name: text for name, text in BEFORE.items() if name.startswith("kunden")}
    assert tree(folder) == kept | {"kunden/mine.txt": "mine", "Hall.txt": "hall", "GPL.txt": "new"}
    mine.unlink()
    cli("apply")
    assert tree(folder) == after
