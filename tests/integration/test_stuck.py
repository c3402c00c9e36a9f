"""Stuck GPUs, on the simulator. A blocker runs until its script reads a line."""

import contextlib
import json

import pytest

from tests.harness import (
    GPUTAP,
    INJECTED,
    ROOT,
    SHORT_FIRST_VISIT,
    finish,
    launches,
    recording_of,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.browser import open_page
from tests.integration.incidents import Script, findings_of, line_of, recorded, wait_for_report
from tests.integration.programs import has_thread, read_until
from tests.integration.serving import new_node

QUICK = {"GPUTAP_STUCK_AFTER": "1s"}
RELEASE = """
    import threading
    def release():
        sys.stdin.readline()
        default_stream.release()
    threading.Thread(target=release, daemon=True).start()
    def blocker(name):
        kernel = Kernel(name)
        kernel.ending = 1
        return kernel
    def work(steps):
        for _ in range(steps):
            for kernel in kernels:
                kernel.launch()
            synchronize()
    kernels = [Kernel(name, 20_000) for name in "abc"]"""
HANG = (
    RELEASE
    + """
    work(20)
    while sys.argv[1:] and is_cupti_started():
        work(20)
        time.sleep(0.01)
    blocker("spin<b>\\x1b").launch()
    default_stream.synchronize()
    """
)
NAME = "spin<b>\x1b"


def stuck(profile):
    return findings_of(profile, "stuck")


@pytest.mark.threads
@pytest.mark.parametrize("after_visit", [False, True])
def test_kernel_line_and_threads(recording, tmp_path, after_visit):
    script = Script(tmp_path, HANG)
    script.command += ["later"] * after_visit
    with recorded(recording, script, QUICK | SHORT_FIRST_VISIT) as job:
        profile = wait_for_report(recording, stuck, "the finding")
        finish(job)
    finding, (pause,) = profile["findings"][0], profile["pauses"]

    assert (finding["id"], finding["cause"], finding["kernel"]) == ("stuck", "kernel", NAME)
    assert line_of(finding) == script.line("spin") and finding["figures"]["age_ns"] >= 1e9
    assert [each["kernel"] for each in pause["candidates"]] == [NAME] and not pause["ended"]
    assert {(line_of(thread), thread["state"]) for thread in pause["threads"]} == {
        (script.line("default_stream.synchronize"), "waits for the GPU"),
        (script.line("readline"), "is blocked"),
    }
    (finding,) = stuck(report(recording))
    assert finding["figures"]["has_ended"] and "and then it went on" in finding["evidence"]
    for command in "report", "advise":
        text = run(GPUTAP, command, recording).stdout
        assert "was stuck for" in text and "\x1b" not in text


def test_line_of_a_kernel_that_was_warmed_up_elsewhere(recording, tmp_path):
    source = """
    work(1)
    spin = Kernel("spin")
    spin.launch()
    work(500)
    spin.ending = 1
    spin.launch()  # again
    default_stream.synchronize()
    """
    script = Script(tmp_path, RELEASE + source)
    with recorded(recording, script, QUICK) as job:
        (finding,) = stuck(wait_for_report(recording, stuck, "the finding"))
        finish(job)
    assert (finding["kernel"], line_of(finding)) == ("spin", script.line("# again"))


def test_the_page(recording, tmp_path):
    script = Script(tmp_path, HANG)
    with recorded(recording, script, QUICK) as job:
        wait_for_report(recording, stuck, "the finding")
        finish(job)

    with open_page(tmp_path, recording) as page:
        page.show("Hangs")
        first, *_ = page.texts("#hangs summary")
        assert "was stuck for" in page.texts("#hangs h3")[0]
        assert first.startswith("1 × spin<b>\\x1b")
        assert first.endswith(f"job.py:{script.line('spin')}")


def test_only_the_busy_streams_launches_are_candidates(recording, tmp_path):
    script = Script(
        tmp_path,
        RELEASE
        + """
    other = Stream()
    work(3)
    blocker("spin").launch(other)
    Kernel("next").launch(other)
    Kernel("elsewhere").launch()
    time.sleep(1000)
    """,
    )
    with recorded(recording, script, QUICK):
        (pause,) = wait_for_report(recording, stuck, "the finding")["pauses"]

    assert [each["kernel"] for each in pause["candidates"]] in (["spin", "next"], ["spin"])
    assert line_of(pause["threads"][0]) == script.line("sleep")


HEALTHY = {
    "a queue of long kernels": """
    slow = Kernel("slow", 400 * 10**6)
    for _ in range(6):
        slow.launch()
    """,
    "a site that has become slow": """
    for _ in range(20_000):
        kernels[0].launch()
    synchronize()
    kernels[0].mean_ns = 400 * 10**6
    for _ in range(6):
        kernels[0].launch()
    """,
    "a persistent kernel": """
    blocker("persistent").launch(other := Stream())
    for _ in range(100):
        work(1)
        time.sleep(0.03)
    other.release()
    """,
    "copies alone": """
    work(1)
    for _ in range(30):
        default_stream.copy(10**9, pageable=True)
    """,
    "an idle GPU": """
    work(1)
    time.sleep(3)
    """,
}


def test_healthy_programs_are_not_stuck(tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = {}
        for number, (name, source) in enumerate(HEALTHY.items()):
            script = Script(tmp_path, RELEASE + source + "synchronize()", f"{number}.py")
            path = tmp_path / f"{number}.gputap"
            jobs[name] = path, stack.enter_context(recorded(path, script, QUICK))
        for name, (path, job) in jobs.items():
            wait_for(lambda: job.poll() is not None, name)  # noqa: B023
            profile = report(path)
            assert (name, job.returncode, stuck(profile), profile["pauses"]) == (name, 0, [], [])


def test_collector_that_comes_during_the_hang(recording, tmp_path):
    script = Script(
        tmp_path,
        RELEASE
        + """
    blocker("spin").launch(None)
    print("hung", flush=True)
    synchronize_device()
    """,
    )
    with start(*script.command, env=INJECTED) as program:
        read_until(program.stdout, "hung")
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
        with recording_of(program.pid, recording):
            wait_for_report(recording, lambda p: p["pauses"], "the pause")
        finish(program)
    (pause,) = report(recording)["pauses"]

    assert pause["busy"] and pause["at_least"] and not pause["candidates"]
    assert {line_of(thread) for thread in pause["threads"]} == {
        script.line("synchronize_device"),
        script.line("readline"),
    }
    assert (
        "has been busy, with no new work, for at least" in run(GPUTAP, "report", recording).stdout
    )


@pytest.mark.threads
def test_call_that_keeps_the_agent_out_of_the_driver_too(recording, tmp_path):
    script = Script(
        tmp_path,
        RELEASE
        + """
    block = allocate(1 << 20)
    while is_cupti_started():
        work(20)
        time.sleep(0.01)
    blocker("spin").launch()
    free(block)
    """,
    )
    env = {"GPUTAP_STUCK_AFTER": "200ms", "SIM_FREE_WAITS": 1} | SHORT_FIRST_VISIT
    with recorded(recording, script, env) as job:
        profile = wait_for_report(
            recording, lambda p: [f for f in stuck(p) if f["kernel"] == "spin"], "the finding"
        )
        finish(job)

    assert line_of(stuck(profile)[0]) == script.line('"spin"')
    assert line_of(profile["pauses"][0]["threads"][0]) == script.line("free(block)")


RANK = (
    RELEASE
    + """
    work(5)
    if os.environ["RANK"] != "1":
        blocker("ncclDevKernel_AllReduce").launch()
    elif sys.argv[1] == "absent-rank":
        time.sleep(1000)
    elif sys.argv[1] == "other-collective":
        blocker("ncclDevKernel_Broadcast").launch()
    elif sys.argv[1] == "kernel":
        blocker("spin").launch()
    else:
        blocker("ncclDevKernel_AllReduce").launch()  # from another line
    synchronize()
    """
)


@pytest.mark.parametrize(
    "fault, cause, line",
    [
        ("absent-rank", "absent-rank", "sleep(1000)"),
        ("kernel", "absent-rank", '"spin"'),
        ("other-collective", "other-collective", "Broadcast"),
        ("line", "other-collective", "another line"),
    ],
)
def test_the_rank_that_never_joined(tmp_path, fault, cause, line):
    script, job = Script(tmp_path, RANK), tmp_path / "job"
    script.command.append(fault)
    job.mkdir()

    def all_have_told(profile):
        found = stuck(profile)
        return (
            len(found) == 1 and found[0]["figures"].get("waiting_ranks") == 2 and line_of(found[0])
        )

    with contextlib.ExitStack() as stack:
        for rank in range(3):
            env = QUICK | {"RANK": rank, "WORLD_SIZE": 3}
            stack.enter_context(recorded(job / f"{rank}.gputap", script, env))
        for rank in 0, 2:
            wait_for_report(job / f"{rank}.gputap", stuck, "a rank that waits")
        (finding,) = stuck(wait_for_report(job, all_have_told, "one finding for the job"))
        (alone,) = stuck(report(job / "0.gputap"))

    assert (finding["rank"], finding["cause"], line_of(finding)) == (1, cause, script.line(line))
    assert "2 ranks waited in ncclDevKernel_AllReduce" in finding["evidence"]
    assert alone["cause"] == "collective" and "recordings of all ranks" in alone["cure"]


def test_top(tmp_path):
    with start(GPUTAP, "top", "-i", "0.2", "--", *Script(tmp_path, HANG).command, env=QUICK) as top:
        line = read_until(top.stdout, "has been stuck for")[-1]
        finish(top)
    assert "It is at spin<b>\\x1b" in line


def test_metric_lasts_across_recordings_and_clears(tmp_path):
    script = Script(
        tmp_path,
        """
        sys.stdin.readline()
        Kernel("warm-up").launch()
        synchronize()
        default_stream.block()
        sys.stdin.readline()
        default_stream.release()
        time.sleep(1000)
        """,
    )
    with new_node() as node:
        program = node.program(*script.command, env=QUICK)
        node.serve("--rotate", "2s")
        assert node.wait_for("processes", state="collecting").sum("process_stuck_seconds") == 0
        print(file=program.stdin, flush=True)
        node.wait_for("process_stuck_seconds", 4)
        print(file=program.stdin, flush=True)
        wait_for(lambda: not node.metrics().sum("process_stuck_seconds"), "the metric to clear")
        assert f"GPU 0 is stuck in PID {program.pid} (simulated)" in node.stop()


def test_alert_waits_five_minutes(tmp_path):
    series = [
        {"series": f'gputap_process_stuck_seconds{{pid="{pid}"}}', "values": values}
        for pid, values in ((1, "0+60x10"), (2, "0x6 0+60x3"))
    ]
    firing = {
        "expr": 'count by (pid) (ALERTS{alertname="GputapStuck", alertstate="firing"})',
        "eval_time": "10m",
        "exp_samples": [{"labels": '{pid="1"}', "value": 1}],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    rules = ROOT / "packaging/prometheus/gputap-incidents.rules.yml"
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml").stdout


def test_it_can_be_turned_off(tmp_path):
    script, recordings = Script(tmp_path, HANG), [tmp_path / name for name in ("off", "on")]
    with recorded(recordings[0], script, {"GPUTAP_STUCK_AFTER": " OFF\r"}) as off:
        wait_for_report(recordings[0], lambda p: NAME in launches(p), "the launch")
        with recorded(recordings[1], script, {"GPUTAP_STUCK_AFTER": "soon"}) as on:
            wait_for_report(recordings[1], stuck, "the finding, after the default time")
            assert "GPUTAP_STUCK_AFTER" in finish(on)[1]
        assert not finish(off)[1] and not stuck(report(recordings[0]))
