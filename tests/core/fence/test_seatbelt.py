"""The macOS profile as text. The other files here test its behaviour when they run on a Mac."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import obsigen
from obsigen.core.access.fence_policy import Access
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Share
from obsigen.core.access.survey import Surveys
from obsigen.core.fence import worker
from obsigen.core.fence.fence import new_backend
from obsigen.core.fence.macos import seatbelt
from obsigen.core.fence.macos.seatbelt import profile_for
from obsigen.core.fence.planner import Planner
from tests.core.fence.conftest import plant, python

RULE = re.compile(
    r"^\((allow|deny) ([a-z* -]+) \((subpath|literal) "
    r'(?:\(string-append )?\(param "(\w+)"\)(?: "(.*)"\))?\)\)$',
    re.MULTILINE,
)


class Rules:
    def __init__(self, text, parameters):
        self.whole_text = text
        self.text = re.sub(r";.*", "", text)
        self.parameters = dict(word[2:].split("=", 1) for word in parameters)

    def allows(self, operation, path):
        """Reads the path rules as Seatbelt does: the last that matches decides."""
        allowed = False
        for verdict, operations, kind, name, tail in RULE.findall(self.text):
            place = self.parameters[name] + tail
            applies = any(operation.startswith(named.rstrip("*")) for named in operations.split())
            if applies and (is_within(str(path), place) if kind == "subpath" else str(path) == place):
                allowed = verdict == "allow"
        return allowed


class Rendered(Rules):
    def __init__(self, launch):
        planner = Planner(new_backend().host_sockets, Surveys())
        self.policy = planner.policy(launch, planner.surroundings(launch).scenery, planner.entries(launch))
        planner.surveys.keep_only(())
        profile = profile_for(self.policy, launch.share.network, [("/own/tmp", Access.WRITE)])
        super().__init__(profile.text, profile.parameters)


@pytest.fixture
def mac_shell(shell, tmp_path, monkeypatch):
    """The macOS back end, with a script in the place of `sandbox-exec` that keeps its arguments."""
    program = tmp_path / "sandbox-exec"
    program.write_text(
        '#!/bin/sh\nprintf "%s\\0" "$@" > "$0.given"\nuntil [ "$1" = -- ]; do shift; done\nshift\nexec "$@"\n'
    )
    program.chmod(0o755)
    monkeypatch.setattr(seatbelt, "SANDBOX_EXEC", str(program))
    shell.fence._backend = seatbelt.Seatbelt()
    shell.given = Path(f"{program}.given")
    return shell


def test_the_profile_says_what_the_policy_says(shell, folder, home):
    plant(folder, "a", "app/.env", ".git/hooks/x", ".git/HEAD", "raw/a", "closed/open/a", "closed/a")
    plant(home, ".ssh/id", "diary")
    others = [
        Share(name="closed", path=f"{folder}/closed", network="off"),
        Share(name="open", path=f"{folder}/closed/open"),
    ]
    rendered = Rendered(shell.launch("", protect=("raw",), see=("~",), others=others))
    for path in (*home.rglob("*"), "/usr/bin/env", "/Users/other/a"):
        place = rendered.policy.at(str(path))
        access = place.access if place else Access.NONE
        assert rendered.allows("file-read-data", path) == (access >= Access.READ), path
        assert rendered.allows("file-write-data", path) == (access is Access.WRITE), path
    assert not rendered.allows("file-read-data", home / ".ssh/id")
    assert rendered.allows("file-write-data", folder / ".git/HEAD")
    pinned = [
        name for name in (".", "a", "app", ".git") if not rendered.allows("file-write-unlink", folder / name)
    ]
    assert pinned == [".", "app", ".git"]


def test_paths_are_parameters_and_never_text(shell, home):
    hostile = home / 'x")) (allow default) ; \\ {path}\n'
    odd = 'a")) (allow default) ;.key'
    plant(hostile, ".env", odd)
    rendered = Rendered(shell.launch("", share=Share(name="x", path=str(hostile))))
    assert str(home) not in rendered.whole_text and "(allow default)" not in rendered.whole_text
    assert str(hostile) in rendered.parameters.values() and f"{hostile}/{odd}" in rendered.parameters.values()
    assert not any(rendered.allows("file-read-data", hostile / name) for name in (".env", odd))
    assert set(re.findall(r'\(param "(\w+)"\)', rendered.text)) == set(rendered.parameters)
    assert rendered.text.count("(") == rendered.text.count(")")


@pytest.mark.parametrize(
    ("network", "remotes"), [("off", []), ("localhost", ["localhost:*"]), ("on", ["*:*"])]
)
def test_it_denies_by_default_and_tests_the_remote_address(shell, network, remotes):
    text = Rendered(shell.launch("", network=network)).text
    assert text.split()[:4] == ["(version", "1)", "(deny", "default)"]
    assert re.findall(r'network-outbound \(remote ip "(.*?)"', text) == remotes
    assert not re.search(r"network-outbound \(local|\(allow (network\*|mach-lookup)\)", text)
    assert not re.search(r"(?i)SecurityServer|securityd|pasteboard|appleevent|lsopen|/dev/tty\"", text)
    assert "(deny system-fcntl (fcntl-command 80 110))" in text
    assert ("trustd.agent" in text) == (network == "on")


def test_other_processes_are_denied_by_name_since_the_default_leaves_them_open(shell):
    rules = re.findall(r"\((allow|deny) process-info\*(.*)\)", Rendered(shell.launch("")).text)
    assert rules == [("deny", ""), ("allow", " (target self)"), ("allow", " (target same-sandbox)")]


def test_here_documents_have_one_name_and_pass_nothing_from_a_share_with_no_network(shell):
    def allows(network, path):
        patterns = re.findall(r'\(regex #"(.*sh-thd.*?)"\)', Rendered(shell.launch("", network=network)).text)
        return any(re.search(pattern, path) for pattern in patterns)

    offline, online = "/private/var/tmp/sh-thd-1767225600", "/private/tmp/sh-thd.a1B2c3"
    assert [allows("off", path) for path in (offline, online, f"{offline}/a")] == [True, False, False]
    assert [allows("on", path) for path in (offline, online, "/private/tmp/a")] == [False, True, False]


def test_the_arguments_do_not_grow_with_the_masks(mac_shell, folder):
    names = [f"{number % 50}/{number:0200}.key" for number in range(500)]
    plant(folder, *names, "Účty/a.key")
    mac_shell.ok("true")
    assert mac_shell.given.stat().st_size < 10_000
    _, profile, *parameters = mac_shell.given.read_text().partition("\0--\0")[0].split("\0")
    rules = Rules(Path(profile).read_text(), parameters)
    readable = [rules.allows("file-read-data", folder / name) for name in (names[7], "Účty/a.key", "7/a")]
    assert readable == [False, False, True]


def test_the_temporary_directory_has_room_for_a_sockets_name_and_goes_with_the_turn(mac_shell):
    binding = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 70 * 'a')"
    temporary = mac_shell.ok(f'{python(binding)} && echo -n "$TMPDIR"')
    assert len(temporary) + 71 < 104 and "a" * 70 in os.listdir(temporary)
    mac_shell.turn.close()
    assert not os.path.lexists(temporary)


def test_the_parsers_may_list_the_directory_that_holds_our_package(mac_shell, monkeypatch):
    monkeypatch.setattr(worker, "new_backend", seatbelt.Seatbelt)
    worker.start_worker("this", subprocess.DEVNULL, subprocess.DEVNULL, 1 << 30).communicate()
    _, text, *parameters = mac_shell.given.read_text().partition("\0--\0")[0].split("\0")
    rules, checkout = Rules(text, parameters), Path(obsigen.__file__).resolve().parents[1]
    assert rules.allows("file-read-data", checkout)
    assert not rules.allows("file-read-data", checkout / "README.md")
    assert "sh-thd" not in text
