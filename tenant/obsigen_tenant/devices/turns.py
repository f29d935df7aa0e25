"""The count of each turn's steps, for "Recent turns"."""

from functools import cache
from typing import Any

from mcp_types import CallToolResult
from sqlalchemy import Insert, func, select, update
from sqlalchemy.orm import Session

from obsigen_tenant.store.database import Database, upsert_in
from obsigen_tenant.store.tables import Device, Turn, now

LONGEST_NAME = 128

# The chat page reads diffs in turns of its own, which change nothing.
_REVIEW = (Turn.agent == "Review") & Turn.name.contains("-review-")


async def count_step(
    database: Database, device_id: str, turn: str, agent: str, tool: str, result: CallToolResult
) -> None:
    ended = tool == "end_turn" and not result.is_error
    row = {
        "device_id": device_id,
        "name": turn[:LONGEST_NAME],
        "agent": agent,
        "started_at": now(),
        "last_at": now(),
        "ended": ended,
        "steps": int(not ended),
        "refusals": int(result.is_error),
    }
    if ended or _restored(result.structured_content):
        await database.run(_count_with_changes, row, result.structured_content)
    else:
        await database.execute(_counting(database.engine.dialect.name), row)


def _count_with_changes(db: Session, row: dict[str, Any], content: object) -> None:
    if row["ended"]:
        earlier = db.get(Turn, (row["device_id"], row["name"]), with_for_update=True)
        if earlier is not None and not earlier.ended:
            _add_summary(earlier, content)
            db.flush()
    db.connection().execute(_counting(db.get_bind().dialect.name), row)
    if restored := _restored(content):
        counted = update(Turn).filter_by(device_id=row["device_id"], name=row["name"])
        db.execute(counted.values(changes=func.coalesce(Turn.changes, 0) + restored))


def _restored(content: object) -> int:
    """How many paths an undo, a redo or an apply changed. `end_turn` does not list these."""
    match content:
        case {"restored": list(paths)}:
            return len(paths)
    return 0


@cache
def _counting(dialect: str) -> Insert:
    new = upsert_in(dialect, Turn)
    counted = {
        "steps": Turn.steps + new.excluded.steps,
        "refusals": Turn.refusals + new.excluded.refusals,
        **{name: new.excluded[name] for name in ("last_at", "ended")},
    }
    return new.on_conflict_do_update(index_elements=[Turn.device_id, Turn.name], set_=counted)


def _add_summary(turn: Turn, content: object) -> None:
    """A name that is used again is one row, so its changes add up."""
    match content:
        case {"repeated": True} if turn.changes is not None:
            return
        case {"total": int(count)} if 0 <= count < 2**24:
            turn.changes = (turn.changes or 0) + count
    match content:
        case {"verification": {"passed": bool(passed)}}:
            turn.verified = passed
        case {"changes": [_, *_]}:
            turn.verified = None


def recent_turns(db: Session, user_id: int, limit: int = 20) -> list[tuple[Turn, str]]:
    """Newest first, each with its device's name."""
    query = select(Turn, Device.name).join(Device).where(Device.user_id == user_id, Turn.steps > 0, ~_REVIEW)
    rows = db.execute(query.order_by(Turn.last_at.desc()).limit(limit))
    return [(turn, device_name) for turn, device_name in rows]
