"""gputap serve as its clients see it: Prometheus, Grafana's queries, pprof and a browser."""

import base64
import contextlib
import json
import re
import shutil
import socket
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import GPUTAP, ROOT, run, wait_for
from tests.integration.programs import python, read_until, unsanitized
from tests.integration.serving import Node, new_node, read_pprof
from tests.integration.stand_ins import Parca


@pytest.fixture(scope="module")
def busy():
    with new_node() as node:
        node.serve()
        node.simload(env={"POD_NAME": "web-0", "RANK": 2})
        node.wait_for("kernel_launches_total", 20000)
        yield node
        node.stop()


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def connect(node):
    host, port = node.address.rsplit(":", 1)
    return socket.create_connection((host, int(port)))


def test_pprof(busy, tmp_path):
    with ThreadPoolExecutor() as pool:
        url = f"http://{busy.address}/debug/pprof/gpu?seconds=2"
        env = {"HOME": tmp_path, "no_proxy": "*"}
        top = pool.submit(run, "go", "tool", "pprof", "-top", "-symbolize=none", url, env=env)
        profile = read_pprof(busy.get("/debug/pprof/gpu?seconds=2"))
    assert "sim_attention" in top.result().stdout and "gpu_kernel_time" in top.result().stdout
    assert profile.duration_ns >= 2e9 and "Simulated data" in profile.comments[0]
    assert profile.comments[-1] == "Lost on this node: nothing"
    rate = sum(sample.launches for sample in profile.samples) / profile.duration_ns * 1e9
    assert rate == pytest.approx(5000 + 100 * 63, rel=0.3)
    sample = next(each for each in profile.samples if "cuda_graph" in each.labels)
    assert "launch_graph" in sample.frames and sample.frames[-1] == "simload (simulated)"
    assert (sample.labels["pod"], sample.labels["rank"]) == ("web-0", "2")
    assert sample.labels["gpu_uuid"].startswith("GPU-")


def test_the_report_is_live(busy):
    def look():
        page = busy.get("/").decode()
        return json.loads(re.search(r'<script id="report"[^>]*>(.*?)</script>', page, re.S)[1])

    first = look()
    assert first["simulated"] and len(first["notes"]) == 1 and "live since" in first["recording"]
    assert first["processes"][0]["labels"]["pod"] == "web-0"
    wait_for(lambda: look()["launches"] > first["launches"], "more launches")


def test_bad_requests(busy):
    assert busy.get("/healthz") == b"ok\n" and busy.ask("/metrics", method="HEAD") == (200, b"")
    assert busy.ask("/nothing")[0] == 404 and busy.ask("/metrics", method="POST")[0] == 405
    for seconds in "0", "-1", "301", "nan", "1e99", "ten", "":
        assert busy.ask(f"/debug/pprof/gpu?seconds={seconds}")[0] == 400
    assert busy.ask("/metrics", {"Host": "name.example"})[0] == 403
    assert busy.ask("/metrics", {"Host": "localhost:1"})[0] == 200
    with contextlib.suppress(ConnectionError):
        assert busy.ask("/metrics", {"Padding": "x" * 40000})[0] in (413, 431)
    assert busy.get("/healthz")


def test_profiles_at_once_are_limited_and_a_client_that_leaves_frees_its_place(busy):
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            client = stack.enter_context(connect(busy))
            client.sendall(b"GET /debug/pprof/gpu?seconds=300 HTTP/1.0\r\n\r\n")
        assert busy.get("/healthz") and busy.ask("/debug/pprof/gpu?seconds=1")[0] == 429
    assert read_pprof(busy.get("/debug/pprof/gpu?seconds=1")).samples


def test_clients_that_never_ask_cannot_keep_others_out(busy):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(busy)) for _ in range(70)]
        idle[0].sendall(b"GET /metrics HT")
        assert busy.get("/healthz")
        with contextlib.suppress(ConnectionError):
            assert b"200" not in idle[0].recv(100)


def test_the_token_and_its_replacement(node, tmp_path):
    def status(token, scheme="Bearer"):
        return node.ask("/metrics", {"Authorization": f"{scheme} {token}"})[0]

    (tmp_path / "token").write_text("first\r\n")
    node.serve("--token-file", tmp_path / "token")
    assert [node.ask(path)[0] for path in ("/", "/metrics", "/debug/pprof/gpu")] == [401] * 3
    assert node.get("/healthz")
    assert [status(each) for each in ("first", "firs", "firstfirst", "")] == [200, 401, 401, 401]
    assert status(base64.b64encode(b"anyone:first").decode(), "Basic") == 200
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        (tmp_path / "token").write_text(f"second-{encoding}\r\n", encoding)
        assert (status("first"), status(f"second-{encoding}")) == (401, 200)
    log = node.stop()
    assert "first" not in log and "second" not in log


def test_nobody_gets_in_while_the_file_has_no_token(node, tmp_path):
    def statuses():
        offers = "Bearer secret", "Bearer ", "Basic " + base64.b64encode(b"anyone:").decode(), ""
        return [node.ask("/metrics", {"Authorization": offer})[0] for offer in offers]

    token = tmp_path / "token"
    token.write_text("secret")
    node.serve("--token-file", token)
    for spoil, cause in (
        (lambda: token.write_text(""), "the file is empty"),
        (lambda: token.write_text("secret, I think"), "a token is one word"),
        (token.unlink, "No such file"),
    ):
        spoil()
        assert statuses() == [401] * 4 and node.get("/healthz")
        assert node.log.read_text().count(cause) == 1
        token.write_text("secret")
        assert statuses() == [200, 401, 401, 401]


