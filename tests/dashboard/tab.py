"""A browser's tab, which tests borrow in turn."""

from contextlib import contextmanager
from urllib.parse import urlsplit

PATIENCE_MS = 60_000
DESKTOP = {"width": 1280, "height": 720}


class Tab:
    def __init__(self, browser, url, timezone=None):
        self._host, self._errors, self._hosts = urlsplit(url).netloc, [], set()
        self._context = browser.new_context(
            base_url=url, viewport=DESKTOP, locale="en-GB", timezone_id=timezone
        )
        self._context.set_default_timeout(PATIENCE_MS)
        self._context.clock.install()  # it keeps time as usual, and a test can wind it on
        self.page = page = self._context.new_page()
        page.on("console", self._note)
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        page.on("dialog", lambda alert: (self._errors.append(alert.message), alert.dismiss()))
        page.on("request", lambda request: self._hosts.add(urlsplit(request.url).netloc))
        self._under_way = set()
        page.on("request", lambda request: self._under_way.add(request))
        for end in ("requestfinished", "requestfailed"):
            page.on(end, lambda request: self._under_way.discard(request))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._context.close()

    @contextmanager
    def lent(self, refusals):
        """The page. It fails on a console error, an alert or a request to another host.

        Chromium reports each breach of a content security policy as a console error.
        """
        self._errors.clear()
        self._hosts.clear()
        try:
            yield self.page
        finally:
            self._tidy()
        unexpected = [error for error in self._errors if not any(map(error.count, refusals))]
        assert not unexpected, unexpected
        assert self._hosts <= {"", self._host}, self._hosts

    def _note(self, line):
        if line.type == "error":
            self._errors.append(f"{line.text} {line.location.get('url')}")

    def _tidy(self):
        if self.page.url.startswith("http"):
            self.page.evaluate("sessionStorage.clear(); location.hash = '#/nowhere'")
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.set_viewport_size(DESKTOP)
        # A call that is still under way could fail in the next test, once its experiment is gone.
        for _ in range(100):
            if self._under_way:
                self.page.wait_for_timeout(20)
        self._under_way.clear()
