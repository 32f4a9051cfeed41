"""Runs and candles."""

import sqlalchemy as sa
from alembic import op

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

revision = "0001"
down_revision = None


def upgrade() -> None:
    # MySQL commits each statement, so every one must be safe to repeat after an interruption.
    op.create_table(
        "runs",
        sa.Column("id", create_identifier_type(64), primary_key=True),
        sa.Column("created", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("first_actual", sa.Double, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("last_actual", sa.Double, nullable=False),
        sa.Column("summary", create_document_type(), nullable=False),
        sa.Column("result", create_document_type(), nullable=False),
        if_not_exists=True,
    )
    period = ["last_time", "first_time", "first_actual", "last_actual", "id"]
    if not sa.inspect(op.get_bind()).has_index("runs", "by_test_period"):
        op.create_index("by_test_period", "runs", period)
    op.create_table(
        "series",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("venue", create_identifier_type(64), nullable=False),
        sa.Column("symbol", create_identifier_type(64), nullable=False),
        sa.Column("interval", create_identifier_type(16), nullable=False),
        sa.UniqueConstraint("venue", "symbol", "interval", name="one_series"),
        if_not_exists=True,
    )
    op.create_table(
        "candles",
        sa.Column("series", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Double) for name in ("open", "high", "low", "close", "volume")),
        sqlite_with_rowid=False,
        if_not_exists=True,
    )
