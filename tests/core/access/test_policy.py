"""The administrator's policy. End to end, the program gets an /etc of its own through bubblewrap."""

import json
import os
import sys
from pathlib import Path

import pytest

from harness.device import PROGRAM, Device, run_cli
from obsigen.core.access.policy import BrokenPolicy, Policy, parse_rules
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Problem

STRICT = """\
# Für alle Geräte
version = 1
tenant = "https://agent.example.com"
network = "off"
ask = "risky"
allow = ["git status"]
outside_fence = false
share_under = ["/srv/work"]
never_share = ["/srv/work/hr"]
protect = ["*.lock"]
hide = ["payroll/"]
"""


def policy(text):
    return Policy(parse_rules(text.encode()))


def share(path="/srv/work/a", **options):
    return Share(name="S", path=str(path), **{"network": "off", **options})


@pytest.mark.parametrize(
    ("wide", "named"),
    [
        (share(network="localhost"), "Use --network off"),
        (share(ask="outside"), "Use --ask risky"),
        (share(allow=("git",)), '--allow "git"'),
        (share(allow=("git statuses",)), "--allow"),
        (share(see=("/srv/work/hr/2026",)), "--see"),
        (share(see=("/home",)), "--see"),
        (share("/srv/workshop"), "only folders in /srv/work"),
        (share("/srv/work/hr/2026"), "does not allow sharing /srv/work/hr"),
        (share("/srv/work"), "a folder that holds it"),
    ],
)
def test_what_is_over_the_cap_is_refused_by_name_and_never_reaches_a_turn(wide, named):
    Policy().check_share(wide)
    assert Policy().cap(wide) == wide
    with pytest.raises(Problem, match=named):
        policy(STRICT).check_share(wide)
    assert policy(STRICT).cap(wide) in (None, share(protect=("*.lock",), hide=("payroll/",)))


def test_what_is_within_the_cap_is_kept():
    narrow = share(ask="always", allow=("git status -s",), see=("/srv/work/lib",), read_only=True, env=("A",))
    policy(STRICT).check_share(narrow)
    assert policy(STRICT).cap(narrow) == narrow.model_copy(
        update={"protect": ("*.lock",), "hide": ("payroll/",)}
    )


def test_a_policy_can_forbid_reveal():
    revealing = share(reveal=("*.key",))
    assert policy(STRICT).cap(revealing).reveal == ("*.key",)
    assert policy("reveal = false").cap(revealing).reveal == ()
    with pytest.raises(Problem, match=r"--reveal \*.key"):
        policy("reveal = false").check_share(revealing)


def test_a_floor_on_asking_cannot_be_dodged_with_allow():
    assert policy('ask = "risky"').cap(share(allow=("sh",))).allow == ()
    assert policy('network = "off"').cap(share(allow=("sh",))).allow == ("sh",)


def test_a_users_exception_cannot_lift_the_policys_patterns():
    capped = policy(STRICT).cap(share(hide=("payroll/", "!payroll/"), protect=("!a.lock",)))
    assert (capped.hide[-1], capped.protect[-1]) == ("payroll/", "*.lock")


def test_read_only_and_isolated_can_be_forced():
    capped = policy("read_only = true\nisolated = true").cap(share())
    assert (capped.read_only, capped.isolated) == (True, True)


def test_a_users_link_does_not_widen_an_allowed_place(home):
    (home / "Private").mkdir()
    (home / "Work").symlink_to("Private")
    if os.getuid() == 0:
        os.lchown(home / "Work", 65534, 65534)
    assert policy(f'share_under = ["{home}/Work"]').cap(share(home / "Private")) is None
    assert policy(f'never_share = ["{home}/Work"]').cap(share(home / "Private")) is None
    assert policy(f'share_under = ["{home}/Private"]').cap(share(home / "Private"))


