#include "collector/serve/dynamic.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "collector/util/fail.h"
#include "collector/util/vec.h"

/*
 * A bundled library finds those that it needs through its own RUNPATH, which packaging/make-tarball
 * sets. gputap has no such path: it runs as root, and would look for libc there too.
 */
static void *load_bundled(const char *soname)
{
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return NULL;

    char *path = format_text("%.*s../lib/gputap/%s", (int)(basename(self) - self), self, soname);
    void *library = dlopen(path, RTLD_NOW);
    free(path);
    return library;
}

int dynamic_load(const char *soname, const char *package, const struct import *imports,
                 size_t count)
{
    void *library = dlopen(soname, RTLD_NOW);
    char why[512];

    if (!library) {
        snprintf(why, sizeof why, "%s", dlerror() ?: soname);
        library = load_bundled(soname);
    }
    if (!library)
        return fail(-ENOENT, "cannot load %s; install it (Debian's package is %s)", why, package);

    const char *missing = imports_fill(library, imports, count);
    return missing ? fail(-ENOSYS, "%s is too old: it has no %s", soname, missing) : 0;
}
