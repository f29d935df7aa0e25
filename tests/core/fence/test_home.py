"""The private home of a share's commands."""

import os
import shutil
import tomllib

import pytest

from obsigen.core.access.share import Share
from tests.core.fence.conftest import linux_only, plant, put_first_on_path, python


def test_tools_keep_their_state_in_a_home_that_is_not_the_users(shell, home):
    outcome = shell.run("mkdir ~/.m2 && cd && echo a > .m2/a && echo b > .tool-state")
    assert (outcome.exit_code, outcome.notes) == (0, ())
    shell.turn = shell.fence.open_turn()
    assert shell.ok("cat ~/.m2/a ~/.tool-state") == "a\nb\n"
    assert sorted(os.listdir(home)) == [".obsigen", "S"]


def test_each_share_and_network_has_its_own(shell, home):
    (home / "other").mkdir()
    shell.ok("touch ~/.mine")
    assert shell.run("test -e ~/.mine", share=Share(name="other", path=f"{home}/other")).exit_code == 1
    assert shell.run("test -e ~/.mine", network="on").exit_code == 1


@pytest.mark.parametrize("see", [(), ("~",)])
def test_a_named_home_follows_its_name(shell, home, see):
    (home / "other").mkdir()
    shell.ok("echo signed-in > ~/.token", home="../an agent", see=see)
    other = Share(name="other", path=f"{home}/other")
    assert shell.ok("cat ~/.token", home="../an agent", share=other) == "signed-in\n"
    assert shell.run("cat ~/.token").exit_code == shell.run("cat ~/.token", home="another").exit_code == 1
    assert len(os.listdir(home / ".obsigen/state/homes")) == 2


@pytest.mark.parametrize(
    ("line", "saved"),
    [
        ("echo x > ~/report.txt", "~/report.txt"),
        ("mkdir -p ~/Documents/May && echo x > ~/Documents/May/a.csv", "~/Documents/May/a.csv"),
        (python("import pathlib; (pathlib.Path.home() / 'out.txt').write_text('x')"), "~/out.txt"),
        ('echo x >> "$HOME/.bashrc"', "~/.bashrc"),
    ],
)
def test_a_file_saved_there_is_pointed_out_and_can_be_fetched(shell, home, line, saved):
    (note,) = shell.run(line).notes
    assert saved in note and "shared folder" in note
    assert sorted(os.listdir(home)) == [".obsigen", "S"]
    assert shell.run(f"cp {saved} kept").notes == ()
    assert (home / "S/kept").read_text().strip() == "x"


def test_a_link_in_the_home_names_no_file_of_the_users(shell, home):
    plant(home, "private/diary")
    links = f"ln -s {home}/private ~/a; ln -s {home}/private ~/.b"
    assert shell.run(f"{links}; ls ~/.b/diary 2>/dev/null; true").notes == ()


@linux_only
def test_the_way_to_a_share_cannot_be_written_or_bent(shell, home):
    plant(home, "code/app/a", "private/app/diary")
    shell.ok(f"ln -s {home}/private ~/code")
    deep = Share(name="app", path=f"{home}/code/app")
    assert shell.ok("ls ~/code/app", others=[deep]) == "a\n"
    shell.forbids("touch ~/code/lost || mv ~/code ~/moved", others=[deep])


@linux_only
def test_the_accounts_home_leads_there_too(shell):
    shell.ok(python("import os, pwd; os.mkdir(pwd.getpwuid(os.getuid()).pw_dir + '/.m2')"))
    shell.ok("test -d ~/.m2")


@linux_only
@pytest.mark.parametrize("see", ["~", "~/.config/tool"])
def test_settings_can_be_written_beside_those_that_are_shown(shell, home, see):
    plant(home, ".config/tool/a", ".config/libreoffice/a")
    line = 'cd "$XDG_CONFIG_HOME" && mkdir libreoffice && cat tool/a && ! touch tool/b'
    assert shell.ok(line, see=(see,)) == "canary\n"


