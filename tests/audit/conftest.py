from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from obsigen.core.audit import chain


@pytest.fixture
def clock_at(monkeypatch):
    """`with clock_at(moment):` dates the entries that this process writes."""

    @contextmanager
    def at(moment):
        class Stopped(datetime):
            @classmethod
            def now(cls, tz=None):
                return moment.astimezone(UTC)

        with monkeypatch.context() as patch:
            patch.setattr(chain, "datetime", Stopped)
            yield

    return at
