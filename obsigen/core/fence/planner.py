"""Looks at the disk and gives the policy for a command, keeping what can be kept between commands."""

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from obsigen.core.access.causes import Kind
from obsigen.core.access.fence_policy import FencePolicy, Place, check_cwd, decide
from obsigen.core.access.guards import guards_in, last_entries
from obsigen.core.access.index import Entry, ShareIndex
from obsigen.core.access.launch import Launch, why_unseen, writable_shares
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.scenery import SYSTEM, TOOLCHAIN, Scenery, linked_interpreters, scenery_for
from obsigen.core.access.share import Share
from obsigen.core.access.survey import Surveys
from obsigen.core.base.errors import Refusal
from obsigen.core.base.visible import some_of
from obsigen.core.fence.histories import Histories, Seen
from obsigen.core.fence.home.settings import UserSettings, read_user_settings
from obsigen.core.system import fs
from obsigen.core.system.scratch import Scratch

# How long the scenery and the user's settings are reused. Guards are found anew for every command.
_SURROUNDINGS_SECONDS = 5

Entries = dict[Share, tuple[Entry, ...]]


@dataclass(frozen=True, slots=True)
class Surroundings:
    scenery: Scenery
    users: UserSettings
    expires: float


class Planner:
    def __init__(self, host_sockets: Callable[[Sequence[str]], list[str]], surveys: Surveys) -> None:
        self._host_sockets = host_sockets
        self.surveys = surveys
        self._flagged: WeakKeyDictionary[ShareIndex, set[Entry]] = WeakKeyDictionary()
        self._surroundings: dict[object, Surroundings] = {}
        self._histories = Histories()
        self._lock = threading.Lock()

    def entries(self, launch: Launch, *, distrust: bool = False) -> Entries:
        """The guards in each share that the command sees."""
        entries = {}
        for share in launch.all_shares:
            # Another share may be on a drive that is not plugged in.
            if share is launch.share or (not why_unseen(share, launch) and os.path.isdir(share.root)):
                recheck = share is launch.share and not launch.is_ahead
                entries[share] = guards_in(
                    self.surveys.index(share), share, launch.made, distrust=distrust, recheck=recheck
                )
        return entries

    def history(self, launch: Launch, guards: Entries, scratch: Scratch) -> Seen:
        """From the whole index, since a repository that the turn has made is not among the guards."""
        return self._histories.seen_by(
            launch, {share: last_entries(self.surveys.index(share)) for share in guards}, scratch
        )

    def surroundings(self, launch: Launch) -> Surroundings:
        shares, interpreters = tuple(launch.all_shares), linked_interpreters(launch.share)
        key, now = (shares, interpreters), time.monotonic()
        known = self._surroundings.get(key)
        if known is None or known.expires < now:
            scenery = scenery_for(launch.share, shares, (*interpreters, fs.realpath(sys.executable)))
            users = read_user_settings(launch.share, shares)
            for _, path in (entry for cache in users.borrowed for entry in cache.entries):
                scenery.show(path, TOOLCHAIN)
            known = Surroundings(scenery, users, now + _SURROUNDINGS_SECONDS)
            with self._lock:
                fresh = {key: kept for key, kept in self._surroundings.items() if kept.expires >= now}
                self._surroundings = fresh | {key: known}
        return known

    def policy(
        self, launch: Launch, scenery: Scenery, entries: Entries, history: Sequence[Place] = ()
    ) -> FencePolicy:
        shown = [path for path, reason in scenery.reasons.items() if reason != SYSTEM]
        sockets = self._host_sockets([*shown, *scenery.links, *(share.path for share in entries)])
        policy = decide(launch, scenery, entries, sockets, history)
        check_cwd(policy, launch.cwd)
        return policy

    def new_guarded(self, launch: Launch, before: Entries) -> list[str]:
        """A note on protected and autorun names that were not there to be held when the command began."""
        names = []
        for share in writable_shares(launch):
            with suppress(Refusal):
                index = self.surveys.index(share)
                if (after := index.entries()) == before.get(share):
                    continue
                known = {entry.relative for entry in before.get(share, ())}
                new = {
                    each for each in after if each.rule.kind is not Kind.HIDDEN and each.relative not in known
                }
                # What the turn made in its own projects is never held, so it would be new every time.
                unflagged, self._flagged[index] = new - self._flagged.get(index, set()), new
                names += sorted(
                    SharedPath(share, tuple(each.relative.split("/"))).shown for each in unflagged
                )
        if not names:
            return []
        listed = some_of(names)
        return [f"New, and protected or run unasked by the user's tools, so flagged for the user: {listed}."]
