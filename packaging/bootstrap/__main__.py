"""Starts the zipapp. Native libraries can't load from a zip, so it runs from a private unpacked copy.

Every command passes through here, `pause` too: keep it short, and readable by any Python 3.
"""

import os
import sys

from obsigen_build import BUILD, PLATFORM, PYTHONS


def cache_directory() -> str:
    """The same as `obsigen.core.system.storage.cache_dir`, which is not unpacked yet. The fence masks it."""
    if os.environ.get("OBSIGEN_HOME"):
        return os.path.join(os.path.expanduser(os.environ["OBSIGEN_HOME"]), "cache")
    chosen = os.environ.get("XDG_CACHE_HOME", "").strip()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(chosen if os.path.isabs(chosen) else os.path.expanduser(usual), "obsigen")


def start() -> "int | str":
    python = "{}.{}".format(*sys.version_info)
    here = sys.platform + "-" + (os.uname().machine if os.name == "posix" else "")
    if here != PLATFORM or python not in PYTHONS or sys.implementation.name != "cpython":
        from obsigen_unpack import mismatch

        return mismatch(here, python)

    import fcntl

    archive = sys.path[0]
    unpacked = os.path.realpath(os.path.join(cache_directory(), "app", BUILD + "-" + python))
    try:
        if not os.path.isdir(unpacked):
            from obsigen_unpack import unpack

            unpack(archive, python, unpacked)
        descriptor = os.open(unpacked, os.O_RDONLY)
        fcntl.flock(descriptor, fcntl.LOCK_SH)  # held to the end, so that a newer build leaves it alone
    except OSError as error:
        return "Can't unpack into " + unpacked + ": " + str(error) + ". Free some space, or set OBSIGEN_HOME."
    found = os.fstat(descriptor)
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:
        return "Others could have changed " + unpacked + ". Delete it, then run this again."
    # Only the standard library and what was shipped: nothing of the machine's own packages.
    standard = os.path.dirname(os.__file__)
    sys.path[:] = [unpacked, standard] + [place for place in sys.path if place.endswith("lib-dynload")]

    from obsigen_runtime import main

    return main()


sys.exit(start())
