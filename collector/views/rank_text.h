/* A job's ranks side by side, and its collectives, as text. */
#pragma once

#include "collector/views/views.h"

/* `follows_findings` leaves out what a finding has said already. */
void put_ranks_text(FILE *out, const struct report *report, const struct view_options *options,
                    bool follows_findings);
void put_collectives_text(FILE *out, const struct report *report,
                          const struct view_options *options);
