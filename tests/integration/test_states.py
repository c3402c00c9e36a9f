"""Dormant, collecting and resting, as collectors come and go."""

import json
import os
import signal
import time
from pathlib import Path

import pytest

from tests.harness import (
    AGENT,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    SIMLOAD,
    assert_books_balance,
    attached_probes,
    by_name,
    finish,
    has_process,
    is_collecting,
    launches,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    tell,
    wait_for,
)
from tests.integration.programs import LIVES, has_thread, python, read_until, running, unsanitized


def has_cupti(pid):
    return "libcupti" in Path(f"/proc/{pid}/maps").read_text()


def test_dormant_agent_leaves_cupti_alone_while_another_is_recorded(recording):
    """Faults 1 and 6."""
    with running() as program:
        assert record(recording, SIMLOAD, "--seconds", 0.4)["samples"]
        assert not has_cupti(program.pid)
        assert [p["pid"] for p in record_running(recording, program.pid, 0.3)["processes"]] == [
            program.pid
        ]
        assert has_cupti(program.pid)


@pytest.mark.threads
@pytest.mark.parametrize(
    "version, tracing",
    [(130001, "windows"), (130000, "continuous"), (28, "continuous"), (26, "continuous")],
)
def test_collectors_come_and_go(recording, version, tracing):
    """Faults 3, 4, 5 and 17. On the old versions, turning tracing off would abort."""
    env = {"PARCAGPU_DEBUG": 1, "SIM_CUPTI_VERSION": version, "GPUTAP_TRACING": tracing}
    with running("--threads", 8, "--eager-rate", 1000, env=env | NO_BUDGET) as program:
        for _ in range(5):
            profile = record_running(recording, program.pid, 0.2)
            assert all(
                name.split()[-1].startswith(("sim_", "int)", "float*")) for name in by_name(profile)
            )
            assert profile["graphs"] and profile["samples"]
            assert profile["processes"][0]["continuous_tracing"] == (version < 130001)
            read_until(program.stderr, "resting")


def test_second_collector_and_killed_collector(recording, tmp_path):
    """Fault 17."""
    with running(env={"PARCAGPU_DEBUG": 1}) as program:
        with start(GPUTAP, "record", "-o", tmp_path / "first", "-p", program.pid) as first:
            wait_for(
                lambda: has_process(tmp_path / "first") and report(tmp_path / "first")["samples"],
                "samples",
            )
            second = record_running(recording, program.pid, 1)
            first.kill()
        assert len(second["kernels"]) == 9
        assert second["launches"] == pytest.approx(11300 * second["duration_ns"] / 1e9, rel=0.3)
        read_until(program.stderr, "resting")
    result = run(GPUTAP, "report", tmp_path / "first")
    assert "cut short" in result.stderr and "sim_gemm" in result.stdout


@pytest.mark.parametrize("is_killed", [False, True], ids=["exits", "killed"])
def test_leaving_collector_leaves_no_probe(recording, is_killed):
    """Linux 6.18 gives up removing a probe if the thread that asked for that is killed."""
    options = "-o", recording, "-d", 0.2, "--timeline", "--all"
    with running() as program:
        with start(GPUTAP, "record", *options, "-p", program.pid) as collector:
            wanted = {"message", "timeline", "keep_all"}
            wait_for(lambda: wanted <= attached_probes(program.pid), "the probes")
            wait_for(lambda: wanted - attached_probes(program.pid), "the first to go")
            if is_killed:
                os.killpg(collector.pid, signal.SIGKILL)
                wait_for(lambda: not attached_probes(program.pid), "the others to go")
            collector.wait()
            assert not attached_probes(program.pid)


def test_bursts_arrive_while_the_program_is_silent():
    """Fault 9."""
    program = python(
        """
        for line in sys.stdin:
            Kernel(line.strip()).launch()
        """
    )
    with start(GPUTAP, "events", "--", *program) as collector:
        for name in "first", "second":
            tell(collector, name)
            assert json.loads(read_until(collector.stdout, '"kernel"')[-1])["name"] == name
            time.sleep(1)
        finish(collector)


