"""What a tenant's page can ask about a turn that has ended, and do with it."""

import pytest

from harness.observing import tree

pytestmark = pytest.mark.slow


@pytest.fixture
def asking(cli, folder, terminal):
    cli("share", folder)
    with terminal.device() as device:
        yield device


def work(device, name, **files):
    meta = {"turn": name, "label": "Tidy the notes"}
    for path, content in files.items():
        device.call("write_file", path=f"S/{path}", content=content, meta=meta)
    device.call("end_turn", meta=meta)


def state(device, name):
    told = device.request("obsigen/turns", {"names": [name]}).result(60)["result"]["turns"].get(name)
    return told and (told["state"], told["copy"])


def confirmed(device, terminal, tool, answer="y", **arguments):
    started = device.start(tool, **arguments)
    return terminal.answer(answer), device.finish(started)


def test_write_file_counts_the_lines_that_it_replaces(device, folder):
    (folder / "a").write_text("1\n2\n3\n4\n5\n")
    for content, counts in [("6\n", (1, 5)), ("6\n7\n", (1, 0)), ("7\n6\n", (1, 1))]:
        written = device.call("write_file", path="S/a", content=content)
        assert (written["lines_added"], written["lines_removed"]) == counts
    assert device.call("write_file", path="S/b", content="a\fb\u2028c\n")["lines_added"] == 1
    assert device.call("write_file", path="S/a", content="AAAA", base64=True)["lines_added"] is None


def test_the_state_follows_what_the_user_does_on_the_device(device, cli):
    work(device, "t", a="1")
    assert (state(device, "t"), state(device, "other")) == (("done", None), None)
    cli("undo")
    assert state(device, "t") == ("undone", None)
    cli("redo")
    assert state(device, "t") == ("done", None)
    cli("turns", "--drop", "t")
    assert state(device, "t") is None
    assert device.request("obsigen/turns", {"names": ["t"] * 201}).result(60)["error"]["code"] == -32602


def test_one_file_is_undone_and_redone_after_a_question_that_names_it(asking, terminal, folder):
    work(asking, "t", one="1", two="2")
    _, refused = confirmed(asking, terminal, "undo_path", "s", turn="t", path="S/one")
    assert (refused["error"]["code"], tree(folder)) == ("skipped", {"one": "1", "two": "2"})
    shown, _ = confirmed(asking, terminal, "undo_path", turn="t", path="S/one")
    assert "S/one" in shown and "Tidy the notes" in shown and "S/two" not in shown
    assert (tree(folder), state(asking, "t")) == ({"two": "2"}, ("partly undone", None))
    assert asking.call("undone_paths", turn="t")["paths"] == ["S/one"]
    confirmed(asking, terminal, "redo_turn", turn="t")
    assert (tree(folder), state(asking, "t")) == ({"one": "1", "two": "2"}, ("done", None))


def test_an_isolated_turn_is_applied_or_discarded_only_with_a_yes(asking, terminal, cli, folder):
    cli("share", folder, "--isolated")
    work(asking, "kept", a="1")
    work(asking, "dropped", b="2")
    for tool in ("apply_turn", "discard_turn"):
        assert confirmed(asking, terminal, tool, "s", turn="kept")[1]["error"]["code"] == "skipped"
    assert (tree(folder), state(asking, "kept")) == ({}, (None, "waiting"))
    assert confirmed(asking, terminal, "apply_turn", turn="kept")[1]["restored"] == ["S/a"]
    confirmed(asking, terminal, "discard_turn", turn="dropped")
    assert tree(folder) == {"a": "1"}
    assert (state(asking, "kept"), state(asking, "dropped")) == (("done", "applied"), None)
    cli("undo")
    assert (tree(folder), state(asking, "kept")) == ({}, ("undone", "applied"))


@pytest.mark.parametrize(
    ("tightening", "code"),
    [(("share", "--hide", "a"), "secret"), (("share", "--tools", "write_file"), "protected")],
)
def test_a_diff_is_judged_and_logged_as_a_read(device, cli, folder, tightening, code):
    (folder / "a").write_text("old\n")
    work(device, "t", a="new\n")
    assert "-old\n+new" in device.call("diff_file", turn="t", path="S/a")["diff"]
    assert "S/a" in cli("audit", "--sent").stdout
    assert device.refusal("diff_file", turn="t", path="S/b")["code"] == "not_found"
    cli(tightening[0], folder, *tightening[1:])
    assert device.refusal("diff_file", turn="t", path="S/a")["code"] == code
    cli("unshare", "S")
    assert device.refusal("diff_file", turn="t", path="S/a")["code"] == "outside_shares"
