"""serve saves a timeline when steps slow down. tests/unit/test_slowdown.c tests the rule itself."""

import os
import re
import shutil

import pytest

from tests.harness import AGENT, BUILD, GPUTAP, NO_BUDGET, NOBODY, ROOT, WINDOWS
from tests.harness import attached_probes, by_name, losses, report, run, wait_for
from tests.integration.programs import SANITIZER, python
from tests.integration.serving import new_node
from tests.parca import notes

# The factor is far above what a busy machine does to a step, and far below what the file does.
SOON = "--look-back", "4x", "--look-back-after", "1s"
STEPS_BEFORE = 170  # the rule needs 2 s of them, not counting visits
LOOP = """
    from tests.sim.simnccl import Communicator
    slow_file, rank, *pipes = sys.argv[1], os.environ.get("RANK"), *map(int, sys.argv[2:])
    work, reduction = Kernel("work", 20_000_000), Kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL")
    world = Communicator(0xABC, 2)
    def prepare():
        time.sleep(0.25)  # the slow line
    while True:
        is_slow = is_cupti_started() if slow_file == "traced" else os.path.exists(slow_file)
        if is_slow and rank != "0":
            prepare()
        work.launch()
        if pipes:
            reduction.mean_ns = 252_000_000 if is_slow and rank == "0" else 2_000_000
            world.call("AllReduce", 64_000_000, reduction)
        synchronize()
        if pipes:
            os.write(pipes[1], b".")
            os.read(pipes[0], 1)
"""
SLOW_LINE = next(n for n, line in enumerate(LOOP.split("\n"), 1) if "the slow line" in line)


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def looping(node, slow_file, *pipes, env=None, before=()):
    command = *before, *python(LOOP), slow_file, *pipes
    return node.program(*command, env=NO_BUDGET | (env or {}), pass_fds=pipes)


def slow_down(node, slow_file, *programs):
    for program in programs:
        node.wait_for("process_steps_total", STEPS_BEFORE, pid=program.pid)
    slow_file.touch()


def line_about(node, program, words=""):
    pattern = rf"steps of PID {program.pid} \(.*\) slowed from .*{words}.*\n"
    return wait_for(lambda: re.search(pattern, node.log.read_text()), "the slowdown's line")[0]


def timelines(store):
    return sorted(store.glob("*-timeline.gputap"))


def as_the_service(launcher):
    """Writes a gputap that has only the capabilities of the systemd unit."""
    unit = (ROOT / "packaging/gputap.service").read_text()
    kept = re.search("CapabilityBoundingSet=(.*)", unit)[1].lower().replace("cap_", "+").split()
    launcher.write_text(
        "#!/bin/sh\nexec setpriv --no-new-privs --inh-caps=-all "
        f'--bounding-set=-all,{",".join(kept)} "{GPUTAP}" "$@"'
    )
    launcher.chmod(0o755)
    return launcher


def as_another_user(public, env):
    """Arguments for `looping`. A sanitizer's build cannot be copied for that user."""
    if SANITIZER:
        return {"env": env}
    shutil.copytree(ROOT / "tests/sim", public / "tests/sim")
    copies = {"CUDA_INJECTION64_PATH": public / AGENT.name, "BUILD": public, "PYTHONPATH": public}
    return {"env": env | copies, "before": ["env", "-C", public, *NOBODY]}


def test_a_slowdown_gets_one_timeline_and_its_finding(node, tmp_path, public):
    store, slow_file, pod = tmp_path / "store", public / "slow", {"POD_NAME": "a\x1b[2J\n../b"}
    node.serve("--store", store, *SOON, "--rotate", "2s", gputap=as_the_service(tmp_path / "unit"))
    program = looping(node, slow_file, **as_another_user(public, pod))
    healthy = looping(node, tmp_path / "never", env=pod)
    slow_down(node, slow_file, program, healthy)
    line = line_about(node, program)
    (path,) = timelines(store)
    before, now = map(float, re.search(r"from (\S+) ms to (\S+) ms", line).groups())
    assert 20 <= before < now / 4 and now >= 250
    assert f"a timeline is in {path}; its top finding: " in line and "simulated=true" in line
    assert f"[host-bound]: PID {program.pid}, in prepare (<string>:{SLOW_LINE})" in line
    assert r"pod=a\x1b[2J\x0a../b" in line

    profile = report(path)
    assert profile["complete"] and profile["concurrency"] and not losses(profile)
    assert [process["pid"] for process in profile["processes"]] == [program.pid]
    assert list(by_name(profile)) == ["work"]
    assert f"<string>:{SLOW_LINE}" in run(GPUTAP, "advise", path).stdout

    wait_for(lambda: attached_probes(program.pid) == {"message"}, "the request to end")
    steps = node.metrics().sum("process_steps_total", pid=program.pid)
    metrics = node.wait_for("process_steps_total", steps + 8, pid=program.pid)
    assert metrics.sum("process_tracing", mode="visits") == 2 and not metrics.losses()
    for metric in "process_slowdowns_total", "process_slowdown_timelines_total":
        assert metrics.by("pid", metric) == {str(program.pid): 1, str(healthy.pid): 0}
    assert node.stop().count("slowed from") == 1 and timelines(store) == [path]
    for segment in set(store.iterdir()) - {path}:
        assert not report(segment).get("concurrency")
    launches = metrics.sum("process_launches_total", pid=program.pid)
    seconds = metrics.sum("process_gpu_seconds_total", pid=program.pid)
    assert seconds / launches == pytest.approx(0.02, rel=0.05)


