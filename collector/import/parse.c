#include "collector/import/parse.h"

#include <yajl/yajl_parse.h>

#include "collector/import/device.h"
#include "collector/import/repair.h"
#include "collector/util/fail.h"

enum {
    PIECE_BYTES = 256 << 10,
    LONGEST_LIST = 256, /* bytes that are kept of an array */

    /* A file past one of these is refused. docs/traces.md states them. */
    MOST_DEPTH = 128,
    LONGEST_VALUE = 16 << 20,
    MOST_EVENTS = 40000000,
    MOST_TEXT_BYTES = 1 << 30,
};

/* What an object or an array is to the trace. */
enum place {
    IN_NOTHING, /* outside the file's value */
    IN_FILE,
    IN_DISTRIBUTED,
    IN_EVENT,
    IN_ARGS,
    IN_DEVICE,
    IN_EVENTS,
    IN_DEVICES,
    IN_LIST,  /* the value of a member that is wanted */
    IN_OTHER, /* anything else, and all within it */
    PLACES
};

struct key {
    const char *text;
    size_t size;
    enum member member;
};

#define KEY(text, member)                                                                          \
    {                                                                                              \
        text, sizeof(text) - 1, MEMBER_##member                                                    \
    }

/* The keys that each kind of object is searched for. A size of 0 ends them. */
static const struct key *const keys[PLACES] = {
    [IN_FILE] = (const struct key[]){KEY("traceEvents", EVENTS),
                                     KEY("deviceProperties", DEVICES),
                                     KEY("distributedInfo", DISTRIBUTED),
                                     KEY("schemaVersion", SCHEMA),
                                     KEY("baseTimeNanoseconds", BASE_TIME),
                                     KEY("host_name", HOST),
                                     {0}},
    [IN_DISTRIBUTED] = (const struct key[]){KEY("rank", RANK), KEY("world_size", WORLD_SIZE), {0}},
    [IN_EVENT] = (const struct key[]){KEY("ph", PHASE),
                                      KEY("cat", CATEGORY),
                                      KEY("name", NAME),
                                      KEY("pid", PID),
                                      KEY("tid", TID),
                                      KEY("ts", START),
                                      KEY("dur", DURATION),
                                      KEY("args", ARGS),
                                      KEY("id", ID),
                                      {0}},
    [IN_ARGS] = (const struct key[]){KEY("Ev Idx", EVENT_INDEX),
                                     KEY("correlation", CORRELATION),
                                     KEY("device", DEVICE),
                                     KEY("stream", STREAM),
                                     KEY("priority", PRIORITY),
                                     KEY("grid", GRID),
                                     KEY("block", BLOCK),
                                     KEY("registers per thread", REGISTERS),
                                     KEY("shared memory", SHARED_BYTES),
                                     KEY("bytes", BYTES),
                                     KEY("src kind", SOURCE_KIND),
                                     KEY("dst kind", TARGET_KIND),
                                     KEY("channel", CHANNEL),
                                     KEY("channel_type", CHANNEL_TYPE),
                                     KEY("graph id", GRAPH),
                                     KEY("Sequence number", SEQUENCE),
                                     KEY("Fwd thread id", FORWARD_THREAD),
                                     KEY("Call stack", CALL_STACK),
                                     KEY("Input Dims", INPUT_DIMENSIONS),
                                     KEY("Input dims", INPUT_DIMENSIONS),
                                     KEY("Input type", INPUT_TYPE),
                                     KEY("Collective name", COLLECTIVE),
                                     KEY("In msg nelems", ELEMENTS_IN),
                                     KEY("Out msg nelems", ELEMENTS_OUT),
                                     KEY("dtype", ELEMENT_TYPE),
                                     KEY("Process Group Name", GROUP),
                                     KEY("Process Group ID", GROUP),
                                     KEY("Process Group Description", GROUP_DESCRIPTION),
                                     KEY("Group size", GROUP_SIZE),
                                     KEY("name", GIVEN_NAME),
                                     {0}},
    [IN_DEVICE] = (const struct key[]){KEY("id", ID),
                                       KEY("name", NAME),
                                       KEY("computeMajor", MAJOR),
                                       KEY("computeMinor", MINOR),
                                       KEY("maxThreadsPerMultiprocessor", THREADS),
                                       KEY("regsPerMultiprocessor", REGISTERS),
                                       KEY("sharedMemPerMultiprocessor", SHARED_BYTES),
                                       KEY("numSms", MULTIPROCESSORS),
                                       KEY("warpSize", WARP),
                                       {0}},
};

