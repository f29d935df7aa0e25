"""The commands that the tenant's pages give to someone who will paste them into PowerShell."""

import html
import json
import re
import subprocess

import pytest
from obsigen_tenant.chat.tables import ChatTurn
from obsigen_tenant.chat.web.changes import last_answer

from harness.tenant import RunningTenant, found


def test_a_visitor_from_windows_gets_powershell_in_which_the_releases_text_stays_text(tmp_path):
    files = {
        "linux-x86_64": {"name": "obsigen-runtime.pyz", "size": 2, "sha256": "0"},
        "win32-AMD64": {"name": "obsigen-runtime-windows-x86_64.pyz", "size": 2, "sha256": "a'b’<i>$c"},
    }
    with RunningTenant(tmp_path / "tenant") as tenant:
        downloads = tenant.data / "downloads"
        downloads.mkdir()
        (downloads / "obsigen-release.json").write_text(json.dumps({"release": "7.1", "files": files}))
        for program in files.values():
            (downloads / program["name"]).touch()
        curl = ["curl", "--silent", "--noproxy", "*", f"{tenant.url}/download", "--user-agent"]
        page, elsewhere = (
            subprocess.check_output([*curl, name], text=True) for name in ("Windows NT", "X11")
        )
        address = tenant.url
    assert [found(r"open>\s*<summary>(\w+)", each) for each in (page, elsewhere)] == ["Windows", "Linux"]
    assert "<i>" not in page
    install, start = map(html.unescape, re.findall(r"(?s)<pre[^>]*Windows[^>]*>(.*?)</pre>", page))
    assert f"'{address}/download/obsigen-runtime-windows-x86_64.pyz'" in install
    assert "-ne 'a''b’’<i>$c')" in install
    assert start.startswith("function obsigen-runtime {")
    assert f"login '{address}'" in start


@pytest.mark.parametrize(
    ("path", "quoted"),
    [
        ("S/a.txt", "S/a.txt"),
        ("S/R&D $x.txt", "'S/R&D $x.txt'"),
        ("S/Ann’s; b's.txt", '"S/Ann’s; b\'s.txt"'),
        ("S/Ann’s $(b).txt", "PATH"),
    ],
)
def test_a_path_in_the_chats_advice_is_text_to_bash_and_powershell_alike(path, quoted):
    undo = {"action": "undo", "conflicts": [path], "path": path}
    turn = ChatTurn(id="t", state="ended", undo=undo, ending={})
    assert last_answer(turn).command.endswith(f" --path {quoted}")
