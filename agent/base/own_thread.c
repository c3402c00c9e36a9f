#include "agent/base/own_thread.h"

#include <errno.h>
#include <pthread.h>

enum {
    STACK_BYTES = 1 << 20
};

int own_thread_start(void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    int error = pthread_attr_init(&attributes);

    if (error)
        return error;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    error = pthread_create(&thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    /* The program's thread-local data comes out of that stack, and may be larger. */
    if (error == EINVAL && !(error = pthread_create(&thread, NULL, function, argument)))
        pthread_detach(thread);
    return error;
}
