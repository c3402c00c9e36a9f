#include "collector/capture/targets.h"

#include "collector/capture/library.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"

#define NAME_REQUEST_NS (500 * NS_PER_MS) /* at least; an agent looks every 100 ms */
#define BLOCKED_SURVEY_NS (500 * NS_PER_MS)
#define RESCAN_NS (100 * NS_PER_MS)
#define TURNOVER_NS NS_PER_S
#define MOMENTS_NS NS_PER_S
#define OVERDUE_NS (10 * NS_PER_S)

enum {
    MOST_TARGETS = 4096,
    MOST_AT_ONCE = 64, /* processes that are being examined, apart from slow ones */
    MOST_RENAMINGS = 32,
    CROWD = 32, /* threads that come or go between two scans, and so bring extra ones */
    WAVE = 8,   /* the same for processes with an agent */
    EXTRA_SCANS = 4,
};

struct target *targets_find(const struct targets *targets, pid_t pid)
{
    vec_each (known, &targets->list)
        if (known->identity.pid == pid && known->state != TARGET_GONE)
            return known;
    return NULL;
}

void targets_ask_again(struct targets *targets, pid_t pid)
{
    struct target *target = targets_find(targets, pid);

    if (target)
        target->is_stale = true;
}

static void set_state(struct target *target, enum target_state state)
{
    target->state = state;
    target->since_ns = now_ns();
}

static void end_examination(struct target *target)
{
    if (target->examination)
        task_drop(&target->examination->task);
    target->examination = NULL;
    target->is_overdue = false;
}

/*
 * It is urgent if the process lives, where these probes could still fire beside their successors.
 */
static void detach(struct targets *targets, struct target *target, bool is_urgent)
{
    attacher_remove(&targets->attacher, &target->attachment.links, is_urgent);
    attacher_remove(&targets->attacher, &target->attachment.name_requests, false);
}

static void stop_following(struct targets *targets, struct target *target, bool is_alive)
{
    const struct target_filter *filter = &targets->filter;

    detach(targets, target, is_alive);
    if (!target->is_accepted)
        return;
    target->is_accepted = false;
    vec_push(&targets->exited, target->identity.pid);
    if (filter->forget)
        filter->forget(filter->context, target->identity.pid);
}

/* The process stays on the list, so that this is said once. */
static void fail_to_attach(struct targets *targets, struct target *target, int error)
{
    pid_t pid = target->identity.pid;

    detach(targets, target, true);
    set_state(target, TARGET_FAILED);
    if (process_has_ended(pid))
        return;
    say("cannot attach to PID %d: %s; %s", pid, strerror(-error), usdt_advice(error));
    targets->error = error;
}

static void accept_target(struct target *target)
{
    target->is_accepted = target->was_accepted = true;
    target->examination = examine_probes(target->identity.pid, &target->maps);
    set_state(target, TARGET_INSPECTING);
}

static void take_description(struct targets *targets, struct target *target)
{
    const struct target_filter *filter = &targets->filter;
    enum target_choice choice =
        filter->judge(filter->context, target->identity.pid, target->examination->description,
                      target->was_accepted);

    end_examination(target);
    if (choice != TARGET_ACCEPT) {
        stop_following(targets, target, true);
        set_state(target, choice == TARGET_REFUSE ? TARGET_REFUSED : TARGET_GONE);
    } else if (!target->is_accepted) {
        accept_target(target);
    }
}

static void take_examination(struct targets *targets, struct target *target)
{
    int error = target->examination->task.error;

    if (error) {
        end_examination(target);
        if (target->state != TARGET_ATTACHED)
            fail_to_attach(targets, target, error);
    } else if (target->state == TARGET_INSPECTING) {
        target->order = target->examination->order;
        target->examination->order = NULL;
        end_examination(target);
        attacher_attach(&targets->attacher, target->order);
        set_state(target, TARGET_ATTACHING);
    } else {
        take_description(targets, target);
    }
}

static int take_order(struct target *target)
{
    int error = target->order->error;

    target->attachment = target->order->attachment;
    attach_order_free(target->order);
    target->order = NULL;
    set_state(target, TARGET_ATTACHED);
    return error;
}

static void describe(const struct targets *targets, struct target *target)
{
    target->examination =
        examine_description(target->identity.pid, &target->maps, targets->filter.describer);
}

static void advance(struct targets *targets, struct target *target)
{
    if (target->examination && task_is_done(&target->examination->task)) {
        take_examination(targets, target);
    } else if (target->order && target->order->is_done) {
        int error = take_order(target);
        if (error)
            fail_to_attach(targets, target, error);
    } else if (target->examination && target->state < TARGET_ATTACHING && !target->is_overdue &&
               now_ns() > target->since_ns + OVERDUE_NS) {
        say("cannot attach to PID %d yet: its files have not answered for %.0f s; one of its "
            "mounts may be hung",
            target->identity.pid, to_seconds(OVERDUE_NS));
        target->is_overdue = true;
        targets->error = -ETIMEDOUT;
    } else if (target->is_stale && target->state == TARGET_ATTACHED && !target->examination) {
        target->is_stale = false;
        describe(targets, target);
    }
    if (target->attachment.name_requests.count && now_ns() > target->since_ns + NAME_REQUEST_NS)
        attacher_remove(&targets->attacher, &target->attachment.name_requests, false);
}

