"""A caller on a bare socket, which can be as slow or as rude as real ones are."""

import http.client
import json
import socket


class Caller(socket.socket):
    def __init__(self, server):
        super().__init__()
        self.settimeout(60)
        self.connect(("127.0.0.1", server.port))

    def begin(self, path, length, start=b"", **headers):
        """Send the head of a POST, and the `start` of its body. With no `length`, it is chunked."""
        headers |= {"Content-Length": length} if length else {"Transfer-Encoding": "chunked"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode() + start)
        return self

    def post(self, path, document, **headers):
        body = json.dumps(document).encode()
        return self.begin(path, len(body), body, **headers)

    def answer(self):
        """The status, the headers and the JSON."""
        with http.client.HTTPResponse(self) as response:
            response.begin()
            return response.status, response.headers, json.loads(response.read())

    def is_hung_up_on(self):
        """Waits for the server to close the connection, skipping whatever it says first."""
        try:
            while self.recv(1 << 16):
                pass
        except TimeoutError:
            return False
        except ConnectionError:
            pass
        return True
