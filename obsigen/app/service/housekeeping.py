"""Deletes what has expired and clears up after a killed Runtime, as any command starts and while running."""

from obsigen.core.access.retention import kept_seconds
from obsigen.core.audit.chain import prune_log
from obsigen.core.system.storage import expiry_now, state_dir


def prune(*, only_with_log: bool = False) -> None:
    """Whatever is stored has an entry of its age in the log, so a command in a hurry can go by that."""
    if any((state_dir() / "questions").glob("*")):  # looked at first, since the import is slow
        from obsigen.dialogs.board import sweep

        sweep()
    if any((state_dir() / "moving").glob("*.json")):
        from obsigen.core.undo.unfinished_moves import put_back_unfinished_moves

        put_back_unfinished_moves()
    if not prune_log(hurried=only_with_log) and only_with_log:
        return
    from obsigen.core.state.leases import prune_open_turns
    from obsigen.core.undo.isolated.copies import prune_isolated
    from obsigen.core.undo.store.retention import prune_copies

    prune_copies()
    prune_isolated()
    prune_open_turns(older_than=expiry_now() - kept_seconds())
