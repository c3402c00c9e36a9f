"""The simulated driver, for test programs written in Python. Importing it initializes CUDA."""

import ctypes
import os
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_double, c_int, c_uint32, c_uint64
from ctypes import c_void_p


def load(name, mode=None):
    """One of the simulator's libraries. ctypes alone would bind all its symbols at once."""
    path = os.path.join(os.environ["BUILD"], "sim", name)
    handle = None
    if mode:
        dlopen = ctypes.CDLL(None).dlopen
        dlopen.restype = c_void_p
        handle = dlopen(path.encode(), mode)
    return ctypes.CDLL(path, handle=handle, use_errno=True)


driver = load("libsimcuda.so")  # the runtime, through which the driver's symbols are found too
driver.sim_kernel_handle.restype = c_void_p
driver.sim_init()


class Route(Structure):
    _fields_ = [("runtime", c_uint32), ("driver", c_uint32), ("result", c_int)]


class Stream(Structure):
    _fields_ = [
        ("id", c_uint32),
        ("device", c_uint32),
        ("capturing", c_bool),
        ("partition", c_uint32),
        ("busy_until_ns", c_uint64),
        ("random", c_uint64),
        ("captured_graph", c_void_p),
        ("capture_mode", c_int),
        ("tail", c_int),
    ]

    def __init__(self, device=0, partition=0):
        """With `partition`, it is of a green context that has so many multiprocessors."""
        driver.sim_stream_init(byref(self), device, c_uint64(1))
        self.partition = partition

    def destroy(self):
        driver.sim_stream_destroy(byref(self))

    def copy(self, size, pageable=False):
        driver.sim_copy(byref(self), c_uint64(size), pageable)

    def capture(self, begins):
        driver.sim_capture(byref(self), begins)

    def follow(self, other):
        driver.sim_stream_follow(byref(self), byref(other))

    def synchronize(self):
        driver.sim_stream_synchronize(byref(self))

    def block(self, until_launch=False):
        """Launches a kernel that runs until release() or, if asked, any later launch."""
        kernel = Kernel("blocker")
        kernel.ending = 2 if until_launch else 1
        kernel.launch(self)
        return kernel

    def release(self):
        """Sets the host flag, for which the blockers of all streams wait. It calls no driver."""
        driver.sim_release()


def handle_of(stream):
    """None is the NULL stream."""
    return None if stream is None else byref(stream)


default_stream = Stream()
every_kernel = []  # records point at their names, so they must stay
ctypes.pythonapi.Py_IncRef(ctypes.py_object(every_kernel))  # even while the interpreter ends


class Kernel(Structure):
    _fields_ = [
        ("name", c_char_p),
        ("symbol", c_char_p),
        ("geometry", c_uint32 * 7),
        ("mean_ns", c_uint64),
        ("jitter", c_double),
        ("launches", c_uint64),
        ("gpu_ns", c_uint64),
        ("ending", c_int),
        ("is_in_library", c_bool),
    ]

    def __init__(self, name, ns=1000, in_library=False):
        self.name = self.symbol = name if isinstance(name, bytes) else name.encode()
        self.geometry = (4, 2, 1, 128, 1, 1, 512)
        self.mean_ns = ns
        self.is_in_library = in_library
        every_kernel.append(self)

    @property
    def handle(self):
        """A CUkernel if it is in a library, or else a CUfunction."""
        return c_void_p(driver.sim_kernel_handle(byref(self)))

    def launch(self, stream=default_stream, route=(211, 307, 0), dependent=False):
        if dependent:
            return driver.sim_launch_dependent(handle_of(stream), byref(self))
        return driver.sim_launch(handle_of(stream), byref(self), byref(Route(*route)))

    def launch_directly(self, stream=default_stream):
        """Through a pointer that ctypes looks up at first use, and keeps on the heap."""
        arguments = byref(ctypes.pointer(ctypes.pointer(self)))
        return driver.cuLaunchKernel(
            self.handle, *self.geometry, handle_of(stream), arguments, None
        )

    def launch_from_plugin(self, count, stream=default_stream):
        """From a library that is linked to the driver, and is loaded lazily at first use."""
        plugin = load("libsimplugin.so", os.RTLD_LAZY)
        return plugin.plugin_launch(byref(self), handle_of(stream), count)


