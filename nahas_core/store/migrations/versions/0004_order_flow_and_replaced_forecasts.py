"""Order flow columns, the write time of a series' last bar, and replaced live forecasts."""

import sqlalchemy as sa
from alembic import op

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

revision = "0004"
down_revision = "0003"


def _add_missing_column(table: str, column: sa.Column[float] | sa.Column[int]) -> None:
    existing_columns = sa.inspect(op.get_bind()).get_columns(table)
    if column.name not in [existing["name"] for existing in existing_columns]:
        op.add_column(table, column)


def upgrade() -> None:
    for name in ("quote_volume", "trades", "taker_buy_volume"):
        _add_missing_column("candles", sa.Column(name, sa.Double))
    _add_missing_column("series", sa.Column("write_time", sa.BigInteger))
    op.create_table(
        "replaced_forecasts",
        sa.Column("serial", sa.Integer, primary_key=True),
        sa.Column("stream", create_identifier_type(64), nullable=False),
        sa.Column("origin", sa.BigInteger, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("run", create_identifier_type(64), nullable=False),
        sa.Column("made", sa.BigInteger, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("last", sa.Double, nullable=False),
        sa.Column("forecast", sa.Double, nullable=False),
        sa.Column("quantiles", create_document_type()),
        sa.Column("actual", sa.Double),
        sa.Column("state", create_identifier_type(16), nullable=False),
        sa.Column("late", sa.Boolean, nullable=False),
        if_not_exists=True,
    )
