"""What differs between operating systems, behind the contract in `base.py`, and the calls built on it.

No other package asks which system it is on. It asks `host` what the system can do.
"""

import sys

from obsigen.core.base.errors import Problem


def require_supported_system() -> None:
    if sys.platform not in ("linux", "darwin", "win32"):
        raise Problem("Obsigen Runtime does not run on this system. Use it on Linux, macOS or Windows.")
