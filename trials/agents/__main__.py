"""`./dev trials agents [--agent NAME] [--way WAY] [--slow]`: the agents' own screens, in each way."""

import argparse
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.device import PATIENCE, PROGRAM, Device, run_cli
from harness.editor import Editor
from harness.linked import linked
from harness.tenant import RunningTenant
from obsigen.core.system.scratch import lasting_home
from trials.agents import work
from trials.agents.model import Model, Script
from trials.agents.programs import PROGRAMS, Program
from trials.agents.screen import Screen, on_screen
from trials.agents.settings import follow_the_manual, follow_the_panel

HERE = Path(__file__).parent
MOST_TOKENS = 5000
WAYS = ("stdio", "tenant", "agent")
_SLOW_S = 100
_COUNT_TOKENS = (
    'const text = require("fs").readFileSync(0, "utf8");'
    'console.log(require("js-tiktoken").getEncoding("o200k_base").encode(text).length)'
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=PROGRAMS, action="append")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--slow", action="store_true", help=f"take {_SLOW_S} s to answer the dialog")
    arguments = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        alone = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        os.execvp("bwrap", [*alone, sys.executable, "-m", __package__, *sys.argv[1:]])
    with _scratch_home():
        tokens = _tokens_of_the_tools()
    print(f"The tools' definitions: {tokens:,} tokens of at most {MOST_TOKENS:,}", flush=True)
    runs = itertools.product(arguments.agent or PROGRAMS, arguments.way or WAYS)
    passed = [_report(PROGRAMS[name], way, _SLOW_S * arguments.slow) for name, way in runs]
    return 0 if all(passed) and tokens <= MOST_TOKENS else 1


@contextmanager
def _scratch_home() -> Iterator[Path]:
    """With nothing of the user's environment, so that no real sign-in is found."""
    with tempfile.TemporaryDirectory(
        prefix="obsigen-trial-", dir="/var/tmp", ignore_cleanup_errors=True
    ) as top:
        home, programs = Path(top, "home"), Path(top, "bin")
        for path in (home, programs):
            path.mkdir()
        (programs / "obsigen-runtime").write_text(f'#!/bin/sh\nexec "{PROGRAM[0]}" "{PROGRAM[1]}" "$@"\n')
        (programs / "obsigen-runtime").chmod(0o755)
        os.environ.clear()
        places = (programs, HERE / "node_modules/.bin", HERE.parents[1] / "tests/node/node_modules/.bin")
        os.environ.update(HOME=str(home), LANG="C.UTF-8", PATH=":".join([*map(str, places), "/usr/bin:/bin"]))
        yield home


def _tokens_of_the_tools() -> int:
    with Device(arguments=["--agent"]) as device:
        tools = device.request("tools/list").result(PATIENCE)["result"]["tools"]
    told = json.dumps(
        [{name: tool[name] for name in ("name", "description", "inputSchema")} for tool in tools]
    )
    return int(subprocess.check_output(["node", "-e", _COUNT_TOKENS], input=told.encode(), cwd=HERE))


def _report(program: Program, way: str, pondering_s: float) -> bool:
    began, fault = time.monotonic(), ""
    try:
        with _scratch_home() as home, Model() as model:
            work.fill(home / "S")
            run_cli("share", home / "S")
            if way == "agent":
                _in_the_fence(program, model, home)
            else:
                _as_a_client(program, model, home, way == "tenant", pondering_s)
            work.check_that_they_undo_apart(home / "S")
    except AssertionError as failure:
        fault = "\n  ".join(["", str(failure), *getattr(failure, "__notes__", ())])
    verdict = "FAILED" if fault else "ok"
    print(f"{program.name:<12}{way:<8}{verdict:<8}{time.monotonic() - began:.0f} s{fault}", flush=True)
    return not fault


def _as_a_client(
    program: Program, model: Model, home: Path, through_a_tenant: bool, pondering_s: float
) -> None:
    variables = program.sign_in(home, home / "S", model.origin)
    with ExitStack() as stack:
        if through_a_tenant:
            tenant = stack.enter_context(RunningTenant(home.parent / "tenant"))
            stack.enter_context(linked(tenant))
            follow_the_panel(program, tenant.admin)
        else:
            follow_the_manual(program)
        editor = stack.enter_context(Editor())
        screen = stack.enter_context(on_screen(program.command, home / "S", variables))
        program.start(screen, has_our_hook=True)
        _request(screen, model, work.FIRST, work.first_with_our_tools(program))
        screen.wait(lambda: work.ended_turns() == 1, "the hook to end the first turn")
        ending = model.expect(work.SECOND, work.second_with_our_tools(program))
        screen.submit(work.SECOND, lambda: model.has_called)
        screen.wait(lambda: editor.questions or ending.done(), "the question")
        assert "rm draft.txt" in json.dumps(editor.questions), "the user was not asked"
        time.sleep(pondering_s)
        editor.answer("run")
        _finish(screen, ending)
        screen.wait(lambda: work.ended_turns() == 2, "the hook to end the second turn")


def _in_the_fence(program: Program, model: Model, home: Path) -> None:
    variables = program.sign_in(Path(lasting_home(f"agent-{program.command[0]}")), home / "S", model.origin)
    command = ("obsigen-runtime", "agent", "--", *program.command, *program.unasked)
    with on_screen(command, home / "S", variables) as screen:
        screen.expect("[y] Allow")
        assert f"localhost:{model.server_port}" in screen.text
        screen.enter("y")
        program.start(screen, has_our_hook=False)
        _request(screen, model, work.FIRST, work.first_with_its_own(program, home / "S"))
        _request(screen, model, work.SECOND, work.second_with_its_own(program))


def _request(screen: Screen, model: Model, prompt: str, script: Script) -> None:
    ending = model.expect(prompt, script)
    screen.submit(prompt, lambda: model.has_called)
    _finish(screen, ending)


def _finish(screen: Screen, ending: Future[None]) -> None:
    screen.wait(ending.done, "the script to end")
    ending.result()
    screen.expect("All done.")


if __name__ == "__main__":
    sys.exit(main())
