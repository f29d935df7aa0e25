"""Alembic runs this with the connection that `open_database` hands it."""

from alembic import context

from obsigen_tenant.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()
