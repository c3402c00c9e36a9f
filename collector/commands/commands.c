#include "collector/commands/commands.h"

#define OPTION(id, letter, name, type, field, value, help)                                         \
    static const struct cli_option id = {letter, name, type, offsetof(struct arguments, field),    \
                                         value,  help}

OPTION(recording, 'o', "output", VALUE_PATH, output, "FILE",
       "write the recording there (default " DEFAULT_RECORDING
       "); an earlier one is kept as FILE.old");
OPTION(output, 'o', "output", VALUE_PATH, output, "OUT", "write there, and not to standard output");
OPTION(pid, 'p', "pid", VALUE_PID, session.pid, "PID",
       "a running process that has libgputap.so, and its descendants; needs root, and the first "
       "attach waits for a pause in the making of CUDA graphs");
OPTION(checked_pid, 'p', "pid", VALUE_PID, session.pid, "PID", "also check this running process");
OPTION(duration, 'd', "duration", VALUE_SECONDS, session.seconds, "TIME",
       "stop collecting after this long (30, 500ms, 2m, 1h30m); a command runs on to its end");
OPTION(all, 0, "all", VALUE_NONE, session.keep_all, NULL,
       "time every launch, lifting the rate limits and the overhead budget; for short programs");
OPTION(
    timeline, 0, "timeline", VALUE_NONE, session.timeline, NULL,
    "capture every kernel, copy, wait and call, for `gputap advise`; this slows the program, "
    "so without --duration it takes 2s of a running process, and of a command its first 10s or, if "
    "those have no steady loop, 2s of one that comes later");
OPTION(delay, 0, "delay", VALUE_MOMENT, delay, "TIME",
       "begin this long after the program's first launch, or after now for a running process");
OPTION(steps, 0, "steps", VALUE_WHOLE_NUMBER, steps, "N",
       "wait for the program's loop, and record N of its steps");
OPTION(step, 0, "step", VALUE_TEXT, step, "RANGE",
       "a step begins with the NVTX range of this name; by default, the order of launches tells");
OPTION(follow_profiler, 0, "follow-profiler", VALUE_NONE, follows_profiler, NULL,
       "a timeline from the program's first cudaProfilerStart to its cudaProfilerStop");
OPTION(pc, 0, "pc", VALUE_NONE, session.pc_sampling, NULL,
       "also sample program counters, for `gputap report --kernel`; best with a command, since "
       "code that a running process has already loaded gets no source lines");
OPTION(pc_rate, 0, "pc-rate", VALUE_RATE, pc_rate, "N",
       "as --pc, with at most N pairs of instruction and stall reason a second (default 50000)");
OPTION(counters, 0, "counters", VALUE_NONE, counters, NULL,
       "a timeline with the GPU's counters, which say whether each kernel is bound by compute or "
       "by memory");
OPTION(inject, 0, "inject", VALUE_NONE, injects, NULL,
       "with -p, first load libgputap.so into a process that was started without it; this stops "
       "one of its threads for a moment, and the library stays until the process ends");
OPTION(provider, 0, "provider", VALUE_CHOICE, provider, "gputap|parcagpu",
       "the probes to read; parcagpu gives what Parca's collector gets, unweighted");
OPTION(transport, 0, "transport", VALUE_CHOICE, session.transport, "auto|bpf|memory",
       "how a command's events come: auto takes BPF where it is allowed, and else shared memory");
OPTION(quiet, 'q', "quiet", VALUE_NONE, quiet, NULL, "show no progress and no summary");
OPTION(format, 'f', "format", VALUE_CHOICE, format, "text|json|html|pprof|folded|perfetto",
       "the default is text; perfetto needs a timeline");
OPTION(advice_format, 'f', "format", VALUE_CHOICE, format, "text|json|html",
       "the default is text; the others are report's, which hold the findings too");
OPTION(diff_format, 'f', "format", VALUE_CHOICE, format, "text|html",
       "the default is text; html is one offline page, with every kernel and a flame graph");
OPTION(rows, 'n', "rows", VALUE_WHOLE_NUMBER, rows, "N",
       "show only the top N kernels; 0 shows all");
OPTION(details, 0, "details", VALUE_NONE, details, NULL,
       "in text, add percentiles, launch geometry, and all rows of every table");
OPTION(idle, 0, "idle", VALUE_NONE, idle, NULL,
       "as folded stacks, give the host's stacks while the GPU was idle");
OPTION(full_names, 0, "full-names", VALUE_NONE, full_names, NULL, "do not shorten template names");
OPTION(interval, 'i', "interval", VALUE_MOMENT, interval, "TIME",
       "time between updates (default 1s)");
OPTION(measure, 0, "by", VALUE_OPTIONAL_CHOICE, measure, "total|mean|step",
       "judge by total GPU time (the default for two whole commands), the mean of a launch (else "
       "the default), or the mean step (the default where the kernels differ)");
