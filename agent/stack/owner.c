#include "agent/stack/owner.h"

#include <unistd.h>

void stack_owner_note(struct stack_owner *owner)
{
    owner->tid = (uint32_t)gettid();
}

bool stack_owner_is_running(const struct stack_owner *owner)
{
    return owner->tid;
}

bool stack_owner_has_python(const struct stack_owner *owner)
{
    return owner->python_thread;
}
