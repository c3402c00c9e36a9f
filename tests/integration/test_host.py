"""Whatever goes wrong, the program finishes with its own status, after at most one message."""

import shutil
import signal

import pytest

from tests.harness import (
    BUILD,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    WINDOWS,
    SHORT_FIRST_VISIT,
    SIMLOAD,
    assert_books_balance,
    by_name,
    launches,
    losses,
    record,
    record_running,
    run,
)
from tests.integration.programs import (
    LIVES,
    OWN_STATUS,
    agent_messages,
    python,
    running,
    unsanitized,
)

EVENTS_ONLY = {"GPUTAP_VISIT_LEAK_MB": 0}
FAULTS = {"LD_PRELOAD": BUILD / "tests/libfaults.so"}


def live(recording, life, *options, env=None):
    profile = record(
        recording,
        "env",
        *(f"{k}={v}" for k, v in (env or {}).items()),
        LIVES,
        life,
        options=options,
        status=OWN_STATUS,
    )
    assert profile["result"].stdout == ""
    return profile | {"messages": agent_messages(profile["result"].stderr)}


@pytest.mark.parametrize(
    "life, expected",
    [
        pytest.param("exit-while-launching", {}, marks=pytest.mark.threads),
        pytest.param("forks", {"parent": 30, "child": None}, marks=unsanitized),
        pytest.param("cancels", {"after": 10}, marks=unsanitized),
        pytest.param("dlclose", {"before": 10, "after": 10}, marks=pytest.mark.threads),
        ("_exit", {"before": 10}),
        ("sigwait", {"kernel": 20}),
        ("state", {"kernel": 300}),
        pytest.param("fibre", {"kernel": 10}, marks=unsanitized),
        ("init-only", {"kernel": None}),
    ],
)
@pytest.mark.parametrize("mode", [{}, WINDOWS, EVENTS_ONLY], ids=["visits", "resident", "events"])
def test_process_life(recording, life, expected, mode):
    """Faults 8 and 18."""
    profile = live(recording, life, env=mode)
    assert {name: launches(profile).get(name) for name in expected} == expected
    assert len(profile["processes"]) == 1 and profile["messages"] == []
    assert profile["samples"] or life == "init-only"


@pytest.mark.parametrize(
    "function, call",
    [
        ("GetVersion", 1),
        ("Subscribe", 1),
        ("EnableCallback", 1),
        ("EnableCallback", 5),
        ("ActivitySetAttribute", 1),
        ("ActivityRegisterCallbacks", 1),
        ("ActivityEnable", 1),
        ("ActivityEnable", 4),
        ("ActivityDisable", 1),
        ("ActivityDisable", 4),
        ("ActivityFlushAll", 1),
        ("ActivityGetNextRecord", 3),
        ("ActivityGetNumDroppedRecords", 1),
    ],
)
def test_each_cupti_call_failing(recording, function, call):
    failure = {"SIM_FAIL": f"cupti{function}", "SIM_FROM_CALL": call}
    profile = live(recording, "state", env=WINDOWS | failure)
    (message,) = profile["messages"]
    assert f"profiling is off: cupti{function} failed" in message
    assert profile["processes"][0]["off"] in message


@pytest.mark.parametrize(
    "function, call, is_off",
    [
        ("GetVersion", 1, False),
        ("Subscribe", 1, False),
        ("EnableCallback", 5, True),
        ("ActivityRegisterCallbacks", 1, True),
        ("ActivityEnable", 4, True),
        ("ActivityFlushAll", 1, True),
        ("Finalize", 1, True),
    ],
)
def test_each_cupti_call_failing_in_a_visit(recording, function, call, is_off):
    failure = {"SIM_FAIL": f"cupti{function}", "SIM_FROM_CALL": call}
    profile = record(recording, SIMLOAD, "--seconds", 0.8, env=failure | SHORT_FIRST_VISIT)
    (message,) = agent_messages(profile["result"].stderr)
    assert f"{'is off' if is_off else 'coarser'}: cupti{function} failed" in message
    assert is_off or (profile["samples"] and profile["processes"][0]["tracing"] == "events-only")


