import pytest

from fastreg.solvers import problem, row_loss


@pytest.fixture(params=["moments", "gram", "columns"])
def method(request, monkeypatch):
    """Each way of solving least squares, forced even on problems too small to choose it."""
    if request.param != "moments":
        monkeypatch.setattr(problem, "prefers_moments", lambda *args: False)
        monkeypatch.setattr(row_loss.RowLoss, "whole_up_to", 0)
    if request.param == "columns":
        monkeypatch.setattr(row_loss, "SMALL_GRAM", 0)
        monkeypatch.setattr(row_loss, "GRAM_TO_COLUMNS", 0)
    return request.param
