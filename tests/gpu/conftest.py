"""Tests on a real GPU. Each libcupti.so named in CUPTIS is tried, beside the one that is found."""

import ctypes
import os
from pathlib import Path

import pytest

from tests.harness import INJECTED

CUPTIS = {"default": {}} | {
    path: {"GPUTAP_CUPTI_PATH": path} for path in os.environ.get("CUPTIS", "").split()
}


def attachable(cupti):
    """Before 12.9, CUPTI must start with the program. Later 12s fall back by themselves."""
    path = cupti.get("GPUTAP_CUPTI_PATH")
    version = ctypes.c_uint32(27)
    if path:
        ctypes.CDLL(path).cuptiGetVersion(ctypes.byref(version))
    return cupti | INJECTED | ({"GPUTAP_START": "load"} if version.value < 27 else {})


@pytest.fixture(params=CUPTIS, ids=lambda path: "/".join(Path(path).parts[-2:]))
def cupti(request):
    """The environment that selects one CUPTI."""
    return CUPTIS[request.param]


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    """Where the recordings go that tests/data has copies of."""
    return Path(os.environ.get("RECORDINGS") or tmp_path_factory.mktemp("kept"))
