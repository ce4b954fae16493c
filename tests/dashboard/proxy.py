"""A reverse proxy that serves armful under a path, as nginx or an ingress would."""

from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def under_prefix(prefix, port):
    """The address at which the server on `port` is found. All other paths give 404."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{prefix}/"):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix(prefix)
            with closing(HTTPConnection("127.0.0.1", port)) as upstream:
                upstream.request(self.command, path, body, dict(self.headers))
                answer = upstream.getresponse()
                content = answer.read()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            with suppress(ConnectionError):  # the browser may have left the page
                self.end_headers()
                self.wfile.write(content)
            return None

        do_GET = do_POST = do_PATCH = forward

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 64

    with Proxy(("127.0.0.1", 0), Forwarder) as proxy:
        Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}{prefix}/"
        proxy.shutdown()
