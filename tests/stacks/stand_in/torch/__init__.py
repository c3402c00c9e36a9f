"""The little of PyTorch that the agent looks for, under the same names, for any Python."""

from . import autograd, nn, profiler
from .tensor import ones

__all__ = ["autograd", "nn", "ones", "profiler"]
