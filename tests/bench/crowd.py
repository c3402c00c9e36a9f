"""Measures eager decode's steady cost with several subjects and controls, on a GPU.

    python3 -m tests.bench.crowd

Two bare processes drift apart by more than gputap costs, so one pair cannot show it. Here all take
turns on one core, and the interval comes from how the processes differ. Each runs for only part of
the time, and gets that part of the overhead budget. Visits fall mostly into its pauses, and so are
left out: tests/bench/overhead.py has their share.
"""

import argparse
import contextlib
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from tests.bench.intervals import trimmed, with_interval
from tests.harness import GPUTAP, INJECTED, TORCH_LOOPS, ask, ask_all, finish, report, start

WORKLOAD = "eager-decode"
STEPS = 5  # in a turn; the first finds the caches cold, and does not count
SETTLING_SECONDS = 3


def relative_steps(programs, seconds):
    """Each program's step, relative to the mean of all in the same round."""
    rounds, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        turns = [statistics.fmean(ask(each, "steps", WORKLOAD, STEPS)[1:]) for each in programs]
        rounds.append([turn / statistics.fmean(turns) for turn in turns])
    return [statistics.fmean(trimmed(list(own))) for own in zip(*rounds)]


def show(mode, steps, bare):
    changes = [now / before for now, before in zip(steps, bare)]
    subjects, controls = changes[::2], changes[1::2]
    slowdown = statistics.fmean(subjects) / statistics.fmean(controls) - 1
    print(f"{mode}: {with_interval(slowdown, subjects, controls)} percent slower than dormant")
    print("  subject, control, ...:", *(f"{change - 1:+.2%}" for change in changes), flush=True)


def measure(programs, directory, seconds):
    subjects = {directory / str(program.pid): program for program in programs[::2]}
    ask_all(programs, "steps", WORKLOAD, 20)
    for program in programs:
        os.sched_setaffinity(program.pid, {max(os.sched_getaffinity(0))})
    relative_steps(programs, SETTLING_SECONDS)
    bare = relative_steps(programs, seconds / 2)
    with contextlib.ExitStack() as stack:
        collectors = [
            stack.enter_context(start(GPUTAP, "record", "-q", "-o", path, "-p", program.pid))
            for path, program in subjects.items()
        ]
        relative_steps(programs, SETTLING_SECONDS)
        show("collecting", relative_steps(programs, seconds), bare)
        for collector in collectors:
            collector.send_signal(signal.SIGINT)
        relative_steps(programs, SETTLING_SECONDS)
        for collector in collectors:
            finish(collector)
    show("afterwards", relative_steps(programs, seconds / 2), bare)
    for path in subjects:
        print(report(path)["counters"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=24, help="of collecting")
    arguments = parser.parse_args()
    env = INJECTED | {"GPUTAP_OVERHEAD_BUDGET": 1 / (2 * arguments.pairs)}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        programs = [
            stack.enter_context(start(*TORCH_LOOPS, env=env)) for _ in range(2 * arguments.pairs)
        ]
        measure(programs, Path(scratch), arguments.seconds)


if __name__ == "__main__":
    main()
