"""Measures what gputap costs on a GPU. docs/performance.md gives the method and the results."""

import argparse
import collections
import concurrent.futures
import contextlib
import json
import math
import os
import statistics
import tempfile
import time
from pathlib import Path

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
    "PyTorch": (
        TORCH_LOOPS,
        ["graph-decode", "large-decode", "pipelined-decode", "eager-decode", "training"],
    ),
}
BASELINE = BUILD / "tests/libbaseline.so"
SUBJECT_SECONDS, CONTROL_SECONDS = 0.19, 0.04
# The speed of a core drifts fast, so workloads that depend on it take turns often.
FINER = {"eager": 8, "eager-decode": 2, "graph-sync": 3, "graph-decode": 3, "large-decode": 2}
TURNS = {"bare": 8, "dormant": 5, "floor": 8, "collecting": 14, "resting": 4, "tracing": 3}
SETTLING_TURNS = 4  # for the budget to find its pace, as it has in a server
BESIDE_THE_TWIN = "floor", "collecting"


class Round:
    """A subject goes through the modes. A control stays bare, and a twin stays at the floor."""

    def __init__(self, processes, workloads, results):
        self.subject, self.control, self.twin = self.processes = processes
        self.workloads, self.results = workloads, results
        self.first_ratios = {}

    def take_turns(self, workload, mode):
        """The step times of each process."""
        processes = self.processes[: 3 if mode in BESIDE_THE_TWIN else 2]
        seconds = SUBJECT_SECONDS, CONTROL_SECONDS, CONTROL_SECONDS
        return [
            ask(process, "run", workload, each / FINER.get(workload, 1))
            for process, each in zip(processes, seconds)
        ]

    def note_ratios(self, workload, mode, other, our_turns, their_turns):
        """Relative to what they were in the first mode, when both processes were alike."""
        mean = statistics.mean
        ratios = [mean(ours) / mean(theirs) for ours, theirs in zip(our_turns, their_turns)]
        first = self.first_ratios.setdefault((workload, other), mean(ratios))
        self.results[workload, mode, other] += [ratio / first for ratio in ratios]

    def pin(self, cores):
        for process in self.processes:
            os.sched_setaffinity(process.pid, cores)

    def measure(self, mode):
        # The main threads use one core, but only here, or the agent's thread would inherit it.
        self.pin({max(os.sched_getaffinity(0))})
        for workload in self.workloads:
            finer = FINER.get(workload, 1)
            for _ in range(finer * (SETTLING_TURNS if mode == "collecting" else 1)):
                self.take_turns(workload, mode)
            turns = [self.take_turns(workload, mode) for _ in range(finer * TURNS[mode])]
            ours, *others = zip(*turns)
            for other, theirs in zip(("control", "twin"), others):
                self.note_ratios(workload, mode, other, ours, theirs)
            for whose, each in zip(("subject", "control", "twin"), (ours, *others)):
                self.results[workload, mode, whose, "steps"] += [
                    step for times in each for step in times[1:] or times
                ]
        self.pin(os.sched_getaffinity(0))
        self.results["memory", mode].append(resident_bytes(self.subject.pid) / 2**20)

    def call(self, library, function, process=None):
        assert ask(process or self.subject, "call", library, function) == 1, f"{function} failed"

    def run(self, recording):
        for workload in self.workloads:
            self.take_turns(workload, "floor")
        self.measure("bare")
        self.call(AGENT, "InitializeInjection")
        self.measure("dormant")
        self.call(BASELINE, "subscribe")
        self.call(BASELINE, "subscribe", self.twin)
        self.measure("floor")
        self.call(BASELINE, "unsubscribe")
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


def run_round(command, workloads, results):
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(start(*command)) for _ in range(3)]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            for workload in workloads:
                list(pool.map(lambda each, name=workload: ask(each, "run", name, 0), processes))
        recording = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "bench.gputap"
        Round(processes, workloads, results).run(recording)


def difference(values, reference):
    """In percentage points, with a 95% interval."""
    freedom = min(len(values), len(reference)) - 1
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (values, reference)))
    change = statistics.mean(values) - statistics.mean(reference)
    return f"{100 * change:+.2f} ± {100 * (1.96 + 2.4 / freedom + 3 / freedom**2) * error:.2f}"


def p99(steps):
    return sorted(steps)[len(steps) * 99 // 100]


def print_results(name, workloads, results):
    modes = list(TURNS)[1:]
    print(f"\n| {name} | Bare step | " + " | ".join(modes) + " | collecting over the floor |")
    print("|---" * (len(modes) + 3) + "|")
    for workload in workloads:
        cells = [
            difference(results[workload, mode, other], results[workload, first, other])
            for other, first, each in (
                ("control", "bare", modes),
                ("twin", "floor", ["collecting"]),
            )
            for mode in each
        ]
        step = statistics.mean(results[workload, "bare", "subject", "steps"])
        print(f"| {workload} | {step * 1e6:,.0f} µs | " + " | ".join(cells) + " |")
    memory = {mode: statistics.mean(results["memory", mode]) for mode in TURNS}
    print(
        f"| resident MB | {memory['bare']:.0f} | "
        + " | ".join(f"{memory[mode] - memory['bare']:+.1f}" for mode in modes)
        + " | |"
    )
    for workload in workloads:
        steps = {
            label: results[workload, "collecting", whose, "steps"]
            for label, whose in (("bare", "control"), ("floor", "twin"), ("collecting", "subject"))
        }
        cells = (f"{label} {p99(each) * 1e6:,.0f} of {len(each)}" for label, each in steps.items())
        print(f"p99 of {workload} in µs: " + ", ".join(cells))
    print(
        f"\nAn eager pick with its stack: {statistics.mean(results['pick']):.1f} µs. "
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
    parser.add_argument("--longer", type=int, default=1, help="times as many turns")
    arguments = parser.parse_args()
    for mode in "bare", "floor", "collecting":
        TURNS[mode] *= arguments.longer
    print("Percent slower than bare, with 95% intervals.")
    for name in arguments.program or PROGRAMS:
        command, workloads = PROGRAMS[name]
        workloads = [each for each in workloads if each in (arguments.workload or workloads)]
        if not workloads:
            continue
        results = collections.defaultdict(list)
        for _ in range(arguments.rounds):
            run_round(command, workloads, results)
        print_results(name, workloads, results)
        if name == "C":
            print_attach_stall()


if __name__ == "__main__":
    main()
