"""The MCP server that agents see: the device's tools, passed through."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any, cast, get_args

import anyio
import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError
from pydantic_core import to_json
from starlette.requests import Request

from obsigen_tenant import __version__
from obsigen_tenant.accounts.keys import KeyHolder
from obsigen_tenant.devices.errors import Code, DeviceError, DeviceRejected
from obsigen_tenant.devices.hub import AGENT_FORM, FOLDERS
from obsigen_tenant.devices.link import OnProgress
from obsigen_tenant.devices.turns import LONGEST_NAME
from obsigen_tenant.errors import Unavailable
from obsigen_tenant.gateway.sessions import Sessions
from obsigen_tenant.tenant import AGENT_PATH, tenant_of
from obsigen_tenant.web.allowance import NoRoom

INSTRUCTIONS = (
    "These tools work on folders that the user shared from their own computer. Start with "
    "list_folders; a path is FOLDER_NAME/relative/path. The user may be asked to consent to a "
    "command. Call end_turn when a task is done, so that they can review or undo it as one."
)

_CANCELLED = -32800

_Context = ServerRequestContext[Any]


def build_server(sessions: Sessions) -> Server[Any]:
    return Server(
        "obsigen-tenant",
        title="Obsigen",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=partial(_call_in_session, sessions),
        # No tool mirrors its arguments in headers; without this each call would list them first.
        get_tool_input_schema=lambda _name: None,
    )


async def _list_tools(
    context: _Context, _params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    request, holder, wanted = _caller(context)
    tenant = tenant_of(request)
    try:
        device, folders = (
            await tenant.agents.device_for(holder, wanted),
            request.query_params.getlist("folder"),
        )
        tools = await tenant.hub.tools(device, for_agent=_is_for_agent(context), folders=folders)
    except DeviceError as error:
        raise MCPError(types.INTERNAL_ERROR, error.message, {"code": error.code}) from None
    except Unavailable as outage:
        raise MCPError(types.INTERNAL_ERROR, str(outage), {"code": "unavailable"}) from None
    for tool in tools:
        _admit_our_codes(tool)
    return types.ListToolsResult(tools=tools)


def _admit_our_codes(tool: types.Tool) -> None:
    """Some clients hold a refusal against the output schema, which lists only the device's codes."""
    match tool.output_schema:
        case {"properties": {"error": {"properties": {"code": {"enum": list(codes)}}}}}:
            codes.extend(code for code in get_args(Code) if code not in codes)


async def _call_in_session(
    sessions: Sessions, context: _Context, params: types.CallToolRequestParams
) -> types.CallToolResult:
    state = cast(Request, context.request).state
    if state.session is None:
        return _as_served(context, await _call_tool(context, params))
    call = sessions.carry_out(state.session, context.request_id, _call_tool(context, params))
    state.call = call
    await asyncio.wait([call])
    if call.cancelled():
        raise MCPError(_CANCELLED, "Request cancelled")
    return _as_served(context, call.result())


def _is_for_agent(context: _Context) -> bool:
    return cast(Request, context.request).url.path == AGENT_PATH


def _client_name(context: _Context, request: Request) -> str:
    """The device fits its pages to the client. No node keeps a handshake, so the header stands in for it."""
    greeting = context.session.client_params
    return (greeting.client_info.name if greeting else request.headers.get("user-agent", ""))[:LONGEST_NAME]


def _as_served(context: _Context, result: types.CallToolResult) -> types.CallToolResult:
    """Given both, clients show a model the JSON in place of the text."""
    return result.model_copy(update={"structured_content": None}) if _is_for_agent(context) else result


async def _call_tool(context: _Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    request, holder, wanted = _caller(context)
    given = cast(dict[str, Any], params.meta or {})
    meta = {name: value for name, value in given.items() if name.startswith("obsigen/")}
    if _is_for_agent(context):
        meta = {"obsigen/client": _client_name(context, request), **meta, **AGENT_FORM}
    if folders := request.query_params.getlist("folder"):
        asked = meta.get(FOLDERS, folders)
        meta[FOLDERS] = [name for name in folders if isinstance(asked, list) and name in asked]
    turn = meta.get("obsigen/turn")
    if turn is not None and not (isinstance(turn, str) and 0 < len(turn) <= LONGEST_NAME):
        return _refusal("invalid", f"obsigen/turn must be text of 1 to {LONGEST_NAME} characters.")
    on_progress = _progress_relay(context) if "progress_token" in given else None

    def on_reply(reply: dict[str, Any]) -> None:
        request.state.hold_reply(len(to_json(reply)))

    try:
        return await tenant_of(request).agents.call(
            holder, wanted, params.name, params.arguments or {}, meta, on_progress, on_reply
        )
    except DeviceRejected as error:
        raise MCPError(error.rpc_code, error.message) from None
    except DeviceError as error:
        # As a result, not a protocol error, so that the model reads it and tells the user.
        return _refusal(error.code, error.message)
    except NoRoom as full:
        return _refusal("busy", f"The call was carried out, but its result was dropped. {full.message}")
    except Unavailable as outage:
        return _refusal("unavailable", f"{outage} This call may or may not have taken effect.")


def _caller(context: _Context) -> tuple[Request, KeyHolder, str | None]:
    request = cast(Request, context.request)
    return request, request.state.key_holder, request.query_params.get("device") or None


def _progress_relay(context: _Context) -> OnProgress:
    last = float("-inf")

    async def relay(progress: float, total: float | None, message: str | None) -> None:
        nonlocal last
        # MCP wants a rising count, but a call sent again over a new link starts its own afresh.
        last = progress if progress > last else last + 1
        with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):  # the client has gone
            await context.session.report_progress(last, total, message)

    return relay


def _refusal(code: str, message: str) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=f"{code}: {message}")],
        structured_content={"error": {"code": code, "message": message}},
        is_error=True,
    )