def test_graph_ids_failing(recording):
    profile = record(
        recording, SIMLOAD, "--seconds", 0.3, env=WINDOWS | {"SIM_FAIL": "cuptiGetGraphExecId"}
    )
    assert [graph["launches"] for graph in profile["graphs"]] == [30]


@unsanitized
@pytest.mark.parametrize(
    "function, call",
    [
        ("mmap", 1),
        ("mmap", 2),
        ("mmap", 3),
        ("mmap", 4),
        ("pthread_create", 1),
        ("pthread_key_create", 1),
    ],
)
def test_system_failing(recording, function, call):
    profile = live(
        recording, "state", env=FAULTS | {"SIM_SYSTEM_FAIL": function, "SIM_FROM_CALL": call}
    )
    (message,) = profile["messages"]
    assert "profiling is off" in message


@unsanitized
def test_memory_for_records_running_out(recording):
    command = python(
        """
        Kernel("blocker", 10**9).launch()
        Graph([Kernel("node")] * 100_000).launch()
        """
    )
    result = record(
        recording,
        "env",
        f"LD_PRELOAD={FAULTS['LD_PRELOAD']}",
        *command,
        options=["--all"],
        env={"SIM_SYSTEM_FAIL": "malloc"},
    )["result"]
    (message,) = agent_messages(result.stderr)
    assert "out of memory" in message


@unsanitized
def test_seccomp_denying_safe_reads(recording):
    profile = live(recording, "state", env=FAULTS | {"SIM_SYSTEM_FAIL": "process_vm_readv"})
    assert launches(profile) == {"kernel": 300}


@pytest.mark.parametrize(
    "env, cause, cure",
    [
        ({"GPUTAP_CUPTI_PATH": "/nowhere"}, "/nowhere", "set it to libcupti.so"),
        ({"SIM_CUPTI_VERSION": 17}, "not supported", "GPUTAP_CUPTI_PATH"),
        (
            {"SIM_FAIL": "cuptiSubscribe", "SIM_RESULT": 14},
            "does not work with this driver",
            "install",
        ),
        ({"SIM_FAIL": "cuptiSubscribe", "SIM_RESULT": 35}, "denies profiling", "NVreg_"),
        ({"SIM_FAIL": "cuptiSubscribe", "SIM_RESULT": 39}, "another tool", "run without it"),
        ({"SIM_CUPTI_VERSION": 28, "GPUTAP_START": "load"}, "12.9", "GPUTAP_TRACING=continuous"),
        ({"SIM_CUPTI_VERSION": 28, "GPUTAP_TRACING": "windows"}, "unsafe", "13.0 Update 1"),
    ],
)
def test_unusable_cupti_is_explained(recording, env, cause, cure):
    """Faults 6 and 20."""
    (message,) = live(recording, "state", env=env)["messages"]
    assert cause in message and cure in message


def test_oldest_cupti_is_never_started_late(recording):
    with running(env={"SIM_CUPTI_VERSION": 25, "GPUTAP_TRACING": "continuous"}) as program:
        assert (
            "GPUTAP_START=load"
            in record_running(recording, program.pid, 0.2)["processes"][0]["off"]
        )
    with running(env={"SIM_CUPTI_VERSION": 26, "GPUTAP_START": "load"}) as program:
        assert record_running(recording, program.pid, 0.2)["samples"]
    doctor = run(
        GPUTAP,
        "doctor",
        status=None,
        env={"GPUTAP_CUPTI_PATH": BUILD / "sim", "SIM_CUPTI_VERSION": 26},
    )
    assert "falls back to continuous tracing" in doctor.stdout


