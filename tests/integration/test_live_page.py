"""The page of `gputap serve`: the present and the store, by HTTP and in a browser."""

import calendar
import json
import re
import shutil
import signal
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import finish, record, report, wait_for
from tests.integration.devtools import new_browser
from tests.integration.programs import python
from tests.integration.serving import new_node

POD = "</script><img src=x onerror=document.title=1>"
# It runs until its input is closed.
LOOP = """
    import select
    open("/proc/self/comm", "wb").write(b"<b>job")
    kernel = Kernel(sys.argv[1], 1_000_000)
    while not select.select([0], [], [], 0.005)[0]:
        kernel.launch()
        synchronize()
"""
TIMELINE = "20200101T000000.000Z-timeline.gputap"


def looping(node, kernel):
    program = node.program(*python(LOOP), kernel, env={"POD_NAME": POD})
    node.wait_for("kernel_launches_total", 100, kernel=kernel)
    return program


def data_in(page, name):
    return json.loads(
        re.search(rf'<script id="{name}"[^>]*>(.*?)</script>', page.decode(), re.S)[1]
    )


def look(node, **query):
    """The data of the report, and that of the bar above it."""
    page = node.get("/?" + urllib.parse.urlencode(query))
    return data_in(page, "report"), data_in(page, "live-data")


def utc(moment):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))


def states(live):
    return {process["pid"]: process["state"] for process in live["processes"]}


def kernels(profile):
    return {kernel["name"]: kernel["launches"] for kernel in profile["kernels"]}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with new_browser(tmp_path_factory.mktemp("browser")) as made:
        yield made


