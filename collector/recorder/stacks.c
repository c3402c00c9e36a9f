#include "collector/recorder/stacks.h"

#include "collector/recorder/process_info.h"

#define MAPS_REFRESH_NS (20 * NS_PER_MS)

struct module {
    uint32_t name;
    int symbols;  /* its id in the symbolizer, or -1 */
    bool is_tool; /* the agent, CUPTI or the driver, through which every stack starts */
};

static void write_symbols(void *context, uint32_t frame, const struct found_symbol *symbols,
                          size_t count)
{
    struct stacks *stacks = context;
    struct dictionary *dictionary = stacks->dictionary;
    struct process *owner = stacks->frame_owners.at[frame];
    struct ids *words = &stacks->frames;

    /* Strings have records of their own, so they come before this one is begun. */
    words->count = 0;
    vec_push(words, frame);
    for (const struct found_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        vec_push(words,
                 dictionary_string(dictionary, owner, symbol->function, strlen(symbol->function)));
        vec_push(words, dictionary_string(dictionary, owner, symbol->file, strlen(symbol->file)));
        vec_push(words, symbol->line);
    }
    writer_words(dictionary->writer, words->at, words->count * sizeof *words->at);
    writer_finish_record(dictionary->writer, RECORD_SYMBOL);
}

void stacks_init(struct stacks *stacks, struct dictionary *dictionary)
{
    *stacks = (struct stacks){.dictionary = dictionary,
                              .symbolizer = {.sink = write_symbols, .context = stacks},
                              .modules.value_size = sizeof(struct module)};
}

void stacks_finish(struct stacks *stacks)
{
    symbolizer_finish(&stacks->symbolizer);
    table_free(&stacks->modules);
    vec_free(&stacks->frames);
    vec_free(&stacks->frame_owners);
}

static bool is_tool(const struct mapping *mapping)
{
    const char *name = basename(mapping->path);
    return is_agent(mapping) || strstr(name, "libcupti") || strstr(name, "libcuda.so") ||
           strstr(name, SIMULATED_DRIVER);
}

static uint32_t find_module(struct stacks *stacks, struct process *process,
                            const struct mapping *mapping)
{
    size_t length = strlen(mapping->path);
    uint64_t key[] = {mapping->device, mapping->inode, table_hash(mapping->path, length)};
    uint32_t id = table_find(&stacks->modules, key, sizeof key);

    if (id != NO_ID || !dictionary_charge(stacks->dictionary, process, sizeof key + length))
        return id;

    struct module module = {dictionary_string(stacks->dictionary, process, mapping->path, length),
                            -1, is_tool(mapping)};
    if (mapping->inode && !module.is_tool) {
        module.symbols =
            symbolizer_add_module(&stacks->symbolizer, mapping, (pid_t)process->pid, process->root);
        process->amounts[LOST_SYMBOLS] += module.symbols < 0;
    }
    id = table_intern(&stacks->modules, key, sizeof key);
    *(struct module *)table_value(&stacks->modules, id) = module;
    return id;
}

static const struct mapping *find_mapping(struct process *process, uint64_t address, bool *is_final)
{
    const struct mapping *mapping = maps_find(&process->maps, address);

    if (mapping || process->root < 0)
        return mapping;
    /* A library has been loaded, or the address is nonsense and must not cost a read each time. */
    uint64_t start = now_ns();
    if (start < process->maps_read_ns) {
        *is_final = false;
        return NULL;
    }
    maps_read(&process->maps, (pid_t)process->pid);
    mapping = maps_find(&process->maps, address);
    uint64_t end = now_ns();
    process->maps_read_ns = mapping ? 0 : end + MAX(MAPS_REFRESH_NS, 20 * (end - start));
    return mapping;
}

/* Adds a frame, unless it is NO_ID, to the stack being built. Returns whether it is a new one. */
static bool push_frame(struct stacks *stacks, struct process *process, uint32_t id)
{
    if (id == NO_ID)
        return false;
    vec_push(&stacks->frames, id);
    if (id < stacks->frame_owners.count)
        return false;
    vec_push(&stacks->frame_owners, process);
    return true;
}

static void add_frame(struct stacks *stacks, struct process *process, struct frame_fields fields,
                      uint32_t module, int symbols)
{
    uint32_t id = dictionary_frame(stacks->dictionary, process, fields, module);

    if (push_frame(stacks, process, id) && symbols >= 0)
        symbolizer_ask(&stacks->symbolizer,
                       (struct symbol_query){id, (uint32_t)symbols, fields.position});
}

