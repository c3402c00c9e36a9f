# Tests, checks and benchmarks. docs/testing.md describes them.

NVCC ?= nvcc
CUDA_ARCH ?= native
GPU_PYTHON ?= python3
T := $(BUILD)/tests

.PHONY: gpu-programs test-gpu bench

# On a GPU

CUDA_COMPILE = mkdir -p $(@D) && $(NVCC) -O2 -g -std=c++17 -arch=$(CUDA_ARCH) -I. $< -o $@

$(BUILD)/heat: examples/heat.cu
	$(CUDA_COMPILE)

$(T)/gpu_scenarios: tests/gpu/scenarios.cu tests/gpu/common.cuh
	$(CUDA_COMPILE)

$(T)/loops: tests/bench/loops.cu tests/gpu/common.cuh
	$(CUDA_COMPILE)

$(T)/libbaseline.so: $(call objects,tests/bench/baseline.c common/cupti_find.c)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

gpu-programs: all $(BUILD)/heat $(T)/gpu_scenarios $(T)/loops $(T)/libbaseline.so

test-gpu: gpu-programs
	BUILD=$(BUILD) $(GPU_PYTHON) -m pytest tests/gpu -rP $(TESTS)

bench: gpu-programs
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.overhead
