#include "agent/sources/progress/host_threads.h"

#include <dirent.h>
#include <gputap/steps.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/base/options.h"
#include "agent/base/own_thread.h"
#include "agent/output/probes.h"
#include "agent/stack/python_other.h"

static void send_thread(struct host_threads *threads, const struct stack_owner *owner, bool waits)
{
    struct gputap_thread *fixed = &threads->message.fixed;
    uint32_t tid = owner->tid;
    size_t size = sizeof *fixed;

    for (size_t i = 0; i < threads->count; i++)
        if (threads->sent[i] == tid)
            return;
    if (threads->count == MOST_HOST_THREADS || !stack_owner_is_alive(owner))
        return;
    *fixed = (struct gputap_thread){
        MESSAGE_HEAD(GPUTAP_MSG_THREAD, *fixed), tid,
        .flags = (waits ? GPUTAP_THREAD_WAITS : 0) |
                 (stack_owner_is_running(owner) ? GPUTAP_THREAD_IS_RUNNING : 0)};
    stack_owner_read_name(owner, fixed->name, sizeof fixed->name);
    /* A program's main thread may be called anything. */
    if (tid != (uint32_t)getpid() &&
        (strcmp(fixed->name, WORKER_NAME) == 0 || strcmp(fixed->name, DEPUTY_NAME) == 0))
        return;
    threads->sent[threads->count++] = tid;
    if (options.stacks)
        size += stack_capture_other(&threads->walker, owner, threads->message.bytes + size,
                                    sizeof threads->message - size);
    message_send(&fixed->head, size);
}

static void send_python_threads(struct host_threads *threads, bool only_main)
{
    for (struct python_thread thread = {0}; python_next_thread(&thread);) {
        struct stack_owner owner = {.tid = stack_owner_tid_of(thread.handle),
                                    .handle = thread.handle,
                                    .python_thread = thread.state};

        if (!only_main || owner.tid == (uint32_t)getpid())
            send_thread(threads, &owner, false);
    }
}

static void send_other_threads(struct host_threads *threads)
{
    DIR *tasks = opendir("/proc/self/task");

    for (const struct dirent *task; tasks && (task = readdir(tasks));)
        send_thread(threads,
                    &(struct stack_owner){.tid = (uint32_t)strtoul(task->d_name, NULL, 10)}, false);
    if (tasks)
        closedir(tasks);
}

void host_threads_send(struct host_threads *threads, const struct source_context *context,
                       enum thread_scope scope)
{
    struct thread *thread;

    if (!threads->is_ready)
        stack_walker_reset(&threads->walker);
    threads->is_ready = true;
    threads->count = 0;
    for (unsigned i = 0; (thread = thread_at(i)); i++)
        if (thread->taken)
            send_thread(threads, &launching(context, thread)->owner, RELAXED(thread->is_waiting));
    send_python_threads(threads, scope < PYTHON_THREADS);
    send_thread(threads, &(struct stack_owner){.tid = (uint32_t)getpid()}, false);
    if (scope == ALL_THREADS)
        send_other_threads(threads);
}
