"""Opening the database, and bringing it to the newest schema."""

import os
import sqlite3
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import DatabaseError
from sqlalchemy.orm import Session, sessionmaker

from obsigen_tenant.errors import Problem

FILE_NAME = "tenant.sqlite3"

Database = sessionmaker[Session]


def open_database(data: Path) -> Database:
    path = data / FILE_NAME
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its side files the mode of this one.
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise Problem(
            f"Can't keep data in {data}: {error.strerror}. Choose another directory with --data."
        ) from None
    engine = create_engine(URL.create("sqlite", database=str(path)), hide_parameters=True)
    event.listen(engine, "connect", _prepare)
    try:
        _migrate(engine)
    except CommandError:
        raise Problem(
            f"{path} was written by a newer obsigen-tenant. Upgrade it; the file is unchanged."
        ) from None
    except DatabaseError as error:
        raise Problem(f"Can't use {path}: {error.orig}. Restore it from a backup.") from None
    return sessionmaker(engine, expire_on_commit=False)


def _prepare(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    # Queries run on the event loop, so a commit must not wait for the disk.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")


def _migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", "obsigen_tenant.store:migrations")
    with engine.connect() as connection:
        # The driver starts no transaction for schema changes, and half an upgrade is ruin.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        connection.commit()
