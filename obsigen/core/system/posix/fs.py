"""`fs` on Linux and macOS. Most names are Python's own functions, so they cost nothing."""

import fcntl
import os
import sys

assert sys.platform != "win32"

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
