"""The operator's log, on standard error."""

import logging
import traceback
from types import TracebackType

_Caught = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]


class ContentFreeFormatter(logging.Formatter):
    """Says where a fault happened and of what kind. Its own words may quote a user's file."""

    def formatException(self, ei: _Caught) -> str:  # noqa: N802
        frames = "".join(traceback.format_tb(ei[2]))
        return f"Traceback (most recent call last):\n{frames}{type(ei[1]).__name__}"


def set_up_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(ContentFreeFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("obsigen_tenant").setLevel(logging.INFO)
