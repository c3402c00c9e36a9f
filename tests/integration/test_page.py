"""The HTML report in a real browser, on a simulated job that has something for every view."""

import json
import re

import pytest

from tests.harness import ROOT, report
from tests.integration.browser import browser, page_in, write_page  # noqa: F401
from tests.jobs import Job
from tests.page_recordings import HOSTILE, MATMUL, eventful_job

SHORT_MATMUL = "at::native::matmul<Tile<float>, 4>"
VIEWS = "Overview,Hangs,Modules,GPU time,Idle time,Kernels,Ranks,Memory,Hardware".split(",")
NS_IN = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return eventful_job(tmp_path_factory.mktemp("page") / "job")


@pytest.fixture(scope="module")
def job_page(job):
    return write_page(job.parent / "job.html", job)


@pytest.fixture
def page(browser, job_page):  # noqa: F811
    with page_in(browser, job_page) as opened:
        yield opened


@pytest.fixture
def page_of(browser, tmp_path):  # noqa: F811
    return lambda *arguments: page_in(browser, write_page(tmp_path / "page.html", *arguments))


def as_ns(text):
    number, unit = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text).groups()
    return pytest.approx(float(number) * NS_IN[unit], rel=0.006)


def percent(part, whole):
    return f"{100 * part / whole:.1f}%"


def matmul_share(profile):
    (row,) = (row for row in profile["kernels"] if row["name"] == MATMUL)
    return percent(row["gpu_ns"], profile["gpu_ns"])


def test_it_opens_on_the_answer(page, job):
    profile = report(job)
    late, tiles = profile["processes"][2], page.facts("#tiles")

    assert page.texts("#views a") == VIEWS
    assert late["steps"]["mean_ns"] == as_ns(tiles["Step in rank 2"])
    assert tiles["GPU idle in rank 2"] == percent(late["idle_share"], 1)
    parts = {re.match(r"\D+", text)[0].strip(): text for text in page.texts("#step .swatches span")}
    for part in "forward", "backward", "optimizer", "communication", "idle":
        assert late["steps"][f"{part}_ns"] == as_ns(parts[part])
    titles = [f"{each['title']} {each['id']}" for each in profile["findings"][:3]]
    assert page.texts("#findings h3") == titles
    assert page.get("document.querySelector('article').getBoundingClientRect().bottom") < 900
    assert "gputap record --timeline" in page.text("#missing")
    page.click("article a", "Memory")
    assert page.text("#views [aria-current]") == "Memory"


def test_losses_are_given_in_words(page):
    (row,) = page.rows("#losses")
    assert row["Count"] == "1,234" and "in code that CUPTI could not name" in row["What"]

    sources = "".join(path.read_text() for path in (ROOT / "collector").glob("*/*.[ch]"))
    counted = r'(?:X\(LOST_\w+, |count_loss\(profile, |over_limit\[\] = )"(\w+)"'
    assert set(re.findall(counted, sources)) == set(page.get("[...LOSS_MEANINGS.keys()]"))


@pytest.mark.parametrize("width", [1280, 640])
def test_every_view_fits_and_needs_no_pointer(page, width):
    page.resize(width)
    page.reload()
    page.click("#top-kernels a", "matmul")
    for has_panel in True, False:
        for title in VIEWS:
            page.show(title)
            assert page.get("cutOff()") == page.get("onlyForPointer()") == [], title
            assert page.fits_its_window() and page.text("#simulated") == "Simulated data"
            assert not re.search(r"undefined|NaN|null|Infinity", page.text("#page")), title
            assert bool(page.text("#inside")) == has_panel
        page.press("Escape")


def test_registers_are_whole_at_1280_and_in_the_panel_at_640(page_of):
    with page_of(ROOT / "tests/data/version-1.gputap", "--full-names") as page:
        expected = report(ROOT / "tests/data/version-1.gputap")["kernels"][0]["registers"]
        page.show("Kernels")
        assert page.column("#kernels", "Registers")[0] == str(expected)
        assert page.get("cutOff()") == []
        page.set_width(640)
        assert re.search("No room for: .*Registers.*panel", page.text("#kernels"))
        page.click("#kernels td a")
        assert page.facts("#inside")["Registers"] == str(expected)


