"""Runs `gputap serve` so that it sees only the programs of one test, and reads what it serves."""

import contextlib
import gzip
import http.client
import os
import re
import signal
import tempfile
import uuid
from pathlib import Path
from types import SimpleNamespace

from tests.harness import GPUTAP, INJECTED, PATIENCE, SIMLOAD, start, wait_for


class Node:
    """Programs, and a collector that attaches to them and to nothing else on the machine."""

    def __init__(self, stack):
        self.stack = stack
        self.headers = {}  # that `get` sends
        self.mark = {"GPUTAP_TEST_NODE": uuid.uuid4().hex}
        self.only_ours = ["--include", "env.GPUTAP_TEST_NODE=" + self.mark["GPUTAP_TEST_NODE"]]

    def program(self, *command, env=None, **options):
        env = INJECTED | self.mark | (env or {})
        return self.stack.enter_context(start(*command, env=env, **options))

    def simload(self, *options, env=None):
        return self.program(SIMLOAD, "--seconds", 300, *options, env=env)

    def serve(self, *options, listen="127.0.0.1:0", env=None, gputap=GPUTAP):
        self.log = Path(self.stack.enter_context(tempfile.TemporaryDirectory())) / "log"
        with self.log.open("w") as log:
            command = gputap, "serve", "--listen", listen, *self.only_ours, *options
            env = {"no_proxy": "*"} | (env or {})
            self.collector = self.stack.enter_context(start(*command, env=env, stderr=log))

        def announced():
            assert self.collector.poll() is None, self.log.read_text()
            return re.search(r"serving on http://(\S+)\n", self.log.read_text())

        self.address = wait_for(announced, "the collector to listen")[1]

    def stop(self):
        """Returns what the collector said."""
        self.collector.send_signal(signal.SIGTERM)
        assert self.collector.wait(PATIENCE) == 0, self.log.read_text()
        return self.log.read_text()

    def ask(self, path, headers=None, method="GET"):
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, headers=headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read()

    def get(self, path):
        status, body = self.ask(path, self.headers)
        assert status == 200, body
        return body

    def metrics(self):
        return Metrics(self.get("/metrics").decode())

    def wait_for(self, metric, least=1, **labels):
        def reached():
            metrics = self.metrics()
            return metrics.sum(metric, **labels) >= least and metrics

        return wait_for(reached, f"{metric} {labels} to reach {least}")


@contextlib.contextmanager
def new_node():
    with contextlib.ExitStack() as stack:
        yield Node(stack)


class Metrics:
    """Names are given without their prefix, gputap_."""

    def __init__(self, text):
        self.text = text
        self.lines = [line for line in text.split("\n") if line and not line.startswith("#")]

    def series(self, metric, **wanted):
        """Pairs of labels and a value."""
        found = []
        for line in self.lines:
            if line.startswith((f"gputap_{metric}{{", f"gputap_{metric} ")):
                pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', line)
                labels = {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}
                if all(labels.get(name) == str(value) for name, value in wanted.items()):
                    found.append((labels, float(line.rsplit(" ", 1)[1])))
        return found

    def sum(self, metric, **wanted):
        return sum(value for _, value in self.series(metric, **wanted))

    def by(self, label, metric, **wanted):
        sums = {}
        for labels, value in self.series(metric, **wanted):
            sums[labels[label]] = sums.get(labels[label], 0) + value
        return sums

    def losses(self):
        return {cause: count for cause, count in self.by("cause", "lost_total").items() if count}


def pod_cgroup(container_id):
    """A cgroup named as the kubelet's are."""
    return new_cgroup(f"kubepods-gputap-test-cri-containerd-{container_id}.scope")


@contextlib.contextmanager
def new_cgroup(name):
    """Gives its cgroup.procs, or None if no cgroup can be made."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next((each[1] for each in mounts if each[2] == "cgroup2"), None)
    if not root or not os.access(root, os.W_OK):
        yield None
        return
    cgroup = Path(root) / name
    cgroup.mkdir()
    try:
        yield cgroup / "cgroup.procs"
    finally:
        wait_for(
            lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "the cgroup to empty"
        )
        cgroup.rmdir()


def read_number(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return number, at


class Message(dict):
    """A protobuf message: from a field's number to the list of its values."""

    def __init__(self, data):
        at = 0
        while at < len(data):
            key, at = read_number(data, at)
            value, at = read_number(data, at)
            assert key & 7 in (0, 2), "pprof has only numbers and bytes"
            if key & 7:
                assert at + value <= len(data), "a field is cut short"
                value, at = data[at : at + value], at + value
            self.setdefault(key >> 3, []).append(value)

    def number(self, field):
        return self.get(field, [0])[-1]

    def packed(self, field):
        data, at, numbers = b"".join(self.get(field, [])), 0, []
        while at < len(data):
            number, at = read_number(data, at)
            numbers.append(number)
        return numbers

    def each(self, field):
        return [Message(data) for data in self.get(field, [])]


def read_pprof(gzipped):
    """Decodes a profile, and checks what Parca and Pyroscope both need of one."""
    data = gzip.decompress(gzipped)
    profile = Message(data)
    strings = [text.decode() for text in profile[6]]
    mappings, locations, functions = (profile.each(field) for field in (3, 4, 5))
    assert strings[0] == "" and profile.each(11), "it needs an empty string 0 and a period type"
    for table in mappings, locations, functions:
        assert [entry.number(1) for entry in table] == list(range(1, len(table) + 1)), "bad ids"
    types = [strings[each.number(1)] for each in profile.each(1)]
    assert all(re.fullmatch(r"[a-zA-Z_]\w*", name) for name in types), "bad sample type"
    names = [
        strings[functions[location.each(4)[0].number(1) - 1].number(2)] for location in locations
    ]
    samples = []
    for sample in profile.each(2):
        labels = [(strings[each.number(1)], strings[each.number(2)]) for each in sample.each(3)]
        assert len(dict(labels)) == len(labels) <= 100, "bad sample labels"
        launches, ns = sample.packed(2)
        frames = [names[location - 1] for location in sample.packed(1)]
        samples.append(
            SimpleNamespace(frames=frames, labels=dict(labels), launches=launches, ns=ns)
        )
    return SimpleNamespace(
        samples=samples,
        size=len(data),
        start_ns=profile.number(9),
        duration_ns=profile.number(10),
        comments=[strings[each] for each in profile.packed(13)],
    )
