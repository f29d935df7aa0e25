"""The tools about the turn itself: what it may use, and its end."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from obsigen.content.text.decoding import OFFICE_ENDINGS
from obsigen.core.access.paths import shown_name
from obsigen.core.access.share import Network, Share
from obsigen.core.access.shell.classes import classify
from obsigen.core.base.errors import Problem, Refusal
from obsigen.core.base.visible import count_text, home_as_tilde, some_of
from obsigen.core.road.call import Arguments, Call, Result, Scope, tool
from obsigen.core.road.launches import approve_verification
from obsigen.core.road.start import start
from obsigen.core.road.turns import TURN_ENDED
from obsigen.core.system.host import host
from obsigen.core.undo.changes import CACHES, Summary, summarize
from obsigen.core.undo.history import find_turn
from obsigen.tools.command_result import CommandResult
from obsigen.tools.files.fields import Lost, Note, lost_in, when_given
from obsigen.tools.wording import MOST_NAMED, PAGE_BYTES, aside, both_ends, join_lines

_SCRIPTS = "The command `obsigen-python x.py` has openpyxl, xlsxwriter, docx, pptx, pypdf, reportlab, PIL."
_UNFENCED = f"Commands run in {host.SHELL_NAME}, with no fence and the whole network. Each one asks the user."
_PLACES_NAMED = 5
_WARNING = " (the user's tools may run it unasked: say so)"
_HISTORY = re.compile(r"(.+?)/\.git/(?:refs/heads/|logs/refs/heads/)")


class NoArguments(Arguments):
    pass


class FolderStatus(Result):
    name: str
    network: Network
    read_only: bool
    isolated: bool = Field(description="Changes go to a copy, which the user applies or discards.")
    available: bool = Field(description="False while its drive is unplugged.")
    tools: list[str] | None = Field(description="The only tools allowed there; null for all.")

    @classmethod
    def of(cls, share: Share, *, plan: bool = False) -> "FolderStatus":
        return cls(
            name=shown_name(share.name),
            network=share.network if host.FENCE else Network.ON,
            read_only=share.read_only or plan,
            isolated=share.isolated,
            available=os.path.isdir(share.path),
            tools=None if share.tools is None else list(share.tools),
        )


class Folder(FolderStatus):
    hosts: list[str] = Field(description="Those that its commands can reach.")


class Folders(Result):
    folders: list[Folder]
    note: Note = None

    def worded(self) -> str:
        lines = []
        for folder in self.folders:
            flags = {"read-only": folder.read_only, "isolated": folder.isolated, "away": not folder.available}
            terms = [f"network {folder.network}", *filter(flags.get, flags)]
            terms += [f"host {name}" for name in folder.hosts]
            if folder.tools is not None:
                terms.append(f"tools: {', '.join(folder.tools) or 'none'}")
            lines.append(f"{folder.name} ({'; '.join(terms)})")
        return join_lines(*lines, aside(self.note)) or "[Nothing is shared.]"


class Changed(Result):
    path: str
    change: str = Field(description="created, modified, deleted or renamed")
    autorun: bool = Field(description="The user's own tools may run this file unasked: tell the user.")
    isolated: bool = Field(description="The change is in a copy, until the user applies the turn.")
    source: Annotated[str | None, when_given("The old path, if it was renamed.")] = None
    generated: bool = Field(False, exclude=True)


class Verification(Result):
    folder: str
    command: str
    exit_code: int | None = Field(description="Null if it could not run.")
    passed: bool
    output: str


class Unlisted(Result):
    folder: str
    count: int


class Ended(Result):
    lost: Lost
    turn: str
    changes: list[Changed]
    locations: dict[str, str] = Field(description="Where the user finds each folder that they are in.")
    truncated: bool
    total: int = Field(description="How many changes there are, listed or not.")
    unlisted: list[Unlisted] = Field(description="Where the changes are that are not listed.")
    repeated: bool = Field(description="The turn had ended before; these are its changes once more.")
    verification: Verification | None
    kept_jobs: list[str] = Field(description="These go on, and later turns can name them.")
    own_total: int = Field(0, exclude=True)

    def worded(self) -> str:
        lines = [f"Turn {self.turn} ended with {count_text(self.total, 'change')}."]
        own = [change for change in self.changes if not change.generated]
        warned = [change for change in self.changes if change.autorun and change.generated]
        lines += map(_told, own[:MOST_NAMED])
        if more := self.own_total - len(own[:MOST_NAMED]):
            lines.append(f"and {more:,} more")
        lines += _told_by_folder(warned)
        repositories = {found[1] for change in self.changes if (found := _HISTORY.match(change.path))}
        lines += (f"git's commits or branches changed in {folder}" for folder in sorted(repositories))
        stores = (place.folder for place in self.unlisted if place.folder.endswith("/.git"))
        lines += (
            f"git's history or other files changed in {store.removesuffix('/.git')}" for store in stores
        )
        if others := self.total - self.own_total - len(warned):
            places = some_of(self._generated_places(), _PLACES_NAMED)
            lead = f"and {others:,}" if len(lines) > 1 else "All are"
            lines.append(f"{lead} generated or ignored by git" + (f": {places}" if places else ""))
        in_copy = [change for change in self.changes if change.isolated]
        if in_copy and in_copy == self.changes:
            lines.append("They wait in a copy until the user applies them.")
        elif in_copy:
            folders = sorted({change.path.partition("/")[0] for change in in_copy})
            lines.append(
                f"Those in {', '.join(folders)} wait in a copy until the user applies them. "
                "The others are in the user's folders already."
            )
        if self.kept_jobs:
            lines.append(f"These jobs go on: {', '.join(self.kept_jobs)}.")
        if self.verification and self.verification.passed:
            lines.append("Verification passed.")
        elif self.verification:
            lines += ["Verification failed:", both_ends(self.verification.output, PAGE_BYTES // 2)]
        return join_lines(*lines)

    def _generated_places(self) -> list[str]:
        """The topmost of them, as a build's folder is. Caches and git's own store are nothing to tell of."""
        paths = {change.path for change in self.changes if change.generated and not change.autorun}
        if sum(not change.generated for change in self.changes) == self.own_total:
            paths.update(place.folder for place in self.unlisted)
        tops = (path for path in paths if paths.isdisjoint(map(str, PurePosixPath(path).parents)))
        return sorted(path for path in tops if {".git", *CACHES}.isdisjoint(path.split("/")))


def _told(change: Changed) -> str:
    source = f"{change.source} to " if change.source else ""
    return f"{change.change} {source}{change.path}{_warning(change)}"


def _warning(change: Changed) -> str:
    return _WARNING if change.autorun and change.change != "deleted" else ""


def _told_by_folder(changes: list[Changed]) -> Iterator[str]:
    """An installer of hooks writes a dozen at once, which one line tells better."""
    folders = defaultdict[tuple[str, str], list[Changed]](list)
    for change in changes:
        folders[change.change, change.path.rpartition("/")[0]].append(change)
    for (verb, folder), inside in list(folders.items())[:MOST_NAMED]:
        names = some_of([change.path.rpartition("/")[2] for change in inside], _PLACES_NAMED)
        yield _told(inside[0]) if len(inside) == 1 else f"{verb} in {folder}: {names}{_warning(inside[0])}"
    if len(folders) > MOST_NAMED:
        yield f"and more such in {count_text(len(folders) - MOST_NAMED, 'folder')}"


@tool("List the shared folders", wording=Folders.worded, scope=Scope.TURN, tells_of_files=False)
def list_folders(call: Call, _: NoArguments) -> Folders:
    """List the user's shared folders. Call it first: every path is FOLDER/relative/path."""

    def listed(share: Share) -> Folder:
        hosts = share.with_hosts(*call.turn.hosts).hosts if share.network is Network.LOCALHOST else ()
        return Folder(**dict(FolderStatus.of(share, plan=call.turn.contract.plan)), hosts=list(hosts))

    shares = call.turn.shares
    about_commands = _SCRIPTS if host.HAS_FENCED_HELPERS else None if host.FENCE else _UNFENCED
    has_commands = any(share.allows("run_command") for share in shares)
    return Folders(folders=list(map(listed, shares)), note=about_commands if has_commands else None)


