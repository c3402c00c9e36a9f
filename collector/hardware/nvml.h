/* The helper that alone calls NVML. It answers each struct gpu_key with a struct gpu_reading. */
#pragma once

#include "collector/hardware/reading.h"

#define NVML_HELPER "gputap-nvml"
