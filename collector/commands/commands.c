#include "collector/commands/commands.h"

#define OPTION(id, letter, name, type, field, value, help)                                         \
    static const struct cli_option id = {letter, name, type, offsetof(struct arguments, field),    \
                                         value,  help}

OPTION(recording, 'o', "output", VALUE_PATH, output, "FILE",
       "write the recording there (default " DEFAULT_RECORDING
       "); an earlier one is kept as FILE.old");
OPTION(output, 'o', "output", VALUE_PATH, output, "OUT", "write there, and not to standard output");
OPTION(pid, 'p', "pid", VALUE_PID, session.pid, "PID",
       "a running process that has libgputap.so, and its descendants; attach for the first time "
       "only when it is not making or destroying CUDA graphs");
OPTION(checked_pid, 'p', "pid", VALUE_PID, session.pid, "PID", "also check this running process");
OPTION(duration, 'd', "duration", VALUE_SECONDS, session.seconds, "TIME",
       "stop collecting after this long (30, 500ms, 2m); a command runs on to its end");
OPTION(all, 0, "all", VALUE_NONE, session.keep_all, NULL,
       "time every launch, lifting the rate limits and the overhead budget; for short programs");
OPTION(provider, 0, "provider", VALUE_CHOICE, provider, "gputap|parcagpu",
       "the probes to read; parcagpu gives what Parca's collector gets, unweighted");
OPTION(transport, 0, "transport", VALUE_CHOICE, session.transport, "auto|bpf|memory",
       "how a command's events come: auto takes BPF where it is allowed, and else shared memory");
OPTION(quiet, 'q', "quiet", VALUE_NONE, quiet, NULL, "show no progress and no summary");
OPTION(format, 'f', "format", VALUE_CHOICE, format, "text|json|html|pprof|folded",
       "the default is text");
OPTION(rows, 'n', "rows", VALUE_WHOLE_NUMBER, rows, "N",
       "show only the top N kernels; 0 shows all");
OPTION(details, 0, "details", VALUE_NONE, details, NULL,
       "in text, add percentiles, launch geometry and all of each graph's kernels");
OPTION(full_names, 0, "full-names", VALUE_NONE, full_names, NULL, "do not shorten template names");
OPTION(interval, 'i', "interval", VALUE_MOMENT, interval, "TIME",
       "time between updates (default 1s)");
OPTION(measure, 0, "by", VALUE_OPTIONAL_CHOICE, measure, "total|mean",
       "compare total GPU time (the default for two whole commands) or the mean of a launch");
OPTION(
    fail_above, 0, "fail-above", VALUE_PERCENT, fail_above, "PERCENT",
    "exit with 1 if the whole, or a kernel with 1% of it, is surely slower, and by more than this");
OPTION(process, 0, "process", VALUE_TEXT, filter.process, "PID|NAME", "only this process");
OPTION(device, 0, "device", VALUE_WHOLE_NUMBER, filter.device, "N", "only this GPU");
OPTION(stream, 0, "stream", VALUE_WHOLE_NUMBER, filter.stream, "N", "only this stream");
OPTION(kernel, 'k', "kernel", VALUE_PATTERN, filter.kernel, "PATTERN",
       "only kernels whose name matches this extended regular expression");
OPTION(range, 0, "range", VALUE_PATTERN, filter.range, "PATTERN",
       "only launches inside an NVTX range whose name matches");
OPTION(from, 0, "from", VALUE_MOMENT, filter.from, "TIME", "only from this long after the start");
OPTION(to, 0, "to", VALUE_MOMENT, filter.to, "TIME", "only until this long after the start");

#define PLACE_FILTERS &process, &device, &stream, &kernel, &range

const struct command commands[] = {
    {"record",
     "(-p PID | -- COMMAND...)",
     "profile a command or a running process",
     "Samples the GPU kernels of a command, or of a running process, and of its child processes, "
     "into a recording. Ends with the command, after --duration, or at Ctrl-C, and prints the top "
     "kernels. Needs root; under sudo, the command runs as you. Exits as the command did.",
     0,
     SIZE_MAX,
     true,
     {&recording, &duration, &pid, &all, &provider, &transport, &quiet},
     run_record},
    {"report",
     "[FILE]",
     "show a recording as a table, a flame graph or data",
     "Reads a recording (default " DEFAULT_RECORDING "; - is standard input). Launches and times "
     "are estimates of the whole run, with 95% intervals.",
     0,
     1,
     false,
     {&format, &output, &rows, &details, &full_names, PLACE_FILTERS, &from, &to},
     run_report},
    {"top",
     "[-p PID | -- COMMAND...]",
     "watch GPU time by process and kernel, live",
     "Without a PID or a command, watches every process that has libgputap.so. Press q to quit. "
     "When the output is not a terminal, prints plain lines. Needs root.",
     0,
     SIZE_MAX,
     true,
     {&pid, &duration, &interval, &rows, &full_names, PLACE_FILTERS},
     run_top},
    {"diff",
     "BEFORE AFTER",
     "show what got slower or faster between two recordings",
     "Lists the kernels whose 95% intervals in the two recordings do not meet. Exits with 1 only "
     "for --fail-above, and with 2 for an error.",
     2,
     2,
     false,
     {&measure, &fail_above, &full_names, PLACE_FILTERS, &from, &to},
     run_diff},
    {"events",
     "[-p PID | -- COMMAND...]",
     "print sampled launches and kernels as JSON lines, live",
     "Without a PID or a command, listens to every process that has libgputap.so. Needs root.",
     0,
     SIZE_MAX,
     true,
     {&pid, &duration, &all, &provider},
     run_events},
    {"doctor",
     "[PID]",
     "check that profiling can work here",
     "Checks the driver, CUPTI, the agent and the rights to use BPF, and gives the cure for each "
     "that fails. Exits with 1 if any does.",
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
