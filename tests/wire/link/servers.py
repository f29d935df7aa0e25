"""Real programs that the link has to work with: a proxy, a keychain and an authorisation server."""

import os
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from harness.observing import wait_until

NODE_FOLDER = Path(__file__).parents[2] / "node"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def started(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def tinyproxy(directory, *settings):
    port, log, config = free_port(), directory / "proxy.log", directory / "proxy.conf"
    config.write_text("\n".join([f"Port {port}", "Listen 127.0.0.1", "LogLevel Info", *settings, ""]))
    with log.open("w") as output, started("tinyproxy", "-d", "-c", config, stdout=output, stderr=output):
        wait_until(lambda: "Accepting connections" in log.read_text())
        yield SimpleNamespace(address=f"127.0.0.1:{port}", log=log.read_text)


@contextmanager
def oidc_provider():
    command = (NODE_FOLDER / "node_modules/.bin/node", NODE_FOLDER / "device-grant-server.js")
    with started(*command, stdout=subprocess.PIPE, text=True) as process:
        yield next(line.strip() for line in process.stdout if line.startswith("http://"))


_BUS = """<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""


@contextmanager
def private_bus(directory):
    """A session bus that starts nothing by itself, so that no real keychain or prompt is ever reached."""
    config = directory / "bus.conf"
    config.write_text(_BUS)
    command = ("dbus-daemon", "--nofork", "--print-address", f"--config-file={config}")
    with started(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as bus:
        try:
            yield bus.stdout.readline().strip()
        finally:
            bus.terminate()  # so that it removes its socket
            bus.wait()


def _default_collection(bus):
    """By its alias, since the daemon may abort if a caller's first message reads a property."""
    import secretstorage

    with suppress(secretstorage.ItemNotFoundException):
        return secretstorage.get_collection_by_alias(bus, "default")


@contextmanager
def gnome_keyring(directory):
    """Unlocked, on the bus that the environment names."""
    import secretstorage

    (directory / "runtime").mkdir(mode=0o700)
    environment = {**os.environ, "XDG_RUNTIME_DIR": str(directory / "runtime")}
    command = ("gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        started(*command, env=environment, stdin=subprocess.PIPE, **quiet) as daemon,
        closing(secretstorage.dbus_init()) as bus,
    ):
        daemon.stdin.write(b"made-up password")
        daemon.stdin.close()
        wait_until(lambda: secretstorage.check_service_availability(bus))
        collection = wait_until(lambda: _default_collection(bus))
        yield SimpleNamespace(
            process=daemon,
            lock=collection.lock,
            secrets=lambda: [item.get_secret().decode() for item in collection.get_all_items()],
        )