def test_the_list_has_pods_ranks_and_which_have_ended(page):
    options = page.get("[...byId('only').options].map(option => option.text)")

    assert options[0] == "All 4 processes, 1 ended"
    assert {"pod web-0: 2 processes", f"pod {HOSTILE}: 2 processes, 1 ended"} < set(options)
    assert "rank 0: python, PID 100, web-0, running" in options
    assert f"rank 3: python, PID 103, {HOSTILE}, ended" in options


@pytest.mark.parametrize("label", ["rank=2", "pod=web-0", f"pod={HOSTILE}"])
def test_narrowed_figures_are_those_of_the_process_option(page, job, label):
    profile = report(job, "--process", label)
    ranks = [f"rank {process['rank']}" for process in profile["processes"]]
    page.go(page.get(f"address.href({{only: {json.dumps(label.replace('=', '-', 1))}}})"))

    assert profile["gpu_ns"] == as_ns(page.facts("#tiles")["GPU time"])
    assert page.facts("#tiles")["Kernel launches"] == str(profile["launches"])
    page.show("Kernels")
    for row, kernel in zip(page.rows("#kernels"), profile["kernels"], strict=True):
        assert (row["Kernel"], row["Launches"]) == (kernel["short_name"], str(kernel["launches"]))
        assert kernel["gpu_ns"] == as_ns(row["GPU time"])
        assert row["Share"] == percent(kernel["share"], 1) and "p99" not in row
    page.show("Modules")
    ((row,), (module,)) = page.rows("#modules"), profile["modules"]
    assert module["forward_ns"] == as_ns(row["Forward"])
    assert module["backward_ns"] == as_ns(row["Backward"])
    for title in "GPU time", "Idle time", "Memory":
        page.show(title)
        processes = page.frames("#flame [aria-level='2']")
        assert sorted(processes) == [f"python, {rank} (simulated)" for rank in ranks]
    for title in "Overview", "Hangs", "Memory", "Hardware", "Ranks":
        page.show(title)
        own = "#findings dd:first-of-type, #processes, #hangs, #memory, #gpus, #ranks table"
        assert set(re.findall(r"rank \d", page.text(own))) <= set(ranks), title


def test_what_cannot_be_narrowed_says_so(page):
    page.go("only=rank-1")
    assert page.facts("#tiles")["Lost"] == "not known" and "1,234" not in page.text("#losses")
    page.click("#top-kernels a", "matmul")
    assert "cannot be narrowed to rank 1" in page.text("#inside")
    assert "p50, p99" not in page.facts("#inside")
    page.show("Hardware")
    assert "cannot be narrowed" in page.text("#gpus")
    page.show("Hangs")
    assert "There is no hang in rank 1." in page.text("#hangs")
    page.show("Ranks")
    assert page.text(".verdict").startswith("Of the whole job: ") and not page.rows("#collectives")
    page.click("#collectives a", "Show all processes")
    assert len(page.rows("#collectives")) == 2


def test_processes_of_one_name_and_pid_stay_apart(page_of, tmp_path):
    (tmp_path / "pods").mkdir()
    for name, steps in ("long", 30), ("short", 10):
        recording = Job(ranks=1, steps=steps, has_labels=False).recording(0, True)
        (tmp_path / "pods" / f"{name}.gputap").write_bytes(recording)
    names = [f"python, PID 100 #{number} (simulated)" for number in (1, 2)]

    with page_of(tmp_path / "pods") as page:
        page.show("GPU time")
        assert list(map(page.width_of_frame, names)) == pytest.approx([0.75, 0.25], abs=0.02)
        page.click("#merged")
        assert page.width_of_frame("python, processes merged (simulated)") == 1
        page.focus("#only")
        page.press("End")
        assert page.frames("#flame [aria-level='2']") == names[1:]


