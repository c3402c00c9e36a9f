"""Whether a rank that is 5% slow is found among 1,024: `ranks.py [SEEDS [RANKS]]`."""

import collections
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.harness import GPUTAP
from tests.jobs import Job

MOST_SECONDS, MOST_BYTES = 30, 1e9
# Samples of a 20 s recording, and the 2 s of a timeline.
KINDS = {"samples": dict(steps=200), "timeline": dict(steps=20, ragged=True, skew_ns=50_000_000)}


def measured_report(directory):
    started = time.monotonic()
    command = [GPUTAP, "report", directory, "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        text = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(text), time.monotonic() - started, usage.ru_maxrss * 1024


def write(directory, kind, **settings):
    Job(**KINDS[kind], **settings).write(Path(directory), kind == "timeline")


def trial(pool, kind, fault, ranks, seed):
    slow = [random.Random(seed).randrange(ranks)] if fault else []
    with tempfile.TemporaryDirectory() as directory:
        # In another process, since a child's peak memory starts from its parent's.
        pool.submit(write, directory, kind, ranks=ranks, seed=seed, fault=fault, slow=slow).result()
        profile, seconds, size = measured_report(directory)
    found = [(f["rank"], f["cause"]) for f in profile["findings"] if f["id"] == "straggler"]
    is_right = found == [(rank, fault) for rank in slow]
    return "right" if is_right else "wrong" if found else "missed", seconds, size


def main(seeds=20, ranks=1024):
    passed = True
    with ProcessPoolExecutor(1) as pool:
        for kind in KINDS:
            for fault in "", "gpu", "kernel", "host":
                trials = [trial(pool, kind, fault, ranks, seed) for seed in range(seeds)]
                outcomes = collections.Counter(outcome for outcome, _, _ in trials)
                seconds, size = (max(each[i] for each in trials) for i in (1, 2))
                print(
                    f"simulated, {ranks} ranks, {kind}, {fault or 'healthy'}: {dict(outcomes)}; "
                    f"at most {seconds:.1f} s and {size / 1e6:.0f} MB",
                    flush=True,
                )
                passed &= (
                    outcomes["right"] == seeds and seconds < MOST_SECONDS and size < MOST_BYTES
                )
    return passed


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
