"""What the commands do with good and bad input."""

import os
import pty
import signal
import struct

import pytest

from tests.harness import (
    AGENT,
    BUILD,
    GPUTAP,
    ROOT,
    SIMLOAD,
    finish,
    folded,
    has_process,
    record,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import python, running, unsanitized

STORED = ROOT / "tests/data/version-1.gputap"
COMMANDS = ["record", "report", "top", "diff", "events", "doctor"]


def on_terminal(*command, keys=None):
    """What a command writes to a terminal. `keys` is a text to wait for, and what to type then."""
    master, slave = pty.openpty()
    with start(*command, stdin=slave, stdout=slave, stderr=slave) as process:
        os.close(slave)
        shown = b""
        with pytest.raises(OSError):
            while True:
                shown += os.read(master, 65536)
                if keys and keys[0] in shown:
                    keys = os.write(master, keys[1]) and None
        assert process.wait() == 0
    os.close(master)
    return shown.decode()


def test_record_exits_as_the_command_did_and_leaves_its_streams(recording):
    result = run(GPUTAP, "record", "-o", recording, "--", "sh", "-c", "echo out; exit 7", status=7)
    assert result.stdout == "out\n" and "No process initialized CUDA" in result.stderr
    run(GPUTAP, "record", "-o", recording, "--", "sh", "-c", "kill -TERM $$", status=143)


def test_record_shows_progress_and_the_top_kernels(recording):
    shown = on_terminal(GPUTAP, "record", "-o", recording, "--", SIMLOAD, "--seconds", 1)
    assert "kernels timed" in shown and "sim_gemm" in shown and "Simulated" in shown


def test_earlier_recording_is_never_lost(recording):
    recording.write_text("precious")
    assert (
        "cannot run" in run(GPUTAP, "record", "-o", recording, "--", "/no/such", status=127).stderr
    )
    assert recording.read_text() == "precious"
    record(recording, "true")
    assert recording.with_suffix(".gputap.old").read_text() == "precious"
    assert "overwrite" in run(GPUTAP, "report", recording, "-o", recording, status=2).stderr


def test_interrupt_leaves_a_whole_file(recording):
    with start(GPUTAP, "record", "-o", recording, "--", SIMLOAD, "--seconds", 300) as collector:
        wait_for(lambda: has_process(recording) and report(recording)["samples"], "samples")
        os.killpg(collector.pid, signal.SIGINT)
        finish(collector, 130)
    assert report(recording)["complete"]


def test_duration_ends_the_recording_and_not_the_command(recording):
    profile = record(recording, SIMLOAD, "--seconds", 3, options=["-d", "500ms"])
    assert "15000 eager" in profile["result"].stderr and 0 < profile["launches"] < 25000


def test_full_disk_keeps_what_was_written(recording):
    result = run(GPUTAP, "record", "-o", "/dev/full", "--", "true", status=1)
    assert "No space left" in result.stderr
    script = (
        f"mount -t tmpfs -o size=16k none /mnt; {GPUTAP} record -o /mnt/r -- {SIMLOAD} --seconds 4;"
        f"echo $?; cp /mnt/r {recording}"
    )
    result = run("unshare", "--mount", "sh", "-c", script)
    assert (
        result.stdout == "1\n"
        and "No space left" in result.stderr
        and "20000 eager" in result.stderr
    )
    assert not report(recording)["complete"] and report(recording)["samples"]


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["record"], 2, "give -p PID"),
        (["record", "-p", 4194999], 1, "no running process"),
        (["record", "-p", os.getpid()], 1, "CUDA_INJECTION64_PATH="),
        (["record", "-p", "x"], 2, '--pid "x"'),
        (["record", "-p", 1, "--", "true"], 2, "not both"),
        (["record", "-d", "1,5", "true"], 2, "ambiguous"),
        (["report", "/no/such"], 1, "No such file"),
        (["report", __file__], 1, "not a gputap recording"),
        (["report", os.devnull], 1, "empty"),
        (["report", "/"], 1, "Is a directory"),
        (["report", STORED, "-f", "svg"], 2, "text|json"),
        (["report", STORED, "-k", "("], 2, "--kernel"),
        (["report", STORED, "-k", "*gemm*"], 2, "--kernel"),
        (["report", STORED, "-k", "gemm[0-9"], 2, "--kernel"),
        (["report", STORED, "-o", "/dev/full"], 1, "No space"),
        (["report", "--bogus"], 2, "--bogus"),
        (["diff", STORED], 2, "BEFORE AFTER"),
        (["profile"], 2, "unknown command"),
    ],
)
def test_bad_input_is_named(arguments, status, message, tmp_path):
    assert message in run(GPUTAP, *arguments, status=status, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_stored_recording_of_version_1_opens_whole():
    """A real one: examples/model.py training and decoding on an H200."""
    profile = report(STORED)
    assert profile["complete"] and not profile["simulated"]
    assert (
        profile["launches"],
        profile["samples"],
        len(profile["kernels"]),
        profile["gpu_ns"],
    ) == (557220, 2647, 55, 2629563538)
    assert any(
        "Block.mlp (model.py:40)" in path and "[range] forward" in path
        for path, _ in folded(STORED)
    )


def test_a_name_pasted_from_the_table_finds_its_kernel():
    def found(pasted):
        return {kernel["name"] for kernel in report(STORED, "-k", pasted)["kernels"]}

    for kernel in report(STORED)["kernels"][::4]:
        short = kernel["short_name"]
        for pasted in kernel["name"], short, f" {short} \r", short[:-3] + "…":
            names = found(pasted)
            assert kernel["name"] in names and len(names) < 10, pasted
    assert found("[whole graph]") == set()


def test_a_kernel_keeps_its_share_when_it_is_picked():
    whole = report(STORED)
    kernel = whole["kernels"][1]
    picked = report(STORED, "-k", kernel["name"])
    assert [each["share"] for each in picked["kernels"]] == [kernel["share"]]
    assert (picked["gpu_ns"], picked["whole_gpu_ns"]) == (kernel["gpu_ns"], whole["gpu_ns"])
    with STORED.open("rb") as piped:
        shown = run(GPUTAP, "report", "-", "-k", kernel["name"], stdin=piped).stdout
    assert f"They have {kernel['share']:.1%} of" in shown
    assert f"\n{kernel['share']:6.1%} " in shown


def test_cut_and_newer_recordings(recording):
    whole = STORED.read_bytes()
    recording.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in run(GPUTAP, "report", recording).stderr
    assert 0 < report(recording)["samples"] < report(STORED)["samples"]
    recording.write_bytes(whole[:8] + struct.pack("<I", 2) + whole[12:])
    assert "use a newer gputap" in run(GPUTAP, "report", recording, status=1).stderr


def test_diff_has_no_verdict_by_mean_on_different_kernels(tmp_path):
    """Fusing leaves the small kernel its larger inputs, so its mean rises as the whole falls."""
    programs = {
        "eager": '[Kernel("small", 10_000)] * 10 + [Kernel("matrix", 20_000)]',
        "fused": '[Kernel("small", 20_000), Kernel("fused", 10_000), Kernel("matrix", 20_000)]',
    }
    for name, kernels in programs.items():
        command = python(f"\nfor kernel in ({kernels}) * 50: kernel.launch()")
        record(tmp_path / name, *command, options=["--all"])
    diff = GPUTAP, "diff", tmp_path / "eager", tmp_path / "fused", "--fail-above", 5
    refused = run(*diff, "--by", "mean", status=2)
    assert "No verdict" in refused.stdout and "33%" in refused.stdout
    assert "the whole is" not in refused.stdout and "different sets of kernels" in refused.stderr
    assert "the whole is 58.3% faster" in run(*diff, "--by", "total").stdout


def test_diff(tmp_path):
    for name, ns in ("a", 10_000), ("again", 10_000), ("slow", 12_000):
        record(
            tmp_path / name,
            *python(
                f"""
            kernels = Kernel("changed", {ns}), Kernel("steady", 10_000)
            for _ in range(500):
                for kernel in kernels:
                    kernel.jitter = 0.05
                    kernel.launch()
                time.sleep(0.001)
            """
            ),
        )
    diff = GPUTAP, "diff", tmp_path / "a"
    assert "slower " not in run(*diff, tmp_path / "a", "--fail-above", 0).stdout
    run(*diff, tmp_path / "again", "--fail-above", 5)
    for measure in "total", "mean":
        shown = run(
            *diff, tmp_path / "slow", "--by", measure, "--fail-above", "15%", status=1
        ).stdout
        assert any(
            line.startswith("slower") and line.endswith("changed") for line in shown.splitlines()
        )
    run(*diff, tmp_path / "slow", "--fail-above", 30)
    assert (
        "faster" in run(GPUTAP, "diff", tmp_path / "slow", tmp_path / "a", "--fail-above", 1).stdout
    )
    run(*diff, tmp_path / "slow", "--fail-above", 5, "-k", "nothing", status=2)


def test_top():
    with running() as program:
        lines = run(GPUTAP, "top", "-p", program.pid, "-d", 2.2).stdout
        assert "\033" not in lines and "Simulated" in lines
        rows = [line.split() for line in lines.splitlines() if "(all kernels)" in line]
        assert len(rows) >= 2 and 25 < float(rows[1][2].strip("%")) < 47  # the truth is 36%


def test_top_without_a_pid_finds_the_programs_of_its_namespace():
    """It has a PID namespace of its own, or it would wake every job on the machine."""
    script = f"CUDA_INJECTION64_PATH={AGENT} {SIMLOAD} --seconds 300 & exec {GPUTAP} top"
    alone = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script
    assert "\033[?1049l" in on_terminal(*alone, keys=(b"sim_attention", b"q"))


@pytest.mark.parametrize("command", ["top", "events"])
def test_live_commands_take_a_transport(command):
    script = f'echo "ring at $GPUTAP_RING"; exec {SIMLOAD} --seconds 1'
    for transport, has_ring in ("memory", True), ("bpf", False):
        shown = run(GPUTAP, command, "--transport", transport, "--", "sh", "-c", script).stdout
        assert "sim_" in shown and ("ring at \n" not in shown) == has_ring


def test_doctor():
    with running() as program:
        assert (
            f"ok    process PID {program.pid} has"
            in run(GPUTAP, "doctor", program.pid, status=None).stdout
        )
    shown = run(
        GPUTAP, "doctor", "-p", os.getpid(), status=1, env={"GPUTAP_CUPTI_PATH": "/nowhere"}
    ).stdout
    assert "ok    BPF" in shown and "note  CUPTI" in shown and "does not have libgputap.so" in shown
    assert "profiles are coarser" in shown and "Cure: set it to libcupti.so" in shown


@pytest.mark.parametrize(
    "version, mark, words",
    [
        (17, "note", "only versions 12 and 13"),
        (18, "note", "only versions 12 and 13"),
        (25, "note", "cannot make visits"),
        (26, "ok  ", "Parca's collector, falls back to continuous tracing"),
        (27, "ok  ", "Parca's collector, is refused"),
        (130001, "ok  ", "short visits, and leaves again\n"),
    ],
)
def test_doctor_says_what_each_cupti_can_do(version, mark, words):
    env = {"GPUTAP_CUPTI_PATH": BUILD / "sim", "SIM_CUPTI_VERSION": version}
    shown = run(GPUTAP, "doctor", status=None, env=env).stdout
    assert f"{mark}  CUPTI" in shown and words in shown


def test_cupti_12_1_is_told_from_11_8_whose_number_it_reports(recording):
    env = {"GPUTAP_CUPTI_PATH": BUILD / "sim/12", "SIM_CUPTI_VERSION": 18}
    shown = run(GPUTAP, "doctor", status=None, env=env).stdout
    assert "12.0 or 12.1" in shown and "cannot make visits" in shown
    env["GPUTAP_TRACING"] = "continuous"
    assert record(recording, SIMLOAD, "--seconds", 0.5, env=env)["timing"]["traced"] == 1


def test_help_manual_and_completion(tmp_path):
    (tmp_path / "gputap.1").write_text(run(GPUTAP, "generate", "man").stdout)
    manual = run("man", "--warnings", "-l", tmp_path / "gputap.1")
    assert manual.stderr == ""
    for command in COMMANDS:
        assert f"Usage: gputap {command}" in run(GPUTAP, command, "--help").stdout
        assert f"gputap {command}" in manual.stdout
    for typed, expected in (
        ("rec", "record"),
        ("report --form", "--format"),
        ("report --format h", "html"),
    ):
        script = (
            f"source <({GPUTAP} generate bash); COMP_WORDS=(gputap {typed}); "
            f"COMP_CWORD={len(typed.split())}; _gputap; echo ${{COMPREPLY[*]}}"
        )
        assert run("bash", "-c", script).stdout == expected + "\n"


@unsanitized
def test_installed_copy_finds_its_agent(tmp_path, recording):
    run(
        "make",
        "-s",
        "-C",
        ROOT,
        "install",
        f"PREFIX={tmp_path}",
        f"BUILD={BUILD.relative_to(ROOT)}",
        env={"MAKEFLAGS": ""},
    )
    run(tmp_path / "bin/gputap", "record", "-o", recording, "--", SIMLOAD, "--seconds", 0.2)
    assert report(recording)["samples"] and (tmp_path / "share/man/man1/gputap.1").stat().st_size
    run(
        "cc",
        ROOT / "examples/consumer.c",
        f"-I{tmp_path}/include",
        "-lbpf",
        "-o",
        tmp_path / "consumer",
    )
