"""Ratios of step times as percentages, with 95% intervals."""

import math
import statistics


def with_interval(change, *groups):
    freedom = min(map(len, groups)) - 1
    students_t = 1.96 + 2.4 / freedom + 3 / freedom**2
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in groups))
    return f"{100 * change:+.2f} ± {100 * students_t * error:.2f}"


def slowdown(ratios):
    return with_interval(statistics.mean(ratios) - 1, ratios)


def difference(ratios, reference):
    return with_interval(statistics.mean(ratios) - statistics.mean(reference), ratios, reference)
