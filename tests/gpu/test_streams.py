"""Timelines and findings on the GPU. With RECORDINGS set, the recordings are kept there."""

import collections
import os

import pytest

from tests import perfetto
from tests.bench import timeline
from tests.gpu.conftest import LONG
from tests.harness import BUILD, GPUTAP, losses, record, report, run
from tests.streams import EXAMPLES, assert_findings_are_right, ids

CONNECTIONS = "CUDA_DEVICE_MAX_CONNECTIONS"
QUEUES = (1, 2, 4, 8, 16, 32) if LONG else (8, 32)
NOISE = 0.05  # of a gain, which is measured in other runs than the recorded one
WITH_PYTORCH = pytest.mark.spares({"timeline": timeline.OUR_ENVIRONMENT, "torch-profiler": {}})


def example(name, variant):
    return BUILD / "examples/streams" / name, variant


def milliseconds(command, env=None):
    return float(run(*command, env=env).stdout.split()[0])


def measure(name):
    return [milliseconds(example(name, variant)) for variant in ("slow", "fixed")]


def assert_is_upper_limit(limit, name, first_run):
    """A slow spell of the host only adds time, so each variant's best of up to 3 runs counts."""
    runs = [first_run]
    while True:
        before, after = map(min, zip(*runs))
        if limit >= (1 - NOISE) * (before - after):
            return
        assert len(runs) < 3, f"{limit:.1f} ms is less than the gain; slow and fixed took {runs}"
        runs.append(measure(name))


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_has_its_finding_until_it_is_fixed(kept, name):
    slow, fixed = (
        record(kept / f"{name}-{variant}.gputap", *example(name, variant), options=["--timeline"])
        for variant in ("slow", "fixed")
    )
    before, after = measure(name)
    print(f"{before} ms to {after} ms, {before / after:.2f}×; then {ids(fixed)}")
    print([(each["id"], each["gain"], each["gain_ns"]) for each in slow["findings"]])
    assert losses(slow) == losses(fixed) == {}
    assert_findings_are_right(name, slow, fixed)
    finding = slow["findings"][0]
    ratio = finding["gain_ns"] / 1e6 / (before - after)
    assert ratio > 0.5 and (finding["upper_limit"] or ratio < 2)
    if finding["upper_limit"]:
        assert_is_upper_limit(finding["gain_ns"] / 1e6, name, [before, after])


def test_hardware_queue_table(recording):
    command, rates, estimates = example("hardware-queues", "slow"), {}, {}
    for queues in QUEUES:
        profile = record(recording, *command, options=["--timeline"], env={CONNECTIONS: queues})
        rates[queues] = 6400 / milliseconds(command, {CONNECTIONS: queues}) * 1e3
        estimates[queues] = [each["speedup"] for each in profile["findings"]]
        print(queues, f"{rates[queues]:.0f} queries/s", ids(profile), estimates[queues])
        assert profile["concurrency"][0]["queues"] == queues
        assert ("hardware-queues" in ids(profile)) == (queues < 32)
    assert 0.5 < estimates[8][0] / (rates[32] / rates[8]) < 2


@pytest.fixture(scope="module")
def comparisons(kept, spares):
    with spares.take("timeline") as ours, spares.take("torch-profiler") as theirs:
        return timeline.compare(ours, theirs, kept, rounds=int(os.environ.get("ROUNDS", 1)))


@WITH_PYTORCH
@pytest.mark.parametrize("workload", timeline.STEPS)
def test_timeline_has_what_torch_profiler_has(kept, comparisons, workload):
    path, theirs = kept / f"{workload}.gputap", comparisons[workload]["seen"]
    print(timeline.describe(workload, comparisons[workload]))
    trace = run(GPUTAP, "report", path, "-f", "perfetto", "--full-names", text=False, errors=None)
    ours = collections.Counter(
        each["name"].replace(" ", "")
        for each in perfetto.read(trace.stdout)[1]
        if " stream " in each["track"]
    )
    names = {
        "Memcpy HtoD": "copyhosttodevice",
        "Memcpy DtoH": "copydevicetohost",
        "Memcpy DtoD": "copydevicetodevice",
        "Memset": "memset",
    }
    expected = collections.Counter()
    for name, count in theirs.items():
        expected[names.get(name.split(" (")[0], name.replace(" ", ""))] += count
    print(sum(ours.values()), "operations", ids(report(path)))
    assert ours == expected and ours["copyhosttodevice"]
    assert losses(report(path)) == {}


@WITH_PYTORCH
def test_healthy_training_has_no_finding(kept, comparisons):
    profile = report(kept / "training.gputap")
    assert profile["concurrency"][0]["operations"] > 1000 and ids(profile) == []
