import subprocess
import sys
import zipfile

from tests.support.processes import ROOT
from tests.support.server import Server


def test_the_wheel_serves_from_outside_the_checkout(tmp_path, sqlite_url):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run([*build, "--directory", tmp_path], cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    launch = f"""
import armful.cli.main
assert armful.__file__.startswith({str(tmp_path)!r})
armful.cli.main.main()
"""
    program = sys.executable, "-c", launch
    with Server(sqlite_url, program=program, PYTHONPATH=str(tmp_path / "site")) as server:
        api = server.api
        assert api.reward(api.choose(api.create()))["status"] == "applied"
        assert [api.get(page).status_code for page in ("/", "/docs")] == [200, 200]
