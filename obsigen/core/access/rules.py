"""Which paths in a share are hidden, protected or run unasked. The file tools and the fence both ask here."""

import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache

import fence_profiles
import obsigen
from obsigen.core.access.causes import Kind, Rule, SecretName, UserPattern
from obsigen.core.access.credentials import (
    Location,
    credential_at,
    credential_names_in,
)
from obsigen.core.access.exemptions import Made, is_exempt, nothing_made, origin_of
from obsigen.core.access.globs import compile_globs, folded, glob_pattern, matcher, matching
from obsigen.core.access.paths import SharedPath, is_within
from obsigen.core.access.share import Share
from obsigen.core.base.linear_regex import compile_linear
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs
from obsigen.core.system.host import host

SECRET_NAME = Rule(Kind.HIDDEN, SecretName(), anywhere=True)
HISTORY = Rule(Kind.HIDDEN, "git keeps every old file there, masked ones too", anywhere=True)
LENT = Rule(Kind.PROTECTED, "it is a secret file, and only lent", anywhere=True)
OWN_CODE = Rule(Kind.PROTECTED, "it is part of the Runtime's own program")
_GIT_STORE = re.compile(r"(?is)(?:^|/)\.git/(?:modules/.+/)?(?:objects|lfs)(?:/|$)")


def hidden_by(path: SharedPath, made: Made = nothing_made) -> Rule | None:
    if location := credential_at(path.seen):
        return credential_rule(location)
    return _along(path, Kind.HIDDEN) or _by_secret_name(path, made)


def protected_by(path: SharedPath) -> Rule | None:
    if any(is_within(path.seen, code) for code in own_code_in(path.share)):
        return OWN_CODE
    return _along(path, Kind.PROTECTED)


def autorun_by(path: SharedPath) -> Rule | None:
    return _along(path, Kind.AUTORUN)


def may_be_autorun(seen: str, shares: Iterable[Share]) -> bool:
    """False only where `autorun_by` finds nothing. Much faster, for a command that waits at each file."""
    folder, _, name = seen.rpartition("/")
    if _names().autorun_endings(folded(name)) or _may_lie_in_autorun(folder):
        return True
    return any(linked_rule_at(seen, share, Kind.AUTORUN) for share in shares if share.linked)


def hidden_names(directory: SharedPath, names: Collection[str]) -> set[str]:
    """Those of a directory's entries that `hidden_by` would hide, found much faster. For a walk."""
    credentials, sieve = credential_names_in(directory.seen), _names().sieve
    if (
        credentials is None
        or is_in_git_store(directory.parts)
        or _along(directory, Kind.HIDDEN, True)
        or _by_secret_name(directory, is_directory=True)
    ):
        return set(names)
    share, prefix = directory.share, "".join(folded(part) + "/" for part in directory.parts)
    targets = (linked.target for linked in share.linked if linked.rule.kind is Kind.HIDDEN)
    if directory.seen in map(os.path.dirname, targets):
        return {name for name in names if hidden_by(directory.child(name))}
    if not share.hide and not credentials:
        if (together := "/".join(names)).isascii() and not sieve(together):
            return set()
        names = [name for name in names if sieve(name) or not name.isascii()]
    return {
        name
        for name in names
        if name.casefold() in credentials
        or _hidden(share, prefix + folded(name), None)
        or (_has_secret_name(folded(name), None) and _by_secret_name(directory.child(name)))
    }


def linked_rule_at(seen: str, share: Share, kind: Kind) -> Rule | None:
    return next((rule for top, rule in share.linked if rule.kind is kind and is_within(seen, top)), None)


def is_in_git_store(parts: Iterable[str]) -> bool:
    return bool(_GIT_STORE.search("/".join(parts)))


def is_in_a_package(directories: Iterable[str]) -> bool:
    return not _names().packages.isdisjoint(directories)


def is_carried_secret(path: SharedPath, inode: int) -> bool:
    """Whether an opened file is a masked one that was moved to a place where its name is exempt."""
    relative = "/".join(path.parts)
    return _has_secret_name(folded(path.name), False) and bool(
        origin_of(path.absolute, inode, path.share.root) and not is_exempt(path.share, relative, inode)
    )


def rule_for_entry(
    share: Share, relative: str, is_directory: bool, *, by_secret_name: bool = True
) -> Rule | None:
    """The strictest rule that names this very entry. The caller has judged the folders above it."""
    path = folded(relative)
    if hidden := _hidden(share, path, is_directory):
        return hidden
    if by_secret_name and _has_secret_name(path.rpartition("/")[2], is_directory):
        return SECRET_NAME
    return _protected(share, path, is_directory) or _autorun(share, path, is_directory)


def credential_rule(location: Location) -> Rule:
    return Rule(Kind.HIDDEN, f"it is a credential location ({location.name})")


def has_secret_name(path: str) -> bool:
    """By the name alone, with no exemption. For a file that is in no share."""
    *folders, name = folded(path).split("/")
    return not _names().folders.isdisjoint(folders) or _has_secret_name(name, False)


