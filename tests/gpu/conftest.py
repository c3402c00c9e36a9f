"""Tests on a real GPU. Each libcupti.so named in CUPTIS is tried, beside the one that is found."""

import os
from pathlib import Path

import pytest

CUPTIS = {"default": {}} | {path: {"GPUTAP_CUPTI_PATH": path}
                            for path in os.environ.get("CUPTIS", "").split()}


@pytest.fixture(params=CUPTIS, ids=lambda path: "/".join(Path(path).parts[-2:]))
def cupti(request):
    """The environment that selects one CUPTI."""
    return CUPTIS[request.param]
