#include "collector/timeline/peers.h"

#include "collector/profile/stacks.h"
#include "collector/util/prefix.h"

bool has_peers(const struct profile *profile, uint32_t process)
{
    const struct jobs *jobs = &profile->jobs;
    uint32_t job = jobs->of_process ? jobs->of_process[process] : NO_ID;

    return profile->processes.at[process].rank != NO_ID ||
           (job != NO_ID && jobs->at[job].processes.count > 1);
}

static bool is_communicating(const struct profile *profile, const struct frame *frame)
{
    static const char *const prefixes[] = {"c10d::", "gloo:", "MPI_", "PMPI_"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (frame->fields.kind == GPUTAP_FRAME_RANGE &&
            has_prefix(profile_text(profile, frame->fields.name), prefixes[i]))
            return true;
        for (uint32_t at = frame->first_symbol; at < frame->first_symbol + frame->symbol_count;
             at++)
            if (has_prefix(profile_text(profile, profile->symbols.at[at].function), prefixes[i]))
                return true;
    }
    return false;
}

/*
 * NCCL's calls only launch, and so they wait for nobody while the thread runs. Under Gloo,
 * DistributedDataParallel waits for the gradients at the end of backward().
 */
bool waits_for_peers(const struct profile *profile, const struct path *path, bool uses_nccl)
{
    bool is_blocked = !(path->host_flags & (GPUTAP_THREAD_IS_RUNNING | GPUTAP_THREAD_WAITS));
    const struct frame *frame;

    if (!has_peers(profile, path->process) || (uses_nccl && !is_blocked))
        return false;
    each_frame (frame, profile, path->stack) {
        if (is_communicating(profile, frame))
            return true;
        if (frame->fields.kind != GPUTAP_FRAME_PYTHON)
            continue;

        const char *file = profile_text(profile, frame->fields.file);
        return is_blocked && (strstr(file, "torch/distributed/distributed_c10d.py") ||
                              (!uses_nccl && strstr(file, "torch/autograd/")));
    }
    return false;
}