def is_template(name: str) -> bool:
    """Such as `.env.example`, which looks like a secret name and is meant to be read."""
    return _names().readable(folded(name))


@cache
def own_code() -> tuple[str, ...]:
    """The interpreter and everything that it may import. It runs outside the fence."""
    packages = (os.path.dirname(package.__file__ or "") for package in (obsigen, fence_profiles))
    places = (sys.prefix, sys.base_prefix, *filter(None, sys.path), *packages)
    return tuple(dict.fromkeys(map(fs.realpath, places)))


def own_code_in(share: Share) -> list[str]:
    return [code for code in own_code() if code.startswith(share.path + "/")]


def _along(path: SharedPath, kind: Kind, is_directory: bool | None = None) -> Rule | None:
    """The first rule of this kind on an ancestor or on the path. `is_directory` is None if unknown."""
    judge = {Kind.HIDDEN: _hidden, Kind.PROTECTED: _protected, Kind.AUTORUN: _autorun}[kind]
    relative = ""
    if kind is Kind.AUTORUN:
        may_match = any(map(_may_be_autorun, path.parts))
    else:
        may_match = bool(path.share.hide if kind is Kind.HIDDEN else path.share.protect)
    for depth, name in enumerate(path.parts if may_match else (), start=1):
        relative += folded(name)
        if rule := judge(path.share, relative, is_directory if depth == len(path.parts) else True):
            return rule
        relative += "/"
    return linked_rule_at(path.seen, path.share, kind)


@lru_cache(maxsize=1024)
def _may_be_autorun(name: str) -> bool:
    return _names().autorun_endings(folded(name))


@lru_cache(maxsize=64)
def _may_lie_in_autorun(folder: str) -> bool:
    return any(map(_may_be_autorun, folder.split("/")))


def _has_secret_name(name: str, is_directory: bool | None) -> bool:
    names = _names()
    return name in names.folders or (not is_directory and names.files(name) and not names.readable(name))


def _by_secret_name(
    path: SharedPath, made: Made = nothing_made, is_directory: bool | None = None
) -> Rule | None:
    for depth, name in enumerate(path.parts, start=1):
        if _has_secret_name(folded(name), is_directory or depth < len(path.parts)):
            relative = "/".join(path.parts[:depth])
            try:
                inode = fs.lstat(f"{path.share.root}/{relative}").st_ino
            except OSError:
                inode = None
            if not is_exempt(path.share, relative, inode, made):
                return SECRET_NAME
    return None


def _hidden(share: Share, path: str, is_directory: bool | None) -> Rule | None:
    if share.hide and (glob := matching(globs := compile_globs(share.hide), path, is_directory is not False)):
        anywhere = glob.anywhere and not any(other.excepts for other in globs)
        return Rule(Kind.HIDDEN, UserPattern("hide", glob.text), anywhere)
    return None


def _protected(share: Share, path: str, is_directory: bool | None) -> Rule | None:
    if share.protect and (glob := matching(compile_globs(share.protect), path, is_directory is not False)):
        return Rule(Kind.PROTECTED, UserPattern("protect", glob.text))
    return None


def _autorun(share: Share, path: str, is_directory: bool | None) -> Rule | None:
    names, name = _names(), path.rpartition("/")[2]
    if not names.autorun_endings(name):
        return None
    # A share may itself be `.git` or `.vscode`, so the names above it count.
    whole = f"{folded(share.path[1:])}/{path}"
    for rule, paths, files in names.autorun:
        if paths(whole) or (not is_directory and name in files):
            return rule
    return None


class _Names:
    """The lists of `fence_profiles/names.toml`, compiled."""

    def __init__(self) -> None:
        secret, kinds = load_profile("names")["secret"], load_profile("names")["autorun"]["kind"]
        kinds = [kind for kind in kinds if kind.get("system", host.NAME) == host.NAME]
        self.files = _any_of(secret["files"])
        self.readable = _any_of(secret["readable"])
        self.folders = frozenset(secret["folders"])
        self.packages = frozenset(load_profile("names")["packages"]["folders"])
        shapes = (glob_pattern(f"/{name}") for name in secret["files"] + secret["folders"])
        self.sieve = compile_linear(f"(?i)(?:^|/)(?:{'|'.join(shapes)})(?:/|$)")
        """Given ASCII names joined by slashes, whether any may be secret. Far faster than the rule."""
        self.autorun = [
            (Rule(Kind.AUTORUN, kind["reason"]), _any_of(kind["paths"]), kind.get("files", ()))
            for kind in kinds
        ]
        self.autorun_endings = _any_of(
            path.rpartition("/")[2] for kind in kinds for path in kind["paths"] + kind.get("files", [])
        )


_names = cache(_Names)


def _any_of(patterns: Iterable[str]) -> Callable[[str], bool]:
    return matcher(f"**/{pattern.lower()}" for pattern in patterns)