@unsanitized
def test_programs_own_cupti_is_used_and_two_are_refused(recording, tmp_path):
    """Fault 7."""
    own = BUILD / "sim/libcupti.so.13"
    assert live(recording, "state", env={"LD_PRELOAD": own, "GPUTAP_CUPTI_PATH": "/nowhere"})[
        "samples"
    ]
    other = shutil.copy(own, tmp_path / "libcupti.so.12")
    (message,) = live(recording, "state", env={"LD_PRELOAD": f"{own}:{other}"})["messages"]
    assert "two copies" in message


def test_cupti_that_hangs_cannot_stop_the_exit(recording):
    assert live(recording, "state", env={"SIM_HANG": "cuptiActivityFlushAll"})["complete"]


def test_cupti_that_never_starts_is_explained(recording):
    with running(env=WINDOWS | {"SIM_HANG": "cuptiSubscribe"}) as program:
        assert "did not finish starting" in " ".join(
            record_running(recording, program.pid, 0.1)["notes"]
        )


def test_buffer_that_never_completes(recording):
    profile = live(recording, "state", "--all", env={"SIM_STUCK_RECORD": 3})
    assert losses(profile) == {"untimed_launches": 1} and profile["samples"] == 299
    assert_books_balance(profile)


@pytest.mark.parametrize("number", [1, 5])
def test_half_written_record_costs_only_the_rest_of_its_buffer(recording, number):
    command = python(
        """
        kernel = Kernel("kernel")
        for _ in range(2000):
            kernel.launch()
            time.sleep(0.0002)
        """
    )
    profile = record(
        recording, *command, options=["--all"], env={"SIM_HALF_WRITTEN_RECORD": number}
    )
    lost = 2000 - profile["samples"]
    assert 0 < lost < 160 and not profile["processes"][0]["off"]
    assert losses(profile) == {"cupti_dropped_records": lost, "abandoned_launches": lost}
    assert_books_balance(profile)


def test_dropped_and_unknown_records(recording):
    profile = live(recording, "state", "--all", env={"SIM_DROP_EVERY": 10, "SIM_UNKNOWN_KINDS": 1})
    assert losses(profile) == {"cupti_dropped_records": 30, "abandoned_launches": 30}
    assert (profile["launches"], profile["gpu_ns"]) == (300, 30000)
    assert_books_balance(profile)


@unsanitized
@pytest.mark.parametrize("options", [["--all"], []], ids=["all", "tallied"])
def test_wall_clock_stepping(recording, options):
    """Fault 18."""
    command = python(
        f"""
        kernel = Kernel("kernel", 5000)
        for launch in range(600):
            kernel.launch()
            time.sleep(0.001)
            if launch == 300:
                os.kill(os.getpid(), {signal.SIGUSR2.value})
        """
    )
    profile = record(
        recording, "env", f"LD_PRELOAD={FAULTS['LD_PRELOAD']}", *command, options=options
    )
    assert profile["gpu_ns"] == 600 * 5000
    assert profile["lost"]["untimed_launches"] or not options


def test_odd_names(recording):
    """Fault 19."""
    profile = record(
        recording,
        *python(
            """
        kernels = [Kernel("k" * size + end) for size in (10_000, 40_000) for end in "ab"]
        kernels += [Kernel("null symbol"), Kernel("wild symbol"), Kernel("no name")]
        kernels[4].symbol, kernels[5].symbol = None, 0x1234
        kernels[6].name = kernels[6].symbol = None
        for kernel in kernels:
            kernel.launch()
        """
        ),
        env=NO_BUDGET,
        options=["--all"],
    )
    names = sorted(by_name(profile), key=len)
    assert set(names[:5]) == {
        "null symbol",
        "wild symbol",
        "[unnamed kernel]",
        "k" * 10_000 + "a",
        "k" * 10_000 + "b",
    }
    assert len(names) == 7 and profile["launches"] == 7


def test_closed_standard_error_does_not_kill():
    script = f"exec 3>&1; {{ sleep 0.2; {LIVES} init-only 2>&1; echo $? >&3; }} | true"
    assert run("sh", "-c", script, env=INJECTED | {"PARCAGPU_DEBUG": 1}).stdout == f"{OWN_STATUS}\n"
