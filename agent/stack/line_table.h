/* Decodes the `co_linetable` of a code object, as CPython has written it since 3.11. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns the line of an instruction, or 0 if it has none. The table is read without faulting. */
uint32_t line_table_find(const void *table, size_t size, uint32_t first_line, size_t instruction);
