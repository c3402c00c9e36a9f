"""Other projects' traces give those projects' figures. docs/accuracy.md lists the files.

They are not in this repository, so these tests run only if PUBLIC_TRACES names their directory.
"""

import os
import tarfile
from pathlib import Path

import pytest

from tests.harness import report
from tests.integration.test_traces import folded

DIRECTORY = os.environ.get("PUBLIC_TRACES", "")
pytestmark = pytest.mark.skipif(not DIRECTORY, reason="PUBLIC_TRACES is not set")


def public(name, *options):
    return report(Path(DIRECTORY, f"{name}.json.gz"), *options)


def in_ms(ns, digits):
    return round(ns / 1e6, digits)


@pytest.mark.parametrize(
    "name, digits, busy, whole", [("bert", 4, 0.3094, 3.9078), ("vllm-rocm", 3, 10.718, 10.743)]
)
def test_busy_time(name, digits, busy, whole):
    [gpu] = public(f"tracelens/{name}")["concurrency"]
    assert in_ms(gpu["busy_ns"], digits) == busy
    assert in_ms(gpu["busy_ns"] + gpu["idle_ns"], digits) == whole


def test_kernels_without_launches():
    result = public("tracelens/qwen")
    assert in_ms(result["concurrency"][0]["busy_ns"], 3) == 45.647
    assert (result["launches"], result["counters"]["kernels_without_launch"]) == (1465, 436)


@pytest.mark.parametrize(
    "workers, step, used, loading", [(0, 177.6, 55.5, 33.1), (4, 141.1, 70.3, 0.8)]
)
def test_data_loader(workers, step, used, loading):
    """Their 33.4% for the loader has 3.2 ms between kernels that were queued already."""
    name = f"kineto/resnet50_num_workers_{workers}"
    result = public(name)
    [process] = result["processes"]
    steps = process["steps"]
    assert in_ms(steps["mean_ns"], 1) == step
    assert round(100 * result["gpu_ns"] / (steps["count"] * steps["mean_ns"]), 1) == used
    idle = folded(Path(DIRECTORY, f"{name}.json.gz"), "--idle")
    loader_ns = sum(ns for stack, ns in idle.items() if "enumerate(DataLoader)" in stack)
    assert round(100 * loader_ns / (steps["count"] * steps["mean_ns"]), 1) == loading
    assert ("input-pipeline" in [each["id"] for each in result["findings"]]) == (workers == 0)


def test_collectives():
    kernels = [row for row in public("hta/nccl")["kernels"] if row["name"].startswith("nccl")]
    assert sum(row["launches"] for row in kernels) == 21


def test_backward_flows():
    """Of five like steps, their count of rows has four, and that under the optimizer three."""
    result = public("hta/backward-flows")
    assert result["concurrency"][0]["operations"] * 4 / 5 == 4876
    [optimizer] = [row for row in result["ranges"] if row["name"] == "Optimizer.step#SGD.step"]
    assert optimizer["launches"] * 3 / 5 == 27


def test_no_gpu():
    result = public("hta/cpu-only")
    assert "no GPU work" in " ".join(result["notes"])
    assert result["processes"][0]["labels"] == {"rank": "34", "world_size": "300"}


@pytest.mark.parametrize("rank, nccl", [(1, 11.3), (7, 1.7)])
def test_ranks(tmp_path, rank, nccl):
    with tarfile.open(Path(DIRECTORY, "param/dlrm_kineto.tar.gz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    [gpu] = report(tmp_path, "--process", f"rank={rank}")["concurrency"]
    assert in_ms(gpu["nccl_ns"], 1) == nccl
    finding = report(tmp_path)["findings"][0]
    assert (finding["id"], finding["rank"]) == ("straggler", 7)