def test_a_search_says_what_its_share_is_of_whatever_the_zoom(page, job):
    profile = report(job)
    page.show("GPU time")
    page.click_frame("python, rank 2 (simulated)")
    page.search("Tile")
    overall, within = page.text("#matches").split(" Within the zoom ")

    assert overall.endswith(f"{matmul_share(profile)} of the 23.4 s of GPU time in all processes.")
    assert f": {matmul_share(report(job, '--process', 'rank=2'))} of its " in within
    page.click("#reset")
    assert page.text("#matches") == overall
    assert page.frames("#flame .found") == [SHORT_MATMUL] * 8
    page.click("#matching")
    assert page.width_of_frame(SHORT_MATMUL) == pytest.approx(1, abs=0.01)
    assert page.text("#matches") == overall


def test_pasted_names_match(page, job):
    page.show("Kernels")
    row = page.each("#kernels tbody tr", "e.innerText")[1].replace("\n", "")
    for text in SHORT_MATMUL, MATMUL, " MatMul<tile ", row, "at::native::matmul<Til…":
        page.show("Kernels")
        page.search(text)
        assert page.column("#kernels", "Kernel") == [SHORT_MATMUL], text
        page.show("GPU time")
        assert matmul_share(report(job)) in page.text("#matches"), text
    for label in "mlp (model.py:30)", "blocks.0: Block", HOSTILE:
        page.search(label)
        assert set(page.frames("#flame .found")) == {label}


def test_a_name_can_be_selected_without_opening_it(page):
    page.show("Kernels")
    x, y = page.each("#kernels td a", "(b => [b.x, b.y + 8])(e.getBoundingClientRect())")[1]
    page.drag((x + 1, y), (x + 300, y))
    assert page.get("getSelection().toString()") == SHORT_MATMUL and not page.text("#inside")


def test_a_search_that_shows_nothing_says_why(page, job):
    page.go("view=kernels&search=gemm")
    assert "No kernel in this recording matches “gemm”" in page.text("#kernels")
    page.click("#matches a", "See them in the flame graph")
    assert re.match("No frame that is shown .* Hidden native frames", page.text("#matches"))
    assert matmul_share(report(job)) in page.text("#matches")
    page.click("#matches a", "Show native frames")
    assert set(page.frames("#flame .found")) == {"cublas::gemm"}
    page.search("no such thing")
    assert page.text("#matches") == "No frame matches “no such thing”."
    page.show("Modules")
    page.click(".empty a", "Clear the search")
    assert page.column("#modules", "Module") == ["blocks.0: Block"]


def test_a_kernels_panel_leads_to_its_lines(page):
    page.click("#top-kernels a", "matmul")
    rows = sorted(page.rows("#line-table"), key=lambda row: row["Line"])

    assert [row["Line"] for row in rows] == ["mlp (model.py:30)", "mlp (model.py:31)"]
    assert [row["Launches"] for row in rows] == ["80", "80"]
    page.click("#inside a", "from the kernel upward")
    assert page.width_of_frame(SHORT_MATMUL) == 1
    assert sorted(page.frames("#flame [aria-level='3']")) == [row["Line"] for row in rows]
    page.click("#line-table a", "model.py:31")
    assert page.frames("#flame .found") == ["mlp (model.py:31)"]


def test_the_view_survives_a_reload_a_resize_a_theme_and_back(page):
    def seen():
        controls = page.each("#page input, #only", "[e.value, e.checked]")
        return controls, page.frames(), page.text("#matches"), page.text("#inside h2")

    steps = [
        lambda: page.show("GPU time"),
        lambda: (page.focus("#only"), page.press("ArrowDown")),
        lambda: page.click("#native"),
        lambda: (page.focus("#search"), page.press(*"model.py")),
        lambda: page.click_frame("blocks.0: Block"),
        lambda: page.click_frame("attention"),
    ]
    history = []
    for step in steps:
        history.append(seen())
        step()
        assert seen() != history[-1]
    last = seen()
    for change in (
        page.reload,
        lambda: page.set_width(640),
        lambda: page.redrawing(lambda: page.theme("dark")),
        lambda: page.set_width(1280),
    ):
        change()
        assert seen() == last
    while history:
        page.back()
        assert seen() == history.pop()


