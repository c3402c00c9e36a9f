#include "collector/serve/snapshot.h"

#define LENGTH_IN_STEPS 5
#define SHORTEST_NS 1e9
#define LONGEST_NS 10e9
#define ANSWER_NS (15 * NS_PER_S)
#define LAST_ANSWER_NS                                                                             \
    (4 * NS_PER_S) /* after the first, whose process is being slowed meanwhile                     \
                    */
#define SYMBOLS_NS (30 * NS_PER_S)

enum {
    STATUSES_FOR_NAMES = 3,
    STATUSES_FOR_REFUSAL = 15, /* an agent that agrees shows it within three */
    MOST_ENTRIES = 2000000,    /* reading them takes about 100 bytes each */
    BYTES_PER_ENTRY = 16,      /* in a file, without compression */
    FULL_PER_STORE = 16,       /* a timeline ends early at this part of the store's size */
    TOO_LARGE_PER_STORE = 4,   /* and is given up if ending takes it past this part */
};

static void enter(struct snapshot *snapshot, enum snapshot_stage stage, uint64_t most_ns)
{
    snapshot->stage = stage;
    snapshot->deadline_ns = now_ns() + most_ns;
}

/* What the process's agent has last said about CUPTI, or "". */
static const char *note_of(const struct segment *segment, const struct registry_entry *entry)
{
    recorder_flush(segment->recorder);
    for (size_t id = MIN(segment->processes.count, segment->profile.processes.count); id-- > 0;)
        if (segment->processes.at[id].entry == entry)
            return profile_text(&segment->profile, segment->profile.processes.at[id].note);
    return "";
}

/* Why the process can have no visit now, or NULL. The caller frees it. */
static char *why_impossible(const struct snapshot *snapshot, const struct subject *subject)
{
    const struct registry_entry *entry = subject->entry;

    if (entry->ended_ns || entry->watch.instance != subject->instance)
        return format_text("the process has ended");
    if (entry->watch.flags & GPUTAP_RESIDENT)
        return format_text("CUPTI is resident in the process");
    if (!(entry->watch.flags & GPUTAP_COARSE))
        return NULL;

    const char *note = note_of(snapshot->rotation->current, entry);
    return format_text("%s", *note ? note : "CUPTI cannot visit the process");
}

/* The same for a process that has been asked. */
static char *why_refused(const struct snapshot *snapshot, const struct subject *subject)
{
    int error = subject->request.error;

    if (error == -ENOENT)
        return format_text("its libgputap.so is too old");
    if (error)
        return format_text("its agent cannot be asked: %s", strerror(-error));
    if (subject->statuses_away < STATUSES_FOR_REFUSAL && !subject->entry->ended_ns)
        return NULL;
    return why_impossible(snapshot, subject)
               ?: format_text("its overhead budget (GPUTAP_OVERHEAD_BUDGET) has no room for one");
}

static struct subject *find_subject(struct snapshot *snapshot, uint32_t pid)
{
    vec_each (subject, &snapshot->subjects)
        if (subject->entry->pid == (pid_t)pid)
            return subject;
    return NULL;
}

static void note_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct subject *subject = find_subject(context, pid);

    if (subject)
        subject->losses_before = *losses;
}

static void record_losses(void *context, uint32_t pid, const struct gputap_losses *losses)
{
    struct snapshot *snapshot = context;
    const struct subject *subject = find_subject(snapshot, pid);

    if (!subject || !recorder_knows(snapshot->recorder, pid, subject->instance))
        return;

    struct gputap_losses part = losses_since(losses, &subject->losses_before);
    recorder_take_losses(snapshot->recorder, pid, &part);
}

static void read_losses(struct snapshot *snapshot, losses_handler *visit)
{
    const struct transport *transport = &snapshot->session->transport;

    transport->each_loss(transport->self, visit, snapshot);
}

static int take_chunk(void *context, const uint8_t *chunk, size_t size)
{
    struct snapshot *snapshot = context;

    store_append(snapshot->rotation->store, &snapshot->stored, chunk, size);
    return 0;
}

static void ask(struct snapshot *snapshot, struct subject *subject)
{
    subject->why_left_out = snapshot->stored.path ? why_impossible(snapshot, subject)
                                                  : format_text("the store cannot be written");
    if (!subject->why_left_out)
        added_request_make(&subject->request, &snapshot->session->targets, subject->entry->pid,
                           REQUEST_OPTIONAL_TIMELINE);
}

struct snapshot *snapshot_new(struct session *session, struct rotation *rotation,
                              struct registry_entry *const *entries, size_t count, double step_ns)
{
    struct snapshot *snapshot = allocate(1, sizeof *snapshot);

