"""A proxy in front of a real server, which spoils requests in the ways that a network can."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Saboteur(ThreadingHTTPServer):
    """Each request meets the next of `faults`, and after those `always`."""

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.api, self.url = api, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.always, self.bodies = [], relay, []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self._read_body()
        self.server.bodies.append(self.body)
        fault = self.server.faults.pop(0) if self.server.faults else self.server.always
        with suppress(ConnectionError):
            fault(self)

    do_POST = do_PATCH = do_DELETE = do_GET

    def forward(self):
        headers = {"Prefer": self.headers.get("Prefer", "")}
        return self.server.api.request(self.command, self.path, content=self.body, headers=headers)

    def answer(self, status, content, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body


def relay(exchange):
    response = exchange.forward()
    exchange.answer(response.status_code, response.content)


def lose_the_answer(exchange):
    exchange.forward()


def cut_the_answer(exchange):
    content = exchange.forward().content
    exchange.answer(200, content[:20], len(content))


def hang(exchange):
    exchange.server.closing.wait()


def drip_the_head(exchange):
    exchange.wfile.write(b"HTTP/1.1 200 OK\r\nPadding: ")
    _drip(exchange)


def drip_the_body(exchange):
    exchange.answer(200, b"", length=1 << 30)
    _drip(exchange)


def _drip(exchange):
    while not exchange.server.closing.wait(0.02):
        exchange.wfile.write(b" ")


def web_page(status):
    """What a gateway says, or another site."""
    return lambda exchange: exchange.answer(status, b"<html>Not armful</html>")


def come_from_the_future(exchange):
    def extended(value):
        if isinstance(value, list):
            return [extended(item) for item in value]
        if isinstance(value, dict) and value:  # an empty one is a map, such as `metrics`
            later = {"state": "paused"} if "state" in value else {}
            return {name: extended(item) for name, item in value.items()} | later | {"novelty": 7}
        return value

    response = exchange.forward()
    exchange.answer(response.status_code, json.dumps(extended(response.json())).encode())
