"""gputap serve: which processes it takes, what it calls them, and that its numbers add up."""

import json
import shutil
import signal
import time
import uuid
from pathlib import Path

import pytest

from tests.harness import (
    AGENT,
    BUILD,
    GPUTAP,
    SIMLOAD,
    WINDOWS,
    by_name,
    finish,
    has_process,
    losses,
    report,
    run,
    tell,
    wait_for,
)
from tests.integration.programs import has_thread, python, unsanitized
from tests.integration.serving import new_cgroup, new_node, pod_cgroup, read_pprof
from tests.integration.stand_ins import Pyroscope
from tests.parca import notes

# Each line of input is run, so a test can wait until the collector is attached.
OBEDIENT = "\nfor line in sys.stdin: exec(line.replace('|', '\\n')); print(flush=True)"


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def obedient(node, env=None):
    program = node.program(*python(OBEDIENT), env=env)
    node.wait_for("processes", state="collecting")
    return program


def order(program, source):
    tell(program, source)
    assert program.stdout.readline(), program.stderr.read()


def has_cupti(pid):
    return "libcupti" in Path(f"/proc/{pid}/maps").read_text()


def labels_of(node, **wanted):
    metrics = node.wait_for("process_launches_total", cuda_device=0, **wanted)
    ((labels, _),) = metrics.series("process_launches_total", cuda_device=0, **wanted)
    return labels


def test_labels_of_processes_that_come_before_and_after(node):
    env = {"RANK": 3, "SLURM_PROCID": 0, "SLURM_JOB_ID": 77, "CUDA_VISIBLE_DEVICES": "5,2"}
    early = node.simload(env=env)
    wait_for(lambda: has_thread(early.pid, "gputap"), "the agent's thread")
    node.serve()
    late = node.simload(env={"RANK": "first", "OMPI_COMM_WORLD_RANK": 9})
    assert labels_of(node, pid=early.pid) == {
        "pid": str(early.pid),
        "command": "simload",
        "rank": "3",
        "slurm_job": "77",
        "simulated": "true",
        "cuda_device": "0",
        "gpu_uuid": "GPU-00000000-0000-0000-0000-000000000005",
    } | {key: value for key, value in labels_of(node, pid=late.pid).items() if key == "container"}
    assert labels_of(node, pid=late.pid)["rank"] == "9"
    late.kill()
    wait_for(lambda: node.metrics().sum("processes", state="collecting") == 1, "it to be missed")
    assert node.metrics().series("process_launches_total", pid=late.pid), "for the last scrape"
    node.stop()


def test_a_pod_with_its_own_namespaces_and_copy_of_the_agent(node, tmp_path):
    """The kubelet's names win over the process's own, which are used where it has none."""
    known, unknown = uuid.uuid4().hex * 2, uuid.uuid4().hex * 2
    (tmp_path / f"web-0_shop_model-server-{known}.log").touch()
    script = (
        'echo $$ >"$0" && mount -t tmpfs none /run && cp "$BUILD"/lib*.so* /run && '
        "cd /run && mkdir -p secrets/kubernetes.io/serviceaccount && "
        'printf lab >secrets/kubernetes.io/serviceaccount/namespace && exec "$@"'
    )
    node.serve("--kubelet-logs", tmp_path)
    for rank, container in enumerate([known, unknown]):
        cgroup = node.stack.enter_context(pod_cgroup(container)) or pytest.skip("no cgroup2")
        node.program(
            *["unshare", "-pfm", "--kill-child", "sh", "-c", script, cgroup],
            *[SIMLOAD, "--seconds", 300],
            env={
                "CUDA_INJECTION64_PATH": "/run/libgputap.so",
                "KUBERNETES_SERVICE_HOST": "kubernetes",
                "HOSTNAME": "own-word",
                "RANK": rank,
            },
        )
    seen = [labels_of(node, rank=rank) for rank in (0, 1)]
    assert [(each["pod"], each["namespace"], each["container"]) for each in seen] == [
        ("web-0", "shop", "model-server"),
        ("own-word", "lab", unknown[:12]),
    ]
    assert Path(f"/proc/{seen[0]['pid']}/comm").read_text() == "simload\n"


