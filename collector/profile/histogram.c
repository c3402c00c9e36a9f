#include "collector/profile/histogram.h"

#include "collector/util/vec.h"

enum {
    STEP_BITS = 5,
    STEPS = 1 << STEP_BITS
};

/* Octave 0 holds the values below STEPS; each later one, values twice as large as the last. */
void histogram_add(struct histogram *histogram, uint64_t ns, double weight)
{
    uint64_t value = MIN(ns, ((uint64_t)STEPS << (OCTAVES - 1)) - 1);
    int octave = value < STEPS ? 0 : 64 - STEP_BITS - __builtin_clzll(value);

    if (!histogram->octaves[octave])
        histogram->octaves[octave] = allocate(STEPS, sizeof(double));
    histogram->octaves[octave][(value >> MAX(octave - 1, 0)) % STEPS] += weight;
    histogram->least = histogram->total > 0 ? MIN(histogram->least, ns) : ns;
    histogram->most = MAX(histogram->most, ns);
    histogram->total += weight;
}

void histogram_merge(struct histogram *histogram, const struct histogram *more)
{
    for (int octave = 0; octave < OCTAVES; octave++) {
        if (!more->octaves[octave])
            continue;
        if (!histogram->octaves[octave])
            histogram->octaves[octave] = allocate(STEPS, sizeof(double));
        for (int step = 0; step < STEPS; step++)
            histogram->octaves[octave][step] += more->octaves[octave][step];
    }
    if (more->total > 0)
        histogram->least = histogram->total > 0 ? MIN(histogram->least, more->least) : more->least;
    histogram->most = MAX(histogram->most, more->most);
    histogram->total += more->total;
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
    double left = fraction * histogram->total;

    for (int octave = 0; octave < OCTAVES; octave++) {
        for (uint64_t step = 0; histogram->octaves[octave] && step < STEPS; step++) {
            left -= histogram->octaves[octave][step];
            if (left > 0)
                continue;
            uint64_t middle = octave ? ((2 * (STEPS + step) + 1) << octave) / 4 : step;
            return CLAMP(middle, histogram->least, histogram->most);
        }
    }
    return histogram->most;
}

void histogram_free(struct histogram *histogram)
{
    for (int octave = 0; octave < OCTAVES; octave++)
        free(histogram->octaves[octave]);
}
