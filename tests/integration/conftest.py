"""These tests run the real agent, BPF programs and collector on the simulated GPU."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.harness import BUILD


def pytest_sessionstart():
    if os.geteuid() != 0:
        pytest.exit("these tests load BPF programs, and so need root: run `make test`", 1)


@pytest.fixture
def public():
    """A directory that any user may write, with a copy of the build in it."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o777)
        for file in BUILD / "gputap", BUILD / "simload", *BUILD.glob("lib*.so*"):
            shutil.copy(file, directory)
        shutil.copytree(BUILD / "sim", directory / "sim", symlinks=True)
        yield directory
