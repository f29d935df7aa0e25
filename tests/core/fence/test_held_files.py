"""Whatever program goes to change a held file, the user is asked once, and told what changes."""

import json

import pytest

from harness.device import run_cli
from harness.editor import Editor
from harness.observing import tree
from obsigen.core.access.git_settings import changes_to_ask_about
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share
from tests.core.fence.conftest import linux_only
from tests.support.repositories import commit_all, shell
from tests.support.samples import put

pytestmark = linux_only
SETTINGS = b'[core]\n\tbare = false\n[remote "origin"]\n\turl = https://git.example/a\n'
SETS_HOOKS = (
    "import subprocess; subprocess.run('/usr/bin/git config core.hooksPath .husky/_', shell=True, check=True)"
)


@pytest.fixture
def project(folder, home):
    put(home, {".gitconfig": "[user]\nname = Staff\nemail = staff@example.com\n"})
    put(folder, {".husky/pre-commit": "1\n", ".envrc": "1\n", "set_up.py": SETS_HOOKS})
    commit_all(folder)
    run_cli("share", folder, "--ask", "outside")
    return folder


@pytest.fixture
def answered(device, project):
    """Runs a line, gives these answers, and gives the questions and the result."""
    with Editor() as editor:

        def run(line, *answers, **arguments):
            before, started = (
                len(editor.questions),
                device.start("run_command", folder="S", command=line, **arguments),
            )
            shown = [json.dumps(editor.answer(answer)) for answer in answers]
            result = device.finish(started)
            assert len(editor.questions) - before == len(answers)
            return *shown, result

        yield run


@pytest.mark.parametrize(
    ("added", "asks"),
    [
        ('[branch "a"]\nremote = origin\nmerge = refs/heads/a', False),
        ('[remote "b"]\nurl = git@git.example:b.git\nfetch = +refs/*:refs/b/*', False),
        ('[remote "b"]\nurl = /srv/b.git', False),
        ("[user]\nname = Staff", False),
        ("[core]\nhooksPath = x", True),
        ("[include]\npath = x", True),
        ("[made]\nup = x", True),
        ('[remote "b"]\nurl = ext::sh', True),
        ('[remote "b"]\nurl = ssh://-oProxyCommand=x/', True),
        ('[remote "b"]\nurl = /data/S/forged', True),
        ('[branch "a"]\nremote = forged', True),
        ('[remote "origin"]\nuploadpack = x', True),
        ("[user]\nname = a\\\n[core]pager = x", True),
        ("[broken", True),
    ],
)
def test_only_settings_that_can_run_nothing_need_no_question(added, asks):
    file = SharedPath(Share(name="S", path="/data/S"), (".git", "config"))
    assert bool(changes_to_ask_about(file, SETTINGS, SETTINGS + f"{added}\n".encode(), ["/data/S"])) is asks


@pytest.mark.slow
def test_a_program_that_changes_gits_settings_waits_for_the_answer(answered, device, project):
    before = (project / ".git/config").read_text()
    question, result = answered("python3 set_up.py", "skip")
    assert "Add: core.hookspath = .husky/_" in question and result["exit_code"]
    assert "consent" in result["notes"][0] and (project / ".git/config").read_text() == before
    assert not answered("python3 set_up.py", "run")[-1]["exit_code"]
    assert "hooksPath" in (project / ".git/config").read_text()
    device.undo()
    assert (project / ".git/config").read_text() == before


@pytest.mark.slow
def test_branches_and_remotes_change_unasked_and_the_hold_stays(answered, project):
    line = "git branch -m trunk && git remote add up https://git.example/a && git switch -qc b --track trunk"
    assert not answered(line)[0]["exit_code"]
    assert all(word in (project / ".git/config").read_text() for word in ("git.example", "refs/heads/trunk"))
    assert answered('git remote remove up; name=config; echo x >> ".git/$name"', "skip")[-1]["exit_code"]
    assert not shell(project, "git remote")


@pytest.mark.slow
def test_a_yes_covers_one_kind_of_file_for_one_command(answered, project):
    line = 'd=.husky e=.env; echo 2 > "$d/pre-commit"; mkdir "$d/_"; echo 2 > "$d/_/h"; echo 2 > "${e}rc"'
    hook, variables, _ = answered(line, "run", "skip")
    assert ".husky/pre-commit" in hook and ".envrc" in variables
    assert [tree(project)[name] for name in (".husky/pre-commit", ".husky/_/h", ".envrc")] == [
        "2\n",
        "2\n",
        "1\n",
    ]
    assert answered('d=.husky; echo 3 > "$d/pre-commit"', "skip")[-1]["exit_code"]


