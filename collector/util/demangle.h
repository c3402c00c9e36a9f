/* Demangled C++ names, made shorter. */
#pragma once

/*
 * Makes a long demangled name fit for a table. It drops the return type, the parameters, the
 * namespaces inside templates, and deeply nested arguments. Short names stay whole. The caller
 * frees the result.
 */
char *shorten(const char *name);
