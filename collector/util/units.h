/* Times and counts, as people read them. */
#pragma once

/* Returned by value, so that several can be used in one printf. */
struct label {
    char text[48];
};

struct label as_time(double ns);       /* 1.23 ms */
struct label as_count(double count);   /* 1,234,567 */
struct label as_bytes(double bytes);   /* 8.2 MB */
struct label as_percent(double share); /* 42%, or a dash for NAN */
