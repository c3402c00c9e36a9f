"""Modules, the backward pass and captured graphs, on real PyTorch with simulated kernels."""

import json
import re
import statistics
import time

import pytest

from tests.harness import (
    GPUTAP,
    INJECTED,
    ROOT,
    attached_probes,
    folded,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.browser import open_page
from tests.integration.programs import unsanitized
from tests.integration.test_torch_stacks import with_pytorch  # noqa: F401
from tests.streams import ids

pytestmark = unsanitized
SOURCE = (ROOT / "tests/integration/training.py").read_text().splitlines()


@pytest.fixture
def training(with_pytorch):  # noqa: F811
    return lambda *words: [with_pytorch, "-B", "-m", "tests.integration.training", *words]


def line_of(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def place(path, text):
    """The first frame of a call path that is on the line with this text."""
    return next(i for i, frame in enumerate(path) if f"(training.py:{line_of(text)})" in frame)


def assert_blocks(profile, key, kernel):
    """Block 2 has three tenths of the kernel's time, and each other block a tenth."""
    whole = next(row["gpu_ns"] for row in profile["kernels"] if row["name"] == kernel)
    shares = {row["path"]: row[key] / whole for row in profile["modules"] if row["path"]}
    truth = {f"blocks.{number}": 0.3 if number == 2 else 0.1 for number in range(8)}
    assert shares == pytest.approx(truth, rel=0.05)
    assert (profile["modules"][0]["path"], profile["modules"][0]["class"]) == ("blocks.2", "Block")


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
def test_training_step(recording, training, options):
    profile = record(recording, *training("healthy", 3), options=options)
    times = json.loads(profile["result"].stdout.splitlines()[-1])
    steps = profile["processes"][0]["steps"]
    assert_blocks(profile, "forward_ns", "layer")
    assert_blocks(profile, "backward_ns", "layer_backward")
    assert steps["count"] == len(times)
    assert steps["p50_ns"] == pytest.approx(statistics.median(times) * 1e9, rel=0.05)
    phases = [
        steps[f"{phase}_ns"] / steps["gpu_ns"] for phase in ("forward", "backward", "optimizer")
    ]
    assert phases == pytest.approx([5.1 / 15.9, 10 / 15.9, 0.8 / 15.9], abs=0.01)
    assert [row["name"] for row in profile["ranges"]] == [
        "gradients",
        "Optimizer.step#Optimizer.step",
    ]

    paths = [path for path, _ in folded(recording, "--kernel", "layer_backward")]
    assert len(paths) >= 8
    for path in paths:
        order = [path.index("[range] gradients"), place(path, "the backward line")]
        order += path.index("[backward]"), place(path, "the block's line")
        assert order == sorted(order)
    text = run(GPUTAP, "report", recording).stdout
    assert text.index("Step ") < text.index("Modules  blocks.2 28.") < text.index("Share  GPU time")
    assert "blocks.2: Block" in text


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
def test_data_loader_is_blamed_at_its_line(recording, training, options):
    profile = record(recording, *training("loader", 2), options=options)
    finding, step_ns = profile["findings"][0], profile["processes"][0]["steps"]["mean_ns"]
    assert ids(profile)[0] == "input-pipeline"
    assert finding["source"]["line"] == line_of("the loader's line")
    assert finding["speedup"] == pytest.approx(step_ns / 15.9e6, rel=0.2)
    (path, _), *_ = sorted(folded(recording, "--idle"), key=lambda pair: -pair[1])
    assert any("nanosleep" in frame for frame in path[place(path, "the loader's line") :])


def test_page_has_the_step_the_modules_and_the_idle_stacks(recording, training, tmp_path):
    record(recording, *training("loader", 2))
    with open_page(tmp_path, recording) as page:
        assert "backward" in page.text("#step") and "idle" in page.text("#step")
        page.show("Modules")
        assert page.column("#modules", "Module")[0] == "blocks.2: Block"
        page.show("Idle time")
        assert f"SlowData.__next__ (training.py:{line_of('the loader')})" in page.frames()


def test_graph_kernels_stand_under_their_capture(recording, training):
    profile = record(recording, *training("graph", 1.5))
    assert_blocks(profile, "forward_ns", "layer")
    assert profile["graphs"][0]["captured"]
    for path, _ in folded(recording, "--kernel", "layer"):
        order = [place(path, "the replay's line"), path.index("[captured]")]
        assert order[0] < order[1] < place(path, "the block's line") < path.index("graph 1")


@pytest.mark.parametrize("setting", ["always", "demand"])
def test_graph_that_was_captured_before_the_collector_came(recording, training, setting):
    env = INJECTED | {"GPUTAP_CAPTURES": setting}
    with start(*training("graph", 100), env=env) as program:
        program.stdout.readline()
        for _ in range(2):
            profile = record_running(recording, program.pid, 1.5)
            has_advice = "GPUTAP_CAPTURES=always" in run(GPUTAP, "report", recording).stdout
            assert profile["graphs"][0]["captured"] == (setting == "always") != has_advice
            if setting == "always":
                assert_blocks(profile, "forward_ns", "layer")
            else:
                assert profile["modules"] == []


def test_collector_that_joins_another_gets_a_graphs_modules(recording, training, tmp_path):
    with start(*training("graph", 100), env=INJECTED | {"GPUTAP_CAPTURES": "always"}) as program:
        program.stdout.readline()
        with recording_of(program.pid, tmp_path / "first.gputap"):
            wait_for(lambda: attached_probes(program.pid) == {"message"}, "the greeting to end")
            time.sleep(0.3)  # the agent looks every 0.1 s
            assert_blocks(record_running(recording, program.pid, 1.5), "forward_ns", "layer")


@pytest.fixture
def compiled(with_pytorch, recording, tmp_path):  # noqa: F811
    """Records tests/integration/compiled.py, and gives each module's microseconds in a step."""

    def module_times(mode, key, *options, **settings):
        command = with_pytorch, "-B", "-m", "tests.integration.compiled", mode, 5
        env = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "cache"} | settings
        profile = record(recording, *command, options=options, env=env)
        steps = profile["processes"][0]["steps"]["count"]
        shares = re.findall(r"compiled kernels with (\d+)%", " ".join(profile["notes"]))
        # Activations and, in training, weights' gradients: 0.4 of 2.8 ms, or 3.2 of 8.
        assert list(map(int, shares)) == pytest.approx([40] if mode == "train" else [], abs=2)
        return {row["path"]: row[key] / steps / 1000 for row in profile["modules"] if row["path"]}

    return module_times


def compiled_truth(block_us):
    """`block_us` gives a block's time from that of one of its matrix products."""
    truth = {}
    for number, us in enumerate([200, 200, 600, 200]):
        path = f"blocks.{number}"
        truth |= {path: block_us(us), f"{path}.up": us, f"{path}.down": us}
    return truth


@pytest.mark.parametrize("mode", ["graph", "function", "train"])
def test_compiled_kernels_lead_to_their_layers(recording, compiled, mode):
    truth = compiled_truth(lambda us: 2 * us + 100)  # the activation has no parameter
    assert compiled(mode, "forward_ns") == pytest.approx(truth, rel=0.05)
    paths = [path for path, _ in folded(recording, "--kernel", "product_3")]
    layers = [[frame for frame in path if frame.startswith("[module]")] for path in paths]
    assert ["[module] Net", "[module] blocks.2: Block", "[module] blocks.2.up: Linear"] in layers


def test_warm_up_keeps_no_time_of_later_steps(compiled):
    """At this rate many sites get only their first picks, which have the warm-up's stacks."""
    truth = compiled_truth(lambda us: 2 * us + 100)
    assert compiled("train", "forward_ns", PARCAGPU_RATE_LIMIT=12) == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
def test_compiled_backward_kernels_are_never_in_the_wrong_layer(compiled, options):
    """The product that gives a weight's gradient has no parameter, so it counts further out.

    The program warms up from another line, whose stacks are the first that a timeline takes.
    """
    least = compiled_truth(lambda us: 3 * us + 100)
    assert compiled("train", "backward_ns", *options) == pytest.approx(least, rel=0.05)


def test_timeline_without_a_census_does_not_guess_modules(recording, training):
    record(recording, *training("healthy", 0.1), options=["--timeline"])
    profile = report(recording)
    assert profile["modules"] == [] and "Modules are missing" in " ".join(profile["notes"])
    assert not any("[module]" in frame for path, _ in folded(recording) for frame in path)
