/* Compiles only if gputap's declarations of CUPTI and NVTX agree with NVIDIA's headers. */
#include "common/cupti_abi.h"
#include "common/driver_abi.h"
#include "common/nvtx_abi.h"

#include <cupti.h>
#include <nvtx3/nvToolsExt.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD(ours, field, theirs, their_field)                                                    \
    SAME(offsetof(struct ours, field), offsetof(theirs, their_field))
#define RECORD(field, their_field)                                                                 \
    FIELD(cupti_kernel, field, CUpti_ActivityKernel9, their_field);                                \
    FIELD(cupti_kernel, field, CUpti_ActivityKernel10, their_field)

#define CALL(domain, id, name, layout) SAME(id, CUPTI_##domain##_TRACE_CBID_##name);
CUPTI_LAUNCH_CALLS(CALL)

SAME(CUPTI_E_NO_MORE_RECORDS, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME(CUPTI_E_NOT_COMPATIBLE, CUPTI_ERROR_NOT_COMPATIBLE);
SAME(CUPTI_E_NOT_INITIALIZED, CUPTI_ERROR_NOT_INITIALIZED);
SAME(CUPTI_E_PRIVILEGES, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME(CUPTI_E_ALREADY_SUBSCRIBED, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
SAME(CUPTI_DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(CUPTI_RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME(CUPTI_RESOURCE, CUPTI_CB_DOMAIN_RESOURCE);
SAME(CUPTI_ENTER, CUPTI_API_ENTER);
SAME(CUPTI_EXIT, CUPTI_API_EXIT);
SAME(CUPTI_MODULE_UNLOADING, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING);
SAME(CUPTI_GRAPH_NODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
SAME(CUPTI_KIND_COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(CUPTI_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MEMSET);
SAME(CUPTI_KIND_KERNEL, CUPTI_ACTIVITY_KIND_KERNEL);
SAME(CUPTI_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(CUPTI_FLUSH_FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);

FIELD(cupti_call, function, CUpti_CallbackData, functionName);
FIELD(cupti_call, parameters, CUpti_CallbackData, functionParams);
FIELD(cupti_call, result, CUpti_CallbackData, functionReturnValue);
FIELD(cupti_call, symbol, CUpti_CallbackData, symbolName);
FIELD(cupti_call, context_id, CUpti_CallbackData, contextUid);
FIELD(cupti_call, correlation_id, CUpti_CallbackData, correlationId);
FIELD(cupti_kernel_parameters, geometry.grid, cuLaunchKernel_params, gridDimX);
FIELD(cupti_kernel_parameters, geometry.block, cuLaunchKernel_params, blockDimX);
FIELD(cupti_kernel_parameters, geometry.block, cuLaunchCooperativeKernel_params, blockDimX);
FIELD(cupti_kernel_ex_parameters, geometry, cuLaunchKernelEx_params, config);
FIELD(cupti_kernel_ex_parameters, function, cuLaunchKernelEx_params, f);
FIELD(cupti_geometry, block, CUlaunchConfig, blockDimX);
FIELD(cupti_graph_parameters, graph, cuGraphLaunch_params, hGraph);
FIELD(cupti_graph_parameters, graph, cudaGraphLaunch_v10000_params, graphExec);

RECORD(registers, registersPerThread);
RECORD(start, start);
RECORD(end, end);
RECORD(device, deviceId);
RECORD(stream, streamId);
RECORD(grid, gridX);
RECORD(block, blockX);
RECORD(static_shared_bytes, staticSharedMemory);
RECORD(dynamic_shared_bytes, dynamicSharedMemory);
RECORD(correlation_id, correlationId);
RECORD(name, name);
RECORD(graph_node_id, graphNodeId);
RECORD(graph_id, graphId);

#define ATTRIBUTE(name, id) SAME(id, CU_DEVICE_ATTRIBUTE_##name);
DEVICE_ATTRIBUTES(ATTRIBUTE)

SAME(NVTX_EXPORT_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(NVTX_NOT_TRACKED, NVTX_NO_PUSH_POP_TRACKING);
SAME(NVTX_CORE, NVTX_CB_MODULE_CORE);
SAME(NVTX_PUSH_ATTRIBUTES, NVTX_CBID_CORE_RangePushEx);
SAME(NVTX_PUSH_ASCII, NVTX_CBID_CORE_RangePushA);
SAME(NVTX_PUSH_WIDE, NVTX_CBID_CORE_RangePushW);
SAME(NVTX_POP, NVTX_CBID_CORE_RangePop);
SAME(NVTX_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(NVTX_DOMAIN_PUSH, NVTX_CBID_CORE2_DomainRangePushEx);
SAME(NVTX_DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(NVTX_REGISTER_ASCII, NVTX_CBID_CORE2_DomainRegisterStringA);
SAME(NVTX_REGISTER_WIDE, NVTX_CBID_CORE2_DomainRegisterStringW);
SAME(NVTX_CREATE_DOMAIN_ASCII, NVTX_CBID_CORE2_DomainCreateA);
SAME(NVTX_CREATE_DOMAIN_WIDE, NVTX_CBID_CORE2_DomainCreateW);
SAME(NVTX_ASCII, NVTX_MESSAGE_TYPE_ASCII);
SAME(NVTX_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(NVTX_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
FIELD(nvtx_attributes, message_type, nvtxEventAttributes_t, messageType);
FIELD(nvtx_attributes, message, nvtxEventAttributes_t, message);
FIELD(nvtx_callbacks, get_table, NvtxExportTableCallbacks, GetModuleFunctionTable);
