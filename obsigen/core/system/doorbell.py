"""Wakes another process of the same user, which is found by a file. It is no port, and carries no data."""

import sys

if sys.platform == "win32":
    from obsigen.core.system.windows.doorbell import *  # noqa: F403
else:
    from obsigen.core.system.posix.doorbell import *  # noqa: F403
