#include "collector/util/units.h"

#include <math.h>
#include <stdio.h>

#include "common/base.h"

struct label as_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct label label;
    size_t unit = 0;

    for (; ns >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        ns /= 1000;

    int decimals = unit == 0 || ns >= 99.95 ? 0 : ns >= 9.995 ? 1 : 2;
    snprintf(label.text, sizeof label.text, "%.*f %s", decimals, MIN(ns, 1e30), units[unit]);
    return label;
}

struct label as_count(double count)
{
    struct label label = {{0}};
    char digits[32];
    int length = snprintf(digits, sizeof digits, "%.0f", CLAMP(count, 0, 1e30));
    char *at = label.text;

    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *at++ = ',';
        *at++ = digits[i];
    }
    return label;
}

struct label as_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    struct label label;
    size_t unit = 0;

    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    snprintf(label.text, sizeof label.text, "%.3g %s", bytes, units[unit]);
    return label;
}

struct label as_percent(double share)
{
    struct label label = {"-"};

    if (!isnan(share))
        snprintf(label.text, sizeof label.text, "%.0f%%", 100 * share);
    return label;
}
