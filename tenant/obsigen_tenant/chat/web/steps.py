"""A step in a few words, for the page and the terminal alike.

Arguments come from a model and results from a device, so nothing here trusts their shape.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from obsigen_tenant.chat.tables import ChatStep

Tone = Literal["", "good", "warn", "bad", "added", "removed"]

_MAX_DETAIL_CHARACTERS = 20_000
_MAX_SUBJECT_CHARACTERS = 500
# A tool's verb, and the arguments that say what it acts on.
_WORDING: dict[str, tuple[str, tuple[str, ...]]] = {
    "list_folders": ("List folders", ()),
    "list_directory": ("List", ("path",)),
    "read_file": ("Read", ("path",)),
    "write_file": ("Write", ("path",)),
    "edit_file": ("Edit", ("path",)),
    "make_directory": ("Make folder", ("path",)),
    "move_path": ("Move", ("source", "destination")),
    "delete_path": ("Delete", ("path",)),
    "find_files": ("Find", ("glob",)),
    "search_text": ("Search", ("pattern",)),
    "save_result": ("Save", ("name",)),
    "run_command": ("Run", ("command",)),
    "job_output": ("Check job", ("job",)),
    "job_stop": ("Stop job", ("job",)),
}
_COUNTED = {"entries": "entry", "paths": "file", "matches": "match"}


@dataclass(slots=True)
class StepView:
    number: int
    kind: str
    state: str
    text: str
    verb: str = ""
    subject: str = ""
    marks: list[tuple[Tone, str]] = field(default_factory=list)
    lines: list[tuple[Tone, str]] = field(default_factory=list)


def describe(step: ChatStep) -> StepView:
    view = StepView(step.number, step.kind, step.state, step.text)
    if step.kind != "call":
        return view
    view.verb, named = _WORDING.get(step.tool, (step.tool, ("path",)))
    subject = " → ".join(str(step.arguments[name]) for name in named if name in step.arguments)
    view.subject = _clipped(subject, _MAX_SUBJECT_CHARACTERS)
    if step.arguments.get("outside_fence"):
        view.marks.append(("warn", "outside the fence"))
    error = step.result.get("error")
    if isinstance(error, dict):
        code = str(error.get("code")).replace("_", " ")
        view.marks.append(("warn" if step.state != "refused" else "bad", code))
        view.text = str(error.get("message"))
    elif step.state == "done":
        _add_change(view, step)
        _add_syntax(view, step.result.get("syntax"))
        _add_output(view, step.result)
        _add_counts(view, step.result)
    return view


def _add_change(view: StepView, step: ChatStep) -> None:
    if isinstance(diff := step.result.get("diff"), str):
        lines = diff.removesuffix("\n").split("\n")
        # Only the first two lines are headers: a removed "-- x" also starts with three dashes.
        lines = lines[2:] if diff.startswith("--- ") else lines
    elif step.tool == "write_file" and not step.arguments.get("base64"):
        lines = [f"+{line}" for line in str(step.arguments.get("content", "")).splitlines()]
    else:
        return
    tones: dict[str, Tone] = {"+": "added", "-": "removed"}
    view.marks.append(("added", f"+{sum(line.startswith('+') for line in lines)}"))
    if diff is not None:
        view.marks.append(("removed", f"\N{MINUS SIGN}{sum(x.startswith('-') for x in lines)}"))
    view.lines = [(tones.get(line[:1], ""), line) for line in _shown_lines("\n".join(lines))]


def _add_syntax(view: StepView, syntax: object) -> None:
    if not isinstance(syntax, dict):
        return
    if syntax.get("ok"):
        view.marks.append(("good", "syntax ok"))
        return
    line = syntax.get("line")
    view.marks.append(("bad", f"syntax error on line {line}" if line else "syntax error"))
    view.text = str(syntax.get("message") or "")


def _add_output(view: StepView, result: dict[str, Any]) -> None:
    if result.get("timed_out"):
        view.marks.append(("bad", "timed out"))
    elif (code := result.get("exit_code")) is not None:
        view.marks.append(("good" if code == 0 else "bad", f"exit {code}"))
    elif result.get("running") or "job" in result:
        view.marks.append(("", "in the background"))
    view.lines += [("", line) for line in _shown_lines(str(result.get("stdout") or ""))]
    view.lines += [("warn", line) for line in _shown_lines(str(result.get("stderr") or ""))]


def _add_counts(view: StepView, result: dict[str, Any]) -> None:
    for plural, singular in _COUNTED.items():
        if isinstance(found := result.get(plural), list):
            noun = singular if len(found) == 1 else plural.replace("paths", "files")
            view.marks.append(("", f"{len(found)} {noun}"))
    if result.get("truncated"):
        view.marks.append(("", "in part"))


def _shown_lines(text: str) -> list[str]:
    return _clipped(text, _MAX_DETAIL_CHARACTERS).splitlines()


def _clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
