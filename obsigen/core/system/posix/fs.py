"""`fs` on Linux and macOS. Most names are Python's own functions, so they cost nothing."""

import fcntl
import os
import posix
from contextlib import suppress
from pathlib import Path

O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY = os.O_DIRECTORY, os.O_NOFOLLOW, os.O_NONBLOCK, os.O_NOCTTY
LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = fcntl.LOCK_SH, fcntl.LOCK_EX, fcntl.LOCK_NB, fcntl.LOCK_UN
Entry = os.DirEntry[str]

open, pread, pwrite, flock = os.open, os.pread, os.pwrite, fcntl.flock
stat, lstat, fstat, access, readlink = os.stat, os.lstat, os.fstat, os.access, os.readlink
scandir, listdir = os.scandir, os.listdir
mkdir, mknod, link, symlink = os.mkdir, os.mknod, os.link, os.symlink
rename, unlink, rmdir = os.rename, os.unlink, os.rmdir
chmod, fchmod, chown, fchown, utime = os.chmod, os.fchmod, os.chown, os.fchown, os.utime
geteuid, getcwd = os.geteuid, os.getcwd

abspath, realpath, relpath, normpath = os.path.abspath, os.path.realpath, os.path.relpath, os.path.normpath
join, expanduser, isabs, islink = os.path.join, os.path.expanduser, os.path.isabs, os.path.islink
splitdrive = os.path.splitdrive

raw_variables = posix.environ
"""The dict behind `os.environ`. Reading it is twenty times quicker, and each call reads dozens of values."""


def sync(descriptor: int) -> None:
    """Wait until a file is on the disk. Where there is F_FULLFSYNC, `fsync` stops at the drive's cache."""
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # network drives lack it
            fcntl.fcntl(descriptor, full)
            return
    os.fsync(descriptor)


def drive_of(directory: str) -> str:
    """A name for the drive that lasts. Its device number may change each time that it is mounted."""
    device, volume = os.stat(directory).st_dev, os.statvfs(directory)
    # XFS, FAT and macOS give the device number for an id. FUSE gives 0.
    if not volume.f_fsid or (volume.f_fsid ^ device) & 0xFFFFFFFF:
        return f"id {volume.f_fsid:x}"
    with suppress(OSError), os.scandir("/dev/disk/by-uuid") as disks:
        for disk in disks:
            if disk.stat().st_rdev == device:
                return f"uuid {disk.name}"
    return f"size {volume.f_blocks * volume.f_frsize}"


def stored_bytes(status: os.stat_result) -> int:
    return status.st_blocks * 512


def free_bytes(place: str | Path | int) -> int | None:
    """None where the drive reports no size at all, as some network drives do."""
    drive = os.statvfs(place)
    return drive.f_bavail * drive.f_frsize if drive.f_blocks else None


def usual_directory(kind: str) -> str:
    """Where this system keeps a program's "config", "state" or "cache"."""
    import platformdirs

    return str(getattr(platformdirs.PlatformDirs("obsigen", appauthor=False), f"user_{kind}_dir"))


def make_private(directory: Path, *, for_parsers_too: bool) -> None:
    """Parsers need no rule here: the fence decides what they see."""
    if directory.stat().st_mode & 0o077:
        directory.chmod(0o700)
