/*
 * The agent as an NVTX tool: turns NVTX's calls and kinds of string into those of ranges.h,
 * and passes on to nccl.h those that are in NCCL's domain.
 */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "agent/stack/nccl.h"
#include "agent/stack/nccl_payloads.h"
#include "agent/stack/ranges.h"
#include "common/base.h"
#include "common/hash.h"
#include "common/nvtx_abi.h"
#include "common/utf8.h"

enum {
    MAX_REGISTERED = 16384
};

/* A registered string's handle is its index here, plus 1. Equal strings share one. */
static char *_Atomic registered[MAX_REGISTERED];

/* By the same index, nccl_function_of each string that NCCL has registered. */
static _Atomic uint8_t nccl_functions[MAX_REGISTERED];
static _Atomic uintptr_t nccl_domain;

static bool is_nccl(const void *domain)
{
    return domain && (uintptr_t)domain == nccl_domain;
}

/* Only a wide string is copied, into `scratch`. */
static const char *name_of(int32_t type, const void *text, char scratch[static NVTX_NAME_MAX])
{
    char *end = scratch;

    if (type == NVTX_REGISTERED)
        text = (uintptr_t)text - 1 < MAX_REGISTERED ? registered[(uintptr_t)text - 1] : NULL;
    if (!text || type != NVTX_WIDE)
        return text && (type == NVTX_ASCII || type == NVTX_REGISTERED) ? text : "";
    for (const wchar_t *wide = text; *wide && end < scratch + NVTX_NAME_MAX - UTF8_MAX; wide++)
        end = utf8_put(end, (uint32_t)*wide);
    *end = '\0';
    return scratch;
}

static int push(const void *domain, int32_t type, const void *text)
{
    char scratch[NVTX_NAME_MAX];
    return ranges_push(domain, name_of(type, text, scratch));
}

static uint64_t start(int32_t type, const void *text)
{
    char scratch[NVTX_NAME_MAX];
    return ranges_start(name_of(type, text, scratch));
}

static int32_t message_type(const struct nvtx_attributes *attributes)
{
    return attributes && attributes->size >= sizeof *attributes ? attributes->message_type : 0;
}

static const void *message(const struct nvtx_attributes *attributes)
{
    return message_type(attributes) ? attributes->message : NULL;
}

/* NCCL names its ranges by registered strings, and gives each at most one payload. */
static void enter_nccl(const struct nvtx_attributes *attributes)
{
    uintptr_t index = (uintptr_t)message(attributes) - 1;

    if (message_type(attributes) != NVTX_REGISTERED || index >= MAX_REGISTERED)
        nccl_enter(0, NULL);
    else if (attributes->payload_type != NVTX_EXTENDED_PAYLOAD || attributes->payload_count < 1)
        nccl_enter(nccl_functions[index], NULL);
    else
        nccl_enter(nccl_functions[index], attributes->payloads);
}

static int domain_push(const void *domain, const struct nvtx_attributes *attributes)
{
    if (is_nccl(domain))
        enter_nccl(attributes);
    return push(domain, message_type(attributes), message(attributes));
}

static int pop_payload(const void *domain, const struct nvtx_payload *payloads, size_t count)
{
    if (is_nccl(domain))
        nccl_leave(count ? payloads : NULL);
    return ranges_pop(domain);
}

static int domain_pop(const void *domain)
{
    return pop_payload(domain, NULL, 0);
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
    return ranges_pop(NULL);
}

static uint64_t start_attributes(const struct nvtx_attributes *attributes)
{
    return start(message_type(attributes), message(attributes));
}

static uint64_t start_ascii(const char *text)
{
    return start(NVTX_ASCII, text);
}

static uint64_t start_wide(const wchar_t *text)
{
    return start(NVTX_WIDE, text);
}

static uint64_t domain_start(const void *domain, const struct nvtx_attributes *attributes)
{
    (void)domain;
    return start_attributes(attributes);
}

static void domain_end(const void *domain, uint64_t id)
{
    (void)domain;
    ranges_end(id);
}

/* No name is looked for in a payload, so such a range has its domain's. */
static int push_payload(const void *domain)
{
    if (is_nccl(domain))
        nccl_enter(0, NULL);
    return push(domain, NVTX_REGISTERED, domain);
}

static uint64_t start_payload(const void *domain)
{
    return start(NVTX_REGISTERED, domain);
}

