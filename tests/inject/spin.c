/* One thread that makes no system call, with a pattern in all that a call could spoil. */
#include <signal.h>
#include <string.h>

#include "tests/inject/host.h"

#ifdef __x86_64__
#include <cpuid.h>

enum {
    FEATURES = 0xe7, /* of XSAVE: x87, SSE, AVX and AVX-512 */
    CONTROL_OFFSET = 24,
    SSE_OFFSET = 160,
    SSE_BYTES = 256,
    FEATURES_OFFSET = 512,
    ROUND_TO_ZERO = 0x7f80,
    OWN_ERRNO = 4242,
};

static _Alignas(64) uint8_t original[4096], before[4096], after[4096];
static uint64_t is_intact;

static void fill_vector_state(void)
{
    unsigned enabled, size, offset, unused;

    __asm__ volatile("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    __asm__ volatile("xsave %0" : "+m"(original) : "a"(FEATURES), "d"(0));
    memcpy(before, original, sizeof before);
    memcpy(before + CONTROL_OFFSET, &(uint32_t){ROUND_TO_ZERO}, sizeof(uint32_t));
    memset(before + SSE_OFFSET, 0xa5, SSE_BYTES);
    for (unsigned feature = 2; feature < 8; feature++)
        if ((enabled & FEATURES) >> feature & 1 &&
            __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused))
            memset(before + offset, (int)feature, size);
    before[FEATURES_OFFSET] = enabled & FEATURES;
}

#define EACH_REGISTER ".irp r, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"

/* It moves off the compiler's red zone, and fills one of its own. */
static void spin(void)
{
    __asm__ volatile(
        "mov %[features], %%eax; xor %%edx, %%edx\n"
        "xrstor %[before]\n"
        "xsave %[before]\n"
        "sub $128, %%rsp\n"
        ".set word, 1; .rept 16; movq $word, -8 * word(%%rsp)\n"
        ".set word, word + 1; .endr\n"
        ".set value, 100\n" EACH_REGISTER "mov $value, %%\\r\n"
        ".set value, value + 1; .endr\n"
        "std\n"
        "1: cmpb $0, %[is_stopping]; je 1b\n"
        ".set word, 1; .rept 16; cmpq $word, -8 * word(%%rsp); jne 2f\n"
        ".set word, word + 1; .endr\n"
        ".set value, 100\n" EACH_REGISTER "cmp $value, %%\\r; jne 2f\n"
        ".set value, value + 1; .endr\n"
        "pushf; pop %%rax; and $0x400, %%eax; mov %%rax, %[is_intact]\n"
        "2: cld\n"
        "add $128, %%rsp\n"
        "mov %[features], %%eax; xor %%edx, %%edx\n"
        "xsave %[after]\n"
        "xrstor %[original]\n"
        : [before] "+m"(before), [after] "+m"(after), [is_intact] "+m"(is_intact)
        : [original] "m"(original), [is_stopping] "m"(is_stopping), [features] "i"(FEATURES)
        : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
          "r15", "cc", "memory");
}

void spin_with_every_register_set(void)
{
    static char alternate[1 << 16];
    stack_t stack_before, stack_after;
    sigset_t mask;

    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, &stack_before);
    fill_vector_state();
    memcpy(after, before, sizeof after);
    announce();
    errno = OWN_ERRNO;
    spin();
    REQUIRE(errno == OWN_ERRNO && is_intact);
    before[FEATURES_OFFSET] = after[FEATURES_OFFSET]; /* x87's bit may go either way */
    REQUIRE(memcmp(before, after, sizeof before) == 0);
    REQUIRE(!sigaltstack(&stack_before, &stack_after) && stack_after.ss_sp == alternate);
    REQUIRE(!sigprocmask(SIG_SETMASK, NULL, &mask) && !sigismember(&mask, SIGUSR1));
}
#else
void spin_with_every_register_set(void)
{
    REQUIRE(!"this life is for x86-64");
}
#endif
