"""The tarball that TARBALL names, on the GPU: as root through BPF, and as user nobody."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.harness import NOBODY, ROOT, losses, run
from tests.packages import unpack


@pytest.fixture(scope="module")
def home():
    """A directory that nobody owns, with the unpacked tarball and the example."""
    tarball = os.environ.get("TARBALL") or pytest.skip("TARBALL is not set; `make dist` builds it")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        unpack(Path(tarball).resolve(), Path(name))
        shutil.copy(ROOT / "examples/model.py", name)
        run("chown", "-R", "65534:65534", name)
        yield Path(name)


@pytest.mark.parametrize("user", [[], NOBODY], ids=["root", "nobody"])
@pytest.mark.side_by_side
def test_pytorch_from_python_line_to_kernel(home, user):
    name = "nobody" if user else "root"
    own = home / f"home-{name}"  # so that neither meets the other's caches
    env = {"HOME": own, "USER": name, "LOGNAME": name, "PYTHONPATH": ""}
    run(*user, "mkdir", own)
    gputap, recording = home / "bin/gputap", own / "out.gputap"
    script = 'echo "ring=$GPUTAP_RING"; exec "$@"'
    command = "sh", "-c", script, "sh", sys.executable, home / "model.py", "--seconds", 1.5
    result = run(*user, gputap, "record", "-o", recording, "--", *command, env=env, cwd=own)
    assert result.stdout.startswith("ring=0:" if user else "ring=\n")

    def report(*options):
        return run(*user, gputap, "report", recording, *options).stdout

    profile = json.loads(report("--format", "json"))
    assert profile["complete"] and not profile["simulated"] and losses(profile) == {}
    (silu,) = (kernel for kernel in profile["kernels"] if "silu" in kernel["name"])
    assert silu["eager_launches"] and silu["graph_launches"] and silu["gpu_ns"]
    stacks = report("--format", "folded", "--kernel", "silu")
    assert "Block.mlp (model.py:" in stacks and "at::" in stacks
    print(result.stderr)
