"""Serve an editor's panel for one folder, on standard input and output. Obsigen Forge starts it.

It passes the panel's requests to the tenant with this device's login, reads attachments by the share's
rules, and holds the link while no `run` does. It ends with its input, or, if it holds the link,
with the last window.

Example:
  obsigen-runtime editor ~/code/app
"""

import argparse
import os
import threading
from contextlib import suppress
from functools import partial

from obsigen.app.cli.commands import run as run_command
from obsigen.app.editor.bridge import Bridge, Hosting
from obsigen.core.state.leases import note_unsaved, own_list
from obsigen.wire.stdio import take_standard_streams


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="PATH", help="the folder that the editor has open")
    parser.add_argument("--api", choices=("1", "2"), help="start only if these messages are understood")


def run(arguments: argparse.Namespace) -> int:
    incoming, outgoing = take_standard_streams()
    hosting = Hosting()

    def serve(bridge: Bridge) -> None:
        try:
            bridge.serve(incoming)
        finally:
            note_unsaved(unsaved_list, [])
            hosting.leave(bridge.tell_left)

    with suppress(SystemExit), own_list() as unsaved_list:
        bridge = Bridge(arguments.folder, os.fdopen(outgoing, "wb"), hosting, unsaved_list)
        threading.Thread(target=serve, args=(bridge,), name="editor", daemon=True).start()
        hosting.keep_up(partial(run_command.run, arguments))
    # Requests run on daemon threads, and Python's own shutdown aborts if one is in native code.
    os._exit(0)
