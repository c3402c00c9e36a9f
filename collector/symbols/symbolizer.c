#include "collector/symbols/symbolizer.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/symbols/opener.h"
#include "collector/symbols/reader.h"

#define ANSWER_PATIENCE_NS (20 * NS_PER_S)
#define FINISH_PATIENCE_NS (60 * NS_PER_S)

enum {
    MOST_UNANSWERED = 128,
    MOST_INLINED = 64,
    MOST_LANES = 256, /* further devices share these */
};

static uint32_t lane_for(struct symbolizer *symbolizer, uint64_t device)
{
    for (uint32_t i = 0; i < symbolizer->lanes.count; i++)
        if (symbolizer->lanes.at[i].device == device)
            return i;
    if (symbolizer->lanes.count == MOST_LANES)
        return device % MOST_LANES;
    vec_push(&symbolizer->lanes, (struct symbol_lane){.device = device});
    return (uint32_t)symbolizer->lanes.count - 1;
}

int symbolizer_add_module(struct symbolizer *symbolizer, const struct mapping *mapping, pid_t pid,
                          int root)
{
    struct symbol_module module = {.mapping = *mapping, .pid = pid};

    module.root = symbolizer->modules.count < MAX_MODULES ? fcntl(root, F_DUPFD_CLOEXEC, 0) : -1;
    if (module.root < 0)
        return -1;
    module.mapping.path = format_text("%s", mapping->path);
    module.lane = lane_for(symbolizer, mapping->device);
    vec_push(&symbolizer->modules, module);
    return (int)symbolizer->modules.count - 1;
}

void symbolizer_ask(struct symbolizer *symbolizer, struct symbol_query query)
{
    vec_push(&symbolizer->lanes.at[symbolizer->modules.at[query.module].lane].queries, query);
    symbolizer->queries.count++;
}

static void stop_helpers(struct symbolizer *symbolizer, struct symbol_lane *lane)
{
    helper_kill(&lane->opener, lane->device);
    helper_kill(&lane->reader, lane->device);
    lane->sent = lane->answered;
    vec_each (module, &symbolizer->modules)
        if (&symbolizer->lanes.at[module->lane] == lane)
            module->is_offered = false;
}

