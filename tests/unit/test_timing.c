/* Samples that CUDA events timed, and what statuses say of visits: from messages to answers. */
#include <math.h>
#include <unistd.h>

#include "collector/profile/notes.h"
#include "collector/profile/reader.h"
#include "collector/profile/timing.h"
#include "collector/recorder/migration.h"
#include "collector/serve/recent.h"
#include "common/hash.h"
#include "tests/unit/unit.h"

#define assert_near(value, expected) assert_between(value, (expected)*0.999, (expected)*1.001)
#define REASON "another tool, such as torch.profiler, uses CUPTI"

enum name {
    FIRST = 1,
    SECOND,
    WHOLE,
    NOTE
};

enum {
    SEEDS = 300,
    PERCENT = SHARED_ERROR_UNIT / 100
};

static const struct filter everything;

struct run {
    struct profile profile;
    struct recorder *recorder;
    struct estimate estimate;
    struct notes notes;
    struct gputap_status status;
    uint64_t counters[GPUTAP_COUNTERS];
    uint32_t correlation_id;
    bool is_old; /* the agent lacks the fields about visits */
};

static void send_message(struct run *run, struct gputap_message head, const void *fixed,
                         const void *tail, size_t tail_size)
{
    struct gputap_event outer = {.type = GPUTAP_EVENT_MESSAGE,
                                 .pid = (uint32_t)getpid(),
                                 .size = (uint32_t)(head.tail + tail_size)};
    struct bytes bytes = {0};
    struct event event;

    bytes_put(&bytes, &outer, sizeof outer);
    bytes_put(&bytes, &head, sizeof head);
    bytes_put(&bytes, (const char *)fixed + sizeof head, head.tail - sizeof head);
    bytes_put(&bytes, tail, tail_size);
    event_decode(&event, bytes.at, bytes.count);
    assert_int_not_equal(event.kind, EVENT_MALFORMED);
    recorder_take_event(run->recorder, &event);
    vec_free(&bytes);
}

static void send_status(struct run *run)
{
    struct gputap_message head = {
        GPUTAP_MSG_STATUS, run->is_old ? offsetof(struct gputap_status, note) : sizeof run->status,
        sizeof *run->counters, GPUTAP_COUNTERS, 1};

    run->status.state = GPUTAP_COLLECTING;
    run->status.time_ns = now_ns();
    send_message(run, head, &run->status, run->counters, sizeof run->counters);
}

static void send_name(struct run *run, enum name id, const char *text)
{
    struct gputap_name name = {{GPUTAP_MSG_NAME, sizeof name, 0, 0, 1}, id};

    send_message(run, name.head, &name, text, strlen(text));
}

static struct gputap_site eager(uint32_t id)
{
    return (struct gputap_site){.id = id, .name = FIRST};
}

static struct gputap_site graph(uint32_t id)
{
    return (struct gputap_site){.id = id, .graph_id = id};
}

static void count(struct run *run, struct gputap_site site, uint64_t launches)
{
    struct gputap_count entry = {site, launches};
    struct gputap_message head = {GPUTAP_MSG_COUNTS, sizeof head, sizeof entry, 1, 1};

    send_message(run, head, &head, &entry, sizeof entry);
    run->counters[site.graph_id ? GPUTAP_GRAPH_LAUNCHES : GPUTAP_EAGER_LAUNCHES] += launches;
    send_status(run);
}

/* A launch of `ns` in all. A graph that is not whole has two kernels of half that. */
static void sample(struct run *run, struct gputap_site site, uint32_t timing, uint32_t error,
                   uint64_t ns)
{
    bool is_whole = site.graph_id && timing == GPUTAP_EVENTS_ONLY;
    uint16_t parts = site.graph_id && !is_whole ? 2 : 1;
    struct gputap_launch launch = {.head = {GPUTAP_MSG_LAUNCH, sizeof launch, 0, 0, 1},
                                   .site = site,
                                   .time_ns = now_ns(),
                                   .weight = 1,
                                   .correlation_id = ++run->correlation_id};
    struct gputap_kernel kernels[2];
    struct gputap_kernels timed = {{GPUTAP_MSG_KERNELS,
                                    run->is_old ? sizeof timed.head : sizeof timed, sizeof *kernels,
                                    parts, 1},
                                   timing,
                                   error};

    for (uint16_t i = 0; i < parts; i++)
        kernels[i] = (struct gputap_kernel){.start_ns = 1,
                                            .end_ns = 1 + ns / parts,
                                            .name = is_whole ? WHOLE : FIRST + i,
                                            .correlation_id = launch.correlation_id};
    send_message(run, launch.head, &launch, "", 0);
    send_message(run, timed.head, &timed, kernels, parts * sizeof *kernels);
}

