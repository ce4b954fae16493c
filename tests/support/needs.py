import os

import pytest


def missing(what):
    """Skip for lack of a program, visibly. In CI, where all must be there, fail."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"CI needs {what}")
    pytest.skip(f"needs {what}")