@pytest.fixture
def tab(browser):
    with browser.new_tab() as made:
        yield made


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A node on which `early` has run through several segments and ended, and then `late` began."""
    with new_node() as node:
        node.store = tmp_path_factory.mktemp("store")
        node.serve("--store", node.store, "--rotate", "2s")
        node.early = looping(node, "early")
        begun = len(list(node.store.iterdir()))
        wait_for(lambda: len(list(node.store.iterdir())) >= begun + 3, "rotations")
        node.while_early = int(time.time()) - 1
        finish(node.early)
        node.after_early = time.time()
        node.late = looping(node, "late")
        wait_for(lambda: time.time() > node.after_early + 3, "the first to be well in the past")
        yield node
        node.stop()


def test_a_process_stays_one_across_segments_and_every_launch_counts_once(stored):
    profile, live = look(stored)
    assert states(live) == {stored.early.pid: "ended", stored.late.pid: "running"}
    assert len(profile["processes"]) == 2 and profile["complete"]
    segments = [report(path) for path in stored.store.glob("*Z.gputap")]
    counts = [kernels(segment).get("early", 0) for segment in segments]
    assert sum(map(bool, counts)) >= 3 and kernels(profile)["early"] == sum(counts)
    assert kernels(look(stored, span="5m")[0])["early"] == sum(counts)  # from the store


def test_a_span_has_only_what_happened_in_it(stored):
    profile, live = look(stored, span="2s")
    assert list(kernels(profile)) == ["late"] and states(live) == {stored.late.pid: "running"}
    assert profile["duration_ns"] == 2e9

    profile, live = look(stored, at=utc(stored.while_early), span="4s")
    assert list(kernels(profile)) == ["early"] and states(live) == {stored.early.pid: "running"}
    assert (live["from"], live["to"]) == (stored.while_early - 4, stored.while_early)
    halves = [look(stored, at=utc(stored.while_early - back), span="2s")[0] for back in (0, 2)]
    assert sum(half["launches"] for half in halves) == pytest.approx(profile["launches"], abs=1)
    assert sum(half["samples"] for half in halves) == profile["samples"]


def test_ways_to_type_a_moment(stored):
    at = stored.while_early
    for typed in (
        time.strftime(" %Y-%m-%d %H:%M:%S UTC ", time.gmtime(at)),
        time.strftime("%H:%M:%S", time.gmtime(at)),
        time.strftime("%Y-%m-%dT%H:%M:%S.250+02:00", time.gmtime(at + 7200)),
    ):
        assert look(stored, at=typed)[1]["at"] == at
    for typed in "2s", "2s ago":
        assert int(time.time()) - 2 <= look(stored, at=typed)[1]["at"] <= time.time() - 2
    assert look(stored, at="now")[1]["is_live"]


@pytest.mark.parametrize(
    "query, status, message",
    [
        ("at=yesterday", 400, '"yesterday" is not a moment'),
        ("at=2021-02-30+10:00", 400, "is not a moment"),
        ("at=930", 400, "is not a moment"),
        ("at=%1b" + "9" * 999, 400, r'"\x1b999'),
        ("at=2999-01-01+00:00", 400, "has not come yet"),
        ("at=2001-01-01+00:00", 404, "before the store's oldest recording"),
        ("span=2h", 400, "from 1s to 1h"),
        ("span=nan", 400, "from 1s to 1h"),
        ("timeline=../token", 404, "no timeline called ../token"),
        ("timeline=x&at=10m", 400, "not for both"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_addresses(stored, query, status, message):
    answer = stored.ask(f"/?{query}")
    assert answer[0] == status and message in answer[1].decode() and len(answer[1]) < 600


def test_many_clients_at_once_leave_collection_alone(stored):
    with ThreadPoolExecutor(12) as pool:
        pages = list(pool.map(lambda i: look(stored, span=f"{30 + i % 6}s")[1], range(24)))
    assert [page["span"] for page in pages] == [30 + i % 6 for i in range(24)]
    assert stored.metrics().losses() == {}


def test_going_back_through_the_store(stored, tab):
    def wait_for_moment(moment):
        tab.wait_for_text("#live-when", f"as of {utc(moment)[:10]} {utc(moment)[11:19]}")
        assert tab.get("location.search") == f"?at={utc(moment)}&span=2s"

    def drawn():
        return [kernel["name"] for kernel in tab.get("report.kernels")]

    at = stored.while_early
    tab.open(f"http://{stored.address}/?span=2s#kept=1")
    assert tab.text("#live-mode") == "Live" and "The store holds" in tab.text("#live-holds")
    tab.paste("#live-moment", utc(at)[11:19])
    tab.press("Enter")
    wait_for_moment(at)
    assert tab.text("#live-mode") == "From the store" and drawn() == ["early"]
    tab.focus("#live-earlier")
    tab.press("Enter")
    wait_for_moment(at - 2)
    tab.reload()
    wait_for_moment(at - 2)
    tab.click("#live-later")
    wait_for_moment(at)
    tab.back()
    wait_for_moment(at - 2)
    tab.focus("#live-slider")
    tab.press("ArrowRight")
    wait_for_moment(at - 1)

    tab.paste("#live-moment", "<b>soon")
    tab.press("Enter")
    tab.wait_for_text("#live-message", '"<b>soon" is not a moment')
    tab.reload()
    assert "is not a moment" in tab.text("#live-message") and not tab.texts("#page")
    tab.click("#live-now")
    tab.wait_for_text("#live-mode", "Live")
    assert drawn() == ["late"] and tab.texts("#page") and "kept=1" in tab.get("location.hash")
    tab.resize(640)
    tab.wait("document.documentElement.scrollWidth <= innerWidth")


def test_a_saved_timeline(stored, tab, tmp_path):
    source = "\nfor _ in range(20): Kernel('saved', 50_000).launch(); synchronize()"
    record(tmp_path / "timeline", *python(source), options=["--timeline"])
    shutil.copy(tmp_path / "timeline", stored.store / TIMELINE)
    wait_for(lambda: look(stored)[1]["store"]["timelines"], "the timeline to be listed")
    tab.open(f"http://{stored.address}/")
    tab.click("#live-timeline-count")
    tab.click("#live-timeline-list a", "2020-01-01 00:00:00")
    tab.wait_for_text("#live-mode", "Slowdown")
    assert tab.get("location.search") == f"?timeline={TIMELINE}"
    assert kernels(tab.get("report")) == {"saved": 20} and tab.get("report.concurrency")
    (stored.store / TIMELINE).write_text("damaged")
    wait_for(lambda: b"cannot be read" in stored.ask(f"/?timeline={TIMELINE}")[1], "the damage")


def test_a_gap_in_the_store_is_named_and_stepped_over(stored, tmp_path):
    def store_at(moment):
        page = node.ask(f"/?at={utc(moment)}&span=1s", {"Accept": "text/html"})[1]
        return data_in(page, "live-data")["store"]

    for path in stored.store.glob("*Z.gputap"):
        if "early" in kernels(report(path)):
            shutil.copy2(path, tmp_path)
    with new_node() as node:
        ended = max(path.stat().st_mtime for path in tmp_path.iterdir())
        wait_for(lambda: time.time() > ended + 6, "a gap")
        node.serve("--store", tmp_path)
        status, body = node.ask(f"/?at={utc(ended + 5)}&span=1s")
        assert status == 404 and b"Nothing was recorded from" in body
        assert store_at(ended + 5)["earlier"] <= ended + 1
        first = min(tmp_path.iterdir()).name[:15]
        began = calendar.timegm(time.strptime(first, "%Y%m%dT%H%M%S"))
        assert began < store_at(began - 600)["later"] <= began + 2


def test_it_follows_the_present_behind_a_token_and_outlasts_its_server(tab, tmp_path):
    def when():
        return tab.text("#live-when")

    (tmp_path / "token").write_text("secret")
    with new_node() as node:
        node.serve("--token-file", tmp_path / "token")
        node.headers = {"Authorization": "Bearer secret"}
        program = looping(node, "<img src=x>")
        tab.open(f"http://anyone:secret@{node.address}/")
        assert "--store DIR" in tab.text("#live-no-store") and not tab.texts("#live-history")
        assert b"--store DIR" in node.ask("/?at=10m", node.headers)[1]
        tab.click("#live-counts")
        assert f"<b>job (simulated), PID {program.pid}, pod {POD}" in tab.text("#live-processes")
        assert "1 running" in tab.text("#live-counts")

        tab.get("window.isSame = true")
        tab.click("#to-kernels")
        tab.paste("#search", "img")
        first, launches = when(), tab.get("report.launches")
        tab.wait(f"report.launches > {launches}")
        assert tab.get("window.isSame") and when() != first and when().startswith("The last ")
        assert tab.get("[document.activeElement.id, byId('search').value]") == ["search", "img"]
        assert tab.text("#views [aria-current]") == "Kernels" and "<img src=x>" in tab.text("#view")

        tab.click("#live-pause")
        paused = when()
        program.send_signal(signal.SIGKILL)
        later = time.time() + 4  # by when a refresh would have come
        wait_for(lambda: look(node)[1]["to"] > later, "the server to have newer data")
        assert tab.text("#live-mode") == "Paused" and when() == paused
        tab.press(" ")
        tab.wait_for_text("#live-processes", "ended abruptly at")
        assert tab.get("document.activeElement.id") == "live-pause"

        node.stop()
        tab.wait_for_text("#live-trouble", "not answering. Trying again. This is still the data as")
        assert tab.text("#live-mode") == "Not updating" and tab.get("report.launches") > launches
        node.serve("--token-file", tmp_path / "token", listen=node.address)
        tab.wait_for_text("#live-mode", "Live")
        assert not tab.texts("#live-trouble") and tab.get("report.launches") == 0


def test_a_hang_stays_one_hang_across_segments():
    source = """
        kernel = Kernel("work", 100_000)
        for _ in range(300):
            kernel.launch(); synchronize(); time.sleep(0.005)
        input()
        default_stream.block()
        kernel.launch()
        synchronize()
    """
    with new_node() as node:
        node.serve("--rotate", "2s")
        program = node.program(*python(source), env={"GPUTAP_STUCK_AFTER": "1s"})
        node.wait_for("kernel_launches_total", 1)
        print(file=program.stdin, flush=True)
        node.wait_for("process_stuck_seconds", 3)
        wait_for(lambda: any(p["duration_ns"] >= 3e9 for p in look(node)[0]["pauses"]), "the hang")
        (hang,) = (pause for pause in look(node)[0]["pauses"] if pause["stuck"])
        assert hang["pid"] == program.pid and not hang["ended"]
