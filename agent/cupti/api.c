#include "agent/cupti/api.h"

#include <stdio.h>

#include "agent/base/problems.h"

static const char *advice_for(int result)
{
    switch (result) {
    case CUPTI_E_ALREADY_SUBSCRIBED:
        return "another tool, such as torch.profiler or Nsight, holds CUPTI; run without it";
    case CUPTI_E_NOT_COMPATIBLE:
    case CUPTI_E_NOT_INITIALIZED:
        return "this CUPTI does not work with this driver; " CUPTI_CURE;
    case CUPTI_E_PRIVILEGES:
        return "the driver denies profiling; load the nvidia module with "
               "NVreg_RestrictProfilingToAdminUsers=0, or run with CAP_SYS_ADMIN";
    default:
        return "the program goes on; restart it to use CUPTI again";
    }
}

const char *cupti_result_name(const struct cupti_library *cupti, int result)
{
    const char *name = NULL;

    return cupti->GetResultString(result, &name) == CUPTI_OK && name ? name : "error";
}

void cupti_explain(const struct cupti_library *cupti, int result, const char *function, char *why,
                   size_t size)
{
    snprintf(why, size, "%s failed with %.60s (%d): %s", function, cupti_result_name(cupti, result),
             result, advice_for(result));
}

int cupti_check(const struct cupti_library *cupti, int result, const char *function)
{
    char why[400];

    if (result == CUPTI_OK)
        return 0;
    cupti_explain(cupti, result, function, why, sizeof why);
    fault(result, "%s", why);
    return -EIO;
}