static void add_native(struct stacks *stacks, struct process *process, uint64_t address,
                       bool *is_final)
{
    /* A return address may already belong to the next line, or the next function. */
    const struct mapping *mapping = find_mapping(process, address - 1, is_final);
    uint32_t id = mapping ? find_module(stacks, process, mapping) : NO_ID;
    struct frame_fields fields = {.kind = GPUTAP_FRAME_NATIVE};

    if (id == NO_ID) {
        add_frame(stacks, process, fields, id, -1);
        return;
    }

    struct module module = *(const struct module *)table_value(&stacks->modules, id);
    if (module.is_tool && !stacks->frames.count)
        return;
    fields.name = module.name;
    if (mapping->inode)
        fields.position = (uint32_t)(address - 1 - mapping->start + mapping->offset);
    add_frame(stacks, process, fields, id, module.symbols);
}

/* Moves a number from the front of a frame's bytes, if there are enough of them. */
static bool take_number(struct event_frame *frame, void *number, size_t size)
{
    if (frame->size < size)
        return false;
    memcpy(number, frame->bytes, size);
    frame->bytes += size;
    frame->size -= size;
    return true;
}

/* The frame's remaining bytes are its name, and perhaps a NUL and its file. */
static struct frame_fields named_fields(struct stacks *stacks, struct process *process,
                                        struct event_frame frame, uint32_t position)
{
    struct frame_fields fields = {.kind = frame.kind, .position = position};
    size_t length = strnlen(frame.bytes, frame.size);

    fields.name = dictionary_string(stacks->dictionary, process, frame.bytes, length);
    if (length < frame.size)
        fields.file = dictionary_string(stacks->dictionary, process, frame.bytes + length + 1,
                                        frame.size - length - 1);
    return fields;
}

static void add_named(struct stacks *stacks, struct process *process, struct event_frame frame)
{
    uint32_t line = 0;

    if (frame.kind == GPUTAP_FRAME_PYTHON)
        take_number(&frame, &line, sizeof line);
    add_frame(stacks, process, named_fields(stacks, process, frame, line), NO_ID, -1);
}

static void add_collective(struct stacks *stacks, struct process *process, struct event_frame frame)
{
    uint64_t bytes;
    uint32_t members;

    if (!take_number(&frame, &bytes, sizeof bytes) ||
        !take_number(&frame, &members, sizeof members))
        return;

    struct frame_fields fields = named_fields(stacks, process, frame, members);
    push_frame(stacks, process, dictionary_collective(stacks->dictionary, process, fields, bytes));
}

uint32_t stacks_resolve(struct stacks *stacks, struct process *process, const struct event *launch)
{
    uint64_t hash = table_hash(launch->tail, launch->tail_size), address;
    uint32_t known = table_find(&process->stacks, &hash, sizeof hash);
    struct event_frame frame;
    bool is_final = true;

    if (known != NO_ID)
        return *(const uint32_t *)table_value(&process->stacks, known);

    process_info_take_maps(stacks->dictionary, process, true);
    stacks->frames.count = 0;
    for (size_t offset = 0; event_next_frame(launch, &offset, &frame);) {
        if (frame.kind == GPUTAP_FRAME_NATIVE && frame.size == sizeof address) {
            memcpy(&address, frame.bytes, sizeof address);
            add_native(stacks, process, address, &is_final);
        } else if (frame.kind >= GPUTAP_FRAME_PYTHON && frame.kind <= GPUTAP_FRAME_BACKWARD) {
            add_named(stacks, process, frame);
        } else if (frame.kind == GPUTAP_FRAME_COLLECTIVE) {
            add_collective(stacks, process, frame);
        }
    }

    uint32_t stack = dictionary_stack(stacks->dictionary, process, &stacks->frames);
    if (is_final && dictionary_charge(stacks->dictionary, process, sizeof hash))
        *(uint32_t *)table_get(&process->stacks, &hash, sizeof hash) = stack;
    return stack;
}

uint32_t stack_of_place(const struct process *process, uint64_t place)
{
    uint32_t id = table_find(&process->places, &place, sizeof place);
    return id == NO_ID ? 0 : *(const uint32_t *)table_value(&process->places, id);
}

void stacks_take_place(struct stacks *stacks, struct process *process, const struct event *event)
{
    uint64_t place = event->stack.place;

    if (stack_of_place(process, place) ||
        !dictionary_charge(stacks->dictionary, process, sizeof place))
        return;

    uint32_t stack = stacks_resolve(stacks, process, event);
    *(uint32_t *)table_get(&process->places, &place, sizeof place) = stack;
}
