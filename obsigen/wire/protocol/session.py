"""One connection's side of MCP: text in, text out, whatever carries it."""

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from pydantic import ValidationError
from pydantic_core import to_json

from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.failures import as_refusal
from obsigen.core.road.admission import usable_tools
from obsigen.core.road.call import Tool
from obsigen.core.road.keys import KeyOutcome
from obsigen.core.road.request import (
    CONNECTION_LOST,
    MAX_BYTES_IN_FLIGHT,
    MAX_CALLS_IN_FLIGHT,
    MAX_KEPT_REPLIES,
    MAX_KEPT_REPLY_BYTES,
    MAX_LABEL_LENGTH,
    MAX_NAME_LENGTH,
    PAUSED,
    Listener,
    Request,
    StepReport,
)
from obsigen.core.road.reviewing import states_of
from obsigen.core.road.road import Render, is_read_again, serve
from obsigen.core.road.turns import Turns
from obsigen.core.state.control import is_paused
from obsigen.core.state.stored import first_fault
from obsigen.tools.catalog import TOOLS
from obsigen.tools.wording import NOTES_BYTES
from obsigen.wire.protocol import messages
from obsigen.wire.protocol.clients import name_in, reply_bytes_for
from obsigen.wire.protocol.elicitation import AskedClient
from obsigen.wire.protocol.messages import (
    CallMeta,
    CallParams,
    Id,
    ListParams,
    Message,
    RpcError,
    brief_entry,
    full_entry,
    render,
    render_for_model,
)

_BUSY = Refusal(Code.BUSY, "The device has too many calls in hand. Wait for some replies, then try again.")
_REPEATED = Refusal(Code.BUSY, "This call is still running. Its result goes to the later ones with its key.")


OnStep = Callable[[StepReport], None]

_CANCELLED = Refusal(Code.SKIPPED, "The call was cancelled. Send it again, with a new key, if it is needed.")
_NO_ROOM = Refusal(
    Code.BUSY, "Too much output is waiting for the network. Wait for earlier replies, then ask again."
)


class Dispatcher:
    """Runs tool calls side by side, within limits. A repeated key joins its call, or gets the same reply."""

    def __init__(self, turns: Turns, pool: Executor, on_step: OnStep | None) -> None:
        self._turns, self._pool, self._on_step = turns, pool, on_step
        self._lock = threading.Lock()
        self._flights: dict[object, Request] = {}
        """The calls that have not been answered yet, by key."""
        self._replies: OrderedDict[str, bytes] = OrderedDict()
        self._reply_bytes = 0

    def submit(self, request: Request, render: Render, listener: Listener) -> None:
        """Never waits for the tool."""
        with self._lock:
            answered = self._add(request, render, listener)
        if answered:
            listener, reply = answered
            listener.deliver(reply)

    def stop(self, key: str, reason: Refusal) -> None:
        if flight := self._flights.get(key):
            flight.stop(reason)

    def outcome(self, key: str) -> KeyOutcome:
        """How far the call has come. Once it is stopped, `not_run` and `done` are final."""
        return self._turns.device.keys.outcome(key)

    def stop_all(self, reason: Refusal) -> None:
        """Also reaches the calls that have not joined a turn yet."""
        for flight in list(self._flights.values()):
            flight.stop(reason)

    def _add(self, request: Request, render: Render, listener: Listener) -> tuple[Listener, bytes] | None:
        """Start the call, or join the one with its key. Gives a listener to answer at once, if any."""
        if (key := request.key) is not None and key in self._replies:
            return listener, render(PAUSED) if is_paused() else self._replies[key]
        if (flight := self._flights.get(key)) is None:
            held = sum(other.weight for other in self._flights.values())
            if len(self._flights) >= MAX_CALLS_IN_FLIGHT or held + request.weight > MAX_BYTES_IN_FLIGHT:
                return listener, render(_BUSY)
            flight = self._flights[key or request] = request
        listener.request, listeners = flight, flight.listeners
        listeners.append(listener)
        if flight is request:
            self._pool.submit(self._run, request, render)
        if len(listeners) > MAX_CALLS_IN_FLIGHT:  # the oldest is most likely of a connection that is gone
            return listeners.pop(0), render(_REPEATED)
        return None

    def _run(self, request: Request, render: Render) -> None:
        reply, step, holds_key = serve(self._turns, TOOLS, render, request)
        with self._lock:
            del self._flights[request.key or request]
            if request.key and holds_key:
                self._keep(request.key, reply)
        # Its listeners refer back to it, so large arguments would otherwise wait for the garbage collector.
        request.arguments = None
        for listener in request.listeners:
            listener.deliver(reply)
        if self._on_step:
            self._on_step(step)

    def _keep(self, key: str, reply: bytes) -> None:
        """The newest reply always stays, however large."""
        self._replies[key] = reply
        self._reply_bytes += len(reply)
        while len(self._replies) > MAX_KEPT_REPLIES or (
            self._reply_bytes > MAX_KEPT_REPLY_BYTES and len(self._replies) > 1
        ):
            self._reply_bytes -= len(self._replies.popitem(last=False)[1])


