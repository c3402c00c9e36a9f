"""Steps, idle time and modules of a PyTorch training job on the GPU."""

import concurrent.futures
import statistics

import pytest

from tests.gpu.conftest import LONG
from tests.gpu.test_pc import line_of
from tests.harness import GPUTAP, INJECTED, ask, losses, recording_of, report, run

pytestmark = pytest.mark.spares({"faulty-job": INJECTED})
SECONDS = 3
TRUE_STEPS = 16
FAULTS = {"loader": "input-pipeline", "wait": "over-synchronization"}


@pytest.fixture(scope="module")
def job(spares):
    with spares.take("faulty-job") as program:
        ask(program, "train", "loader,wait", 0.5)
        yield program


def mean_step(job, faults):
    ask(job, "train", faults, 0.2)  # the host gets as far ahead as it will
    return statistics.fmean(ask(job, "train", faults, 0.8))


@pytest.fixture(scope="module")
def healthy_step(job):
    return mean_step(job, "none")


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
@pytest.mark.parametrize("faults", [*FAULTS, *(["loader,wait"] if LONG else [])])
def test_finding_names_the_line(job, healthy_step, recording, faults, options):
    fault, true_speedup = faults.split(",")[0], mean_step(job, faults) / healthy_step
    command = GPUTAP, "record", "-q", "-o", recording, "-p", job.pid, "-d", 1.5, *options
    with concurrent.futures.ThreadPoolExecutor() as pool:
        collector = pool.submit(run, *command)
        ask(job, "train", faults, SECONDS)
        collector.result()
    profile = report(recording)
    print(true_speedup, [(each["id"], each["speedup"]) for each in profile["findings"]])
    top = profile["findings"][0]
    assert top["id"] == FAULTS[fault]
    assert top["source"]["line"] == line_of("tests/gpu/faulty_job.py", f"the {fault} line")
    assert 1 / 1.5 < (1 - 1 / top["speedup"]) / (1 - 1 / true_speedup) < 1.5


def test_steps_and_modules_of_a_healthy_job(job, recording):
    with recording_of(job.pid, recording):
        times = ask(job, "train", "none", SECONDS + 1)
    ask(job, "train", "none", 0.5)  # CUPTI leaves, and the clocks stay as they are
    truth, profile = ask(job, "module_times", TRUE_STEPS), report(recording)
    steps, modules = profile["processes"][0]["steps"], profile["modules"]
    errors = {
        (row["path"], key): row[key] / len(times) / truth[row["path"]][index] - 1
        for row in modules
        for index, key in enumerate(["forward_ns", "backward_ns"])
        if row["path"] and truth[row["path"]][index] > steps["gpu_ns"] / 100
    }
    print(steps, statistics.median(times), losses(profile), profile["notes"])
    print(len(errors), "totals; the worst:", sorted(errors.items(), key=lambda e: -abs(e[1]))[:4])
    assert profile["findings"] == [] and steps["count"] == len(times)
    assert steps["p50_ns"] == pytest.approx(statistics.median(times) * 1e9, rel=0.02)
    assert profile["gpu_ns_with_own_line"] > 0.95 * profile["gpu_ns"]
    for key in "forward_ns", "backward_ns":
        assert max(modules, key=lambda row: row[key])["path"] == "layers.2"
    assert len(errors) > 16 and {key: e for key, e in errors.items() if abs(e) > 0.05} == {}
    assert {"aten::addmm", "aten::mm"} <= {row["name"] for row in profile["operators"]}
    assert profile["ranges"][0]["name"] == "Optimizer.step#Adam.step"
