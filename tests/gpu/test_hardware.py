"""NVML's figures and `record --counters` on the GPU, which must have no other work."""

import csv
import ctypes
import json
import shutil
import sys

import pytest

from tests.gpu.bound_kernels import COPIED_BYTES, COPY_KERNEL
from tests.gpu.conftest import IF_LONG
from tests.harness import GPUTAP, INJECTED, ask, recording_of, report, run

pytestmark = pytest.mark.spares({"bound-kernels": INJECTED})
PROGRAM = sys.executable, "-m", "tests.gpu.bound_kernels"
MEMORY_CLOCK_KHZ, BUS_BITS = 36, 37  # a device's attributes
NSIGHT_METRICS = {
    "tensor_ratio": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "bandwidth_ratio": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
}


@pytest.fixture(scope="module")
def profile(spares, kept):
    path = kept / "counters.gputap"
    with spares.take("bound-kernels") as job:
        ask(job, "job", "bound_kernels", "main", 0)
        with recording_of(job.pid, path, "--counters", "-d", 120):
            ask(job, "job", "bound_kernels", "main", 4.5)
    print(run(GPUTAP, "report", path, "--details").stdout)
    return report(path)


def peak_bytes_per_second():
    """Asked in another process, so that this one stays without CUDA."""
    source = "from tests.gpu.test_hardware import print_attributes as p; p()"
    kilohertz, bits = json.loads(run(sys.executable, "-c", source).stdout)
    return 2 * kilohertz * 1e3 * bits / 8


def print_attributes():
    driver, values = ctypes.CDLL("libcuda.so.1"), [ctypes.c_int(), ctypes.c_int()]
    driver.cuInit(0)
    for value, attribute in zip(values, (MEMORY_CLOCK_KHZ, BUS_BITS)):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0)
    print([value.value for value in values])


def test_nvml_sees_a_busy_gpu(profile):
    (gpu,) = profile["gpus"]
    print(json.dumps(gpu))
    mean, peak = gpu["mean"], gpu["peak"]
    query = "--query-gpu=memory.total,clocks.max.sm", "--format=csv,noheader,nounits"
    mebibytes, megahertz = run("nvidia-smi", "-i", gpu["uuid"], *query).stdout.split(",")
    assert peak["memory_total_bytes"] == pytest.approx(int(mebibytes) * 2**20, rel=0.01)
    assert peak["max_sm_clock_hertz"] == int(megahertz) * 1e6
    assert not gpu["simulated"] and gpu["readings"] >= 8 and peak["busy_ratio"] > 0.9
    assert peak["memory_used_bytes"] > 2 * COPIED_BYTES
    assert peak["power_watts"] > mean["power_limit_watts"] / 2
    assert "throttled" not in [finding["id"] for finding in profile["findings"]]
    if not any("Hopper" in note for note in profile["notes"]):
        assert not any("GPU itself" in note for note in profile["notes"])
        assert peak["sm_ratio"] > 0.8 and peak["tensor_ratio"] > 0.4
        assert peak["bandwidth_ratio"] > 0.2


@pytest.fixture(scope="module")
def kernels(profile):
    """The rows of the matrix product and of the copy."""
    busiest = sorted(profile["kernels"][:2], key=lambda row: COPY_KERNEL in row["name"])
    print(*((row["short_name"], row["mean_ns"], row.get("counters")) for row in busiest), sep="\n")
    return busiest


def test_a_product_is_bound_by_compute_and_a_copy_by_memory(kernels):
    product, copy = kernels
    by_its_time = 2 * COPIED_BYTES / (copy["mean_ns"] * 1e-9) / peak_bytes_per_second()
    print(f"by its time, the copy has {by_its_time:.1%} of the bandwidth")
    assert (product["counters"]["bound_by"], copy["counters"]["bound_by"]) == ("compute", "memory")
    assert copy["counters"]["bandwidth_ratio"] == pytest.approx(by_its_time, abs=0.1)


@IF_LONG
@pytest.mark.skipif(not shutil.which("ncu"), reason="no Nsight Compute")
def test_both_are_within_10_points_of_nsight_compute(kernels):
    options = "--csv --profile-from-start off --clock-control none --metrics".split()
    output = run("ncu", *options, ",".join(NSIGHT_METRICS.values()), *PROGRAM, 0).stdout
    print(output)
    theirs = {
        (COPY_KERNEL in row["Kernel Name"], row["Metric Name"]): float(row["Metric Value"]) / 100
        for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    }
    for is_copy, kernel in enumerate(kernels):
        for ours, metric in NSIGHT_METRICS.items():
            assert kernel["counters"][ours] == pytest.approx(theirs[is_copy, metric], abs=0.1)
