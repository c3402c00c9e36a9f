"""Stragglers among two Gloo ranks on one GPU, and torch.profiler's traces beside timelines."""

import sys

import pytest

from tests.gpu.conftest import IF_LONG
from tests.gpu.test_pc import line_of
from tests.harness import record, report, run
from tests.streams import ids

JOBS = "-m", "tests.gpu.traced_jobs"
TORCHRUN = sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2
pytestmark = IF_LONG


def test_sleeping_rank_is_the_straggler(recording):
    profile = record(recording, *TORCHRUN, *JOBS, "late")
    print(profile["jobs"], ids(profile))
    finding = profile["findings"][0]
    assert (finding["id"], finding["rank"]) == ("straggler", 1)
    assert finding["source"]["line"] == line_of("tests/gpu/traced_jobs.py", "the slow line")


def test_even_ranks_have_no_finding(recording):
    profile = record(recording, *TORCHRUN, *JOBS, "even")
    print(profile["jobs"], ids(profile))
    assert profile["jobs"][0]["verdict"] in ("balanced", "wandering") and not ids(profile)


@pytest.mark.parametrize("job, top", [("queues", "hardware-queues"), ("loader", "input-pipeline")])
def test_trace_and_timeline_agree(tmp_path, recording, job, top):
    run(sys.executable, *JOBS, job, tmp_path / "trace.json")
    timeline = record(recording, sys.executable, *JOBS, job, options=["--timeline"])
    assert ids(report(tmp_path / "trace.json"))[:1] == ids(timeline)[:1] == [top]
