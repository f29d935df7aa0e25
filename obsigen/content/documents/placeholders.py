"""The `{{name}}` marks of templates and of their files' paths. Both the Runtime and the worker use this."""

import re
import unicodedata

MARK = re.compile(r"\{\{[ \xa0]*([^{}\s][^{}\n]{0,99}?)[ \xa0]*\}\}")
_YES, _NO = ("true", "yes", "y", "on", "x", "1", "☒", "☑"), ("false", "no", "n", "off", "", "0", "☐")


def key_of(name: str) -> str:
    """`First name` is `first_name`: Word itself writes a column's spaces so in a merge field."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def names_in(text: str) -> dict[str, str]:
    """Each as it is written, by its key."""
    return {key_of(name): name for name in MARK.findall(text)}


def is_ticked(value: str) -> bool | None:
    """None if it is no value for a check box."""
    word = value.strip().casefold()
    return True if word in _YES else False if word in _NO else None
