"""The manual's links lead somewhere, and its commands are ones that gputap accepts."""

import functools
import re
import shlex

import pytest

from tests.harness import GPUTAP, ROOT, run

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "tests/README.md"]
SOURCES = "agent bpf collector common examples include packaging scripts tests".split()
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"(?<![\w-])(?:--[a-z][a-z-]*|-[a-z]\b)")
# The options of other programs that the manual names without the program.
FOREIGN_OPTIONS = {"--signal"}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def anchors(page):
    """As GitHub derives them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a path and an anchor that may be empty."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def invocations(lines):
    """The subcommand and arguments of each call of gputap, less the command that it runs."""
    for line in lines:
        if call := re.match(r"(?:sudo )?gputap ([a-z].*?)(?: -- .*| &)?$", line):
            yield shlex.split(call[1], comments=True)


def shell_lines(page):
    blocks = (body for language, body in FENCED.findall(page.read_text()) if language == "sh")
    return "".join(blocks).replace("\\\n", " ").splitlines()


@functools.cache
def options():
    """By subcommand, from the program's own help."""
    overview = run(GPUTAP, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    found = {}
    for name in re.findall(r"^  (\w+)", overview, re.MULTILINE):
        text = run(GPUTAP, name, "--help").stdout
        heads = re.findall(r"^  (?:-\w, |    )--[\w-]+", text, re.MULTILINE)
        found[name] = set(OPTION.findall(" ".join(heads)))
    return found


def all_options():
    return set().union(*options().values())


@each_of(PAGES)
def test_links_and_anchors_resolve(page):
    assert [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(ROOT / "README.md")} == set()


def test_pages_that_sources_name_exist():
    files = [ROOT / "Makefile", *(path for each in SOURCES for path in (ROOT / each).rglob("*"))]
    named = {
        (name.decode(), str(path.relative_to(ROOT)))
        for path in files
        if path.is_file() and "__pycache__" not in path.parts
        for name in re.findall(rb"\bdocs/[\w-]+\.md", path.read_bytes())
    }

    assert len(named) > 20
    assert [(name, source) for name, source in named if not (ROOT / name).exists()] == []


@each_of(MANUAL)
def test_subcommands_and_options_exist(page):
    spans = code_spans(prose(page))
    with_subcommand = [f"gputap {span}" for span in spans if span.split()[0] in options()]
    alone = {option for span in spans if span.startswith("-") for option in OPTION.findall(span)}

    for name, *arguments in invocations(shell_lines(page) + spans + with_subcommand):
        assert name in options()
        assert {word for word in arguments if OPTION.fullmatch(word)} <= options()[name], name
    assert alone - FOREIGN_OPTIONS - all_options() == set()


def test_examples_have_valid_values():
    """gputap checks each option that comes before --help, and then does nothing."""
    examples = {tuple(words) for page in MANUAL for words in invocations(shell_lines(page))}

    assert len(examples) > 20
    for words in examples:
        arguments = ("1" if word == "PID" else word for word in words)
        assert run(GPUTAP, *arguments, "--help").stdout.startswith(f"Usage: gputap {words[0]}")


def test_reference_has_every_subcommand_and_option():
    page = ROOT / "docs/commands.md"
    documented = set(OPTION.findall(" ".join(code_spans(prose(page)))))

    assert set(options()) - anchors(page) == set()
    assert all_options() - documented - {"-h"} == set()


def test_reference_has_every_variable_of_the_agent():
    source = (ROOT / "agent/base/options.c").read_text()
    variables = set(re.findall(r'\{"((?:GPUTAP|PARCAGPU)_\w+)"', source))

    assert len(variables) > 10
    assert variables - set(code_spans(prose(ROOT / "docs/agent.md"))) == set()
