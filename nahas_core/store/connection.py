"""Parses a database URL and builds PyMySQL's connect arguments, including the TLS context."""

import ssl
from enum import IntEnum
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from nahas_core.contracts.errors import NahasError, suggest_name

URL_VARIABLE = "NAHAS_DATABASE_URL"

_EXAMPLE_URL = "mysql://user:password@host/database, with any @ in the password written as %40"
_DEFAULT_TIMEOUTS = {"connect_timeout": 10, "read_timeout": 120, "write_timeout": 120}
_MAX_TIMEOUT = 86_400
_CHARSETS = ("utf8mb4", "utf8", "utf8mb3")
_STRING_OPTIONS = (
    "bind_address", "charset", "collation", "init_command", "program_name", "read_default_file",
    "read_default_group", "sql_mode", "unix_socket", "user",
)  # fmt: skip
_TLS_OPTIONS = (
    "ssl_mode", "ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher",
    "ssl_verify_cert", "ssl_verify_identity", "ssl_disabled",
)  # fmt: skip
_OPTIONS = (*_TLS_OPTIONS, *_DEFAULT_TIMEOUTS, *_STRING_OPTIONS, "password")
_OPTION_ALIASES = {"sslmode": "ssl_mode", "ssl_check_hostname": "ssl_verify_identity"}
_TRUE_VALUES = ("true", "yes", "on", "1")
_FALSE_VALUES = ("false", "no", "off", "0")


class TlsMode(IntEnum):
    """The values of MySQL's `ssl-mode`, in order of strictness."""

    DISABLED = 0
    PREFERRED = 1
    REQUIRED = 2
    VERIFY_CA = 3
    VERIFY_IDENTITY = 4


def parse_url(text: str) -> sa.URL:
    """Parse `text`, the URL of an SQLite file or of a MySQL or MariaDB database."""
    # No message quotes `text`: in a malformed URL the password can be anywhere.
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        raise NahasError(f"{URL_VARIABLE} is not a URL like {_EXAMPLE_URL}.") from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return url
    if backend not in ("mysql", "mariadb") or not url.database or text.count("@") > 1:
        raise NahasError(f"{URL_VARIABLE} must be sqlite:///file or {_EXAMPLE_URL}.")
    # SQLAlchemy drops empty values, so `ssl_ca=$UNSET` would turn verification off.
    query = text.rpartition("@")[2].partition("?")[2]
    return url.update_query_pairs(parse_qsl(query, keep_blank_values=True))


def list_secrets(url: sa.URL) -> list[str]:
    """Return the passwords in `url`, longest first, for redaction from messages."""
    options = _normalize_options(url) if url.get_backend_name() != "sqlite" else {}
    secrets = (url.password, options.get("password"), options.get("ssl_key_password"))
    return sorted((secret for secret in secrets if secret), key=len, reverse=True)


def build_connect_arguments(url: sa.URL) -> dict[str, Any]:
    """Validate the password and options of `url`, and convert them to PyMySQL's arguments."""
    options = _normalize_options(url)
    arguments: dict[str, Any] = {"charset": _CHARSETS[0]}
    arguments |= {name: options[name] for name in _STRING_OPTIONS if name in options}
    if arguments["charset"].lower() not in _CHARSETS:
        raise _build_option_error("charset", "must be utf8mb4", arguments["charset"])
    arguments |= {name: _parse_timeout(options, name) for name in _DEFAULT_TIMEOUTS}
    # PyMySQL would encode a str as Latin-1.
    password = options.get("password") or url.password or ""
    arguments["password"] = password.encode("utf-8", "surrogateescape")
    mode = _resolve_tls_mode(options)
    if mode == TlsMode.DISABLED:
        arguments["ssl_disabled"] = True
    elif mode >= TlsMode.REQUIRED:
        # With a context, PyMySQL refuses a server without TLS before it sends credentials.
        arguments["ssl"] = _build_tls_context(mode, options)
    return arguments


def _normalize_options(url: sa.URL) -> dict[str, str]:
    options: dict[str, str] = {}
    for key, values in url.normalized_query.items():
        name = key.lower().replace("-", "_")
        name = _OPTION_ALIASES.get(name, name)
        if name not in _OPTIONS:
            # `key` is not quoted: it can be the remainder of a password with an unescaped "&".
            raise NahasError(
                f"{URL_VARIABLE} has an unknown option. {suggest_name(name, _OPTIONS)}"
            )
        if name in options or len(values) > 1:
            raise NahasError(f"{URL_VARIABLE} sets {name} more than once. Keep one value.")
        if not values[0]:
            raise NahasError(f"{URL_VARIABLE} has an empty {name}. Set a value or remove it.")
        options[name] = values[0]
    return options


