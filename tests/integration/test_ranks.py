"""Ranks side by side, stragglers and collectives, in the recordings of simulated jobs."""

import statistics

import pytest

from tests import jobs
from tests.harness import GPUTAP, report, run
from tests.integration.browser import open_page
from tests.jobs import MS, Job

PARTS = "compute_ns", "communication_ns", "waiting_ns", "idle_ns"
both_kinds = pytest.mark.parametrize("timeline", [False, True], ids=["samples", "timeline"])


def written(directory, timeline, **settings):
    job = Job(**{"steps": 40 if timeline else 200} | settings)
    return job, report(job.write(directory, timeline))


def stragglers(profile):
    return [finding for finding in profile["findings"] if finding["id"] == "straggler"]


def verdict(profile):
    (job,) = profile["jobs"]
    return job["verdict"]


@both_kinds
@pytest.mark.parametrize(
    "fault, line, kernel, words",
    [
        ("host", jobs.SLOW_LINE, None, "with the host in step (train.py:7)"),
        ("kernel", jobs.MODEL_LINE, "attention", "One kernel takes"),
        ("gpu", None, None, "slower at everything"),
    ],
)
def test_straggler_is_named_with_its_cause(tmp_path, timeline, fault, line, kernel, words):
    _, profile = written(tmp_path, timeline, fault=fault, slow=[5], by=0.15)

    finding = profile["findings"][0]
    assert stragglers(profile) == [finding] and verdict(profile) == "straggler"
    assert (finding["rank"], finding["cause"], finding["kernel"]) == (5, fault, kernel)
    assert (finding["source"] or {}).get("line") == line and words in finding["evidence"]
    assert finding["figures"]["late_ns"] == pytest.approx(0.15 * jobs.OWN_NS, rel=0.25)
    assert [rank["rank"] for rank in profile["jobs"][0]["ranks"] if rank["late"]] == [5]


def test_gain_is_what_the_cure_gives(tmp_path):
    slow, profile = written(tmp_path, True, fault="gpu", slow=[2], by=0.1)
    cured = Job(steps=40)

    lost_ns = stragglers(profile)[0]["figures"]["lost_ns"]
    assert lost_ns == pytest.approx(slow.step_ns - cured.step_ns, rel=0.1)
    assert lost_ns < 0.8 * 0.1 * jobs.OWN_NS  # the others' jitter hides a part


@both_kinds
@pytest.mark.parametrize("seed", range(5))
def test_healthy_job_has_no_finding(tmp_path, timeline, seed):
    _, profile = written(tmp_path, timeline, ranks=32, seed=seed)

    assert profile["findings"] == [] and verdict(profile) in ("balanced", "wandering")


@both_kinds
@pytest.mark.parametrize("ranks", [2, 8])
def test_lateness_that_wanders_is_told_apart(tmp_path, timeline, ranks):
    _, profile = written(tmp_path, timeline, ranks=ranks, fault="wandering", by=0.3)

    assert not stragglers(profile) and verdict(profile) == "wandering"
    assert "lateness wanders" in profile["jobs"][0]["summary"]


def test_one_long_stall_makes_no_straggler(tmp_path):
    _, profile = written(tmp_path, True, fault="host", slow=[1], by=10, every=1000)

    assert not stragglers(profile)


def test_rank_that_is_late_now_and_then_is_found(tmp_path):
    _, profile = written(tmp_path, True, fault="host", slow=[1], by=0.5, every=4)

    assert [finding["rank"] for finding in stragglers(profile)] == [1]


def test_stalls_elsewhere_do_not_hide_a_straggler(tmp_path):
    _, profile = written(tmp_path, True, fault="gpu", slow=[1], stalls=1, jitter=0.01)

    assert [finding["rank"] for finding in stragglers(profile)] == [1]


@both_kinds
def test_slow_host_has_all_its_ranks_named(tmp_path, timeline):
    _, profile = written(tmp_path, timeline, ranks=32, fault="gpu", slow=range(8, 16), by=0.15)

    assert [rank["rank"] for rank in profile["jobs"][0]["ranks"] if rank["late"]] == [*range(8, 16)]
    (finding,) = stragglers(profile)
    assert "on node1" in finding["evidence"] and "Also late" in finding["evidence"]
    assert finding["speedup"] > 1.1


def test_few_steps_are_said_to_be_few(tmp_path):
    _, profile = written(tmp_path / "a", True, steps=1, fault="gpu", slow=[1], by=0.3)
    assert "So few steps" in stragglers(profile)[0]["evidence"]

    _, profile = written(tmp_path / "b", True, steps=1, fault="gpu", slow=[1], by=0.045, jitter=0)
    assert not stragglers(profile) and verdict(profile) == "unsure"


@both_kinds
def test_step_is_divided_as_it_was_spent(tmp_path, timeline):
    job, profile = written(
        tmp_path, timeline, fault="host", slow=[0], by=0.15, jitter=0, spread=0, stalls=0
    )

    late, *others = profile["jobs"][0]["ranks"]
    compute, extra, exposed = jobs.OWN_NS - jobs.HOST_NS, 0.15 * jobs.OWN_NS, jobs.BUCKETS[1][1]
    typical = [statistics.mean(rank[part] for rank in others) for part in PARTS]
    margin = 0.3 * MS if timeline else 4 * MS  # 200 host samples give idle time no better
    assert [late[part] for part in PARTS] == pytest.approx(
        [compute, exposed, 0, jobs.HOST_NS + extra], abs=2 * margin
    )
    assert typical == pytest.approx([compute, exposed, extra, jobs.HOST_NS], abs=margin)
    for rank in late, *others:
        assert sum(rank[part] for part in PARTS) == pytest.approx(job.step_ns, rel=0.01)


