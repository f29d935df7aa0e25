"""The one road of every call: turn, log, pause, budgets, the work itself, and an account of what leaves.

`serve` is the entry for an agent's calls, and `serve_user` for those that the user makes on the device.
"""

import difflib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from obsigen.core.access.paths import MAX_PATH_LENGTH
from obsigen.core.audit.events import Refused, Sent, StepStarted, record
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.failures import as_refusal
from obsigen.core.base.redaction import redact_json
from obsigen.core.base.visible import size_text
from obsigen.core.road.call import Call, Result, Tool
from obsigen.core.road.request import (
    END_TURN,
    LARGE_REPLY_BYTES,
    MAX_MESSAGE_BYTES,
    PAUSED,
    Request,
    StepReport,
)
from obsigen.core.road.turns import Turns
from obsigen.core.state.control import is_paused
from obsigen.core.state.stored import first_fault

Render = Callable[[Result | Refusal], bytes]

T = TypeVar("T")

_ROOM_FOR_ENVELOPE = 4096
_CANCEL_CHECK_SECONDS = 0.05
# Any other refusal comes before a tool's first change.
_MAY_COME_MIDWAY = (Code.NO_SPACE, Code.KEY_UNAVAILABLE)


class Served(NamedTuple):
    reply: bytes
    step: StepReport
    holds_key: bool
    """If so, a repeat of the call gets this reply."""


def serve(turns: Turns, tools: Mapping[str, Tool[Any]], render: Render, request: Request) -> Served:
    """Run the tool that the request names. Never raises."""
    tool, call = tools.get(request.tool), None
    name = tool.name if tool else "unknown"  # any other name is the tenant's free text, and is not logged
    try:
        with _step(
            turns, request, name, writes=tool is not None and tool.may_write(request.arguments)
        ) as call:
            if tool is None:
                _check_may_run(call)
                raise _no_such_tool(request.tool, tools)
            with _seated(call, tool):
                result = _run(call, tool)
                reply = render(result) if result.is_redacted() else redact_json(render(result))
            _let_leave(call, reply)
            if is_read_again(tool, reply):
                call.release_key()
        refused, exit_code = None, getattr(result, "exit_code", None)
    except Exception as error:
        refusal = as_refusal(error)
        reply, refused, exit_code = redact_json(render(refusal)), refusal.code, None
    if call is None:
        return Served(reply, StepReport(name, request.label, None, refused), holds_key=False)
    step = StepReport(name, request.label, call.subject, refused, exit_code, ran=call.started_command)
    return Served(reply, step, call.holds_key)


def serve_user(turns: Turns, request: Request, work: Callable[[Call], T], *, writes: bool) -> T:
    """Do the user's own `work` as a step of a turn, under the rules for the tool that the request names.

    Bytes that it gives count as leaving the device. Raises a refusal, whatever goes wrong.
    """
    try:
        with _step(turns, request, request.tool, writes=writes) as call:
            _check_may_run(call)
            call.look_at_masked_files()
            result = work(call)
            _let_leave(call, result if isinstance(result, bytes) else b"")
            return result
    except Exception as error:
        raise as_refusal(error) from None


def is_read_again(tool: Tool[Any], reply: bytes) -> bool:
    """Whether a repeat reads afresh. A large read's reply, if kept, would push out those of writes."""
    return not tool.writes and len(reply) > LARGE_REPLY_BYTES


@contextmanager
def _step(turns: Turns, request: Request, tool: str, *, writes: bool) -> Iterator[Call]:
    """Join the turn and log the step. Whatever goes wrong inside is logged, and raised as a refusal."""
    turns.device.refresh()
    turn, step = turns.join(request)
    call = Call(turns, turn, step, request, tool, may_write=writes, subject=_place_named(request.arguments))
    try:
        record(StepStarted(turn=turn.id, step=step, tool=tool, label=request.label))
        yield call
    except Exception as error:
        raise _logged(call, as_refusal(error, call.subject)) from None
    finally:
        turn.leave(step)


@contextmanager
def _seated(call: Call, tool: Tool[Any]) -> Iterator[None]:
    while not tool.free_seats.acquire(timeout=_CANCEL_CHECK_SECONDS):
        call.cancel.check()
    try:
        yield
    finally:
        tool.free_seats.release()


def _run(call: Call, tool: Tool[Any]) -> Result:
    _check_may_run(call)
    try:
        arguments = tool.arguments.model_validate(call.request.arguments)
    except ValidationError as error:
        message = f"Wrong arguments for {tool.name}. {first_fault(error)}. See its input schema."
        raise Refusal(Code.INVALID, message) from None
    if tool.tells_of_files:
        call.look_at_masked_files()
    call.claim_key()
    try:
        result: Result = tool.run(call, arguments)
    except Refusal as refusal:  # a stop, or any other exception, may have come midway
        if refusal.code is Code.BUSY:
            call.release_key()
        elif refusal.code not in _MAY_COME_MIDWAY and call.cancel.reason is None:
            call.note_outcome("not_run")
        raise
    call.note_outcome("done")
    return result


def _check_may_run(call: Call) -> None:
    # The call has joined its turn by now, so a pause either shows here, or finds the call and stops it.
    if is_paused():
        raise Refusal(PAUSED.code, PAUSED.message)
    call.cancel.check()
    if call.tool != END_TURN:
        call.turn.contract.check_budgets(call.step, call.turn.lease.sent, time.time())


def _no_such_tool(name: str, tools: Mapping[str, Tool[Any]]) -> Refusal:
    near = difflib.get_close_matches(name[:64], tools, n=1)
    advice = f"Did you mean {near[0]}?" if near else "See tools/list."
    return Refusal(Code.INVALID, f"This device has no such tool. {advice}")


def _place_named(arguments: object) -> str | None:
    """So that a call which is refused early, or for a path outside the shares, is logged with its path."""
    named = map(arguments.get, ("path", "source", "folder")) if isinstance(arguments, dict) else ()
    return next((text[:MAX_PATH_LENGTH] for text in named if isinstance(text, str)), None)


def _let_leave(call: Call, reply: bytes) -> None:
    if len(reply) > MAX_MESSAGE_BYTES - _ROOM_FOR_ENVELOPE:
        call.leaving.clear()
        size = size_text(len(reply))
        raise Refusal(Code.TOO_LARGE, f"The reply would be {size}. Ask for a part of it at a time.")
    if reply and not call.leaving:
        call.leaving.append(Sent(turn=call.turn.id, step=call.step, size=len(reply)))
    _account_for(call)


def _account_for(call: Call) -> None:
    """Nothing leaves that is over the budget, or that the log does not show."""
    leaving, call.leaving = call.leaving, []
    call.turn.spend_sent(sum(sent.size for sent in leaving), budgeted=call.tool != END_TURN)
    for sent in leaving:
        record(sent)


def _logged(call: Call, refusal: Refusal) -> Refusal:
    """A refusal that quotes a file, as `no_match` does, is accounted for like any reply."""
    if call.leaving:
        try:
            _account_for(call)
        except Exception as error:
            refusal = as_refusal(error)
    with suppress(Problem):  # the refusal stands even when the log can't take it
        record(Refused(turn=call.turn.id, step=call.step, code=refusal.code, path=call.subject))
    return refusal
