#include "collector/hardware/vendor.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "collector/util/vec.h"

int vendor_helper_start(struct helper *helper, const char *name)
{
    static const char *const passed[] = {"LD_LIBRARY_PATH", "GPUTAP_NVML_PATH", "GPUTAP_CUPTI_PATH",
                                         "CUDA_HOME", "CONDA_PREFIX"};
    char *variables[COUNT_OF(passed) + 1] = {NULL};
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(passed); i++) {
        const char *value = secure_getenv(passed[i]);

        if (value && *value)
            variables[count++] = format_text("%s=%s", passed[i], value);
    }

    int error = helper_start_with(helper, name, variables);
    while (count)
        free(variables[--count]);
    return error;
}

void vendor_helper_begin(void)
{
    /* Otherwise a device file would become standard error, and get the library's messages. */
    int nowhere = open("/dev/null", O_WRONLY);

    if (nowhere >= 0)
        dup2(nowhere, STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

bool set_problem(char problem[static PROBLEM_BYTES], const char *format, ...)
{
    va_list values;

    if (*problem)
        return false;
    va_start(values, format);
    vsnprintf(problem, PROBLEM_BYTES, format, values);
    va_end(values);
    return false;
}

bool vendor_suits(const char *library, bool is_simulated, bool is_gpu_simulated,
                  char problem[static PROBLEM_BYTES])
{
    return is_simulated == is_gpu_simulated ||
           set_problem(problem, "this %s is %s, and the GPU is not", library,
                       is_simulated ? "simulated" : "real");
}
