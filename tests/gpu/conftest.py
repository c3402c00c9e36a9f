"""Tests on a real GPU. Each libcupti.so named in CUPTIS is tried, beside the one that is found."""

import ctypes
import os
from pathlib import Path

import pytest

from tests.gpu.spares import Spares
from tests.gpu.suite import Lane
from tests.harness import BUILD, WINDOWS

LONG = bool(os.environ.get("LONG"))
IF_LONG = pytest.mark.skipif(not LONG, reason="needs LONG=1")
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
        is_skipped = any(mark.args[0] for mark in item.iter_markers("skipif"))
        for mark in [] if is_skipped else item.iter_markers("spares"):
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


def resident_on(path):
    """Before 13.0, CUPTI cannot trace in windows."""
    return WINDOWS if version_of(path) >= 130000 else {"GPUTAP_TRACING": "continuous"}


def short_name(path):
    return "/".join(Path(path).parts[-2:])


PATHS = os.environ.get("CUPTIS", "").split()
CUPTIS = {"default": {}} | {path: {"GPUTAP_CUPTI_PATH": path} for path in PATHS}
RESIDENT = {"default": WINDOWS} | {path: CUPTIS[path] | resident_on(path) for path in PATHS}
# A resident CUPTI 12.9 is unsafe under threads that launch graphs.
FOR_THREADS = {
    name: env for name, env in RESIDENT.items() if name == "default" or version_of(name) != 27
}


@pytest.fixture(params=CUPTIS, ids=short_name)
def cupti(request):
    """The environment that selects one CUPTI."""
    return CUPTIS[request.param]


@pytest.fixture(params=RESIDENT, ids=short_name)
def resident(request):
    """The same, and it stays in the process."""
    return RESIDENT[request.param]


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    """Where the recordings go that tests/data has copies of."""
    return Path(os.environ.get("RECORDINGS") or tmp_path_factory.mktemp("kept"))
