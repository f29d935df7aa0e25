"""The patterns of `--hide` and `--protect`: those of .gitignore, blind to letter case and accent form."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from obsigen.core.errors import Code, Refusal


def folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


@dataclass(frozen=True, slots=True)
class Glob:
    text: str
    regex: re.Pattern[str]
    excepts: bool

    @property
    def anywhere(self) -> bool:
        """Whether it matches by the last name alone, wherever that is moved to."""
        return not self.excepts and "/" not in self.text.removeprefix("**/").rstrip("/")


@lru_cache(maxsize=256)
def compile_globs(patterns: tuple[str, ...]) -> tuple[Glob, ...]:
    """Raises a refusal for a pattern that cannot be understood, so that it never just matches nothing."""
    return tuple(map(_compile, patterns))


def matching(globs: tuple[Glob, ...], path: str, is_directory: bool) -> Glob | None:
    """The last pattern that matches a folded, relative path, unless that is a `!` exception."""
    for glob in reversed(globs):
        if glob.regex.search(path) or (is_directory and glob.regex.search(path + "/")):
            return None if glob.excepts else glob
    return None


def _compile(text: str) -> Glob:
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    pattern = folded(text)
    pattern = pattern[1:] if pattern.startswith("./") else pattern
    pattern = "\\" + pattern if pattern.startswith("#") else pattern  # an option is never a comment
    try:
        source, included = GitIgnoreBasicPattern.pattern_to_regex(pattern)
        if source is not None:
            # DOTALL: a line break in the name of a folder must not carry its files out of the pattern.
            return Glob(text, re.compile(source, re.DOTALL), excepts=not included)
    except (ValueError, re.error):
        pass
    raise Refusal(
        Code.INVALID,
        f"{text!r} is not a pattern that --hide or --protect can use. "
        "Share the folder again with one such as '*.csv' or 'data/raw'.",
    )