def test_the_tenant_is_pinned_whatever_its_spelling():
    policy(STRICT).check_tenant("https://AGENT.example.com:443/")
    for other in (
        "http://agent.example.com",
        "https://agent.example.com.evil.test",
        "https://agent.example.com@evil.test",
        "https://agent.example.com:8443",
        "https://agent.example.com/other",
        "https://[",
    ):
        with pytest.raises(Problem, match=r"only the tenant https://agent\.example\.com"):
            policy(STRICT).check_tenant(other)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_file_is_read_as_editors_save_it(encoding, line_end):
    saved = STRICT.replace('"off"', '"Off"').replace("\n", line_end).encode(encoding)
    assert parse_rules(saved) == parse_rules(STRICT.encode())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'netwrok = "off"', "netwrok: there is no such setting"),
        (b'network = "none"', "network: .*'off', 'localhost' or 'on'"),
        (b"network = off", "line 1"),
        (b'read_only = "false"', "read_only"),
        (b'never_share = "~/HR"', "never_share: .*a list"),
        (b'never_share = ["HR"]', "a folder's full path"),
        (b'never_share = ["/home/*/HR"]', r"no \*"),
        (b'never_share = ["/srv/B\xfcro"]', "UTF-8"),
        (b'tenant = "agent.example.com"', "such as https://"),
        (b'hide = ["!a"]', "not a ! exception"),
        (b"", "it is empty"),
        (b"version = 2\nnew = 1", "newer Obsigen Runtime"),
    ],
)
def test_a_mistake_is_named_and_never_ignored(text, cause):
    with pytest.raises(BrokenPolicy, match=cause):
        parse_rules(text)


class Managed:
    """A device whose /etc is a scratch directory. In the user namespace its owner is root."""

    def __init__(self, etc, home):
        self.file = etc / "obsigen/policy.toml"
        self.file.parent.mkdir(parents=True)
        for directory in (etc, self.file.parent):
            directory.chmod(0o755)
        (etc / "passwd").write_text(f"staff:x:0:0::{home}:/bin/sh\n")
        mounts = ["--bind", etc, "/etc"]
        for top in Path("/").iterdir():
            if top.is_symlink():
                mounts += ["--symlink", os.readlink(top), top]
            elif top.name != "etc" and top.is_dir():
                mounts += ["--dev-bind", top, top]
        self.program = (
            "bwrap",
            "--unshare-user",
            "--uid",
            "0",
            "--gid",
            "0",
            *map(str, mounts),
            "--",
            *PROGRAM,
        )

    def set(self, text):
        self.file.write_text(text)
        self.file.chmod(0o644)

    def cli(self, *arguments, **options):
        return run_cli(*arguments, program=self.program, **options)

    def folders(self, **options):
        with Device(self.program, **options) as device:
            return {folder["name"]: folder for folder in device.call("list_folders")["folders"]}


@pytest.fixture
def managed(tmp_path, home):
    if sys.platform != "linux":
        pytest.skip("needs a mount namespace")
    return Managed(tmp_path / "etc", home)


@pytest.mark.slow
def test_share_and_login_obey_the_policy_and_status_shows_it(managed, home):
    (home / "Work/a").mkdir(parents=True)
    (home / "Private").mkdir()
    managed.set('tenant = "https://agent.example.com"\nnetwork = "off"\nshare_under = ["~/Work"]')
    assert "only folders in ~/Work" in managed.cli("share", home / "Private", status=1).stderr
    assert "--network off" in managed.cli("share", home / "Work/a", "--network", "on", status=1).stderr
    assert "only the tenant" in managed.cli("login", "https://other.invalid", "--token-file", status=1).stderr
    managed.cli("share", home / "Work/a")
    assert managed.folders()["a"]["network"] == "off"
    for shown in (
        managed.cli("status").stdout,
        json.dumps(json.loads(managed.cli("status", "--json").stdout)),
    ):
        assert all(part in shown for part in ("agent.example.com", "at most off", "~/Work"))


