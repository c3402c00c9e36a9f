#include "collector/import/collective.h"

#include <ctype.h>

enum {
    MOST_DIMENSIONS = 16
};

bool is_collective_kernel(const char *name)
{
    name += has_prefix(name, "void ") ? strlen("void ") : 0;
    return has_prefix(name, "nccl") || has_prefix(name, "rccl") || has_prefix(name, "msccl");
}

const char *collective_kind_in(const char *name)
{
    static const char *const kinds[][2] = {
        {"allreduce", "AllReduce"}, {"allgather", "AllGather"}, {"reducescatter", "ReduceScatter"},
        {"alltoall", "AllToAll"},   {"broadcast", "Broadcast"}, {"reduce", "Reduce"},
        {"send", "SendRecv"},       {"recv", "SendRecv"},
    };
    char plain[64] = "";

    for (size_t size = 0; *name && *name != '(' && size < sizeof plain - 1; name++)
        if (*name != '_')
            plain[size++] = (char)tolower((unsigned char)*name);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strstr(plain, kinds[i][0]))
            return kinds[i][1];
    return "";
}

/* PyTorch's names, as "BFloat16", and C++'s, as "c10::BFloat16" or "long int". Only the first. */
static uint64_t element_bytes(const char *types)
{
    static const struct {
        const char *word;
        uint64_t bytes;
    } sizes[] = {{"ComplexDouble", 16},
                 {"complex<double>", 16},
                 {"ComplexHalf", 4},
                 {"complex", 8},
                 {"double", 8},
                 {"long", 8},
                 {"int64", 8},
                 {"half", 2},
                 {"float16", 2},
                 {"short", 2},
                 {"int16", 2},
                 {"float8", 1},
                 {"float4", 1},
                 {"int8", 1},
                 {"byte", 1},
                 {"char", 1},
                 {"bool", 1},
                 {"float", 4},
                 {"int", 4}};
    char type[64];

    snprintf(type, sizeof type, "%.*s", (int)strcspn(types, ","), types);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (strcasestr(type, sizes[i].word))
            return sizes[i].bytes;
    return 0;
}

static uint32_t intern(struct table *texts, const char *text)
{
    return table_intern(texts, text, strlen(text));
}

/* A process group has the same name and description on all its ranks. */
static uint32_t communicator_of(const struct object *event, struct table *texts)
{
    const char *name = object_text(event, MEMBER_GROUP);
    const char *description = object_text(event, MEMBER_GROUP_DESCRIPTION);
    char text[256];

    if (!*name || !*description || strcmp(description, "undefined") == 0)
        return intern(texts, name);
    snprintf(text, sizeof text, "%s (%s)", name, description);
    return intern(texts, text);
}

/* The whole buffer is the larger of the two, except that all-to-all counts what is sent. */
static struct collective_call described(const struct object *event, struct table *texts)
{
    const char *kind = collective_kind_in(object_text(event, MEMBER_COLLECTIVE));
    int64_t in = object_number(event, MEMBER_ELEMENTS_IN);
    int64_t out = strcmp(kind, "AllToAll") == 0 ? 0 : object_number(event, MEMBER_ELEMENTS_OUT);
    int64_t members = object_number(event, MEMBER_GROUP_SIZE);

    return (struct collective_call){
        .bytes =
            (uint64_t)MAX(MAX(in, out), 0) * element_bytes(object_text(event, MEMBER_ELEMENT_TYPE)),
        .kind = intern(texts, kind),
        .communicator = communicator_of(event, texts),
        .members = (uint32_t)MAX(members, 0),
    };
}

/* A range has the shape of its input, which for a gather is only this rank's part. */
static struct collective_call from_range(const struct object *event, struct table *texts)
{
    const char *kind = collective_kind_in(object_text(event, MEMBER_NAME));
    uint32_t dimensions[MOST_DIMENSIONS];
    size_t count = object_numbers(event, MEMBER_INPUT_DIMENSIONS, dimensions, MOST_DIMENSIONS);
    uint64_t bytes = *kind && strcmp(kind, "AllGather") != 0
                         ? element_bytes(object_text(event, MEMBER_INPUT_TYPE))
                         : 0;

    while (count--)
        bytes *= dimensions[count];
    return (struct collective_call){bytes, .kind = intern(texts, kind)};
}

struct collective_call collective_of_event(const struct object *event, struct table *texts)
{
    if (object_has(event, MEMBER_COLLECTIVE))
        return described(event, texts);
    if (has_prefix(object_text(event, MEMBER_NAME), "nccl:"))
        return from_range(event, texts);
    return (struct collective_call){0};
}

void collective_complete(struct collective_call *call, const struct collective_call *other)
{
    *call = (struct collective_call){call->bytes ?: other->bytes, call->kind ?: other->kind,
                                     call->communicator ?: other->communicator,
                                     call->members ?: other->members};
}
