"""Tests on a real GPU. Each libcupti.so named in CUPTIS is tried, beside the one that is found."""

import ctypes
import os
from pathlib import Path

import pytest


def version_of(path):
    version = ctypes.c_uint32()
    ctypes.CDLL(path).cuptiGetVersion(ctypes.byref(version))
    return version.value


def environment_for(path):
    """Before 12.9, CUPTI must start with the program. 12.9 is used only on request."""
    version, env = version_of(path), {"GPUTAP_CUPTI_PATH": path}
    if version < 27:
        return env | {"GPUTAP_START": "load"}
    return env | ({"GPUTAP_TRACING": "continuous"} if version < 130000 else {})


CUPTIS = {"default": {}} | {
    path: environment_for(path) for path in os.environ.get("CUPTIS", "").split()
}
FOR_THREADS = {name: env for name, env in CUPTIS.items() if "GPUTAP_TRACING" not in env}


@pytest.fixture(params=CUPTIS, ids=lambda path: "/".join(Path(path).parts[-2:]))
def cupti(request):
    """The environment that selects one CUPTI."""
    return CUPTIS[request.param]


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    """Where the recordings go that tests/data has copies of."""
    return Path(os.environ.get("RECORDINGS") or tmp_path_factory.mktemp("kept"))
