#include "tests/sim/driver/calls.h"

#include <pthread.h>

#include "tests/sim/driver/gpu.h"

/* Threads inside the driver. Each counts itself in one of these, so that they seldom share one. */
static struct seat {
    _Alignas(64) atomic_int inside;
} seats[64];

static atomic_int in_graph_calls;
static atomic_bool is_started, do_graphs_always_race, is_exclusive;
static _Atomic uint64_t launch_ns;
static pthread_key_t exit_key;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct caller {
    struct seat *seat;
    struct call *call;
    int graph_calls;
    struct sim_intent intent;
} self;

void driver_lock(void)
{
    pthread_mutex_lock(&lock);
}

void driver_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A thread can be cancelled inside a call. */
static void forget_thread(void *unused)
{
    (void)unused;
    if (self.call)
        self.seat->inside--;
    if (self.graph_calls)
        in_graph_calls--;
    self = (struct caller){.seat = self.seat};
}

static void forget_other_threads(void)
{
    for (struct seat *seat = seats; seat < seats + COUNT_OF(seats); seat++)
        seat->inside = seat == self.seat && self.call;
    in_graph_calls = self.graph_calls > 0;
    driver_unlock();
}

__attribute__((constructor)) static void watch_threads(void)
{
    pthread_key_create(&exit_key, forget_thread);
    pthread_atfork(driver_lock, driver_unlock, forget_other_threads);
}

void calls_start(void)
{
    sim_hooks.next_correlation_id = (uint32_t)sim_setting("SIM_FIRST_ID", 1);
    do_graphs_always_race = sim_setting("SIM_GRAPH_RACE", 0);
    sim_hooks.call_ns = sim_setting("SIM_CALL_NS", 0);
    launch_ns = sim_setting("SIM_LAUNCH_NS", 0);
    is_started = true;
}

struct sim_intent *sim_intent(void)
{
    return &self.intent;
}

bool sim_is_another_thread_inside(void)
{
    int count = 0;

    for (size_t i = 0; i < COUNT_OF(seats); i++)
        count += seats[i].inside;
    return count > (self.call != NULL);
}

bool sim_is_another_thread_in_graph_call(void)
{
    return in_graph_calls > (self.graph_calls > 0);
}

static uint32_t correlation_id_of(struct sim_call *call)
{
    struct sim_call *owner = self.intent.call ?: call;

    if (!owner->has_correlation_id)
        owner->data.correlation_id = sim_hooks.next_correlation_id++;
    owner->has_correlation_id = true;
    return owner->data.correlation_id;
}

uint32_t call_correlation_id(void)
{
    return correlation_id_of(&self.call->seen);
}

static cupti_callback *callback_for(enum cupti_domain domain, uint32_t id)
{
    return id && sim_hooks.enabled[domain][id] ? sim_hooks.callback : NULL;
}

/* Each callback is decided by itself: one that is turned on mid-call has an exit and no entry. */
void sim_notify(struct sim_call *call, uint32_t site)
{
    cupti_callback *callback = callback_for(call->domain, call->id);

    if (!callback)
        return;
    call->data.correlation_id = correlation_id_of(call);
    call->data.context = context_if_current();
    call->data.context_id = (uint32_t)(sim_device_of(call->data.context) + 1);
    call->data.site = site;
    call->data.result = site == CUPTI_EXIT ? &call->result : NULL;
    callback(sim_hooks.user, call->domain, call->id, &call->data);
}

void notify_resource(uint32_t id)
{
    static const struct cupti_module module = {1, sizeof SIM_CUBIN, SIM_CUBIN};
    cupti_callback *callback = callback_for(CUPTI_RESOURCE, id);

    if (callback)
        callback(sim_hooks.user, CUPTI_RESOURCE, id,
                 &(struct cupti_resource){sim_context(0), NULL, &module});
}

void call_touches_graphs(void)
{
    if (self.call->is_graph_call)
        return;
    self.call->is_graph_call = true;
    if (!self.graph_calls++ && in_graph_calls++ && sim_hooks.is_cupti_started &&
        (sim_hooks.cupti_starts > 1 || do_graphs_always_race))
        harm("two threads were in graph calls at once");
}

void call_announce(const void *parameters, const char *symbol)
{
    struct sim_call *seen = &self.call->seen;

    seen->data.parameters = parameters;
    seen->data.symbol = symbol;
    sim_notify(seen, CUPTI_ENTER);
}

bool call_is_per_thread(void)
{
    return self.call->is_per_thread;
}

RARE static void take_seat(void)
{
    static atomic_uint taken;

    self.seat = &seats[taken++ % COUNT_OF(seats)];
    pthread_setspecific(exit_key, &self);
}

void calls_exclude_others(bool excludes)
{
    is_exclusive = excludes;
}

int call_enter(struct call *call)
{
    while (PEEK(is_exclusive) && !self.call)
        sleep_ns(NS_PER_MS);
    if (!self.seat)
        take_seat();
    call->outer = self.call;
    self.call = call;
    if (!call->outer) {
        self.seat->inside++;
        if (sim_hooks.is_finalizing && !pthread_equal(sim_hooks.finalizer, pthread_self()))
            harm("a thread entered the driver during cuptiFinalize");
    }
    if (call->kind == CALL_GRAPH)
        call_touches_graphs();
    if (call->kind != CALL_LAUNCH)
        sim_notify(&call->seen, CUPTI_ENTER);
    return call->kind == CALL_EARLY || is_started ? SIM_OK : SIM_E_NOT_INITIALIZED;
}

int call_leave(struct call *call, int result)
{
    uint64_t call_ns = PEEK(sim_hooks.call_ns);

    if (call_ns && call->kind >= CALL_SLOW)
        sleep_ns(call_ns);
    call->seen.result = result;
    if (call->kind != CALL_LAUNCH) /* whose parameters last only as long as its body */
        sim_notify(&call->seen, CUPTI_EXIT);
    if (call->is_graph_call && !--self.graph_calls)
        in_graph_calls--;
    self.call = call->outer;
    if (!call->outer)
        self.seat->inside--;
    return result;
}

int call_conclude(int result)
{
    if (launch_ns)
        sleep_ns(launch_ns);
    self.call->seen.result = result;
    sim_notify(&self.call->seen, CUPTI_EXIT);
    return result;
}
