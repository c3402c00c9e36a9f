"""Steps, idle time from host samples, and the moment at which a recording begins."""

import json
import statistics
import textwrap

import pytest

from tests.harness import GPUTAP, INJECTED, SIMLOAD, folded, launches, record, report, run, start
from tests.integration.programs import python
from tests.streams import ids

PRELUDE = """
import json
MS = 10**6
first, layer, mix, last = (Kernel(name, MS // 2) for name in ("first", "layer", "mix", "last"))
def model(layers=6):
    first.launch()
    for _ in range(layers):
        layer.launch()
        mix.launch()
    last.launch()
def repeat(step, seconds):
    times = [time.monotonic()]
    while times[-1] < times[0] + seconds:
        step()
        times.append(time.monotonic())
    synchronize()
    print(json.dumps([after - before for before, after in zip(times, times[1:])]), flush=True)
def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end: pass
"""
MODEL_NS = 7e6


def program(step, seconds=2, before=""):
    body = textwrap.indent(textwrap.dedent(step), "    ")
    return python(f"{PRELUDE}{before}\ndef step():{body}\nrepeat(step, {seconds})")


def own_times(profile):
    return [1e9 * each for each in json.loads(profile["result"].stdout.splitlines()[-1])]


def steps_of(profile):
    return profile["processes"][0]["steps"]


WAITING_STEP = "\nmodel()\nsynchronize()"
LOOPS = {
    "a wait in each": WAITING_STEP,
    "no wait": "\nmodel()\ntime.sleep(0.01)",
    "a kernel twice in each": "\nmodel()\nfirst.launch()\nlayer.launch()\ntime.sleep(0.01)",
    "many waits in a burst": "\nmodel()\nfor _ in range(30): tiny.launch(); synchronize()",
    "a graph": "\ngraphs[0].launch()\nsynchronize()",
    "any of several graphs": "\nrandom.choice(graphs).launch()\nsynchronize()",
}
OTHER_KERNELS = """
import random
tiny = Kernel("tiny")
graphs = [Graph([first, layer, mix] * 3) for _ in range(3)]
"""


@pytest.mark.parametrize("step", LOOPS.values(), ids=LOOPS)
def test_step_is_the_programs_own(recording, step):
    profile = record(recording, *program(step, before=OTHER_KERNELS))
    steps, times = steps_of(profile), own_times(profile)
    assert steps["count"] == len(times) and steps["timed"] > len(times) / 2
    assert not steps["counted_by_time"]
    assert steps["p50_ns"] == pytest.approx(statistics.median(times), rel=0.05)
    assert steps["p50_ns"] <= steps["p99_ns"] and steps["per_second"] == pytest.approx(
        1e9 / steps["mean_ns"], rel=1e-3
    )
    assert steps["gpu_ns"] == pytest.approx(profile["gpu_ns"] / len(times), rel=0.1)
    assert steps["gpu_ns"] + steps["idle_ns"] == pytest.approx(steps["mean_ns"], abs=2)


def test_step_is_timed_where_the_front_counts_nearly_every_launch_alone(recording):
    before = "head, body = Kernel('head'), Kernel('body')"
    step = "\nhead.launch()\nfor _ in range(100): body.launch()\nsynchronize()\ntime.sleep(0.005)"
    profile = record(recording, *program(step, 3, before))
    steps, times = steps_of(profile), own_times(profile)
    assert steps["count"] == len(times) and steps["timed"] > len(times) / 2
    assert steps["p50_ns"] == pytest.approx(statistics.median(times), rel=0.05)


@pytest.mark.parametrize(
    "before, step",
    [
        ("for _ in range(90): first.launch(); last.launch()", WAITING_STEP),
        (
            "import concurrent.futures\nbackward = concurrent.futures.ThreadPoolExecutor(1)",
            "\nmodel()\nbackward.submit(first.launch).result()\nsynchronize()",
        ),
    ],
    ids=["a start-up", "another thread"],
)
def test_other_launches_of_the_anchor_are_no_steps(recording, before, step):
    profile = record(recording, *program(step, before=before))
    steps = steps_of(profile)
    assert steps["timed"] <= steps["count"] == pytest.approx(len(own_times(profile)), abs=1)


