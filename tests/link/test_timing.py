"""The heartbeat and the back-off, on a made-up clock."""

from itertools import accumulate

from obsigen.runtime.link.backoff import Backoff
from obsigen.runtime.link.heartbeat import Heartbeat, Moment, Verdict


def at(seconds, slept=0):
    return Moment(seconds, 1000 + seconds + slept)


def test_silence_brings_one_ping_and_then_the_end():
    heartbeat = Heartbeat(at(0))
    verdicts = [heartbeat.check(at(second)) for second in (4, 5, 6, 14, 15)]
    assert verdicts == [Verdict.WAIT, Verdict.PING, Verdict.WAIT, Verdict.WAIT, Verdict.DEAD]


def test_any_sign_of_life_answers_a_ping():
    heartbeat = Heartbeat(at(0))
    heartbeat.check(at(5))
    heartbeat.note_life(at(14))
    assert [heartbeat.check(at(second)) for second in (15, 19)] == [Verdict.WAIT, Verdict.PING]


def test_after_sleep_the_link_is_doubted_at_once():
    heartbeat = Heartbeat(at(0))
    assert [heartbeat.check(at(second, slept=3600)) for second in (1, 4)] == [Verdict.PING, Verdict.DEAD]


def test_a_clock_that_is_set_back_changes_nothing():
    assert Heartbeat(at(0)).check(at(1, slept=-3600)) is Verdict.WAIT


def test_waits_stay_short_in_a_short_outage_and_grow_in_a_long_one():
    backoff = Backoff()
    waits = [backoff.next_wait() for _ in range(5000)]
    early = [wait for wait, total in zip(waits, accumulate(waits), strict=True) if total < 300]
    assert 0.05 <= early[0] <= 0.1
    assert max(early) <= 3
    assert all(10 <= wait <= 20 for wait in waits[300:])
    assert len(set(waits)) > 4000
    backoff.note_steady_connection()
    assert 60 < backoff.next_wait(at_least=60) <= 60.1


def test_a_network_that_cuts_every_connection_is_not_hammered_for_ever():
    backoff = Backoff()
    waits = []
    for _ in range(300):
        backoff.note_brief_connection()
        waits.append(backoff.next_wait())
    assert max(waits[:256]) <= 0.1
    assert waits[-1] >= 1.5
