#include "common/cupti_find.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cupti_abi.h"

enum {
    OLDEST_MAJOR = 12
};

struct search {
    int newest_major;
    cupti_visitor *visit;
    void *context;
    char site_packages[PATH_MAX];
    char runtime_directory[PATH_MAX];
};

static bool try_directory(const struct search *search, const char *root, const char *below)
{
    char path[PATH_MAX];

    for (int major = search->newest_major; root && major >= OLDEST_MAJOR; major--) {
        int length = snprintf(path, sizeof path, "%s%s%slibcupti.so.%d", root, below,
                              *root ? "/" : "", major);
        if (length < (int)sizeof path && search->visit(path, search->context))
            return true;
    }
    return false;
}

static bool try_toolkit(const struct search *search, const char *root)
{
    return root && *root &&
           (try_directory(search, root, "/lib64") ||
            try_directory(search, root, "/extras/CUPTI/lib64") ||
            try_directory(search, root, "/lib"));
}

static int note_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct search *search = context;
    const char *name = object->dlpi_name;
    const char *packages = strstr(name, "-packages/"), *runtime = strstr(name, "/libcudart.so");

    (void)size;
    if (packages && (!*search->site_packages || strstr(packages, "/nvidia/")))
        snprintf(search->site_packages, PATH_MAX, "%.*s-packages", (int)(packages - name), name);
    if (runtime)
        snprintf(search->runtime_directory, PATH_MAX, "%.*s", (int)(runtime - name), name);
    return 0;
}

bool cupti_find_at(const char *place, int newest_major, cupti_visitor *visit, void *context)
{
    struct search search = {.newest_major = newest_major, .visit = visit, .context = context};
    struct stat status;

    if (stat(place, &status) == 0 && S_ISDIR(status.st_mode))
        return try_directory(&search, place, "");
    return visit(place, context);
}

bool cupti_find(int newest_major, cupti_visitor *visit, void *context)
{
    struct search search = {.newest_major = newest_major, .visit = visit, .context = context};

    dl_iterate_phdr(note_object, &search);
    if (*search.site_packages &&
        (try_directory(&search, search.site_packages, "/nvidia/cu13/lib") ||
         try_directory(&search, search.site_packages, "/nvidia/cuda_cupti/lib")))
        return true;
    if (*search.runtime_directory && try_directory(&search, search.runtime_directory, ""))
        return true;
    return try_directory(&search, secure_getenv("TRITON_CUPTI_LIB_PATH"), "") ||
           try_directory(&search, "", "") || try_toolkit(&search, secure_getenv("CUDA_HOME")) ||
           try_toolkit(&search, secure_getenv("CONDA_PREFIX")) ||
           try_toolkit(&search, "/usr/local/cuda");
}

/*
 * CUPTI 12.1 reports the number of 11.8. Each library's symbols have its soname as their version,
 * which tells the two apart even if the file was renamed.
 */
unsigned cupti_true_version(void *library, unsigned reported)
{
    return reported == CUPTI_VERSION_11_8 && dlvsym(library, "cuptiGetVersion", "libcupti.so.12")
               ? CUPTI_VERSION_12_0
               : reported;
}
