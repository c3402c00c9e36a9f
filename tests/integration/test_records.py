"""CUPTI's records when their memory cannot be relied on, and the devices that they name."""

import gzip

import pytest

from tests.harness import GPUTAP, SIMLOAD, assert_books_balance, launches, losses, record, run
from tests.integration.programs import python

SHORT_LIVED_NAME = """
    import mmap
    libc = ctypes.CDLL(None)
    page = mmap.mmap(-1, mmap.PAGESIZE)
    page.write(b"short_lived")
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    kernel, other = Kernel("", 10**6), Kernel("other")
    kernel.name = kernel.symbol = address
    graph = Graph([kernel, other])
    other.launch(), synchronize()
    default_stream.block()
    for _ in range(5):
        kernel.launch(), graph.launch(), other.launch()
    assert libc.mprotect(c_void_p(address), mmap.PAGESIZE, 0) == 0
    default_stream.release(), synchronize()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(page))
    time.sleep(0.5)
    """


@pytest.mark.parametrize("options", [[], ["--all"], ["--timeline"], ["--pc"]], ids=str)
def test_name_that_is_gone_before_its_record_comes_harms_nothing(recording, options):
    profile = record(recording, *python(SHORT_LIVED_NAME), options=options)
    assert launches(profile)["other"] >= 6 and not profile["processes"][0]["off"]
    assert_books_balance(profile)


def test_no_half_written_buffer_is_lent_again(recording):
    """Fault 39. The simulator aborts if one is."""
    command = python(
        """
        kernel = Kernel("kernel")
        for _ in range(8):
            for _ in range(500):
                kernel.launch()
            time.sleep(0.1)
        """
    )
    env = {"SIM_HALF_WRITTEN_RECORD": 1, "SIM_HALF_WRITTEN_BUFFERS": 3}
    profile = record(recording, *command, options=["--all"], env=env)
    assert launches(profile) == {"kernel": 4000} and profile["samples"] > 3000
    assert losses(profile)["cupti_dropped_records"] == 4000 - profile["samples"] >= 3


@pytest.mark.parametrize("is_mig, prefix", [(0, b"GPU"), (1, b"MIG")])
def test_uuid_is_written_as_nvidia_smi_writes_it(recording, is_mig, prefix):
    record(recording, SIMLOAD, "--seconds", 0.3, env={"SIM_MIG": is_mig})
    pprof = run(GPUTAP, "report", recording, "-f", "pprof", text=False, errors=None).stdout
    assert prefix + b"-00000000-0000-0000-0000-000000000000" in gzip.decompress(pprof)
