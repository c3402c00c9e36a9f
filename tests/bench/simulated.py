"""Benchmarks on the simulator, each against its target. BENCHMARKS has their names."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.harness import (
    BUILD,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    SIMLOAD,
    WINDOWS,
    assert_books_balance,
    by_name,
    errors_against,
    finish,
    losses,
    record,
    report,
    resident_bytes,
    run,
    start,
)


def accuracy(recording):
    truth_file = recording.with_suffix(".json")
    for pattern in "steady", "bursty":
        for mode, rates in ("eager", [29000, 0]), ("graph", [0, 700]):
            profile = record(
                recording,
                SIMLOAD,
                "--seconds",
                30,
                "--pattern",
                pattern,
                "--truth",
                truth_file,
                "--eager-rate",
                rates[0],
                "--graph-rate",
                rates[1],
            )
            truth = by_name(json.loads(truth_file.read_text()))
            total, each = errors_against(
                *(
                    {name: kernel["gpu_ns"] for name, kernel in side.items()}
                    for side in (truth, by_name(profile))
                )
            )
            worst = max(each.values(), key=abs)
            print(f"simulated, {pattern} {mode}: total {total:+.2%}, worst kernel {worst:+.2%}")
            assert abs(total) < 0.03 and abs(worst) < 0.05


def report_speed(recording):
    for nodes in 1, 500:
        for kernels in 10**6, 10**7:
            run(BUILD / "tests/make_recording", recording, kernels, nodes)
            started = time.monotonic()
            with start(GPUTAP, "report", recording, "-o", os.devnull) as process:
                _, status, usage = os.wait4(process.pid, 0)
            seconds, megabytes = time.monotonic() - started, usage.ru_maxrss / 1024
            print(
                f"simulated, {kernels:,} kernels, {nodes} a launch, "
                f"{recording.stat().st_size / kernels:.1f} B each: "
                f"{seconds:.2f} s, {megabytes:.0f} MB"
            )
            assert status == 0 and seconds < 5 and megabytes < 300


def load(recording):
    for env in {}, NO_BUDGET:
        profile = record(
            recording,
            SIMLOAD,
            "--seconds",
            10,
            "--threads",
            4,
            "--eager-rate",
            0,
            "--graph-rate",
            737 / 4,
            "--graph-nodes",
            2000,
            env=env,
        )
        print(
            f"simulated, 737 graph launches/s of 2,000 kernels, {env or 'defaults'}: "
            f"{profile['samples']:,} timed, lost {losses(profile)}"
        )
        assert losses(profile) == {}


def soak(recording):
    """100 million launches on 10,000 threads."""
    with start(
        SIMLOAD,
        "--seconds",
        101,
        "--threads",
        2,
        "--eager-rate",
        500_000,
        "--thread-life",
        "20ms",
        env=INJECTED | {"GPUTAP_START": "load"} | NO_BUDGET,
    ) as program:
        time.sleep(0.1)
        with start(GPUTAP, "record", "-q", "-o", recording, "-p", program.pid) as collector:
            sizes = []
            for _ in range(4):
                time.sleep(24)
                sizes.append([resident_bytes(each.pid) >> 10 for each in (program, collector)])
            finish(program)
            finish(collector)
    profile = report(recording)
    print(
        f"simulated, {profile['launches']:,} kernels; KB of program and collector: {sizes}; "
        f"{profile['counters']}; lost {losses(profile)}"
    )
    assert profile["launches"] >= 10**8
    assert all(last - warm < 1024 for warm, last in zip(sizes[1], sizes[-1]))
    assert_books_balance(profile)


def timeline(recording):
    load = SIMLOAD, "--seconds", 10, "--eager-rate", 500_000, "--graph-rate", 0
    run(GPUTAP, "record", "-q", "--timeline", "-d", "1m", "-o", recording, "--", *load)
    started = time.monotonic()
    with start(GPUTAP, "advise", recording, "-o", os.devnull) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds, profile = time.monotonic() - started, report(recording)
    print(
        f"simulated, {profile['samples']:,} kernels and their calls in "
        f"{profile['duration_ns'] / 1e9:.1f} s, {recording.stat().st_size / 1e6:.0f} MB, "
        f"lost {losses(profile)}; advise {seconds:.1f} s, {usage.ru_maxrss >> 10} MB"
    )
    assert (
        status == 0 and seconds < 10 and profile["samples"] == 5 * 10**6 and not losses(profile)
    )


def launch(recording):
    program, env = BUILD / "tests/launch_path", WINDOWS | {"PARCAGPU_RATE_LIMIT": 1}
    means = {}
    for threads in 1, 32:
        mean, least = record(recording, program, threads, env=env)["result"].stdout.split()
        print(
            f"simulated, {threads} threads, a launch that is not picked: {mean} ns, at best {least}"
        )
        means[threads] = float(mean)
    assert max(means.values()) < 30, f"mean nanoseconds, by threads: {means}"


def allocation(recording):
    """What following memory and progress adds to an operator, beside kernel samples alone."""
    program = BUILD / "tests/allocation_path"
    off = {"GPUTAP_MEMORY": "off", "GPUTAP_STUCK_AFTER": "off"}
    for name, size in ("small", 4096), ("large", 1 << 20):
        times = {"off": [], "on": []}
        for _ in range(5):
            for key, each in ("off", off), ("on", {}):
                times[key].append(
                    float(record(recording, program, size, env=each)["result"].stdout)
                )
        added = min(times["on"]) - min(times["off"])
        print(f"simulated, an operator with a {name} tensor: {added:.0f} ns more")


BENCHMARKS = {"report": report_speed} | {
    each.__name__: each for each in (accuracy, load, soak, timeline, launch, allocation)
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            BENCHMARKS[name](Path(directory) / "bench.gputap")
