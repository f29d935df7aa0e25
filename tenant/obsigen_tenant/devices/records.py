"""What the database knows of each device."""

from collections.abc import Collection

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from obsigen_tenant.accounts.tokens import new_id, token_hash
from obsigen_tenant.devices.messages import Status
from obsigen_tenant.store.tables import AgentKey, Device, now


def devices_of(db: Session, user_id: int) -> list[Device]:
    query = select(Device).where(Device.user_id == user_id, Device.revoked_at.is_(None))
    return list(db.scalars(query.order_by(Device.created_at)))


def add_device(db: Session, user_id: int, name: str, token: str, key_thumbprint: str) -> Device:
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
        .values(**status.model_dump(), last_seen_at=now())
    )


def mark_seen(db: Session, device_ids: Collection[str]) -> None:
    if device_ids:
        db.execute(update(Device), [{"id": each, "last_seen_at": now()} for each in device_ids])


def mark_revoked(db: Session, device_id: str) -> None:
    """The row stays so that its turns keep their device's name."""
    db.execute(update(Device).where(Device.id == device_id).values(revoked_at=now(), folders=[], tools=[]))
    db.execute(delete(AgentKey).where(AgentKey.device_id == device_id))