@dataclass(frozen=True, slots=True)
class Options:
    """What the user chose for a whole connection. A call's `_meta` can ask for the same."""

    for_agent: bool = False
    folders: tuple[str, ...] | None = None
    ask_client: bool = False
    """The user's questions go to the MCP client. A tenant's connection never has this."""

    def is_for_agent(self, meta: CallMeta) -> bool:
        return self.for_agent or meta.form == "agent"

    def folders_for(self, meta: CallMeta) -> tuple[str, ...] | None:
        if meta.folders is None:
            return self.folders
        return tuple(name for name in meta.folders if self.folders is None or name in self.folders)


class Server(Protocol):
    """What the wire needs of the running Runtime."""

    dispatcher: Dispatcher
    stopped: threading.Event
    on_minimum: Callable[[object], None]

    def session(
        self, send: Callable[[str], None], has_room: Callable[[int], bool], options: Options | None = None
    ) -> "Session": ...

    def stop_work(self, message: str) -> None: ...

    def status(self) -> dict[str, Any]: ...

    def shares(self) -> tuple[Share, ...]: ...

    def log_batch(self, params: dict[str, Any]) -> dict[str, Any]: ...

    def disconnected(self, session: "Session") -> None: ...


class Session:
    def __init__(
        self, service: Server, send: Callable[[str], None], has_room: Callable[[int], bool], options: Options
    ) -> None:
        self._options = options
        self.asked_client = AskedClient(self.send) if options.ask_client else None
        self._service = service
        self._send = send
        self._has_room = has_room
        self._closed = False
        self._client: object = None
        self._waiting: dict[Id, Listener] = {}
        self._answered = threading.Condition()

    def receive(self, text: str | bytes) -> None:
        """Never raises, and never waits for a tool."""
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        message = None
        try:
            if message := messages.read_message(data):
                self._handle(message, messages.weight_of(data))
            elif self.asked_client:
                self.asked_client.hear(data)
        except RpcError as error:
            self.reject(error, message.id if message else error.request_id)
        except Exception as error:
            self.reject(
                RpcError(messages.INTERNAL_ERROR, as_refusal(error).message), message.id if message else None
            )

    def reject(self, error: RpcError, request_id: Id | None) -> None:
        self.send(messages.error_message(request_id, error))

    def send(self, text: str) -> None:
        if not self._closed:
            self._send(text)

    def wait_for_replies(self, timeout: float) -> None:
        with self._answered:
            self._answered.wait_for(lambda: not self._waiting, timeout)

    def close(self) -> None:
        """Questions are withdrawn and the implicit turn ends. Named turns go on."""
        self._closed = True
        for listener in list(self._waiting.values()):
            if request := listener.request:
                request.dialog_cancel.set(CONNECTION_LOST)
                if request.turn_name is None:
                    request.stop(CONNECTION_LOST)
        self._service.disconnected(self)

    def _handle(self, message: Message, size: int) -> None:
        params = message.params or {}
        if message.id is None:
            if message.method == "notifications/cancelled":
                self._cancel(params.get("requestId"))
            elif message.method == "notifications/obsigen/minimum":
                self._service.on_minimum(params.get("version"))
            return
        request_id = message.id
        stateless = messages.is_stateless(params) or message.method == "server/discover"

        def answer(result: bytes) -> None:
            self.send(
                messages.result_message(request_id, messages.as_stateless(result) if stateless else result)
            )

        if message.method != "tools/call":
            answer(self._result(message.method, params))
        elif self.asked_client and params.get("requestState"):
            self.asked_client.take_up(request_id, params, answer)
        else:
            self._call(request_id, params, size, answer)

    def _result(self, method: str, params: dict[str, Any]) -> bytes:
        match method:
            case "ping":
                return b"{}"
            case "initialize":
                self._client = name_in(params.get("clientInfo"))
                if self.asked_client:
                    self.asked_client.meet(params)
                return to_json(messages.initialize(params))
            case "server/discover":
                return to_json(messages.discover())
            case "tools/list":
                return to_json({"tools": self._listing(params), **messages.CACHE_HINTS})
            case "obsigen/status":
                return to_json(self._service.status())
            case "obsigen/log":
                return to_json(self._service.log_batch(params))
            case "obsigen/turns":
                return to_json(states_of(messages.turn_names(params)))
            case "obsigen/cancel":
                if not isinstance(key := params.get("key"), str):
                    raise RpcError(messages.INVALID_PARAMS, "Give the call's obsigen/key as `key`.")
                self._service.dispatcher.stop(key, _CANCELLED)
                asked = params.get("tell") is True
                return to_json({"outcome": self._service.dispatcher.outcome(key)} if asked else {})
        raise RpcError(messages.METHOD_NOT_FOUND, "This device has no such method. It serves tools only.")

    def _listing(self, params: dict[str, Any]) -> list[dict[str, Any]]:
        try:
            meta = ListParams.model_validate(params).meta or CallMeta()
        except ValidationError as error:
            raise RpcError(messages.INVALID_PARAMS, f"{first_fault(error)}.") from None
        tools = [tool for tool in TOOLS.values() if tool.listed]
        if self._options.is_for_agent(meta):
            usable = usable_tools(tools, self._service.shares(), self._options.folders_for(meta))
            return list(map(brief_entry, usable))
        return list(map(full_entry, tools))

    def _call(
        self, request_id: Id, params: dict[str, Any], size: int, answer: Callable[[bytes], None]
    ) -> None:
        if request_id in self._waiting:
            raise RpcError(messages.INVALID_REQUEST, "That id belongs to a call in flight. Use a new one.")
        try:
            call = CallParams.model_validate(params)
        except ValidationError as error:
            reason = f"The call is malformed. {first_fault(error)}. Correct it and send it again."
            answer(self._render(CallMeta(), None)(Refusal(Code.INVALID, reason)))
            return
        meta, tool = call.meta or CallMeta(), TOOLS.get(call.name)
        request = Request(
            tool=call.name[:MAX_NAME_LENGTH],
            arguments={} if call.arguments is None else call.arguments,
            peer=self,
            turn_name=meta.turn,
            label=meta.label[:MAX_LABEL_LENGTH] if meta.label else None,
            plan=meta.mode == "plan",
            folders=self._options.folders_for(meta),
            implicit=meta.implicit,
            key=meta.key,
            weight=size,
            keeps_fields=not self._options.for_agent,
            page_bytes=self._reply_bytes(meta) - NOTES_BYTES if self._options.is_for_agent(meta) else None,
        )
        rendered = self._render(meta, tool)
        if self.asked_client:
            answer = self.asked_client.follow(request.dialog_cancel, request_id, params, answer)

        def answer_if_room(reply: bytes) -> None:
            droppable = tool is not None and is_read_again(tool, reply)
            answer(rendered(_NO_ROOM) if droppable and not self._has_room(len(reply)) else reply)

        listener = self._listener(request_id, meta.progress_token, answer_if_room)
        self._waiting[request_id] = listener
        self._service.dispatcher.submit(request, rendered, listener)

    def _render(self, meta: CallMeta, tool: Tool[Any] | None) -> Render:
        if not self._options.is_for_agent(meta):
            return render
        return partial(
            render_for_model, tool, size=self._reply_bytes(meta), with_fields=not self._options.for_agent
        )

    def _reply_bytes(self, meta: CallMeta) -> int:
        return reply_bytes_for(meta.client or name_in(meta.client_info) or self._client)

    def _listener(self, request_id: Id, token: Id | None, answer: Callable[[bytes], None]) -> Listener:
        count = itertools.count(1)

        def report(text: str) -> None:
            if token is not None and self._waiting.get(request_id) is listener:
                progress = {"progressToken": token, "progress": next(count), "message": text}
                self.send(messages.notification("notifications/progress", progress))

        def deliver(reply: bytes) -> None:
            with self._answered:
                if self._waiting.get(request_id) is listener:  # a cancelled request gets no reply
                    del self._waiting[request_id]
                    answer(reply)
                    self._answered.notify_all()

        listener = Listener(deliver, report)
        return listener

    def _cancel(self, request_id: object) -> None:
        if self.asked_client:
            request_id = self.asked_client.first_id(request_id)
        with self._answered:
            listener = self._waiting.pop(request_id, None) if isinstance(request_id, int | str) else None
        if listener and listener.request:
            listener.request.stop(_CANCELLED)