static void forget_losses(struct targets *targets)
{
    size_t kept = 0;

    vec_each (pid, &targets->exited) {
        const struct target *successor = targets_find(targets, *pid);

        if (!find_sighting(&targets->processes, *pid))
            usdt_forget_losses(targets->attacher.usdt, *pid);
        else if (!(successor && successor->is_accepted) && kept < MOST_TARGETS)
            targets->exited.at[kept++] = *pid; /* it was still exiting, or has execed */
    }
    targets->exited.count = kept;
}

/* Probes stay through an exec, but a filter must be asked about the new program, or a new name. */
static void follow(struct targets *targets, struct target *target)
{
    const struct sighting *now = find_sighting(&targets->processes, target->identity.pid);
    bool is_alive = now && now->identity.start_time == target->identity.start_time;
    bool has_filter = targets->filter.judge;

    if (is_alive && !has_filter)
        target->identity.image = now->identity.image;
    if (target->order) /* the attacher has it, so it waits for the next scan */
        return;
    if (!is_alive || (has_filter && now->identity.image != target->identity.image)) {
        end_examination(target);
        stop_following(targets, target, is_alive && now->identity.size);
        set_state(target, TARGET_GONE);
    } else if (has_filter && now->identity.name != target->identity.name && !target->examination &&
               (target->state == TARGET_ATTACHED || target->state == TARGET_REFUSED) &&
               target->renamings < MOST_RENAMINGS) {
        target->renamings++;
        target->identity.name = now->identity.name;
        describe(targets, target);
    }
}

static void take_processes(struct targets *targets, struct survey *survey)
{
    table_free(&targets->processes);
    targets->processes = survey->processes;
    survey->processes = (struct table){0};
    targets->ancestor_is_alive = find_sighting(&targets->processes, targets->ancestor);
    targets->scans++;
    if (targets->has_read_losses)
        forget_losses(targets);
    vec_each (target, &targets->list) /* a target stays one when its parent exits */
        follow(targets, target);

    size_t turnover = survey->candidates.count;
    vec_each (target, &targets->list)
        turnover += target->state == TARGET_GONE;
    if (turnover >= WAVE) /* more may be starting, and not have their agents yet */
        targets->extra_scans = EXTRA_SCANS;
    vec_each (candidate, &survey->candidates) {
        if (targets->list.count == MOST_TARGETS || targets_find(targets, candidate->identity.pid))
            continue;
        vec_push(&targets->list, (struct target){candidate->identity, .maps = candidate->maps});
        candidate->maps = (struct maps){0};
    }
}

static void start_survey(struct targets *targets)
{
    size_t kept = 0;
    struct survey *survey = survey_new(&targets->processes, targets->ancestor, targets->scans);
    vec_each (target, &targets->list) {
        struct sighting *process = find_sighting(&survey->before, target->identity.pid);
        if (process) {
            process->is_target = process->identity.start_time == target->identity.start_time &&
                                 process->identity.image == target->identity.image;
            process->is_passed_over = false;
        }
    }
    vec_each (blocked, &targets->blocked) {
        if (task_is_done(&blocked->survey->task)) {
            task_drop(&blocked->survey->task);
            continue;
        }
        struct sighting *process = table_get(&survey->before, &blocked->pid, sizeof(pid_t));
        process->identity.pid = blocked->pid;
        process->is_stuck = true;
        targets->blocked.at[kept++] = *blocked;
    }
    targets->blocked.count = kept;
    targets->census = take_census();
    targets->survey = survey;
    targets->extra_scan_ns = now_ns() + RESCAN_NS;
    task_start(&survey->task);
}

void targets_scan(struct targets *targets)
{
    if (targets->survey)
        return;
    targets->has_read_losses = true;
    start_survey(targets);
}

static void poll_survey(struct targets *targets)
{
    struct survey *survey = targets->survey;
    pid_t pid = survey->reading;
    uint64_t since_ns = survey->reading_since_ns;

    if (task_is_done(&survey->task)) {
        int error = survey->task.error;
        if (error && error != targets->survey_error)
            say("cannot look for processes: %s%s", strerror(-error), descriptor_advice(error));
        if (!error)
            take_processes(targets, survey);
        targets->survey_error = error;
        targets->survey = NULL;
        task_drop(&survey->task);
    } else if (pid && now_ns() > since_ns + BLOCKED_SURVEY_NS) {
        survey->is_given_up = true;
        vec_push(&targets->blocked, (struct blocked_survey){survey, pid});
        start_survey(targets);
    }
}

