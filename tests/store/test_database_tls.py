"""Connection options on a real MariaDB with TLS and a private CA, and read-only access."""

import traceback
from urllib.parse import quote

import pytest
import sqlalchemy as sa
import trustme
from mariadb import MariaDbServer

from nahas_core.contracts.errors import NahasError
from nahas_core.store import schema
from nahas_core.store.connection import parse_url
from nahas_core.store.database import Database, DatabaseError

PASSWORD = "пароль-密码-é"
SELECT_RUNS = sa.select(schema.runs)


@pytest.fixture(scope="module")
def certificate_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    trustme.CA().cert_pem.write_to_path(directory / "wrong.pem")
    (directory / "invalid.pem").write_text("not a certificate")
    return directory


@pytest.fixture(scope="module")
def tls_url(certificate_directory):
    server = MariaDbServer(certificate_directory, certificate_directory / "server.pem", PASSWORD)
    yield server.create_database()
    server.kill()


@pytest.fixture
def query_cipher(certificate_directory, monkeypatch):
    """Connects to a URL and returns the cipher that the server reports, empty for plain text."""
    monkeypatch.chdir(certificate_directory)

    def query_cipher(url):
        database = Database(certificate_directory, parse_url(url))
        return database.read(sa.text("SHOW SESSION STATUS LIKE 'Ssl_cipher'"))[0][1]

    return query_cipher


def replace_host(url):
    """Return a URL of the same server, with a host name that its certificate lacks."""
    return url.replace("@127.0.0.1", "@localhost") + "?bind_address=127.0.0.1"


CA_OPTIONS = [
    "ssl_ca={}",
    "ssl_ca={}&ssl_verify_cert=true",
    "ssl_ca={}&ssl_verify_cert=false",
    "ssl_ca={}&ssl_verify_identity=true",
    "ssl_ca={}&ssl_verify_identity=false",
    "ssl-ca={}&ssl-mode=PREFERRED",
    "ssl-ca={}&ssl-mode=REQUIRED",
    "ssl-ca={}&ssl_mode=verify_ca",
    "ssl-ca={}&sslmode=Verify_Identity",
]


@pytest.mark.parametrize("options", [*CA_OPTIONS, "", "ssl-mode=REQUIRED", "ssl_disabled=false"])
def test_session_is_encrypted(options, tls_url, query_cipher):
    assert query_cipher(f"{tls_url}?{options.format('ca.pem')}") != ""


def test_disabled_mode_uses_plain_text(tls_url, query_cipher):
    assert query_cipher(f"{tls_url}?ssl-mode=DISABLED") == ""


def test_percent_encoded_password_connects(tls_url, query_cipher):
    assert query_cipher(tls_url.replace(PASSWORD, quote(PASSWORD))) != ""


def test_wrong_password_is_absent_from_traceback(tls_url, query_cipher):
    with pytest.raises(DatabaseError, match="Access denied") as error:
        query_cipher(tls_url.replace(PASSWORD, PASSWORD * 2))
    assert PASSWORD not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("options", [*CA_OPTIONS, "ssl-mode=VERIFY_CA", "ssl_verify_cert=true"])
def test_untrusted_certificate_is_refused(options, tls_url, query_cipher):
    with pytest.raises(DatabaseError, match=r"CERTIFICATE_VERIFY_FAILED.*ssl_ca"):
        query_cipher(f"{tls_url}?{options.format('wrong.pem')}")


@pytest.mark.parametrize("options", ["", "ssl-mode=VERIFY_IDENTITY", "ssl_verify_identity=1"])
def test_wrong_host_name_is_refused(options, tls_url, query_cipher):
    with pytest.raises(DatabaseError, match="Hostname mismatch"):
        query_cipher(f"{replace_host(tls_url)}&ssl_ca=ca.pem&{options}")


@pytest.mark.parametrize("options", ["ssl-mode=VERIFY_CA", "ssl_verify_identity=false"])
def test_host_name_check_can_be_disabled(options, tls_url, query_cipher):
    assert query_cipher(f"{replace_host(tls_url)}&ssl_ca=ca.pem&{options}") != ""


@pytest.mark.parametrize("options", ["ssl-mode=REQUIRED", "sslmode=verify_ca", "ssl_ca=ca.pem"])
def test_server_without_tls_is_refused(options, mariadb, query_cipher):
    with pytest.raises(DatabaseError, match="SSL is required"):
        query_cipher(f"{mariadb.create_database()}?{options}")


def test_preferred_mode_accepts_server_without_tls(mariadb, query_cipher):
    assert query_cipher(f"{mariadb.create_database()}?ssl-mode=PREFERRED") == ""


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("ssl-mode=strict", "must be one of DISABLED, .*got 'strict'"),
        ("ssl_mod=REQUIRED", "unknown option. Did you mean ssl_mode"),
        ("ssl_ca=missing.pem", "path that exists; got 'missing.pem'"),
        ("ssl_ca=invalid.pem", "PEM file"),
        ("ssl_ca=", "empty ssl_ca"),
        ("ssl_cert=invalid.pem", "matching certificate and private key"),
        ("ssl_ca=ca.pem&ssl-mode=DISABLED", "disables TLS"),
        ("ssl-mode=REQUIRED&sslmode=DISABLED", "more than once"),
        ("ssl_verify_cert=maybe", "true or false"),
        ("connect_timeout=0", "must be an integer"),
    ],
)
def test_invalid_option_is_reported(options, expected, tls_url, query_cipher):
    with pytest.raises(NahasError, match=expected):
        query_cipher(f"{tls_url}?{options}")


@pytest.mark.usefixtures("any_database")
class TestReadOnly:
    def execute_statement(self, home, statement):
        Database(home).write(lambda connection: connection.execute(sa.text(statement)))

    def test_missing_store_has_no_rows(self, tmp_path):
        assert Database(tmp_path, read_only=True).read(SELECT_RUNS) == []

    def test_view_does_not_create_store(self, tmp_path):
        with pytest.raises(DatabaseError, match="no Nahas store"):
            Database(tmp_path, read_only=True).view(lambda connection: None)
        assert not Database(tmp_path, read_only=True).exists

    def test_existing_store_is_readable(self, tmp_path):
        self.execute_statement(tmp_path, "CREATE TABLE example AS SELECT 7 AS value")
        assert Database(tmp_path, read_only=True).read(sa.text("SELECT * FROM example")) == [(7,)]

    def test_write_raises(self, tmp_path):
        with pytest.raises(DatabaseError, match="read_only=False"):
            Database(tmp_path, read_only=True).write(lambda connection: None)

    def test_view_cannot_modify_rows(self, tmp_path):
        self.execute_statement(tmp_path, "SELECT 1")
        statement = sa.text("DELETE FROM alembic_version")
        with pytest.raises(DatabaseError, match=r"readonly|READ ONLY"):
            Database(tmp_path, read_only=True).view(
                lambda connection: connection.execute(statement)
            )

    @pytest.mark.parametrize(
        ("revision", "expected"), [("0001", "nahas runs"), ("9999", "Upgrade Nahas")]
    )
    def test_other_schema_revision_is_reported(self, revision, expected, tmp_path):
        self.execute_statement(tmp_path, f"UPDATE alembic_version SET version_num = '{revision}'")
        with pytest.raises(DatabaseError, match=expected):
            Database(tmp_path, read_only=True).read(SELECT_RUNS)
