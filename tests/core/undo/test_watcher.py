"""The filter, and what the watcher does with the paths that a command chooses."""

import os
import platform
import struct
import subprocess
import sys
import threading

import pytest

from harness.device import Device
from harness.observing import tree, wait_until
from harness.terminal import Terminal
from harness.ways import WAYS
from obsigen.core.system.seccomp import AUDIT_ARCHITECTURES
from obsigen.core.undo.capture.journal import Journal
from obsigen.core.undo.capture.watcher.calls import CALLS, calls_by_number, filter_program
from obsigen.core.undo.restore.undoing import undo_turn
from tests.support.undo import GIT, copy_of, differences, exact_tree, plant, stored_copies, turn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="seccomp is Linux's")
ALLOW, NOTIFY, UNSUPPORTED = 0x7FFF0000, 0x7FC00000, 0x50026


def verdict(machine, number, arguments=(0,) * 6, architecture=None):
    """Run the filter as the kernel would, so that the other processor's can be checked too."""
    data = struct.pack("<IIQ6Q", number, architecture or AUDIT_ARCHITECTURES[machine], 0, *arguments)
    steps = list(struct.iter_unpack("=HBBI", filter_program(machine)))
    at = loaded = 0
    while True:
        operation, if_true, if_false, value = steps[at]
        at += 1
        if operation == 0x06:
            return value
        if operation == 0x20:
            (loaded,) = struct.unpack_from("<I", data, value)
        else:
            holds = {0x15: loaded == value, 0x35: loaded >= value, 0x45: loaded & value}[operation]
            at += if_true if holds else if_false


@pytest.mark.parametrize(("machine", "openat"), [("x86_64", 257), ("aarch64", 56)])
def test_the_filter_stops_exactly_the_calls_that_change_files(machine, openat):
    stopped = {number for number in range(600) if verdict(machine, number, (os.O_RDWR,) * 6) == NOTIFY}
    assert stopped == set(calls_by_number(machine))
    assert verdict(machine, openat, (0, 0, os.O_RDONLY | os.O_CLOEXEC, 0, 0, 0)) == ALLOW
    assert verdict(machine, openat, (0, 0, os.O_RDONLY | os.O_TRUNC, 0, 0, 0)) == NOTIFY
    assert verdict(machine, 425) == verdict(machine, 0x40000002) == UNSUPPORTED
    assert verdict(machine, 3, architecture=0x40000003) == UNSUPPORTED


def test_each_call_of_the_table_is_seen_under_its_number_on_this_processor(folder, device):
    at, path, new, attribute = "-100", "F", "N", "b'user.t', b'v', 1, 0"
    arguments = {
        "open": f"{path}, 513", "openat": f"{at}, {path}, 513", "creat": f"{path}, 0o600",
        "openat2": f"{at}, {path}, struct.pack('3Q', 513, 0, 0), 24", "truncate": f"{path}, 0",
        "mkdir": f"{new}, 0o700", "mkdirat": f"{at}, {new}, 0o700", "rmdir": "b'rmdir.d'",
        "mknod": f"{new}, 0o10600, 0", "mknodat": f"{at}, {new}, 0o10600, 0",
        "symlink": f"{path}, {new}", "symlinkat": f"{path}, {at}, {new}",
        "bind": f"S.fileno(), b'\\1\\0' + {new}, 2 + len({new})",
        "link": f"{path}, {new}", "linkat": f"{at}, {path}, {at}, {new}, 0",
        "rename": f"{path}, {new}", "renameat": f"{at}, {path}, {at}, {new}",
        "renameat2": f"{at}, {path}, {at}, {new}, 0", "unlink": path, "unlinkat": f"{at}, {path}, 0",
        "chmod": f"{path}, 0o700", "fchmod": "D, 0o700", "fchmodat": f"{at}, {path}, 0o700",
        "fchmodat2": f"{at}, {path}, 0o700, 0", "utime": f"{path}, 0", "utimes": f"{path}, 0",
        "futimesat": f"{at}, {path}, 0", "utimensat": "D, 0, 0, 0",
        "chown": f"{path}, -1, -1", "lchown": f"{path}, -1, -1", "fchown": "D, -1, -1",
        "fchownat": f"{at}, {path}, -1, -1, 0",
        "setxattr": f"{path}, {attribute}", "lsetxattr": f"{path}, {attribute}",
        "fsetxattr": f"D, {attribute}",
        "setxattrat": f"{at}, {path}, 0, b'user.t', bytes(16), 16",
        "removexattr": f"{path}, b'user.old'", "lremovexattr": f"{path}, b'user.old'",
        "fremovexattr": "D, b'user.old'", "removexattrat": f"{at}, {path}, 0, b'user.old'",
    }  # fmt: skip
    assert set(arguments) == {call.name for call in CALLS}
    calls = calls_by_number(platform.machine())
    script = ["import ctypes, os, socket, struct", "S = socket.socket(socket.AF_UNIX)"]
    script += ["libc = ctypes.CDLL(None, use_errno=True)"]
    (folder / "rmdir.d").mkdir()
    for number, call in calls.items():
        plant(folder, {call.name: "old"})
        os.setxattr(folder / call.name, "user.old", b"1")
        os.chmod(folder / call.name, 0o4755)  # any chown clears set-user-ID
        os.utime(folder / call.name, (1, 1))
        script += [
            f"F, N, D = b'{call.name}', b'{call.name}.new', os.open('{call.name}', 0)",
            f"words = [ctypes.c_long(w) if isinstance(w, int) else w for w in [{arguments[call.name]}]]",
            f"if libc.syscall({number}, *words) >= 0: print('{call.name}')",
        ]
    before = exact_tree(folder)
    succeeded = set(device.run("python3 -", stdin="\n".join(script))["stdout"].split())
    assert succeeded >= {
        call.name for number, call in calls.items() if number < 452
    }  # later ones are optional
    changed = {change["path"][2:].split(".")[0] for change in device.call("end_turn")["changes"]}
    assert changed == succeeded
    undo_turn(None)
    assert not differences(exact_tree(folder), before)