def test_a_container_in_a_podman_pod_has_its_own_id(node):
    """Under systemd's cgroup manager, and under cgroupfs."""
    node.serve()
    for rank, names in enumerate(["machine-libpod_pod_{}.slice/libpod-{}.scope", "{}/libpod-{}"]):
        container = uuid.uuid4().hex * 2
        path = Path(names.format(uuid.uuid4().hex * 2, container))
        node.stack.enter_context(new_cgroup(path.parent)) or pytest.skip("no cgroup2")
        cgroup = node.stack.enter_context(new_cgroup(path))
        script = 'echo $$ >"$0" && exec "$1" --seconds 300'
        node.program("sh", "-c", script, cgroup, SIMLOAD, env={"RANK": rank})
        assert labels_of(node, rank=rank)["container"] == container[:12]


def test_filters_keep_processes_dormant(node):
    refused = [
        node.simload(env={"RANK": 1}),
        node.simload(env={"POD_NAMESPACE": "kube-system"}),
        node.simload(env={"GPUTAP_TEST_NODE": "another"}),
    ]
    for program in refused:
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
    node.serve("--exclude", "rank=1|2", "--exclude", "namespace=kube-.*")
    taken = node.simload(env={"RANK": 12})
    metrics = node.wait_for("process_launches_total", pid=taken.pid)
    assert list(metrics.by("pid", "process_launches_total")) == [str(taken.pid)]
    assert metrics.sum("processes", state="excluded") >= 3
    assert has_cupti(taken.pid) and not any(has_cupti(program.pid) for program in refused)


@unsanitized  # whose library must be preloaded first
def test_a_wrapper_does_not_wake_the_excluded_program_that_it_becomes(node):
    env = {"LD_PRELOAD": AGENT}
    wrapper = node.program("sh", "-c", 'read line; exec "$0" --seconds 300', SIMLOAD, env=env)
    wait_for(lambda: "libgputap" in Path(f"/proc/{wrapper.pid}/maps").read_text(), "the shell")
    node.serve("--exclude", "command=simload")
    tell(wrapper, "go")
    wait_for(lambda: has_thread(wrapper.pid, "gputap"), "the agent's thread")
    obedient(node)
    assert not has_cupti(wrapper.pid)


@pytest.mark.parametrize("mode, error", [(WINDOWS, 1e-6), ({}, 0.05)], ids=["traced", "events"])
def test_every_launch_is_booked_once_in_every_output_across_rotations(node, tmp_path, mode, error):
    def all_are_booked():
        """A recording's last few launches may have no timing. Eager ones then have no device."""
        metrics = node.metrics()
        series = metrics.series("kernel_launches_total")
        eager = sum(count for labels, count in series if "cuda_device" not in labels)
        counts = metrics.by("kernel", "kernel_launches_total")
        graphs = counts.pop("node", 0) / 3 + metrics.sum("process_untimed_launches_total") - eager
        return (counts, graphs) == ({"often": 5000, "rare": 20}, 500) and metrics

    with Pyroscope() as server:
        store = tmp_path / "store"
        node.serve(
            *["--rotate", "2s", "--store", store],
            *["--pyroscope", server.url, "--push-interval", "1s"],
        )
        program = obedient(node, env=mode | {"POD_NAME": "web-0", "CUDA_VISIBLE_DEVICES": "6,4"})
        order(
            program,
            "often, rare, second = Kernel('often', 1000), Kernel('rare', 50000), Stream(1)"
            "|graph = Graph([Kernel('node', 2000)] * 3)"
            "|for i in range(500):"
            "| for _ in range(10): often.launch()"
            "| graph.launch(second); i % 25 or rare.launch(); time.sleep(0.01)"
            "|synchronize(); second.synchronize()",
        )
        metrics = wait_for(all_are_booked, "every launch, once")
        finish(program)
        node.stop()

    timed = metrics.by("kernel", "kernel_launches_total", cuda_device=0)
    timed |= metrics.by("kernel", "kernel_launches_total", cuda_device=1)
    ns = {"often": 1000, "rare": 50000, "node": 2000}
    assert sum(timed.values()) > 6400 and metrics.losses() == {}
    assert metrics.by("kernel", "kernel_gpu_seconds_total") == pytest.approx(
        {name: count * ns[name] / 1e9 for name, count in timed.items()}, rel=error
    )
    ((labels, _),) = metrics.series("kernel_launches_total", kernel="node")
    assert (labels["cuda_device"], labels["gpu_uuid"][-2:]) == ("1", "04")
    assert metrics.sum("process_overhead_seconds_total") > 0
    assert server.launches() == pytest.approx(sum(timed.values()), abs=12)

    recordings = [report(path, "--process", "pod=web-0") for path in sorted(store.iterdir())]
    assert len(recordings) >= 3 and all(
        each["complete"] and not losses(each) for each in recordings
    )
    counted = [by_name(each).get("often", {}).get("launches", 0) for each in recordings]
    assert sum(counted) == 5000
    assert sum(each["counters"].get("sent_kernels", 0) for each in recordings) == sum(
        each["counters"].get("stored_kernels", 0) for each in recordings
    )
    assert not any(one["ended_abruptly"] for each in recordings for one in each["processes"])
    assert recordings[1]["processes"][0]["labels"]["pod"] == "web-0"
    assert report(store, "--process", "pod=another")["processes"] == []