static bool start_helpers(struct symbolizer *symbolizer, struct symbol_lane *lane)
{
    int ends[2];

    if (helper_is_stuck_on(lane->device) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;

    bool has_failed = helper_start(&lane->opener, SYMBOL_OPENER) ||
                      helper_start(&lane->reader, SYMBOL_READER) ||
                      packet_send(lane->opener.socket, "", 1, ends[0], MSG_DONTWAIT) ||
                      packet_send(lane->reader.socket, "", 1, ends[1], MSG_DONTWAIT);
    close(ends[0]);
    close(ends[1]);
    if (has_failed)
        stop_helpers(symbolizer, lane);
    return !has_failed;
}

/* Blames the module that the helpers were working on, and leaves the others for new helpers. */
static void give_up_on_module(struct symbolizer *symbolizer, struct symbol_lane *lane)
{
    symbolizer->modules.at[lane->queries.at[lane->answered].module].is_broken = true;
    stop_helpers(symbolizer, lane);
}

static int offer_module(struct symbolizer *symbolizer, const struct symbol_lane *lane, uint32_t id)
{
    struct symbol_module *module = &symbolizer->modules.at[id];

    if (module->is_offered || module->is_broken)
        return 0;

    struct module_offer offer = {.module = id};
    size_t size = offsetof(struct module_offer, file) +
                  mapped_file_set(&offer.file, &module->mapping, module->pid);
    int error = packet_send(lane->opener.socket, &offer, size, module->root, MSG_DONTWAIT);
    module->is_offered = !error;
    return error;
}

static void send_queries(struct symbolizer *symbolizer, struct symbol_lane *lane)
{
    while (lane->sent < lane->queries.count && lane->sent - lane->answered < MOST_UNANSWERED) {
        const struct symbol_query *query = &lane->queries.at[lane->sent];
        struct symbol_module *module = &symbolizer->modules.at[query->module];
        bool is_idle = lane->sent == lane->answered;

        if (module->is_broken || (!lane->reader.pid && !start_helpers(symbolizer, lane))) {
            if (!is_idle)
                return;
            lane->answered = ++lane->sent;
            symbolizer->failures++;
            continue;
        }

        struct symbol_request request = {query->module, query->offset};
        int error = offer_module(symbolizer, lane, query->module);
        error =
            error ?: packet_send(lane->reader.socket, &request, sizeof request, -1, MSG_DONTWAIT);
        if (error && is_idle)
            give_up_on_module(symbolizer, lane);
        if (error)
            return;
        lane->sent++;
        if (is_idle)
            lane->waiting_since_ns = now_ns();
    }
}

/* `end` is at a NUL. The helper has read untrusted files, so its replies are checked too. */
static size_t parse_reply(const char *at, const char *end, struct found_symbol *symbols)
{
    size_t count = 0;

    for (; count < MOST_INLINED && end - at > (ptrdiff_t)sizeof(uint32_t); count++) {
        memcpy(&symbols[count].line, at, sizeof(uint32_t));
        symbols[count].function = at += sizeof(uint32_t);
        at = MIN(at + strlen(at) + 1, end);
        symbols[count].file = at;
        at = MIN(at + strlen(at) + 1, end);
    }
    return count;
}

static void receive_answers(struct symbolizer *symbolizer, struct symbol_lane *lane)
{
    char reply[SYMBOL_REPLY_MAX + 1];
    struct found_symbol symbols[MOST_INLINED];

    while (lane->answered < lane->sent) {
        ssize_t size =
            packet_receive(lane->reader.socket, reply, SYMBOL_REPLY_MAX, NULL, MSG_DONTWAIT);
        if (size <= 0) {
            if (size != -EAGAIN || now_ns() - lane->waiting_since_ns > ANSWER_PATIENCE_NS)
                give_up_on_module(symbolizer, lane);
            return;
        }
        reply[size] = '\0';
        symbolizer->failures += reply[0] != 0;

        size_t count = parse_reply(reply + 1, reply + size, symbols);
        if (count)
            symbolizer->sink(symbolizer->context, lane->queries.at[lane->answered].frame, symbols,
                             count);
        lane->answered++;
        lane->waiting_since_ns = now_ns();
    }
}

void symbolizer_pump(struct symbolizer *symbolizer)
{
    symbolizer->queries.count = 0;
    vec_each (lane, &symbolizer->lanes) {
        receive_answers(symbolizer, lane);
        send_queries(symbolizer, lane);
        /* Files are opened ahead of their turn, while their process is still there. */
        for (size_t i = lane->sent; lane->opener.pid && i < lane->queries.count; i++)
            if (offer_module(symbolizer, lane, lane->queries.at[i].module))
                break;
        if (lane->answered == lane->queries.count)
            lane->answered = lane->sent = lane->queries.count = 0;
        symbolizer->queries.count += lane->queries.count - lane->answered;
    }
}

void symbolizer_abandon(struct symbolizer *symbolizer)
{
    vec_each (lane, &symbolizer->lanes) {
        lane->answered = lane->queries.count = 0;
        stop_helpers(symbolizer, lane);
    }
    symbolizer->failures += symbolizer->queries.count;
    symbolizer->queries.count = 0;
}

void symbolizer_finish(struct symbolizer *symbolizer)
{
    uint64_t deadline = now_ns() + FINISH_PATIENCE_NS;

    for (symbolizer_pump(symbolizer); symbolizer->queries.count && now_ns() < deadline;
         symbolizer_pump(symbolizer))
        sleep_ns(NS_PER_MS);
    symbolizer_abandon(symbolizer);
    vec_each (module, &symbolizer->modules) {
        close(module->root);
        free(module->mapping.path);
    }
    vec_each (lane, &symbolizer->lanes)
        vec_free(&lane->queries);
    vec_free(&symbolizer->modules);
    vec_free(&symbolizer->lanes);
}