def test_a_command_cannot_make_the_watcher_copy_a_masked_or_outside_file(home, folder, device):
    plant(folder, {".env": "KEY=made-up", "plain": "copied"})
    plant(home, {"outside": "not shared"})
    (folder / "way-out").symlink_to(home)
    device.run(f"for f in .env way-out/outside ../outside {home}/outside plain; do echo x >> $f; rm $f; done")
    device.call("end_turn")
    assert stored_copies(home).count(copy_of(home, "copied")) == 1
    assert not copy_of(home, "KEY=made-up").exists()
    assert not copy_of(home, "not shared").exists()


def test_a_call_that_is_bound_to_fail_fails_as_it_would_unwatched(folder, device):
    plant(folder, {"f": "old"})
    (folder / "loop").symlink_to("loop")
    script = """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
for path in (ctypes.c_void_p(1), None, b"", b"f/x", b"no/x", b"loop/x", b"x" * 300, b"x/" * 3000):
    libc.unlink(path)
    print(errno.errorcode[ctypes.get_errno()])
libc.unlinkat(99, b"f", 0)
print(errno.errorcode[ctypes.get_errno()])
"""
    unwatched = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert len(unwatched.stdout.split()) == 9
    assert device.run("python3 -", stdin=script)["stdout"] == unwatched.stdout


def test_many_processes_at_once_are_all_recorded(folder, device):
    plant(folder, {f"{n}/f": "old" for n in range(8)})
    before = exact_tree(folder)
    work = "cd $n; echo new >> f; mkdir d; cp f d/g; mv d e; rm f"
    started = [
        device.start("run_command", folder="S", command=f"for n in {n} {n + 1}; do ({work}) & done; wait")
        for n in range(0, 8, 2)
    ]
    assert [device.finish(call)["stderr"] for call in started] == [""] * 4
    turn(device)
    assert not undo_turn(None).reasons
    assert not differences(exact_tree(folder), before)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_if_the_watcher_dies_the_command_is_stopped_and_writes_nothing(shared, folder, monkeypatch):
    plant(folder, {"f": "old"})
    watch = Journal(10**9).open_turn("t1", "t1").watch([shared], False)
    monkeypatch.setattr(watch, "_inspector", None)
    listener, stopped = watch.new_listener(), threading.Event()

    def run():
        listener.attach()
        watch.begin(listener, stopped.set)
        subprocess.run(["rm", "f"], cwd=folder, capture_output=True)

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    wait_until(stopped.is_set)
    listener.close()
    watch.finish()
    assert tree(folder) == {"f": "old"}


