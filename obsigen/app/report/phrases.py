"""Plain words for the log's codes."""

from obsigen.core.audit.events import PUT_BACK, PUT_BACK_IN_PART
from obsigen.core.audit.reading import ChainCheck
from obsigen.core.base.errors import Code
from obsigen.core.base.visible import count_text

SOURCES = {
    "tenant": "from the tenant",
    "stdio": "from a local agent",
    "editor": "from your editor",
    "exec": "your own command",
    "agent": "an agent in the fence",
    "apply": "your own `apply`",
}
ACTIONS = {
    "read": "Read",
    "list": "Listed",
    "search": "Searched",
    "write": "Wrote",
    "mkdir": "Made",
    "move": "Moved",
    "delete": "Deleted",
}
ATTEMPTS = {
    "list_directory": "listing",
    "read_file": "reading",
    "write_file": "writing",
    "edit_file": "editing",
    "make_directory": "making",
    "copy_path": "copying",
    "move_path": "moving",
    "move_paths": "moving",
    "delete_path": "deleting",
    "find_files": "searching",
    "search_text": "searching",
    "save_result": "saving",
    "unknown": "an unknown tool",
}
TURN_ACTIONS = {
    "undo": "undid",
    "redo": "redid",
    "apply": "applied",
    "discard": "discarded",
    "export": "exported",
}
FATES = {"undo": "undone", "redo": "redone", "apply": "applied", "discard": "discarded"}
REASONS = {
    "always": "to go ahead, as this folder always asks",
    "risky": "to run a command that could change things",
    "autorun": "to change a file that runs by itself later",
    "fence_off": "to run a command outside the fence",
    "host": "to let commands reach a new host",
    "input": "to type into a job",
    "room": "to drop older turns for room",
    "open": "to open a changed file, or its folder",
    "undo": "to undo a turn",
    "redo": "to redo a turn",
    "apply": "to apply an isolated turn",
    "discard": "to discard an isolated turn",
    "changed_outside": "to overwrite a file that changed meanwhile",
}
REFUSALS: dict[str, str] = {
    Code.OUTSIDE_SHARES: "it is outside the shared folders",
    Code.SECRET: "it is hidden from the agent",
    Code.PROTECTED: "a rule forbids it",
    Code.READ_ONLY: "nothing may be changed there",
    Code.NOT_FOUND: "it is not there",
    Code.EXISTS: "something is there already",
    Code.NOT_A_FILE: "it is the wrong kind of file",
    Code.CHANGED_OUTSIDE: "it had changed meanwhile",
    Code.NO_MATCH: "the text to replace is not in it",
    Code.AMBIGUOUS: "the text to replace is in it more than once",
    Code.UNENCODABLE: "the text does not fit the file's encoding",
    Code.TOO_LARGE: "it is too large, or took too long",
    Code.BUSY: "a file was in use, or too much was going on at once",
    Code.SKIPPED: "it was skipped",
    Code.HANDED_TO_TERMINAL: "you took it to your terminal",
    Code.NO_CONSENT: "nobody gave consent",
    Code.PAUSED: "the device was paused",
    Code.STOPPED: "the turn was stopped",
    Code.FENCE_UNAVAILABLE: "the fence could not start",
    Code.KEY_UNAVAILABLE: "the key for undo copies could not be had",
    Code.NO_SPACE: "there was no room for a copy",
    Code.OVER_BUDGET: "the turn had used up its budget",
    Code.ALREADY_DONE: "the same call had come before",
    Code.INVALID: "the request was not valid",
    PUT_BACK: "the Runtime was killed, and what it had moved is back in its place",
    PUT_BACK_IN_PART: "the Runtime was killed, and what it had moved is back, but for files changed since",
}
BY_A_RULE = frozenset({
    Code.OUTSIDE_SHARES, Code.SECRET, Code.PROTECTED, Code.READ_ONLY, Code.CHANGED_OUTSIDE, Code.SKIPPED,
    Code.HANDED_TO_TERMINAL, Code.NO_CONSENT, Code.PAUSED, Code.STOPPED, Code.OVER_BUDGET,
})  # fmt: skip
"""A rule or the user said no. With any other code the call only failed, as on a missing file."""
ANSWERS = {
    "run": "you allowed it",
    "run_lend": "you allowed it, and lent the env files for this turn",
    "run_all": "you allowed it, and the folder's other fenced commands in this turn",
    "skip": "you skipped it",
    "terminal": "you took it to your terminal",
    "unanswered": "nobody answered",
}
_DEVICE_CHANGES = {
    "pause": "You paused the device",
    "resume": "You resumed the device",
    "share": "You shared",
    "unshare": "You stopped sharing",
    "login": "You logged in to",
    "logout": "You logged out of",
    "connected": "The device connected to",
    "disconnected": "The device disconnected from",
    "revoked": "The device's login was revoked by",
    "config": "You changed the setting",
    "update": "You updated the Runtime to",
}
_USUAL_SUBJECTS = dict.fromkeys(("login", "logout", "connected", "disconnected", "revoked"), "the tenant")


def device_change(action: str, subject: str) -> str:
    return f"{_DEVICE_CHANGES[action]} {subject or _USUAL_SUBJECTS.get(action, '')}".rstrip() + "."


def verdict(check: ChainCheck) -> str:
    if check.faults:
        return "Warning: the log has a gap or was changed, so this may not be the whole story."
    text = "The log is empty."
    if check.entries:
        text = f"The log's chain is intact up to entry {check.last} ({(check.last_hash or '')[:16]})."
    if check.torn_lines:
        text += (
            f" Skipped {count_text(check.torn_lines, 'line')} cut short, as by a crash; no entry is missing."
        )
    return text


def verification_text(exit_code: int | None) -> str:
    if exit_code is None:
        return "Not verified: no --verify command ran for this turn."
    if exit_code == 0:
        return "Verification passed: the --verify command exited with 0."
    return f"Verification FAILED: the --verify command exited with {exit_code}."
