/* What `gputap serve` can be told. A field that is zero or NULL takes its default. */
#pragma once

#include "collector/profile/filter.h"
#include "collector/util/vec.h"

#define DEFAULT_LISTEN "127.0.0.1:9464"

struct texts {
    VEC_FIELDS(const char *);
};

struct backend_options {
    const char *url, *token_file, *user, *tenant;
};

struct serve_options {
    const char *listen, *token_file;
    struct texts include, exclude;
    const char *kubelet_logs;
    struct optional metric_kernels;

    const char *store;
    double store_bytes, rotate_seconds;
    const char *look_back; /* a factor, or "off" */
    double look_back_seconds;

    struct backend_options parca, pyroscope;
    struct texts labels;
    const char *push_ca;
    double push_seconds, queue_bytes;
};
