"""Says which rule a command met, and what would lift it. A hint never tells what is outside the fence.

The patterns here match what other programs print when they fail.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from obsigen.core.access.causes import NEXT_TURN, Rule, rule_remedy, share_command
from obsigen.core.access.credentials import credential_at, home_directory
from obsigen.core.access.fence_policy import HOME, UNSEARCHED, Access, FencePolicy, Place
from obsigen.core.access.launch import READS_ONLY, Launch
from obsigen.core.access.paths import holder_of, is_within, shown_name
from obsigen.core.access.policy import load_policy
from obsigen.core.access.rules import SECRET_NAME
from obsigen.core.access.share import Limits, Share
from obsigen.core.access.shell.classes import Command, classify
from obsigen.core.access.shell.programs import Risk
from obsigen.core.base.visible import size_text, some_of
from obsigen.core.fence.network_hints import network_hint
from obsigen.core.fence.process import Attempts, Hint, Observed, how_to_raise
from obsigen.core.system import fs

_SIGN_IN = re.compile(
    r"could not read Username for|ssh: (?:Could not resolve|connect to host)|cannot run ssh"
)
_DENIED = re.compile(
    r"(?i:read-only file system|resource busy|operation not permitted|cross-device)|\b(?:EROFS|EBUSY)\b"
)
_MISSING = re.compile(
    r"(?i:no such file|directory nonexistent|not found|non-?existing path|(?:does not|doesn't) exist"
    r"|(?:cannot|could not|can't) find|failed to read|does not appear to be a git repository)|\bENOENT\b"
)
_SHELL_TEXT = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"", re.DOTALL)
_HIDES_STATUS = re.compile(r"[|;\n]")
_LOCAL_PACKAGES = re.compile(
    r"(?:--find-links|\b(?:pip3?|uv) [^|;&]* -f)[= ]+['\"]?((?:file://)?[~$./][^\s'\"]*)"
)
# These see a masked file's size, and never open it.
_PACKS = re.compile(r"\btar +(?:-?[a-zA-Z]*[cru]|(?:[^|;&]* )?(?:-[a-zA-Z]*c[a-zA-Z]*|--create) )|\brsync ")
_NO_PACKAGE = re.compile(r"No matching distribution|Could not find a version|No solution found")
_SESSION = re.compile(
    r"connect to the docker|docker\.sock|your authentication agent|open display|DBUS_SESSION_BUS"
    r"|no new privileges|/dev/tty\W+no such device",
    re.I,
)
_MEMORY = re.compile(
    r"\bMemoryError\b|(?i:cannot allocate memory|out of memory|bad_alloc|failed to allocate)"
)
_PROCESSES = re.compile(r"fork: |cannot fork|can't start new thread|BlockingIOError: \[Errno 11\] Res", re.I)
_LOST_REPOSITORY = re.compile(r"not a git repository: (/.*?)(?:/\.git)?/(?:worktrees|modules)/")
_QUOTED = re.compile("['\"\u2018`]([^'\"\u2019`\n]+)['\"\u2019`]")
_WORD = re.compile("[^\\s'\"\u2018\u2019`:;,<>|&()=]+")
_STAND_IN = re.compile(r"\[kept from the agent: [0-9a-f]{12}\]|error: (?:hash|sha1) mismatch [0-9a-f]{40}")
_MASKED_IN_HISTORY = (
    "a file that is masked or hidden has no content in git's history either. git shows a stand-in for it, or "
    "tells of a hash mismatch. The repository is not damaged."
)
_COMPLAINTS = (_SIGN_IN, _DENIED, _MISSING, _SESSION, _MEMORY, _PROCESSES, _LOST_REPOSITORY, _NO_PACKAGE)
_LOOKED_AT = 8192
_NAMED = 8


def hints_for(
    launch: Launch,
    policy: FencePolicy,
    limits: Limits,
    opened: Sequence[Place],
    exit_code: int | None,
    observed: Observed,
    *,
    git_refused: bool,
) -> list[Hint]:
    """`opened` holds the masked files that the command opened. A refusal by the git front explains itself."""
    observed = observed._replace(stdout=observed.stdout[-_LOOKED_AT:], stderr=observed.stderr[-_LOOKED_AT:])
    is_shell = launch.argv[1:2] == ("-c",)
    line = (" ".join(launch.argv[2:]).removeprefix("-- ") if is_shell else shlex.join(launch.argv))[
        :_LOOKED_AT
    ]
    # Reading a masked file is no error, so it needs saying even when all went well.
    hints = list(_opened_hints(launch, opened))
    if _STAND_IN.search(f"{observed.stdout}\n{observed.stderr}"):
        hints.append(_MASKED_IN_HISTORY)
    hint = None if git_refused else _cause(launch, policy, limits, line, exit_code, observed)
    if not (hint or hints or git_refused):
        hint = _mask_hint(launch, policy, line, failed=bool(exit_code)) or _packing_hint(launch, policy, line)
    if hint and all(hint != _hidden_hint(place, launch) for place in opened):
        hints.append(hint)
    return [Hint(shown_name(f"Fence: {hint}")) for hint in hints]


def _cause(
    launch: Launch, policy: FencePolicy, limits: Limits, line: str, exit_code: int | None, observed: Observed
) -> str | None:
    output = f"{observed.stdout}\n{observed.stderr}"
    complaints = output if exit_code else _complaints(launch, line, exit_code, observed)
    hint = _repository_hint(policy, complaints) or _path_hint(launch, policy, complaints)
    if hint := hint or _packages_hint(launch, policy, line, complaints, failed=bool(exit_code)):
        return hint
    if _SIGN_IN.search(complaints):
        return (
            "the user's SSH keys and git passwords are out of reach. Use outside_fence, and they are asked."
        )
    if observed.attempts is None:  # nothing but its own words can tell
        hint = network_hint(launch, line, complaints, Attempts(outward=True, refused=True), is_quiet=False)
    elif any(observed.attempts) and not _only_reads(classify(line)):
        is_quiet = bool(exit_code) or not (output.strip() or launch.attached or exit_code is None)
        hint = network_hint(launch, line, output, observed.attempts, is_quiet=is_quiet, is_piped="|" in line)
    return hint or _other_hint(limits, complaints)


def _complaints(launch: Launch, line: str, exit_code: int | None, observed: Observed) -> str:
    """What counts as a complaint where no exit code says that the command failed.

    A log or a source file that was printed is none, and nor is a warning that a program got over.
    """
    output = f"{observed.stdout}\n{observed.stderr}"
    if not any(pattern.search(output) for pattern in _COMPLAINTS):
        return ""
    if exit_code is not None and not _HIDES_STATUS.search(_SHELL_TEXT.sub("", line).strip()):
        home = home_directory()
        named = {path for path in _paths_in(line, launch.cwd, home) if not is_within(path, launch.share.path)}
        rows = observed.stderr.splitlines()
        return "\n".join(row for row in rows if not named.isdisjoint(_paths_in(row, launch.cwd, home)))
    if not _only_reads(command := classify(line)):
        return output
    prefixes = tuple(f"{program}: " for program in command.programs)
    return "\n".join(
        [*(row for row in observed.stdout.splitlines() if row.startswith(prefixes)), observed.stderr]
    )


def _only_reads(command: Command) -> bool:
    return command.risk <= Risk.APPEND


def _packages_hint(
    launch: Launch, policy: FencePolicy, line: str, complaints: str, *, failed: bool
) -> str | None:
    """An installer that finds no folder of packages may say only that it found no package."""
    for word in _LOCAL_PACKAGES.findall(line) if failed or _NO_PACKAGE.search(complaints) else ():
        path = next(_paths_in(word, launch.cwd, policy.home), "/")
        if _is_outside(path, policy, written=False, is_named=True):
            return _outside_hint(path, launch, written=False)
    return None


def _remedy(place: Place, launch: Launch) -> str:
    """The `share` option, if any, that would lift what this place forbids."""
    if place.rule:
        share = holder_of(place.path, launch.all_shares) or launch.share
        return rule_remedy(place.rule, share.path, [place.path])
    if place.restriction is READS_ONLY:
        return "Make the change with a command that plainly writes, in a turn that is not a plan."
    if place.restriction and place.restriction.option:
        return f"The user can change {place.restriction.option} with `obsigen-runtime share`, {NEXT_TURN}."
    if place.access is Access.NONE:
        return "No share option lifts that."
    return (
        "Write in a shared folder or in $TMPDIR; the user can add a folder with `obsigen-runtime share PATH`."
    )


def _opened_hints(launch: Launch, opened: Sequence[Place]) -> Iterator[str]:
    groups: dict[tuple[Rule, Share], list[str]] = {}
    for place in opened:
        if place.rule:
            share = holder_of(place.path, launch.all_shares) or launch.share
            groups.setdefault((place.rule, share), []).append(place.path)
    for (rule, share), paths in list(groups.items())[:_NAMED]:
        names = sorted(path.removeprefix(launch.share.path + "/") for path in paths)
        masked = "which is masked and reads" if len(paths) == 1 else "each of which is masked and reads"
        yield (
            f"the command opened {some_of(names, _NAMED)}, {masked} as empty, because {rule.reason}. "
            + _lending_advice(launch, rule, share, names)
            + rule_remedy(rule, share.path, paths)
        )


def _lending_advice(launch: Launch, rule: Rule, share: Share, names: Sequence[str]) -> str:
    if rule is not SECRET_NAME or launch.unasked or len(names) > _NAMED or not load_policy().lend:
        return ""
    if not launch.attached:
        return f"If the program needs it, send the command again with secrets: {json.dumps(names)}. "
    # A whole agent is lent nothing, since what it reads goes to its model as it is.
    return "" if launch.home else f"To lend it to commands, run {share_command(share.path, '--lend GLOB')}. "


def _repository_hint(policy: FencePolicy, output: str) -> str | None:
    if "fatal: " in output and any(place.rule is UNSEARCHED for place in policy.places.values()):
        return (
            f"a repository is masked, because {UNSEARCHED.reason}. Try again, or run `git fsck` to see why."
        )
    if (lost := _LOST_REPOSITORY.search(output)) and not policy.at(lost[1]):
        return (
            f"this worktree's repository is in {lost[1]}, which is not shared. "
            f"The user can run `obsigen-runtime share {shlex.quote(lost[1])}`."
        )
    return None


def _path_hint(launch: Launch, policy: FencePolicy, output: str) -> str | None:
    for complaint in reversed(output.splitlines()):
        # The program's own name comes first, and is not what it failed on.
        subject = re.sub(r"^\S+: (line \d+: |\d+: )?(?=.*:)", "", complaint)
        paths = list(_paths_in(subject, launch.cwd, policy.home))
        if _DENIED.search(complaint) and (hint := _denied_hint(launch, policy, paths)):
            return hint
        if _MISSING.search(complaint) or _DENIED.search(complaint):
            for path in paths:
                place = policy.at(path)
                if location := credential_at(path):
                    return f"{path} is a credential location ({location.name}). No share option shows those."
                if _is_outside(path, policy, written=(written := bool(_DENIED.search(complaint)))):
                    return _outside_hint(path, launch, written=written)
                if place and place.access is Access.NONE and place.is_directory:
                    return _hidden_hint(place, launch)
    if re.search(r"could not (write|lock) config file .*(Read-only|busy)|could not set '", output):
        return "git's settings are read-only. Changing a repository's takes the user's consent."
    return None


def _denied_hint(launch: Launch, policy: FencePolicy, paths: list[str]) -> str | None:
    for path in paths:
        place = policy.at(path)
        if place and place.access is Access.NONE:
            return _hidden_hint(place, launch)
        if place and place.access is Access.READ:
            return f"{place.path} is read-only because {place.reason}. {_remedy(place, launch)}"
    for path in paths:
        if any(path in pinned for pinned in policy.pins().values()):
            held = next(place for place in policy.places.values() if place.path.startswith(path + "/"))
            return (
                f"{path} cannot be moved, since {held.path} is held: {held.reason}. {_remedy(held, launch)}"
            )
    return None


def _hidden_hint(place: Place, launch: Launch) -> str:
    return f"{place.path} is hidden, and looks empty, because {place.reason}. {_remedy(place, launch)}"


def _is_outside(path: str, policy: FencePolicy, *, written: bool, is_named: bool = False) -> bool:
    """Only the first name is looked up, so that hints cannot be used to find the user's files."""
    if (place := policy.at(path)) and place.reason != HOME:
        return False
    top = "/".join(path.split("/")[:2])
    own = top == "/tmp" and path.split("/")[:3] != policy.home.split("/")[:3] and not is_named
    if own or any(is_within(path, place) for place in ("/dev", "/proc", "/.obsigen", *policy.links)):
        return False
    return path != "/" and (written or os.path.lexists(top))