OPTION(
    fail_above, 0, "fail-above", VALUE_PERCENT, fail_above, "PERCENT",
    "exit with 1 if the whole, or a kernel with 1% of it, is surely slower, and by more than this");
OPTION(process, 0, "process", VALUE_TEXT, filter.process, "PID|NAME|LABEL=VALUE",
       "only this process, or those with a label such as rank=1 or host=node7");
OPTION(split, 0, "split", VALUE_TEXT, split, "LABEL",
       "keep tables and flame graphs apart by rank, host, pid or another label");
OPTION(device, 0, "device", VALUE_WHOLE_NUMBER, filter.device, "N", "only this GPU");
OPTION(stream, 0, "stream", VALUE_WHOLE_NUMBER, filter.stream, "N", "only this stream");
OPTION(kernel, 'k', "kernel", VALUE_PATTERN, filter.kernel, "PATTERN",
       "only kernels that match this extended regular expression, or this name from a table; a "
       "report looks inside them");
OPTION(range, 0, "range", VALUE_PATTERN, filter.range, "PATTERN",
       "only launches inside an NVTX or record_function range whose name matches");
OPTION(from, 0, "from", VALUE_MOMENT, filter.from, "TIME", "only from this long after the start");
OPTION(to, 0, "to", VALUE_MOMENT, filter.to, "TIME", "only until this long after the start");
OPTION(ago, 0, "ago", VALUE_MOMENT, ago, "TIME",
       "where FILE is the directory of serve --store, the minute around this long ago");

OPTION(listen_at, 0, "listen", VALUE_TEXT, serve.listen, "HOST:PORT",
       "where to answer HTTP (default " DEFAULT_LISTEN "); :PORT is every IPv4 address");
OPTION(token_file, 0, "token-file", VALUE_PATH, serve.token_file, "FILE",
       "answer only requests that have the token in this file; /healthz needs none");
OPTION(include, 0, "include", VALUE_TEXTS, serve.include, "LABEL=PATTERN",
       "collect only from processes that match one of these; LABEL is pid, command, container, "
       "pod, namespace, rank, slurm_job or env.VARIABLE, and the extended regular expression must "
       "match all of its value");
OPTION(exclude, 0, "exclude", VALUE_TEXTS, serve.exclude, "LABEL=PATTERN",
       "leave a process dormant if it matches any of these");
OPTION(kubelet_logs, 0, "kubelet-logs", VALUE_PATH, serve.kubelet_logs, "DIR",
       "where the kubelet names its containers' logs (default /var/log/containers)");
OPTION(metric_kernels, 0, "metric-kernels", VALUE_WHOLE_NUMBER, serve.metric_kernels, "N",
       "kernels of each process that get series of their own in /metrics (default 50)");
OPTION(store, 0, "store", VALUE_PATH, serve.store, "DIR", "keep recordings in this directory");
OPTION(store_size, 0, "store-size", VALUE_SIZE, serve.store_bytes, "SIZE",
       "remove the oldest recordings to stay under this (default 1GB)");
OPTION(rotate, 0, "rotate", VALUE_SECONDS, serve.rotate_seconds, "TIME",
       "start a new recording at least this often (default 5m)");
OPTION(look_back, 0, "look-back", VALUE_TEXT, serve.look_back, "FACTOR|off",
       "with --store, save a short timeline when a process's steps take this many times as long as "
       "usual (default 1.5)");
OPTION(look_back_after, 0, "look-back-after", VALUE_SECONDS, serve.look_back_seconds, "TIME",
       "how long they must have been that slow (default 30s)");
OPTION(parca, 0, "parca", VALUE_TEXT, serve.parca.url, "URL", "push profiles to this Parca server");
OPTION(parca_token, 0, "parca-token-file", VALUE_PATH, serve.parca.token_file, "FILE",
       "its bearer token");
OPTION(pyroscope, 0, "pyroscope", VALUE_TEXT, serve.pyroscope.url, "URL",
       "push profiles to this Pyroscope server");
OPTION(pyroscope_token, 0, "pyroscope-token-file", VALUE_PATH, serve.pyroscope.token_file, "FILE",
       "its bearer token");
OPTION(pyroscope_user, 0, "pyroscope-user", VALUE_TEXT, serve.pyroscope.user, "NAME",
       "send the token as this user's password instead");
OPTION(pyroscope_tenant, 0, "pyroscope-tenant", VALUE_TEXT, serve.pyroscope.tenant, "ID",
       "the tenant, where the server has several");
OPTION(label, 0, "label", VALUE_TEXTS, serve.labels, "NAME=VALUE",
       "add this label to pushed profiles; may be repeated");
