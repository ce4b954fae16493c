import pytest


@pytest.mark.parametrize("path", ["/", "/docs", "/static/icon.svg"])
def test_a_page_may_run_only_this_servers_own_files(one_api, path):
    policy = one_api.get(path).headers["Content-Security-Policy"]
    sources = {name: rest for name, *rest in map(str.split, policy.split(";"))}
    assert sources["default-src"] == sources["frame-ancestors"] == ["'none'"]
    assert sources["script-src"] == sources["style-src"] == sources["connect-src"] == ["'self'"]


def test_a_browser_checks_for_new_files_and_keeps_unchanged_ones(one_api):
    first = one_api.get("/static/scripts/main.js")
    assert first.headers["Cache-Control"] == "no-cache"
    again = one_api.get(first.url, headers={"If-None-Match": first.headers["ETag"]})
    assert again.status_code == 304


@pytest.mark.parametrize(
    "path",
    [
        "",
        "scripts",
        "nothing.js",
        "..%2F__init__.py",
        "swagger-ui/..%2Fmain.py",
        "%00",
        pytest.param("x" * 5000, id="long"),
    ],
)
def test_nothing_else_is_served_as_a_file(one_api, path):
    response = one_api.get(f"/static/{path}")
    assert (response.status_code, response.json()["code"]) == (404, "not_found")
