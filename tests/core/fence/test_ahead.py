"""The fence that waits for the next command: it serves one, and only if it is the one that would be made."""

import os
import shutil
import threading

import psutil
import pytest

from harness.observing import tree, wait_until
from obsigen.core.fence import ahead
from obsigen.core.fence.environment import fenced_environment
from obsigen.core.state.control import undo_lock
from obsigen.core.system.storage import locked
from tests.core.fence.conftest import linux_only, plant

pytestmark = linux_only
WHICH = "readlink /proc/self/ns/pid; "


def waiting(parent=None):
    """The process namespace of each fence at its gate, by its first process."""
    found = {}
    for process in psutil.Process(parent).children(recursive=True):
        try:
            if process.name() == "sh" and process.cmdline()[-1:] == ["fence"] and not process.children():
                found[process] = os.readlink(f"/proc/{process.pid}/ns/pid")
        except (psutil.Error, OSError):
            continue
    return found


@pytest.fixture
def primed(shell):
    """Runs a command, and gives a way to run the next that tells whether the waiting fence served it."""

    def prime(**options):
        shell.ok("true", **options)
        wait_until(lambda: [slot.ready.done() for slot in shell.fence.ahead._slots.values()] == [True])
        wait_until(lambda: len(waiting()) == 1)
        ((first, name),) = waiting().items()
        held = os.open(f"/proc/{first.pid}/ns/pid", os.O_RDONLY)  # so that its number is not used again

        def run(line, **changed):
            which, _, output = shell.run(WHICH + line, **options | changed).stdout.partition("\n")
            os.close(held)
            return which == name, output

        run.first = first
        return run

    return prime


def test_it_serves_any_line_in_any_directory_and_only_once(shell, primed, folder):
    plant(folder, "it's\n$a/f")
    odd = os.fsdecode(b"\x81\x88\xff'\"\\ $(echo)\n*")
    line = f"pwd; echo ${{OLDPWD-none}} $0; ls /proc/self/fd; cat > out <<'END'\n{odd}\nEND"
    served = primed()(line, cwd=f"{folder}/it's\n$a", timeout_s=99)
    assert served == (True, f"{folder}/it's\n$a\nnone /bin/bash\n0\n1\n2\n3\n")
    assert (folder / "it's\n$a/out").read_bytes() == os.fsencode(odd) + b"\n"
    assert shell.ok("echo $$") == shell.ok("echo $$") == "2\n"


def test_it_is_not_used_if_a_variable_changed_while_it_was_set_up(shell, primed, monkeypatch):
    def read_then_change(*arguments, **places):
        variables = fenced_environment(*arguments, **places)
        if threading.current_thread().name == "fence ahead":
            monkeypatch.setenv("COLOUR", "new")
        return variables

    monkeypatch.setattr("obsigen.core.fence.linux.start.fenced_environment", read_then_change)
    assert primed()("echo $COLOUR") == (False, "new\n")


def replace_in_place(path):
    """ext4 would give the new file the old one's inode, if nothing held it."""
    path.unlink()
    path.write_text("canary\n")


@pytest.mark.parametrize(
    ("change", "secret"),
    [
        (lambda folder: plant(folder, "new/deep/.env"), "new/deep/.env"),
        (lambda folder: replace_in_place(folder / "app/.env"), "app/.env"),
        (lambda folder: (folder / "plain").rename(folder / "app/.env"), "app/.env"),
        (lambda folder: (folder / "plain").rename(folder / "a.key"), "a.key"),
        (lambda folder: (folder / "b.key").symlink_to("plain"), "plain"),
        (lambda folder: plant(folder.parent, ".aws/credentials"), "../.aws/credentials"),
        (lambda folder: replace_in_place(folder.parent / ".netrc"), "../.netrc"),
    ],
)
def test_it_is_dropped_when_a_secret_appears(primed, folder, home, change, secret):
    plant(folder, "plain", "app/.env", "../.netrc")
    run = primed(see=("~",))
    change(folder)
    assert (folder / secret).read_text() == "canary\n"
    assert run(f"cat {secret}") == (False, "")


@pytest.mark.parametrize("terms", [{"hide": ("plain",)}, {"plan": True}, {"network": "off"}, {"stdin": b""}])
def test_it_serves_no_command_with_other_terms(primed, folder, terms):
    assert primed()("", **terms) == (False, "")


