import os

import pytest


def require(present, what):
    """Skip a test that lacks something from outside pip. CI installs it all, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present
