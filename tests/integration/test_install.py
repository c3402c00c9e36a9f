"""The .deb, the tarball and the files for systemd, Kubernetes and Slurm, away from the checkout."""

import os
import re
import shutil
import signal
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest
import yaml
from kubernetes import client as kubernetes

from tests.harness import (
    GPUTAP,
    NOBODY,
    ROOT,
    SIMLOAD,
    finish,
    folded,
    record_running,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import has_thread, read_until, unsanitized
from tests.packages import LOAD, assert_profiled, make_packages, stated_glibc, unpack

pytestmark = unsanitized
PACKAGING = ROOT / "packaging"
SYSTEM_LIBRARIES = "/usr/lib/*/liburcu*.so.* /usr/lib/*/libmicrohttpd.so.*"
HIDE = f"for each in {SYSTEM_LIBRARIES}; do mount --bind /dev/null $each; done"


@pytest.fixture(scope="module")
def packages():
    return make_packages()


@pytest.fixture(scope="module")
def tree(packages):
    with tempfile.TemporaryDirectory(prefix="moved here ") as name:
        yield unpack(packages.tarball, Path(name))


def apart(script, *arguments):
    """A script with mounts of its own, which cannot see the checkout."""
    hidden = f"cd /; mount -t tmpfs none '{ROOT}'; {script}"
    return "unshare", "--mount", "sh", "-ec", hidden, "sh", *arguments


@pytest.mark.parametrize("user", [[], NOBODY], ids=["root", "nobody"])
def test_tarball_needs_nothing_but_glibc(tree, public, user):
    command = tree / "bin/gputap", "record", "-o", public / "out", "--", public / "simload", *LOAD
    run(*apart(f'{HIDE}; exec "$@"', *user, *command))
    assert_profiled(public / "out")


def test_tarball_has_what_its_libraries_need_and_their_licences(tree):
    licences = tree / "share/doc/gputap/licences"
    bundled = list(tree.glob("lib/gputap/*.so*"))
    assert tree / "lib/gputap/libmicrohttpd.so.12" in bundled
    for library in *bundled, tree / "lib/libgputap.so", tree / "bin/gputap":
        for name, path in re.findall(r"(\S+) => (.*)", run("ldd", library).stdout):
            assert path.startswith(str(tree)) or name in ("libc.so.6", "libm.so.6"), library
    sources = re.findall(r"^(lib\S+) \S+=\S+$", (licences / "SOURCES").read_text(), re.M)
    assert {each.name for each in bundled} | {"libbpf.a", "libelf.a"} <= set(sources)
    assert {"liburcu8", "libmicrohttpd12", "LGPL-2.1"} <= {
        each.name.removesuffix("t64") for each in licences.iterdir()
    }


def test_stated_glibc_is_what_the_binaries_ask_for(tree, packages):
    binaries = [tree / "bin/gputap", *tree.glob("lib/**/*.so*")]
    versions = re.findall(r"Name: GLIBC_([\d.]+)", run("readelf", "-V", *binaries).stdout)
    newest = max(versions, key=lambda version: [int(part) for part in version.split(".")])
    assert f"glibc {newest} " in (tree / "share/doc/gputap/REQUIREMENTS").read_text()
    assert f"libc6 (>= {newest})" in run("dpkg-deb", "-f", packages.deb, "Depends").stdout
    if "VERSION_CODENAME=bookworm" in Path("/etc/os-release").read_text():
        assert newest == stated_glibc()


def test_pkg_config_follows_the_tree(packages, tmp_path):
    tree = unpack(packages.tarball, tmp_path)

    def ask(option):
        env = {"PKG_CONFIG_LIBDIR": tree / "lib/pkgconfig"}
        return run("pkg-config", option, "gputap", env=env).stdout.strip()

    run("cc", ROOT / "examples/consumer.c", ask("--cflags"), "-lbpf", "-o", tmp_path / "consumer")
    assert f"gputap {ask('--modversion')}\n" == run(GPUTAP, "--version").stdout
    assert Path(ask("--variable=bpf_object")).samefile(tree / "lib/gputap/gputap.bpf.o")
    assert Path(ask("--variable=agent")).samefile(tree / "lib/libgputap.so")


def test_deb_installs_works_and_goes(packages, public):
    """Into overlays, so the machine stays as it was."""
    shutil.copy(packages.deb, public / "gputap.deb")
    script = f"""
        mount -t tmpfs none /run
        for each in usr etc var; do
            mkdir /run/$each.new /run/$each.work
            mount -t overlay none /$each \
                -o lowerdir=/$each,upperdir=/run/$each.new,workdir=/run/$each.work
        done
        export PATH=/usr/sbin:/usr/bin:/sbin:/bin
        dpkg --no-triggers -i {public}/gputap.deb
        gputap record -o {public}/root -- "$@"
        {" ".join(NOBODY)} gputap record -o {public}/nobody -- "$@"
        /usr/share/gputap/slurm/task-prolog
        if command -v systemd-analyze; then systemd-analyze verify --man=no gputap.service; fi
        dpkg --no-triggers --purge gputap
        echo left: $(find /run/usr.new /run/etc.new -path '*gputap*' ! -type c)
        """
    result = run(*apart(script, public / "simload", *LOAD))
    assert_profiled(public / "root")
    assert_profiled(public / "nobody")
    assert "export CUDA_INJECTION64_PATH=/usr/lib/libgputap.so\n" in result.stdout
    assert "GPUTAP_START" not in result.stdout
    assert result.stdout.endswith("left:\n") and "gputap.service" not in result.stderr


def test_copied_agent_can_be_replaced_under_a_program(tree, public, recording):
    """As an init container does, each time that the DaemonSet restarts."""
    copy = tree / "bin/gputap-copy-agent", public / "agent"
    run(*copy)
    env = {"CUDA_INJECTION64_PATH": public / "agent/libgputap.so"}
    with start(*apart(f"{HIDE}; exec {public}/simload --seconds 300"), env=env) as program:
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
        run(*copy)
        assert record_running(recording, program.pid, 0.3)["samples"]
        assert program.poll() is None


def unit_command():
    """The options and the capabilities that the unit gives to gputap."""
    unit = (PACKAGING / "gputap.service").read_text()
    (names,) = re.findall(r"CapabilityBoundingSet=(.*)", unit)
    kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in names.split())
    options = re.search(r'"GPUTAP_STORE=(.*?)"', unit)[1].split()
    return ["setpriv", "--no-new-privs", f"--bounding-set=-all{kept}"], ["serve", *options]


