#include "collector/inject/inject.h"

#include "collector/capture/survey.h"
#include "collector/inject/injector.h"
#include "collector/util/fail.h"

#define SURVEY_PATIENCE_NS (10 * NS_PER_S)

struct family {
    VEC_FIELDS(pid_t);
};

static int list_family(pid_t ancestor, struct family *family)
{
    struct survey *survey = survey_new(&(struct table){0}, ancestor, 0);
    uint64_t deadline_ns = now_ns() + SURVEY_PATIENCE_NS;

    task_start(&survey->task);
    while (!task_is_done(&survey->task) && now_ns() < deadline_ns)
        sleep_ns(NS_PER_MS);

    int error = task_is_done(&survey->task) ? survey->task.error : -ETIMEDOUT;
    if (!error) {
        table_each (id, &survey->processes) {
            const struct sighting *process = table_value(&survey->processes, id);
            if (survey_wants(survey, process->identity.pid))
                vec_push(family, process->identity.pid);
        }
    }
    survey->is_given_up = true;
    task_drop(&survey->task);
    return error;
}

struct tally {
    size_t loaded, present, refused;
    pid_t unstarted; /* one that has the driver's library, and has not started CUDA */
};

static void inject_member(pid_t pid, struct tally *tally)
{
    struct outcome outcome = injector_run(pid);

    if (!outcome.error) {
        say("loaded libgputap.so into PID %d, holding one of its threads for %.1f ms", pid,
            to_seconds(outcome.held_ns) * 1e3);
        tally->loaded++;
    } else if (outcome.error == HAS_AGENT) {
        tally->present++;
    } else if (outcome.error == HAS_NOT_STARTED_CUDA) {
        tally->unstarted = tally->unstarted ?: pid;
    } else if (outcome.error != HAS_NO_DRIVER && !is_interrupted() && !process_has_ended(pid)) {
        say("cannot inject into PID %d: %s", pid, outcome.why);
        tally->refused++;
    }
}

static int conclude(pid_t ancestor, const struct tally *tally)
{
    if (tally->loaded)
        say("note: NVTX takes no tool once a program runs, so ranges and NCCL's collectives will "
            "be missing");
    if (tally->loaded || tally->present)
        return 0;
    if (tally->refused)
        return -EPERM;
    if (process_has_ended(ancestor))
        return fail(-ESRCH, "there is no running process with PID %d", ancestor);
    if (tally->unstarted)
        return fail(-EAGAIN,
                    "cannot inject into PID %d: it has not started CUDA; try again once it has",
                    tally->unstarted);
    return fail(-ENODEV,
                "cannot inject into PID %d: neither it nor any process under it has loaded the "
                "CUDA driver, libcuda.so",
                ancestor);
}

int inject_family(pid_t ancestor)
{
    struct family family = {0};
    struct tally tally = {0};
    int error = list_family(ancestor, &family);

    if (error)
        return fail(error, "cannot look for processes: %s", strerror(-error));
    if (!family.count && !process_has_ended(ancestor))
        return fail(-ESRCH, "%d is a thread; give the PID of its process", ancestor);
    vec_each (pid, &family)
        if (!is_interrupted())
            inject_member(*pid, &tally);
    vec_free(&family);
    return is_interrupted()
               ? fail(-EINTR, "interrupted; an injection that had begun finishes by itself")
               : conclude(ancestor, &tally);
}
