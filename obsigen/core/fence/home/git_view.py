"""A repository's objects without the content of its masked files, for commands that nobody approved.

The view is an object directory in our cache. It links to the repository's own files, but for the packs that
hold a masked file, which are written anew. One more pack has a line of text in place of each masked blob, so
the commits keep their ids and all the rest reads as before.
"""

import glob
import hashlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from obsigen.core.access.causes import Rule
from obsigen.core.access.exemptions import holds_no_secret
from obsigen.core.access.guards import masked_in_history
from obsigen.core.access.rules import SECRET_NAME, has_secret_name, is_template
from obsigen.core.access.share import Share
from obsigen.core.base.encodings import settings_text
from obsigen.core.base.limits import KIB
from obsigen.core.base.redaction import known_values
from obsigen.core.base.secret_settings import may_hold_lone_secret
from obsigen.core.base.secret_values import lone_secret, values_in_secret_file, values_in_text
from obsigen.core.fence.home.git_objects import Files, Objects, Pair
from obsigen.core.system.storage import locked, stamp_at, write_private

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:((..)(..)[0-9a-f]{60})\n")
_UNUSED_SECONDS = 2 * 24 * 3600
_IDS_AT = 1032
"""Where the object ids start in a pack's index."""
_LARGEST_READ_BYTES = 512 * KIB
_MOST_READ_BYTES = 32 * 1024 * KIB


class Terms(NamedTuple):
    """What decides which of a repository's blobs are masked."""

    tops: tuple[str, ...]
    """Its work trees, as commands see them."""
    shares: tuple[Share, ...]
    has_masks: bool
    """Whether a file in a work tree is masked now."""


@dataclass(frozen=True, slots=True)
class View:
    directory: str
    large_files: tuple[str, ...]
    """Where Git LFS keeps masked content, from the git directory."""


