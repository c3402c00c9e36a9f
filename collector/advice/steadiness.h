/*
 * Tells a rank that is late again and again from lateness that wanders. If it wandered, any rank
 * could have had any other's figure in each step. Chernoff's bound says how large a sum over the
 * steps chance could then give one of them, whatever the figures' distribution is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `scores` has a row of ranks for each step. Chance takes some rank past the result 2 times in 100
 * at most. */
double most_by_chance(const double *scores, size_t steps, size_t ranks);

/* Whether chance could even make one rank the last in every step. */
bool are_too_few_steps(size_t steps, size_t ranks);
