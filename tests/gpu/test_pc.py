"""PC sampling on the GPU. With RECORDINGS set, the recordings are kept there."""

import importlib.util
import sys
import time

import pytest

from tests.gpu.conftest import IF_LONG, LONG
from tests.gpu.test_cuda import SCENARIOS
from tests.harness import (
    BUILD,
    INJECTED,
    ROOT,
    comes_true,
    finish,
    losses,
    record,
    recording_of,
    report,
    start,
)

STALLS = BUILD / "tests/gpu_stalls"
CYCLE_PATIENCE = 8  # seconds
EXPECTED = {
    "memory": {"long_scoreboard"},
    "barrier": {"barrier"},
    "arithmetic": {"wait", "math_pipe_throttle"},
}


def line_of(file, text):
    return next(
        n for n, line in enumerate((ROOT / file).read_text().splitlines(), 1) if text in line
    )


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_top_stall_reason_and_line(kept, mode):
    profile = record(kept / f"stalls-{mode}.gputap", STALLS, mode, options=["--pc"])
    print(losses(profile), profile["notes"])
    assert profile["pc_sampling_factor"] == 20
    for cause, reasons in EXPECTED.items():
        (kernel,) = (each for each in profile["kernels"] if cause in each["name"])
        stall, spot, total = kernel["stalls"][0], kernel["hot_spots"][0], kernel["pc_samples"]
        print(f"{cause}: of {total}, {stall['samples']} {stall['reason']}, {spot}")
        assert stall["reason"] in reasons and spot["file"].endswith("stalls.cu")
        assert spot["line"] == line_of("tests/gpu/stalls.cu", f"the {cause} line")


def test_two_streams_still_overlap(recording):
    env = {"PARCAGPU_SAMPLING_FACTOR": 16, "PARCAGPU_PC_HW_BUFFER_MB": 8}
    profile = record(recording, STALLS, "streams", options=["--pc"], env=env)
    print(profile["result"].stdout, profile["kernels"][0]["pc_samples"])
    assert float(profile["result"].stdout) < 0.3
    assert profile["pc_sampling_factor"] == 16 and profile["kernels"][0]["pc_samples"] > 3000


@IF_LONG
def test_triton_has_lines(recording):
    if not importlib.util.find_spec("triton"):
        pytest.skip("triton is not installed")
    file = "tests/gpu/frameworks.py"
    env = {"PARCAGPU_SAMPLING_FACTOR": 14}
    profile = record(recording, sys.executable, ROOT / file, "triton", options=["--pc"], env=env)
    (kernel,) = (each for each in profile["kernels"] if each["name"] == "double_each")
    lines = [(spot["file"], spot["line"]) for spot in kernel["hot_spots"]]
    print(kernel["hot_spots"][:3], losses(profile))
    assert (str(ROOT / file), line_of(file, "tl.store")) in lines[:2]


def pc_samples(profile):
    return sum(kernel.get("pc_samples", 0) for kernel in profile["kernels"])


def cycle(recording, scenario, cycles):
    """Checks that each collector gets kernel times and PC samples. Returns the program's output.

    A window opens at a tick that can close the gate, and its first launch takes up to 330 ms. So a
    collector stays until it has samples, and the next comes once the agent has shut the window.
    """
    env = INJECTED | {"PARCAGPU_PC_SAMPLING_RATE": 50_000, "PARCAGPU_DEBUG": 1}
    log = recording.with_name("log")

    def has_samples(profile):
        return profile["samples"] and pc_samples(profile)

    def is_at_rest():
        text = log.read_text()
        is_shut = text.count("PC sampling on") == text.count("PC sampling off")
        return is_shut and text.rfind("resting") > text.rfind("collecting")

    with log.open("w") as file, start(SCENARIOS, scenario, env=env, stderr=file) as program:
        assert program.stdout.readline(), f"it ended with status {program.wait()}"
        for number in range(cycles):
            started = time.monotonic()
            with recording_of(program.pid, recording, "--pc"):
                comes_true(lambda: has_samples(report(recording)), CYCLE_PATIENCE)
            profile = report(recording)
            print(f"{pc_samples(profile)} in {time.monotonic() - started:.1f} s", end="; ")
            facts = f"cycle {number}: {profile['samples']} timed, {losses(profile)}"
            assert has_samples(profile), f"{facts}, {profile['notes']}\n{log.read_text()[-2000:]}"
            is_resting = comes_true(is_at_rest, CYCLE_PATIENCE)
            assert is_resting, f"{facts}\n{log.read_text()[-2000:]}"
        print()
        results, _ = finish(program)
    assert "is off" not in log.read_text() and "PC sampling off" in log.read_text()
    return results


def test_collectors_come_and_go(recording):
    cycle(recording, "known-durations", 20 if LONG else 4)


def test_stream_captures_are_unharmed(recording):
    assert len(cycle(recording, "checksums", 5 if LONG else 3).split()) == 1
