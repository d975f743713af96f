"""A bad class_weight is refused under its own name."""

import numpy as np
import pytest

from fastreg import LogisticRegression

X, y = np.arange(6.0)[:, None], list("ababab")


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_an_impossible_weight_names_its_class(weight):
    with pytest.raises(ValueError, match="the class_weight of 'b' must be a finite number"):
        LogisticRegression(class_weight={"a": 1, "b": weight}).fit(X, y)


def test_a_class_without_weight_cannot_be_balanced():
    with pytest.raises(ValueError, match="class 'b' has no weight"):
        LogisticRegression(class_weight="balanced").fit(X, y, [1, 0] * 3)
