# Tests, checks and benchmarks. tests/README.md describes them.

NVCC ?= nvcc
CUDA_ARCH ?= native
GPU_PYTHON ?= python3
T := $(BUILD)/tests

PYTHON ?= /usr/bin/python3
FUZZ_SECONDS ?= 300
FUZZERS ?= reader trace events unwinder python
UNIT_TESTS := $(patsubst tests/unit/%.c,$(T)/%,$(wildcard tests/unit/test_*.c))
SUBMAKE := $(MAKE) --no-print-directory -s -j$(shell nproc)

.PHONY: examples test check test-programs release-agents arm64 test-ports test-kubernetes test-estimates test-sanitizers fuzz fuzz-coverage lint soak bench-sim bench-ranks bench-page bench-traces bench-inject gpu-programs test-gpu bench

test:
	@scripts/setup test
	@$(SUBMAKE) test-programs
	@$(SUBMAKE) check

# The tests alone, without set-up. TESTS takes pytest's arguments.
check: test-programs
	@for each in $(UNIT_TESTS); do $$each || exit; done
	@scripts/as-root env BUILD=$(BUILD) $(PYTHON) -B -m pytest -q -rs $(TESTS)

test-programs: all $(UNIT_TESTS) $(T)/lives $(T)/libfaults.so $(T)/libgputap-liar.so \
	$(T)/libgputap-stacks.so $(T)/parca_reader $(T)/parca_reader.bpf.o release-agents \
	$(T)/host $(T)/libinject-allocator.so $(T)/libinject-sabotage.so $(T)/libold_linux.so

# The agent as each compiler builds it for a release, whatever this build's own flags are.
release-agents:
	@for each in gcc $(CLANG); do $(MAKE) --no-print-directory -s CC=$$each CFLAGS='-O2 -g' SANITIZE= \
		BUILD=build/release-$${each%%-*} build/release-$${each%%-*}/libgputap.so || exit; done

$(T)/parca_reader: $(BUILD)/obj/tests/parca/reader.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -lbpf

$(T)/parca_reader.bpf.o: tests/parca/reader.bpf.c tests/parca/reader.h
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@

$(T)/test_%: $(BUILD)/obj/tests/unit/test_%.o $(BUILD)/obj/tests/unit/script.o $(AGENT) $(COLLECTOR)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(COLLECTOR_LIBS) $(URCU:%=-l%) -lcmocka

$(T)/make_recording: $(call objects,tests/bench/make_recording.c tests/unit/script.c) $(COLLECTOR)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(COLLECTOR_LIBS)

$(T)/lives: $(call objects,tests/sim/lives.c tests/sim/hostile.c) $(SIMULATOR)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) -o $@ $(call on_simulator,/../sim)

$(T)/host: $(call objects,$(addprefix tests/inject/,host.c spin.c storm.c waits.c)) $(SIMULATOR)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) -o $@ $(call on_simulator,/../sim) -lseccomp

$(T)/libinject-%.so: $(BUILD)/obj/tests/inject/%.o
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

$(T)/launch_path: $(call objects,tests/bench/launch_path.c tests/sim/model.c) $(SIMULATOR)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) -o $@ $(call on_simulator,/../sim)

$(T)/allocation_path: $(BUILD)/obj/tests/bench/allocation_path.o $(SIMULATOR)
	@mkdir -p $(@D)
	$(LINK) $< -o $@ $(BUILD)/sim/libc10_cuda.so $(call on_simulator,/../sim)

$(T)/libfaults.so $(T)/libold_linux.so: $(T)/lib%.so: $(BUILD)/obj/tests/sim/%.o
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

$(T)/libgputap-liar.so: $(call objects,tests/sim/liar.c agent/base/log.c \
		$(addprefix agent/output/,probes.c ring.c ring_file.c))
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

