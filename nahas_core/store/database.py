"""Transactions and schema migration on SQLite, MySQL or MariaDB."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, IntegrityError

from nahas_core.contracts.errors import NahasError
from nahas_core.store.connection import (
    URL_VARIABLE,
    build_connect_arguments,
    list_secrets,
    parse_url,
)
from nahas_core.store.schema import REVISION

if TYPE_CHECKING:
    from alembic.config import Config

Result = TypeVar("Result")

_MAX_ATTEMPTS = 5
_LOCK_ERROR_CODES = (1205, 1213)  # MySQL's lock wait timeout and deadlock


class DatabaseError(NahasError):
    """The database could not be reached, read or written."""


class Database:
    """The store's database. Each transaction opens its own connection.

    Args:
        home: The directory of the default SQLite file.
        url: The database to use. Defaults to NAHAS_DATABASE_URL, then to `home / "nahas.db"`.
        read_only: Never create, migrate or modify the database.
    """

    def __init__(self, home: Path, url: sa.URL | None = None, *, read_only: bool = False) -> None:
        url = url or _get_default_url(home)
        self.read_only = read_only
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        location = sa.URL.create("mysql", url.username, None, url.host, url.port, url.database)
        #: The file path, or the URL without its password and options.
        self.name = str(self.file or location)
        self._secrets = list_secrets(url)
        # NullPool: no connection stays open during training, so none reaches the idle timeout.
        if self.file:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
            sa.event.listen(self._engine, "connect", _configure_sqlite)
        else:
            self._engine = sa.create_engine(
                location.set(drivername="mysql+pymysql"),
                poolclass=sa.NullPool,
                connect_args=build_connect_arguments(url),
            )
        if read_only:
            sa.event.listen(self._engine, "connect", self._disable_writes)
        self._is_schema_current = False

    @classmethod
    def open_temporary(cls, directory: Path) -> "Database":
        """Open an SQLite file in `directory`, regardless of NAHAS_DATABASE_URL."""
        return cls(directory, _build_sqlite_url(directory))

    @property
    def exists(self) -> bool:
        """False for a missing SQLite file and, if `read_only`, for a database with no schema."""
        if self.file and not self.file.exists():
            return False
        if self.read_only and not self._is_schema_current:
            return self._run_transaction(_get_revision, "BEGIN", check_schema=False) is not None
        return True

    def read(self, query: sa.Executable) -> list[Any]:
        """Return the rows of `query`, or no rows if the database does not exist."""
        return self.view(lambda connection: list(connection.execute(query))) if self.exists else []

    def view(self, operation: Callable[[sa.Connection], Result]) -> Result:
        """Run `operation`, which only reads, on one snapshot."""
        if self.read_only and not self.exists:
            raise DatabaseError(
                f"There is no Nahas store at {self.name}. Check NAHAS_HOME and {URL_VARIABLE}."
            )
        return self._run_transaction(operation, "BEGIN")

    def write(self, operation: Callable[[sa.Connection], Result]) -> Result:
        """Run `operation` in one transaction, and retry it after a conflict with another writer."""
        if self.read_only:
            raise DatabaseError(
                f"The database {self.name} is open read-only. Open it with read_only=False."
            )
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        # A deferred transaction that reads and then writes ignores SQLite's busy timeout.
        return self._run_transaction(operation, "BEGIN IMMEDIATE")

    def _run_transaction(
        self,
        operation: Callable[[sa.Connection], Result],
        begin_statement: str,
        check_schema: bool = True,
    ) -> Result:
        attempt = 1
        while True:
            try:
                with self._engine.connect() as connection:
                    if check_schema and not self._is_schema_current:
                        self._ensure_schema(connection)
                    self._begin_transaction(connection, begin_statement)
                    result = operation(connection)
                    connection.commit()
                    return result
            except DBAPIError as error:
                details = error.orig.args if error.orig and error.orig.args else ("unknown",)
                is_conflict = isinstance(error, IntegrityError) or details[0] in _LOCK_ERROR_CODES
                if not is_conflict or attempt == _MAX_ATTEMPTS:
                    raise self._build_error(str(details[-1])) from None
            time.sleep(random.uniform(0, 0.2 * attempt))
            attempt += 1

    def _begin_transaction(self, connection: sa.Connection, statement: str) -> None:
        if self.file:
            connection.exec_driver_sql(statement)

    def _disable_writes(self, connection: Any, record: object) -> None:
        statement = "PRAGMA query_only = ON" if self.file else "SET SESSION TRANSACTION READ ONLY"
        connection.cursor().execute(statement)

    def _build_error(self, cause: str) -> DatabaseError:
        if self.file:
            hint = "Check that the file is a Nahas store, on a writable disk with free space."
        elif "SSL" in cause:
            hint = f"Check the server's TLS setup, and the host and ssl_ca in {URL_VARIABLE}."
        else:
            hint = f"Check {URL_VARIABLE}, and that the server is up and has that database."
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return DatabaseError(f"The database {self.name} cannot be used: {cause}. {hint}")

    def _ensure_schema(self, connection: sa.Connection) -> None:
        revision = _get_revision(connection)
        if revision != REVISION:
            config = _build_alembic_config(connection)
            if self.read_only:
                self._check_revision_is_known(revision, config)
                raise DatabaseError(
                    f"The database {self.name} has schema {revision}, and read-only access needs "
                    f"{REVISION}. Upgrade it by running `nahas runs` on it with write access."
                )
            self._migrate_schema(connection, config)
        connection.commit()
        self._is_schema_current = True

    def _migrate_schema(self, connection: sa.Connection, config: "Config") -> None:
        from alembic import command

        from nahas_core.store.run_fields import index_missing_runs

        connection.commit()
        # One process migrates while the others wait. MySQL releases the lock on disconnect.
        self._begin_transaction(connection, "BEGIN IMMEDIATE")
        if not self.file:
            connection.execute(sa.text("SELECT GET_LOCK('nahas_migration', 100)"))
        self._check_revision_is_known(_get_revision(connection), config)
        command.upgrade(config, "head")
        index_missing_runs(connection)
        if not self.file:
            connection.commit()
            connection.execute(sa.text("SELECT RELEASE_LOCK('nahas_migration')"))

    def _check_revision_is_known(self, revision: str | None, config: "Config") -> None:
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory.from_config(config).walk_revisions()
        if revision not in (None, *(script.revision for script in scripts)):
            raise DatabaseError(
                f"The database {self.name} has schema {revision}, and this Nahas knows up to "
                f"{REVISION}. Upgrade Nahas, or use a separate database."
            )


def _build_alembic_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "nahas_core.store:migrations")
    return config


def _get_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return revision


def _build_sqlite_url(directory: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(directory / "nahas.db"))


def _get_default_url(home: Path) -> sa.URL:
    text = os.environ.get(URL_VARIABLE)
    return parse_url(text) if text else _build_sqlite_url(home)


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.isolation_level = None  # `Database` issues BEGIN explicitly
    connection.execute("PRAGMA busy_timeout = 120000")
    connection.execute("PRAGMA foreign_keys = ON")
