"""What a timeline costs PyTorch, beside torch.profiler. docs/performance.md has the results."""

import collections
import os
import statistics
import tempfile
from pathlib import Path

from tests.harness import AGENT, INJECTED, TORCH_LOOPS, ask, recording_of, start

STEPS = {"eager-decode": 40, "graph-decode": 100, "training": 3}


def compare(directory, rounds):
    """Two processes take turns on one core: one is attached to, and one runs torch.profiler."""
    results = {name: collections.defaultdict(list) for name in STEPS}
    injected = INJECTED | {"NVTX_INJECTION64_PATH": AGENT}
    with start(*TORCH_LOOPS, env=injected) as ours, start(*TORCH_LOOPS) as theirs:
        for name, steps in STEPS.items():
            for process, key in (ours, "our bare"), (theirs, "their bare"):
                ask(process, "transfers", name, steps)
                os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
                results[name][key] = ask(process, "transfers", name, steps)
                os.sched_setaffinity(process.pid, os.sched_getaffinity(0))
        # Each tool starts its threads first, or they would be pinned too.
        ask(theirs, "traced_transfers", "eager-decode", 1)
        os.sched_setaffinity(theirs.pid, {max(os.sched_getaffinity(0))})
        for name, steps in list(STEPS.items()) * rounds:
            path = directory / f"{name}.gputap"
            with recording_of(ours.pid, path, "--timeline", "-d", "1m"):
                os.sched_setaffinity(ours.pid, {max(os.sched_getaffinity(0))})
                results[name]["ours"] += ask(ours, "transfers", name, steps)
            times, results[name]["seen"] = ask(theirs, "traced_transfers", name, steps)
            results[name]["theirs"] += times
    return results


def describe(name, times):
    median = {key: statistics.median(each) for key, each in times.items() if key != "seen"}
    return (
        f"{name}: median step {median['our bare'] * 1e3:.2f} and "
        f"{median['their bare'] * 1e3:.2f} ms bare; "
        f"timeline {median['ours'] / median['our bare'] - 1:+.1%}, "
        f"torch.profiler {median['theirs'] / median['their bare'] - 1:+.1%}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for workload, result in compare(Path(scratch), rounds=3).items():
            print(describe(workload, result))
