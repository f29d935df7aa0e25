"""Each way to install, tried outside the checkout. `./dev test` builds dist/ first."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

from harness.device import Device, run_cli
from harness.linked import linked
from harness.observing import tree
from harness.tenant import RunningTenant

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]
DIST = ROOT / "dist"
BARE_PYTHON = os.path.realpath(sys.executable)  # has none of our libraries
NEWEST_PYTHON = ROOT / ".venv/stores/bin/python3"  # `./dev test` installs it
only_debian = pytest.mark.skipif(sys.platform != "linux", reason="a .deb is for Linux")


def sh(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def serve_a_turn(program, folder):
    """Touches each native library: the shell parser, the syntax check, a document, the sealed copy."""
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "Seal leak"
    workbook.save(folder / "table.xlsx")
    (folder / "a.js").write_text("let a = 1\n")
    before = tree(folder)
    run_cli("share", folder, "--ask", "outside", program=program, cwd="/")
    with Device(program, cwd="/") as device:
        assert "Seal leak" in device.call("read_file", path="S/table.xlsx")["text"]
        assert not device.call("edit_file", path="S/a.js", edits=[{"old": "1", "new": "("}])["syntax"]["ok"]
        assert device.run("rm table.xlsx; ls")["stdout"] == "a.js\n"
    assert "table.xlsx" in run_cli("audit", "--today", program=program, cwd="/").stdout
    run_cli("undo", program=program, cwd="/")
    assert tree(folder) == before
    run_cli("unshare", "never-shared", program=program, status=1)


def installed(requirement, tmp_path, *, by):
    sh(BARE_PYTHON, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = ("--python", tmp_path / "venv/bin/python")
    install = {"pip": ("pip", *python, "install", "--no-compile"), "uv": ("uv", "pip", "install", *python)}
    sh(sys.executable, "-m", *install[by], "--constraint", ROOT / "packaging/constraints.txt", requirement)
    return (tmp_path / "venv/bin/obsigen-runtime",)


@pytest.fixture
def zipapp(home):
    return (BARE_PYTHON, shutil.copy(DIST / "obsigen-runtime.pyz", home))


def test_the_zipapp_serves_a_turn_from_a_copy_that_the_fence_cannot_change(zipapp, home, folder):
    serve_a_turn(zipapp, folder)
    (unpacked,) = (home / ".obsigen/cache/app").iterdir()
    assert os.access(unpacked, os.W_OK)
    run_cli("share", folder, "--see", home, program=zipapp)
    run_cli("exec", "--", "touch", unpacked / "planted", program=zipapp, status=1)
    unpacked.chmod(0o777)
    assert "Others could have changed" in run_cli("status", program=zipapp, status=1).stderr


@pytest.mark.parametrize("python", [BARE_PYTHON, NEWEST_PYTHON], ids=["usual", "newest"])
def test_the_zipapp_alone_does_an_office_job(zipapp, python, folder):
    zipapp = (python, zipapp[1])
    assert os.path.getsize(zipapp[1]) < 80 * 2**20
    run_cli("share", folder, "--allow", "obsigen-python", program=zipapp)
    with Device(zipapp, cwd="/") as device:
        rows = [["Cost", "Double"], [1, {"formula": "=A2*2"}]]
        device.call("create_document", path="S/a.xlsx", sheets=[{"name": "A", "rows": rows}])
        device.call("edit_workbook", path="S/a.xlsx", cells=[{"cell": "A2", "value": 4}])
        assert device.call("query_table", path="S/a.xlsx", sql="SELECT Double FROM A")["rows"] == [[8]]
        for name in ("S/a.docx", "S/a.pptx", "S/a.pdf"):
            device.call("create_document", path=name, markdown="# Seal leak")
            assert "Seal leak" in device.call("read_file", path=name)["text"]
        assert device.call("view_file", path="S/a.pdf")["pages"] == 1
        assert device.run("obsigen-python -c 'import docx, oxmsg, lxml.html'")["exit_code"] == 0
        script = "import openpyxl as o; b = o.open('a.xlsx'); b.active.insert_rows(1); b.save('a.xlsx')"
        assert "NotSaved" in device.run("obsigen-python -", stdin=script)["stderr"]


def test_the_zipapp_logs_in_and_serves_the_tenant(zipapp, folder, tmp_path):
    run_cli("share", folder, program=zipapp)
    with RunningTenant(tmp_path / "tenant") as tenant, linked(tenant, program=zipapp):
        assert tenant.agent().call("run_command", folder="S", command="echo hi")["stdout"] == "hi\n"


def test_the_zipapp_serves_a_turn_and_the_tenant_on_the_newest_python(zipapp, home, folder, tmp_path):
    program = (NEWEST_PYTHON, zipapp[1])
    serve_a_turn(program, folder)
    assert [path.name[-5:] for path in (home / ".obsigen/cache/app").iterdir()] == ["-3.15"]
    assert run_cli("status", program=program).stderr == ""  # no warning of what Python will remove
    with RunningTenant(tmp_path / "tenant") as tenant, linked(tenant, program=program):
        assert tenant.agent().call("run_command", folder="S", command="echo hi")["stdout"] == "hi\n"


def test_the_zipapp_unpacks_where_the_runtime_keeps_its_cache(zipapp, home, monkeypatch):
    monkeypatch.delenv("OBSIGEN_HOME")
    assert json.loads(run_cli("status", "--json", program=zipapp).stdout)["shares"] == []
    cache = sh(sys.executable, "-c", "from obsigen.core.system.storage import cache_dir; print(cache_dir())")
    assert Path(cache.strip(), "app").is_dir()


@pytest.mark.parametrize(
    ("built_for", "words"),
    [(("linux-riscv64", ("3.11",)), "is for linux-riscv64"), ((None, ("3.4",)), "needs CPython 3.4")],
)
def test_a_zipapp_for_another_platform_or_python_says_so(tmp_path, built_for, words):
    platform = built_for[0] or f"{sys.platform}-{os.uname().machine}"
    with (
        zipfile.ZipFile(DIST / "obsigen-runtime.pyz") as ours,
        zipfile.ZipFile(tmp_path / "a.pyz", "w") as other,
    ):
        for name in ("__main__.py", "obsigen_unpack.py"):
            other.writestr(name, ours.read(name))
        other.writestr("obsigen_build.py", f"BUILD, PLATFORM, PYTHONS = {('0', platform, built_for[1])!r}")
    assert words in run_cli(program=(BARE_PYTHON, tmp_path / "a.pyz"), status=1).stderr


def test_the_wheel_serves_a_turn(tmp_path, folder):
    serve_a_turn(installed(next(DIST.glob("obsigen_runtime-*.whl")), tmp_path, by="pip"), folder)


def test_a_git_url_serves_a_turn(tmp_path, folder):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "node_modules", "dist", "__pycache__"))
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m."],
    ):
        sh("git", *step, cwd=source)
    serve_a_turn(installed(f"git+file://{source}", tmp_path, by="uv"), folder)


@only_debian
def test_the_deb_serves_a_turn_and_installs_no_service(tmp_path, folder):
    deb = next(DIST.glob(f"*_{sh('dpkg', '--print-architecture').strip()}.deb"))
    assert "bubblewrap" in (depends := sh("dpkg-deb", "--field", deb, "Depends"))
    assert "python3 (>= 3.11), python3 (<< 3.16)" in depends
    root = tmp_path / "root"
    (root / "var/lib/dpkg").mkdir(parents=True)
    scratch = (f"--root={root}", "--log=/dev/null", "--force-not-root,depends,bad-path")
    sh("dpkg", *scratch, "--install", deb)
    assert sorted(os.listdir(root / "usr")) + sorted(os.listdir(root)) == ["bin", "share", "usr", "var"]
    serve_a_turn((root / "usr/bin/obsigen-runtime",), folder)


def test_the_manual_page_tells_of_every_option():
    assert "--isolated" in sh(
        "man", DIST / "obsigen-runtime.1", env={**os.environ, "LC_ALL": "C", "MANPAGER": "cat"}
    )


def test_the_contents_list_has_the_profiles_and_nothing_of_the_tenant():
    listed = (DIST / "obsigen-runtime.contents.txt").read_text()
    assert "common/fence_profiles/credentials.toml" in listed
    assert not any(name in listed for name in ("obsigen_tenant", "/uvicorn/", "/mcp/"))


def test_a_second_build_gives_the_same_bytes(tmp_path):
    sh(sys.executable, ROOT / "packaging/make_dist.py", "--into", tmp_path / "again")
    for line in (tmp_path / "again/SHA256SUMS").read_text().splitlines():
        digest, name = line.split()
        assert hashlib.sha256((DIST / name).read_bytes()).hexdigest() == digest, name
