"""Commands that are given a job's files, or its directory."""

import shutil

import pytest

from tests.harness import GPUTAP, by_name, folded, report, run
from tests.jobs import KERNELS, Job


@pytest.fixture
def job(tmp_path):
    return Job(ranks=12, steps=100, fault="gpu", slow=[10], by=0.5).write(tmp_path / "job")


def ranks_of(profile):
    return [process["rank"] for process in profile["processes"]]


def test_directory_is_its_files_in_the_order_of_their_ranks(job):
    files = [job / f"job-1-rank-{rank}.gputap" for rank in range(12)]
    for stray in "slurm-1.out", "config.json", "._job-1-rank-0.gputap", "profile.gputap.old":
        (job / stray).write_text("{}")
    whole, listed = report(job), report(*files)

    assert ranks_of(whole) == [*range(12)]
    assert whole | {"recording": ""} == listed | {"recording": ""}
    assert report(f"{job}/", *files[:2])["launches"] == whole["launches"]
    each = [report(file) for file in files]
    assert whole["launches"] == sum(profile["launches"] for profile in each)
    assert whole["gpu_ns"] == pytest.approx(sum(profile["gpu_ns"] for profile in each))


def test_process_picks_a_rank_or_a_host(job):
    one = report(job, "--process", "rank=10")

    assert ranks_of(one) == [10]
    assert one["gpu_ns"] == report(job / "job-1-rank-10.gputap")["gpu_ns"]
    assert ranks_of(report(job, "--process", "host=node1")) == [8, 9, 10, 11]


def test_split_keeps_tables_and_stacks_apart(job):
    split = report(job, "--split", "rank")
    means = {row["group"]: row["mean_ns"] for row in split["kernels"] if row["name"] == "matmul"}

    truth = {f"rank {n}": KERNELS["matmul"] * (1.5 if n == 10 else 1) for n in range(12)}
    assert means == pytest.approx(truth, rel=0.03)
    assert split["gpu_ns"] == pytest.approx(report(job)["gpu_ns"])
    assert "group" not in by_name(report(job))["matmul"]
    assert {path[0] for path, _ in folded(job, "--split", "host")} == {"host node0", "host node1"}
    assert "rank 10: matmul" in run(GPUTAP, "report", job, "--split", "rank").stdout
    assert 'No process has the label "rnak" to split by.' in report(job, "--split", "rnak")["notes"]


def test_bad_file_is_named_and_the_rest_is_read(job):
    bad, cut = job / "job-1-rank-3.gputap", job / "job-1-rank-4.gputap"
    bad.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-20])
    result = run(GPUTAP, "report", job)

    assert str(bad) in result.stderr and f"{cut} is cut short" in result.stderr
    assert "1 of the 12 files could not be read" in result.stdout
    assert "Only 10 of the job's 12 ranks" in " ".join(result.stdout.split())
    assert not report(job)["complete"]
    assert str(bad) in run(GPUTAP, "report", bad, job / "job-1-rank-0.gputap", status=1).stderr


def test_output_never_overwrites_a_rank(job):
    file = job / "job-1-rank-5.gputap"
    before = file.read_bytes()

    assert "would overwrite" in run(GPUTAP, "report", job, "-o", file, status=2).stderr
    assert file.read_bytes() == before


def test_diff_compares_two_jobs(tmp_path, job):
    cured = Job(ranks=12, steps=100, label="2").write(tmp_path / "cured")
    before, after = sorted(job.iterdir()), sorted(cured.iterdir())

    for operands in [job, cured], [*before, *after], [*before, "vs", *after]:
        assert "it is 1.4" in run(GPUTAP, "diff", *operands).stdout
    run(GPUTAP, "diff", cured, job, "--by", "step", "--fail-above", 10, status=1)
    shutil.copy(after[0], job)
    assert "the word vs" in run(GPUTAP, "diff", *sorted(job.iterdir()), status=2).stderr


def test_name_gives_the_rank_of_a_file_without_one(tmp_path, job):
    old = Job(ranks=3, steps=100, fault="gpu", slow=[2], by=0.5, has_labels=False)
    directory = old.write(tmp_path / "old")
    (directory / "job-1-rank-2.gputap").rename(directory / "Rank_002.gputap")

    assert report(directory)["findings"][0]["rank"] == 2
    assert ranks_of(report(directory, "--process", "rank=1")) == [1]
    (job / "job-1-rank-10.gputap").rename(job / "job-1-rank-99.gputap")
    assert report(job)["findings"][0]["rank"] == 10
    assert ranks_of(report(job, "--process", "rank=99")) == []
