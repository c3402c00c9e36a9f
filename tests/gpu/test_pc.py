"""PC sampling on the GPU. With RECORDINGS set, the recordings are kept there."""

import importlib.util
import sys
import time

import pytest

from tests.gpu.test_cuda import SCENARIOS
from tests.harness import BUILD, INJECTED, ROOT, finish, losses, record, record_running, start

STALLS = BUILD / "tests/gpu_stalls"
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


def cycle(recording, scenario, cycles):
    """Returns the profiles, and what the program printed."""
    env = INJECTED | {"PARCAGPU_PC_SAMPLING_RATE": 50_000, "PARCAGPU_DEBUG": 1}
    log = recording.with_name("log")
    with log.open("w") as file, start(SCENARIOS, scenario, env=env, stderr=file) as program:
        program.stdout.readline()
        profiles = []
        for number in range(cycles):
            profiles.append(record_running(recording, program.pid, 0.4 if number else 1.5, "--pc"))
            time.sleep(0.15)
        results, _ = finish(program)
    assert "is off" not in log.read_text() and "PC sampling off" in log.read_text()
    return profiles, results


def test_collectors_come_and_go(recording):
    profiles, _ = cycle(recording, "known-durations", 20)
    counts = [sum(kernel.get("pc_samples", 0) for kernel in each["kernels"]) for each in profiles]
    print(counts)
    assert sum(map(bool, counts)) >= 15


def test_stream_captures_are_unharmed(recording):
    _, results = cycle(recording, "checksums", 5)
    assert len(results.split()) == 1