def test_sorting_more_rows_and_open_parts_are_in_the_address(page):
    page.click("#top-kernel-table-more")
    page.click("#top-kernels th button", "Mean")
    page.click("#top-kernels th button", "Mean")
    page.show("Memory")
    page.click("summary", "rank 1")
    page.reload()
    assert len(page.texts(".chart")) == 2
    page.show("Overview")
    assert page.column("#top-kernels", "Kernel")[::5] == ["update", SHORT_MATMUL]
    assert page.each("th[aria-sort]", "[e.textContent, e.ariaSort]") == [["Mean", "ascending"]]


def test_an_address_that_does_not_fit_the_recording(page):
    page.go("only=rank-9")
    assert page.text("#view").startswith("No process of this recording is “rank-9”.")
    page.go("view=timeline&kernel=x")
    assert "gputap record --timeline" in page.text("#view")
    assert "not in this recording" in page.text("#inside")
    page.go("view=memory&period=9e99_x&memory-zoom=a..b&memories-rows=-1&whole=__proto__")
    assert page.width_of_frame("all") == 1 and len(page.texts("#memory summary")) == 4


def test_from_the_top_to_a_kernels_line_by_keyboard(page):
    page.tab_to("to-gpu")
    page.press("Enter")
    page.tab_to("inverted")
    page.press(" ")
    page.tab_to("flame")
    page.press("ArrowDown", "ArrowRight")
    assert page.text("#frame-details").endswith(SHORT_MATMUL)
    page.press("Enter")
    assert page.focused() == "inside" and page.width_of_frame(SHORT_MATMUL) == 1
    page.tab_to("mlp (model.py:30)")
    page.press("Escape")
    assert page.focused() == "flame" and not page.text("#inside")
    page.press("Backspace")
    assert page.width_of_frame(SHORT_MATMUL) < 0.3
    page.press("/", *"embed")
    assert page.frames("#flame .found") == ["embed"]


def test_charts_are_read_zoomed_and_recoloured(page):
    page.go("view=memory")
    assert "a request for 70 GB from train.py:40 failed" in page.text("#memory .warning")
    assert page.texts(".chart-legend strong") == ["17 GB", "16 GB"]
    page.focus(".chart")
    page.press("Home", "ArrowRight")
    assert page.texts(".chart-legend strong") == ["9.8 GB", "8.8 GB"]

    page.go("view=hardware&only=rank-1")
    assert page.texts(".chart-legend label") == ["Busy 90%", "Power 43%", "Clock 50%"]
    assert "lowered by heat" in page.text(".chart-legend")
    ((x, y, width),) = page.each(".u-over", "(b => [b.x, b.y, b.width])(e.getBoundingClientRect())")
    page.redrawing(lambda: page.drag((x + width / 10, y + 50), (x + width / 4, y + 50)))
    page.reload()
    assert page.texts(".chart-legend strong")[2] == "100%"
    page.focus(".chart")
    page.press("0")
    page.redrawing(lambda: page.theme("dark"))
    page.wait("hasColour('.chart canvas', 'rule') && hasColour('.chart canvas', 'red')")
    page.click(".chart-legend label", "Clock")
    page.wait("hasColour('.chart canvas', 'orange')")
    assert not page.get("hasColour('.chart canvas', 'red')")


def listeners(page):
    objects = (
        page.call("Runtime.evaluate", expression=name)["result"]["objectId"]
        for name in ("window", "document", "byId('search')")
    )
    return [
        len(page.call("DOMDebugger.getEventListeners", objectId=o)["listeners"]) for o in objects
    ]


def test_new_data_keeps_the_view_the_scroll_and_the_focus(page, job, tmp_path):
    fewer = write_page(tmp_path / "fewer.html", job, "--process", f"pod={HOSTILE}").read_text()
    page.get(f"window.fewer = new DOMParser().parseFromString({json.dumps(fewer)}, 'text/html')")
    page.go("view=memory&only=rank-3")
    page.click_frame("keep (train.py:40)")
    page.focus("#memory th button")
    page.get("scrollTo(0, 150)")
    before = page.focused(), page.frames(), listeners(page)

    for _ in range(5):
        page.get("showReport(fewer)")
    assert (page.focused(), page.frames(), listeners(page)) == before
    assert page.get("scrollY") == 150 and page.get("drawnCharts.length") == 1
    assert page.get("byId('only').options[0].text") == "All 2 processes, 1 ended"