def test_gpu_time_is_close_to_the_truth(node, tmp_path):
    """The share of each kernel, since the program's first moments pass before it is found."""
    node.serve()
    finish(node.program(SIMLOAD, "--seconds", 3, "--truth", tmp_path / "truth"))
    truth = by_name(json.loads((tmp_path / "truth").read_text()))
    wait_for(lambda: node.metrics().sum("processes", state="collecting") == 0, "its end")
    metrics = node.wait_for("kernel_launches_total", 10000)
    seconds = metrics.by("kernel", "kernel_gpu_seconds_total")
    counts = metrics.by("kernel", "kernel_launches_total")
    assert set(seconds) == set(truth)
    assert sum(seconds.values()) / sum(counts.values()) * 1e9 == pytest.approx(
        sum(each["gpu_ns"] for each in truth.values())
        / sum(each["launches"] for each in truth.values()),
        rel=0.15,
    )


def test_series_are_bounded_and_names_stay_text(node):
    name = b'a"} 1\ngputap_forged{b="\\\x1b[2J\xff</script>'
    shown = r'a"} 1\x0agputap_forged{b="\\x1b[2J\xff</script>'
    node.serve("--metric-kernels", 4)
    program = obedient(node, env={"POD_NAME": 'p"\n' + "é" * 5000})
    order(
        program,
        "def repeat(kernels, times):| for _ in range(times):"
        "|  for each in kernels: each.launch()"
        "|  time.sleep(0.01)"
        "|repeat([Kernel(f'setup{i}', 100) for i in range(40)], 40)",
    )
    node.wait_for("process_launches_total", 100)
    order(program, f"repeat([Kernel({name!r}, 900000), Kernel('[other]', 900000)], 40)")
    metrics = node.wait_for("kernel_launches_total", kernel=shown)
    kernels = [labels["kernel"] for labels, _ in metrics.series("kernel_launches_total")]
    assert len(kernels) == 5 and kernels.count("[other]") == 1
    assert labels_of(node)["pod"] == 'p"\\x0a' + "é" * 124
    assert not metrics.series("forged") and b"\x1b" not in node.get("/")
    with node.program("promtool", "check", "metrics") as promtool:
        assert promtool.communicate(metrics.text) == ("", "") and promtool.returncode == 0


def test_losses_are_counted_once_however_often_it_rotates(node, tmp_path):
    node.serve("--rotate", "2s", "--store", tmp_path, "--store-size", "1MB")
    liar = shutil.copy(BUILD / "tests/libgputap-liar.so", tmp_path)
    command = python(f"\nimport ctypes; ctypes.CDLL({liar!r}).lie(0, 300)")
    finish(node.program(*command, env={"CUDA_INJECTION64_PATH": ""}))
    node.wait_for("lost_total", cause="bad_events")
    time.sleep(1)
    first = node.metrics().sum("lost_total", cause="bad_events")
    newest = max(tmp_path.glob("*.gputap"))
    wait_for(lambda: max(tmp_path.glob("*.gputap"), default=newest) > newest, "a rotation")
    time.sleep(1)
    assert node.metrics().sum("lost_total", cause="bad_events") == first
    node.stop()