def test_steps_are_counted_by_time_where_a_start_up_has_all_their_kernels(recording):
    before = "for _ in range(120): model(1)\nsynchronize()"
    profile = record(recording, *program("\nmodel(30)\nsynchronize()", 1, before))
    assert 0.9 < steps_of(profile)["count"] / len(own_times(profile)) < 2
    assert (
        steps_of(profile)["counted_by_time"]
        and "; about " in run(GPUTAP, "report", recording).stdout
    )


def test_token_is_the_step_of_a_request(recording):
    request = """
        prefill.launch()
        for _ in range(8):
            model()
            synchronize()"""
    profile = record(recording, *program(request, before='prefill = Kernel("prefill", MS)'))
    assert steps_of(profile)["count"] == 8 * len(own_times(profile))


@pytest.mark.parametrize("token", ["graph.launch()", "model(2)"])
def test_token_is_the_step_where_a_prefill_has_kernels_that_are_as_frequent(recording, token):
    """In a request, each of the prefill's kernels runs 16 times, and there are 16 tokens."""
    before = """
prefills = [Kernel(f"prefill {n}") for n in range(8)]
graph = Graph([first, layer, mix])"""
    request = f"""
        for kernel in prefills * 16:
            kernel.launch()
        for _ in range(16):
            {token}
            synchronize()"""
    profile = record(recording, *program(request, before=before))
    assert steps_of(profile)["count"] == 16 * len(own_times(profile))


def test_range_names_the_step(recording):
    request = """
        push("a request")
        for _ in range(4):
            model()
            synchronize()
        pop()"""
    profile = record(recording, *program(request), options=["--step", "a request"])
    steps = steps_of(profile)
    assert steps["anchor"] == {"kind": "range", "name": "a request"}
    assert steps["p50_ns"] == pytest.approx(statistics.median(own_times(profile)), rel=0.05)
    assert "no NVTX range" not in profile["result"].stderr
    profile = record(recording, *program(request, 1), options=["--step", "other"])
    assert steps_of(profile) is None and 'no NVTX range named "other"' in profile["result"].stderr


def test_launches_at_random_have_no_step(recording):
    source = """
        import random
        kernels = [Kernel(f"kernel {n}") for n in range(12)]
        for _ in range(3000):
            random.choice(kernels).launch()
            time.sleep(0.0003)
    """
    profile = record(recording, *python(source))
    assert steps_of(profile) is None and profile["processes"][0]["idle_share"] > 0.9
    assert "no loop was found" in run(GPUTAP, "report", recording).stdout


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
def test_warm_up_is_set_apart(recording, options):
    warm_up = "for n in range(5): Kernel(f'set-up {n}').launch(); time.sleep(0.3)"
    step = "\nmodel(60)\nsynchronize()"
    profile = record(recording, *program(step, 2, before=warm_up), options=options)
    assert steps_of(profile)["warm_up_ns"] > 1.4e9
    assert profile["processes"][0]["idle_share"] < 0.1 and ids(profile) == []


@pytest.mark.parametrize("wait", ["time.sleep", "spin"])
def test_idle_time_has_its_line(recording, wait):
    before = f"def slow():\n    {wait}(0.015)\ndef quick():\n    {wait}(0.005)"
    profile = record(recording, *program("\nmodel()\nsynchronize()\nslow()\nquick()", 3, before))
    (process,), (finding, *_) = profile["processes"], profile["findings"]
    assert process["idle_share"] == pytest.approx(
        1 - MODEL_NS / process["steps"]["mean_ns"], abs=0.03
    )
    assert finding["id"] == "host-bound" and ("mostly blocked" in finding["evidence"]) == (
        wait != "spin"
    )
    assert finding["speedup"] == pytest.approx(process["steps"]["mean_ns"] / MODEL_NS, rel=0.35)

    def idle_in(function):
        paths = folded(recording, "--idle")
        return sum(
            ns for path, ns in paths if any(each.startswith(f"{function} (") for each in path)
        )

    assert 0.6 < idle_in("slow") / (idle_in("slow") + idle_in("quick")) < 0.9


