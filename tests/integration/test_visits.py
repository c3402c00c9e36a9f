"""CUPTI comes and goes. The simulator aborts at each way of doing that which harmed a GPU."""

import json
import shutil
import time

import pytest

from tests.harness import (
    BUILD,
    DEBUG,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    SHORT_FIRST_VISIT,
    SIMLOAD,
    ask,
    assert_books_balance,
    by_name,
    has_process,
    launches,
    losses,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import LIVES, OWN_STATUS, python, read_until, running, unsanitized

BACK_TO_BACK = NO_BUDGET | {"GPUTAP_VISIT_EVERY": 0, "GPUTAP_VISIT_LEAK_MB": "off"}

# Launches until it is given a line, which it evaluates.
OBEDIENT = """
        import json, select
        kernel = Kernel("kernel", 20_000)
        while True:
            while not select.select([sys.stdin], [], [], 0.001)[0]:
                kernel.launch()
            print(json.dumps(eval(sys.stdin.readline())), flush=True)
"""


def notes_of(recording):
    return str(report(recording)["notes"]) if has_process(recording) else ""


def test_steady_program_gets_one_visit_and_exact_counts(recording, tmp_path):
    profile = record(recording, SIMLOAD, "--seconds", 3, "--truth", tmp_path / "truth")
    (process,) = profile["processes"]
    assert launches(profile) == launches(json.loads((tmp_path / "truth").read_text()))
    assert profile["counters"]["visits"] == 1 and process["tracing"] == "visits"
    assert profile["timing"]["calibrated"] > 0.5 and profile["timing"]["events_only"] < 0.05
    assert process["visit_leak_bytes"] == pytest.approx(0.6 * 2**20, rel=0.01)
    assert process["visit_leak_limit_bytes"] == 32 * 2**20


@pytest.mark.threads
@pytest.mark.parametrize("version", [26, 28, 130000, 130001])
def test_visits_under_threads_that_make_and_destroy_graphs(recording, version):
    env = BACK_TO_BACK | {"SIM_CUPTI_VERSION": version, "SIM_GRAPH_RACE": 1}
    profile = record(recording, LIVES, "hostile", 2.5, 6, env=env, status=OWN_STATUS)
    assert launches(profile)["eager"] == json.loads(profile["result"].stdout)["eager"]
    assert profile["counters"]["visits"] >= 5 and profile["lost"]["unmatched_kernels"] == 0
    assert_books_balance(profile)


@pytest.mark.parametrize(
    "life",
    [
        pytest.param("exit-while-launching", marks=pytest.mark.threads),
        pytest.param("forks", marks=unsanitized),
        pytest.param("cancels", marks=unsanitized),
        "state",
    ],
)
def test_process_life_under_constant_visits(recording, life):
    profile = record(recording, LIVES, life, env=BACK_TO_BACK, status=OWN_STATUS)
    assert profile["samples"] and "gputap[" not in profile["result"].stderr


@pytest.mark.parametrize("options", [[], ["--timeline"], ["--all"], ["--pc"]])
def test_nothing_is_left_behind(recording, options):
    with start(*python(OBEDIENT), env=INJECTED | DEBUG) as program:
        assert ask(program, "cupti_starts()") == 0
        for _ in range(2):
            profile = record_running(recording, program.pid, 0.8, *options)
            assert by_name(profile)["kernel"]["mean_ns"] == pytest.approx(20_000, rel=0.02)
            assert ("pc_samples" in profile["kernels"][0]) == (options == ["--pc"])
            read_until(program.stderr, "the front is gone")
            assert not ask(program, "is_cupti_started()")
        assert ask(program, "cupti_starts()") == (2 if options else 1)
        tool = "(tool := Profiler()).start() and [kernel.launch(), synchronize(), tool.stop()][2]"
        assert ask(program, tool) == 1


def test_kernel_sent_before_its_launch_is_joined_at_the_end(recording):
    env = NO_BUDGET | {"PARCAGPU_RATE_LIMIT": 4000}
    with running("--threads", 4, "--eager-rate", 4000, env=env) as program:
        for _ in range(3):
            profile = record_running(recording, program.pid, 0.3)
            assert profile["samples"] and profile["lost"]["unmatched_kernels"] == 0


def test_graphs_are_split_for_each_collector(recording):
    with running("--threads", 2) as program:
        for _ in range(3):
            profile = record_running(recording, program.pid, 0.5)
            assert [round(graph["nodes"]) for graph in profile["graphs"]] == [63, 63]
            assert profile["lost"]["unmatched_kernels"] == 0
            time.sleep(0.3)


@pytest.mark.parametrize("until_launch", [False, True], ids=["host flag", "later launch"])
def test_kernel_that_waits_for_the_host_causes_no_deadlock(recording, until_launch):
    command = python(
        f"""
        other, kernel, longest = Stream(), Kernel("kernel"), 0
        for _ in range(60):
            default_stream.block({until_launch})
            time.sleep(0.015)
            before = time.monotonic()
            kernel.launch(other), default_stream.release(), synchronize()
            longest = max(longest, time.monotonic() - before)
            time.sleep(0.015)
        print(longest)
        """
    )
    profile = record(recording, *command, env=BACK_TO_BACK)
    # A thread that is held goes on by itself after 3 s.
    assert float(profile["result"].stdout) < 2.5 and profile["counters"]["visits"]


def test_cupti_stays_while_a_kernel_never_ends_and_says_why(recording):
    with start(*python(OBEDIENT), env=INJECTED) as program:
        ask(program, "bool(busy := Stream())")
        with recording_of(program.pid, recording, "--all"):
            ask(program, "bool(busy.block())")
        read_until(program.stderr, "cannot safely leave yet, since the GPU has not finished")
        with recording_of(program.pid, recording):
            wait_for(lambda: "could not safely leave" in notes_of(recording), "the reason")
        assert ask(program, "is_cupti_started()")
        ask(program, "busy.release()")
        wait_for(lambda: not ask(program, "is_cupti_started()"), "CUPTI to leave")


def test_timeline_says_that_it_waits_for_the_gpu(recording):
    with start(*python(OBEDIENT), env=INJECTED | DEBUG) as program:
        ask(program, "bool((busy := Stream()).block())")
        with start(GPUTAP, "record", "-q", "-o", recording, "-p", program.pid, "--timeline"):
            wait_for(lambda: "never began" in notes_of(recording), "the reason")
            assert ask(program, "cupti_starts()") == 0
            ask(program, "busy.release()")
            wait_for(lambda: report(recording)["samples"], "the timeline")


@pytest.mark.parametrize("like_proton", [False, True], ids=["torch.profiler", "Proton"])
@pytest.mark.parametrize("options", [[], ["--all"]], ids=["between visits", "in a visit"])
def test_another_tool_works_and_counts_stay_exact(recording, like_proton, options):
    """Fault 37."""
    command = python(
        f"""
        def work(kernel):
            for _ in range(400):
                kernel.launch(), time.sleep(0.001)
        work(Kernel("before", 100_000))
        with Profiler({like_proton}) as tool:
            work(Kernel("during", 100_000))
            synchronize()
        work(Kernel("after", 100_000))
        print(tool.error, tool.kernels)
        """
    )
    profile = record(recording, *command, options=options, env=SHORT_FIRST_VISIT)
    assert profile["result"].stdout == "0 400\n" and losses(profile) == {}
    assert launches(profile) == {"before": 400, "during": 400, "after": 400}
    assert by_name(profile)["during"]["mean_ns"] == pytest.approx(100_000, rel=0.15)
    assert "another tool" in " ".join(profile["notes"])


def test_proton_with_its_own_cupti_works_during_and_after_collection(recording, tmp_path):
    """Fault 37. Its copy would be refused, once the agent's has been started."""
    triton = shutil.copy(BUILD / "sim/libsimplugin.so", tmp_path)
    run("patchelf", "--set-soname", "libtriton.so", triton)
    env = {"SIM_PROTON_CUPTI": shutil.copy(BUILD / "sim/libcupti.so.13", tmp_path / "libcupti.so")}
    tool = "(tool := Profiler(True)).start() and [kernel.launch(), synchronize(), tool.stop()][2]"
    for is_during in True, False:
        with start(*python(OBEDIENT), env=INJECTED | DEBUG | env) as program:
            ask(program, f"bool(ctypes.CDLL('{triton}'))")
            with recording_of(program.pid, recording):
                read_until(program.stderr, "visit 1 ended")
                assert not is_during or ask(program, tool) == 1
            read_until(program.stderr, "the front is gone")
            assert is_during or ask(program, tool) == 1


def test_tool_that_came_first_is_never_finalized(recording):
    with start(*python(OBEDIENT), env=INJECTED) as program:
        assert ask(program, "(tool := Profiler()).start()")
        profile = record_running(recording, program.pid, 1)
        assert profile["samples"] and "another tool" in " ".join(profile["notes"])
        assert ask(program, "tool.stop()") > 100


def test_calls_round_the_front_make_cupti_resident(recording):
    """ctypes keeps on the heap what it looked up before the collector came."""
    command = python(OBEDIENT.replace("kernel.launch()", "kernel.launch_directly()"))
    with start(*command, env=INJECTED) as program:
        time.sleep(0.2)
        wait_for(lambda: ask(program, "kernel.launches"), "a launch")
        with recording_of(program.pid, recording):
            wait_for(lambda: "cannot reach" in notes_of(recording), "the reason")
            wait_for(lambda: report(recording)["samples"] > 100, "samples")
        assert report(recording)["processes"][0]["tracing"] == "resident"
        assert ask(program, "[is_cupti_started(), cupti_starts()]") == [True, 1]


@pytest.mark.parametrize("options", [[], ["--all"]], ids=["between visits", "in a visit"])
def test_parcas_collector_makes_cupti_resident(recording, tmp_path, options):
    with running(env=DEBUG) as program:
        with recording_of(program.pid, recording, *options):
            read_until(program.stderr, "visit 1 began" if options else "visit 1 ended")
            parca = record_running(tmp_path / "parca", program.pid, 0.5, "--provider", "parcagpu")
            read_until(program.stderr, "the front is gone" if options else "the front stays")
        profile = report(recording)
        assert len(parca["kernels"]) == len(profile["kernels"]) == 9
        assert {round(graph["nodes"]) for graph in profile["graphs"]} == {63}
        assert "Parca" in profile["processes"][0]["tracing_note"]
        assert record_running(recording, program.pid, 0.3)["timing"]["traced"] == 1


def test_graph_calls_take_turns_once_cupti_is_resident_after_a_visit(recording, tmp_path):
    with start(LIVES, "hostile", 300, 3, env=INJECTED | DEBUG) as program:
        with recording_of(program.pid, recording, "--all"):
            read_until(program.stderr, "visit 1 began")
        read_until(program.stderr, "the front is gone")
        parca = record_running(tmp_path / "parca", program.pid, 3, "--provider", "parcagpu")
        assert program.poll() is None, program.stderr.read()
        assert parca["samples"]


def test_leak_is_bounded_but_a_request_is_met(recording):
    env = INJECTED | BACK_TO_BACK | {"GPUTAP_VISIT_LEAK_MB": "1.9"}
    with start(*python(OBEDIENT), env=env) as program:
        ask(program, 0)
        (process,) = record_running(recording, program.pid, 1.5)["processes"]
        assert ask(program, "cupti_starts()") == 3
        assert process["visit_leak_bytes"] <= process["visit_leak_limit_bytes"]
        assert "GPUTAP_VISIT_LEAK_MB" in process["tracing_note"]
        assert "could make no further visit" in " ".join(report(recording)["notes"])
        assert record_running(recording, program.pid, 0.3, "--timeline")["concurrency"]


def test_short_command_is_traced_whole(recording):
    command = python(
        """
        Kernel("first").launch()
        time.sleep(1)
        Graph([Kernel("node")] * 3).launch()
        """
    )
    profile = record(recording, *command)
    assert launches(profile) == {"first": 1, "node": 3} and profile["timing"]["traced"] == 1


def test_no_visit_ends_while_the_program_starts_cuda(recording):
    """On a GPU, visits in the midst of the runtime's start-up have crashed a program."""
    source = """
        kernel = Kernel("kernel", 20_000)
        time.sleep(0.7)
        print(cupti_starts(), int(is_cupti_started()))
        while cupti_starts() < 3:
            kernel.launch()
            time.sleep(0.001)
    """
    profile = record(recording, *python(source), env=BACK_TO_BACK)
    assert profile["result"].stdout.split() == ["1", "1"]


def test_no_visit_ends_while_the_runtime_may_be_starting_again(recording):
    """After a reset, the real runtime goes through private functions until its next launch."""
    command = python(
        """
        kernel = Kernel("kernel")
        for _ in range(3):
            kernel.launch()
            reset_device()
            while not is_cupti_started():
                kernel.launch()
                reset_device()
            starts = cupti_starts()
            time.sleep(0.3)
            assert is_cupti_started() and cupti_starts() == starts
            while cupti_starts() == starts:
                kernel.launch()
                time.sleep(0.001)
        """
    )
    assert record(recording, *command, env=BACK_TO_BACK)["counters"]["visits"] >= 3
