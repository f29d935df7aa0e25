import asyncio
import re
import time
import unicodedata
from datetime import timedelta

import pytest
from obsigen_tenant.accounts.throttle import Throttle
from obsigen_tenant.accounts.tokens import token_hash
from obsigen_tenant.cluster.broker import MemoryBroker
from obsigen_tenant.errors import Problem
from obsigen_tenant.store.tables import AgentKey, BrowserSession, now
from sqlalchemy import select, update

from harness.tenant import Agent, found
from tests.tenant.scripted_device import ScriptedDevice, new_address

FORMS = ("/sign-out", "/password", "/approve", "/keys", "/keys/1/revoke", "/devices/1/revoke")
ADMIN_FORMS = (
    *("/users", "/users/2/password", "/users/2/disable", "/users/2/enable", "/users/2/delete"),
    *("/fleet", "/fleet/1/revoke", "/fleet/1/clear"),
)


@pytest.fixture
def elsewhere(tenant):
    """A new visitor, from an address of their own."""
    return lambda: tenant.visitor(headers={"X-Forwarded-For": new_address()})


def path_for(tenant, user, action):
    return found(
        rf"(?s)<bdi>{user.name}</bdi>.*?(/users/\d+/{action})", tenant.admin.get("/users", q=user.name).text
    )


@pytest.mark.slow
def test_a_name_works_in_any_case(user, elsewhere):
    assert elsewhere().try_sign_in(f" {user.name.upper()} ", user.password).status_code == 303


def test_a_wrong_name_and_a_wrong_password_look_alike(user, elsewhere):
    answers = [elsewhere().try_sign_in(name, "not the password") for name in (user.name, "nobody\x00")]
    assert {(each.status_code, found('role="alert">(.*?)<', each.text)) for each in answers} == {
        (403, "That name and password don't match an account. Try again.")
    }


def test_five_wrong_passwords_shut_out_that_address_but_not_the_user(user, elsewhere):
    guesser = elsewhere()
    assert [guesser.try_sign_in(user.name, "guess").status_code for _ in range(5)] == [403] * 5
    assert "Wait 15 minutes" in guesser.try_sign_in(user.name, user.password).text
    assert elsewhere().try_sign_in(user.name, user.password).status_code == 303


@pytest.mark.slow
def test_a_reset_ends_a_lock_out(tenant, user, elsewhere):
    forgetful = elsewhere()
    assert [forgetful.try_sign_in(user.name, "guess").status_code for _ in range(6)][-1] == 429
    page = tenant.admin.post(path_for(tenant, user, "password")).text
    assert forgetful.try_sign_in(user.name, found(r'id="password"[^>]*>([^<]+)', page)).status_code == 303


def test_a_throttle_forgives_honest_tries_and_forgets_old_ones(monkeypatch):
    start, throttle = time.time(), Throttle(MemoryBroker(), "tries", 1, 60)
    for act in (throttle.count, throttle.forgive, throttle.count):
        asyncio.run(act("a"))
    with pytest.raises(Problem, match="Wait 1 minute "):
        asyncio.run(throttle.count("a"))
    monkeypatch.setattr("time.time", lambda: start + 600)
    asyncio.run(throttle.count("a"))


@pytest.mark.parametrize("path", ["/sign-in", *FORMS, *ADMIN_FORMS])
def test_every_form_needs_this_browsers_token(tenant, user, path):
    for token in ("", "é", user.csrf()):
        response = tenant.admin.http.post(path, data={"csrf": token})
        assert (response.status_code, "out of date" in response.text) == (403, True)


def test_a_form_from_another_port_of_this_host_is_refused(user):
    form = {"csrf": user.csrf(), "name": "Editor"}
    assert user.http.post("/keys", data=form, headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert user.http.post("/keys", data=form, headers={"Sec-Fetch-Site": "same-origin"}).status_code == 200


def test_an_outsize_form_is_refused(user):
    assert user.post("/keys", name="x" * 100_000).status_code == 413


def test_nothing_is_shown_or_done_before_sign_in(tenant):
    visitor = tenant.visitor()
    answers = [visitor.get(path) for path in ("/", "/approve", "/password", "/users", "/devices/1/revoke")]
    answers += [visitor.post(path) for path in (*FORMS, *ADMIN_FORMS)]
    assert {each.headers["location"].partition("?")[0] for each in answers} == {"/sign-in"}


def test_only_an_administrator_manages_users(tenant, user):
    assert {user.get(path).status_code for path in ("/users", "/fleet", "/fleet/1", "/fleet/1/revoke")} == {
        403
    }
    assert {user.post(path, name="planted").status_code for path in ADMIN_FORMS} == {403}
    assert tenant.add_user("deputy", admin=True).get("/users").status_code == 200


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/approve?user_code=BBBB-CCCC", "/approve?user_code=BBBB-CCCC"),
        *[
            (url, "/")
            for url in ("//other.example", "/\\other.example", "https://other.example", "/\t/other")
        ],
    ],
)
def test_sign_in_leads_only_to_this_site(tenant, wanted, reached):
    assert tenant.admin.get("/sign-in", next=wanted).headers["location"] == reached


