"""The way from the log's columns to `Events`, with and without a message between."""

from dataclasses import fields, replace

import numpy as np
import pytest

from armful.bandits.events import Call, Events
from armful.bandits.evidence import largest
from armful.live.learning import inbox
from armful.live.learning.inbox import DOCUMENTS, PASSED_ON, Changes, events_of, whole_message
from armful.storage import ids
from armful.storage.records import Decision, columns_of
from tests.support.events import problem

SHARED = replace(problem(3), unlisted=2)
FIRST, SECOND = ids.for_decisions(1, np.arange(2))
BARE = Decision(id=FIRST, created_at=5_000_000, arm="a", slot=0, probability=None)
FULL = Decision(
    id=SECOND,
    created_at=6_000_000,
    arm="b",
    slot=1,
    probability=0.25,
    distribution=np.array([0.75, 0.25], "<f4").tobytes(),
    position=2,
    shuffled=3,
    partner=0,
    subject="ann",
    context='{"age":30}',
    features="[1.5]",
    value=4.0,
    value_given=True,
    item='{"id":"lamp"}',
    price=9.5,
    deferred=True,
    held_out=True,
    holdout=0.1,
    agreement=0.5,
    cluster=7,
    group_key=2**51 + 1,
    period=4_000_000,
    compared_at=86_400.0,
    import_id=2**51,
    reward=2.5,
    observation="[1.0,2.0]",
    delay=60.0,
)


def test_each_learned_column_reaches_the_field_with_its_name():
    events = Changes([BARE, FULL]).events(SHARED)
    for name in PASSED_ON - DOCUMENTS - {"arm", "distribution", "period"}:
        assert getattr(events, name)[0, 1] == getattr(FULL, name), name
    assert events.period[0, 1] == 4
    assert (events.context, events.items) == ([None, {"age": 30}], [None, {"id": "lamp"}])
    assert events.distribution.tolist() == [[[0, 0, 0], [0.75, 0.25, 0]]]
    assert events.call.tolist() == [[Call.NO_SUBJECT, Call.CANDIDATES | Call.DEFERRED]]
    assert (events.position[0, 0], events.cluster[0, 0], events.reward[0, 0]) == (0, -1, 0)
    assert np.isnan([events.probability[0, 0], events.price[0, 0]]).all()


@pytest.mark.parametrize(
    "rows",
    [
        [BARE],
        [BARE, FULL],
        [BARE._replace(overdue="[[null,90.0]]", late_events=1, moved=True), FULL],
        [BARE._replace(void=True), FULL._replace(repeat=40, reward_value=3.0)],
    ],
)
def test_live_traffic_an_import_and_a_rebuild_teach_the_same(rows):
    rebuilt = vars(Changes(rows).events(SHARED))
    for message in (Changes(rows).message(), whole_message(columns_of(rows))):
        np.testing.assert_equal(vars(events_of([message], SHARED)), rebuilt)


def test_a_column_that_a_batch_lacks_has_the_same_blank_among_the_largest_amounts():
    optional = {field.name for field in fields(Events) if field.default is None}
    names = optional & inbox.BLANKS.keys() & {*largest.DESCRIPTIONS} - {*DOCUMENTS, "distribution"}
    assert "compared_at" in names
    np.testing.assert_equal(
        {name: largest.BLANKS.get(name, 0) for name in names},
        {name: inbox.BLANKS[name] for name in names},
    )
