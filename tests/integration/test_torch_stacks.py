"""PyTorch's modules, ranges and backward pass, and the stacks of other threads.

The cases are in tests/stacks. Each checks the frames that it gets, in a process of its own.
"""

import os
import shutil
import sys

import pytest

from tests.harness import BUILD, ROOT, run
from tests.integration.programs import unsanitized
from tests.integration.test_stacks import PYTHONS, interpreter

pytestmark = unsanitized
MODELS = ["module_paths", "changed_modules", "deep_modules", "record_functions"]
COMPILED = [
    "every_layer",
    "several_parameters",
    "tied_weights",
    "not_compiled",
    "model_as_an_argument",
    "endless_model",
]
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


def on_stand_in(python, program, *arguments, before=(), env=None):
    env = {"PYTHONPATH": f"{ROOT}:{ROOT}/tests/stacks/stand_in"} | (env or {})
    run(*before, python, "-B", "-m", f"tests.stacks.{program}", *arguments, env=env, status=0)


@pytest.mark.parametrize("program, case", cases(models=MODELS, compiled=COMPILED, threads=THREADS))
@pytest.mark.parametrize("version", PYTHONS)
def test_on_the_stand_in(version, program, case):
    on_stand_in(interpreter(version), program, case)


def test_without_proc():
    hidden = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"
    on_stand_in(sys.executable, "threads", "without_proc", before=hidden)


def test_without_safe_reads():
    env = {"LD_PRELOAD": BUILD / "tests/libfaults.so", "SIM_SYSTEM_FAIL": "process_vm_readv"}
    on_stand_in(sys.executable, "threads", "without_safe_reads", env=env)


def test_unknown_pytorch_loses_only_its_numbers(tmp_path):
    library = shutil.copy(BUILD / "tests/libgputap-stacks.so", tmp_path / "libtorch_cpu.so")
    on_stand_in(sys.executable, "threads", "unknown_pytorch", library)


@pytest.mark.parametrize(
    "program, case", cases(models=MODELS, compiled=COMPILED, autograd=AUTOGRAD)
)
def test_on_pytorch(with_pytorch, program, case):
    run(with_pytorch, "-B", "-m", f"tests.stacks.{program}", case, status=0)
