"""Puts questions to the person at the device."""

from obsigen.runtime.dialogs.asker import Asker

__all__ = ["Asker"]
