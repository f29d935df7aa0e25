"""Waiting for a child's pipes, for a socket, and for the user's wish to stop."""

import sys

if sys.platform == "win32":
    from obsigen.core.system.windows.waiting import *  # noqa: F403
else:
    from obsigen.core.system.posix.waiting import *  # noqa: F403
