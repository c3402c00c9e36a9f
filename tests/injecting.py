"""`record --inject`, and the programs of tests/inject that it is tried on."""

import contextlib
import re
import signal
from pathlib import Path

from tests.harness import BUILD, GPUTAP, PATIENCE, finish, has_process, report, start, wait_for

HOST = BUILD / "tests/host"
STORMS = "storm", "busy-storm"
BUSY = *STORMS, "spin", "libc"


def await_wait(pid):
    wait_for(lambda: "\nState:\tS" in Path(f"/proc/{pid}/status").read_text(), "it to wait")


@contextlib.contextmanager
def host(*words, env=None):
    """A program without the agent, which must have noticed no harm by the end of the block."""
    with start(HOST, *words, env=env) as program:
        assert program.stdout.readline() == "ready\n", program.stderr.read()
        if words[-1] not in BUSY:
            await_wait(program.pid)
        yield program
        assert program.poll() is None, program.stderr.read()
        if words[-1] not in BUSY:  # a signal just ahead of its call would leave it waiting
            await_wait(program.pid)
        program.send_signal(signal.SIGTERM)
        program.wait(PATIENCE)  # with its input open, which may be what it waits for
        assert finish(program) == ("", "")


def start_injection(pid, recording):
    recording.unlink(missing_ok=True)
    return start(GPUTAP, "record", "-q", "-o", recording, "-p", pid, "--inject")


def has_samples(recording):
    return has_process(recording) and report(recording)["samples"]


def inject(pid, recording, until=has_process):
    """Injects, and records until the recording passes the test. Returns gputap's messages."""
    with start_injection(pid, recording) as collector:
        wait_for(lambda: collector.poll() is not None or until(recording), "the agent to answer")
        collector.send_signal(signal.SIGINT)
        return finish(collector)[1]


def weather_storm(life, recording):
    """One injection among hostile threads. Returns the milliseconds for which one was held."""
    with host(life) as program:
        messages = inject(program.pid, recording, until=has_samples)
    return float(re.search(r"threads for ([\d.]+) ms", messages)[1])
