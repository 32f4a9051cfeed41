"""Aliases, live forecasts and downloaded spans."""

import sqlalchemy as sa
from alembic import op

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "downloads",
        sa.Column("series", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
        sa.Column("first_time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "names",
        sa.Column("name", create_identifier_type(64), primary_key=True),
        sa.Column("serial", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("run", create_identifier_type(64), nullable=False),
        sa.Column("action", create_identifier_type(16), nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "live_forecasts",
        sa.Column("stream", create_identifier_type(64), primary_key=True),
        sa.Column("origin", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("step", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("run", create_identifier_type(64), nullable=False),
        sa.Column("made", sa.BigInteger, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("last", sa.Double, nullable=False),
        sa.Column("forecast", sa.Double, nullable=False),
        sa.Column("quantiles", create_document_type()),
        sa.Column("actual", sa.Double),
        sa.Column("state", create_identifier_type(16), nullable=False),
        sa.Column("late", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
        if_not_exists=True,
    )
    op.create_table(
        "live_streams",
        sa.Column("id", create_identifier_type(64), primary_key=True),
        sa.Column("name", create_identifier_type(64), nullable=False),
        sa.Column("updated", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("result", create_document_type(), nullable=False),
        if_not_exists=True,
    )
