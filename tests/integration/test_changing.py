"""Programs whose kernels change, come and go. Each checks a total against the simulator's own."""

import json

import pytest

from tests.harness import GPUTAP, SHORT_FIRST_VISIT, SIMLOAD, by_name, folded, launches, record, run
from tests.integration.programs import python

HELPERS = """
        import json
        def loop(seconds, kernel, burst, pause):
            end = time.time() + seconds
            while time.time() < end:
                for _ in range(burst):
                    kernel.launch()
                time.sleep(pause)
"""
TRUTH = """
        synchronize()
        print(json.dumps({kernel.name.decode(): kernel.gpu_ns for kernel in every_kernel}))
"""


def profile_and_truth(recording, source, **settings):
    profile = record(recording, *python(HELPERS + source + TRUTH), **settings)
    return profile, json.loads(profile["result"].stdout)


def test_rare_long_kernel_is_timed_at_its_first_launch(recording):
    """Fault 21."""
    source = """
        short = Kernel("short", 2000)
        loop(1, short, 30, 0.001)
        Kernel("long", 200_000_000).launch()
        loop(0.3, short, 30, 0.001)
    """
    profile, truth = profile_and_truth(recording, source)
    assert by_name(profile)["long"]["gpu_ns"] == pytest.approx(truth["long"], rel=0.05)


def test_kernel_that_becomes_slow_and_rare(recording):
    """Fault 22."""
    source = """
        kernel = Kernel("changing", 2000)
        loop(1.5, kernel, 100, 0.001)
        time.sleep(0.3)
        kernel.mean_ns = 20_000_000
        loop(1.5, kernel, 1, 0.04)
    """
    profile, truth = profile_and_truth(recording, source)
    assert profile["gpu_ns"] == pytest.approx(truth["changing"], rel=0.05)


@pytest.mark.parametrize("call_ns", [0, 150_000], ids=["quick launches", "slow launches"])
def test_short_kernel_that_grows_on_an_idle_stream_is_believed(recording, call_ns):
    """One such reading could be a wait for another process, so it waits for the next ones."""
    source = """
        kernel = Kernel("growing", 2000)
        while is_cupti_started():
            loop(0.1, kernel, 1, 0.03)
        kernel.mean_ns = 4_000_000
        for _ in range(12):
            time.sleep(0.05), kernel.launch()
    """
    env = SHORT_FIRST_VISIT | {"GPUTAP_OVERHEAD_BUDGET": "off", "SIM_LAUNCH_NS": call_ns}
    profile, truth = profile_and_truth(recording, source, env=env)
    assert profile["gpu_ns"] == pytest.approx(truth["growing"], rel=0.1)


def test_long_last_launch_before_the_exit_is_inside_the_interval(recording):
    source = """
        kernel = Kernel("growing", 2000)
        while is_cupti_started():
            loop(0.1, kernel, 1, 0.03)
        loop(0.3, kernel, 1, 0.03)
        kernel.mean_ns = 3_000_000
        kernel.launch()
    """
    env = SHORT_FIRST_VISIT | {"GPUTAP_OVERHEAD_BUDGET": "off"}
    profile, truth = profile_and_truth(recording, source, env=env)
    assert profile["gpu_ns_high"] > 0.9 * truth["growing"]


def test_every_sample_of_a_short_kernel_has_events(recording):
    """One that only repeated a visit's time would hide a change."""
    source = """
        kernel = Kernel("short", 2000)
        while is_cupti_started():
            loop(0.1, kernel, 10, 0.001)
        before = events_recorded()
        loop(2, kernel, 10, 0.001)
        print(events_recorded() - before)
    """
    env = SHORT_FIRST_VISIT | {"GPUTAP_OVERHEAD_BUDGET": "off"}
    profile = record(recording, *python(HELPERS + source), env=env)
    assert int(profile["result"].stdout) / 2 > 0.5 * profile["samples"] > 50


