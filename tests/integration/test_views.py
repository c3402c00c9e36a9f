"""Every format, on names that try to be more than text."""

import re

import pytest

from tests.harness import GPUTAP, ROOT, by_name, folded, record, report, run
from tests.integration.browser import open_page
from tests.integration.programs import python

NAME = b'</script><img src=x onerror=document.title=1><!--\x1b[2J;\n\xff"end'
SHOWN = r'</script><img src=x onerror=document.title=1><!--\x1b[2J;\x0a\xff"end'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    recording = tmp_path_factory.mktemp("views") / "hostile.gputap"
    record(
        recording,
        *python(
            f"""
        open("/proc/self/comm", "wb").write(b"\\x1b[31m<b>")
        push({NAME!r})
        Kernel({NAME!r}, 3000).launch()
        pop()
        Graph([Kernel("plain", 1000)]).launch()
        """
        ),
        options=["--all"],
    )
    return recording


def test_text_json_and_folded(hostile):
    text = run(GPUTAP, "report", hostile, "--full-names", "--details", errors="strict").stdout
    assert SHOWN in text and "\x1b" not in text and "Simulated data" in text
    assert "\x1b" not in run(GPUTAP, "diff", hostile, hostile).stdout
    assert NAME.decode(errors="backslashreplace") in by_name(report(hostile))
    (path, ns), _ = folded(hostile, "--full-names")
    escaped = SHOWN.replace(";", r"\x3b")
    assert (path[1], path[-1], ns) == (f"[range] {escaped}", escaped, 3000)


def test_template_names_are_short_unless_asked_for():
    stored = ROOT / "tests/data/version-1.gputap"
    assert "TensorIteratorBase" not in run(GPUTAP, "report", stored).stdout
    assert "TensorIteratorBase" in run(GPUTAP, "report", stored, "--full-names").stdout


def test_pprof(hostile, tmp_path):
    run(GPUTAP, "report", hostile, "--format", "pprof", "-o", tmp_path / "profile")
    raw = run("go", "tool", "pprof", "-raw", tmp_path / "profile", env={"HOME": tmp_path}).stdout
    assert SHOWN in raw and "\x1b" not in raw and "Comment: Simulated data" in raw
    assert "gpu_kernel_time/nanoseconds" in raw and re.search(r"^ +1 +3000:", raw, re.M)
    top = run("go", "tool", "pprof", "-top", tmp_path / "profile", env={"HOME": tmp_path}).stdout
    assert re.search(r"1us 25.00% .* plain", top)


def test_html_in_a_browser(hostile, tmp_path):
    with open_page(tmp_path, hostile) as page:
        assert page.get("document.title").endswith("hostile.gputap (simulated)")
        assert "Timeline" not in page.texts("#views a")
        page.show("Kernels")
        assert page.column("#kernels", "Kernel") == [SHOWN, "plain"]
        for _ in range(2):
            page.click("#kernels th button", "GPU time")
        assert page.column("#kernels", "Kernel") == ["plain", SHOWN]
        for text, found in (SHOWN, SHOWN), ("PLAIN", "plain"):
            page.search(text)
            assert page.column("#kernels", "Kernel") == [found]

        page.show("GPU time")
        assert page.frames().count(SHOWN) == 2 and "graph 1" in page.frames()
        assert page.text("#matches").startswith("Matches have 1.00 µs: 25.0% of the 4.00 µs of GPU")
        assert page.width_of_frame("plain") == pytest.approx(0.25, rel=0.01)
        page.click_frame("plain")
        assert page.width_of_frame("plain") == 1 and page.text("#inside h2") == "plain"


def test_timeline_in_a_browser(recording, tmp_path):
    command = python(
        f"""
        push({NAME!r})
        Kernel({NAME!r}, 300 * 10**6).launch()
        Kernel("plain", 300 * 10**6).launch()
        synchronize()
        pop()
        """
    )
    record(recording, *command, options=["--timeline"])
    with open_page(tmp_path, recording) as page:
        page.show("Timeline")
        assert {"kernel", "launch", "range", "synchronize"} <= set(page.texts(".swatches span"))
        for index, name in enumerate([SHOWN, "plain"]):
            page.mouse("Moved", page.get(f"placeOfSlice({index})"))
            page.wait_for_text("#pointed", f"300 ms: {name}; grid 4x2x1;")
            page.click_at(page.get(f"placeOfSlice({index})"))
            page.click("#look-inside")
            assert page.text("#pinned h3") == page.text("#inside h2") == name
        page.focus("#tracks")
        page.press("ArrowDown")
        assert page.text("#pinned h3") == SHOWN and "NVTX" in page.facts("#pinned")["Track"]


def test_findings_in_a_browser(tmp_path):
    stored = ROOT / "tests/data/streams/no-copy-overlap-slow.gputap"
    with open_page(tmp_path, stored) as page:
        ((card,), (finding,)) = page.texts("#findings article"), report(stored)["findings"]
    assert all(finding[part] in card for part in ("title", "evidence", "cure", "gain"))
    assert f"no-copy-overlap.cu:{finding['source']['line']}" in card


def test_inside_a_kernel_in_a_browser(recording, tmp_path):
    command = python(
        f"""
        kernel = Kernel({NAME!r}, 10**6)
        for _ in range(300):
            kernel.launch()
            synchronize()
        """
    )
    record(recording, *command, options=["--pc"])
    with open_page(tmp_path, recording) as page:
        page.click("#top-kernels td a")
        assert page.text("#inside h2") == SHOWN
        (share, stall), (spot_share, spot) = (
            page.texts(f"{table} td")[:2] for table in ("#stall-table", "#spot-table")
        )
        assert share == spot_share == "75.0%" and "(long_scoreboard). Coalesce" in stall
        assert spot == f"/simulated/kernels.cu:16, mostly {stall.split(' (long')[0]}"
        page.click("#close")
        assert not page.text("#inside")
