"""The front, timing by events, and visits of CUPTI, on the GPU."""

import contextlib
import importlib.util
import json
import os
import select
import sys
import time

import pytest

from tests.gpu.conftest import LONG
from tests.gpu.test_cuda import SCENARIOS, growth
from tests.gpu.test_pc import pc_samples
from tests.gpu.visit_log import VisitLog
from tests.gpu.visited import WATCHED_LAUNCHES
from tests.harness import (
    BUILD,
    DEBUG,
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    ROOT,
    SHORT_FIRST_VISIT,
    answer_of,
    ask,
    comes_true,
    losses,
    record,
    record_running,
    recording_of,
    report,
    run,
    start,
    tell,
)

C = BUILD / "tests/gpu_visits"
PYTHON = sys.executable, ROOT / "tests/gpu/visited.py"
VISITS = int(os.environ.get("VISITS", 100))
TIMELINES = int(os.environ.get("TIMELINES", 100 if LONG else 3))
START_SECONDS, END_SECONDS = 90, 30


def every(interval):
    return NO_BUDGET | {"GPUTAP_VISIT_EVERY": interval, "GPUTAP_VISIT_LEAK_MB": "off"}


BACK_TO_BACK = every("0")
# Between visits there are events round picked launches, which could do harm of their own.
WITH_GAPS = every("150ms")
AT_BOTH_PACES = pytest.mark.parametrize(
    "pace, visits", [(BACK_TO_BACK, 20), (WITH_GAPS, 5)], ids=["back-to-back", "with-gaps"]
)


class Program:
    """One of visits.cu or visited.py, or gputap as it records one."""

    def __init__(self, process, log):
        self.process, self.pid, self.log = process, process.pid, log

    def wait_for_line(self, word, seconds=START_SECONDS):
        """Reads by the byte, so that no later line is left in a buffer."""
        output, text = self.process.stdout.fileno(), b""
        while not text.endswith(f"{word}\n".encode()):
            assert select.select([output], [], [], seconds)[0], f"no {word!r} in {seconds} s"
            byte = os.read(output, 1)
            assert byte, f"ended with status {self.process.wait()} before {word!r}: {text}"
            text += byte

    def wait_for_visits(self, count):
        started, before = time.monotonic(), self.log.visits()
        made, last_news = 0, started
        while made < count and self.process.poll() is None:
            time.sleep(0.1)
            now, so_far = time.monotonic(), self.log.visits() - before
            if so_far > made:
                made, last_news = so_far, now
            if now - last_news > 20 or now - started > 30 + 0.3 * count:
                break
        seconds = time.monotonic() - started
        print(f"{made} visits in {seconds:.1f} s, {made / seconds:.1f} a second")
        assert self.process.poll() is None, f"ended with status {self.process.returncode}"
        if made < count:
            pytest.fail(f"only {made} of {count} visits were made; the program did {self.end()}")

    def end(self):
        """What the program says that it did."""
        output, _ = self.process.communicate(timeout=END_SECONDS)
        assert self.process.returncode == 0, output
        return json.loads(output.splitlines()[-1])


@contextlib.contextmanager
def log_shown(path):
    """Its summary is printed, and after a failure its end too."""
    log = VisitLog(path)
    try:
        yield log
    except BaseException:
        print(log.tail())
        raise
    finally:
        print(log.summary())


@contextlib.contextmanager
def running(recording, *command, env):
    with log_shown(recording.with_name("log")) as log, log.path.open("w") as file:
        with start(*command, env=DEBUG | env, stderr=file) as process:
            program = Program(process, log)
            program.wait_for_line("ready")
            yield program


def recorded(recording, *command, env, options=()):
    gputap = GPUTAP, "record", "-q", "-o", recording, *options, "--"
    return running(recording, *gputap, *command, env=env)


def described(recording):
    profile = report(recording)
    print(profile["samples"], "timed", profile["timing"], losses(profile), profile["notes"])
    return profile


def named(profile, part):
    return [kernel for kernel in profile["kernels"] if part in kernel["name"]]


def assert_counts_are_exact(profile, facts):
    """The facts whose names have no space are kernels' eager launches."""
    truth = {name: count for name, count in facts.items() if " " not in name}
    ours = {name: sum(each["eager_launches"] for each in named(profile, name)) for name in truth}
    truth["graph launches"] = facts.get("graph launches", 0)
    ours["graph launches"] = sum(graph["launches"] for graph in profile["graphs"])
    assert ours == truth, [(each["name"][:60], each["launches"]) for each in profile["kernels"][:9]]


