"""Opening the tenant's sign-in page."""

import os
import subprocess
import sys

from obsigen.runtime.link.origin import Origin, origin_of


def open_page(tenant: Origin, url: str) -> bool:
    """Try to show the page. Only the tenant's own pages are opened unasked."""
    if origin_of(url) != tenant or not _has_browser():
        return False
    # A process of its own, without our terminal: a browser may print, block, or draw in text.
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    try:
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", url],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
    except OSError:
        return False
    return True


def _has_browser() -> bool:
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform == "darwin" or any(os.environ.get(name) for name in signs)
