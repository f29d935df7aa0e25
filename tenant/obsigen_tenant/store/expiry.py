"""Deleting what has outlived its use."""

from datetime import timedelta

from sqlalchemy import delete

from obsigen_tenant.store.database import Database
from obsigen_tenant.store.tables import BrowserSession, LoginRequest, Turn, now

# A device that polls late should hear "expired", not "unknown code".
_LATE_POLL = timedelta(hours=1)


def delete_expired(database: Database, turn_days: float) -> None:
    with database.begin() as db:
        db.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
        db.execute(delete(LoginRequest).where(LoginRequest.expires_at < now() - _LATE_POLL))
        db.execute(delete(Turn).where(Turn.last_at < now() - timedelta(days=turn_days)))
