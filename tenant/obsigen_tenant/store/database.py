"""Running queries without holding up the event loop."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine, Executable, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError
from sqlalchemy.orm import Session, sessionmaker

from obsigen_tenant.errors import Unavailable
from obsigen_tenant.store.sealing import KEYS
from obsigen_tenant.store.tables import Base

THREADS = 4
_PATIENCE_S = 20
_BATCH = 500

P = ParamSpec("P")
T = TypeVar("T")


class Database:
    """Each piece of work runs in a thread: a transaction, a single statement, or queries."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.key = KEYS[engine.dialect]
        self.is_sqlite = engine.dialect.name == "sqlite"
        self._sessions = sessionmaker(engine, expire_on_commit=False)
        # BEGIN and its end are a round trip each. PostgreSQL gives every query a snapshot of its own even
        # in a transaction, and SQLite's driver begins none for a query.
        self._autocommit = (
            engine if self.is_sqlite else engine.execution_options(isolation_level="AUTOCOMMIT")
        )
        self._read_sessions = sessionmaker(self._autocommit.execution_options(only_reads=True))
        # SQLite has one writer at a time, and a queue is fairer than its lock.
        self._writers = ThreadPoolExecutor(1 if self.is_sqlite else THREADS, "database-write")
        self._readers = ThreadPoolExecutor(THREADS, "database-read")
        self._loop: asyncio.AbstractEventLoop | None = None
        event.listen(engine, "before_cursor_execute", self._refuse_on_event_loop)
        event.listen(engine, "before_cursor_execute", _refuse_write_in_read, named=True)

    async def run(self, work: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Commits unless `work` raises. Once begun, it goes on even if the caller is cancelled."""

        def transaction() -> T:
            with self.begin() as db:
                return work(db, *args, **kwargs)

        return await self._in_thread(self._writers, transaction)

    async def execute(self, statement: Executable, values: Mapping[str, Any]) -> None:
        """Like `run` for a single statement, in one round trip to PostgreSQL instead of four."""

        def write() -> None:
            with reporting_outages(), self._autocommit.begin() as connection:
                connection.execute(statement, values)

        await self._in_thread(self._writers, write)

    async def read(self, work: Callable[Concatenate[Session, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Can't write, and so neither waits for writers nor holds them up."""

        def query() -> T:
            with reporting_outages(), self._read_sessions() as db:
                return work(db, *args, **kwargs)

        return await self._in_thread(self._readers, query)

    @contextmanager
    def begin(self) -> Iterator[Session]:
        """A transaction for code that has no event loop, such as a command."""
        with reporting_outages(), self._sessions.begin() as db:
            if not self.is_sqlite:
                limit_idling(db.connection())
            yield db

    async def _in_thread(self, threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        self._loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(None if self.is_sqlite else _PATIENCE_S):
                return await self._loop.run_in_executor(threads, work)
        except TimeoutError:
            raise Unavailable("database", f"no answer in {_PATIENCE_S} s") from None

    def _refuse_on_event_loop(self, *_query: object) -> None:
        try:
            running = asyncio.get_running_loop()
        except RuntimeError:
            return
        if running is self._loop:
            raise RuntimeError("A query on the event loop would hold up every link. Use run or read.")


def _refuse_write_in_read(context: DefaultExecutionContext, **_query: object) -> None:
    if context.is_crud and context.execution_options.get("only_reads"):
        raise RuntimeError("A read has no transaction, so nothing would take this write back. Use run.")


def limit_idling(connection: Connection) -> None:
    """A machine that vanished closes no socket, and would keep its locks for longer than a lease lasts.

    It is set for each transaction, since PgBouncer refuses it at the start of a connection.
    """
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10s'")


@contextmanager
def reporting_outages() -> Iterator[None]:
    try:
        yield
    # A primary that has become a read-only standby gives the third kind.
    except (OperationalError, InterfaceError, InternalError) as error:
        raise Unavailable("database", str(error.orig).partition("\n")[0]) from error


def upsert(db: Session, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes `on_conflict_do_update`, which both databases spell alike."""
    return upsert_in(db.get_bind().dialect.name, table)


def upsert_in(dialect: str, table: type[Base]) -> postgresql.Insert | sqlite.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def in_batches(ids: list[str]) -> Iterator[list[str]]:
    """Few enough at a time for one IN (…)."""
    return (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))


def erase_deleted(db: Session) -> None:
    """Until it is emptied, SQLite's write-ahead log still holds deleted text. Needs its own transaction."""
    if db.get_bind().dialect.name == "sqlite":
        db.connection().exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
