"""Checks a saved file's syntax in a fenced worker, so that a hostile file can stall or crash only that."""

import atexit
import json
import re
import threading
from dataclasses import replace

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from obsigen.content.parser import start_parser
from obsigen.core.access.paths import SharedPath
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Refusal
from obsigen.core.base.limits import SYNTAX_CHARS, SYNTAX_SECONDS
from obsigen.core.base.redaction import find_tokens, with_markers
from obsigen.core.system.spawning import Pipes, TooMuchOutput

_ENDINGS = {
    "python": "py pyi pyw",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "php": "php phtml",
    "lua": "lua",
    "bash": "sh bash bashrc bash_profile envrc",
    "html": "html htm",
    "json": "json geojson ipynb webmanifest",
    "jsonc": "jsonc code-workspace",
    "jsonl": "jsonl ndjson",
    "toml": "toml",
    "yaml": "yaml yml",
}
_BY_ENDING = {ending: language for language, endings in _ENDINGS.items() for ending in endings.split()}
_INTERPRETER = re.compile(r"#![^\n]{0,80}?\b(bash|sh|python|node|php|lua)[\d.]*(?:\s|$)")
_BY_INTERPRETER = {"sh": "bash", "node": "javascript"}
_JSON_WITH_COMMENTS = re.compile(
    r"(?:^|/)(?:\.(?:vscode|devcontainer|zed)/|[tj]sconfig|\.eslintrc|\.babelrc|\.?devcontainer\.|"
    r"(?:deno|turbo|biome|tslint|typedoc|tsdoc|api-extractor|(?:app|launch)settings|pyrightconfig)\b)[^/]*$"
)
_WORKER = "obsigen.content.syntax.worker"
_ANSWER_BYTES = 4096


class NotCheckable(Exception):
    """There is no verdict. The message says why, as a clause."""


class Syntax(BaseModel):
    model_config = ConfigDict(defer_build=True)

    ok: bool
    line: int | None = Field(None, exclude_if=lambda line: line is None)
    message: str | None = Field(None, exclude_if=lambda message: message is None)


def language_of(path: SharedPath, text: str) -> str | None:
    _, dot, ending = path.name.lower().rpartition(".")
    if not dot:
        named = _INTERPRETER.match(text)
        return _BY_INTERPRETER.get(named[1], named[1]) if named else None
    language = _BY_ENDING.get(ending)
    return "jsonc" if language == "json" and _JSON_WITH_COMMENTS.search(path.seen.lower()) else language


def check_syntax(language: str, text: str, cancel: Cancel) -> Syntax:
    """Raises NotCheckable, with the reason, when there is no verdict."""
    if len(text) > SYNTAX_CHARS:
        raise NotCheckable(f"it has over {SYNTAX_CHARS:,} characters")
    # The message may quote the file, so the checker never sees a token.
    text = with_markers(text, (replace(token, marker="redacted") for token in find_tokens(text)))
    answer = _checker.ask(json.dumps([language, text]).encode() + b"\n", cancel)
    try:
        return Syntax.model_validate_json(answer)
    except ValidationError:
        reason = re.fullmatch(rb'"([\w ,]{1,200})"\s*', answer)
        raise NotCheckable(reason[1].decode() if reason else "the checker stopped") from None


class _Checker:
    """The worker, started when it is first needed."""

    def __init__(self) -> None:
        self._pipes: Pipes | None = None
        self._one_at_a_time = threading.Lock()

    def ask(self, request: bytes, cancel: Cancel) -> bytes:
        with self._one_at_a_time:
            if cancel.reason:
                raise NotCheckable("the call was stopped")
            # A worker that has been idle ends by itself, so the first try may find it gone.
            for _ in range(2 if self._pipes else 1):
                try:
                    self._pipes = pipes = self._pipes or Pipes(start_parser(_WORKER), _ANSWER_BYTES)
                    with cancel.calling(pipes.process.kill):
                        pipes.send(request)
                        return pipes.read_line(SYNTAX_SECONDS)
                except Refusal:
                    raise NotCheckable("the fence is not available") from None
                except TimeoutError:
                    self.stop()
                    raise NotCheckable(f"it took over {SYNTAX_SECONDS} seconds") from None
                except (OSError, EOFError, TooMuchOutput):
                    self.stop()
            raise NotCheckable("the checker stopped")

    def stop(self) -> None:
        pipes, self._pipes = self._pipes, None
        if pipes:
            pipes.close()


_checker = _Checker()
atexit.register(_checker.stop)