def test_ranks_are_captured_together_and_the_straggler_is_named(node, tmp_path):
    store, slow_file = tmp_path / "store", tmp_path / "slow"
    node.serve("--store", store, *SOON)
    first, second = os.pipe(), os.pipe()
    for end in *first, *second:
        node.stack.callback(os.close, end)
    env = {"NVTX_INJECTION64_PATH": AGENT}
    ranks = [
        looping(node, slow_file, first[0], second[1], env=env | {"RANK": 0}),
        looping(node, slow_file, second[0], first[1], env=env | {"RANK": 1}),
    ]
    slow_down(node, slow_file, *ranks)
    wait_for(lambda: "slowed from" in node.log.read_text(), "the slowdown's line")
    (line,) = (line for line in node.stop().splitlines() if "slowed from" in line)
    (path,) = timelines(store)
    assert f"a timeline of 2 of the 2 processes that slowed together is in {path}" in line
    assert f"[straggler]: rank 1, in prepare (<string>:{SLOW_LINE})" in line
    finding = report(path)["findings"][0]
    assert (finding["id"], finding["rank"], finding["cause"]) == ("straggler", 1, "host")


def test_it_says_why_a_process_gets_no_timeline(node, tmp_path):
    store, slow_file = tmp_path / "store", tmp_path / "slow"
    for library in BUILD.glob("lib*.so*"):
        shutil.copy(library, tmp_path)
    notes.rename_in_notes(tmp_path / AGENT.name, b"optional_timeline", b"OPTIONAL_TIMELINE")
    reasons = {
        "overhead budget": {"GPUTAP_OVERHEAD_BUDGET": 0.05},
        "GPUTAP_VISIT_LEAK_MB": {"GPUTAP_VISIT_LEAK_MB": 0.7},
        "under 256 MB free": {"SIM_FREE_MB": 200},
        "only from CUDA 12.8 on": {"SIM_CUPTI_VERSION": 24},
        "CUPTI is resident": WINDOWS,
        "libgputap.so is too old": {"CUDA_INJECTION64_PATH": tmp_path / AGENT.name},
    }
    node.serve("--store", store, *SOON)
    programs = {reason: looping(node, slow_file, env=env) for reason, env in reasons.items()}
    slow_down(node, slow_file, *programs.values())
    for reason, program in programs.items():
        assert re.search(f"no timeline was saved: .*{reason}", line_about(node, program))
    metrics = node.metrics()
    assert metrics.sum("process_tracing", mode="resident") == 1
    assert metrics.sum("process_slowdowns_total") == len(reasons)
    assert metrics.sum("process_slowdown_timelines_total") == 0
    assert metrics.sum("process_visits_total", pid=programs["GPUTAP_VISIT_LEAK_MB"].pid) == 1
    assert node.stop().count("slowed from") == len(reasons) and not timelines(store)


def test_none_is_saved_when_it_is_off_or_for_a_timelines_own_cost(node, tmp_path, recording):
    with new_node() as off:
        off.serve("--store", tmp_path / "off", *SOON, "--look-back", "OFF")
        node.serve("--store", tmp_path / "on", *SOON)
        slowed, traced = looping(off, tmp_path / "slow"), looping(node, "traced")
        slow_down(off, tmp_path / "slow", slowed)
        node.wait_for("process_steps_total", STEPS_BEFORE)
        steps = off.metrics().sum("process_steps_total")
        run(GPUTAP, "record", "-o", recording, "-p", traced.pid, "--timeline", "--steps", 9)
        assert report(recording)["processes"][0]["steps"]["p50_ns"] > 250e6
        off.wait_for("process_steps_total", steps + 9)
        assert "slowed from" not in off.stop() + node.stop()
    assert not timelines(tmp_path / "off") + timelines(tmp_path / "on")


def test_a_collector_that_is_stopped_meanwhile_leaves_nothing_behind(node, tmp_path):
    store, slow_file = tmp_path / "store", tmp_path / "slow"
    node.serve("--store", store, *SOON)
    program = looping(node, slow_file)
    slow_down(node, slow_file, program)
    wait_for(lambda: timelines(store), "the timeline to begin")
    log = node.stop()
    assert log.count("slowed from") == 1 and len(timelines(store)) == log.count("a timeline is in")
    assert not attached_probes(program.pid) and program.poll() is None


def test_timelines_count_against_the_store_but_are_no_segments(node, tmp_path):
    segment = tmp_path / "20200101T000000.000Z.gputap"
    old = [tmp_path / f"{year}0101T000000.000Z-timeline.gputap" for year in (2021, 2022, 2999)]
    for path, size in zip([segment, *old], (500_000, 400_000, 100_000, 100_000)):
        path.write_bytes(bytes(size))
    node.serve("--store", tmp_path, "--store-size", "1MB")
    assert [path.exists() for path in (segment, *old)] == [True, False, True, True]
    assert 700_000 < node.metrics().sum("store_bytes") < 750_000
    node.simload()
    node.wait_for("kernel_launches_total")
    node.stop()
    assert report(tmp_path)["simulated"]
    segment.unlink()
    assert "reach back only" in run(GPUTAP, "report", tmp_path, "--ago", "1h", status=1).stderr


@pytest.mark.parametrize(
    "options, message",
    [
        ("--store . --look-back 1", "expected a factor of 1.1 or more, or off"),
        ("--store . --look-back 1,5", "expected a factor"),
        ("--store . --look-back 50%", "expected a factor"),
        ("--store . --look-back=", "expected a factor"),
        ("--store . --look-back-after 10ms", "from 1s to 1h"),
        ("--look-back 2", "--look-back needs --store"),
        ("--look-back-after 1m", "--look-back-after needs --store"),
    ],
)
def test_bad_options(node, tmp_path, options, message):
    command = GPUTAP, "serve", "--listen", "127.0.0.1:0", *node.only_ours, *options.split()
    assert message in run(*command, status=2, cwd=tmp_path).stderr
