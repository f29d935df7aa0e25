"""Say whether a turn can read or write a path, and by which rule.

The answer is writable, readable or hidden. Links are followed, and the path need not exist.

Examples:
  obsigen-runtime check ~/Reports/q3.xlsx
  obsigen-runtime check .env .git/config ~/.ssh
"""

import argparse
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum

from obsigen.app.cli.arguments import add_json_option
from obsigen.core.access.credentials import credential_at
from obsigen.core.access.exemptions import nothing_made
from obsigen.core.access.fence_policy import Access, FencePolicy
from obsigen.core.access.guards import guards_in
from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import SharedPath, locate
from obsigen.core.access.policy import allowed_shares, load_policy
from obsigen.core.access.rules import autorun_by, credential_rule, hidden_by, protected_by
from obsigen.core.access.share import Share
from obsigen.core.access.survey import Surveys
from obsigen.core.base.visible import home_as_tilde, visible
from obsigen.core.fence.fence import new_backend
from obsigen.core.fence.planner import Planner
from obsigen.core.system import fs
from obsigen.dialogs.console import Style, print_json, say, styled


class Reach(StrEnum):
    HIDDEN = "hidden"
    READABLE = "readable"
    WRITABLE = "writable"


_STYLES: dict[Reach, Style] = {Reach.WRITABLE: "yellow", Reach.READABLE: "cyan", Reach.HIDDEN: "green"}


@dataclass(frozen=True, slots=True)
class Verdict:
    access: Reach
    rule: str


class Examiner:
    """Asks the rules that the file tools ask, and the policy that a command would get."""

    def __init__(self, shares: Sequence[Share]) -> None:
        self._planner = Planner(new_backend().host_sockets, Surveys())
        present = [share for share in shares if os.path.isdir(share.path)]
        linked = self._planner.surveys.linked_rules(present)
        self._shares = tuple(share.model_copy(update={"linked": linked}) for share in present)

    def verdict(self, real_path: str) -> Verdict:
        if location := credential_at(real_path):
            return Verdict(Reach.HIDDEN, credential_rule(location).reason)
        if path := locate(real_path, self._shares):
            return self._in_share(path)
        hidden = "it is outside every share" if self._shares else "nothing is shared"
        for share in self._shares:
            place = self._policy(share, indexed=False).at(real_path)
            if place and place.access is Access.READ:
                if os.path.exists(real_path) and not fs.access(real_path, os.R_OK):
                    return Verdict(Reach.HIDDEN, "your own account may not read it")
                return Verdict(Reach.READABLE, f'{place.reason} (for commands in "{share.name}" only)')
            hidden = place.reason if place else hidden
        return Verdict(Reach.HIDDEN, hidden)

    def close(self) -> None:
        self._planner.surveys.keep_only(())

    def _in_share(self, path: SharedPath) -> Verdict:
        share = path.share
        if rule := hidden_by(path):
            return Verdict(Reach.HIDDEN, rule.reason)
        if rule := protected_by(path):
            return Verdict(Reach.READABLE, rule.reason)
        verdict = Verdict(Reach.WRITABLE, f'it is in the share "{share.name}"')
        if share.read_only:
            verdict = Verdict(Reach.READABLE, f'the share "{share.name}" is --read-only')
        elif (rule := autorun_by(path)) and not (path.name == ".git" and os.path.isdir(path.absolute)):
            return Verdict(Reach.READABLE, f"{rule.reason}, so a change takes your consent")
        elif share.isolated:
            verdict = Verdict(Reach.WRITABLE, f"{verdict.rule}; changes go to a copy until you apply them")
        # The fence also guards what names alone do not show, such as a directory that cannot be listed.
        place = self._policy(share, indexed=True).at(path.seen)
        if place and place.rule:
            closed = "hidden from" if place.access is Access.NONE else "read-only to"
            return Verdict(verdict.access, f"{verdict.rule}, but {closed} commands: {place.reason}")
        return verdict

    def _policy(self, share: Share, *, indexed: bool) -> FencePolicy:
        launch = Launch((), share, self._shares, share.path)
        entries = {
            share: guards_in(self._planner.surveys.index(share), share, nothing_made) if indexed else ()
        }
        return self._planner.policy(launch, self._planner.surroundings(launch).scenery, entries)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="a path, or FOLDER_NAME/path as tools give it"
    )
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    shares = allowed_shares(load_policy())
    paths = [_real_path(text, shares) for text in arguments.paths]
    with closing(Examiner(shares)) as examiner:
        verdicts = [(path, examiner.verdict(path)) for path in paths]
    if arguments.json:
        print_json({"paths": [{"path": path, "access": v.access, "rule": v.rule} for path, v in verdicts]})
        return
    for path, verdict in verdicts:
        access = styled(f"{verdict.access:<10}", _STYLES[verdict.access])
        say(f"{access}{home_as_tilde(path)}, because {visible(verdict.rule)}")


def _real_path(text: str, shares: list[Share]) -> str:
    first, _, rest = text.partition("/")
    for share in shares:
        if share.name == first and not os.path.lexists(first):
            return fs.realpath(f"{share.path}/{rest}")
    return fs.realpath(fs.expanduser(text))
