"""A throwaway PgBouncer in transaction mode."""

import os
import shutil
import socket
import subprocess

from tests.support.postgres import free_port, scratch_folder, unprivileged
from tests.support.processes import eventually

# The pool is smaller than the servers' own, so that their transactions share its connections.
CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={target} user=armful
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_login_retry = 1
"""


def find_pgbouncer():
    return shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


class PgBouncer:
    def __init__(self, target_port):
        self.port, self._folder = free_port(), scratch_folder("armful-pgbouncer-")
        self._file = self._folder / "pgbouncer.ini"
        self._file.write_text(CONFIGURATION.format(target=target_port, port=self.port))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self._folder)

    def start(self):
        command = [find_pgbouncer(), "--quiet", self._file]
        self._process = subprocess.Popen(command, cwd=self._folder, **unprivileged())
        eventually(self._is_listening, seconds=60)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_listening(self):
        assert self._process.poll() is None, "PgBouncer exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
