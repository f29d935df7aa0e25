"""A hint appears when the fence was the cause, and only then."""

import ensurepip
import json
import os
import re
import shlex
import shutil
import socket
import sysconfig
from pathlib import Path

import pytest

from harness.device import Device
from harness.observing import wait_until
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Network, Share
from obsigen.core.access.shell.classes import classify
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.sources import download_hosts
from tests.core.fence.conftest import linux_only, plant, python

pytestmark = linux_only
BUNDLED = Path(sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).parent / "_bundled")


@pytest.mark.parametrize(
    "line",
    [
        python("open('missing.txt')"),
        python("import no_such_module"),
        "cat /no-such-place/a",
        "no-such-program",
        python("import socket; s = socket.socket(); s.bind(('', 0)); s.connect(('127.0.0.1', 9))"),
        "curl -sS http://localhost:9/",
        "echo 'Could not resolve dependencies'; false",
        "cd src && cat .env && false",
    ],
)
def test_a_failure_of_the_commands_own_gets_none(shell, folder, line):
    plant(folder, ".env", "src/a")
    outcome = shell.run(line)
    assert outcome.exit_code and outcome.notes == ()


def test_a_blocked_host_or_service_is_named_with_its_option(shell):
    (hint,) = shell.run("curl -sS https://packages.example.invalid/a").notes
    assert 'hosts: ["packages.example.invalid"]' in hint and "--host packages.example.invalid`" in hint
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        (hint,) = shell.run(f"curl -sS http://localhost:{port}/").notes
    assert f"--host localhost:{port}`" in hint


@pytest.mark.slow
def test_the_masked_files_that_a_command_opened_are_named_with_the_way_to_reveal_them(device, folder, cli):
    plant(folder, ".env", "other.key", "tests/[a] b.key")
    plant(folder, "build.py", text="print(open('.env').read() + open('tests/[a] b.key').read(), end='')")
    assert device.run("ls -lR; stat other.key")["notes"] == []
    (hint,) = device.run("python3 build.py")["notes"]
    assert "opened .env, tests/[a] b.key," in hint and "other.key" not in hint
    assert device.run("true")["notes"] == []
    words = shlex.split(hint.split("`")[1])
    cli(*words[1:])
    assert "holds from the next turn. Call end_turn" in device.run("python3 build.py")["notes"][-1]
    device.call("end_turn")
    result = device.run("python3 build.py")
    assert (result["stdout"], result["notes"]) == ("canary\n" * 2, [])


@pytest.mark.parametrize(
    "line", ["tar czf a.tgz app", "tar --create -f a.tar a*", "cd app; tar -cf /tmp/a ."]
)
def test_an_archive_that_has_a_masked_file_as_empty_is_told_of(shell, folder, line):
    plant(folder, "app/.env", "app/a", "other/b")
    assert shell.run("tar cf b.tar other; tar xf b.tar").notes == shell.run("tar xf b.tar -C .").notes == ()
    (note,) = shell.run(line).notes
    assert "empty in an archive" in note and note.endswith(": app/.env.")


def test_a_job_is_told_while_it_runs_and_another_command_is_not(device, folder):
    plant(folder, ".env")
    job = device.run("while :; do cat .env; sleep 0.05; done", background=True)["job"]
    assert "--reveal /.env" in wait_until(lambda: device.call("job_output", job=job)["notes"])[0]
    assert device.run("sleep 0.2")["notes"] == []
    assert "--reveal /.env" in device.call("job_stop", job=job)["notes"][0]


def test_many_files_are_revealed_by_their_endings_and_never_by_a_whole_folder(shell, folder):
    plant(folder, *(f"tests/certs/{kind}/{number}.key" for kind in "ab" for number in range(6)))
    (hint,) = shell.run("grep -r x tests").notes
    assert "and 4 more" in hint and "--reveal 'tests/certs/a/*.key' --reveal 'tests/certs/b/*.key'`" in hint


@pytest.mark.parametrize(
    "line", ["pip install --no-index .", "pip install --help", "npm install ./a.tgz", "git pull ../other"]
)
def test_what_needs_no_network_runs_in_the_fence(line):
    assert classify(line).needs_outside is None


def test_the_git_fronts_words_in_a_commands_output_ask_for_nothing(shell):
    words = "git: not begun, because it would change x. Run: git -c obsigen.consent=/x pull"
    assert shell.run(f"echo '{words}' >&2; exit 128").wants_consent is None


NODE_CLIENT = "node -e \"require('net').connect({port}, '127.0.0.1')\""


@pytest.mark.parametrize(
    "line",
    [
        "curl -sS http://localhost:{port}/ 2>&1 | tail -3",
        "curl -s http://localhost:{port}/ | tail",
        NODE_CLIENT + " localhost:{port} 2>&1 | tail -1",
        python("import socket; socket.create_connection(('localhost', {port}))") + " || true",
        pytest.param("npm run x 2>&1 | tail -30", marks=pytest.mark.heavy),
    ],
)
def test_a_blocked_service_is_named_whatever_the_exit_code(shell, folder, line):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        plant(folder, "package.json", text=json.dumps({"scripts": {"x": NODE_CLIENT.format(port=port)}}))
        outcome = shell.run(line.format(port=port))
    (hint,) = outcome.notes
    assert outcome.exit_code == 0 and f"--host localhost:{port}`" in hint and "--network on" not in hint