    snapshot->session = session;
    snapshot->rotation = rotation;
    snapshot->length_ns = (uint64_t)CLAMP(LENGTH_IN_STEPS * step_ns, SHORTEST_NS, LONGEST_NS);
    store_create_timeline(rotation->store, &snapshot->stored);
    snapshot->recorder = recorder_new((struct recorder_options){
        take_chunk, snapshot, .wants_stacks = true, .wants_timeline = true});
    for (size_t i = 0; i < count; i++) {
        entries[i]->holders++;
        vec_push(&snapshot->subjects,
                 (struct subject){entries[i], .instance = entries[i]->watch.instance});
        ask(snapshot, &snapshot->subjects.at[i]);
    }
    read_losses(snapshot, note_losses);
    enter(snapshot, SNAPSHOT_ASKING, ANSWER_NS);
    return snapshot;
}

static void follow_answer(struct snapshot *snapshot, struct subject *subject,
                          const struct event *event)
{
    if (event->kind == EVENT_STATUS && subject->request.is_made) {
        bool is_away = !is_visited(event->status.flags) && !(event->status.flags & GPUTAP_WAITING);

        subject->statuses++;
        subject->statuses_away = is_away ? subject->statuses_away + 1 : 0;
    } else if ((event->kind == EVENT_STREAMS || event->kind == EVENT_CALLS) &&
               !subject->is_traced) {
        subject->is_traced = true;
        snapshot->traced++;
        snapshot->deadline_ns = MIN(snapshot->deadline_ns, now_ns() + LAST_ANSWER_NS);
    }
}

static void record(struct snapshot *snapshot, struct subject *subject, const struct event *event)
{
    recorder_take_event(snapshot->recorder, event);
    if (snapshot->labelled < recorder_progress(snapshot->recorder).processes)
        recorder_add_labels(snapshot->recorder, (uint32_t)snapshot->labelled++,
                            &subject->entry->labels);
}

static void start_clock(struct snapshot *snapshot, struct subject *subject)
{
    subject->is_recorded = true;
    snapshot->from_unix_ns = clock_ns(CLOCK_REALTIME);
    enter(snapshot, SNAPSHOT_TRACING, snapshot->length_ns);
}

/* With the window, readers see one stretch of all ranks, and no kernel of an earlier launch. */
static void wind_down(struct snapshot *snapshot)
{
    if (snapshot->from_unix_ns)
        recorder_add_window(snapshot->recorder, snapshot->from_unix_ns, clock_ns(CLOCK_REALTIME));
    recorder_wind_down(snapshot->recorder);
    enter(snapshot, SNAPSHOT_WINDING_DOWN, LAST_KERNELS_NS);
}

static bool has_calls(const struct snapshot *snapshot)
{
    return recorder_progress(snapshot->recorder).first_call_ns;
}

static bool takes_part_of_store(const struct snapshot *snapshot, unsigned parts)
{
    return snapshot->entries * BYTES_PER_ENTRY * parts > snapshot->rotation->store->most_bytes;
}

/* It cannot wait for the next poll, before which many megabytes may come. */
static void limit_size(struct snapshot *snapshot, const struct event *event)
{
    if (!has_calls(snapshot) || (event->kind != EVENT_CALLS && event->kind != EVENT_OPERATIONS &&
                                 event->kind != EVENT_RANGES))
        return;
    snapshot->entries += event->count;
    if (takes_part_of_store(snapshot, TOO_LARGE_PER_STORE)) {
        enter(snapshot, SNAPSHOT_ENDING, 0);
    } else if (snapshot->stage == SNAPSHOT_TRACING &&
               (snapshot->entries > MOST_ENTRIES ||
                takes_part_of_store(snapshot, FULL_PER_STORE))) {
        wind_down(snapshot);
    }
}

/*
 * A recorder takes only names, stacks and streams from an agent that is dormant. So all seem to be
 * until the last has begun, and the pause in which CUPTI enters one rank is not in the timeline.
 */
void snapshot_take_event(struct snapshot *snapshot, const struct event *event)
{
    struct subject *subject = find_subject(snapshot, event->pid);

    if (!subject || subject->why_left_out || event->instance != subject->instance ||
        snapshot->stage >= SNAPSHOT_ENDING)
        return;
    if (snapshot->stage == SNAPSHOT_ASKING)
        follow_answer(snapshot, subject, event);
    else if (snapshot->stage == SNAPSHOT_TRACING && event->kind == EVENT_STATUS &&
             !subject->is_recorded)
        start_clock(snapshot, subject);
    else
        limit_size(snapshot, event);
    if (snapshot->stage == SNAPSHOT_ASKING && event->kind == EVENT_STATUS) {
        struct event dormant = *event;

        dormant.status.state = GPUTAP_DORMANT;
        record(snapshot, subject, &dormant);
    } else {
        record(snapshot, subject, event);
    }
}

