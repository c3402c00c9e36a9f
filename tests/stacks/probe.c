/* The agent's stack walker as a library of its own, which probe.py calls in place of a launch. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/base/memory.h"
#include "agent/stack/autograd.h"
#include "agent/stack/parameters.h"
#include "agent/stack/ranges.h"
#include "agent/stack/stack.h"

struct probe {
    struct stack_walker walker; /* begins with what probe.py reads of the autograd node */
    struct stack_owner owner;
    struct parameters parameters;
    int file;
};

void probe_init(void);
struct probe *probe_new(void);
size_t probe_capture(struct probe *probe, const struct probe *other, char *out, size_t room);
size_t probe_compiled_modules(struct probe *probe, const char *kernel, char *out);
void probe_note(struct probe *probe);
bool probe_is_running(const struct probe *probe);
bool probe_has_python(const struct probe *probe);
bool probe_is_pytorch_unreadable(void);
void probe_push(const char *name);
void probe_pop(void);
void probe_refresh(void);
struct probe *probe_start_native_thread(int file);
void probe_read_with_frame_pointer(int file);

void probe_init(void)
{
    stack_init();
    ranges_prepare();
}

void probe_refresh(void)
{
    stack_refresh();
}

struct probe *probe_new(void)
{
    struct probe *probe = memory_reserve(sizeof *probe);

    stack_walker_reset(&probe->walker);
    return probe;
}

size_t probe_capture(struct probe *probe, const struct probe *other, char *out, size_t room)
{
    return other ? stack_capture_other(&probe->walker, &other->owner, out, room)
                 : stack_capture(&probe->walker, out, room);
}

/* As for a census, with each model read once. `out` has room for a whole message. */
size_t probe_compiled_modules(struct probe *probe, const char *kernel, char *out)
{
    struct stack_walker *walker = &probe->walker;
    struct compiled_call call;
    size_t size = 0;

    stack_capture(walker, out, GPUTAP_MESSAGE_MAX);
    if (compiled_find_call(&walker->compiled, &walker->frames, walker->autograd.is_backward, &call))
        size = parameters_put_modules(&probe->parameters, &call, kernel, out);
    return size;
}

void probe_note(struct probe *probe)
{
    stack_owner_note(&probe->owner);
}

bool probe_is_running(const struct probe *probe)
{
    return stack_owner_is_running(&probe->owner);
}

bool probe_has_python(const struct probe *probe)
{
    return stack_owner_has_python(&probe->owner);
}

bool probe_is_pytorch_unreadable(void)
{
    return autograd_is_unreadable();
}

void probe_push(const char *name)
{
    ranges_push(NULL, name);
}

void probe_pop(void)
{
    ranges_pop(NULL);
}

/* An array of a size that is not constant makes any compiler keep a frame pointer. */
__attribute__((noinline)) void probe_read_with_frame_pointer(int file)
{
    char bytes[file + 1];

    if (read(file, bytes, sizeof bytes) < 0)
        abort();
}

static void *run_native_thread(void *argument)
{
    struct probe *probe = argument;

    ranges_push(NULL, "native");
    stack_owner_note(&probe->owner);
    probe_read_with_frame_pointer(probe->file);
    ranges_pop(NULL);
    return NULL;
}

/* A thread that Python does not know, which ends when it has read from `file`. */
struct probe *probe_start_native_thread(int file)
{
    struct probe *probe = probe_new();
    pthread_t thread;

    probe->file = file;
    if (pthread_create(&thread, NULL, run_native_thread, probe))
        abort();
    pthread_detach(thread);
    return probe;
}
