"""write_file, edit_file and save_result."""

import hashlib
import os
import stat
import subprocess

import pytest

from tests.support.samples import PNG, b64, edit, put


def test_one_byte_differs_after_changing_a_price_in_a_windows_table(device, folder):
    before = "Artikel;Preis\r\nGröße;1,50 €\r\nMüsli;2,00 €".encode("cp1252")
    put(folder, {"t.csv": before})
    result = device.call("edit_file", path="S/t.csv", edits=edit("1,50", "1,60"))
    after = (folder / "t.csv").read_bytes()
    assert after == before.replace(b"1,50", b"1,60")
    assert result["sha256"] == hashlib.sha256(after).hexdigest()
    assert "-Größe;1,50 €\n+Größe;1,60 €\n" in result["diff"]
    assert device.refusal("edit_file", path="S/t.csv", edits=edit("Müsli", "寿司"))["code"] == "unencodable"


def test_writes_and_appends_put_the_files_own_encoding_back(device, folder):
    for codec in ("utf-16", "utf-8-sig", "cp1252"):
        put(folder, {codec: "Größe\r\n".encode(codec)})
        device.call("write_file", path=f"S/{codec}", content="Müsli\n")
        device.call("write_file", path=f"S/{codec}", content="€\n", append=True)
        assert (folder / codec).read_bytes() == "Müsli\r\n€\r\n".encode(codec)
    assert device.refusal("write_file", path="S/cp1252", content="寿司")["code"] == "unencodable"
    device.call("write_file", path="S/cp1252", content="寿司\n", encoding="utf-8")
    assert (folder / "cp1252").read_bytes() == "寿司\r\n".encode()


def test_several_edits_apply_all_or_none(device, folder):
    put(folder, {"a": "one\ntwo\n"})
    refusal = device.refusal("edit_file", path="S/a", edits=edit("one", "1") + edit("three", "3"))
    assert refusal["code"] == "no_match" and "Edit 2 of 2" in refusal["message"]
    assert (folder / "a").read_text() == "one\ntwo\n"
    device.call("edit_file", path="S/a", edits=edit("one", "two") + edit("two", "2", all=True))
    assert (folder / "a").read_text() == "2\n2\n"


def test_a_failed_edit_says_where_to_look(device, folder):
    put(folder, {"a": "x = 1\n" * 30 + "def total(rows):\n\treturn sum(rows)\n" + "aaa\n"})
    typo = device.refusal("edit_file", path="S/a", edits=edit("def totl(rows):", ""))
    assert "31: def total(rows):" in typo["message"]
    spaces = device.refusal("edit_file", path="S/a", edits=edit("def total(rows):\n    return sum(rows)", ""))
    assert "only in spaces" in spaces["message"]
    many = device.refusal("edit_file", path="S/a", edits=edit("x = 1", ""))
    assert many["code"] == "ambiguous" and "30 times, at lines 1, 2, 3" in many["message"]
    assert device.refusal("edit_file", path="S/a", edits=edit("aa", "b"))["code"] == "ambiguous"
    assert device.refusal("edit_file", path="S/a", edits=edit("", "b"))["code"] == "invalid"
    assert (
        device.refusal("edit_file", path="S/a", edits=edit("x", "y" * 2**21, all=True))["code"] == "too_large"
    )


def test_lines_quoted_by_a_refusal_are_logged_as_sent(device, folder, cli):
    put(folder, {"quoted.txt": "some text\n"})
    assert (
        "some text"
        in device.refusal("edit_file", path="S/quoted.txt", edits=edit("same text", ""))["message"]
    )
    assert "S/quoted.txt" in cli("audit", "--sent").stdout


def test_the_diff_applies_to_the_old_text(device, folder, tmp_path):
    before = "".join(f"line {number % 7}\n" for number in range(100)) + "end"
    put(folder, {"a": before})
    put(tmp_path, {"copy/S/a": before})
    edits = edit("line 3\n", "", all=True) + edit("line 5", "five\nmore", all=True) + edit("end", "end\n")
    diff = device.call("edit_file", path="S/a", edits=edits)["diff"]
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=tmp_path / "copy", check=True)
    assert (tmp_path / "copy/S/a").read_text() == (folder / "a").read_text()


@pytest.mark.slow
def test_modes_survive_edits_overwrites_and_undo(device, folder):
    for mode in (0o755, 0o600):
        path = folder / oct(mode)
        path.write_text("a")
        path.chmod(mode)
        steps = (
            lambda name: device.call("edit_file", path=name, edits=edit("a", "b")),
            lambda name: device.call("write_file", path=name, content="c"),
            lambda name: (device.call("end_turn"), device.undo()),
        )
        for step, text in zip(steps, "bca", strict=True):
            step(f"S/{path.name}")
            assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (text, mode)


def test_a_read_only_file_is_not_replaced(device, folder):
    put(folder, {"a": "x"})
    (folder / "a").chmod(0o444)
    assert device.refusal("write_file", path="S/a", content="y")["code"] == "read_only"
    assert (folder / "a").read_text() == "x"


