"""Calling a tool on a user's device, whatever its link does meanwhile."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp_types import CallToolResult, ListToolsResult, Tool
from mcp_types.methods import validate_server_result
from pydantic import ValidationError
from pydantic_core import to_json
from sqlalchemy.exc import IntegrityError

from obsigen_tenant.cluster.node import Node
from obsigen_tenant.devices import records
from obsigen_tenant.devices.errors import DeviceError, DeviceOffline, bad_reply, revoked
from obsigen_tenant.devices.link import LinkLost, OnProgress
from obsigen_tenant.devices.messages import MAX_MESSAGE_BYTES, REVISION
from obsigen_tenant.devices.minimum import MINIMUM_SET, Minimum
from obsigen_tenant.devices.presence import RENEWED, RETURN_S, REVOKED, Presence
from obsigen_tenant.devices.turns import count_step
from obsigen_tenant.errors import Unavailable
from obsigen_tenant.evidence.counters import counting_call
from obsigen_tenant.store.database import Database
from obsigen_tenant.store.tables import Device

AGENT_FORM = {"obsigen/form": "agent"}
FOLDERS = "obsigen/folders"
_LIST_S = 10
_CANCEL_S = 3600
_MOST_CANCELLATIONS = 4096
_MOST_TOOL_BYTES = 512 * 1024
# A large request can itself be what breaks a slow link, each time anew.
_MOST_LOST_BYTES = 2 * MAX_MESSAGE_BYTES


class Hub:
    def __init__(self, database: Database, node: Node, retry_s: float) -> None:
        self._database = database
        self._node = node
        self._retry_s = retry_s
        self.presence = Presence(node)
        self.minimum = Minimum(database)
        node.listen(MINIMUM_SET, lambda _: self.minimum.refresh())
        self.sockets: Counter[str] = Counter()
        self._cancellations: dict[asyncio.Task[None], None] = {}

    async def devices_of(self, user_id: int) -> list[Device]:
        return await self._database.read(records.devices_of, user_id)

    async def device(self, device_id: str) -> Device:
        device = await self._database.read(records.live_device, device_id)
        if device is None:
            raise revoked()
        return device

    async def is_online(self, device_id: str) -> bool:
        return bool(await self.online_among([device_id]))

    async def online_among(self, device_ids: Iterable[str]) -> set[str]:
        return await self.presence.online_among(list(device_ids))

    def linked_here(self) -> list[str]:
        """The devices whose links this process holds."""
        return self.presence.online()

    async def wait_online(self, device_id: str, timeout_s: float) -> bool:
        try:
            return await self.presence.wait_for(device_id, timeout_s) is not None
        except DeviceError:
            return False

    async def choose(self, user_id: int, wanted: str | None) -> Device:
        """The user's device with that id or name; else their only one, or only one online."""
        devices = await self.devices_of(user_id)
        if not devices:
            raise DeviceError(
                "no_device", "You have no device yet. Run `obsigen-runtime login` on your computer."
            )
        names = ", ".join(device.name for device in devices)
        if wanted is not None:
            for device in devices:
                if wanted.casefold() in (device.id, device.name.casefold()):
                    return device
            raise DeviceError("no_device", f"You have no such device. Yours are: {names}.")
        if len(devices) == 1:
            return devices[0]
        online = await self.online_among(device.id for device in devices)
        candidates = [device for device in devices if device.id in online]
        if not candidates:
            raise DeviceOffline(f"Each of your devices ({names})", maybe_done=False)
        if len(candidates) > 1:
            raise DeviceError(
                "choose_device",
                f"More than one of your devices is online ({names}). Use an agent key that was "
                "made for one of them, or add ?device=NAME to the address.",
            )
        return candidates[0]

    async def revoke(self, device_id: str) -> None:
        await self._database.run(records.mark_revoked, device_id)
        await self._node.tell_all(REVOKED, device_id)

    async def drop_link(self, device_id: str) -> None:
        """For a link that was made with a login which has been replaced."""
        await self._node.tell_all(RENEWED, device_id)

    async def tools(
        self, device: Device, *, for_agent: bool = False, folders: Sequence[str] = ()
    ) -> list[Tool]:
        """The device's tools; while it is offline, those that it listed last."""
        known = await self._database.read(records.known_tools, device.id)
        if known and not await self.is_online(device.id):
            return _as_served([Tool.model_validate(tool) for tool in known], for_agent)
        meta = {**AGENT_FORM, FOLDERS: list(folders) or None}
        try:
            async with asyncio.timeout(_LIST_S):
                reply = await self.request(device, "tools/list", {"_meta": meta} if for_agent else {})
            validate_server_result("tools/list", REVISION, reply)
            tools = ListToolsResult.model_validate(reply).tools
        except TimeoutError:
            raise DeviceOffline(device.name, maybe_done=False) from None
        except ValidationError:
            raise bad_reply("a list of tools that can't be read") from None
        if len(to_json(reply)) > _MOST_TOOL_BYTES:
            raise bad_reply("a list of tools over 512 KiB")
        if for_agent and not known:
            await self.tools(device)  # so that there is a list to give while it is offline
        elif not for_agent and reply["tools"] != known:
            await self._database.run(records.save_tools, device.id, reply["tools"])
        return _as_served(tools, for_agent)

    async def call(
        self,
        device: Device,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        turn: str,
        label: str | None = None,
        mode: str | None = None,
        key: str | None = None,
        agent: str = "Chat",
        on_progress: OnProgress | None = None,
        on_reply: Callable[[dict[str, Any]], None] | None = None,
        more_meta: Mapping[str, Any] | None = None,
    ) -> CallToolResult:
        """Run one step, once. Cancelling the task cancels the step on the device."""
        meta = {
            **(more_meta or {}),
            "obsigen/turn": turn,
            "obsigen/label": label,
            "obsigen/mode": mode,
            "obsigen/key": secrets.token_hex(16) if key is None else key,
        }
        params = {
            "name": tool,
            "arguments": dict(arguments),
            "_meta": {name: value for name, value in meta.items() if value is not None},
        }
        with counting_call() as counted:
            await self.minimum.check(device, tool)
            reply = await self.request(device, "tools/call", params, on_progress)
            if on_reply is not None:
                on_reply(reply)
            result = _read_result(reply)
            counted.outcome = "refused" if result.is_error else "ok"
        # The step is done, and its result matters more than its count.
        with suppress(Unavailable, IntegrityError):
            await count_step(self._database, device.id, turn, agent, tool, result)
        return result

    async def request(
        self, device: Device, method: str, params: dict[str, Any], on_progress: OnProgress | None = None
    ) -> dict[str, Any]:
        """Sent again if the link breaks, so it must be safe to repeat."""
        started, lost_bytes = False, 0
        link = await self.presence.find(device.id)
        if link is None:
            link = await self.presence.wait_for(device.id, await self.presence.expected_in_s(device.id))
        try:
            while link:
                started = method == "tools/call"
                with suppress(LinkLost):
                    return await link.request(method, params, on_progress)
                if (lost_bytes := lost_bytes + len(to_json(params))) > _MOST_LOST_BYTES:
                    raise DeviceError(
                        "too_large",
                        "The link broke each time that this call was sent, and it may or may not have "
                        "taken effect. Check, then send it in smaller parts.",
                    )
                wait_s = min(RETURN_S, self._retry_s) if link.left_on_purpose else self._retry_s
                link = await self.presence.wait_for(device.id, wait_s)
        except asyncio.CancelledError:
            if started and self._node.cancels_work():
                self.cancel(device.id, params["_meta"]["obsigen/key"])
            raise
        raise DeviceOffline(device.name, maybe_done=started)

    def cancel(self, device_id: str, key: str) -> None:
        if len(self._cancellations) >= _MOST_CANCELLATIONS:
            oldest = next(iter(self._cancellations))
            del self._cancellations[oldest]
            oldest.cancel()
        task = self._node.background.start(self._cancel(device_id, key))
        self._cancellations[task] = None
        task.add_done_callback(lambda _: self._cancellations.pop(task, None))

    async def _cancel(self, device_id: str, key: str) -> None:
        """MCP's own cancellation is lost with a link that is down or dead. This one waits for the next."""
        with suppress(DeviceError, TimeoutError):
            async with asyncio.timeout(_CANCEL_S):
                while link := await self.presence.wait_for(device_id, _CANCEL_S):
                    with suppress(LinkLost):
                        await link.request("obsigen/cancel", {"key": key})
                        return


def _as_served(tools: list[Tool], for_agent: bool) -> list[Tool]:
    """An agent gets no `structuredContent`, and a client rejects that where a schema promises one."""
    return [tool.model_copy(update={"output_schema": None}) for tool in tools] if for_agent else tools


def _read_result(reply: dict[str, Any]) -> CallToolResult:
    # Only these fields pass: a device has no say in the agent's protocol state.
    passed = {name: reply[name] for name in reply if name in ("content", "structuredContent", "isError")}
    try:
        validate_server_result("tools/call", REVISION, passed)
        return CallToolResult.model_validate(passed)
    except ValidationError:
        raise bad_reply("a result that can't be read") from None
