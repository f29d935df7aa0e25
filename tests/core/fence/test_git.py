"""With masked and held files in the tree, git does what it does outside, or does not begin and says why."""

import os
import shutil
import subprocess

import pytest

from harness.editor import Editor
from harness.observing import tree, wait_until
from tests.core.fence.conftest import finished, linux_only, plant

pytestmark = linux_only
SECRET, HELD = ".env.development", ".vscode/settings.json"
HISTORY = f"""
git init -q -b main && mkdir .vscode src && echo canary > {SECRET} && echo '{{}}' > {HELD}
echo 1 > a && echo 1 > src/b && git add -A && git commit -qm first
branch() {{ git switch -qc $1 && echo $1 >> $2 && git add -A && git commit -qm $1 && git switch -q main; }}
branch plain src/b; branch secret {SECRET}; branch held {HELD}; branch adds .envrc
echo 2 > a && git commit -qam second && git format-patch -q -1 held -o .git/patches
git config alias.sw switch && git remote add origin . && git config branch.plain.remote origin
"""
STATE = (
    "git status --short --branch; git ls-files -sv; git for-each-ref; git stash list; git config --local -l"
)
SAME_COMMITS = {
    **dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z"),
    **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), "Staff"),
    **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), "staff@example.com"),
    "GIT_EDITOR": "true",
}


def bash(line, cwd):
    environment = os.environ | SAME_COMMITS | {"GIT_CONFIG_GLOBAL": os.devnull}
    return subprocess.run(["bash", "-c", line], cwd=cwd, env=environment, capture_output=True, text=True)


def state(folder):
    files = {name: text for name, text in tree(folder).items() if ".git" not in name.split("/")}
    return files, bash(STATE, folder).stdout


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    directory = tmp_path_factory.mktemp("history")
    assert bash(f"set -e; {HISTORY}", directory).returncode == 0
    return directory


@pytest.fixture
def project(history, folder, monkeypatch):
    for name, value in SAME_COMMITS.items():
        monkeypatch.setenv(name, value)
    shutil.copytree(history, folder, dirs_exist_ok=True)
    return folder


def assert_as_outside(shell, line, **options):
    twin = shutil.copytree(shell.folder, shell.folder.with_name("twin"), symlinks=True)
    outcome, outside = shell.run(line, **options), bash(line, twin)
    assert (outcome.exit_code, outcome.stdout) == (outside.returncode, outside.stdout), outcome
    assert state(shell.folder) == state(twin)
    assert not [note for note in outcome.notes if note.startswith("Fence")]
    assert not list(shell.folder.glob(".git/obsigen*"))
    shutil.rmtree(twin)
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "echo 3 > a; git stash; git status -s; git stash pop -q; git commit -qam 3; git reset --hard HEAD~",
        "git switch plain && git rebase main && git sw - && git merge plain && git revert HEAD",
        "echo 3 > a; git checkout -- . && git restore -s plain . && git add -A && git cherry-pick --quit",
        "git status -s; git read-tree HEAD; git status -s; echo 3 > a; git stash -q",
        "git mv src lib && git rm -q --cached .env.development && git rm a && git branch -D held",
        "git fetch . plain:x && git pull --no-rebase . x && git bisect start HEAD HEAD~2 && git bisect reset",
    ],
)
def test_commands_that_leave_them_alone_do_as_outside(shell, project, line):
    assert "config" not in assert_as_outside(shell, line).stderr


@pytest.mark.slow
def test_reading_commands_do_as_outside_with_no_leave_to_write(shell, project):
    plant(project, ".env", "a")
    line = (
        "git status; git diff; git -C src diff secret --stat; git ls-files -mo; git describe --always --dirty"
    )
    assert_as_outside(shell, line, plan=True)
    plant(project, SECRET, text="another canary\n")
    assert_as_outside(shell, "git status -s; git diff --name-only", plan=True)
    outcome = shell.run("git diff", plan=True)
    assert SECRET not in outcome.stdout and f"not shown: {SECRET}" in outcome.stderr


