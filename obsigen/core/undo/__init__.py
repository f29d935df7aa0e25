"""Undo: copies made before each change, one manifest a turn, and their exact reversal."""

from obsigen.core.undo.changes import Change
from obsigen.core.undo.history import NotKept, StoredTurn, find_turn, stored_turns
from obsigen.core.undo.journal import Journal, TurnJournal
from obsigen.core.undo.retention import drop_all_turns, drop_turn, prune_copies
from obsigen.core.undo.reversal import UndoReport
from obsigen.core.undo.state import State
from obsigen.core.undo.undoing import check_undoable, redo_turn, undo_turn

__all__ = [
    "Change",
    "Journal",
    "NotKept",
    "State",
    "StoredTurn",
    "TurnJournal",
    "UndoReport",
    "check_undoable",
    "drop_all_turns",
    "drop_turn",
    "find_turn",
    "prune_copies",
    "redo_turn",
    "stored_turns",
    "undo_turn",
]
