/*
 * The top finding of a recording, as one line. A helper process works it out, since that can take
 * seconds and hundreds of megabytes. No function waits.
 */
#pragma once

#include "collector/util/helper.h"

struct top_finding {
    struct helper helper;
    uint64_t deadline_ns;
    char text[1024]; /* such as "its top finding: ...", once the helper has ended */
};

void top_finding_start(struct top_finding *top, const char *path);

/* Returns true once `text` is there. */
bool top_finding_poll(struct top_finding *top);

/* Gives up, unless `text` is there already, and puts the reason in it. Accepts one that is all
 * zero. */
void top_finding_stop(struct top_finding *top, const char *why);
