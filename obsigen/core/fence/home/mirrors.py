"""The user's package mirrors, by `fence_profiles/mirrors.toml`: the addresses, without their tokens."""

import configparser
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from string import Template
from typing import Any
from xml.etree import ElementTree

from obsigen.core.access.credentials import holds_only_public
from obsigen.core.access.scenery import route_outside
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.secret_values import looks_secret

_MAX_BYTES = 1 << 20
HERE = "\0"
"""Stands for the directory that the copies will be in."""
_USER_OR_QUERY = re.compile(
    r"(?<=://)(?:(?!://)\S)*@(?=[^\s@/]+(?:[/\s,|\"']|$))(?<!/@)|(?<=\S)\?[^\s,|\"']*"
)
_Keep = Callable[[str, str], str]
"""From a setting's name and value, the value that commands get. Empty leaves it out."""


@dataclass(frozen=True, slots=True)
class Mirrors:
    files: tuple[tuple[str, str], ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    links: tuple[tuple[str, str], ...] = ()


def users_mirrors(shares: Sequence[Share]) -> Mirrors:
    profile = load_profile("mirrors")
    files: dict[str, str] = {}
    links = {}
    variables = {
        name: address
        for name, value in os.environ.items()
        if any(fnmatchcase(name.upper(), pattern) for pattern in profile["variables"])
        and looks_secret("", value)
        and (address := without_credentials(value))
    }

    def keep(key: str, value: str) -> str:
        if key not in profile["certificate_keys"]:
            return without_credentials(value)
        if not holds_only_public(os.fsencode(text := users_text(value.strip("\"'"), shares))):
            return ""
        files[name := f"certificates-{len(files)}.pem"] = text
        return f"{HERE}/{name}"

    for tool in profile["tool"]:
        texts = [
            text.replace("\r", "\n") for path in _paths(tool["paths"]) if (text := users_text(path, shares))
        ]
        # The tool itself would refuse a broken file, so it names no mirror.
        with suppress(ValueError, configparser.Error, ElementTree.ParseError):
            if texts and (copy := _FORMS[tool["form"]](texts, tool["keys"], keep)):
                files[tool["name"]], place = copy, f"{HERE}/{tool['name']}"
                if "link" in tool:
                    links[tool["link"]] = place
                else:
                    variables[tool["variable"]] = HERE if tool.get("folder") else place
    return Mirrors(tuple(files.items()), tuple(variables.items()), tuple(links.items()))


def users_text(path: str, shares: Sequence[Share]) -> str:
    """A settings file of the user's. Empty if a turn could swap in a link to another file on the way."""
    if (
        os.path.isabs(path := os.path.expanduser(path))
        and os.path.isfile(path)
        and route_outside(path, shares)
    ):
        with suppress(OSError), open(path, "rb") as file:
            data = file.read(_MAX_BYTES)
            if data.startswith((b"\xff\xfe", b"\xfe\xff")):
                return data.decode("utf-16", "replace")
            return os.fsdecode(data).removeprefix("\ufeff")
    return ""


def without_credentials(addresses: str) -> str:
    """Empty if what is left still looks secret."""
    bare = _USER_OR_QUERY.sub("", addresses).strip()
    return "" if looks_secret("", bare) else bare


def _paths(patterns: Sequence[str]) -> Iterator[str]:
    variables = {**os.environ, "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME") or "~/.config"}
    return (Template(pattern).safe_substitute(variables) for pattern in patterns)


def _lines(texts: list[str], keys: list[str], keep: _Keep) -> str:
    found = re.findall(rf"(?m)^({'|'.join(keys)})([^\s#;]+)", "\n".join(texts))
    return "".join(f"{key}{kept}\n" for key, value in found if (kept := keep(key.strip(" \t="), value)))


def _ini(texts: list[str], keys: list[str], keep: _Keep) -> str:
    parser = configparser.RawConfigParser(strict=False)
    for text in texts:
        parser.read_string(text)
    sections = {
        section: "".join(
            f"{name} = {' '.join(kept.split())}\n"
            for key, value in parser.items(section)
            if ((name := key.replace("_", "-")) in keys or value.lower() in ("true", "false", "yes", "no"))
            and (kept := keep(name, value))
        )
        for section in parser.sections()
    }
    return "".join(f"[{section}]\n{body}" for section, body in sections.items() if body)


def _toml(texts: list[str], keys: list[str], keep: _Keep) -> str:
    def written(value: Any, key: str) -> str:
        if isinstance(value, dict):
            pairs = [
                f"{json.dumps(name)} = {text}"
                for name, inner in value.items()
                if (text := written(inner, f"{key}.{name}" if key else name))
            ]
            return "\n".join(pairs) if not key or not pairs else f"{{ {', '.join(pairs)} }}"
        if isinstance(value, list):
            items = [text for item in value if (text := written(item, key))]
            return f"[{', '.join(items)}]" if items else ""
        if isinstance(value, bool):
            return json.dumps(value)
        if not any(fnmatchcase(key, pattern) for pattern in keys):
            return ""
        return (kept := keep(key, str(value))) and json.dumps(kept, ensure_ascii=False)

    return written(tomllib.loads(texts[-1]), "")


def _maven(texts: list[str], keys: list[str], keep: _Keep) -> str:
    mirrors = ElementTree.SubElement(settings := ElementTree.Element("settings"), "mirrors")
    for found in ElementTree.fromstring(texts[-1].lstrip()).iterfind("{*}mirrors/{*}mirror"):
        mirror = ElementTree.SubElement(mirrors, "mirror")
        for key in keys:
            if kept := keep(key, found.findtext(f"{{*}}{key}", "")):
                ElementTree.SubElement(mirror, key).text = kept
    return ElementTree.tostring(settings, "unicode") if len(mirrors) else ""


_FORMS = {"lines": _lines, "ini": _ini, "toml": _toml, "maven": _maven}
