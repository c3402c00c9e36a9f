"""Findings for a GPU that waits for the host, from timelines on the simulator."""

import textwrap

import pytest

from tests.harness import GPUTAP, WINDOWS, record, run
from tests.integration.programs import python
from tests.streams import ids

PRELUDE = """
import threading
stream = Stream()
def work(ms):
    Kernel("work", int(ms * 1e6)).launch(stream)
def load():
    stream.copy(10**5)
"""


def timeline(recording, step, steps=8):
    source = f"{PRELUDE}for _ in range({steps}):" + textwrap.indent(textwrap.dedent(step), "    ")
    source += "\nstream.synchronize()"
    return record(recording, *python(source), options=["--timeline"])


def idle_share(profile):
    (gpu,) = profile["concurrency"]
    return gpu["idle_ns"] / (gpu["idle_ns"] + gpu["busy_ns"])


def test_slow_loader_is_an_input_pipeline(recording):
    profile = timeline(recording, "\ntime.sleep(0.06)\nload()\nwork(20)")
    (finding,) = profile["findings"]
    assert finding["id"] == "input-pipeline"
    assert finding["source"]["line"] == len(PRELUDE.splitlines()) + 2  # the sleep
    assert finding["speedup"] == pytest.approx(1 / (1 - idle_share(profile)), rel=0.1)
    assert finding["speedup"] > 2


def test_without_host_samples_the_next_call_is_named(recording):
    """A CUPTI that is resident from the start leaves no front, and so no way to sample."""
    source = f"{PRELUDE}for _ in range(8): time.sleep(0.06); load(); work(20)"
    profile = record(recording, *python(source), options=["--timeline"], env=WINDOWS)
    assert ids(profile)[0] == "input-pipeline"
    assert "which was in Stream.copy (simcuda.py:" in profile["findings"][0]["evidence"]


def test_loader_is_not_hidden_by_a_short_wait(recording):
    step = "\ntime.sleep(0.06)\nload()\nwork(10)\nstream.synchronize()"
    assert ids(timeline(recording, step))[0] == "input-pipeline"


@pytest.mark.parametrize(
    "call",
    ["pass", "stream.copy(8)", "(other := threading.Thread(target=load)).start(); other.join()"],
    ids=["no copy", "a scalar", "a thread that only copies"],
)
def test_other_slow_code_is_host_bound(recording, call):
    profile = timeline(recording, f"\ntime.sleep(0.06)\n{call}\nwork(20)")
    assert ids(profile) == ["host-bound"] and profile["findings"][0]["speedup"] > 2


def test_gaps_after_a_wait_are_the_waits_fault(recording):
    """Without the wait, the host would be far enough ahead for none of its sleeps to matter."""
    step = "\nwork(100)\n{}\nfor _ in range(5): work(0.1); time.sleep(0.008)"
    profile = timeline(recording, step.format("stream.synchronize()"), 5)
    (finding,), (gpu,) = profile["findings"], profile["concurrency"]
    assert finding["id"] == "over-synchronization"
    assert finding["source"]["function"] == "Stream.synchronize"
    least_ns = 4 * 5 * 7 * 10**6
    assert gpu["idle_by_cause"]["synchronizing"] > least_ns
    # A finding leaves out what came before the first timed step, so its gain is checked as a share.
    assert 1 - 1 / finding["speedup"] > least_ns / (gpu["busy_ns"] + gpu["idle_ns"])
    assert ids(timeline(recording, step.format("pass"), 5)) == []


@pytest.mark.parametrize(
    "separator, finding", [("; ", "over-synchronization"), ("\n    ", "launch-bound")]
)
def test_launches_on_the_line_of_a_wait_are_the_waits_fault(recording, separator, finding):
    """As in `[each.max().item() for each in tensors]`, on a host that is slower than the GPU."""
    step = f"""
launch = driver.sim_launch, byref(stream), byref(Kernel("tiny", 500)), byref(Route(211, 307, 0))
for _ in range(2000):
    driver.sim_stream_synchronize(byref(stream)){separator}launch[0](*launch[1:])
    end = time.monotonic() + 60e-6
    while time.monotonic() < end: pass"""
    assert ids(timeline(recording, step, 1))[0] == finding


def test_code_that_outlasts_the_wait_gets_its_whole_gain(recording):
    profile = timeline(recording, "\nwork(60)\nstream.synchronize()\ntime.sleep(0.08)", 5)
    assert ids(profile) == ["host-bound", "over-synchronization"]
    figures = profile["findings"][0]["figures"]
    assert figures["idle_ns"] / figures["gaps"] > 75 * 10**6


def test_idle_gpu_without_a_finding_is_called_unexplained(recording):
    profile = timeline(recording, "\nwork(10)\ntime.sleep(0.1)", 2)
    assert ids(profile) == [] and idle_share(profile) > 0.5
    assert "Not known: what would keep GPU 0" in run(GPUTAP, "advise", recording).stdout
    timeline(recording, "\nwork(100)", 2)
    assert "Not known" not in run(GPUTAP, "advise", recording).stdout
