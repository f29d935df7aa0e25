"""The idempotency keys that this device has acted on, as hashes. They outlast a restart."""

import hashlib
import sqlite3
import threading
import time
from contextlib import suppress
from typing import Literal

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system.storage import expiry_now, state_dir

KeyOutcome = Literal["done", "not_run", "interrupted", "unknown"]

_VERSION = 2
_ADVICE: dict[KeyOutcome, str] = {
    "done": "ran to its end, and its result is no longer held. Look at the folder to see what it did.",
    "not_run": "was not run: it was refused, or stopped before it began. To run it, use a new key.",
    "interrupted": "was interrupted, and may be done in part. Look at the folder, then use a new key.",
    "unknown": "may or may not have run. Look at the folder to see what it did, then use a new key.",
}
# The protocol promises this, whatever the policy keeps of the log.
_KEPT_SECONDS = 7 * 24 * 3600


class KeyUsed(Refusal):
    def __init__(self, outcome: KeyOutcome) -> None:
        super().__init__(Code.ALREADY_DONE, f"A call with this key came before and {_ADVICE[outcome]}")
        self.outcome = outcome


class UsedKeys:
    def __init__(self, source: str) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def claim(self, key: str) -> None:
        """Note the key before its call takes effect. Refuses a key that was noted before."""
        digest = self._digest(key)
        try:
            with self._lock:
                insert = "INSERT OR IGNORE INTO used VALUES (?, ?, 'interrupted')"
                if not self._open().execute(insert, (digest, int(time.time()))).rowcount:
                    raise KeyUsed(self._outcome(digest))
        except sqlite3.Error as error:
            raise _unwritable(error) from error

    def note(self, key: str, outcome: KeyOutcome) -> None:
        """Note what a repeat is to be told. Only `interrupted` must be written: it replaces `not_run`."""
        try:
            with self._lock:
                self._open().execute(
                    "UPDATE used SET outcome = ? WHERE digest = ?", (outcome, self._digest(key))
                )
        except sqlite3.Error as error:
            if outcome == "interrupted":
                raise _unwritable(error) from error

    def outcome(self, key: str) -> KeyOutcome:
        with self._lock, suppress(sqlite3.Error):
            return self._outcome(self._digest(key))
        return "unknown"

    def release(self, key: str) -> None:
        """For a call that changed nothing. If this fails, its repeat gets `already_done`."""
        with self._lock, suppress(sqlite3.Error):
            self._open().execute("DELETE FROM used WHERE digest = ?", (self._digest(key),))

    def prune(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._forget_old(self._connection)

    def _outcome(self, digest: bytes) -> KeyOutcome:
        row = self._open().execute("SELECT outcome FROM used WHERE digest = ?", (digest,)).fetchone()
        return row[0] if row else "unknown"

    def _digest(self, key: str) -> bytes:
        return hashlib.sha256(f"{self._source}:{key}".encode()).digest()[:16]

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                state_dir() / "keys.sqlite", timeout=30, isolation_level=None, check_same_thread=False
            )
            if connection.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                raise Refusal(Code.INVALID, "A newer Obsigen Runtime wrote keys.sqlite. Upgrade this one.")
            connection.executescript("""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                PRAGMA cache_size = -256;
                CREATE TABLE IF NOT EXISTS used (digest BLOB PRIMARY KEY, at INTEGER) WITHOUT ROWID;
            """)
            with connection:
                connection.execute("BEGIN IMMEDIATE")  # another Runtime may be upgrading it too
                if connection.execute("PRAGMA user_version").fetchone()[0] < _VERSION:
                    connection.execute("ALTER TABLE used ADD COLUMN outcome TEXT DEFAULT 'unknown'")
                    connection.execute(f"PRAGMA user_version = {_VERSION}")
            self._connection = connection
            self._forget_old(connection)
        return self._connection

    @staticmethod
    def _forget_old(connection: sqlite3.Connection) -> None:
        connection.execute("DELETE FROM used WHERE at < ?", (expiry_now() - _KEPT_SECONDS,))


def _unwritable(error: sqlite3.Error) -> Refusal:
    return Refusal(
        Code.NO_SPACE,
        f"The device can't note the call's key in keys.sqlite ({error}), so the call did not run. "
        "Ask the user to free some disk space, or to remove that file if it is damaged.",
    )
