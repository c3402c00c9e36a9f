#include "collector/inject/frame.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <signal.h>

enum {
    RED_ZONE_BYTES = 128,
    FRAME_FLAGS = 7, /* it has extended vector state, and a stack segment that is to be restored */
    /* An invalid setting, which rt_sigreturn ignores: the alternate stack stays as it is. */
    KEEP_ALTERNATE_STACK = SS_ONSTACK | SS_DISABLE,

    /* The layout of XSAVE */
    XSAVE_ALIGNMENT = 64,
    XSAVE_SOFTWARE_OFFSET = 464,
    XSAVE_FEATURES_OFFSET = 512,
    XSAVE_CPUID_LEAF = 0xd,
    FEATURES_X87_AND_SSE = 3,
    FEATURE_TILE_DATA = 18,
};

struct signal_frame {
    uint64_t return_address;
    uint64_t flags, link;
    stack_t alternate_stack;
    struct sigcontext context;
    uint64_t signal_mask;
    siginfo_t unused;
};

bool is_to_restart(const struct user_regs_struct *registers)
{
    uint64_t error = -registers->rax;

    return (int64_t)registers->orig_rax >= 0 &&
           (error == RESTART_IF_ALLOWED || error == RESTART_ALWAYS ||
            error == RESTART_UNLESS_HANDLED || error == RESTART_THE_REST);
}

/* rt_sigreturn restarts no call and forgets what was left of a timeout, so the call starts anew. */
static struct sigcontext context_of(const struct user_regs_struct *from)
{
    struct sigcontext context = {from->r8,
                                 from->r9,
                                 from->r10,
                                 from->r11,
                                 from->r12,
                                 from->r13,
                                 from->r14,
                                 from->r15,
                                 from->rdi,
                                 from->rsi,
                                 from->rbp,
                                 from->rbx,
                                 from->rdx,
                                 from->rax,
                                 from->rcx,
                                 from->rsp,
                                 from->rip,
                                 from->eflags,
                                 .cs = (uint16_t)from->cs,
                                 .__pad0 = (uint16_t)from->ss};

    if (is_to_restart(from)) {
        context.rax = from->orig_rax;
        context.rip -= SYSTEM_CALL_BYTES;
    }
    return context;
}

/*
 * The kernel refuses a state that is larger than the thread's own, which has room for AMX's tiles
 * only once it has used them. Some kernels look for the closing mark at the size that the frame
 * states, and others at the thread's own, so it goes to both places.
 */
static void mark_vector_state(uint8_t *state, size_t full_size)
{
    const uint32_t closing_mark = FP_XSTATE_MAGIC2;
    unsigned tile_bytes = 0, tile_offset = 0, unused;
    uint64_t features;

    memcpy(&features, state + XSAVE_FEATURES_OFFSET, sizeof features);
    __get_cpuid_count(XSAVE_CPUID_LEAF, FEATURE_TILE_DATA, &tile_bytes, &tile_offset, &unused,
                      &unused);

    bool lacks_tiles =
        tile_bytes && tile_offset < full_size && !(features >> FEATURE_TILE_DATA & 1);
    uint32_t size = lacks_tiles ? tile_offset : (uint32_t)full_size;
    struct _fpx_sw_bytes description = {.magic1 = FP_XSTATE_MAGIC1,
                                        .extended_size = size + sizeof closing_mark,
                                        .xstate_bv = features | FEATURES_X87_AND_SSE,
                                        .xstate_size = size};

    memcpy(state + XSAVE_SOFTWARE_OFFSET, &description, sizeof description);
    memcpy(state + size, &closing_mark, sizeof closing_mark);
    memcpy(state + full_size, &closing_mark, sizeof closing_mark);
}

uint64_t frame_build(struct bytes *frame, const struct user_regs_struct *registers,
                     uint64_t signal_mask, const struct bytes *vector_state, uint64_t signal_return)
{
    size_t head_bytes = roundup(sizeof(struct signal_frame), XSAVE_ALIGNMENT);
    size_t size = head_bytes + vector_state->count + FP_XSTATE_MAGIC2_SIZE;
    uint64_t address = (registers->rsp - RED_ZONE_BYTES - size) & -(uint64_t)XSAVE_ALIGNMENT;
    struct signal_frame head = {.return_address = signal_return,
                                .flags = FRAME_FLAGS,
                                .alternate_stack.ss_flags = KEEP_ALTERNATE_STACK,
                                .context = context_of(registers),
                                .signal_mask = signal_mask};

    head.context.__fpstate_word = address + head_bytes;
    *frame = (struct bytes){allocate(size, 1), size, size};
    memcpy(frame->at, &head, sizeof head);
    memcpy(frame->at + head_bytes, vector_state->at, vector_state->count);
    mark_vector_state(frame->at + head_bytes, vector_state->count);
    return address;
}

/* The return address is no test, since a program may bring its own code to end a handler. */
bool frame_is_among(const uint64_t *words, size_t count)
{
    const size_t flags = offsetof(struct signal_frame, flags) / sizeof *words;
    const size_t link = offsetof(struct signal_frame, link) / sizeof *words;
    const size_t segments = offsetof(struct signal_frame, context.cs) / sizeof *words;

    for (const uint64_t *at = words; at + segments < words + count; at++)
        if (at[flags] == FRAME_FLAGS && !at[link] && (uint32_t)at[segments] == CODE_SEGMENT_64)
            return true;
    return false;
}

#endif
