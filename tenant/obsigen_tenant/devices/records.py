"""What the database knows of each device."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import Session

from obsigen_tenant.accounts.tokens import new_id, token_hash
from obsigen_tenant.accounts.users import lock_user
from obsigen_tenant.devices.messages import Status
from obsigen_tenant.store.database import upsert
from obsigen_tenant.store.tables import AgentKey, Device, Revocation, now

# A node that was away for longer finds out when it next marks its devices as seen.
_LATELY = timedelta(minutes=1)
# Built once, since every call needs it.
_LIVE_DEVICE = select(Device).where(Device.id == bindparam("id"), Device.revoked_at.is_(None))


def live_device(db: Session, device_id: str) -> Device | None:
    """None if it is revoked or deleted."""
    return db.scalar(_LIVE_DEVICE, {"id": device_id})


def devices_of(db: Session, user_id: int) -> list[Device]:
    query = select(Device).where(Device.user_id == user_id, Device.revoked_at.is_(None))
    return list(db.scalars(query.order_by(Device.created_at)))


def add_device(db: Session, user_id: int, name: str, token: str, key_thumbprint: str) -> Device:
    lock_user(db, user_id)
    taken = {device.name.casefold() for device in devices_of(db, user_id)}
    free, number = name, 1
    while free.casefold() in taken:
        number += 1
        free = f"{name} ({number})"
    device = Device(
        id=new_id(),
        user_id=user_id,
        name=free,
        token_hash=token_hash(token),
        key_thumbprint=key_thumbprint,
    )
    db.add(device)
    return device


def renew_device(db: Session, user_id: int, device_id: str | None, token: str, key_thumbprint: str) -> bool:
    """Give the user's device a new login in place of its old one. False if they have no such device."""
    device = next((each for each in devices_of(db, user_id) if each.id == device_id), None)
    if device is not None:
        device.token_hash, device.key_thumbprint = token_hash(token), key_thumbprint
    return device is not None


def device_with_token(db: Session, token: str, key_thumbprint: str) -> Device | None:
    """A token counts only together with the key that it was issued to."""
    return db.scalar(
        select(Device).where(
            Device.token_hash == token_hash(token),
            Device.key_thumbprint == key_thumbprint,
            Device.revoked_at.is_(None),
        )
    )


def save_status(db: Session, device_id: str, status: Status) -> None:
    db.execute(
        update(Device)
        .where(Device.id == device_id, Device.revoked_at.is_(None))
        .values(**status.model_dump(exclude={"log"}), sends_log=status.log is not None, last_seen_at=now())
    )


def known_tools(db: Session, device_id: str) -> list[dict[str, Any]]:
    return db.scalar(select(Device.tools).where(Device.id == device_id)) or []


def save_tools(db: Session, device_id: str, tools: list[dict[str, Any]]) -> None:
    db.execute(update(Device).where(Device.id == device_id, Device.revoked_at.is_(None)).values(tools=tools))


def mark_seen(db: Session, device_ids: Collection[str]) -> set[str]:
    """Returns those that are neither revoked nor deleted."""
    live = update(Device).where(Device.id.in_(device_ids), Device.revoked_at.is_(None))
    return set(db.scalars(live.values(last_seen_at=now()).returning(Device.id)))


def lately_revoked(db: Session) -> list[str]:
    return list(db.scalars(select(Revocation.device_id).where(Revocation.at > now() - _LATELY)))


def mark_revoked(db: Session, device_id: str) -> None:
    """The row stays so that its turns keep their device's name."""
    db.execute(update(Device).where(Device.id == device_id).values(revoked_at=now(), folders=[], tools=[]))
    db.execute(delete(AgentKey).where(AgentKey.device_id == device_id))
    db.execute(upsert(db, Revocation).values(device_id=device_id).on_conflict_do_nothing())
