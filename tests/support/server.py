"""A real `armful serve` on loopback, and a client with the calls that most tests make."""

import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import httpx

from tests.support.postgres import free_port
from tests.support.processes import Launched, clean_environment, eventually


def ok(response):
    assert response.is_success, f"{response.status_code} {response.text}"
    return response.json() if response.content else None


class Api(httpx.Client):
    """Each shortcut asserts success and returns the JSON."""

    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)

    def create(self, arms=("a", "b"), **fields):
        """The id of a new experiment."""
        body = {"id": uuid.uuid4().hex, **({"arms": list(arms)} if arms else {}), **fields}
        return ok(self.post("/experiments", json=body))["id"]

    def choose(self, id, **body):
        return ok(self.post(f"/experiments/{id}/choose", json=body))

    def choose_many(self, id, requests, **body):
        """`requests` is a list of bodies, or how many times to send `body`."""
        requests = [body] * requests if isinstance(requests, int) else requests
        answer = ok(self.post(f"/experiments/{id}/choose/batch", json={"requests": requests}))
        return answer["decisions"]

    def reward(self, decision, reward=1, **body):
        body |= {"decision_id": decision["decision_id"], "reward": reward}
        return ok(self.post("/reward", json=body))

    def reward_many(self, pairs):
        """Each pair is a decision and its reward."""
        rewards = [{"decision_id": d["decision_id"], "reward": float(r)} for d, r in pairs]
        return ok(self.post("/reward/batch", json={"rewards": rewards}))["results"]

    def report(self, id, **query):
        return ok(self.get(f"/experiments/{id}/report", params=query))

    def arms(self, id):
        """The report's arms, by id."""
        return {arm["id"]: arm for arm in self.report(id)["arms"]}

    def log(self, id):
        rows, query = [], {"limit": 1000}
        while True:
            page = ok(self.get(f"/experiments/{id}/decisions", params=query))
            rows += page["items"]
            if page["next_cursor"] is None:
                return rows
            query["cursor"] = page["next_cursor"]


class Server:
    """Use it in a `with`. It keeps its port, and so its `api`, through restarts."""

    def __init__(self, database_url, *options, key=None, program=None, **variables):
        """With `program`, such as `ARMFUL`, it starts from scratch and not from the launcher."""
        self.database_url, self.port, self.process = database_url, free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"
        self.program, self.prelude = program, None
        self.arguments = ["serve", "--port", str(self.port), "--database-url", database_url]
        self.arguments += options
        self.folder = Path(tempfile.mkdtemp(prefix="armful-server-"))
        self._log = self.folder / "log"
        self._log.touch()
        self._variables = {"ARMFUL_ADMIN_KEY": key or "", **variables}
        self.api = Api(self.url, key)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.api.close()
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(self, wait=True):
        if self.program:
            with self._log.open("a") as log:
                self.process = subprocess.Popen(
                    [*self.program, *self.arguments],
                    env=clean_environment(**self._variables),
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                )
        else:
            places = self.folder, self._log
            self.process = Launched(self.arguments, *places, self.prelude, **self._variables)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, f"the server exited:\n{self.output}"
            try:
                return self.api.get("/readyz").is_success
            except httpx.TransportError:
                return False

        eventually(is_ready, seconds=60)

    def stop(self):
        """With SIGTERM."""
        if self.process and self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(20)
            finally:
                self.kill()

    def kill(self):
        """With SIGKILL."""
        self.process.kill()
        self.process.wait()

    def restart(self):
        """After SIGKILL."""
        self.kill()
        self.start()

    @property
    def output(self):
        return self._log.read_text()
