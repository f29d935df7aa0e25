"""Looking at folders and waiting for things to happen."""

import os
import time


def tree(root):
    """Every file's text by its relative path; a link is `-> target`, an empty directory None."""
    found = {}
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if path.is_symlink():
            found[name] = f"-> {os.readlink(path)}"
        elif path.is_file():
            found[name] = path.read_bytes().decode(errors="surrogateescape")
        elif not path.is_dir() or not any(path.iterdir()):
            found[name] = None
    return found


def wait_until(condition, patience=60):
    """The condition's first true value. The deadline only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