struct parser {
    struct trace *trace;
    struct object item; /* the event or device that is being read */
    enum place places[MOST_DEPTH + 1];
    size_t depth;
    enum member member; /* whose value comes next, if that is wanted */
    size_t list_bytes;
    bool has_event_list, has_foreign_events;
    const char *excess; /* the limit that the file has passed */
    uint64_t lines;     /* that yajl has taken */
};

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct parser *parser = context;
    const struct key *key = keys[parser->places[parser->depth]];

    while (key && key->size && (key->size != size || memcmp(key->text, text, size) != 0))
        key++;
    parser->member = key ? key->member : MEMBER_NONE;
    return true;
}

static int on_number(void *context, const char *text, size_t size)
{
    struct parser *parser = context;
    enum place place = parser->places[parser->depth];

    if (!parser->member)
        return true;
    if (place == IN_FILE || place == IN_DISTRIBUTED)
        object_set(&parser->trace->facts, parser->member, text, size);
    else if (place != IN_LIST || !parser->list_bytes)
        object_set(&parser->item, parser->member, text, size);
    else if (parser->list_bytes < LONGEST_LIST)
        object_extend(&parser->item, text, size);
    parser->list_bytes += size + 1;
    return true;
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return on_number(context, (const char *)text, size);
}

static int enter(struct parser *parser, enum place place)
{
    if (parser->depth == MOST_DEPTH) {
        parser->excess = "its JSON is nested over 128 deep";
        return false;
    }
    parser->places[++parser->depth] = place;
    if (place != IN_LIST)
        parser->member = MEMBER_NONE;
    return true;
}

static int on_object(void *context)
{
    struct parser *parser = context;
    enum place outer = parser->places[parser->depth];

    if (outer == IN_EVENTS || outer == IN_DEVICES) {
        parser->item.present = parser->item.texts.count = 0;
        return enter(parser, outer == IN_EVENTS ? IN_EVENT : IN_DEVICE);
    }
    return enter(parser, outer == IN_NOTHING                    ? IN_FILE
                         : parser->member == MEMBER_ARGS        ? IN_ARGS
                         : parser->member == MEMBER_DISTRIBUTED ? IN_DISTRIBUTED
                                                                : IN_OTHER);
}

static int on_array(void *context)
{
    struct parser *parser = context;
    enum place outer = parser->places[parser->depth];
    bool is_wanted = parser->member && !object_has(&parser->item, parser->member);

    parser->has_event_list |= parser->member == MEMBER_EVENTS;
    parser->list_bytes = 0;
    if (outer == IN_NOTHING || parser->member == MEMBER_EVENTS)
        return enter(parser, IN_EVENTS);
    if (parser->member == MEMBER_DEVICES)
        return enter(parser, IN_DEVICES);
    return enter(parser, is_wanted && (outer == IN_ARGS || outer == IN_LIST) ? IN_LIST : IN_OTHER);
}

