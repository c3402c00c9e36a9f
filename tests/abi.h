/* Compile-time checks that one of gputap's declarations agrees with a vendor's. */
#pragma once

#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD_SIZE(type, field) sizeof(__typeof__(((type *)0)->field))
#define FIELD(ours, field, theirs, their_field)                                                    \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field) &&                \
                       FIELD_SIZE(struct ours, field) == FIELD_SIZE(theirs, their_field),          \
                   #ours "." #field)
