"""Makes every `Readable` and `Writable`: a path passes the resolver, the gate, consent and the log.

It also asks before a change would overwrite someone else's: one saved meanwhile, or not saved yet.
"""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

from obsigen.core.access.causes import KeptFromAgent, Rule, rule_remedy
from obsigen.core.access.credentials import key_file_kind
from obsigen.core.access.gate import Ask, Refuse, judge_write
from obsigen.core.access.opening import OpenFile, Readable, Writable, status_of, write_lock
from obsigen.core.access.paths import MAX_PATH_LENGTH, SharedPath, is_within, locate, require_plain_name
from obsigen.core.access.paths import resolve as resolve_among
from obsigen.core.access.questions import (
    Question,
    open_in_office_question,
    overwrite_question,
    unsaved_question,
    write_question,
)
from obsigen.core.access.rules import HISTORY, SECRET_NAME, autorun_by, hidden_by, is_in_git_store
from obsigen.core.access.share import Share
from obsigen.core.audit.events import PathUsed, record
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.redaction import find_tokens
from obsigen.core.road.call import Call, Scope, Tool
from obsigen.core.state.leases import is_open_in_office, unsaved_files
from obsigen.core.system.host import host

Reading = Literal["read", "list", "search"]
Writing = Literal["write", "mkdir", "move", "delete"]
_RESULTS = "/results"
"""Among a confined turn's folders, this lets it save results. No share can have such a name."""
UNREAD_CHANGES = object()
"""In place of a fingerprint, for a file that keeps changes which the turn has not read."""
_VERBS = {"write": "Write", "mkdir": "Create", "move": "Move", "delete": "Delete"}


def usable_tools(
    tools: Iterable[Tool[Any]], shares: Sequence[Share], folders: tuple[str, ...] | None
) -> list[Tool[Any]]:
    """Those worth listing for a turn in these `folders`. With nothing shared all are: a client asks once."""
    if folders is not None:
        chosen = [share.path for share in shares if share.name in folders]
        shares = [share for share in shares if any(is_within(share.path, path) for path in chosen)]

    def is_usable(tool: Tool[Any]) -> bool:
        if tool.scope is Scope.RESULTS:
            return folders is None or _RESULTS in folders
        if tool.scope is Scope.TURN or not shares:
            return True
        if tool.scope is Scope.COMMANDS:
            return any(share.allows("run_command") for share in shares)
        return any(share.allows(tool.name) and not (tool.writes and share.read_only) for share in shares)

    return list(filter(is_usable, tools))


def resolve(call: Call, text: str, *, follow: bool = True) -> SharedPath:
    call.subject = text[:MAX_PATH_LENGTH]  # so that a path outside the shares stands in the log too
    path = resolve_among(text, call.working_shares(), follow=follow)
    call.subject = path.shown
    if is_in_git_store(path.parts):
        raise Refusal(Code.SECRET, f"{path.shown} is kept from the tools: {HISTORY.reason}. Use git itself.")
    return path


def judge(call: Call, path: SharedPath, action: Reading | Writing) -> Ask | None:
    """The rules alone: raises a refusal, or gives the question that the action would need."""
    call.require_tool(path.share)
    if rule := hidden_by(path, call.journal.has_made):
        remedy = rule_remedy(rule, path.share.path, [path.seen]) if rule is SECRET_NAME else ""
        raise KeptFromAgent(f"{path.shown} is kept from the agent: {rule.reason}.", remedy)
    if action not in _VERBS:
        return None
    call.require_writing_tool()
    if path.parts:
        require_plain_name(path.name)
    decision = judge_write(path, call.turn.terms())
    if isinstance(decision, Refuse):
        raise decision.refusal
    if host.is_held_open(path.absolute):
        raise Refusal(
            Code.BUSY,
            f"{path.shown} is open in another program, such as Excel or Word, so nothing was changed. "
            "Ask the user to close it first.",
        )
    return decision if isinstance(decision, Ask) else None


def admit_read(call: Call, text: str, action: Reading = "read") -> Readable:
    path = resolve(call, text)
    judge(call, path, action)
    record(PathUsed(call.turn.id, call.step, action, path.shown))
    return Readable(path.share, path.parts)


