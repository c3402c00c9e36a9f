/* The live page's last minute, over more time than a test could wait for. */
#include <unistd.h>

#include "collector/profile/estimate.h"
#include "collector/recorder/accounting.h"
#include "collector/serve/excerpt.h"
#include "collector/serve/tail.h"
#include "tests/unit/script.h"
#include "tests/unit/unit.h"

#define EPOCH_NS (1000000 * NS_PER_S)

enum {
    LAUNCHES = 10, /* each second */
    KERNEL_NS = 5000,
};

struct node {
    struct tail tail;
    uint64_t serial, seconds;
};

static int take_chunk(void *context, const uint8_t *chunk, size_t size)
{
    struct node *node = context;

    tail_append(&node->tail, node->serial, chunk, size, EPOCH_NS + node->seconds * NS_PER_S);
    return 0;
}

static void begin_segment(struct node *node, struct script *script)
{
    struct writer start = {take_chunk, node, .error = 0};

    tail_begin_segment(&node->tail, ++node->serial);
    writer_number(&start, EPOCH_NS + node->seconds * NS_PER_S);
    writer_finish_record(&start, RECORD_START);
    writer_flush(&start);
    writer_free(&start);
    script_start(script, take_chunk, node);
}

/* One process launches one kernel, which is defined only in the segment's first chunk. */
static void run_segment(struct node *node, uint32_t seconds)
{
    struct script script;

    begin_segment(node, &script);

    struct joined_kernel kernel = script_kernel(&script, 7, KERNEL_NS);
    uint32_t site = script_site(&script, 1, 7, 0);
    for (uint32_t second = 0; second < seconds; second++) {
        join_launch(&script.join, &script.process,
                    &(struct joined_launch){.correlation_id = second + 1,
                                            .site = site,
                                            .time_ns = second * NS_PER_S + 1,
                                            .weight = LAUNCHES},
                    0);
        join_kernel(&script.join, &script.process, second + 1, kernel, 0);
        vec_push(&script.process.counts, (struct site_count){site, LAUNCHES});
        script_tick(&script, (uint64_t)LAUNCHES * (second + 1), 0);
        node->seconds++;
        writer_flush(&script.writer);
    }
    script_finish(&script);
    tail_end_segment(&node->tail, node->serial);
}

static void assert_has_last(const struct node *node, uint64_t seconds)
{
    uint64_t now = EPOCH_NS + node->seconds * NS_PER_S;
    int copy = tail_copy(&node->tail);
    struct excerpt excerpt;
    struct estimate estimate;

    excerpt_init(&excerpt, now - seconds * NS_PER_S, now, true);
    assert_int_equal(tail_read_copy(copy, excerpt_feed, &excerpt), 0);
    excerpt_finish(&excerpt);
    estimate_compute(&estimate, &excerpt.profile);
    assert_int_equal(excerpt.profile.processes.count, 1);
    assert_int_equal(excerpt.profile.strata.count, 1);
    assert_int_equal(excerpt_state_of(&excerpt, excerpt.profile.processes.at), STATE_RUNNING);
    assert_int_equal(estimate.kernels.count, 1);
    assert_string_equal(estimate.kernels.at->name, "k7");
    assert_int_equal(estimate.samples, seconds);
    assert_float_equal(estimate.launches, (double)(seconds * LAUNCHES), 1e-3);
    assert_float_equal(estimate.gpu_ns.value, (double)(seconds * LAUNCHES * KERNEL_NS), 1);
    estimate_free(&estimate);
    excerpt_free(&excerpt);
    close(copy);
}

TEST(the_last_minute_keeps_its_definitions_across_rotations)
{
    struct node node = {.tail.most_bytes = 1 << 20};

    run_segment(&node, 300);
    assert_has_last(&node, 60);
    assert_in_range(node.tail.segments.at->chunks.count, 60, 65);
    run_segment(&node, 20);
    run_segment(&node, 20);
    assert_has_last(&node, 60);
    run_segment(&node, 300);
    assert_has_last(&node, 60);
    assert_int_equal(node.tail.segments.count, 1);
    tail_free(&node.tail);
}

TEST(a_full_tail_knows_how_far_back_it_is_whole)
{
    struct node node = {.tail.most_bytes = 2000};

    run_segment(&node, 300);

    uint64_t seconds = node.seconds - (node.tail.from_unix_ns - EPOCH_NS) / NS_PER_S;
    assert_in_range(seconds, 1, 55);
    assert_has_last(&node, seconds);
    tail_free(&node.tail);
}

TEST(a_process_that_sends_nothing_is_not_called_running)
{
    struct node node = {.tail.most_bytes = 1 << 20};
    struct excerpt excerpt;

    run_segment(&node, 10);

    int copy = tail_copy(&node.tail);
    excerpt_init(&excerpt, EPOCH_NS, EPOCH_NS + 30 * NS_PER_S, true);
    assert_int_equal(tail_read_copy(copy, excerpt_feed, &excerpt), 0);
    excerpt_finish(&excerpt);
    assert_int_equal(excerpt_state_of(&excerpt, excerpt.profile.processes.at), STATE_SILENT);
    excerpt_free(&excerpt);
    close(copy);
    tail_free(&node.tail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_minute_keeps_its_definitions_across_rotations),
        cmocka_unit_test(a_full_tail_knows_how_far_back_it_is_whole),
        cmocka_unit_test(a_process_that_sends_nothing_is_not_called_running),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
