/*
 * The program's CUDA contexts, as far as the front has seen them, and how far the GPU has got with
 * their work.
 *
 * The agent's events belong to these contexts, and using one after its context has ended crashes.
 * So whoever uses an event holds the contexts, and a thread that may end one waits for that.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Any thread. The first never waits, and fails while a context may be ending. */
bool contexts_hold(void);
void contexts_release(void);

/* Around a call that may end a context. False if a holder did not let go in time. */
bool contexts_begin_ending(void);
void contexts_finish_ending(bool had_begun);

/* While holding: remembers the calling thread's context, and returns it or NULL. */
void *contexts_note_current(void);

/* While holding, at a launch into a stream that the calling thread has not used lately. */
void contexts_note_launch(void *context);

/* Any thread: whether two contexts have launched on one GPU, which gives them turns. */
bool contexts_have_shared_gpu(void);

/* Between contexts_begin_ending and contexts_finish_ending. */
void contexts_forget_all(bool destroys_events);

/* The rest is for the worker, which must not be holding. */

/* Looks for primary contexts too, and returns how many are known. */
size_t contexts_discover(void);

/* NULL past the last. */
void *contexts_at(size_t index);

/* Marks the end of the work that every context has been given. This would fail a stream capture. */
bool contexts_mark(void);
bool contexts_have_reached_mark(void);

/* On the GPU with the least; SIZE_MAX if no context is known. */
size_t contexts_free_bytes(void);

/* Of each GPU on which a context is known. `gpus` is by device, and starts as zeros. */
struct gpu_memory {
    size_t available, total;
};

void contexts_read_memory(struct gpu_memory *gpus, size_t count);

/* Makes the worker's driver calls harmless to the program's stream captures. */
void contexts_prepare_worker(void);
