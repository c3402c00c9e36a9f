"""Programs on the simulated GPU."""

import contextlib
import sys
import textwrap
from pathlib import Path

import pytest

from tests import perfetto
from tests.harness import AGENT, BUILD, GPUTAP, INJECTED, SIMLOAD, run, start, wait_for

LIVES = BUILD / "tests/lives"
OWN_STATUS = 42
SANITIZER = next(
    (
        line.split()[2]
        for line in run("ldd", AGENT).stdout.splitlines()
        if "libasan" in line or "libtsan" in line
    ),
    None,
)
unsanitized = pytest.mark.skipif(bool(SANITIZER), reason="it cannot work under a sanitizer")


def python(source, interpreter=sys.executable):
    """The command that runs this source after importing the simulated driver, on line 1."""
    preload = [f"LD_PRELOAD={SANITIZER}", "ASAN_OPTIONS=detect_leaks=0"] if SANITIZER else []
    return [
        "env",
        *preload,
        interpreter,
        "-B",
        "-c",
        "from tests.sim.simcuda import *; import os, sys, time" + textwrap.dedent(source),
    ]


def trace_of(recording, *options):
    command = GPUTAP, "report", recording, "--format", "perfetto", *options
    return perfetto.read(run(*command, text=False, errors=None).stdout)


def has_thread(pid, name):
    with contextlib.suppress(OSError):
        return any(
            path.read_text() == name + "\n" for path in Path(f"/proc/{pid}/task").glob("*/comm")
        )


@contextlib.contextmanager
def running(*options, env=None):
    """simload with a dormant agent, for as long as the block lasts."""
    with start(SIMLOAD, "--seconds", 300, *options, env=INJECTED | (env or {})) as program:
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
        yield program
        assert program.poll() is None, program.stderr.read()


def read_until(stream, text):
    """Returns the lines up to the first that has this text."""
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(stream.readline())
        assert lines[-1], lines
    return lines


def agent_messages(text):
    return [line for line in text.splitlines() if line.startswith("gputap[")]
