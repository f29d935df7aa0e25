"""The administrator's page: who has an account."""

import logging

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from obsigen_tenant.accounts.keys import keys_of
from obsigen_tenant.accounts.passwords import hash_in_background, new_password
from obsigen_tenant.accounts.users import add_user, set_password
from obsigen_tenant.errors import Problem
from obsigen_tenant.store.tables import AgentKey, BrowserSession, Device, LoginRequest, User
from obsigen_tenant.tenant import tenant_of
from obsigen_tenant.web.access import administrator, field, posted_form
from obsigen_tenant.web.pages import page, see_other

log = logging.getLogger(__name__)


def _users_page(
    request: Request, problem: Problem | None = None, issued: tuple[str, str] | None = None
) -> Response:
    tenant = tenant_of(request)
    live = (Device.user_id == User.id) & Device.revoked_at.is_(None)
    query = select(User, func.count(Device.id)).outerjoin(Device, live).group_by(User.id)
    with tenant.database.begin() as db:
        users = list(db.execute(query.order_by(User.name)))
    return page(
        request,
        "users.html",
        problem.status if problem else 200,
        users=users,
        passwords=tenant.settings.options.passwords,
        problem=problem,
        issued=issued,
    )


def _other_user(request: Request, db: Session, admin: User) -> User:
    user = db.scalar(select(User).where(User.id == request.path_params["user"]))
    if user is None:
        raise Problem("There is no such user.", 404)
    if user.id == admin.id:
        raise Problem("You can't do that to your own account. Ask another administrator.")
    return user


async def show(request: Request) -> Response:
    administrator(request)
    return _users_page(request)


async def add(request: Request) -> Response:
    form = await posted_form(request)
    admin = administrator(request)
    password = new_password()
    password_hash = await hash_in_background(password)
    try:
        with tenant_of(request).database.begin() as db:
            user = add_user(db, field(form, "name"), password_hash, is_admin="admin" in form)
    except Problem as problem:
        return _users_page(request, problem)
    log.info("%s added the %s %s.", admin.name, "admin" if user.is_admin else "user", user.name)
    return _users_page(request, issued=(user.name, password))


async def reset_password(request: Request) -> Response:
    await posted_form(request)
    admin = administrator(request)
    password = new_password()
    password_hash = await hash_in_background(password)
    with tenant_of(request).database.begin() as db:
        user = _other_user(request, db, admin)
        set_password(db, user, password_hash)
    log.info("%s reset the password of %s.", admin.name, user.name)
    return _users_page(request, issued=(user.name, password))


async def confirm_disabling(request: Request) -> Response:
    admin = administrator(request)
    with tenant_of(request).database.begin() as db:
        account = _other_user(request, db, admin)
    return page(request, "disable.html", account=account)


async def disable(request: Request) -> Response:
    await posted_form(request)
    admin = administrator(request)
    tenant = tenant_of(request)
    with tenant.database.begin() as db:
        user = _other_user(request, db, admin)
        user.disabled = True
        keys = keys_of(db, user.id)
        for table in (AgentKey, BrowserSession, LoginRequest):
            db.execute(delete(table).where(table.user_id == user.id))
    for device in tenant.hub.devices_of(user.id):
        tenant.hub.revoke(device.id)
    for key in keys:
        tenant.agents.cut_off(key.id)
    log.info("%s disabled %s.", admin.name, user.name)
    return see_other("/users")


async def enable(request: Request) -> Response:
    await posted_form(request)
    admin = administrator(request)
    with tenant_of(request).database.begin() as db:
        user = _other_user(request, db, admin)
        user.disabled = False
    log.info("%s enabled %s.", admin.name, user.name)
    return see_other("/users")


ROUTES = [
    Route("/users", show),
    Route("/users", add, methods=["POST"]),
    Route("/users/{user}/password", reset_password, methods=["POST"]),
    Route("/users/{user}/disable", confirm_disabling),
    Route("/users/{user}/disable", disable, methods=["POST"]),
    Route("/users/{user}/enable", enable, methods=["POST"]),
]
