"""Finds, before each call, the rules that reach a file under another name, and keeps what it found.

A rule follows a symbolic link to its target and a masked file to its hard links. An autorun setting extends
its rule to the scripts that it names. A rule on names still misses a backup or a copy, so the same look
learns the secret values, which are then redacted wherever they turn up. They are never stored or sent.
"""

import glob
import os
import stat
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import chain, islice
from typing import NamedTuple

from obsigen.core.access.autorun_targets import TargetSearch
from obsigen.core.access.causes import Kind, Link, LinkedRule, Rule
from obsigen.core.access.credentials import present_credentials
from obsigen.core.access.exemptions import Made, is_exempt, is_open_place, nothing_made
from obsigen.core.access.index import UNLISTABLE, Entry, Identity, ShareIndex, identity_of
from obsigen.core.access.paths import is_within, locate, shown_name
from obsigen.core.access.rules import SECRET_NAME, has_secret_name, is_template
from obsigen.core.access.share import Share
from obsigen.core.base.encodings import settings_text
from obsigen.core.base.errors import Refusal
from obsigen.core.base.limits import KIB
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.redaction import known_values
from obsigen.core.base.secret_settings import may_hold_lone_secret
from obsigen.core.base.secret_values import (
    lone_secret,
    looks_secret,
    values_in_secret_file,
    values_in_settings,
    values_in_text,
)
from obsigen.core.system import fs
from obsigen.core.system.programs import users_git_files
from obsigen.core.system.storage import stamp_at, stamp_of, unchanged

_ACCOUNT_SECONDS = 30
"""How often the user's own credential files are read again."""
_WAIT_SECONDS = 2
"""The longest that a call waits for the walk of a large share."""
_REST_PER_WALK = 10
"""After a walk, its result is reused for this many times as long as it took."""
_FEW_MASKED = 32
_REST_PER_READING = 20
"""The same, after reading more than a few masked files and finding no change."""
_MOST_IN_A_FOLDER = 1000

_LARGEST_BYTES = 256 * KIB
_MOST_NAMED = 200
_MOST_WALKED = 5000
# In a credential location that is a folder, these hold text. The rest are key stores and caches.
_ACCOUNT_FILES = ("credentials", "credentials.toml", "credentials.tfrc.json", "config.json", "hosts.yml")


class Surveys:
    """The index of each share in use, and what has been found through it."""

    def __init__(self) -> None:
        self._surveys: dict[object, _Survey] = {}
        self._account_due = 0.0
        self._lock = threading.Lock()

    def index(self, share: Share) -> ShareIndex:
        return self._survey(share).share_index

    def linked_rules(self, shares: Sequence[Share], made: Made = nothing_made) -> tuple[LinkedRule, ...]:
        """Also brings the known secret values up to date."""
        if (now := time.monotonic()) >= self._account_due:
            learn_account_values()
            self._account_due = now + _ACCOUNT_SECONDS
        rules: list[LinkedRule] = []
        for share in shares:
            index, links, masked = self._survey(share)
            found = links.links(index)
            rules += (*linked_rules(share, found, shares), *autorun_targets(share, found, shares))
            rules += masked.look(share, links.hidden, made)
        return tuple(rules)

    def keep_only(self, shares: Sequence[Share]) -> None:
        self._drop(lambda key: key not in map(_key, shares))

    def forget(self, shares: Sequence[Share]) -> None:
        self._drop(lambda key: key in map(_key, shares))

    def _survey(self, share: Share) -> "_Survey":
        with self._lock:
            if (key := _key(share)) not in self._surveys:
                self._surveys[key] = _Survey(ShareIndex(share), LinkSurvey(), _MaskedFiles())
            return self._surveys[key]

    def _drop(self, unwanted: Callable[[object], bool]) -> None:
        with self._lock:
            dropped = [self._surveys.pop(key) for key in list(self._surveys) if unwanted(key)]
        for survey in dropped:
            survey.share_index.close()


