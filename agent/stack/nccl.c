#include "agent/stack/nccl.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "agent/stack/communicators.h"
#include "agent/stack/nccl_payloads.h"
#include "common/base.h"

enum role {
    OTHER,
    STARTS_GROUP,
    ENDS_GROUP,
    COMMUNICATES,
    CREATES,
    DERIVES, /* a communicator from another. A split's or shrink's payload counts the old ranks. */
    DESTROYS,
};

static const struct function {
    const char *name;
    enum role role;
    enum size_meaning meaning;
    const char *kind;
} functions[] = {
    {"", .role = OTHER},
    {"ncclGroupStart", .role = STARTS_GROUP},
    {"ncclGroupEnd", .role = ENDS_GROUP},
    {"ncclGroupSimulateEnd", .role = ENDS_GROUP},
    {"ncclAllReduce", COMMUNICATES, SIZE_OF_BUFFER, "AllReduce"},
    {"ncclBroadcast", COMMUNICATES, SIZE_OF_BUFFER, "Broadcast"},
    {"ncclReduce", COMMUNICATES, SIZE_OF_BUFFER, "Reduce"},
    {"ncclAllGather", COMMUNICATES, SIZE_PER_MEMBER, "AllGather"},
    {"ncclReduceScatter", COMMUNICATES, SIZE_PER_MEMBER, "ReduceScatter"},
    {"ncclAlltoAll", COMMUNICATES, SIZE_PER_MEMBER, "AllToAll"},
    {"ncclGather", COMMUNICATES, SIZE_PER_MEMBER, "Gather"},
    {"ncclScatter", COMMUNICATES, SIZE_PER_MEMBER, "Scatter"},
    {"ncclSend", COMMUNICATES, SIZE_SENT, "Send"},
    {"ncclRecv", COMMUNICATES, SIZE_RECEIVED, "Recv"},
    {"ncclCommInitAll", .role = CREATES},
    {"ncclCommInitRank", .role = CREATES},
    {"ncclCommInitRankScalable", .role = CREATES},
    {"ncclCommSplit", .role = DERIVES},
    {"ncclCommShrink", .role = DERIVES},
    {"ncclCommGrow", .role = DERIVES},
    {"ncclCommDestroy", .role = DESTROYS},
    {"ncclCommAbort", .role = DESTROYS},
};

/* One thread's. */
struct caller {
    unsigned depth;  /* of its ranges in NCCL's domain */
    unsigned groups; /* that it has started and not ended */
    struct collective_sum sum;

    /* The call that it is in, other than a group's start or end. Calls inside that are NCCL's. */
    const struct function *function; /* or NULL */
    unsigned function_depth;
    struct nccl_payload payload;
};

static pthread_key_t key;
static atomic_bool have_key;

static void create_key(void)
{
    have_key = pthread_key_create(&key, free) == 0;
}

bool nccl_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, create_key);
    return have_key;
}

/* Several functions have a twin that also takes a configuration. */
uint8_t nccl_function_of(const char *name)
{
    for (size_t i = 1; i < COUNT_OF(functions); i++) {
        size_t length = strlen(functions[i].name);

        if (strncmp(name, functions[i].name, length) == 0 &&
            (!name[length] || strcmp(name + length, "Config") == 0))
            return (uint8_t)i;
    }
    return 0;
}

RARE static struct caller *new_caller(void)
{
    int saved_errno = errno;
    struct caller *caller = calloc(1, sizeof *caller);

    if (caller && pthread_setspecific(key, caller)) {
        free(caller);
        caller = NULL;
    }
    errno = saved_errno;
    return caller;
}

static void add_present_call(const struct caller *caller, struct collective_sum *sum)
{
    const uint64_t *fields = caller->payload.fields;

    collective_sum_add(sum,
                       &(struct collective_call){caller->function->kind, caller->function->meaning,
                                                 fields[NCCL_COMMUNICATOR], fields[NCCL_BYTES]});
}

void nccl_enter(uint8_t number, const struct nvtx_payload *data)
{
    const struct function *function = &functions[number];
    struct caller *caller = pthread_getspecific(key) ?: new_caller();

    if (!caller)
        return;
    caller->depth++;
    if (function->role == STARTS_GROUP) {
        caller->groups++;
    } else if (function->role == ENDS_GROUP) {
        caller->groups -= caller->groups != 0;
    } else if (function->role != OTHER && !caller->function) {
        caller->function = function;
        caller->function_depth = caller->depth;
        caller->payload = (struct nccl_payload){0};
        nccl_payloads_read(data, &caller->payload);
        if (function->role == COMMUNICATES)
            add_present_call(caller, &caller->sum);
    }
}

/* Older versions give the payload as the call begins, and newer ones as it ends. */
RARE static void note_communicator(struct caller *caller, const struct nvtx_payload *data)
{
    const uint64_t *fields = caller->payload.fields;
    enum role role = caller->function->role;

    nccl_payloads_read(data, &caller->payload);

    uint64_t hash = fields[NCCL_COMMUNICATOR], members = fields[NCCL_RANKS] ?: fields[NCCL_DEVICES];
    if (role == DESTROYS) {
        communicators_remove(hash);
        return;
    }
    communicators_add(hash, role == CREATES && members <= INT32_MAX ? (uint32_t)members : 0);
    communicators_add_devices(
        fields[NCCL_DEVICE], caller->payload.present >> NCCL_DEVICE & 1 ? 1 : fields[NCCL_DEVICES]);
}

/* Outside any group, NCCL has launched all that it was asked for by the time it returns. */
void nccl_leave(const struct nvtx_payload *data)
{
    struct caller *caller = pthread_getspecific(key);

    if (!caller || !caller->depth)
        return;
    if (caller->function && caller->depth == caller->function_depth) {
        if (caller->function->role != COMMUNICATES)
            note_communicator(caller, data);
        caller->function = NULL;
    }
    if (!--caller->depth && !caller->groups)
        caller->sum = (struct collective_sum){0};
}

/* Inside a group only a communicator of one rank launches, and for the present call alone. */
bool nccl_find_collective(struct collective *collective)
{
    const struct caller *caller = have_key ? pthread_getspecific(key) : NULL;

    if (!caller || !caller->depth)
        return false;

    struct collective_sum sum = caller->groups ? (struct collective_sum){0} : caller->sum;
    if (caller->groups && caller->function && caller->function->role == COMMUNICATES)
        add_present_call(caller, &sum);
    if (sum.calls)
        *collective = collective_of_sum(&sum);
    return sum.calls;
}