def assert_survives(recording, *command, env, visits):
    """Returns the program's facts."""
    with recorded(recording, *command, env=env) as program:
        program.wait_for_visits(visits)
        facts = program.end()
        print(facts)
        profile = described(recording)
        assert_counts_are_exact(profile, facts)
        assert profile["samples"] and profile["counters"]["visits"] >= visits
    return facts


def needs(module):
    is_missing = not importlib.util.find_spec(module)
    return pytest.mark.skipif(is_missing, reason=f"{module} is not installed")


@pytest.mark.side_by_side
def test_many_visits_while_threads_make_and_destroy_graphs(recording, cupti):
    facts = assert_survives(recording, C, "churn", env=cupti | BACK_TO_BACK, visits=VISITS)
    assert facts["graphs made"] > VISITS


@pytest.mark.parametrize(
    "name", ["loader_and_nccl", "compiled", pytest.param("jitted", marks=needs("jax"))]
)
@pytest.mark.side_by_side
def test_frameworks_give_identical_results(recording, name):
    with running(recording, *PYTHON, name, env=INJECTED | every("20ms")) as program:
        with recording_of(program.pid, recording):
            program.wait_for_visits(100)
        has_left = comes_true(program.log.has_left, 10)
        results = program.end()
        print(results)
        profile = described(recording)
        assert len(results) == 1 and sum(results.values()) > 2
        assert profile["samples"] and has_left
        assert name != "compiled" or profile["graphs"]


@AT_BOTH_PACES
@pytest.mark.parametrize(
    "command",
    [
        [C, "later-launch"],
        [C, "host-flag"],
        [BUILD / "tests/gpu_visits_per_thread", "default-streams"],
        [C, "late-library", BUILD / "tests/libgpu_late.so"],
        [C, "forks"],
        [C, "resets"],
    ],
    ids=lambda command: command[1],
)
@pytest.mark.side_by_side
def test_no_deadlock(recording, command, pace, visits):
    assert_survives(recording, *command, env=pace, visits=visits)


@AT_BOTH_PACES
@pytest.mark.side_by_side
def test_dependent_launches_keep_their_overlap(recording, pace, visits):
    bare = json.loads(run(C, "dependent-launches").stdout.splitlines()[-1])
    if bare["pairs serialized"]:
        pytest.skip(f"they do not overlap on this GPU, even without gputap: {bare}")
    facts = assert_survives(recording, C, "dependent-launches", env=pace, visits=visits)
    # Nothing says that a kernel has a dependent until the first of them is launched.
    assert facts["pairs serialized"] <= 1 and facts["pairs overlapped"] > 10


@AT_BOTH_PACES
@pytest.mark.side_by_side
def test_long_capture_is_unharmed(recording, pace, visits):
    with recorded(recording, C, "long-capture", env=pace) as program:
        program.wait_for_line("captured", END_SECONDS)
        program.wait_for_visits(visits)
        facts = program.end()
        assert_counts_are_exact(described(recording), facts)


@pytest.mark.side_by_side
def test_collector_attaches_during_a_long_capture(recording):
    with running(recording, C, "long-capture", env=INJECTED | BACK_TO_BACK) as program:
        with recording_of(program.pid, recording):
            program.wait_for_line("captured", END_SECONDS)
            program.wait_for_visits(20)
        facts, profile = program.end(), described(recording)
        (graph,) = profile["graphs"]
        assert 0 < graph["launches"] <= facts["graph launches"] and graph["samples"]


@pytest.mark.parametrize("options", [[], ["--all"]], ids=["back-to-back", "all"])
@pytest.mark.side_by_side
def test_exit_during_a_visit(recording, options):
    gputap = GPUTAP, "record", "-q", "-o", recording, *options, "--"
    for _ in range(10 if LONG else 3):
        with log_shown(recording.with_name("log")) as log, log.path.open("w") as file:
            command = *gputap, SCENARIOS, "exit-while-launching"
            with start(*command, env=DEBUG | BACK_TO_BACK, stderr=file) as process:
                assert process.wait(END_SECONDS) == 3
            assert log.holds("began") and report(recording)["launches"]


@pytest.mark.side_by_side
def test_thread_that_made_a_graph_does_not_leak(recording, cupti):
    """A resident CUPTI leaks 9 MB between these looks. A visit's buffers may come and go."""
    profile = record(recording, SCENARIOS, "launches-after-a-graph", env=cupti)
    errors = profile["result"].stderr
    assert growth(profile)[0] < 3 << 20 and "leaking" not in errors, errors
    assert profile["counters"]["visits"] and named(profile, "nothing")[0]["launches"] == 900_000


