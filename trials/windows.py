"""The Windows zipapp under Wine, with a real tenant: an office worker's first day. Then the portable tests.

    ./dev trials windows [--day-only]

After the downloads, everything runs in a network that has only loopback. LibreOffice judges the documents.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import openpyxl
import psutil

from harness.device import Json, run_cli
from harness.linked import log_in, running
from harness.observing import wait_until
from harness.screen import Screen, xvfb
from harness.tenant import Agent, RunningTenant
from harness.terminal import Terminal
from harness.wine import Computer, Programs, has_only_loopback, only_loopback, windows_path

_ROOT = Path(__file__).parents[1]
_ZIPAPP = _ROOT / "dist/obsigen-runtime-windows-x86_64.pyz"
_FIGURES: list[tuple[str, str | int]] = [
    ("Region", "Sales"),
    ("North", 1200),
    ("South", 95),
    ("Total", "=SUM(B2:B3)"),
]
_REPORT = (
    "# Sales in the third quarter\n\nThe total is 2,150 €.\n\n| Region | Sales |\n|---|--:|\n| South | 950 "
    "|\n"
)
_ONLY_ON_WINDOWS = {
    "A parser can't change your files",
    "A parser can't read the Runtime's log, keys or copies",
    "A parser's memory is capped",
}
"""Wine takes the calls that lower a process's rights, and enforces none of them."""


