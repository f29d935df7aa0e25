"""Installs conda-forge's PostgreSQL, Valkey and Ollama into a folder, with no conda and no system service.

The newest Python that the zipapp serves comes with them, for the packaging tests.

python -m harness.install_stores FOLDER
"""

import asyncio
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = ("postgresql 17.*", "valkey-server >=8", "ollama >=0.24 cpu*", "python 3.15.* *_cp315")


async def install_into(folder: Path, packages: Sequence[str] = PACKAGES) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
        await install(records, folder, cache_dir=Path(cache), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_into(Path(sys.argv[1]).resolve()))
