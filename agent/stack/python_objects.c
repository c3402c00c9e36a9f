#include "agent/stack/python_objects.h"

#include "agent/base/memory.h"
#include "agent/stack/cpython.h"
#include "common/base.h"
#include "common/utf8.h"

#define WORD sizeof(uintptr_t)

enum {
    MOST_ITEMS = 4096,     /* that are read of a dict */
    MOST_ATTRIBUTES = 128, /* that are searched of an instance */
    SHORT_STRING = 160,    /* one read of this many bytes gets most strings whole */
    LONGEST_TYPE = 1024,
};

/* The start of a PyDictKeysObject. An index of the entries follows it, and then the entries. */
struct keys_310 {
    uintptr_t references, size, lookup, usable, count;
};

struct keys {
    uintptr_t references;
    uint8_t log2_size, log2_index_bytes;
    uint8_t has_only_strings; /* then its entries leave out the hash */
    uintptr_t usable, count;
};

/* An instance has one or the other. */
struct attributes {
    uintptr_t dict, values;
};

uintptr_t peek_word(uintptr_t address)
{
    uintptr_t word;
    return peek(&word, (const void *)address, sizeof word) == sizeof word ? word : 0;
}

uintptr_t peek_field(uintptr_t object, int offset)
{
    return object ? peek_word(object + cpython.layout->header + (uintptr_t)offset) : 0;
}

struct text text_of(const char *header, uintptr_t string, size_t room, bool keeps_end)
{
    const struct layout *layout = cpython.layout;

    if (field_of(header, OBJECT_TYPE) != cpython.string_type)
        return (struct text){0};

    unsigned state = (unsigned)field_of(header, STRING_STATE) >> layout->state_shift;
    unsigned width = state >> 2 & 7;
    uintptr_t fields = string + layout->header;
    size_t length = field_of(header, OBJECT_LENGTH);
    size_t kept = MIN(length, state & STRING_ASCII ? room : room / UTF8_MAX);
    size_t skipped = keeps_end ? length - kept : 0;

    if (!(state & STRING_COMPACT) || !width || width > sizeof(uint32_t))
        return (struct text){0};
    if (state & STRING_ASCII)
        return (struct text){fields + (uintptr_t)layout->ascii_text + skipped, kept, 0};
    return (struct text){fields + (uintptr_t)layout->wide_text + skipped * width, kept, width};
}

char *text_put(char *out, const char *characters, struct text text)
{
    if (text.length && !text.width)
        return mempcpy(out, characters, text.length);
    for (size_t i = 0; i < text.length; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * text.width, text.width);
        out = utf8_put(out, character);
    }
    return out;
}

char *string_put(char *out, uintptr_t string, size_t room, bool keeps_end)
{
    char copy[PYTHON_TEXT_MAX];
    size_t held = string ? peek(copy, (const void *)string, SHORT_STRING) : 0;

    if (held < cpython.layout->header + STRING_STATE + WORD)
        return out;

    struct text text = text_of(copy, string, room, keeps_end);
    size_t size = text.length * MAX(text.width, 1), offset = text.start - string;

    if (!size)
        return out;
    if (offset <= held && size <= held - offset)
        return text_put(out, copy + offset, text);
    return peek(copy, (const void *)text.start, size) == size ? text_put(out, copy, text) : out;
}

char *strings_put_dotted(char *out, const uintptr_t *strings, size_t count, size_t room)
{
    char *at = out, *end = out + room;

    for (size_t i = 0; i < count && at < end; i++) {
        if (i)
            *at++ = '.';
        at = string_put(at, strings[i], (size_t)(end - at), false);
    }
    return out + strnlen(out, (size_t)(at - out));
}

char *type_put_name(char *out, uintptr_t type, size_t room)
{
    size_t held = peek(out, (const void *)peek_field(type, TYPE_NAME), room);

    return out + strnlen(out, held);
}

/* Since 3.13, an array of values begins with a word of counts. */
static uintptr_t first_value(uintptr_t values)
{
    return values && cpython.layout->minor >= 13 ? values + WORD : values;
}

static bool open_keys(struct dict_reader *reader, uintptr_t address, uintptr_t values)
{
    *reader = (struct dict_reader){.values = first_value(values)};
    if (cpython.layout->minor == 10) {
        struct keys_310 keys;

        if (peek(&keys, (const void *)address, sizeof keys) != sizeof keys)
            return false;

        size_t index_width = keys.size <= UINT8_MAX ? 1 : keys.size <= UINT16_MAX ? 2 : 4;
        reader->entries = address + sizeof keys + keys.size * index_width;
        reader->entry_words = 3;
        reader->count = MIN(keys.count, MOST_ITEMS);
        return true;
    }

    struct keys keys;
    if (peek(&keys, (const void *)address, sizeof keys) != sizeof keys ||
        keys.log2_index_bytes > 32)
        return false;
    reader->entries = address + sizeof keys + ((uintptr_t)1 << keys.log2_index_bytes);
    reader->entry_words = keys.has_only_strings ? 2 : 3;
    reader->count = MIN(keys.count, MOST_ITEMS);
    return true;
}

