"""serve saves a timeline of a PyTorch training job whose data loader becomes slow."""

import ctypes.util
import re

import pytest

from tests.gpu.conftest import IF_LONG
from tests.gpu.test_pc import line_of
from tests.harness import INJECTED, ask, losses, report
from tests.integration.serving import new_node

# A larger budget, so that the agent has earned a timeline within seconds of its start.
pytestmark = pytest.mark.spares({"slowing-job": INJECTED | {"GPUTAP_OVERHEAD_BUDGET": 20}})


@IF_LONG
def test_a_slow_loader_gets_a_timeline_that_names_its_line(spares, tmp_path):
    if not ctypes.util.find_library("microhttpd"):
        pytest.skip("serve needs libmicrohttpd")
    with spares.take("slowing-job") as job, new_node() as node:
        ask(job, "train", "loader", 0.5)
        node.only_ours = ["--include", f"pid={job.pid}"]
        node.serve("--store", tmp_path, "--look-back", 1.3, "--look-back-after", "2s")
        ask(job, "train", "none", 10)
        assert "slowed from" not in node.log.read_text()
        for _ in range(10):
            ask(job, "train", "loader", 3)
            if "slowed from" in node.log.read_text():
                break
        ask(job, "train", "loader", 2)
        metrics, log = node.metrics(), node.stop()
    print(log)
    (path,) = tmp_path.glob("*-timeline.gputap")
    line = line_of("tests/gpu/faulty_job.py", "the loader line")
    assert log.count("slowed from") == 1
    assert re.search(rf"\[input-pipeline\].*faulty_job.py:{line}\)", log)
    assert not losses(report(path)) and metrics.sum("process_tracing", mode="visits") == 1
