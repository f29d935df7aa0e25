"""A real `login` and a real `run`, as a person at a terminal would start them.

with linked(tenant) as runtime:   # logged in, connected, and serving whatever is shared
    ...
"""

import re
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

from tests.support.device import PATIENCE, PROGRAM
from tests.support.observing import wait_until


class Foreground:
    """A command that is still running, and all that it has printed so far."""

    def __init__(self, *arguments, program=PROGRAM, **options):
        self.printed = {"stdout": "", "stderr": ""}
        self.process = subprocess.Popen(
            [*program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **{"stdin": subprocess.DEVNULL, "start_new_session": True, **options},
        )
        self._readers = [
            threading.Thread(target=self._read, args=[name], daemon=True) for name in self.printed
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.interrupt(status=None)

    @property
    def output(self):
        return self.printed["stdout"] + self.printed["stderr"]

    def commands(self, name):
        """The live processes of that name that it has started."""
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.name() == name and child.status() != psutil.STATUS_ZOMBIE:
                    found.append(child)
        return found

    def expect(self, pattern, count=1):
        """Wait until the pattern has been printed that many times; gives its last match."""

        def matches():
            ended = not any(reader.is_alive() for reader in self._readers)
            found = list(re.finditer(pattern, self.output))
            assert len(found) >= count or not ended, f"ended without {pattern!r}:\n{self.output}"
            return found[count - 1 :]

        try:
            return wait_until(matches)[0]
        except AssertionError as error:
            error.add_note(self.output)
            raise

    def finish(self, status=0):
        """Wait for it to end by itself; gives what it printed. `status=None` takes any."""
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        for reader in self._readers:
            reader.join(PATIENCE)
        assert "Traceback" not in self.output, self.output
        assert status in (None, self.process.returncode), f"exit {self.process.returncode}\n{self.output}"
        return self.output

    def interrupt(self, status=0):
        self.process.send_signal(signal.SIGINT)
        return self.finish(status)

    def _read(self, name):
        with getattr(self.process, name) as stream:
            while chunk := stream.read1():
                self.printed[name] += chunk.decode(errors="backslashreplace")


def page_and_code(login):
    """What a script reads from the standard output of `login`."""
    login.expect(r"the code \S+\n")
    return re.search(r"open (\S+)\n.*the code (\S+)\n", login.printed["stdout"]).groups()


def log_in(tenant, *arguments, token_file=True, approve=None, **options):
    """Log in, with `approve(code)` (by default the tenant's) standing for the person in the browser."""
    place = ["--token-file"] if token_file else []
    with Foreground("login", tenant.url, "--no-browser", *place, *arguments, **options) as login:
        (approve or tenant.approve)(page_and_code(login)[1])
        return login.finish()


@contextmanager
def running(**options):
    """A `run` that has connected."""
    with Foreground("run", **options) as runtime:
        runtime.expect("Connected to")
        yield runtime


@contextmanager
def linked(tenant, approve=None, **options):
    log_in(tenant, approve=approve, **options)
    with running(**options) as runtime:
        yield runtime
