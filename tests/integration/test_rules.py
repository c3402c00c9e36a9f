"""The Prometheus rules name a rank that is steadily late, and no other."""

import json
import random
import re

import pytest

from tests.harness import ROOT, run
from tests.integration.programs import python
from tests.integration.serving import new_node

RULES = ROOT / "packaging/prometheus/gputap.rules.yml"
COUNTER = "gputap_process_nccl_seconds_total"
MINUTES = 40
SLURM = {"slurm_job": "77"}


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def job(ranks, delay=lambda rank, second: 0, jitter=0, labels=SLURM):
    """Pairs of a rank's labels and its NCCL counter at each second, in a simulated job.

    A step is 0.8 s of work, made longer by the share `delay`, and then a collective that ends
    0.2 s after the last rank has joined it.
    """
    noise = random.Random(1)
    counters, totals, now = [[] for _ in range(ranks)], [0] * ranks, 0
    while now <= MINUTES * 60:
        work = [0.8 * (1 + delay(rank, now) + noise.gauss(0, jitter)) for rank in range(ranks)]
        step = max(work) + 0.2
        now += step
        for rank, counter in enumerate(counters):
            counter += [totals[rank]] * (int(now) + 1 - len(counter))
            totals[rank] += step - work[rank]
    return [(process(rank, labels), counter) for rank, counter in enumerate(counters)]


def process(rank, labels=SLURM):
    return {"instance": f"node{rank // 8}", "pid": str(100 + rank), "rank": str(rank)} | labels


def slow(late, by):
    return lambda rank, second: by * (rank == late)


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def check(tmp_path, processes, scrape_seconds=15, **expectations):
    """A counter is None while it has no series. Prometheus marks the end of one as stale."""

    def values(counter):
        scraped = counter[::scrape_seconds]
        for before, value in zip([None, *scraped], scraped):
            yield f"{value:.4f}" if value is not None else "_" if before is None else "stale"

    series = [
        {"series": selector(COUNTER, labels), "values": " ".join(values(counter))}
        for labels, counter in processes
    ]
    test = {"interval": f"{scrape_seconds}s", "input_series": series} | expectations
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "30s", "tests": [test]}
    (tmp_path / "test.yml").write_text(json.dumps(suite))
    result = run("promtool", "test", "rules", tmp_path / "test.yml", status=None)
    assert result.returncode == 0, result.stdout + result.stderr


def ever_fired(*ranks):
    """That the alert has fired for these ranks, and at no time for any other."""
    fired = f'count by (rank) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    samples = [{"labels": selector("", {"rank": rank}), "value": 1} for rank in ranks]
    return [{"expr": fired, "eval_time": f"{MINUTES}m", "exp_samples": samples}]


def alert(minute, labels=None, summary="", percent=0):
    expected = {"alertname": "GputapStraggler", "eval_time": f"{minute}m", "exp_alerts": []}
    if labels:
        description = (
            f"The job loses about {percent}% of its time waiting for rank {labels['rank']}, "
            f"which is PID {labels['pid']} on {labels['instance']}. "
            "Compare a recording of that rank with one of another."
        )
        annotations = {"summary": summary, "description": description}
        labels = labels | {"severity": "warning"}
        expected["exp_alerts"] = [{"exp_labels": labels, "exp_annotations": annotations}]
    return expected


def test_the_rules_are_sound():
    assert "SUCCESS: 4 rules found" in run("promtool", "check", "rules", RULES).stdout


@pytest.mark.parametrize("ranks, scrape_seconds", [(2, 15), (3, 15), (8, 15), (8, 60)])
def test_a_late_rank_is_named_with_what_the_job_loses(tmp_path, ranks, scrape_seconds):
    """Its steps take 1.25 s in place of 1 s."""
    summary = "Rank 1 of Slurm job 77 is steadily late"
    check(
        tmp_path,
        job(ranks, slow(1, 0.25 / 0.8)),
        scrape_seconds,
        alert_rule_test=[alert(10), alert(20, process(1), summary, 20)],
        promql_expr_test=ever_fired(1),
    )


def test_five_percent_among_many_with_jitter(tmp_path):
    check(tmp_path, job(64, slow(37, 0.05), jitter=0.03), promql_expr_test=ever_fired(37))