REFUSED = {
    SECRET: [
        "git switch secret",
        "git merge secret",
        "git -C src checkout secret -- ..",
        "git rebase secret",
        "git rm -r .",
    ],
    HELD: [
        "git sw held",
        "git reset --hard held",
        "git cherry-pick held",
        "git pull --rebase . held",
        "git am < .git/patches/0001-held.patch",
        "git mv .vscode moved",
    ],
    ".envrc": ["git checkout -b mine adds"],
    ".git/config": ["git branch -D plain", "git switch -c mine -t main"],
}


@pytest.mark.slow
@pytest.mark.parametrize("path", REFUSED)
def test_a_command_that_would_stop_halfway_does_not_begin(shell, project, path):
    before = state(project)
    for line in REFUSED[path]:
        outcome = shell.run(line)
        assert outcome.exit_code and f"not begun, because it would change {path}," in outcome.stderr, line
        assert (f"--reveal '/{SECRET}'" if path == SECRET else "consent") in outcome.stderr
        assert outcome.wants_consent == (None if path == SECRET else str(project / path)), line
    assert state(project) == before
    assert_as_outside(shell, REFUSED[path][0], reveal=(SECRET,), unlock_autorun=True)


@pytest.mark.slow
def test_the_users_own_change_to_a_masked_file_is_neither_lost_nor_passed_over(shell, project):
    plant(project, SECRET, ".env", "a", text="changed\n")
    before = state(project)
    for line in ("git stash", "git reset --hard", "git commit -am all", "git add .", "git restore ."):
        assert f"{SECRET}, which is masked" in shell.run(line).stderr, line
    for line in ("git clean -fdq", "git add -f .env", "git stash -u -- .env a"):
        assert ".env, which is masked" in shell.run(line).stderr, line
    assert state(project) == before
    assert_as_outside(shell, "git commit -qm one a && git switch -qc mine && git merge -q plain")


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "git worktree add -q copy -b new",
        "git -C src worktree add -q --detach ../copy plain",
        "git clone -q . copy",
        "cd /tmp && git clone -q --depth 1 file://$OLDPWD/.git $OLDPWD/copy",
        "git checkout-index -a --prefix=copy/",
    ],
)
def test_no_checkout_makes_a_readable_copy_of_a_hidden_file(shell, project, line):
    refused = shell.run(line, hide=("src/b",))
    assert refused.exit_code and "would make a readable copy of src/b, which is masked" in refused.stderr
    assert "--no-hide src/b" in refused.stderr and not (project / "copy").exists()
    plant(project, "untracked")
    shell.ok(line, hide=("/untracked",))
    assert (project / "copy/src/b").read_text().startswith("1\n")


def test_a_protected_file_is_never_put_to_the_user(shell, project):
    assert "--no-protect src/" in shell.run("git switch plain", protect=("src/",)).stderr


def test_a_worktree_is_not_made_where_the_user_would_not_find_it(shell, project):
    assert "outside the shared folders" in shell.run("git worktree add -b w ../w").stderr
    assert not (project / ".git/worktrees").exists()


def test_a_file_that_is_not_masked_is_added_whatever_its_name(shell, project):
    plant(project, "tests/a.key", "b.key")
    outcome = shell.run("git add -A && git diff --cached --name-only", reveal=("tests/",))
    assert (outcome.stdout, outcome.stderr) == (
        "tests/a.key\n",
        "git: left out, because they are masked: b.key\n",
    )


def test_the_users_ignore_rules_and_aliases_apply(shell, project, home):
    plant(home, ".config/git/ignore", text="*.swp\n")
    plant(home, ".gitconfig", text="[alias]\nst = status --short\n")
    plant(project, "a.swp", "new")
    assert shell.ok("git st && git add -A && git st") == "?? new\nA  new\n"


def slow_hook(project, name):
    plant(
        project, f".git/hooks/{name}", text="#!/bin/sh\ntouch waits; until rm go 2>&-; do sleep 0.05; done\n"
    )
    (project / ".git/hooks" / name).chmod(0o755)


def marks(project):
    return [row for row in bash("git ls-files -v", project).stdout.splitlines() if row[0] != "H"]