def test_editing_through_a_link_changes_its_target(device, folder):
    put(folder, {"real.md": "a"})
    (folder / "alias.md").symlink_to("real.md")
    device.call("edit_file", path="S/alias.md", edits=edit("a", "b"))
    assert (folder / "real.md").read_text() == "b"
    device.call("end_turn")
    device.undo()
    assert (folder / "real.md").read_text() == "a" and (folder / "alias.md").is_symlink()


def test_hard_links_follow_inside_the_share_and_not_outside(device, folder, home):
    put(folder, {"a": "old", "sub/x": ""})
    for twin in (folder / "sub/b", folder / ".envrc", home / "outside"):
        os.link(folder / "a", twin)
    result = device.call("edit_file", path="S/a", edits=edit("old", "new"))
    assert (folder / "sub/b").samefile(folder / "a") and (folder / "sub/b").read_text() == "new"
    assert (home / "outside").read_text() == (folder / ".envrc").read_text() == "old"
    assert "2 other hard links" in result["note"]
    device.call("end_turn")
    device.undo()
    assert (folder / "a").read_text() == (folder / "sub/b").read_text() == "old"


@pytest.mark.slow
def test_200_edits_sent_at_once_are_all_in_the_file(device, folder):
    put(folder, {"a": "".join(f"<{number}>\n" for number in range(200))})
    for started in [
        device.start("edit_file", path="S/a", edits=edit(f"<{n}>", f"[{n}]")) for n in range(200)
    ]:
        assert "error" not in device.finish(started)
    assert (folder / "a").read_text() == "".join(f"[{number}]\n" for number in range(200))


def test_a_file_that_the_user_changed_is_not_overwritten_unasked(device, folder):
    put(folder, {"a": "one\n"})
    device.call("read_file", path="S/a")
    put(folder, {"a": "one\nthe user's\n"})
    device.call("edit_file", path="S/a", edits=edit("one", "1"))
    assert device.refusal("write_file", path="S/a", content="x")["code"] == "changed_outside"
    assert (folder / "a").read_text() == "1\nthe user's\n"
    device.call("read_file", path="S/a")
    device.call("write_file", path="S/a", content="x")


def test_the_turns_own_command_is_not_an_outside_change(device, folder):
    put(folder, {"a": "one\n"})
    device.call("read_file", path="S/a")
    device.run("echo two >> a")
    device.call("write_file", path="S/a", content="x")
    assert (folder / "a").read_text() == "x"


def test_text_is_not_written_to_documents_or_binaries(device, folder):
    put(folder, {"a.png": PNG, "export.xls": "a\tb\n"})
    for name in ("new.xlsx", "new.PDF", "a.png"):
        assert device.refusal("write_file", path=f"S/{name}", content="x")["code"] == "invalid"
    assert device.refusal("write_file", path="S/b", content="no!", base64=True)["code"] == "invalid"
    device.call("edit_file", path="S/export.xls", edits=edit("b", "c"))
    device.call("write_file", path="S/new/deep/b.png", content=b64(PNG[:20]), base64=True)
    device.call("write_file", path="S/new/deep/b.png", content=b64(PNG[20:]), base64=True, append=True)
    assert (folder / "new/deep/b.png").read_bytes() == PNG
    device.call("end_turn")
    device.undo()
    assert sorted(os.listdir(folder)) == ["a.png", "export.xls"]


def test_save_result_never_overwrites_and_can_be_undone(device, home):
    paths = [device.call("save_result", name="report.md", content=text)["path"] for text in "ab"]
    assert paths == [f"{home.as_posix()}/Obsigen/{name}.md" for name in ("report", "report (2)")]
    assert (home / "Obsigen/report.md").read_text() == "a"
    for name in ("../x", "a/b", ".envrc", "", "a\u202eb", "x" * 300):
        assert device.refusal("save_result", name=name, content="")["code"] == "invalid"
    assert device.refusal("read_file", path=paths[0])["code"] == "outside_shares"
    device.call("end_turn")
    device.undo()
    assert os.listdir(home / "Obsigen") == []


def test_a_plan_changes_nothing(device, folder, home):
    put(folder, {"a": "x"})
    device.meta = {"turn": "t", "mode": "plan"}
    for tool, arguments in {
        "write_file": {"path": "S/a", "content": ""},
        "edit_file": {"path": "S/a", "edits": edit("x", "y")},
        "make_directory": {"path": "S/d"},
        "move_path": {"source": "S/a", "destination": "S/b"},
        "delete_path": {"path": "S/a"},
        "save_result": {"name": "r", "content": ""},
    }.items():
        assert device.refusal(tool, **arguments)["code"] == "read_only"
    assert os.listdir(folder) == ["a"] and not (home / "Obsigen").exists()


def test_a_new_powershell_script_with_accents_gets_the_mark_that_windows_needs(device, folder):
    for name, text in {"a.ps1": "'Zoë'", "b.ps1": "'Zoe'", "c.txt": "'Zoë'"}.items():
        device.call("write_file", path=f"S/{name}", content=text)
        assert (folder / name).read_bytes() == text.encode("utf-8-sig" if name == "a.ps1" else "utf-8")
