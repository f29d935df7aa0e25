"""`check`, `doctor` and `exec`: how users test the fence for themselves."""

import json
import os

import pytest

from obsigen.app.cli.main import main
from obsigen.app.doctor.fence import prove_fence
from obsigen.app.doctor.findings import Status
from obsigen.core.access.index import ShareIndex
from obsigen.core.system import programs
from tests.core.fence.conftest import linux_only, plant

pytestmark = pytest.mark.slow


def test_check_answers_as_the_fence_behaves(cli, folder, home):
    plant(folder, "a", ".env", "raw/a", "pay.csv", ".envrc")
    plant(home, "diary", "papers/a", ".ssh/id")
    (folder / "link").symlink_to(home / "diary")
    cli("share", folder, "--protect", "raw", "--hide", "pay.*", "--see", home / "papers")
    wanted = {
        "a": ("writable", '"S"'),
        ".env": ("hidden", "secrets"),
        "pay.csv": ("hidden", "--hide pay.*"),
        "raw/a": ("readable", "--protect raw"),
        ".envrc": ("readable", "consent"),
        "link": ("hidden", "outside"),
        "../papers/a": ("readable", "--see"),
        "../.ssh/id": ("hidden", "SSH"),
    }
    answers = json.loads(cli("check", "--json", *wanted, cwd=folder).stdout)["paths"]
    script = (
        'for f; do if ! grep -qs canary "$f"; then echo hidden; '
        'elif (: >> "$f") 2>&-; then echo writable; else echo readable; fi; done'
    )
    tried = cli(
        "exec",
        "--",
        "sh",
        "-c",
        script.replace('"$f"', '"${f#_}"'),
        "sh",
        *(f"_{n}" for n in wanted),
        cwd=folder,
    )
    for (access, rule), answer, found in zip(wanted.values(), answers, tried.stdout.split(), strict=True):
        assert answer["access"] == access == found and rule in answer["rule"], answer


def test_check_takes_a_tools_path_and_any_name(cli, folder):
    assert cli("check", "~/a").stdout == "hidden    ~/a, because nothing is shared\n"
    cli("share", folder)
    assert cli("check", "S/\x1b[2J").stdout == 'writable  ~/S/\\x1b[2J, because it is in the share "S"\n'


def test_doctor_proves_every_guarantee_and_leaves_the_home_alone(cli, home):
    report = json.loads(cli("doctor", "--json").stdout)
    unproven = [
        check for check in report["checks"] if check["status"] == "failed" or "Not proven" in check["detail"]
    ]
    assert (report["ok"], unproven) == (True, [])
    assert len(report["checks"]) > 15
    assert os.listdir(home) == [".obsigen"]


def test_doctor_notices_a_fence_that_has_lost_its_masks(monkeypatch):
    monkeypatch.setattr(ShareIndex, "entries", lambda *_, **__: ())
    monkeypatch.setattr("obsigen.core.access.fence_policy.present_credentials", dict)
    failed = " ".join(finding.name for finding in prove_fence() if finding.status is Status.FAILED)
    assert all(word in failed for word in ("credential", ".env", "hooks", "--protect"))


@linux_only
def test_doctor_names_the_fix_for_a_missing_bubblewrap(monkeypatch, capsys):
    monkeypatch.setattr(programs, "TRUSTED_DIRECTORIES", ())
    assert main(["doctor"]) == 1
    assert "apt install bubblewrap" in capsys.readouterr().out