@pytest.mark.parametrize("env", [{}, SHORT_FIRST_VISIT], ids=["traced", "sampled"])
def test_slow_first_launch_stands_for_itself_alone(recording, env):
    """Fault 23."""
    source = """
        short, long = Kernel("short", 2000), Kernel("long")
        for step in range(10):
            long.mean_ns = 50_000_000 if step else 200_000_000
            loop(0.15, short, 3, 0.005)
            long.launch(), synchronize()
    """
    profile, truth = profile_and_truth(recording, source, env=env)
    assert by_name(profile)["long"]["gpu_ns"] == pytest.approx(truth["long"], rel=0.02)


def test_warm_up_in_a_visit_does_not_stand_for_later_launches(recording):
    source = """
        kernel = Kernel("kernel")
        for step in range(800):
            kernel.mean_ns = 10_000 if step >= 4 else 200_000
            kernel.launch(), synchronize(), time.sleep(0.002)
    """
    profile, truth = profile_and_truth(recording, source, env=SHORT_FIRST_VISIT)
    assert profile["gpu_ns"] == pytest.approx(truth["kernel"], rel=0.05)


def test_program_that_one_visit_traces_whole_is_exact(recording):
    """Few of these launches are picked, and no two take the same time."""
    source = """
        eager, node = Kernel("eager"), Kernel("node")
        graph = Graph([node] * 3)
        for step in range(500):
            eager.mean_ns = node.mean_ns = 1000 + step * step % 997 * 100
            eager.launch(), graph.launch(), synchronize()
    """
    env = {"PARCAGPU_RATE_LIMIT": 10, "PARCAGPU_GRAPH_RATE_LIMIT": 10}
    profile, truth = profile_and_truth(recording, source, env=env)
    assert profile["samples"] < 500 and profile["gpu_ns_low"] == profile["gpu_ns_high"]
    times = {name: kernel["gpu_ns"] for name, kernel in by_name(profile).items()}
    assert times == pytest.approx(truth, abs=2)


def test_graphs_that_are_launched_once_pool_their_samples(recording):
    """Fault 24. The second shape comes after the first visit, and has to ask for another."""
    source = """
        def churn(kernels):
            graph = Graph(kernels)
            graph.launch(), synchronize(), graph.destroy()
        node, later = Kernel("node", 100_000), Kernel("later", 900_000)
        while is_cupti_started():
            churn([node] * 8)
        for _ in range(1000):
            churn([node] * 8), churn([node, later])
    """
    env = SHORT_FIRST_VISIT | {"GPUTAP_OVERHEAD_BUDGET": "off"}
    profile, truth = profile_and_truth(recording, source, env=env)
    for name, ns in truth.items():
        assert by_name(profile)[name]["gpu_ns"] == pytest.approx(ns, rel=0.05)
    assert {graph["launches"] for graph in profile["graphs"]} == {1}
    assert any("short-lived graphs" in note for note in profile["notes"])


def test_graph_that_was_split_like_another_is_still_followed(recording):
    """The limit on the leak allows no visit after the first."""
    source = """
        node = Kernel("node", 100_000)
        first = Graph([node] * 4)
        while is_cupti_started():
            first.launch(), synchronize(), time.sleep(0.05)
        second = Graph([node] * 4)
        for step in range(30):
            node.mean_ns = 100_000 if step < 8 else 10_000_000
            second.launch(), synchronize(), time.sleep(0.1)
    """
    env = SHORT_FIRST_VISIT | {"GPUTAP_VISIT_LEAK_MB": 1, "GPUTAP_OVERHEAD_BUDGET": "off"}
    profile, truth = profile_and_truth(recording, source, env=env)
    assert profile["counters"]["visits"] == 1
    assert profile["gpu_ns"] == pytest.approx(truth["node"], rel=0.1)