@tool("End the turn", wording=Ended.worded, scope=Scope.TURN, writes=True)
def end_turn(call: Call, _: NoArguments) -> Ended:
    """Call when the user's request is done. It stops jobs, verifies, and lists the changes.

    Jobs with `keep` go on, and a folder's verification runs only if files changed. The user can undo the turn
    as a whole.
    """
    turn = call.turn
    with call.turns.closing(turn) as first:
        if not first:
            raise Refusal(TURN_ENDED.code, "The turn is already ending. Nothing more is needed.")
        verification = None
        try:
            turn.settle(TURN_ENDED, sparing=call.request)
            verification = _verify_changed_folders(call)
        finally:
            summary = turn.finish(_exit_status(verification) if verification else None)
    if earlier := _ended_before(call):
        summary, verification = earlier
    listed = [
        Changed(
            path=change.path.shown,
            change=change.change,
            autorun=change.autorun,
            isolated=change.path.share.backing is not None,
            source=change.source.shown if change.source else None,
            generated=change.path in summary.generated,
        )
        for change in summary.listed
    ]
    may_have_lost = _may_hold_office_files(call, summary, is_earlier=bool(earlier))
    return Ended(
        lost=lost_in(turn.name if earlier else turn.id) if may_have_lost else [],
        turn=turn.name,
        changes=listed,
        locations={
            shown_name(share.name): home_as_tilde(shown_name(share.path))
            for share in (change.path.share for change in summary.listed)
        },
        truncated=len(listed) < summary.total,
        total=summary.total,
        own_total=summary.own_total,
        unlisted=[Unlisted(folder=folder, count=count) for folder, count in summary.folders],
        repeated=earlier is not None,
        verification=verification,
        kept_jobs=[running.job for running in turn.commands.kept()],
    )


