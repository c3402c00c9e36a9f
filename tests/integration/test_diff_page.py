"""The page of `gputap diff`, in a browser."""

import re

import pytest

from tests.harness import GPUTAP, record, report, run
from tests.integration.devtools import new_browser
from tests.integration.programs import python
from tests.jobs import Job
from tests.page_recordings import many_stacks

NAME = b"</script><img src=x onerror=document.title=1><!--\x1b[2J\xff"
SHOWN = r"</script><img src=x onerror=document.title=1><!--\x1b[2J\xff"
TEMPLATE = (
    "void ops::gemm<ops::Tile<128, 64>, " + "ops::Wrapped<ops::Inner<float, 4>>, " * 6 + "1>()"
)
PROGRAM = """
    gemm, steady = Kernel({template!r}, {gemm_ns}), Kernel("steady", 100_000)
    extra, hostile = Kernel({extra!r}, 50_000), Kernel({name!r}, 50_000)
    def attention():
        gemm.launch()
    def feed_forward():
        steady.launch()
        extra.launch()
    for _ in range(50):
        attention()
        feed_forward()
        push({name!r})
        hostile.launch()
        pop()
"""
NAMES, WORDS = "#diff-rows .diff-name", "#diff-rows .diff-word"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Two ranks each. Afterwards the gemm of rank 1 takes twice as long, and lines have moved."""
    made = {}
    for side, extra in ("before", "old"), ("after", "fresh"):
        made[side] = tmp_path_factory.mktemp(side)
        for rank in 0, 1:
            gemm_ns = 400_000 if (side, rank) == ("after", 1) else 200_000
            source = PROGRAM.format(template=TEMPLATE, gemm_ns=gemm_ns, extra=extra, name=NAME)
            command = python("\n" * (side == "after") + source)
            env = {"POD_NAME": f"<b>{rank}"} | ({"RANK": rank} if side == "before" else {})
            record(made[side] / f"rank{rank}.gputap", *command, options=["--all"], env=env)
    return made["before"], made["after"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with new_browser(tmp_path_factory.mktemp("browser")) as made:
        yield made


@pytest.fixture
def show(browser, tmp_path):
    def open_diff(*arguments):
        run(GPUTAP, "diff", "--format", "html", "-o", tmp_path / "diff.html", *arguments)
        tab.open((tmp_path / "diff.html").as_uri())
        return tab

    with browser.new_tab() as tab:
        yield open_diff


def frames(tab):
    return tab.each("#flame div", "e.ariaLabel")


def assert_says_what_the_text_says(tab, *arguments):
    text = run(GPUTAP, "diff", *arguments).stdout
    page = " ".join(tab.text("body").split())
    rows = re.findall(r"^(slower|faster|new|gone) +([+-]\S+%)? .*  (.*)$", text, re.M)
    for line in text.splitlines():
        if not re.match(r"slower|faster|new|gone| +Change", line):
            assert " ".join(line.split()) in page
    shown = zip(tab.texts(WORDS), tab.texts("#diff-rows .diff-change"), tab.texts(NAMES))
    assert rows and list(shown)[: len(rows)] == rows


@pytest.mark.parametrize("measure", ["total", "mean"])
def test_it_opens_on_the_verdict_of_the_text(show, jobs, measure):
    tab = show(*jobs, "--by", measure)
    assert_says_what_the_text_says(tab, *jobs, "--by", measure)
    verdict = {"total": "the whole is 25.0% slower", "mean": "No verdict on the whole"}[measure]
    assert verdict in tab.text("#diff-verdicts") and "(simulated)" in tab.get("document.title")
    assert tab.each("#diff-verdicts", "e.getBoundingClientRect().top")[0] < 150
    assert SHOWN in tab.texts(NAMES) and SHOWN in frames(tab)
    whole = {"total": "40.0 ms → 50.0 ms", "mean": "35.0 ms → 45.0 ms"}[measure]
    assert tab.text("#frame-details").startswith(whole)
    assert tab.get("performance.getEntriesByType('resource').length") == 0


def test_a_comparison_by_step(show, tmp_path):
    for name, ns in ("slow", 4_000_000), ("fast", 1_000_000):
        loop = f"""
            kernel = Kernel("work", {ns})
            for _ in range({60 if name == "slow" else 200}):
                push("step"); kernel.launch(); synchronize(); pop()
        """
        record(tmp_path / name, *python(loop), options=["--all", "--step", "step"])
    arguments = tmp_path / "slow", tmp_path / "fast", "--by", "step"
    tab = show(*arguments)
    assert_says_what_the_text_says(tab, *arguments)
    assert "Mean step: " in tab.text("#diff-verdicts")
    before, after = (tab.text(f"#diff-rows .diff-{side} span") for side in ("before", "after"))
    assert tab.text("#frame-details").startswith(f"{before} → {after}")


def test_search_and_sort(show, jobs):
    tab = show(*jobs)
    short = tab.texts(NAMES)[0]
    assert "gemm" in short and "…" in short
    for pasted in short, TEMPLATE + " \t", " GEMM ", TEMPLATE[:40] + "…":
        tab.paste("#diff-search", pasted)
        assert tab.texts(NAMES) == [short] and tab.text("#diff-shown") == "Showing 1 of 5"
        assert "50.0% of the unzoomed graph before, and 60.0% after" in tab.text("#diff-matches")
    tab.paste("#diff-search", SHOWN)
    assert tab.texts(NAMES) == [SHOWN]
    tab.click("#diff-changed")
    for term, reason in (
        ("steady", 'None of the 1 matching "steady" changed'),
        ("attention", "see the flame graph"),
        ("<b>(", 'No kernel\'s name has "<b>("'),
    ):
        tab.paste("#diff-search", term)
        assert tab.texts(NAMES) == [] and reason in tab.text("#diff-no-rows")
    assert tab.text("#diff-matches") == 'No frame matches "<b>(".'
    tab.paste("#diff-search", " ")
    tab.click("th button", "Effect")
    assert tab.texts(WORDS) == ["slower", "new", "gone"]
    tab.press("Enter")
    assert tab.texts(WORDS) == ["gone", "new", "slower"]
    assert tab.texts("th[aria-sort=ascending]") == ["Effect"]


def test_no_kernels_have_a_reason(show, jobs):
    tab = show(*jobs, "--kernel", "nothing")
    assert "Neither recording has a kernel" in tab.text("#diff-no-rows")
    assert "No kernel matches the filters" in tab.text("#diff-sides")
    assert "nothing to draw" in tab.text("#diff-no-flame")


def test_more_kernels_and_ranks_than_it_shows_at_once(show, tmp_path):
    recording = many_stacks(tmp_path / "stacks", 300)
    tab = show(recording, recording)
    count = len(report(recording)["kernels"])
    assert len(tab.texts(NAMES)) == 200 and tab.text("#diff-shown") == f"Showing 200 of {count}"
    tab.click("#diff-all")
    assert len(tab.texts(NAMES)) == count and not tab.texts("#diff-all")
    job = Job(ranks=65, steps=10).write(tmp_path / "job")
    assert "--process rank=VALUE" in show(job, job).text("#diff-narrowing")


def test_narrowing_to_a_rank_or_a_pod(show, jobs):
    tab = show(*jobs)
    choices = ["all processes", "pod <b>0", "pod <b>1", "rank 0", "rank 1"]
    assert tab.get("[...byId('diff-part').options].map(option => option.text)") == choices
    tab.focus("#diff-part")
    for choice in choices[1:]:
        tab.press("ArrowDown")
        assert_says_what_the_text_says(tab, *jobs, "--process", choice.replace(" ", "="))
        assert ("50.0% slower" if "1" in choice else "unchanged") in tab.text("#diff-verdicts")
    tab.get("location.hash = 'part=rank:7'")
    tab.wait_for_text("#diff-narrowing", 'do not share "rank:7"')
    assert "25.0% slower" in tab.text("#diff-verdicts")
    assert not show(*jobs, "--process", "rank=1").texts("#diff-parts")


def test_the_flame_graph_by_keyboard_and_its_view_in_the_address(show, jobs):
    def colour(name):
        fills = tab.each("#flame div", "[e.ariaLabel, e.style.getPropertyValue('--fill')]")
        return next(fill for label, fill in fills if label.startswith(name))

    def view():
        return frames(tab), tab.texts(NAMES), tab.text("#diff-matches")

    tab = show(*jobs)
    unzoomed = view()
    colours = [colour(name) for name in ("attention", "feed_forward", "fresh", "old")]
    assert colours == [f"var(--{each})" for each in ("slower-2", "same", "slower-3", "faster-3")]
    tab.click("#diff-jump")
    tab.press("ArrowDown", "ArrowDown", "ArrowDown")
    assert tab.text("#frame-details").startswith("20.0 ms → 30.0 ms (+50.0%, +10.0 ms): attention")
    tab.press("ArrowRight", "Enter")
    assert "steady" in frames(tab) and "attention (<string>)" not in frames(tab)
    tab.paste("#diff-search", "steady")
    zoomed = view()
    assert "25.0% of the unzoomed graph before" in zoomed[2]
    tab.reload()
    assert view() == zoomed
    tab.resize(640)
    tab.theme("dark")
    tab.wait("innerWidth === 640")
    assert view() == zoomed and tab.fits_its_window()
    assert tab.each("#diff-scroll", "e.scrollWidth <= e.clientWidth") == [True]
    tab.resize(1280)
    tab.wait("innerWidth === 1280")
    tab.back()
    tab.back()
    tab.wait("byId('flame').textContent.includes('attention')")
    assert view() == unzoomed
    tab.click("#diff-inverted")
    assert frames(tab)[1] == tab.texts(NAMES)[0]
    tab.click("#flame div", "steady")
    assert frames(tab)[:2] == ["all", "steady"] and "old" not in frames(tab)
    tab.focus("#flame")
    tab.press("0")
    assert "old" in frames(tab)


def test_the_command_line(jobs, tmp_path):
    diff, recording = (GPUTAP, "diff", *jobs), jobs[1] / "rank0.gputap"
    run(*diff, "-f", "html", "-o", tmp_path / "page", "--fail-above", 5, status=1)
    assert (tmp_path / "page").read_text() == run(*diff, "-f", "html").stdout
    run(*diff, "-o", tmp_path / "text")
    assert (tmp_path / "text").read_text() == run(*diff).stdout
    for options, message in (
        (["-o", recording], "would overwrite a recording"),
        (["-o", tmp_path / "no/page"], "No such file"),
        (["-o", "/dev/full"], "cannot write /dev/full"),
        (["-f", "pprof"], "html"),
    ):
        assert message in run(*diff, "-f", "html", *options, status=2).stderr
    with recording.open("rb") as piped:
        assert "the whole is" in run(*diff[:3], "-", "-f", "html", stdin=piped).stdout
