"""Buckets, the correlation filter, windows and estimates."""

import collections
import json

import pytest

from tests.harness import (
    EVENTS_ERROR_NS,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    WINDOWS,
    SIMLOAD,
    assert_books_balance,
    by_name,
    launches,
    losses,
    record,
    run,
)
from tests.integration.programs import agent_messages, python


def events_of(*command, options=(), env=None):
    lines = run(GPUTAP, "events", *options, "--", *command, env=env).stdout.splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.threads
@pytest.mark.parametrize("eager, graph", [(None, None), (400, 6)])
def test_each_thread_gets_most_of_each_limit_and_no_more(eager, graph):
    limits = {"PARCAGPU_RATE_LIMIT": eager, "PARCAGPU_GRAPH_RATE_LIMIT": graph} if eager else {}
    events = events_of(
        SIMLOAD,
        "--seconds",
        4,
        "--threads",
        4,
        "--eager-rate",
        10000,
        "--graph-rate",
        400,
        "--graph-nodes",
        7,
        env=NO_BUDGET | limits,
    )
    admitted = {event["correlation_id"]: event for event in events if event["type"] == "launch"}
    counts = collections.Counter((event["tid"], event["graph"]) for event in admitted.values())
    assert len(counts) == 8 and all(event["simulated"] for event in events)
    for (_, is_graph), count in counts.items():
        limit = (graph or 20) if is_graph else (eager or 100)
        assert 0.7 * limit * 4 <= count <= limit * 5.3
    # Only admitted launches reach the ring buffer, and each with all of its kernels.
    kernels = collections.Counter(e["correlation_id"] for e in events if e["type"] == "kernel")
    assert kernels == {id: 7 if launch["graph"] else 1 for id, launch in admitted.items()}


def test_rate_below_one(recording):
    profile = record(
        recording, SIMLOAD, "--seconds", 6, "--graph-rate", 0, env={"PARCAGPU_RATE_LIMIT": "0.8"}
    )
    assert 3 <= profile["samples"] <= 6


def test_budget_spaces_the_picks(recording):
    command = SIMLOAD, "--seconds", 3, "--eager-rate", 0, "--graph-nodes", 3000
    free, bound = (
        record(recording, *command, env=WINDOWS | env)["graphs"][0]["samples"]
        for env in (NO_BUDGET, {})
    )
    assert free > 40 and 1 <= bound < free / 3


@pytest.mark.threads
@pytest.mark.parametrize("pattern", ["steady", "bursty"])
@pytest.mark.parametrize("env", [{}, WINDOWS], ids=["visits", "resident"])
def test_estimates_match_the_truth(recording, tmp_path, pattern, env):
    profile = record(
        recording,
        SIMLOAD,
        "--pattern",
        pattern,
        "--threads",
        2,
        "--truth",
        tmp_path / "truth",
        env=env,
    )
    truth = json.loads((tmp_path / "truth").read_text())
    assert launches(profile) == launches(truth)
    assert profile["gpu_ns"] == pytest.approx(sum(k["gpu_ns"] for k in truth["kernels"]), rel=0.03)
    assert profile["simulated"] and losses(profile) == {}
    assert [each["id"] for each in profile["findings"]] == (
        [] if env else ["host-bound"]
    )  # it sleeps
    graph = profile["graphs"][0]
    assert (graph["launches"], graph["nodes"], len(graph["kernels"])) == (300, 63, 9)
    kernel = by_name(profile)["sim_attention"]
    assert (kernel["grid"], kernel["block"], kernel["registers"], kernel["shared_bytes"]) == (
        [256, 1, 1],
        [128, 1, 1],
        32,
        1024,
    )
    events_error = 0 if env else EVENTS_ERROR_NS
    assert 65_000 < kernel["p50_ns"] < kernel["p99_ns"] <= 77_000 + events_error
    assert_books_balance(profile)


def test_all_times_every_launch(recording, tmp_path):
    profile = record(
        recording, SIMLOAD, "--seconds", 0.5, "--truth", tmp_path / "truth", options=["--all"]
    )
    for name, truth in by_name(json.loads((tmp_path / "truth").read_text())).items():
        kernel = by_name(profile)[name]
        assert kernel["samples"] == truth["launches"]
        assert kernel["gpu_ns"] == kernel["gpu_ns_high"] == truth["gpu_ns"]


