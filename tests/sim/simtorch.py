"""Tensors from a stand-in for PyTorch's caching allocator. Import it after any real PyTorch."""

import os
from ctypes import c_uint64

from tests.sim.simcuda import load

cache = load("libc10_cuda.so", os.RTLD_LAZY)


class Tensor:
    """It is freed with its last reference."""

    def __init__(self, size):
        self.number = cache.cache_allocate(c_uint64(size))
        if not self.number:
            raise MemoryError(f"simulated GPU out of memory: tried to allocate {size} bytes")

    def __del__(self, free=cache.cache_free):
        if self.number:
            free(self.number)
