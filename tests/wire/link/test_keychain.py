import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.linked import log_in, running
from obsigen.core.system import keychain
from obsigen.wire.link.status import link_status
from tests.wire.link.servers import gnome_keyring, private_bus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the Secret Service is Linux's keychain")


@pytest.fixture
def bus(tmp_path, monkeypatch):
    with private_bus(tmp_path) as address:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address)
        yield


@pytest.fixture
def keyring(bus, tmp_path):
    with gnome_keyring(tmp_path) as daemon:
        yield daemon


def test_secrets_are_kept_replaced_and_deleted_for_each_home(keyring, monkeypatch, tmp_path):
    assert (keychain.keychain_state(), keychain.read_secret("a")) == ("ready", None)
    keychain.write_secret("a", "first")
    keychain.write_secret("a", "zwölf")
    assert keyring.secrets() == ["zwölf"]
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("OBSIGEN_HOME", str(tmp_path / "other"))
        assert keychain.read_secret("a") is None
        keychain.delete_secret("a")
    assert keychain.read_secret("a") == "zwölf"
    keychain.delete_secret("a")
    assert keyring.secrets() == []


def test_a_locked_keychain_is_never_taken_for_an_empty_one(keyring):
    keychain.write_secret("a", "kept")
    keyring.lock()
    assert keychain.keychain_state() == keychain.unlock_keychain() == "locked"
    for action in (
        keychain.read_secret,
        keychain.delete_secret,
        lambda name: keychain.write_secret(name, ""),
    ):
        with pytest.raises(keychain.KeychainLocked):
            action("a")


def test_the_first_message_is_none_that_can_abort_gnome_keyring(bus):
    from jeepney import HeaderFields, MessageType, message_bus, new_error
    from jeepney.io.blocking import open_dbus_connection

    with open_dbus_connection() as service, ThreadPoolExecutor() as pool:
        service.send_and_get_reply(message_bus.RequestName("org.freedesktop.secrets"))
        state = pool.submit(keychain.keychain_state)
        first = service.receive(timeout=60)
        while first.header.message_type is not MessageType.method_call:
            first = service.receive(timeout=60)
        service.send(new_error(first, "org.freedesktop.DBus.Error.NotSupported"))
    assert (first.header.fields[HeaderFields.member], state.result()) == ("ReadAlias", "absent")


def test_a_keychain_that_hangs_is_given_up_on(keyring, monkeypatch):
    monkeypatch.setattr(keychain._SecretService, "wait_s", 0.3)
    keyring.process.send_signal(signal.SIGSTOP)
    with pytest.raises(keychain.KeychainLocked, match="does not answer"):
        keychain.read_secret("a")


@pytest.mark.parametrize("address", [None, "", "unix:path={}/gone", "disabled:", "nonsense"])
def test_no_keychain(bus, monkeypatch, tmp_path, address):
    if address is not None:
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", address.format(tmp_path))
    assert (keychain.keychain_state(), keychain.read_secret("a")) == ("absent", None)
    with pytest.raises(keychain.KeychainAbsent):
        keychain.write_secret("a", "b")


@pytest.mark.slow
def test_a_login_lives_in_the_keychain_and_in_no_file(keyring, scripted, home, cli, monkeypatch):
    assert "in the system keychain" in log_in(scripted, token_file=False)
    (token,) = scripted.tokens
    assert link_status().token_place == "keychain"
    assert sorted(token in secret for secret in keyring.secrets()) == [False, True]
    with running() as runtime:
        assert len(psutil.Process(runtime.process.pid).net_connections("all")) == 1
    assert not [path for path in home.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]

    with monkeypatch.context() as over_ssh:
        over_ssh.delenv("DBUS_SESSION_BUS_ADDRESS")
        assert "can't be reached from here" in cli("run", status=1).stderr
    cli("logout")
    assert (keyring.secrets(), scripted.tokens) == ([], {})


@pytest.mark.slow
def test_each_command_names_a_locked_keychain(keyring, scripted, cli):
    log_in(scripted, token_file=False)
    keyring.lock()
    assert "still locked" in cli("login", status=1).stderr
    assert len(scripted.seen("/code")) == 1
    assert "Unlock it" in cli("run", status=1).stderr
    assert "the token is still in it" in cli("logout").stderr
    assert not link_status().logged_in
