/* Compiles only if gputap's declarations of CUPTI and NVTX agree with NVIDIA's headers. */
#include "tests/abi.h"

#include "common/cupti_abi.h"
#include "common/cupti_pc_abi.h"
#include "common/driver_abi.h"
#include "common/nvtx_abi.h"

#include <cupti.h>
#include <cupti_pcsampling.h>
#include <gputap/timeline.h>
#include <nvtx3/nvToolsExtPayload.h>

#define RECORD(field, their_field)                                                                 \
    FIELD(cupti_kernel, field, CUpti_ActivityKernel9, their_field);                                \
    FIELD(cupti_kernel, field, CUpti_ActivityKernel10, their_field)

#define CALL(domain, id, name, layout) SAME(id, CUPTI_##domain##_TRACE_CBID_##name);
CUPTI_LAUNCH_CALLS(CALL)

SAME(CUPTI_E_NO_MORE_RECORDS, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME(CUPTI_E_NOT_COMPATIBLE, CUPTI_ERROR_NOT_COMPATIBLE);
SAME(CUPTI_E_NOT_INITIALIZED, CUPTI_ERROR_NOT_INITIALIZED);
SAME(CUPTI_E_INVALID_KIND, CUPTI_ERROR_INVALID_KIND);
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
FIELD(cupti_kernel_parameters, geometry.grid[0], cuLaunchKernel_params, gridDimX);
FIELD(cupti_kernel_parameters, geometry.block[0], cuLaunchKernel_params, blockDimX);
FIELD(cupti_kernel_parameters, geometry.block[0], cuLaunchCooperativeKernel_params, blockDimX);
FIELD(cupti_kernel_ex_parameters, geometry, cuLaunchKernelEx_params, config);
FIELD(cupti_kernel_ex_parameters, function, cuLaunchKernelEx_params, f);
FIELD(cupti_geometry, block[0], CUlaunchConfig, blockDimX);
FIELD(cupti_graph_parameters, graph, cuGraphLaunch_params, hGraph);
FIELD(cupti_graph_parameters, graph, cudaGraphLaunch_v10000_params, graphExec);

RECORD(registers, registersPerThread);
RECORD(start, start);
RECORD(end, end);
RECORD(device, deviceId);
RECORD(stream, streamId);
RECORD(grid[0], gridX);
RECORD(block[0], blockX);
RECORD(static_shared_bytes, staticSharedMemory);
RECORD(dynamic_shared_bytes, dynamicSharedMemory);
RECORD(correlation_id, correlationId);
RECORD(name, name);
RECORD(graph_node_id, graphNodeId);
RECORD(graph_id, graphId);

SAME(CUPTI_KIND_PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(CUPTI_KIND_STREAM, CUPTI_ACTIVITY_KIND_STREAM);
SAME(CUPTI_BUFFER_FOR_EACH_THREAD, CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER);
SAME(CUPTI_CHANNEL_COPY, CUPTI_CHANNEL_TYPE_ASYNC_MEMCPY);
SAME(CUPTI_MEMORY_PAGEABLE, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE);
SAME(CUPTI_MEMORY_PINNED, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
SAME(CUPTI_MEMORY_DEVICE, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
SAME(CUPTI_MEMORY_MANAGED, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED);
SAME(CUPTI_MEMORY_MANAGED_STATIC, CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC);
SAME(GPUTAP_STREAM_BLOCKING, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT);
SAME(GPUTAP_STREAM_NON_BLOCKING, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING);
SAME(GPUTAP_STREAM_LEGACY, CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL);
SAME(CUPTI_DRIVER_TRACE_CBID_SIZE <= CUPTI_CALL_LIMIT, 1);

#define TRANSFER(ours, theirs)                                                                     \
    FIELD(ours, head.bytes, theirs, bytes);                                                        \
    FIELD(ours, head.start, theirs, start);                                                        \
    FIELD(ours, head.end, theirs, end);                                                            \
    FIELD(ours, head.device, theirs, deviceId);                                                    \
    FIELD(ours, head.stream, theirs, streamId);                                                    \
    FIELD(ours, correlation_id, theirs, correlationId);                                            \
    FIELD(ours, tail.graph_id, theirs, graphId);                                                   \
    FIELD(ours, tail.channel.id, theirs, channelID);                                               \
    FIELD(ours, tail.channel.type, theirs, channelType)
TRANSFER(cupti_copy, CUpti_ActivityMemcpy5);
TRANSFER(cupti_copy, CUpti_ActivityMemcpy6);
TRANSFER(cupti_copy, CUpti_ActivityMemset4);
TRANSFER(cupti_peer_copy, CUpti_ActivityMemcpyPtoP4);
FIELD(cupti_transfer, from, CUpti_ActivityMemcpy6, srcKind);
FIELD(cupti_transfer, to, CUpti_ActivityMemcpy6, dstKind);
FIELD(cupti_queued_kernel, channel.id, CUpti_ActivityKernel9, channelID);
FIELD(cupti_queued_kernel, channel.type, CUpti_ActivityKernel10, channelType);
FIELD(cupti_stream, priority, CUpti_ActivityStream, priority);
FIELD(cupti_stream, flag, CUpti_ActivityStream, flag);
SAME(offsetof(cuEventRecord_params, hStream), sizeof(void *));
SAME(offsetof(cuEventRecordWithFlags_params, hStream), sizeof(void *));
SAME(offsetof(cuStreamWaitEvent_params, hEvent), sizeof(void *));

SAME(CUPTI_E_INVALID_PARAMETER, CUPTI_ERROR_INVALID_PARAMETER);
SAME(CUPTI_E_NO_MEMORY, CUPTI_ERROR_OUT_OF_MEMORY);
SAME(CUPTI_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
SAME(CUPTI_CONTEXT_ENDING, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
SAME(CUPTI_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_LOADED);
SAME(CUPTI_PC_PERIOD, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD);
SAME(CUPTI_PC_REASONS, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON);
SAME(CUPTI_PC_HARDWARE_BUFFER, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE);
SAME(CUPTI_PC_MODE, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE);
SAME(CUPTI_PC_AWAIT_START, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL);
SAME(CUPTI_PC_DATA_BUFFER, CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER);
SAME(CUPTI_PC_WORKER_SLEEP_MS,
     CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN);
SAME(CUPTI_PC_CONTINUOUS, CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS);
SAME(CUPTI_PC_REASON_NAME_BYTES, CUPTI_STALL_REASON_STRING_SIZE);
FIELD(cupti_resource, module, CUpti_ResourceData, resourceDescriptor);
SAME(sizeof(struct cupti_resource), sizeof(CUpti_ResourceData));
FIELD(cupti_module, size, CUpti_ModuleResourceData, cubinSize);
FIELD(cupti_module, cubin, CUpti_ModuleResourceData, pCubin);
SAME(sizeof(struct cupti_module), sizeof(CUpti_ModuleResourceData));
FIELD(cupti_pc_call, context, CUpti_PCSamplingEnableParams, ctx);
SAME(sizeof(struct cupti_pc_call), sizeof(CUpti_PCSamplingEnableParams));
FIELD(cupti_pc_count_reasons, count, CUpti_PCSamplingGetNumStallReasonsParams, numStallReasons);
SAME(sizeof(struct cupti_pc_count_reasons), sizeof(CUpti_PCSamplingGetNumStallReasonsParams));
FIELD(cupti_pc_list_reasons, indices, CUpti_PCSamplingGetStallReasonsParams, stallReasonIndex);
FIELD(cupti_pc_list_reasons, names, CUpti_PCSamplingGetStallReasonsParams, stallReasons);
SAME(sizeof(struct cupti_pc_list_reasons), sizeof(CUpti_PCSamplingGetStallReasonsParams));
FIELD(cupti_pc_setting, values, CUpti_PCSamplingConfigurationInfo, attributeData);
SAME(sizeof(struct cupti_pc_setting), sizeof(CUpti_PCSamplingConfigurationInfo));
FIELD(cupti_pc_configure, settings, CUpti_PCSamplingConfigurationInfoParams,
      pPCSamplingConfigurationInfo);
SAME(sizeof(struct cupti_pc_configure), sizeof(CUpti_PCSamplingConfigurationInfoParams));
FIELD(cupti_pc, cubin_crc, CUpti_PCSamplingPCData, cubinCrc);
FIELD(cupti_pc, offset, CUpti_PCSamplingPCData, pcOffset);
FIELD(cupti_pc, function, CUpti_PCSamplingPCData, functionName);
FIELD(cupti_pc, stall_count, CUpti_PCSamplingPCData, stallReasonCount);
FIELD(cupti_pc, stalls, CUpti_PCSamplingPCData, stallReason);
SAME(sizeof(struct cupti_pc), sizeof(CUpti_PCSamplingPCData));
FIELD(cupti_pc_data, dropped, CUpti_PCSamplingData, droppedSamples);
FIELD(cupti_pc_data, count, CUpti_PCSamplingData, totalNumPcs);
FIELD(cupti_pc_data, remaining, CUpti_PCSamplingData, remainingNumPcs);
FIELD(cupti_pc_data, pcs, CUpti_PCSamplingData, pPcData);
FIELD(cupti_pc_data, unattributed, CUpti_PCSamplingData, nonUsrKernelsTotalSamples);
SAME(sizeof(struct cupti_pc_data), sizeof(CUpti_PCSamplingData));
FIELD(cupti_pc_get_data, data, CUpti_PCSamplingGetDataParams, pcSamplingData);
SAME(sizeof(struct cupti_pc_get_data), sizeof(CUpti_PCSamplingGetDataParams));
FIELD(cupti_pc_source, cubin_size, CUpti_GetSassToSourceCorrelationParams, cubinSize);
FIELD(cupti_pc_source, line, CUpti_GetSassToSourceCorrelationParams, lineNumber);
FIELD(cupti_pc_source, offset, CUpti_GetSassToSourceCorrelationParams, pcOffset);
FIELD(cupti_pc_source, file, CUpti_GetSassToSourceCorrelationParams, fileName);
SAME(sizeof(struct cupti_pc_source), sizeof(CUpti_GetSassToSourceCorrelationParams));
FIELD(cupti_cubin_crc, cubin, CUpti_GetCubinCrcParams, cubin);
FIELD(cupti_cubin_crc, crc, CUpti_GetCubinCrcParams, cubinCrc);
SAME(sizeof(struct cupti_cubin_crc), sizeof(CUpti_GetCubinCrcParams));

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
SAME(NVTX_START_ATTRIBUTES, NVTX_CBID_CORE_RangeStartEx);
SAME(NVTX_START_ASCII, NVTX_CBID_CORE_RangeStartA);
SAME(NVTX_START_WIDE, NVTX_CBID_CORE_RangeStartW);
SAME(NVTX_END, NVTX_CBID_CORE_RangeEnd);
SAME(NVTX_DOMAIN_START, NVTX_CBID_CORE2_DomainRangeStartEx);
SAME(NVTX_DOMAIN_END, NVTX_CBID_CORE2_DomainRangeEnd);
SAME(NVTX_PAYLOADS, NVTX_EXT_PAYLOAD_MODULEID);
SAME(NVTX_PAYLOAD_PUSH, NVTX3EXT_CBID_nvtxRangePushPayload);
SAME(NVTX_PAYLOAD_POP, NVTX3EXT_CBID_nvtxRangePopPayload);
SAME(NVTX_PAYLOAD_START, NVTX3EXT_CBID_nvtxRangeStartPayload);
SAME(NVTX_PAYLOAD_END, NVTX3EXT_CBID_nvtxRangeEndPayload);
SAME(NVTX_PAYLOAD_REGISTER, NVTX3EXT_CBID_nvtxPayloadSchemaRegister);
SAME(NVTX_PAYLOAD_MAJOR, NVTX_EXT_PAYLOAD_COMPATID >> 8);
SAME(NVTX_TYPE_INT, NVTX_PAYLOAD_ENTRY_TYPE_INT);
SAME(NVTX_TYPE_UINT64, NVTX_PAYLOAD_ENTRY_TYPE_UINT64);
SAME(NVTX_TYPE_SIZE, NVTX_PAYLOAD_ENTRY_TYPE_SIZE);
SAME(NVTX_HAS_TYPE, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE);
SAME(NVTX_HAS_ENTRIES, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES);
SAME(NVTX_HAS_ENTRY_COUNT, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES);
SAME(NVTX_HAS_ID, NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID);
SAME(NVTX_STATIC_SCHEMA, NVTX_PAYLOAD_SCHEMA_TYPE_STATIC);
SAME(NVTX_FIRST_STATIC_SCHEMA, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START);
SAME(NVTX_EXTENDED_PAYLOAD, (uint32_t)NVTX_PAYLOAD_TYPE_EXT);
SAME(sizeof(struct nvtx_entry), sizeof(nvtxPayloadSchemaEntry_t));
FIELD(nvtx_entry, flags, nvtxPayloadSchemaEntry_t, flags);
FIELD(nvtx_entry, type, nvtxPayloadSchemaEntry_t, type);
FIELD(nvtx_entry, name, nvtxPayloadSchemaEntry_t, name);
FIELD(nvtx_entry, offset, nvtxPayloadSchemaEntry_t, offset);
FIELD(nvtx_schema, present, nvtxPayloadSchemaAttr_t, fieldMask);
FIELD(nvtx_schema, type, nvtxPayloadSchemaAttr_t, type);
FIELD(nvtx_schema, entries, nvtxPayloadSchemaAttr_t, entries);
FIELD(nvtx_schema, entry_count, nvtxPayloadSchemaAttr_t, numEntries);
FIELD(nvtx_schema, id, nvtxPayloadSchemaAttr_t, schemaId);
FIELD(nvtx_payload, schema, nvtxPayloadData_t, schemaId);
FIELD(nvtx_payload, size, nvtxPayloadData_t, size);
FIELD(nvtx_payload, bytes, nvtxPayloadData_t, payload);
FIELD(nvtx_attributes, payload_type, nvtxEventAttributes_t, payloadType);
FIELD(nvtx_attributes, payload_count, nvtxEventAttributes_t, reserved0);
FIELD(nvtx_attributes, payloads, nvtxEventAttributes_t, payload);
FIELD(nvtx_segment, slot_count, nvtxExtModuleSegment_t, slotCount);
FIELD(nvtx_segment, slots, nvtxExtModuleSegment_t, functionSlots);
FIELD(nvtx_extension, module, nvtxExtModuleInfo_t, moduleId);
FIELD(nvtx_extension, compatibility, nvtxExtModuleInfo_t, compatId);
FIELD(nvtx_extension, segment_count, nvtxExtModuleInfo_t, segmentsCount);
FIELD(nvtx_extension, segments, nvtxExtModuleInfo_t, segments);
SAME(NVTX_ASCII, NVTX_MESSAGE_TYPE_ASCII);
SAME(NVTX_WIDE, NVTX_MESSAGE_TYPE_UNICODE);
SAME(NVTX_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
FIELD(nvtx_attributes, message_type, nvtxEventAttributes_t, messageType);
FIELD(nvtx_attributes, message, nvtxEventAttributes_t, message);
FIELD(nvtx_callbacks, get_table, NvtxExportTableCallbacks, GetModuleFunctionTable);

SAME(DRIVER_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
SAME(DRIVER_LOCATION_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(offsetof(struct driver_allocation_properties, location_type),
     offsetof(CUmemAllocationProp, location.type));
SAME(offsetof(struct driver_allocation_properties, location_id),
     offsetof(CUmemAllocationProp, location.id));
SAME(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY);
SAME(DRIVER_CAPTURE_INVALIDATED, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
SAME(DRIVER_CAPTURE_UNJOINED, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
SAME(DRIVER_EVENT_WITHOUT_TIMING, CU_EVENT_DISABLE_TIMING);
SAME(DRIVER_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(DRIVER_FIND_LEGACY_STREAM, CU_GET_PROC_ADDRESS_LEGACY_STREAM);
SAME(DRIVER_FIND_PER_THREAD_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
SAME(DRIVER_FUNCTION_SHARED_BYTES, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME(DRIVER_FUNCTION_REGISTERS, CU_FUNC_ATTRIBUTE_NUM_REGS);
SAME(DRIVER_ATTRIBUTE_DEPENDENT_LAUNCH, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
#ifndef __clang__ /* which does not take a pointer for a constant */
SAME(DRIVER_LEGACY_STREAM, CU_STREAM_LEGACY);
SAME(DRIVER_PER_THREAD_STREAM, CU_STREAM_PER_THREAD);
#endif
SAME(DRIVER_RESOURCE_MULTIPROCESSORS, CU_DEV_RESOURCE_TYPE_SM);
SAME(sizeof(struct driver_resource), sizeof(CUdevResource));
FIELD(driver_resource, multiprocessors, CUdevResource, sm.smCount);
SAME(DRIVER_CHILD_GRAPH_NODE, CU_GRAPH_NODE_TYPE_GRAPH);
SAME(DRIVER_CONDITIONAL_NODE, CU_GRAPH_NODE_TYPE_CONDITIONAL);
SAME(DRIVER_KERNEL_NODE, CU_GRAPH_NODE_TYPE_KERNEL);
SAME(sizeof(struct driver_kernel_node), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
FIELD(driver_kernel_node, kernel, CUDA_KERNEL_NODE_PARAMS_v2, kern);
SAME(offsetof(struct driver_kernel_node, geometry), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, gridDimX));
SAME(sizeof(struct driver_launch_attribute), sizeof(CUlaunchAttribute));
FIELD(driver_launch_attribute, value, CUlaunchAttribute,
      value.programmaticStreamSerializationAllowed);
FIELD(driver_launch_config, stream, CUlaunchConfig, hStream);
FIELD(driver_launch_config, attributes, CUlaunchConfig, attrs);
FIELD(driver_launch_config, attribute_count, CUlaunchConfig, numAttrs);
FIELD(cupti_kernel_parameters, stream, cuLaunchKernel_params, hStream);
FIELD(cupti_kernel_parameters, stream, cuLaunchCooperativeKernel_params, hStream);
