"""Alembic runs this, inside the transaction that the server opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
