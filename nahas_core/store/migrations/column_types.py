"""Column types of the released revisions. Their DDL must never change: add a new type instead.

The revisions import nothing else from Nahas, so a change to the application cannot alter them.
"""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine


def create_identifier_type(length: int) -> TypeEngine[str]:
    """Return a case-sensitive VARCHAR(`length`). In MySQL's default collation `1m` equals `1M`."""
    binary_collated = mysql.VARCHAR(length, charset="utf8mb4", collation="utf8mb4_bin")
    return sa.String(length).with_variant(binary_collated, "mysql", "mariadb")


def create_document_type() -> TypeEngine[str]:
    """Return a text type for JSON. Unlike a JSON column, it preserves digits and key order."""
    return sa.Text().with_variant(mysql.LONGTEXT(charset="utf8mb4"), "mysql", "mariadb")
