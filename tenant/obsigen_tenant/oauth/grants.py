"""A grant's life: made from a code, renewed, looked up, and left to lapse."""

from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import Session

from obsigen_tenant.accounts.keys import KeyHolder, add_key, holder_of
from obsigen_tenant.accounts.tokens import token_hash
from obsigen_tenant.oauth.tables import Connector, ConnectorCode, Grant
from obsigen_tenant.store.tables import AgentKey, now

ACCESS_PREFIX, REFRESH_PREFIX = "obsa_", "obsr_"
ACCESS_LIFE = timedelta(hours=1)
CODE_LIFE = timedelta(minutes=5)
_UNUSED_GRANT = timedelta(days=90)
_UNUSED_CONNECTOR = timedelta(days=7)
# Built once, since every call of a connector needs it.
_WITH_ACCESS_HASH = select(Grant).filter_by(access_hash=bindparam("access_hash"))


def add_grant(db: Session, code: ConnectorCode, name: str, host: str, access: str, refresh: str) -> None:
    key = add_key(db, code.user_id, name, code.device_id, _as_key_hash(refresh), ending="")
    grant = Grant(key=key, connector_id=code.connector_id, redirect_host=host, spent_hash=code.code_hash)
    grant.access_hash, grant.renewed_at = token_hash(access), now()
    db.add(grant)


def renew(grant: Grant, spent: str, access: str, refresh: str) -> None:
    grant.spent_hash, grant.key.key_hash = token_hash(spent), _as_key_hash(refresh)
    grant.access_hash, grant.renewed_at = token_hash(access), now()


def with_refresh_token(db: Session, token: str) -> Grant | None:
    """Locked, so that of two renewals at once only one succeeds."""
    key_id = db.scalar(select(AgentKey.id).filter_by(key_hash=_as_key_hash(token)).with_for_update())
    return db.get(Grant, key_id) if key_id else None


def with_access_token(db: Session, token: str) -> Grant | None:
    return db.scalar(_WITH_ACCESS_HASH, {"access_hash": token_hash(token)})


def with_spent(db: Session, code_or_token: str) -> Grant | None:
    return db.scalar(select(Grant).filter_by(spent_hash=token_hash(code_or_token)))


def find_granted(db: Session, token: str) -> KeyHolder | None:
    grant = with_access_token(db, token)
    if grant is None or now() - grant.renewed_at > ACCESS_LIFE:
        return None
    return holder_of(db, grant.key.key_hash)


def grants_of(db: Session, user_id: int) -> list[Grant]:
    query = select(Grant).join(Grant.key).where(AgentKey.user_id == user_id).order_by(AgentKey.created_at)
    return list(db.scalars(query))


def delete_lapsed(db: Session) -> None:
    lapsed = select(Grant.key_id).where(Grant.renewed_at < now() - _UNUSED_GRANT)
    db.execute(delete(AgentKey).where(AgentKey.id.in_(lapsed)))
    db.execute(delete(ConnectorCode).where(ConnectorCode.expires_at < now()))
    db.execute(
        delete(Connector).where(~Connector.was_allowed, Connector.created_at < now() - _UNUSED_CONNECTOR)
    )


def _as_key_hash(refresh_token: str) -> str:
    """No key hashes to this, so a refresh token is never taken for one."""
    return f"refresh:{token_hash(refresh_token)}"
