"""Drives the real program as its users do: by the command line, and over `stdio`."""

import itertools
import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

PROGRAM = (sys.executable, str(Path(__file__).parents[2] / "obsigen_runtime.py"))
PATIENCE = 120


def run_cli(*arguments, status=0, program=PROGRAM, **options):
    """Run one command with no terminal. `status=None` takes any exit status."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(
        [*program, *map(str, arguments)],
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=PATIENCE,
        start_new_session=True,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


class Device:
    """A `stdio` Runtime. It has no terminal unless `options` for Popen give it one.

    `meta` is sent with every call, and `meta=` on a call adds to it; keys get the `obsigen/` prefix.
    """

    def __init__(self, program=PROGRAM, **options):
        self.meta = {}
        self.unasked = []
        """Notifications, and errors that answer no request of ours."""
        self._ids = itertools.count(1)
        self._waiting = {}
        self._writing = threading.Lock()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the Runtime)
        options = {"start_new_session": True, "stderr": self._errors, **options}
        self.process = subprocess.Popen(
            [*program, "stdio"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
        )
        threading.Thread(target=self._read, daemon=True).start()
        client = {"name": "tests", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self.greeting = self.request("initialize", hello).result(PATIENCE)["result"]
        self.notify("notifications/initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.kill()
        assert "Traceback" not in self.stderr, self.stderr

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def _read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if reply := self._waiting.pop(message.get("id"), None):
                reply.set_result(message)
            else:
                self.unasked.append(message)
        self.process.wait()
        for reply in list(self._waiting.values()):
            reply.set_exception(EOFError(f"The Runtime ended.\n{self.stderr}"))

    def send(self, line: bytes):
        with self._writing:
            self.process.stdin.write(line + b"\n")
            self.process.stdin.flush()

    def notify(self, method, params=None):
        self.send(json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}}).encode())

    def request(self, method, params=None):
        """A future of the whole JSON-RPC reply; its `id` is the request's."""
        reply = Future()
        reply.id = next(self._ids)
        self._waiting[reply.id] = reply
        message = {"jsonrpc": "2.0", "id": reply.id, "method": method, "params": params or {}}
        self.send(json.dumps(message).encode())
        return reply

    def start(self, tool, /, meta=None, **arguments):
        """Send a call without waiting. Pass the future to `finish`."""
        keys = {**self.meta, **(meta or {})}
        prefixed = {key if key == "progressToken" else f"obsigen/{key}": keys[key] for key in keys}
        return self.request("tools/call", {"name": tool, "arguments": arguments, "_meta": prefixed})

    def finish(self, started):
        """The call's `structuredContent`, a refusal's too."""
        reply = started.result(PATIENCE)
        assert "result" in reply, f"{reply}\n{self.stderr}"
        content = reply["result"]["structuredContent"]
        assert reply["result"].get("isError", False) == ("error" in content)
        return content

    def cancel(self, started):
        self.notify("notifications/cancelled", {"requestId": started.id})

    def call(self, tool, /, **arguments):
        content = self.finish(self.start(tool, **arguments))
        assert "error" not in content, f"{content['error']}\n{self.stderr}"
        return content

    def refusal(self, tool, /, **arguments):
        """The `{code, message}` of a call that must be refused."""
        content = self.finish(self.start(tool, **arguments))
        assert "error" in content, content
        return content["error"]

    def run(self, command, folder="S", **arguments):
        return self.call("run_command", folder=folder, command=command, **arguments)

    def undo(self, *arguments, status=0):
        return run_cli("undo", *arguments, status=status)
