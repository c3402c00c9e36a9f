"""CUDA C programs on the GPU. Numbered faults are the rows of tests/README.md."""

import collections
import json
import re

import pytest

from tests.gpu.conftest import FOR_THREADS
from tests.harness import (
    AGENT,
    BUILD,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    WINDOWS,
    assert_books_balance,
    by_name,
    finish,
    launches,
    losses,
    record,
    record_running,
    run,
    start,
)

SCENARIOS = BUILD / "tests/gpu_scenarios"
FAST = NO_BUDGET | {"PARCAGPU_RATE_LIMIT": 500, "PARCAGPU_GRAPH_RATE_LIMIT": 300}


def spin(microseconds):
    return f"void spin<{microseconds}>()"


@pytest.fixture
def for_threads(resident):
    if resident not in FOR_THREADS.values():
        pytest.skip("this CUPTI is unsafe under threads that launch graphs")


def test_no_duration_is_wrong_and_graphs_are_whole(resident, for_threads):
    """Fault 5 too: the graphs are older than the collector."""
    with start(SCENARIOS, "known-durations", env=INJECTED | resident | FAST) as program:
        assert program.stdout.readline() == "ready\n"
        lines = run(GPUTAP, "events", "-p", program.pid, "-d", 3).stdout.splitlines()
        finish(program)
    events = [json.loads(line) for line in lines]
    kernels = [event for event in events if event["type"] == "kernel"]
    excess = [
        kernel["end_ns"] - kernel["start_ns"] - 1000 * int(re.search(r"\d+", kernel["name"])[0])
        for kernel in kernels
    ]
    sizes = collections.Counter(
        kernel["correlation_id"] for kernel in kernels if kernel["graph_id"]
    )
    print(
        f"{len(kernels)} records, {len(sizes)} graph launches, "
        f"{min(excess)} to {max(excess)} ns over the true time"
    )
    assert len(kernels) >= 100_000 and len(kernels) - sum(sizes.values()) >= 1000
    wrong = [ns for ns in excess if not -1100 <= ns <= 8000]
    assert not wrong, f"{len(wrong)} of {len(excess)} are wrong: {wrong[:20]}"
    # The last few were cut off when the collector left.
    assert {sizes[launch] for launch in sorted(sizes)[: len(sizes) * 3 // 4]} == {20}
    assert not any(event["type"] == "lost" for event in events)


@pytest.mark.parametrize("options", [[], ["--all"]], ids=["sampled", "all"])
@pytest.mark.side_by_side
def test_each_entry_point_counts_once(recording, cupti, options):
    """Fault 13."""
    profile = record(recording, SCENARIOS, "routes", options=options, env=cupti | NO_BUDGET)
    assert launches(profile) == {spin(n): 100 for n in (1, 2, 3, 4, 5, 6, 7, 10)}
    assert losses(profile) == {}
    assert_books_balance(profile)
    assert not options or profile["samples"] == 800


def growth(profile):
    """Of host and GPU memory, from the scenario's second look to its last."""
    host, free = zip(*(map(int, line.split()) for line in profile["result"].stdout.splitlines()))
    print("host KB", [size >> 10 for size in host], profile["samples"], "timed")
    return host[-1] - host[1], free[1] - free[-1]


@pytest.mark.parametrize("scenario", ["replays", "crowded-replays"])
def test_memory_is_flat_over_replays_with_copies(recording, resident, scenario):
    """Fault 2. At these limits a leak at each traced replay would show."""
    limits = NO_BUDGET | {"PARCAGPU_RATE_LIMIT": 1000, "PARCAGPU_GRAPH_RATE_LIMIT": 1000}
    profile = record(recording, SCENARIOS, scenario, env=resident | limits)
    kernel, (host, gpu) = by_name(profile)[spin(10)], growth(profile)
    assert kernel["launches"] == 100_000 and 9000 < kernel["p50_ns"] <= kernel["p99_ns"] < 14000
    assert host < 512 << 10 and gpu == 0 and losses(profile) == {}


def test_half_written_records_are_counted(recording, resident, for_threads):
    profile = record(recording, SCENARIOS, "flushed-replays", options=["--all"], env=resident)
    print(profile["samples"], "timed;", losses(profile))
    assert profile["result"].stdout == "150000\n" and not profile["processes"][0]["off"]
    assert profile["launches"] == 150_000 and profile["samples"] > 100_000
    assert_books_balance(profile)


@pytest.mark.side_by_side
def test_leak_after_a_graph_is_announced(recording, resident):
    profile = record(recording, SCENARIOS, "launches-after-a-graph", env=resident)
    assert growth(profile)[0] < 1 << 20 or "leaking" in profile["result"].stderr


def test_delayed_start_avoids_that_leak(recording):
    command = "env", "GPUTAP_START=1.5s", SCENARIOS, "launches-after-a-graph"
    profile = record(recording, *command, env=WINDOWS)
    assert growth(profile)[0] < 1 << 20 and profile["launches"] > 200_000


def test_long_kernel_is_one_record(recording):
    """Fault 10."""
    (kernel,) = record(recording, SCENARIOS, "long-kernel")["kernels"]
    assert (kernel["samples"], kernel["gpu_ns"]) == (1, pytest.approx(5e9, rel=1e-3))


@pytest.mark.side_by_side
def test_nested_graphs_are_unharmed(recording, cupti):
    """Fault 11."""
    profile = record(recording, SCENARIOS, "nested-graphs", env=cupti | NO_BUDGET)
    print(
        {
            kernel["name"][:18]: (kernel["launches"], kernel["p99_ns"])
            for kernel in profile["kernels"]
        },
        losses(profile),
        profile["notes"],
    )
    assert profile["result"].stdout == "0 2000\n"
    assert [graph["launches"] for graph in profile["graphs"]] == [2000, 2000]
    assert launches(profile)[spin(10)] == 2000


@pytest.mark.side_by_side
def test_forks_count_nothing_twice(recording, cupti):
    """Fault 8."""
    assert launches(record(recording, SCENARIOS, "forks", env=cupti)) == {spin(10): 20}
    assert record(recording, SCENARIOS, "init-only", env=cupti)["processes"][0]["off"] is None


def test_exit_while_other_threads_launch(recording, cupti):
    assert record(recording, SCENARIOS, "exit-while-launching", env=cupti, status=3)["samples"]


def test_preload_alone_injects(recording):
    with start(SCENARIOS, "known-durations", env={"LD_PRELOAD": AGENT}) as program:
        program.stdout.readline()
        assert "ok    driver" in run(GPUTAP, "doctor", program.pid).stdout
        assert record_running(recording, program.pid, 0.5)["samples"]
        finish(program)


@pytest.mark.side_by_side
def test_parcas_probes_see_each_launch_once(recording):
    """These turn the runtime's callbacks on as well."""
    profile = record(recording, SCENARIOS, "routes", options=["--provider", "parcagpu", "--all"])
    assert launches(profile) == {spin(n): 100 for n in (1, 2, 3, 4, 5, 6, 7, 10)}
    assert losses(profile) == {}
