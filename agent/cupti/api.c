#include "agent/cupti/api.h"

#include "agent/base/problems.h"

static const char *advice_for(int result)
{
    switch (result) {
    case CUPTI_E_ALREADY_SUBSCRIBED:
        return "another tool, such as torch.profiler or Nsight, holds CUPTI; run without it to "
               "use gputap";
    case CUPTI_E_NOT_COMPATIBLE:
    case CUPTI_E_NOT_INITIALIZED:
        return "this CUPTI does not work with this driver; " CUPTI_CURE;
    case CUPTI_E_PRIVILEGES:
        return "the driver denies profiling; load the nvidia module with "
               "NVreg_RestrictProfilingToAdminUsers=0, or run with CAP_SYS_ADMIN";
    default:
        return "the program goes on without profiling; restart it to profile again";
    }
}

const char *cupti_result_name(const struct cupti_library *cupti, int result)
{
    const char *name = NULL;

    return cupti->GetResultString(result, &name) == CUPTI_OK && name ? name : "error";
}

int cupti_check(const struct cupti_library *cupti, int result, const char *function)
{
    if (result == CUPTI_OK)
        return 0;
    fault(result, "%s failed with %.60s (%d): %s", function, cupti_result_name(cupti, result),
          result, advice_for(result));
    return -EIO;
}
