"""The one door into the log."""

import json
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from obsigen.core.audit.retention import prune_log

if TYPE_CHECKING:
    from structlog import BoundLogger

    from obsigen.core.audit.events import Event

__all__ = ["prune_log", "record"]


def record(event: "Event") -> None:
    """Put an event in the log before its action takes effect. Raises `no_space` if it can't."""
    logger, names = _logger()
    name = names.get(type(event))
    if name is None:
        raise TypeError(f"{type(event).__name__} is not an event, so it cannot be logged")
    logger.info(name, **vars(event))


class _Chain:
    """The end of structlog's pipeline."""

    def __init__(self) -> None:
        from obsigen.core.audit.chain import append

        self.info = append


@cache
def _logger() -> tuple["BoundLogger", Mapping[type, str]]:
    """With the name of each kind of event."""
    # Built apart from structlog's global configuration, which any library could change.
    from structlog import BoundLogger

    from obsigen.core.audit.events import EVENT_NAMES

    to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=True).encode

    def render(_logger: object, _level: str, fields: Mapping[str, object]) -> str:
        given = {key: value for key, value in fields.items() if value is not None}
        return to_json({"event": fields["event"], **given})

    return BoundLogger(_Chain(), processors=[render], context={}), EVENT_NAMES
