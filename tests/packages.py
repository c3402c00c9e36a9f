"""Builds and unpacks the packages, for the tests that install them."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.harness import BUILD, ROOT, folded, losses, report, run

LOAD = ["--seconds", "0.4"]


class Packages(NamedTuple):
    deb: Path
    tarball: Path


def make_packages():
    run(
        "make",
        "-s",
        "packages",
        f"BUILD={BUILD.relative_to(ROOT)}",
        cwd=ROOT,
        env={"MAKEFLAGS": ""},
    )
    return Packages(*BUILD.glob("dist/*.deb"), *BUILD.glob("dist/*.tar.gz"))


def unpack(tarball, directory):
    directory.chmod(0o755)
    run("tar", "-C", directory, "--strip-components=1", "-xf", tarball)
    return directory


def stated_glibc():
    (version,) = set(re.findall(r"glibc (\d\.\d+)", (ROOT / "docs/install.md").read_text()))
    return version


def assert_profiled(recording):
    """That this is a whole recording of simload with the options LOAD, with its stacks."""
    profile = report(recording)
    assert (profile["launches"], losses(profile)) == (2000 + 40 * 63, {})
    assert any("launch_eager" in frame for path, _ in folded(recording) for frame in path)
