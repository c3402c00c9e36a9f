"""Pushing to Parca and Pyroscope, against the stand-ins."""

import base64
import threading
import time

import pytest

from tests.harness import NO_BUDGET, PATIENCE, wait_for
from tests.integration.programs import python
from tests.integration.serving import new_node
from tests.integration.stand_ins import Parca, Pyroscope, make_certificate

OFTEN = "--push-interval", "1s"
LIGHT = "--eager-rate", 200, "--graph-rate", 0


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def test_both_servers_over_tls_with_tokens(node, tmp_path):
    certificate = make_certificate(tmp_path / "server.pem")
    password = base64.b64encode(b"me:two").decode()
    parca = node.stack.enter_context(Parca(certificate, {"Authorization": "Bearer one"}))
    pyroscope = node.stack.enter_context(
        Pyroscope(certificate, {"Authorization": f"Basic {password}", "X-Scope-OrgID": "team"})
    )
    for token in "one", "two":
        (tmp_path / token).write_text(token + "\n")
    node.serve(
        *["--parca", parca.url + "/", "--parca-token-file", tmp_path / "one"],
        *[
            "--pyroscope",
            pyroscope.url + pyroscope.PATH,
            "--pyroscope-token-file",
            tmp_path / "two",
        ],
        *["--pyroscope-user", "me", "--pyroscope-tenant", "team", "--label", "cluster=east"],
        *["--push-ca", certificate, *OFTEN],
        env={"NODE_NAME": "gpu-7"},
    )
    program = node.simload(env={"POD_NAME": 'web"\\\n\udcff', "POD_NAMESPACE": "shop"})
    wait_for(lambda: parca.profiles and pyroscope.profiles, "a profile at each")

    labels, sample = parca.profiles[0].labels, parca.profiles[0].samples[0]
    assert labels.items() >= {
        ("__name__", "gputap"),
        ("node", "gpu-7"),
        ("cluster", "east"),
        ("pid", str(program.pid)),
        ("pod", 'web"\\\\x0a\\xff'),
        ("simulated", "true"),
    }
    assert pyroscope.profiles[0].labels == labels | {"service_name": "shop/simload"}
    assert set(sample.labels) == {"cuda_device", "gpu_uuid"} and sample.frames[0].count("sim_")

    (tmp_path / "one").write_text("three")
    parca.headers["Authorization"] = "Bearer three"
    taken = len(parca.profiles)
    wait_for(lambda: len(parca.profiles) > taken, "a profile with the new token")
    node.stop()


def test_nothing_goes_to_a_server_with_an_unknown_certificate(node, tmp_path):
    parca = node.stack.enter_context(Parca(make_certificate(tmp_path / "server.pem")))
    node.serve("--parca", parca.url, *OFTEN)
    node.simload()
    metrics = node.wait_for("push_retries_total")
    assert metrics.sum("push_queue_profiles") >= 1 and parca.attempts == []
    assert "certificate" in node.log.read_text()


def test_an_outage_loses_nothing(node):
    parca, pyroscope = (node.stack.enter_context(kind()) for kind in (Parca, Pyroscope))
    parca.down()
    pyroscope.refuse = lambda _: 503
    node.serve("--parca", parca.url, "--pyroscope", pyroscope.url, *OFTEN)
    node.simload()
    counted = node.wait_for("push_queue_profiles", 2, backend="parca").sum("process_launches_total")
    parca.up()
    pyroscope.refuse = lambda _: None
    wait_for(lambda: min(parca.launches(), pyroscope.launches()) >= counted, "the queues to drain")
    assert node.metrics().sum("push_dropped_total") == 0
    log = node.stop()
    assert "cannot reach parca" in log and "pyroscope answered 503" in log and "not sent" not in log
    for server in parca, pyroscope:
        for before, after in zip(server.profiles, server.profiles[1:]):
            assert abs(after.start_ns - before.start_ns - before.duration_ns) < 0.3e9
    assert parca.launches() == pyroscope.launches()


def test_a_full_queue_drops_its_oldest_and_a_refusal_is_final(node):
    parca, pyroscope = (node.stack.enter_context(kind()) for kind in (Parca, Pyroscope))
    parca.refuse, pyroscope.refuse = lambda _: 503, lambda _: 400
    node.serve("--parca", parca.url, "--pyroscope", pyroscope.url, "--push-queue", "4kB", *OFTEN)
    for _ in range(3):
        node.simload()
    metrics = node.wait_for("push_dropped_total", 2, backend="parca", cause="queue_full")
    assert 0 < metrics.sum("push_queue_bytes", backend="parca") <= 4000
    metrics = node.wait_for("push_dropped_total", backend="pyroscope", cause="rejected")
    assert metrics.sum("push_retries_total", backend="pyroscope") == 0
    assert "--push-queue is full" in node.log.read_text()


