"""Every format, on names that try to be more than text."""

import re

import pytest

from tests.harness import GPUTAP, ROOT, by_name, folded, record, report, run
from tests.integration.browser import use_page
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
    seen = use_page(tmp_path, hostile, "useProfile")
    assert seen["title"].endswith("hostile.gputap (simulated)")
    assert seen["rows"] == [SHOWN, "plain"] and seen["sorted"] == ["plain", SHOWN]
    assert seen["frames"].count(SHOWN) == 2 and "graph 1" in seen["frames"]
    assert (seen["found"], seen["matches"]) == (["plain"], "1.00 µs match, 25.0% of GPU time")
    assert seen["zoom"] == pytest.approx(4, rel=0.01) and seen["panel"] == "Inside plain"
    assert "timeline" in seen["hidden"]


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
    seen = use_page(tmp_path, recording, "useTimeline")
    first, second, *host = seen["pointed"]
    assert first.startswith(f"300 ms: {SHOWN}; grid 4x2x1;") and "300 ms: plain;" in second
    assert any(text.endswith(f"s: {SHOWN}") for text in host)
    assert {"kernel", "launch", "range", "synchronize"} <= set(seen["legend"])
    assert seen["clicked"] == [f"Inside {SHOWN}", "Inside plain"] and seen["dragged"] is None
    whole, *spans = (float(span.removesuffix(" ms shown")) for span in seen["spans"])
    assert [span / whole for span in spans] == pytest.approx([0.5, 1, 0.78], abs=0.01)
    assert seen["moved"] == [second, first]
    assert seen["byQueue"] == [second, f"Inside {SHOWN}"]


def test_findings_and_gaps_in_a_browser(tmp_path):
    stored = ROOT / "tests/data/streams/no-copy-overlap-slow.gputap"
    seen, profile = use_page(tmp_path, stored, "useFindings"), report(stored)
    ((card,), (finding,)) = seen["findings"], profile["findings"]
    assert all(finding[part] in card for part in ("title", "evidence", "cure", "gain"))
    assert f"no-copy-overlap.cu:{finding['source']['line']}" in card
    gap_us = profile["concurrency"][0]["longest_gaps"][0]["duration_ns"] / 1000
    assert float(seen["gap"].removesuffix(" µs")) == pytest.approx(gap_us, rel=0.01)
    assert float(seen["span"].removesuffix(" µs shown")) == pytest.approx(3 * gap_us, rel=0.01)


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
    seen = use_page(tmp_path, recording, "useInside")
    assert seen["title"] == f"Inside {SHOWN}" and seen["closed"] == [None, None]
    _, stall, _, _, spot, _ = seen["rows"]
    assert stall[:2] == ["75.0%", "long_scoreboard"] and "Coalesce" in stall[2]
    assert spot == ["75.0%", "long_scoreboard", "/simulated/kernels.cu:16"]
