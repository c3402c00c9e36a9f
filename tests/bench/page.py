"""How long large HTML reports take to open in Chromium, at each view: `page.py [RUNS]`."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.harness import GPUTAP, run
from tests.integration.browser import page_in, write_page
from tests.integration.devtools import new_browser
from tests.jobs import Job
from tests.page_recordings import long_timeline, many_stacks

MOST_SECONDS = 3
# From the start of the navigation until a frame with the view in it has been painted.
OPENED = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
)
CASES = {
    "100,000 stacks": (
        lambda path: many_stacks(path, 100_000),
        ["", "gpu", "gpu&native=on&search=operator_7", "gpu&inverted=on", "kernels"],
    ),
    "1,024 ranks, sampled": (
        lambda path: Job(ranks=1024, steps=200, fault="host", slow=[700]).write(path),
        ["", "gpu", "gpu&merged=off", "idle", "ranks", "kernels&only=rank-700"],
    ),
    "1,024 ranks, timelines": (
        lambda path: Job(ranks=1024, steps=20, fault="host", slow=[700]).write(path, True),
        ["", "ranks", "timeline"],
    ),
    "1,000,000 kernels in a timeline": (
        lambda path: long_timeline(path, 1_000_000),
        ["", "timeline", "timeline&search=decode"],
    ),
}


def seconds_to_open(browser, path, view, drawn="#view h2"):
    with page_in(browser, path, f"view={view}") as page:
        answer = page.call("Runtime.evaluate", expression=OPENED, awaitPromise=True)
        assert page.texts(drawn) and not page.text("#absent"), view
        return answer["result"]["value"] / 1000


def measure(name, make, views, runs):
    """Returns the longest of the views' medians."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        recording, started = make(Path(directory, "recording")), time.monotonic()
        path = write_page(Path(directory, "page.html"), recording)
        made = f"{path.stat().st_size / 1e6:.1f} MB, written in {time.monotonic() - started:.1f} s"
        print(f"simulated, {name}: {made}", flush=True)
        medians = []
        with new_browser(Path(directory, "browser")) as browser:
            for view in views:
                times = [seconds_to_open(browser, path, view) for _ in range(runs)]
                medians.append(statistics.median(times))
                print(f"  {view or 'overview'}: {medians[-1]:.2f} s, at most {max(times):.2f} s")
        return max(medians)


def measure_diff(runs):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        recording, path = many_stacks(Path(directory, "recording"), 100_000), Path(
            directory, "a.html"
        )
        run(GPUTAP, "diff", recording, recording, "--format", "html", "-o", path)
        with new_browser(Path(directory, "browser")) as browser:
            times = [seconds_to_open(browser, path, "", "#flame div") for _ in range(runs)]
        median, size = statistics.median(times), path.stat().st_size / 1e6
    print(f"simulated, a diff of 100,000 stacks: {size:.1f} MB")
    print(f"  {median:.2f} s, at most {max(times):.2f} s")
    return median


def main(runs=5):
    medians = [measure(name, *case, runs) for name, case in CASES.items()]
    return max(*medians, measure_diff(runs)) <= MOST_SECONDS


if __name__ == "__main__":
    sys.exit(not main(*map(int, sys.argv[1:])))