def with_linked_rules(shares: Sequence[Share]) -> list[Share]:
    """The shares as a tool's call would get them, from a fresh walk. For a command such as `apply`."""
    surveys, present = Surveys(), [share for share in shares if os.path.isdir(share.root)]
    try:
        for share in present:
            with suppress(Refusal):  # walk to the end now, since `linked_rules` waits only briefly
                surveys.index(share).entries()
        linked = surveys.linked_rules(present)
    finally:
        surveys.keep_only(())
    return [share.model_copy(update={"linked": linked}) for share in shares]


def linked_rules(share: Share, entries: Iterable[Entry], shares: Sequence[Share]) -> Iterator[LinkedRule]:
    """For each symbolic link among `entries`, its rule, moved to what it leads to."""
    for link in entries:
        if link.file_type == stat.S_IFLNK and (target := _target_of(share, link, shares)):
            yield _link_rule(target, share, link.relative, link.rule)


def autorun_targets(
    share: Share, entries: Iterable[Entry], shares: Sequence[Share]
) -> tuple[LinkedRule, ...]:
    """Settings are read where the user's tools read them: never in an isolated turn's copy."""
    sources = tuple(entry.relative for entry in entries if entry.rule.kind is Kind.AUTORUN)
    last = _last_search(share.path, sources, tuple(other.path for other in shares), users_git_files())
    if not (last and unchanged(last[0].stamps)):
        last[:] = [TargetSearch(share.path, sources, shares)]
    return tuple(last[0].rules.values())


@lru_cache(maxsize=64)
def _last_search(*key: object) -> list[TargetSearch]:
    """A slot for each key, which holds its last search."""
    return []


class LinkSurvey:
    """Picks a share's links, autorun files and masked files from its index.

    Where inotify does not cover the share, that takes a walk. It runs on a thread of its own, and a call that
    has waited long enough goes on with the last result.
    """

    def __init__(self) -> None:
        self._links: list[Entry] = []
        self.hidden: list[Entry] = []
        """As of the last call of `links`."""
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._wait_until = self._rest_until = 0.0

    def links(self, index: ShareIndex) -> list[Entry]:
        """The entries that may lead to another file: symbolic links and autorun files."""
        if index.is_followed:
            self._look(index)
            return self._links
        with self._lock:
            if (now := time.monotonic()) >= self._rest_until:
                self._wait_until, self._rest_until = now + _WAIT_SECONDS, float("inf")
                self._done.clear()
                threading.Thread(target=self._walk, args=(index,), name="links", daemon=True).start()
        self._done.wait(max(0, self._wait_until - now))
        return self._links

    def _look(self, index: ShareIndex) -> None:
        with suppress(Refusal):  # the share is unplugged or its folders keep moving: the last result stands
            entries = index.entries()
            self.hidden = [entry for entry in entries if entry.rule.kind is Kind.HIDDEN]
            self._links = [
                entry
                for entry in entries
                if entry.file_type == stat.S_IFLNK or entry.rule.kind is Kind.AUTORUN
            ]

    def _walk(self, index: ShareIndex) -> None:
        began = time.monotonic()
        try:
            self._look(index)
        finally:
            with self._lock:
                now = time.monotonic()
                self._rest_until = now + _REST_PER_WALK * (now - began)
                self._done.set()


class _File(NamedTuple):
    relative: str
    entry: Entry
    """The file's own entry, or that of the masked folder that it is in."""