@contextmanager
def step(name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    print(f"ok  {time.monotonic() - began:5.1f} s  {name}", flush=True)


def contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def in_libreoffice(path: Path, kind: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        options = (f"-env:UserInstallation=file://{out}/profile", "--headless", "--convert-to", kind)
        subprocess.run(["soffice", *options, "--outdir", out, path], check=True, capture_output=True)
        return next(Path(out).glob(f"{path.stem}.*")).read_text()


class Day:
    def __init__(self, computer: Computer, screen: Screen, tenant: RunningTenant) -> None:
        self.computer, self.screen, self.tenant = computer, screen, tenant
        self.folder = computer.home / "Documents/Berichte für Q3"
        self.name = self.folder.name
        self.environment = computer.environment | screen.environment
        self.program = (*computer.python, "-S", windows_path(_ZIPAPP))

    def cli(self, *arguments: object, status: int | None = 0) -> str:
        return run_cli(*arguments, status=status, program=self.program, env=self.environment).stdout

    def live(self) -> None:
        self.begin()
        before = contents(self.folder)
        with ThreadPoolExecutor() as calls, running(program=self.program, env=self.environment) as runtime:
            agent = self.tenant.agent()
            in_turn = partial(agent.call, meta={"obsigen/turn": "report"})
            self.work(in_turn)
            command = partial(calls.submit, in_turn, "run_command", folder=self.name)
            with step("answer the window, and have PowerShell run"):
                ran = command(command="Rename-Item notes.txt 'Notes für Zoë.txt'; (Get-ChildItem).Count")
                window = self.screen.window()
                window.await_button("Run")
                assert "all your rights" in " ".join(window.text().split())
                window.press("Run")
                assert ran.result()["stdout"].strip() == "3", ran.result()
            with step("answer in a terminal, with `approve`"), Terminal() as terminal:
                ran = command(command="Remove-Item 'Notes für Zoë.txt'")
                self.screen.window()
                self.approve_in(terminal)
                assert ran.result()["exit_code"] == 0
            in_turn("end_turn")
            self.review(before)
            self.pause(agent)
            with step("no port is open but the tenant's, and Ctrl-C ends `run`"):
                listening = (each for each in psutil.net_connections() if each.status == psutil.CONN_LISTEN)
                assert {each.laddr[1] for each in listening if each.laddr} == {self.tenant.port}
                assert "Stopped." in runtime.interrupt()
        self.examine()

    def begin(self) -> None:
        self.folder.mkdir()
        (self.folder / "notes.txt").write_bytes(b"South should be 950\r\n")
        book = openpyxl.Workbook()
        for row in _FIGURES:
            book.worksheets[0].append(row)
        book.save(self.folder / "Sales.xlsx")
        with step("start for the first time"):
            assert "obsigen-runtime" in self.cli("--version")
        with step("log in, with the token in the Credential Manager"):
            log_in(self.tenant, token_file=False, program=self.program, env=self.environment)
            assert json.loads(self.cli("status", "--json"))["token_place"] == "keychain"
            assert not list(self.computer.home.rglob("token-*"))
        with step("share a folder"):
            assert "no fence" in self.cli(
                "share", f"C:\\USERS\\{self.computer.home.name}\\documents\\{self.name}"
            )

    def work(self, call: Callable[..., Json]) -> None:
        with step("find the note, and correct the workbook"):
            (match,) = call("search_text", path=self.name, pattern="should be")["matches"]
            assert match["text"] == "South should be 950"
            call("edit_workbook", path=f"{self.name}\\sales.xlsx", cells=[{"cell": "B3", "value": 950}])
        with step("make a report"):
            call("create_document", path=f"{self.name}/Report.docx", markdown=_REPORT)
        with step("LibreOffice agrees with both"):
            assert "Total,2150" in in_libreoffice(self.folder / "Sales.xlsx", "csv")
            assert (
                openpyxl.load_workbook(self.folder / "Sales.xlsx", data_only=True).worksheets[0]["B4"].value
                == 2150
            )
            assert "The total is 2,150 €." in in_libreoffice(
                self.folder / "Report.docx", "txt:Text (encoded):UTF8"
            )

    def approve_in(self, terminal: Terminal) -> None:
        command, tty = terminal.wrap([*self.program, "approve"]), terminal.tty
        approve = subprocess.Popen(
            command, env=self.environment, start_new_session=True, stdin=tty, stdout=tty, stderr=tty
        )
        try:
            terminal.expect("Enter:")
            terminal.type("r\r")
            assert approve.wait(30) == 0, terminal.text
        finally:
            approve.kill()

    def review(self, before: dict[Path, bytes]) -> None:
        after = contents(self.folder)
        with step("audit and diff tell of it"):
            told = self.cli("audit")
            assert all(words in told for words in ("Sales.xlsx", "Report.docx", "powershell")), told
            assert "950" in self.cli("diff")
        with step("undo and redo, byte for byte"):
            self.cli("undo")
            assert contents(self.folder) == before != after
            self.cli("redo")
            assert contents(self.folder) == after

    def pause(self, agent: Agent) -> None:
        with step("pause and resume"):
            self.cli("pause")
            assert agent.refusal("list_folders")["code"] == "paused"
            self.cli("resume")
            wait_until(lambda: not agent.result("list_folders").get("isError"))

    def examine(self) -> None:
        with step("doctor finds no fault but what Wine does not enforce"):
            checks = json.loads(self.cli("doctor", "--json", status=1))["checks"]
            assert {check["name"] for check in checks if check["status"] == "failed"} == _ONLY_ON_WINDOWS, (
                checks
            )


def portable_tests(computer: Computer) -> int:
    """`portable.txt` leaves out those that need the fence, links, or a program such as git or LibreOffice."""
    pytest = (*computer.python, "-X", "utf8", "-m", "pytest", "-q", "-p", "no:cacheprovider", "-n", "2")
    # The checkout may be another user's, and on Windows `tempfile` tries such a folder without end.
    environment = computer.environment | {"HYPOTHESIS_STORAGE_DIRECTORY": "C:/hypothesis"}
    failures = 0
    for chosen in (
        ["tests/windows", "tests/core/undo/test_letter_case.py"],
        ["--quick", "@tests/windows/portable.txt"],
    ):
        done = subprocess.run([*pytest, *chosen], cwd=_ROOT, env=environment, input=b"", capture_output=True)
        print(done.stdout.decode(errors="replace"), flush=True)
        failures += bool(done.returncode)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--day-only", action="store_true", help="leave out the portable tests")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="keep the downloads here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        programs = Programs(arguments.programs or Path(scratch, "programs"))
        if not has_only_loopback():
            programs.install()
            again = (sys.executable, "-m", __spec__.name, *sys.argv[1:], "--programs", str(programs.folder))
            return subprocess.run(only_loopback(*again)).returncode
        (computer := Computer(Path(scratch, "computer"), programs)).set_up()
        with xvfb() as screen, computer.switched_on(**screen.environment):
            with RunningTenant(Path(scratch, "tenant")) as tenant:
                Day(computer, screen, tenant).live()
            return 0 if arguments.day_only else portable_tests(computer)


if __name__ == "__main__":
    sys.exit(main())
