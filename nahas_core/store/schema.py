"""The tables. A change here needs a revision in migrations/versions."""

import sqlalchemy as sa

from nahas_core.store.migrations.column_types import create_document_type, create_identifier_type

#: The head revision, duplicated here so that opening a current store does not import Alembic.
REVISION = "0005"
MAX_FIELD_LENGTH = 200

metadata = sa.MetaData()

# Times are milliseconds since 1970: MySQL's DATETIME rounds, and drops the zone.
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", create_identifier_type(64), primary_key=True),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("first_actual", sa.Double, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("last_actual", sa.Double, nullable=False),
    sa.Column("summary", create_document_type(), nullable=False),
    sa.Column("result", create_document_type(), nullable=False),
    # The first and last test bar, used to look up runs with the same test period.
    sa.Index("by_test_period", "last_time", "first_time", "first_actual", "last_actual", "id"),
)

# The values that runs are filtered and sorted by. A number has empty text.
run_fields = sa.Table(
    "run_fields",
    metadata,
    sa.Column("name", create_identifier_type(MAX_FIELD_LENGTH), primary_key=True),
    sa.Column("run", create_identifier_type(64), primary_key=True),
    sa.Column("text", create_identifier_type(MAX_FIELD_LENGTH), primary_key=True),
    sa.Column("number", sa.Double),
    sa.Index("by_value", "name", "number", "text", "run"),
    sqlite_with_rowid=False,
)

# The test spans of deleted runs, which still count in `earlier_runs`.
deleted_runs = sa.Table(
    "deleted_runs",
    metadata,
    sa.Column("id", create_identifier_type(64), primary_key=True),
    sa.Column("first_time", sa.BigInteger, nullable=False),
    sa.Column("first_actual", sa.Double, nullable=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
    sa.Column("last_actual", sa.Double, nullable=False),
)

studies = sa.Table(
    "studies",
    metadata,
    sa.Column("id", create_identifier_type(64), primary_key=True),
    sa.Column("updated", sa.BigInteger, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("result", create_document_type(), nullable=False),
)

series = sa.Table(
    "series",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("venue", create_identifier_type(64), nullable=False),
    sa.Column("symbol", create_identifier_type(64), nullable=False),
    sa.Column("interval", create_identifier_type(16), nullable=False),
    # When the last bar was written in the imported file; null if it was known to be closed.
    sa.Column("write_time", sa.BigInteger),
    sa.UniqueConstraint("venue", "symbol", "interval", name="one_series"),
)

candles = sa.Table(
    "candles",
    metadata,
    sa.Column("series", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
    sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
    *(sa.Column(name, sa.Double) for name in ("open", "high", "low", "close", "volume")),
    *(sa.Column(name, sa.Double) for name in ("quote_volume", "trades", "taker_buy_volume")),
    sqlite_with_rowid=False,
)

# The spans of a series that are already downloaded, outages included.
downloads = sa.Table(
    "downloads",
    metadata,
    sa.Column("series", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
    sa.Column("first_time", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("last_time", sa.BigInteger, nullable=False),
)

# The alias event log. The row with the highest serial is current.
names = sa.Table(
    "names",
    metadata,
    sa.Column("name", create_identifier_type(64), primary_key=True),
    sa.Column("serial", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("run", create_identifier_type(64), nullable=False),
    sa.Column("action", create_identifier_type(16), nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
)

live_forecasts = sa.Table(
    "live_forecasts",
    metadata,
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
    sa.Column("details", create_document_type()),
    sqlite_with_rowid=False,
)

# The live forecasts that a later one for the same origin superseded.
replaced_forecasts = sa.Table(
    "replaced_forecasts",
    metadata,
    sa.Column("serial", sa.Integer, primary_key=True),
    *(sa.Column(column.name, column.type, nullable=column.nullable) for column in live_forecasts.c),
)

# The progress and running metrics of one alias or run on one series.
live_streams = sa.Table(
    "live_streams",
    metadata,
    sa.Column("id", create_identifier_type(64), primary_key=True),
    sa.Column("name", create_identifier_type(64), nullable=False),
    sa.Column("updated", sa.BigInteger, nullable=False),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("result", create_document_type(), nullable=False),
)

# The undelivered messages of a live stream for one destination, and the state last announced.
notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("stream", create_identifier_type(64), primary_key=True),
    sa.Column("destination", create_identifier_type(64), primary_key=True),
    sa.Column("state", create_document_type(), nullable=False),
)
