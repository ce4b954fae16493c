import re
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.processes import ARMFUL, clean_environment, eventually, run_armful
from tests.support.server import Api, ok


@contextmanager
def running_demo(folder, **variables):
    """The process, and a client of the address that it prints."""
    with subprocess.Popen(
        [*ARMFUL, "demo", "--port", "0"],
        env=clean_environment(TMPDIR=str(folder), **variables),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A test run that was started in the background hands down an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            line = process.stdout.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", line)
            assert address, line
            with Api(address[0]) as api:
                yield process, api
        finally:
            process.kill()


def stops_cleanly(process, folder, stop):
    assert list(folder.glob("armful-demo-*/demo.db"))
    process.send_signal(stop)
    assert process.wait(60) == 0
    assert process.stdout.read().strip() == "Press Ctrl-C to stop. Nothing is kept."
    assert list(folder.iterdir()) == []


@pytest.mark.slow
def test_the_demo_feeds_three_experiments_and_leaves_nothing_after_ctrl_c(tmp_path):
    with running_demo(tmp_path) as (process, api):
        ids = [experiment["id"] for experiment in ok(api.get("/experiments"))["items"]]
        assert ids == ["shop-prices", "article-ad", "checkout-test"]

        def has_errors():
            metrics = api.report("checkout-test")["metrics"]
            return any(
                arm["total"] for each in metrics if each["guardrail"] for arm in each["arms"]
            )

        eventually(has_errors, seconds=60)
        eventually(lambda: api.report("article-ad")["unlisted"]["rewarded"], seconds=60)
        eventually(lambda: api.report("shop-prices")["catalogue"]["sales"], seconds=60)
        eventually(lambda: (api.report("shop-prices")["lift"] or {}).get("total"), seconds=60)
        eventually(lambda: ok(api.get("/budgets/meal-kits"))["spent"], seconds=60)

        ok(api.delete("/experiments/shop-prices"))
        before = api.report("article-ad")["decisions"]
        eventually(lambda: api.report("article-ad")["decisions"] > before + 200, seconds=60)
        stops_cleanly(process, tmp_path, signal.SIGINT)


@pytest.mark.slow
def test_the_demo_ignores_a_real_servers_variables_and_stops_on_sigterm(tmp_path):
    real = {
        "ARMFUL_DATABASE_URL": f"sqlite:///{tmp_path}/real.db",
        "ARMFUL_ADMIN_KEY": "secret",
        "ARMFUL_VIEWER_KEY": "other",
        "ARMFUL_KEY_NAMES": "ops=secret",
    }
    with running_demo(tmp_path, **real) as (process, api):
        assert api.get("/experiments").status_code == 200
        stops_cleanly(process, tmp_path, signal.SIGTERM)


def test_the_demo_sends_nothing_to_a_server_that_has_its_port(sqlite_server):
    status, output = run_armful("demo", "--port", sqlite_server.port)
    assert status == 1
    assert "Pick another with --port" in output
    assert sqlite_server.api.get("/experiments/article-ad").status_code == 404
