"""Measures what gputap costs on a GPU. docs/performance.md gives the method and the results."""

import argparse
import collections
import concurrent.futures
import contextlib
import itertools
import json
import operator
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.intervals import difference
from tests.harness import (
    AGENT,
    BUILD,
    INJECTED,
    TORCH_LOOPS,
    ask,
    losses,
    record_running,
    recording_of,
    report,
    resident_bytes,
    start,
    tell,
)

PROGRAMS = {
    "C": ([BUILD / "tests/loops"], ["graph-sync", "graph-pipelined", "eager"]),
    "decode": (TORCH_LOOPS, ["graph-decode", "large-decode", "pipelined-decode", "eager-decode"]),
    "training": (TORCH_LOOPS, ["training"]),
}
WITHOUT_A_TWIN = {"training"}  # three of them would barely fit on a GPU of 80 GB
BASELINE = BUILD / "tests/libbaseline.so"
SUBJECT_SECONDS, CONTROL_SECONDS = 0.19, 0.04
# The speed of a core drifts fast, as does a GPU's at its power limit, so these take shorter turns.
TURNS_IN_A_BLOCK = {
    "eager": 8,
    "eager-decode": 2,
    "graph-sync": 3,
    "graph-decode": 3,
    "large-decode": 2,
    "training": 8,
}
BLOCKS = {"bare": 9, "dormant": 5, "collecting": 14, "resting": 5, "tracing": 4}
SETTLING_BLOCKS = 4  # for the budget to find its pace, as it has in a server
ROLES = "subject", "control", "twin"
# The columns: in which mode whose steps are compared with whose.
COLUMNS = {
    "Dormant": ("dormant", "subject", "control"),
    "Floor": ("collecting", "twin", "control"),
    "Collecting": ("collecting", "subject", "control"),
    "Resting": ("resting", "subject", "control"),
    "Always tracing": ("tracing", "subject", "control"),
    "Collecting, over the floor": ("collecting", "subject", "twin"),
}


class Round:
    """A subject goes through the modes. A control stays bare, and a twin stops at the floor."""

    def __init__(self, processes, workloads, results):
        self.processes, self.subject = dict(zip(ROLES, processes)), processes[0]
        self.workloads, self.results = workloads, results
        self.bare_ratios = {}

    def run_block(self, workload, mode):
        """Each one's step times. A turn's first step pays for the GPU's switch of process."""
        roles = list(self.processes)[: 3 if mode in ("bare", "collecting") else 2]
        turns, steps = TURNS_IN_A_BLOCK.get(workload, 1), {role: [] for role in roles}
        for role in roles * turns:
            seconds = SUBJECT_SECONDS if role == "subject" else CONTROL_SECONDS
            times = ask(self.processes[role], "run", workload, seconds / turns)
            steps[role].append(times[1:] or times)
        return steps

    def note(self, workload, mode, blocks):
        """Ratios are relative to what they were while all of the processes were bare."""
        mean = statistics.mean
        times = {role: [mean(map(mean, block[role])) for block in blocks] for role in blocks[0]}
        for pair in itertools.permutations(times, 2):
            ratios = list(map(operator.truediv, *(times[role] for role in pair)))
            bare = self.bare_ratios.setdefault((workload, pair), mean(ratios))
            self.results[workload, mode, *pair] += [ratio / bare for ratio in ratios]
        for block in blocks:
            for role, turns in block.items():
                self.results[workload, mode, role] += itertools.chain(*turns)

    def pin(self, cores):
        for process in self.processes.values():
            os.sched_setaffinity(process.pid, cores)

    def measure(self, mode):
        # The main threads use one core, but only here, or the agent's thread would inherit it.
        self.pin({max(os.sched_getaffinity(0))})
        for workload in self.workloads:
            for _ in range(SETTLING_BLOCKS if mode == "collecting" else 1):
                self.run_block(workload, mode)
            self.note(workload, mode, [self.run_block(workload, mode) for _ in range(BLOCKS[mode])])
        self.pin(os.sched_getaffinity(0))
        self.results["memory", mode].append(resident_bytes(self.subject.pid) / 2**20)

    def call(self, library, function, process=None):
        assert ask(process or self.subject, "call", library, function) == 1, f"{function} failed"

    def run(self, recording):
        self.measure("bare")
        self.call(AGENT, "InitializeInjection")
        self.measure("dormant")
        if "twin" in self.processes:
            self.call(BASELINE, "subscribe", self.processes["twin"])
        with recording_of(self.subject.pid, recording):
            self.measure("collecting")
        profile = report(recording)
        record_running(recording, self.subject.pid, 0.1, "--timeline")  # must leave no cost
        time.sleep(0.2)
        self.measure("resting")
        self.call(BASELINE, "trace_always")
        self.measure("tracing")

        assert profile["samples"] and not profile["simulated"], profile["notes"]
        counters = profile["counters"]
        self.results["pick"].append(
            counters["eager_pick_ns"] / max(counters["eager_picks"], 1) / 1e3
        )
        self.results["lost"].append(losses(profile))