static int on_end(void *context)
{
    struct parser *parser = context;
    struct trace *trace = parser->trace;
    enum place place = parser->places[parser->depth--];

    parser->member = MEMBER_NONE;
    if (place == IN_DEVICE)
        trace_add_device(trace, &parser->item);
    if (place != IN_EVENT)
        return true;
    parser->has_foreign_events |= object_has(&parser->item, MEMBER_PHASE);
    trace_add_event(trace, &parser->item);
    if (trace->host.count + trace->gpu.count > MOST_EVENTS)
        parser->excess = "it has over 40 million events";
    else if (trace->texts.keys.count > MOST_TEXT_BYTES)
        parser->excess = "its different names take over 1 GB";
    else if (table_count(&trace->threads) > MOST_TRACE_THREADS)
        parser->excess = "it has over 65,536 threads";
    return !parser->excess;
}

static uint64_t count_lines(const uint8_t *at, size_t size)
{
    uint64_t lines = 0;

    for (const uint8_t *end = at + size; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        lines++;
    return lines;
}

/* Returns false at the first thing that is not JSON, and true at the input's end. */
static bool feed(struct parser *parser, yajl_handle yajl, FILE *input)
{
    struct bytes piece = {0}, repaired = {0};
    struct repair repair = {0};
    bool is_json = true;

    vec_reserve(&piece, PIECE_BYTES);
    for (bool is_last = false; is_json && !is_last;) {
        piece.count += fread(piece.at + piece.count, 1, PIECE_BYTES - piece.count, input);
        is_last = piece.count < PIECE_BYTES;

        size_t used = repair_json(&repair, &piece, is_last, &repaired);
        memmove(piece.at, piece.at + used, piece.count -= used);
        if (repair.token_bytes > LONGEST_VALUE)
            parser->excess = "one of its values takes over 16 MB";
        is_json =
            yajl_parse(yajl, repaired.at, repaired.count) == yajl_status_ok && !parser->excess;
        parser->lines +=
            count_lines(repaired.at, is_json ? repaired.count
                                             : MIN(yajl_get_bytes_consumed(yajl), repaired.count));
    }
    vec_free(&piece);
    vec_free(&repaired);
    return is_json;
}

/* Kineto, which writes PyTorch's traces, begins each with a schemaVersion. */
static bool is_pytorchs(const struct parser *parser)
{
    const struct trace *trace = parser->trace;

    return trace->host.count || trace->gpu.count ||
           (object_has(&trace->facts, MEMBER_SCHEMA) &&
            (parser->has_event_list || table_count(&trace->devices)));
}

static int give_verdict(const struct parser *parser, const char *name, bool is_json)
{
    unsigned long long line = parser->lines + 1;

    if (parser->excess)
        return fail(-EFBIG, "%s is past what gputap reads: %s", name, parser->excess);
    if (is_pytorchs(parser) && !is_json)
        say("warning: %s stops being JSON at line %llu", name, line);
    if (is_pytorchs(parser))
        return 0;
    if (!is_json)
        return fail(-EINVAL, "%s is not a gputap recording, nor a trace: line %llu is not JSON",
                    name, line);
    if (parser->has_foreign_events)
        return fail(-EINVAL,
                    "%s is a trace in Chrome's format, but has none of torch.profiler's operators, "
                    "calls or kernels",
                    name);
    if (!parser->trace->is_whole)
        return fail(-EINVAL, "%s is JSON that is cut short before any event of a trace", name);
    return fail(-EINVAL, "%s is JSON, but not a trace of torch.profiler's: it has no traceEvents",
                name);
}

int trace_parse(struct trace *trace, FILE *input, const char *name)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    struct parser parser = {.trace = trace};
    yajl_handle yajl = yajl_alloc(&callbacks, NULL, &parser);

    yajl_config(yajl, yajl_dont_validate_strings, 1);

    bool is_json = feed(&parser, yajl, input);
    int error = ferror(input) ? fail(-EIO, "cannot read %s: %s", name, strerror(errno)) : 0;
    trace->is_whole = is_json && yajl_complete_parse(yajl) == yajl_status_ok;
    yajl_free(yajl);
    vec_free(&parser.item.texts);
    return error ?: give_verdict(&parser, name, is_json);
}
