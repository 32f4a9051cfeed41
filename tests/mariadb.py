"""A real MariaDB server on loopback, in a temporary directory."""

import getpass
import secrets
import socket
import subprocess

import pymysql
from support import find_program, wait_until

PASSWORD = "pa55-w0rd"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MariaDbServer:
    def __init__(self, directory, certificate_file=None, password=PASSWORD):
        """`certificate_file` holds a PEM certificate and its key. Without it, TLS is off."""
        self._password = password
        self._tls_options = ["--skip-ssl"]
        if certificate_file:
            self._tls_options = [f"--ssl-cert={certificate_file}", f"--ssl-key={certificate_file}"]
        self.port, self._socket = find_free_port(), str(directory / "s")
        self._options = [
            "--no-defaults",
            f"--datadir={directory / 'data'}",
            f"--tmpdir={directory}",
        ]
        self._options += [f"--user={getpass.getuser()}", "--innodb-log-file-size=8M"]
        install = [find_program("mariadb-install-db"), *self._options, "--skip-test-db"]
        install += ["--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, capture_output=True)
        self.start()
        self.execute(f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{password}'")

    def start(self):
        command = [find_program("mariadbd"), *self._options, f"--socket={self._socket}"]
        command += ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        command += self._tls_options
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)

        def ping_server():
            try:
                return self.execute("SELECT 1")
            except pymysql.OperationalError:
                return None

        wait_until(ping_server)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def execute(self, statement):
        with (
            pymysql.connect(unix_socket=self._socket, user="root") as connection,
            connection.cursor() as cursor,
        ):
            cursor.execute(statement)
            return cursor.fetchall()

    def create_database(self):
        """Return the URL of a new database with unsuitable defaults: Latin-1, case-insensitive."""
        name = f"test_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name} CHARACTER SET latin1 COLLATE latin1_swedish_ci")
        self.execute(f"GRANT ALL ON {name}.* TO tester@'127.0.0.1'")
        return f"mysql://tester:{self._password}@127.0.0.1:{self.port}/{name}"
