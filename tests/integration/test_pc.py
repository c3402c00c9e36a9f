"""PC sampling on the simulator, where kernels wait for memory (line 16) and a barrier (31)."""

import re

import pytest

from tests.harness import (
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    WINDOWS,
    ROOT,
    SIMLOAD,
    by_name,
    finish,
    losses,
    record,
    record_running,
    report,
    run,
    start,
)
from tests.integration.programs import agent_messages, python, read_until, running

SHORT = SIMLOAD, "--seconds", 0.4
PREPARED = {"PARCAGPU_PC_SAMPLING_RATE": 50_000}


def pc_samples(profile):
    return sum(kernel.get("pc_samples", 0) for kernel in profile["kernels"])


@pytest.mark.threads
def test_stalls_lines_and_occupancy(recording):
    profile = record(recording, *SHORT, options=["--pc"])
    kernel = by_name(profile)["sim_attention"]
    total = kernel["pc_samples"]
    assert total == pytest.approx(kernel["gpu_ns"] * 1.98 * 132 / 2**20, rel=0.1)
    assert [(stall["reason"], stall["samples"]) for stall in kernel["stalls"]] == [
        ("long_scoreboard", total * 3 / 4),
        ("barrier", total / 4),
    ]
    assert [(spot["file"], spot["line"]) for spot in kernel["hot_spots"]] == [
        ("/simulated/kernels.cu", 16),
        ("/simulated/kernels.cu", 31),
    ]
    assert kernel["occupancy"]["share"] == 1 and kernel["occupancy"]["blocks"] == 16
    assert losses(profile) == {}

    text = run(GPUTAP, "report", recording, "--kernel", "attention").stdout
    assert re.search(r"75\.0%  waiting for global or local memory .*\n +Coalesce", text)
    assert "kernels.cu:16" in text and "occupancy 100%" in text and "sim_logits" not in text


def test_librarys_kernel_gets_no_cure_that_needs_its_source(recording):
    command = python(
        """
        kernels = Kernel("nvjet_tst_64x8", 10**7), Kernel("own", 10**7)
        for kernel in kernels * 30:
            kernel.launch()
            synchronize()
        """
    )
    kernels = by_name(record(recording, *command, options=["--pc"]))
    first, second = (stall["cure"] for stall in kernels["nvjet_tst_64x8"]["stalls"])
    assert "library" in first and not second
    assert "__syncthreads" in kernels["own"]["stalls"][1]["cure"]
    text = run(GPUTAP, "report", recording, "--kernel", "nvjet").stdout
    assert first in text and "__syncthreads" not in text


def test_offsets_stand_in_for_lines(recording):
    env = {"SIM_FAIL": "cuptiGetSassToSourceCorrelation"}
    profile = record(recording, *SHORT, options=["--pc"], env=env)
    assert [spot["offset"] for spot in profile["kernels"][0]["hot_spots"]] == [0x100, 0x200]
    assert "+0x0100" in run(GPUTAP, "report", recording, "-k", "gemm").stdout


def test_pprof_has_them_under_their_launch_stacks(recording, tmp_path):
    profile = record(recording, *SHORT, options=["--pc"])
    run(GPUTAP, "report", recording, "--format", "pprof", "-o", tmp_path / "pprof")
    pprof = "go", "tool", "pprof", "-sample_index=gpu_pcsample"
    traces = run(
        *pprof, "-traces", "-tagfocus=cuda_stall_reason=barrier", tmp_path / "pprof"
    ).stdout
    counts = [int(count) for count in re.findall(r"^ +(\d+) +\S", traces, re.M)]
    assert sum(counts) == pc_samples(profile) / 4
    assert "launch_eager" in traces and "launch_graph" in traces


def test_it_is_off_unless_asked_for(recording):
    assert pc_samples(record(recording, *SHORT)) == 0
    assert "record with --pc" in run(GPUTAP, "report", recording, "-k", "gemm").stdout
    assert pc_samples(record(recording, *SHORT, env={"PARCAGPU_PC_SAMPLING_RATE": "-1"}))


