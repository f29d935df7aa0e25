"""Serves one editor window, one JSON message a line, and holds the link whenever no other Runtime does."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from pydantic import Field, ValidationError, validate_call

from obsigen.app.editor import reading
from obsigen.app.editor.chat import Chat, Gone, WindowTurns
from obsigen.core.access.paths import shown_name
from obsigen.core.access.policy import allowed_shares, load_policy
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.base.failures import as_refusal
from obsigen.core.fence.fence import Fence
from obsigen.core.road.chosen_files import check_name
from obsigen.core.road.contract import StopCause, stop_cause
from obsigen.core.state.control import is_paused
from obsigen.core.state.leases import note_unsaved, turns_marked, use_of
from obsigen.core.state.stored import first_fault
from obsigen.core.system import fs, keychain
from obsigen.core.system.host import host
from obsigen.core.system.storage import locked, open_private, state_dir, try_lock
from obsigen.core.system.waiting import exit_on_stop, request_stop
from obsigen.wire.link.status import (
    CONNECTING,
    Login,
    is_running,
    link_status,
    load_login,
    older_run_holds_link,
)

_POLL_S = 0.5
_RELOAD_S = 15

_STATUS_EVERY_S = 0.5
_Route = Annotated[str, Field(pattern=r"^[a-z]+(/[\w-]+)*(\?[\w%=&+.*-]*)?$")]
_TurnId = Annotated[str, Field(pattern=r"^[\w-]+$")]
_Fields = dict[str, str | list[str]]


class Hosting:
    """Every window's commands run in the process that holds the link, so it stays until the last has gone."""

    def __init__(self) -> None:
        self.fault: str | None = None
        """Why the link ended. It stays down until `connect` or a new login."""
        self._login: Login | None = None
        self._wanted = self._leaving = self._holds_link = False
        self._presence = open_private(_windows_lock())
        self._asked = threading.Event()

    def connect(self) -> None:
        fs.flock(self._presence, fs.LOCK_SH)
        self._wanted, self.fault = True, None
        self._asked.set()

    def leave(self, on_staying: Callable[[], None]) -> None:
        """This window has gone. Exit once no window is left; with a turn open, allow time for a reload."""
        self._leaving = True
        os.close(self._presence)
        if self._holds_link and (_has_windows() or turns_marked("live")):
            on_staying()
            while True:
                with locked(_windows_lock()):
                    pass  # the lock comes free when the last window has gone
                time.sleep(_RELOAD_S if turns_marked("live") else 0)
                if not _has_windows():
                    break
        request_stop()

    def keep_up(self, run_link: Callable[[], object]) -> None:
        """On the main thread, until a signal. `run_link` takes the signals over while it runs."""
        while not self._leaving:
            exit_on_stop()
            try:
                if self._should_take_link():
                    self._holds_link = True
                    run_link()
                    return
            except Problem as problem:
                self._holds_link = False
                self.fault = None if is_running() else problem.message  # another window was quicker
            else:
                self._asked.wait(_POLL_S)
                self._asked.clear()

    def _should_take_link(self) -> bool:
        if not self._wanted:
            return False
        try:
            login = load_login()
        except Problem:
            return False  # the window's status reports it
        if login != self._login:
            self._login, self.fault = login, None
        return login is not None and self.fault is None and not is_running()


def _has_windows() -> bool:
    if (descriptor := try_lock(_windows_lock())) is not None:
        os.close(descriptor)
    return descriptor is None


def _windows_lock() -> Path:
    """Each window that wants the link holds it, shared."""
    return state_dir() / "windows.lock"