@pytest.mark.parametrize("options", [[], ["--all"]], ids=["between-visits", "in-a-visit"])
@pytest.mark.parametrize(
    "tool",
    [
        "torch_profiler",
        pytest.param("proton", marks=needs("triton")),
        pytest.param("jax_profiler", marks=needs("jax")),
    ],
)
@pytest.mark.side_by_side
def test_another_tool_starts_part_way(recording, tmp_path, tool, options):
    def without_gputap():
        (tmp_path / "bare").mkdir()
        result = run(*PYTHON, tool, tmp_path / "bare", status=None)
        return f"without gputap: {result.returncode}, {result.stdout} {result.stderr[-500:]}"

    with recorded(
        recording, *PYTHON, tool, tmp_path, env=SHORT_FIRST_VISIT, options=options
    ) as program:
        if not options:
            comes_true(program.log.visits, 10)
        facts = program.end()
        print(facts)
        profile = described(recording)
        assert facts["seen"] == WATCHED_LAUNCHES, without_gputap()
        truth = facts["launches"]
        ours = {name: sum(each["launches"] for each in named(profile, name)) for name in truth}
        assert ours == truth
        assert named(profile, "tanh")[0]["samples"] and not profile["processes"][0]["off"]
        assert "another tool" in " ".join(profile["notes"])


@pytest.mark.side_by_side
def test_torch_profiler_sees_every_kernel_after_a_collector(recording, tmp_path):
    with running(recording, *PYTHON, "torch_profiler", tmp_path, env=INJECTED) as program:
        with recording_of(program.pid, recording):
            assert comes_true(program.log.visits, 20)
        assert comes_true(program.log.has_left, 10) and described(recording)["samples"]
        assert program.end()["seen"] == WATCHED_LAUNCHES


@pytest.mark.spares({"unsynchronized": INJECTED | DEBUG})
def test_timelines_in_a_row_all_have_data(recording, spares):
    """The GPU is never idle, so each visit's end has to wait for a full queue."""
    with spares.take("unsynchronized") as program, log_shown(spares.log("unsynchronized")) as log:
        ask(program, "run", "training", 0)
        tell(program, "unsynchronized", "training")
        for number in range(TIMELINES):
            started = time.monotonic()
            profile = record_running(recording, program.pid, 0.5, "--timeline")
            print(f"{profile['samples']} in {time.monotonic() - started:.1f} s", end="; ")
            assert profile["samples"] > 100, (number, losses(profile), profile["notes"])
            assert profile["concurrency"][0]["operations"] > 100
        tell(program, "run", "training", 0)
        print(answer_of(program), "steps")
        answer_of(program)
        assert comes_true(log.has_left, 10)


def test_slowdown_shows_within_seconds(recording):
    with recorded(recording, C, "slowing", env=SHORT_FIRST_VISIT) as program:
        facts = program.end()
        change = (facts["changed at"] - described(recording)["started_unix_ns"]) // 10**6

        def means(first, last):
            span = "--from", f"{change + first}ms", "--to", f"{change + last}ms"
            profile = report(recording, *span)
            found = {
                name: sum(kernel["mean_ns"] for kernel in named(profile, name))
                for name in ("slowing_node", "slowing_kernel")
            }
            print(f"{first} to {last} ms after the change:", found, profile["timing"])
            return found

        before, *_, after = (
            means(*span) for span in [(-1700, -200), (0, 1500), (1500, 3000), (3000, 4800)]
        )
        assert before == pytest.approx({"slowing_node": 1e5, "slowing_kernel": 1e6}, rel=0.05)
        assert after == pytest.approx({name: 1.3 * ns for name, ns in before.items()}, rel=0.04)


def test_pc_sampling_of_a_running_program_leaves_nothing(recording):
    with running(recording, C, "steady", env=INJECTED) as program:
        for number in 1, 2:
            with recording_of(program.pid, recording, "--pc"):
                comes_true(lambda: pc_samples(report(recording)), 8)
            profile = described(recording)
            print(pc_samples(profile), "PC samples")
            assert pc_samples(profile) and profile["samples"]
            assert comes_true(program.log.has_left, 10) and program.log.visits() >= number
        text = program.log.text()
        assert text.count("PC sampling on") == text.count("PC sampling off") >= 2
        assert record_running(recording, program.pid, 0.7)["samples"]
        program.end()


def test_without_cupti_the_profile_is_coarser(recording):
    with recorded(recording, C, "steady", env={"GPUTAP_CUPTI_PATH": "/nowhere"}) as program:
        time.sleep(1.5)
        facts, profile = program.end(), described(recording)
        (process,), (kernel,) = profile["processes"], profile["kernels"]
        print(process, f"{kernel['mean_ns']} ns")
        assert process["tracing"] == "events-only" and process["tracing_note"]
        assert kernel["mean_ns"] == pytest.approx(100_000, rel=0.1)
        assert_counts_are_exact(profile, facts)
        assert profile["counters"]["visits"] == 0
