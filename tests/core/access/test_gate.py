import pytest

from obsigen.core.access.gate import (
    Allow,
    Ask,
    Reason,
    Refuse,
    TurnTerms,
    approval_key,
    judge_command,
    judge_write,
)
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share
from obsigen.core.access.shell.classes import check_prefix, classify
from obsigen.core.base.errors import Problem

FRESH = TurnTerms()


def share(**options):
    return Share(name="S", path="/data/S", **options)


def outcome(decision):
    if isinstance(decision, Refuse):
        return decision.refusal.code
    return decision.reason if isinstance(decision, Ask) else "allow"


def judged(line, turn=FRESH, outside_fence=False, **options):
    return outcome(judge_command(classify(line), share(**options), turn, outside_fence=outside_fence))


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        ("always", ["always", "always", "always", "always"]),
        ("risky", ["allow", "allow", "risky", "risky"]),
        ("outside", ["allow", "allow", "allow", "allow"]),
    ],
)
def test_each_way_of_asking_with_each_class(ask, expected):
    assert [judged(line, ask=ask) for line in ("ls", "mkdir a", "rm a", "make")] == expected
    assert judged("ls", outside_fence=True, ask=ask, allow=("ls",)) == "fence_off"


def test_class_r_is_always_mounted_read_only():
    assert judge_command(classify("ls"), share(), FRESH) == Allow(read_only=True)
    assert judge_command(classify("ls"), share(ask="always"), FRESH) == Ask(Reason.ALWAYS, read_only=True)
    assert judge_command(classify("mkdir a"), share(), FRESH) == Allow(read_only=False)


def test_a_yes_covers_only_the_same_line_folder_directory_and_input():
    command, top = classify("python3 -"), SharedPath(share(), ())
    turn = TurnTerms(approved=frozenset({("S", approval_key(command, top, "a"))}))
    assert outcome(judge_command(command, share(), turn, cwd=top, stdin="a")) == "allow"
    others = [
        judge_command(command, share(), turn, cwd=top, stdin="b"),
        judge_command(command, share(), turn, cwd=top.child("sub"), stdin="a"),
        judge_command(classify("python3 - x"), share(), turn, cwd=top, stdin="a"),
        judge_command(command, Share(name="T", path="/data/T"), turn, stdin="a"),
        judge_command(command, share(), turn, cwd=top, stdin="a", outside_fence=True),
        judge_command(command, share(ask="always"), turn, cwd=top, stdin="a"),
    ]
    assert all(isinstance(decision, Ask) for decision in others)


@pytest.mark.parametrize(
    ("prefix", "line"),
    [
        ("pytest", "pytest -q tests"),
        ("pytest", "cd sub && pytest 2>&1 | tail -5"),
        ("pytest", "CI=1 timeout 60 pytest >> log"),
        ("pytest", "sh -c 'pytest -x'"),
        ("npm test", "npm   'test' -- --watch=false"),
        ("timeout 60 pytest", "timeout 60 pytest -q"),
        ("./check.sh", "./check.sh all"),
        ("'my tool'", "my\\ tool"),
        ("git clean", "git clean -f"),
        ("git clean", "cd sub && git clean -f"),
        ("git clean", "git -C sub clean -f"),
    ],
)
def test_an_allowed_prefix_skips_the_question(prefix, line):
    assert judged(line) == "risky"
    assert judged(line, allow=(prefix,)) == "allow"
    assert judged(line, allow=(prefix,), ask="always") == "always"


@pytest.mark.parametrize(
    ("prefix", "line"),
    [
        ("grep", "python3 x.py | grep ok"),
        ("pytest", "pytest-evil"),
        ("pytest", "./pytest"),
        ("pytest", "pytest; rm a"),
        ("pytest", "pytest $(rm a)"),
        ("pytest", "pytest > a"),
        ("pytest", "PATH=. pytest"),
        ("pytest", "env LD_PRELOAD=./x.so pytest"),
        ("pytest", "pytest \\\n#; rm a\r"),
        ("npm test", "npm run x"),
        ("npm test", "npm $test"),
        ("git commit", "git -c core.editor=./x commit"),
        ("timeout", "timeout 5 rm a"),
        ("find", "find . -exec python3 {} +"),
        ("", "rm a"),
    ],
)
def test_an_allowed_prefix_covers_nothing_else(prefix, line):
    assert judged(line, allow=(prefix,)) == "risky"


@pytest.mark.parametrize("prefix", ["", "a | b", "a > b", "A=1 a", "a *", "a $b", '"open'])
def test_a_prefix_that_could_never_match_is_refused(prefix):
    check_prefix("npm test")
    with pytest.raises(Problem, match="first words of one command"):
        check_prefix(prefix)


def test_a_program_that_cannot_work_in_the_fence_is_told_to_leave_it():
    refusal = judge_command(classify("ls && git push"), share(allow=("git",), network="on"), FRESH).refusal
    assert "`git push`" in refusal.message and "outside_fence" in refusal.message
    assert judged("pip install x") == "invalid"
    assert judged("pip install x", network="on") == "risky"


@pytest.mark.parametrize("where", [{"read_only": True}, {"turn": TurnTerms(read_only=True)}])
def test_where_nothing_may_change_commands_run_read_only_and_never_outside(where):
    turn, folder = where.get("turn", FRESH), share(ask="outside", read_only="read_only" in where)
    assert judge_command(classify("rm .envrc"), folder, turn) == Allow(read_only=True)
    assert outcome(judge_command(classify("ls"), folder, turn, outside_fence=True)) == "read_only"
    assert outcome(judge_write(SharedPath(folder, ("a",)), turn)) == "read_only"


@pytest.mark.parametrize("ask", ["always", "risky", "outside"])
@pytest.mark.parametrize(
    "line",
    [
        "echo x >> .envrc",
        "cd .git && cd hooks && touch pre-commit",
        "cp x /data/S/.git/hooks/pre-commit",
        "cp x //data/S/sub/../.envrc",
        "dd if=x of=.vscode/tasks.json",
        "git config core.pager x",
        "git -C sub lfs install",
    ],
)
def test_changing_an_autorun_file_always_asks(line, ask):
    decision = judge_command(classify(line), share(ask=ask, allow=("git", "cp", "dd")), FRESH)
    assert decision == Ask(Reason.AUTORUN, unlocks_autorun=True)


@pytest.mark.parametrize("line", ["cat .envrc", "cat .envrc > copy", "git config user.name", "git commit"])
def test_other_commands_leave_autorun_files_locked(line):
    assert not judge_command(classify(line), share(), FRESH).unlocks_autorun


def test_an_autorun_file_in_another_share_counts():
    command, other = classify("touch ../T/.envrc"), Share(name="T", path="/data/T")
    assert outcome(judge_command(command, share(), FRESH, shares=[other])) == "autorun"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a", {}, "allow"),
        ("a", {"ask": "always"}, "always"),
        (".envrc", {"ask": "outside"}, "autorun"),
        (".envrc", {"protect": (".envrc",)}, "protected"),
    ],
)
def test_writes(name, options, expected):
    assert outcome(judge_write(SharedPath(share(**options), (name,)), FRESH)) == expected


def test_a_pause_refuses_everything():
    paused = TurnTerms(paused=True)
    assert judged("ls", paused) == judged("ls", paused, outside_fence=True) == "paused"
    assert outcome(judge_write(SharedPath(share(), ("a",)), paused)) == "paused"
