"""Whether intervals hold for programs that change: `random_programs.py [COUNT [FIRST_SEED]]`."""

import json
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness import record

AT_ONCE = 6  # the programs mostly sleep


def trial(seed):
    command = sys.executable, "-B", "-m", "tests.sim.random_program", seed
    with tempfile.TemporaryDirectory() as directory:
        profile = record(Path(directory) / "trial.gputap", *command, status=None)
    truth = json.loads(profile["result"].stdout)
    outcome = {
        "seed": seed,
        "traits": truth["traits"],
        "error": profile["gpu_ns"] / truth["gpu_ns"] - 1,
        "margin": profile["gpu_ns_high"] / profile["gpu_ns"] - 1,
        "holds": profile["gpu_ns_low"] <= truth["gpu_ns"] <= profile["gpu_ns_high"],
        "at_least": profile["at_least"],
    }
    if not outcome["holds"]:
        print("simulated, seed {seed}: {error:+.1%} at ± {margin:.1%}, {traits}".format(**outcome))
    return outcome


def is_confidently_wrong(outcome):
    """Over 10% out, while neither its interval nor an "at least" allows for that much."""
    is_announced = outcome["margin"] > 0.1 or (outcome["at_least"] and outcome["error"] < 0)
    return abs(outcome["error"]) > 0.1 and not outcome["holds"] and not is_announced


def main(count=300, first_seed=1):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = list(pool.map(trial, range(first_seed, first_seed + count)))
    held = statistics.mean(outcome["holds"] for outcome in outcomes)
    far = sum(abs(outcome["error"]) > 0.1 and not outcome["holds"] for outcome in outcomes)
    wrong = [outcome["seed"] for outcome in outcomes if is_confidently_wrong(outcome)]
    print(
        f"simulated, {count} programs: the interval held for {held:.1%}; median error "
        f"{statistics.median(abs(outcome['error']) for outcome in outcomes):.1%} at ± "
        f"{statistics.median(outcome['margin'] for outcome in outcomes):.1%}; "
        f"{far} were outside it and over 10% out, and these without a warning: {wrong}"
    )
    assert held >= 0.9 and not wrong


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
