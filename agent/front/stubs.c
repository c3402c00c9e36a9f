#include "agent/front/stubs.h"

#define TEXT_OF(value) #value
#define TEXT(macro) TEXT_OF(macro)

/*
 * The number travels in the first floating-point register, which no wrapped function uses. So the
 * stack stays as the caller left it, and the stubs need no frame.
 */
#if defined(__x86_64__)
#define ENTRY_STUB                                                                                 \
    "endbr64\n"                                                                                    \
    "movl $.Lnumber, %r11d\n"                                                                      \
    "movq %r11, %xmm0\n"                                                                           \
    "jmp wrap_call\n"
#define DLSYM_STUB                                                                                 \
    "endbr64\n"                                                                                    \
    "leaq 1(%rdi), %r11\n"                                                                         \
    "cmpq $1, %r11\n"                                                                              \
    "ja wrap_dlsym\n"                                                                              \
    "jmp *real_dlsym(%rip)\n"
#elif defined(__aarch64__)
#define ENTRY_STUB                                                                                 \
    "hint 34\n" /* bti c */                                                                        \
    "mov x16, .Lnumber\n"                                                                          \
    "fmov d0, x16\n"                                                                               \
    "b wrap_call\n"
#define DLSYM_STUB                                                                                 \
    "hint 34\n"                                                                                    \
    "add x16, x0, 1\n"                                                                             \
    "cmp x16, 1\n"                                                                                 \
    "b.hi wrap_dlsym\n"                                                                            \
    "adrp x16, real_dlsym\n"                                                                       \
    "ldr x16, [x16, :lo12:real_dlsym]\n"                                                           \
    "br x16\n"
#else
#error "the front has stubs for x86-64 and arm64 only"
#endif

void *(*real_dlsym)(void *handle, const char *name);

// clang-format off
__asm__(".pushsection .text\n"
        ".globl entry_stubs, dlsym_stub\n"
        ".hidden entry_stubs, dlsym_stub\n"
        ".type entry_stubs, %function\n"
        ".type dlsym_stub, %function\n"
        ".balign " TEXT(STUB_BYTES) "\n"
        "entry_stubs:\n"
        ".cfi_startproc\n"
        ".set .Lnumber, 0\n"
        ".rept " TEXT(STUB_COUNT) "\n"
        ENTRY_STUB
        ".balign " TEXT(STUB_BYTES) "\n"
        ".set .Lnumber, .Lnumber + 1\n"
        ".endr\n"
        ".size entry_stubs, . - entry_stubs\n"
        "dlsym_stub:\n"
        DLSYM_STUB
        ".size dlsym_stub, . - dlsym_stub\n"
        ".cfi_endproc\n"
        ".popsection\n");
// clang-format on
