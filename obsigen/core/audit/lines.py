"""One line of the log: a JSON object that ends in the hash of all that comes before it."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from obsigen.core.audit.head import VERSION

_HASH_SUFFIX_BYTES = len(',"hash":""}') + 64


class Line(NamedTuple):
    """A line that reads as an entry, whether or not its hash is right."""

    n: int
    at: datetime
    prev: str
    hash: str
    intact: bool
    fields: dict[str, Any]


def seal(event_json: str, n: int, at: datetime, prev: str) -> tuple[bytes, str]:
    """The line for an event (a JSON object in ASCII), and its hash."""
    stamp = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    body = f'{{"version":{VERSION},"n":{n},"at":"{stamp}",{event_json[1:-1]},"prev":"{prev}"'
    digest = hashlib.sha256(body.encode("ascii")).hexdigest()
    return f'{body},"hash":"{digest}"}}\n'.encode("ascii"), digest


def parse(raw: bytes) -> Line | None:
    """None for a line that is no entry, such as one cut short by a crash."""
    raw = raw.rstrip()
    try:
        fields = json.loads(raw)
        n, prev, digest = fields["n"], fields["prev"], fields["hash"]
        at = datetime.fromisoformat(fields["at"]).astimezone(UTC)
        typed = (type(fields["version"]), type(n), type(prev), type(digest)) == (int, int, str, str)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    if not typed or not 1 < at.year < 9999:
        return None
    intact = hashlib.sha256(raw[:-_HASH_SUFFIX_BYTES]).hexdigest() == digest
    return Line(n, at, prev, digest, intact, fields)
