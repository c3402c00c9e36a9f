"""Opens the HTML report in a browser, and uses it with one of the functions of use_page.js."""

import html
import json
import re
import shutil

import pytest

from tests.harness import GPUTAP, ROOT, run

FLAGS = """--headless --no-sandbox --disable-gpu --no-first-run --disable-quic --disable-sync
    --disable-background-networking --disable-component-update --window-size=1200,900
    --virtual-time-budget=5000 --dump-dom""".split()


def use_page(directory, recording, function, *options):
    """Returns what the function saw. No script may fail, and no name may become an element."""
    browser = (
        shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium")
    )
    page = run(GPUTAP, "report", recording, "--format", "html", "--full-names", *options).stdout
    actions = (ROOT / "tests/integration/use_page.js").read_text()
    path = directory / "page.html"
    path.write_text(page.replace("</head>", f"<script>{actions}use({function});</script></head>"))
    dom = run(browser, *FLAGS, f"--user-data-dir={directory}/browser", path.as_uri()).stdout
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.S)[1]))
    assert seen["errors"] == [] and seen["injected"] == 0, seen
    return seen
