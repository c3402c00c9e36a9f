/* libFuzzer target: whatever a process sends, the recording that comes of it must be readable. */
#include "bpf/settings.h"
#include "collector/recorder/recorder.h"
#include "tests/fuzz/views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    LONG_EVENT = 1 << 6 /* in the type's byte: 256 bytes more, so that a whole status fits */
};

/* The input is a list of events, each a byte of type, a byte of size and the payload. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile profile = {.filter = &(struct filter){0}};
    struct event event;

    profile_init(&profile);

    struct recorder *recorder = recorder_new((struct recorder_options){
        profile_feed, &profile, .wants_stacks = true, .wants_timeline = size % 2});
    while (size >= 2) {
        size_t wanted = data[1] + (data[0] & LONG_EVENT ? 256U : 0);
        struct gputap_event head = {(data[0] & (LONG_EVENT - 1)) % 5,
                                    (uint32_t)MIN(wanted, size - 2),
                                    .pid = FOREIGN_PID | data[0] >> 7};
        char *bytes = allocate(1, sizeof head + head.size);

        memcpy(mempcpy(bytes, &head, sizeof head), data + 2, head.size);
        event_decode(&event, bytes, sizeof head + head.size);
        recorder_take_event(recorder, &event);
        free(bytes);
        data += 2 + head.size;
        size -= 2 + head.size;
    }
    if (recorder_finish(recorder, 0) || !profile.ended)
        abort();
    view_and_free(&profile);
    return 0;
}
