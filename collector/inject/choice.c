#include "collector/inject/choice.h"

#include "collector/inject/filters.h"
#include "collector/inject/hazards.h"

#ifdef __x86_64__

#define PAUSE_NS (2 * NS_PER_MS)
#define PATIENCE_NS (2 * NS_PER_S)
#define LONGEST_PATIENCE_NS (20 * NS_PER_S)

enum {
    /* A stop can cut a running thread's system call short, so these look only for waiting ones. */
    GENTLE_ROUNDS = 10,
    LEAST_ROUNDS = 500, /* however slow the machine is */
    NOT_YET = 1,
};

struct search {
    struct subject *subject;
    struct threads threads;
    unsigned most_filters;
    const char *hazard; /* of the first thread that had one */
    uint64_t last_look; /* at the dynamic loader */
    bool is_dlopen_alive;
};

static int check_threads(struct search *search)
{
    struct subject *subject = search->subject;

    if (!search->threads.count)
        return refuse(subject, "it has ended");
    search->most_filters = 0;
    vec_each (thread, &search->threads) {
        if (thread->tracer)
            return refuse(subject, "PID %d is tracing it; detach that debugger first",
                          thread->tracer);
        if (thread->is_stopped)
            return refuse(subject, "it is stopped; continue it first (kill -CONT %d)",
                          subject->pid);
        if (thread->has_shadow_stack)
            return refuse(subject, "it uses shadow stacks; " RESTART_ADVICE);
        search->most_filters = MAX(search->most_filters, thread->seccomp_filters);
    }
    return 0;
}

static int try_thread(struct search *search, const struct thread *thread, struct borrowed *chosen)
{
    int error = borrow_begin(chosen, search->subject, thread);

    if (error == -EACCES)
        search->hazard = search->hazard ?: "could not be traced, for lack of permission";
    if (error)
        return error == REFUSED ? error : NOT_YET;

    const char *hazard = find_hazard(chosen);
    error = hazard ? NOT_YET : filters_check(chosen);
    if (!error && borrow_secure(chosen))
        return 0;
    search->hazard = search->hazard ?: hazard ?: "had no room on its stack";
    borrow_end(chosen);
    return error ?: NOT_YET;
}

/*
 * The main thread comes last, since a signal for the process would go to another one while it is
 * away. The agent runs on every thread, so the filters that are checked must be the strictest.
 */
static int try_threads(struct search *search, enum activity activity, struct borrowed *chosen)
{
    int result = NOT_YET;

    vec_each (thread, &search->threads)
        if (result == NOT_YET && thread->seccomp_filters == search->most_filters &&
            thread_activity(thread->tid) == activity)
            result = try_thread(search, thread, chosen);
    return result;
}

/* Behind a dlopen that hangs, the borrowed thread could hang too. */
static int try_round(struct search *search, unsigned round, struct borrowed *chosen)
{
    threads_read(&search->threads, search->subject->pid);

    int result = check_threads(search);
    if (result)
        return result;
    search->is_dlopen_alive |= dynamic_loader_is_alive(search->subject, &search->last_look);
    if (!search->is_dlopen_alive)
        return NOT_YET;
    result = try_threads(search, THREAD_WAITING, chosen);
    if (result == NOT_YET && round >= GENTLE_ROUNDS)
        result = try_threads(search, THREAD_RUNNING, chosen);
    return result;
}

static int give_up(const struct search *search)
{
    if (!search->is_dlopen_alive)
        return refuse(search->subject, "one of its threads stays in the dynamic loader; try again");
    if (search->hazard)
        return refuse(search->subject,
                      "no thread came to a safe point; the first one that was tried %s",
                      search->hazard);
    return refuse(
        search->subject,
        "no thread came to a safe point; each is in a system call that a stop could spoil");
}

int choose_thread(struct subject *subject, struct borrowed *chosen)
{
    struct search search = {.subject = subject};
    uint64_t start_ns = now_ns();
    int result;

    for (unsigned round = 0; (result = try_round(&search, round, chosen)) == NOT_YET; round++) {
        if (now_ns() - start_ns > (round < LEAST_ROUNDS ? LONGEST_PATIENCE_NS : PATIENCE_NS))
            break;
        sleep_ns(PAUSE_NS);
    }
    vec_free(&search.threads);
    return result == NOT_YET ? give_up(&search) : result;
}

#endif
