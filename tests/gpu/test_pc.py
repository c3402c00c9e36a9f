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


@pytest.mark.parametrize("scenario", ["known-durations", "checksums"])
def test_collectors_come_and_go(recording, scenario):
    with start(
        SCENARIOS, scenario, env=INJECTED | {"PARCAGPU_PC_SAMPLING_RATE": 50_000}
    ) as program:
        program.stdout.readline()
        counts = []
        try:
            for number in range(20):
                profile = record_running(recording, program.pid, 0.4 if number else 1.5, "--pc")
                counts.append(sum(kernel.get("pc_samples", 0) for kernel in profile["kernels"]))
                time.sleep(0.15)
        finally:
            print(counts)
            results, errors = finish(program)
    assert len(results.split()) <= 1 and errors == "" and sum(map(bool, counts)) >= 15
