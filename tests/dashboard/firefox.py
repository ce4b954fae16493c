"""Drives a stock Firefox by Marionette, its own protocol. Playwright cannot drive the ESR."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.dashboard.tab import PATIENCE_MS
from tests.support.postgres import free_port
from tests.support.processes import eventually

OFFLINE = {"network.dns.disabled": True, "network.proxy.type": 0}
"""So that it can reach no host by name, and does not call home."""
LEAN = {"dom.ipc.processPrelaunch.enabled": False, "fission.autostart": False}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # a greeting
        self.send("NewSession", timeouts={"implicit": PATIENCE_MS})

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error["message"]
        return result.get("value")

    def find(self, xpath):
        """Waits until the element is there."""
        [id] = self.send("FindElement", using="xpath", value=xpath).values()
        return id

    def click(self, words):
        self.send("ElementClick", id=self.find(f"//*[text()[normalize-space()='{words}']]"))

    def type(self, label, text):
        self.send("ElementSendKeys", id=self.find(f"//*[@id=//label[.='{label}']/@for]"), text=text)

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1).strip(b":"), b""))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def running_firefox(program, profile):
    port = free_port()
    preferences = {"marionette.port": port, **OFFLINE, **LEAN}
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))

    def connected():
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=2 * PATIENCE_MS / 1000)
        except ConnectionError:
            return None

    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with eventually(connected, seconds=60) as link, link.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.kill()
