import asyncio

import pytest
from obsigen_tenant.accounts.users import find_user
from obsigen_tenant.store.tables import User
from sqlalchemy import update


def by_statement(db, name):
    db.execute(update(User).filter_by(name=name).values(disabled=True))


def by_flush(db, name):
    find_user(db, name).disabled = True
    db.flush()


def is_disabled(database, name):
    return asyncio.run(database.read(find_user, name)).disabled


@pytest.mark.parametrize("disable", [by_statement, by_flush])
def test_a_read_cannot_write(database, user, disable):
    with pytest.raises(RuntimeError, match="Use run"):
        asyncio.run(database.read(disable, user.name))
    assert not is_disabled(database, user.name)
    asyncio.run(database.run(disable, user.name))
    assert is_disabled(database, user.name)


def test_a_single_statement_is_committed(database, user):
    asyncio.run(database.execute(update(User).filter_by(name=user.name), {"disabled": True}))
    assert is_disabled(database, user.name)


def test_a_failed_transaction_is_taken_back_on_a_connection_that_has_served_without_one(database, user):
    def fail(db):
        by_statement(db, user.name)
        raise ValueError

    for _ in range(database.engine.pool.size()):
        asyncio.run(database.execute(update(User).filter_by(name=user.name), {"disabled": False}))
        assert not is_disabled(database, user.name)
    with pytest.raises(ValueError):
        asyncio.run(database.run(fail))
    assert not is_disabled(database, user.name)
