/* Libraries that only `serve` needs are loaded when it starts, so that gputap runs without them. */
#pragma once

#include "collector/util/imports.h"

/*
 * Looks where the system keeps libraries, then in ../lib/gputap beside this program. `package` is
 * named in the error, which it reports.
 */
int dynamic_load(const char *soname, const char *package, const struct import *imports,
                 size_t count);
