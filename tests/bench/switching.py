"""Measures what wrappers and samples cost in eager decode, on a GPU.

    python3 -m tests.bench.switching [SECONDS]

Two processes drift apart by more than gputap costs. So this one, while it is being recorded, sets
the pointers that the agent has changed back and forth every few steps. That leaves out visits and
the agent's own thread. tests/bench/overhead.py has the share of visits.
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

from tests.bench.intervals import batches, trimmed, with_interval
from tests.harness import AGENT, recording_of, report

STEPS = 3  # in a turn, after one that warms the caches
SETTLING_SECONDS = 3
# A second visit would find pointers switched off. Samples all fall into half of the time.
SETTINGS = {"GPUTAP_VISIT_LEAK_MB": "1", "GPUTAP_OVERHEAD_BUDGET": "0.5"}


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
        (places,) = np.nonzero(
            (words >= start) & (words < end) & (words != original) & (original != 0)
        )
        if len(places):
            yield words, places, (original[places], words[places])


def turn(step, pointers, is_on):
    for words, places, values in pointers:
        words[places] = values[is_on]
    step()
    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    return (time.perf_counter() - start) / STEPS


def measure(step, seconds, recording):
    os.environ.update(SETTINGS)
    assert ctypes.CDLL(AGENT).InitializeInjection() == 1
    originals, pairs = [(words, words.copy()) for words in library_data()], []
    with recording_of(os.getpid(), recording):
        end = time.monotonic() + SETTLING_SECONDS
        while time.monotonic() < end:
            step()
        pointers = list(changed_pointers(originals))
        assert pointers, "the agent has changed no pointer"
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pairs.append({on: turn(step, pointers, on) for on in random.sample([0, 1], 2)})
        turn(step, pointers, 1)
    profile = report(recording)
    assert profile["counters"]["visits"] == 1 and profile["timing"]["traced"] < 0.1
    ratios = trimmed([pair[1] / pair[0] for pair in pairs])
    print(
        f"{with_interval(statistics.fmean(ratios) - 1, batches(ratios))} percent slower, in "
        f"{len(pairs)} pairs of turns; a bare step takes "
        f"{statistics.median(pair[0] for pair in pairs) * 1e3:.2f} ms; {profile['samples']} samples"
    )


def main():
    import torch

    from tests.bench.torch_loops import step_of

    step, seconds = step_of("eager-decode"), float(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as scratch:
        measure(lambda: (step(), torch.cuda.synchronize()), seconds, Path(scratch) / "recording")


if __name__ == "__main__":
    main()
