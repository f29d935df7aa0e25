"""The tools for background jobs: read one's output, type into it, stop it."""

import time

from pydantic import Field

from obsigen.content.text.command_output import piece_text
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.road.call import Arguments, Call, Scope, tool
from obsigen.core.road.commands import Running
from obsigen.core.road.launches import admit_input, admit_job
from obsigen.core.road.request import MAX_COMMAND_LENGTH
from obsigen.core.system.host import host
from obsigen.core.system.spawning import END_OF_INPUT
from obsigen.tools.command_result import MARK_PATTERN, START, CommandResult, spans

_MAX_WAIT_SECONDS = 600
_POLL_SECONDS = 0.05
_POLLS_AFTER_OUTPUT = 10  # then a job that never pauses is answered for all the same
_PROGRESS_SECONDS = 5
_TYPING_SECONDS = 10
_MAX_LINE_BYTES = 4000  # a terminal drops the rest of a longer line without a word


class Job(Arguments):
    job: str = Field(description="The job that run_command gave.")


class JobOutput(Job):
    since: str | None = Field(None, pattern=MARK_PATTERN, description="An earlier `mark`, or a `rest`.")
    wait_s: float = Field(0, ge=0, le=_MAX_WAIT_SECONDS, description="Seconds to wait for more, or its end.")


class JobInput(Job):
    text: str = Field(description="Keys: \\n is Enter, \\u0003 is Ctrl-C.")
    close: bool = Field(False, description="Then end its input.")
    wait_s: float = Field(2, ge=0, le=_MAX_WAIT_SECONDS, description="Seconds to wait for its answer.")


@tool("Read a job's output", wording=CommandResult.worded, scope=Scope.COMMANDS)
def job_output(call: Call, arguments: JobOutput) -> CommandResult:
    """Give what a background job has printed, and whether it still runs, or read on in a cut output."""
    running = admit_job(call, arguments.job)
    since = arguments.since or START
    if "-" not in since:  # what was left out is there already
        _wait_for_more(call, running, arguments.since or running.mark or START, arguments.wait_s)
    return CommandResult.of(call, running, running.outcome(), since)


@tool(
    "Type into a job",
    wording=CommandResult.worded,
    scope=Scope.COMMANDS,
    writes=True,
    destructive=True,
    open_world=True,
    listed=bool(host.FENCE),
)
def job_input(call: Call, arguments: JobInput) -> CommandResult:
    """Type into a job that has a `tty`, and give its new output."""
    running, keys = admit_job(call, arguments.job), arguments.text.encode()
    if running.process.wait(0):
        raise Refusal(Code.INVALID, "That job has ended, so it takes no input. job_output tells how.")
    if len(keys) > MAX_COMMAND_LENGTH or max(map(len, keys.split(b"\n"))) > _MAX_LINE_BYTES:
        limits = f"{MAX_COMMAND_LENGTH:,} bytes, in lines of {_MAX_LINE_BYTES:,}"
        raise Refusal(Code.TOO_LARGE, f"A terminal takes at most {limits}. Put the text in a file.")
    terminal = admit_input(call, running, arguments.text)
    if arguments.close:  # after an unfinished line, the first Ctrl-D only sends that line
        keys += END_OF_INPUT * (1 if keys[-1:] in b"\n" else 2)
    since, printed = running.mark or START, ":".join(str(each.total) for each in running.process.outputs)
    taken = terminal.type(keys, _TYPING_SECONDS)
    _wait_for_more(call, running, printed, arguments.wait_s)
    result = CommandResult.of(call, running, running.outcome(), since)
    if taken < len(keys):
        result.notes.append(f"The job took only the first {taken:,} bytes of the input.")
    return result


@tool("Stop a job", wording=CommandResult.worded, scope=Scope.COMMANDS, writes=True, idempotent=True)
def job_stop(call: Call, arguments: Job) -> CommandResult:
    """Stop a background job and its children, and give its output."""
    running = admit_job(call, arguments.job)
    running.process.stop()
    return CommandResult.of(call, running, running.wait(call.request))


def _wait_for_more(call: Call, running: Running, mark: str, seconds: float) -> None:
    """Until the job has ended, or has printed past the mark and paused."""
    outputs, starts = running.process.outputs, [span.start for span in spans(running, mark)]
    began, reported, totals, polls = time.monotonic(), 0, starts, 0
    while (waited := time.monotonic() - began) < seconds and polls < _POLLS_AFTER_OUTPUT:
        if running.process.wait(_POLL_SECONDS):
            return
        call.cancel.check()
        earlier, totals = totals, [output.total for output in outputs]
        if polls and totals == earlier:
            return
        if polls or totals != earlier:
            pieces = (output.since(start) for output, start in zip(outputs, starts, strict=True))
            polls += any(piece_text(piece, is_last=False)[0] for piece in pieces)
        if waited >= reported + _PROGRESS_SECONDS:
            reported += _PROGRESS_SECONDS
            call.request.report(f"Waiting for {reported} s")
