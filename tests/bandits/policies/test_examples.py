import doctest
import inspect

import pytest

from armful.bandits.policies.registry import POLICIES


@pytest.mark.parametrize("name", POLICIES)
def test_the_example_in_a_policys_module_runs_as_shown(name):
    # They are in the modules' docstrings because a class's docstring goes into the API's schema.
    results = doctest.testmod(inspect.getmodule(POLICIES[name]))
    assert results.attempted
    assert not results.failed
