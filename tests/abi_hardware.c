/*
 * Compiles only if gputap's declarations of NVML and of PM sampling agree with NVIDIA's headers.
 * A toolkit may lack the first header, and the second needs a stand-in for C++'s <string>, so each
 * is checked only when its macro is defined.
 */
#include "common/cupti_pm_abi.h"
#include "common/nvml_abi.h"
#include "tests/abi.h"

#ifdef CHECK_NVML
#include <nvml.h>

#define EXISTS(name, parameters) SAME(sizeof(&nvml##name), sizeof(void *));
NVML_FUNCTIONS(EXISTS)
NVML_OPTIONAL_FUNCTIONS(EXISTS)
NVML_GPM_FUNCTIONS(EXISTS)

SAME(NVML_E_UNSUPPORTED, NVML_ERROR_NOT_SUPPORTED);
SAME(NVML_E_DENIED, NVML_ERROR_NO_PERMISSION);
SAME(NVML_E_NO_SUCH_GPU, NVML_ERROR_NOT_FOUND);
SAME(NVML_E_TOO_MANY, NVML_ERROR_INSUFFICIENT_SIZE);
SAME(NVML_SM_CLOCK, NVML_CLOCK_SM);
SAME(NVML_MEMORY_CLOCK, NVML_CLOCK_MEM);
SAME(NVML_GPU_SENSOR, NVML_TEMPERATURE_GPU);
SAME(NVML_GPM_VERSION, NVML_GPM_METRICS_GET_VERSION);
SAME(NVML_GPM_VERSION, NVML_GPM_SUPPORT_VERSION);
SAME(NVML_GPM_SM, NVML_GPM_METRIC_SM_UTIL);
SAME(NVML_GPM_TENSOR, NVML_GPM_METRIC_ANY_TENSOR_UTIL);
SAME(NVML_GPM_BANDWIDTH, NVML_GPM_METRIC_DRAM_BW_UTIL);
SAME(NVML_REASON_IDLE, nvmlClocksThrottleReasonGpuIdle);
SAME(NVML_REASON_SETTING, nvmlClocksThrottleReasonApplicationsClocksSetting);
SAME(NVML_REASON_POWER_CAP, nvmlClocksThrottleReasonSwPowerCap);
SAME(NVML_REASON_HARDWARE, nvmlClocksThrottleReasonHwSlowdown);
SAME(NVML_REASON_SYNC_BOOST, nvmlClocksThrottleReasonSyncBoost);
SAME(NVML_REASON_WARM, nvmlClocksThrottleReasonSwThermalSlowdown);
SAME(NVML_REASON_HOT, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(NVML_REASON_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME(NVML_REASON_DISPLAY, nvmlClocksThrottleReasonDisplayClockSetting);
SAME(NVML_MEMORY_VERSION, nvmlMemory_v2);
SAME(NVML_UNKNOWN_BYTES, NVML_VALUE_NOT_AVAILABLE);
FIELD(nvml_utilization, gpu, nvmlUtilization_t, gpu);
FIELD(nvml_utilization, memory, nvmlUtilization_t, memory);
FIELD(nvml_memory, total, nvmlMemory_v2_t, total);
FIELD(nvml_memory, used, nvmlMemory_v2_t, used);
SAME(sizeof(struct nvml_process), sizeof(nvmlProcessInfo_t));
FIELD(nvml_process, pid, nvmlProcessInfo_t, pid);
FIELD(nvml_process, bytes, nvmlProcessInfo_t, usedGpuMemory);
FIELD(nvml_gpm_support, is_supported, nvmlGpmSupport_t, isSupportedDevice);
SAME(sizeof(struct nvml_gpm_metric), sizeof(nvmlGpmMetric_t));
FIELD(nvml_gpm_metric, result, nvmlGpmMetric_t, nvmlReturn);
FIELD(nvml_gpm_metric, percent, nvmlGpmMetric_t, value);
FIELD(nvml_gpm_query, count, nvmlGpmMetricsGet_t, numMetrics);
FIELD(nvml_gpm_query, before, nvmlGpmMetricsGet_t, sample1);
FIELD(nvml_gpm_query, after, nvmlGpmMetricsGet_t, sample2);
FIELD(nvml_gpm_query, metrics[0], nvmlGpmMetricsGet_t, metrics[0]);
SAME(sizeof(struct nvml_gpm_query) >= sizeof(nvmlGpmMetricsGet_t), 1);
#endif

#ifdef CHECK_PM
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#define EXISTS(name, parameters) SAME(sizeof(&cupti##name), sizeof(void *));
CUPTI_PM_FUNCTIONS(EXISTS)

#define PM(ours, field, theirs, their_field)                                                       \
    FIELD(cupti_pm_##ours, field, CUpti_##theirs##_Params, their_field)

/* Later releases add fields, and CUPTI goes by the size that it is given. */
#define LAST(ours, field, theirs, their_field)                                                     \
    PM(ours, field, theirs, their_field);                                                          \
    SAME(sizeof(struct cupti_pm_##ours),                                                           \
         CUPTI_PROFILER_STRUCT_SIZE(CUpti_##theirs##_Params, their_field))

SAME(CUPTI_PM_PROFILER, CUPTI_PROFILER_TYPE_PM_SAMPLING);
SAME(CUPTI_PM_EVERY_CYCLES, CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL);
SAME(CUPTI_PM_EVERY_NS, CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL);
SAME(CUPTI_PM_KEEP_LATEST, CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST);
SAME(CUPTI_PM_IMAGE_FULL, CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL);
LAST(call, reserved, Profiler_Initialize, pPriv);
PM(chip, device, Device_GetChipName, deviceIndex);
LAST(chip, name, Device_GetChipName, pChipName);
PM(availability, device, PmSampling_GetCounterAvailability, deviceIndex);
PM(availability, size, PmSampling_GetCounterAvailability, counterAvailabilityImageSize);
LAST(availability, bytes, PmSampling_GetCounterAvailability, pCounterAvailabilityImage);
PM(new_host, profiler, Profiler_Host_Initialize, profilerType);
PM(new_host, chip, Profiler_Host_Initialize, pChipName);
PM(new_host, availability, Profiler_Host_Initialize, pCounterAvailabilityImage);
LAST(new_host, host, Profiler_Host_Initialize, pHostObject);
PM(add_metrics, names, Profiler_Host_ConfigAddMetrics, ppMetricNames);
LAST(add_metrics, count, Profiler_Host_ConfigAddMetrics, numMetrics);
LAST(image_size, size, Profiler_Host_GetConfigImageSize, configImageSize);
PM(fill_image, size, Profiler_Host_GetConfigImage, configImageSize);
LAST(fill_image, bytes, Profiler_Host_GetConfigImage, pConfigImage);
PM(fill_image, size, PmSampling_CounterDataImage_Initialize, counterDataSize);
LAST(fill_image, bytes, PmSampling_CounterDataImage_Initialize, pCounterData);
PM(passes, bytes, Profiler_Host_GetNumOfPasses, pConfigImage);
LAST(passes, passes, Profiler_Host_GetNumOfPasses, numOfPasses);
LAST(enable, sampler, PmSampling_Enable, pPmSamplingObject);
LAST(object, object, Profiler_Host_Deinitialize, pHostObject);
LAST(object, object, PmSampling_Start, pPmSamplingObject);
LAST(object, object, PmSampling_Stop, pPmSamplingObject);
LAST(object, object, PmSampling_Disable, pPmSamplingObject);
PM(configure, size, PmSampling_SetConfig, configSize);
PM(configure, bytes, PmSampling_SetConfig, pConfig);
PM(configure, buffer_bytes, PmSampling_SetConfig, hardwareBufferSize);
PM(configure, interval, PmSampling_SetConfig, samplingInterval);
PM(configure, trigger, PmSampling_SetConfig, triggerMode);
LAST(configure, when_full, PmSampling_SetConfig, hwBufferAppendMode);
PM(data_size, names, PmSampling_GetCounterDataSize, pMetricNames);
PM(data_size, count, PmSampling_GetCounterDataSize, numMetrics);
PM(data_size, most_samples, PmSampling_GetCounterDataSize, maxSamples);
LAST(data_size, size, PmSampling_GetCounterDataSize, counterDataSize);
PM(decode, data.bytes, PmSampling_DecodeData, pCounterDataImage);
PM(decode, data.size, PmSampling_DecodeData, counterDataImageSize);
PM(decode, stop_reason, PmSampling_DecodeData, decodeStopReason);
SAME(CUPTI_PM_DECODE_SIZE,
     CUPTI_PROFILER_STRUCT_SIZE(CUpti_PmSampling_DecodeData_Params, overflow));
PM(count, data.bytes, PmSampling_GetCounterDataInfo, pCounterDataImage);
LAST(count, completed, PmSampling_GetCounterDataInfo, numCompletedSamples);
PM(times, data.bytes, PmSampling_CounterData_GetSampleInfo, pCounterDataImage);
PM(times, index, PmSampling_CounterData_GetSampleInfo, sampleIndex);
PM(times, start, PmSampling_CounterData_GetSampleInfo, startTimestamp);
LAST(times, end, PmSampling_CounterData_GetSampleInfo, endTimestamp);
PM(evaluate, data.bytes, Profiler_Host_EvaluateToGpuValues, pCounterDataImage);
PM(evaluate, index, Profiler_Host_EvaluateToGpuValues, rangeIndex);
PM(evaluate, names, Profiler_Host_EvaluateToGpuValues, ppMetricNames);
PM(evaluate, count, Profiler_Host_EvaluateToGpuValues, numMetrics);
LAST(evaluate, values, Profiler_Host_EvaluateToGpuValues, pMetricValues);
#endif
