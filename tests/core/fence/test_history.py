"""No revision, stash or index gives the content of a masked path. The rest reads as git shows it."""

import subprocess

import pytest

from harness.device import Device
from harness.planted import made_up
from obsigen.core.base.redaction import MARKER
from tests.core.fence.conftest import linux_only
from tests.support.samples import put

OLD_VALUE = made_up("old")
# Each secret line has the word PRIVATE, and nothing about it looks like a secret.
_HISTORY = f"""
    git init -q -b main . && mkdir hr
    echo 'one' > a.txt; echo 'A=PRIVATE old' > .env; echo 'B={OLD_VALUE}' >> .env
    seq 200 > draft.csv; echo 'PRIVATE first' >> draft.csv; seq 199 > numbers.txt; echo 'A=' > .env.example
    echo 'PRIVATE gone' > old.key; save first
    echo 'PRIVATE second' >> draft.csv; git rm -q old.key; echo two >> a.txt; save second
    git mv draft.csv hr/pay.csv; save moved; git tag v1; git gc -q
    echo 'A=PRIVATE new' > .env; echo three >> a.txt; save third
    echo 'A=PRIVATE dropped' > .env; git stash -q; git stash drop -q
    echo 'A=PRIVATE stashed' > .env; echo stashed >> a.txt; git stash -q
    echo 'PRIVATE unstaged' > hr/new.csv; git add hr; git reset -q
    echo 'PRIVATE staged' >> hr/pay.csv; git add hr/pay.csv
"""
_READING = [
    "git log -p --all",
    "git log -p --follow -- hr/pay.csv",
    "git cat-file -p HEAD:.env",
    "git cat-file -p :hr/pay.csv",
    "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'",
    "git grep PRIVATE v1 HEAD~3",
    "git diff v1",
    "git diff --cached",
    "git blame HEAD -- .env",
    "git stash show -p",
    "git show HEAD:.env",
    "git show HEAD~3:old.key",
]


def outside(folder, line):
    prelude = """git() { command git -c user.name=a -c user.email=a@example.org "$@"; }
        save() { git add -A; git commit -qm $1; }"""
    done = subprocess.run(["bash", "-ec", f"{prelude}\n{line}"], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode(errors="replace")


def output(device, line, **arguments):
    result = device.run(line, **arguments)
    return result["stdout"] + result["stderr"]


@pytest.fixture
def project(folder, cli):
    outside(folder, _HISTORY)
    cli("share", folder, "--hide", "hr/")
    return folder


@pytest.mark.slow
def test_no_command_that_runs_unasked_reads_a_masked_path(project):
    lines = [*_READING, *(f"/usr/bin/{line}" for line in _READING)]
    assert [line for line in _READING if "PRIVATE" not in outside(project, line)] == []
    with Device() as device:
        assert [line for line in lines if "PRIVATE" in output(device, line)] == []
        for line in (
            "git log --format=%H%s --all",
            "git log -p -- a.txt numbers.txt .env.example",
            "git blame a.txt",
        ):
            assert output(device, line) == outside(project, line)
        assert "+stashed" in output(device, "git stash show -p")
        assert "not damaged" in device.run("git show HEAD:.env")["notes"][0]
        outside(project, "echo 'PRIVATE later' > b.env; echo four >> a.txt; save fourth; git gc -q")
        assert "+four" in (later := output(device, "git show")) and "PRIVATE" not in later
    outside(project, "git fsck")


@pytest.mark.slow
@linux_only
def test_the_objects_own_bytes_are_out_of_reach(project):
    blob = outside(project, "git rev-parse HEAD:.env").strip()
    loose = f".git/objects/{blob[:2]}/{blob[2:]}"
    assert (project / loose).exists()
    with Device() as device:
        for line in (f"base64 {loose}", f"touch x; base64 {loose}"):
            assert "No such file" in output(device, line)
        assert device.refusal("read_file", path=f"S/{loose}", base64=True)["code"] == "secret"
        for source in (loose, ".git/objects"):
            assert device.refusal("move_path", source=f"S/{source}", destination="S/y")["code"] == "secret"


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "length"), [("auto", 7), ("10", 10)])
def test_short_ids_are_as_long_as_outside(project, cli, setting, length):
    """With twice as many objects, git would take eight digits."""
    blobs = r"seq 10000 19999 | sed 's/.*/blob\ndata 5\n&/' | git fast-import --quiet"
    outside(project, f"{blobs}; git config core.abbrev {setting}")
    cli("share", project, "--ask", "outside")
    with Device() as device:
        short = output(device, "touch x; git log -1 --format=%h")
    assert (short, len(short.strip())) == (outside(project, "git log -1 --format=%h"), length)


@pytest.mark.slow
def test_an_archive_names_the_files_that_it_has_only_a_stand_in_for(project, cli):
    cli("share", project, "--ask", "outside")
    with Device() as device:
        assert output(device, "git archive -o all.tar HEAD").endswith("masked file: .env, hr/pay.csv\n")
        assert output(device, "git archive --prefix p/ -o some.tar HEAD a.txt") == ""
    assert outside(project, "tar -xOf all.tar hr/pay.csv").startswith("[kept from the agent")


