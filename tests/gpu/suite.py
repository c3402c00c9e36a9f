"""Runs tests/gpu in several pytest processes: suite.py LOG_DIRECTORY [PYTEST ARGUMENT]...

Processes take turns on a GPU, which spoils durations, timelines and PC samples. So only the tests
marked `side_by_side` run at once, spread over lanes. The others follow one by one in the lane
ALONE, which starts with the rest so that its PyTorch programs can do their imports meanwhile.
"""

import collections
import contextlib
import fcntl
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.harness import BUILD, ROOT

ALONE = "alone"
LANES = min(len(os.sched_getaffinity(0)), 16)
FILES = BUILD / "tests/gpu-files"
# After this long in one test, a lane's log gets its stacks.
HANG_SECONDS = 900 if {"LONG", "VISITS", "TIMELINES"} & set(os.environ) else 120


class Lane:
    """The pytest plugin that picks one lane's tests, and passes their results on."""

    def __init__(self, name, logs):
        self.name, self.logs, self.phases = name, Path(logs), []

    def share_of(self, items):
        shared = [item for item in items if item.get_closest_marker("side_by_side")]
        if self.name == ALONE:
            return [item for item in items if item not in shared]
        return shared[int(self.name) :: LANES]

    def wait_for_turn(self):
        if self.name == ALONE:
            with (self.logs / "turn").open() as turn:
                fcntl.flock(turn, fcntl.LOCK_SH)

    def pytest_runtest_logreport(self, report):
        self.phases.append(report)
        if report.when != "teardown":
            return
        phases, self.phases = self.phases, []
        outcomes = {phase.outcome for phase in phases}
        result = {
            "test": report.nodeid.removeprefix("tests/gpu/"),
            "lane": self.name,
            "outcome": next(each for each in ("failed", "skipped", "passed") if each in outcomes),
            "seconds": sum(phase.duration for phase in phases),
            "output": report.capstdout + report.capstderr,
            "reason": "\n".join(
                phase.longrepr[2] if phase.skipped else phase.longreprtext
                for phase in phases
                if not phase.passed
            ),
        }
        with (self.logs / "results.jsonl").open("ab", buffering=0) as results:
            results.write(json.dumps(result).encode() + b"\n")


def start_lane(name, logs, arguments):
    command = [sys.executable, "-B", "-m", "pytest", "tests/gpu", "-vv", "-rA"]
    command += [f"--basetemp={FILES / name}", "-o", f"faulthandler_timeout={HANG_SECONDS}"]
    env = os.environ | {"GPU_LANE": name, "GPU_LOGS": str(logs), "PYTHONUNBUFFERED": "1"}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # some take seconds to import
    with (logs / f"lane-{name}.log").open("w") as log:
        return subprocess.Popen(command + arguments, cwd=ROOT, env=env, stdout=log, stderr=log)


def headline(result):
    return f"{result['outcome'].upper():7} {result['seconds']:5.1f} s  {result['test']}"


def show(result):
    print(headline(result))
    for line in (result["output"] + result["reason"]).splitlines():
        print("    " + line)
    sys.stdout.flush()


def follow(lanes, file):
    """Shows results as they come until these lanes have ended, and returns them."""
    results, text, has_ended = [], "", False
    while not has_ended:
        time.sleep(0.1)
        has_ended = all(lane.poll() is not None for lane in lanes)
        *lines, text = (text + file.read()).split("\n")
        for line in lines:
            results.append(json.loads(line))
            show(results[-1])
    return results


def summarize(results, lanes, logs):
    """Returns whether all is well."""
    failed = [result for result in results if result["outcome"] == "failed"]
    explained = {(result["lane"], 1) for result in failed}
    broken = [
        name
        for name, lane in lanes.items()
        if lane.returncode not in (0, 5) and (name, lane.returncode) not in explained
    ]  # pytest gives 1 for failed tests, and 5 for none
    for name in broken[-2:]:
        print((logs / f"lane-{name}.log").read_text(errors="replace")[-3000:])
    for name in broken:
        print(f"BROKEN  lane {name} ended with status {lanes[name].returncode}")
    for result in failed:
        print(f"{headline(result)} (lane-{result['lane']}.log)")
        for line in [line for line in result["reason"].splitlines() if line.startswith("E ")][:3]:
            print("    " + line[:300])
    counts = collections.Counter(result["outcome"] for result in results)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no test ran")
    return bool(results) and not failed and not broken


def main(logs, arguments):
    started = time.monotonic()
    for directory in logs, FILES:
        directory.mkdir(parents=True, exist_ok=True)
    for old in logs.glob("lane-*.log"):
        old.unlink()
    with (logs / "results.jsonl").open("w+") as file, contextlib.ExitStack() as stack:
        with (logs / "turn").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            shared = {str(n): start_lane(str(n), logs, arguments) for n in range(LANES)}
            lanes = shared | {ALONE: start_lane(ALONE, logs, arguments)}
            for lane in lanes.values():
                stack.enter_context(lane)
            results = follow(shared.values(), file)
        shared_seconds = time.monotonic() - started
        results += follow([lanes[ALONE]], file)
    print()
    is_well = summarize(results, lanes, logs)
    print(
        f"{'PASSED' if is_well else 'FAILED'} in {time.monotonic() - started:.0f} s, "
        f"{shared_seconds:.0f} of them side by side; logs are in {logs}"
    )
    return 0 if is_well else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), sys.argv[2:]))
