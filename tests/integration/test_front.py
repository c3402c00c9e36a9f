"""The front, and timing by events: what happens while CUPTI is away."""

import json

import pytest

from tests.harness import (
    AGENT,
    DEBUG,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    SHORT_FIRST_VISIT,
    SIMLOAD,
    ask,
    assert_books_balance,
    by_name,
    finish,
    folded,
    launches,
    losses,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
)
from tests.integration.programs import agent_messages, python, read_until, unsanitized

NO_VISITS = {"GPUTAP_VISIT_LEAK_MB": 0}
AFTER_THE_FIRST_VISIT = """
        Kernel("first").launch()
        while is_cupti_started():
            time.sleep(0.01)
"""


def test_every_entry_point_counts_once_without_cupti(recording):
    command = python(
        """
        routes = [(211, 307), (214, 442), (430, 652), (431, 653), (269, 477), (270, 478), (0, 307)]
        for runtime, own in routes:
            kernel = Kernel(f"by {runtime} and {own}", in_library=bool(runtime % 2))
            for _ in range(50):
                kernel.launch(route=(runtime, own, 0))
                kernel.launch(stream=None, route=(runtime, own, 0))
        Kernel("failed").launch(route=(211, 307, 1))
        default_stream.capture(True)
        Kernel("captured").launch()
        default_stream.capture(False)
        print(cupti_starts())
        """
    )
    profile = record(recording, *command, env=NO_VISITS)
    assert profile["result"].stdout == "0\n"
    assert list(launches(profile).values()) == [100] * 7 and losses(profile) == {}
    assert_books_balance(profile)


@pytest.mark.parametrize(
    "env, cause",
    [
        ({"GPUTAP_CUPTI_PATH": "/nowhere"}, "/nowhere"),
        ({"SIM_CUPTI_VERSION": 25}, "from CUDA 12.8 on"),
        (NO_VISITS, "GPUTAP_VISIT_LEAK_MB"),
    ],
)
def test_events_alone_give_a_profile_that_is_labelled_coarser(recording, tmp_path, env, cause):
    """Fault 20."""
    command = SIMLOAD, "--seconds", 1.5, "--truth", tmp_path / "truth"
    profile = record(recording, *command, env=env)
    truth = sum(each["gpu_ns"] for each in json.loads((tmp_path / "truth").read_text())["kernels"])
    (process,), (graph,) = profile["processes"], profile["graphs"]
    assert process["tracing"] == "events-only" and cause in process["tracing_note"]
    assert any("Coarser profile" in note and cause in note for note in profile["notes"])
    assert profile["timing"]["events_only"] == 1 and profile["counters"]["visits"] == 0
    assert [kernel["name"] for kernel in graph["kernels"]] == ["[whole graph]"]
    assert profile["gpu_ns"] == pytest.approx(truth, rel=0.1)
    assert any("launch_eager" in frame for path, _ in folded(recording) for frame in path)


@pytest.mark.threads
def test_shortcut_counts_exactly_and_picks_at_the_usual_pace(recording, tmp_path):
    """Most of these launches are counted by the front alone."""
    command = SIMLOAD, "--seconds", 3, "--threads", 2, "--eager-rate", 20000, "--graph-rate", 0
    profile = record(recording, *command, "--truth", tmp_path / "truth", env=NO_BUDGET)
    truth = json.loads((tmp_path / "truth").read_text())
    assert launches(profile) == launches(truth)
    tokens = 100 * (1 + profile["duration_ns"] / 1e9)
    assert 0.8 * 2 * 3 * 90 < profile["samples"] <= 2 * tokens
    assert profile["gpu_ns"] == pytest.approx(sum(k["gpu_ns"] for k in truth["kernels"]), rel=0.05)


@pytest.mark.parametrize("route", [(211, 307), (269, 477), (430, 652), (431, 653)], ids=str)
def test_shortcut_tells_kernels_apart_through_each_launch_function(recording, route):
    command = python(
        f"""
        usual, rare = Kernel("usual"), Kernel("rare")
        for _ in range(50):
            for kernel in ([usual] * 98 + [rare]) * 10:
                assert kernel.launch(route=(*{route}, 0)) == 0
            time.sleep(0.005)
        assert (usual.launches, rare.launches) == (49000, 500)
        """
    )
    assert launches(record(recording, *command, env=NO_VISITS)) == {"usual": 49000, "rare": 500}


