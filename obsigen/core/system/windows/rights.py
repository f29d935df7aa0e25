"""Reads who may do what with a file, from the text form of its security descriptor (SDDL)."""

import re
from typing import NamedTuple

_TRUSTED_INSTALLER = "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"
# The system, the computer's and the domain's administrators, and the file's owner, who is checked apart.
_ADMINISTRATORS = frozenset({"SY", "BA", "LA", "DA", "EA", _TRUSTED_INSTALLER})
_OWNER = frozenset({"CO", "OW"})
_READING = frozenset({"GR", "GX", "FR", "FX", "RC", "CC", "SW", "WP", "LO"})
_READING_BITS = 0xA01200A9


class Rule(NamedTuple):
    kind: str
    flags: tuple[str, ...]
    rights: str
    account: str
    text: str

    @property
    def allows(self) -> bool:
        """On this file itself. A kind that is not known to deny counts as one that allows."""
        return self.kind not in ("D", "OD", "XD") and "IO" not in self.flags

    @property
    def only_reads(self) -> bool:
        if self.rights.startswith("0x"):
            return not int(self.rights, 16) & ~_READING_BITS
        return _READING.issuperset(_pairs(self.rights))


class Rights(NamedTuple):
    owner: str
    inherits: bool
    rules: tuple[Rule, ...] | None
    """None where there is no list at all, which lets everyone do everything."""

    @property
    def own(self) -> str:
        """What the file would not get from its folder anyway, as SDDL. Empty if there is nothing."""
        rules = "".join(rule.text for rule in self.rules or () if "ID" not in rule.flags)
        return f"D:{'' if self.inherits else 'P'}{rules}" if rules or not self.inherits else ""

    @property
    def narrows(self) -> bool:
        """Whether its own rules can keep out someone whom its folder lets in."""
        return not self.inherits or any(
            rule.kind == "D" and "ID" not in rule.flags for rule in self.rules or ()
        )

    def is_administrators_only(self) -> bool:
        """Whether nobody else can change it."""
        if self.rules is None or self.owner not in _ADMINISTRATORS:
            return False
        writers = {rule.account for rule in self.rules if rule.allows and not rule.only_reads}
        return writers <= _ADMINISTRATORS | _OWNER

    def is_private_to(self, user: str) -> bool:
        """Whether nobody else can open it, but for administrators."""
        accounts = {rule.account for rule in self.rules or () if rule.allows}
        return self.rules is not None and accounts <= {user} | _ADMINISTRATORS | _OWNER


def parse(sddl: str) -> Rights:
    owner = re.match(r"O:(S-[\d-]+|\w\w)", sddl)
    listed = re.search(r"D:([A-Z_]*?)((?:\(.*?\))*)(?:S:.*)?\Z", sddl)
    flags, texts = listed.groups() if listed else ("NO_ACCESS_CONTROL", "")
    rules = None
    if "NO_ACCESS_CONTROL" not in flags:
        # A rule with a condition has brackets of its own.
        rules = tuple(map(_rule, re.split(r"(?<=\))(?=\([A-Z]{1,2};)", texts) if texts else ()))
    return Rights(owner[1] if owner else "", not flags.startswith("P"), rules)


def _rule(text: str) -> Rule:
    kind, flags, rights, _, _, account, *_ = text[1:-1].split(";")
    return Rule(kind, _pairs(flags), rights, account, text)


def _pairs(letters: str) -> tuple[str, ...]:
    return tuple(re.findall("..", letters))
