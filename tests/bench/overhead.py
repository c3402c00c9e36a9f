"""Measures what gputap costs on a GPU. docs/performance.md gives the method and the results."""

import argparse
import collections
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
    "PyTorch": (TORCH_LOOPS, ["graph-decode", "eager-decode", "training"]),
}
BASELINE = BUILD / "tests/libbaseline.so"
SUBJECT_SECONDS, CONTROL_SECONDS = 0.2, 0.05
FINER = {"eager": 10, "eager-decode": 4}  # CPU-bound speed drifts fast, so these take turns often
SLICES = {
    "bare": 8,
    "dormant": 4,
    "floor": 6,
    "collecting": 12,
    "resting": 3,
    "later": 10,
    "tracing": 2,
}
SETTLING_SLICES = 4  # for the budget to find its pace, as it has in a server


COLLECTING = "collecting", "later"  # the second with transfers traced


class Round:
    """A subject that goes through the modes, and a control that stays bare. They take turns."""

    def __init__(self, subject, control, workloads, results):
        self.subject, self.control, self.workloads = subject, control, workloads
        self.results = results
        self.bare = {}

    def slice(self, workload):
        finer = FINER.get(workload, 1)
        times = ask(self.subject, "run", workload, SUBJECT_SECONDS / finer)
        control_times = ask(self.control, "run", workload, CONTROL_SECONDS / finer)
        return times, statistics.mean(times) / statistics.mean(control_times)

    def pin(self, cores):
        for process in self.subject, self.control:
            os.sched_setaffinity(process.pid, cores)

    def measure(self, mode):
        # Both main threads use one core, but only here, or the agent's thread would inherit it.
        self.pin({max(os.sched_getaffinity(0))})
        for workload in self.workloads:
            finer = FINER.get(workload, 1)
            for _ in range(finer * (SETTLING_SLICES if mode in COLLECTING else 1)):
                self.slice(workload)
            times, ratios = zip(*(self.slice(workload) for _ in range(finer * SLICES[mode])))
            if mode == "bare":
                self.bare[workload] = statistics.mean(ratios)
            self.results[workload, mode, "steps"] += [
                step for each in times for step in each[1:] or each
            ]
            self.results[workload, mode] += [ratio / self.bare[workload] for ratio in ratios]
        self.pin(os.sched_getaffinity(0))
        self.results["memory", mode].append(resident_bytes(self.subject.pid) / 2**20)

    def call(self, library, function):
        assert ask(self.subject, "call", library, function) == 1, f"{function} failed"

    def run(self, recording):
        for workload in self.workloads * 2:
            self.slice(workload)
        self.measure("bare")
        self.call(AGENT, "InitializeInjection")
        self.measure("dormant")
        self.call(BASELINE, "subscribe")
        self.measure("floor")
        self.call(BASELINE, "unsubscribe")
        with recording_of(self.subject.pid, recording):
            self.measure("collecting")
        time.sleep(0.5)
        self.measure("resting")
        record_running(recording.with_name("later.gputap"), self.subject.pid, 0.1, "--timeline")
        with recording_of(self.subject.pid, recording.with_name("later.gputap")):
            self.measure("later")
        time.sleep(0.3)
        self.call(BASELINE, "trace_always")
        self.measure("tracing")

        profile = report(recording)
        assert profile["samples"] and not profile["simulated"], profile["notes"]
        counters = profile["counters"]
        self.results["pick"].append(
            counters["eager_pick_ns"] / max(counters["eager_picks"], 1) / 1e3
        )
        self.results["lost"].append(losses(profile))


def run_round(command, workloads, results):
    with contextlib.ExitStack() as stack:
        subject, control = (stack.enter_context(start(*command)) for _ in range(2))
        for workload in workloads:
            for process in subject, control:
                ask(process, "run", workload, 0)
        recording = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "bench.gputap"
        Round(subject, control, workloads, results).run(recording)


def difference(values, reference):
    """In percentage points, with a 95% interval."""
    freedom = min(len(values), len(reference)) - 1
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (values, reference)))
    change = statistics.mean(values) - statistics.mean(reference)
    return f"{100 * change:+.2f} ± {100 * (1.96 + 2.4 / freedom + 3 / freedom**2) * error:.2f}"


def print_results(name, workloads, results):
    modes = list(SLICES)[1:]
    print(f"\n| {name} | Bare step | " + " | ".join(modes) + " | collecting − floor | − resting |")
    print("|---" * (len(modes) + 4) + "|")
    for workload in workloads:
        cells = [difference(results[workload, mode], results[workload, "bare"]) for mode in modes]
        cells += [
            difference(results[workload, "collecting"], results[workload, mode])
            for mode in ("floor", "resting")
        ]
        step = statistics.mean(results[workload, "bare", "steps"])
        print(f"| {workload} | {step * 1e6:,.0f} µs | " + " | ".join(cells) + " |")
    memory = {mode: statistics.mean(results["memory", mode]) for mode in SLICES}
    print(
        f"| resident MB | {memory['bare']:.0f} | "
        + " | ".join(f"{memory[mode] - memory['bare']:+.1f}" for mode in modes)
        + " | | |"
    )
    for workload in workloads:
        steps = {mode: sorted(results[workload, mode, "steps"]) for mode in SLICES}
        cells = (f"{mode} {each[len(each) * 99 // 100] * 1e6:,.0f}" for mode, each in steps.items())
        print(f"p99 of {workload} in µs, of {len(steps['collecting'])} steps: " + ", ".join(cells))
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
    parser.add_argument("--longer", type=int, default=1, help="times as long, bare and collecting")
    arguments = parser.parse_args()
    for mode in "bare", "collecting":
        SLICES[mode] *= arguments.longer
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
