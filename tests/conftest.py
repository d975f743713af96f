from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=500)
settings.load_profile("quick")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def public_data():
    """The folder of public data sets, which is not part of the project."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