class History:
    """One repository. Hold `lock` to call `view`."""

    def __init__(self, objects: str, workplace: str) -> None:
        self._directory, self._workplace = objects, workplace
        self.lock = threading.Lock()
        self._seen: set[str] = set()
        self._loose = Files(set(), set())
        self._renames: set[tuple[str, str]] = set()
        self._compared: set[str] = set()
        self._loose_blobs: set[str] = set()
        self._packed: dict[str, Files] = {}
        self._rules: dict[str, Rule | None] = {}
        self._learnt: set[Pair] = set()
        self._facts: object = None
        self._latest: tuple[Terms, object, View | None] | None = None

    def is_current(self, terms: Terms) -> bool:
        with suppress(OSError):
            return bool(self._latest and self._latest[:2] == (terms, self._stamps()) and self.is_there())
        return False

    def is_there(self) -> bool:
        """The user may have emptied their cache."""
        return self.latest is None or os.path.isdir(self.latest.directory)

    @property
    def latest(self) -> View | None:
        return self._latest[2] if self._latest else None

    def view(self, terms: Terms) -> View | None:
        """None if nothing in the history is masked. Raises `Unreadable` or `OSError`."""
        if not self.is_current(terms):
            if not self._latest or self._latest[0] != terms:
                self._rules, self._learnt = {}, set()
                known_values.forget(f"{terms.tops[0]}/.git")  # a file may have been revealed
            stamps = self._stamps()
            os.makedirs(self._workplace, mode=0o700, exist_ok=True)
            with locked(Path(self._workplace, "lock")):
                objects = Objects(self._directory, self._workplace)
                staged = set[Pair]().union(*map(objects.staged, self._git_directories()))
                facts = terms, objects.loose(), objects.packs(), staged
                # An editor has git rewrite its index all day, with nothing new in it.
                view = (
                    self.latest if facts == self._facts and self.is_there() else self._build(objects, *facts)
                )
            self._facts, self._latest = facts, (terms, stamps, view)
        return self.latest

    def _stamps(self) -> object:
        folders = [f"{self._directory}/{name}" for name in os.listdir(self._directory)]
        return {
            path: stamp_at(path)
            for path in (*folders, *(f"{each}/index" for each in self._git_directories()))
        }

    def _git_directories(self) -> list[str]:
        own = os.path.dirname(self._directory)
        return [
            own,
            *(f"{own}/{os.path.dirname(path)}" for path in glob.glob("worktrees/*/gitdir", root_dir=own)),
        ]

    def _build(
        self, objects: Objects, terms: Terms, loose: set[str], packs: list[str], staged: set[Pair]
    ) -> View | None:
        self._packed = {pack: self._packed.get(pack) or self._files_in(objects, pack) for pack in packs}
        if new := list(objects.described(loose - self._seen)):
            files = objects.files_of([name for name, kind, _ in new if kind == "commit"])
            self._loose = Files(self._loose.pairs | files.pairs, self._loose.additions | files.additions)
            self._loose_blobs |= {name for name, kind, _ in new if kind == "blob"}
            self._seen |= {name for name, _, _ in new}
        committed = self._loose.pairs.union(*(files.pairs for files in self._packed.values()))
        masked = self._masked(objects, committed, staged, terms)
        if terms.has_masks:
            # After `git add` and `git reset`, a blob has no name. It may be that of a masked file.
            unused = [pack for pack in packs if os.path.exists(f"{self._directory}/{pack}.mtimes")]
            cruft = objects.described(name for pack in unused for name in objects.in_pack(pack))
            blobs = (self._loose_blobs & loose) | {name for name, kind, _ in cruft if kind == "blob"}
            masked |= dict.fromkeys(blobs - {blob for _, blob in chain(committed, staged)}, "")
        large_files = self._read(objects, masked, terms)
        _learn_lone_secrets(objects, (committed | staged) - self._learnt, terms)
        self._learnt = committed | staged
        if not masked:
            return None
        options = [(share.hide, share.reveal, share.linked) for share in terms.shares]
        rules = [self._directory, terms.tops, terms.has_masks, options]
        view = f"{self._workplace}/view-{_digest([ascii(rules)])}"
        self._fill(objects, view, loose, masked)
        _drop_unused(view)
        return View(view, large_files)

    def _files_in(self, objects: Objects, pack: str) -> Files:
        """A pack never changes, and a large one takes many seconds, so the answer is kept."""
        status = os.stat(f"{self._directory}/{pack}.pack")
        kept = Path(self._workplace, f"files-2-{_digest([pack, str(status.st_size)])}.json")
        with suppress(FileNotFoundError, ValueError):
            return Files(*(set(map(tuple, part)) for part in json.loads(kept.read_bytes())))
        commits = [name for name, kind, _ in objects.described(objects.in_pack(pack)) if kind == "commit"]
        files = objects.files_of(commits)
        write_private(kept, json.dumps(list(map(list, files))).encode(), durable=False)
        return files

    def _renamed_to(self, objects: Objects, paths: Collection[str]) -> list[tuple[str, str]]:
        """Only the commits that added them are compared, since that takes the files' content."""
        additions = chain(self._loose.additions, *(files.additions for files in self._packed.values()))
        commits = {commit for path, commit in additions if path in paths} - self._compared
        self._renames |= objects.renames_in(commits)
        self._compared |= commits
        return [(old, new) for old, new in self._renames if new in paths]

    def _masked(
        self, objects: Objects, committed: set[Pair], staged: set[Pair], terms: Terms
    ) -> dict[str, str]:
        """Each masked blob, with the masked path that it had."""
        pairs = committed | staged
        paths = {path for path, _ in pairs}
        for path in paths - self._rules.keys():
            found = (masked_in_history(f"{top}/{path}", terms.shares) for top in terms.tops)
            self._rules[path] = next(filter(None, found), None)
        names = {path: path for path in paths if self._rules[path]}
        readable = [pair for pair in staged if pair[0] not in names]
        open_paths, suspects = {path for path, _ in readable}, {blob for path, blob in pairs if path in names}
        # Content that is also in a readable file, such as a template, is no secret. It must be committed or
        # checked out there: a command can put any name in the index.
        open_blobs = {
            blob
            for path, blob in readable
            if blob in suspects
            and (
                (is_template(os.path.basename(path)) and (path, blob) in committed)
                or _is_checked_out(terms.tops, path, blob)
            )
        }
        open_blobs.update(hashlib.new(kind, b"blob 0\0").hexdigest() for kind in ("sha1", "sha256"))
        while True:
            masked = {blob: names[path] for path, blob in pairs if path in names and blob not in open_blobs}
            # A name that is gone is the file's earlier name, if it had the same content or was renamed to it.
            earlier = {
                path: name
                for path, name in chain(
                    ((path, masked[blob]) for path, blob in pairs if blob in masked),
                    ((old, names[new]) for old, new in self._renamed_to(objects, names)),
                )
                if path not in names and path not in open_paths and not is_template(os.path.basename(path))
            }
            if not earlier:
                return masked
            names |= earlier

    def _read(self, objects: Objects, masked: dict[str, str], terms: Terms) -> tuple[str, ...]:
        """Learns the old values, takes certificates out of `masked`, and gives the masked LFS files."""
        small, room = [], _MOST_READ_BYTES
        for size, blob in sorted((size, blob) for blob, _, size in objects.described(masked)):
            if masked[blob] and size <= _LARGEST_READ_BYTES and (room := room - size) > 0:
                small.append(blob)
        values, large_files = set[str](), []
        for blob, data in objects.contents(small):
            path = masked[blob]
            if pointer := _LFS_POINTER.match(data):
                large_files.append(
                    f"lfs/objects/{pointer[2].decode()}/{pointer[3].decode()}/{pointer[1].decode()}"
                )
            elif self._rules[path] is SECRET_NAME and holds_no_secret(os.path.basename(path), data):
                del masked[blob]
            else:
                values |= _values_in(path, data)
        known_values.learn(f"{terms.tops[0]}/.git", values)
        return tuple(sorted(large_files))

    def _fill(self, objects: Objects, view: str, loose: Iterable[str], masked: Collection[str]) -> None:
        """In place, as git itself changes an object directory, since commands may be reading it."""
        plain = [f"{name[:2]}/{name[2:]}" for name in loose if name not in masked]
        if os.path.isfile(f"{self._directory}/info/alternates"):
            plain.append("info/alternates")
        texts = {blob: f"[kept from the agent: {blob[:12]}]\n".encode() for blob in masked}
        makers: dict[str, Callable[[str], None]] = {
            f"pack/pack-{_digest(masked)}": partial(objects.write_pack, texts)
        }
        for pack in self._packed:
            if inside := _held_in(f"{self._directory}/{pack}.idx", masked):
                makers[f"pack/pack-{_digest([pack, *inside])}"] = partial(objects.repack, pack, inside)
            else:
                plain += (f"{pack}.pack", f"{pack}.idx")
        present = set(glob.glob("*/*", root_dir=view))
        for name in present.difference(
            plain, (pack + ending for pack in makers for ending in (".pack", ".idx"))
        ):
            os.unlink(f"{view}/{name}")
        os.makedirs(f"{view}/pack", exist_ok=True)
        for pack, make in makers.items():
            if f"{pack}.idx" not in present:
                make(f"{view}/{pack}")
        for name in plain:
            if name not in present:
                _link_or_copy(f"{self._directory}/{name}", f"{view}/{name}")


