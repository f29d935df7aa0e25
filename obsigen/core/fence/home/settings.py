"""The settings that a command gets in place of the user's, as files for one read-only directory.

git keeps the user's name and habits, but not their tokens and signing key.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from obsigen.core.access.causes import Kind
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.secret_values import looks_secret
from obsigen.core.fence.home.caches import Borrowed, borrowed_caches, pnpm_store
from obsigen.core.fence.home.git_briefing import GitTerms, front_files
from obsigen.core.fence.home.layout import make_link
from obsigen.core.fence.home.mirrors import HERE, Mirrors, users_mirrors, users_text, without_credentials
from obsigen.core.system.programs import git_home, list_settings, users_git_files

# For a git that is started by its full path. Without it `git commit -a` records a masked file as emptied.
_KEEP_MASKED = "if test -s %f; then cat; else git cat-file blob :./%f 2>&- || true; fi"
# Up to pnpm 10, and from 11. A variable would make npm warn of an unknown setting.
_PNPM_FILES = {"rc": "store-dir={}\n", "config.yaml": "storeDir: {}\n"}


@dataclass(frozen=True, slots=True)
class UserSettings:
    has_git: bool
    git_settings: tuple[tuple[str, str], ...]
    ignores: str
    attributes: str
    mirrors: Mirrors
    borrowed: tuple[Borrowed, ...]
    pnpm_store: str | None

    def point_to(self, directory: str, *, home: str, cache: str, cache_seen: str) -> dict[str, str]:
        """Makes the links by which some tools find mirrors and caches, and gives others' variables."""
        for folder in (".config", ".settings") if self.pnpm_store else ():
            for name in _PNPM_FILES:
                make_link(home, f"{folder}/pnpm/{name}", f"{directory}/pnpm/{name}")
        if self.has_git:  # pre-commit and tox drop the variable that names it
            make_link(home, ".gitconfig", f"{directory}/config")
        for link, target in self.mirrors.links:
            base, _, relative = link.partition("/")
            make_link(home if base == "home" else cache, relative, target.replace(HERE, directory))
        variables = {each.variable: f"{cache_seen}/{each.lay_out(cache)}" for each in self.borrowed}
        return variables | {name: value.replace(HERE, directory) for name, value in self.mirrors.variables}


def read_user_settings(share: Share, shares: tuple[Share, ...]) -> UserSettings:
    listed = []
    if any(map(os.path.exists, users_git_files())):
        with suppress(OSError, subprocess.TimeoutExpired):
            # In the share, so that `includeIf` picks the right identity.
            listed = list_settings(share.path, "--global", "--includes")
    ignores, attributes = (
        users_text(dict(listed).get(key, f"{git_home()}/{name}"), shares)
        for key, name in (("core.excludesfile", "ignore"), ("core.attributesfile", "attributes"))
    )
    has_git = bool(shutil.which("git"))
    caches = tuple(borrowed_caches(share, shares)), pnpm_store(share, shares)
    return UserSettings(
        has_git, tuple(_harmless(listed)), ignores, attributes, users_mirrors(shares), *caches
    )


@lru_cache(maxsize=4)
def settings_files(users: UserSettings, directory: str, terms: GitTerms) -> tuple[tuple[str, str], ...]:
    """The name and text of each file that belongs in `directory`."""
    files = _git_files(users, directory, terms) | (front_files(directory, terms) if users.has_git else {})
    files |= {name: text.replace(HERE, directory) for name, text in users.mirrors.files}
    for name, text in _PNPM_FILES.items() if users.pnpm_store else ():
        store = text.format(json.dumps(users.pnpm_store, ensure_ascii=False))
        files[f"pnpm/{name}"] = store + files.get(f"pnpm/{name}", "")
    return tuple(files.items())


def _git_files(users: UserSettings, directory: str, terms: GitTerms) -> dict[str, str]:
    settings = (
        *users.git_settings,
        ("core.attributesFile", f"{directory}/attributes"),
        ("filter.masked.clean", _KEEP_MASKED),
        # Both would carry on in the background, and be killed when the command ends.
        ("gc.autoDetach", "false"),
        ("maintenance.autoDetach", "false"),
    )
    if not (terms.unlocked or terms.watched):
        settings += (("branch.autoSetupMerge", "false"),)  # or `git checkout -b` would write .git/config
    if terms.read_only:
        # `git status` runs unasked, and must not take programs to run from a repository that a turn forged.
        settings += (("safe.bareRepository", "explicit"),)
    common = "".join(_setting(key, value) for key, value in settings)
    # By name alone, since a mask goes along when its folder is renamed.
    masked = {os.path.basename(path) for _, path, rule in terms.guarded() if rule.kind is Kind.HIDDEN}
    patterns = [re.sub(r"[\\*?\[!# ]", r"\\\g<0>", name).replace("\n", "?") for name in sorted(masked)]
    return {
        "config": common + _setting("core.excludesFile", f"{directory}/ignore"),
        "ignore": "\n".join((users.ignores, *patterns)),
        "plain-config": common + _setting("core.excludesFile", f"{directory}/plain-ignore"),
        "plain-ignore": users.ignores,
        "attributes": "\n".join((users.attributes, *(f"{_quoted(name)} filter=masked" for name in patterns))),
    }


def _harmless(listed: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    allowed = load_profile("environment")["git"]["settings"]
    for key, value in listed:
        if mirror := re.fullmatch(r"url\.(https?://.*)\.insteadof", key):
            if (address := without_credentials(mirror[1])) and not looks_secret("", value):
                yield f"url.{address}.insteadof", value
        elif any(fnmatchcase(key, pattern) for pattern in allowed) and not looks_secret("", value):
            yield key, value


def _setting(key: str, value: str) -> str:
    section, _, name = key.rpartition(".")
    section, _, subsection = section.partition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
