"""The facts under "What I changed", for the page and the API alike."""

import re
from dataclasses import dataclass

from obsigen_tenant.chat.results.standing import standing_of
from obsigen_tenant.chat.results.wording import error_in, for_a_person
from obsigen_tenant.chat.tables import ChatTurn
from obsigen_tenant.errors import Problem
from obsigen_tenant.text import counted

ACTIONS = {"undo": "undone", "redo": "redone", "apply": "applied", "discard": "discarded"}

# Those that a device opens. It judges each again, by its content too.
_DOCUMENTS = (
    *(".pdf", ".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".txt", ".md", ".csv", ".tsv"),
)
_WAYS_FORWARD = {
    "undo": ("To put them back all the same, on your computer run", "undo {turn} --force"),
    "redo": ("On your computer, this shows what the turn had made of them:", "diff {turn}"),
    "apply": ("To take the turn's versions all the same, on your computer run", "apply {turn} --force"),
}


@dataclass(frozen=True, slots=True)
class LastAnswer:
    """How the device answered the last undo, redo, apply or discard."""

    complete: bool
    text: str
    conflicts: tuple[str, ...] = ()
    advice: str = ""
    command: str = ""


@dataclass(frozen=True, slots=True)
class SavedResult:
    step: int
    path: str
    among_changes: bool


@dataclass(frozen=True, slots=True)
class ChangedFile:
    path: str
    change: str
    source: str
    """Its old path, if it was renamed."""
    location: str
    state: str
    isolated: bool
    autorun: bool
    lost: list[str]
    """The parts that an office file no longer has."""
    can: list[str]


def files_of(turn: ChatTurn) -> list[ChangedFile]:
    standing, locations = standing_of(turn), turn.ending.get("locations") or {}
    can_undo = not turn.is_at_work and turn.cause != "revoked" and "undo" in standing.actions
    losses = {str(loss.get("path")): loss.get("parts") or [] for loss in turn.ending.get("lost") or []}
    files = []
    for changed in turn.changes:
        path, change, isolated = (
            str(changed.get("path")),
            str(changed.get("change")),
            bool(changed.get("isolated")),
        )
        folder, _, inside = path.partition("/")
        state = standing.state_of(path, isolated=isolated)
        was_left = turn.shows_files and change != "deleted"
        is_there = was_left and (
            state in ("in force", "overtaken") or (state, change) == ("undone", "modified")
        )
        offered = {
            "read": was_left and standing.kept and state != "discarded" and "." in path.rpartition("/")[2],
            "open": is_there and standing.kept and path.lower().endswith(_DOCUMENTS),
            "reveal": is_there and standing.kept,
            "undo": can_undo and state in ("in force", "overtaken"),
        }
        files.append(
            ChangedFile(
                path=path,
                change=change,
                source=str(changed.get("source") or ""),
                location=f"{locations[folder]}/{inside}" if folder in locations else "",
                state=state,
                isolated=isolated,
                autorun=bool(changed.get("autorun")),
                lost=list(map(str, losses.get(path, []))),
                can=[action for action, is_offered in offered.items() if is_offered],
            )
        )
    return files


def file_of(turn: ChatTurn, path: str) -> ChangedFile:
    for changed in files_of(turn):
        if changed.path == path:
            return changed
    raise Problem("This turn changed no file of that name.", 404)


def last_answer(turn: ChatTurn) -> LastAnswer | None:
    result, action = turn.undo, turn.undo.get("action", "undo")
    if action not in ACTIONS or not result or turn.state != "ended":
        return None
    word, paths = ACTIONS[action], result.get("restored") or []
    done = f"{counted(len(paths), 'path')} {'put back' if action == 'undo' else word} on your computer."
    if error := error_in(result):
        is_unknown = error.get("code") in ("offline", "already_done", "cancelled")
        if is_unknown:
            verdict = f"It is not known whether this was {word}."
        else:
            verdict = f"{done} The rest was not {word}." if paths else f"Not {word}."
        return LastAnswer(False, f"{verdict} {for_a_person(error)}")
    if action == "discard":
        left = (
            "Your folder is as it was."
            if standing_of(turn).state is None
            else "What is in your folder stays."
        )
        return LastAnswer(True, f"The copy is gone. {left}")
    if not (conflicts := tuple(map(str, result.get("conflicts") or []))):
        return LastAnswer(True, done)
    advice, command = _WAYS_FORWARD[action]
    if action == "undo" and set(conflicts) & set(standing_of(turn).overtaken):
        advice = "Undo the later turns first, or on your computer run"
    command = "obsigen-runtime " + command.format(turn=result.get("turn") or turn.id)
    if result.get("path"):
        command += f" --path {_for_any_shell(result['path'])}"
    return LastAnswer(False, done if paths else f"Not {word}.", conflicts, advice, command)


def _for_any_shell(path: str) -> str:
    """Quoted so that Bash and PowerShell both read it as text, or else a word for the user to replace."""
    if re.fullmatch(r"\w[\w./-]*", path):
        return path
    if not re.search("['\u2018-\u201b]", path):  # PowerShell takes curly quotes for quotes too
        return f"'{path}'"
    return "PATH" if re.search('["\u201c-\u201e$`!\\\\]', path) else f'"{path}"'


def results_of(turn: ChatTurn) -> list[SavedResult]:
    saved = [step for step in turn.calls if step.tool == "save_result" and "path" in step.result]
    listed = [turn.saving_of(str(changed.get("path"))) for changed in turn.changes] if saved else []
    return [SavedResult(step.number, str(step.result["path"]), step in listed) for step in saved]
