"""Limits, streams, and the end of every process."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.observing import descendants, tree, wait_until
from obsigen.core.access.share import Limits
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import MIB
from obsigen.core.fence.output import Output
from tests.core.fence.conftest import finished, linux_only, python


class Sleepers:
    """A line that leaves a child in a session of its own, and a way to find both again."""

    def __init__(self):
        self.seconds = f"600.{os.getpid()}{threading.get_native_id()}{id(self) % 9973}"
        escape = python(f"import os; os.setsid(); os.execvp('sleep', ['sleep', '{self.seconds}'])")
        self.line = f"({escape} &); sleep {self.seconds}; true"

    def count(self):
        return sum(p.info["cmdline"] == ["sleep", self.seconds] for p in psutil.process_iter(["cmdline"]))

    def wait(self):
        wait_until(lambda: self.count() == 2)


@pytest.fixture
def sleepers():
    return Sleepers()


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("ending", ["stop", "turn", "fence"])
def test_no_process_is_left(shell, sleepers, outside, ending):
    process = shell.turn.start(replace(shell.launch(sleepers.line), outside_fence=outside))
    sleepers.wait()
    assert process.outcome().running and process.outcome().exit_code is None
    {"stop": process.stop, "turn": shell.turn.close, "fence": shell.fence.close}[ending]()
    assert (finished(process).exit_code, sleepers.count()) == (143, 0)


CLEARS_UP = """
trap 'sleep 0.2; head -c 200000 /dev/zero; echo $0 > $0.cleared; exit 0' TERM
touch $0.ready; [ $0 != suspended ] || kill -STOP $$; while :; do sleep 0.05; done
"""


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize("ending", ["stop", "turn", "its own"])
def test_every_process_may_clear_up_before_it_is_killed(shell, folder, outside, ending, monkeypatch):
    monkeypatch.setattr("obsigen.core.fence.process.GRACE_SECONDS", 60)  # for a busy computer
    (folder / "clear").write_text(CLEARS_UP)
    apart = python("import os; os.setsid(); os.execvp('sh', ['sh', '-c', '. ./clear', 'apart'])")
    line = f"sh -c '. ./clear' child & sh -c '. ./clear' suspended & ({apart} &); "
    line += "trap 'exit 0' TERM; touch own.ready; until test -e go; do sleep 0.05; done"
    process = shell.turn.start(replace(shell.launch(line), outside_fence=outside))
    wait_until(lambda: len(list(folder.glob("*.ready"))) == 4)
    wait_until(lambda: any(p.status() == psutil.STATUS_STOPPED for p in descendants(os.getpid(), "sh")))
    {"stop": process.stop, "turn": shell.turn.close, "its own": (folder / "go").touch}[ending]()
    assert finished(process).exit_code == (0 if ending == "its own" else 143)
    assert sorted(path.stem for path in folder.glob("*.cleared")) == ["apart", "child", "suspended"]


@pytest.mark.slow
def test_what_a_paused_command_changes_while_it_clears_up_is_undone(device, folder, cli):
    (folder / "a").write_text("mine")
    line = "trap 'echo last > a; echo > new; sleep 60' TERM; touch ready; while :; do sleep 0.05; done"
    job = device.start("run_command", folder="S", command=line)
    wait_until((folder / "ready").exists)
    cli("pause")
    assert device.refusal("read_file", path="S/a")["code"] == "paused"
    assert device.finish(job)["error"]["code"] == "paused"
    assert (folder / "a").read_text() == "last\n"
    device.undo()
    assert tree(folder) == {"a": "mine"}


@pytest.mark.slow
def test_a_timeout_leaves_no_process(shell, sleepers):
    outcome = shell.run(f"trap '' TERM; {sleepers.line}", timeout_s=1)
    assert (outcome.timed_out, sleepers.count()) == (True, 0)
    assert "timeout_s" in outcome.notes[0]


@linux_only
def test_killing_the_runtime_leaves_no_process(device, sleepers):
    device.run(sleepers.line, background=True)
    sleepers.wait()
    device.kill()
    wait_until(lambda: sleepers.count() == 0)


def test_killing_the_runtime_ends_a_command_outside_the_fence(folder, sleepers):
    runtime = psutil.Popen(
        [
            *(sys.executable, "-c"),
            (
                "import sys; from tests.core.fence.conftest import Shell; "
                "Shell(sys.argv[1]).outside(f'sleep {sys.argv[2]} & sleep {sys.argv[2]}')"
            ),
            *(folder, sleepers.seconds),
        ],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    try:
        sleepers.wait()
    finally:
        runtime.kill()
        runtime.wait()
    wait_until(lambda: sleepers.count() == 0)


@pytest.mark.parametrize("how", ["run", "outside"])
def test_a_stray_child_is_stopped_and_the_result_says_so(shell, sleepers, how):
    outcome = getattr(shell, how)(f"sleep {sleepers.seconds} & echo done")
    assert (outcome.stdout, outcome.exit_code, sleepers.count()) == ("done\n", 0, 0)
    assert "background job" in outcome.notes[0]
    assert getattr(shell, how)("true & wait; exit 3").notes == ()


@pytest.mark.parametrize("how", ["run", "outside"])
def test_a_helper_that_ends_just_after_the_command_finishes_its_work(shell, folder, how, monkeypatch):
    monkeypatch.setattr("obsigen.core.fence.process._LINGER_SECONDS", 60)  # for a busy computer
    outcome = getattr(shell, how)("bash -c 'seq 3 > >(sleep 0.1; tee log)'")
    assert (outcome.stdout, outcome.exit_code, outcome.notes) == ("1\n2\n3\n", 0, ())
    assert (folder / "log").read_text() == "1\n2\n3\n"


def test_a_command_outlives_the_thread_that_asked_for_it(shell, folder):
    with ThreadPoolExecutor(1) as worker:
        process = worker.submit(shell.start, "until test -e go; do sleep 0.05; done; echo ok").result()
    (folder / "go").touch()
    assert finished(process).stdout == "ok\n"


def test_exit_codes_and_streams(shell):
    outcome = shell.run("echo out; printf 'err\\xff' >&2; exit 7")
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (7, "out\n", "err\ufffd")
    assert shell.run("kill -TERM $$").exit_code == 143
    assert shell.run("yes | head -1").stderr == ""


def test_standard_input_is_closed_unless_given(shell):
    assert shell.ok("cat") == ""
    assert "EOFError" in shell.run(python("input()")).stderr
    assert shell.ok("cat", stdin=b"") == ""
    assert shell.ok("wc -c", stdin=b"a" * MIB).strip() == str(MIB)
    shell.ok("true", stdin=b"a" * MIB)


def test_long_output_keeps_its_head_and_tail(shell):
    outcome = shell.run("seq 1 3000000; echo END")
    assert outcome.truncated and len(outcome.stdout) < Limits().command_output_bytes + 100
    assert outcome.stdout.startswith("1\n2\n") and outcome.stdout.endswith("\nEND\n")
    assert "bytes left out" in outcome.stdout


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("ab\n", max_size=30)), st.integers(1, 40))
def test_output_accounts_for_every_byte(chunks, limit):
    output, whole = Output(limit), "".join(chunks)
    for chunk in chunks:
        output.add(chunk.encode())
    if len(whole) <= limit:
        assert (output.text(), output.truncated) == (whole, False)
        return
    head, _, rest = output.text().partition("[... ")
    count, _, tail = rest.partition(" bytes left out ...]\n")
    kept = len(whole) - int(count) - len(tail)
    assert whole.endswith(tail) and head in (whole[:kept], whole[:kept] + "\n") and kept + len(tail) <= limit


@pytest.mark.slow
def test_processes_are_limited(shell):
    line = python("import subprocess as s; [p.wait() for p in [s.Popen(['sleep', '2']) for _ in range(30)]]")
    unlimited = shell.start(line)
    shell.fence.limits = Limits(command_processes=10)
    outcome = shell.run(line)
    assert outcome.exit_code and "command-processes" in " ".join(outcome.notes)
    assert finished(unlimited).exit_code == 0


@linux_only
def test_memory_is_limited_for_each_process(shell):
    line = python("bytearray(200 << 20)")
    shell.ok(line)
    shell.fence.limits = Limits(command_memory_bytes=100 * MIB)
    assert "command-memory-bytes" in shell.run("ulimit -d unlimited; " + line).notes[0]


def test_memory_is_limited_for_all_together(shell):
    shell.fence.limits = Limits(command_memory_bytes=100 * MIB)
    hog = python("import time; a = b'a' * (45 << 20); time.sleep(600)")
    assert "used more than 100 MiB" in shell.run(f"{hog} & {hog} & {hog}").notes[0]


@pytest.mark.slow
def test_200_commands_at_once_all_run(shell, folder):
    (folder / ".env").touch()
    with ThreadPoolExecutor(50) as pool:
        outputs = list(pool.map(lambda n: shell.ok(f"mkdir {n} && echo {n}"), range(200)))
    assert outputs == [f"{number}\n" for number in range(200)]


def test_commands_leave_no_descriptor_or_thread_behind(shell):
    shell.ok("true")
    me = psutil.Process()
    shell.fence.ahead.drop()
    wait_until(
        lambda: not any(thread.name.startswith(("command", "fence")) for thread in threading.enumerate())
    )
    before = me.num_fds(), me.num_threads()
    for line in ("true", "sleep 5 &", "cat"):
        shell.run(line, stdin=b"a")
        shell.run(line)
        shell.outside(line)
    shell.fence.ahead.drop()
    wait_until(lambda: me.num_fds() <= before[0] and me.num_threads() <= before[1])


class Recorder:
    def __init__(self, refusal=None):
        self.calls, self.refusal = [], refusal

    def new_listener(self):
        return self

    def attach(self):
        self.calls.append(("attach", threading.current_thread()))
        if self.refusal:
            raise self.refusal

    def begin(self, listener, stop):
        self.calls.append(("begin", listener))
        self.stop = stop

    def close(self):
        self.calls.append(("close", None))

    def finish(self):
        self.calls.append(("finish", threading.current_thread()))


def test_a_watch_is_attached_on_the_commands_thread_and_finished_off_it(shell):
    watch = Recorder()
    process = shell.turn.start(shell.launch("sleep 600"), watch)
    own_thread = watch.calls[0][1]
    assert own_thread.is_alive() and own_thread is not threading.current_thread()
    assert watch.calls[1] == ("begin", watch)
    watch.stop()
    finished(process)
    assert [thread is own_thread for name, thread in watch.calls if name == "finish"] == [False]


def test_nothing_runs_if_the_watch_cannot_attach(shell, folder):
    watch = Recorder(Refusal(Code.NO_SPACE, "full"))
    with pytest.raises(Refusal, match="full"):
        shell.turn.start(shell.launch("touch ran"), watch)
    assert (os.listdir(folder), watch.calls[-1][0]) == ([], "finish")
