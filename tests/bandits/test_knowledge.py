import numpy as np
import pytest

from armful.bandits.evidence.windows.fading import Memory
from armful.bandits.knowledge import Knowledge
from armful.bandits.policies.registry import parse_policy
from armful.bandits.regression.moments import LinearMoments
from armful.bandits.reporting.report import report_evidence
from armful.bandits.state import Stateful
from tests.support.events import events, problem
from tests.support.policies import EXAMPLES, VARIANTS

LOG = events([0, 1], [1.0, 0.0], context=[{"age": 30}, {"age": 50}])


def model(**memory):
    return LinearMoments(problem(), Memory(**memory), shared=False)


def weight(evidence):
    return evidence.moments.gram.total()[0, :, 0, 0].tolist()


def test_two_models_learn_and_are_stored_apart():
    def blank():
        return Knowledge(problem(), [model(), model(half_life=10).named("recent")])

    knowledge, restored = blank(), blank()
    knowledge.learn(LOG, 10.0)
    restored.restore(knowledge.dump())
    assert list(restored.evidence) == ["ledger", "linear", "linear:recent"]
    assert weight(restored[LinearMoments]) == [1, 1]
    assert weight(restored[LinearMoments, "recent"]) == [0.5, 0.5]
    assert restored.get(LinearMoments, "other") is None


def test_keys_that_would_be_confused_in_storage_are_refused():
    with pytest.raises(ValueError, match="Two pieces"):
        Knowledge(problem(), [model(), model()])
    with pytest.raises(ValueError, match="dot"):
        model().named("a.b")


def test_evidence_and_arrays_that_an_old_dump_lacks_start_empty():
    old = Knowledge(problem(), [model()])
    old.learn(LOG, 0.0)
    lacking = ("ledger.call_values", "linear.design.features")
    new = Knowledge(problem(), [model(), model().named("added")])
    new.restore({name: array for name, array in old.dump().items() if not name.startswith(lacking)})
    assert weight(new[LinearMoments]) == [1, 1]
    assert not new[LinearMoments].design.features.rows.any()
    np.testing.assert_equal(new[LinearMoments, "added"].dump(), model().dump())
    assert not new.ledger.has_call_values


def assert_declared(owner):
    held = {name for name, part in vars(owner).items() if isinstance(part, np.ndarray | Stateful)}
    held -= {"_ids", "_blank", "_timeline"}  # two that are made again, and one that another stores
    assert set(owner.stored) == held, type(owner)
    for part in vars(owner).values():
        if isinstance(part, Stateful):
            assert_declared(part)


def test_every_array_of_every_kind_of_evidence_is_declared_as_stored():
    specs = [case.policy for case in (EXAMPLES | VARIANTS).values()]
    posed = problem(holdout=0.1)
    for spec in [*specs, {"name": "thompson", "half_life_seconds": 10}]:
        knowledge = Knowledge(posed, parse_policy(spec).evidence(posed) + report_evidence(posed))
        knowledge.learn(LOG, 0.0)
        for evidence in knowledge.evidence.values():
            assert_declared(evidence)
