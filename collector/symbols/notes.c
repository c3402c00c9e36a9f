#include "collector/symbols/notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/user.h>

#define NOTE_OWNER "stapsdt"
#define REGISTER(field) offsetof(struct user_regs_struct, field) /* as in struct pt_regs */

enum {
    NOTE_TYPE = 3
};

/* A note starts with these addresses, and goes on with provider, name and arguments as strings. */
struct note_head {
    uint64_t site, base, semaphore;
};

/* The whole text must be a number, or empty. */
static bool parse_number(const char *text, const char *end, __u64 *value)
{
    char *stop;

    *value = strtoull(text, &stop, 0);
    return stop == end;
}

#if defined(__x86_64__)
#define LAST_REGISTER REGISTER(rsp)

static bool parse_register(const char *name, struct probe_argument *argument)
{
    static const struct {
        const char *names;
        size_t offset;
    } registers[] = {
        {" rax eax ax al ", REGISTER(rax)},      {" rbx ebx bx bl ", REGISTER(rbx)},
        {" rcx ecx cx cl ", REGISTER(rcx)},      {" rdx edx dx dl ", REGISTER(rdx)},
        {" rsi esi si sil ", REGISTER(rsi)},     {" rdi edi di dil ", REGISTER(rdi)},
        {" rbp ebp bp bpl ", REGISTER(rbp)},     {" rsp esp sp spl ", REGISTER(rsp)},
        {" r8 r8d r8w r8b ", REGISTER(r8)},      {" r9 r9d r9w r9b ", REGISTER(r9)},
        {" r10 r10d r10w r10b ", REGISTER(r10)}, {" r11 r11d r11w r11b ", REGISTER(r11)},
        {" r12 r12d r12w r12b ", REGISTER(r12)}, {" r13 r13d r13w r13b ", REGISTER(r13)},
        {" r14 r14d r14w r14b ", REGISTER(r14)}, {" r15 r15d r15w r15b ", REGISTER(r15)},
    };
    char word[16];

    snprintf(word, sizeof word, " %.8s ", name);
    for (size_t i = 0; i < COUNT_OF(registers); i++) {
        if (strstr(registers[i].names, word)) {
            argument->register_offset = (__u16)registers[i].offset;
            return true;
        }
    }
    return false;
}

/* One of $5, %eax and -8(%rbp) */
static bool parse_place(char *text, struct probe_argument *argument)
{
    char *bracket = strstr(text, "(%"), *end = text + strlen(text);

    argument->place = *text == '$' ? IN_CONSTANT : *text == '%' ? IN_REGISTER : IN_MEMORY;
    if (argument->place == IN_CONSTANT)
        return parse_number(text + 1, end, &argument->value);
    if (argument->place == IN_REGISTER)
        return parse_register(text + 1, argument);
    if (!bracket || end[-1] != ')')
        return false;
    end[-1] = '\0';
    return parse_number(text, bracket, &argument->value) && parse_register(bracket + 2, argument);
}
#elif defined(__aarch64__)
#define LAST_REGISTER REGISTER(sp)

static bool parse_register(const char *name, const char *end, struct probe_argument *argument)
{
    __u64 number = 31;

    if (!(end == name + 2 && strncmp(name, "sp", 2) == 0) &&
        !(*name == 'x' && parse_number(name + 1, end, &number) && number < 31))
        return false;
    argument->register_offset = (__u16)(number * sizeof(uint64_t));
    return true;
}

/* One of 5, x0, [x0] and [sp, 16] */
static bool parse_place(char *text, struct probe_argument *argument)
{
    char *end = text + strlen(text), *comma = strchr(text, ',');

    argument->place = *text == '[' ? IN_MEMORY : strchr("xs", *text) ? IN_REGISTER : IN_CONSTANT;
    if (argument->place == IN_CONSTANT)
        return parse_number(text, end, &argument->value);
    if (argument->place == IN_REGISTER)
        return parse_register(text, end, argument);
    return end[-1] == ']' && parse_register(text + 1, comma ?: end - 1, argument) &&
           (!comma || parse_number(comma + 1, end - 1, &argument->value));
}
#endif

