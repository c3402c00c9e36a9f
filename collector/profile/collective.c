#include "collector/profile/collective.h"

#include "collector/profile/stacks.h"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

uint32_t collective_kind(struct profile *profile, uint32_t name)
{
    static const char *const kinds[] = {"AllReduce", "AllGather", "ReduceScatter", "AllToAll",
                                        "SendRecv",  "Broadcast", "Reduce"};
    const char *text = profile_text(profile, name), *kind = "Unknown";

    text += starts_with(text, "void ") ? strlen("void ") : 0;
    if (!starts_with(text, "nccl") && !starts_with(text, "rccl") && !starts_with(text, "msccl"))
        return 0;
    for (size_t i = COUNT_OF(kinds); i-- > 0;)
        if (memmem(text, strcspn(text, "("), kinds[i], strlen(kinds[i])))
            kind = kinds[i];
    return table_intern(&profile->strings, kind, strlen(kind));
}

struct collective collective_of(const struct profile *profile, uint32_t variant, uint32_t stack)
{
    const struct frame *frame;

    each_frame (frame, profile, stack)
        if (frame->fields.kind == GPUTAP_FRAME_COLLECTIVE && frame->fields.name)
            return (struct collective){frame->fields.name, frame->fields.file,
                                       frame->fields.position, .bytes = frame->bytes};
    return (struct collective){.kind = profile->variants.at[variant].collective};
}
