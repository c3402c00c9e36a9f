/* The program's side of NVTX, as its header-only library does it. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/nvtx_abi.h"
#include "tests/sim/runtime.h"

enum {
    FUNCTIONS = 16
};

static void *functions[NVTX_DOMAINS + 1][FUNCTIONS];
static void *payload_functions[FUNCTIONS];

static int get_table(unsigned module, void ****table, unsigned *size)
{
    static void **addresses[NVTX_DOMAINS + 1][FUNCTIONS];

    for (int id = 1; id < FUNCTIONS; id++)
        addresses[module][id] = &functions[module][id];
    *table = addresses[module];
    *size = FUNCTIONS - 1;
    return 1;
}

static const void *get_export(uint32_t id)
{
    static const struct nvtx_callbacks callbacks = {sizeof callbacks, get_table};
    return id == NVTX_EXPORT_CALLBACKS ? &callbacks : NULL;
}

static void load_tool(void)
{
    const char *path = getenv("NVTX_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_LAZY) : NULL;
    int (*initialize)(nvtx_get_export *) =
        library ? dlsym(library, "InitializeInjectionNvtx2") : NULL;
    int (*extend)(const struct nvtx_extension *) =
        library ? dlsym(library, "InitializeInjectionNvtxExtension") : NULL;
    struct nvtx_segment segment = {.slot_count = FUNCTIONS, .slots = payload_functions};

    if (initialize)
        initialize(get_export);
    if (extend)
        extend(&(struct nvtx_extension){.module = NVTX_PAYLOADS,
                                        .compatibility = 0x103,
                                        .segment_count = 1,
                                        .segments = &segment});
}

static bool has_tool(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_tool);
    return functions[NVTX_CORE][NVTX_POP];
}

#define CALL(module, id, type) ((__typeof__(type))functions[module][id])
#define CALL_EXTENSION(id, type) ((__typeof__(type))payload_functions[id])

static void *domain_handle(const char *domain)
{
    return CALL(NVTX_DOMAINS, NVTX_CREATE_DOMAIN_ASCII, void *(*)(const char *))(domain);
}

/* A range in a domain goes by a registered string, as NCCL's do. */
int sim_range_push_payload(const char *domain, const char *name, const struct nvtx_payload *payload)
{
    struct nvtx_attributes attributes = {.size = sizeof attributes,
                                         .payload_type = payload ? NVTX_EXTENDED_PAYLOAD : 0,
                                         .payload_count = payload != NULL,
                                         .payloads = payload,
                                         .message_type = NVTX_REGISTERED};

    if (!has_tool())
        return NVTX_NOT_TRACKED;
    if (!domain)
        return CALL(NVTX_CORE, NVTX_PUSH_ASCII, int (*)(const char *))(name);

    void *handle = domain_handle(domain);
    attributes.message =
        CALL(NVTX_DOMAINS, NVTX_REGISTER_ASCII, void *(*)(void *, const char *))(handle, name);
    return CALL(NVTX_DOMAINS, NVTX_DOMAIN_PUSH, int (*)(void *, void *))(handle, &attributes);
}

int sim_range_push(const char *domain, const char *name)
{
    return sim_range_push_payload(domain, name, NULL);
}

int sim_range_pop(const char *domain)
{
    if (!has_tool())
        return NVTX_NOT_TRACKED;
    if (!domain)
        return CALL(NVTX_CORE, NVTX_POP, int (*)(void))();
    return CALL(NVTX_DOMAINS, NVTX_DOMAIN_POP, int (*)(void *))(domain_handle(domain));
}

int sim_range_pop_payload(const char *domain, const struct nvtx_payload *payload)
{
    if (!has_tool() || !payload_functions[NVTX_PAYLOAD_POP])
        return NVTX_NOT_TRACKED;
    return CALL_EXTENSION(NVTX_PAYLOAD_POP, int (*)(void *, const void *, size_t))(
        domain_handle(domain), payload, payload != NULL);
}

void sim_schema_register(const char *domain, const struct nvtx_schema *schema)
{
    if (has_tool() && payload_functions[NVTX_PAYLOAD_REGISTER])
        CALL_EXTENSION(NVTX_PAYLOAD_REGISTER, uint64_t(*)(void *, const void *))
    (domain_handle(domain), schema);
}