def finished(device, job):
    wait_until(lambda: not device.call("job_output", job=job)["running"])
    return device.call("job_output", job=job)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["renamed", "replaced", "linked", "inner directory"])
def test_a_job_changes_nothing_in_a_folder_that_has_moved_away(home, folder, device, how):
    plant(folder, {"d/g": "old", "d/h": "old", "d/early": "old"})
    before = exact_tree(folder / "d")
    line = "cd d; echo new > early; echo on; until [ -e go ]; do sleep 0.02; done; echo x > g; rm h; mkdir n"
    job = device.run(line, background=True)["job"]
    wait_until(lambda: device.call("job_output", job=job)["stdout"])
    moved, away = folder / "d" if how == "inner directory" else folder, home / "away"
    moved.rename(away)
    if how == "replaced":
        plant(folder, {"d/g": "another"})
    elif how == "linked":
        folder.symlink_to(away)
    held = away if how == "inner directory" else away / "d"
    (held / "go").touch()
    result = finished(device, job)
    assert "moved or unmounted" in result["notes"][0]
    assert tree(held) == {"g": "old", "h": "old", "early": "new\n", "go": ""}
    if how == "renamed":
        device.call("end_turn")
        (held / "go").unlink()
        away.rename(folder)
        undo_turn(None)
        assert exact_tree(folder / "d")["early"]["content"] == before["early"]["content"]


def test_a_write_is_undone_however_its_path_is_spelled(folder, device):
    spellings = [
        "/proc/self/task/$BASHPID/cwd", "/proc/thread-self/cwd", "/proc/$$/cwd", "/proc/$$/task/$$/fd/7",
        "/proc/self/root$PWD", "/proc/thread-self/../../cwd", "/dev/fd/7", "/proc/net/../cwd",
        "/proc/self/task/$BASHPID/root/proc/self/cwd", "/tmp/..$PWD/", "$TMPDIR/way",
    ]  # fmt: skip
    plant(folder, {str(number): "old" for number in range(len(spellings))} | {"kept": "old"})
    before = exact_tree(folder)
    writes = [f"echo X > {spelling}/{number}" for number, spelling in enumerate(spellings)]
    result = device.run("; ".join(["exec 7< .; ln -s $PWD $TMPDIR/way", *writes]))
    assert list(tree(folder).values()).count("X\n") == len(spellings), result
    device.run("mkdir gone; cd gone; rmdir ../gone; echo X > ../kept")
    device.call("end_turn")
    assert not undo_turn(None).reasons
    assert not differences(exact_tree(folder), before)


@pytest.mark.slow
def test_writers_in_a_directory_that_is_being_moved_are_undone_exactly(folder, device):
    plant(folder, {"d/f": "old"})
    before = exact_tree(folder)
    writers = "for n in 1 2 3 4; do (cd d; : > $n; for i in {1..40}; do echo > $n-$i; done) & done"
    for _ in range(6):
        turn(device, f"{writers}; until [ -e d/1 -a -e d/2 -a -e d/3 -a -e d/4 ]; do :; done; mv d e; wait")
        assert not undo_turn(None).reasons
        assert not differences(exact_tree(folder), before)


def test_a_save_while_the_command_only_computes_is_a_conflict(home, folder, device):
    plant(folder, {"f": "old"})
    job = device.run("echo new > f; until [ -e go ]; do :; done", background=True)["job"]
    manifests = home / ".obsigen/state/undo/turns"
    wait_until(lambda: any(f'"after","{folder}/f"' in path.read_text() for path in manifests.glob("*")))
    plant(folder, {"f": "the user's", "go": ""})
    finished(device, job)
    device.call("end_turn")
    assert undo_turn(None).conflicts == ["S/f"]
    assert (folder / "f").read_text() == "the user's"


@pytest.mark.parametrize("way", WAYS)
def test_a_command_does_not_replace_what_the_user_saved_since_the_turn_read_it(shared, folder, way):
    plant(folder, {"a": "old", "b": "old"})
    with Device(WAYS[way]) as device:
        for name in "ab":
            device.call("read_file", path=f"S/{name}")
        for _ in range(2):
            assert device.run("echo 1 > b; echo 2 > b")["exit_code"] == 0
        plant(folder, {"a": "the user's"})
        for line in ("echo x > a", "echo x > t; mv t a", "rm a", "mv a a.bak"):
            result = device.finish(device.start("run_command", folder="S", command=line))
            assert "S/a changed since this turn read it" in str(result)
            assert (folder / "a").read_text() == "the user's"
        device.call("read_file", path="S/a")
        assert device.run("echo x > a")["exit_code"] == 0


