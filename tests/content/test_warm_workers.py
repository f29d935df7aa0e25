"""What is kept between calls makes them faster, and lets no file or share reach beyond its own."""

import os
import re
import socket
from pathlib import Path

import docx
import pytest

from harness.device import run_cli
from harness.observing import wait_until
from obsigen.content import warm_workers
from obsigen.core.base.cancel import Cancel
from obsigen.core.state.shelf import Shelf
from obsigen.core.system.storage import cache_dir
from tests.core.fence.conftest import linux_only

# A job that runs what it is given stands for a parser that a file has taken over.
TAKEN_OVER = """
import os, sys
MARK = "clean"
STARTED = os.urandom(8).hex()
def warm_up(): pass
def main():
    try:
        exec(sys.stdin.read(), globals())
    except OSError as error:
        print(type(error).__name__)
    sys.stdout.flush()
"""
STATE = (
    "import resource; print(MARK, os.listdir('/tmp'), os.nice(0), resource.getrlimit(resource.RLIMIT_NOFILE))"
)


@pytest.fixture
def job(tmp_path, monkeypatch):
    (library := tmp_path / "library").mkdir()
    (library / "taken_over-1.dist-info").mkdir()
    (library / "taken_over.py").write_text(TAKEN_OVER)
    monkeypatch.syspath_prepend(library)
    monkeypatch.setattr(warm_workers, "_idle", warm_workers._IdleWorkers())
    monkeypatch.setattr(warm_workers, "IDLE_SECONDS", 2)
    return lambda code: warm_workers.run_warm("taken_over", (), [code.encode()], Cancel()).decode().strip()


@linux_only
@pytest.mark.slow
def test_one_worker_serves_job_after_job_and_then_leaves(job):
    assert job("print(STARTED)") == job("print(STARTED)") != ""
    (worker,) = warm_workers._idle._workers
    wait_until(lambda: worker.process.poll() is not None)
    assert job("print(MARK)") == "clean"


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize(
    "deed",
    [
        "MARK = 'taken'",
        "open('/tmp/left', 'w')",
        "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (9, 9))",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "import signal; os.kill(1, signal.SIGSTOP); os.kill(1, signal.SIGKILL)",
        "open('/proc/1/mem', 'r+b')",
    ],
)
def test_a_job_that_is_taken_over_leaves_nothing_for_the_next(job, deed):
    before = job(STATE)
    job(deed)
    assert job(STATE) == before and before.startswith("clean")


@linux_only
@pytest.mark.slow
def test_what_a_job_started_ends_with_it(job):
    stays = "if not (child := os.fork()): os.closerange(0, 99); os.setsid(); __import__('time').sleep(99)\n"
    child, alive = job(stays + "print(child); os.kill(child, 0); print('alive')").split()
    assert alive == "alive" and job(f"os.kill({child}, 0)") == "ProcessLookupError"


@linux_only
@pytest.mark.slow
def test_a_job_holds_no_way_to_later_requests(job):
    kinds = "[socket.socket(fileno=os.dup(fd)).type for fd in range(64) if is_socket(fd)]"
    helper = "import socket, stat\ndef is_socket(fd):\n try: return stat.S_ISSOCK(os.fstat(fd).st_mode)\n"
    found = job(f"{helper} except OSError: return False\nprint(*map(int, {kinds}))").split()
    assert set(found) == {str(int(socket.SOCK_STREAM))}


def test_the_shelf_is_sealed_on_disk_and_drops_what_was_under_way():
    own, text = Shelf(), b"Salary of the director " * 50
    own.put("a", text, edition := own.edition)
    on_disk = os.pread((file := own._store[0]).fileno(), 1 << 20, 0)
    assert own.get("a") == text and len(on_disk) >= len(text) and b"Salary" not in on_disk
    assert os.fstat(file.fileno()).st_nlink == 0
    own.clear()
    own.put("b", text, edition)
    assert file.closed and own.get("a") is None and own.get("b") is None


@linux_only
@pytest.mark.slow
def test_a_documents_text_is_kept_until_it_changes_or_its_share_goes(device, folder):
    def save(words):
        document = docx.Document()
        document.add_paragraph(words)
        document.save(folder / "a.docx")

    def is_kept():
        held = Path(f"/proc/{device.process.pid}/fd").iterdir()
        return any(re.fullmatch(rf"{cache_dir()}/#\d+ \(deleted\)", os.path.realpath(fd)) for fd in held)

    for words in ("first", "later"):
        save(words)
        assert words in device.call("read_file", path="S/a.docx")["text"]
    assert is_kept()
    run_cli("unshare", folder)
    wait_until(lambda: not is_kept())
