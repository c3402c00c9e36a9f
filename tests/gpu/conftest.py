"""Tests on a real GPU. Each libcupti.so named in CUPTIS is tried, beside the one that is found."""

import ctypes
import os
from pathlib import Path

import pytest

from tests.gpu.spares import Spares
from tests.gpu.suite import Lane
from tests.harness import BUILD

LONG = bool(os.environ.get("LONG"))
LOGS = Path(os.environ.get("GPU_LOGS", BUILD / "tests/gpu-logs"))
LANE = Lane(os.environ["GPU_LANE"], LOGS) if "GPU_LANE" in os.environ else None
SPARES = pytest.StashKey()


def pytest_configure(config):
    config.addinivalue_line("markers", "side_by_side: passes while other programs use the GPU")
    config.addinivalue_line("markers", "spares(environments): takes these PyTorch programs")
    if LANE:
        config.pluginmanager.register(LANE)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if LANE:
        items[:] = LANE.share_of(items)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtestloop(session):
    environments = {}
    for item in [] if session.config.option.collectonly else session.items:
        for mark in item.iter_markers("spares"):
            environments |= mark.args[0]
    LOGS.mkdir(parents=True, exist_ok=True)
    with Spares(LOGS, environments) as session.stash[SPARES]:
        session.stash[SPARES].wait_for_imports()
        if LANE:
            LANE.wait_for_turn()
        yield


@pytest.fixture(scope="session")
def spares(request):
    return request.session.stash[SPARES]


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
