import os

import pytest


def unavailable(why):
    if os.environ.get("ALOFT_TEST_NO_SKIP"):
        pytest.fail(f"this tier must run, but {why}")
    pytest.skip(str(why))