/* Returns the id that NVTX gives where there is no tool. Other libraries' schemas are not read. */
static uint64_t register_schema(const void *domain, const struct nvtx_schema *schema)
{
    if (is_nccl(domain))
        nccl_payloads_register(schema);
    return 0;
}

static uintptr_t register_text(int32_t type, const void *text)
{
    char scratch[NVTX_NAME_MAX], *copy = NULL;
    const char *name = name_of(type, text, scratch);
    size_t length = strnlen(name, NVTX_NAME_MAX - 1);
    uintptr_t handle = 0;
    int saved_errno = errno;

    uint64_t first = hash_bytes(name, length, 0);
    for (uint64_t probe = 0; probe < 64 && !handle; probe++) {
        size_t index = (first + probe) % MAX_REGISTERED;
        char *found = registered[index];
        if (!found && (copy || (copy = strndup(name, length))) &&
            atomic_compare_exchange_strong(&registered[index], &found, copy)) {
            found = copy;
            copy = NULL;
        }
        if (found && strncmp(found, name, NVTX_NAME_MAX - 1) == 0)
            handle = index + 1;
    }
    free(copy);
    errno = saved_errno;
    return handle;
}

static uintptr_t register_ascii(const void *domain, const char *text)
{
    uintptr_t handle = register_text(NVTX_ASCII, text);

    if (handle && is_nccl(domain))
        nccl_functions[handle - 1] = nccl_function_of(registered[handle - 1]);
    return handle;
}

static uintptr_t register_wide(const void *domain, const wchar_t *text)
{
    (void)domain;
    return register_text(NVTX_WIDE, text);
}

/* A domain needs only to differ from others, which its name's handle does. */
static uintptr_t create_domain_ascii(const char *name)
{
    uintptr_t handle = register_text(NVTX_ASCII, name);

    if (handle && strcmp(registered[handle - 1], NCCL_DOMAIN) == 0 && nccl_prepare())
        nccl_domain = handle;
    return handle;
}

static uintptr_t create_domain_wide(const wchar_t *name)
{
    return register_text(NVTX_WIDE, name);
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
        {NVTX_CORE, NVTX_START_ATTRIBUTES, start_attributes},
        {NVTX_CORE, NVTX_START_ASCII, start_ascii},
        {NVTX_CORE, NVTX_START_WIDE, start_wide},
        {NVTX_CORE, NVTX_END, ranges_end},
        {NVTX_DOMAINS, NVTX_DOMAIN_START, domain_start},
        {NVTX_DOMAINS, NVTX_DOMAIN_END, domain_end},
        {NVTX_DOMAINS, NVTX_DOMAIN_PUSH, domain_push},
        {NVTX_DOMAINS, NVTX_DOMAIN_POP, domain_pop},
        {NVTX_DOMAINS, NVTX_REGISTER_ASCII, register_ascii},
        {NVTX_DOMAINS, NVTX_REGISTER_WIDE, register_wide},
        {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_ASCII, create_domain_ascii},
        {NVTX_DOMAINS, NVTX_CREATE_DOMAIN_WIDE, create_domain_wide},
    };
    const struct nvtx_callbacks *callbacks = get_export(NVTX_EXPORT_CALLBACKS);

    if (!callbacks || !ranges_prepare())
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

/* Likewise for each extension. The payload's functions get more arguments than these hooks read. */
__attribute__((visibility("default"))) int
InitializeInjectionNvtxExtension(const struct nvtx_extension *extension);

int InitializeInjectionNvtxExtension(const struct nvtx_extension *extension)
{
    if (extension->module != NVTX_PAYLOADS || !extension->segment_count ||
        !extension->segments->slot_count || !ranges_prepare())
        return 1; /* NVTX would take 0 to mean that no domain is enabled */

    void **slots = extension->segments->slots;
    if (extension->compatibility >> 8 == NVTX_PAYLOAD_MAJOR)
        slots[NVTX_PAYLOAD_REGISTER] = register_schema;
    if (extension->segments->slot_count <= NVTX_PAYLOAD_END) /* the extension's first version */
        return 1;
    slots[NVTX_PAYLOAD_PUSH] = push_payload;
    slots[NVTX_PAYLOAD_POP] = pop_payload;
    slots[NVTX_PAYLOAD_START] = start_payload;
    slots[NVTX_PAYLOAD_END] = domain_end;
    return 1;
}
