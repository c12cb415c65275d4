import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test workers share the cores, and torch's spinning threads would starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, specs and networks that the project does not ship."""
    if "DLLOGIC_DATA" not in os.environ:
        pytest.skip("DLLOGIC_DATA is not set")
    return Path(os.environ["DLLOGIC_DATA"]).resolve()