def test_shortcut_ends_when_a_handle_gets_another_kernel(recording):
    command = python(
        """
        name = ctypes.create_string_buffer(b"old")
        kernel = Kernel("")
        kernel.name = kernel.symbol = ctypes.cast(name, c_char_p)
        for name.value in b"old", b"new":
            for _ in range(50):
                for _ in range(1000):
                    kernel.launch()
                time.sleep(0.005)
            driver.sim_unload_module()
        """
    )
    assert launches(record(recording, *command, env=NO_VISITS)) == {"old": 50000, "new": 50000}


def test_new_sites_are_timed_at_once(recording):
    command = python(
        AFTER_THE_FIRST_VISIT
        + """
        Kernel("once", 20_000_000).launch()
        Graph([Kernel("node", 5_000_000)] * 2).launch()
        """
    )
    kernels = by_name(record(recording, *command, env=SHORT_FIRST_VISIT))
    assert kernels["once"]["gpu_ns"] == pytest.approx(20e6, rel=0.02)
    assert kernels["[whole graph]"]["gpu_ns"] == pytest.approx(10e6, rel=0.02)
    assert kernels["once"]["gpu_ns_low"] < kernels["once"]["gpu_ns"]


def test_slower_graphs_and_kernels_are_followed(recording):
    command = python(
        """
        kernels = Kernel("node", 200_000), Kernel("long", 500_000), Kernel("short", 10_000)
        graph = Graph([kernels[0]] * 3)
        for factor in 1.3, 1:
            for _ in range(900):
                graph.launch(), kernels[1].launch(), kernels[2].launch(), synchronize()
                time.sleep(0.0005)
            print(time.time_ns())
            for kernel in kernels:
                kernel.mean_ns = int(kernel.mean_ns * (3 if kernel.name == b"short" else factor))
        """
    )
    profile = record(recording, *command, env=NO_BUDGET | SHORT_FIRST_VISIT)
    change = (int(profile["result"].stdout.split()[0]) - profile["started_unix_ns"]) // 10**6

    def means(*span):
        return {name: row["mean_ns"] for name, row in by_name(report(recording, *span)).items()}

    before = {"node": 200_000, "long": 500_000, "short": 10_000}
    after = {"node": 260_000, "long": 650_000, "short": 30_000}
    assert means("--to", f"{change - 100}ms") == pytest.approx(before, rel=0.03)
    assert means("--from", f"{change + 1000}ms") == pytest.approx(after, rel=0.03)
    assert 2 <= profile["counters"]["visits"] <= 4


def test_handles_that_come_back_are_other_graphs(recording):
    command = python(
        AFTER_THE_FIRST_VISIT
        + """
        for count in 10, 20, 30:
            graph = Graph([Kernel("node")])
            for _ in range(count):
                graph.launch()
            graph.destroy()
        """
    )
    graphs = record(recording, *command, env=SHORT_FIRST_VISIT)["graphs"]
    assert sorted(graph["launches"] for graph in graphs) == [10, 20, 30]


def test_no_event_comes_before_a_dependent_launch(recording):
    """The simulator aborts if one does."""
    command = python(
        """
        ahead, dependent, other = Kernel("ahead", 50_000), Kernel("dependent"), Kernel("other")
        beside = Stream()
        for _ in range(1000):
            ahead.launch(), other.launch(beside), dependent.launch(dependent=True)
            time.sleep(0.001)
            synchronize()
        print(events_recorded())
        """
    )
    profile = record(recording, *command, env=NO_BUDGET | SHORT_FIRST_VISIT)
    assert int(profile["result"].stdout) > 0 and losses(profile) == {}
    assert by_name(profile)["ahead"]["gpu_ns"] == pytest.approx(50e6, rel=0.001)


def test_kernel_ahead_is_known_among_many_streams(recording):
    """The simulator aborts if an event comes between it and the dependent launch."""
    command = python(
        """
        ahead, dependent, other = Kernel("ahead", 50_000), Kernel("dependent"), Kernel("other")
        beside = [Stream() for _ in range(30)]
        while events_recorded() < 6:
            ahead.launch()
            for stream in beside:
                other.launch(stream)
            dependent.launch(dependent=True)
            time.sleep(0.001)
            synchronize()
        """
    )
    counts = launches(record(recording, *command, env=NO_BUDGET | SHORT_FIRST_VISIT))
    assert counts["other"] == 30 * counts["ahead"] == 30 * counts["dependent"]


