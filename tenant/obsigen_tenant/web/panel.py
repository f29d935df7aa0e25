"""The account panel: a user's devices, agent keys and recent turns."""

import logging
from datetime import timedelta

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from obsigen_tenant.accounts.keys import LONGEST_NAME, keys_of, make_key
from obsigen_tenant.devices.turns import recent_turns
from obsigen_tenant.errors import Problem
from obsigen_tenant.gateway.endpoint import PATH as MCP_PATH
from obsigen_tenant.store.tables import AgentKey, now
from obsigen_tenant.tenant import own_url, tenant_of
from obsigen_tenant.web.access import field, posted_form, signed_in
from obsigen_tenant.web.client_settings import settings_for_clients
from obsigen_tenant.web.pages import page, see_other

log = logging.getLogger(__name__)


async def show(request: Request) -> Response:
    user = signed_in(request)
    tenant = tenant_of(request)
    devices = tenant.hub.devices_of(user.id)
    with tenant.database.begin() as db:
        keys, turns = keys_of(db, user.id), recent_turns(db, user.id)
    options = tenant.settings.options
    return page(
        request,
        "panel.html",
        devices=devices,
        online={device.id for device in devices if tenant.hub.is_online(device.id)},
        keys=keys,
        longest_key_name=LONGEST_NAME,
        turns=turns,
        turn_days=options.turn_days,
        active_since=now() - timedelta(seconds=options.idle_turn_s),
    )


async def confirm_revoking(request: Request) -> Response:
    user = signed_in(request)
    device = tenant_of(request).hub.choose(user.id, request.path_params["device"])
    return page(request, "revoke.html", device=device)


async def revoke_own_device(request: Request) -> Response:
    await posted_form(request)
    user = signed_in(request)
    tenant = tenant_of(request)
    device = tenant.hub.choose(user.id, request.path_params["device"])
    tenant.hub.revoke(device.id)
    log.info("%s revoked the device %s.", user.name, device.name)
    return see_other("/")


async def add_key(request: Request) -> Response:
    form = await posted_form(request)
    user = signed_in(request)
    tenant = tenant_of(request)
    wanted = field(form, "device")
    device = tenant.hub.choose(user.id, wanted) if wanted else None
    with tenant.database.begin() as db:
        key = make_key(db, user.id, field(form, "name"), device.id if device else None)
    log.info("%s made an agent key ending in %s.", user.name, key[-4:])
    clients = settings_for_clients(own_url(request) + MCP_PATH, key)
    return page(request, "new_key.html", key=key, device=device, clients=clients)


async def revoke_key(request: Request) -> Response:
    await posted_form(request)
    user = signed_in(request)
    tenant = tenant_of(request)
    with tenant.database.begin() as db:
        key = db.get(AgentKey, request.path_params["key"])
        if key is None or key.user_id != user.id:
            raise Problem("You have no such key. It may be revoked already.", 404)
        db.delete(key)
    tenant.agents.cut_off(key.id)
    log.info("%s revoked the agent key ending in %s.", user.name, key.ending)
    return see_other("/#keys")


ROUTES = [
    Route("/", show),
    Route("/devices/{device}/revoke", confirm_revoking),
    Route("/devices/{device}/revoke", revoke_own_device, methods=["POST"]),
    Route("/keys", add_key, methods=["POST"]),
    Route("/keys/{key}/revoke", revoke_key, methods=["POST"]),
]
