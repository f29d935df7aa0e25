"""Windows' own Python and PowerShell from conda-forge, under Wine.

Wine is no Windows: it has no junctions, links or streams, and enforces neither rights nor integrity levels.
Use it only inside `only_loopback`, since Wine and PowerShell would otherwise call their makers.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rattler import Platform, install, solve

PYTHON = "3.12"
_ROOT = Path(__file__).parents[1]
_INSIDE = "OBSIGEN_TRIAL_HAS_ONLY_LOOPBACK"
# Wine 8 lacks this library, from which Rust's standard library takes its random numbers.
_RANDOM_NUMBERS = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return SystemFunction036(data, size);
}
"""


def only_loopback(*command: str) -> tuple[str, ...]:
    return ("bwrap", "--dev-bind", "/", "/", "--unshare-net", "--setenv", _INSIDE, "1", *command)


def has_only_loopback() -> bool:
    return _INSIDE in os.environ


def windows_path(path: Path) -> str:
    """Wine shows this computer's files as drive Z."""
    return "Z:" + str(path).replace("/", "\\")


@dataclass(frozen=True)
class Programs:
    """What is downloaded. `libraries` are for running tests and the source; the zipapp brings its own."""

    folder: Path

    @property
    def python(self) -> Path:
        return self.folder / "python"

    @property
    def libraries(self) -> Path:
        return self.python / "Lib/site-packages"

    def install(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.python / "python.exe").exists():
            asyncio.run(self._install_from_conda())
        target = ["--target", str(self.libraries), "--python-version", PYTHON, "--python-platform", "windows"]
        pinned = ["--constraints", f"{_ROOT}/packaging/constraints.txt"]
        wanted = [
            "--requirements",
            f"{_ROOT}/pyproject.toml",
            "--requirements",
            f"{_ROOT}/tests/windows/requirements.txt",
        ]
        uv = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", sys.executable]
        subprocess.run([*uv, "--link-mode", "copy", *target, *pinned, *wanted], check=True)
        compiler = ["x86_64-w64-mingw32-gcc", "-shared", "-x", "c", "-", "-ladvapi32"]
        library = self.python / "bcryptprimitives.dll"
        subprocess.run([*compiler, "-o", library], input=_RANDOM_NUMBERS.encode(), check=True)

    async def _install_from_conda(self) -> None:
        packages = [f"python {PYTHON}.*", "powershell 7.*"]
        records = await solve(["conda-forge"], packages, platforms=["win-64", "noarch"])
        with tempfile.TemporaryDirectory(dir=self.folder) as cache:
            await install(
                records, self.python, cache_dir=Path(cache), platform=Platform("win-64"), show_progress=False
            )


@dataclass(frozen=True)
class Computer:
    """A made-up Windows 10 with one user, in `prefix`."""

    prefix: Path
    programs: Programs

    @property
    def home(self) -> Path:
        return next(path for path in (self.prefix / "drive_c/users").iterdir() if path.name != "Public")

    @property
    def environment(self) -> dict[str, str]:
        python = windows_path(self.programs.python)
        return {
            "PATH": os.defpath,
            "LANG": "C.UTF-8",
            "HOME": str(self.prefix),
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            # They would offer a download, crash when queried, and wait after a crash.
            "WINEDLLOVERRIDES": "mshtml,wbemprox,winedbg.exe=",
            "WINEPATH": f"{python};{python}\\Library\\bin",
        }

    @property
    def python(self) -> tuple[str, ...]:
        return ("wine", windows_path(self.programs.python / "python.exe"))

    def set_up(self) -> None:
        self.prefix.mkdir(parents=True)
        environment = self.environment | {"WINEDLLOVERRIDES": "mscoree,mshtml="}  # no offer of .NET either
        for command in (["wineboot", "--init"], ["winecfg", "-v", "win10"], ["wineserver", "--wait"]):
            subprocess.run(command, env=environment, check=True, capture_output=True)
        for link in [path for path in self.home.iterdir() if path.is_symlink()]:  # Documents and its kin
            link.unlink()
            link.mkdir()
        installed = self.prefix / "drive_c/Program Files/PowerShell"
        installed.mkdir()
        (installed / "7").symlink_to(self.programs.python / "powershell")

    @contextmanager
    def switched_on(self, **variables: str) -> Iterator[None]:
        """Its services start here. Started by a program under test, they would hold that one's pipes open."""
        environment, quiet = self.environment | variables, subprocess.DEVNULL
        for command in (["wineserver", "--persistent"], ["wineboot"]):
            subprocess.run(command, env=environment, check=True, stdin=quiet, stdout=quiet, stderr=quiet)
        try:
            yield
        finally:
            subprocess.run(["wineserver", "--kill"], env=environment)
