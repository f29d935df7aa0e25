"""What the zipapp does only on its first start, or when it can't start. Readable by any Python 3."""

import io
import os
import sys
import zipfile

from obsigen_build import PLATFORM, PYTHONS

# These run in the fence, which can't save their bytecode.
_COMPILED_AHEAD = (
    *("obsigen", "docx", "markdown_it", "openpyxl", "PIL", "pptx", "pypdf", "pypdfium2", "pypdfium2_raw"),
    *("reportlab", "ruamel", "xlrd", "xlsxwriter"),
)


def mismatch(platform: str, python: str) -> str:
    """Forge looks for "needs CPython" in this, to tell that another Python would help."""
    if platform.startswith("win32-") and PLATFORM.startswith("win32-") and platform != PLATFORM:
        return (
            "This file needs CPython for 64-bit x86, and was started with one for " + platform + ". "
            'Get "Windows installer (64-bit)" from python.org, and start it with that.'
        )
    if platform != PLATFORM:
        return (
            "This file is for " + PLATFORM + ", and this computer is " + platform + ". Get the file for it."
        )
    newest = ("py -" if sys.platform == "win32" else "python") + PYTHONS[-1]
    return (
        "This file needs CPython " + " or ".join(PYTHONS) + ", and was started with Python " + python + ". "
        "Start it with one of those, as in: " + newest + " " + sys.argv[0]
    )


def builds_for(python: str, builds: str) -> "list[str]":
    """Every unpacked copy for this Python, with those that were broken off."""
    return [os.path.join(builds, name) for name in os.listdir(builds) if name.endswith("-" + python)]


def fill(directory: str, archive: str, python: str) -> None:
    import compileall

    try:
        with zipfile.ZipFile(archive) as outer:
            for part in (name for name in outer.namelist() if _is_part_for(python, name)):
                with zipfile.ZipFile(io.BytesIO(outer.read(part))) as inner:
                    inner.extractall(directory)
    except zipfile.BadZipFile:
        sys.exit(archive + " is damaged. Download it again, and compare it with SHA256SUMS.")
    for package in _COMPILED_AHEAD:
        compileall.compile_dir(os.path.join(directory, package), quiet=2)


def _is_part_for(python: str, name: str) -> bool:
    """A part is named for the Pythons that use it, as libraries/3.11+3.12.zip."""
    part = os.path.splitext(os.path.basename(name))[0]
    return name.startswith("libraries/") and (part == "common" or python in part.split("+"))
