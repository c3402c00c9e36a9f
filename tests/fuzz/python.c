/*
 * libFuzzer target: a stack is captured in an interpreter whose memory holds anything. That must
 * not fault, must give whole frames, and must give the same again once the agent trusts the
 * interpreter. The same memory is then read as another thread's.
 */
#include <alloca.h>
#include <gputap/messages.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/stack/cpython.h"
#include "agent/stack/parameters.h"
#include "agent/stack/stack.h"
#include "common/base.h"
#include "tests/fuzz/arena.h"

/* The arena begins with five type objects and the thread's state. */
enum {
    TYPE_TYPE = ARENA,
    CODE_TYPE = ARENA + 16,
    STRING_TYPE = ARENA + 32,
    CELL_TYPE = ARENA + 48,
    METHOD_TYPE = ARENA + 56,
    THREAD = ARENA + 64,
    NATIVE_PAGE = 6, /* its start is copied to the real stack, where CPython keeps some records */
    NATIVE_BYTES = 512,
    HANDLE = 1, /* the pthread_t of the thread whose stack another takes */
    PASSES = 2,
};

/* The bits of `kind_of_thread`. */
enum {
    IS_NOT_MAIN = 1,
    IS_AUTOGRAD = 2,
};

static const char *const versions[] = {"3.10.0", "3.11.0", "3.12.0", "3.13.0",
                                       "3.14.0", "3.15.0", "3.99.0", "2.7.0"};
static unsigned finalizing_checks;
static struct {
    uint8_t version;
    uint8_t kind_of_thread;
    uint8_t finalizes_at; /* from this check on, the interpreter is shutting down; 0 for never */
    uint8_t room;         /* in 125 bytes less than a whole message */
} settings;

static uintptr_t *words_at(uintptr_t address)
{
    return (uintptr_t *)address;
}

static const char *get_version(void)
{
    return versions[settings.version % COUNT_OF(versions)];
}

static void *this_thread(void)
{
    return (void *)THREAD;
}

static void *first_thread(void *interpreter)
{
    return interpreter;
}

static int is_finalizing(void)
{
    return settings.finalizes_at && ++finalizing_checks >= settings.finalizes_at;
}

/* CPython's takes only a code object, and from 3.11 on only an offset among its instructions. */
static int line_at(const uintptr_t *code, int offset)
{
    bool has_length = settings.version % COUNT_OF(versions) > 0;

    if (code[1] != CODE_TYPE || offset < -1 ||
        (has_length && offset >= 0 && offset / 2 >= (intptr_t)code[2]))
        abort();
    return offset;
}

void *mock_dlsym(void *handle, const char *name)
{
    static const struct {
        const char *name;
        void *address;
    } symbols[] = {
        {"Py_GetVersion", get_version},
        {"PyGILState_GetThisThreadState", this_thread},
        {"_Py_IsFinalizing", is_finalizing},
        {"PyCode_Addr2Line", line_at},
        {"PyType_Type", (void *)TYPE_TYPE},
        {"PyCode_Type", (void *)CODE_TYPE},
        {"PyUnicode_Type", (void *)STRING_TYPE},
        {"PyCell_Type", (void *)CELL_TYPE},
        {"PyMethod_Type", (void *)METHOD_TYPE},
        {"PyInterpreterState_Main", this_thread},
        {"PyInterpreterState_ThreadHead", first_thread},
    };

    (void)handle;
    for (size_t i = 0; i < COUNT_OF(symbols); i++)
        if (strcmp(name, symbols[i].name) == 0)
            return symbols[i].address;
    return NULL;
}

/*
 * Pointers follow the copy. Others into the real stack, which is never the same twice, are cleared.
 */
__attribute__((no_sanitize("coverage"))) static void move_to_stack(char *copy)
{
    for (unsigned page = 0; page < 2 * READABLE_PAGES; page += 2) {
        for (uintptr_t *word = words_at(arena_page(page)); word < words_at(arena_page(page + 1));
             word++) {
            if (*word - arena_page(NATIVE_PAGE) < NATIVE_BYTES / 2)
                *word += (uintptr_t)copy - arena_page(NATIVE_PAGE);
            else if (*word - (uintptr_t)copy + (1 << 28) < 1 << 29)
                *word = 0;
        }
    }
    memcpy(copy, (void *)arena_page(NATIVE_PAGE), NATIVE_BYTES);
}