@pytest.mark.parametrize("collective", [0.015, 0])
def test_launches_after_a_collective_on_the_host_are_not_host_bound(recording, collective):
    step = """
        for _ in range(40):
            tiny.launch()
            spin(50e-6)
        model()
        synchronize()
        exec(all_reduce)"""
    before = f"""{OTHER_KERNELS}
all_reduce = compile("time.sleep({collective})", "torch/distributed/distributed_c10d.py", "exec")"""
    profile = record(recording, *program(step, 3, before), env={"RANK": 0})
    assert ("host-bound" in ids(profile)) == (not collective)


def test_shut_down_does_not_explain_earlier_idle_time(recording):
    source = """
first.launch()
time.sleep(0.5)
last.launch()
spin(1)"""
    record(recording, *python(PRELUDE + source))
    paths = folded(recording, "--idle")
    in_shut_down = sum(ns for path, ns in paths if path[-1].startswith("spin"))
    assert in_shut_down < sum(ns for _, ns in paths) / 3


def test_idle_time_that_samples_cannot_explain_is_called_unknown(recording):
    """Copies keep the stream busy, and samples do not time them."""
    step = "\nmodel()\ndefault_stream.copy(10**9)\nsynchronize()"
    profile = record(recording, *program(step))
    assert ids(profile) == [] and profile["processes"][0]["idle_share"] > 0.6
    assert "may have been copying" in profile["unexplained"][0]["evidence"]
    assert "Not known: what would keep the GPU" in run(GPUTAP, "advise", recording).stdout


def test_idle_share_is_withheld_where_a_filter_hides_kernels(recording):
    record(recording, *program(WAITING_STEP, 1))
    (process,) = report(recording, "--kernel", "first")["processes"]
    assert process["idle_share"] is None and process["steps"]["idle_ns"] is None


def test_host_samples_spare_streams_that_capture_or_end(recording):
    """The simulator aborts if a stream is queried while it captures, or after its end."""
    step = """
        stream = Stream()
        streams.append(stream)
        first.launch(stream)
        stream.capture(True)
        layer.launch(stream)
        time.sleep(0.002)
        Graph(captured_on=stream).destroy()
        first.launch(stream)
        time.sleep(0.01)
        stream.destroy()
        time.sleep(0.002)"""
    profile = record(recording, *program(step, 2, before="streams = []"))
    assert profile["processes"][0]["idle_samples"] > 0


def test_diff_compares_steps_of_different_kernels(tmp_path):
    fused = "fused = Kernel('fused', 3 * MS)"
    record(tmp_path / "slow", *program("\nmodel(20)\nsynchronize()"), options=["--delay", "0.1"])
    record(tmp_path / "fast", *program("\nfused.launch()\nsynchronize()", before=fused))
    slow, fast = (steps_of(report(tmp_path / name))["mean_ns"] for name in ("slow", "fast"))
    text = run(GPUTAP, "diff", tmp_path / "slow", tmp_path / "fast", "--fail-above", 5).stdout
    assert f"{slow / fast:.2f}× as fast" in text and "No verdict" not in text and slow > 4 * fast
    assert (
        "% slower"
        in run(
            GPUTAP, "diff", tmp_path / "fast", tmp_path / "slow", "--fail-above", 5, status=1
        ).stdout
    )