@pytest.mark.parametrize("way", ["launch_from_plugin(1)", "launch_directly()"])
def test_pointers_that_are_looked_up_later_are_wrapped_too(recording, way):
    command = python(
        AFTER_THE_FIRST_VISIT
        + f"""
        kernel = Kernel("late")
        for _ in range(100):
            kernel.{way}
        """
    )
    assert launches(record(recording, *command, env=SHORT_FIRST_VISIT))["late"] == 100


def test_contexts_may_end_under_running_stopwatches(recording):
    """The simulator aborts if an event outlives its context."""
    command = python(
        """
        for _ in range(150):
            Kernel("kernel", 100_000).launch(stream=None)
            time.sleep(0.004)
            reset_device()
        """
    )
    profile = record(recording, *command, env=NO_VISITS | NO_BUDGET)
    assert by_name(profile)["kernel"]["samples"] > 50 and launches(profile) == {"kernel": 150}
    assert_books_balance(profile)


def test_capture_that_is_older_than_the_front_is_left_alone(recording):
    """The simulator aborts at an event in a capture, and at asking whether the GPU is idle."""
    command = python(
        """
        import select
        beside, node, other = Stream(), Kernel("node"), Kernel("other")
        default_stream.capture(True)
        print(flush=True)
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            node.launch(), other.launch(beside)
        print(cupti_starts(), flush=True)
        Graph(captured_on=default_stream)
        while not cupti_starts():
            other.launch(beside), time.sleep(0.01)
        """
    )
    with start(*command, env=INJECTED | DEBUG) as program:
        program.stdout.readline()
        with recording_of(program.pid, recording):
            read_until(program.stderr, "a stream capture is open")
            assert ask(program, "go") == 0
            program.wait()
    assert program.returncode == 0 and set(launches(report(recording))) == {"other"}


@unsanitized
@pytest.mark.parametrize("variable", ["CUDA_INJECTION64_PATH", "LD_PRELOAD"])
def test_every_pointer_is_put_back(recording, variable):
    command = python(
        f"""
        import select
        def mappings(name):
            for line in open("/proc/self/maps"):
                if name in line:
                    yield [int(each, 16) for each in line.split()[0].split("-")], line.split()[1]
        (low, high), = (span for span, access in mappings("{AGENT.name}") if "x" in access)
        def pointers_into_the_agent():
            return sum(
                low <= word < high
                for (start, end), access in mappings("libsimcuda.so") if "x" not in access
                for word in (c_uint64 * ((end - start) // 8)).from_address(start)
            )
        kernel = Kernel("kernel")
        while True:
            while not select.select([sys.stdin], [], [], 0.001)[0]:
                kernel.launch()
            sys.stdin.readline()
            access = [access for _, access in mappings("libsimcuda.so")]
            print(__import__("json").dumps([pointers_into_the_agent(), access]), flush=True)
        """
    )
    with start(*command, env={variable: AGENT} | DEBUG) as program:
        before = ask(program, "look")
        with recording_of(program.pid, recording):
            read_until(program.stderr, "visit 1 ended")
            assert ask(program, "look")[0] > before[0]
        read_until(program.stderr, "the front is gone")
        assert ask(program, "look") == before


def test_look_ups_mean_what_they_meant(recording):
    command = python(
        """
        libc = ctypes.CDLL(None)
        assert libc.getpid() == os.getpid() and not hasattr(libc, "cuNothing")
        try:
            load("libsimplugin.so").missing
        except AttributeError as error:
            print(error)
        """
    )
    result = record(recording, *command)["result"]
    assert "undefined symbol: missing" in result.stdout and agent_messages(result.stderr) == []


def test_events_say_how_each_kernel_was_timed():
    lines = run(GPUTAP, "events", "--", SIMLOAD, "--seconds", 2).stdout.splitlines()
    kernels = [event for event in map(json.loads, lines) if event["type"] == "kernel"]
    assert {"traced", "calibrated"} <= {kernel["timing"] for kernel in kernels}


def test_low_gpu_memory_stops_only_the_agents_own_visits(recording):
    env = INJECTED | DEBUG | {"SIM_FREE_MB": 200}
    with start(SIMLOAD, "--seconds", 100, env=env) as program:
        read_until(program.stderr, "loaded")
        (process,) = record_running(recording, program.pid, 1)["processes"]
        assert "under 256 MB free" in process["tracing_note"] and not process["visit_leak_bytes"]
        assert record_running(recording, program.pid, 0.3, "--timeline")["concurrency"]
        program.kill()
        finish(program, -9)
