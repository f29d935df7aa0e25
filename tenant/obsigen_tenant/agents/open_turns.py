"""The turn that an agent's next call belongs to, as every node sees it."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from obsigen_tenant.accounts.tokens import token_hash
from obsigen_tenant.cluster.node import Json, Node
from obsigen_tenant.errors import Unavailable

_KEPT_S = 24 * 3600
# Time for the idle timer to find the turn. If that node has died, the device ends the turn itself.
_GRACE_S = 60


class Place(NamedTuple):
    """Calls from the same place belong to the same turn."""

    key_id: str
    wanted_device: str | None
    named_turn: str | None
    idle_s: float
    is_a_models: bool = False
    folders: str = ""
    """A turn stays as narrow as any of its calls, so clients that are confined apart must not share one."""

    @property
    def entry(self) -> str:
        return f"turn:{token_hash(json.dumps(self))}"


@dataclass(frozen=True, slots=True)
class Step:
    place: Place
    turn: str
    # Fixed at the first step, so that a turn never carries on on another computer.
    device_id: str
    id: str
    # The entry once this step had joined. Most often it is still the same when the step leaves.
    entered: Json


class OpenTurns:
    """An entry holds the turn's name and device, its running steps' nodes, and the last step to leave."""

    def __init__(self, node: Node) -> None:
        self._node = node

    async def join(self, place: Place) -> Step | None:
        return await self._enter(place, None)

    async def open(self, place: Place, name: str, device_id: str) -> Step:
        """Joins instead, if another call was first."""
        step = await self._enter(place, {"name": name, "device": device_id, "reached": False, "steps": {}})
        assert step is not None
        return step

    async def leave(self, step: Step, *, reached: bool, over: bool) -> None:
        """A turn that has never reached its device is forgotten with its last step."""

        def change(turn: Json | None) -> Json | None:
            if turn is None or turn["steps"].pop(step.id, None) is None:
                return turn
            turn["reached"] |= reached
            return None if over or not (turn["reached"] or turn["steps"]) else turn | {"last": step.id}

        def kept_s(turn: Json | None) -> float:
            is_resting = turn is not None and not turn["steps"] and step.place.named_turn is None
            return step.place.idle_s + _GRACE_S if is_resting else _KEPT_S

        # Whoever calls has a result to deliver, which matters more.
        with suppress(Unavailable):
            await self._node.broker.update(step.place.entry, change, kept_s, guess=step.entered)

    async def close(self, step: Step, *, only_if_idle: bool = False) -> bool:
        """True for the one caller that closed it."""
        while stored := await self._node.broker.get(step.place.entry):
            turn = json.loads(stored)
            if turn["name"] != step.turn or (only_if_idle and not await self._is_idle(turn, step)):
                return False
            if await self._node.broker.swap(step.place.entry, stored, None, _KEPT_S):
                return True
        return False

    async def _is_idle(self, turn: Json, step: Step) -> bool:
        working = [node for node in set(turn["steps"].values()) if await self._node.is_alive(node)]
        return turn.get("last") == step.id and not working

    async def _enter(self, place: Place, new: Json | None) -> Step | None:
        step_id = secrets.token_hex(6)

        def change(turn: Json | None) -> Json | None:
            turn = turn or new
            return turn and turn | {"steps": turn["steps"] | {step_id: self._node.id}}

        turn = await self._node.broker.update(place.entry, change, _KEPT_S)
        return None if turn is None else Step(place, turn["name"], turn["device"], step_id, turn)
