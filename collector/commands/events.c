/* gputap events: one JSON object a line; docs/commands.md lists the types. */
#include "bpf/settings.h"
#include "collector/commands/commands.h"
#include "collector/recording/tracing.h"
#include "collector/symbols/demangler.h"
#include "collector/util/json.h"

enum {
    MOST_BYTES =
        64 << 20 /* of names; then all are forgotten, and learnt again as agents repeat them */
};

/* A status is printed when any of this changes. It has no padding. */
struct shown_status {
    uint32_t state, tracing_flags;
    uint64_t note; /* 0 until its name has come */
    uint64_t visits, leaked_bytes, leak_limit_bytes;
};

struct source {
    struct shown_status shown;
    uint32_t flags;
    bool has_status;
    uint64_t losses_shown;
};

struct printer {
    struct json *json;
    struct table sources; /* by PID */
    struct table names;   /* PID and name id, to an id in `texts` */
    struct table texts;
    struct demangling_costs demangling;
};

static void forget(struct printer *printer)
{
    table_free(&printer->sources);
    table_free(&printer->names);
    table_free(&printer->texts);
    table_free(&printer->demangling.by_pid);
}

static struct source *source_of(struct printer *printer, uint32_t pid)
{
    uint32_t known = table_count(&printer->sources);
    struct source *source = table_get(&printer->sources, &pid, sizeof pid);
    struct maps maps = {0};

    if (table_count(&printer->sources) > known && !(pid & FOREIGN_PID) &&
        !maps_read(&maps, (pid_t)pid) && maps_find_file(&maps, SIMULATED_DRIVER))
        source->flags = GPUTAP_SIMULATED;
    maps_free(&maps);
    return source;
}

static void begin_line(struct printer *printer, const char *type, uint32_t pid)
{
    json_begin_object(printer->json, NULL);
    json_string(printer->json, "type", type);
    json_uint(printer->json, "pid", pid);
    if (source_of(printer, pid)->flags & GPUTAP_SIMULATED)
        json_bool(printer->json, "simulated", true);
}

static void end_line(const struct printer *printer)
{
    json_end_object(printer->json);
    json_end_line(printer->json);
}

static void learn_name(struct printer *printer, uint32_t pid, uint64_t id, const void *text,
                       size_t size)
{
    uint64_t key[] = {pid, id};

    if (table_find(&printer->names, key, sizeof key) != NO_ID)
        return;

    char *mangled = format_text("%.*s", (int)size, (const char *)text);
    char *name = demangle(mangled, &printer->demangling, pid);
    *(uint32_t *)table_get(&printer->names, key, sizeof key) =
        table_intern(&printer->texts, name, strlen(name));
    free(name);
    free(mangled);
}

/* NULL if the process has not defined it. */
static const char *find_name(const struct printer *printer, uint32_t pid, uint64_t id)
{
    uint64_t key[] = {pid, id};
    uint32_t known = table_find(&printer->names, key, sizeof key);

    if (known == NO_ID)
        return NULL;
    return table_key(&printer->texts, *(const uint32_t *)table_value(&printer->names, known));
}

static void end_with_name(struct printer *printer, const struct event *event, uint64_t id)
{
    if (event->from_parcagpu) {
        id = table_hash(event->name, strlen(event->name));
        learn_name(printer, event->pid, id, event->name, strlen(event->name));
    }
    json_string(printer->json, "name", find_name(printer, event->pid, id));
    end_line(printer);
}

static void put_status(struct printer *printer, const struct event *event)
{
    static const char *const states[] = {"dormant", "collecting", "resting", "off"};
    const struct gputap_status *status = &event->status;
    struct source *source = source_of(printer, event->pid);
    bool is_exiting = status->flags & GPUTAP_EXITING;
    const char *note = find_name(printer, event->pid, status->note);
    struct shown_status shown = {
        .state = status->state,
        .tracing_flags = (status->flags & (GPUTAP_COARSE | GPUTAP_RESIDENT | GPUTAP_STAYING)) |
                         (event->has_front ? PROCESS_HAS_FRONT : 0),
        .note = note ? status->note : 0,
        .leaked_bytes = status->leaked_bytes,
        .leak_limit_bytes = status->leak_limit_bytes,
    };

    if (event->count > GPUTAP_VISITS)
        event_element(event, GPUTAP_VISITS, &shown.visits, sizeof shown.visits);
    if (source->has_status && memcmp(&source->shown, &shown, sizeof shown) == 0 && !is_exiting)
        return;
    *source = (struct source){shown, source->flags | status->flags, true, source->losses_shown};
    begin_line(printer, "status", event->pid);
    json_string(printer->json, "state",
                is_exiting                         ? "exiting"
                : status->state < COUNT_OF(states) ? states[status->state]
                                                   : "unknown");
    json_uint(printer->json, "cupti_version", status->cupti_version);
    json_string(printer->json, "reason", status->reason);
    json_string(printer->json, "tracing", tracing_mode_name(tracing_mode_of(shown.tracing_flags)));
    json_string(printer->json, "tracing_note", note);
    json_bool(printer->json, "staying", status->flags & GPUTAP_STAYING);
    json_uint(printer->json, "visits", shown.visits);
    json_uint(printer->json, "visit_leak_bytes", shown.leaked_bytes);
    json_uint(printer->json, "visit_leak_limit_bytes", shown.leak_limit_bytes);
    end_line(printer);
}

