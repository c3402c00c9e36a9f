"""Writes traces as torch.profiler does, for programs that are acted out and not run.

    trace = Trace(rank=1, world_size=2)
    main = trace.main
    with main.step(), main.python("train.py", 5, "train"):
        main.sleep(30 * MS)
        main.launch("matmul", 2 * MS)
        main.collective("allreduce", 1000, end=40 * MS)
        main.synchronize()
    trace.write(path)

Times are nanoseconds from the trace's start. Each thread has its clock in `now`, and each stream
runs its work in order. For a job, act out its ranks side by side, and give each collective the
same `end` on all of them; `ready` says when a rank would enter one.
"""

import collections
import contextlib
import gzip
import itertools
import json

US, MS = 1_000, 1_000_000
BASE_NS, START_NS = 1_790_000_000 * 10**9, 5_000 * 10**9
CALL_NS, LATENCY_NS = 4 * US, 2 * US
STYLES = ["today", "2021", "amd"]
CATEGORIES_OF_2021 = {
    "cpu_op": "Operator",
    "user_annotation": "Operator",
    "cuda_runtime": "Runtime",
    "kernel": "Kernel",
    "gpu_memcpy": "Memcpy",
    "gpu_memset": "Memset",
}
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
DEVICE = {
    "name": "NVIDIA H100 80GB HBM3",
    "computeMajor": 9,
    "computeMinor": 0,
    "maxThreadsPerMultiprocessor": 2048,
    "regsPerMultiprocessor": 65536,
    "sharedMemPerMultiprocessor": 233472,
    "warpSize": 32,
    "numSms": 132,
}
KERNELS_OF_NCCL = {"allreduce": "AllReduce", "broadcast": "Broadcast"}


class Trace:
    def __init__(self, style="today", pid=100, start_ns=START_NS, with_stack=True, **facts):
        """`facts` may be rank, world_size and host."""
        self.style, self.pid, self.start_ns, self.with_stack = style, pid, start_ns, with_stack
        self.facts = facts
        self.events = []
        self.stream_ends = collections.defaultdict(int)
        self.ids, self.step_numbers = itertools.count(1), itertools.count()
        self.main = Thread(self, pid)

    def thread(self):
        """A new thread, whose clock is the main one's."""
        return Thread(self, self.pid + next(self.ids), self.main.now)

    def time(self, ns):
        if self.style == "2021":
            return (BASE_NS + self.start_ns + ns) // US
        return (self.start_ns + ns) / US

    def span(self, category, name, place, start, end, args):
        pid, tid = place
        if self.style == "2021":
            tid = str(tid) if pid == self.pid else f"stream {tid}"
            category = CATEGORIES_OF_2021[category]
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        event |= {"ts": self.time(start), "dur": (end - start) / US, "args": args}
        self.events.append(event)
        return event

    def run(self, category, name, ns, after=0, stream=7, device=0, **args):
        """Gives the GPU work, which needs no call. Returns its event."""
        start = max(after, self.stream_ends[device, stream])
        self.stream_ends[device, stream] = start + ns
        args = {"device": device, "stream": stream} | args
        return self.span(category, name, (device, stream), start, start + ns, args)

    def document(self):
        devices = [{"id": number} | DEVICE for number in range(2)]
        if self.style == "amd":
            devices = [each | {"name": "", "warpSize": 64} for each in devices]
        name = {"ph": "M", "name": "process_name", "pid": self.pid, "args": {"name": "python3"}}
        document = {"schemaVersion": 1, "deviceProperties": devices}
        if "rank" in self.facts:
            ranks = {key: self.facts[key] for key in ("rank", "world_size") if key in self.facts}
            document["distributedInfo"] = {"backend": "nccl"} | ranks
        if "host" in self.facts:
            document["host_name"] = self.facts["host"]
        document["traceEvents"] = [*self.events, name]
        return document if self.style == "2021" else document | {"baseTimeNanoseconds": BASE_NS}

    def text(self):
        return json.dumps(self.document()).replace('{"ph"', '\n{"ph"')

    def write(self, path):
        """Gzipped if the name ends in .gz."""
        data = self.text().encode()
        path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
        return path


