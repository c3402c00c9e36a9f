/* libFuzzer target: whatever a process sends, the recording that comes of it must be readable. */
#include "bpf/settings.h"
#include "collector/recorder/recorder.h"
#include "tests/fuzz/views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MOST_STRETCHED = 4 /* events in one input, or it would run for seconds */
};

/* The input is a list of events, each this and then `size` bytes of payload. */
struct __attribute__((packed)) description {
    uint8_t type : 7, process : 1;
    uint16_t size;

    /*
     * A short input can stand for a full-sized message: the payload's last `period` bytes are
     * repeated until it has `stretched` bytes. In each copy, the byte at `counter` is one higher.
     */
    uint16_t stretched;
    uint8_t period, counter;
};

static void stretch(uint8_t *payload, size_t size, const struct description *description)
{
    size_t period = description->period;

    for (size_t at = size; at < description->stretched; at++)
        payload[at] = payload[at - period] + ((at - size) % period == description->counter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile profile = {.filter = &(struct filter){0}};
    struct event event;

    profile_init(&profile);

    struct recorder *recorder = recorder_new((struct recorder_options){
        profile_feed, &profile, .wants_stacks = true, .wants_timeline = size % 2});
    for (unsigned stretches = 0; size >= sizeof(struct description);) {
        const struct description *description = (const struct description *)data;
        size_t given = MIN(description->size, size - sizeof *description);
        bool is_stretched =
            description->period && description->period <= given && given < description->stretched &&
            description->stretched <= GPUTAP_MESSAGE_MAX && stretches++ < MOST_STRETCHED;
        struct gputap_event head = {description->type % 5,
                                    is_stretched ? description->stretched : (uint32_t)given,
                                    .pid = FOREIGN_PID | description->process};
        uint8_t *bytes = allocate(1, sizeof head + head.size);

        memcpy(mempcpy(bytes, &head, sizeof head), description + 1, given);
        if (is_stretched)
            stretch(bytes + sizeof head, given, description);
        event_decode(&event, bytes, sizeof head + head.size);
        recorder_take_event(recorder, &event);
        free(bytes);
        data += sizeof *description + given;
        size -= sizeof *description + given;
    }
    if (recorder_finish(recorder, 0) || !profile.ended)
        abort();
    view_and_free(&profile);
    return 0;
}
