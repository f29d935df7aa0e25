import json
from contextlib import closing

from obsigen.runtime.link.outbox import MAX_QUEUED_BYTES, RESERVE_BYTES, Outbox


def reply(number, size):
    return json.dumps({"jsonrpc": "2.0", "id": number, "result": {"structuredContent": {"text": "x" * size}}})


def test_past_the_limit_a_large_reply_is_busy_and_a_small_one_still_goes():
    with closing(Outbox()) as outbox:
        for number, size in enumerate([MAX_QUEUED_BYTES - 1000, 100_000, 2000]):
            outbox.put(reply(number, size))
        sent = [json.loads(message) for message in iter(outbox.take, None)]
        assert [message["id"] for message in sent] == [0, 1, 2]
        assert sent[1]["result"]["structuredContent"]["error"]["code"] == "busy"
        assert sent[2] == json.loads(reply(2, 2000))
        outbox.put(reply(3, 100_000))
        assert outbox.take() == reply(3, 100_000).encode()
        assert not outbox.overflowed


def test_small_replies_cannot_grow_without_end():
    with closing(Outbox()) as outbox:
        small = reply(1, 60_000)
        for _ in range(2000):
            outbox.put(small)
        assert outbox.overflowed
        assert sum(map(len, iter(outbox.take, None))) <= MAX_QUEUED_BYTES + RESERVE_BYTES


def test_a_reply_that_comes_after_the_end_is_dropped():
    outbox = Outbox()
    outbox.close()
    outbox.put(reply(1, 1))
    assert outbox.take() is None
