"""Stored turns, as the messages that a model reads."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from pydantic_ai import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)

from obsigen_tenant.chat.tables import ChatStep, ChatTurn

MAX_RESULT_CHARACTERS = 100_000


def checkpoint_of(turn: ChatTurn) -> list[ModelMessage]:
    """The turn's own messages so far; before the first reply, its request alone."""
    if turn.messages is None:
        return [ModelRequest(parts=[UserPromptPart(_request(turn))])]
    return ModelMessagesTypeAdapter.validate_json(turn.messages)


def earlier_messages(turns: Sequence[ChatTurn]) -> list[ModelMessage]:
    """Ended turns, each closed off: providers reject a tool call that has no result."""
    messages: list[ModelMessage] = []
    for turn in turns:
        messages += checkpoint_of(turn)
        if turn.outcome == "done":
            continue
        results = [ToolReturnPart(step.tool, result_text(step), step.call_id) for step in turn.last_calls]
        if results:
            messages.append(ModelRequest(parts=results))
        messages.append(ModelResponse(parts=[TextPart(f"(This turn ended early. {turn.reason})")]))
    return messages


def result_text(step: ChatStep) -> str:
    text = json.dumps(step.result, ensure_ascii=False)
    if len(text) <= MAX_RESULT_CHARACTERS:
        return text
    return text[:MAX_RESULT_CHARACTERS] + "\n(The rest is left out. Ask for a smaller part.)"


def result_content(step: ChatStep) -> str | list[str | BinaryContent]:
    if not step.images:
        return result_text(step)
    return [result_text(step), *map(_image, step.images)]


def _request(turn: ChatTurn) -> str | list[UserContent]:
    texts = [turn.prompt]
    images: list[UserContent] = []
    for attached in turn.attached:
        name = json.dumps(attached["name"], ensure_ascii=False)
        if "text" in attached:
            texts.append(f"<attachment name={name}>\n{attached['text']}\n</attachment>")
        else:
            texts.append(f"The image {name} is attached.")
            images.append(_image(attached))
    text = "\n\n".join(texts)
    return [text, *images] if images else text


def _image(stored: dict[str, Any]) -> BinaryContent:
    return BinaryContent(base64.b64decode(stored["base64"]), media_type=stored["media_type"])
