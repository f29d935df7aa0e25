"""Starts the zipapp. Native libraries can't load from a zip, so it runs from a private unpacked copy.

Every command passes through here, `pause` too: keep it short, and readable by any Python 3.
"""

import os
import sys

from obsigen_build import BUILD, PLATFORM, PYTHONS


def this_platform() -> str:
    if sys.platform == "win32":
        # The Python's kind counts, not the computer's: a 32-bit one can't load 64-bit libraries.
        machine = sys.winver.partition("-")[2].upper()  # of "3.13", "3.13-32" or "3.13-arm64"
        return "win32-" + {"": "AMD64", "32": "x86"}.get(machine, machine)
    return sys.platform + "-" + os.uname().machine


def this_python() -> str:
    """A free-threaded one, as 3.14t, needs libraries of its own."""
    flags = getattr(sys, "abiflags", "") + getattr(sys, "winver", "")
    return "{}.{}".format(*sys.version_info) + ("t" if "t" in flags else "")


def start() -> "int | str":
    platform, python = this_platform(), this_python()
    if platform != PLATFORM or python not in PYTHONS or sys.implementation.name != "cpython":
        from obsigen_unpack import mismatch

        return mismatch(platform, python)

    if sys.platform == "win32":
        import obsigen_windows as system
    else:
        import obsigen_posix as system

    # The same as `obsigen.core.system.storage.cache_dir`, which is not unpacked yet. The fence masks it.
    home = os.environ.get("OBSIGEN_HOME")
    cache = os.path.join(os.path.expanduser(home), "cache") if home else system.usual_cache()
    unpacked = os.path.realpath(os.path.join(cache, "app", BUILD + "-" + python))
    try:
        held = system.hold(sys.path[0], python, unpacked)  # to the end, so that a newer build leaves it alone
        if not system.is_private(held, unpacked):
            return "Others could have changed " + unpacked + ". Delete it, then run this again."
    except OSError as error:
        return "Can't unpack into " + unpacked + ": " + str(error) + ". Free some space, or set OBSIGEN_HOME."
    # Only the standard library and what was shipped: nothing of the machine's own packages.
    sys.path[:] = system.search_path(unpacked)

    from obsigen_runtime import main

    return main()


sys.exit(start())