/* Each reads SIZE@PLACE, where the size is negative for a signed value. */
static bool parse_arguments(const char *text, struct probe_spec *spec)
{
    while (*(text += strspn(text, " "))) {
        char *at, place[64];
        long size = strtol(text, &at, 10);

        if (*at++ != '@' || size < -8 || size > 8 || __builtin_popcountl(labs(size)) != 1 ||
            spec->count == PROBE_ARGUMENTS)
            return false;

        size_t length = *at == '[' && strchr(at, ']') ? strcspn(at, "]") + 1 : strcspn(at, " ");
        struct probe_argument *argument = &spec->arguments[spec->count++];
        argument->is_signed = size < 0;
        argument->unused_bits = (__u8)(64 - 8 * labs(size));
        snprintf(place, sizeof place, "%.*s", (int)length, at);
        if (!length || length >= sizeof place || !parse_place(place, argument))
            return false;
        text = at + length;
    }
    return true;
}

static bool to_offset(Elf *elf, uint64_t address, uint32_t permission, uint64_t *offset)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
            *offset = address - segment.p_vaddr + segment.p_offset;
            return segment.p_flags & permission;
        }
    }
    return false;
}

static Elf_Scn *find_section(Elf *elf, const char *wanted, GElf_Shdr *header)
{
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (name && strcmp(name, wanted) == 0)
            return section;
    }
    return NULL;
}

/* `base` is where .stapsdt.base is now: a tool that moves a library's code leaves its notes. */
static bool read_note(Elf *elf, uint64_t base, const char *note, size_t size,
                      struct probe_site *site)
{
    const char *strings[3], *at = note + sizeof(struct note_head), *end = note + size;
    struct note_head head;

    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        strings[i] = at;
        if (at >= end || !(at = memchr(at, '\0', (size_t)(end - at))))
            return false;
        at++;
    }
    memcpy(&head, note, sizeof head);
    *site = (struct probe_site){0};
    snprintf(site->provider, sizeof site->provider, "%s", strings[0]);
    snprintf(site->name, sizeof site->name, "%s", strings[1]);
    site->has_spec = parse_arguments(strings[2], &site->spec);

    uint64_t shift = base && head.base ? base - head.base : 0;
    return to_offset(elf, head.site + shift, PF_X, &site->offset) &&
           (!head.semaphore ||
            to_offset(elf, head.semaphore + shift, PF_W, &site->semaphore_offset));
}

int notes_read_probes(Elf *elf, struct probe_site *sites, int most)
{
    GElf_Shdr header;
    GElf_Nhdr note;
    size_t name_at, text_at;
    int count = 0;

    if (gelf_getclass(elf) != ELFCLASS64)
        return -ENOEXEC;

    uint64_t base = find_section(elf, ".stapsdt.base", &header) ? header.sh_addr : 0;
    Elf_Data *data = elf_getdata(find_section(elf, ".note.stapsdt", &header), NULL);
    for (size_t next = 0; data && (next = gelf_getnote(data, next, &note, &name_at, &text_at));) {
        const char *bytes = data->d_buf;
        if (note.n_type != NOTE_TYPE || note.n_namesz != sizeof NOTE_OWNER ||
            memcmp(bytes + name_at, NOTE_OWNER, sizeof NOTE_OWNER) != 0)
            continue;
        if (count == most || !read_note(elf, base, bytes + text_at, note.n_descsz, &sites[count++]))
            return -ENOEXEC;
    }
    return count;
}

/* BPF reads a register from the kernel's memory, so a wild offset would show the job some of it. */
bool probe_site_is_sound(const struct probe_site *site)
{
    for (size_t i = 0; i < PROBE_ARGUMENTS; i++) {
        const struct probe_argument *argument = &site->spec.arguments[i];
        if (argument->place > IN_MEMORY || argument->register_offset > LAST_REGISTER ||
            argument->is_signed > 1 || argument->unused_bits > 56)
            return false;
    }
    return site->spec.count <= PROBE_ARGUMENTS && site->semaphore_offset <= UINT32_MAX &&
           !site->provider[sizeof site->provider - 1] && !site->name[sizeof site->name - 1];
}
