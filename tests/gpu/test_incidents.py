"""Running out of memory, the peak, and hangs. Each takes the whole GPU."""

import bisect
import concurrent.futures

import pytest

from tests.gpu.test_pc import line_of
from tests.harness import GPUTAP, INJECTED, ask, recording_of, report, run

ALLOCATORS = {
    "segments": INJECTED,
    "expandable-segments": INJECTED | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
}
LONG_KERNELS = {
    "hang": INJECTED,
    "hang_behind_a_full_queue": INJECTED | {"GPUTAP_STUCK_AFTER": "400ms"},
    "slow_kernels": INJECTED,
}


def line(comment):
    return line_of("tests/gpu/incident_jobs.py", comment)


def record_job(spares, spare, job, recording):
    """Returns what the job answered."""
    with spares.take(spare) as program, recording_of(program.pid, recording):
        return ask(program, "job", "incident_jobs", job)


def shown(recording):
    print(run(GPUTAP, "report", recording).stdout, run(GPUTAP, "advise", recording).stdout)
    return report(recording)


def stuck(profile):
    return [finding for finding in profile["findings"] if finding["id"] == "stuck"]


def first_stuck(recording, cut):
    """The finding as it stood when it first reached the recording. `cut` is a scratch file."""
    whole = recording.read_bytes()

    def is_stuck_within(size):
        cut.write_bytes(whole[:size])
        return "[stuck]" in run(GPUTAP, "advise", cut, status=None).stdout

    cut.write_bytes(whole[: bisect.bisect_left(range(len(whole)), True, key=is_stuck_within)])
    return stuck(report(cut))[0]


@pytest.mark.spares({"leak": INJECTED})
def test_out_of_memory_names_the_leak(spares, recording):
    with spares.take("leak") as program, recording_of(program.pid, recording):
        leaked = ask(program, "job", "incident_jobs", "leak")
        assert program.wait() == 1
    finding = shown(recording)["findings"][0]

    assert (finding["id"], finding["source"]["line"]) == ("out-of-memory", line("the leak"))
    assert finding["figures"]["holder_bytes"] == pytest.approx(leaked, rel=0.05)
    assert finding["figures"]["request_bytes"] == 256 << 20


@pytest.mark.spares(ALLOCATORS)
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_peak_of_a_training_run(spares, recording, allocator):
    used, reserved, allocated = record_job(spares, allocator, "train", recording)
    profile = shown(recording)
    (memory,) = profile["memory"]
    print(used, reserved, allocated, memory["peak_bytes"], profile["gpus"][0]["peak"])

    assert memory["reserved_bytes"] == pytest.approx(reserved, rel=0.01)
    assert memory["allocated_bytes"] == pytest.approx(allocated, rel=0.01)
    assert memory["peak_bytes"] == pytest.approx(used, rel=0.02)
    assert memory["peak_bytes"] == pytest.approx(
        profile["gpus"][0]["peak"]["memory_used_bytes"], rel=0.02
    )


@pytest.fixture(scope="module")
def long_kernels(spares, kept):
    """Each job's recording. They run at once, since their kernels end by the clock."""
    recordings = {name: kept / f"{name}.gputap" for name in LONG_KERNELS}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: record_job(spares, name, name, recordings[name]), recordings))
    return recordings


@pytest.mark.spares(LONG_KERNELS)
class TestLongKernels:
    def test_hang_is_found_with_its_line(self, long_kernels, recording):
        (finding,) = stuck(shown(long_kernels["hang"]))

        assert "spin_kernel" in finding["kernel"] and finding["source"]["line"] == line("the hang")
        assert first_stuck(long_kernels["hang"], recording)["figures"]["age_ns"] < 5e9

    def test_hang_behind_a_full_queue(self, long_kernels):
        (finding,) = stuck(shown(long_kernels["hang_behind_a_full_queue"]))

        assert finding["source"]["line"] == line("the queue's head")

    def test_kernels_of_a_second_are_healthy(self, long_kernels):
        assert not stuck(shown(long_kernels["slow_kernels"]))