def test_a_policy_that_arrives_later_binds_earlier_shares_and_a_running_turn(managed, folder, home):
    (home / "HR").mkdir()
    (folder / "pay.csv").write_text("1")
    managed.cli("share", folder, "--network", "on", "--ask", "outside")
    managed.cli("share", home / "HR")
    with Device(managed.program) as device:
        device.call("list_directory", path="HR")
        device.call("read_file", path="S/pay.csv")
        device.call("write_file", path="S/a.lock", content="1")
        managed.set('never_share = ["~/HR"]\nhide = ["pay.csv"]\nprotect = ["*.lock"]\noutside_fence = false')
        assert device.refusal("list_directory", path="HR")["code"] == "outside_shares"
        assert device.refusal("read_file", path="S/pay.csv")["code"] == "secret"
        assert device.refusal("write_file", path="S/a.lock", content="2")["code"] == "protected"
        unfenced = device.refusal("run_command", folder="S", command="true", outside_fence=True)
        assert "administrator" in unfenced["message"]


def test_no_environment_variable_moves_or_lifts_it(managed, folder, home, tmp_path):
    managed.cli("share", folder)
    decoy = tmp_path / "decoy"
    (decoy / "obsigen").mkdir(parents=True)
    (decoy / "obsigen/policy.toml").write_text("version = 1")
    names = ("HOME", "XDG_CONFIG_DIRS", "XDG_CONFIG_HOME", "OBSIGEN_POLICY", "PROGRAMDATA")
    moved = {"env": os.environ | dict.fromkeys(names, str(decoy))}
    assert list(managed.folders(**moved)) == ["S"]
    managed.set('never_share = ["~/S"]')
    assert managed.folders(**moved) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_text("network ="), "not valid TOML"),
        (lambda file: file.chmod(0o664), "writable by root alone"),
        (lambda file: file.parent.chmod(0o777), "writable by root alone"),
        (lambda file: (file.unlink(), file.parent.chmod(0o1777)), "writable by root alone"),
        (lambda file: (file.unlink(), file.symlink_to("gone")), "can't be read"),
        (lambda file: (file.unlink(), os.mkfifo(file, 0o644)), "not a file"),
    ],
)
def test_a_broken_or_untrusted_policy_denies_all_but_the_users_own_controls(managed, folder, spoil, cause):
    managed.set('network = "localhost"')
    managed.cli("share", folder)
    spoil(managed.file)
    assert managed.folders() == {}
    assert cause in managed.cli("share", folder, status=1).stderr
    assert cause in managed.cli("login", "https://other.invalid", "--token-file", status=1).stderr
    assert cause in managed.cli("status").stdout
    for command in ("audit", "turns", "pause"):
        managed.cli(command)


def test_a_policy_that_belongs_to_a_user_is_not_trusted(managed, folder):
    managed.set("version = 1")
    managed.cli("share", folder)
    managed.program = tuple("1000" if word == "0" else word for word in managed.program)
    assert "must belong to root" in managed.cli("share", folder, status=1).stderr


def test_verify_env_and_tools_are_capped():
    strict = policy('ask = "always"\nallow = ["pytest"]\nenv = ["A"]\ntools = ["read_file"]')
    within = share(ask="always", verify="pytest -q", env=("A",), tools=("read_file",))
    strict.check_share(within)
    assert strict.cap(within) == within
    overs = [("verify", "python3 a.py"), ("verify", "pytest ; sh a"), ("env", ("B",)), ("tools", ("x",))]
    for option, value in overs:
        wide = within.model_copy(update={option: value})
        with pytest.raises(Problem, match=f"--{option}"):
            strict.check_share(wide)
        assert not getattr(wide.tightened_by(strict.cap(wide)), option)


@pytest.mark.slow
def test_a_stricter_policy_refuses_only_what_is_typed_and_caps_budgets_and_stdio(managed, folder):
    managed.cli("share", folder)
    managed.set('ask = "always"\nallow = []\n[limits]\nturn_steps = 1')
    assert "before every command" in managed.cli("share", folder, "--hide", "x").stdout
    assert "--verify" in managed.cli("share", folder, "--verify", "python3 check.py", status=1).stderr
    assert "at most 1" in managed.cli("config", "turn-steps", "2", status=1).stderr
    with Device(managed.program) as device:
        device.call("list_directory", path="S")
        assert device.refusal("list_directory", path="S")["code"] == "over_budget"
        managed.set("stdio = false")
        assert "local agents" in device.refusal("list_directory", path="S")["message"]
    assert "local agents" in managed.cli("stdio", status=1).stderr
