"""Has a file parsed by a worker in the fence, within limits of time and output."""

import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import closing

from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.visible import size_text
from obsigen.core.fence.worker import start_worker
from obsigen.core.system.spawning import Pipes, TooMuchOutput, cannot_start
from obsigen.core.system.storage import cache_dir

SECONDS = 60
MEMORY_BYTES = 2 << 30
OUTPUT_BYTES = 64 << 20


def run_parser(module: str, given: Iterable[bytes], cancel: Cancel) -> bytes:
    """What `python -m module` prints, given this standard input."""
    try:
        # A copy, since even a read-only descriptor lets its holder change the file's mode and times.
        with tempfile.TemporaryFile(dir=cache_dir()) as copy:
            for chunk in given:
                cancel.check()
                copy.write(chunk)
            copy.seek(0)
            process = start_worker(module, copy, subprocess.PIPE, MEMORY_BYTES)
    except OSError as error:
        raise cannot_start(error) from error
    with closing(Pipes(process, OUTPUT_BYTES)) as pipes, cancel.calling(process.kill):
        try:
            output, complaint = pipes.read_to_end(SECONDS)
        except TimeoutError:
            raise too_much(f"more than {SECONDS} s") from None
        except TooMuchOutput:
            raise too_much(f"more than {size_text(OUTPUT_BYTES)} of text") from None
    cancel.check()
    if process.returncode and complaint.startswith(b"bwrap:"):
        raise fence_failure(complaint)
    if process.returncode and b"MemoryError" in complaint:
        raise too_much(f"more than {size_text(MEMORY_BYTES)} of memory")
    if process.returncode:
        raise Refusal(Code.INVALID, "That file could not be understood. It may be damaged, or too large.")
    return output


def start_parser(module: str) -> subprocess.Popen[bytes]:
    """A worker for many requests, with pipes for its input and output. The caller limits its time."""
    try:
        return start_worker(module, subprocess.PIPE, subprocess.DEVNULL, MEMORY_BYTES)
    except OSError as error:
        raise cannot_start(error) from error


def fence_failure(complaint: bytes) -> Refusal:
    from obsigen.core.fence.linux.bubblewrap import explain_failure

    return explain_failure(complaint.decode(errors="replace"))


def too_much(what: str) -> Refusal:
    return Refusal(Code.TOO_LARGE, f"That takes {what}. Do it in smaller steps, or with a command.")
