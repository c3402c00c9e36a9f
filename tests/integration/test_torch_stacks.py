"""PyTorch's modules, ranges and backward pass, and the stacks of other threads.

The cases are in tests/stacks. Each checks the frames that it gets, in a process of its own.
"""

import os

import pytest

from tests.harness import BUILD, ROOT, run
from tests.integration.programs import unsanitized
from tests.integration.test_stacks import PYTHONS, interpreter

pytestmark = unsanitized
MODELS = ["module_paths", "changed_modules", "deep_modules", "record_functions"]
THREADS = [
    "waiting_thread",
    "recomputed_modules",
    "little_room",
    "blocked_thread",
    "native_thread",
    "running_thread",
    "lines_of_another_thread",
]
AUTOGRAD = [
    "sequence_numbers",
    "nodes_are_neither_kept_nor_freed",
    "past_the_depth_limit",
    "device_thread",
    "checkpointing",
    "optimizer",
]


def cases(**programs):
    return [(program, case) for program, names in programs.items() for case in names]


@pytest.fixture
def with_pytorch():
    """TORCH_PYTHON may name another Python that has PyTorch."""
    path = os.environ.get("TORCH_PYTHON", f"{BUILD}/pythons/torch/bin/python")
    return path if os.path.exists(path) else pytest.skip("no Python with PyTorch")


@pytest.mark.parametrize("program, case", cases(models=MODELS, threads=THREADS))
@pytest.mark.parametrize("version", PYTHONS)
def test_on_the_stand_in(version, program, case):
    env = {"PYTHONPATH": f"{ROOT}:{ROOT}/tests/stacks/stand_in"}
    run(interpreter(version), "-B", "-m", f"tests.stacks.{program}", case, env=env, status=0)


@pytest.mark.parametrize("program, case", cases(models=MODELS, autograd=AUTOGRAD))
def test_on_pytorch(with_pytorch, program, case):
    run(with_pytorch, "-B", "-m", f"tests.stacks.{program}", case, status=0)