def test_samples_over_the_rate_are_counted(recording):
    profile = record(recording, SIMLOAD, "--seconds", 1, env={"PARCAGPU_PC_SAMPLING_RATE": 1})
    taken = pc_samples(profile) + losses(profile)["pc_over_rate_samples"]
    assert taken == pytest.approx(profile["gpu_ns"] * 1.98 * 132 / 2**20, rel=0.1)


@pytest.mark.parametrize("transport", ["bpf", "memory"])
def test_pc_rate_is_in_a_commands_environment_and_is_not_inherited(recording, transport):
    def request(*options):
        command = "sh", "-c", "echo ${GPUTAP_REQUEST-unset}"
        options = "--transport", transport, *options
        env = {"GPUTAP_REQUEST": "pc_rate=7"}
        return record(recording, *command, options=options, env=env)["result"].stdout

    assert request("--pc-rate", "90/min") == "pc_rate=1.5\n"
    assert request("--pc") == "unset\n"


def test_pc_rate_is_checked(recording):
    def refusal(*options):
        return run(GPUTAP, "record", "-o", recording, *options, "--", "true", status=2).stderr

    assert "above 0" in refusal("--pc-rate", 0)
    assert "--timeline and --pc at once" in refusal("--pc-rate", 5, "--timeline")


@pytest.mark.parametrize("transport", ["bpf", "memory"])
def test_pc_rate_limits_a_command(recording, transport):
    options = "--pc-rate", 1, "--transport", transport
    profile = record(recording, SIMLOAD, "--seconds", 1, options=options)
    assert profile["lost"]["pc_over_rate_samples"] > pc_samples(profile)


def test_pc_rate_limits_a_running_process_for_that_collector_alone(recording):
    with running(env=PREPARED | NO_BUDGET | {"PARCAGPU_DEBUG": 1}) as program:
        options = "-q", "-o", recording, "-p", program.pid, "-d", 1, "--pc-rate", 1
        assert "not delivered" not in run(GPUTAP, "record", *options).stderr
        assert report(recording)["lost"]["pc_over_rate_samples"]
        read_until(program.stderr, "PC sampling off")
        profile = record_running(recording, program.pid, 0.5, "--pc")
    assert pc_samples(profile) and not profile["lost"]["pc_over_rate_samples"]


def test_it_is_idle_without_a_collector():
    env = INJECTED | {"PARCAGPU_DEBUG": 1}
    assert "PC sampling on" not in run(*SHORT, env=env | {"PARCAGPU_PC_SAMPLING_RATE": 100}).stderr


def test_settings_take_effect_and_the_factor_in_use_is_told(recording):
    env = {"PARCAGPU_SAMPLING_FACTOR": 18, "PARCAGPU_PC_HW_BUFFER_MB": 3, "SIM_PC_VERBOSE": 1}
    profile = record(recording, *SHORT, options=["--pc"], env=env)
    assert pc_samples(profile) == pytest.approx(profile["gpu_ns"] * 1.98 * 132 / 2**18, rel=0.1)
    assert profile["pc_sampling_factor"] == 18 and f"{3 << 20} bytes" in profile["result"].stderr

    env = {"PARCAGPU_SAMPLING_FACTOR": 40, "SIM_PC_FACTOR": 21, "SIM_PC_DROPS": 5}
    profile = record(recording, *SHORT, options=["--pc"], env=env)
    assert profile["pc_sampling_factor"] == 21 and "from 5 to 31" in profile["result"].stderr
    assert list(losses(profile)) == ["pc_dropped_samples"]


@pytest.mark.parametrize(
    "function, result, cure",
    [
        ("Enable", 35, "NVreg_RestrictProfilingToAdminUsers=0"),
        ("Enable", 14, "12.8 Update 1"),
        ("GetNumStallReasons", 999, "CUPTI says"),
        ("GetStallReasons", 999, "CUPTI says"),
        ("SetConfigurationAttribute", 35, "denies performance counters"),
        ("GetConfigurationAttribute", 999, "CUPTI says"),
    ],
)
def test_refusal_gets_one_message_and_timing_goes_on(recording, function, result, cure):
    env = {"SIM_FAIL": f"cuptiPCSampling{function}", "SIM_RESULT": result}
    profile = record(recording, *SHORT, options=["--pc"], env=env)
    (message,) = agent_messages(profile["result"].stderr)
    assert cure in message and cure in profile["notes"][1]
    assert profile["samples"] > 100 and not pc_samples(profile) and losses(profile) == {}


