"""A project feels no difference in variables and paths, and the user's caches are read but never written."""

import sqlite3
from contextlib import closing

import pytest

from harness.observing import tree
from tests.core.fence.conftest import linux_only
from tests.support.samples import put

pytestmark = linux_only


def test_the_terminal_pager_and_data_folders_are_as_the_user_has_them(shell, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    for name in ("PAGER", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert shell.ok('echo "$TERM|$PAGER|$XDG_DATA_HOME|$XDG_CACHE_HOME"') == "xterm-256color|||\n"


def test_pnpms_store_has_its_path_but_is_the_fences_own(shell, folder, home):
    store = ".local/share/pnpm/store"
    put(home, {f"{store}/v10/mine": "1", ".local/share/uv/python/cpython/bin/python": "1"})
    put(folder, {"pnpm-lock.yaml": ""})
    assert str(home / store) in shell.ok("cat ~/.config/pnpm/rc")
    assert (
        shell.ok(f"mkdir -p ~/{store}/v10 && echo 2 > ~/{store}/v10/theirs && ls ~/{store}/v10") == "theirs\n"
    )
    assert tree(home / store) == {"v10/mine": "1"}
    assert shell.ok("cat ~/.local/share/uv/python/*/bin/python") == "1"
    assert shell.run("echo 2 > ~/.local/share/uv/python/cpython/bin/python").exit_code


def test_a_downloaded_browser_is_read_and_a_profile_beside_it_is_not(shell, home):
    put(home / ".cache/ms-playwright", {"chromium-1/chrome": "1", "mcp-chrome/Cookies": "canary"})
    assert shell.ok('cat "$PLAYWRIGHT_BROWSERS_PATH"/*/*; cat ~/.cache/ms-playwright/*/*') == "11"
    assert shell.run('echo 2 > "$PLAYWRIGHT_BROWSERS_PATH/chromium-1/chrome"').exit_code


@pytest.mark.parametrize(
    ("address", "is_named", "is_shown"),
    [
        ("https://git.example/a", True, True),
        ("https://git.example/a", False, False),
        ("https://me:key@git.example/a", True, False),
    ],
)
def test_pre_commit_gets_the_repositories_that_the_project_names(
    shell, folder, home, address, is_named, is_shown
):
    put(cache := home / ".cache/pre-commit", {"repo1/hook": "1"})
    with closing(sqlite3.connect(cache / "db.db")) as database, database:
        database.execute("CREATE TABLE repos (repo, ref, path)")
        database.execute("INSERT INTO repos VALUES (?, 'v1', ?)", (address, str(cache / "repo1")))
    put(folder, {".pre-commit-config.yaml": f"repos:\n- repo: {address if is_named else 'local'}\n"})
    assert (shell.run("cat ~/.cache/pre-commit/repo1/hook").stdout == "1") is is_shown
