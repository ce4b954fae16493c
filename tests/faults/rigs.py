"""Deployments under load, with the parts that a fault can reach."""

import random
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import make_url

from tests.faults.checker import check
from tests.faults.load import Load
from tests.faults.pgbouncer import PgBouncer
from tests.faults.proxy import Proxy
from tests.faults.rigged import RiggedServer, count_rows
from tests.support.postgres import Postgres, new_database
from tests.support.processes import eventually

DISK_MEGABYTES = 96


@dataclass
class Rig:
    servers: list[RiggedServer]
    database_url: str
    """With nothing in between."""
    file: Path | None = None
    has_own_disk: bool = False
    postgres: Postgres | None = None
    proxy: Proxy | None = None
    pgbouncer: PgBouncer | None = None
    load: Load | None = None
    rng: random.Random | None = None

    def endure(self, faults, seed):
        """Inject each of `faults` under load, then return what the checker finds."""
        self.rng = random.Random(seed)
        with Load(self.servers, seed) as self.load:
            for fault in faults:
                self.load.wait_for_writes(self.rng.randint(3, 15))
                fault(self)
                for server in self.servers:
                    server.wait_until_ready()
            self.load.wait_for_writes(5)
        # Before any report, which would hide a learner that has not recovered.
        eventually(lambda: not count_rows(self.database_url, "inbox"), seconds=60)
        problems = check(self.load.record, [server.api for server in self.servers])
        for server in self.servers:
            lines = server.output.splitlines()
            problems += [f"logged: {line}" for line in lines if "Traceback" in line]
        return problems


@contextmanager
def on_sqlite(**options):
    """One server, on a small disk of its own where this user may mount one."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="armful-disk-"))
        mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MEGABYTES}m", "tmpfs", folder]
        mounted = subprocess.run(mount, capture_output=True).returncode == 0
        if mounted:
            stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        file = Path(folder, "armful.db")
        server = stack.enter_context(RiggedServer(f"sqlite:///{file}", **options))
        yield Rig([server], server.database_url, file, mounted)


@contextmanager
def on_postgres(postgres, replicas, pooled=False, **options):
    """Servers that reach a new database through the proxy or, if `pooled`, through PgBouncer."""
    with ExitStack() as stack:
        url = stack.enter_context(new_database(postgres.url))
        between = stack.enter_context((PgBouncer if pooled else Proxy)(postgres.port))
        indirect = make_url(url).set(port=between.port).render_as_string()
        servers = [RiggedServer(indirect, **options) for _ in range(replicas)]
        stack.enter_context(together(servers))
        yield Rig(servers, url, postgres=postgres, **{"pgbouncer" if pooled else "proxy": between})


@contextmanager
def together(servers):
    """Start them all at once."""
    with ExitStack() as stack:
        for server in servers:
            stack.push(server)
            server.start(wait=False)
        for server in servers:
            server.wait_until_ready()
        yield servers
