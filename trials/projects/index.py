"""One index for pip, npm and Maven on loopback, as a company's mirror would be."""

import base64
import hashlib
import json
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# Under a name, since programs keep loopback addresses away from a proxy.
NAME, ADDRESS = "mirror.example", "127.0.0.2"
HOSTS_FILE = f"127.0.0.1 localhost\n::1 localhost\n{ADDRESS} {NAME}\n"


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None: ...


@contextmanager
def serving(store: Path, home: Path) -> Iterator[str]:
    """Names itself in the user's settings, beside made-up tokens, and gives its host and port."""
    (root := home.with_name("index")).mkdir()
    with ThreadingHTTPServer((ADDRESS, 0), partial(_Handler, directory=str(root))) as server:
        host = f"{NAME}:{server.server_port}"
        _lay_out(store, root, f"http://{host}")
        for name, text in _settings(host).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield host
        server.shutdown()


def _settings(host: str) -> dict[str, str]:
    mirror = f"<mirror><id>company</id><mirrorOf>*</mirrorOf><url>http://{host}/maven</url></mirror>"
    return {
        ".config/pip/pip.conf": f"[global]\nindex-url = http://staff:made-up@{host}/simple\n"
        f"trusted-host = {NAME}\n",
        ".config/uv/uv.toml": f'[[index]]\nurl = "http://{host}/simple"\ndefault = true\n',
        ".npmrc": f"registry=http://{host}/npm/\n//{host}/npm/:_authToken=made-up\n",
        ".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>",
        ".gitconfig": "[user]\nname = Staff\nemail = staff@example.com\n",
    }


def _lay_out(store: Path, root: Path, url: str) -> None:
    (root / "maven").symlink_to("/usr/share/maven-repo")
    (root / "tarballs").symlink_to(store / "tarballs")
    for wheel in store.glob("wheels/*"):
        folder = root / "simple" / wheel.name.partition("-")[0].lower().replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / wheel.name).symlink_to(wheel)
    packages: dict[str, dict[str, Any]] = {}
    for tarball in store.glob("tarballs/*"):
        manifest = _manifest(tarball)
        digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
        manifest["dist"] = {"tarball": f"{url}/tarballs/{tarball.name}", "integrity": f"sha512-{digest}"}
        packages.setdefault(manifest["name"], {})[manifest["version"]] = manifest
    for name, versions in packages.items():
        (file := root / "npm" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            json.dumps({"name": name, "versions": versions, "dist-tags": {"latest": max(versions)}})
        )


def _manifest(tarball: Path) -> Any:
    with tarfile.open(tarball) as archive:
        member = next(member for member in archive if member.name.split("/")[1:] == ["package.json"])
        file = archive.extractfile(member)
        assert file
        return json.load(file)