def test_a_cookie_from_before_sign_in_or_after_sign_out_is_worthless(tenant, user):
    visitor = tenant.visitor()
    visitor.get("/sign-in")
    planted = tenant.visitor(cookies=dict(visitor.http.cookies))
    cookie = visitor.try_sign_in(user.name, user.password).headers["set-cookie"]
    assert "HttpOnly" in cookie
    copied = tenant.visitor(cookies=dict(visitor.http.cookies))
    assert (planted.get("/").status_code, copied.get("/").status_code) == (303, 200)
    visitor.post("/sign-out")
    assert copied.get("/").status_code == 303


def test_a_session_runs_out(database, user):
    with database.begin() as db:
        db.get_one(BrowserSession, token_hash(user.http.cookies["obsigen"])).expires_at = now()
    assert user.get("/").status_code == 303


@pytest.mark.slow
def test_a_new_password_signs_out_the_other_browsers(tenant, user, elsewhere):
    other, new = tenant.sign_in(user.name, user.password), "a crème brûlée a day"
    assert user.post("/password", current="wrong", new=new).status_code == 403
    assert "12 to 256 characters" in user.post("/password", current=user.password, new="short").text
    assert user.post("/password", current=user.password, new=new).status_code == 303
    assert (user.get("/").status_code, other.get("/").status_code) == (200, 303)
    assert elsewhere().try_sign_in(user.name, user.password).status_code == 403
    assert elsewhere().try_sign_in(user.name, unicodedata.normalize("NFD", new)).status_code == 303


def test_an_administrator_resets_a_password(tenant, user):
    page = tenant.admin.post(path_for(tenant, user, "password")).text
    assert user.get("/").status_code == 303
    assert tenant.sign_in(user.name, found(r'id="password"[^>]*>([^<]+)', page)).get("/").status_code == 200


@pytest.mark.parametrize("name", ["ADMIN", "", "two words", "<b>", "x" * 101], ids=range(5))
def test_a_taken_or_unfit_name_is_refused(tenant, name):
    response = tenant.admin.post("/users", name=name)
    assert (response.status_code, "Choose another" in response.text) == (400, True)


def test_disabling_a_user_ends_everything_they_have(tenant, user, laptop, agent, elsewhere):
    late = ScriptedDevice(tenant.url)
    code = late.ask_for_code()
    user.approve(code["user_code"])
    tenant.admin.post(path_for(tenant, user, "disable"))
    assert laptop.close_code() == 4001
    assert user.get("/").status_code == 303
    assert elsewhere().try_sign_in(user.name, user.password).status_code == 403
    tenant.admin.post(path_for(tenant, user, "enable"))
    assert "access_token" not in late.poll(code)
    assert "revoked" in agent.request("tools/list")["error"]
    assert tenant.sign_in(user.name, user.password).devices() == []


def test_a_slow_form_is_judged_by_the_rights_that_its_sender_has_left(tenant):
    outgoing = tenant.add_user("outgoing", admin=True)
    token = outgoing.csrf()

    def body():
        yield f"csrf={token}".encode()
        tenant.admin.post(path_for(tenant, outgoing, "disable"))
        yield b"&name=back-door&admin=on"

    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert outgoing.http.post("/users", content=body(), headers=headers).status_code == 303
    assert "back-door" not in tenant.admin.get("/users").text


def test_the_administrator_cannot_lock_themselves_out(tenant):
    assert "your own account" in tenant.admin.post("/users/1/disable").text
    assert tenant.admin.post("/users/99999999999999999999999/disable").status_code == 404


def test_a_keys_last_use_is_noted_to_the_minute(tenant, database, user):
    key = user.make_key()
    this_key = AgentKey.key_hash == token_hash(key)

    def noted_after_a_use(earlier):
        with database.begin() as db:
            db.execute(update(AgentKey).where(this_key).values(last_used_at=earlier))
        Agent(tenant.url, key).refusal("list_folders")
        with database.begin() as db:
            return db.scalar(select(AgentKey.last_used_at).where(this_key))

    start = now()
    assert noted_after_a_use(start) == start
    assert noted_after_a_use(None) > start
    assert noted_after_a_use(start - timedelta(minutes=2)) > start


def test_a_key_is_shown_once_and_never_cached(user):
    response = user.post("/keys", name="Editor")
    assert response.headers["cache-control"] == "no-store"
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert re.search(r"obsk_\S{43}", response.text)
    assert "obsk_" not in user.get("/").text
