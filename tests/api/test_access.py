import httpx
import pytest

from tests.support.processes import run_armful
from tests.support.server import Server


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('locked')}/armful.db"
    server = Server(url, key="old-admin, new-admin", ARMFUL_CLIENT_KEY="client")
    with server, httpx.Client(base_url=server.url, timeout=60, trust_env=False) as stranger:
        yield stranger


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": "Bearer old-admin"},
        {"Authorization": "bearer new-admin"},
        {"X-API-Key": "new-admin", "Host": "bandits.example"},
    ],
)
def test_any_listed_key_works_in_either_header(locked, headers):
    assert locked.get("/experiments", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:8000"},
        {"Host": "["},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_with_no_key_other_sites_are_refused(one_api, headers):
    id = one_api.create()
    assert one_api.post(f"/experiments/{id}/choose", headers=headers).status_code == 403
    assert one_api.get("/experiments", headers=headers).status_code == 403
    assert one_api.report(id)["decisions"] == 0


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_with_no_key_the_server_s_own_pages_are_let_in(one_api, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert one_api.get("/experiments", headers=headers).status_code == 200


def test_listening_beyond_loopback_with_no_key_must_be_asked_for():
    status, output = run_armful("serve", "--host", "0.0.0.0")
    assert status == 1
    assert "--no-auth" in output