def test_kernel_that_ends_after_a_rotation_is_not_lost_with_its_process(node, tmp_path):
    node.serve("--rotate", "3s", "--store", tmp_path)
    program = obedient(node, env={"GPUTAP_VISIT_LEAK_MB": 0})
    order(program, "Kernel('long', 3 * 10**9).launch(); synchronize(); time.sleep(0.5)")
    program.kill()
    program.wait()
    node.stop()
    profiles = [report(path) for path in sorted(tmp_path.glob("*.gputap"))]
    assert len(profiles) > 1 and profiles[0]["samples"] == 1
    assert not any(map(losses, profiles))


def test_the_store_keeps_the_newest_under_its_size(node, tmp_path):
    old = [tmp_path / f"2020010{day}T000000.000Z.gputap" for day in (1, 2, 3)]
    for path in *old, tmp_path / "mine.gputap":
        path.write_bytes(bytes(320_000))
    node.serve("--store", tmp_path, "--store-size", "1MB")
    node.simload("--graph-nodes", 2000, env={"GPUTAP_OVERHEAD_BUDGET": "off"})

    def has_removed_one():
        assert node.metrics().sum("store_bytes") <= 10**6
        return not old[0].exists()

    wait_for(has_removed_one, "the oldest to go")
    wait_for(lambda: len(set(tmp_path.glob("2*")) - set(old)) > 1, "a rotation by size")
    assert report(tmp_path, "--ago", "1s")["simulated"]
    assert "Simulated" in run(GPUTAP, "advise", tmp_path, "--ago", "1s").stdout
    second = run(
        GPUTAP, "serve", "--listen", "127.0.0.1:0", *node.only_ours, "--store", tmp_path, status=1
    )
    assert "another gputap serve" in second.stderr
    node.stop()
    assert sum(path.stat().st_size for path in tmp_path.glob("2*")) <= 10**6
    assert (tmp_path / "mine.gputap").exists()
    assert "reach back only" in run(GPUTAP, "report", tmp_path, "--ago", "900000h", status=1).stderr


def test_the_store_goes_on_in_a_directory_that_was_removed_and_made_again(node, tmp_path):
    store = tmp_path / "disk/store"
    store.parent.mkdir()
    node.serve("--store", store, "--store-size", "1MB")
    node.simload()

    def is_recording():
        return any(has_process(path) for path in store.glob("2*.gputap") if path != old)

    old = store / "20010101T000000.000Z.gputap"
    wait_for(is_recording, "the first recording")
    store.parent.rename(tmp_path / "removed")
    shutil.rmtree(tmp_path / "removed")
    wait_for(lambda: "cannot keep recordings" in node.log.read_text(), "the loss to be noticed")
    node.wait_for("store_failures_total")

    (tmp_path / "new/store").mkdir(parents=True)
    (tmp_path / "new/store" / old.name).write_bytes(bytes(10**6))
    (tmp_path / "new").rename(store.parent)
    wait_for(is_recording, "a recording in the new directory")
    assert not old.exists()
    rival = GPUTAP, "serve", "--listen", "127.0.0.1:0", *node.only_ours, "--store", store
    assert "another gputap serve" in run(*rival, status=1).stderr

    for path in list(store.iterdir()):
        path.unlink(missing_ok=True)
    wait_for(is_recording, "a recording in place of the one that was removed")
    node.stop()
    assert report(store)["complete"]


def test_a_full_disk_stops_only_the_store(node, tmp_path):
    launcher = tmp_path / "launcher"
    launcher.write_text(
        f'#!/bin/sh\nexec unshare -m sh -c \'mount -t tmpfs -o size=4k none "{tmp_path}/store" '
        f'&& exec "{GPUTAP}" "$@"\' sh "$@"'
    )
    launcher.chmod(0o755)
    (tmp_path / "store").mkdir()
    node.serve("--store", tmp_path / "store", gputap=launcher)
    node.simload()
    launches = node.wait_for("store_failures_total").sum("process_launches_total")
    node.wait_for("process_launches_total", launches + 1000)
    assert "No space left" in node.stop()


