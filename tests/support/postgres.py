"""A throwaway Postgres, from the machine's own binaries."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
from sqlalchemy import make_url


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def find_binaries():
    """The folder that holds `initdb`, or None."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *Path("/usr").glob("pgsql-*/bin/initdb"),
        *Path("/opt/homebrew/opt").glob("postgresql*/bin/initdb"),
    ]
    return max(found).parent if found else None


def unprivileged():
    """Options for `subprocess`, since Postgres and PgBouncer refuse to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def scratch_folder(prefix):
    """A new folder that the unprivileged user owns."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


class Postgres:
    def __init__(self, durable=False):
        """Without `durable` it skips fsync, which only matters if the machine itself dies."""
        self.binaries, self.port = find_binaries(), free_port()
        self.folder = scratch_folder("armful-postgres-")
        self.url = f"postgresql://armful@127.0.0.1:{self.port}/postgres"
        self._options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=200"
        if not durable:
            self._options += " -c fsync=off"

    def __enter__(self):
        self._run("initdb", "-U", "armful", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop(check=False)
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "-w", "-l", self.folder / "log", "-o", self._options, "start")

    def stop(self, check=True):
        """At once, as in a crash."""
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=check)

    def _run(self, program, *arguments, check=True):
        command = [self.binaries / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, cwd=self.folder, check=check, capture_output=True, **unprivileged())


@contextmanager
def new_database(server_url):
    """The URL of an empty database on that server, which is dropped afterwards."""
    url = make_url(server_url).set(drivername="postgresql")
    admin, name = url.render_as_string(hide_password=False), f"armful_test_{uuid.uuid4().hex}"
    with psycopg.connect(admin, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        with psycopg.connect(admin, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
