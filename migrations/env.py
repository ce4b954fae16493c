"""Runs the migrations inside the transaction that start-up has opened."""

from alembic import context

from armful.storage.tables import metadata

context.configure(context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