class Bridge:
    def __init__(self, folder: str, outgoing: BinaryIO, hosting: Hosting, unsaved_list: Path) -> None:
        self._folder = folder
        self._outgoing = outgoing
        self._hosting = hosting
        self._unsaved_list = unsaved_list
        self._chat = Chat()
        self._writing, self._status_lock = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._last_status: object = None
        self._turns = WindowTurns(self._chat, folder, unsaved_list)
        methods: dict[str, Callable[..., object]] = {
            "status": self._send_status,
            "connect": hosting.connect,
            "fence": _fence_fault,
            "keychain": keychain.keychain_state,
            "get": self._get,
            "start": self._start,
            "stop": self._stop,
            "stopped": _stopped,
            "follow": self._follow,
            "check": check_name,
            "unsaved": self._unsaved,
            "changes": reading.changes_of,
            "turns": partial(reading.turns_in, folder),
            "page": reading.page_of,
            "open": reading.open_change,
            "versions": reading.versions_of,
        }
        self._methods = {name: validate_call(method) for name, method in methods.items()}

    def serve(self, lines: Iterable[bytes]) -> None:
        """Returns at the end of input, once the window's turns have been stopped."""
        self._send_status()  # ahead of `connect`, which would let an orphaned turn go on
        threading.Thread(target=self._watch_status, name="status", daemon=True).start()
        for line in lines:
            request = _request_in(line)
            if request.get("method") == "unsaved":  # in order, and ahead of whatever follows
                self._answer(request)
            else:
                threading.Thread(target=self._answer, args=(request,), daemon=True).start()
        self._closed.set()
        self._turns.close()

    def tell_left(self) -> None:
        """Tell the editor that it need not wait: this process stays only to hold the link."""
        self._send({"event": "left"})
        with open(os.devnull, "wb") as nowhere:
            for descriptor in (1, 2):
                os.dup2(nowhere.fileno(), descriptor)

    def _answer(self, request: dict[str, Any]) -> None:
        try:
            if (method := self._methods.get(str(request.get("method")))) is None:
                raise Problem(f"Send a JSON object whose method is one of: {', '.join(self._methods)}.")
            reply = {"result": method(**request.get("params", {}))}
        except Exception as error:
            reply = {"error": _in_words(error), "gone": isinstance(error, Gone)}
        self._send({"id": request.get("id"), **reply})

    def _send(self, message: Mapping[str, object]) -> None:
        with self._writing, suppress(OSError):  # the editor has gone, and so will our input
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()

    def _watch_status(self) -> None:
        while not self._closed.wait(_STATUS_EVERY_S):
            self._send_status()

    def _send_status(self) -> None:
        with self._status_lock:
            try:
                self._turns.stop_orphans()
                status = _status_of(self._folder, self._hosting.fault) | {"at_work": self._turns.at_work()}
                event = {"event": "status", "status": status}
            except Exception as error:
                event = {"event": "broken", "message": _in_words(error)}
            if event != self._last_status:
                self._last_status = event
                self._send(event)

    def _get(self, route: _Route) -> object:
        return self._chat.get(route)

    def _start(self, route: _Route, fields: _Fields, attach: list[reading.Attachment]) -> object:
        lists = {name: [value] if isinstance(value, str) else value for name, value in fields.items()}
        pairs = [(name, each) for name, values in lists.items() for each in values]
        started = self._turns.start(route, pairs, reading.read_attachments(attach))
        self._send_status()
        return started

    def _stop(self, turn: _TurnId) -> None:
        self._turns.stop(turn, StopCause.USER)
        self._send_status()

    def _follow(self, turn: _TurnId) -> None:
        try:
            self._turns.follow(turn, lambda news: self._send({"event": "news", "turn": turn, "news": news}))
        finally:
            self._send_status()

    def _unsaved(self, paths: list[str]) -> None:
        note_unsaved(self._unsaved_list, paths)


def _status_of(folder: str, own_fault: str | None) -> dict[str, object]:
    """Where the device and the folder stand. `own_fault` is why this editor's own link ended."""
    link, policy, path = link_status(), load_policy(), fs.realpath(folder)
    shares = allowed_shares(policy)
    share = next((share for share in shares if share.path == path), None)
    detail = link.detail if link.running else own_fault
    return link.model_dump() | {
        "tenant": policy.tenant or link.tenant,
        "revoked": not (link.logged_in or link.running or link.detail is None),
        "connecting": not link.online and detail in (None, CONNECTING),
        "detail": detail,
        "older_runtime": older_run_holds_link(),
        "paused": is_paused(),
        "fenced": bool(host.FENCE),
        "share": share.model_dump() | {"name": shown_name(share.name)} if share else None,
        "shares": [{"name": shown_name(each.name), "path": each.path} for each in shares],
        "open_turns": sorted(turns_marked(use_of(path))),
    }


def _fence_fault() -> str | None:
    """Why no command can run. Where the system has no fence at all, they run without one."""
    if not host.FENCE:
        return None
    with closing(Fence(load_settings().limits)) as fence:
        try:
            fence.check()
        except Problem as problem:
            return problem.message
    return None


def _request_in(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict) and isinstance(request.get("params", {}), dict):
            return request
    return {}


def _stopped(turn: str) -> dict[str, str] | None:
    return {"cause": cause, "reason": cause.reason} if (cause := stop_cause(turn)) else None


def _in_words(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return f"Wrong params. {first_fault(error)}."
    return error.message if isinstance(error, Problem) else as_refusal(error).message