def test_a_profile_that_always_fails_does_not_hold_up_the_others(node):
    parca, pyroscope = (node.stack.enter_context(kind()) for kind in (Parca, Pyroscope))
    parca.refuse = (
        lambda each: (not parca.attempts or parca.attempts[0][1] == each.start_ns) and 500
    )
    pyroscope.refuse, pyroscope.retry_after = lambda _: not pyroscope.attempts and 429, 2
    node.serve("--parca", parca.url, "--pyroscope", pyroscope.url, *OFTEN)
    node.simload()
    metrics = node.wait_for("push_dropped_total", backend="parca", cause="rejected")
    assert metrics.sum("push_sent_total", backend="parca") >= 4
    (refused, start_ns, _), (again, *_) = pyroscope.attempts[:2]
    assert again - refused >= 2 and start_ns in [each.start_ns for each in pyroscope.profiles]


def test_processes_are_sent_side_by_side_and_each_in_order(node):
    parca = node.stack.enter_context(Parca())
    held, release = [], threading.Event()

    def hold(profile):
        if len(parca.profiles) >= 8 and not release.is_set():
            held.append(profile.labels["pid"])
            release.wait(PATIENCE)

    parca.refuse = hold
    node.serve("--parca", parca.url, *OFTEN)
    pids = [str(node.simload(*LIGHT).pid) for _ in range(4)]
    wait_for(lambda: len(held) >= len(pids), "a request for each process at once")
    counted = node.wait_for("push_queue_profiles", 2 * len(pids)).sum("process_launches_total")
    assert sorted(held) == sorted(pids)
    release.set()
    wait_for(lambda: parca.launches() >= counted, "the queue to drain")
    assert node.metrics().sum("push_dropped_total") == 0
    node.stop()
    for pid in pids:
        starts = [each.start_ns for each in parca.profiles if each.labels["pid"] == pid]
        assert starts == sorted(set(starts))


def test_a_server_that_takes_one_request_at_a_time_gets_every_profile(node):
    parca = node.stack.enter_context(Parca())
    busy = threading.Lock()

    def refuse_while_busy(_):
        if not busy.acquire(blocking=False):
            return 429
        time.sleep(0.05)
        busy.release()

    parca.refuse = refuse_while_busy
    node.serve("--parca", parca.url, *OFTEN)
    for _ in range(4):
        node.simload(*LIGHT)
    counted = node.wait_for("push_retries_total", 6).sum("process_launches_total")
    wait_for(lambda: parca.launches() >= counted, "the queue to drain")
    assert node.metrics().sum("push_dropped_total") == 0


def test_an_answer_that_is_not_the_apis_is_an_error(node):
    parca, pyroscope = (node.stack.enter_context(kind()) for kind in (Parca, Pyroscope))
    pyroscope.refuse = lambda _: 200  # with plain text, as from a proxy's default route
    node.serve("--parca", parca.url + "/ui", "--pyroscope", pyroscope.url, *OFTEN)
    node.simload()
    for backend in "parca", "pyroscope":
        metrics = node.wait_for("push_dropped_total", backend=backend, cause="rejected")
    assert metrics.sum("push_sent_total") == 0
    log = node.stop()
    assert f"200 with a web page, so {parca.url}/ui{parca.PATH} is not its API" in log
    assert "check the path in --parca" in log and "check the path in --pyroscope" in log


def test_profiles_wait_while_the_token_file_is_missing(node, tmp_path):
    parca = node.stack.enter_context(Parca(headers={"Authorization": "Bearer new"}))
    token = tmp_path / "token"
    token.write_text("old")
    node.serve("--parca", parca.url, "--parca-token-file", token, *OFTEN)
    token.unlink()
    node.simload()
    counted = node.wait_for("push_queue_profiles", 2).sum("process_launches_total")
    token.write_text("new", "utf-8-sig")
    wait_for(lambda: parca.launches() >= counted, "the queue to drain")
    assert node.metrics().sum("push_dropped_total") == 0
    assert node.stop().count("profiles wait in the queue") == 1


def test_a_large_profile_is_split_to_fit(node):
    pyroscope = node.stack.enter_context(Pyroscope())
    node.serve("--pyroscope", pyroscope.url, "--push-interval", "10m")
    node.program(
        *python(
            """
        graph = Graph([Kernel(f"{i:0200}") for i in range(17000)])
        while True: graph.launch(); time.sleep(0.3)
        """
        ),
        env=NO_BUDGET,
    )
    wait_for(lambda: time.sleep(0.2) or node.metrics().sum("process_launches_total"), "a sample")
    node.stop()
    starts = {profile.start_ns for profile in pyroscope.profiles}
    assert len(starts) == len(pyroscope.profiles) > 1
    assert len({each.frames[0] for part in pyroscope.profiles for each in part.samples}) == 17000
