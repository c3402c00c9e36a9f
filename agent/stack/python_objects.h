/*
 * Reads CPython's strings, dicts and instances. An address may hold anything, since another thread
 * may free or resize an object meanwhile: no read faults, and every loop is bounded.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PYTHON_TEXT_MAX = 256,
    DICT_BATCH = 32,
};

/* What is kept of a string: `length` characters of `width` bytes, or of ASCII if that is 0. */
struct text {
    uintptr_t start;
    size_t length, width;
};

/* The entries of a dict, or of an instance that has not made its dict yet. */
struct dict_reader {
    uintptr_t entries, values; /* `values` is 0 if the entries hold them */
    size_t entry_words, next, count;
};

struct dict_item {
    uintptr_t key, value; /* `value` is 0 if the item was deleted */
    uintptr_t slot;       /* where the key is, with the value after it; 0 if they are apart */
};

/* Where a type's instances keep their attributes. */
struct instance_layout {
    uintptr_t flags, size, dict_offset, shared_keys;
    size_t found_at; /* 1 + the index among the shared keys of the attribute last read; or 0 */
};

struct attribute_name {
    const char *text;
    uintptr_t key; /* the interned string, once it has been seen */
};

/* These give 0 for what cannot be read. */
uintptr_t peek_word(uintptr_t address);
uintptr_t peek_field(uintptr_t object, int offset);

/*
 * The part of a string that fits in `room` bytes of UTF-8. `header` is the string or a copy of its
 * start. The end is the telling part of a path.
 */
struct text text_of(const char *header, uintptr_t string, size_t room, bool keeps_end);

/* These write UTF-8 and return its end. `room` is at most PYTHON_TEXT_MAX. */
char *text_put(char *out, const char *characters, struct text text);
char *string_put(char *out, uintptr_t string, size_t room, bool keeps_end);
char *strings_put_dotted(char *out, const uintptr_t *strings, size_t count, size_t room);
char *type_put_name(char *out, uintptr_t type, size_t room);

bool dict_open(struct dict_reader *reader, uintptr_t dict);

/* Returns how many items it gave, in their order of insertion; 0 after the last. */
size_t dict_read(struct dict_reader *reader, struct dict_item items[DICT_BATCH]);

struct instance_layout instance_layout_of(uintptr_t type);

/* An attribute of the instance itself, not of its class; or 0. A layout serves one name. */
uintptr_t instance_attribute(uintptr_t instance, struct instance_layout *layout,
                             struct attribute_name *name);
