"""Collectives of PyTorch on real NCCL, which allows one rank on a GPU."""

import sys

import pytest

from tests.gpu.frameworks import NCCL_BYTES
from tests.harness import ROOT, record
from tests.records import Launches


@pytest.mark.side_by_side
def test_kernels_have_their_collectives(recording):
    command = sys.executable, ROOT / "tests/gpu/frameworks.py", "nccl"
    output = record(recording, *command, options=["--all"])["result"].stdout
    version = tuple(map(int, output.splitlines()[-1].split()))
    found = [(kernel, each) for kernel, each in Launches(recording).samples if each]
    print(version, set(found))
    assert [(each.kind, each.bytes) for _, each in found] == [
        ("AllReduce", size) for size in NCCL_BYTES * 10
    ]
    assert not [kernel for kernel, _ in found if "at::native" in kernel]
    ((communicator, members),) = {(each.communicator, each.members) for _, each in found}
    if version >= (2, 26):
        assert (len(communicator), members) == (16, 1)
