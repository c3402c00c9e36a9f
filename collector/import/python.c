#include "collector/import/python.h"

#include "collector/import/object.h"

#define MODULE_PREFIX "nn.Module: "

enum {
    LONGEST_PATH = 1024, /* of a module */
};

/*
 * PyTorch cuts the directories of sys.path off each file's path, and with them the sign that a file
 * is not the user's own. So well-known libraries are told by their names.
 */
static const char installed[] =
    " accelerate apex datasets deepspeed diffusers einops fairscale fbgemm_gpu flash_attn hydra"
    " lightning lightning_fabric lightning_utilities megatron nemo numpy nvidia pandas peft PIL"
    " pytorch_lightning ray scipy sglang timm tokenizers torch torchao torchaudio torchdata"
    " torchmetrics torchrec torchvision tqdm transformer_engine transformers triton trl"
    " typing_extensions vllm wandb webdataset xformers ";
static const char standard[] =
    " _weakrefset abc asyncio collections concurrent contextlib copy copyreg ctypes dataclasses"
    " enum functools importlib inspect json logging multiprocessing os pathlib pickle posixpath"
    " queue random re runpy selectors socket subprocess threading traceback typing warnings"
    " weakref ";

static const char *directory_of(const char *file)
{
    size_t size = strcspn(file, "/.");
    char word[32];

    if (!size || size + sizeof "  " > sizeof word)
        return "";
    snprintf(word, sizeof word, " %.*s ", (int)size, file);
    if (strstr(installed, word))
        return ".../site-packages/";
    return strstr(standard, word) ? ".../lib/python/" : "";
}

uint32_t python_frame_named(struct catalog *catalog, const char *name)
{
    const char *close = strstr(name, "): ");
    const char *open = close ? memrchr(name, '(', (size_t)(close - name)) : NULL;

    if (!open)
        return catalog_function(catalog, name);

    /* Code that was made from a string has no file to look at, any more than frozen code has. */
    char *file =
        format_text("%s%.*s", has_prefix(name, "<string>") ? ".../lib/python/" : directory_of(name),
                    (int)(open - name), name);
    struct frame_fields fields = {GPUTAP_FRAME_PYTHON,
                                  .position = (uint32_t)strtoul(open + 1, NULL, 10)};

    fields.name = catalog_string(catalog, close + strlen("): "));
    fields.file = catalog_string(catalog, file);
    free(file);
    return catalog_frame(catalog, fields, 0);
}

/* A range's list ends in the profiler's own code that began it, which is not where time goes. */
uint32_t python_chain_listed(struct catalog *catalog, const char *list)
{
    char *copy = format_text("%s", list);
    uint32_t chain = 0;

    for (size_t end = strlen(copy); end > 0;) {
        char *semicolon = memrchr(copy, ';', end), *name = semicolon ? semicolon + 1 : copy;

        if (*name && !strstr(name, "torch/autograd/profiler.py"))
            chain = catalog_chain(catalog, chain, python_frame_named(catalog, name));
        end = semicolon ? (size_t)(semicolon - copy) : 0;
        copy[end] = 0;
    }
    free(copy);
    return chain;
}

const char *python_module_in(const char *name)
{
    return has_prefix(name, MODULE_PREFIX) ? name + strlen(MODULE_PREFIX) : NULL;
}

/* A trace numbers the modules of each class, and lacks their attributes' names. As in a recording,
 * the outermost module's path is empty. */
uint32_t python_module_frame(struct catalog *catalog, const char *instance, uint32_t outer)
{
    const char *number = strrchr(instance, '_');
    char class[LONGEST_PATH], path[LONGEST_PATH] = "";
    struct frame_fields fields = {.kind = GPUTAP_FRAME_MODULE};

    snprintf(class, sizeof class, "%.*s", number ? (int)(number - instance) : LONGEST_PATH,
             instance);
    if (outer != NO_ID) {
        const char *outer_path = catalog_text(catalog, catalog_fields(catalog, outer)->name);

        snprintf(path, sizeof path, "%s%s%s", outer_path, *outer_path ? "." : "", instance);
    }
    fields.name = catalog_string(catalog, path);
    fields.file = catalog_string(catalog, class);
    return catalog_frame(catalog, fields, 0);
}
