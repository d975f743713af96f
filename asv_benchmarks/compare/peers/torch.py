"""PyTorch's calls."""

from collections.abc import Callable

import torch

from ...problem import Problem

VERSION = torch.__version__


def ways(problem: Problem) -> list[str]:
    """The implementations that the optimiser has."""
    return ["fused", "foreach", "loop"] if problem.optimizer == "Adam" else ["foreach", "loop"]


def stepper(problem: Problem, way: str) -> Callable[[], None]:
    """An optimiser's step, ready to call."""
    parameters = []
    for values, gradient in zip(*problem.parameters_and_gradients(), strict=True):
        parameters.append(torch.tensor(values, requires_grad=True))
        parameters[-1].grad = torch.tensor(gradient)
    options = {"foreach": False} if way == "loop" else {way: True}
    return getattr(torch.optim, problem.optimizer)(parameters, **options).step