class _MaskedFiles:
    """Learns the values in one share's masked files, and finds their hard links."""

    def __init__(self) -> None:
        self._inputs: object = None
        self._entries: list[Entry] = []
        self._stamps: dict[str, object] = {}
        self._linked: dict[Identity, _File] = {}
        """The masked files that have more than one name."""
        self._names: dict[str, Identity] = {}
        """Their other names, which no rule masks."""
        self._rest_until = 0.0
        self._lock = threading.Lock()

    def look(self, share: Share, hidden: Sequence[Entry], made: Made) -> list[LinkedRule]:
        """Learns the values of the files that have changed, and gives a rule for each hard link to one."""
        with self._lock:
            if (share.reveal, hidden) != self._inputs:
                self._start_over(share, hidden)
            if (began := time.monotonic()) >= self._rest_until:
                files = [file for entry in self._entries for file in _files_of(share, entry)]
                changed = [self._read(share, file, made) for file in files]
                if any(changed) or not self._names_hold(share):
                    self._find_names(share, {file.relative for file in files})
                if len(files) > _FEW_MASKED and not any(changed):
                    now = time.monotonic()
                    self._rest_until = now + _REST_PER_READING * (now - began)
            files_by_name = {name: self._linked[identity] for name, identity in self._names.items()}
            return [
                _link_rule(f"{share.path}/{name}", share, file.relative, file.entry.rule)
                for name, file in files_by_name.items()
            ]

    def _start_over(self, share: Share, hidden: Sequence[Entry]) -> None:
        self._inputs, self._rest_until = (share.reveal, hidden), 0.0
        self._entries = [entry for entry in hidden if not _is_open(share, entry)]
        for relative in [name for name in self._stamps if is_open_place(share, name)]:
            known_values.forget(f"{share.path}/{relative}")  # revealed since
            del self._stamps[relative]
        self._linked = {key: file for key, file in self._linked.items() if file.entry in self._entries}
        self._names = {name: key for name, key in self._names.items() if key in self._linked}

    def _read(self, share: Share, file: _File, made: Made) -> bool:
        """Learns a changed file's values. True if its hard links must be looked for again."""
        path, entry = f"{share.root}/{file.relative}", file.entry
        try:
            status = fs.stat(path)
        except OSError:
            return False
        if (stamp := stamp_of(status)) == self._stamps.get(file.relative):
            return False
        if entry.rule is SECRET_NAME and is_exempt(share, entry.relative, entry.identity[1], made):
            # A file that the turn made becomes secret when the turn ends, so it must be read again then.
            if not made(path):
                self._stamps[file.relative] = stamp
            return False
        self._stamps[file.relative] = stamp
        pick = values_in_secret_file if has_secret_name(file.relative) else values_in_text
        known_values.learn(f"{share.path}/{file.relative}", values_at(path, pick))
        had_names = self._linked.pop(identity_of(status), None) is not None
        if has_names := stat.S_ISREG(status.st_mode) and status.st_nlink > 1 and status.st_size > 0:
            self._linked[identity_of(status)] = file
        return had_names or has_names

    def _names_hold(self, share: Share) -> bool:
        """Renaming a folder moves a link, and leaves the file's own times as they were."""
        try:
            return all(
                identity_of(fs.lstat(f"{share.root}/{name}")) == key for name, key in self._names.items()
            )
        except OSError:
            return False

    def _find_names(self, share: Share, masked: set[str]) -> None:
        inodes, self._names = {inode for _, inode in self._linked}, {}
        for found in files_under(share.root) if inodes else ():
            if found.inode() in inodes and (name := found.path[len(share.root) + 1 :]) not in masked:
                with suppress(OSError):
                    if (identity := identity_of(found.stat(follow_symlinks=False))) in self._linked:
                        self._names[name] = identity


class _Survey(NamedTuple):
    share_index: ShareIndex
    links: LinkSurvey
    masked: _MaskedFiles


def _key(share: Share) -> object:
    """All that an index depends on."""
    return share.path, share.root, share.name, share.hide, share.protect


def _is_open(share: Share, entry: Entry) -> bool:
    """Whether there is nothing to learn from it, whatever is written to it later."""
    return entry.rule is UNLISTABLE or (
        entry.rule is SECRET_NAME
        and is_open_place(share, entry.relative)
        and is_exempt(share, entry.relative, entry.identity[1])
    )


def _files_of(share: Share, entry: Entry) -> Iterable[_File]:
    if entry.file_type != stat.S_IFDIR:
        return [_File(entry.relative, entry)]
    inside = islice(files_under(f"{share.root}/{entry.relative}"), _MOST_IN_A_FOLDER)
    return [_File(found.path[len(share.root) + 1 :], entry) for found in inside]


