"""The simulated driver, for test programs written in Python. Importing it initializes CUDA."""

import ctypes
import os
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_double, c_int, c_uint32, c_uint64

driver = ctypes.CDLL(os.path.join(os.environ["BUILD"], "sim", "libsimcuda.so"), use_errno=True)
driver.sim_init()


class Route(Structure):
    _fields_ = [("runtime", c_uint32), ("driver", c_uint32), ("result", c_int)]


class Stream(Structure):
    _fields_ = [
        ("id", c_uint32),
        ("device", c_uint32),
        ("capturing", c_bool),
        ("busy_until_ns", c_uint64),
        ("random", c_uint64),
    ]

    def __init__(self, device=0):
        driver.sim_stream_init(byref(self), device, c_uint64(1))

    def copy(self, size, pageable=False):
        driver.sim_copy(byref(self), c_uint64(size), pageable)

    def capture(self, begins):
        driver.sim_capture(byref(self), begins)

    def follow(self, other):
        driver.sim_stream_follow(byref(self), byref(other))

    def synchronize(self):
        driver.sim_stream_synchronize(byref(self))


default_stream = Stream()
every_kernel = []  # records point at their names, so they must stay


class Kernel(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("symbol", c_char_p),
        ("geometry", c_uint32 * 7),
        ("mean_ns", c_uint64),
        ("jitter", c_double),
        ("launches", c_uint64),
        ("gpu_ns", c_uint64),
    ]

    def __init__(self, name, ns=1000):
        self.name = self.symbol = name if isinstance(name, bytes) else name.encode()
        self.geometry = (4, 2, 1, 128, 1, 1, 512)
        self.mean_ns = ns
        every_kernel.append(self)

    def launch(self, stream=default_stream, route=(211, 307, 0)):
        return driver.sim_launch(byref(stream), byref(self), byref(Route(*route)))


class Graph(Structure):
    _fields_ = [
        ("id", c_uint32),
        ("node_count", c_uint32),
        ("nodes", POINTER(POINTER(Kernel))),
        ("last_traced", c_uint32),
        ("has_last_traced", c_bool),
    ]

    def __init__(self, kernels):
        self.pointers = (POINTER(Kernel) * len(kernels))(*map(ctypes.pointer, kernels))
        driver.sim_graph_init(byref(self), self.pointers, len(kernels))

    def launch(self, stream=default_stream, route=(311, 514, 0)):
        return driver.sim_launch_graph(byref(stream), byref(self), byref(Route(*route)))


def push(name, domain=None):
    return driver.sim_range_push(domain, name if isinstance(name, bytes) else name.encode())


def pop(domain=None):
    return driver.sim_range_pop(domain)


def synchronize():
    default_stream.synchronize()
