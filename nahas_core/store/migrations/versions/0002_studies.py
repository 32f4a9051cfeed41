"""Studies."""

import sqlalchemy as sa
from alembic import op

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "studies",
        sa.Column("id", create_identifier_type(64), primary_key=True),
        sa.Column("updated", sa.BigInteger, nullable=False),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("result", create_document_type(), nullable=False),
        if_not_exists=True,
    )
