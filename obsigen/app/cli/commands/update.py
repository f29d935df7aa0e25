"""Install the newer release that the tenant offers, if a key that this device already trusts has signed it.

Nothing updates by itself, and no tenant can start an update or add a key.

Examples:
  obsigen-runtime update
  obsigen-runtime update --check     only say whether there is one
"""

import argparse
import base64
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import BaseModel, Field, ValidationError

from obsigen import __version__
from obsigen.core.access.policy import Policy, load_policy
from obsigen.core.access.share import load_settings
from obsigen.core.audit.events import DeviceChanged, record
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system import fs
from obsigen.dialogs.console import say, styled
from obsigen.wire.link.dialer import Dialer, parse_tenant
from obsigen.wire.link.status import is_newer, is_running
from obsigen.wire.link.web import MAX_ANSWER_BYTES, request

_COMMENT = b"trusted comment: "
# A key and a signature both start with two bytes for the algorithm and eight for the key's id.
_BODY = 10

_MANIFEST = "obsigen-release.json"
_UNCHANGED = "Nothing was installed. Tell the tenant's administrator."

_TRIAL_S = 300


def is_signed(content: bytes, signature_file: bytes, keys: Iterable[str]) -> bool:
    """Whether one of the keys signed both the content and the signature's comment, in minisign's format."""
    try:
        _, first, comment, second = signature_file.splitlines()[:4]
        signature, of_comment = base64.b64decode(first), base64.b64decode(second)
    except ValueError:
        return False
    signed = {b"ED": hashlib.blake2b(content).digest(), b"Ed": content}.get(signature[:2])
    if signed is None:
        return False
    for key in map(base64.b64decode, keys):
        public = Ed25519PublicKey.from_public_bytes(key[_BODY:])
        try:
            public.verify(signature[_BODY:], signed)
            public.verify(of_comment, signature[_BODY:] + comment.removeprefix(_COMMENT))
        except InvalidSignature:
            continue
        return True
    return False


class Program(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9._-]+$")
    size: int = Field(gt=0)
    sha256: str


class Release(BaseModel):
    version: Literal[1]
    product: Literal["obsigen-runtime"]
    release: str = Field(pattern=r"^[0-9][0-9A-Za-z.+-]{0,39}$")
    files: dict[str, Program]


def offered_release(dialer: Dialer, keys: Sequence[str]) -> Release:
    """The tenant only carries a release: nothing is believed that a trusted key did not sign."""
    manifest = _download(dialer, _MANIFEST)
    if manifest is None:
        raise Problem(f"{dialer.tenant} offers no release. Ask its administrator for the newest Runtime.")
    if not is_signed(manifest, _download(dialer, f"{_MANIFEST}.minisig") or b"", keys):
        raise Problem(
            f"The release at {dialer.tenant} is not signed by a key that is trusted here. {_UNCHANGED}"
        )
    try:
        return Release.model_validate_json(manifest)
    except ValidationError:
        raise Problem(
            f"This Runtime can't read that release. Install it from {dialer.tenant}/download."
        ) from None


def download_program(dialer: Dialer, release: Release, platform: str) -> bytes:
    program = release.files.get(platform)
    content = _download(dialer, program.name, program.size) if program else None
    if program is None or content is None:
        raise Problem(f"Release {release.release} has no file for {platform} there. {_UNCHANGED}")
    if hashlib.sha256(content).hexdigest() != program.sha256:
        raise Problem(f"{program.name} at {dialer.tenant} is not the file that was signed. {_UNCHANGED}")
    return content


@dataclass(frozen=True, slots=True)
class Zipapp:
    path: Path
    platform: str
    release_keys: tuple[str, ...]


