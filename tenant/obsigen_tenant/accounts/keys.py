"""Agent keys: what an MCP client shows to act for a user."""

from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import bindparam, select, update
from sqlalchemy.orm import Session

from obsigen_tenant.accounts.tokens import new_id, new_token, token_hash
from obsigen_tenant.accounts.users import lock_user
from obsigen_tenant.errors import Problem
from obsigen_tenant.store.database import Database
from obsigen_tenant.store.tables import AgentKey, User, now
from obsigen_tenant.text import visible

MOST_KEYS = 50
LONGEST_NAME = 60
_LAST_USED_STEP = timedelta(minutes=1)
# Built once: every call needs it, and building a query takes longer than running it.
_HOLDER = (
    select(User, AgentKey)
    .join(AgentKey)
    .where(AgentKey.key_hash == bindparam("key_hash"), User.disabled.is_(False))
)


@dataclass(frozen=True, slots=True)
class KeyHolder:
    user: User
    key: AgentKey


def keys_of(db: Session, user_id: int) -> list[AgentKey]:
    query = select(AgentKey).where(AgentKey.user_id == user_id).order_by(AgentKey.created_at)
    return list(db.scalars(query))


def make_key(db: Session, user_id: int, name: str, device_id: str | None = None) -> str:
    """Returns the key itself, which cannot be had again."""
    name = name.strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise Problem(f"Give the key a name of up to {LONGEST_NAME} characters, such as Editor.")
    secret = new_token("obsk_")
    add_key(db, user_id, visible(name), device_id, token_hash(secret), secret[-4:])
    return secret


def add_key(
    db: Session, user_id: int, name: str, device_id: str | None, key_hash: str, ending: str
) -> AgentKey:
    check_room_for_key(db, user_id)
    key = AgentKey(
        id=new_id(), user_id=user_id, device_id=device_id, name=name, key_hash=key_hash, ending=ending
    )
    db.add(key)
    return key


def check_room_for_key(db: Session, user_id: int) -> None:
    lock_user(db, user_id)
    if len(keys_of(db, user_id)) >= MOST_KEYS:
        raise Problem(f"You have {MOST_KEYS} keys and connectors already. Revoke one that you no longer use.")


def find_holder(db: Session, secret: str) -> KeyHolder | None:
    return holder_of(db, token_hash(secret))


def holder_of(db: Session, key_hash: str) -> KeyHolder | None:
    row = db.execute(_HOLDER, {"key_hash": key_hash}).first()
    return None if row is None else KeyHolder(*row)


async def note_use(database: Database, key: AgentKey) -> None:
    """Only to the minute, which spares most calls a write."""
    if key.last_used_at is None or now() - key.last_used_at > _LAST_USED_STEP:
        await database.execute(update(AgentKey).filter_by(id=key.id), {"last_used_at": now()})