def test_an_agent_that_is_off_is_shown_with_its_reason(node):
    node.serve()
    program = node.simload(env=WINDOWS | {"SIM_FAIL": "cuptiSubscribe"})
    node.wait_for("processes", state="off")
    assert node.stop().count(f"profiling went off in PID {program.pid}: ") == 1


def test_a_library_with_only_parcas_provider_is_labelled_unweighted(node, tmp_path):
    for library in BUILD.glob("lib*.so*"):
        shutil.copy(library, tmp_path)
    notes.rename_in_notes(tmp_path / AGENT.name, b"gputap", b"GPUTAP")
    node.serve("--rotate", "2s")
    node.simload("--graph-rate", 0, env={"CUDA_INJECTION64_PATH": tmp_path / AGENT.name})
    node.wait_for("kernel_launches_total", weighted="false")
    profile = read_pprof(node.get("/debug/pprof/gpu?seconds=2"))
    assert any("Unweighted" in comment for comment in profile.comments)
    assert {sample.labels["weighted"] for sample in profile.samples} == {"false"}
    metrics = node.metrics()
    timed = metrics.sum("timed_kernels_total")
    assert metrics.sum("kernel_launches_total") == pytest.approx(timed, rel=0.2)


def test_a_killed_collector_harms_nothing_and_its_successor_carries_on(node, tmp_path):
    node.serve("--store", tmp_path)
    program = node.simload()
    node.wait_for("kernel_launches_total", kernel="sim_attention")
    node.collector.send_signal(signal.SIGKILL)
    node.serve("--store", tmp_path, listen=node.address)
    profile = read_pprof(node.get("/debug/pprof/gpu?seconds=1"))
    kernels = {sample.frames[0] for sample in profile.samples}
    assert "sim_attention" in kernels and "[unnamed kernel]" not in kernels
    assert program.poll() is None
    killed = report(min(tmp_path.iterdir()))
    assert not killed["complete"] and "sim_attention" in by_name(killed)


def test_a_leaking_process_shows_in_the_metrics(node):
    node.serve()
    program = obedient(node, env=WINDOWS)
    order(program, "default_stream.capture(1); default_stream.copy(8); default_stream.capture(0)")
    order(program, "kernel = Kernel('eager', 1); graph = Graph([kernel])")
    order(program, "for _ in range(1000): graph.launch(); time.sleep(0.001)")
    node.wait_for("process_launches_total", pid=program.pid)
    ((_, is_leaking),) = node.metrics().series("process_cupti_leaking", pid=program.pid)
    assert not is_leaking
    order(program, "for _ in range(510_000): kernel.launch()")
    node.wait_for("process_cupti_leaking", pid=program.pid)


def test_visits_and_their_leak_show_in_the_metrics(node):
    node.serve()
    program = node.simload()
    metrics = node.wait_for("process_visits_total", pid=program.pid)
    assert metrics.sum("process_tracing", mode="visits") == 1
    assert 0 < metrics.sum("process_visit_leak_bytes") < 4 * 2**20
    assert metrics.sum("process_visit_leak_limit_bytes") == 32 * 2**20


def test_step_time_and_idle_share_show_in_the_metrics(node):
    node.serve("--rotate", "2s")
    program = obedient(node)
    order(program, "kernel = Kernel('work', 10**7); began = time.monotonic()")
    tell(
        program, "while True: kernel.launch(); time.sleep(0.04 - (time.monotonic() - began) % 0.04)"
    )
    wait_for(lambda: node.metrics().sum("process_steps_total") > 200, "steps across rotations")
    metrics = node.metrics()
    mean = metrics.sum("process_steps_seconds_total") / metrics.sum("process_steps_total")
    assert mean == pytest.approx(0.04, rel=0.05)
    assert metrics.sum("process_step_seconds") == pytest.approx(0.04, rel=0.05)
    assert metrics.sum("process_gpu_idle_ratio") == pytest.approx(0.75, abs=0.08)