bool dict_open(struct dict_reader *reader, uintptr_t dict)
{
    uintptr_t fields[2]; /* DICT_KEYS and DICT_VALUES */

    return dict &&
           peek(fields, (const void *)(dict + cpython.layout->header + DICT_KEYS), sizeof fields) ==
               sizeof fields &&
           open_keys(reader, fields[0], fields[1]);
}

size_t dict_read(struct dict_reader *reader, struct dict_item items[DICT_BATCH])
{
    uintptr_t entries[DICT_BATCH * 3], values[DICT_BATCH] = {0};
    size_t words = reader->entry_words, count = MIN(reader->count - reader->next, DICT_BATCH);
    uintptr_t first = reader->entries + reader->next * words * WORD;

    if (!count)
        return 0;
    count = peek(entries, (const void *)first, count * words * WORD) / (words * WORD);
    if (reader->values)
        peek(values, (const void *)(reader->values + reader->next * WORD), count * WORD);
    for (size_t i = 0; i < count; i++) {
        size_t key = (i + 1) * words - 2;

        items[i] = reader->values
                       ? (struct dict_item){entries[key], values[i], 0}
                       : (struct dict_item){entries[key], entries[key + 1], first + key * WORD};
    }
    reader->next += count;
    return count;
}

struct instance_layout instance_layout_of(uintptr_t type)
{
    char copy[LONGEST_TYPE];
    size_t size = cpython.layout->header + (size_t)cpython.details->type_shared_keys + WORD;

    if (!type || peek(copy, (const void *)type, size) != size)
        return (struct instance_layout){0};
    return (struct instance_layout){field_of(copy, TYPE_FLAGS), field_of(copy, TYPE_SIZE),
                                    field_of(copy, TYPE_DICT_OFFSET),
                                    field_of(copy, cpython.details->type_shared_keys), 0};
}

/* Since 3.11 an instance has only an array of values, until something asks for its dict. */
static struct attributes attributes_of(uintptr_t instance, const struct instance_layout *layout)
{
    int minor = cpython.layout->minor;

    if (minor == 10 || !(layout->flags & HAS_MANAGED_DICT))
        return (struct attributes){.dict = (intptr_t)layout->dict_offset > 0
                                               ? peek_word(instance + layout->dict_offset)
                                               : 0};

    uintptr_t dict = peek_word(instance - (cpython.layout->header == FREE_THREADED ? 1 : 3) * WORD);

    if (minor == 11 && !dict)
        return (struct attributes){.values = peek_word(instance - 4 * WORD)};
    if (minor == 12 && dict % 2)
        return (struct attributes){.values = dict + 1};
    if (minor >= 13 && !dict && layout->flags & HAS_INLINE_VALUES)
        return (struct attributes){.values = instance + layout->size};
    return (struct attributes){.dict = dict};
}

static bool has_text(uintptr_t string, const char *text)
{
    char copy[PYTHON_TEXT_MAX];
    size_t length = (size_t)(string_put(copy, string, sizeof copy, false) - copy);

    return length == strlen(text) && memcmp(copy, text, length) == 0;
}

/* Returns 1 + the item's index, or 0. */
static size_t find_item(struct dict_reader reader, const struct attribute_name *name, bool by_text,
                        struct dict_item *found)
{
    struct dict_item items[DICT_BATCH];

    for (size_t count; reader.next < MOST_ATTRIBUTES && (count = dict_read(&reader, items));) {
        for (size_t i = 0; i < count; i++) {
            *found = items[i];
            if (found->key &&
                (by_text ? has_text(found->key, name->text) : found->key == name->key))
                return reader.next - count + i + 1;
        }
    }
    return 0;
}

uintptr_t instance_attribute(uintptr_t instance, struct instance_layout *layout,
                             struct attribute_name *name)
{
    struct attributes held = attributes_of(instance, layout);
    struct dict_reader reader;
    struct dict_item item;

    if (held.values && layout->found_at)
        return peek_word(first_value(held.values) + (layout->found_at - 1) * WORD);
    if (held.values ? !open_keys(&reader, layout->shared_keys, held.values)
                    : !dict_open(&reader, held.dict))
        return 0;

    size_t found_at = find_item(reader, name, false, &item) ?: find_item(reader, name, true, &item);
    if (!found_at)
        return 0;
    name->key = item.key;
    if (held.values)
        layout->found_at = found_at;
    return item.value;
}