def _outside_hint(path: str, launch: Launch, *, written: bool) -> str:
    if written:
        return (
            f"{path} is outside the shared folders. Write in one or in $TMPDIR, or the user can add its "
            "folder with `obsigen-runtime share PATH`."
        )
    seeing = share_command(launch.share.path, f"--see {shlex.quote(path)}")
    return (
        f"{path} is outside the shared folders. If it exists, the user can let commands read it with "
        f"{seeing}."
    )


def _other_hint(limits: Limits, output: str) -> str | None:
    if _SESSION.search(output):
        return (
            "the desktop session, the SSH agent, Docker and the terminal are out of reach. Use outside_fence."
        )
    if _MEMORY.search(output):
        return f"a command may use {size_text(limits.command_memory_bytes)}. {how_to_raise('memory-bytes')}"
    if _PROCESSES.search(output):
        return f"a command may have {limits.command_processes:,} processes. {how_to_raise('processes')}"
    return None


def _mask_hint(launch: Launch, policy: FencePolicy, line: str, *, failed: bool) -> str | None:
    """For what was not opened: a masked folder, or a file whose size a program looked at."""
    for path in () if re.search(r"\b(?:cd|pushd) | -C ", line) else _paths_in(line, launch.cwd, policy.home):
        place = policy.at(path)
        if (
            place
            and place.access is Access.NONE
            and place.path != policy.home
            and (failed or place.is_directory)
        ):
            return _hidden_hint(place, launch)
    return None


def _packing_hint(launch: Launch, policy: FencePolicy, line: str) -> str | None:
    if not _PACKS.search(line):
        return None
    named = list(_paths_in(line, launch.cwd, policy.home))
    masked = sorted(
        path.removeprefix(launch.share.path + "/")
        for path, place in policy.places.items()
        if place.access is Access.NONE
        and place.rule
        and holder_of(path, launch.all_shares)
        and any(is_within(path, each) or fnmatchcase(f"{path}/", f"{each}/*") for each in named)
    )
    if not masked:
        return None
    names = some_of(masked, _NAMED)
    return f"what is masked is empty in an archive or a copy, unless it was left out: {names}."


def _paths_in(text: str, cwd: str, home: str) -> Iterator[str]:
    text = text.replace("file://", "")
    phrases = [phrase.strip() for phrase in text.split(": ") if phrase.startswith("/")]
    for word in dict.fromkeys([*_QUOTED.findall(text), *phrases, *_WORD.findall(text)]):
        expanded = re.sub(r"^(~|\$HOME)(?=/|$)", lambda _: home, word)
        if not expanded.startswith("//"):  # the rest of a URL
            yield fs.normpath(fs.join(cwd, expanded))
