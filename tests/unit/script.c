#include "tests/unit/script.h"

#include <stdio.h>

#include "collector/recorder/accounting.h"

void script_start(struct script *script, chunk_sink *sink, void *context)
{
    *script = (struct script){.writer = {.sink = sink, .context = context},
                              .process = {.has_status = true, .flags = GPUTAP_SIMULATED}};
    TAILQ_INIT(&script->process.pendings);
    dictionary_init(&script->dictionary, &script->writer);
    join_init(&script->join, &script->dictionary);
    accounting_write_process(&script->dictionary, &script->process);
}

static uint32_t name_of(struct script *script, uint32_t kernel)
{
    char name[16];
    return dictionary_string(&script->dictionary, NULL, name,
                             (size_t)snprintf(name, sizeof name, "k%u", kernel));
}

uint32_t script_site(struct script *script, uint32_t site, uint32_t kernel, uint32_t graph_id)
{
    return dictionary_site(&script->dictionary, &script->process,
                           &(struct gputap_site){.id = site, .graph_id = graph_id},
                           name_of(script, kernel));
}

struct joined_kernel script_kernel(struct script *script, uint32_t kernel, uint64_t ns)
{
    return (struct joined_kernel){1, ns,
                                  dictionary_variant(&script->dictionary, &script->process,
                                                     &(struct gputap_kernel){0},
                                                     name_of(script, kernel)),
                                  GPUTAP_TRACED, 0};
}

void script_launch(struct script *script, uint32_t id, uint32_t site, double weight, bool is_graph)
{
    join_launch(&script->join, &script->process,
                &(struct joined_launch){.correlation_id = id,
                                        .site = site,
                                        .time_ns = id,
                                        .weight = weight,
                                        .is_graph = is_graph},
                0);
}

void script_tick(struct script *script, uint64_t eager_total, uint64_t graph_total)
{
    uint64_t totals[] = {
        [GPUTAP_EAGER_LAUNCHES] = eager_total, [GPUTAP_GRAPH_LAUNCHES] = graph_total};
    struct event status = {.status.state = GPUTAP_COLLECTING,
                           .tail = (const uint8_t *)totals,
                           .stride = sizeof *totals,
                           .count = COUNT_OF(totals)};

    accounting_take_status(&script->dictionary, &script->process, &status,
                           script->process.status_ns + NS_PER_S);
}

void script_finish(struct script *script)
{
    join_close(&script->join, &script->process);
    accounting_write_amounts(&script->dictionary, &script->process);
    writer_number(&script->writer, script->process.status_ns);
    writer_finish_record(&script->writer, RECORD_END);
    writer_flush(&script->writer);
    join_free(&script->join);
    dictionary_free(&script->dictionary);
    writer_free(&script->writer);
    vec_free(&script->process.counts);
}
