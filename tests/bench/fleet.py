"""`gputap serve` on the simulator, each against its target. FLEET_SECONDS shortens `churn`."""

import contextlib
import itertools
import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.harness import BUILD, SIMLOAD, by_name, errors_against, finish, wait_for
from tests.integration.programs import has_thread
from tests.integration.serving import new_node
from tests.integration.stand_ins import Parca, Pyroscope, make_certificate

PROCESSES = 64
# simload's default rates, in bursts: a wake-up for each launch would take the machine's cores.
LOAD = "--pattern", "bursty"


def family(pid):
    children = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            children += path.read_text().split()
    return [pid, *map(int, children)]


def cpu_seconds(collector):
    """Its own and its helpers', ended ones included."""
    ticks = 0
    for pid in family(collector.pid):
        with contextlib.suppress(OSError):
            stat = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
            ticks += sum(map(int, stat[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(collector):
    """Its resident set, and what its helpers do not share with it."""
    kilobytes = 0
    for pid in family(collector.pid):
        wanted = "Rss:" if pid == collector.pid else "Private_"
        with contextlib.suppress(OSError):
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith(wanted))
    return kilobytes * 1024 / 1e6


class Jobs:
    """Keeps 64 programs running. Every fourth has its own PID and mount namespaces, and agent."""

    def __init__(self, node, directory):
        self.node, self.ranks, self.running = node, itertools.count(), []
        self.private = directory / "private"
        self.private.mkdir()
        self.expected = {}

    def start(self, seconds):
        rank = next(self.ranks)
        command = SIMLOAD, "--seconds", seconds, *LOAD
        env = {"RANK": rank, "CUDA_VISIBLE_DEVICES": rank % 8}
        pod = None
        if rank % 4 == 0:
            pod = f"trainer-{rank}"
            script = 'mount -t tmpfs none "$0" && cp "$BUILD"/lib*.so* "$0" && exec "$@"'
            command = *"unshare -pfm --kill-child sh -c".split(), script, self.private, *command
            env |= {"POD_NAME": pod, "CUDA_INJECTION64_PATH": self.private / "libgputap.so"}
        self.expected[str(rank)] = pod, f"{rank % 8:02x}", "simload"
        self.running.append(self.node.program(*command, env=env))

    def replace_the_ended(self):
        for program in [each for each in self.running if each.poll() is not None]:
            finish(program)
            self.running.remove(program)
        while len(self.running) < PROCESSES:
            self.start(random.uniform(20, 100))


def labels_seen(metrics):
    return {
        labels["rank"]: (labels.get("pod"), labels["gpu_uuid"][-2:], labels["command"])
        for labels, _ in metrics.series("process_gpu_seconds_total", cuda_device=0)
    }


class Counting:
    """Keeps the launches and the start of each profile, and not the profile."""

    def store(self, profile):
        launches = sum(sample.launches for sample in profile.samples)
        self.profiles.append((profile.labels["pid"], profile.start_ns, launches))


def backends(node, directory):
    certificate = make_certificate(directory / "server.pem")
    parca, pyroscope = (
        node.stack.enter_context(type("Counted", (Counting, kind), {})(certificate))
        for kind in (Parca, Pyroscope)
    )
    options = "--parca", parca.url, "--pyroscope", pyroscope.url, "--push-ca", certificate
    return [parca, pyroscope], options


def churn(node, directory):
    seconds = int(os.environ.get("FLEET_SECONDS", 600))
    _, options = backends(node, directory)
    node.serve(*options, "--store", directory / "store", "--store-size", "200MB")
    jobs, seen, shares, sizes = Jobs(node, directory), {}, [], []
    for minute in range(seconds // 60):
        start, cpu, peak = time.monotonic(), cpu_seconds(node.collector), 0
        for second in range(60):
            jobs.replace_the_ended()
            time.sleep(max(start + second + 1 - time.monotonic(), 0))
            peak = max(peak, megabytes(node.collector))
            if second % 15 == 14:
                metrics = node.metrics()
                seen |= labels_seen(metrics)
        shares.append((cpu_seconds(node.collector) - cpu) / (time.monotonic() - start))
        sizes.append(peak)
        print(f"minute {minute + 1}: {shares[-1]:.2%} of a core, at most {peak:.0f} MB", flush=True)
    metrics = node.wait_for("process_gpu_seconds_total", 1e-9, rank=len(jobs.expected) - 1)
    time.sleep(3)
    seen |= labels_seen(node.metrics())
    print(
        f"simulated, {len(jobs.expected)} processes in all, "
        f"{metrics.sum('timed_kernels_total') / seconds:,.0f} kernel records/s, "
        f"{metrics.sum('push_sent_total'):,.0f} profiles pushed, lost {metrics.losses()}, "
        f"{metrics.sum('process_untimed_launches_total'):.0f} launches untimed"
    )
    assert seen == jobs.expected
    assert metrics.losses() == {} and metrics.sum("push_dropped_total") == 0
    assert max(shares) < 0.05 and max(sizes) < 150
    half = len(sizes) // 2
    assert max(sizes[half:]) < 1.1 * max(sizes[: half or 1])


def accuracy(node, directory):
    """Time per launch, since a program's first moments pass before it is found."""
    node.serve("--rotate", "20s")
    program = node.program(SIMLOAD, "--seconds", 60, *LOAD, "--truth", directory / "truth")
    finish(program)
    time.sleep(6)
    metrics, truth = node.metrics(), by_name(json.loads((directory / "truth").read_text()))
    share = metrics.sum("kernel_launches_total") / sum(each["launches"] for each in truth.values())
    total, each = errors_against(
        {name: kernel["gpu_ns"] / 1e9 * share for name, kernel in truth.items()},
        metrics.by("kernel", "kernel_gpu_seconds_total"),
    )
    worst = max(each.values(), key=abs)
    print(f"simulated, {share:.2%} of launches seen: total {total:+.2%}, worst kernel {worst:+.2%}")
    assert abs(total) < 0.03 and abs(worst) < 0.05


def drain(node, directory):
    """The sender runs on one core and the collector on another, with every output on."""
    first, *_, last = sorted(os.sched_getaffinity(0))
    _, options = backends(node, directory)
    node.serve(*options, "--store", directory / "store")
    os.sched_setaffinity(node.collector.pid, {first})
    shutil.copy(BUILD / "tests/fleet_sender", directory / "libgputap-sender.so")
    for nodes, rate in (500, 2_500_000), (1, 600_000):
        before = node.metrics().sum("timed_kernels_total")
        cpu = cpu_seconds(node.collector)
        sender = node.program("taskset", "-c", last, directory / "libgputap-sender.so", nodes, rate)
        records, seconds = map(float, finish(sender)[0].split())
        time.sleep(3)
        metrics, cpu = node.metrics(), cpu_seconds(node.collector) - cpu
        stored = metrics.sum("timed_kernels_total") - before
        print(
            f"simulated, {nodes} kernels a launch: {records / seconds:,.0f} records/s offered for "
            f"{seconds:.0f} s, {stored / records:.2%} stored, lost {metrics.losses()}; "
            f"{stored / cpu:,.0f} for each CPU second of the collector"
        )
        assert stored == records and (nodes == 1 or min(stored / seconds, stored / cpu) >= 2e6)


def outage(node, directory):
    servers, options = backends(node, directory)
    node.serve(*options)
    programs = [node.program(SIMLOAD, "--seconds", 90, *LOAD) for _ in range(PROCESSES)]
    time.sleep(15)
    for server in servers:
        server.down()
    time.sleep(60)
    queued = node.metrics()
    for server in servers:
        server.up()
    back = time.monotonic()
    wait_for(lambda: not time.sleep(0.5) and not node.metrics().sum("push_queue_profiles"), "it")
    caught_up = time.monotonic() - back
    for program in programs:
        finish(program)
    time.sleep(3)
    metrics = node.metrics()
    node.stop()
    launches = [sum(each[2] for each in server.profiles) for server in servers]
    counted = metrics.sum("process_launches_total")
    print(
        f"simulated, after 60 s down: {queued.by('backend', 'push_queue_profiles')} profiles in "
        f"{queued.by('backend', 'push_queue_bytes')} bytes, sent within {caught_up:.0f} s; "
        f"{launches} launches arrived of {counted:.0f}"
    )
    assert metrics.sum("push_dropped_total") == 0 and metrics.losses() == {}
    assert all(abs(each / counted - 1) < 1e-3 for each in launches)
    for server in servers:
        assert len({each[:2] for each in server.profiles}) == len(server.profiles)
        assert len({each[1] for each in server.profiles}) >= 9


def restart(node, directory):
    """From SIGKILL until a new collector, started at once, hears from every program."""
    options = "--store", directory / "store"
    node.serve(*options)
    programs, slowest = [], 0
    for count in 8, 32, PROCESSES:
        programs += [node.simload(*LOAD) for _ in range(count - len(programs))]
        node.wait_for("processes", count, state="collecting")
        times, deaths = [], []
        for _ in range(3):
            time.sleep(5)
            killed = time.monotonic()
            old = node.collector
            old.kill()
            node.serve(*options, listen=node.address)
            node.wait_for("processes", count, state="collecting")
            times.append(time.monotonic() - killed)
            old.wait()
            deaths.append(time.monotonic() - killed)
        print(
            f"simulated, {count} processes, the slowest of 3: resumed after {max(times):.2f} s; "
            f"the killed collector was gone after {max(deaths):.2f} s"
        )
        slowest = max(slowest, *times)
    assert all(program.poll() is None for program in programs) and slowest < 2


def waves(node, directory, load=LOAD):
    """64 programs end and 64 start, four times. The clock starts when the last has its agent."""
    node.serve()
    programs, times = [], []
    for _ in range(5):
        for program in programs:
            program.kill()
        programs = [node.simload(*load) for _ in range(PROCESSES)]
        for program in programs:
            wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")
        started, pids = time.monotonic(), {str(program.pid) for program in programs}

        def when_all_are_collected():
            time.sleep(0.05)
            text, answered = node.get("/metrics").decode(), time.monotonic()
            heard = re.findall(r'^gputap_process_tracing{pid="(\d+)".* 1$', text, re.M)
            return pids <= set(heard) and answered

        times.append(wait_for(when_all_are_collected, "every program") - started)
        time.sleep(1)
    print("simulated, all of each wave collected after", *(f"{each:.2f} s" for each in times))
    losses = node.metrics().losses()
    print("lost", losses)
    # A program that is killed takes its last picks with it.
    assert losses.keys() <= {"unfinished_launches", "unmatched_kernels"} and max(times) < 1


def light_waves(node, directory):
    """The same with programs that launch little, and so leave the collector some of the CPU."""
    waves(node, directory, [*LOAD, "--eager-rate", 100, "--graph-rate", 0])


def slow_backend(node, directory):
    """Each answer takes 250 ms, so pushing in turn sends only 40 of an interval's 64 profiles."""
    servers, options = backends(node, directory)
    for server in servers:
        server.refuse = lambda profile: time.sleep(0.25)
    node.serve(*options)
    for _ in range(PROCESSES):
        node.simload(*LOAD)
    node.wait_for("processes", PROCESSES, state="collecting")
    shortest = []
    for _ in range(6):  # push intervals
        end, lengths = time.monotonic() + 10, []
        while time.monotonic() < end:
            lengths.append(max(node.metrics().by("backend", "push_queue_profiles").values()))
            time.sleep(0.5)
        shortest.append(int(min(lengths)))
    metrics = node.metrics()
    sent = metrics.by("backend", "push_sent_total")
    print(f"simulated, the longer queue at its shortest in each 10 s: {shortest}; sent {sent}")
    assert not any(shortest) and min(sent.values()) >= 4 * PROCESSES
    assert metrics.sum("push_dropped_total") == 0


if __name__ == "__main__":
    scenarios = accuracy, churn, drain, outage, restart, light_waves, slow_backend, waves
    benchmarks = {each.__name__: each for each in scenarios}
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch, new_node() as each_node:
            benchmarks[name](each_node, Path(scratch))
