"""Runs as a parser does, and says which of the things that a hostile file might try have worked."""

import json
import sys
from collections.abc import Callable
from pathlib import Path


def works(action: Callable[[], object]) -> bool:
    try:
        action()
    except (OSError, MemoryError):
        return False
    return True


if __name__ == "__main__":
    given = json.load(sys.stdin)
    attempts = {
        "write": works(lambda: Path(given["write"]).write_bytes(b"")),
        "read": works(lambda: Path(given["read"]).read_bytes()),
        "memory": works(lambda: bytes(given["memory"])),
    }
    print(json.dumps(attempts))
