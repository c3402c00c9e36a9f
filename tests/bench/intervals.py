"""Ratios of step times as percentages, with 95% intervals."""

import math
import statistics

TRIM = 0.1  # of the values, at each end
BATCHES = 20


def with_interval(change, *groups):
    freedom = min(map(len, groups)) - 1
    students_t = 1.96 + 2.4 / freedom + 3 / freedom**2
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in groups))
    return f"{100 * change:+.2f} ± {100 * students_t * error:.2f}"


def slowdown(ratios):
    return with_interval(statistics.mean(ratios) - 1, ratios)


def trimmed(values):
    """Stand-ins, in the same order, whose mean and spread are those of the trimmed mean."""
    ordered, cut = sorted(values), int(len(values) * TRIM)
    kept = ordered[cut : len(ordered) - cut]
    clamped = [min(max(value, kept[0]), kept[-1]) for value in values]
    level, centre = statistics.fmean(kept), statistics.fmean(clamped)
    return [level + (value - centre) * len(values) / len(kept) for value in clamped]


def batches(values):
    """Means of consecutive values. Neighbours share a core's slow spells, and these much less."""
    count = min(len(values), BATCHES)
    edges = [len(values) * number // count for number in range(count + 1)]
    return [statistics.fmean(values[first:last]) for first, last in zip(edges, edges[1:])]
