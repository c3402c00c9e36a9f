"""Every format, on names that try to be more than text."""

import html
import json
import re
import shutil

import pytest

from tests.harness import GPUTAP, ROOT, by_name, folded, record, report, run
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
    browser = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    )
    page = run(GPUTAP, "report", hostile, "--format", "html", "--full-names").stdout
    actions = (ROOT / "tests/integration/use_page.js").read_text()
    (tmp_path / "page.html").write_text(
        page.replace("</body>", f"<script>{actions}</script></body>")
    )
    dom = run(
        browser,
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--no-first-run",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path}/browser",
        "--virtual-time-budget=5000",
        "--dump-dom",
        (tmp_path / "page.html").as_uri(),
    ).stdout
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.S)[1]))
    assert seen["title"].endswith("hostile.gputap (simulated)") and seen["images"] == 0
    assert seen["rows"] == [SHOWN, "plain"] and seen["sorted"] == ["plain", SHOWN]
    assert seen["frames"].count(SHOWN) == 2 and "graph 2" in seen["frames"]
    assert (seen["found"], seen["matches"]) == (["plain"], "1.00 µs match, 25.0% of GPU time")
    assert seen["zoom"] == pytest.approx(4, rel=0.01)
