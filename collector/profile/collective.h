/* Tells which collective a kernel of NCCL's or RCCL's runs. */
#pragma once

#include "collector/profile/profile.h"

/* "AllReduce" and the like, from a kernel's name; 0 for any other kernel. Both are string ids. */
uint32_t collective_kind(struct profile *profile, uint32_t name);

/* From the stack's collective frame. Without one, only the kind is known. */
struct collective collective_of(const struct profile *profile, uint32_t variant, uint32_t stack);