def admit_write(call: Call, path: SharedPath, action: Writing = "write") -> Writable:
    """May wait for a dialog."""
    call.subject = path.shown
    _obtain(call, action, path)
    record(PathUsed(call.turn.id, call.step, action, path.shown))
    return Writable(path.share, path.parts)


def admit_move(call: Call, source: str, destination: str) -> tuple[Writable, Writable]:
    """A link is moved, not what it leads to."""
    old, new = (resolve(call, text, follow=False) for text in (source, destination))
    typed = destination.replace(os.sep, "/").rstrip("/").rpartition("/")[2]
    if new == old and old.parts and typed.casefold() == old.name.casefold():
        new = old.parent.child(typed)  # a change of letter case, on a drive that ignores it
    call.subject = old.shown
    _obtain(call, "move", new, old)
    record(PathUsed(call.turn.id, call.step, "move", old.shown, new.shown))
    return Writable(old.share, old.parts), Writable(new.share, new.parts)


def admit_copied(call: Call, top: Readable, ways: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The ways to all that is in `top`. A copy would take a file out from under the rule that hides it."""
    shares, admitted = call.working_shares(), []
    for way in ways:
        inner = top.inside(*way)
        path = locate(inner.seen, shares) or inner  # a share inside this one has rules of its own
        if is_in_git_store(path.parts):
            raise KeptFromAgent(f"{top.shown} holds git's history, which is not copied. Use git clone.")
        try:
            judge(call, path, "read")
        except KeptFromAgent:
            raise _holds_secret(top, "") from None
        admitted.append(way)
    return admitted


def check_link_move(new: SharedPath) -> None:
    """Named .vscode, say, a link to a folder would turn the files there into autorun files."""
    if any(name.startswith(".") for name in new.parts):
        raise Refusal(
            Code.PROTECTED, f"A link can't be moved to {new.shown}, where tools look for their settings."
        )


def check_no_key(name: str, data: bytes) -> None:
    """For content that is not read from a share's file, which `open_file` would have checked."""
    if kind := key_file_kind(data):
        raise Refusal(Code.SECRET, f"{name} is kept from the agent: it holds {kind}.")


def check_page_text(text: str) -> None:
    """A picture of a web page can't be redacted."""
    if find_tokens(text):
        raise Refusal(Code.SECRET, "That page holds a token, which a picture would give away. Use read_file.")


def admit_other_name(call: Call, path: SharedPath) -> Writable | None:
    """Another hard link of an admitted file, unless it is forbidden or would need its own consent."""
    with suppress(Refusal):
        judge(call, path, "write")
        if locate(path.seen, call.working_shares()) == path and not autorun_by(path):
            return Writable(path.share, path.parts)
    return None


def share_tops(call: Call) -> dict[str, Readable | None]:
    """For a walk that comes to a share's folder: its permit, or None if this tool is not allowed there."""
    return {
        share.path: Readable(share, ()) if share.allows(call.tool) else None
        for share in call.working_shares()
    }


def results_folder(call: Call) -> SharedPath:
    """The user's Obsigen folder, which may not exist yet. Only `save_result` writes in it."""
    if not may_save_results(call):
        raise Refusal(Code.OUTSIDE_SHARES, "This turn is confined to its folders. Write the file in one.")
    folder = SharedPath(call.turn.device.results_share(), ())
    judge(call, folder, "mkdir")
    return folder


def may_save_results(call: Call) -> bool:
    return call.turn.contract.folders is None or _RESULTS in call.turn.contract.folders


@contextmanager
def admitted_trees(
    call: Call, action: Writing, tops: tuple[Writable, ...], inside: Callable[[], Iterable[SharedPath]]
) -> Iterator[None]:
    """Hold the write lock once every path `inside` is judged. A dialog lets it go, so all is judged anew."""
    consented = {rule for top in tops if (rule := autorun_by(top))}
    while True:
        with write_lock(*tops):
            autorun: dict[Rule, SharedPath] = {}
            for path in (asked := list(_needing_consent(call, action, tops[0], inside))):
                if (rule := autorun_by(path)) and rule not in consented:
                    autorun.setdefault(rule, path)
            if not (held := [path for path in asked if is_held_by_office(call, path)]) and not autorun:
                call.cancel.check()
                yield
                return
        for path in held:
            _confirm_unsaved(call, path)
        for rule, path in autorun.items():
            _obtain(call, action, path)
            consented.add(rule)


def changed_outside(call: Call, file: OpenFile) -> bool:
    """Whether someone else changed the file after this turn last read or wrote it."""
    seen = call.turn.seen.get(file.path.absolute)
    if seen is None or seen == file.fingerprint:
        return False
    return seen is UNREAD_CHANGES or not call.journal.left_as_is(file.path)


def confirm_overwrite(call: Call, path: SharedPath, added: int, removed: int) -> None:
    """Ask before replacing such a file. Look at the file again afterwards."""
    if not call.agrees(overwrite_question(path, added, removed), "changed_outside"):
        raise changed_since_read(path, "Read it again and redo the change on the new text.")


def changed_since_read(path: SharedPath, advice: str) -> Refusal:
    return Refusal(
        Code.CHANGED_OUTSIDE, f"{path.shown} changed since this turn read it, and was left as it is. {advice}"
    )


def is_held_by_office(call: Call, path: SharedPath) -> bool:
    is_exempt = path.share.backing or path.absolute in call.turn.despite_unsaved
    return not is_exempt and is_open_in_office(path.absolute)


def confirm_despite_editor(
    call: Call, path: SharedPath, agrees: Callable[[Question, str], bool], *, in_office: bool
) -> None:
    """Ask, once a turn, before changing a file that is open in Office or has unsaved changes in an editor."""
    if in_office:
        question = open_in_office_question(path)
        cause, remedy = "is open in Office or LibreOffice", "Ask the user to save and close it"
    else:
        question = unsaved_question(path)
        cause, remedy = "has unsaved changes in the user's editor", "Ask them to save it"
    if not agrees(question, "changed_outside"):
        raise Refusal(
            Code.CHANGED_OUTSIDE,
            f"{path.shown} {cause}, and was left as it is. {remedy}, then read it again.",
        )
    call.turn.despite_unsaved |= {path.absolute}


def _confirm_unsaved(call: Call, path: SharedPath) -> None:
    """For the path and all that is in it, whether or not the turn has read them."""
    for unsaved in sorted(unsaved_files() - call.turn.despite_unsaved):
        if is_within(unsaved, path.absolute):
            file = SharedPath(path.share, (*path.parts, *unsaved[len(path.absolute) :].split("/")[1:]))
            confirm_despite_editor(call, file, call.agrees, in_office=False)
    if is_held_by_office(call, path):
        confirm_despite_editor(call, path, call.agrees, in_office=True)


def _needing_consent(
    call: Call, action: Writing, top: Writable, inside: Callable[[], Iterable[SharedPath]]
) -> Iterator[SharedPath]:
    try:
        yield from (path for path in inside() if judge(call, path, action) or is_held_by_office(call, path))
    except Refusal as refusal:
        status = status_of(top)  # a copy is not there yet
        if refusal.code is not Code.SECRET or (status and not stat.S_ISDIR(status.st_mode)):
            raise
        raise _holds_secret(top, f", or would be after the {action}") from None


def _holds_secret(top: SharedPath, otherwise: str) -> Refusal:
    """In place of the file's own refusal, which would give away a hidden name."""
    return Refusal(
        Code.SECRET,
        f"{top.shown} holds a file that is kept from the agent{otherwise}. "
        "Nothing was changed. Take the other files one by one, or ask the user.",
    )


def _obtain(call: Call, action: Writing, *paths: SharedPath) -> None:
    questions = {ask.reason: (path, ask) for path in paths if (ask := judge(call, path, action))}
    for path, ask in questions.values():
        call.require_consent(write_question(path, ask, verb=_VERBS[action]), ask.reason)
    for path in paths if action != "mkdir" else ():
        _confirm_unsaved(call, path)
    call.offer_room()
    call.cancel.check()
