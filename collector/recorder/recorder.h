/* Turns the events of any number of processes, none of them trusted, into a recording's records. */
#pragma once

#include "collector/capture/decode.h"
#include "collector/recorder/step_run.h"
#include "collector/recording/writer.h"

struct recorder;
struct labeller;
struct labels;
struct ledgers;
struct counters;
struct counter_sample;
struct gpu_key;

struct recorder_options {
    chunk_sink *sink;
    void *context; /* the sink's */
    bool wants_stacks, wants_timeline;
    struct ledgers *ledgers;   /* or NULL */
    uint64_t most_steps;       /* to record of each process, or 0 for all */
    struct labeller *labeller; /* or NULL, if the caller gives each process its labels */
    bool wants_hardware;       /* NVML's readings */
    bool says_hardware_problems;
};

struct recorder *recorder_new(struct recorder_options options);

/* These two make a struct listener, whose context is the recorder. */
void recorder_take_event(void *context, const struct event *event);
void recorder_take_losses(void *context, uint32_t pid, const struct gputap_losses *losses);

/* Call often. Writes a chunk about twice a second, and returns the sink's error. */
int recorder_poll(struct recorder *recorder);

/* Waits, for a few seconds at most, until no process's events are held back for its labels. */
void recorder_await_labels(struct recorder *recorder);

/* Gives the sink the records so far. */
void recorder_flush(struct recorder *recorder);

/* Ends each process's part at its next status. Returns true once nothing more is awaited. */
bool recorder_wind_down(struct recorder *recorder);

/* Counts the symbol lookups that are under way as failed, so that recorder_finish does not wait. */
void recorder_abandon_symbols(struct recorder *recorder);

/* A process that loaded CUDA without the agent. It is left out if an agent has been heard there. */
void recorder_add_missed(struct recorder *recorder, uint32_t pid, const char *name);

/* `signal` is 0 unless one ended the command. */
void recorder_add_exit(struct recorder *recorder, int code, int signal);

/* The stretch that was asked for. Readers leave out the rest of a timeline. */
void recorder_add_window(struct recorder *recorder, uint64_t from_unix_ns, uint64_t to_unix_ns);

void recorder_add_counter_samples(struct recorder *recorder, const struct gpu_key *gpu,
                                  const struct counter_sample *samples, size_t count);

/* Says which processes have run on GPUs whose counters were wanted, and what went wrong there. */
void recorder_add_counted(struct recorder *recorder, const struct counters *counters);

/* Writes the rest and frees the recorder. `flags` is enum recording_flag. */
int recorder_finish(struct recorder *recorder, uint32_t flags);

/* Times are CLOCK_MONOTONIC, but for the first. */
struct recorder_progress {
    uint64_t started_unix_ns;
    uint64_t started_ns, polled_ns;
    uint64_t first_call_ns; /* when a timeline's first call came, or 0 */
    uint64_t launches, kernels;
    size_t processes, open_processes;
    size_t dictionary_bytes;
    bool is_stopping; /* recorder_wind_down has been called */
    bool awaits_symbols;
};

struct recorder_progress recorder_progress(const struct recorder *recorder);

struct recorded_process {
    uint32_t pid;
    uint32_t flags;         /* enum gputap_status_flag and enum process_flag */
    const char *off_reason; /* or NULL; valid until the recorder is next changed */
    uint64_t overhead_ns;
    uint64_t visits, leaked_bytes, leak_limit_bytes; /* over the whole life of its agent */
    struct step_run run;
    uint64_t steps, steps_ns; /* in this recording */
    bool has_status, is_closed;
};

/* Whether the recorder has heard of this agent, and it has not ended. */
bool recorder_knows(const struct recorder *recorder, uint32_t pid, uint64_t instance);

/* A process's `id` is its number in the recording, which is below the progress's `processes`. */
struct recorded_process recorder_process(const struct recorder *recorder, uint32_t id);

/*
 * Writes the labels and the host. Call it right after the event or loss that has brought the
 * process in, and again when its rank may have changed. It adds to `labels` those that its flags
 * give.
 */
void recorder_add_labels(struct recorder *recorder, uint32_t id, struct labels *labels);
