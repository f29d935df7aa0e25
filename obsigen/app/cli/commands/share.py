"""Share one folder with the agent. On a folder that is already shared, change only the options given.

A new share and a stricter option hold at once. A turn under way keeps its stricter terms until it ends.

Examples:
  obsigen-runtime share ~/Reports
  obsigen-runtime share ~/code/app --verify "npm test" --allow "npm test" --protect "migrations/"
  obsigen-runtime share ~/code/app --no-allow "npm test"
  obsigen-runtime share ~/code/app --reveal "tests/certs/" --lend .env
  obsigen-runtime share ~/code/app --host registry.npmjs.org --host localhost:5432
  obsigen-runtime share ~/Contracts --read-only --network off
"""

import argparse
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path

from obsigen.app.cli.arguments import share_called
from obsigen.app.cli.share_options import add_options, describe_share, from_the_folder, with_options
from obsigen.core.access.causes import Kind
from obsigen.core.access.eligibility import check_name, check_shareable
from obsigen.core.access.exemptions import remember_origins
from obsigen.core.access.globs import compile_globs, folded, matching
from obsigen.core.access.hosts import canonical_host
from obsigen.core.access.index import Entry, ShareIndex
from obsigen.core.access.paths import SharedPath, other_case, real_path, shown_name
from obsigen.core.access.policy import load_policy
from obsigen.core.access.rules import SECRET_NAME, hidden_by, hidden_names
from obsigen.core.access.share import Network, Share, editing_settings
from obsigen.core.audit.events import DeviceChanged, record
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import home_as_tilde, some_of, visible
from obsigen.core.state.control import signal_runtimes
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.programs import tracked_files
from obsigen.dialogs.console import say, warn
from obsigen.wire.link.status import load_login

_LISTED = 10
_MOST_REPOSITORIES = 50

