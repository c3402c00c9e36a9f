"""The Prometheus rules name a rank that is steadily late, and no other."""

import json
import random
import re
import time

import pytest

from tests.harness import ROOT, run, wait_for
from tests.integration.programs import python, read_until
from tests.integration.serving import Node, new_node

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


# The ranks keep in step by the clock, at 40 ms a step, of which the late one works 12 ms longer.
RANK = """
late = 12_000_000 * (os.environ["RANK"] == "2")
work, reduce = Kernel("gemm", 10_000_000 + late), Kernel("ncclDevKernel", 14_000_000 - late)
due = time.monotonic()
while True:
    work.launch(); reduce.launch(); synchronize()
    due += 0.04
    time.sleep(max(due - time.monotonic(), 0))
"""


def test_prometheus_names_the_late_one_of_four_simulated_ranks(node, tmp_path):
    """It has the shipped rules, with two seconds for each of their minutes."""
    rules = re.sub(r"\b(\d+)m\b", lambda found: f"{2 * int(found[1])}s", RULES.read_text())
    (tmp_path / "rules").write_text(rules.replace("interval: 30s", "interval: 1s"))
    node.serve()
    ranks = [node.program(*python(RANK), env={"RANK": n, "SLURM_JOB_ID": 77}) for n in range(4)]
    targets = [{"targets": [node.address]}]
    scrape = {"job_name": "gputap", "scrape_interval": "500ms", "static_configs": targets}
    config = {"scrape_configs": [scrape], "rule_files": [str(tmp_path / "rules")]}
    (tmp_path / "config").write_text(json.dumps(config))
    prometheus = node.program(
        "prometheus",
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}/data",
        "--web.listen-address=127.0.0.1:0",
    )
    client = Node(None)
    listening = read_until(prometheus.stderr, 'msg="Listening on"')[-1]
    client.address = re.search(r"address=(\S+)", listening)[1]
    read_until(prometheus.stderr, "Server is ready")

    def firing():
        time.sleep(0.5)
        alerts = json.loads(client.get("/api/v1/alerts"))["data"]["alerts"]
        return [each for each in alerts if each["state"] == "firing"]

    (fired,) = wait_for(firing, "the alert")
    assert fired["labels"]["pid"] == str(ranks[2].pid)
    assert fired["annotations"]["summary"] == "Rank 2 of Slurm job 77 is steadily late (simulated)"
    assert float(fired["value"]) == pytest.approx(12 / 40, abs=0.05)
