"""gputap in other places than this build. `make test-ports` prepares for these, and runs them."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.harness import BUILD, NOBODY, ROOT, SIMLOAD, launches, losses, record, report, run
from tests.packages import LOAD, assert_profiled, make_packages, stated_glibc, unpack
from tests.parca import notes

ARM64 = BUILD / "arm64"


def test_arm64_probes_conform():
    assert "AArch64" in run("readelf", "-h", ARM64 / "libgputap.so").stdout
    notes.assert_conforms(ARM64 / "libgputap.so")


def test_arm64_agent_under_emulation(recording, tmp_path):
    profile = record(
        recording,
        *("env", f"CUDA_INJECTION64_PATH={ARM64}/libgputap.so", "NVTX_INJECTION64_PATH="),
        *("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", ARM64 / "simload", *LOAD),
        *("--threads", 2, "--eager-rate", 500, "--truth", tmp_path / "truth"),
        options=["--all", "--transport", "memory"],
    )
    truth = json.loads((tmp_path / "truth").read_text())["kernels"]
    assert launches(profile) == {kernel["name"]: kernel["launches"] for kernel in truth}
    assert profile["gpu_ns"] == sum(kernel["gpu_ns"] for kernel in truth) and not losses(profile)


def test_tarball_on_the_oldest_glibc(tmp_path):
    """In a root directory that has no other library than that glibc, which is AlmaLinux 9's."""
    version = stated_glibc()
    sysroot = BUILD / f"glibc-{version}/x86_64-conda-linux-gnu/sysroot"
    if not sysroot.exists():
        shutil.which("micromamba") or pytest.skip("no micromamba to fetch that glibc with")
        wanted = f"sysroot_linux-64={version}"
        run("micromamba", "create", "-qy", "-p", sysroot.parents[1], "-c", "conda-forge", wanted)
    for name in "lib64", "proc", "sys", "tmp", "opt":
        (tmp_path / name).mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    tmp_path.chmod(0o755)
    for name in "ld-linux-x86-64.so.2", "libc.so.6", "libm.so.6":
        shutil.copy(sysroot / "lib64" / name, tmp_path / "lib64")
    unpack(make_packages().tarball, tmp_path / "opt")
    shutil.copy(SIMLOAD, tmp_path)
    shutil.copytree(BUILD / "sim", tmp_path / "sim", symlinks=True)

    def inside(*command, user="0"):
        script = (
            'mount -t proc none "$1/proc"; mount -t sysfs -o ro none "$1/sys";'
            f'exec chroot --userspec={user}:{user} "$@"'
        )
        return run("unshare", "--mount", "sh", "-ec", script, "sh", tmp_path, *command).stdout

    assert f"release version {version}." in inside("/lib64/libc.so.6")
    inside("/lib64/ld-linux-x86-64.so.2", "--list", "/opt/lib/gputap/libmicrohttpd.so.12")
    for transport, user in ("bpf", "0"), ("memory", "65534"):
        options = "--transport", transport, "-o", f"/tmp/{transport}"
        inside("/opt/bin/gputap", "record", *options, "--", "/simload", *LOAD, user=user)
        assert_profiled(tmp_path / "tmp" / transport)


def test_clone_runs_the_demo_and_installs_without_root():
    """Of the last commit."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        run("git", "-c", "safe.directory=*", "clone", "-q", f"file://{ROOT}", home / "clone")
        run("chown", "-R", "65534:65534", home)
        user = *NOBODY, "env", "-i", "PATH=/usr/bin:/bin", f"HOME={home}"

        shown = run(*user, "make", "demo", cwd=home / "clone").stdout
        assert "GPU time" in shown and report(home / "clone/build/demo.gputap")["samples"]
        assert (home / "clone/build/demo.html").stat().st_size

        run(*user, "make", "install", f"PREFIX={home}/local", cwd=home / "clone")
        for each in "simload", "sim":
            shutil.move(home / "clone/build" / each, home)
        shutil.rmtree(home / "clone")
        run(*user, "local/bin/gputap", "record", "--", "./simload", *LOAD, cwd=home)
        assert_profiled(home / "profile.gputap")
