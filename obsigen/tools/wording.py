"""Results as plain text for a model, in pages that its client passes on whole.

Each tool has its own wording beside it. Here is what they share, and the wording for those that have none.
"""

import json
from typing import Any

from obsigen.content.text.stream import characters_within
from obsigen.core.base.visible import count_text
from obsigen.core.road.call import Result, Tool

REPLY_BYTES = 10_000
"""For Codex, which cuts the middle out of anything longer, and for a client that we do not know."""
NOTES_BYTES = 2000
"""What a page of a tool's own content leaves free in a reply."""
PAGE_BYTES = REPLY_BYTES - NOTES_BYTES
MOST_NAMED = 20
"""How many paths a reply names before it only counts them."""


def for_model(tool: Tool[Any], result: Result) -> str:
    text = tool.wording(result) if tool.wording else _field_by_field(result)
    if not (losses := getattr(result, "lost", None)):
        return text
    warnings = [f"WARNING: {loss.path} lost {', '.join(loss.parts)}." for loss in losses[:MOST_NAMED]]
    if others := losses[MOST_NAMED:]:
        warnings.append(f"So did {count_text(len(others), 'more file')}.")
    return "\n".join([*warnings, "Tell the user, who can undo the turn.", text])


def both_ends(text: str, size: int) -> str:
    """The text, without its middle if it has more than `size` bytes."""
    if characters_within(text, size) == len(text):
        return text
    head, tail = (characters_within(end, size // 2 - 100) for end in (text, text[:-size:-1]))
    return f"{text[:head]}\n[The middle is left out here.]\n{text[-tail:]}"


def join_lines(*parts: object) -> str:
    """Each part that is not empty, on a line of its own."""
    return "\n".join(str(part).removesuffix("\n") for part in parts if part)


def aside(note: str | None) -> str | None:
    """In brackets, which set our words apart from a file's."""
    return note and f"[{note}]"


def _field_by_field(result: Result) -> str:
    fields = result.model_dump(mode="json", exclude={"lost", "sha256"})
    syntax = fields.pop("syntax", None)
    long = [fields.pop(name, None) for name in ("diff", "text", "note")]
    short = [
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in fields.items()
        if value
    ]
    if syntax and syntax["ok"]:
        short.append("syntax: ok")
    elif syntax:
        short.append(f"Saved, with a syntax error at line {syntax.get('line', '?')}: {syntax.get('message')}")
    return join_lines("Done.", *short, *long)