def test_stalled_collector_counts_drops_and_keeps_weights(recording, tmp_path):
    """Fault 14."""
    command = [
        SIMLOAD,
        "--seconds",
        4,
        "--eager-rate",
        0,
        "--graph-rate",
        60,
        "--graph-nodes",
        10000,
        "--truth",
        tmp_path / "truth",
    ]
    env = NO_BUDGET | {"PARCAGPU_GRAPH_RATE_LIMIT": 40}
    with start(GPUTAP, "record", "-q", "-o", recording, "--", *command, env=env) as collector:
        wait_for(lambda: has_process(recording), "the start")
        collector.send_signal(signal.SIGSTOP)
        read_until(collector.stderr, "simload:")
        time.sleep(0.5)
        collector.send_signal(signal.SIGCONT)
        finish(collector)
    profile, truth = report(recording), json.loads((tmp_path / "truth").read_text())
    assert profile["lost"]["ring_full_kernels"] > 0
    assert [process["ended"] for process in profile["processes"]] == ["exit"]
    assert_books_balance(profile)
    assert launches(profile) == launches(truth)
    assert profile["gpu_ns"] == pytest.approx(sum(k["gpu_ns"] for k in truth["kernels"]), rel=0.01)


def test_children_are_followed(recording):
    script = f"{SIMLOAD} --seconds 0.3 & sleep 0.2; {SIMLOAD} --seconds 0.1; wait"
    profile = record(recording, "sh", "-c", script)
    assert [process["name"] for process in profile["processes"]] == ["simload"] * 2
    assert profile["launches"] == 11300 * 0.4


def test_children_of_a_running_process_are_followed(recording):
    script = f"{SIMLOAD} --seconds 300 & read go; {SIMLOAD} --seconds 300"
    with start("sh", "-c", script, env=INJECTED | {"PARCAGPU_DEBUG": 1}) as parent:
        read_until(parent.stderr, "loaded")
        with recording_of(parent.pid, recording):
            tell(parent, "go")
            wait_for(lambda: len(has_process(recording)) == 2, "the second child")
    assert report(recording)["complete"]


def test_recording_ends_with_the_process(recording):
    command = python(
        """
        import select
        kernel = Kernel("work", 100_000)
        while not select.select([sys.stdin], [], [], 0.001)[0]:
            kernel.launch()
        """
    )
    with start(*command, env=INJECTED | {"PARCAGPU_DEBUG": 1}) as program:
        read_until(program.stderr, "loaded")
        with start(GPUTAP, "record", "-o", recording, "-p", program.pid) as collector:
            wait_for(lambda: is_collecting(recording) and report(recording)["samples"], "a sample")
            finish(program)
            finish(collector)
    assert report(recording)["complete"]


@unsanitized
def test_preload_alone(recording):
    plain = run(
        "sh", "-c", "ls /proc/$$/task | wc -l", env={"LD_PRELOAD": AGENT, "PARCAGPU_DEBUG": 1}
    )
    assert (plain.stdout, plain.stderr) == ("1\n", "")
    with start(
        SIMLOAD, "--seconds", 300, env={"LD_PRELOAD": AGENT, "PARCAGPU_DEBUG": 1}
    ) as program:
        read_until(program.stderr, "loaded")
        assert record_running(recording, program.pid, 0.3)["samples"]


@pytest.mark.parametrize("version, tracing", [(130001, "windows"), (26, "continuous")])
def test_late_start_holds_threads_that_make_graphs(recording, version, tracing):
    """The simulator aborts if CUPTI starts under such a thread."""
    env = INJECTED | {"SIM_CUPTI_VERSION": version, "GPUTAP_TRACING": tracing}
    with start(LIVES, "hostile", 100, 4, env=env) as program:
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
        profile = record_running(recording, program.pid, 0.5)
        assert program.poll() is None
    assert profile["samples"] and profile["processes"][0]["tracing"] == "resident"
