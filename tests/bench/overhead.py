"""Measures what gputap costs on a GPU. docs/performance.md gives the method and the results.

A subject and a bare control take turns on one core, in blocks of subject, control, subject. A
block gives the ratio of their mean steps. Each figure is that ratio in one mode, relative to what
it was while the subject too was bare.
"""

import argparse
import contextlib
import dataclasses
import os
import signal
import statistics
import sys
import tempfile
import time
import traceback
import typing
from pathlib import Path

from tests.bench.intervals import TRIM, batches, trimmed, with_interval
from tests.gpu.visit_log import VisitLog
from tests.harness import (
    AGENT,
    BUILD,
    DEBUG,
    GPUTAP,
    TORCH_LOOPS,
    WINDOWS,
    ask,
    ask_all,
    comes_true,
    finish,
    losses,
    report,
    resident_bytes,
    start,
)

PYTORCH = [*TORCH_LOOPS, "--spare"]
PROGRAMS = {
    "C": ([BUILD / "tests/loops"], ["graph-sync", "graph-pipelined", "eager"]),
    "decode": (PYTORCH, ["graph-decode", "pipelined-decode", "eager-decode"]),
    "training": (PYTORCH, ["training"]),
}
TITLES = {
    "graph-sync": "C graph of 500 kernels, synchronized",
    "graph-pipelined": "C graph of 500 kernels, 32 pipelined",
    "eager": "C loop of 500 empty kernels",
    "graph-decode": "PyTorch decode, 1B graph, synchronized",
    "pipelined-decode": "PyTorch decode, 5.5B graph, 16 pipelined",
    "eager-decode": "PyTorch decode, 1B, eager",
    "training": "PyTorch training, 1B",
}
ENVIRONMENTS = {"control": {}, "subject": DEBUG, "resident": DEBUG | WINDOWS}
# How long each mode lasts, as a share of --seconds.
LENGTHS = {
    "bare": 0.12,
    "dormant": 0.03,
    "afterwards": 0.06,
    "resident bare": 0.02,
    "resident": 0.03,
}
WEIGHTS = {"eager": 2, "eager-decode": 2}  # these vary with the core, so those modes last longer
# A block is 3, 2 and 3 units of steps. A unit is as many as fit in this time, and at least one.
UNIT_SECONDS, SUBJECT_UNITS, CONTROL_UNITS = 0.004, 3, 2
LEAST_BLOCKS = 4
PATIENCE = 10  # seconds for an agent to start or stop


class AgentState(typing.NamedTuple):
    collections: int
    visits_begun: int
    visits_ended: int

    @classmethod
    def of(cls, log):
        return cls(log.text().count(": collecting"), len(log.holds("began")), log.visits())


@dataclasses.dataclass
class Block:
    """The seconds of each step in its three turns."""

    first: list
    control: list
    last: list
    state: AgentState  # at its end
    is_disturbed: bool = False  # by the collector's attaching or by a visit

    @property
    def step(self):
        return statistics.fmean(self.first + self.last)

    @property
    def ratio(self):
        return self.step / statistics.fmean(self.control)


@dataclasses.dataclass
class Figure:
    """One mode of one workload."""

    blocks: list
    bare: list

    def parts(self):
        """The steady blocks' trimmed ratios, and what the others add to the mean, untrimmed."""
        steady = [block.ratio for block in self.blocks if not block.is_disturbed]
        if len(steady) < LEAST_BLOCKS:
            return [block.ratio for block in self.blocks], 0
        steady = trimmed(steady)
        level = statistics.fmean(steady)
        excess = sum(
            block.step / self.control_near(number) - level
            for number, block in enumerate(self.blocks)
            if block.is_disturbed
        )
        return steady, excess / len(self.blocks)

    def control_near(self, number):
        """A visit could slow the control too, through the driver, and so hide its own cost."""
        near = self.blocks[max(number - 2, 0) : number + 3]
        return statistics.median(statistics.fmean(block.control) for block in near)

    def relative(self, ratios, bare, added=0):
        base = statistics.fmean(bare)
        groups = ([ratio / base for ratio in batches(each)] for each in (ratios, bare))
        return with_interval((statistics.fmean(ratios) + added) / base - 1, *groups)

    def slowdown(self):
        steady, added = self.parts()
        return self.relative(steady, trimmed([block.ratio for block in self.bare]), added)

    def untrimmed(self):
        return self.relative(*([b.ratio for b in each] for each in (self.blocks, self.bare)))

    def step(self):
        return statistics.median(step for block in self.blocks for step in block.control)

    def longest(self):
        """The subject's longest step, and the control's."""
        return (
            max(max(block.first + block.last) for block in self.blocks),
            max(max(block.control) for block in self.blocks),
        )