@pytest.mark.parametrize(
    "result, from_call, cause",
    [
        (999, 1, "reading them failed with a simulated error"),
        (8, 4, "raise PARCAGPU_PC_HW_BUFFER_MB"),
    ],
)
def test_failed_read_gets_a_note(recording, result, from_call, cause):
    """Fault 35."""
    env = {"SIM_FAIL": "cuptiPCSamplingGetData", "SIM_RESULT": result, "SIM_FROM_CALL": from_call}
    command = python(
        """
        import select
        kernel = Kernel("kernel", 10**6)
        while not select.select([sys.stdin], [], [], 0)[0] or kernel.launches < 100:
            kernel.launch(), synchronize(), time.sleep(0.003)
        """
    )
    with start(GPUTAP, "record", "-q", "-o", recording, "--pc", "--", *command, env=env) as gputap:
        assert cause in read_until(gputap.stderr, "PC samples is missing")[-1]
        assert not agent_messages(finish(gputap)[1])
    profile = report(recording)
    assert any("PC samples is missing" in note and cause in note for note in profile["notes"])
    assert profile["samples"] and (from_call > 1 or not pc_samples(profile))


def test_late_start_is_explained(recording):
    with running(env=WINDOWS) as program:
        profile = record_running(recording, program.pid, 0.3, "--pc")
    assert profile["samples"] and "PARCAGPU_PC_SAMPLING_RATE" in profile["notes"][1]


@pytest.mark.threads
def test_collectors_come_and_go_and_a_timeline_takes_its_turn(recording):
    with running("--threads", 3, env=PREPARED | NO_BUDGET | {"PARCAGPU_DEBUG": 1}) as program:
        for _ in range(3):
            assert pc_samples(record_running(recording, program.pid, 0.3, "--pc"))
            assert record_running(recording, program.pid, 0.4, "--timeline")["concurrency"]
            read_until(program.stderr, "PC sampling off")


def test_it_is_never_switched_during_a_stream_capture(recording):
    """Fault 38: the first capture is a long one."""
    command = python(
        """
        default_stream.capture(True)
        print("ready", flush=True)
        time.sleep(0.3)
        default_stream.capture(False)
        for _ in range(200):
            default_stream.capture(True)
            time.sleep(0.012)
            Kernel("captured", 10).launch()
            default_stream.capture(False)
            Kernel("run", 10**6).launch()
        """
    )
    with start(*command, env=INJECTED | PREPARED) as program:
        program.stdout.readline()
        profile = record_running(recording, program.pid, 0.8, "--pc")
        assert program.wait() == 0
    assert by_name(profile)["run"]["pc_samples"]


def test_budget_closes_a_window_that_costs_too_much(recording):
    command = python(
        """
        graph = Graph([Kernel("node", 10)] * 2000)
        for _ in range(300):
            graph.launch()
            time.sleep(0.003)
        time.sleep(0.5)
        for _ in range(20):
            Kernel("afterwards", 10**6).launch()
            time.sleep(0.01)
        """
    )
    profile = record(recording, *command, options=["--pc"])
    assert by_name(profile)["node"]["pc_samples"] and by_name(profile)["afterwards"]["samples"]
    assert "pc_samples" not in by_name(profile)["afterwards"]


def test_recording_from_a_gpu():
    recording = ROOT / "tests/data/stalls-graph.gputap"
    assert {
        kernel["name"].split("(")[0]: kernel["stalls"][0]["reason"]
        for kernel in report(recording)["kernels"]
    } == {
        "waits_for_memory": "long_scoreboard",
        "waits_at_barrier": "barrier",
        "waits_for_arithmetic": "wait",
    }
    assert not report(recording)["simulated"]