def as_nodes(kernels):
    return (POINTER(Kernel) * len(kernels))(*map(ctypes.pointer, kernels)), len(kernels)


class Graph(Structure):
    _fields_ = [("id", c_uint32), ("executable", c_void_p)]

    def __init__(self, kernels=(), captured_on=None):
        """Of these kernels; or it ends the capture on that stream."""
        if captured_on is None:
            driver.sim_graph_init(byref(self), *as_nodes(kernels))
        else:
            driver.sim_graph_init_captured(byref(self), byref(captured_on))

    def launch(self, stream=default_stream, route=(311, 514, 0)):
        return driver.sim_launch_graph(handle_of(stream), byref(self), byref(Route(*route)))

    def update(self, kernels):
        return driver.sim_graph_update(byref(self), *as_nodes(kernels))

    def destroy(self):
        return driver.sim_graph_destroy(byref(self))


class Profiler:
    """Another tool, like torch.profiler. Like Proton, it aborts if it cannot have CUPTI."""

    def __init__(self, like_proton=False):
        self.library = load("libsimproton.so" if like_proton else "libsimtool.so")
        self.library.tool_stop.restype = ctypes.c_long
        self.error = self.kernels = 0

    def start(self):
        """Whether it could; if not, `error` is CUPTI's result."""
        self.error = self.library.tool_start()
        return not self.error

    def stop(self):
        """The number of kernels that it saw."""
        self.kernels = 0 if self.error else self.library.tool_stop()
        return self.kernels

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def push(name, domain=None):
    return driver.sim_range_push(domain, name if isinstance(name, bytes) else name.encode())


def pop(domain=None):
    return driver.sim_range_pop(domain)


def call_for_memory(function, *arguments):
    """Returns the address or handle that it gives."""
    name = c_uint64()
    if result := function(byref(name), *arguments):
        raise MemoryError(f"the simulated driver returned {result}")
    return name.value


def allocate(size, is_async=False, rows=None):
    if rows:
        return call_for_memory(driver.sim_allocate_rows, c_uint64(size), c_uint64(rows))
    return call_for_memory(driver.sim_allocate, c_uint64(size), is_async)


def free(address, is_async=False):
    return driver.sim_free(c_uint64(address), is_async)


def create_memory(size, device=0):
    """This and the next four are for virtual memory. Device -1 is the host."""
    return call_for_memory(driver.sim_create, c_uint64(size), device)


def retain_memory(address):
    return call_for_memory(driver.sim_retain, c_uint64(address))


def release_memory(handle):
    return driver.sim_release_handle(c_uint64(handle))


def map_memory(address, size, handle):
    return driver.sim_map(c_uint64(address), c_uint64(size), c_uint64(handle))


def unmap_memory(address, size):
    return driver.sim_unmap(c_uint64(address), c_uint64(size))


def used_bytes():
    """Of the whole GPU."""
    driver.sim_used_bytes.restype = c_uint64
    return driver.sim_used_bytes()


def synchronize():
    default_stream.synchronize()


def synchronize_device(device=0):
    return driver.sim_device_synchronize(device)


def reset_device(device=0):
    """Destroys its context. The next use of the device makes a new one."""
    return driver.sim_device_reset(device)


def is_cupti_started():
    return bool(driver.sim_is_cupti_started())


def cupti_starts():
    return driver.sim_cupti_starts()


def events_recorded():
    """By others than the runtime."""
    return driver.sim_events_recorded()


def profiler_start():
    return driver.sim_profiler(True)


def profiler_stop():
    return driver.sim_profiler(False)
