/* C++ names, made readable. The caller frees each result. */
#pragma once

/* A name that is not mangled, or is too costly to demangle, comes back as it is. */
char *demangle(const char *name);

/*
 * Makes a long demangled name fit for a table. It drops the return type, the parameters, the
 * namespaces inside templates, and deeply nested arguments. Short names stay whole.
 */
char *shorten(const char *name);
