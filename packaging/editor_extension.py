"""Makes Obsigen Forge's .vsix: a zip of the bundled extension, the zipapp and two XML files."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

from single_file import HERE, Files, zipped

from obsigen import __version__

FORGE = HERE.parent / "forge"
_BUNDLES = {
    "host=src/host/extension.ts": ("--platform=node", "--target=node20", "--external:vscode"),
    "reader=src/panel/reader.ts": ("--platform=browser", "--target=chrome128"),
    "comparison=src/panel/comparison.ts": ("--platform=browser", "--target=chrome128"),
    "panel=src/panel/panel.ts": ("--platform=browser", "--target=chrome128"),
}
_NOT_SHIPPED = ("scripts", "prettier", "dependencies", "devDependencies", "private")
_TYPES = {
    "css": "text/css",
    "js": "text/javascript",
    "json": "application/json",
    "md": "text/markdown",
    "pyz": "application/zip",
    "svg": "image/svg+xml",
    "txt": "text/plain",
    "vsixmanifest": "text/xml",
}
_MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata>
    <Identity Language="en-US" Id="{name}" Version="{version}" Publisher="{publisher}"/>
    <DisplayName>{displayName}</DisplayName>
    <Description>{description}</Description>
    <License>extension/LICENSE.txt</License>
  </Metadata>
  <Installation><InstallationTarget Id="Microsoft.VisualStudio.Code"/></Installation>
  <Dependencies/>
  <Assets>
    <Asset Type="Microsoft.VisualStudio.Code.Manifest" Path="extension/package.json" Addressable="true"/>
  </Assets>
</PackageManifest>
"""


def vsix(zipapp: bytes) -> bytes:
    """It names no target platform, so that on the wrong one it installs and says which file to get."""
    package = json.loads((FORGE / "package.json").read_bytes()) | {"version": __version__}
    shipped = {name: value for name, value in package.items() if name not in _NOT_SHIPPED}
    files = {
        **_bundles(),
        "package.json": json.dumps(shipped, indent=2).encode(),
        "README.md": (FORGE / "README.md").read_bytes(),
        "LICENSE.txt": _licences(),
        "media/mark.svg": (FORGE / "media/mark.svg").read_bytes(),
        "obsigen-runtime.pyz": zipapp,
    }
    words = {name: escape(value) for name, value in package.items() if isinstance(value, str)}
    types = "".join(f'<Default Extension=".{end}" ContentType="{kind}"/>' for end, kind in _TYPES.items())
    namespace = "http://schemas.openxmlformats.org/package/2006/content-types"
    around = {
        "extension.vsixmanifest": _MANIFEST.format_map(words).encode(),
        "[Content_Types].xml": f'<Types xmlns="{namespace}">{types}</Types>'.encode(),
    }
    return zipped(around | {f"extension/{name}": data for name, data in files.items()})


def _bundles() -> Files:
    """Not minified, so that a reviewer can read what is installed."""
    esbuild = FORGE / "node_modules/.bin/esbuild"
    if not esbuild.exists():
        sys.exit("Forge's build tools are not installed. Build with `./dev build`, which installs them.")
    with tempfile.TemporaryDirectory() as out:
        for entry, options in _BUNDLES.items():
            usual = ("--bundle", "--preserve-symlinks", "--log-level=warning", f"--outdir={out}")
            subprocess.run([esbuild, entry, *usual, *options], cwd=FORGE, check=True)
        return {f"out/{path.name}": path.read_bytes() for path in Path(out).iterdir()}


def _licences() -> bytes:
    locked = json.loads((FORGE / "package-lock.json").read_bytes())["packages"]
    texts = [(HERE.parent / "LICENSE").read_bytes()]
    for place, library in locked.items():
        if place and not library.get("dev"):
            heading = f"== {place.removeprefix('node_modules/')} {library['version']}\n\n"
            texts.append(heading.encode() + min((FORGE / place).glob("LICENSE*")).read_bytes())
    return b"\n\n".join(texts)
