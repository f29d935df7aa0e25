"""A window's turns, from their start to their end, through the tenant's chat routes.

The routes are reached with the device's own token, which the editor never holds. No turn is left to work
where no window shows it. Each has a private file, so any window on its folder can stop it with no tenant.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from obsigen.app.editor.reading import Upload
from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.road.contract import StopCause, stop_cause, stop_turn
from obsigen.core.state.leases import is_kept
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import state_dir
from obsigen.wire.link.credentials import Credentials, read_credentials
from obsigen.wire.link.dialer import Dialer, Mistrusted, Unreachable, parse_tenant
from obsigen.wire.link.status import load_login
from obsigen.wire.link.web import HttpReply, exchange

ROUTES = "/chat/api/"
_MAX_ANSWER_BYTES = 32 * 2**20
_PATIENCE_S = 130  # the tenant may be reading an attachment, or asking the device

Fields = Sequence[tuple[str, str]]

_RETRY_S = 1.0
_GOODBYE_S = 3.0
_TITLE_CHARACTERS = 200
_WORK_IS_OVER = ("reviewing", "acting", "ended")


class SignedOut(Problem):
    """The device has no login, or the tenant no longer takes it."""


class Gone(Problem):
    """The tenant has no such conversation or turn for this login."""


class Chat:
    def __init__(self) -> None:
        self._known: tuple[Credentials, Dialer] | None = None

    def get(self, route: str) -> Any:
        with self._response("GET", route, {}, None) as response:
            return _parsed(response.read(_MAX_ANSWER_BYTES))

    def post(self, route: str, fields: Fields, uploads: Sequence[Upload] = ()) -> Any:
        boundary = os.urandom(16).hex()
        headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        with self._response("POST", route, headers, _form(boundary, fields, uploads)) as response:
            return _parsed(response.read(_MAX_ANSWER_BYTES))

    def events(self, route: str) -> Iterator[tuple[str, Any]]:
        """Each server-sent event's name and data."""
        with self._response("GET", route, {}, None) as response:
            name = ""
            while (line := response.readline(_MAX_ANSWER_BYTES)).endswith(b"\n"):
                field, _, value = line.partition(b":")
                if field == b"event":
                    name = value.strip().decode(errors="replace")
                elif field == b"data":
                    yield name, _parsed(value)

    @contextmanager
    def _response(
        self, method: str, route: str, headers: dict[str, str], body: bytes | None
    ) -> Iterator[HTTPResponse]:
        credentials, dialer = self._login()
        target, key, token = ROUTES + route, credentials.key, credentials.tokens.access
        for last_try in (False, True):
            proof = key.proof(method, f"{dialer.tenant}{target}", token)
            proven = headers | {"Authorization": f"DPoP {token}", "DPoP": proof}
            with exchange(dialer, method, target, proven, body, _PATIENCE_S) as response:
                if response.status < HTTPStatus.MULTIPLE_CHOICES:
                    yield response
                    return
                reply = HttpReply(response.status, response.getheaders(), response.read(65536))
            key.note_nonce(reply.headers.get("dpop-nonce"))
            if last_try or reply.error != "use_dpop_nonce":
                raise _failure(reply, dialer)

    def _login(self) -> tuple[Credentials, Dialer]:
        login, known = load_login(), self._known
        if login is None:
            raise SignedOut("This device is not signed in. Sign in first.")
        load_policy().check_tenant(login.tenant)
        if known is None or known[0].login != login:
            known = read_credentials(login), Dialer(parse_tenant(login.tenant), load_settings().ca_file)
            self._known = known
        return known


def _failure(reply: HttpReply, dialer: Dialer) -> Problem:
    if reply.status == HTTPStatus.UNAUTHORIZED:
        if reply.error == "invalid_token":
            return SignedOut("The tenant has revoked this device. Sign in again.")
    elif reply.status >= HTTPStatus.BAD_REQUEST and not reply.is_temporary and reply.error:
        # The tenant forbids what an earlier login began, since it counts as another device's.
        is_gone = reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN)
        return Gone(reply.error) if is_gone else Problem(reply.error)
    return reply.failure(dialer.tenant)


