#include "agent/sources/captured/captured.h"

#include "agent/base/driver.h"
#include "agent/base/graph_ids.h"
#include "agent/base/options.h"
#include "agent/cupti/session.h"
#include "agent/sources/census.h"
#include "common/base.h"

/* Stacks may cost this much at once. After that they get a share of the budget. */
#define CREDIT_NS 250e6
#define ALWAYS_CREDIT_NS 10e9
#define BUDGET_SHARE 0.1

struct capture {
    uint64_t id;       /* the driver's */
    const void *graph; /* that it builds; NULL once the handle has been seen to be another's */
    uint32_t graph_id; /* of the executable graph that was last made from it, or 0 */
    bool is_sent;
    struct census launches;
};

struct captured {
    struct source source;
    struct stack_store store;

    /* Guarded by the store's lock. */
    struct stack_debt debt;
    size_t count;
    struct capture captures[4096];
};

static struct captured *captured_of(struct source *source)
{
    return (struct captured *)source;
}

/* A resident CUPTI numbers graphs in its own way. */
static bool is_watching(const struct captured *captured)
{
    const struct cupti_session *session = session_of(&captured->source);

    return (!session || cupti_is_visit(session)) && options.stacks && agent.state != GPUTAP_OFF &&
           (options.always_watches_captures || captured->source.is_running);
}

static bool has_credit(struct captured *captured, uint64_t now)
{
    return stack_debt_pay(&captured->debt, now, BUDGET_SHARE) <
           (options.always_watches_captures ? ALWAYS_CREDIT_NS : CREDIT_NS);
}

static struct capture *latest_of(struct captured *captured, const void *graph)
{
    for (size_t i = captured->count; i-- > 0;)
        if (captured->captures[i].graph == graph)
            return &captured->captures[i];
    return NULL;
}

/* A capture that has begun is finished, even past the credit. NULL if this one is not followed. */
static struct capture *find_capture(struct captured *captured, uint64_t id, const void *graph,
                                    bool is_first, uint64_t now)
{
    struct capture *capture = latest_of(captured, graph);

    if (capture && capture->id == id)
        return capture;
    if (capture)
        capture->graph = NULL;
    if (!is_first || !has_credit(captured, now) || captured->count == COUNT_OF(captured->captures))
        return NULL;
    capture = &captured->captures[captured->count++];
    *capture = (struct capture){.id = id, .graph = graph};
    return capture;
}

static void on_capture(struct source *self, struct thread *thread, const struct launch *launch)
{
    struct captured *captured = captured_of(self);

    if (!is_watching(captured))
        return;

    uint64_t *last_id = thread_part(thread, self->thread_offset), start_ns = now_ns();
    void *graph = NULL;
    __u64 id = 0;
    int status;

    if (driver.StreamGetCaptureInfo_v3(launch->stream, &status, &id, &graph, NULL, NULL, NULL) ||
        !graph)
        return;
    pthread_mutex_lock(&captured->store.lock);
    struct capture *capture = find_capture(captured, id, graph, *last_id != id + 1, start_ns);
    pthread_mutex_unlock(&captured->store.lock);
    *last_id = id + 1;
    if (!capture)
        return;

    const struct name *name = name_intern(driver_kernel_name(launch->handle));
    census_add(&captured->store, &capture->launches, launching(self->context, thread),
               (struct gputap_site){.name = name_id(name)}, name, 0);
    pthread_mutex_lock(&captured->store.lock);
    stack_debt_add(&captured->debt, start_ns);
    pthread_mutex_unlock(&captured->store.lock);
}

static void on_instantiate(struct source *self, const void *graph, const void *executable)
{
    struct captured *captured = captured_of(self);

    if (!is_watching(captured))
        return;
    pthread_mutex_lock(&captured->store.lock);

    struct capture *capture = latest_of(captured, graph);
    if (capture) {
        capture->graph_id = graph_id_of(executable);
        capture->is_sent = false;
    }
    pthread_mutex_unlock(&captured->store.lock);
}

/* Returns the capture's graph id if it is to be sent now, and else 0. */
static uint32_t take_due(struct captured *captured, struct capture *capture, bool sends_all)
{
    pthread_mutex_lock(&captured->store.lock);

    uint32_t graph_id = sends_all || !capture->is_sent ? capture->graph_id : 0;
    capture->is_sent = true;
    pthread_mutex_unlock(&captured->store.lock);
    return graph_id;
}

/* This comes before the tick's samples, which the collector reads in one pass. */
static void flush(struct source *self)
{
    struct captured *captured = captured_of(self);
    struct parameters parameters = {0};

    if (!self->is_running)
        return;

    bool sends_all = stack_store_renew(&captured->store, &self->context->requests);
    pthread_mutex_lock(&captured->store.lock);
    size_t count = captured->count;
    pthread_mutex_unlock(&captured->store.lock);
    for (struct capture *capture = captured->captures; count--; capture++) {
        uint32_t graph_id = take_due(captured, capture, sends_all);

        if (graph_id)
            census_send(&captured->store, &capture->launches,
                        (struct gputap_anchor){0, graph_id, GPUTAP_ANCHOR_GRAPH}, NULL,
                        &parameters);
    }
    parameters_free(&parameters);
}

static int start(struct source *self)
{
    captured_of(self)->store.epoch_ns = 0;
    flush(self);
    return 0;
}

/* Once the front has gone, graphs get new ids, so what is kept would be of no use. */
static int stop(struct source *self)
{
    struct captured *captured = captured_of(self);

    if (options.always_watches_captures)
        return 0;
    pthread_mutex_lock(&captured->store.lock);
    stack_store_clear(&captured->store);
    memset(captured->captures, 0, captured->count * sizeof captured->captures[0]);
    captured->count = 0;
    pthread_mutex_unlock(&captured->store.lock);
    return 0;
}

const struct source_type captured_source = {
    .size = sizeof(struct captured),
    .thread_size = sizeof(uint64_t), /* the last capture that the thread launched into, plus 1 */
    .is_wanted = has_message_listener,
    .start = start,
    .stop = stop,
    .flush = flush,
    .on_capture = on_capture,
    .on_instantiate = on_instantiate,
};
