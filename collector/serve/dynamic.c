#include "collector/serve/dynamic.h"

#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

#include "collector/util/vec.h"

enum {
    MOST_ATTEMPTS = 128,
    DEEPEST_NEED = 8,
};

/* The loader's error starts with the name of the library that it could not find. */
static void *load_bundled(const char *soname)
{
    char self[PATH_MAX] = "", wanted[DEEPEST_NEED][NAME_MAX + 1];
    int depth = 0;

    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return NULL;
    snprintf(wanted[0], sizeof *wanted, "%s", soname);
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        char *path =
            format_text("%.*s../lib/gputap/%s", (int)(basename(self) - self), self, wanted[depth]);
        void *library = dlopen(path, RTLD_NOW);

        free(path);
        if (library && !depth--)
            return library;
        if (library)
            continue;

        const char *why = dlerror() ?: "/";
        int length = (int)strcspn(why, ":/");
        if (why[length] != ':' || ++depth == DEEPEST_NEED)
            break;
        snprintf(wanted[depth], sizeof *wanted, "%.*s", length, why);
    }
    return NULL;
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
    for (const struct import *import = imports; import < imports + count; import++) {
        void *function = dlsym(library, import->name);
        if (!function)
            return fail(-ENOSYS, "%s is too old: it has no %s", soname, import->name);
        memcpy(import->pointer, &function, sizeof function);
    }
    return 0;
}
