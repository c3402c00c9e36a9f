"""Whether intervals hold for programs that change: `random_programs.py [COUNT [FIRST_SEED]]`."""

import json
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.harness import SHORT_FIRST_VISIT, record

AT_ONCE = 6  # the programs mostly sleep


def trial(seed, env):
    command = sys.executable, "-B", "-m", "tests.sim.random_program", seed
    with tempfile.TemporaryDirectory() as directory:
        profile = record(Path(directory) / "trial.gputap", *command, env=env, status=None)
    truth = json.loads(profile["result"].stdout)
    outcome = {
        "seed": seed,
        "traits": truth["traits"],
        "error": profile["gpu_ns"] / truth["gpu_ns"] - 1,
        "margin": profile["gpu_ns_high"] / profile["gpu_ns"] - 1,
        "holds": profile["gpu_ns_low"] <= truth["gpu_ns"] <= profile["gpu_ns_high"],
        "at_least": profile["at_least"],
        "rough": any(note.startswith("Rough total") for note in profile["notes"]),
    }
    if not outcome["holds"]:
        print("simulated, seed {seed}: {error:+.1%} at ± {margin:.1%}, {traits}".format(**outcome))
    return outcome


def is_confidently_wrong(outcome):
    """Over 10% out, while neither its interval nor a note allows for that much."""
    is_noted = outcome["rough"] or (outcome["at_least"] and outcome["error"] < 0)
    is_announced = outcome["margin"] > 0.1 or is_noted
    return abs(outcome["error"]) > 0.1 and not outcome["holds"] and not is_announced


def passes(seeds, env, title):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = list(pool.map(lambda seed: trial(seed, env), seeds))
    held = statistics.mean(outcome["holds"] for outcome in outcomes)
    far = sum(abs(outcome["error"]) > 0.1 and not outcome["holds"] for outcome in outcomes)
    wrong = [outcome["seed"] for outcome in outcomes if is_confidently_wrong(outcome)]
    print(
        f"simulated, {len(seeds)} programs {title}: the interval held for {held:.1%}; median error "
        f"{statistics.median(abs(outcome['error']) for outcome in outcomes):.1%} at ± "
        f"{statistics.median(outcome['margin'] for outcome in outcomes):.1%}; "
        f"{sum(outcome['rough'] for outcome in outcomes)} were called rough; "
        f"{far} were outside it and over 10% out, and these without a warning: {wrong}"
    )
    return held >= 0.9 and not wrong


def main(count=300, first_seed=1):
    """A first visit traces much of so short a program. Cut short, it leaves most to samples."""
    seeds = range(first_seed, first_seed + count)
    results = passes(seeds, {}, "at the defaults"), passes(seeds, SHORT_FIRST_VISIT, "sampled")
    assert all(results)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
