/* The members of one JSON object in a trace that gputap has a use for, each as its text. */
#pragma once

#include "collector/util/prefix.h"
#include "collector/util/vec.h"

/* collector/import/parse.c has the key of each. */
enum member {
    MEMBER_NONE,

    /* Of the file, and of its distributedInfo */
    MEMBER_EVENTS,
    MEMBER_DEVICES,
    MEMBER_DISTRIBUTED,
    MEMBER_SCHEMA,
    MEMBER_BASE_TIME,
    MEMBER_HOST,
    MEMBER_RANK,
    MEMBER_WORLD_SIZE,

    /* Of an event, and of its args */
    MEMBER_PHASE,
    MEMBER_CATEGORY,
    MEMBER_NAME,
    MEMBER_PID,
    MEMBER_TID,
    MEMBER_START,
    MEMBER_DURATION,
    MEMBER_ID,
    MEMBER_ARGS,
    MEMBER_GIVEN_NAME,
    MEMBER_EVENT_INDEX,
    MEMBER_CORRELATION,
    MEMBER_DEVICE,
    MEMBER_STREAM,
    MEMBER_PRIORITY,
    MEMBER_GRID,
    MEMBER_BLOCK,
    MEMBER_REGISTERS,
    MEMBER_SHARED_BYTES,
    MEMBER_BYTES,
    MEMBER_SOURCE_KIND,
    MEMBER_TARGET_KIND,
    MEMBER_CHANNEL,
    MEMBER_CHANNEL_TYPE,
    MEMBER_GRAPH,
    MEMBER_SEQUENCE,
    MEMBER_FORWARD_THREAD,
    MEMBER_CALL_STACK,
    MEMBER_INPUT_DIMENSIONS,
    MEMBER_INPUT_TYPE,
    MEMBER_COLLECTIVE,
    MEMBER_ELEMENTS_IN,
    MEMBER_ELEMENTS_OUT,
    MEMBER_ELEMENT_TYPE,
    MEMBER_GROUP,
    MEMBER_GROUP_DESCRIPTION,
    MEMBER_GROUP_SIZE,

    /* Of a device, which also has an id, a name, registers and shared bytes */
    MEMBER_MAJOR,
    MEMBER_MINOR,
    MEMBER_THREADS,
    MEMBER_MULTIPROCESSORS,
    MEMBER_WARP,
    MEMBERS
};

/* Of an array it keeps the first innermost list, with commas between the items. */
struct object {
    uint64_t present; /* a bit for each member */
    uint32_t offsets[MEMBERS];
    struct bytes texts;
};

_Static_assert(MEMBERS <= 64, "a member has a bit");

static inline bool object_has(const struct object *object, enum member member)
{
    return object->present >> member & 1;
}

/* Empty if the member is missing. */
static inline const char *object_text(const struct object *object, enum member member)
{
    return object_has(object, member) ? (const char *)object->texts.at + object->offsets[member]
                                      : "";
}

void object_set(struct object *object, enum member member, const char *text, size_t size);

/* Adds an item to the list of the member that was set last. */
void object_extend(struct object *object, const char *text, size_t size);

/* The first integer in the text, as in "stream 7"; 0 if there is none. */
int64_t object_number(const struct object *object, enum member member);

/* Fills in up to `most` items of a list, and returns how many. */
size_t object_numbers(const struct object *object, enum member member, uint32_t *numbers,
                      size_t most);

/* Reads microseconds as exact nanoseconds. False if that is no time that gputap can hold. */
bool object_time(const struct object *object, enum member member, int64_t *ns);
