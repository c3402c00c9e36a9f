"""Running out of memory, the peak, and hangs. Each takes the whole GPU."""

import sys

import pytest

from tests.harness import GPUTAP, ROOT, record, run

SOURCE = (ROOT / "tests/gpu/incident_jobs.py").read_text().splitlines()


def line(comment):
    return next(number for number, text in enumerate(SOURCE, 1) if text.endswith(comment))


def recorded(path, job, **settings):
    profile = record(path, sys.executable, "-m", "tests.gpu.incident_jobs", job, **settings)
    print(
        profile["result"].stdout,
        run(GPUTAP, "report", path).stdout,
        run(GPUTAP, "advise", path).stdout,
    )
    return profile


def stuck(profile):
    return [finding for finding in profile["findings"] if finding["id"] == "stuck"]


def test_out_of_memory_names_the_leak(recording):
    profile = recorded(recording, "leak", status=1)
    finding = profile["findings"][0]

    assert (finding["id"], finding["source"]["line"]) == ("out-of-memory", line("# the leak"))
    assert finding["figures"]["holder_bytes"] == pytest.approx(
        int(profile["result"].stdout), rel=0.05
    )
    assert finding["figures"]["request_bytes"] == 256 << 20


@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
def test_peak_of_a_training_run(recording, allocator):
    profile = recorded(recording, "train", env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    used, reserved, allocated = map(int, profile["result"].stdout.split())
    (memory,) = profile["memory"]

    assert memory["reserved_bytes"] == pytest.approx(reserved, rel=0.01)
    assert max(memory["series"]["used_bytes"]) == pytest.approx(allocated, rel=0.01)
    assert memory["peak_bytes"] == pytest.approx(used, rel=0.02)
    assert memory["peak_bytes"] == pytest.approx(
        profile["gpus"][0]["peak"]["memory_used_bytes"], rel=0.02
    )


def test_hang_is_found_with_its_line(recording):
    (finding,) = stuck(profile := recorded(recording, "hang"))
    start_ns = profile["pauses"][0]["start_ns"]
    early = run(GPUTAP, "advise", recording, "--to", f"{start_ns / 1e9 + 5}s").stdout

    assert "spin_kernel" in finding["kernel"] and finding["source"]["line"] == line("# the hang")
    assert "[stuck]" in early


def test_hang_behind_a_full_queue(recording):
    profile = recorded(recording, "hang_behind_a_full_queue", env={"GPUTAP_STUCK_AFTER": "400ms"})
    (finding,) = stuck(profile)

    assert finding["source"]["line"] == line("# the queue's head")


def test_kernels_of_a_second_are_healthy(recording):
    assert not stuck(recorded(recording, "slow_kernels"))