@both_kinds
def test_collectives_have_their_transfer_and_bandwidth(tmp_path, timeline):
    job, profile = written(tmp_path, timeline, fault="wandering", by=0.1)

    rows = sorted(profile["collectives"], key=lambda row: -row["bytes"])
    for bucket, (row, (size, transfer_ns)) in enumerate(zip(rows, jobs.BUCKETS, strict=True)):
        runs = [run for rank in job.runs for step in rank for run in step if run[3] == bucket]
        mean_ns = statistics.mean(end - start for _, start, end, _ in runs)
        assert (row["kind"], row["communicator"], row["members"]) == ("AllReduce", "0xabc", 8)
        assert row["bytes"] == size and row["calls"] == pytest.approx(job.steps, rel=0.1)
        assert row["transfer_ns"] == pytest.approx(transfer_ns, rel=0.03)
        assert row["waiting_ns"] == pytest.approx(mean_ns - transfer_ns, rel=0.15)
        assert row["bytes_per_second"] == pytest.approx(size / transfer_ns * 1e9, rel=0.03)
        assert row["bus_bytes_per_second"] / row["bytes_per_second"] == pytest.approx(2 * 7 / 8)


def test_what_is_not_known_of_collectives_is_said(tmp_path):
    _, profile = written(tmp_path, False, has_sizes=False, fault="host", slow=[3], by=0.3)

    (row,) = profile["collectives"]
    assert (row["kind"], row["bytes"], row["transfer_ns"]) == ("AllReduce", None, None)
    assert stragglers(profile)[0]["rank"] == 3 and not profile["jobs"][0]["waiting_known"]
    assert "NVTX_INJECTION64_PATH" in run(GPUTAP, "report", tmp_path).stdout


def test_one_rank_alone_cannot_tell_waiting(tmp_path):
    Job().write(tmp_path, timeline=True)
    profile = report(tmp_path / "job-1-rank-2.gputap")

    assert profile["jobs"] == [] and {row["waiting_ns"] for row in profile["collectives"]} == {None}
    part = report(*[tmp_path / f"job-1-rank-{rank}.gputap" for rank in range(3)])
    assert "Only 3 of the job's 8 ranks" in part["jobs"][0]["summary"]


@pytest.mark.parametrize("skew_ns", [0, 30 * MS, 3600_000 * MS])
def test_collectives_line_up_the_clocks(tmp_path, skew_ns):
    job, profile = written(tmp_path, True, skew_ns=skew_ns, ragged=True, fault="gpu", slow=[6])

    found = [rank["clock_ahead_ns"] for rank in profile["jobs"][0]["ranks"]]
    assert found == pytest.approx([ns - job.clocks[0] for ns in job.clocks], abs=5000)
    assert stragglers(profile)[0]["rank"] == 6
    assert ("lined up" in run(GPUTAP, "advise", tmp_path).stdout) == bool(skew_ns)


def test_jobs_in_one_directory_are_kept_apart(tmp_path):
    Job(steps=40, ranks=4, label="7", fault="gpu", slow=[1], by=0.2).write(tmp_path, True)
    Job(steps=40, ranks=3, label="8", seed=1).write(tmp_path, True)
    profile = report(tmp_path)

    assert [len(job["ranks"]) for job in profile["jobs"]] == [4, 3]
    assert [finding["rank"] for finding in stragglers(profile)] == [1]


def test_text_fits_a_screen_however_many_ranks(tmp_path):
    Job(ranks=40, steps=40, fault="host", slow=range(40), by=0.3).write(tmp_path, True)
    brief, whole = (run(GPUTAP, "advise", tmp_path, *more).stdout for more in ([], ["--details"]))

    assert brief.count("[host-bound]") == 1 and "and 39 more, step (train.py:7)" in brief
    assert len(brief.splitlines()) < 60 and "more ranks, which --details lists" in brief
    assert all(f"\nrank {rank} " in whole for rank in range(40))
    assert [finding["id"] for finding in report(tmp_path)["findings"]] == ["host-bound"] * 40


def test_page_shows_the_ranks(tmp_path):
    host = "<img src=x><b>\x1b"
    directory = Job(ranks=4, steps=40, fault="host", slow=[2], by=0.5, host=host).write(
        tmp_path / "job", True
    )
    with open_page(tmp_path, directory, "--split", "rank") as page:
        assert page.texts("#findings dd:first-of-type")[0] == "GPU 0 in rank 2, train.py:7"
        page.show("Ranks")
        assert page.column("#ranks", "Rank") == ["rank 0", "rank 1", "rank 2 (late)", "rank 3"]
        assert "wait for rank 2 on <img src=x><b>\\x1b0" in page.text(".verdict")
        bars = page.each("#ranks .bar", "[...e.children].map(c => c.offsetWidth / e.offsetWidth)")
        assert bars[2][3] > 0.25 > 0.05 > bars[2][2] and bars[0][2] > 0.25
        assert page.texts("#collectives td.wide") == ["AllReduce of 4, in 0xabc"] * 2
        page.show("GPU time")
        assert "rank 3" in page.frames()
        page.show("Kernels")
        assert ("rank 3", "matmul") in [(r["Group"], r["Kernel"]) for r in page.rows("#kernels")]
    assert "\x1b" not in run(GPUTAP, "advise", directory).stdout
