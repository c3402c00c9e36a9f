"""Processes that die, skip their exit handlers, or cannot be followed."""

import platform
import signal

import pytest

from tests.harness import (
    GPUTAP,
    INJECTED,
    assert_books_balance,
    by_name,
    launches,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import python, running, unsanitized

EXIT_GROUP = {"x86_64": 231, "aarch64": 94}[platform.machine()]  # the system call
TRANSPORTS = pytest.mark.parametrize("transport", ["bpf", "memory"])
WORK = """
        def work(name, count):
            kernel = Kernel(name, 100_000)
            for i in range(count):
                kernel.launch()
                if i % 100 == 99:
                    synchronize()
"""


def holds_ledger(pid):
    return "gputap-ledger" in run("ls", "-l", f"/proc/{pid}/fd", status=None).stdout


def has_note(profile, text):
    return any(text in note for note in profile["notes"])


@TRANSPORTS
@pytest.mark.parametrize("death", [signal.SIGTERM, signal.SIGKILL], ids=lambda each: each.name)
def test_counts_survive_a_signal(recording, transport, death):
    """Fault 30."""
    command = python(
        WORK
        + f"""
        import threading
        work("first", 5000)
        (thread := threading.Thread(target=work, args=("last", 100))).start(), thread.join()
        os.kill(os.getpid(), {death})
        """
    )
    profile = record(recording, *command, options=["--transport", transport], status=128 + death)
    assert launches(profile) == {"first": 5000, "last": 100}
    assert profile["processes"][0]["ended"] == "signal" and profile["exit_signal"] == death
    assert has_note(profile, "All its launches are counted") and has_note(profile, "Rough total")
    assert_books_balance(profile)


def test_total_is_rough_if_a_kill_cuts_a_long_wait_short(recording):
    command = python(
        WORK
        + """
        import threading
        work("task", 15_000)
        Kernel("task", 60_000_000_000).launch()
        threading.Timer(1, os.kill, (os.getpid(), 9)).start()
        synchronize()
        """
    )
    profile = record(recording, *command, status=128 + 9)
    assert profile["gpu_ns"] > 1.4e9 and has_note(profile, "before the abrupt end")


@unsanitized
@TRANSPORTS
def test_work_is_timed_before_an_exit_without_handlers(recording, transport):
    """Fault 30: that is how Python's forked workers end."""
    command = python(WORK + "        work('task', 500)\n        os._exit(3)")
    profile = record(recording, *command, options=["--transport", transport], status=3)
    assert by_name(profile)["task"]["gpu_ns"] == pytest.approx(50e6, rel=0.01)
    assert profile["processes"][0]["ended"] == "exit" and profile["exit_status"] == 3
    assert not has_note(profile, "Rough total")
    assert_books_balance(profile)


@pytest.mark.parametrize(
    "end, ended",
    [
        ("os.kill(os.getpid(), 9)", "signal"),
        (f"ctypes.CDLL(None).syscall({EXIT_GROUP}, 0)", "exit"),
        ("os.execvp('sleep', ['sleep', '0.1'])", "exit"),
    ],
    ids=["signal", "exit_group", "exec"],
)
def test_recording_says_how_a_process_ended(recording, end, ended):
    """Fault 33. Its parent never waits for it, so that any Linux can tell."""
    command = python(WORK + f"        work('task', 100), input(), {end}")
    with start(*command, env=INJECTED) as program:
        wait_for(lambda: "libgputap" in open(f"/proc/{program.pid}/maps").read(), "the agent")
        with recording_of(program.pid, recording) as collector:
            print(file=program.stdin, flush=True)
            collector.wait()
    (process,) = report(recording)["processes"]
    assert (process["ended"], process["ended_abruptly"]) == (ended, True)


@unsanitized
def test_exit_of_a_vfork_child_does_not_end_profiling(recording):
    command = python(
        WORK
        + """
        import contextlib, subprocess
        work("before", 100)
        with contextlib.suppress(FileNotFoundError):
            subprocess.run(["/nowhere"])
        work("after", 100)
        """
    )
    assert launches(record(recording, *command)) == {"before": 100, "after": 100}


def test_counts_of_a_running_process_survive_a_signal(recording):
    """Fault 30, for a collector that came later. The sites need several steps of the ledger."""
    command = python(
        WORK
        + """
        print("ready", flush=True), input()
        for i in range(1000):
            work(f"kernel_{i}", 3)
        os.kill(os.getpid(), 9)
        """
    )
    with start(*command, env=INJECTED) as program:
        program.stdout.readline()
        with recording_of(program.pid, recording) as collector:
            wait_for(lambda: holds_ledger(collector.pid), "the collector to find the ledger")
            print(file=program.stdin, flush=True)
            collector.wait()
    profile = report(recording)
    assert launches(profile) == {f"kernel_{i}": 3 for i in range(1000)}
    assert has_note(profile, "All its launches are counted")


def test_death_without_a_ledger_makes_the_total_a_lower_bound(recording):
    command = python("\nwhile True: Kernel('kernel', 100_000).launch(), time.sleep(0.01)")
    with start("prlimit", "--fsize=1000000", *command, env=INJECTED) as program:
        wait_for(lambda: "libgputap" in open(f"/proc/{program.pid}/maps").read(), "the agent")
        with recording_of(program.pid, recording) as collector:
            program.kill()
            collector.wait()
    profile = report(recording)
    assert profile["at_least"] and has_note(profile, "last 0.1 s of launches is missing")


def test_process_that_outlives_the_recording_has_not_ended(recording):
    """Fault 36."""
    with running() as program:
        profile = record_running(recording, program.pid, 0.3)
    assert profile["processes"][0]["ended"] is None and "exit_status" not in profile
    assert profile["counters"]["later_launches"] < profile["counters"]["admitted_launches"] / 2
    assert_books_balance(profile)


def test_child_with_a_cleared_environment_is_named(recording):
    """Fault 31."""
    child = python(WORK + "        work('child', 1000), time.sleep(1)")
    cleared = "env", "-u", "CUDA_INJECTION64_PATH"
    script = 'n=$1; shift; "$@" & shift "$n"; "$@"; wait'
    profile = record(recording, "sh", "-c", script, "sh", len(cleared), *cleared, *child)
    (missed,), (process,) = profile["missed_processes"], profile["processes"]
    assert missed["name"].startswith("python") and missed["pid"] != process["pid"]
    assert profile["at_least"] and has_note(profile, f"(PID {missed['pid']}) loaded CUDA")


@pytest.mark.parametrize(
    "end, status, cause",
    [("os.kill(os.getpid(), 9)", 137, "ended by a signal"), ("sys.exit(1)", 1, "failed")],
)
def test_gate_refuses_a_command_that_did_not_finish(tmp_path, end, status, cause):
    """Fault 33."""
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    record(whole, *python(WORK + "        work('task', 9000)"))
    record(
        cut, *python(WORK + f"        work('task', 3000), time.sleep(0.5), {end}"), status=status
    )
    result = run(GPUTAP, "diff", whole, cut, "--fail-above", 5, status=2)
    assert str(cut) in result.stderr and cause in result.stderr
    assert "The command" in run(GPUTAP, "diff", whole, cut).stdout
