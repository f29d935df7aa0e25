"""Text that is safe and pleasant to show to a person."""

import os
import unicodedata
from collections.abc import Sequence

# Printable by their category, yet drawn as nothing or as a blank.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_RIGHT_TO_LEFT = frozenset({"R", "AL", "AN"})


def visible(text: str, *, keep: str = "", letters_too: bool = False) -> str:
    """Spell out control, direction and invisible characters, except those in `keep`.

    `letters_too` also spells out right-to-left letters, which reorder what stands between them.
    """
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        character if character in keep or _is_plain(character, letters_too) else _spelled(character)
        for character in text
    )


def _is_plain(character: str, letters_too: bool) -> bool:
    if letters_too and unicodedata.bidirectional(character) in _RIGHT_TO_LEFT:
        return False
    return character.isprintable() and character not in _BLANKS


def _spelled(character: str) -> str:
    point = ord(character)
    if 0xDC80 <= point <= 0xDCFF:  # a byte of a name that is not UTF-8
        return f"\\x{point - 0xDC00:02x}"
    if point < 0x80:
        return _NAMED.get(character, f"\\x{point:02x}")
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"


def home_as_tilde(path: str) -> str:
    home = os.path.realpath(os.path.expanduser("~")).replace(os.sep, "/")
    return visible("~" + path[len(home) :] if path == home or path.startswith(home + "/") else path)


def size_text(size: int) -> str:
    if size < 1024:
        return count_text(size, "byte")
    power = min((size.bit_length() - 1) // 10, 4)
    return f"{size / 1024**power:.1f}".removesuffix(".0") + f" {'KMGT'[power - 1]}iB"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