static void end_asking(struct snapshot *snapshot, const char *why)
{
    vec_each (subject, &snapshot->subjects)
        if (!subject->is_traced && !subject->why_left_out)
            subject->why_left_out = format_text("%s", why);
    if (snapshot->traced)
        enter(snapshot, SNAPSHOT_TRACING, LAST_ANSWER_NS); /* until start_clock */
    else
        enter(snapshot, SNAPSHOT_ENDING, 0);
}

/* Returns whether every subject has begun or is left out. */
static bool take_answers(struct snapshot *snapshot)
{
    bool has_all = true;

    vec_each (subject, &snapshot->subjects) {
        if (!subject->is_traced && !subject->why_left_out)
            subject->why_left_out = why_refused(snapshot, subject);
        has_all &= subject->is_traced || subject->why_left_out;
    }
    return has_all;
}

/* Returns whether all that should be withdrawn are. */
static bool tend_requests(struct snapshot *snapshot)
{
    bool are_withdrawn = true;

    vec_each (subject, &snapshot->subjects) {
        if (!subject->request.attacher)
            continue;
        if (subject->why_left_out || snapshot->stage >= SNAPSHOT_ENDING)
            are_withdrawn &= added_request_withdraw(&subject->request);
        else
            added_request_poll(&subject->request);
        if (subject->statuses >= STATUSES_FOR_NAMES || subject->is_traced)
            added_request_end_names(&subject->request);
    }
    return are_withdrawn;
}

/* Why the file is of no use, or NULL. */
static const char *why_useless(const struct snapshot *snapshot, bool had_calls)
{
    if (!snapshot->stored.path)
        return "the store cannot be written";
    if (takes_part_of_store(snapshot, TOO_LARGE_PER_STORE))
        return "it would take over a quarter of --store-size";
    return had_calls ? NULL : "it had no CUDA call";
}

static void finish(struct snapshot *snapshot)
{
    bool had_calls = has_calls(snapshot);

    read_losses(snapshot, record_losses);
    recorder_abandon_symbols(snapshot->recorder);
    recorder_finish(snapshot->recorder, 0);

    const char *why = why_useless(snapshot, had_calls);
    vec_each (subject, &snapshot->subjects)
        if (why && !subject->why_left_out)
            subject->why_left_out = format_text("%s", why);
    snapshot->path = why ? NULL : format_text("%s", snapshot->stored.path);
    store_finish(snapshot->rotation->store, &snapshot->stored, !why);
    snapshot->stage = SNAPSHOT_OVER;
}

bool snapshot_poll(struct snapshot *snapshot)
{
    if (snapshot->stage == SNAPSHOT_OVER)
        return true;
    recorder_poll(snapshot->recorder);

    bool are_withdrawn = tend_requests(snapshot), is_late = now_ns() >= snapshot->deadline_ns;
    if (snapshot->stage == SNAPSHOT_ASKING && (take_answers(snapshot) || is_late))
        end_asking(snapshot, "no safe moment came for CUPTI to start");
    else if (snapshot->stage == SNAPSHOT_TRACING && is_late)
        wind_down(snapshot);
    else if (snapshot->stage == SNAPSHOT_WINDING_DOWN &&
             (recorder_wind_down(snapshot->recorder) || is_late))
        enter(snapshot, SNAPSHOT_ENDING, SYMBOLS_NS);
    else if (snapshot->stage == SNAPSHOT_ENDING && are_withdrawn &&
             (is_late || !recorder_progress(snapshot->recorder).awaits_symbols))
        finish(snapshot);
    return snapshot->stage == SNAPSHOT_OVER;
}

void snapshot_stop(struct snapshot *snapshot)
{
    if (snapshot->stage == SNAPSHOT_OVER)
        return;
    vec_each (subject, &snapshot->subjects)
        if (!has_calls(snapshot) && !subject->why_left_out)
            subject->why_left_out = format_text("the collector was stopped");
    snapshot->stage = SNAPSHOT_ENDING;
    tend_requests(snapshot);
    finish(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    vec_each (subject, &snapshot->subjects) {
        subject->entry->holders--;
        free(subject->why_left_out);
    }
    vec_free(&snapshot->subjects);
    free(snapshot->path);
    free(snapshot);
}
