"""The file system, by POSIX's names: `fs.open(name, flags, dir_fd=folder)`.

Code that runs on Windows too calls these in place of those in `os`, `os.path` and `fcntl`. There, Python
has no `dir_fd`, no `flock` and no time of last change, and its paths come back with backslashes. Ours have
slashes on every system, as in `C:/Users/a`.
"""

import sys

if sys.platform == "win32":
    from obsigen.core.system.windows.fs import *  # noqa: F403
else:
    from obsigen.core.system.posix.fs import *  # noqa: F403
