"""Deleting a tree that an agent shaped: any depth, any permissions, links to anywhere."""

import os
import stat
from pathlib import Path

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove_tree(root: Path) -> None:
    """Subdirectories are moved up to the root and emptied there, so depth costs nothing."""
    try:
        root.chmod(0o700)
        top = os.open(root, _DIRECTORY)
    except FileNotFoundError:
        return
    try:
        pending = _empty(top, top)
        while pending:
            name = pending.pop()
            directory = os.open(name, _DIRECTORY, dir_fd=top)
            try:
                pending += _empty(directory, top)
            finally:
                os.close(directory)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)
    root.rmdir()


def _empty(directory: int, top: int) -> list[str]:
    moved = []
    for name in os.listdir(directory):
        mode = os.lstat(name, dir_fd=directory).st_mode
        if not stat.S_ISDIR(mode):
            os.unlink(name, dir_fd=directory)
            continue
        if mode & 0o700 != 0o700:
            os.chmod(name, 0o700, dir_fd=directory, follow_symlinks=False)
        moved.append(os.urandom(8).hex())
        os.rename(name, moved[-1], src_dir_fd=directory, dst_dir_fd=top)
    return moved