@pytest.mark.parametrize(
    ("hook", "line", "ending"),
    [
        ("pre-commit", "echo 3 > a; git commit -qam 3", "stop"),
        ("pre-commit", "echo 3 > a; git commit -qam 3", "kill"),
        ("post-commit", "echo 3 > a; git commit -qam 3", "stop"),
        ("post-checkout", "git switch -q plain", "kill"),
    ],
)
def test_a_stopped_git_leaves_no_lock_and_no_mark(shell, project, hook, line, ending):
    slow_hook(project, hook)
    job = shell.start(line)
    wait_until((project / "waits").exists)
    wait_until(lambda: not bash("git diff --cached", project).stdout)  # the index follows HEAD
    assert marks(project) == []
    getattr(job, ending)()
    finished(job)
    assert (marks(project), bash("git diff --cached", project).stdout) == ([], "")
    if ending == "kill":
        shell.ok("git add a")
    assert [*project.glob(".git/**/*.lock"), *project.glob(".git/obsigen*")] == []
    plant(project, SECRET, text="mine\n")
    assert "+mine" in bash("git -c core.hooksPath=none commit -qam mine && git show", project).stdout


def test_what_the_user_stages_during_a_command_stays_staged(shell, project):
    slow_hook(project, "pre-commit")
    job = shell.start("echo 3 > a; git commit -qam 3")
    wait_until((project / "waits").exists)
    assert bash("echo mine > mine && git add mine && git rm -q src/b && touch go", project).returncode == 0
    assert finished(job).exit_code == 0
    assert bash("git status -s -uno", project).stdout == "A  mine\nD  src/b\n"


def test_a_hook_that_works_in_another_repository_leaves_our_index_alone(shell, project):
    hook = '#!/bin/sh\ncd "$TMPDIR" && git init -q o && cd o && touch x && git add x\n'
    plant(project, ".git/hooks/post-checkout", text=hook)
    (project / ".git/hooks/post-checkout").chmod(0o755)
    assert shell.ok("cd src && git switch -q plain && git status -s") == ""


def test_the_marks_that_an_earlier_release_left_are_taken_off(shell, project):
    bash(f"git update-index --skip-worktree {SECRET}; printf '{SECRET}\\0' > .git/obsigen-skipped", project)
    assert marks(project) == [f"S {SECRET}"]
    shell.ok("git add a")
    assert (marks(project), list(project.glob(".git/obsigen*"))) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prepare", "line"),
    [
        (
            "git lfs install --local && git lfs track '*.bin' '*.key' && echo 1 | tee a.bin b.key",
            "echo 2 > a.bin; git stash -q; git stash pop -q; git commit -qam lfs; git reset -q --hard HEAD~",
        ),
        (
            f"git crypt init && echo '{SECRET} filter=git-crypt' > .gitattributes && touch {SECRET}",
            "echo 3 > a; git stash -q; git stash pop -q; git commit -qam locked",
        ),
        (
            "git -c protocol.file.allow=always submodule add -q ./ module",
            "git status -s; echo 3 > a; git commit -qam module; echo 3 > module/a; git -C module stash -q",
        ),
        (
            "git sparse-checkout set .vscode && git update-index --split-index --index-version 4",
            "echo 3 > a; git stash -q; git merge -q plain; git reset -q --hard HEAD~; git status -s",
        ),
    ],
    ids=["lfs", "git-crypt", "submodule", "sparse"],
)
def test_common_extensions(shell, project, prepare, line):
    made = bash(f"{prepare} && git add -A && git commit -q --allow-empty -m extension", project)
    assert made.returncode == 0, made
    if (project / "a.bin").exists():
        plant(project, "a.bin", text="3\n")
    assert_as_outside(shell, "git status -s; git diff", plan=True)
    assert_as_outside(shell, line)
    if "crypt" in prepare:
        assert f"{SECRET}, which is masked" in shell.run("git crypt lock", unlock_autorun=True).stderr


