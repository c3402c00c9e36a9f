"""Programs whose kernels change, overlap, come and go, on the GPU. Their durations are known."""

import signal

import pytest

from tests.gpu.test_cuda import spin
from tests.harness import BUILD, SHORT_FIRST_VISIT, by_name, launches, record

PROGRAM = BUILD / "tests/gpu_changing"
WITH_AND_WITHOUT_A_VISIT = pytest.mark.parametrize(
    "env", [{}, {"GPUTAP_VISIT_LEAK_MB": 0}], ids=["visit", "events"]
)


def milliseconds(profile):
    return {name: kernel["gpu_ns"] / 1e6 for name, kernel in by_name(profile).items()}


def test_graphs_that_are_launched_once(recording):
    """Fault 24."""
    times = milliseconds(record(recording, PROGRAM, "graphs-for-one-step", env=SHORT_FIRST_VISIT))
    assert times[spin(100)] == pytest.approx(2000, rel=0.05)
    assert times[spin(200)] == pytest.approx(500, rel=0.05)


@pytest.mark.parametrize("program", ["dependent-pairs", "dependent-pairs-in-a-graph"])
def test_dependent_launch_is_not_charged_for_its_wait(recording, program):
    """Fault 27. A follower's own time includes the microsecond or two that it takes to wake."""
    times = milliseconds(record(recording, PROGRAM, program, env=SHORT_FIRST_VISIT))
    assert times["leader()"] == pytest.approx(1000, rel=0.03)
    assert times["follower()"] == pytest.approx(100, rel=0.15)


@pytest.mark.side_by_side
@WITH_AND_WITHOUT_A_VISIT
def test_kernels_of_unloaded_modules_keep_their_names(recording, env):
    """Fault 28."""
    profile = record(recording, PROGRAM, "modules", env=env)
    assert launches(profile) == {f"tuned_{number}": 1 + number % 4 for number in range(200)}


def test_updated_graph_is_counted_and_timed(recording):
    """Fault 29."""
    profile = record(recording, PROGRAM, "updated-graph")
    for name, count in (spin(100), 6000), (spin(300), 2000):
        kernel = by_name(profile)[name]
        assert kernel["launches"] == count and len(kernel["streams"]) == 1
    assert profile["gpu_ns"] == pytest.approx(1200e6, rel=0.05)


def test_killed_program_is_counted_and_timed(recording):
    """Fault 30."""
    profile = record(recording, PROGRAM, "killed", status=128 + signal.SIGTERM)
    assert launches(profile) == {spin(100): 10000, spin(200): 500}
    assert milliseconds(profile) == pytest.approx({spin(100): 1000, spin(200): 100}, rel=0.05)


@pytest.mark.side_by_side
@WITH_AND_WITHOUT_A_VISIT
def test_waves_in_a_green_context(recording, env):
    """Fault 34."""
    profile = record(recording, PROGRAM, "green-context", env=env)
    occupancy = by_name(profile)[spin(100)]["occupancy"]
    assert occupancy["partition_multiprocessors"] == int(profile["result"].stdout)
    assert occupancy["waves"] == pytest.approx(4 / occupancy["blocks"])
    assert "several contexts" not in " ".join(profile["notes"])


@pytest.mark.side_by_side
def test_contexts_that_take_turns_are_noted(recording):
    profile = record(recording, PROGRAM, "two-contexts")
    assert launches(profile) == {spin(100): 40}
    assert "several contexts of one GPU" in " ".join(profile["notes"])