def _target_of(share: Share, link: Entry, shares: Sequence[Share]) -> str | None:
    """The link's target, as commands see it. None if the link's rule does not extend to it."""
    target = fs.realpath(f"{share.root}/{link.relative}")
    for holder in shares:
        if is_within(target, holder.root):
            target = holder.path + target.removeprefix(holder.root)
            break
    if is_within(f"{share.path}/{link.relative}", target) or (
        link.rule is SECRET_NAME and is_exempt(share, link.relative, link.identity[1])
    ):
        return None
    return None if link.rule.kind is Kind.HIDDEN and is_template(os.path.basename(target)) else target


def _link_rule(target: str, share: Share, relative: str, rule: Rule) -> LinkedRule:
    return LinkedRule(target, Rule(rule.kind, Link(shown_name(share.name), shown_name(relative), rule.cause)))


def learn_account_values() -> None:
    """Learns the values of the variables that commands do not get, and of the user's credential files."""
    _learn_variables()
    for place in present_credentials():
        for path in [f"{place}/{name}" for name in _ACCOUNT_FILES] if os.path.isdir(place) else [place]:
            known_values.learn(path, values_at(path, values_in_text))


def learn_settings(words: Sequence[str], cwd: str, shares: Sequence[Share], *, searches: bool) -> None:
    """Learns the secret values in the settings files that a command, given these words, is about to read.

    A setting is redacted by its name, but `jq`, `cut` or `grep` can print the value without the name.
    A command that `searches` reads every file in the folders that it names, or else in `cwd`.
    """
    named = list(islice(chain.from_iterable(_named(word, cwd, shares) for word in words), _MOST_NAMED))
    folders = filter(os.path.isdir, named or _named(".", cwd, shares)) if searches else ()
    passed_over = {".git", *load_profile("names")["packages"]["folders"]}
    walked = islice(chain.from_iterable(files_under(top, passed_over) for top in folders), _MOST_WALKED)
    endings = tuple(load_profile("settings")["files"]["endings"])
    for path in chain(named, (found.path for found in walked)):
        if path.lower().endswith(endings) or may_hold_lone_secret(path):
            _learn(path, stamp_at(path))


def files_under(top: str, passed_over: Container[str] = ()) -> Iterator[fs.Entry]:
    """The ordinary files, with no link followed."""
    pending = [top]
    while pending:
        with suppress(OSError), fs.scandir(pending.pop()) as listing:
            for found in listing:
                if found.is_dir(follow_symlinks=False):
                    if found.name not in passed_over:
                        pending.append(found.path)
                elif found.is_file(follow_symlinks=False):
                    yield found


def values_at(path: str, pick: Callable[[str], set[str]]) -> set[str]:
    with suppress(OSError):
        # Looked at first, since merely opening a device or a pipe can have an effect.
        if stat.S_ISREG((status := fs.stat(path)).st_mode) and status.st_size <= _LARGEST_BYTES:
            with open(fs.open(path, os.O_RDONLY | fs.O_NONBLOCK | fs.O_NOCTTY), "rb") as file:
                text = settings_text(file.read(_LARGEST_BYTES))
            return set() if "\0" in text else pick(text)
    return set()


@cache
def _learn_variables() -> None:
    scrubbed = [(name, value) for name, value in os.environ.items() if looks_secret(name, value)]
    known_values.learn("variables", values_in_settings(scrubbed))


def _named(word: str, cwd: str, shares: Sequence[Share]) -> Iterator[str]:
    """The shared files that a word names. Only its last part may be a glob, so this reads one directory."""
    with suppress(ValueError):  # a NUL
        directory, name = os.path.split(fs.normpath(fs.join(cwd, word)))
        if inside := locate(f"{directory}/{name}", shares):
            folder = os.path.dirname(inside.absolute)
            found = (
                glob.glob(name, root_dir=folder)
                if set(name) & set("*?[")
                else [os.path.basename(inside.absolute)]
            )
            paths = (f"{folder}/{each}" for each in found)
            yield from (path for path in paths if fs.realpath(path) == path and os.path.exists(path))


@lru_cache(maxsize=4096)
def _learn(path: str, _stamp: object) -> None:
    known_values.learn(
        f"settings in {path}", values_at(path, lambda text: values_in_text(text) | lone_secret(path, text))
    )