@pytest.mark.slow
def test_a_held_file_is_switched_whole_after_a_question_or_not_at_all(device, project):
    before = state(project)
    assert "consent" in device.run("git switch held")["stderr"]  # nobody can be asked
    with Editor() as editor:
        started = device.start("run_command", folder="S", command="git switch held")
        editor.answer("skip")
        assert "consent" in device.finish(started)["stderr"]
        assert state(project) == before
        started = device.start("run_command", folder="S", command="git switch held")
        assert HELD in str(editor.answer("run"))
        assert device.finish(started)["exit_code"] == 0
    assert (project / HELD).read_text() == "{}\nheld\n"
    assert bash("git status -sb", project).stdout == "## held\n"


@pytest.mark.slow
def test_a_turn_removes_the_clone_and_the_worktree_that_it_made(device, project):
    before = state(project)
    lines = [
        "git clone -q . sub",
        "git worktree add -q --detach w",
        "cd sub && git pull -q && git switch -q secret && git branch -qD main",
        "git -C w switch -q --detach held",
        "rm -rf sub",
        "git worktree remove w",
    ]
    for line in lines:
        assert (result := device.run(line))["exit_code"] == 0, (line, result)
        assert ("S/sub/.git/hooks" in str(result["notes"])) == ("clone" in line)
    assert state(project) == before and not (project / ".git/worktrees").exists()


@pytest.mark.slow
def test_what_a_turn_adds_to_the_users_own_project_stays_held(device, project):
    with Editor() as editor:
        started = device.start(
            "run_command", folder="S", command="mkdir .claude; echo 1 > .claude/settings.json"
        )
        editor.answer("run")
        device.finish(started)
    assert device.run("f=.claude/settings; echo 2 > $f.json")["exit_code"] == 1
    device.run("mv src lib; mkdir new")
    assert [device.run(f"f={name}/.env; touch ${{f}}rc")["exit_code"] for name in ("lib", "new")] == [1, 0]


@pytest.mark.slow
def test_a_remote_that_is_a_folder_needs_no_network(device, project):
    for line in ("git fetch . plain:x", "git fetch", "git push -q origin main:y", "git fetch --help || :"):
        assert device.run(line)["exit_code"] == 0
    bash("git remote set-url origin git@example.invalid:a", project)
    assert "outside_fence" in device.refusal("run_command", folder="S", command="git push")["message"]


@pytest.mark.slow
@pytest.mark.parametrize("ignored", [True, False])
def test_an_untracked_masked_file_is_never_added_whether_or_not_git_ignores_it(shell, project, ignored):
    plant(project, ".env", text="canary")
    bash(f"git rm -qf {SECRET}; echo {'.env' if ignored else 'x'} > .gitignore; echo 3 > a", project)
    for line in ("git status --short", "git diff"):
        assert_as_outside(shell, line)
    shell.ok("git add -A && git commit -qm all")
    assert bash("git ls-files .env a .gitignore", project).stdout.split() == [".gitignore", "a"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["git rm -q inner", "git submodule deinit -q inner", "git remote rename origin up"]
)
def test_what_would_stop_halfway_is_asked_about_once_and_done_whole(device, project, history, line):
    adding = f"git -c protocol.file.allow=always submodule add -q {history} inner && git commit -qm inner"
    unmasked = f"git -C inner rm -q {SECRET} && git -C inner commit -qm less && git commit -qam less"
    assert not bash(f"{adding} && {unmasked}", project).returncode
    twin = shutil.copytree(project, project.with_name("twin"), symlinks=True)
    assert not bash(line, twin).returncode
    with Editor() as editor:
        started = device.start("run_command", folder="S", command=line)
        editor.answer("run")
        result = device.finish(started)
        assert result["exit_code"] == 0 and len(editor.questions) == 1, result
    assert state(project) == state(twin)


@pytest.mark.slow
def test_an_earlier_worktree_is_merged_and_removed_with_one_question(device, project):
    assert not bash(
        f"git rm -q {SECRET} && git commit -qm less && git worktree add -q w -b w", project
    ).returncode
    with Editor() as editor:
        line = "git merge -q --ff-only w && git worktree remove w; git branch -qd w"
        started = device.start("run_command", folder="S", command=line)
        editor.answer("run")
        assert device.finish(started)["exit_code"] == 0 and len(editor.questions) == 1
    assert not (project / "w").exists()