static void open_recorder(struct run *run, bool is_live)
{
    *run = (struct run){.profile = {.filter = &everything, .by_process = is_live}};
    profile_init(&run->profile);
    run->recorder =
        recorder_new((struct recorder_options){.sink = profile_feed, .context = &run->profile});
}

static void begin(struct run *run, bool is_live, bool is_old)
{
    open_recorder(run, is_live);
    run->is_old = is_old;
    send_status(run);
    send_name(run, FIRST, "first");
    send_name(run, SECOND, "second");
    send_name(run, WHOLE, GPUTAP_WHOLE_GRAPH);
}

static void finish(struct run *run)
{
    run->status.flags |= GPUTAP_EXITING;
    send_status(run);
    recorder_finish(run->recorder, 0);
    assert_true(run->profile.ended && !run->profile.damaged);
    estimate_compute(&run->estimate, &run->profile);
    notes_compute(&run->notes, &run->estimate);
}

static void end(struct run *run)
{
    notes_free(&run->notes);
    estimate_free(&run->estimate);
    profile_free(&run->profile);
}

static bool has_note(const struct run *run, const char *words)
{
    vec_each (note, &run->notes)
        if (strstr(*note, words))
            return true;
    return false;
}

static struct process_tracing tracing_of(const struct run *run)
{
    return timing_of_process(&run->profile, run->profile.processes.at);
}

/* The relative deviation of the total of four like sites, each of whose launches was timed. */
static double deviation_of_four(uint32_t timing)
{
    struct run run;

    begin(&run, false, false);
    for (uint32_t site = 1; site <= 4; site++) {
        for (int i = 0; i < 10; i++)
            sample(&run, eager(site), timing, i % 2 ? 5 * PERCENT : 15 * PERCENT, 1000);
        count(&run, eager(site), 10);
    }
    finish(&run);
    assert_near(run.estimate.timing_ns[known_timing(timing)], 40000);
    assert_near(run.estimate.kernels.at[0].gpu_ns.margin, run.estimate.gpu_ns.margin);
    assert_int_equal(has_note(&run, "Coarser profile: 100%"), timing != GPUTAP_CALIBRATED);

    double deviation = run.estimate.gpu_ns.margin / 1.96 / run.estimate.gpu_ns.value;
    end(&run);
    return deviation;
}

TEST(calibrated_errors_average_out_between_sites_and_those_of_events_do_not)
{
    assert_near(deviation_of_four(GPUTAP_CALIBRATED), 0.05);
    assert_near(deviation_of_four(GPUTAP_EVENTS_ONLY), 0.1);
    assert_near(deviation_of_four(UINT32_MAX), 0.1);
}

static double normal(uint64_t *random)
{
    double sum = -6;

    for (int i = 0; i < 12; i++)
        sum += random_unit(random);
    return sum;
}

TEST(intervals_with_shared_errors_hold_the_truth_95_times_in_100)
{
    double held = 0;

    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        uint64_t random = seed;
        double offset = 0.04 * normal(&random), truth = 0;
        struct run run;

        begin(&run, false, false);
        for (uint32_t site = 1; site <= 8; site++) {
            bool is_seen = site % 2;
            double mean = 10000.0 * site, bias = is_seen ? 0.08 * normal(&random) : offset;

            for (int i = 0; i < 20; i++)
                sample(&run, eager(site), is_seen ? GPUTAP_CALIBRATED : GPUTAP_EVENTS_ONLY,
                       (is_seen ? 8 : 4) * PERCENT,
                       (uint64_t)(mean * (1 + bias + 0.1 * normal(&random))));
            count(&run, eager(site), 1000);
            truth += 1000 * mean;
        }
        finish(&run);
        held += fabs(run.estimate.gpu_ns.value - truth) <= run.estimate.gpu_ns.margin;
        end(&run);
    }
    assert_between(held / SEEDS, 0.91, 0.985);
}