def _parsed(data: bytes) -> Any:
    try:
        return json.loads(data, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        raise Unreachable("The tenant's answer was cut off or too long. Try again.") from None


def _form(boundary: str, fields: Fields, uploads: Sequence[Upload]) -> bytes:
    parts = [(f"name={_quoted(name)}", value.encode(errors="replace")) for name, value in fields]
    parts += [(f'name="attach"; filename={_quoted(upload.name)}', upload.data) for upload in uploads]
    pieces = (
        f"--{boundary}\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode(errors="replace") + data
        for names, data in parts
    )
    return b"\r\n".join([*pieces, f"--{boundary}--\r\n".encode()])


def _quoted(name: str) -> str:
    return '"' + name.translate({ord(sign): f"%{ord(sign):02X}" for sign in '"\\\r\n'}) + '"'


class _AtWork(Stored):
    turn: str
    conversation: str
    title: str
    """The start of what the user typed."""
    folder: str
    window: str
    """The path of the list that its window keeps locked."""


class WindowTurns:
    def __init__(self, chat: Chat, folder: str, window: Path) -> None:
        self._chat = chat
        self._folder = fs.realpath(folder)
        self._window = str(window)
        self._starting = threading.Lock()

    def at_work(self) -> list[dict[str, object]]:
        """The working turns of every window on this folder."""
        here = (each for each in _all_at_work() if each.folder == self._folder)
        return [each.model_dump(include={"turn", "conversation", "title"}) for each in here]

    def start(self, route: str, fields: Fields, uploads: Sequence[Upload]) -> Any:
        with self._starting:
            started = self._chat.post(route, fields, uploads)
            at_work = _AtWork(
                turn=started["turn"],
                conversation=started["conversation"],
                title=dict(fields).get("prompt", "").strip().partition("\n")[0][:_TITLE_CHARACTERS],
                folder=self._folder,
                window=self._window,
            )
            with suppress(OSError):  # on a full disk this window still follows it, and can stop it
                save(_file_of(at_work.turn), at_work)
        return started

    def stop(self, turn: str, cause: StopCause) -> threading.Thread:
        """The device's stop is the one that counts. The thread tells the tenant, if that can be reached."""
        telling = threading.Thread(target=self._tell_tenant, args=(turn, cause), daemon=True)
        try:
            stop_turn(turn, cause)
        finally:
            telling.start()
        _forget(turn)
        return telling

    def stop_orphans(self) -> None:
        """Stop the turns whose window's Runtime was killed."""
        for each in _all_at_work():
            if not is_kept(Path(each.window)):
                self.stop(each.turn, StopCause.RUNTIME_LOST)

    def follow(self, turn: str, tell: Callable[[Any], None]) -> None:
        """Pass on the turn's news until it ends, and reconnect if the connection is lost."""
        mark = ""
        try:
            while True:
                if cause := stop_cause(turn):
                    self._tell_tenant(turn, cause)
                with suppress(Unreachable, Mistrusted):
                    for name, news in self._chat.events(f"turns/{turn}/events?{urlencode({'after': mark})}"):
                        if name == "error":
                            break  # the next request's status says why
                        mark = news["mark"]
                        if name == "end" or news.get("phase") in _WORK_IS_OVER:
                            _forget(turn)
                        tell(news)
                        if name == "end":
                            return
                time.sleep(_RETRY_S)
        except SignedOut:
            self.stop(turn, StopCause.LOGIN_ENDED)
        except Gone:
            _forget(turn)
            raise

    def close(self) -> None:
        """The window has gone, so its turns end. A message that is on its way has a moment to arrive."""
        self._starting.acquire(timeout=_GOODBYE_S)
        own = [each.turn for each in _all_at_work() if each.window == self._window]
        for telling in [self.stop(turn, StopCause.WINDOW_CLOSED) for turn in own]:
            telling.join(_GOODBYE_S)

    def _tell_tenant(self, turn: str, cause: StopCause) -> None:
        with suppress(Problem):
            self._chat.post(f"turns/{turn}/stop", [("cause", cause)])


def _all_at_work() -> list[_AtWork]:
    found = (load(path, _AtWork) for path in sorted(_directory().glob("[!.]*.json")))
    return [each for each in found if each]


def _forget(turn: str) -> None:
    _file_of(turn).unlink(missing_ok=True)


def _file_of(turn: str) -> Path:
    return _directory() / f"{turn.encode().hex()}.json"  # the name is the tenant's text


def _directory() -> Path:
    return state_dir() / "editor-turns"
