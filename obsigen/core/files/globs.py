"""Globs as git reads them, turned into patterns that cannot backtrack however they are written."""

import re
from collections.abc import Callable

from obsigen.core.errors import Code, Refusal
from obsigen.core.files.linear_regex import compile_linear, escape
from obsigen.core.folders.spelling import same_looking

_PIECE = re.compile(
    r"(?P<folders>(?<![^/])\*\*+/)|(?P<rest>(?<![^/])\*\*+\Z)|(?P<name>\*+)|(?P<letter>\?)"
    r"|\[(?P<negated>[!^]?+)(?P<members>(?:\[:[a-z]{5,6}:\]|.)(?:\[:[a-z]{5,6}:\]|[^\]]){0,100}+)\]"
    r"|\\?(?P<plain>.)",
    re.DOTALL,
)
_WILDCARDS = {"folders": "(?:[^/]+/)*", "rest": "(?:[^/]+/)*[^/]+", "name": "[^/]*", "letter": "[^/]"}
_MEMBER = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_ALTERNATIVES = 64


def glob_pattern(glob: str) -> str:
    """For a relative path. A glob with no slash in it matches a name at any depth."""
    pieces = [] if "/" in glob else [_WILDCARDS["folders"]]
    for piece in _PIECE.finditer(glob.removeprefix("/")):
        if piece["members"] is not None:
            members = "".join(map(_member, _MEMBER.findall(piece["members"])))
            pieces.append(f"[^/{members}]" if piece["negated"] else f"[{members}&&[^/]]")
        else:
            pieces.append(_WILDCARDS.get(piece.lastgroup or "") or escape(piece["plain"]))
    return "".join(pieces)


def compile_glob(glob: str) -> Callable[[str], bool]:
    """A tool's `glob`: as in git, with {a,b} too. Without capitals it ignores letter case."""
    glob = re.sub(r"\\(?![\[\]{}?])", "/", same_looking(glob)).removeprefix("./")
    wanted = not glob.startswith("!")
    alternatives = [glob.removeprefix("!") + ("**" if glob.endswith("/") else "")]
    while index := next((n for n, text in enumerate(alternatives, 1) if _BRACES.search(text)), 0):
        before, choices, after = _BRACES.split(alternatives.pop(index - 1), maxsplit=1)
        alternatives += [before + choice + after for choice in choices.split(",")]
        if len(alternatives) > _MOST_ALTERNATIVES:
            raise Refusal(Code.TOO_LARGE, f"A glob has at most {_MOST_ALTERNATIVES} alternatives. Split it.")
    flags = "(?i)" if glob == glob.lower() else ""
    try:
        finds = compile_linear(f"{flags}^(?:{'|'.join(map(glob_pattern, alternatives))})$")
    except ValueError as error:
        raise Refusal(Code.INVALID, f"That glob can't be used: {error}. Try one like src/**/*.py.") from None
    return lambda path: finds(path if path.isascii() else same_looking(path)) == wanted


def _member(found: tuple[str, str, str]) -> str:
    named_class, first, last = found
    if named_class:
        return named_class
    return f"\\x{{{ord(first):x}}}" + (f"-\\x{{{ord(last):x}}}" if last > first else "")