OPTION(push_ca, 0, "push-ca", VALUE_PATH, serve.push_ca, "FILE",
       "trust the certificates in this PEM file, and not the system's");
OPTION(push_interval, 0, "push-interval", VALUE_SECONDS, serve.push_seconds, "TIME",
       "the time that each pushed profile covers (default 10s)");
OPTION(push_queue, 0, "push-queue", VALUE_SIZE, serve.queue_bytes, "SIZE",
       "memory for the profiles that one server has not yet taken (default 32MB)");

#define PLACE_FILTERS &process, &device, &stream, &kernel, &range

const struct command commands[] = {
    {"record",
     "(-p PID | -- COMMAND...)",
     "profile a command or a running process",
     "Samples the GPU kernels of a command, or of a running process, and of its child processes, "
     "into a recording. Ends with the command, after --duration, or at Ctrl-C, and prints the top "
     "kernels. A command needs no root; under sudo, it runs as you. Exits as the command did.",
     0,
     SIZE_MAX,
     true,
     {&recording, &duration, &pid, &inject, &timeline, &delay, &steps, &step, &follow_profiler,
      &counters, &pc, &pc_rate, &all, &provider, &transport, &quiet},
     run_record},
    {"report",
     "[FILE...]",
     "show a recording as a table, a flame graph or data",
     "Reads a recording (default " DEFAULT_RECORDING "; - is standard input) or a trace of "
     "torch.profiler's. Several files, or a directory of them, are read as the ranks of one job. "
     "Launches and times are estimates of the whole run, with 95% intervals.",
     0,
     SIZE_MAX,
     false,
     {&format, &output, &rows, &details, &idle, &full_names, &split, PLACE_FILTERS, &from, &to,
      &ago},
     run_report},
    {"advise",
     "[FILE...]",
     "say why the GPU is idle or which rank is slow, and the cure",
     "Lists findings, largest gain first, each with its evidence, source line and cure; then the "
     "figures on concurrency. Those about copies and streams need a recording from `gputap record "
     "--timeline`, or a trace. It takes the same files as report.",
     0,
     SIZE_MAX,
     false,
     {&advice_format, &output, &details, &full_names, &process, &device, &from, &to, &ago},
     run_advise},
    {"top",
     "[-p PID | -- COMMAND...]",
     "watch GPU time by process and kernel, live",
     "Without a PID or a command, watches every process that has libgputap.so. Press q to quit. "
     "When the output is not a terminal, prints plain lines. Needs root unless given a command.",
     0,
     SIZE_MAX,
     true,
     {&pid, &duration, &interval, &rows, &full_names, &transport, PLACE_FILTERS},
     run_top},
    {"diff",
     "BEFORE AFTER",
     "show what got slower or faster between two recordings",
     "Lists the kernels whose 95% intervals in the two recordings do not meet. Each side may be a "
     "job's directory, or several files with the word vs between the sides. Exits with 1 only "
     "for --fail-above, and with 2 for an error.",
     2,
     SIZE_MAX,
     false,
     {&diff_format, &output, &measure, &fail_above, &full_names, PLACE_FILTERS, &from, &to},
     run_diff},
    {"events",
     "[-p PID | -- COMMAND...]",
     "print sampled launches and kernels as JSON lines, live",
     "Without a PID or a command, listens to every process that has libgputap.so. Needs root "
     "unless given a command.",
     0,
     SIZE_MAX,
     true,
     {&pid, &duration, &all, &provider, &transport},
     run_events},
    {"serve",
     "",
     "feed Prometheus, Parca and Pyroscope from every process here",
     "Attaches to every process that has libgputap.so, now and later and in any container, and so "
     "profiles each that the filters allow. Answers /metrics, /healthz, "
     "/debug/pprof/gpu?seconds=N and, at /, a live page of the last minute, which goes back "
     "through --store. Runs until it is stopped. Needs root.",
     0,
     0,
     false,
     {&listen_at,        &token_file,     &include,         &exclude,
      &kubelet_logs,     &metric_kernels, &store,           &store_size,
      &rotate,           &look_back,      &look_back_after, &parca,
      &parca_token,      &pyroscope,      &pyroscope_token, &pyroscope_user,
      &pyroscope_tenant, &label,          &push_ca,         &push_interval,
      &push_queue},
     run_serve},
    {"doctor",
     "[PID]",
     "check that profiling can work here",
     "Checks the driver, CUPTI, the agent, and the rights to use BPF and performance counters, and "
     "gives the cure for each that fails. Exits with 1 if any does.",
     0,
     1,
     false,
     {&checked_pid},
     run_doctor},
    {"generate",
     "man|bash|zsh",
     "print the man page or a shell's completion script",
     "`make install` installs all three. For the present shell only: source <(gputap generate "
     "bash)",
     1,
     1,
     false,
     {NULL},
     run_generate},
    {0},
};
