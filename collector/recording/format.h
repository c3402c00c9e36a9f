/* The numbers of the recording format. docs/recording.md gives each record's fields. */
#pragma once

#include <gputap/messages.h>
#include <stdint.h>

#define RECORDING_MAGIC "\x89GPUTAP\n"

enum {
    RECORDING_VERSION = 1,
    MAGIC_BYTES = 8,
    FILE_HEADER_BYTES = 12, /* the magic, then the version */
    CHUNK_HEADER_BYTES = 8, /* the packed size, then the unpacked size */
    MAX_CHUNK_BYTES = 16 << 20,
    MOST_MEMORY_GPUS = 64, /* of one process */
    WEIGHT_UNIT = 1024,
    SHARED_ERROR_UNIT = 1000000,
};

enum record_type {
    RECORD_START = 1,
    RECORD_STRING = 2,
    RECORD_PROCESS = 3,
    RECORD_SITE = 4,
    RECORD_VARIANT = 5,
    RECORD_FRAME = 6,
    RECORD_SYMBOL = 7,
    RECORD_STACK = 8,
    RECORD_SAMPLE = 9,
    RECORD_TICK = 10,
    RECORD_LOSS = 11,
    RECORD_COUNTER = 12,
    RECORD_END = 13,
    RECORD_DEVICE = 14,
    RECORD_STREAM = 15,
    RECORD_CALLS = 16,
    RECORD_OPERATIONS = 17,
    RECORD_RANGES = 18,
    RECORD_PC_SAMPLES = 19,
    RECORD_LABEL = 24,
    RECORD_MISSED = 25,
    RECORD_EXIT = 26,
    RECORD_TALLIES = 27,
    RECORD_PARTITION = 28,
    RECORD_STEPS = 29,
    RECORD_CENSUS = 30,
    RECORD_HOST_SAMPLE = 31,
    RECORD_WINDOW = 32,
    RECORD_MEMORY = 33,
    RECORD_PAUSE = 34,
    RECORD_GPU_READING = 40,
    RECORD_NVML_MEMORY = 41,
    RECORD_COUNTER_SAMPLES = 42,
    RECORD_COUNTED = 43,
};

/* The fields of an call, an operation and a range. The first two are differences from the last. */
enum entry_field {
    ENTRY_START,
    ENTRY_CORRELATION,
    DELTA_FIELDS,
    ENTRY_DURATION = DELTA_FIELDS,
    ENTRY_KIND,
    COMMON_FIELDS,

    CALL_THREAD = COMMON_FIELDS,
    CALL_SUBJECT,
    CALL_STACK,
    CALL_STREAM,
    CALL_EVENT,
    CALL_FIELDS,

    OPERATION_VARIANT = COMMON_FIELDS,
    OPERATION_QUEUE,
    OPERATION_GRAPH,
    OPERATION_BYTES,
    OPERATION_FROM,
    OPERATION_TO,
    OPERATION_FIELDS,

    RANGE_THREAD = COMMON_FIELDS,
    RANGE_NAME,
    RANGE_FIELDS,

    MOST_ENTRY_FIELDS = OPERATION_FIELDS
};

/* A range's kind: which of its ends were seen. */
enum range_flag {
    RANGE_PUSHED = 1,
    RANGE_POPPED = 2,
};

enum recording_flag {
    RECORDING_WHOLE_COMMAND = 1 << 0, /* in RECORD_END: from a command's start to its exit */
    RECORDING_FROM_START = 1 << 1,    /* of a command, so that it has the warm-up */
};

/* The low bits of a process's flags are enum gputap_status_flag. */
enum process_flag {
    PROCESS_UNWEIGHTED = 1 << 16,     /* read through provider parcagpu, which has no counts */
    PROCESS_STARTING = 1 << 17,       /* its agent is not collecting yet */
    PROCESS_TIMELINE = 1 << 18,       /* its calls and operations stand in for its samples */
    PROCESS_WAS_COARSE = 1 << 19,     /* it has had GPUTAP_COARSE, which may have cleared since */
    PROCESS_HAS_FRONT = 1 << 20,      /* its agent is of a release that makes visits */
    PROCESS_ENDED_ABRUPTLY = 1 << 21, /* while it was being collected, without a last status */
    PROCESS_COUNTED_TO_END = 1 << 22, /* and its ledger gave its last launches */
    PROCESS_SKIPPED_EXIT =
        1 << 23,                /* and is known to have ended by an exit or exec, not a signal */
    PROCESS_IMPORTED = 1 << 24, /* read from a trace of torch.profiler's, and had no agent */
    PROCESS_LACKS_QUEUES = 1 << 25, /* its operations do not say their hardware queues */
};

/* The fields of these structs are written in order. Names are string ids. */
struct site_fields {
    uint32_t process, name, shape, graph_id;
};

struct variant_fields {
    uint32_t name, device, stream, grid[3], block[3], registers, shared_bytes;
};

struct device_fields {
    uint32_t process, device, name, uuid; /* the UUID is a string, as nvidia-smi writes it */
    uint32_t multiprocessors, clock_khz, connections;
    struct gputap_limits limits;
};

struct partition_fields {
    uint32_t process, stream, multiprocessors;
};

struct anchor_fields {
    uint32_t process, kind, name, graph_id; /* kinds are enum gputap_anchor_kind */
};

struct pc_fields {
    uint32_t function, file, line, offset, reason;
};

/*
 * Kinds are enum gputap_frame_kind. A collective's name is its kind, as NCCL's function has it
 * ("AllReduce"); its file is its communicator, and its position the number of that communicator's
 * ranks. Its record has one more field: the bytes of the whole buffer, as nccl-tests count them.
 * Any of the last three may be empty or 0, for unknown.
 */
struct frame_fields {
    uint32_t kind;
    uint32_t name; /* a native frame's module, a Python frame's function, a range's name, a module's
                      path */
    uint32_t file; /* of a Python frame; a module's class */
    uint32_t position; /* a native frame's offset in its module's file, a Python frame's line */
};
