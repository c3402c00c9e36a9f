"""Measures what wrappers and samples cost in decode loops, on a GPU.

Two processes drift apart by more than gputap costs. So this one, while it is being recorded, sets
the pointers that the agent has changed back for one turn of each pair. A turn is a layer of eager
decode, whose steps vary too much, or a step of graph decode. That leaves out visits and the agent's
own thread. tests/bench/overhead.py has the share of visits.
"""

import argparse
import ctypes
import itertools
import mmap
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from examples import model
from tests.bench.intervals import batches, with_interval
from tests.bench.torch_loops import run, step_of
from tests.harness import AGENT, recording_of, report

LAYERS = 16  # the first and the last are never switched, since other kernels come before and after
ANCHOR_STEPS = 40  # for one pair; with more of its launches hidden, the agent would lose the step
SETTLING_SECONDS = 11  # samples come faster for the first 10
SWITCHED_ON = {"eager-decode": 9 / LAYERS, "graph-decode": 1 / 2}  # the part that gets all samples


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
    """Times calls in pairs, one with the pointers on and one with them off, in random order."""

    def __init__(self, pointers):
        self.pointers, self.pairs = pointers, []

    def set(self, is_on):
        for words, places, values in self.pointers:
            words[places] = values[is_on]

    def turn(self, function, *arguments):
        if not self.pairs or len(self.pairs[-1]) == 2:
            self.pairs.append({})
        pair = self.pairs[-1]
        is_on = not next(iter(pair)) if pair else random.random() < 0.5
        self.set(is_on)
        start = time.perf_counter()
        result = function(*arguments)
        pair[is_on] = time.perf_counter() - start
        return result


def switch_anchor(switch):
    """A step's first launch, by which the agent times steps, costs more than those in a layer."""
    forward, steps = model.nn.Embedding.forward, itertools.cycle(range(ANCHOR_STEPS))

    def switched(*arguments):
        return switch.turn(forward, *arguments) if next(steps) < 2 else forward(*arguments)

    model.nn.Embedding.forward = switched


def switch_layers(switch, seconds):
    forward, layers = model.Block.forward, itertools.cycle(range(LAYERS))

    def switched(*arguments):
        if next(layers) not in (0, LAYERS - 1):
            return switch.turn(forward, *arguments)
        switch.set(True)
        return forward(*arguments)

    model.Block.forward = switched
    run("eager-decode", seconds)


def switch_steps(switch, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for _ in range(2):
            switch.turn(run, "graph-decode", 0)
    switch.set(True)


def measure(workload, seconds, recording):
    step_of(workload)  # loads its libraries before the agent comes
    os.environ["GPUTAP_VISIT_LEAK_MB"] = "1"  # a second visit would find pointers switched off
    os.environ["GPUTAP_OVERHEAD_BUDGET"] = str(SWITCHED_ON[workload])
    assert ctypes.CDLL(AGENT).InitializeInjection() == 1
    originals = [(words, words.copy()) for words in library_data()]
    with recording_of(os.getpid(), recording):
        run(workload, SETTLING_SECONDS)
        pointers = list(changed_pointers(originals))
        assert pointers, "the agent has changed no pointer"
        switch, anchor = Switch(pointers), Switch(pointers)
        switch_anchor(anchor)
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        (switch_layers if workload == "eager-decode" else switch_steps)(switch, seconds)
    profile = report(recording)
    assert profile["counters"]["visits"] == 1 and profile["timing"]["traced"] < 0.1
    return switch.pairs, [pair for pair in anchor.pairs if len(pair) == 2], profile["samples"]


def cost_of(pairs, bare, turns=1):
    """In percent of that many bare turns."""
    # A sample costs far less than a turn, so these limits cut only the host's own stalls.
    changes = [min(max((pair[True] - pair[False]) / bare, -1), 1) / turns for pair in pairs]
    return with_interval(statistics.fmean(changes), batches(changes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=SWITCHED_ON)
    parser.add_argument("--seconds", type=float, default=60, help="of switching (default 60)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        recording = Path(scratch) / "recording"
        pairs, anchor_pairs, samples = measure(arguments.workload, arguments.seconds, recording)
    bare = statistics.fmean(pair[False] for pair in pairs)
    print(
        f"{cost_of(pairs, bare)} percent slower, in {len(pairs)} pairs of turns; "
        f"a bare one takes {bare * 1e6:.0f} us; {samples} samples"
    )
    if anchor_pairs:
        print(f"{cost_of(anchor_pairs, bare, LAYERS)} percent more for each step's first launch")


if __name__ == "__main__":
    main()
