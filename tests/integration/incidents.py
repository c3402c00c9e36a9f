"""Scripts on the simulator whose findings name the script's own lines."""

import contextlib
import textwrap

from tests.harness import GPUTAP, ROOT, has_process, report, start, wait_for
from tests.integration.programs import python

IMPORTS = "from tests.sim.simcuda import *; from tests.sim.simtorch import *; import os, sys, time"


class Script:
    """The simulator's own Python is installed as a package, so that its lines are passed over."""

    def __init__(self, directory, source, name="job.py", interpreter=None, imports=IMPORTS):
        packages = directory / "site-packages"
        packages.mkdir(exist_ok=True)
        if not (packages / "tests").exists():
            (packages / "tests").symlink_to(ROOT / "tests")
        self.text = imports + textwrap.dedent(source)
        (directory / name).write_text(self.text)
        prefix = python("", *filter(None, [interpreter]))[:-2]
        self.command = [prefix[0], f"PYTHONPATH={packages}", *prefix[1:], directory / name]

    def line(self, part):
        """The number of the one line that has this text."""
        (number,) = (i for i, line in enumerate(self.text.splitlines(), 1) if part in line)
        return number


def line_of(row):
    return row["source"] and row["source"]["line"]


def findings_of(profile, name):
    return [finding for finding in profile["findings"] if finding["id"] == name]


def wait_for_report(recording, condition, what):
    """Of a recording that is still being written."""

    def reached():
        profile = has_process(recording) and report(recording)
        return profile and condition(profile) and profile

    return wait_for(reached, what)


@contextlib.contextmanager
def recorded(recording, script, env=None):
    with start(GPUTAP, "record", "-q", "-o", recording, "--", *script.command, env=env) as job:
        yield job