class Thread:
    def __init__(self, trace, tid, now=0):
        self.trace, self.tid, self.now = trace, tid, now
        self.frames = []

    @contextlib.contextmanager
    def inside(self, category, name, args=None):
        """A microsecond passes at each end, so that even the times of 2021 show the nesting."""
        args = dict(args or {})
        if self.trace.style == "2021" and self.frames and category != "cuda_runtime":
            args["Call stack"] = ";".join(reversed(self.frames))
        start = self.now
        self.now += US
        yield start
        self.now += US
        self.trace.span(category, name, (self.trace.pid, self.tid), start, self.now, args)

    def range(self, name, args=None):
        return self.inside("user_annotation", name, args)

    def step(self):
        return self.range(f"ProfilerStep#{next(self.trace.step_numbers)}")

    def operator(self, name, args=None):
        return self.inside("cpu_op", name, args)

    def code(self, name):
        if self.trace.with_stack and self.trace.style != "2021":
            return self.inside("python_function", name)
        return self.passing(2 * US)

    @contextlib.contextmanager
    def passing(self, ns):
        self.now += ns // 2
        yield
        self.now += ns // 2

    @contextlib.contextmanager
    def python(self, file, line, function):
        name = f"{file}({line}): {function}"
        self.frames += [name] if self.trace.with_stack else []
        with self.code(name):
            yield
        del self.frames[-1:]

    def module(self, instance):
        return self.code(f"nn.Module: {instance}")

    def flow(self, phase, number, time):
        if self.trace.style != "2021":
            event = {"ph": phase, "id": number, "pid": self.trace.pid, "tid": self.tid}
            self.trace.events.append(event | {"ts": self.trace.time(time), "cat": "fwdbwd"})

    @contextlib.contextmanager
    def forward(self, name, sequence=None):
        """An operator that makes an autograd node, which it gives for `backward`."""
        number = next(self.trace.ids)
        node = number, sequence or number
        with self.operator(name, {"Sequence number": node[1], "Fwd thread id": 0}) as start:
            self.flow("s", number, start)
            yield node

    @contextlib.contextmanager
    def backward(self, name, node):
        args = {"Sequence number": node[1], "Fwd thread id": 1}
        engine = self.operator(f"autograd::engine::evaluate_function: {name}", args)
        with self.passing(2 * US) if self.trace.style == "2021" else engine:
            with self.operator(name, args) as start:
                self.flow("f", node[0], start)
                yield

    def work(self, ns):
        self.now += ns

    def sleep(self, ns):
        with self.code("<built-in function sleep>"):
            self.now += ns

    def call(self, name, until=0):
        """A call of the runtime, named without its prefix. Returns its correlation id."""
        number, start = next(self.trace.ids), self.now
        self.now = max(start + CALL_NS, until)
        name = ("hip" if self.trace.style == "amd" else "cuda") + name
        place = self.trace.pid, self.tid
        self.trace.span("cuda_runtime", name, place, start, self.now, {"correlation": number})
        return number

    def ready(self, stream=7, device=0):
        """When a kernel that is launched now would start."""
        return max(self.now + CALL_NS + LATENCY_NS, self.trace.stream_ends[device, stream])

    def submit(self, call, category, names, ns, after=0, **args):
        number = self.call(call)
        after = max(after, self.now + LATENCY_NS)
        return [
            self.trace.run(category, each, ns, after, correlation=number, **args) for each in names
        ]

    def launch(self, name, ns, **args):
        """`args` may be stream, device, after (a time), and any of a kernel's own in a trace."""
        args = {"grid": [1, 1, 1], "block": [128, 1, 1], "registers per thread": 32} | args
        return self.submit("LaunchKernel", "kernel", [name], ns, **args)[0]

    def replay(self, names, ns, **args):
        return self.submit("GraphLaunch", "kernel", names, ns, **args)

    def copy(self, size, ns, ends="HtoD (Pinned -> Device)", **args):
        return self.submit("MemcpyAsync", "gpu_memcpy", [f"Memcpy {ends}"], ns, bytes=size, **args)

    def memset(self, size, ns, **args):
        return self.submit("MemsetAsync", "gpu_memset", ["Memset (Device)"], ns, bytes=size, **args)

    def synchronize(self):
        self.call("DeviceSynchronize", max(self.trace.stream_ends.values(), default=0) + US)

    def collective(self, name, elements, ns=MS, end=0, stream=7, after=0, **described):
        """It lasts until `end`, if that is given. `described` adds to PyTorch's description."""
        described = {
            "Collective name": name,
            "In msg nelems": elements,
            "Out msg nelems": elements,
            "dtype": "Float",
            "Group size": self.trace.facts.get("world_size", 2),
            "Process Group Name": "0",
        } | described
        kernel = f"ncclDevKernel_{KERNELS_OF_NCCL.get(name, 'SendRecv')}(ncclDevComm*)"
        with self.operator("record_param_comms", described), self.range(f"nccl:{name}"):
            ns = max(end - max(self.ready(stream), after), US) if end else ns
            return self.launch(kernel, ns, stream=stream, after=after)


def training(steps=4, loading_ns=0, pause_ns=0, **options):
    """In each step: a copy of 100 µs, and kernels of 2 + 1 ms forward, 3 + 4 ms backward and 1 ms
    in the optimizer. With a rank, an all-reduce of 1 ms too. The host waits at each step's end."""
    trace = Trace(**options)
    main, engine = trace.main, trace.thread()
    with main.python("train.py", 30, "<module>"):
        for _ in range(steps):
            with main.step():
                with main.python("train.py", 5, "next_batch"), main.range(LOADER):
                    main.work(loading_ns)
                with main.operator("aten::copy_"):
                    main.copy(1 << 20, 100 * US)
                nodes = run_model(main)
                with main.python("train.py", 20, "learn"), main.range("learning"):
                    run_backward(main, engine, nodes)
                with main.range("Optimizer.step#SGD.step"), main.operator("aten::add_"):
                    main.launch("update", MS)
                main.synchronize()
                with main.python("train.py", 25, "log"), main.operator("aten::empty"):
                    main.work(pause_ns)
    return trace


def run_model(thread):
    nodes = []
    with thread.module("Net_0"), thread.python("model.py", 10, "forward"):
        for layer, ns in enumerate([2 * MS, MS]):
            with thread.module(f"Linear_{layer}"):
                with thread.python("torch/nn/modules/linear.py", 124, "forward"):
                    with thread.operator("aten::linear"), thread.forward("aten::addmm") as node:
                        thread.launch("gemm", ns)
            nodes.append(node)
    return nodes


def run_backward(main, engine, nodes):
    engine.now = main.now
    for node, ns in zip(reversed(nodes), [3 * MS, 4 * MS]):
        with engine.backward("AddmmBackward0", node), engine.operator("aten::mm"):
            engine.launch("gemm_backward", ns)
    if "rank" in main.trace.facts:
        engine.collective("allreduce", 1000)
    main.now = engine.now
