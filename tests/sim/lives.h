/* What the files of the program `lives` share. */
#pragma once

#include <stdio.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), _exit(1)))

/* Prints how often each kernel ran, as JSON. */
void be_hostile(double seconds, long thread_count);
