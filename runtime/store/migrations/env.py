"""Alembic runs this, inside the transaction that the store opened.

Migrations run without triggers, and leave none: see store/triggers.py.
"""

from alembic import context

from exine.runtime.store.triggers import drop_triggers, install_triggers

connection = context.config.attributes["connection"]
context.configure(connection=connection, on_version_apply=lambda **_: drop_triggers(connection))
drop_triggers(connection)
context.run_migrations()
# An earlier schema lacks tables that today's triggers watch.
if context.get_context().get_current_revision() == context.get_head_revision():
    install_triggers(connection)