def daemonset_command():
    _, daemons = yaml.safe_load_all((PACKAGING / "kubernetes/daemonset.yaml").read_text())
    return [], daemons["spec"]["template"]["spec"]["containers"][0]["args"]


@pytest.mark.parametrize("command", [unit_command, daemonset_command])
def test_tarball_serves_as_it_is_deployed(tree, public, command):
    """But on a free port of loopback, with its files elsewhere, and for this program alone."""
    confined, options = command()
    (public / "token").write_text("secret")
    options = [
        each.replace("/var/lib/gputap", f"{public}/store").replace("/etc/gputap", str(public))
        for each in options
        if not each.startswith("--listen=")
    ]
    env = {"CUDA_INJECTION64_PATH": public / "libgputap.so"}
    with start(*NOBODY, public / "simload", "--seconds", 300, env=env) as program:
        options += "--listen=127.0.0.1:0", f"--include=pid={program.pid}"
        serve = apart(f'{HIDE}; exec "$@"', *confined, tree / "bin/gputap", *options)
        with start(*serve) as server:
            url = read_until(server.stderr, "serving on")[-1].split()[-1]

            def get(path):
                request = Request(url + path, headers={"Authorization": "Bearer secret"})
                with build_opener(ProxyHandler({})).open(request) as answer:
                    return answer.read()

            wait_for(lambda: b"sim_attention" in get("/metrics"), "the program's kernels")
            assert get("/healthz")
            server.terminate()
            finish(server)
    (stored,) = (public / "store").glob("*.gputap")
    assert any("launch_eager" in frame for path, _ in folded(stored) for frame in path)


def check_schema(value, kind):
    """Against the types of Kubernetes' own client, which also know what is required."""
    if match := re.fullmatch(r"list\[(.*)\]", kind):
        assert isinstance(value, list)
        return [check_schema(each, match[1]) for each in value]
    if match := re.fullmatch(r"dict\(str, (.*)\)", kind):
        return {name: check_schema(each, match[1]) for name, each in value.items()}
    if not hasattr(kubernetes, kind):
        assert kind in ("object", type(value).__name__), value
        return value
    model = getattr(kubernetes, kind)
    fields = {key: name for name, key in model.attribute_map.items()}
    return model(
        **{fields[k]: check_schema(v, model.openapi_types[fields[k]]) for k, v in value.items()}
    )


def test_manifests_are_valid_and_name_this_version():
    image = run(GPUTAP, "--version").stdout.strip().replace(" ", ":")
    files = sorted(PACKAGING.glob("kubernetes/*.yaml"))
    documents = [each for file in files for each in yaml.safe_load_all(file.read_text())]
    _, daemons, workload = (check_schema(each, "V1" + each["kind"]) for each in documents)
    assert daemons.spec.selector.match_labels == daemons.spec.template.metadata.labels
    for pod in daemons.spec.template.spec, workload.spec:
        containers = pod.init_containers + pod.containers
        mounted = {mount.name for each in containers for mount in each.volume_mounts}
        assert mounted == {volume.name for volume in pod.volumes}
        assert {each.image for each in containers} - {"your-image"} == {image}
        (copier,) = pod.init_containers
        assert copier.command == ["gputap-copy-agent", copier.volume_mounts[0].mount_path]


def test_slurm_recipe_records_each_rank(tree, public):
    srun = public / "srun"
    srun.write_text('#!/bin/sh\nSLURM_PROCID=0 "$@" & SLURM_PROCID=1 "$@"; wait\n')
    srun.chmod(0o755)
    env = {"PATH": f"{tree}/bin:{public}:{os.defpath}", "SLURM_JOB_ID": 7}
    recipe = tree / "share/gputap/slurm/profile.sbatch"
    run(*NOBODY, recipe, public / "simload", *LOAD, env=env, cwd=public)
    for rank in 0, 1:
        recording = public / f"job-7-rank-{rank}.gputap"
        assert_profiled(recording)
        (process,) = report(recording)["processes"]
        assert (process["labels"]["slurm_job"], process["labels"]["rank"]) == ("7", str(rank))


def test_prometheus_rules_are_installed(tree):
    run("promtool", "check", "rules", tree / "share/gputap/prometheus/gputap.rules.yml")


def test_schedulers_warning_reaches_the_command_and_ends_nothing(recording):
    script = f"trap 'echo warned' USR1; echo ready; read line; {SIMLOAD} {' '.join(LOAD)}"
    with start(GPUTAP, "record", "-q", "-o", recording, "--", "sh", "-c", script) as collector:
        read_until(collector.stdout, "ready")
        collector.send_signal(signal.SIGUSR1)
        read_until(collector.stdout, "warned")
        finish(collector)
    assert_profiled(recording)