def test_diff_by_step_needs_steps(tmp_path):
    record(tmp_path / "once", *python("\nKernel('once').launch()"))
    result = run(GPUTAP, "diff", tmp_path / "once", tmp_path / "once", "--by", "step", status=2)
    assert "no loop was found" in result.stderr


@pytest.mark.parametrize("transport", ["bpf", "memory"])
def test_timeline_of_some_steps(recording, transport):
    options = ["--timeline", "--steps", 5, "--transport", transport]
    profile = record(recording, *program(WAITING_STEP), options=options)
    assert launches(profile) == {"first": 5, "layer": 30, "mix": 30, "last": 5}
    assert steps_of(profile)["count"] == 5 and profile["gpu_ns"] == pytest.approx(5 * MODEL_NS)
    assert all("model (" in ";".join(path) for path, _ in folded(recording))


def test_some_steps_of_a_running_process(recording):
    with start(*program(WAITING_STEP, 100, before="print(flush=True)"), env=INJECTED) as job:
        job.stdout.readline()
        run(
            GPUTAP,
            "record",
            "-o",
            recording,
            "-p",
            job.pid,
            "--timeline",
            "--steps",
            3,
            "--delay",
            0.1,
        )
        assert launches(report(recording))["first"] == 3
        run(GPUTAP, "record", "-o", recording, "-p", job.pid, "--steps", 50)
        assert steps_of(report(recording))["timed"] == 50


@pytest.mark.parametrize("options", [[], ["--timeline"]], ids=["sampled", "timeline"])
def test_delay_leaves_the_start_out(recording, options):
    before = "early = Kernel('early')\nfor _ in range(50): early.launch(); time.sleep(0.005)"
    options = [*options, "--delay", 1, "-d", 0.5]
    profile = record(recording, *program(WAITING_STEP, 3, before), options=options)
    assert set(launches(profile)) == {"first", "layer", "mix", "last"}
    assert 0.5e9 <= profile["duration_ns"] < 2e9


def test_timeline_follows_the_programs_profiler_calls(recording):
    source = """
        kernels = [Kernel(name) for name in ("before", "during", "after", "again")]
        for kernel, then in zip(kernels, [profiler_start, profiler_stop] * 2):
            for _ in range(700):
                kernel.launch()
            then()
        time.sleep(1)
    """
    profile = record(recording, *python(source), options=["--follow-profiler"])
    assert launches(profile) == {"during": 700} and profile["samples"] == 700


def test_timeline_of_a_command_waits_for_its_loop(recording):
    compiling = "for n in range(12): Kernel(f'compile {n}').launch(); time.sleep(1)"
    profile = record(recording, *program(WAITING_STEP, 6, compiling), options=["--timeline"])
    assert set(launches(profile)) == {"first", "layer", "mix", "last"} and steps_of(profile)
    assert len(profile["processes"]) == 1 and 2e9 <= profile["duration_ns"] < 4e9


@pytest.mark.parametrize(
    "options, words",
    [
        (["--follow-profiler"], "before cudaProfilerStart was called"),
        (["--delay", "1m"], "before the delay was over"),
        (["--steps", 5], "before a loop was found"),
    ],
)
def test_moment_that_never_comes(recording, options, words):
    recording.write_text("an earlier recording")
    command = (
        GPUTAP,
        "record",
        "-o",
        recording,
        *options,
        "--",
        *python("\nKernel('once').launch()"),
    )
    assert words in run(*command, status=1).stderr
    assert recording.read_text() == "an earlier recording"


@pytest.mark.parametrize(
    "options, words",
    [
        (["--steps", 0], "above 0"),
        (["--steps", 2, "--follow-profiler"], "not both"),
        (["--step", "x" * 128], "at most 127 bytes"),
        (["--delay", "soon"], "--delay"),
    ],
)
def test_bad_moment_is_refused(recording, options, words):
    assert words in run(GPUTAP, "record", "-o", recording, *options, "--", SIMLOAD, status=2).stderr
