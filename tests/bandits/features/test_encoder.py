import numpy as np
import pytest

from armful import limits
from armful.bandits.features.encoder import Encoder
from tests.support.events import events, problem, taught


def fed(*batches):
    encoder = Encoder(1)
    for rows in batches:
        encoder.extend(rows, 1_000)
        encoder.observe(encoder.encode(rows), np.ones((1, len(rows))))
    return encoder


def test_numbers_are_shifted_and_categories_get_a_column_each():
    rows = [{"age": 40, "country": "FR"}, {"age": 45, "country": "DE"}]
    encoder = fed(rows)
    assert encoder.labels() == ["intercept", "age", "country=FR", "country=DE"]
    assert encoder.encode(rows).tolist() == [[[1, 0, 1, 0], [1, 5, 0, 1]]]


def test_what_has_no_column_is_left_out():
    encoder = fed([{"country": "FR"}])
    assert encoder.encode([{"country": "PE", "age": 3}, None]).tolist() == [[[1, 0], [1, 0]]]


def test_an_absent_number_is_told_apart_from_any_value():
    encoder = fed([{"age": 40}], [{"age": None}])
    assert encoder.labels() == ["intercept", "age", "age is present"]
    assert encoder.encode([{"age": 40}, {}]).tolist() == [[[1, 0, 1], [1, 0, 0]]]
    assert encoder.sums[0].tolist() == [[2, 0, 1]]


def test_timestamps_keep_their_spread_and_constants_vanish():
    rows = [[1.7e12 + offset, 7.0] for offset in (0, 2, 0, 2)]
    encoder = fed(rows)
    standardised = encoder.encode(rows[:2]) @ encoder.standardiser()
    np.testing.assert_allclose(standardised, [[[1, -1, 0], [1, 1, 0]]])


def test_a_vector_of_another_length_is_cut_or_filled_from_the_first():
    rows = [[1.0, 2.0], [3.0], [4.0, 5.0, 6.0]]
    encoder = fed(rows)
    assert encoder.encode(rows).tolist() == [[[1, 0, 0], [1, 2, 0], [1, 3, 3]]]
    assert encoder.encode([[3.0]]).tolist() == [[[1, 2, 0]]]


def test_a_rare_flag_is_not_blown_up():
    encoder = fed([{"vip": index == 0} for index in range(1_000)])
    assert 1.99 < (encoder.encode([{"vip": True}]) @ encoder.standardiser())[0, 0, 1] < 2


def test_moments_do_not_depend_on_when_a_feature_was_first_seen():
    rows = [{"a": 1.0}, {"a": 2.0, "b": "x"}, None, {"c": 5.0, "b": "y"}, {"a": 3.0, "c": 6.0}]
    one_by_one = [events([0], float(y), context=[row]) for y, row in enumerate(rows)]
    at_once = events([0] * 5, np.arange(5.0), context=rows)
    np.testing.assert_equal(
        taught("linucb", problem(binary=False), *one_by_one)[1].dump(),
        taught("linucb", problem(binary=False), at_once)[1].dump(),
    )


def test_endless_category_values_and_names_do_not_grow_the_model():
    def junk(start):
        rows = [{"session": f"s{n}", f"name{n}": 1.0} for n in range(start, start + 300)]
        return events([0] * 300, context=rows)

    for name in ("linucb", "logistic_ts", "kernel_ucb"):
        _, knowledge = taught(name, problem(), junk(0))
        size = sum(array.nbytes for array in knowledge.dump().values())
        knowledge.learn(junk(300), 0)
        assert sum(array.nbytes for array in knowledge.dump().values()) <= 1.2 * size
        labels = list(knowledge.evidence.values())[-1].design.labels()
        assert len(labels) <= limits.FEATURES + 1
        assert sum(label.startswith("session=") for label in labels) == limits.CATEGORY_VALUES


@pytest.mark.parametrize("odd", [{}, {"x0": 1e9}, {"x0": None}, {"x0": "text"}, {"new": 1.5}])
def test_rows_of_numbers_are_read_together_as_they_are_one_by_one(odd):
    rng = np.random.default_rng(0)
    rows = [
        {f"x{n}": value for n, value in enumerate(row)} for row in rng.random((200, 4)).tolist()
    ]
    together, apart, later = Encoder(1), Encoder(1), [*rows[:20], rows[0] | odd]
    for encoder in (together, apart):
        encoder.extend([*rows, {"x1": 0.5}], 100)
    together.extend(later, 100)
    for row in later:
        apart.extend([row], 100)
    assert together.slots == apart.slots
    for some in (later, later[:-1]):
        assert together.encode(some)[0].tolist() == [apart.encode([r])[0, 0].tolist() for r in some]


@pytest.mark.parametrize("ages", [(20, 60), (60, 20)])
def test_a_query_that_is_the_first_to_lack_a_number_gets_the_average(ages):
    encoder = fed([{"age": age, "country": "FR"} for age in ages])
    frozen = encoder.copy()
    for x in (frozen.encode([{"country": "FR"}, None]), frozen.encode_or_blank(None, 2)):
        assert (x @ encoder.standardiser())[0, :, 1] == pytest.approx([0, 0])
