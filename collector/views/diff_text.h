/* `gputap diff` as text, and the sentences that its page repeats. */
#pragma once

#include <stdio.h>

#include "collector/advice/diff.h"

void put_diff_text(FILE *out, const struct diff *diff, bool full_names);

/* Each writes whole lines. The first needs diff_has_steps. */
void put_step_verdict(FILE *out, const struct diff *diff);
void put_verdict(FILE *out, const struct diff *diff);
void put_kernel_counts(FILE *out, const struct diff *diff);
void put_side_total(FILE *out, const struct report *report);

/* "slower", "faster", "new", "gone" or "unchanged". */
const char *change_word(const struct change *change);