static void put_launch(struct printer *printer, const struct event *event)
{
    const struct gputap_launch *launch = &event->launch;

    begin_line(printer, "launch", event->pid);
    json_uint(printer->json, "tid", launch->tid);
    json_uint(printer->json, "correlation_id", launch->correlation_id);
    json_int(printer->json, "cbid", launch->cbid);
    json_uint(printer->json, "monotonic_ns", launch->time_ns);
    json_bool(printer->json, "graph", launch->site.graph_id);
    if (!event->from_parcagpu)
        json_significant(printer->json, "weight", launch->weight, 6);
    end_with_name(printer, event, launch->site.name);
}

static void put_kernels(struct printer *printer, const struct event *event)
{
    struct gputap_kernel kernel;

    for (size_t i = 0; i < event->count; i++) {
        event_element(event, i, &kernel, sizeof kernel);
        begin_line(printer, "kernel", event->pid);
        json_uint(printer->json, "correlation_id", kernel.correlation_id);
        json_uint(printer->json, "start_ns", kernel.start_ns);
        json_uint(printer->json, "end_ns", kernel.end_ns);
        json_uint(printer->json, "device", kernel.device);
        json_uint(printer->json, "stream", kernel.stream);
        json_uint(printer->json, "graph_id", kernel.graph_id);
        json_string(printer->json, "timing", timing_name(known_timing(event->timed.timing)));
        end_with_name(printer, event, kernel.name);
    }
}

static void put_error(struct printer *printer, const struct event *event)
{
    begin_line(printer, "error", event->pid);
    json_int(printer->json, "code", event->error.code);
    json_string(printer->json, "component", event->error.component);
    json_string(printer->json, "message", event->error.message);
    end_line(printer);
}

static void put_event(void *context, const struct event *event)
{
    struct printer *printer = context;

    if (printer->texts.keys.count + 4 * (printer->names.keys.count + printer->sources.keys.count) >
        MOST_BYTES)
        forget(printer);
    if (event->kind == EVENT_NAME) {
        learn_name(printer, event->pid, event->definition.id, event->tail, event->tail_size);
    } else if (event->kind == EVENT_STATUS) {
        put_status(printer, event);
    } else if (event->kind == EVENT_LAUNCH) {
        put_launch(printer, event);
    } else if (event->kind == EVENT_KERNELS) {
        put_kernels(printer, event);
    } else if (event->kind == EVENT_ERROR) {
        put_error(printer, event);
    } else if (event->kind == EVENT_MALFORMED) {
        begin_line(printer, "malformed", event->pid);
        end_line(printer);
    }
}

static void put_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct printer *printer = context;
    struct source *source = source_of(printer, pid);

    if (source->losses_shown == losses->events + losses->unreadable)
        return;
    source->losses_shown = losses->events + losses->unreadable;
    begin_line(printer, "lost", pid);
    json_uint(printer->json, "ring_full_events", losses->events);
    json_uint(printer->json, "ring_full_kernels", losses->kernels);
    json_uint(printer->json, "bad_events", losses->unreadable);
    end_line(printer);
}

int run_events(const struct arguments *arguments)
{
    struct printer printer = {.json = json_new(stdout),
                              .sources.value_size = sizeof(struct source),
                              .names.value_size = sizeof(uint32_t)};
    struct session session;
    int error = session_open(&session, &arguments->session);

    error = error ?: session_start(&session, (struct listener){put_event, put_losses, &printer});
    if (!error) {
        session.is_settled = true;
        while (session_poll(&session) && fflush(stdout) == 0)
            ;
        session_detach(&session);
        fflush(stdout);
    }
    forget(&printer);
    json_free(printer.json);
    return session_close(&session, error);
}
