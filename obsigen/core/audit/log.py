"""The one door into the log."""

from functools import cache
from typing import TYPE_CHECKING

from obsigen.core.audit.retention import prune_log

if TYPE_CHECKING:
    from structlog import BoundLogger

    from obsigen.core.audit.events import Event

__all__ = ["prune_log", "record"]


def record(event: "Event") -> None:
    """Put an event in the log before its action takes effect. Raises `no_space` if it can't."""
    from obsigen.core.audit.events import EVENT_NAMES

    name = EVENT_NAMES.get(type(event))
    if name is None:
        raise TypeError(f"{type(event).__name__} is not an event, so it cannot be logged")
    _logger().info(name, **vars(event))


class _Chain:
    """The end of structlog's pipeline."""

    def __init__(self) -> None:
        from obsigen.core.audit.chain import append

        self.info = append


@cache
def _logger() -> "BoundLogger":
    # Built apart from structlog's global configuration, which any library could change.
    from structlog import BoundLogger
    from structlog.processors import JSONRenderer

    return BoundLogger(
        _Chain(),
        processors=[
            lambda _logger, _level, fields: (
                {"event": fields["event"]}
                | {key: value for key, value in fields.items() if value is not None}
            ),
            JSONRenderer(separators=(",", ":"), ensure_ascii=True),
        ],
        context={},
    )
