"""What every turn in this process works with: the present settings, the fence, the journal, the dialogs."""

import threading
from collections.abc import Callable
from typing import Protocol

from obsigen.core.access.eligibility import check_shareable
from obsigen.core.access.paths import locate
from obsigen.core.access.policy import load_policy
from obsigen.core.access.questions import Answer, Question
from obsigen.core.access.share import Settings, Share, settings_file
from obsigen.core.access.survey import Surveys
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.fence import Fence
from obsigen.core.road.commands import AllCommands
from obsigen.core.road.contract import Source
from obsigen.core.road.keys import UsedKeys
from obsigen.core.state.shelf import shelf
from obsigen.core.state.stored import parse
from obsigen.core.system import fs
from obsigen.core.system.storage import read_stored
from obsigen.core.undo.capture.journal import Journal


class Asker(Protocol):
    def ask(self, question: Question, cancel: Cancel, settled: Callable[[], bool]) -> Answer | None:
        """The person's own answer, or None if it is `settled` by the time that the question is next.

        Raises a refusal if there is nobody to ask.
        """


class Device:
    def __init__(self, source: Source, asker: Asker) -> None:
        self.source = source
        self.asker = asker
        self.settings = self._chosen = Settings()
        self.shares: tuple[Share, ...] = ()
        """As the administrator's policy caps them."""
        self._stored: bytes | None = None
        self._lock = threading.Lock()
        self.surveys = Surveys()
        self.fence = Fence(self.settings.limits, self.surveys)
        self.journal = Journal(self.settings.limits.store_bytes)
        self.commands = AllCommands()
        self.keys = UsedKeys(source)
        self.refresh()

    def refresh(self) -> None:
        """Read the settings and the policy again. While either is broken, nothing is shared."""
        with self._lock:
            try:
                stored = read_stored(settings_file())
                if stored != self._stored:
                    self._chosen = Settings() if stored is None else parse(settings_file(), stored, Settings)
                    self._stored = stored
                policy = load_policy()
                if self.source in ("stdio", "agent"):
                    policy.check_stdio()
                limits = policy.cap_limits(self._chosen.limits)
                self.settings = self._chosen.model_copy(update={"limits": limits})
                self.fence.limits, self.journal.copies.cap_bytes = limits, limits.store_bytes
                capped = tuple(filter(None, map(policy.cap, self.settings.shares)))
            except BaseException:
                self.shares = ()
                shelf.clear()
                self.fence.ahead.drop()
                raise
            if capped != self.shares:
                if {share.path for share in self.shares} - {share.path for share in capped}:
                    shelf.clear()
                self.shares = capped
                self.fence.ahead.drop()

    def results_share(self) -> Share:
        """The user's results folder, under the rules of any share that holds it."""
        path = fs.realpath(fs.expanduser(self.settings.results_folder))
        check_shareable(path)
        results = Share(name="Obsigen", path=path)
        if holder := locate(path, self.shares):
            results = results.tightened_by(holder.share.model_copy(update={"name": results.name}))
        if (allowed := load_policy().cap(results)) is None:
            raise Refusal(
                Code.PROTECTED,
                "The administrator does not allow the user's results folder. Write into a shared folder.",
            )
        return allowed
