#include "agent/stack/nvtx.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/hash.h"
#include "common/nvtx_abi.h"
#include "common/utf8.h"

enum {
    MAX_REGISTERED = 16384
};

struct range {
    const void *domain;
    uint64_t start_ns; /* 0 unless there was an observer at the push */
    char name[NVTX_NAME_MAX];
};

struct range_stack {
    unsigned depth;    /* of `ranges` */
    unsigned overflow; /* pushed on top of those, and not kept */
    struct range ranges[NVTX_MAX_DEPTH];
};

static pthread_key_t key;
static atomic_bool have_key;
static const struct nvtx_observer *_Atomic observer;

/* A registered string's handle is its index here, plus 1. Equal strings share one. */
static char *_Atomic registered[MAX_REGISTERED];

static struct range_stack *own_stack(void)
{
    struct range_stack *stack = pthread_getspecific(key);
    int saved_errno = errno;

    if (!stack && (stack = calloc(1, sizeof *stack)) && pthread_setspecific(key, stack)) {
        free(stack);
        stack = NULL;
    }
    errno = saved_errno;
    return stack;
}

void nvtx_observe(const struct nvtx_observer *next)
{
    observer = next;
}

const char *nvtx_range(unsigned depth)
{
    const struct range_stack *stack = have_key ? pthread_getspecific(key) : NULL;
    return stack && depth < stack->depth ? stack->ranges[stack->depth - 1 - depth].name : NULL;
}

static void copy_text(char name[static NVTX_NAME_MAX], int32_t type, const void *text)
{
    char *end = name;

    if (type == NVTX_REGISTERED)
        text = (uintptr_t)text - 1 < MAX_REGISTERED ? registered[(uintptr_t)text - 1] : NULL;
    if (text && type == NVTX_WIDE) {
        for (const wchar_t *wide = text; *wide && end < name + NVTX_NAME_MAX - UTF8_MAX; wide++)
            end = utf8_put(end, (uint32_t)*wide);
    } else if (text && (type == NVTX_ASCII || type == NVTX_REGISTERED)) {
        end = mempcpy(name, text, strnlen(text, NVTX_NAME_MAX - 1));
    }
    *end = '\0';
}

/* Returns the range's level within its domain, as NVTX asks. */
static int level_of(const struct range_stack *stack, const void *domain)
{
    int level = (int)stack->overflow;

    for (unsigned i = 0; i < stack->depth; i++)
        level += stack->ranges[i].domain == domain;
    return level;
}

static int push(const void *domain, int32_t type, const void *text)
{
    struct range_stack *stack = own_stack();

    if (!stack)
        return NVTX_NOT_TRACKED;

    int level = level_of(stack, domain);
    if (stack->depth == NVTX_MAX_DEPTH) {
        stack->overflow++;
    } else {
        struct range *range = &stack->ranges[stack->depth++];
        const struct nvtx_observer *told = observer;

        range->domain = domain;
        range->start_ns = told ? clock_ns(CLOCK_REALTIME) : 0;
        copy_text(range->name, type, text);
        if (told)
            told->on_range(told->context, range->name, range->start_ns, 0);
    }
    return level;
}

static int domain_push(const void *domain, const struct nvtx_attributes *attributes)
{
    bool whole = attributes && attributes->size >= sizeof *attributes;
    return push(domain, whole ? attributes->message_type : 0, whole ? attributes->message : NULL);
}

/* Each domain nests by itself, so the range to pop need not be the last one pushed. */
static int domain_pop(const void *domain)
{
    struct range_stack *stack = pthread_getspecific(key);

    if (stack && stack->overflow) {
        stack->overflow--;
        return level_of(stack, domain);
    }
    for (unsigned i = stack ? stack->depth : 0; i-- > 0;) {
        if (stack->ranges[i].domain == domain) {
            const struct nvtx_observer *told = observer;

            if (told)
                told->on_range(told->context, stack->ranges[i].name, stack->ranges[i].start_ns,
                               clock_ns(CLOCK_REALTIME));
            stack->depth--;
            memmove(&stack->ranges[i], &stack->ranges[i + 1],
                    (stack->depth - i) * sizeof stack->ranges[0]);
            return level_of(stack, domain);
        }
    }
    return NVTX_NOT_TRACKED;
}

static int push_attributes(const struct nvtx_attributes *attributes)
{
    return domain_push(NULL, attributes);
}

static int push_ascii(const char *text)
{
    return push(NULL, NVTX_ASCII, text);
}

static int push_wide(const wchar_t *text)
{
    return push(NULL, NVTX_WIDE, text);
}

static int pop(void)
{
    return domain_pop(NULL);
}

static uintptr_t register_text(int32_t type, const void *text)
{
    char name[NVTX_NAME_MAX], *copy = NULL;
    uintptr_t handle = 0;
    int saved_errno = errno;

    copy_text(name, type, text);
    uint64_t first = hash_bytes(name, strlen(name), 0);
    for (uint64_t probe = 0; probe < 64 && !handle; probe++) {
        size_t index = (first + probe) % MAX_REGISTERED;
        char *found = registered[index];
        if (!found && (copy || (copy = strdup(name))) &&
            atomic_compare_exchange_strong(&registered[index], &found, copy)) {
            found = copy;
            copy = NULL;
        }
        if (found && strcmp(found, name) == 0)
            handle = index + 1;
    }
    free(copy);
    errno = saved_errno;
    return handle;
}

static uintptr_t register_ascii(const void *domain, const char *text)
{
    (void)domain;
    return register_text(NVTX_ASCII, text);
}

static uintptr_t register_wide(const void *domain, const wchar_t *text)
{
    (void)domain;
    return register_text(NVTX_WIDE, text);
}

/* A domain needs only to differ from others, which its name's handle does. */
static uintptr_t create_domain_ascii(const char *name)
{
    return register_text(NVTX_ASCII, name);
}

static uintptr_t create_domain_wide(const wchar_t *name)
{
    return register_text(NVTX_WIDE, name);
}

static void create_key(void)
{
    have_key = pthread_key_create(&key, free) == 0;
}

/* NVTX calls this once in each library that uses it. Functions that are not set here do nothing. */
__attribute__((visibility("default"))) int InitializeInjectionNvtx2(nvtx_get_export *get_export);

int InitializeInjectionNvtx2(nvtx_get_export *get_export)
{
    static const struct {
        unsigned module, id;
        void *function;
    } hooks[] = {
        {NVTX_CORE, NVTX_PUSH_ATTRIBUTES, push_attributes},
        {NVTX_CORE, NVTX_PUSH_ASCII, push_ascii},
        {NVTX_CORE, NVTX_PUSH_WIDE, push_wide},
        {NVTX_CORE, NVTX_POP, pop},
        {NVTX_DOMAINS, NVTX_DOMAIN_PUSH, domain_push},
        {NVTX_DOMAINS, NVTX_DOMAIN_POP, domain_pop},
        {NVTX_DOMAINS, NVTX_REGISTER_ASCII, register_ascii},
        {NVTX_DOMAINS, NVTX_REGISTER_WIDE, register_wide},
        {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_ASCII, create_domain_ascii},
        {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_WIDE, create_domain_wide},
    };
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const struct nvtx_callbacks *callbacks = get_export(NVTX_EXPORT_CALLBACKS);

    pthread_once(&once, create_key);
    if (!callbacks || !have_key)
        return 0;
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        void ***table;
        unsigned size;
        if (callbacks->get_table(hooks[i].module, &table, &size) && hooks[i].id < size &&
            table[hooks[i].id])
            *table[hooks[i].id] = hooks[i].function;
    }
    return 1;
}
