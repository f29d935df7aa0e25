"""Fixtures for every test: a scratch home, a folder, and a real Runtime that shares it."""

import os
import signal
import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from harness.device import Device, run_cli
from harness.validation import new_errors_of_stored_turns
from obsigen.app.cli.main import main
from obsigen.core.audit import chain
from obsigen.core.system.host import host

pytest_plugins = ["tests.support.sites"]
collect_ignore = [] if sys.platform == "win32" else ["windows"]

_DESKTOP = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK")
_GROUPS = ("chat", "tenant", "nodes", "documents", "distribution", "forge")
_HEAVY_FIXTURES = {"browser", "libreoffice", "postgres", "running_desktop", "valkey"}

# A shell ignores Ctrl-C for what it starts with `&`, and every program under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":  # `nohup` does the same for a closed terminal
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the tests marked heavy or slow")


def pytest_configure(config):
    if config.option.quick:
        asked = config.option.markexpr
        config.option.markexpr = "not heavy and not slow" + (f" and ({asked})" if asked else "")


def pytest_itemcollected(item):
    if _HEAVY_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.heavy)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share servers or builds go to one worker, which makes those once. Large groups go first."""
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in _GROUPS else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the real home, desktop, keychain or proxy."""
    scratch = tmp_path.resolve() / "home"
    scratch.mkdir()
    for name in list(os.environ):
        if name in _DESKTOP or name.startswith("XDG_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(scratch))
    monkeypatch.setenv("OBSIGEN_HOME", str(scratch / ".obsigen"))
    return scratch


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test fails if a tool of its Runtime wrote an office file that is not valid."""
    outcome = yield
    assert not (errors := new_errors_of_stored_turns()), errors
    return outcome


@pytest.fixture
def folder(home):
    path = home / "S"
    path.mkdir()
    return path


@pytest.fixture
def cli():
    """`cli("status", "--json")` runs the real program; pass `status=` when it should not exit 0."""
    return run_cli


@pytest.fixture
def device(folder):
    assert main(["share", str(folder), *(["--ask", "outside"] if host.FENCE else [])]) == 0
    with Device() as running:
        yield running


@pytest.fixture(scope="module")
def running_desktop(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("desktop notifications are Linux only")
    from tests.support.desktop import Desktop

    directory = tmp_path_factory.mktemp("desktop")
    with Desktop(directory) as started:
        yield started


@pytest.fixture
def desktop(running_desktop):
    running_desktop.clear()
    return running_desktop


@pytest.fixture
def terminal():
    from harness.terminal import Terminal  # Windows has no pseudo-terminals

    with Terminal() as opened:
        yield opened


@pytest.fixture
def victim(folder):
    """A file in a folder that is shared with the default options."""
    assert main(["share", str(folder)]) == 0
    path = folder / "a.txt"
    path.write_text("one\n")
    return path


@pytest.fixture
def clock_at(monkeypatch):
    """`with clock_at(moment):` dates the entries that this process writes."""

    @contextmanager
    def at(moment):
        class Stopped(datetime):
            @classmethod
            def now(cls, tz=None):
                return moment.astimezone(UTC)

        with monkeypatch.context() as patch:
            patch.setattr(chain, "datetime", Stopped)
            yield

    return at