def test_old_sites_make_room(recording):
    """Fault 25. The tuning kernels are more than the site table holds, even by name."""
    source = """
        for i in range(8000):
            Kernel(f"tuned_{i}").launch()
        often, seldom = Graph([Kernel("often", 100_000)]), Graph([Kernel("seldom", 8_000_000)])
        for i in range(4000):
            (seldom if i % 100 == 50 else often).launch(), synchronize()
        while is_cupti_started():
            time.sleep(0.1)
        time.sleep(1.5)
        late = Kernel("late", 100_000)
        for _ in range(500):
            late.launch(), synchronize()
    """
    profile, truth = profile_and_truth(recording, source, env=SHORT_FIRST_VISIT)
    assert sorted(graph["launches"] for graph in profile["graphs"]) == [40, 3960]
    assert by_name(profile)["late"]["launches"] == 500
    slowest = min(profile["graphs"], key=lambda graph: graph["launches"])
    assert slowest["gpu_ns"] == pytest.approx(truth["seldom"], rel=0.05)


def test_total_reads_at_least_if_much_was_never_timed(recording):
    source = """
        for i in range(3000):
            Kernel(f"once_{i}", 50_000).launch()
    """
    profile, truth = profile_and_truth(recording, source, env={"GPUTAP_VISIT_LEAK_MB": "0"})
    assert profile["at_least"] and profile["gpu_ns"] < sum(truth.values()) / 2
    assert profile["gpu_ns_high"] > 0.9 * sum(truth.values()) and not profile["findings"]
    assert "GPU time at least" in run(GPUTAP, "report", recording).stdout


def test_kernels_that_a_visit_traced_need_no_pick(recording):
    source = """
        for i in range(1000):
            Kernel(f"once_{i}", 20_000 + 100 * i).launch()
        synchronize()
    """
    profile, truth = profile_and_truth(recording, source)
    assert profile["counters"]["admitted_launches"] < 500 and not profile["at_least"]
    assert profile["samples"] == profile["counters"]["stored_kernels"]
    assert all(row["timed"] for row in profile["kernels"])
    assert {name: row["gpu_ns"] for name, row in by_name(profile).items()} == pytest.approx(
        truth, abs=1
    )
    assert sum(ns for _, ns in folded(recording)) == pytest.approx(profile["gpu_ns"], rel=0.001)


def test_record_that_comes_before_its_launch_has_returned_is_tallied(recording):
    source = """
        for i in range(4):
            Kernel(f"once_{i}", 20_000).launch()
    """
    env = {"PARCAGPU_RATE_LIMIT": 0.01, "SIM_LAUNCH_NS": 300_000_000}
    profile, truth = profile_and_truth(recording, source, env=env)
    assert {name: row["gpu_ns"] for name, row in by_name(profile).items()} == truth


@pytest.mark.parametrize("env", [{}, {"GPUTAP_TRACING": "windows"}], ids=["visit", "resident"])
def test_kernels_keep_their_names_where_cupti_has_stale_ones(recording, env):
    """Fault 28. After an unload, CUPTI may give a function the name of its handle's last owner."""
    source = """
        for i in range(20):
            kernel = Kernel(f"tuned_{i}", 50_000)
            kernel.symbol = b"tuned_0"
            kernel.launch(), kernel.launch(), synchronize()
            driver.sim_unload_module()
    """
    profile = profile_and_truth(recording, source, env=env)[0]
    assert launches(profile) == {f"tuned_{i}": 2 for i in range(20)}


def test_stream_has_one_number_in_a_visit_and_between(recording):
    source = """
        kernel, stream = Kernel("kernel", 200_000), Stream()
        for _ in range(5000):
            kernel.launch(stream), stream.synchronize()
    """
    (kernel,) = profile_and_truth(recording, source, env=SHORT_FIRST_VISIT)[0]["kernels"]
    assert 0 < kernel["timing"]["traced"] < 1 and len(kernel["streams"]) == 1


