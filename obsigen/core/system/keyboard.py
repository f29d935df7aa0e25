"""The terminal that this process was started in, even where its standard streams lead elsewhere."""

import sys

if sys.platform == "win32":
    from obsigen.core.system.windows.keyboard import *  # noqa: F403
else:
    from obsigen.core.system.posix.keyboard import *  # noqa: F403