@pytest.mark.slow
@linux_only
def test_libreoffice_starts(shell, folder, home, monkeypatch):
    assert shutil.which("soffice"), "Install libreoffice-calc-nogui."
    plant(home, ".local/bin/tool")
    put_first_on_path(monkeypatch, home / ".local/bin")
    plant(folder, "t.csv", text="a,b\n1,2\n")
    outcome = shell.run("soffice --headless --convert-to xlsx t.csv")
    assert (outcome.exit_code, outcome.notes) == (0, ())
    assert (folder / "t.xlsx").read_bytes().startswith(b"PK")


MIRROR = "mirror.example.com"
MIRROR_FILES = {
    ".config/pip/pip.conf": f"\ufeff[global]\r\nindex_url = https://staff:can@ary@{MIRROR}/simple\r\n"
    f"extra-index-url =\r\n  https://{MIRROR}/a?token=canary\r\n  https://canary@{MIRROR}/b\r\n"
    "proxy = canary\r\n",
    ".npmrc": f"registry = https://{MIRROR}/npm/\n@team:registry=https://a:canary@{MIRROR}/@team/\n"
    f"//{MIRROR}/:_authToken=canary\ncafile=~/.ssh/id\nignore-scripts=true\notp=123456\n_auth=canary\n",
    ".config/uv/uv.toml": f'[[index]]\nurl = "https://a:canary@{MIRROR}/uv"\ndefault = true\n',
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "m"\n'
    f'[source.m]\nregistry = "sparse+https://{MIRROR}/"\n'
    '[registry]\ntoken = "canary"\n',
    ".m2/settings.xml": '<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><servers><server><password>'
    f"canary</password></server></servers><mirrors><mirror><id>m</id><url>https://{MIRROR}/m2</url>"
    "<mirrorOf>*</mirrorOf></mirror></mirrors></settings>",
    ".yarnrc.yml": f'npmRegistryServer: "https://{MIRROR}/yarn"\nnpmAuthToken: canary\n',
    ".gitconfig": f'[url "https://a:canary@{MIRROR}/git/"]\ninsteadOf = https://example.com/\n',
    ".ssh/id": "canary",
}


@pytest.mark.slow
@linux_only
def test_mirror_addresses_apply_without_their_tokens(shell, home, folder, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith(("pip_", "npm_", "uv_", "cargo_"))]:
        monkeypatch.delenv(name)
    for name, text in MIRROR_FILES.items():
        plant(home, name, text=text)
    monkeypatch.setenv("GOPROXY", f"https://a:canary@{MIRROR}/go,direct")
    told = shell.ok(
        "/usr/bin/python3 -m pip config list; npm config get registry @team:registry; echo $GOPROXY;"
        "git ls-remote --get-url https://example.com/a; cat ~/.m2/settings.xml ~/.yarnrc.yml",
    )
    for end in ("simple", f"a https://{MIRROR}/b", "npm/", "@team/", "go,direct", "git/a", "m2<", 'yarn"'):
        assert f"https://{MIRROR}/{end}" in told
    uv, cargo = (
        shell.ok(f"cat {path}") for path in ("$XDG_CONFIG_DIRS/uv/uv.toml", "$CARGO_HOME/config.toml")
    )
    assert tomllib.loads(uv) == {"index": [{"url": f"https://{MIRROR}/uv", "default": True}]}
    assert tomllib.loads(cargo) == {
        "source": {"crates-io": {"replace-with": "m"}, "m": {"registry": f"sparse+https://{MIRROR}/"}}
    }
    assert "canary" not in shell.run("env; grep -Rhs . ~ /.obsigen/settings /.obsigen/cache").stdout
    assert MIRROR in shell.ok("env -u GIT_CONFIG_GLOBAL git ls-remote --get-url https://example.com/a")
    assert shell.ok("npm config get ignore-scripts; npm config get otp") == "true\nnull\n"
    plant(folder, ".npmrc", "package.json", text="registry=https://project.example.com/\n")
    assert shell.ok("npm config get registry") == "https://project.example.com/\n"


@pytest.mark.parametrize("text", ["[", "\0\udcff<a", "[global]\nindex-url\n", "index-url = 1979-05-27"])
def test_a_broken_settings_file_stops_no_command(shell, home, text):
    for name in MIRROR_FILES:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(os.fsencode(text))
    shell.ok("true")
