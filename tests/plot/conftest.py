import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture
def line(ax):
    """The points of the one line whose label starts with some text."""

    def line(start):
        (found,) = (each for each in ax.lines if each.get_label().startswith(start))
        return found.get_xydata()

    return line


@pytest.fixture
def data(rng):
    X = rng.standard_normal((80, 5))
    return X, X @ [3, -2, 0, 0, 0.5] + rng.standard_normal(80)