@pytest.mark.slow
def test_a_protected_file_is_never_asked_about(answered, project):
    run_cli("share", project, "--protect", ".husky/pre-commit")
    assert answered('d=.husky; echo 2 > "$d/new"; echo 2 > "$d/pre-commit"', "run")[-1]["exit_code"]
    assert tree(project / ".husky") == {"new": "2\n", "pre-commit": "1\n"}


@pytest.mark.slow
def test_one_yes_covers_the_projects_history_but_nothing_that_the_turn_commits(answered, project):
    shell(project, "for n in 2 3 4 5 6; do echo $n > .husky/pre-commit; git commit -qam $n; done")
    assert "history" in answered("git bisect start HEAD HEAD~5", "run")[0]
    for line in ("git bisect good", "git bisect bad", "git bisect reset", "git submodule update"):
        assert not answered(line)[0]["exit_code"]
    forged = "git update-index --cacheinfo 100644,$(echo 7 | git hash-object -w --stdin),.husky/pre-commit"
    answered(f"{forged} && git branch forged $(git commit-tree -m 7 $(git write-tree)) && git read-tree HEAD")
    assert answered("git switch forged", "skip")[-1]["exit_code"]
    assert (project / ".husky/pre-commit").read_text() == "6\n"


@pytest.mark.slow
def test_an_install_that_sets_up_husky_asks_once_for_both(answered, project):
    put(project, {"package.json": '{"scripts": {"prepare": "python3 set_up.py # husky"}}'})
    run_cli("share", project, "--ask", "risky", "--host", "mirror.example")
    question, result = answered("npm install --offline --no-audit", "run_all", purpose='Set up "it"\nall')
    assert "as husky does" in question and "Set up 'it' all" in question and not result["exit_code"]
    assert "hooksPath" in (project / ".git/config").read_text()


@pytest.mark.slow
def test_run_all_commits_in_a_linked_worktree(device, project, home):
    shell(project, "git worktree add -q ../W")
    run_cli("share", project, "--ask", "risky")
    run_cli("share", home / "W")
    with Editor() as editor:
        started = device.start("run_command", folder="W", command="python3 -c pass")
        editor.answer("run_all")
        device.finish(started)
    assert not device.run("git commit -q --allow-empty -m Second", folder="W")["exit_code"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["rm -rf trees/v && git worktree prune", "mv trees/v/ moved", "rm -r ./trees"]
)
def test_a_folder_with_held_files_goes_whole_after_one_question(answered, project, line):
    shell(project, "git worktree add -q trees/v")
    assert not answered("touch a; mv a trees/v; mkdir b; rm -r b")[0]["exit_code"]
    question, result = answered(line, "run")
    assert "git hooks" in question and not result["exit_code"] and not (project / "trees/v").exists()


@pytest.mark.slow
@pytest.mark.parametrize("line", ["rm -rf checks && touch next", "mv checks moved && touch next"])
def test_so_does_a_folder_with_a_script_that_a_hook_runs(answered, project, line):
    put(project, {".husky/pre-commit": "sh checks/style.sh\n", "checks/style.sh": "1\n", "checks/a": "1\n"})
    shell(project, "git config core.hooksPath .husky/_")
    _, result = answered(line, "run")
    assert (result["exit_code"], (project / "checks").exists(), (project / "next").exists()) == (
        0,
        False,
        True,
    )


@pytest.mark.slow
def test_running_a_script_that_a_hook_runs_asks_nothing_and_unlocks_nothing(answered, project):
    put(project, {".husky/pre-commit": "./check.sh\n", "check.sh": "#!/bin/sh\necho ran; eval $1\n"})
    (project / "check.sh").chmod(0o755)
    shell(project, "git config core.hooksPath .husky/_")
    for line in ("./check.sh", "sh -e check.sh", "cd .husky && timeout 9 bash ../check.sh"):
        assert answered(line)[0]["stdout"] == "ran\n"
    question, result = answered("./check.sh 'echo 2 >>$0'", "skip")
    assert "check.sh" in question and result["exit_code"]
    assert (project / "check.sh").read_text().endswith("$1\n")


@pytest.mark.slow
def test_checking_all_files_asks_once_though_the_hooks_open_each_for_writing(answered, project):
    put(project, {"bin/pre-commit": "#!/bin/sh\nfor f in $(git ls-files); do : <> $f; done\n"})
    (project / "bin/pre-commit").chmod(0o755)
    assert not answered("PATH=bin:$PATH; pre-commit run --all-files", "run")[-1]["exit_code"]