def test_it_is_dropped_when_another_folder_takes_the_shares_place(primed, folder):
    run = primed()
    folder.rename(f"{folder}-old")
    folder.mkdir()
    assert run("echo a > made") == (False, "")
    assert (tree(folder), os.listdir(f"{folder}-old")) == ({"made": "a\n"}, [])


def test_it_is_dropped_when_a_pinned_directory_is_another(primed, folder):
    plant(folder, "a/b/.envrc")
    run = primed()
    (folder / "a").rename(folder / "old")
    (folder / "a").mkdir()
    (folder / "old/b").rename(folder / "a/b")
    assert run("mv a moved || echo pinned") == (False, "pinned\n")


@pytest.mark.parametrize(("has_mounter", "left"), [(True, ["moved"]), (False, ["app", "moved"])])
def test_setting_one_up_makes_nothing_where_a_command_has_moved_a_secret_away(
    shell, folder, monkeypatch, has_mounter, left
):
    from obsigen.core.fence.linux import mounts, start

    def moving_first(options, launch, *rest, **named):
        if launch.is_ahead:
            (folder / "app").rename(folder / "moved")
        set_up(options, launch, *rest, **named)

    plant(folder, "app/.env")
    set_up = start._set_up
    monkeypatch.setattr(start, "_set_up", moving_first)
    monkeypatch.setattr(start.Placeholders, "remove", lambda _: None)
    monkeypatch.setattr(mounts, "_HAS_MOUNTER", has_mounter)
    shell.ok("true")
    wait_until(lambda: all(slot.ready.done() for slot in shell.fence.ahead._slots.values()))
    assert sorted(os.listdir(folder)) == left


def test_none_is_set_up_while_an_undo_is_at_work(shell, primed):
    with locked(undo_lock()):
        shell.ok("true")
        (slot,) = shell.fence.ahead._slots.values()
        assert (slot.ready.result(60), waiting()) == (None, {})
    assert primed()("echo ran") == (True, "ran\n")


def test_it_is_dropped_when_it_has_died_or_lost_its_directories(primed, home):
    run = primed()
    init = run.first.parent()
    run.first.kill()
    wait_until(lambda: not (waiting() or os.path.exists(f"/proc/{init.pid}/root/")))
    assert run("echo ran") == (False, "ran\n")
    run = primed()
    for cache in (home / ".obsigen/cache/fence").glob("cache-*"):
        shutil.rmtree(cache)
    assert run("touch ~/a && echo ran") == (False, "ran\n")


def test_the_next_turn_has_one_waiting_and_nothing_of_the_last(shell, primed):
    shell.ok("echo a > /tmp/left")
    before = primed().first
    shell.turn.close()
    wait_until(lambda: len(waiting()) == 1 and before not in waiting())
    (name,) = waiting().values()
    shell.turn = shell.fence.open_turn()
    assert shell.ok(WHICH + "test ! -e /tmp/left") == name + "\n"


def test_only_a_few_wait_and_not_for_long(shell, monkeypatch):
    for number in range(ahead.MOST_WAITING + 2):
        shell.ok("true", hide=(str(number),))
    wait_until(lambda: len(waiting()) == ahead.MOST_WAITING)
    shell.fence.ahead.drop()
    monkeypatch.setattr(ahead, "WAITING_SECONDS", 0.05)
    shell.ok("true")
    wait_until(lambda: not shell.fence.ahead._slots and not waiting())


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [("share", "{}", "--hide", "a"), ("share", "{}", "--name", "T"), ("unshare", "{}"), ("pause",)],
    ids=["tightened", "renamed", "unshared", "paused"],
)
def test_it_goes_at_once_when_the_user_takes_something_back(device, cli, folder, words):
    device.run("touch a")
    wait_until(lambda: waiting(device.process.pid))
    cli(*(word.format(folder) for word in words))
    wait_until(lambda: not waiting(device.process.pid), 20)


@pytest.mark.slow
def test_undo_follows_a_command_in_a_fence_that_waited(device, folder):
    plant(folder, "a")
    device.run("touch b")
    device.call("end_turn")
    for line in ("echo new > a", "rm b"):
        wait_until(lambda: len(waiting(device.process.pid)) == 1)
        device.run(line)
    device.call("end_turn")
    device.undo()
    assert tree(folder) == {"a": "canary\n", "b": ""}
