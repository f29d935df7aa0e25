"""Runs a git command that may change the work tree, or refuses it whole and says what would let it begin."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress

from . import CONSENT_OPTION, skipping
from .reach import Reach
from .repository import Repository, run, say
from .words import Words, changes_settings, deletes_branches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REFUSED = 128
# The skip-worktree bit would only make these refuse the file, or show it as marked.
_UNSKIPPED = ("mv", "rm", "ls-files", "check-ignore", "update-index", "sparse-checkout")
# These start git for another work tree, which must have an index of its own.
_ELSEWHERE = ("worktree", "submodule", "clone", "init")
_RESTORING = ("reset", "checkout", "restore", "switch", "checkout-index", "read-tree")

# These take what they write from the project's own history.
_IN_HISTORY = (*_RESTORING, "bisect", "rebase", "merge", "cherry-pick", "revert")
# A folder above a held file stays pinned while a command runs, so these need consent before it starts.
_MOVING_FOLDERS = ("mv", "clean", "worktree")
_EMPTYING_SUBMODULES = ("rm", "submodule")


def change(
    repository: Repository,
    words: Words,
    rest: list[str],
    arguments: Sequence[str],
    skipped: set[str],
    edited: set[str],
) -> int:
    reach = Reach(repository, words, edited)
    _check(reach, skipped, arguments)
    quiet = deletes_branches(words) and not repository.fence["watched"]
    marked = () if words.command in _UNSKIPPED + _ELSEWHERE else skipped
    with skipping.in_a_kept_copy(repository, marked, words.command) as hand_back:
        if words.command in _RESTORING:
            # Or git rewrites a held file whose time alone differs.
            repository.run("update-index", "-q", "--refresh")
        return run(repository, rest, reach.stdin, quiet_on_settings=quiet, meanwhile=hand_back)


def _check(reach: Reach, skipped: set[str], arguments: Sequence[str]) -> None:
    repository = reach.repository
    with skipping.in_a_copy(repository, skipped):
        written, recorded, left_out = reach.written(), reach.recorded(), _left_out(reach)
    if not repository.fence["watched"] and changes_settings(repository, reach.words):
        common = repository.text("rev-parse", "--path-format=absolute", "--git-common-dir").strip()
        written.add(f"{common}/config")
    _check_files(repository, reach.words, written, recorded, arguments)
    _check_worktree(repository, reach.words)
    _check_copies(repository, reach.copied())
    if left_out:
        say(f"git: left out, because they are masked: {', '.join(left_out)}")


def _left_out(reach: Reach) -> list[str]:
    """The masked files that `git add` passes over, though the user's own ignore rules would not."""
    words, repository = reach.words, reach.repository
    if words.command != "add" or words.has("-u --update") or not repository.guards_under(".", "masked"):
        return []
    paths = words.operands + words.paths or ([":/"] if words.has("-A --all") else [])
    names = reach.untracked(paths) if paths else ()
    return sorted(name for name in names if repository.guard_of(name, "masked"))


def _check_files(
    repository: Repository,
    words: Words,
    written: Iterable[str],
    recorded: Iterable[str],
    arguments: Sequence[str],
) -> None:
    fence, written = repository.fence, sorted(written)
    need_consent = []
    for kind, verb, names in (
        ("masked", "change", written),
        ("masked", "record", sorted(recorded)),
        ("held", "change", written),
    ):
        for name in names:
            if not (path := repository.guard_of(name, kind)):
                continue
            rule = fence["rules"][fence[kind][path]]
            if rule["remedy"]:
                _refuse_by_rule(repository, verb, kind, path)
            need_consent.append((os.path.normpath(os.path.join(repository.top, name)), rule["reason"]))
    for path in (os.path.normpath(os.path.join(repository.top, name)) for name in written):
        if not os.path.lexists(path) and not re.search(fence["packages"], path):
            need_consent += [
                (path, reason) for pattern, reason in fence["autorun"] if re.search(pattern, path)
            ]
    if not need_consent:
        return
    path, reason = need_consent[0]
    if fence["watched"] and not _moves_folders(words, need_consent):
        try:
            _announce(repository, words, sorted({path for path, _ in need_consent}))
            return
        except PermissionError:
            _refuse_file(repository, "change", path, f"takes the user's consent: {reason}", "They gave none.")
        except OSError:
            pass  # too many to announce, so the whole command must be agreed to
    again = shlex.join(["git", "-c", f"{CONSENT_OPTION}={path}", *arguments])
    remedy = f"To have them asked, run: {again}" if fence["can_ask"] else "They can run it outside the fence."
    _refuse_file(repository, "change", path, f"takes the user's consent: {reason}", remedy, path)


