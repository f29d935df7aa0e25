"""This operating system's module: `from obsigen.core.system.host import host`."""

import sys

from obsigen.core.system.base import System

if sys.platform == "win32":
    from obsigen.core.system.windows import host as _module
elif sys.platform == "darwin":
    from obsigen.core.system import macos as _module
else:
    from obsigen.core.system import linux as _module

host: System = _module
