#include "collector/serve/page_query.h"

#include <math.h>

#include "collector/serve/tail.h"
#include "common/values.h"

#define COMPLAIN(query, ...) snprintf((query)->problem, sizeof(query)->problem, __VA_ARGS__)

enum {
    LONGEST_SPAN_SECONDS = 3600,
    DAY_SECONDS = 86400,
    LONGEST_MOMENT = 63,
};

struct label as_utc(double unix_time)
{
    struct label label = {""};
    struct tm utc;

    if (gmtime_r(&(time_t){(time_t)unix_time}, &utc))
        strftime(label.text, sizeof label.text, "%Y-%m-%d %H:%M:%S UTC", &utc);
    return label;
}

/* What follows a time of day: any fraction of a second, and then nothing, UTC, Z or +02:00. */
static bool parse_zone(const char *text, long *seconds_ahead)
{
    struct tm zone = {0};

    if (*text == '.')
        text += 1 + strspn(text + 1, "0123456789");
    if (!value_is(text, "") && !value_is(text, "utc")) {
        text = strptime(text, " %z", &zone);
        if (!text || *text)
            return false;
    }
    *seconds_ahead = zone.tm_gmtoff;
    return true;
}

/* A time without a date is the last such moment. */
static bool parse_date_and_time(const char *text, int64_t now, int64_t *moment)
{
    struct tm date = {0}, clock = {0};
    const char *after_date = strptime(text, "%Y-%m-%d", &date);
    const char *rest = after_date ? after_date + (*after_date == 'T') : text;
    int day = date.tm_mday;
    long seconds_ahead;

    rest = strptime(rest, " %H:%M", &clock);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &clock);
    if (!rest || !parse_zone(rest, &seconds_ahead))
        return false;

    int64_t seconds = (clock.tm_hour * 60 + clock.tm_min) * 60 + clock.tm_sec - seconds_ahead;
    if (!after_date) {
        *moment = now - ((now - seconds) % DAY_SECONDS + DAY_SECONDS) % DAY_SECONDS;
        return true;
    }
    *moment = timegm(&date) + seconds;
    return date.tm_mday == day; /* timegm turns February 30 into a day of March */
}

/* A bare number could as well be a time of day or Unix time, so a unit is needed. */
static bool parse_time_ago(char *text, int64_t now, int64_t *moment)
{
    char *ago = strcasestr(text, "ago");
    double seconds;

    if (ago && value_is(ago, "ago"))
        *ago = '\0';
    if (!parse_number(text, &seconds) || parse_duration(text, &seconds) || seconds < 0)
        return false;
    *moment = now - (int64_t)MIN(seconds, (double)now);
    return true;
}

static void parse_moment(struct page_query *query, const char *typed, int64_t now)
{
    char text[LONGEST_MOMENT + 1];
    size_t length;
    const char *start = value_trim(typed, &length);
    int64_t moment = 0;

    if (!length || value_is(typed, "now"))
        return;
    snprintf(text, sizeof text, "%.*s", (int)length, start);
    if (length > LONGEST_MOMENT ||
        !(parse_date_and_time(text, now, &moment) || parse_time_ago(text, now, &moment)) ||
        moment < DAY_SECONDS)
        COMPLAIN(query,
                 "\"%.*s\" is not a moment. Give one in UTC, as in 2026-01-31 09:30 or 09:30:15, "
                 "or say how long ago it was, as in 10m.",
                 (int)MIN(length, LONGEST_MOMENT), start);
    else if (moment > now)
        COMPLAIN(query, "%s has not come yet: it is now %s.", as_utc((double)moment).text,
                 as_utc((double)now).text);
    else
        query->at = moment;
}

void page_query_parse(struct page_query *query, const char *at, const char *span,
                      const char *timeline, int64_t now)
{
    double seconds = TAIL_SECONDS;

    *query = (struct page_query){.span_seconds = TAIL_SECONDS};
    if (span && (parse_duration(span, &seconds) || seconds < 1 || seconds > LONGEST_SPAN_SECONDS))
        COMPLAIN(query, "The span must be a time from 1s to 1h, such as 30s or 5m.");
    else
        query->span_seconds = lround(seconds);
    if (timeline && at)
        COMPLAIN(query, "Ask for a moment or for a timeline, not for both.");
    else if (timeline && (!*timeline || strlen(timeline) >= sizeof query->timeline))
        COMPLAIN(query, "That is not the name of a timeline in the store.");
    else if (timeline)
        memcpy(query->timeline, timeline, strlen(timeline));
    else if (at)
        parse_moment(query, at, now);
}
