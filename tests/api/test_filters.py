import pytest

from tests.support.server import ok

LOG = """arm,reward,subject,time
a,1,ana,2024-03-01T00:00:00Z
b,0,bo,2024-03-01T12:00:00Z
a,0,ana,2024-03-02T00:00:00Z
b,1,ana,2024-03-03T00:00:00Z
"""


def test_decisions_are_picked_by_subject_arm_and_time_across_pages(api):
    id = api.create()
    ok(api.post(f"/experiments/{id}/import", content=LOG))
    log = [row["decision_id"] for row in api.log(id)]

    def picked(query):
        found, cursor = [], ""
        while cursor is not None:
            page = ok(api.get(f"/experiments/{id}/decisions?{query}&limit=1&cursor={cursor}"))
            found += [log.index(row["decision_id"]) for row in page["items"]]
            cursor = page["next_cursor"]
        return found

    assert picked("subject=ana") == [0, 2, 3]
    assert picked("subject=ana&arm=a&order=newest") == [2, 0]
    assert picked("since=2024-03-02") == [2, 3]
    assert picked("until=2024-03-02") == [0, 1]
    assert picked("since=2024-03-01T14:00:00+02:00&until=2024-03-03T00:00:00.000001Z") == [1, 2, 3]
    assert picked("since=0001-01-01&until=9999-12-31") == [0, 1, 2, 3]
    assert picked("subject=an") == []


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("since=yesterday", "`since`: must be a time"),
        ("since=2024-03-02&until=2024-03-01", "`since` is after `until`"),
        ("subject=a%00", "NUL"),
        ("subject=", "`subject`"),
    ],
)
def test_a_bad_filter_is_named(one_api, query, complaint):
    answer = one_api.get(f"/experiments/{one_api.create()}/decisions?{query}")
    assert answer.status_code == 422 and complaint in answer.json()["detail"]
