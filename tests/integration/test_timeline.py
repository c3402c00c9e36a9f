"""Timelines: captured on the simulator, and stored ones from a GPU."""

import json
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from tests import perfetto
from tests.harness import (
    EVENTS_ERROR_NS,
    GPUTAP,
    INJECTED,
    WINDOWS,
    ROOT,
    SIMLOAD,
    ask,
    by_name,
    finish,
    losses,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import agent_messages, python, running, trace_of
from tests.streams import EXAMPLES, assert_findings_are_right, ids

TIMELINE = ["--timeline"]
STORED = ROOT / "tests/data/streams"
MS = 10**6


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def on_streams(slices):
    return [each for each in slices if " stream " in each["track"]]


@pytest.mark.threads
def test_it_is_complete_and_exact(recording, tmp_path):
    load = SIMLOAD, "--seconds", 0.5, "--threads", 3, "--truth", tmp_path / "truth"
    profile = record(recording, *load, options=TIMELINE)
    truth = json.loads((tmp_path / "truth").read_text())
    assert {
        name: (row["samples"], row["gpu_ns_high"]) for name, row in by_name(profile).items()
    } == {name: (row["launches"], row["gpu_ns"]) for name, row in by_name(truth).items()}
    (gpu,) = profile["concurrency"]
    assert sum(level * ns for level, ns in enumerate(gpu["overlap_ns"])) == profile["gpu_ns"]
    assert sum(gpu["idle_by_cause"].values()) == gpu["idle_ns"] == gpu["overlap_ns"][0]
    assert sorted((use["stream"], use["queues"]) for use in gpu["streams"]) == [
        (7, [7]),
        (8, [0]),
        (9, [1]),
    ]
    assert losses(profile) == {}


def test_figures_of_a_known_schedule(recording):
    command = python(
        """
        compute, other, copies = Stream(), Stream(), Stream()
        Kernel("compute", 100 * 10**6).launch(compute)
        other.follow(compute)
        Kernel("ncclDevKernel_AllReduce", 60 * 10**6).launch(other)
        Kernel("more", 20 * 10**6).launch(compute)
        copies.follow(compute)
        copies.copy(50 * 50 * 10**6)
        copies.synchronize()
        push("loading")
        time.sleep(0.2)
        Kernel("last", 10**6).launch(compute)
        pop()
        compute.synchronize()
        """
    )
    (gpu,) = record(recording, *command, options=TIMELINE)["concurrency"]
    assert [round(ns / MS) for ns in gpu["overlap_ns"][1:]] == [111, 60]
    assert [
        round(gpu[f"{name}_ns"] / MS)
        for name in ("nccl", "nccl_exposed", "copy", "copy_overlapped")
    ] == [60, 40, 50, 40]
    gap = gpu["longest_gaps"][0]
    assert gap["duration_ns"] > 200 * MS and gap["cause"] in ("synchronizing", "host")
    assert "not hidden by compute for 40.0 ms" in run(GPUTAP, "report", recording).stdout


def test_perfetto_file_stays_small():
    recording = STORED / "launch-bound-slow.gputap"
    data = run(GPUTAP, "report", recording, "-f", "perfetto", text=False, errors=None).stdout
    assert len(perfetto.fields(data, 1)[1]) > 1 and len(perfetto.read(data)[1]) > 10_000
    assert len(data) < 6 * recording.stat().st_size


def test_perfetto_has_tracks_arrows_details_and_one_clock(recording):
    each = python(
        """
        push("<step>\\x1b")
        stream = Stream(device=1)
        stream.copy(10**6, pageable=True)
        Kernel("first", 3000).launch(stream)
        Graph([Kernel("node")] * 3).launch(stream)
        stream.synchronize()
        pop()
        push("never popped")
        """
    )
    profile = record(recording, "sh", "-c", '"$@"; "$@"', "sh", *each, options=TIMELINE)
    tracks, slices = trace_of(recording)
    first, second = (process["pid"] for process in profile["processes"])
    own = [each for each in slices if each["pid"] == first]
    assert max(each["end"] for each in on_streams(own)) < min(
        each["start"] for each in on_streams(slices) if each["pid"] == second
    )
    assert abs(own[0]["start"] - profile["started_unix_ns"]) < 60 * 10**9
    assert {track["name"] for track in tracks if track["pid"] == first} >= {
        f"thread {first}",
        f"thread {first} NVTX",
        "GPU 1 stream 8 (non-blocking, priority 0)",
        "GPU 1 hardware queue 0",
        "GPU 1 copy queue 8",
    }
    assert tracks[0]["name"].endswith("(simulated)")
    assert [(each["name"], each["origin"]["name"]) for each in on_streams(own)] == [
        ("copy host to device", "cuMemcpyHtoDAsync_v2"),
        ("first", "launch first"),
        *[("node", "launch graph")] * 3,
    ]
    copy, kernel, *_ = on_streams(own)
    assert (copy["bytes"], copy["from"], copy["to"]) == (10**6, "pageable", "device")
    assert (kernel["grid"], kernel["end"] - kernel["start"]) == ("4x2x1", 3000)
    assert kernel["source"].startswith("Kernel.launch (simcuda.py:")
    assert [each["name"] for each in own if each["category"] == "range"] == [
        "<step>\\x1b",
        "never popped",
    ]
    assert Counter(each["name"] for each in on_streams(trace_of(recording, "-k", "node")[1])) == {
        "node": 6
    }


@pytest.mark.threads
@pytest.mark.parametrize("env", [{}, WINDOWS], ids=["visits", "resident"])
def test_running_process_goes_back_to_sampling(recording, tmp_path, env):
    """A sampling collector stays throughout, and graphs' last traced replays must not go stale."""
    with running("--threads", 2, env=env) as program:
        with recording_of(program.pid, tmp_path / "sampled"):
            profile = record_running(recording, program.pid, 0.5, *TIMELINE)
        after = record_running(tmp_path / "after", program.pid, 0.5)
    assert profile["samples"] > 0.7 * profile["launches"] and losses(profile) == {}
    assert {use["kind"] for use in profile["concurrency"][0]["streams"]} == {"non-blocking"}
    for each in profile, report(tmp_path / "sampled"), after:
        is_traced = env or each is profile
        limit = 80_000 if is_traced else 77_000 + EVENTS_ERROR_NS
        assert by_name(each)["sim_attention"]["p99_ns"] < limit
    assert after["samples"] < after["launches"] / 3 and not after["concurrency"]


def test_call_from_the_end_of_one_timeline_is_not_in_the_next(recording):
    """Each call takes 10 ms, so that one is nearly always in progress as a timeline ends."""
    source = "\nkernel = Kernel('slow call')\nprint(flush=True)\nwhile True: kernel.launch()"
    with start(*python(source), env=INJECTED | {"SIM_LAUNCH_NS": 10**7}) as program:
        program.stdout.readline()
        for _ in range(3):
            profile = record_running(recording, program.pid, 0.3, *TIMELINE)
            assert profile["samples"] and profile["lost"]["timeline_unfinished_launches"] == 0
            time.sleep(0.5)  # for the agent to rest


def test_it_ends_by_itself(recording):
    with running() as program:
        run(GPUTAP, "record", "-q", "-o", recording, "--timeline", "-p", program.pid)
    assert report(recording)["complete"] and report(recording)["duration_ns"] > 1.5e9


@pytest.mark.parametrize(
    "size, threads",
    [(10**5, 1), (10**5, 4), (6 * 10**8, 1)],
    ids=["short", "threads", "long"],
)
def test_tracing_of_copies_is_never_switched_under_one(recording, size, threads):
    """The simulator crashes the program if it is. The long ones take 60 ms."""
    command = python(
        f"""
        import threading
        def work(kernel, stream):
            while True:
                stream.copy({size}, pageable=True)
                for _ in range(200 if {size} > 10**6 else 1):
                    kernel.launch(stream)
        for _ in range({threads} - 1):
            threading.Thread(target=work, args=(Kernel("beside"), Stream())).start()
        print(flush=True)
        work(Kernel("between"), default_stream)
        """
    )
    with start(*command, env=INJECTED) as program:
        program.stdout.readline()
        for _ in range(2):
            assert "pageable-copy" in ids(record_running(recording, program.pid, 0.8, *TIMELINE))
            assert record_running(recording, program.pid, 0.4)["samples"]
        assert program.poll() is None


def test_report_says_if_a_capture_kept_it_from_beginning(recording):
    def never_began():
        notes = record_running(recording, program.pid, 1.5, *TIMELINE)["notes"]
        return any("never began" in note for note in notes)

    command = python(
        """
        print(flush=True)
        for line in sys.stdin:
            while int(line) and driver.sim_are_copies_traced():
                time.sleep(0.01)
            default_stream.capture(int(line))
            print(0, flush=True)
        """
    )
    with start(*command, env=INJECTED | WINDOWS) as program:
        program.stdout.readline()
        assert not never_began()
        ask(program, 1)
        assert never_began()
        ask(program, 0)
        assert not never_began()


def test_copies_are_untraced_again_afterwards(recording):
    command = python(
        """
        print(flush=True)
        for is_traced in 0, 1:
            while driver.sim_are_copies_traced() == is_traced:
                default_stream.copy(25 * 10**7)
                Kernel("after").launch()
                default_stream.synchronize()
            print(is_traced, flush=True)
        """
    )
    with start(*command, env=INJECTED) as program:
        program.stdout.readline()
        assert record_running(recording, program.pid, 0.3, *TIMELINE)["concurrency"]
        assert finish(program)[0].split() == ["0", "1"]


def test_losses_are_counted_and_said(recording):
    with running("--eager-rate", 300_000, "--graph-rate", 400, "--graph-nodes", 2000) as program:
        command = GPUTAP, "record", "-q", "-o", recording, "--timeline", "-d", "1m"
        with start(*command, "-p", program.pid) as collector:
            wait_for(lambda: recording.exists() and recording.stat().st_size > 10_000, "data")
            collector.send_signal(signal.SIGSTOP)
            since = cpu_seconds(program.pid)
            wait_for(lambda: cpu_seconds(program.pid) > since + 1.5, "the ring to fill")
            collector.send_signal(signal.SIGINT)
            collector.send_signal(signal.SIGCONT)
            finish(collector)
    profile = report(recording)
    assert profile["lost"]["ring_full_events"] and "gaps are not real" in " ".join(profile["notes"])


@pytest.mark.parametrize("function", ["ActivityEnableAndDump", "GetCallbackName", "GetStreamIdEx"])
def test_cupti_failing(recording, function):
    env = {"SIM_FAIL": f"cupti{function}"}
    profile = record(recording, SIMLOAD, "--seconds", 0.2, options=TIMELINE, env=env)
    is_fatal = function == "ActivityEnableAndDump"
    assert len(agent_messages(profile["result"].stderr)) == is_fatal != bool(profile["samples"])


def test_what_cannot_be_done_is_explained(recording):
    for options, cause in (["--pc"], "at once"), (["--provider", "parcagpu"], "need provider"):
        assert cause in run(GPUTAP, "record", "--timeline", *options, "--", "true", status=2).stderr
    record(recording, SIMLOAD, "--seconds", 0.2)
    assert "--timeline" in run(GPUTAP, "report", recording, "-f", "perfetto", status=1).stderr


def test_samples_say_what_they_can(recording):
    command = python(
        """
        kernel = Kernel("tiny", 500)
        for _ in range(100_000):
            kernel.launch()
        """
    )
    assert ids(record(recording, *command)) == ["launch-bound"]
    text = run(GPUTAP, "advise", recording).stdout
    assert "From samples" in text and "record --timeline" in text and "Simulated" in text
    assert ids(record(recording, SIMLOAD, "--seconds", 0.5)) == ["host-bound"]  # it sleeps


def test_launch_bound_has_a_line_though_the_commonest_kernel_was_never_sampled(recording):
    command = python(
        """
        Kernel("takes the only token", 500).launch()
        kernel, end = Kernel("tiny", 500), time.monotonic() + 2  # time for many host samples
        while time.monotonic() < end:
            kernel.launch()
            next_launch = time.monotonic() + 20e-6  # so that they find the GPU's queue empty
            while time.monotonic() < next_launch: pass
        """
    )
    profile = record(recording, *command, env={"PARCAGPU_RATE_LIMIT": 0.01})
    assert ids(profile) == ["launch-bound"] and profile["kernels"][0]["samples"] == 0
    assert profile["findings"][0]["source"]["line"]


def test_waiting_for_a_processor_is_not_the_programs_own_code(recording):
    one_processor = "taskset", "-c", min(os.sched_getaffinity(0))
    command = python(
        """
        kernel = Kernel("tiny", 500)
        for _ in range(100_000):
            kernel.launch()
        """
    )
    with start(*one_processor, "sh", "-c", "while :; do :; done"):
        assert ids(record(recording, *one_processor, *command)) == ["launch-bound"]


def test_program_with_graphs_is_not_told_to_use_graphs(recording):
    for first, cure in ("pass", "Capture the sequence"), ("Graph([kernel]).launch()", "already"):
        command = python(
            f"""
            kernel = Kernel("tiny", 500)
            {first}
            for _ in range(100_000):
                kernel.launch()
            """
        )
        (finding,) = record(recording, *command)["findings"]
        assert cure in finding["cure"]


@pytest.mark.parametrize("connections", [1, 8])
def test_one_connection_with_nccl_may_be_on_purpose(recording, connections):
    """Streams 8 and 16 share a simulated queue, and are made to take turns as on a real one."""
    command = python(
        """
        streams = [Stream() for _ in range(9)]
        for _ in range(5):
            Kernel("ncclDevKernel", 20 * 10**6).launch(streams[0])
            streams[8].busy_until_ns = streams[0].busy_until_ns
            Kernel("compute", 20 * 10**6).launch(streams[8])
            streams[0].busy_until_ns = streams[8].busy_until_ns
        streams[8].synchronize()
        """
    )
    env = {"CUDA_DEVICE_MAX_CONNECTIONS": connections}
    (finding,) = record(recording, *command, options=TIMELINE, env=env)["findings"]
    assert finding["id"] == "hardware-queues" and finding["speedup"] == pytest.approx(2, rel=0.1)
    assert ("on purpose" in finding["cure"]) == (connections == 1)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_recorded_on_a_gpu(name):
    slow, fixed = (report(STORED / f"{name}-{variant}.gputap") for variant in ("slow", "fixed"))
    assert_findings_are_right(name, slow, fixed)
    assert not slow["simulated"] and losses(slow) == {}
    text = run(GPUTAP, "advise", STORED / f"{name}-slow.gputap").stdout
    assert re.search(
        rf"1\. .*\[{name}\]\n +Where .*{name}\.cu:\d+.*Evidence.*Cure.*Gain", text, re.S
    )
    assert all("origin" in each for each in on_streams(trace_of(STORED / f"{name}-slow.gputap")[1]))


def test_training_recorded_on_a_gpu_has_no_finding():
    profile = report(STORED / "training.gputap")
    assert profile["concurrency"][0]["operations"] > 1000 and profile["findings"] == []


def test_tracing_is_not_blamed_on_the_program():
    """Each traced replay of this graph starts late, and its kernels lie farther apart."""
    profile = report(STORED / "launch-bound-fixed.gputap")
    (gpu,) = profile["concurrency"]
    assert gpu["idle_ns"] > gpu["busy_ns"] / 10 and profile["findings"] == []
