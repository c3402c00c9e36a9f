"""Stragglers in running jobs: real PyTorch with Gloo, and a stand-in for NCCL."""

import sys

import pytest

from tests.harness import ROOT, record, report
from tests.integration.programs import unsanitized
from tests.integration.test_ranks import both_kinds, stragglers, verdict
from tests.integration.test_torch_stacks import with_pytorch  # noqa: F401

pytestmark = unsanitized
SOURCE = (ROOT / "tests/integration/data_parallel.py").read_text().splitlines()
SLOW_LINE = next(number for number, line in enumerate(SOURCE, 1) if "the slow line" in line)


def job(recording, python, backend, fault, timeline):
    command = python, "-B", "-m", "tests.integration.data_parallel", backend, 2, fault, 120
    return record(recording, *command, options=["--timeline", "-d", 100] * timeline)


def assert_rank_1_sleeps(profile):
    finding = profile["findings"][0]
    assert (finding["id"], finding["rank"], finding["cause"]) == ("straggler", 1, "host")
    assert finding["source"]["line"] == SLOW_LINE
    assert finding["figures"]["lost_ns"] == pytest.approx(30e6, rel=0.3)
    assert {other["rank"] for other in profile["findings"] if other["id"] == "host-bound"} <= {1}
    shown = [other for other in profile["findings"][1:] if not other["is_repeat"]]
    assert finding["source"] not in [
        other["source"] for other in shown if other["id"] == "host-bound"
    ]


@both_kinds
def test_sleeping_rank_under_gloo(recording, with_pytorch, timeline):  # noqa: F811
    assert_rank_1_sleeps(job(recording, with_pytorch, "gloo", "host", timeline))
    alone = report(recording, "--process", "rank=0")
    assert "host-bound" not in [finding["id"] for finding in alone["findings"]]


@pytest.mark.parametrize("fault", ["none", "wandering"])
def test_no_straggler_under_gloo(recording, with_pytorch, fault):  # noqa: F811
    profile = job(recording, with_pytorch, "gloo", fault, False)

    assert not stragglers(profile) and verdict(profile) != "independent"


@both_kinds
def test_sleeping_rank_under_nccl(recording, timeline):
    profile = job(recording, sys.executable, "nccl", "host", timeline)

    assert_rank_1_sleeps(profile)
    (row,) = profile["collectives"]
    assert (row["kind"], row["bytes"], row["members"]) == ("AllReduce", 64_000_000, 2)
    assert row["transfer_ns"] == pytest.approx(2e6, rel=0.05)
    assert row["waiting_ns"] == pytest.approx(15e6, rel=0.05)


@both_kinds
def test_slow_gpu_and_wandering_under_nccl(recording, timeline):
    (finding,) = stragglers(job(recording, sys.executable, "nccl", "gpu", timeline))

    assert (finding["rank"], finding["cause"]) == (1, "gpu")
    assert verdict(job(recording, sys.executable, "nccl", "wandering", timeline)) == "wandering"
