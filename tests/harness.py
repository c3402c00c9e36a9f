"""Runs gputap and the programs that it profiles, for tests and benchmarks."""

import contextlib
import functools
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("BUILD", "build")
GPUTAP = BUILD / "gputap"
AGENT = BUILD / "libgputap.so"
SIMLOAD = BUILD / "simload"
INJECTED = {"CUDA_INJECTION64_PATH": AGENT}
NO_BUDGET = {"GPUTAP_OVERHEAD_BUDGET": "off"}
DEBUG = {"PARCAGPU_DEBUG": 1}
# With regular visits, the first of a command ends 0.3 s after its first launch.
SHORT_FIRST_VISIT = {"GPUTAP_VISIT_EVERY": "1h"}
WINDOWS = {"GPUTAP_TRACING": "windows"}
# What a time from CUDA events can be out by: their noise, and host delays too short to be noticed.
EVENTS_ERROR_NS = 12_000
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
TORCH_LOOPS = [sys.executable, "-m", "tests.bench.torch_loops"]
# Otherwise the leak checker of gcc 12 crashes on the thread-local data of a dlopened library.
os.environ.setdefault("ASAN_OPTIONS", "intercept_tls_get_addr=0")
PATIENCE = int(os.environ.get("PATIENCE", 120))
# A shell's `&` ignores SIGINT, and commands would inherit that. They do not inherit a handler.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


def environment(extra=None):
    clean = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PARCAGPU_", "SUDO_", "SIM_"))
    }
    return (
        clean
        | {"PYTHONPATH": str(ROOT), "BUILD": str(BUILD)}
        | {name: str(value) for name, value in (extra or {}).items()}
    )


def words(command):
    return [word if isinstance(word, bytes) else str(word) for word in command]


def run(*command, env=None, status=0, **options):
    """Runs a command to its end, and checks its exit status unless that is None."""
    with start(*command, env=env, **options) as process:
        out, err = process.communicate(timeout=PATIENCE)
    assert status is None or process.returncode == status, (process.returncode, err)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


@contextlib.contextmanager
def start(*command, env=None, **options):
    """A command in the background. It and its children are killed at the end of the block."""
    defaults = dict(
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="backslashreplace",
        start_new_session=True,
    )
    with subprocess.Popen(words(command), env=environment(env), **defaults | options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process, status=0):
    """Closes a background command's input, waits for it, and returns its output and errors."""
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, (process.returncode, err)
    return out, err


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def comes_true(condition, seconds):
    """Like wait_for, but leaves it to the caller to fail."""
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return result


def report(recording, *options):
    return json.loads(run(GPUTAP, "report", recording, "--format", "json", *options).stdout)


def record(recording, *command, options=(), **settings):
    """Records a command. Returns the JSON report, and the command's result under "result"."""
    result = run(GPUTAP, "record", "-q", "-o", recording, *options, "--", *command, **settings)
    return report(recording) | {"result": result}


def record_running(recording, pid, seconds, *options):
    run(GPUTAP, "record", "-q", "-o", recording, "-p", pid, "-d", seconds, *options)
    return report(recording)


def has_process(recording):
    """Whether a recording that is still being written has heard from an agent."""
    result = run(GPUTAP, "report", recording, "--format", "json", status=None)
    return result.returncode == 0 and json.loads(result.stdout)["processes"]


def is_collecting(recording):
    waits = "GPUTAP_START|did not finish starting|safe moment"
    return has_process(recording) and not re.search(waits, " ".join(report(recording)["notes"]))


@contextlib.contextmanager
def recording_of(pid, recording, *options):
    """Records a running process for as long as the block lasts."""
    recording.unlink(missing_ok=True)
    with start(GPUTAP, "record", "-q", "-o", recording, "-p", pid, *options) as collector:
        wait_for(lambda: collector.poll() or is_collecting(recording), "the agent to start")
        assert not collector.returncode, collector.stderr.read()
        yield collector
        collector.send_signal(signal.SIGINT)
        finish(collector)


@functools.cache
def semaphore_offsets():
    notes = run("readelf", "--notes", AGENT).stdout
    return re.findall(r"Name: (\w+)\n.*Semaphore: (\w+)", notes)


def attached_probes(pid):
    """The names of those whose semaphores are up in this process."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if AGENT.name in line)
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return {
            name
            for name, offset in semaphore_offsets()
            if any(os.pread(memory.fileno(), 2, base + int(offset, 16)))
        }


def folded(recording, *options):
    """Pairs of a call path, as a list of frames, and its nanoseconds."""
    lines = run(GPUTAP, "report", recording, "--format", "folded", *options).stdout.splitlines()
    return [(path.split(";"), int(ns)) for path, ns in (line.rsplit(" ", 1) for line in lines)]


def by_name(profile):
    return {kernel["name"]: kernel for kernel in profile["kernels"]}


def launches(profile):
    return {kernel["name"]: kernel["launches"] for kernel in profile["kernels"]}


def losses(profile):
    return {cause: count for cause, count in profile["lost"].items() if count}


def assert_books_balance(profile):
    lost, counters = profile["lost"], profile["counters"]
    amounts = lost | counters
    fates = "delivered", "later", "expired", "abandoned", "untimed", "unfinished"
    assert counters["admitted_launches"] == sum(amounts.get(f"{x}_launches", 0) for x in fates)
    fates = (
        "stored",
        "earlier",
        "later",
        "ring_full",
        "unmatched",
        "partial_graph",
        "collector_limit",
    )
    assert counters["sent_kernels"] == sum(amounts.get(f"{x}_kernels", 0) for x in fates)


def errors_against(truth, estimate):
    """Relative errors of the total, and of each kernel with 1% of it. Both map names to ns."""
    total = sum(truth.values())
    return sum(estimate.values()) / total - 1, {
        name: estimate.get(name, 0) / ns - 1 for name, ns in truth.items() if ns >= total / 100
    }


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def tell(process, *command):
    process.stdin.write(" ".join(words(command)) + "\n")
    process.stdin.flush()


def answer_of(process):
    answer = process.stdout.readline()
    assert answer, (process.wait(), process.stderr and process.stderr.read())
    return json.loads(answer)


def ask(process, *command):
    """Sends a workload one line, and returns its answer, which is a line of JSON.

    `run WORKLOAD SECONDS` gives each step's seconds; `call LIBRARY FUNCTION` gives its result.
    """
    tell(process, *command)
    return answer_of(process)


def ask_all(processes, *command):
    """The same for several, which work at once."""
    for process in processes:
        tell(process, *command)
    return [answer_of(process) for process in processes]
