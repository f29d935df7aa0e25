"""What the agent is told of a command: a page of its output, redacted and accounted for."""

import re
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field

from obsigen.content.text.command_output import Span, excerpts
from obsigen.core.access.share import Network
from obsigen.core.audit.events import Sent
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.redaction import redact
from obsigen.core.fence.process import Hint, Outcome
from obsigen.core.road.call import Call, Result
from obsigen.core.road.commands import Running
from obsigen.core.system.host import host
from obsigen.tools.files.fields import Lost, newly_lost, when_given
from obsigen.tools.wording import aside, join_lines

START = "0:0"
MARK_PATTERN = r"^[0-9]{1,18}:[0-9]{1,18}(-[0-9]{1,18}:[0-9]{1,18})?$"
"""An offset in each stream. A second pair ends a part that a reply left out."""
_WAITING = (
    "Fence: the user has changed the share's options, and what they allow holds from the next turn. "
    "Call end_turn, then try again."
)
_HELD = "The end of the last line could be the start of a secret, so it is held back until the rest comes."
_MAY_SERVE = re.compile(r"(?i)serve|listen|\b(?:dev|start|preview|port|vite|flask|\w+corn|storybook)\b")
_PORTS_NAMED = 4


class CommandResult(Result):
    lost: Lost
    exit_code: int | None = Field(description="Null while it runs.")
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool = Field(description="Some of the output was left out.")
    rest: Annotated[str | None, when_given("Pass it to job_output as `since` to read what was left out.")] = (
        None
    )
    running: bool
    job: str | None = None
    mark: str | None = Field(None, description="Pass it as `since` to get only the job's later output.")
    notes: list[str] = Field(description="A rule of the fence that it met, or what became of its children.")
    reads_on: bool = Field(False, exclude=True)
    page: str = Field("", exclude=True)

    def is_redacted(self) -> bool:
        return True

    def worded(self) -> str:
        place = self.rest and f'job="{self.job}", since="{self.rest}"'
        if self.reads_on:
            more = f"More follows. Go on with {place}." if place else "That was all that was left out."
            return join_lines(self.page, aside(more))
        if self.running:
            mark = f' For what is new, pass since="{self.mark}".' if self.mark else ""
            state = f"[Job {self.job} is running.{mark}]"
        else:
            state = "[Stopped at its time limit.]" if self.timed_out else f"[Exit {self.exit_code}.]"
        advice = place and f"[To read what is left out here, call job_output with {place}.]"
        return join_lines(advice, self.page, *map(aside, self.notes), state)

    @classmethod
    def of(cls, call: Call, running: Running, outcome: Outcome, since: str = START) -> Self:
        call.look_at_masked_files()  # the user may have saved a secret while the command ran
        reads_on, notes = "-" in since, []
        if not reads_on:
            notes = [*map(redact, outcome.notes), *_waiting_options(call, outcome.notes)]
            notes += _server_notes(running, is_whole=since == START)
        if room := call.request.page_bytes:
            room = max(room // 2, room - sum(map(len, notes)))
        outputs, wanted = running.process.outputs, spans(running, since)
        out, err = whole = excerpts(outputs, wanted, room, is_last=not outcome.running)
        if room and call.request.keeps_fields and (out.rest or err.rest) and not reads_on:
            whole = excerpts(outputs, wanted, None, is_last=not outcome.running)
        page, stdout = (
            text.replace("\r\n", "\n") if running.launch.terminal else text
            for text in (out.text, whole[0].text)
        )
        owner, is_job = running.commands.turn_id, running.launch.background
        size = len(stdout.encode()) + len(whole[1].text.encode())
        other_turn = None if owner == call.turn.id else owner
        call.leaving.append(
            Sent(call.turn.id, call.step, size, command_step=running.step, command_turn=other_turn)
        )
        if not reads_on:
            running.mark = f"{out.end}:{err.end}"
        rest = None
        if out.rest or err.rest:
            rest = f"{out.rest.start}:{err.rest.start}-{out.rest.stop}:{err.rest.stop}"
            running.commands.name_as_job(running)
        return cls(
            lost=[] if outcome.running or reads_on else newly_lost(call),
            exit_code=outcome.exit_code,
            stdout=stdout,
            stderr=whole[1].text,
            page=join_lines(page, err.text and f"[stderr]\n{err.text}"),
            timed_out=outcome.timed_out,
            truncated=any(stream.is_cut for stream in whole),
            rest=rest,
            running=outcome.running,
            job=running.job if is_job or rest else None,
            mark=running.mark if is_job else None,
            notes=[*([_HELD] if out.holds_back or err.holds_back else []), *notes],
            reads_on=reads_on,
        )


def spans(running: Running, mark: str) -> list[Span]:
    """What the mark asks for, of each stream."""
    starts, *ends = (list(map(int, pair.split(":"))) for pair in mark.split("-"))
    wanted = [Span(start, ends[0][number] if ends else None) for number, start in enumerate(starts)]
    for span, output in zip(wanted, running.process.outputs, strict=True):
        if not span.start <= (span.start if span.end is None else span.end) <= output.total:
            raise Refusal(Code.INVALID, "That `since` is no mark of this job. Use one that it gave, or none.")
    return wanted


def _server_notes(running: Running, *, is_whole: bool) -> list[str]:
    """How the user can see a job's server. Said with all of its output, and when its ports change."""
    launch, family = running.launch, running.process.family
    if not (launch.background and family):
        return []
    ports = family.ports()[:_PORTS_NAMED]
    earlier, running.ports = running.ports, ports
    is_expected = earlier is None and (launch.keep or _MAY_SERVE.search(launch.argv[-1]))
    if not (ports and (is_whole or ports != earlier)) and not is_expected:
        return []
    port = str(ports[0]) if len(ports) == 1 else "PORT"
    lead = f"It listens on port {', '.join(map(str, ports))}:" if ports else "If it is a server,"
    lasting = "" if launch.keep else " It ends with this turn, unless it is started with `keep`."
    if launch.outside_fence or launch.share.network is Network.ON or not host.HAS_PRIVATE_LOOPBACK:
        return [f"{lead} the user can open http://localhost:{port}/ as usual.{lasting}"] if ports else []
    if launch.share.network is Network.OFF:
        return [f"{lead} with --network off, neither the user nor another command can reach it."]
    return [
        f"{lead} the user can't open its address, which is in a private network. Tell them to run "
        f"`obsigen-runtime open {port}` for a browser, or `obsigen-runtime exec -- curl localhost:{port}`."
        + lasting
    ]


def _waiting_options(call: Call, notes: Sequence[str]) -> list[str]:
    """So that a hint which the user has followed is not simply given again."""
    now = {share.path: share for share in call.turn.device.shares}
    waits = any(now.get(share.path, share) != share for share in call.turn.shares)
    return [_WAITING] if waits and any(isinstance(note, Hint) for note in notes) else []
