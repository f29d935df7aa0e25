"""Asks through the MCP client. Only `stdio --ask-client` makes one of these: a tenant's session has none.

With a handshake, the question is a request of ours. In the stateless revision it is an `input_required`
reply, and the client sends the call again with the answer; the call itself waits here meanwhile.
"""

import os
import queue
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydantic_core import from_json, to_json

from obsigen.core.access.questions import Answer, Question
from obsigen.core.base.cancel import Cancel
from obsigen.dialogs.surface import Unavailable, Wait, purpose_line, request_line
from obsigen.wire.protocol import messages
from obsigen.wire.protocol.messages import Id, RpcError

Respond = Callable[[bytes], None]
_KEY = "consent"
_MOST_AWAITED = 32


@dataclass(eq=False)
class _ClientCall:
    """One tool call, over all the requests that carry it. It is the surface for its own questions."""

    client: "AskedClient"
    stateless: bool
    first_id: Id
    last_id: Id
    respond: Respond | None
    """None between an `input_required` and the client's next request."""
    held_reply: bytes | None = None
    results: queue.SimpleQueue[object] = field(default_factory=queue.SimpleQueue)
    name = "the MCP client"

    def ask(self, question: Question, wait: Wait) -> Answer:
        self.results = queue.SimpleQueue()
        token = self.client.pose(self, _form(question))
        try:
            while seconds := wait.next_slice():
                with suppress(queue.Empty):
                    return _answer(self.results.get(timeout=seconds), question)
            return Answer.UNANSWERED
        finally:
            self.client.withdraw(token)

    def close(self) -> None:
        """Nothing stays open between questions."""


class AskedClient:
    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._declared: object = None
        self._calls: WeakKeyDictionary[Cancel, _ClientCall] = WeakKeyDictionary()
        self._awaited: OrderedDict[str, _ClientCall] = OrderedDict()
        self._lock = threading.RLock()

    def surface(self, cancel: Cancel) -> _ClientCall:
        """For the call whose questions `cancel` withdraws."""
        with self._lock:
            if (call := self._calls.get(cancel)) is None:
                raise Unavailable
            return call

    def meet(self, params: dict[str, Any]) -> None:
        self._declared = params.get("capabilities")

    def follow(self, cancel: Cancel, request_id: Id, params: dict[str, Any], respond: Respond) -> Respond:
        """Note a new call. Its reply must go through what this gives."""
        stateless = messages.is_stateless(params)
        declared = (
            params["_meta"].get("io.modelcontextprotocol/clientCapabilities") if stateless else self._declared
        )
        match declared:
            case {"elicitation": dict(modes)} if not modes or "form" in modes:
                call = _ClientCall(self, stateless, request_id, request_id, respond)
            case _:
                return respond

        def deliver(reply: bytes) -> None:
            with self._lock:
                if call.respond:
                    call.respond(reply)
                else:
                    call.held_reply = reply

        with self._lock:
            self._calls[cancel] = call
        return deliver

    def pose(self, call: _ClientCall, form: dict[str, object]) -> str:
        token, request = f"obsigen-{os.urandom(16).hex()}", {"method": "elicitation/create", "params": form}
        with self._lock:
            if call.respond is None:  # it has not come back from a question that was answered elsewhere
                raise Unavailable
            self._awaited[token] = call
            if len(self._awaited) > _MOST_AWAITED:
                self._awaited.popitem(last=False)
            if call.stateless:
                result = {
                    "resultType": "input_required",
                    "inputRequests": {_KEY: request},
                    "requestState": token,
                }
                self._send(messages.result_message(call.last_id, to_json(result)))
                call.respond = None
            else:
                self._send(to_json({"jsonrpc": "2.0", "id": token, **request}).decode())
        return token

    def withdraw(self, token: str) -> None:
        with self._lock:
            if (call := self._awaited.get(token)) and not call.stateless:
                del self._awaited[token]
                self._send(messages.notification("notifications/cancelled", {"requestId": token}))

    def hear(self, response: bytes) -> None:
        document = from_json(response)
        with self._lock:
            if (call := self._awaited.get(token := str(document.get("id")))) and not call.stateless:
                self._awaited.pop(token).results.put(document.get("result"))

    def take_up(self, request_id: Id, params: dict[str, Any], respond: Respond) -> None:
        """The client sends a call again, with `requestState`. It is never run a second time."""
        with self._lock:
            if (call := self._awaited.pop(str(params["requestState"]), None)) is None:
                raise RpcError(
                    messages.INVALID_PARAMS, "That requestState is used up. Look at what the call did."
                )
            call.last_id, call.respond = request_id, respond
            responses = params.get("inputResponses")
            call.results.put(responses.get(_KEY) if isinstance(responses, dict) else None)
            if call.held_reply:
                respond(call.held_reply)

    def first_id(self, request_id: object) -> object:
        """Under which the session knows the call that this request carries."""
        with self._lock:
            return next(
                (call.first_id for call in self._calls.values() if call.last_id == request_id), request_id
            )


def _form(question: Question) -> dict[str, object]:
    subject = "\n".join(f"    {line}" for line in question.subject.split("\n"))
    details = "\n".join((*question.details, *request_line(question)))
    parts = (question.title, *purpose_line(question), subject, details)
    # A client may choose the first for the user, so that is a no.
    labels = [
        question.answers[answer] for answer in sorted(question.answers, key=lambda answer: answer.is_yes)
    ]
    choice = {"type": "string", "title": "Your answer", "enum": labels}
    schema = {"type": "object", "properties": {"answer": choice}, "required": ["answer"]}
    return {"message": "\n\n".join(filter(None, parts)), "requestedSchema": schema}


def _answer(result: object, question: Question) -> Answer:
    match result:
        case {"action": "accept", "content": {"answer": str(chosen)}}:
            return next(
                (answer for answer, label in question.answers.items() if label == chosen), Answer.SKIP
            )
        case {"action": _}:
            return Answer.SKIP
    raise Unavailable  # an error: the client could not ask
