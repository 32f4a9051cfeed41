"""Alembic revisions, which ship in the wheel."""