@pytest.mark.slow
def test_the_user_is_asked_while_the_call_waits(shared, folder):
    plant(folder, {"a": "old", "script": "echo x > a; echo x > .envrc"})
    with Terminal() as terminal, terminal.device() as device:
        device.call("read_file", path="S/a")
        plant(folder, {"a": "the user's"})
        for answer, written in (("s", 0), ("y", 2)):
            started = device.start("run_command", folder="S", command="sh script")
            assert "changed after the agent read it" in terminal.answer(answer)
            assert ".envrc" in terminal.answer(answer)
            device.finish(started)
            assert list(tree(folder).values()).count("x\n") == written


@pytest.mark.slow
def test_a_command_adds_no_autorun_file_to_a_project_but_can_make_new_projects(folder, device):
    plant(folder, {"p/.envrc": "", "p/.vscode/tasks.json": "", "q/a": "", "plain/a": ""})
    setup = f"git init -q p; git init -q --template= q; cd p; git add .; {GIT} commit -qm one"
    subprocess.run(["sh", "-ec", setup], cwd=folder, check=True)
    for line, name in {
        "echo x > .envrc": ".envrc",
        "mkdir .git/hooks; echo x > .git/hooks/pre-commit": ".git/hooks",
        "mkdir .vscode; echo x > .vscode/tasks.json": ".vscode/tasks.json",
        "mkdir t; echo x > t/tasks.json; mv t .zed": ".zed",
        "mkdir u; echo x > u/.bashrc; mv u/.bashrc .": ".bashrc",
        "ln a .mcp.json": ".mcp.json",
        "ln -s t .claude": ".claude",
    }.items():
        result = device.run("cd q; sh", stdin=line)
        assert "takes their consent" in result["notes"][0], line
        assert not os.path.lexists(folder / "q" / name)
    (folder / "empty").mkdir()
    allowed = (
        "git init -q plain; git clone -q p c; mv c c2; git clone -q p empty; git -C p worktree add -q ../w"
    )
    result = device.run("sh -e", stdin=allowed)
    assert result["exit_code"] == 0, result
    assert all((folder / name / ".vscode/tasks.json").exists() for name in ("c2", "empty", "w"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "mkdir -p scripts/hooks; echo x > scripts/hooks/pre-commit",
        "mkdir -p t/hooks; echo x > t/hooks/pre-commit; mv t scripts",
        "mkdir -p t/hooks; echo x > t/hooks/pre-commit; ln -s t scripts",
    ],
)
def test_a_command_makes_no_hook_where_a_setting_will_look_for_one(folder, device, line):
    subprocess.run(
        "git init -q && git config core.hooksPath scripts/hooks", shell=True, cwd=folder, check=True
    )
    assert "consent" in device.run("sh", stdin=line)["notes"][0]
    assert not (folder / "scripts/hooks/pre-commit").exists()
    subprocess.run("git config --unset core.hooksPath; rm -rf t scripts", shell=True, cwd=folder, check=True)
    device.run("sh", stdin=line)
    assert (folder / "scripts/hooks/pre-commit").exists()


@pytest.mark.parametrize("names", ["alone", "linked", "new"])
def test_one_name_is_told_apart_in_each_directory_that_a_process_goes_to(folder, device, names):
    plant(folder, {"a/other": "", "b/other": "", "c/other": ""})
    if names != "new":
        plant(folder, {"a/f": "a", "b/f": "b", "c/f": "c"})
    if names == "linked":
        (folder / "b/f").unlink()
        (folder / "b/f").hardlink_to(folder / "a/f")
    before = exact_tree(folder)
    change = "open('f', 'x')" if names == "new" else "os.unlink('f')"
    script = f"import os\nfor d in 'a', '../b', '../c': os.chdir(d); {change}"
    changes = turn(device, "python3 -", stdin=script)["changes"]
    assert [change["path"] for change in changes] == ["S/a/f", "S/b/f", "S/c/f"]
    assert not undo_turn(None).reasons
    assert not differences(exact_tree(folder), before)
