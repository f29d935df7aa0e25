"""The one glob dialect: git's, with {a,b} in what people and agents type.

Not `pathspec` or `wcmatch`: their patterns can backtrack, and a tenant or a `.gitignore` writes these.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from obsigen.core.access.paths import same_looking
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.linear_regex import compile_linear, escape
from obsigen.core.system.host import host

_PIECE = re.compile(
    r"(?P<folders>(?<![^/])\*\*+/)|(?P<rest>(?<![^/])\*\*+\Z)|(?P<name>\*+)|(?P<letter>\?)"
    r"|\[(?P<negated>[!^]?+)(?P<members>(?:\[:[a-z]{5,6}:\]|.)(?:\[:[a-z]{5,6}:\]|[^\]]){0,100}+)\]"
    r"|\\?(?P<plain>.)",
    re.DOTALL,
)
_WILDCARDS = {"folders": "(?:[^/]+/)*", "rest": "(?:[^/]+/)*[^/]+", "name": "[^/]*", "letter": "[^/]"}
_MEMBER = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_BRACES = re.compile(r"(?<!\\)\{([^{}]+)\}")
_BRACKETS = re.compile(r"((?<!\\)\[+[^\]/]+\]+)")
_WINDOWS_SLASH = re.compile(r"\\(?![\[\]{}?])")
_MOST_ALTERNATIVES = 64


@dataclass(frozen=True, slots=True)
class Glob:
    """A pattern of a share's options, such as `--hide`. It ignores letter case and the form of accents."""

    text: str
    readings: tuple[str, ...]
    finds: Callable[[str], bool]
    excepts: bool
    """It starts with `!`."""

    @property
    def anywhere(self) -> bool:
        """Whether it matches by the last name alone, wherever that is moved to."""
        return not self.excepts and not any("/" in x.removeprefix("**/").rstrip("/") for x in self.readings)


@lru_cache(maxsize=256)
def compile_globs(patterns: tuple[str, ...]) -> tuple[Glob, ...]:
    """Raises a refusal for a pattern that cannot be understood, so that it never just matches nothing."""
    return tuple(map(_compile, patterns))


def matching(globs: tuple[Glob, ...], path: str, is_directory: bool) -> Glob | None:
    """The last pattern that matches a folded, relative path, unless that is a `!` exception."""
    for glob in reversed(globs):
        if glob.finds(path) or (is_directory and glob.finds(path + "/")):
            return None if glob.excepts else glob
    return None


def compile_glob(glob: str) -> Callable[[str], bool]:
    """A tool's `glob`. It ignores letter case if it has no capitals, or if the system does."""
    glob = same_looking(glob)
    wanted = not glob.startswith("!")
    globs = [f"{text}**" if text.endswith("/") else text for text in readings(glob.removeprefix("!"))]
    finds = matcher(globs, flags="(?i)" if host.IGNORES_CASE or glob == glob.lower() else "")
    return lambda path: finds(path if path.isascii() else same_looking(path)) == wanted


def matcher(globs: Iterable[str], *, flags: str = "", then: str = "$") -> Callable[[str], bool]:
    """A test of whether a relative path matches one of the git globs. `then` is what may follow."""
    try:
        finds = compile_linear(f"{flags}^(?:{'|'.join(glob_pattern(_encodable(g)) for g in globs)}){then}")
    except ValueError as error:
        raise Refusal(Code.INVALID, f"That glob can't be used: {error}. Try one like src/**/*.py.") from None
    return lambda path: finds(path if path.isascii() else _encodable(path))


def glob_pattern(glob: str) -> str:
    """A regular expression for relative paths. A glob with no slash matches a name at any depth."""
    pieces = [] if "/" in glob else [_WILDCARDS["folders"]]
    for piece in _PIECE.finditer(glob.removeprefix("/")):
        if piece["members"] is not None:
            members = "".join(map(_member, _MEMBER.findall(piece["members"])))
            pieces.append(f"[^/{members}]" if piece["negated"] else f"[{members}&&[^/]]")
        else:
            pieces.append(_WILDCARDS.get(piece.lastgroup or "") or escape(piece["plain"]))
    return "".join(pieces)


def readings(glob: str) -> list[str]:
    """Every git glob that a typed one can mean. Braces and brackets may also be part of a name."""
    expanded = [_WINDOWS_SLASH.sub("/", glob)]
    while index := next((n for n, text in enumerate(expanded, 1) if _BRACES.search(text)), 0):
        before, choices, after = _BRACES.split(expanded.pop(index - 1), maxsplit=1)
        expanded += [before + choice.strip() + after for choice in choices.split(",")]
        if len(expanded) > _MOST_ALTERNATIVES:
            raise Refusal(Code.TOO_LARGE, f"A glob has at most {_MOST_ALTERNATIVES} alternatives. Split it.")
    found = []
    for text in dict.fromkeys((glob, *expanded)):
        parts = enumerate(_BRACKETS.split(text, maxsplit=4))
        ways = ((part, part.replace("[", r"\[")) if n % 2 else (part,) for n, part in parts)
        found += ["".join(way) for way in product(*ways)]
    return ["/" + text[2:] if text.startswith("./") else text for text in found]


def folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # the engine finds nothing in a name that is not UTF-8


def _member(found: tuple[str, str, str]) -> str:
    named_class, first, last = found
    if named_class:
        return named_class
    return f"\\x{{{ord(first):x}}}" + (f"-\\x{{{ord(last):x}}}" if last > first else "")


def _compile(text: str) -> Glob:
    excepts = text.startswith("!")
    glob = (text if text.endswith("\\ ") else text.rstrip()).removeprefix("!")
    if not text.strip() or text.strip() in ("!", "/"):
        raise Refusal(Code.INVALID, 'That pattern is empty. Give one such as "*.pdf" or "drafts/".')
    # An exception is read only as git would, so that an old setting never comes to show more.
    globs = [glob] if excepts else readings(glob)
    return Glob(text, tuple(globs), _option_matcher([folded(glob) for glob in globs], excepts), excepts)


def _option_matcher(globs: list[str], excepts: bool) -> Callable[[str], bool]:
    """A folder's path ends in a slash, and a match covers all that is in it."""
    # `a/**` names the folder too. `a/*` names its entries and no more.
    globs = [re.sub(r"^/?(.*?[^/])(/\*\*)+/?\Z", r"/\1/", glob) for glob in globs]
    only_entries = excepts and re.search(r"/\*\Z", globs[0]) and globs[0] != "**/*"
    globs = [re.sub(r"(?<![^/])\*(/?)\Z", r"?*\1", glob) for glob in globs]
    paths = [glob for glob in globs if not glob.endswith("/")]
    folders = [glob[:-1] for glob in globs if glob.endswith("/")]
    in_path = matcher(paths, then="/?$" if only_entries else r"(?:/|\n?$)")
    in_folder = matcher(folders, then="/")
    if paths and folders:
        return lambda path: in_path(path) or in_folder(path)
    return in_path if paths else in_folder
