"""The HTML report's timeline in a real browser."""

import pytest

from tests.harness import ROOT, report
from tests.integration.browser import CTRL, SHIFT, browser, page_in, write_page  # noqa: F401
from tests.jobs import Job
from tests.page_recordings import long_timeline

STORED = ROOT / "tests/data/streams/no-copy-overlap-slow.gputap"


@pytest.fixture(scope="module")
def job_page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("timeline")
    job = Job(ranks=16, steps=4, fault="host", slow=range(16), by=0.3).write(
        directory / "job", True
    )
    return write_page(directory / "job.html", job)


@pytest.fixture
def page(browser, job_page):  # noqa: F811
    """In its first stream, each step has a gap, embed, attention, matmul and two more kernels."""
    with page_in(browser, job_page, "view=timeline&only=rank-1") as opened:
        yield opened


@pytest.fixture
def page_of(browser, tmp_path):  # noqa: F811
    return lambda path: page_in(browser, write_page(tmp_path / "page.html", path), "view=timeline")


def span_of(page):
    span = page.get("timelineControl().get()")
    return span["start"], span["end"] - span["start"]


def test_a_click_pins_a_kernels_stream_and_queue_for_copying(page):
    page.click_at(page.get("placeOfSlice(1)"))
    page.mouse("Moved", page.get("placeOfSlice(2)"))
    page.wait_for_text("#pointed", "matmul")
    page.reload()
    facts = page.facts("#pinned")

    assert page.text("#pinned h3") == "attention" and page.get("hasColour('#canvas', 'ink')")
    assert (facts["Stream"], facts["Hardware queue"]) == ("7", "0")
    assert facts["Line"] == "step (train.py:10)"
    page.click("#look-inside")
    assert page.text("#inside h2") == "attention" and page.facts("#pinned") == facts
    page.click("#queues")
    assert "hardware queue 0" in page.facts("#pinned")["Track"]
    page.click("#copy-pinned")
    page.get("document.addEventListener('paste', e => (pasted = e.clipboardData.getData('text')))")
    page.focus("#search")
    page.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
    assert {"attention", "Stream: 7", "Hardware queue: 0"} < set(page.get("pasted").split("\n"))


def test_the_wheel_scrolls_unless_it_is_asked_to_zoom_or_pan(page):
    start, length = span_of(page)
    place = page.get("placeOfSlice(7)")

    page.wheel(place, y=-100, modifiers=CTRL)
    assert span_of(page)[1] == pytest.approx(0.78 * length, rel=0.01)
    assert page.get("placeOfSlice(7)") == pytest.approx(place, abs=2)
    zoomed = span_of(page)
    for turn, moved in (dict(x=40), -40), (dict(y=-40, modifiers=SHIFT), 0):
        page.wheel(place, **turn)
        assert page.get("placeOfSlice(7)")[0] == pytest.approx(place[0] + moved, abs=2)
    page.drag(place, (place[0] - 50, place[1]))
    assert page.get("placeOfSlice(7)")[0] == pytest.approx(place[0] - 50, abs=2)
    assert span_of(page)[1] == pytest.approx(zoomed[1]) and not page.text("#pinned h3")
    page.back()
    assert span_of(page) == (start, length)
    page.wheel(place, y=100)
    page.wait("scrollY > 0")
    assert span_of(page) == (start, length)


def test_a_gap_is_marked_when_clicked_in_the_timeline(page):
    before, after = page.get("[placeOfSlice(4), placeOfSlice(5)]")
    assert not page.get("hasColour('#canvas', 'accent')")
    page.click_at(((before[0] + after[0]) / 2, before[1]))
    assert page.text("#pinned h3").startswith("A gap") and page.get(
        "hasColour('#canvas', 'accent')"
    )
    gap = page.facts("#pinned")
    assert gap["Duration"] == "29.2 ms"
    page.click_at(before)
    page.press("g")
    assert page.facts("#pinned") == gap


def test_a_gap_is_marked_when_clicked_in_the_table(page_of):
    gap = report(STORED)["concurrency"][0]["longest_gaps"][0]

    with page_of(STORED) as page:
        page.click("td.gap a")
        page.reload()
        facts = page.facts("#pinned")
        start, length = span_of(page)
        assert length == 3 * gap["duration_ns"] and 0 <= gap["start_ns"] - start <= length * 2 / 3
        assert page.get("hasColour('#canvas', 'accent')")
        assert facts["The host was"] == gap["host_was"]
        duration_us = float(facts["Duration"].removesuffix(" µs"))
        assert duration_us == pytest.approx(gap["duration_ns"] / 1000, rel=0.01)


def test_by_keyboard_at_640(page):
    page.set_width(640)
    page.tab_to("tracks")
    page.press("ArrowRight", "ArrowRight", "f")
    start, length = span_of(page)
    assert page.text("#pinned h3") == "attention" and length == pytest.approx(75e6, rel=0.1)
    page.press("d", "d", "w")
    assert span_of(page) == pytest.approx((start + 0.75 * length, length / 2))
    page.press("ArrowDown")
    assert page.text("#pinned h3").startswith("ncclDevKernel")
    page.tab_to("follow")
    page.press("Enter")
    assert page.text("#pinned h3").startswith("launch nccl") and page.focused() == "follow"
    page.press("/", *"update")
    assert "finds 8 slices in the timeline of rank 1" in page.text("#matches")
    page.tab_to("tracks")
    page.press("n", "0")
    assert page.text("#pinned h3") == "update" and page.get("hasColour('#canvas', 'match')")
    assert page.get("cutOff()") == page.get("onlyForPointer()") == [] and page.fits_its_window()


def test_rows_that_are_out_of_sight_are_reached_and_stay_in_sight(page):
    page.go("view=timeline")
    page.focus("#tracks")
    page.press(*["ArrowDown"] * 64)
    assert page.facts("#pinned")["Track"] == "thread 100, in rank 15"
    page.reload()
    page.redrawing(lambda: page.theme("dark"))
    assert page.get("byId('tracks').scrollTop") > 700 and page.get("hasColour('#canvas', 'kernel')")


def test_seconds_of_compiled_decode_fit_with_minor_streams_in_one_row(page_of, tmp_path):
    with page_of(long_timeline(tmp_path / "decode.gputap", 225_000, streams=11)) as page:
        assert page.text("#visible") == "3.00 s shown" and not page.text(".warning")
        assert page.get("shownTracks().map(track => track.count)") == [220_910, 4090]
        page.focus("#tracks")
        page.press("ArrowDown", "ArrowDown", "ArrowRight")
        assert page.facts("#pinned")["Track"].startswith("GPU 0, 10 minor streams")
        page.click("#apart")
        assert page.facts("#pinned")["Track"].startswith("GPU 0 stream 15 ")
        assert page.get("shownTracks().length") == 11
