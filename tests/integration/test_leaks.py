"""How the agent keeps clear of a resident CUPTI's leaks."""

import pytest

from tests.harness import WINDOWS, by_name, record
from tests.integration.programs import agent_messages, python


@pytest.mark.parametrize("options", [[], ["--all"], ["--pc"]])
def test_replays_are_traced_with_their_copies(recording, options):
    command = python(
        """
        default_stream.capture(True)
        default_stream.copy(8)
        default_stream.capture(False)
        while not driver.sim_are_copies_traced():
            time.sleep(0.01)
        graph = Graph([Kernel("node")])
        for _ in range(300):
            graph.launch()
            time.sleep(0.001)
        print(driver.sim_leaking_replays())
        """
    )
    profile = record(recording, *command, options=options, env=WINDOWS)
    assert by_name(profile)["node"]["samples"] and profile["result"].stdout == "0\n"


def test_copies_are_left_alone_if_cupti_saw_no_graph_made(recording):
    command = python(
        """
        graph, traced = Graph([Kernel("node")]), 0
        for _ in range(500):
            graph.launch()
            traced += driver.sim_are_copies_traced()
            time.sleep(0.001)
        print(traced)
        """
    )
    profile = record(recording, *command, env=WINDOWS)
    assert profile["samples"] and profile["result"].stdout == "0\n"


@pytest.mark.parametrize(
    "node, version, leaks",
    [("copy(8)", 130001, True), ("copy(8)", 28, False), ("synchronize()", 130001, False)],
    ids=["copy", "CUPTI 12.9", "no copy"],
)
def test_leak_after_a_graph_with_a_copy_is_announced(recording, node, version, leaks):
    command = python(
        f"""
        kernel = Kernel("eager", 1)
        default_stream.capture(True)
        kernel.launch()
        default_stream.{node}
        default_stream.capture(False)
        while not driver.sim_are_copies_traced():
            time.sleep(0.01)
        Graph([kernel]).launch()
        time.sleep(0.5)
        for _ in range(510_000):
            kernel.launch()
        """
    )
    env = {"SIM_CUPTI_VERSION": version} | (
        {"GPUTAP_TRACING": "continuous"} if version < 99 else WINDOWS
    )
    profile = record(recording, *command, env=env)
    assert any("leaking" in note for note in profile["notes"]) == leaks
    assert sum("GPUTAP_START" in line for line in agent_messages(profile["result"].stderr)) == leaks
