/* Decodes a code object's tables of lines and of exception handlers, without faulting. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* These return the line of an instruction, or 0 if it has none: since 3.11, and in 3.10. */
uint32_t line_table_find(const void *table, size_t size, uint32_t first_line, size_t instruction);
uint32_t line_table_find_310(const void *table, size_t size, uint32_t first_line,
                             size_t instruction);

/* How many values the instruction's handler keeps on the value stack; 0 if it has no handler. */
uint32_t exception_table_depth(const void *table, size_t size, size_t instruction);
