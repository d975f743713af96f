"""Fused optimisers that update NumPy arrays in place, for any model."""

from fastreg.optim.loop import Minimum, minimize
from fastreg.optim.rules import SGD, AdaGrad, Adam, AdamW, Momentum, RMSprop

__all__ = ["SGD", "AdaGrad", "Adam", "AdamW", "Minimum", "Momentum", "RMSprop", "minimize"]
