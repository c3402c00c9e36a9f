"""Measures what wrappers and samples cost in eager decode, on a GPU.

    python3 -m tests.bench.switching [SECONDS]

Two processes drift apart by more than gputap costs, and so do two steps of one process. So this
one, while it is being recorded, sets the pointers that the agent has changed back for one layer of
each pair. That leaves out visits and the agent's own thread. tests/bench/overhead.py has the share
of visits.
"""

import ctypes
import mmap
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from examples import model
from tests.bench.intervals import batches, with_interval
from tests.bench.torch_loops import run, step_of
from tests.harness import AGENT, recording_of, report

WORKLOAD = "eager-decode"
LAYERS = 16  # the first and the last are never switched, since other kernels come before and after
SETTLING_SECONDS = 11  # samples come faster for the first 10
# A second visit would find pointers switched off. Samples all fall into 9 of the 16 layers.
SETTINGS = {"GPUTAP_VISIT_LEAK_MB": "1", "GPUTAP_OVERHEAD_BUDGET": str(9 / LAYERS)}


def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, access, *_, path = [*line.split(maxsplit=5), ""][:6]
        yield *(int(each, 16) for each in addresses.split("-")), access, path


def library_data():
    """The words of each library's relocated data, its other data, and the zeros after those."""
    found = list(mappings())
    for before, (start, end, access, path), after in zip(found, found[1:], found[2:]):
        if access == "rw-p" and ".so" in path and path != str(AGENT):
            start = before[0] if before[1:] == (start, "r--p", path) else start
            end = after[1] if (after[0], *after[2:]) == (end, "rw-p", "") else end
            writable = mmap.PROT_READ | mmap.PROT_WRITE
            ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), writable
            )
            yield np.ctypeslib.as_array(
                (ctypes.c_uint64 * ((end - start) // 8)).from_address(start)
            )


def changed_pointers(originals):
    """Each array of words that has any, their places, and their values when off and when on."""
    (start, end), *_ = (each[:2] for each in mappings() if each[2:] == ("r-xp", str(AGENT)))
    for words, original in originals:
        now = words.copy()  # the allocator's own words change while they are compared
        (places,) = np.nonzero((now >= start) & (now < end) & (now != original) & (original != 0))
        if len(places):
            yield words, places, (original[places], now[places])


class Switch:
    """Stands in for a layer's forward function, and times it with the pointers on or off."""

    def __init__(self, forward, pointers):
        self.forward, self.pointers, self.calls, self.pairs = forward, pointers, 0, []

    def set(self, is_on):
        for words, places, values in self.pointers:
            words[places] = values[is_on]

    def __call__(self, *arguments):
        layer, self.calls = self.calls % LAYERS, self.calls + 1
        if layer in (0, LAYERS - 1):
            self.set(True)
            return self.forward(*arguments)
        if layer % 2:
            self.pairs.append({})
        pair = self.pairs[-1]
        is_on = not next(iter(pair)) if pair else random.random() < 0.5
        self.set(is_on)
        start = time.perf_counter()
        result = self.forward(*arguments)
        pair[is_on] = time.perf_counter() - start
        return result


def measure(seconds, recording):
    step_of(WORKLOAD)  # loads its libraries before the agent comes
    os.environ.update(SETTINGS)
    assert ctypes.CDLL(AGENT).InitializeInjection() == 1
    originals = [(words, words.copy()) for words in library_data()]
    with recording_of(os.getpid(), recording):
        run(WORKLOAD, SETTLING_SECONDS)
        switch = Switch(model.Block.forward, list(changed_pointers(originals)))
        assert switch.pointers, "the agent has changed no pointer"
        model.Block.forward = lambda *arguments: switch(*arguments)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        run(WORKLOAD, seconds)
    profile = report(recording)
    assert profile["counters"]["visits"] == 1 and profile["timing"]["traced"] < 0.1
    return switch.pairs, profile["samples"]


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as scratch:
        pairs, samples = measure(seconds, Path(scratch) / "recording")
    bare = statistics.fmean(pair[False] for pair in pairs)
    # A sample costs far less than a layer, so these limits cut only the host's own stalls.
    changes = [min(max((pair[True] - pair[False]) / bare, -1), 1) for pair in pairs]
    print(
        f"{with_interval(statistics.fmean(changes), batches(changes))} percent slower, in "
        f"{len(pairs)} pairs of layers; a bare one takes {bare * 1e6:.0f} us; {samples} samples"
    )


if __name__ == "__main__":
    main()