def check_clone(git: Sequence[str], words: Words, fence: "dict[str, Any]") -> None:
    """A clone takes the whole history, whatever it checks out."""
    for word in words.operands + words.paths:
        source = Repository([*git, "-C", re.sub(r"^file://|(^|/)\.git/?$", "", word) or "."], fence)
        if source.is_shared and not source.prefix:
            _check_copies(source, source.masked)


def _check_copies(repository: Repository, names: Iterable[str]) -> None:
    """No mask follows a copy. A file with a secret name may be copied, since its values are redacted."""
    fence = repository.fence
    for name in sorted(names):
        path = repository.guard_of(name, "masked")
        if path and not fence["rules"][fence["masked"][path]]["by_name"]:
            _refuse_by_rule(repository, "make a readable copy of", "masked", path)


def _moves_folders(words: Words, need_consent: list[tuple[str, str]]) -> bool:
    takes_repository = any(os.path.basename(path) == ".git" or "/.git/" in path for path, _ in need_consent)
    return words.command in _MOVING_FOLDERS or (words.command in _EMPTYING_SUBMODULES and takes_repository)


def _announce(repository: Repository, words: Words, paths: list[str]) -> None:
    """Waits while the watcher has the user asked about these files. Raises PermissionError on a no."""
    named = (
        ["HEAD", *words.operands, words.value("-s --source --onto")] if words.command in _IN_HISTORY else []
    )
    commits = " ".join(filter(None, map(repository.commit, filter(None, named))))
    # Only Linux has the watcher, and this function.
    vars(os)["setxattr"](repository.top, CONSENT_OPTION, os.fsencode("\0".join((commits, *paths))))


def _check_worktree(repository: Repository, words: Words) -> None:
    """A new worktree in the private home would leave the repository naming a folder that the user lacks."""
    if words.command != "worktree" or words.action != "add" or len(words.operands) < 2:
        return
    path = os.path.realpath(os.path.join(repository.top, repository.prefix, words.operands[1]))
    home, shares = os.path.realpath(os.path.expanduser("~")), repository.fence["shares"]
    if not path.startswith(f"{home}/") or any(f"{path}/".startswith(f"{share}/") for share in shares):
        return
    _refuse(repository, f"{path} is outside the shared folders. Put the worktree in one, or in $TMPDIR.")


def _refuse_by_rule(repository: Repository, verb: str, kind: str, path: str) -> None:
    rule = repository.fence["rules"][repository.fence[kind][path]]
    quoted = os.path.relpath(path, rule["share"]).replace("'", r"'\''")
    cause = f"is {'masked' if kind == 'masked' else 'read-only'}: {rule['reason']}"
    _refuse_file(repository, verb, path, cause, rule["remedy"].replace("\0", quoted))


def _refuse_file(
    repository: Repository, verb: str, path: str, cause: str, remedy: str, consent_for: str = ""
) -> None:
    name = os.path.relpath(path, repository.top)
    _refuse(repository, f"it would {verb} {name}, which {cause}. {remedy}", consent_for)


def _refuse(repository: Repository, reason: str, consent_for: str = "") -> None:
    """Tells the command in words, and the Runtime by a link whose text is the file that takes consent."""
    say(f"git: not begun, because {reason}")
    with suppress(OSError, KeyError):
        os.symlink(consent_for or "refused", os.environ[repository.fence["report_variable"]])
    sys.exit(_REFUSED)