static void check_frames(const char *stack, size_t size)
{
    struct gputap_frame frame;
    size_t at = 0, markers = 0;

    for (; at < size; at += sizeof frame + frame.size) {
        memcpy(&frame, stack + at, sizeof frame);
        markers += frame.kind == GPUTAP_FRAME_BACKWARD;
        if (frame.kind < GPUTAP_FRAME_NATIVE || frame.kind > GPUTAP_FRAME_BACKWARD ||
            frame.size > sizeof(uint32_t) + 2 * PYTHON_TEXT_MAX + 1)
            abort();
    }
    if (at != size || markers > 1)
        abort();
}

/* Ranges and modules are left out: what one search for those learns may change the next. */
static size_t keep_plain_frames(char *stack, size_t size)
{
    struct gputap_frame frame;
    size_t kept = 0;

    for (size_t at = 0; at < size; at += sizeof frame + frame.size) {
        memcpy(&frame, stack + at, sizeof frame);
        if (frame.kind != GPUTAP_FRAME_NATIVE && frame.kind != GPUTAP_FRAME_PYTHON)
            continue;
        memmove(stack + kept, stack + at, sizeof frame + frame.size);
        kept += sizeof frame + frame.size;
    }
    return kept;
}

static bool is_same_stack(char *stacks[PASSES], const size_t sizes[PASSES])
{
    size_t first = keep_plain_frames(stacks[0], sizes[0]),
           second = keep_plain_frames(stacks[1], sizes[1]);
    bool had_same_room = sizes[0] - first == sizes[1] - second;

    return !had_same_room || (first == second && memcmp(stacks[0], stacks[1], first) == 0);
}

static void find_compiled_modules(struct stack_walker *walker)
{
    struct parameters parameters = {0};
    struct compiled_call call;
    char frames[MODULE_FRAMES_BYTES];

    if (compiled_find_call(&walker->compiled, &walker->frames, false, &call))
        check_frames(frames, parameters_put_modules(&parameters, &call, "kernel", frames));
    parameters_free(&parameters);
}

/* The owner is the fuzzer's own thread, which the kernel says is reading its `syscall` file. */
static void capture_as_other(struct stack_walker *walker, char *out, size_t room)
{
    struct stack_owner owner = {
        .tid = (uint32_t)gettid(),
        .is_autograd = walker->has_autograd_name,
        .handle = HANDLE,
        .python_thread = settings.room % 2 ? THREAD : 0,
    };

    check_frames(out, stack_capture_other(walker, &owner, out, room));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct stack_walker walker;
    char *stacks[PASSES];
    size_t sizes[PASSES];

    arena_fill(data, size, &settings, sizeof settings);
    move_to_stack(alloca(NATIVE_BYTES));
    finalizing_checks = 0;
    python_init();
    modules_init();
    memset(&walker.frames, 0, sizeof walker.frames);
    memset(&walker.compiled, 0, sizeof walker.compiled);
    stack_walker_reset(&walker);
    walker.frames.python.is_main_thread = !(settings.kind_of_thread & IS_NOT_MAIN);
    walker.has_autograd_name = settings.kind_of_thread & IS_AUTOGRAD;

    size_t room = GPUTAP_MESSAGE_MAX - 125U * settings.room;

    /* Volatile, since an unrolled loop would give the stacks different return addresses. */
    for (volatile int pass = 0; pass < PASSES; pass++) {
        stacks[pass] = malloc(room);
        sizes[pass] = stack_capture(&walker, stacks[pass], room);
        check_frames(stacks[pass], sizes[pass]);
    }
    if (!settings.finalizes_at && !is_same_stack(stacks, sizes))
        abort();
    find_compiled_modules(&walker);
    capture_as_other(&walker, stacks[0], room);
    for (int pass = 0; pass < PASSES; pass++)
        free(stacks[pass]);
    return 0;
}
