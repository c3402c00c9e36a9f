/* Compile-time checks that one of gputap's declarations agrees with a vendor's. */
#pragma once

#include <stddef.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD(ours, field, theirs, their_field)                                                    \
    _Static_assert(offsetof(struct ours, field) == offsetof(theirs, their_field) &&                \
                       sizeof(((struct ours *)0)->field) == sizeof(((theirs *)0)->their_field),    \
                   #ours "." #field)
