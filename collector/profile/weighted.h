/*
 * A sum over one site's samples. What each sample finally stands for depends on its weight and on
 * the site's launch count, which is known only at the end. So the sum is kept in three parts.
 */
#pragma once

struct weighted {
    double plain;  /* of the values */
    double linear; /* of the values times their weights, w */
    double square; /* of the values times w (w - 1), which is 0 for a launch that was sure to be
                      timed */
};

static inline void weighted_add(struct weighted *sum, double weight, double value)
{
    sum->plain += value;
    sum->linear += weight * value;
    sum->square += weight * (weight - 1) * value;
}

/* `factors` has one for each part. */
static inline double weighted_total(struct weighted sum, struct weighted factors)
{
    return sum.plain * factors.plain + sum.linear * factors.linear + sum.square * factors.square;
}