def test_picked_replays_have_follow_ups():
    """Without them, the simulator overwrites these end times, as a GPU does."""
    events = events_of(
        *python(
            """
        import threading
        graphs = [Graph([Kernel("node", 2000) for _ in range(5)]) for _ in range(3)]
        def replay():
            for turn in range(150):
                graphs[turn % 3].launch()
                Kernel("eager", 2000).launch()
                time.sleep(0.0005)
        for _ in range(8):  # a graph's next replay may come from another thread
            thread = threading.Thread(target=replay)
            thread.start()
            thread.join()
        """
        ),
        env=WINDOWS | NO_BUDGET,
    )
    nodes = [event for event in events if event["type"] == "kernel" and event["graph_id"]]
    assert 50 <= len(nodes) < 3000
    assert {event["end_ns"] - event["start_ns"] for event in nodes} == {2000}


@pytest.mark.parametrize("provider", ["gputap", "parcagpu"])
def test_each_entry_point_counts_once(recording, provider):
    """Fault 13."""
    profile = record(
        recording,
        *python(
            """
        kernel, never = Kernel("kernel"), Kernel("never")
        graph = Graph([Kernel("node")])
        for driver_id in 115, 116, 117, 307, 442, 477, 478, 480, 652, 653:
            kernel.launch(route=(0, driver_id, 0))
        for runtime_id in 13, 211, 213, 214, 269, 270, 272, 430, 431, 505, 506:
            kernel.launch(route=(runtime_id, 307, 0))
        for route in (311, 514, 0), (312, 515, 0), (0, 514, 0), (0, 515, 0), (311, 514, 1):
            graph.launch(route=route)
        never.launch(route=(211, 307, 9))
        never.launch(route=(211, 0, 9))
        default_stream.capturing = True
        never.launch()
        """
        ),
        options=["--all", "--provider", provider],
    )
    assert launches(profile) == {"kernel": 21, "node": 4}
    assert profile["weighted"] == (provider == "gputap") and losses(profile) == {}


def test_long_kernel_and_wrapping_ids(recording):
    """Faults 10 and 15."""
    profile = record(
        recording,
        *python(
            """
        short, long = Kernel("1000", 1000), Kernel("1500000000", 1_500_000_000)
        for kernel in [short] * 5 + [long] + [short] * 5:
            kernel.launch()
        synchronize()
        """
        ),
        options=["--all"],
        env={"SIM_FIRST_ID": 2**32 - 3},
    )
    assert {k["name"]: (k["samples"], k["gpu_ns"]) for k in profile["kernels"]} == {
        "1000": (10, 10_000),
        "1500000000": (1, 1_500_000_000),
    }


def test_handle_that_is_reused_after_an_unload(recording):
    profile = record(
        recording,
        *python(
            """
        text = ctypes.create_string_buffer(b"first")
        kernel = Kernel("")
        kernel.name = kernel.symbol = ctypes.addressof(text)
        kernel.launch()
        time.sleep(0.6)
        driver.sim_unload_module()
        text.value = b"other"
        for _ in range(1000):
            kernel.launch()
        """
        ),
    )
    assert launches(profile) == {"first": 1, "other": 1000}


def test_graphs_that_come_and_go(recording):
    """Fault 12: past the table's limit, they share one row."""
    profile = record(
        recording,
        *python(
            """
        node = Kernel("node")
        for _ in range(20000):
            Graph([node]).launch()
        """
        ),
    )
    assert sum(graph["launches"] for graph in profile["graphs"]) == 20000
    assert len(profile["graphs"]) == 5121


@pytest.mark.parametrize(
    "variable, value",
    [
        ("PARCAGPU_RATE_LIMIT", "1,000"),
        ("PARCAGPU_RATE_LIMIT", "0"),
        ("PARCAGPU_GRAPH_RATE_LIMIT", "fast"),
        ("GPUTAP_OVERHEAD_BUDGET", "-1"),
        ("GPUTAP_STACKS", "2"),
        ("GPUTAP_START", "soon"),
    ],
)
def test_bad_value_gets_one_message_and_the_default(variable, value):
    errors = run(
        SIMLOAD, "--seconds", 0, env=INJECTED | {variable: value, "PARCAGPU_DEBUG": 1}
    ).stderr
    assert errors.count(f'{variable}="{value}"') == 1
    assert "limits of 100 eager and 20 graph" in errors


def test_values_as_people_type_them():
    typed = {
        "PARCAGPU_RATE_LIMIT": " 5e1/s\r",
        "PARCAGPU_GRAPH_RATE_LIMIT": "'0.5'",
        "GPUTAP_OVERHEAD_BUDGET": "OFF",
        "PARCAGPU_DEBUG": 1,
        "LC_ALL": "de_DE.UTF-8",
    }
    (message,) = agent_messages(run(SIMLOAD, "--seconds", 0, env=INJECTED | typed).stderr)
    assert "limits of 50 eager and 0.5 graph" in message
