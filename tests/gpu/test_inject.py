"""`record --inject` on fresh PyTorch processes."""

import signal

import pytest

from tests.gpu.conftest import LONG
from tests.harness import (
    TORCH_LOOPS,
    answer_of,
    ask,
    finish,
    folded,
    has_process,
    report,
    start,
    tell,
    wait_for,
)
from tests.injecting import start_injection

PROCESSES = 30 if LONG else 4
DECODE = "digests", "eager-decode"


def has_python_line(recording):
    return any("(model.py:" in frame for path, _ in folded(recording) for frame in path)


@pytest.mark.side_by_side
@pytest.mark.parametrize("number", range(PROCESSES))
def test_gives_kernels_and_python_lines_with_results_unchanged(recording, number):
    """Every second process is decoding when gputap comes, and the others wait for input."""
    is_busy = number % 2
    with start(*TORCH_LOOPS) as program:
        expected = ask(program, *DECODE, 0)
        if is_busy:
            tell(program, *DECODE, 3)
        with start_injection(program.pid, recording) as collector:
            first_line = collector.stderr.readline()
            print(first_line)
            assert "loaded libgputap.so" in first_line
            assert not is_busy or answer_of(program) == expected

            def is_profiled():
                assert ask(program, *DECODE, 0.5) == expected and collector.poll() is None
                return has_process(recording) and has_python_line(recording)

            wait_for(is_profiled, "a kernel with its Python line")
            collector.send_signal(signal.SIGINT)
            finish(collector)
        assert ask(program, *DECODE, 0.5) == expected
        finish(program)
    profile = report(recording)
    print(profile["notes"])
    assert profile["samples"] and not profile["processes"][0]["off"]