def p99_change(blocks):
    """A step that pays for the GPU's switch of process is left out: the control has more."""
    ours, theirs = (
        sorted(step for block in blocks for step in steps(block))
        for steps in (lambda block: block.first + block.last[1:], lambda block: block.control[1:])
    )
    return ours[len(ours) * 99 // 100] / theirs[len(theirs) * 99 // 100] - 1


def mark_disturbed(blocks, before):
    """A hold comes a little before its line in the log, so a block's neighbours count too."""
    states = [before, *(block.state for block in blocks)]
    for number, block in enumerate(blocks):
        state, *others = set(states[max(number - 1, 0) : number + 3])
        is_attaching = state.collections == before.collections
        block.is_disturbed = bool(others) or is_attaching or state.visits_begun > state.visits_ended


class Pair:
    """A subject, which goes through the modes, and the control."""

    def __init__(self, subject, control, log, workloads, seconds):
        self.subject, self.control, self.log = subject, control, log
        self.workloads, self.seconds, self.units = workloads, seconds, {}
        for workload in workloads:
            ask_all([subject, control], "steps", workload, 1)
            ask(subject, "steps", workload, 5)
            step = statistics.median(ask(control, "steps", workload, 5))
            self.units[workload] = max(round(UNIT_SECONDS / step), 1)

    def block(self, workload):
        """The log is read in every mode, so that the pause between blocks is the same in all."""
        unit = self.units[workload]
        return Block(
            ask(self.subject, "steps", workload, SUBJECT_UNITS * unit),
            ask(self.control, "steps", workload, CONTROL_UNITS * unit),
            ask(self.subject, "steps", workload, SUBJECT_UNITS * unit),
            AgentState.of(self.log),
        )

    @contextlib.contextmanager
    def on_one_core(self, workload):
        """Only the main threads, and only here, or the agent's thread would inherit it."""
        cores = os.sched_getaffinity(0)
        shared = {max(cores)}
        os.sched_setaffinity(0, cores - shared or cores)
        try:
            for process in self.control, self.subject:
                os.sched_setaffinity(process.pid, shared)
                ask(process, "steps", workload, self.units[workload])  # warms that core's caches
            yield
        finally:
            os.sched_setaffinity(0, cores)
        for process in self.control, self.subject:
            os.sched_setaffinity(process.pid, cores)

    def blocks(self, workload, mode):
        weight = WEIGHTS.get(workload, 1)
        with self.on_one_core(workload):
            blocks, end = [], time.monotonic() + self.seconds * LENGTHS[mode] * weight
            while len(blocks) < LEAST_BLOCKS or time.monotonic() < end:
                blocks.append(self.block(workload))
        return blocks

    def measure(self, mode):
        return {workload: self.blocks(workload, mode) for workload in self.workloads}

    def inject(self):
        assert ask(self.subject, "call", AGENT, "InitializeInjection") == 1

    @contextlib.contextmanager
    def collector(self, recording):
        with start(GPUTAP, "record", "-q", "-o", recording, "-p", self.subject.pid) as process:
            yield
            process.send_signal(signal.SIGINT)
            finish(process)

    def collect(self, workload, recording):
        """The blocks from a collector's start until the agent has collected for long enough."""
        blocks, before, has_begun = [], AgentState.of(self.log), False
        with self.on_one_core(workload), self.collector(recording):
            end = time.monotonic() + PATIENCE
            while len(blocks) < LEAST_BLOCKS or time.monotonic() < end:
                blocks.append(self.block(workload))
                if not has_begun and blocks[-1].state.collections > before.collections:
                    has_begun, end = True, time.monotonic() + self.seconds
        mark_disturbed(blocks, before)
        return blocks


class Results:
    def __init__(self):
        self.figures, self.facts, self.memory = {}, {}, {}

    def add(self, mode, blocks, bare):
        for workload in blocks:
            figure = Figure(blocks[workload], bare[workload])
            self.figures.setdefault(workload, {})[mode] = figure
            progress(f"{workload}, {mode}: {figure.slowdown()} in {len(figure.blocks)} blocks")

    def print(self):
        modes = "dormant", "collecting", "afterwards", "resident"
        print("\nPercent slower than bare, with 95% intervals.")
        print_table(
            ["Workload", "Bare step", *map(str.capitalize, modes)],
            (
                [TITLES[workload], f"{figures['dormant'].step() * 1e3:.3g} ms"]
                + [figures[mode].slowdown() if mode in figures else "" for mode in modes]
                for workload, figures in self.figures.items()
            ),
        )
        print_table(
            ["Collecting", "Visits", "Their share", "Longest hold", "Untrimmed"]
            + ["p99 (while bare)", "Longest step (bare)", "Picks a second"],
            (self.details(workload) for workload in self.facts),
        )
        for name, sizes in self.memory.items():
            cells = (f"{mode} {size / 2**20:.1f}" for mode, size in sizes.items())
            print(f"Resident MB of {name}: " + ", ".join(cells))
        idle = CONTROL_UNITS / (2 * SUBJECT_UNITS)
        print(
            f"\nBlocks are trimmed by {TRIM:.0%} at each end, except those near the collector's "
            "start or a visit. What those add is in the first table, is `Their share` in the "
            "second, and is not covered by the intervals. `Untrimmed` is the mean of all blocks. "
            "Picks are paced by wall time and the subject idles in the control's turns, which "
            f"overstates the cost of picks by up to {idle:.0%}."
        )

    def details(self, workload):
        figure, (holds, profile) = self.figures[workload]["collecting"], self.facts[workload]
        longest, longest_bare = figure.longest()
        picks = profile["counters"]["admitted_launches"] / profile["duration_ns"] * 1e9
        return [
            TITLES[workload],
            str(profile["counters"]["visits"]),
            f"{100 * figure.parts()[1]:+.2f}",
            f"{max(holds, default=0):.0f} ms",
            figure.untrimmed(),
            f"{p99_change(figure.blocks):+.1%} ({p99_change(figure.bare):+.1%})",
            f"{longest * 1e3:.1f} ms ({longest_bare * 1e3:.1f})",
            f"{picks:.0f}",
        ]


def progress(text):
    print(text, file=sys.stderr, flush=True)


def print_table(head, rows):
    lines = ["| " + " | ".join(row) + " |" for row in [head, *rows]]
    print("", lines[0], "|---" * len(head) + "|", *lines[1:], "", sep="\n")


def checked_report(workload, recording, tracing):
    profile = report(recording)
    counters = profile["counters"]
    pick = counters["eager_pick_ns"] / max(counters["eager_picks"], 1) / 1e3
    progress(
        f"{workload}: {profile['samples']} timed, {profile['timing']}, {pick:.1f} µs an eager "
        f"pick, lost {losses(profile)}, {profile['notes']}"
    )
    assert profile["samples"] and profile["processes"][0]["tracing"] == tracing, profile[
        "processes"
    ]
    return profile


def measure_default(pair, recording, results, memory):
    """Each workload gets a collector of its own, and so pays for a first visit."""
    bare = pair.measure("bare")
    memory["bare"] = resident_bytes(pair.subject.pid)
    pair.inject()
    results.add("dormant", pair.measure("dormant"), bare)
    memory["dormant"] = resident_bytes(pair.subject.pid)
    for workload in pair.workloads:
        earlier = {event: len(pair.log.holds(event)) for event in ("began", "ended")}
        results.add("collecting", {workload: pair.collect(workload, recording)}, bare)
        assert comes_true(pair.log.has_left, PATIENCE), "the agent did not leave"
        holds = [ms for event, count in earlier.items() for ms in pair.log.holds(event)[count:]]
        results.facts[workload] = holds, checked_report(workload, recording, "visits")
    results.add("afterwards", pair.measure("afterwards"), bare)
    memory["afterwards"] = resident_bytes(pair.subject.pid)


def measure_resident(pair, recording, results, memory):
    bare = pair.measure("resident bare")
    pair.inject()
    with pair.collector(recording):
        assert comes_true(lambda: AgentState.of(pair.log).collections, PATIENCE), "no agent started"
        results.add("resident", pair.measure("resident"), bare)
    memory["resident"] = resident_bytes(pair.subject.pid)
    checked_report("resident", recording, "resident")


class Program(contextlib.ExitStack):
    """Its three processes. The subjects take the GPU's memory one after the other."""

    def __init__(self, name, directory):
        super().__init__()
        self.name, self.recording = name, directory / f"{name}.gputap"
        self.command, self.processes, self.logs = PROGRAMS[name][0], {}, {}
        for role, env in ENVIRONMENTS.items():
            self.logs[role] = VisitLog(directory / f"{name}-{role}.log")
            with self.logs[role].path.open("w") as log:
                self.processes[role] = self.enter_context(start(*self.command, env=env, stderr=log))

    def wait_for_imports(self):
        for process in self.processes.values() if "--spare" in self.command else []:
            process.stdout.readline()

    def measure(self, workloads, seconds, results):
        """Returns whether all went well. After a failure the other measurements go on."""
        is_well, memory = True, results.memory.setdefault(self.name, {})
        for role, measure in ("subject", measure_default), ("resident", measure_resident):
            subject, log = self.processes[role], self.logs[role]
            try:
                pair = Pair(subject, self.processes["control"], log, workloads, seconds)
                measure(pair, self.recording, results, memory)
            except Exception:
                progress(f"{traceback.format_exc()}{log.tail()}\n{self.logs['control'].tail()}")
                is_well = False
            subject.kill()
            subject.wait()
        return is_well


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds",
        type=float,
        default=60,
        help="of collecting for each workload (default 60)",
    )
    parser.add_argument("--program", choices=PROGRAMS, action="append", help="only these")
    parser.add_argument("--workload", choices=TITLES, action="append", help="only these")
    arguments = parser.parse_args()
    chosen = {
        name: [each for each in PROGRAMS[name][1] if each in (arguments.workload or TITLES)]
        for name in arguments.program or PROGRAMS
    }
    if not any(chosen.values()):
        parser.error("those programs have none of those workloads")
    results, is_well = Results(), True
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        programs = [
            stack.enter_context(Program(name, Path(scratch))) for name in chosen if chosen[name]
        ]
        for program in programs:
            program.wait_for_imports()
        for program in programs:
            with program:
                is_well &= program.measure(chosen[program.name], arguments.seconds, results)
    results.print()
    return 0 if is_well else 1


if __name__ == "__main__":
    sys.exit(main())
