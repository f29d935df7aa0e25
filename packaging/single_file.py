"""Makes one platform's zipapp. The same source and pins give the same bytes."""

import hashlib
import io
import re
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
SHEBANG = b"#!/usr/bin/env python3\n"
# With `env`, Windows' launcher would search for a python3, and could find the Store's stub.
_WINDOWS_SHEBANG = b"#!/usr/bin/python3 -I\n"
# They record the machine that installed, or are of no use at run time.
_LEFT_OUT_NAMES = {"RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", ".lock"}
_LEFT_OUT_SUFFIXES = {".pyc", ".pyi", ".c", ".h"}
_LEFT_OUT_PATHS = re.compile(
    r"bin/|share/"
    r"|(fontTools/.*|lxml/(_elementpath|builder|sax|html/\w+)\..*)\.(so|pyd)$"  # each has a twin in Python
    r"|lxml/(objectify\.|includes/)|PIL/_avif\.|.*/libavif"  # large, and not used
    r"|reportlab/fonts/DarkGarden"  # a sample font under the GPL
)

Files = dict[str, bytes]


@dataclass(frozen=True)
class Platform:
    name: str
    reported: str
    """`sys.platform` and the machine, as the bootstrap reads them."""
    wheels: str
    debian: str | None
    shebang: bytes = SHEBANG


PLATFORMS = (
    Platform("linux-x86_64", "linux-x86_64", "x86_64-manylinux_2_28", "amd64"),
    Platform("linux-arm64", "linux-aarch64", "aarch64-manylinux_2_28", "arm64"),
    Platform("macos-arm64", "darwin-arm64", "aarch64-apple-darwin", None),
    Platform("windows-x86_64", "win32-AMD64", "x86_64-pc-windows-msvc", None, _WINDOWS_SHEBANG),
)


def uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def libraries(wheel: Path, platform: Platform) -> dict[str, Files]:
    """Each file once, in a part named for the Pythons that use it: "common", "3.15" or "3.11+3.12"."""
    users: dict[tuple[str, bytes], list[str]] = {}
    for python in PYTHONS:
        for file in _install(wheel, platform, python).items():
            users.setdefault(file, []).append(python)
    parts: dict[str, Files] = {}
    for (name, data), pythons in users.items():
        part = "common" if len(pythons) == len(PYTHONS) else "+".join(pythons)
        parts.setdefault(part, {})[name] = data
    return dict(sorted(parts.items()))


def zipapp(parts: dict[str, Files], platform: Platform, release_keys: list[str]) -> bytes:
    # Zips inside the zip: Python reads the whole outer index at every start.
    files = {f"libraries/{part}.zip": zipped(parts[part], zipfile.ZIP_DEFLATED) for part in parts}
    files |= {path.name: path.read_bytes() for path in (HERE / "bootstrap").glob("*.py")}
    build = hashlib.sha256(b"".join(files[name] for name in sorted(files))).hexdigest()[:16]
    files["obsigen_build.py"] = (
        f"BUILD, PLATFORM, PYTHONS = {(build, platform.reported, PYTHONS)!r}\n"
        f"LONGEST_NAME = {max(len(name) for part in parts.values() for name in part)}\n"
        f"RELEASE_KEYS = {tuple(release_keys)!r}\n"
    ).encode()
    return platform.shebang + zipped(files)


def _install(wheel: Path, platform: Platform, python: str) -> Files:
    with tempfile.TemporaryDirectory() as directory:
        target = ["--target", directory, "--python-version", python, "--python-platform", platform.wheels]
        pinned = ["--only-binary", ":all:", "--constraints", str(HERE / "constraints.txt")]
        uv("pip", "install", "--python", sys.executable, "--link-mode", "copy", *target, *pinned, wheel)
        paths = (path for path in Path(directory).rglob("*") if path.is_file())
        named = {path.relative_to(directory).as_posix(): path for path in paths}
        return {name: path.read_bytes() for name, path in named.items() if _is_shipped(name, path)}


def _is_shipped(name: str, path: Path) -> bool:
    return not (
        _LEFT_OUT_PATHS.match(name) or path.name in _LEFT_OUT_NAMES or path.suffix in _LEFT_OUT_SUFFIXES
    )


def zipped(files: Files, compression: int = zipfile.ZIP_STORED) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)  # dated 1980, whenever it is built
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, files[name], compression)
    return buffer.getvalue()