def test_every_rank_of_a_slow_node_is_named(tmp_path):
    processes = job(32, lambda rank, second: 0.1 * (rank // 8 == 1), jitter=0.02)
    check(tmp_path, processes, promql_expr_test=ever_fired(*range(8, 16)))


@pytest.mark.parametrize(
    "labels, summary",
    [
        ({"namespace": "ml", "pod": "web"}, "Rank 2 in namespace ml is steadily late"),
        ({"slurm_job": "78"}, "Rank 2 of Slurm job 78 is steadily late"),
        ({"simulated": "true"}, "Rank 2 is steadily late (simulated)"),
    ],
    ids=["namespace", "slurm", "neither"],
)
def test_ranks_are_compared_within_their_job(tmp_path, labels, summary):
    """Each rank of the other job has less time in NCCL than any of this one."""
    other = [(each, [value / 10 for value in counter]) for each, counter in job(8)]
    check(
        tmp_path,
        job(4, slow(2, 0.25 / 0.8), labels=labels) + other,
        alert_rule_test=[alert(20, process(2, labels), summary, 20)],
        promql_expr_test=ever_fired(2),
    )


def test_the_alert_follows_lateness_that_comes_and_goes(tmp_path):
    processes = job(4, lambda rank, second: 0.25 / 0.8 * (rank == 3 and 600 < second < 1920))
    firing = alert(28, process(3), "Rank 3 of Slurm job 77 is steadily late", 20)
    check(tmp_path, processes, alert_rule_test=[alert(18), firing, alert(37)])


def wandering(ranks, seconds):
    """For so many seconds at a time, one rank after another is 30% late."""
    return job(ranks, lambda rank, second: 0.3 * (rank == second // seconds % ranks), jitter=0.02)


def with_last_rank(change):
    *others, (labels, counter) = job(4, jitter=0.02)
    return [*others, (labels, change(counter))]


def starting(counter):
    """It comes after 10 minutes, and loads its data for 5 more."""
    return [None] * 600 + [0] * 300 + [value - counter[900] for value in counter[900:]]


def ending(counter):
    """The collector keeps its series for two minutes."""
    return counter[:1200] + [counter[1200]] * 120 + [None] * 60


def two_jobs_as_one():
    other = job(2, labels=SLURM | {"instance": "another"})
    return job(4) + [(labels, [value / 10 for value in counter]) for labels, counter in other]


QUIET = {
    "healthy": lambda: job(64, jitter=0.05),
    "healthy pair": lambda: job(2, jitter=0.1),
    "late by 1%": lambda: job(8, slow(1, 0.01), jitter=0.02),
    "one early rank": lambda: job(4, slow(1, -0.3)),
    "wandering by the step": lambda: wandering(8, 1),
    "wandering by the minute": lambda: wandering(8, 60),
    "wandering slowly": lambda: wandering(4, 480),
    "wandering in a pair": lambda: wandering(2, 300),
    "one long stall": lambda: job(4, lambda rank, second: 5 * (rank == 0 and 900 < second < 1140)),
    "starting": lambda: with_last_rank(starting),
    "ending": lambda: with_last_rank(ending),
    "restarted collector": lambda: with_last_rank(lambda each: each[:1200] + each),
    "not communicating": lambda: with_last_rank(lambda each: [0] * len(each)),
    "no rank": lambda: job(4) + [({"pid": "9"} | SLURM, [n / 1000 for n in range(MINUTES * 60)])],
    "alone": lambda: job(1),
    "two jobs with the same labels": two_jobs_as_one,
}


@pytest.mark.parametrize("case", QUIET)
def test_no_alert(tmp_path, case):
    check(tmp_path, QUIET[case](), promql_expr_test=ever_fired())


def test_the_counter_has_nccl_kernels_without_series_of_their_own(node):
    node.serve("--metric-kernels", 1)
    loop = """
        kernels = [Kernel("gemm", 4_000_000), *(Kernel(name, 1_000_000) for name in sys.argv[1:])]
        while True:
            for kernel in kernels: kernel.launch()
            synchronize()
        """
    names = "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "_Z10ncclKernelIiEvv", "not_nccl", "add"
    rank, loner = node.program(*python(loop), *names), node.program(*python(loop))
    node.wait_for("process_gpu_seconds_total", 0.1, pid=loner.pid)
    metrics = node.wait_for("process_gpu_seconds_total", 4, pid=rank.pid)

    seconds = metrics.by("pid", "process_nccl_seconds_total")
    total = metrics.sum("process_gpu_seconds_total", pid=rank.pid)
    assert seconds == {str(rank.pid): pytest.approx(total / 4, rel=0.05), str(loner.pid): 0}
    assert "[other]" in metrics.by("kernel", "kernel_gpu_seconds_total", pid=rank.pid)


# A step takes 24 ms on every rank. Rank 2 works 12 ms longer, for which the others wait.
RANK = """
late = 12_000_000 * (os.environ["RANK"] == "2")
work, reduce = Kernel("gemm", 10_000_000 + late), Kernel("ncclDevKernel", 14_000_000 - late)
while True:
    work.launch(); reduce.launch(); synchronize()
"""


def test_the_rules_fit_the_series_that_serve_gives(node, tmp_path):
    """Four simulated ranks give the labels and the share in NCCL, which promtool then keeps up."""
    node.serve()
    env = {"SLURM_JOB_ID": 77, "POD_NAMESPACE": "ml"}
    ranks = [node.program(*python(RANK), env=env | {"RANK": n}) for n in range(4)]
    for rank in ranks:
        metrics = node.wait_for("process_gpu_seconds_total", 2, pid=rank.pid)

    processes, totals = {}, metrics.by("pid", "process_gpu_seconds_total")
    for labels, seconds in metrics.series(COUNTER.removeprefix("gputap_")):
        counter = [n * seconds / totals[labels["pid"]] for n in range(MINUTES * 60 + 1)]
        processes[labels["pid"]] = labels | {"instance": "node0"}, counter
    late, _ = processes[str(ranks[2].pid)]
    firing = selector("", late | {"alertstate": "firing", "severity": "warning"})
    query = 'max without (alertname) (ALERTS{alertname="GputapStraggler"})'
    expected = {"expr": query, "eval_time": "30m", "exp_samples": [{"labels": firing, "value": 1}]}
    check(tmp_path, processes.values(), promql_expr_test=[expected])

    rules = RULES.read_text()
    lists = re.findall(r"\b(?:by|on) \((.*?)\)", rules) + re.findall(r"\$labels\.(\w+)", rules)
    assert {"rank", "slurm_job"} < set(", ".join(lists).split(", ")) <= set(late)
    assert set(re.findall(r"(?<!:)\bgputap_\w+", rules)) == {COUNTER}