def _is_checked_out(tops: Iterable[str], path: str, blob: str) -> bool:
    """Whether a work tree has that very content at the path, and not by way of a link."""
    for file in (Path(top, path) for top in tops):
        with suppress(OSError):
            if file.resolve() == file and file.is_file() and file.stat().st_size <= _MOST_READ_BYTES:
                data, kind = file.read_bytes(), "sha1" if len(blob) == 40 else "sha256"
                if hashlib.new(kind, b"blob %d\0%b" % (len(data), data)).hexdigest() == blob:
                    return True
    return False


def _drop_unused(view: str) -> None:
    """Views for earlier rules, or of an isolated turn's copy, would keep deleted packs on the disk."""
    os.utime(view)
    for other in Path(view).parent.glob("view-*"):
        if other.stat().st_mtime < time.time() - _UNUSED_SECONDS:
            shutil.rmtree(other)


def _held_in(index: str, blobs: Iterable[str]) -> set[str]:
    """A pack's index has the number of its objects, and then their ids as bytes."""
    listing, wanted = Path(index).read_bytes(), set(map(bytes.fromhex, blobs))
    size, count = len(next(iter(wanted))), int.from_bytes(listing[_IDS_AT - 4 : _IDS_AT])
    if not listing.startswith(b"\xfftOc"):  # as git wrote it until 2007
        return {name.hex() for name in wanted}
    ids = (listing[at : at + size] for at in range(_IDS_AT, min(len(listing), _IDS_AT + count * size), size))
    return {name.hex() for name in wanted.intersection(ids)}


def _learn_lone_secrets(objects: Objects, pairs: Iterable[Pair], terms: Terms) -> None:
    """In a diff, no name stands beside the value that a file such as `db_password.txt` holds."""
    paths = {blob: path for path, blob in pairs if may_hold_lone_secret(path)}
    for blob, data in objects.contents([blob for blob, _, size in objects.described(paths) if size <= KIB]):
        known_values.learn(f"{terms.tops[0]}/.git", lone_secret(paths[blob], settings_text(data)))


def _values_in(path: str, data: bytes) -> set[str]:
    pick = values_in_secret_file if has_secret_name(path) else values_in_text
    return set() if "\0" in (text := settings_text(data)) else pick(text)


def _link_or_copy(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except FileNotFoundError:
        return  # git has packed it meanwhile, which the next look will see
    except OSError:  # on another drive
        shutil.copyfile(source, f"{target}.new", follow_symlinks=False)
        os.rename(f"{target}.new", target)


def _digest(words: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(sorted(words)))).hexdigest()[:40]