@pytest.mark.slow
def test_an_approved_line_commits_the_real_history_and_prints_the_view(project, cli):
    cli("share", project, "--ask", "outside")
    outside(project, "git reset -q --hard; git config alias.changes 'log -p'")
    with Device() as device:
        commit = "echo five >> a.txt && git -c user.name=a -c user.email=a@example.org commit -qm fifth a.txt"
        for line in (
            f"{commit} && git log -p",
            "git archive v1 | tar -xO",
            "git changes",
            "git format-patch --stdout --root",
        ):
            shown = output(device, line)
            assert "PRIVATE" not in shown and "two" in shown, line
        assert "+five" in output(device, "git show")
    assert "PRIVATE new" in outside(project, "git fsck && git show HEAD:.env")


@pytest.mark.slow
def test_old_values_are_known_and_a_revealed_file_has_its_history(project, cli):
    put(project, {"note": f"it was {OLD_VALUE}\n"})
    with Device() as device:
        assert MARKER.sub("§", output(device, "git status -s a.txt; cat note")) == "it was §\n"
        cli("share", project, "--reveal", ".env")
        device.call("end_turn")
        assert output(device, "git show HEAD:.env") == "A=PRIVATE new\n"
        assert "PRIVATE" not in output(device, "git cat-file -p HEAD:hr/pay.csv")


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--isolated",), ("--read-only",)])
def test_inner_repositories_submodules_and_worktrees(folder, cli, options):
    outside(
        folder,
        """git init -q --object-format=sha256 lib; cd lib; echo PRIVATE > .env; echo open > a; save one
        cd ..; git init -q --object-format=sha256 app; cd app
        git -c protocol.file.allow=always submodule -q add ../lib
        echo PRIVATE > notes; echo open > a; save one; git worktree add -q ../tree
        git rm -q notes; save two""",
    )
    cli("share", folder, "--hide", "/tree/notes", *options)
    with Device() as device:
        for place in ("lib", "app/lib", "tree"):
            shown = output(device, f"git -C {place} log -p")
            assert "+open" in shown and "PRIVATE" not in shown, place


@pytest.mark.slow
def test_a_history_that_cannot_be_searched_is_not_shown(project):
    (project / ".git/index").write_text("damaged")
    with Device() as device:
        result = device.run("git log -p")
        assert result["stdout"] == "" and "could not yet be searched" in result["notes"][0]
        assert output(device, "cat a.txt") == "one\ntwo\nthree\n"


@pytest.mark.slow
def test_a_twin_stays_readable_only_if_the_file_is_really_there(folder, cli):
    outside(
        folder,
        """git init -q; echo A=open | tee .env copy.txt; ln -s copy.txt link; echo PRIVATE > a.key; save one
        git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:a.key),forged; echo x > forged""",
    )
    cli("share", folder)
    with Device() as device:
        assert output(device, "git show HEAD:copy.txt HEAD:link") == "A=open\ncopy.txt"
        assert "PRIVATE" not in output(device, "git cat-file -p :forged; git diff --cached")


@pytest.mark.slow
@pytest.mark.parametrize("packing", ["true", "git gc -q"])
def test_renames_that_also_edit_and_a_merges_own_change(folder, cli, packing):
    outside(
        folder,
        f"""git init -q -b main; (seq 40; echo PRIVATE a) > first; echo open > gone; save one; {packing}
        git rm -q first; (seq 40; echo PRIVATE b) > second; save two
        git rm -q second gone; (seq 40; echo PRIVATE c) > .env; save three
        git checkout -qb side; echo s > s; save side; git checkout -q main; echo m > m; save main
        git merge -q --no-commit side; echo PRIVATE d > a.key; save merge""",
    )
    cli("share", folder)
    with Device() as device:
        shown = output(device, "git log -p -m")
        assert "+open" in shown and "PRIVATE" not in shown


def test_a_file_that_holds_only_what_its_name_says(folder, cli):
    old, new, other = map(made_up, range(3))
    outside(
        folder,
        f"""git init -q; mkdir secrets; echo {old} > db_password.txt; echo Dear reader > reset_password.txt
        echo {other} > REVISION; save one; echo {new} > db_password.txt; echo {new[::-1]} > secrets/mail""",
    )
    cli("share", folder)
    with Device() as device:
        for name in ("db_password.txt", "secrets/mail"):
            assert device.refusal("read_file", path=f"{folder}/{name}")["code"] == "secret"
        assert device.call("read_file", path=f"{folder}/reset_password.txt")["text"] == "Dear reader\n"
        shown = output(device, "git log -p; cat db_password.txt secrets/*")
        assert other in shown and not any(value in shown for value in (old, new, new[::-1]))


def test_a_bare_repository(folder, cli):
    outside(
        folder,
        """git init -q app; cd app; echo PRIVATE > .env; echo open > a; save one
        cd ..; git clone -q --bare app 'the site'; rm -rf app""",
    )
    cli("share", folder, "--ask", "outside")
    with Device() as device:
        for line in ("git --git-dir='the site' log -p", 'cd "the site" && GIT_DIR=. git show'):
            shown = output(device, line)
            assert "+open" in shown and "PRIVATE" not in shown, shown
