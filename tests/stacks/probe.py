"""Takes stacks in a test program, through probe.c, and gives their frames as text."""

import ctypes
import os
import struct
import threading
import time
from ctypes import c_bool, c_char_p, c_size_t, c_void_p

NATIVE, PYTHON, RANGE, TRUNCATED, MODULE, BACKWARD = range(1, 7)
ROOM = 32000

PATH = os.path.join(os.environ["BUILD"], "tests/libgputap-stacks.so")
library = ctypes.CDLL(PATH)
# A loop that drops the GIL and takes it straight back can starve a thread that waits for it.
library_with_gil = ctypes.PyDLL(PATH)
library.probe_new.restype = library.probe_start_native_thread.restype = c_void_p
library.probe_capture.restype = library.probe_compiled_modules.restype = c_size_t
library.probe_compiled_modules.argtypes = c_void_p, c_char_p, c_char_p
library.probe_capture.argtypes = c_void_p, c_void_p, c_char_p, c_size_t
library.probe_note.argtypes = [c_void_p]
for question in library.probe_is_running, library.probe_has_python:
    question.restype, question.argtypes = c_bool, [c_void_p]
library.probe_is_pytorch_unreadable.restype = c_bool
library.probe_init()

probes = {}  # by thread; a threading.local would be lost whenever a C++ thread leaves Python


def own_probe():
    thread = threading.get_native_id()
    if thread not in probes:
        probes[thread] = library.probe_new()
    return probes[thread]


def symbol_at(address):
    info = (c_char_p * 4)()
    ctypes.CDLL(None).dladdr(c_void_p(address - 1), info)
    return (info[2] or b"").decode()


def function_of(frame):
    return frame[4:].split(b"\0")[0].decode().split(".")[-1]


class Stack:
    """Its lists run from the outermost inwards."""

    def __init__(self, data):
        self.frames = []
        while data:
            kind, size = struct.unpack_from("<HH", data)
            self.frames.insert(0, (kind, data[4 : 4 + size]))
            data = data[4 + size :]
        sequence, is_known, self.is_backward = struct.unpack(
            "<Q??", ctypes.string_at(own_probe(), 10)
        )
        self.sequence = sequence if is_known else None

    def of(self, wanted):
        return [data for kind, data in self.frames if kind == wanted]

    @property
    def modules(self):
        return [data.decode().replace("\0", ":") for data in self.of(MODULE)]

    @property
    def ranges(self):
        return [data.decode() for data in self.of(RANGE)]

    @property
    def natives(self):
        return [symbol_at(*struct.unpack("<Q", data)) for data in self.of(NATIVE)]

    @property
    def lines(self):
        return [(function_of(data), *struct.unpack_from("<I", data)) for data in self.of(PYTHON)]

    def outline(self, *functions):
        """Ranges, modules, marks, and those Python functions that are named."""
        texts = []
        for kind, data in self.frames:
            if kind == PYTHON and (name := function_of(data)) in functions:
                texts.append(name)
            elif kind in (RANGE, MODULE):
                texts.append(data.decode().replace("\0", ":"))
            elif kind in (BACKWARD, TRUNCATED):
                texts.append("BACKWARD" if kind == BACKWARD else "TRUNCATED")
        return texts


def capture(other=None, room=ROOM):
    """The calling thread's stack, or that of the thread that note() gave `other` to."""
    out = ctypes.create_string_buffer(ROOM + 1)
    size = library.probe_capture(own_probe(), other, out, room)
    assert size <= room and not any(out.raw[room : room + 1024])
    return Stack(out.raw[:size])


def compiled_modules(kernel):
    """Those that hold the parameters of the compiled line that is calling."""
    out = ctypes.create_string_buffer(ROOM)
    size = library.probe_compiled_modules(own_probe(), kernel.encode(), out)
    return Stack(out.raw[:size]).modules


def note():
    library.probe_note(own_probe())
    return own_probe()


def push(name):
    library_with_gil.probe_push(name.encode())


def pop():
    library_with_gil.probe_pop()


def until(condition):
    """The test that runs the program ends it if this takes too long."""
    while not (result := condition()):
        time.sleep(0.005)
    return result


def on_thread(function, name=None):
    """Returns what the function returns on a new thread."""
    results = []

    def run():
        if name:
            ctypes.CDLL(None).prctl(15, name.encode())  # PR_SET_NAME
        results.append(function())

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()
    return results[0]


def seen_from_outside():
    """The calling thread's stack, as another thread takes it."""
    owner = note()
    return on_thread(lambda: capture(owner))


def same(found, expected):
    assert found == expected, f"\n   found {found}\nexpected {expected}"
