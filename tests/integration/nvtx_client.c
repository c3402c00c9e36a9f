/* Uses NVTX through NVIDIA's own headers, as a library that a test's program loads. */
#include <nvtx3/nvToolsExtPayload.h>

int push_in_domain(const char *name);
int push_payload(void);
int pop_payload(void);
int is_domain_enabled(void);
nvtxRangeId_t start_range(int way);
void end_range(int way, nvtxRangeId_t id);

static nvtxDomainHandle_t domain(void)
{
    return nvtxDomainCreateA("NCCL");
}

static nvtxEventAttributes_t named(const char *name)
{
    return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
}

int push_in_domain(const char *name)
{
    nvtxEventAttributes_t attributes = named(name);
    return nvtxDomainRangePushEx(domain(), &attributes);
}

int push_payload(void)
{
    return nvtxRangePushPayload(domain(), NULL, 0);
}

int pop_payload(void)
{
    return nvtxRangePopPayload(domain(), NULL, 0);
}

int is_domain_enabled(void)
{
    return nvtxDomainIsEnabled(domain());
}

/* `way` picks one of the five functions that start a range. */
nvtxRangeId_t start_range(int way)
{
    nvtxEventAttributes_t plain = named("attributes"), in_domain = named("domain");

    return way == 0   ? nvtxRangeStartA("ascii")
           : way == 1 ? nvtxRangeStartW(L"wide")
           : way == 2 ? nvtxRangeStartEx(&plain)
           : way == 3 ? nvtxDomainRangeStartEx(domain(), &in_domain)
                      : nvtxRangeStartPayload(domain(), NULL, 0);
}

void end_range(int way, nvtxRangeId_t id)
{
    if (way < 3)
        nvtxRangeEnd(id);
    else if (way == 3)
        nvtxDomainRangeEnd(domain(), id);
    else
        nvtxRangeEndPayload(domain(), id, NULL, 0);
}
