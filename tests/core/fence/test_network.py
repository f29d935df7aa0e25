"""Every server and socket here is one that the test starts itself."""

import os
import socket
import ssl
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.observing import wait_until
from obsigen.core.fence.fence import new_backend
from obsigen.core.fence.linux import bubblewrap
from tests.core.fence.conftest import linux_only, python

MODES = ["off", "localhost", "on"]
SERVE = """
import socket, time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
time.sleep(600)
"""


def connect(port):
    return python(f"import socket; socket.create_connection(('127.0.0.1', {port}))")


def connect_unix(name):
    return python(f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})")


def serve(shell, **options):
    server = shell.start("PYTHONUNBUFFERED=1 " + python(SERVE), **options)
    return int(wait_until(lambda: (text := server.outcome().stdout).endswith("\n") and text))


@contextmanager
def unix_server(name):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        yield


@pytest.fixture
def host_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


@pytest.fixture
def short():
    """A directory whose path leaves room for the name of a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory).resolve()


@pytest.mark.parametrize("network", ["off", pytest.param("localhost", marks=linux_only)])
def test_the_hosts_services_are_out_of_reach(shell, host_port, network):
    outcome = shell.forbids(connect(host_port), network=network)
    assert f"--host localhost:{host_port}" in outcome.notes[0]
    shell.ok(connect(host_port), network="on")


@linux_only
@pytest.mark.parametrize("network", ["off", "localhost"])
def test_there_is_no_interface_but_loopback(shell, network):
    routes = shell.ok("tail -n +2 /proc/net/route", network=network)
    assert (routes, "eth" in shell.ok("cat /proc/net/dev", network=network)) == ("", False)


def test_a_server_answers_the_next_command(shell):
    shell.ok(connect(serve(shell)))


@linux_only
def test_a_server_answers_nobody_else(shell):
    port = serve(shell)
    assert shell.run(connect(port), network="off").exit_code == 1
    shell.turn = shell.fence.open_turn()
    assert shell.run(connect(port)).exit_code == 1


@linux_only
def test_with_network_off_even_the_turns_own_server_is_out_of_reach(shell):
    assert shell.run(connect(serve(shell, network="off")), network="off").exit_code == 1


def test_names_and_certificates_work_with_network_on(shell, home, monkeypatch):
    key, certificate = home / "key", home / "authority"
    request = "openssl req -x509 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True) as server:
        threading.Thread(target=lambda: server.accept()[0].sendall(b"hello"), daemon=True).start()
        client = (
            f"import socket, ssl; p = socket.create_connection(('localhost', {server.getsockname()[1]})); "
            "print(ssl.create_default_context().wrap_socket(p, server_hostname='localhost').recv(5))"
        )
        assert shell.ok(python(client), network="on") == "b'hello'\n"
    if os.path.exists("/etc/resolv.conf"):
        assert shell.ok("cat /etc/resolv.conf", network="on") == Path("/etc/resolv.conf").read_text()


@pytest.mark.parametrize("network", MODES)
@pytest.mark.parametrize("seen", [False, True])
def test_the_hosts_unix_sockets_are_out_of_reach(shell, short, network, seen):
    with unix_server(f"{short}/agent"):
        shell.forbids(connect_unix(f"{short}/agent"), network=network, see=(str(short),) * seen)


@linux_only
def test_a_hosts_socket_in_the_share_is_out_of_reach_but_the_turns_own_is_not(shell, short):
    shell.folder = short
    own = f"import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('{short}/own'); s.listen(); "
    shell.start(python(own + "open('up', 'w'); time.sleep(600)"), network="on")
    wait_until((short / "up").exists)
    with unix_server(f"{short}/daemon"):
        shell.forbids(connect_unix("daemon"), network="on")
        shell.ok(connect_unix("own"), network="on")
    shell.turn.close()


@linux_only
@pytest.mark.parametrize("network", MODES)
def test_abstract_sockets_are_out_of_reach_or_the_user_is_told(shell, network):
    name = f"\0obsigen-test-{os.getpid()}"
    with unix_server(name):
        if network == "on" and new_backend().caveats().get("abstract_sockets"):
            shell.ok(connect_unix(name), network=network)
        else:
            shell.forbids(connect_unix(name), network=network)


@linux_only
def test_a_kernel_without_landlock_scopes_gets_a_caveat(monkeypatch):
    monkeypatch.setattr(bubblewrap, "_FIRST_VERSION_WITH_SCOPES", 1 << 30)
    bubblewrap.hides_abstract_sockets.cache_clear()
    try:
        assert "abstract" in new_backend().caveats().get("abstract_sockets")
    finally:
        bubblewrap.hides_abstract_sockets.cache_clear()


def test_network_on_works_together_with_undo(device, cli, folder, host_port):
    cli("share", folder, "--network", "on")
    assert device.run(connect(host_port) + " && touch made")["exit_code"] == 0
    assert device.call("end_turn")["changes"][0]["path"] == "S/made"