@pytest.mark.parametrize("is_other", ["i >= 1500", "i % 4 == 3"], ids=["once", "often"])
def test_updated_graph_has_a_row_for_each_shape(recording, is_other):
    """Fault 29."""
    source = f"""
        shapes = [Kernel("first", 100_000)] * 4, [Kernel("second", 300_000)] * 4
        graph = Graph(shapes[0])
        for i in range(2000):
            graph.update(shapes[{is_other}])
            graph.launch(), synchronize()
    """
    profile, truth = profile_and_truth(recording, source, env=SHORT_FIRST_VISIT)
    assert sorted(graph["launches"] for graph in profile["graphs"]) == [500, 1500]
    assert launches(profile) == {"first": 6000, "second": 2000}
    for name, kernel in by_name(profile).items():
        assert kernel["gpu_ns"] == pytest.approx(truth[name], rel=0.05)


def test_graph_of_100000_nodes(recording, tmp_path):
    """Fault 26."""
    options = "--graph-nodes", 100_000, "--graph-rate", 1, "--eager-rate", 0, "--seconds", 0.9
    profile = record(recording, SIMLOAD, *options, "--truth", tmp_path / "truth")
    truth = json.loads((tmp_path / "truth").read_text())["kernels"]
    assert profile["gpu_ns"] == pytest.approx(sum(kernel["gpu_ns"] for kernel in truth), rel=0.01)


@pytest.mark.parametrize("options", [[], ["--all"], ["--timeline"]])
def test_dependent_launch_is_not_charged_for_its_wait(recording, options):
    """Fault 27."""
    source = """
        producer, consumer = Kernel("producer", 200_000), Kernel("consumer", 20_000)
        for _ in range(300):
            for _ in range(10):
                producer.launch(), consumer.launch(dependent=True)
            synchronize()
    """
    profile, truth = profile_and_truth(recording, source, options=options, env=SHORT_FIRST_VISIT)
    for name, kernel in by_name(profile).items():
        assert kernel["gpu_ns"] == pytest.approx(truth[name], rel=0.02)


def test_counts_inside_sampled_graphs_are_called_estimates(recording):
    """Fault 29: an update can swap a graph's kernels between two samples."""
    source = """
        graph, eager, other = Graph([Kernel("first")] * 4), Kernel("eager"), Kernel("second")
        for i in range(2000):
            if i == 1500:
                graph.update([other] * 4)
            graph.launch(), eager.launch()
    """
    kernels = by_name(profile_and_truth(recording, source)[0])
    assert kernels["eager"]["launches_exact"] and not kernels["first"]["launches_exact"]
    assert "are estimated from" in run(GPUTAP, "report", recording).stdout
    kernels = by_name(profile_and_truth(recording, source, options=["--all"])[0])
    assert kernels["second"]["launches_exact"] and kernels["second"]["launches"] == 2000


@pytest.mark.parametrize(
    "options, env",
    [
        ([], {}),
        ([], {"GPUTAP_VISIT_LEAK_MB": "0"}),
        ([], {"GPUTAP_TRACING": "windows"}),
        (["--timeline"], {}),
    ],
    ids=["visit", "events", "resident", "timeline"],
)
def test_waves_in_a_green_context_are_for_its_partition(recording, options, env):
    """Fault 34. Two blocks of 1,024 threads fit on a multiprocessor."""
    source = """
        green = Stream(partition=16)
        confined, free = Kernel("confined", 200_000), Kernel("free", 200_000)
        confined.geometry = free.geometry = (128, 1, 1, 1024, 1, 1, 0)
        for _ in range(50):
            confined.launch(green), free.launch(), synchronize()
    """
    profile = profile_and_truth(recording, source, options=options, env=env)[0]
    confined, free = (by_name(profile)[name]["occupancy"] for name in ("confined", "free"))
    assert (confined["waves"], confined["partition_multiprocessors"]) == (4, 16)
    assert free["waves"] < 1 and "partition_multiprocessors" not in free
    text = run(GPUTAP, "report", recording, "-k", "confined").stdout
    assert "fills its partition of 16 multiprocessors 4 times" in text
