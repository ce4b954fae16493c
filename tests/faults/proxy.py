"""A TCP proxy in front of Postgres, which fails in the ways that networks do."""

import select
import socket
import threading
from collections import deque
from contextlib import suppress
from enum import Enum

COMMIT, ROLLBACK = b"COMMIT\0", b"ROLLBACK\0"
WRITES = (b"INSERT INTO ", b"UPDATE states ")


class Cut(Enum):
    BEFORE_COMMIT = "Postgres never gets the COMMIT, and rolls back"
    AFTER_COMMIT = "Postgres commits, and its confirmation is lost"
    ORPHAN = "Postgres gets neither the COMMIT nor a hang-up, as when a machine dies"


class Proxy:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cuts = deque()
        """Each transaction that has written takes one as it commits."""
        self.flowing = threading.Event()
        """While this is clear, connections stay open and nothing gets through."""
        self.flowing.set()
        self.orphans = set()
        """The connections that Postgres has yet to give up on."""
        self._sockets = set()
        self._closed = False

    def __enter__(self):
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *exception):
        self._closed = True
        self._acceptor.join()
        self._listener.close()
        self.flowing.set()
        self.cut_all()

    def cut_all(self):
        for connection in self._sockets.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while not self._closed:
            if select.select([self._listener], [], [], 0.1)[0]:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self._sockets.add(server)
            try:
                self._relay(client, server)
            finally:
                self._sockets.discard(server)
                self.orphans.discard(server)

    def _relay(self, client, server):
        has_written = False
        while True:
            source = select.select([client, server], [], [])[0][0]
            self.flowing.wait()
            data = source.recv(1 << 16)
            if not data:
                return
            if source is server:
                client.sendall(data)
                continue
            has_written |= any(statement in data for statement in WRITES)
            has_written &= ROLLBACK not in data
            if COMMIT in data and has_written:
                has_written = False
                with suppress(IndexError):
                    self._cut(self.cuts.popleft(), client, server, data)
                    return
            server.sendall(data)

    def _cut(self, cut, client, server, commit):
        if cut is Cut.AFTER_COMMIT:
            server.sendall(commit)
            server.recv(1 << 16)
        elif cut is Cut.ORPHAN:
            self.orphans.add(server)
            client.shutdown(socket.SHUT_RDWR)
            while server.recv(1 << 16):
                pass
