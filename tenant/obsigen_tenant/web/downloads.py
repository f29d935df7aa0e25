"""The release that the operator has put in `downloads/`. Each device checks its signature itself.

Downloads need no sign-in, since `curl` and `update` have none.
"""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints, ValidationError
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from obsigen_tenant.errors import Problem
from obsigen_tenant.tenant import tenant_of
from obsigen_tenant.web.cookies import current_user
from obsigen_tenant.web.pages import page

DIRECTORY = "downloads"
_MANIFEST = "obsigen-release.json"
_OFFERED = (
    "obsigen-runtime*",
    "obsigen_runtime*",
    "obsigen-runner*",
    "obsigen-forge*",
    f"{_MANIFEST}*",
    "SHA256SUMS*",
)

_WINDOWS = "win32-AMD64"
_SYSTEMS = {
    "linux-x86_64": "Linux, x86-64",
    "linux-aarch64": "Linux, arm64",
    "darwin-arm64": "macOS, Apple silicon",
    _WINDOWS: "Windows 10 and 11, x86-64",
}


class Program(BaseModel):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$")]
    size: int
    sha256: str

    @property
    def extension(self) -> str:
        """The name of Forge's package for the same platform."""
        return self.name.replace("runtime", "forge").removesuffix(".pyz") + ".vsix"


class _Manifest(BaseModel):
    release: str
    files: dict[str, Program]


@dataclass(frozen=True, slots=True)
class Release:
    version: str
    programs: dict[str, Program]
    files: list[str]

    @property
    def is_signed(self) -> bool:
        return f"{_MANIFEST}.minisig" in self.files


def _offered_files(data: Path) -> dict[str, Path]:
    """Only a release's own names, so that a signing key left beside them is not served."""
    paths = (path for pattern in _OFFERED for path in (data / DIRECTORY).glob(pattern))
    return {path.name: path for path in sorted(paths) if path.suffix != ".key" and path.is_file()}


def _offered_release(data: Path) -> Release | None:
    files = _offered_files(data)
    if _MANIFEST not in files:
        return None
    try:
        manifest = _Manifest.model_validate_json(files[_MANIFEST].read_bytes())
    except (OSError, ValidationError):
        raise Problem(f"The tenant's {_MANIFEST} can't be read. Tell your administrator.", 500) from None
    programs = {platform: each for platform, each in manifest.files.items() if each.name in files}
    return Release(manifest.release, programs, list(files))


def for_powershell(text: str) -> str:
    """A string in which nothing is expanded. PowerShell takes curly quotes for quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


async def show(request: Request) -> Response:
    await current_user(request)
    release = await asyncio.to_thread(_offered_release, tenant_of(request).settings.data)
    return page(
        request,
        "download.html",
        release=release,
        systems=_SYSTEMS,
        windows=_WINDOWS,
        comes_from_windows="Windows" in request.headers.get("user-agent", ""),
        for_powershell=for_powershell,
    )


async def download(request: Request) -> Response:
    files = await asyncio.to_thread(_offered_files, tenant_of(request).settings.data)
    if (path := files.get(request.path_params["name"])) is None:
        raise Problem("This tenant offers no such file. See /download for what it has.", 404)
    return FileResponse(path, media_type="application/octet-stream", filename=path.name)


ROUTES = [Route("/download", show), Route("/download/{name}", download)]