_SAMPLE_BYTES = 256 * 1024
_NPM_TEST = r'"test"\s*:\s*"(?!echo \\"Error: no test)'
# For guessing a project's test command: a file, what it must hold, and the command. The first fit wins.
_SIGNS = (
    ("Makefile", r"(?m)^test\s*:", "make test"),
    ("package.json", _NPM_TEST, "npm test"),
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("pytest.ini", "", "{python} -m pytest"),
    ("conftest.py", "", "{python} -m pytest"),
    ("pyproject.toml", "pytest", "{python} -m pytest"),
    ("setup.cfg", "pytest", "{python} -m pytest"),
    ("composer.json", r'"test"\s*:', "composer test"),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("Makefile", r"(?m)^check\s*:", "make check"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="the folder")
    add_options(parser)


def run(arguments: argparse.Namespace) -> None:
    path = _folder(arguments.path)
    with editing_settings() as settings:
        known = next((share for share in settings.shares if share.path == path), None)
        others = [share for share in settings.shares if share is not known]
        before = known or _new_share(path, others)
        share = with_options(before, arguments)
        _check_name_is_free(share.name, others)
        in_force = _within_policy(before, share, arguments)
        record(DeviceChanged(action="share", subject=shown_name(share.name)))
        kept = [share if other is known else other for other in settings.shares]
        settings.shares = (*kept,) if known else (*kept, share)
    say("Changed:" if known else "Sharing:")
    say("\n".join(describe_share(in_force)))
    if added := [from_the_folder(pattern, share) for pattern in arguments.reveal]:
        _reveal(in_force, added)
    if added := [from_the_folder(pattern, share) for pattern in arguments.lend]:
        _name_lent(in_force, added)
    _name_tracked_secrets(in_force)
    _advise(share, known)


def _reveal(share: Share, patterns: Sequence[str]) -> None:
    """Names the files that the patterns reveal. Since the user sees the list, moved files count too."""
    for pattern, found in _masked_by_pattern(share, patterns):
        remember_origins(
            ((f"{share.root}/{entry.relative}", entry.identity[1]) for entry in found), share.root
        )
        rules = {entry.relative: hidden_by(_at(share, entry.relative)) for entry in found}
        if shown := sorted(name for name, rule in rules.items() if not rule):
            say(visible(f"Revealed: {some_of(shown, _LISTED)}"))
        for reason in {rule.reason for rule in rules.values() if rule}:
            names = sorted(name for name, rule in rules.items() if rule and rule.reason == reason)
            warn(visible(f"Still masked, because {reason}: {some_of(names, _LISTED)}"))
        if not found:
            warn(visible(f"--reveal {pattern} matches no masked file now. It will hold for new ones."))


def _name_lent(share: Share, patterns: Sequence[str]) -> None:
    for pattern, found in _masked_by_pattern(share, patterns):
        rules = {name: hidden_by(_at(share, name)) for name in sorted(entry.relative for entry in found)}
        if lent := [name for name, rule in rules.items() if rule is SECRET_NAME]:
            say(visible(f"Lent to approved commands: {some_of(lent, _LISTED)}"))
        for name, rule in rules.items():
            if rule and rule is not SECRET_NAME:
                warn(visible(f"Not lent, because {rule.reason}: {name}"))
        if not any(rules.values()):
            warn(visible(f"--lend {pattern} matches no masked file now. It will hold for new ones."))


def _masked_by_pattern(share: Share, patterns: Sequence[str]) -> Iterator[tuple[str, list[Entry]]]:
    with closing(ShareIndex(share)) as index:
        masked = [entry for entry in index.entries() if entry.rule.kind is Kind.HIDDEN]
    for pattern in compile_globs(tuple(patterns)):
        yield pattern.text, [entry for entry in masked if matching((pattern,), folded(entry.relative), True)]


def _name_tracked_secrets(share: Share) -> None:
    if names := sorted(_tracked_secrets(share)):
        say(visible(f"Tracked by git, but masked for their names: {some_of(names, _LISTED)}"))
        say("Commands find them empty. Use --lend GLOB if programs need them, or --reveal GLOB if no secret.")


def _tracked_secrets(share: Share) -> Iterator[str]:
    inner = glob.glob("*/.git", root_dir=share.path)[:_MOST_REPOSITORIES]
    by_folder: dict[str, list[str]] = {}
    for prefix in ("", *(path.removesuffix(".git") for path in inner)):
        for name in tracked_files(f"{share.path}/{prefix}"):
            folder, _, last = (prefix + name).rpartition("/")
            if not {"", ".", ".."} & set((prefix + name).split("/")):
                by_folder.setdefault(folder, []).append(last)
    for folder, names in by_folder.items():
        for name in hidden_names(directory := _at(share, folder), names):
            if hidden_by(path := directory.child(name)) is SECRET_NAME and os.path.lexists(path.absolute):
                yield "/".join(path.parts)


def _at(share: Share, relative: str) -> SharedPath:
    return SharedPath(share, tuple(filter(None, relative.split("/"))))


def _suggest_test_command(folder: str) -> str | None:
    python = ".venv/bin/python" if Path(folder, ".venv/bin/python").exists() else "python3"
    found = (command for name, pattern, command in _SIGNS if _holds(Path(folder, name), pattern))
    return next((command.format(python=python) for command in found), None)


def _holds(path: Path, pattern: str) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
    except OSError:
        return False
    # Dropping NULs and marks reads the ASCII in UTF-16 too.
    return re.search(pattern, start.replace(b"\0", b"").decode("ascii", errors="ignore")) is not None


def _within_policy(before: Share, share: Share, arguments: argparse.Namespace) -> Share:
    """Only what was typed is refused. What the share had already is capped, here as in every call."""
    policy = load_policy()
    capped = policy.cap(before) or before
    typed = {name: getattr(share, name) for name, _ in capped if vars(arguments).get(name) is not None}
    for name in ("allow", "env", "see", "reveal", "lend"):
        given = map(real_path, arguments.see) if name == "see" else getattr(arguments, name)
        typed[name] = tuple(given)
    typed["hosts"] = tuple(map(canonical_host, arguments.host))
    policy.check_share(capped.model_copy(update=typed | {"path": share.path}))
    return policy.cap(share) or share


def _folder(typed: str) -> str:
    if not typed:
        raise Problem("The path is empty. Name a folder, such as ~/Reports.")
    path = real_path(typed)
    check_shareable(path)
    shown = home_as_tilde(path)
    if not os.path.lexists(path):
        near = other_case(*os.path.split(path))
        advice = f'Did you mean "{near}"?' if near else "Check the path, or make the folder first."
        raise Problem(f"Can't share {shown}: it does not exist. {advice}")
    if not os.path.isdir(path):
        raise Problem(f"Can't share {shown}: it is not a folder. Share the folder that holds it.")
    if not fs.access(path, os.R_OK | os.X_OK):
        raise Problem(f"Can't share {shown}: you may not open it. Check its permissions.")
    return path


def _new_share(path: str, others: Sequence[Share]) -> Share:
    """With a name that is free, and the defaults as far as the administrator allows them."""
    own = shown_name(os.path.basename(path)).replace("\\", "-").replace("~", "-")
    names = (own if number == 1 else f"{own}-{number}" for number in count(1))
    share = Share(name=next(name for name in names if not share_called(name, others)), path=path)
    capped = load_policy().cap(share) or share
    return share.model_copy(update={"network": capped.network, "ask": capped.ask})


def _check_name_is_free(name: str, others: Sequence[Share]) -> None:
    check_name(name)
    if holder := share_called(name, others):
        raise Problem(
            f'{home_as_tilde(holder.path)} is already shared as "{holder.name}". Pick another --name.'
        )


def _advise(share: Share, known: Share | None) -> None:
    if share.network is Network.ON and host.FENCE:
        from obsigen.core.fence.fence import new_backend

        if caveat := new_backend().caveats().get("abstract_sockets"):
            warn(caveat)
    running = signal_runtimes()
    if known and running and known.tightened_by(share) != share:
        say("A turn that is under way keeps its stricter terms. The next one gets these.")
    may_verify = host.FENCE and not (known or share.verify or share.read_only)
    test = _suggest_test_command(share.path) if may_verify else None
    if test and (load_policy().cap(share.model_copy(update={"verify": test})) or share).verify:
        say(f'To check each turn\'s changes, share it again with --verify "{test}".')
    if not known and not running:
        say("Next: obsigen-runtime " + ("run" if load_login() else "login TENANT_URL, or stdio in an editor"))
