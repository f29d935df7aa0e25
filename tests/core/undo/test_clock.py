"""A wrong clock neither reorders turns nor erases anything."""

import time

import pytest

from obsigen.app.service.housekeeping import prune
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Refusal
from obsigen.core.road.keys import UsedKeys
from obsigen.core.state.leases import Lease
from obsigen.core.undo.capture.journal import Journal
from obsigen.core.undo.history import stored_turns
from obsigen.core.undo.isolated.copies import isolate, waiting_turns
from obsigen.core.undo.restore.undoing import redo_turn, undo_turn
from tests.core.undo.test_store import write

DAY = 86400


@pytest.fixture
def set_clock(monkeypatch):
    true_ns = time.time_ns

    def shift(seconds):
        monkeypatch.setattr(time, "time_ns", lambda: true_ns() + int(seconds * 1e9))
        monkeypatch.setattr(time, "time", lambda: true_ns() / 1e9 + seconds)

    return shift


def test_turns_are_undone_and_redone_in_their_order_while_the_clock_steps_back(
    shared, folder, home, set_clock
):
    for number in range(3):
        set_clock(-3600 * number)
        write(Journal(10**8), shared, f"t{number}", {"a": b"%d" % number})
        if number == 1:
            (home / ".obsigen/state/undo/order").unlink()
    names = []
    for hours, act in enumerate([undo_turn] * 3 + [redo_turn] * 3, 4):
        set_clock(-3600 * hours)
        names.append(act(None).turn)
    assert names == ["t2", "t1", "t0", "t0", "t1", "t2"]
    assert (folder / "a").read_text() == "2"


def test_a_date_ahead_erases_nothing_until_it_has_held_for_a_day(shared, home, set_clock):
    write(Journal(10**8), shared, "t1", {"a": b"1"})
    isolate("t2", shared, Cancel())
    Lease.take("t3").release()
    keys = UsedKeys("tenant")
    keys.claim("key")

    def kept_after(seconds):
        set_clock(seconds)
        prune()
        keys.prune()
        open_turns = [path.stem for path in home.glob(".obsigen/state/open-turns/*")]
        return [turn.id for turn in stored_turns()] + waiting_turns() + open_turns

    for days in (0, 400, 400.5, 0, 30):
        assert kept_after(days * DAY) == ["t1", "t2", "t3"]
        with pytest.raises(Refusal):
            keys.claim("key")
    assert kept_after(31.1 * DAY) == []
    keys.claim("key")