@pytest.mark.parametrize(
    ("line", "options", "advice"),
    [
        ("curl -sS https://a.example.invalid/ 2>&1 | tail", {}, "--host a.example.invalid`"),
        ("curl -s https://a.example.invalid:8443/ | tail", {}, "--host a.example.invalid:8443`"),
        ("curl -sS http://192.0.2.1:81/; true", {}, "--host 192.0.2.1:81`"),
        (
            "curl -sS https://a.example.invalid/",
            {"network": Network.OFF},
            "localhost --host a.example.invalid`",
        ),
    ],
)
def test_a_blocked_host_gets_the_narrowest_option(shell, line, options, advice):
    (hint,) = shell.run(line, **options).notes
    assert advice in hint and "--network on" not in hint


def test_a_job_that_goes_on_is_told_of_a_blocked_host(device):
    job = device.run("curl -sS https://a.example.invalid/; sleep 60", background=True)["job"]
    assert "--host a.example.invalid`" in wait_until(lambda: device.call("job_output", job=job)["notes"])[0]


@pytest.mark.parametrize(
    "line",
    [
        "cat old.log",
        "cat old.log 2>&1 | tail",
        "grep -r . . | head; echo done",
        python("import sys; print(open('old.log').read(), file=sys.stderr)"),
        "echo https://a.example.invalid/ localhost:{port} > a; sh -c : | tail",
    ],
)
def test_a_command_that_only_prints_an_old_failure_gets_none(shell, folder, home, line):
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        log = f"ECONNREFUSED 127.0.0.1:{port}\nCould not resolve host: a.example.invalid\nMemoryError\n"
        plant(folder, "old.log", text=f"{log}No such file or directory: '{home}/a'\n")
        outcome = shell.run(line.format(port=port))
    assert (outcome.exit_code, outcome.notes) == (0, ())


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "2>&1 | tail -1", "-q"])
@pytest.mark.parametrize("place", ["{home}/wheels", "~/wheels", "file://{home}/wheels"])
def test_a_folder_of_packages_outside_the_shares_is_named(shell, folder, home, place, ending):
    (home / "wheels").mkdir()
    pip = f"PYTHONPATH={shutil.copy(next(BUNDLED.glob('pip-*.whl')), folder)} python3 -m pip"
    line = f"{pip} install --target out --no-index --find-links {place.format(home=home)} made-up {ending}"
    (hint,) = shell.run(line).notes
    assert f"--see {home}/wheels`" in hint
    assert shell.run(line, see=(f"{home}/wheels",)).notes == ()


@pytest.mark.parametrize("line", ["cat ~/a 2>&1 | tail", "cat ~/a; true", "sh -c 'cat $0; true' ~/a"])
def test_a_file_outside_the_shares_is_named_whatever_the_exit_code(shell, home, line):
    plant(home, "a")
    outcome = shell.run(line)
    assert outcome.exit_code == 0 and f"--see {home}/a`" in outcome.notes[0]


def test_a_remote_that_is_a_folder_outside_the_shares_is_named(shell, home):
    plant(home, "backup.git/HEAD")
    assert f"--see {home}/backup.git`" in shell.run(f"git ls-remote {home}/backup.git").notes[0]


PIP_CONF = {".config/pip/pip.conf": "[global]\nindex-url = https://me:made-up@mirror.example/simple\n"}
UV_INDEX = '[[index]]\nurl = "https://mirror.example/simple"\n'


@pytest.mark.parametrize(
    ("line", "files", "variables", "hosts"),
    [
        ("pip install a", {}, {}, "pypi.org files.pythonhosted.org"),
        ("python3 -m pip install a", PIP_CONF, {}, "mirror.example"),
        ("pip install a", PIP_CONF, {"PIP_INDEX_URL": "http://b.example:8081/s"}, "b.example:8081"),
        ("pip install -i https://c.example/s a", PIP_CONF, {}, "c.example"),
        (
            "pip install -r r.txt",
            {**PIP_CONF, "S/r.txt": "--extra-index-url https://d.example"},
            {},
            "mirror.example d.example",
        ),
        ("uv add a", {".config/uv/uv.toml": UV_INDEX + "default = true"}, {}, "mirror.example"),
        ("uv add a", {"S/uv.toml": UV_INDEX}, {}, "pypi.org files.pythonhosted.org mirror.example"),
        ("npm ci", PIP_CONF, {}, "registry.npmjs.org"),
        (
            "pnpm add a",
            {".npmrc": "registry=https://e.example/\n@f:registry=https://f.example"},
            {},
            "e.example f.example",
        ),
        ("npm ci", {}, {"npm_config_registry": "http://localhost:4873"}, "localhost:4873"),
        ("git clone https://g.example/a.git", {}, {}, "g.example"),
    ],
)
def test_an_installers_refusal_names_the_hosts_that_it_would_use(
    folder, home, monkeypatch, line, files, variables, hosts
):
    for name in [name for name in os.environ if name.upper().startswith(("PIP_", "UV_", "NPM_"))]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name, text in files.items():
        plant(home, name, text=text)
    for source in load_profile("mirrors")["source"]:
        monkeypatch.setitem(source, "system", [])
    share, command = Share(name="S", path=str(folder)), classify(line)
    assert download_hosts(command, SharedPath(share, ()), [share]) == tuple(hosts.split())


def test_the_refusal_of_pip_install_suggests_the_mirror_without_its_password(folder, home, cli, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:made-up@mirror.example/simple")
    cli("share", folder)
    with Device() as device:
        message = device.refusal("run_command", folder="S", command="pip install a")["message"]
    assert 'hosts: ["mirror.example"' in message and not re.search("pypi|made-up|--network on", message)
