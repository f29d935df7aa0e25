"""Who is asking, and whether they meant to."""

import hmac
from collections.abc import Callable

from sqlalchemy.orm import Session
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.types import Message

from obsigen_tenant.accounts.keys import KeyHolder, find_holder, note_use
from obsigen_tenant.errors import Problem
from obsigen_tenant.store.tables import User
from obsigen_tenant.tenant import own_url, tenant_of
from obsigen_tenant.web.cookies import csrf_token, current_user


class SignInNeeded(Exception):
    """Becomes a redirect to the sign-in page."""


class StaleForm(Problem):
    """Most often the person signed in or out in another tab."""

    def __init__(self) -> None:
        super().__init__("That form is out of date or came from another site, so nothing was done.", 403)


async def signed_in(request: Request) -> User:
    user = await current_user(request)
    if user is None:
        raise SignInNeeded
    return user


async def administrator(request: Request) -> User:
    user = await signed_in(request)
    if not user.is_admin:
        raise Problem("Only an administrator can do that. Ask one of yours.", 403)
    return user


async def key_holder(
    request: Request, find: Callable[[Session, str], KeyHolder | None] = find_holder
) -> KeyHolder:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    database = tenant_of(request).database
    holder = await database.read(find, secret.strip()) if scheme.lower() == "bearer" else None
    if holder is None:
        raise Problem(
            "The agent key is missing, mistyped or revoked. Make one at "
            f"{own_url(request)} and send it as `Authorization: Bearer KEY`.",
            401,
        )
    await note_use(database, holder.key)
    return holder


def check_csrf(request: Request, given: str = "") -> None:
    given = given or request.headers.get("x-csrf-token", "")
    # Another port of this host shares our cookies, but the browser tells it apart.
    same_origin = request.headers.get("sec-fetch-site", "same-origin") in ("same-origin", "none")
    expected = csrf_token(request).encode()
    if not (same_origin and hmac.compare_digest(given.encode(errors="replace"), expected)):
        raise StaleForm


async def posted_form(request: Request, max_bytes: int = 65536) -> FormData:
    """The form, once its size and CSRF token are checked.

    Ask who sent it afterwards: a slow sender may have lost their rights meanwhile.
    """
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > max_bytes:
            raise Problem(f"That is more than the {max_bytes // 1024:,} KiB allowed here.", 413)
        return message

    if not hasattr(request.state, "form"):
        request.state.form = await Request(request.scope, receive).form(max_part_size=max_bytes)
    form: FormData = request.state.form
    check_csrf(request, field(form, "csrf"))
    return form


def field(form: FormData, name: str) -> str:
    value = form.get(name)
    return value if isinstance(value, str) else ""