def test_a_stop_answers_the_profile_in_progress(node):
    node.serve()
    with connect(node) as client:
        client.sendall(b"GET /debug/pprof/gpu?seconds=300 HTTP/1.0\r\n\r\n")
        node.get("/healthz")
        node.stop()
        head, body = client.makefile("rb").read().split(b"\r\n\r\n", 1)
    assert b" 200 " in head and read_pprof(body).samples == []


def test_prometheus_scrapes_it_and_answers_every_query_of_the_dashboard(node, tmp_path):
    (tmp_path / "token").write_text("secret")
    parca = node.stack.enter_context(Parca())
    node.serve("--token-file", tmp_path / "token", "--parca", parca.url, "--store", tmp_path)
    node.simload(env={"POD_NAME": "web-0"})
    loop = "\nstep = Kernel('ncclDevKernel')\nwhile True: step.launch(); time.sleep(0.01)"
    node.program(*python(loop), env={"RANK": 0})
    job = {
        "job_name": "gputap",
        "scrape_interval": "500ms",
        "authorization": {"credentials_file": str(tmp_path / "token")},
        "static_configs": [{"targets": [node.address]}],
    }
    (tmp_path / "config").write_text(json.dumps({"scrape_configs": [job]}))
    prometheus = node.program(
        "prometheus",
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}/data",
        "--web.listen-address=127.0.0.1:0",
    )
    client = Node(None)
    listening = read_until(prometheus.stderr, 'msg="Listening on"')[-1]
    client.address = re.search(r"address=(\S+)", listening)[1]

    def query(text):
        status, body = client.ask("/api/v1/query?" + urllib.parse.urlencode({"query": text}))
        assert status in (200, 503), (text, body)
        return json.loads(body)["data"]["result"] if status == 200 else []

    rate = 'rate(gputap_kernel_gpu_seconds_total{pod="web-0",kernel="sim_attention"}[1m]) > 0'
    wait_for(lambda: time.sleep(0.2) or query(rate), "two scrapes")
    wait_for(lambda: time.sleep(0.2) or query("gputap_process_step_seconds"), "a loop")
    dashboard = json.loads((ROOT / "packaging/grafana/gputap.json").read_text())
    queries = [each["expr"] for panel in dashboard["panels"] for each in panel.get("targets", [])]
    assert len(queries) >= 10
    for text in queries:
        assert query(re.sub(r"\$\w+", ".*", text.replace("$__rate_interval", "1m"))), text


@pytest.mark.parametrize(
    "options, message",
    [
        ("--listen 9464", "expected HOST:PORT"),
        ("--listen 127.0.0.1:65536", "expected HOST:PORT"),
        ("--token-file /dev/null", "the file is empty"),
        ("--token-file /nonexistent", "No such file"),
        ("--exclude python", "expected LABEL=PATTERN"),
        ("--exclude colour=red", "expected LABEL=PATTERN"),
        ("--exclude pod=[", '--exclude "pod=["'),
        ("--push-queue 32", "give a unit, as in 32MB"),
        ("--store-size 1G", "needs --store"),
        ("--store . --store-size 10k", "at least 1MB"),
        ("--store . --store-size 1,5G", "expected a size"),
        ("--rotate 1ms", "from 2s to 1h"),
        ("--metric-kernels 5000", "at most 1000"),
        ("--parca 127.0.0.1:7070", "expected a URL"),
        ("--pyroscope http://me:secret@127.0.0.1", "must not hold a user or a password"),
        ("--pyroscope-tenant one", "needs --pyroscope URL"),
        ("--label pod=mine", "sets that label itself"),
        ("--label a-b=c", "expected NAME=VALUE"),
        ("--label a=1 --label a=2", "given twice"),
        ("--push-interval 10ms", "from 1s to 10m"),
    ],
)
def test_bad_options(node, tmp_path, options, message):
    command = GPUTAP, "serve", "--listen", "127.0.0.1:0", *node.only_ours, *options.split()
    error = run(*command, status=2, cwd=tmp_path).stderr
    assert message in error and "secret" not in error


def test_a_port_that_is_taken(busy):
    error = run(GPUTAP, "serve", "--listen", busy.address, *busy.only_ours, status=1).stderr
    assert f"cannot listen on {busy.address}: Address already in use" in error


@unsanitized  # it is copied away from its libraries
def test_its_libraries_are_needed_only_to_serve_and_may_be_bundled(node, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/gputap").mkdir(parents=True)
    gputap = shutil.copy(GPUTAP, tmp_path / "bin")
    assert not re.search("curl|microhttpd", run("ldd", gputap).stdout)
    (tmp_path / "libmicrohttpd.so.12").write_text("damaged")
    env = {"LD_LIBRARY_PATH": tmp_path}
    error = run(gputap, "serve", "--listen", "127.0.0.1:0", *node.only_ours, env=env, status=1)
    assert "Debian's package is libmicrohttpd12" in error.stderr
    system = run("cc", "-print-file-name=libmicrohttpd.so.12").stdout.strip()
    shutil.copy(system, tmp_path / "lib/gputap")
    node.serve(gputap=gputap, env=env)
    assert node.get("/healthz")