def running_zipapp() -> Zipapp:
    build = sys.modules.get("obsigen_build")  # what the zipapp's bootstrap loaded
    if build is None or build.__file__ is None:
        raise Problem("This Runtime was installed with pip or runs from a checkout. Update it the same way.")
    path = Path(build.__file__).parent.resolve()
    if path.is_relative_to("/usr/bin"):
        raise Problem("This Runtime belongs to a Debian package. Install the newer package with apt.")
    return Zipapp(path, build.PLATFORM, build.RELEASE_KEYS)


@contextmanager
def replacing(zipapp: Zipapp, content: bytes) -> Iterator[None]:
    """Checks that the new file starts, runs the body, and then replaces the old file in one step."""
    # Not in a private folder: on Windows a file keeps the rights of the folder in which it was made.
    draft = zipapp.path.with_name(f".obsigen-update-{os.urandom(4).hex()}.pyz")
    try:
        _write_draft(draft, content, zipapp.path)
        trial = subprocess.run(
            [sys.executable, draft, "--version"], capture_output=True, errors="replace", timeout=_TRIAL_S
        )
        if trial.returncode:
            cause = visible(trial.stderr.strip()[-400:])
            raise Problem(f"The new release does not start on this computer, so this one stays. {cause}")
        yield
        _put_in_place(draft, zipapp.path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _write_draft(draft: Path, content: bytes, old: Path) -> None:
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
            file.flush()
            fs.sync(file.fileno())
        shutil.copymode(old, draft)
    except OSError as error:
        raise Problem(
            f"You can't change {visible(str(old))}: {error.strerror}. Ask whoever installed it to update it."
        ) from None


def _put_in_place(draft: Path, old: Path) -> None:
    """The Runtime runs from its unpacked copy, so even on Windows it does not hold its own file open."""
    try:
        fs.rename(draft, old)
    except OSError as error:
        raise Problem(
            f"Can't replace {visible(str(old))}: {error.strerror}. If it is open in another program, close "
            "that and update again. Otherwise ask whoever installed it."
        ) from None


def _download(dialer: Dialer, name: str, most_bytes: int = 0) -> bytes | None:
    answer = request(dialer, f"/download/{name}", most_bytes=most_bytes + MAX_ANSWER_BYTES)
    if answer.status not in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
        raise answer.failure(dialer.tenant)
    return answer.body if answer.status == HTTPStatus.OK else None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="install nothing")


def run(arguments: argparse.Namespace) -> None:
    zipapp, policy = running_zipapp(), load_policy()
    dialer = _dialer(policy)
    release = offered_release(dialer, trusted_keys(zipapp, policy))
    if not is_newer(release.release, __version__):
        say(f"There is nothing newer: this is {__version__}, and {dialer.tenant} offers {release.release}.")
    elif arguments.check:
        say(
            f"{release.release} is on offer, and this is {__version__}. `obsigen-runtime update` installs it."
        )
    else:
        with replacing(zipapp, download_program(dialer, release, zipapp.platform)):
            record(DeviceChanged(action="update", subject=release.release))
        say(f"{styled('Updated', 'green')} from {__version__} to {release.release}.")
        if is_running():
            say("The Runtime that is running is still the old one. Stop it, and start `obsigen-runtime run`.")


def _dialer(policy: Policy) -> Dialer:
    settings = load_settings()
    address = policy.tenant or settings.tenant_url
    policy.check_tenant(address or "")
    if not address:
        raise Problem("Updates come from your tenant. Run `obsigen-runtime login TENANT_URL` first.")
    tenant = parse_tenant(address)
    return Dialer(tenant, settings.ca_file if settings.tenant_url == str(tenant) else None)


def trusted_keys(zipapp: Zipapp, policy: Policy) -> tuple[str, ...]:
    pinned = policy.rules.release_keys if policy.rules else None
    if keys := zipapp.release_keys if pinned is None else pinned:
        return keys
    cause = "This build was not signed" if pinned is None else "Your administrator's policy names no key"
    raise Problem(f"{cause}, so no release is trusted here. Ask your administrator for the newest Runtime.")
