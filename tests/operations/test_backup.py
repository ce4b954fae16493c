"""`armful backup`."""

from tests.faults.checker import recount
from tests.faults.load import Load
from tests.faults.rigged import RiggedServer
from tests.support.processes import run_armful


def test_a_backup_under_load_is_one_moment_of_the_database_and_serves(tmp_path, sqlite_url):
    with RiggedServer(sqlite_url) as server, Load([server], seed=1, pause=0) as load:
        load.wait_for_writes(60)
        earlier = {decision["decision_id"] for *_, decision in load.record.decisions.copy()}
        status, output = run_armful("backup", tmp_path / "copy.db", "--database-url", sqlite_url)
        load.wait_for_writes(5)
    assert status == 0, output
    assert load.record.problems == []
    assert [file.name for file in tmp_path.glob("copy*")] == ["copy.db"]

    with RiggedServer(f"sqlite:///{tmp_path}/copy.db") as restored:
        logged = set()
        for id, experiment in load.record.experiments.items():
            log = restored.api.log(id)
            logged |= {row["decision_id"] for row in log}
            assert list(recount(experiment, log, restored.api.report(id))) == []
            assert restored.api.reward(restored.api.choose(id, subject="new"))["status"] != "void"
    assert earlier
    assert earlier <= logged


def test_a_backup_never_overwrites_a_file(tmp_path, sqlite_url):
    target = tmp_path / "copy.db"
    target.write_text("yesterday")
    status, output = run_armful("backup", target, "--database-url", sqlite_url)
    assert (status, target.read_text()) == (1, "yesterday")
    assert "exists" in output


def test_a_missing_or_damaged_database_leaves_no_backup(tmp_path, sqlite_url):
    for content in (None, b"not a database" * 1_000):
        if content:
            (tmp_path / "armful.db").write_bytes(content)
        status, output = run_armful("backup", tmp_path / "copy.db", "--database-url", sqlite_url)
        assert status == 1
        assert output.startswith("armful: ")
        assert "armful.db" in output
        assert not list(tmp_path.glob("copy*"))
