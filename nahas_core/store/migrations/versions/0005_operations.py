"""Risk fields of live forecasts, notification queues, the index of runs, and deleted runs."""

import sqlalchemy as sa
from alembic import op

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for table in ("live_forecasts", "replaced_forecasts"):
        columns = sa.inspect(op.get_bind()).get_columns(table)
        if "details" not in [column["name"] for column in columns]:
            op.add_column(table, sa.Column("details", create_document_type()))
    op.create_table(
        "notifications",
        sa.Column("stream", create_identifier_type(64), primary_key=True),
        sa.Column("destination", create_identifier_type(64), primary_key=True),
        sa.Column("state", create_document_type(), nullable=False),
        if_not_exists=True,
    )
    op.create_table(
        "run_fields",
        sa.Column("name", create_identifier_type(200), primary_key=True),
        sa.Column("run", create_identifier_type(64), primary_key=True),
        sa.Column("text", create_identifier_type(200), primary_key=True),
        sa.Column("number", sa.Double),
        sqlite_with_rowid=False,
        if_not_exists=True,
    )
    if "by_value" not in [x["name"] for x in sa.inspect(op.get_bind()).get_indexes("run_fields")]:
        op.create_index("by_value", "run_fields", ["name", "number", "text", "run"])
    op.create_table(
        "deleted_runs",
        sa.Column("id", create_identifier_type(64), primary_key=True),
        sa.Column("first_time", sa.BigInteger, nullable=False),
        sa.Column("first_actual", sa.Double, nullable=False),
        sa.Column("last_time", sa.BigInteger, nullable=False),
        sa.Column("last_actual", sa.Double, nullable=False),
        if_not_exists=True,
    )