TEST(split_samples_replace_a_graphs_whole_ones)
{
    for (int has_other = 0; has_other < 2; has_other++) {
        struct run run;

        begin(&run, false, false);
        for (int i = 0; i < 9; i++)
            sample(&run, graph(1), i == 4 ? GPUTAP_CALIBRATED : GPUTAP_EVENTS_ONLY,
                   i == 4 ? 0 : 50 * PERCENT, i == 4 ? 1000 : 5000);
        count(&run, graph(1), 100);
        if (has_other) {
            sample(&run, graph(2), GPUTAP_EVENTS_ONLY, 0, 10);
            count(&run, graph(2), 10);
        }
        finish(&run);
        assert_int_equal(run.estimate.kernels.count, 2 + has_other);
        assert_int_equal(run.estimate.paths.count, 2 + has_other);
        assert_near(run.estimate.gpu_ns.value, 100000 + 100 * has_other);
        assert_near(run.estimate.timing_ns[GPUTAP_EVENTS_ONLY], 100 * has_other);
        assert_near(run.estimate.graphs.at[0].gpu_ns.value, 100000);
        assert_near(run.estimate.graphs.at[0].nodes, 2);
        assert_false(has_note(&run, "Coarser"));
        if (has_other) {
            assert_string_equal(run.estimate.kernels.at[2].name, GPUTAP_WHOLE_GRAPH);
            assert_int_equal(run.estimate.kernels.at[2].p99_ns, 10);
        }
        end(&run);
    }
}

TEST(old_agent_is_resident_and_traced)
{
    struct run run;

    begin(&run, false, true);
    sample(&run, eager(1), GPUTAP_EVENTS_ONLY, PERCENT, 1000);
    count(&run, eager(1), 1);
    finish(&run);
    assert_near(run.estimate.timing_ns[GPUTAP_TRACED], 1000);
    assert_true(run.estimate.gpu_ns.margin == 0 && !timing_describe(&run.estimate));
    assert_int_equal(tracing_of(&run).mode, TRACED_RESIDENT);
    end(&run);
}

TEST(report_remembers_that_a_process_was_coarse_and_a_live_view_does_not)
{
    for (int is_live = 0; is_live < 2; is_live++) {
        struct run run;

        begin(&run, is_live, false);
        run.status = (struct gputap_status){.flags = GPUTAP_COARSE, .note = NOTE};
        send_status(&run);
        send_name(&run, NOTE, REASON);
        run.status = (struct gputap_status){0};
        run.counters[GPUTAP_VISITS] = 2;
        sample(&run, eager(1), GPUTAP_CALIBRATED, 0, 1000);
        finish(&run);
        assert_int_equal(has_note(&run, "for a time, because " REASON "."), !is_live);
        assert_int_equal(tracing_of(&run).mode, TRACED_BY_EVENTS);
        assert_string_equal(tracing_of(&run).note, REASON);

        char *line = timing_describe(&run.estimate);
        assert_string_equal(line, "Timed by CUDA events, calibrated in 2 visits of CUPTI");
        free(line);
        end(&run);
    }
}

TEST(note_and_leak_survive_a_migration)
{
    struct run old, next;

    begin(&old, false, false);
    send_name(&old, NOTE, REASON);
    old.status = (struct gputap_status){
        .flags = GPUTAP_STAYING, .note = NOTE, .leaked_bytes = 5, .leak_limit_bytes = 1ULL << 33};
    old.counters[GPUTAP_VISITS] = 3;
    send_status(&old);
    open_recorder(&next, false);
    migration_begin(old.recorder, next.recorder);
    assert_int_equal(recorder_process(next.recorder, 0).visits, 3);
    recorder_finish(next.recorder, 0);
    assert_int_equal(tracing_of(&next).mode, TRACED_BY_VISITS);
    assert_string_equal(tracing_of(&next).note, REASON);
    assert_int_equal(next.profile.processes.at[0].leaked_bytes, 5);
    assert_int_equal(next.profile.processes.at[0].leak_limit_bytes, 1ULL << 33);
    assert_int_equal(amount_of(&next.profile.counters, "visits"), 0);
    finish(&old);
    assert_true(has_note(&old, "after a visit, because " REASON "."));
    end(&old);
    end(&next);
}

