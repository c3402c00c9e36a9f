/*
 * Sends PC samples, with their source lines, as messages and through Parca's probes. Worker only.
 */
#pragma once

#include <gputap/pc_samples.h>

#include "agent/cupti/pc_sampler.h"
#include "agent/output/probes.h"
#include "agent/sources/pc/cubins.h"

enum {
    PARCA_NAME_BYTES = 64
};

struct pc_sender {
    struct cubins cubins;
    struct {
        struct gputap_pc_samples fixed;
        struct gputap_pc_sample at[750];
    } message;
    const struct name *reasons[MOST_REASONS]; /* of the sampler at hand; NULL if not sampled */
    char scratch[GPUTAP_NAME_MAX];

    /* Parca's collector reads past the used part of both. */
    _Alignas(128) const struct cupti_pc *batch[ACTIVITY_BATCH_MAX + ACTIVITY_BATCH_PADDING];
    char parca_reasons[MOST_REASONS][PARCA_NAME_BYTES];
};

/*
 * Fetches all of a sampler's samples, and sends them or else only their number. Returns how many
 * pairs of instruction and stall reason were sent. See `failure` in the sampler afterwards.
 */
uint64_t samples_send(struct pc_sender *sender, struct cupti_session *session,
                      struct pc_sampler *sampler, bool sends);

/* Fires stall_reason_map and gpu_config, if the sampler has ever been enabled. */
void samples_announce(struct pc_sender *sender, const struct pc_sampler *sampler);

void samples_send_problem(struct pc_sender *sender, const char *problem);
