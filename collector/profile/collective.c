#include "collector/profile/collective.h"

#include "collector/import/collective.h"
#include "collector/profile/stacks.h"

uint32_t collective_kind(struct profile *profile, uint32_t name)
{
    const char *text = profile_text(profile, name);

    if (!is_collective_kernel(text))
        return 0;

    const char *kind = collective_kind_in(text);
    kind = *kind ? kind : "Unknown";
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
