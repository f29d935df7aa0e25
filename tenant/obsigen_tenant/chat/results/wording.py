"""A step in words: what it acts on, and what became of it. A device's own messages are advice for a model."""

import json
from typing import Any

from obsigen_tenant.chat.results.answers import FOR_MODEL
from obsigen_tenant.chat.tables import ChatStep

# A tool's verb, and the arguments that say what it acts on.
_TOOLS: dict[str, tuple[str, tuple[str, ...]]] = {
    "list_folders": ("List folders", ()),
    "list_directory": ("List", ("path",)),
    "read_file": ("Read", ("path",)),
    "view_file": ("View", ("path",)),
    "query_table": ("Query", ("path",)),
    "write_file": ("Write", ("path",)),
    "edit_file": ("Edit", ("path",)),
    "edit_workbook": ("Edit", ("path",)),
    "create_document": ("Create", ("path",)),
    "make_directory": ("Make folder", ("path",)),
    "copy_path": ("Copy", ("source", "destination")),
    "move_path": ("Move", ("source", "destination")),
    "move_paths": ("Move files", ()),
    "delete_path": ("Delete", ("path",)),
    "find_files": ("Find", ("glob",)),
    "search_text": ("Search", ("pattern",)),
    "save_result": ("Save", ("name",)),
    "run_command": ("Run", ("command",)),
    "job_input": ("Type into job", ("job",)),
    "job_output": ("Check job", ("job",)),
    "job_stop": ("Stop job", ("job",)),
    "propose_plan": ("Propose a plan", ()),
    "tick_plan": ("Tick off", ("item",)),
    "propose_term": ("Propose to your administrator", ("term", "meaning")),
}
_REFUSALS = {
    "skipped": "It was declined or stopped on your computer.",
    "no_consent": "Nobody answered the question on your computer.",
    "handed_to_terminal": "You chose to run this yourself.",
    "paused": "Your computer was paused.",
    "outside_shares": "That is outside the shared folders that were picked for this conversation.",
    "secret": "That file is kept secret.",
    "protected": "That file is protected from changes.",
    "read_only": "Nothing may be changed there in this turn.",
    "changed_outside": "The file had changed meanwhile, or is being edited, so it was left alone.",
    "no_match": "The text to replace is not in the file, so nothing was changed.",
    "ambiguous": "The text to replace is in the file more than once, so nothing was changed.",
    "over_budget": "The turn has used up a limit that is set on your computer.",
    "busy": "Your computer had too much to do at once.",
}
# What became of a step whose result was lost: its state, its mark, and why.
_LOST = {
    "done": ("done", "result lost", "This was carried out, but your computer no longer has its result."),
    "not_run": ("unfinished", "not run", "Your computer's Runtime stopped before this step began."),
    "interrupted": (
        "unfinished",
        "interrupted",
        "Your computer's Runtime stopped during this step. It may be done in part.",
    ),
    "unknown": (
        "unfinished",
        "interrupted",
        "Your computer's Runtime stopped and can't say how far this step got. It may not have run at all.",
    ),
}


def verb_of(step: ChatStep) -> str:
    return _TOOLS.get(step.tool, (step.tool,))[0]


def subject_of(step: ChatStep) -> str:
    _, named = _TOOLS.get(step.tool, ("", ("path",)))
    return " → ".join(str(step.arguments[name]) for name in named if name in step.arguments)


def error_in(result: dict[str, Any]) -> dict[str, Any] | None:
    error = result.get("error")
    return error if isinstance(error, dict) else None


def state_after(result: dict[str, Any]) -> str:
    error = error_in(result)
    if error is None:
        return "done"
    return _lost(error)[0] if error.get("code") == "already_done" else "refused"


def mark_of(error: dict[str, Any]) -> str:
    code = str(error.get("code"))
    return _lost(error)[1] if code == "already_done" else code.replace("_", " ")


def for_a_person(error: dict[str, Any]) -> str:
    code = str(error.get("code"))
    return _lost(error)[2] if code == "already_done" else _REFUSALS.get(code, str(error.get("message")))


def for_the_model(result: dict[str, Any]) -> str:
    """A model takes `already_done` at its word, so it gets that code only for what was done."""
    error = error_in(result)
    if error is None:
        return str(result.get(FOR_MODEL) or json.dumps(result, ensure_ascii=False))
    if error.get("code") != "already_done" or state_after(result) == "done":
        return f"{error.get('code')}: {error.get('message')}"
    _, mark, why = _lost(error)
    return f"{mark.replace(' ', '_')}: {why} Check before you go on."


def shortened(text: str, limit: int) -> str:
    """On one line."""
    words = " ".join(text.split())
    return words if len(words) <= limit else words[: limit - 1] + "…"


def both_ends(text: str, limit: int, advice: str = "") -> str:
    """The middle goes, since the end of an output usually holds its verdict."""
    if len(text) <= limit:
        return text
    half = limit // 2
    gap = f"({len(text) - 2 * half:,} characters are left out here.{advice})"
    return f"{text[:half]}\n{gap}\n{text[len(text) - half :]}"


def _lost(error: dict[str, Any]) -> tuple[str, str, str]:
    return _LOST.get(str(error.get("outcome")), _LOST["unknown"])
