"""The collector is root, and the profiled process is not trusted."""

import os
import random
import signal

import pytest

from tests.harness import (
    AGENT,
    BUILD,
    GPUTAP,
    NOBODY,
    SIMLOAD,
    by_name,
    finish,
    folded,
    record,
    report,
    run,
    start,
)
from tests.integration.programs import python, read_until, unsanitized


@pytest.mark.parametrize("flood", [0, 1], ids=["noise", "flood"])
def test_liar_harms_neither_the_collector_nor_its_neighbour(recording, flood):
    liar = python(
        f"""
        ctypes.CDLL("{BUILD}/tests/libgputap-liar.so")
        print("ready", flush=True)
        ctypes.CDLL("{BUILD}/tests/libgputap-liar.so").lie({flood}, 2500)
        """
    )
    script = f'CUDA_INJECTION64_PATH={AGENT} {SIMLOAD} --seconds 300 & "$@"; echo done; wait'
    with start("sh", "-c", script, "sh", *liar) as parent:
        read_until(parent.stdout, "ready")
        with start(GPUTAP, "record", "-q", "-o", recording, "-p", parent.pid) as collector:
            read_until(parent.stdout, "done")
            collector.send_signal(signal.SIGINT)
            finish(collector)
    profile, neighbour = report(recording), report(recording, "--process", "simload")
    assert profile["complete"] and profile["lost"]["unmatched_kernels" if flood else "bad_events"]
    assert len(neighbour["kernels"]) == 9 and neighbour["samples"] > 200
    for format in "text", "html", "folded", "pprof":
        run(GPUTAP, "report", recording, "--format", format, "-o", os.devnull)


def damaged(file, seed):
    """Scrambles all that the loader does not need: symbols, notes and debug information."""
    data, generator = bytearray(file.read_bytes()), random.Random(seed)
    segments = [
        line.split() for line in run("readelf", "-lW", file).stdout.splitlines() if " LOAD " in line
    ]
    loaded = max(int(words[1], 16) + int(words[4], 16) for words in segments)
    for _ in range(400):
        data[generator.randrange(loaded, len(data))] = generator.randrange(256)
    file.write_bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_elf_files(recording, public, seed):
    damaged(public / "simload", seed)
    damaged(public / "libgputap.so", seed)
    assert record(recording, public / "simload", "--seconds", 0.2)["samples"]
    env = {"CUDA_INJECTION64_PATH": public / "libgputap.so", "PARCAGPU_DEBUG": 1}
    with start(SIMLOAD, "--seconds", 300, env=env) as program:
        read_until(program.stderr, "loaded")
        result = run(GPUTAP, "record", "-o", recording, "-p", program.pid, "-d", 0.2, status=None)
    assert result.returncode == 0 or (result.returncode == 1 and "cannot attach" in result.stderr)


@unsanitized
def test_debug_link_cannot_lead_out_of_the_root(recording, public):
    """The debug file is found where the process could see it, and not where only the host can."""
    secret = public / "secret"
    secret.mkdir()
    run("objcopy", "--only-keep-debug", SIMLOAD, secret / "simload.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={secret}/simload.debug", public / "simload")
    (public / "simload.debug").symlink_to(secret / "simload.debug")
    for hide, expected in ("true", True), (f"mount -t tmpfs none {secret}", False):
        record(
            recording,
            "unshare",
            "--mount",
            "sh",
            "-c",
            f"{hide} && exec {public}/simload --seconds 0.3",
        )
        assert (
            any("launch_eager" in frame for path, _ in folded(recording) for frame in path)
            == expected
        )


def test_sudo_runs_the_command_as_the_user(public):
    sudo = {"SUDO_UID": 65534, "SUDO_GID": 65534}
    profile = record(
        public / "mine", "sh", "-c", f"id -u; id -G; {public}/simload --seconds 0.2", env=sudo
    )
    assert profile["result"].stdout == "65534\n65534\n" and profile["samples"]
    assert (public / "mine").stat().st_uid == 65534
    assert (
        "Permission denied"
        in run(GPUTAP, "record", "-o", "/etc/gputap-test", "--", "true", env=sudo, status=1).stderr
    )


@unsanitized
def test_missing_rights_are_explained_before_the_command_starts(public):
    record = *NOBODY, public / "gputap", "record", "-o", public / "out"
    result = run(*record, "--transport", "bpf", "--", "echo", "ran", status=1)
    assert result.stdout == "" and "sudo" in result.stderr and not (public / "out").exists()
    assert "note  BPF" in run(*NOBODY, public / "gputap", "doctor", status=None).stdout
    assert "FAIL  BPF" in run(*NOBODY, public / "gputap", "doctor", 1, status=1).stdout


@unsanitized
def test_least_capabilities(public):
    def collector(capabilities):
        return [
            *NOBODY,
            f"--inh-caps={capabilities}",
            f"--ambient-caps={capabilities}",
            public / "gputap",
            "record",
            "-o",
            public / "out",
        ]

    result = run(
        *collector("+sys_admin"),
        "--",
        "sh",
        "-c",
        f"grep CapEff /proc/self/status; {public}/simload --seconds 0.2",
    )
    assert result.stdout.split() == ["CapEff:", "0" * 16] and "sim_attention" in by_name(
        report(public / "out")
    )
    env = {"CUDA_INJECTION64_PATH": public / "libgputap.so", "PARCAGPU_DEBUG": 1}
    with start(public / "simload", "--seconds", 300, env=env) as program:
        read_until(program.stderr, "loaded")
        run(*collector("+sys_admin,+sys_ptrace"), "-p", program.pid, "-d", 0.3)
    assert any("launch_eager" in frame for path, _ in folded(public / "out") for frame in path)
