"""What the Linux kernel is asked to keep from a command."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest

from obsigen.app.cli.main import main
from obsigen.core import fence
from obsigen.core.base.errors import Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import programs
from tests.core.fence.conftest import linux_only, plant, put_first_on_path, python

pytestmark = linux_only


def test_each_filtered_call_fails_with_its_own_error(shell):
    """The arguments are invalid, so outside the fence each call does nothing, and fails in another way."""
    calls = [call for call in load_profile("syscalls")["call"] if "argument" not in call]
    line = python(
        "import ctypes, errno; c = ctypes.CDLL(None, use_errno=True)\n"
        f"for n in {[call[platform.machine()] for call in calls]}:\n"
        "    c.syscall(n, *[ctypes.c_long(-1)] * 6); print(errno.errorcode[ctypes.get_errno()])"
    )
    wanted = [call.get("error", "EPERM") for call in calls]
    assert shell.ok(line).split() == wanted
    assert shell.outside(line).stdout.split() != wanted


@pytest.mark.parametrize("request_", [0x5412, 0x541C, 1 << 32 | 0x5412])
def test_typing_into_a_terminal_is_filtered_whatever_the_high_bits(shell, request_):
    line = python(
        "import ctypes, errno; c = ctypes.CDLL(None, use_errno=True); "
        f"c.ioctl(0, ctypes.c_ulong({request_}), b'a'); print(errno.errorcode[ctypes.get_errno()])"
    )
    assert (shell.ok(line), shell.outside(line).stdout) == ("EPERM\n", "ENOTTY\n")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="x86-64 only")
def test_a_call_for_another_architecture_kills_its_process(shell, folder):
    plant(folder, "a.c", text='int main() { int r = 20; asm volatile("int $0x80" : "+a"(r)); return r < 0; }')
    shell.ok("gcc a.c")
    assert shell.forbids("./a.out; exit $?").exit_code == 128 + 31


def test_no_capabilities_and_no_new_namespaces(shell):
    assert shell.ok("grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status").split()[1::2] == [
        "0" * 16
    ] * 2 + ["1"]
    assert shell.run("unshare --user true").exit_code == 1


def test_other_processes_and_the_fences_first_are_out_of_reach(shell):
    shell.forbids(f"test -e /proc/{os.getpid()}/fd")
    assert shell.ok("ls -A /proc/1; kill -KILL 1; echo alive") == "alive\n"


def test_a_stray_descriptor_does_not_pass(shell, home):
    stray = os.open(home, os.O_RDONLY)
    os.set_inheritable(stray, True)
    try:
        line = "ls /proc/$$/fd; true"
        assert (
            str(stray)
            in subprocess.run(["bash", "-c", line], close_fds=False, capture_output=True, text=True).stdout
        )
        assert shell.ok(line).split() == ["0", "1", "2"]
    finally:
        os.close(stray)


def test_the_host_has_no_other_directories_on_show(shell):
    assert shell.ok("ls -d /mnt /media /srv /var/lib /run/user /boot 2>&-; true") == ""


def test_bubblewrap_is_never_taken_from_path(shell, home, monkeypatch):
    plant(home, "bin/bwrap", text=f"#!/bin/sh\ntouch {home}/ran\n")
    (home / "bin/bwrap").chmod(0o755)
    put_first_on_path(monkeypatch, home / "bin")
    shell.ok("true")
    assert not (home / "ran").exists()


@pytest.mark.parametrize("network", ["off", "localhost", "on"])
@pytest.mark.parametrize(
    ("version", "complaint", "fix"),
    [
        ("0.9.0", "loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("0.9.0", "Creating new namespace failed: nesting depth exceeded (ENOSPC)", "max_user_namespaces"),
        ("0.6.1", "Unknown option --disable-userns", "too old"),
        (None, "", "apt install"),
    ],
)
def test_without_a_fence_nothing_runs_and_the_fix_is_named(
    shell, home, monkeypatch, network, version, complaint, fix
):
    if version:
        script = f'#!/bin/sh\necho bubblewrap {version}; echo "bwrap: {complaint}" >&2; exit 1'
        plant(home, "broken/bwrap", text=script)
        (home / "broken/bwrap").chmod(0o755)
    others = programs.TRUSTED_DIRECTORIES if version else ()
    monkeypatch.setattr(programs, "TRUSTED_DIRECTORIES", (str(home / "broken"), *others))
    for attempt in (shell.fence.check, lambda: shell.run("touch ran", network=network)):
        with pytest.raises(Refusal, match=fix) as refused:
            attempt()
        assert refused.value.code == "fence_unavailable"
    assert os.listdir(shell.folder) == []


def test_an_unknown_system_is_refused(monkeypatch, capsys):
    assert main(["status"]) == 0
    monkeypatch.setattr("sys.platform", "freebsd14")
    assert (main(["status"]), "does not run on this system" in capsys.readouterr().err) == (1, True)


def test_a_preloaded_library_reaches_the_command_but_not_the_first_process(shell, folder, monkeypatch):
    source = "#include <stdio.h>\n#include <unistd.h>\n__attribute__((constructor)) void f() "
    plant(folder, "a.c", text=source + '{ dprintf(1, "%d ", getpid()); }')
    shell.ok("gcc -shared -fPIC a.c -o a.so")
    monkeypatch.setenv("LD_PRELOAD", str(folder / "a.so"))
    assert set(shell.ok("true").split()) == {"2"}


def test_the_fence_uses_nothing_that_pythons_built_for_an_old_glibc_lack():
    lacking = re.compile(r"\b(os|signal|fcntl)\.(memfd_create|MFD_|pidfd_|F_ADD_SEALS|posix_spawn)")
    sources = list(Path(fence.__file__).parent.rglob("*.py"))
    assert sources and [source.name for source in sources if lacking.search(source.read_text())] == []