/* Many processes at once take a while to attach to, so they must not also wait to be found. */
static void scan_if_crowded(struct targets *targets)
{
    struct census census = take_census();
    uint64_t now = now_ns();

    targets->extra_scan_ns = now + RESCAN_NS;
    if (labs(census.threads - targets->census.threads) >= CROWD) {
        targets->extra_scans = EXTRA_SCANS;
    } else if (census.last_pid - targets->census.last_pid >= 2L * CROWD &&
               now > targets->turnover_ns + TURNOVER_NS) {
        /* As many have gone as have come. Some nodes are always like that, hence the pause. */
        targets->turnover_ns = now;
        targets->extra_scans = MAX(targets->extra_scans, EXTRA_SCANS / 2);
    }
    if (!targets->extra_scans)
        return;
    targets->extra_scans--;
    targets->has_read_losses = false;
    start_survey(targets);
}

/* Returns how many are expected to move on within moments. */
static size_t start_the_queued(struct targets *targets)
{
    uint64_t now = now_ns();
    size_t moving = 0;

    vec_each (target, &targets->list)
        moving += (target->examination || target->order) && now < target->since_ns + MOMENTS_NS;
    vec_each (target, &targets->list) {
        if (target->state != TARGET_QUEUED || moving >= MOST_AT_ONCE)
            continue;
        moving++;
        set_state(target, TARGET_DESCRIBING);
        if (targets->filter.judge)
            describe(targets, target);
        else
            accept_target(target);
    }
    return moving;
}

bool targets_poll(struct targets *targets)
{
    size_t kept = 0;

    if (targets->survey)
        poll_survey(targets);
    else if (targets->ancestor == EVERY_PROCESS && now_ns() >= targets->extra_scan_ns)
        scan_if_crowded(targets);
    targets->refused = targets->failed = 0;
    vec_each (target, &targets->list) {
        advance(targets, target);
        targets->refused += target->state == TARGET_REFUSED;
        targets->failed += target->state == TARGET_FAILED || target->is_overdue;
        if (target->state == TARGET_GONE)
            maps_free(&target->maps);
        else
            targets->list.at[kept++] = *target;
    }
    targets->list.count = kept;
    targets->attached = kept - targets->refused - targets->failed;
    return start_the_queued(targets) || targets->survey;
}

static bool is_being_attached(const struct targets *targets)
{
    vec_each (target, &targets->list)
        if (target->state < TARGET_ATTACHED && !target->is_overdue)
            return true;
    return false;
}

int targets_open(struct targets *targets, struct usdt_reader *usdt, pid_t ancestor)
{
    targets->ancestor = ancestor;
    targets->attacher.usdt = usdt;

    int error = attacher_start(&targets->attacher);
    if (error)
        return fail(error, "cannot start a thread: %s", strerror(-error));

    /* Where one process was asked for, there is nothing else to get on with, so it gets longer. */
    uint64_t deadline_ns = ancestor == EVERY_PROCESS ? 0 : now_ns() + OVERDUE_NS;
    do {
        targets_scan(targets);
        while (targets_poll(targets) || (deadline_ns && is_being_attached(targets)))
            sleep_ns(NS_PER_MS);
    } while (!targets->list.count && targets->blocked.count && now_ns() < deadline_ns);
    vec_each (target, &targets->list)
        if (ancestor != EVERY_PROCESS && process_is_stopped(target->identity.pid))
            say("warning: PID %d is stopped, and nothing is collected from it until it continues "
                "(kill -CONT %d)",
                target->identity.pid, target->identity.pid);
    return targets->survey_error;
}

void targets_free(struct targets *targets)
{
    struct attachment all = {0};

    attacher_stop(&targets->attacher, &all.links);
    vec_each (target, &targets->list) {
        if (target->order)
            take_order(target);
        end_examination(target);
        links_move(&all.links, &target->attachment.name_requests);
        links_move(&all.links, &target->attachment.links);
        maps_free(&target->maps);
    }
    usdt_detach(&all);
    if (targets->survey)
        task_drop(&targets->survey->task);
    vec_each (blocked, &targets->blocked)
        task_drop(&blocked->survey->task);
    targets->survey = NULL;
    vec_free(&targets->blocked);
    vec_free(&targets->list);
    vec_free(&targets->exited);
    table_free(&targets->processes);
    targets->attached = 0;
}

char *explain_missing_agent(pid_t pid)
{
    struct maps maps = {0};
    int error = maps_read(&maps, pid);
    bool found = has_agent(&maps);

    maps_free(&maps);
    if (found)
        return NULL;
    if (error == -ENOENT || error == -ESRCH)
        return format_text("there is no running process with PID %d", pid);
    if (error == -ETIMEDOUT)
        return format_text("PID %d does not answer; it may be waiting for a mount that hangs", pid);
    if (error)
        return format_text("cannot look into PID %d: %s; run gputap with sudo, or with the "
                           "capability SYS_PTRACE",
                           pid, strerror(-error));

    char *library = library_find();
    char *why = format_text("PID %d does not have libgputap.so; load it now with `gputap record -p "
                            "%d --inject`, or start the program with CUDA_INJECTION64_PATH=%s, "
                            "which takes effect when it first uses CUDA",
                            pid, pid, library ?: "/path/to/libgputap.so");
    free(library);
    return why;
}
