"""What a timeline costs PyTorch, beside torch.profiler. docs/performance.md has the results."""

import collections
import os
import statistics
import tempfile
from pathlib import Path

from tests.harness import AGENT, INJECTED, TORCH_LOOPS, ask, ask_all, recording_of, start

STEPS = {"eager-decode": 40, "graph-decode": 100, "training": 3}
OUR_ENVIRONMENT = INJECTED | {"NVTX_INJECTION64_PATH": AGENT}


def compare(ours, theirs, directory, rounds):
    """Two processes take turns on one core: one is attached to, and one runs torch.profiler."""
    results = {name: collections.defaultdict(list) for name in STEPS}
    one_core = {max(os.sched_getaffinity(0))}

    def take_turn(process, verb, name):
        os.sched_setaffinity(process.pid, one_core)
        answer = ask(process, verb, name, STEPS[name])
        os.sched_setaffinity(process.pid, os.sched_getaffinity(0))
        return answer

    for name in STEPS:
        ask_all([ours, theirs], "transfers", name, 1)
    for name in list(STEPS) * rounds:
        results[name]["our bare"].append(take_turn(ours, "transfers", name))
        results[name]["their bare"].append(take_turn(theirs, "transfers", name))
    ask(theirs, "traced_transfers", "eager-decode", 1)  # or its threads would be pinned too
    for name in list(STEPS) * rounds:
        with recording_of(ours.pid, directory / f"{name}.gputap", "--timeline", "-d", "1m"):
            results[name]["ours"].append(take_turn(ours, "transfers", name))
        times, results[name]["seen"] = take_turn(theirs, "traced_transfers", name)
        results[name]["theirs"].append(times)
    return results


def describe(name, turns):
    """Each turn gives its median step. A shared core has slow spells, so the best turn is given."""
    steps = {
        key: list(map(statistics.median, each)) for key, each in turns.items() if key != "seen"
    }
    return f"{name}: " + "; ".join(
        f"{tool} {min(steps[traced]) / min(steps[bare]) - 1:+.1%} in the best turn and "
        f"{statistics.mean(steps[traced]) / statistics.mean(steps[bare]) - 1:+.1%} on average, "
        f"from {min(steps[bare]) * 1e3:.2f} ms"
        for tool, traced, bare in (
            ("timeline", "ours", "our bare"),
            ("torch.profiler", "theirs", "their bare"),
        )
    )


if __name__ == "__main__":
    with start(*TORCH_LOOPS, env=OUR_ENVIRONMENT) as ours, start(*TORCH_LOOPS) as theirs:
        with tempfile.TemporaryDirectory() as scratch:
            for workload, result in compare(ours, theirs, Path(scratch), rounds=6).items():
                print(describe(workload, result))
