"""The user and the agent take turns on one project. All must come out as if the user had done it alone."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, field
from pathlib import Path

from harness.device import Device, run_cli
from harness.editor import Editor
from trials.projects.catalog import Day, day_settings

Run = Callable[[str], tuple[int, str]]

_MISTAKE = "echo x > mistake.txt && git add -A && git commit -qm Mistake"


@dataclass
class Outcome:
    statuses: list[int] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    hooks: list[str] = field(default_factory=list)
    commits: list[str] = field(default_factory=list)
    output: str = field(default="", compare=False, repr=False)


def compare_days(chosen: list[Day], home: Path, host: str) -> list[str]:
    if not chosen:
        return []
    os.environ["PATH"] = f"{home}/.local/bin:{os.environ['PATH']}"
    tools = {"UV": f"{sys.prefix}/bin/uv", "PYTHON": f"{sys.prefix}/stores"}
    subprocess.run(["bash", "-ec", day_settings()["tools"]], env=os.environ | tools, check=True)
    print("\n| Project | Who begins | Passed | Commits | Hooks that ran | As outside | Most questions |")
    print("|---|---|--:|--:|--:|---|--:|", flush=True)
    faults = []
    for day in chosen:
        user = _by_user(alone := _checkout(day, home / "outside" / day.name))
        expected = _work(day, alone, user, user, lambda: None)
        if not all(map(int, expected.passed or ["0"])):
            faults.append(f"{day.name}: outside the fence it said: {expected.output[-3000:]}")
        for first in ("user", "agent"):
            got, questions = _together(day, home / first / day.name, host, agent_begins=first == "agent")
            cells = (day.name, first, sum(map(int, got.passed)), len(got.commits), len(got.hooks))
            print("|", *(f"{cell} |" for cell in (*cells, "yes" if got == expected else "no", questions)))
            if got != expected or questions > 1:
                faults.append(f"{day.name}, {first} first:\n{expected}\n{got}\n{got.output[-6000:]}")
    return faults


def _checkout(day: Day, folder: Path) -> Path:
    main = folder.with_name(f"{folder.name}-main") if day.is_worktree else folder
    for name, text in day.files.items():
        (main / name).parent.mkdir(parents=True, exist_ok=True)
        (main / name).write_text(text)
    line = f"git init -q && {day.prepare} && git add -A && git commit -qm First"
    status, output = _by_user(main)(line + f" && git worktree add -q {folder}" * day.is_worktree)
    assert not status, output
    return folder


def _by_user(folder: Path) -> Run:
    def run(line: str) -> tuple[int, str]:
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", line], cwd=folder, text=True, check=False, **quiet)  # type: ignore[call-overload]
        return done.returncode, done.stdout

    return run


def _work(day: Day, folder: Path, one: Run, other: Run, err_and_undo: Callable[[], None]) -> Outcome:
    outcome = Outcome()

    def both(first: str, second: str) -> None:
        for run, line in ((one, first), (other, second)):
            status, output = run(line)
            outcome.statuses.append(status)
            outcome.output += f"$ {line}\n{output}\n"

    both(day.install, day.add)
    both(day.test, day.test)
    both("git add -A && git commit -qm Second", "echo c > c.txt && git add -A && git commit -qm Third")
    refused = (
        "echo FORBIDDEN >> d.txt && git add -A && git commit -qm Fourth"  # by a hook, where there is one
    )
    both(refused, refused)
    err_and_undo()
    both(day.build, day.build)
    both(day.test, day.test)
    outcome.passed = re.findall(r"passed (\d+)\b", re.sub(r"(?m)^\$ .*", "", outcome.output))
    outcome.hooks = re.findall(r"(?m)^HOOK (.*)", outcome.output)
    outcome.commits = _by_user(folder)("git log --format='%s %T'")[1].splitlines()
    return outcome


def _together(day: Day, place: Path, host: str, *, agent_begins: bool) -> tuple[Outcome, int]:
    """Also gives the most questions that one request took."""
    folder = _checkout(day, place)
    shared = [folder, *[folder.with_name(f"{folder.name}-main")] * day.is_worktree]
    for each in shared:
        run_cli("share", each, "--host", host)
    counts = []
    with Editor() as editor, Device() as device:

        def agent(line: str) -> tuple[int, str]:
            before = answered = len(editor.questions)
            started = device.start("run_command", folder=folder.name, command=line)
            while not wait([started], 0.05).done:
                for question in editor.questions[answered:]:
                    editor.reply(question, "run_all" if "run_all" in str(question["answers"]) else "run")
                    answered += 1
            reply = device.finish(started)
            device.call("end_turn")
            counts.append(answered - before)
            titles = "".join(f"? {question['title']}\n" for question in editor.questions[before:])
            text = "".join(str(reply.get(part, "")) for part in ("stdout", "stderr", "notes", "error"))
            return reply.get("exit_code", -1), titles + text

        def err_and_undo() -> None:
            agent(f"git rm -qf d.txt && {_MISTAKE}")
            run_cli("undo")

        user = _by_user(folder)
        one, other = (agent, user) if agent_begins else (user, agent)
        outcome = _work(day, folder, one, other, err_and_undo)
    for each in shared:
        run_cli("unshare", each)
    return outcome, max(counts)