STACK_WALKER := $(filter-out %/nvtx.c,$(wildcard agent/stack/*.c)) agent/base/log.c

$(T)/libgputap-stacks.so: $(call objects,tests/stacks/probe.c $(STACK_WALKER) agent/base/memory.c)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@

# The agent, the simulator and the BPF programs for arm64.
ARM64 := $(BUILD)/arm64
ARM64_ROOT := $(abspath $(ARM64))/root

$(ARM64_ROOT)/usr/include/urcu.h:
	scripts/arm64-libraries $(ARM64_ROOT)

arm64: $(ARM64_ROOT)/usr/include/urcu.h
	@$(SUBMAKE) BUILD=$(ARM64) WERROR=-Werror ARCH=arm64 SYSTEM_HEADERS=/usr/aarch64-linux-gnu/include \
		CC='aarch64-linux-gnu-gcc -B$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu' \
		CPPFLAGS='$(addprefix -isystem $(ARM64_ROOT)/usr/include,/ /aarch64-linux-gnu)' \
		$(addprefix $(ARM64)/,libgputap.so simload gputap.bpf.o)

# Other places than this build: arm64, the oldest glibc, and a fresh clone.
test-ports:
	@scripts/setup ports
	@$(SUBMAKE) all
	@$(MAKE) --no-print-directory -s arm64
	@scripts/as-root env BUILD=$(BUILD) $(PYTHON) -B -m pytest -q -rs tests/ports $(TESTS)

# The manifests before a real API server. KUBERNETES may name another directory with its programs.
KUBERNETES ?= $(BUILD)/kubernetes/bin

$(BUILD)/kubernetes/bin/kube-apiserver:
	micromamba create -q -y -p $(abspath $(BUILD))/kubernetes -c conda-forge kubernetes-server etcd

test-kubernetes: $(KUBERNETES)/kube-apiserver
	@KUBERNETES=$(KUBERNETES) $(PYTHON) -B -m pytest -q tests/cluster $(TESTS)

# Statistical, and so not part of `make test`.
test-estimates: all
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.random_programs

test-sanitizers:
	@$(SUBMAKE) check BUILD=$(BUILD)/asan SANITIZE=address,undefined
	@$(SUBMAKE) check BUILD=$(BUILD)/tsan SANITIZE=thread UNIT_TESTS= TESTS='-m threads'

$(T)/fuzz_reader $(T)/fuzz_trace $(T)/fuzz_events: $(COLLECTOR)
$(T)/fuzz_unwinder: $(call objects,tests/fuzz/arena.c agent/stack/cfi.c) $(BUILD)/obj/mocked/unwind.o
$(T)/fuzz_python: $(BUILD)/obj/mocked/cpython.o \
	$(call objects,tests/fuzz/arena.c $(filter-out %/cpython.c,$(STACK_WALKER)))

$(T)/fuzz_%: $(BUILD)/obj/tests/fuzz/%.o
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ -o $@ $(COLLECTOR_LIBS)

# A stack walker that asks its fuzzer, and not the loader, what the process holds.
$(BUILD)/obj/mocked/%.o: agent/stack/%.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -Ddlsym=mock_dlsym -Ddl_iterate_phdr=mock_dl_iterate_phdr -c $< -o $@

fuzz:
	@$(SUBMAKE) BUILD=$(BUILD)/fuzz CC=$(CLANG) SANITIZE=fuzzer-no-link,address,undefined \
		$(FUZZERS:%=$(BUILD)/fuzz/tests/fuzz_%)
	@$(PYTHON) -B -m tests.fuzz.seeds $(BUILD)/fuzz/corpus
	@cd $(BUILD)/fuzz && for each in $(FUZZERS); do \
		tests/fuzz_$$each -max_total_time=$(FUZZ_SECONDS) -close_fd_mask=2 corpus/$$each 2>$$each.log \
		|| { tail -n 60 $$each.log; exit 1; }; echo "$$each: $$(tail -n 1 $$each.log)"; done

# What the inputs that `make fuzz` has gathered reach.
fuzz-coverage:
	@$(SUBMAKE) BUILD=$(BUILD)/coverage CC=$(CLANG) CFLAGS='-fprofile-instr-generate -fcoverage-mapping' \
		$(FUZZERS:%=$(BUILD)/coverage/tests/fuzz_%)
	@for each in $(FUZZERS); do stem=$(BUILD)/coverage/tests/fuzz_$$each; echo "$$each:"; \
		LLVM_PROFILE_FILE=$$stem.raw $$stem -runs=0 $(BUILD)/fuzz/corpus/$$each 2>$$stem.log && \
		llvm-profdata merge $$stem.raw -o $$stem.profile && \
		llvm-cov report $$stem -instr-profile=$$stem.profile -show-region-summary=false \
			-ignore-filename-regex='tests/|generated/|\.h$$' || exit; done

lint: $(PROTOCOLS:%=$(BUILD)/generated/%.pb-c.c)
	@scripts/lint "$(subst ",\",$(PROJECT_FLAGS))" "$(BPF_FLAGS)"

soak: all
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.simulated soak

bench-sim: all $(T)/make_recording $(T)/launch_path $(T)/allocation_path
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.simulated accuracy load report timeline launch allocation

bench-ranks: all
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.ranks

bench-page: all
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.page

bench-traces: all
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.traces

INJECTIONS ?= 1000

bench-inject: all $(T)/host
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.injections $(INJECTIONS)

# On a GPU

CUDA_COMPILE = mkdir -p $(@D) && $(NVCC) -O2 -g -std=c++17 -arch=$(CUDA_ARCH) -I. $< -o $@ \
	-Xcompiler -ffile-prefix-map=$(CURDIR)=.
EXAMPLES := $(patsubst %.cu,$(BUILD)/%,$(wildcard examples/streams/*.cu))

$(BUILD)/heat: examples/heat.cu
	$(CUDA_COMPILE)

$(BUILD)/examples/%: examples/%.cu $(wildcard examples/*/*.cuh)
	$(CUDA_COMPILE)

examples: $(EXAMPLES)

$(T)/gpu_scenarios: tests/gpu/scenarios.cu tests/gpu/common.cuh
	$(CUDA_COMPILE)

$(T)/gpu_changing: tests/gpu/changing.cu tests/gpu/common.cuh
	$(CUDA_COMPILE) -lcuda

$(T)/gpu_stalls: tests/gpu/stalls.cu tests/gpu/common.cuh
	$(CUDA_COMPILE) -lineinfo

$(T)/loops: tests/bench/loops.cu tests/gpu/common.cuh
	$(CUDA_COMPILE)

$(T)/gpu_visits: tests/gpu/visits.cu tests/gpu/common.cuh
	$(CUDA_COMPILE)

$(T)/gpu_visits_per_thread: tests/gpu/visits.cu tests/gpu/common.cuh
	$(CUDA_COMPILE) --default-stream per-thread

$(T)/libgpu_late.so: tests/gpu/late_library.cu
	$(CUDA_COMPILE) -shared -Xcompiler -fPIC

gpu-programs: all examples $(BUILD)/heat $(addprefix $(T)/,gpu_scenarios gpu_stalls gpu_visits \
	gpu_visits_per_thread gpu_changing libgpu_late.so loops)

LOGS ?= $(T)/gpu-logs

test-gpu:
	@$(SUBMAKE) gpu-programs
	BUILD=$(BUILD) $(GPU_PYTHON) -B -m tests.gpu.suite $(LOGS) $(TESTS)

bench: gpu-programs
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.overhead $(OVERHEAD)
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.switching eager-decode
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.switching graph-decode --seconds 15
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.timeline
	BUILD=$(BUILD) $(GPU_PYTHON) -m tests.bench.pc_sampling
