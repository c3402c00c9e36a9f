"""The interfaces that others build on: exports, probes, the BPF object and CUPTI's layouts."""

import json
import re

import pytest

from tests.harness import AGENT, BUILD, GPUTAP, ROOT, SIMLOAD, run, start
from tests.integration.programs import read_until, running, unsanitized


@unsanitized
def test_agent_is_lean():
    exported = run("nm", "-D", "--defined-only", "--just-symbols", AGENT).stdout.split()
    assert exported == [
        "InitializeInjection",
        "InitializeInjectionNvtx2",
        "InitializeInjectionNvtxExtension",
    ]
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", AGENT).stdout)
    assert set(needed) <= {"liburcu", "libm", "libc", "ld"}


def test_declarations_match_nvidias_headers():
    flags = run(ROOT / "scripts/cuda-includes").stdout.split() or pytest.skip("no CUDA 13 headers")
    run("cc", "-fsyntax-only", f"-I{ROOT}", f"-I{ROOT}/include", *flags, ROOT / "tests/abi.c")


def test_parcas_probes_carry_ids_names_and_errors():
    lines = run(
        GPUTAP,
        "events",
        "--provider",
        "parcagpu",
        "--all",
        "--",
        SIMLOAD,
        "--seconds",
        0.1,
        "--graph-nodes",
        300,
        env={"PARCAGPU_RATE_LIMT": 5},
    ).stdout.splitlines()
    events = [json.loads(line) for line in lines]
    launches = [event for event in events if event["type"] == "launch"]
    assert {event["cbid"] for event in launches} == {211, 214, 430, -307, 311}
    assert {event["name"] for event in launches if event["graph"]} == {"cudaGraphLaunch"}
    assert (len(launches), sum(event["type"] == "kernel" for event in events)) == (510, 3500)
    (error,) = (event for event in events if event["type"] == "error")
    assert error["code"] == 0 and "PARCAGPU_RATE_LIMT" in error["message"]


def test_third_party_consumer():
    with running() as program, start(
        BUILD / "consumer", BUILD / "gputap.bpf.o", AGENT, program.pid
    ) as consumer:
        assert 63_000 <= int(read_until(consumer.stdout, "sim_attention")[-1].split()[0]) <= 77_000