def _build_option_error(name: str, requirement: str, value: str) -> NahasError:
    return NahasError(f"{name} in {URL_VARIABLE} {requirement}; got {value!r}.")


def _parse_timeout(options: dict[str, str], name: str) -> int:
    value = options.get(name, str(_DEFAULT_TIMEOUTS[name]))
    if not value.isdecimal() or not 1 <= int(value) <= _MAX_TIMEOUT:
        raise _build_option_error(name, f"must be an integer in [1, {_MAX_TIMEOUT}] seconds", value)
    return int(value)


def _parse_boolean(options: dict[str, str], name: str, default: bool = False) -> bool:
    if name not in options:
        return default
    if options[name].lower() not in (*_TRUE_VALUES, *_FALSE_VALUES):
        raise _build_option_error(name, "must be true or false", options[name])
    return options[name].lower() in _TRUE_VALUES


def _parse_tls_mode(value: str) -> TlsMode:
    try:
        return TlsMode[value.upper().replace("-", "_")]
    except KeyError:
        requirement = f"must be one of {', '.join(TlsMode.__members__)}"
        raise _build_option_error("ssl_mode", requirement, value) from None


def _has_custom_ca(options: dict[str, str]) -> bool:
    return "ssl_ca" in options or "ssl_capath" in options


def _resolve_tls_mode(options: dict[str, str]) -> TlsMode:
    """Return the strictest mode that any option implies."""
    modes = []
    if "ssl_mode" in options:
        modes.append(_parse_tls_mode(options["ssl_mode"]))
    if _parse_boolean(options, "ssl_disabled"):
        modes.append(TlsMode.DISABLED)
    if options.keys() & {"ssl_cert", "ssl_key", "ssl_cipher"}:
        modes.append(TlsMode.REQUIRED)
    has_custom_ca = _has_custom_ca(options)
    if _parse_boolean(options, "ssl_verify_cert") or has_custom_ca:
        modes.append(TlsMode.VERIFY_CA)
    verify_by_default = has_custom_ca and "ssl_mode" not in options
    if _parse_boolean(options, "ssl_verify_identity", verify_by_default):
        modes.append(TlsMode.VERIFY_IDENTITY)
    mode = max(modes, default=TlsMode.PREFERRED)
    if TlsMode.DISABLED in modes and mode != TlsMode.DISABLED:
        raise NahasError(
            f"{URL_VARIABLE} disables TLS, and has ssl_* options that enable it. Remove either."
        )
    return mode


def _build_tls_context(mode: TlsMode, options: dict[str, str]) -> ssl.SSLContext:
    # `create_default_context` sets VERIFY_X509_STRICT, which MySQL's generated certificates fail.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if mode == TlsMode.REQUIRED:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif _has_custom_ca(options):
        context.check_hostname = mode == TlsMode.VERIFY_IDENTITY
        _load_custom_ca(context, options)
    else:
        # The host name check stays on, because a public CA issues certificates to anyone.
        context.load_default_certs()
    if "ssl_cert" in options or "ssl_key" in options:
        _load_client_certificate(context, options)
    if cipher := options.get("ssl_cipher"):
        try:
            context.set_ciphers(cipher)
        except ssl.SSLError:
            raise _build_option_error("ssl_cipher", "must list OpenSSL ciphers", cipher) from None
    return context


def _resolve_path(options: dict[str, str], name: str) -> Path | None:
    if name not in options:
        return None
    path = Path(options[name]).expanduser()
    if not path.exists():
        raise _build_option_error(name, "must be a path that exists", options[name])
    return path


def _load_custom_ca(context: ssl.SSLContext, options: dict[str, str]) -> None:
    ca_file, ca_directory = _resolve_path(options, "ssl_ca"), _resolve_path(options, "ssl_capath")
    try:
        context.load_verify_locations(ca_file, ca_directory)
    except OSError:
        requirement = "must be a readable PEM file with the server's CA certificate"
        raise _build_option_error("ssl_ca", requirement, str(ca_file)) from None


def _load_client_certificate(context: ssl.SSLContext, options: dict[str, str]) -> None:
    certificate_file = _resolve_path(options, "ssl_cert")
    key_file = _resolve_path(options, "ssl_key")
    if certificate_file is None:
        raise NahasError(f"{URL_VARIABLE} has ssl_key without ssl_cert. Add ssl_cert.")
    try:
        # With a password of None, OpenSSL would prompt on the terminal.
        context.load_cert_chain(certificate_file, key_file, options.get("ssl_key_password", ""))
    except OSError:
        raise NahasError(
            f"ssl_cert and ssl_key in {URL_VARIABLE} must be a matching certificate and private "
            "key in PEM format. An encrypted key also needs ssl_key_password."
        ) from None
