"""`./dev build`: everything that ships, into dist/."""

import argparse
import hashlib
import os
import shutil
import sys
from pathlib import Path

from debian_package import write_deb
from manual_page import manual_page
from single_file import HERE, PLATFORMS, contents, libraries, uv, zipapp

from obsigen.core.visible import size_text


def main() -> None:
    parser = argparse.ArgumentParser("./dev build", description=__doc__)
    parser.add_argument("--all", action="store_true", help="also build for the other platforms")
    parser.add_argument("--into", type=Path, default=HERE.parent / "dist", metavar="DIR")
    arguments = parser.parse_args()
    here = f"{sys.platform}-{os.uname().machine}"
    platforms = [platform for platform in PLATFORMS if arguments.all or platform.reported == here]
    if not platforms:
        sys.exit(f"There is no zipapp for {here}. Pass --all to build the others, or install with pip.")

    dist: Path = arguments.into
    dist.mkdir(parents=True, exist_ok=True)
    for old in dist.glob("obsigen[-_]*"):
        old.unlink()
    for project in (HERE.parent, HERE.parent / "tenant"):
        pins = ["--build-constraints", str(HERE / "constraints.txt")]
        uv("build", "--wheel", "--python", sys.executable, *pins, "--out-dir", dist, project)
    manual = manual_page()
    (dist / "obsigen-runtime.1").write_text(manual)
    for platform in platforms:
        parts = libraries(next(dist.glob("obsigen_runtime-*.whl")), platform)
        program = dist / (
            "obsigen-runtime.pyz" if platform.reported == here else f"obsigen-runtime-{platform.name}.pyz"
        )
        program.write_bytes(zipapp(parts, platform))
        program.chmod(0o755)
        program.with_suffix(".contents.txt").write_text(contents(parts))
        if platform.debian and shutil.which("dpkg-deb"):
            write_deb(program.read_bytes(), manual, platform.debian, dist)
    _write_checksums(dist)


def _write_checksums(dist: Path) -> None:
    built = sorted(dist.glob("obsigen[-_]*"))
    lines = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in built)
    (dist / "SHA256SUMS").write_text("".join(lines))
    for path in built:
        print(f"{size_text(path.stat().st_size):>10}  {Path(dist.name, path.name)}")


if __name__ == "__main__":
    main()