def _may_hold_office_files(call: Call, summary: Summary, *, is_earlier: bool) -> bool:
    if is_earlier and len(summary.listed) < summary.total:
        return True
    changes = summary.listed if is_earlier else call.turn.journal.changes()
    return any(change.path.name.lower().endswith(OFFICE_ENDINGS) for change in changes)


def _ended_before(call: Call) -> tuple[Summary, Verification | None] | None:
    """An end_turn that is the only call under its name means the last turn of that name."""
    if call.turn.named and call.turn.lease.steps == 1:
        with suppress(Problem):
            stored = find_turn(call.turn.name)
            if stored.record.status == "undone":
                return None
            shared = {share.path for share in call.turn.shares}
            summary = summarize([change for change in stored.changes() if change.path.share.path in shared])
            if (code := stored.record.verification) is None:
                return summary, None
            output = "The output is no longer held."
            return summary, Verification(
                folder="", command="", exit_code=code, passed=code == 0, output=output
            )
    return None


def _exit_status(verification: Verification) -> int:
    return 126 if verification.exit_code is None else verification.exit_code  # a shell's "could not run"


def _verify_changed_folders(call: Call) -> Verification | None:
    """The first verification that fails, or else the last."""
    if not any(share.verify for share in call.turn.shares):
        return None
    changed = {change.path.share.path for change in call.journal.changes()}
    verification = None
    for share in call.working_shares() if changed else ():
        if share.verify and share.path in changed:
            verification = _verify(call, share, share.verify)
            if not verification.passed:
                break
    return verification


def _verify(call: Call, share: Share, line: str) -> Verification:
    call.request.report("Verifying the changes")
    try:
        running = start(call, classify(line), approve_verification(call, share, host.shell_argv(line)))
        result = CommandResult.of(call, running, running.wait(call.request))
        exit_code, output = result.exit_code, "\n".join([result.stdout + result.stderr, *result.notes])
    except Refusal as refusal:
        exit_code, output = None, refusal.message
    return Verification(
        folder=shown_name(share.name), command=line, exit_code=exit_code, passed=exit_code == 0, output=output
    )
