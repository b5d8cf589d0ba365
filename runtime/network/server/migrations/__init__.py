"""Alembic's scripts for the server's database."""
