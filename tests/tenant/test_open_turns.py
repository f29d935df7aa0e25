import asyncio
import json
import time

import pytest
from obsigen_tenant.agents.open_turns import OpenTurns, Place
from obsigen_tenant.cluster.broker import MemoryBroker
from obsigen_tenant.cluster.node import Node

UNNAMED = Place("key", None, None, idle_s=120)
NAMED = UNNAMED._replace(named_turn="mine")


@pytest.fixture
def node():
    return Node(MemoryBroker())


def test_a_step_that_leaves_keeps_one_that_joined_after_it(node):
    turns = OpenTurns(node)
    first = asyncio.run(turns.open(UNNAMED, "turn", "device"))
    second = asyncio.run(turns.join(UNNAMED))
    asyncio.run(turns.leave(first, reached=True, over=False))
    assert list(json.loads(asyncio.run(node.broker.get(UNNAMED.entry)))["steps"]) == [second.id]


def test_a_step_that_leaves_does_not_bring_back_a_closed_turn(node):
    turns = OpenTurns(node)
    step = asyncio.run(turns.open(UNNAMED, "turn", "device"))
    assert asyncio.run(turns.close(step))
    asyncio.run(turns.leave(step, reached=True, over=False))
    assert asyncio.run(turns.join(UNNAMED)) is None


@pytest.mark.parametrize(
    ("place", "steps", "kept"), [(UNNAMED, 1, False), (UNNAMED, 2, True), (NAMED, 1, True)]
)
def test_only_an_unnamed_turn_at_rest_is_forgotten_within_the_hour(node, monkeypatch, place, steps, kept):
    turns = OpenTurns(node)
    entered = [asyncio.run(turns.open(place, "turn", "device")) for _ in range(steps)]
    asyncio.run(turns.leave(entered[-1], reached=True, over=False))
    later = time.monotonic() + 3600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert (asyncio.run(turns.join(place)) is not None) == kept