def run_round(name, workloads, results):
    with contextlib.ExitStack() as stack:
        count = 2 if name in WITHOUT_A_TWIN else 3
        processes = [stack.enter_context(start(*PROGRAMS[name][0])) for _ in range(count)]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            for workload in workloads:
                list(pool.map(lambda each, warm=workload: ask(each, "run", warm, 0), processes))
        recording = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "bench.gputap"
        Round(processes, workloads, results).run(recording)


def p99(steps):
    return sorted(steps)[len(steps) * 99 // 100]


def print_results(name, workloads, results):
    print(f"\n| {name} | Bare step | " + " | ".join(COLUMNS) + " |")
    print("|---" * (len(COLUMNS) + 2) + "|")
    for workload in workloads:
        groups = (
            (results[workload, mode, *pair], results[workload, "bare", *pair])
            for mode, *pair in COLUMNS.values()
        )
        cells = [difference(ratios, bare) if ratios else "" for ratios, bare in groups]
        step = statistics.mean(results[workload, "collecting", "control"])
        print(f"| {workload} | {step * 1e6:,.0f} µs | " + " | ".join(cells) + " |")
    for workload in workloads:
        steps = {role: results[workload, "collecting", role] for role in ROLES}
        cells = (
            f"{role} {p99(each) * 1e6:,.0f} of {len(each)}" for role, each in steps.items() if each
        )
        print(f"p99 of {workload} while collecting, in µs: " + ", ".join(cells))
    bare, *others = (statistics.mean(results["memory", mode]) for mode in BLOCKS)
    cells = (f"{mode} {size - bare:+.1f}" for mode, size in zip(list(BLOCKS)[1:], others))
    print(f"Resident MB: bare {bare:.0f}, " + ", ".join(cells))
    print(
        f"An eager pick with its stack: {statistics.mean(results['pick']):.1f} µs. "
        f"Lost: {results['lost']}",
        flush=True,
    )


def print_attach_stall():
    with start(
        *PROGRAMS["C"][0], env=INJECTED
    ) as program, tempfile.TemporaryDirectory() as scratch:
        ask(program, "run", "graph-sync", 0.1)
        tell(program, "run", "graph-sync", 2.5)
        assert record_running(Path(scratch) / "attach.gputap", program.pid, 0.5)["samples"]
        slowest = max(json.loads(program.stdout.readline()))
    print(f"The slowest step of graph-sync as a first collector attaches: {slowest * 1e3:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--program", choices=PROGRAMS, action="append")
    parser.add_argument("--workload", action="append", help="only these")
    arguments = parser.parse_args()
    print("Percent slower than bare, with 95% intervals.")
    for name in arguments.program or PROGRAMS:
        _, workloads = PROGRAMS[name]
        workloads = [each for each in workloads if each in (arguments.workload or workloads)]
        if not workloads:
            continue
        results = collections.defaultdict(list)
        for _ in range(arguments.rounds):
            run_round(name, workloads, results)
        print_results(name, workloads, results)
        if name == "C":
            print_attach_stall()


if __name__ == "__main__":
    main()