/* What `serve` would add to its totals now. */
static double recent_ns(struct recent *recent, struct run *run)
{
    struct weights weights;
    double ns = 0;

    recorder_flush(run->recorder);
    recent_update(recent, &run->profile, &weights);
    table_each (id, &run->profile.leaves) {
        const struct leaf_key *key = table_key(&run->profile.leaves, id);
        ns += weights.strata[key->stratum].factors.linear * recent->leaves.at[id].weighted.gpu_ns;
    }
    weights_free(&weights);
    return ns;
}

/* `serve` updates at least every 3 s. */
TEST(serve_follows_a_kernel_that_slows_within_five_updates)
{
    struct recent recent = {0};
    struct run run;
    double ns = 0;

    begin(&run, false, false);
    for (int update = 0; update < 105; update++) {
        sample(&run, eager(1), GPUTAP_CALIBRATED, 0, update < 100 ? 1000000 : 1300000);
        count(&run, eager(1), 100);
        ns = recent_ns(&recent, &run);
    }
    assert_between(ns / 100, 1290000, 1300000);
    finish(&run);
    recent_free(&recent);
    end(&run);
}

/* An untraced graph launch is whole after a second, even if no other follows it. */
static void await_graphs(struct run *run)
{
    usleep(1050000);
    recorder_poll(run->recorder);
}

TEST(live_profiles_drop_whole_graphs_too)
{
    struct recent recent = {0};
    struct run served, shown, *runs[] = {&served, &shown};

    for (int i = 0; i < 2; i++) {
        begin(runs[i], i, false);
        sample(runs[i], graph(1), GPUTAP_EVENTS_ONLY, 0, 5000);
        count(runs[i], graph(1), 10);
    }
    await_graphs(&served);
    assert_near(recent_ns(&recent, &served), 50000);
    recorder_poll(shown.recorder);
    profile_start_period(&shown.profile, 0.8);
    for (int i = 0; i < 2; i++) {
        sample(runs[i], graph(1), GPUTAP_CALIBRATED, 0, 1000);
        count(runs[i], graph(1), 10);
    }
    await_graphs(&served);
    assert_near(recent_ns(&recent, &served), 10000);
    recorder_poll(shown.recorder);
    profile_start_period(&shown.profile, 0.8);
    sample(&shown, graph(1), GPUTAP_EVENTS_ONLY, 0, 5000);
    count(&shown, graph(1), 10);
    finish(&served);
    finish(&shown);
    assert_int_equal(shown.estimate.kernels.count, 2);
    assert_near(shown.estimate.gpu_ns.value, 10000);
    assert_near(shown.estimate.timing_ns[GPUTAP_CALIBRATED], 10000);
    recent_free(&recent);
    end(&served);
    end(&shown);
}

/* The launches that a collector books as unnamed if `lacking` ticks come before their name. */
static double unnamed_after_joining(int lacking)
{
    struct run run;
    double unnamed = 0;

    open_recorder(&run, false);
    run.status.names = 1;
    for (int tick = 0; tick < lacking + 3; tick++) {
        if (tick == lacking)
            send_name(&run, FIRST, "first");
        sample(&run, eager(1), GPUTAP_CALIBRATED, 0, 1000);
        count(&run, eager(1), 10);
    }
    finish(&run);
    assert_true(run.estimate.gpu_ns.value >= 20000);
    vec_each (kernel, &run.estimate.kernels)
        unnamed += strcmp(kernel->name, "first") != 0 ? kernel->eager_launches : 0;
    end(&run);
    return unnamed;
}

TEST(collector_that_joins_another_waits_for_the_names_but_not_for_good)
{
    assert_true(unnamed_after_joining(3) == 0);
    assert_true(unnamed_after_joining(30) >= 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calibrated_errors_average_out_between_sites_and_those_of_events_do_not),
        cmocka_unit_test(intervals_with_shared_errors_hold_the_truth_95_times_in_100),
        cmocka_unit_test(split_samples_replace_a_graphs_whole_ones),
        cmocka_unit_test(old_agent_is_resident_and_traced),
        cmocka_unit_test(report_remembers_that_a_process_was_coarse_and_a_live_view_does_not),
        cmocka_unit_test(note_and_leak_survive_a_migration),
        cmocka_unit_test(serve_follows_a_kernel_that_slows_within_five_updates),
        cmocka_unit_test(live_profiles_drop_whole_graphs_too),
        cmocka_unit_test(collector_that_joins_another_waits_for_the_names_but_not_for_good),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
