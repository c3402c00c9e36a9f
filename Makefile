# make           the agent, the collector and the simulator, in build/
# make demo      set up, build, and profile an example
# make test      set up, build, and run every test that needs no GPU
# make install   into PREFIX
# make dist      set up, and build a .deb and a tarball in build/dist/
# tests/tests.mk has the other checks and the benchmarks.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CLANG ?= clang
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
DEFINES := -D_GNU_SOURCE -DGPUTAP_VERSION='"$(VERSION)"' -DBPF_OBJECT='"$(BUILD)/gputap.bpf.o"'
INCLUDES := -I. -Iinclude -isystem $(BUILD)/generated
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -DSANITIZED)
PROJECT_FLAGS := -std=gnu11 $(DEFINES) $(INCLUDES) $(WARNINGS)
COMPILE = $(CC) $(PROJECT_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZER_FLAGS) $(OWN_FLAGS) \
	-fPIC -pthread -fstack-protector-strong -ffile-prefix-map=$(CURDIR)=. -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZER_FLAGS) $(LDFLAGS) -pthread -Wl,-z,relro,-z,now

ARCH := $(shell uname -m | sed 's/x86_64/x86/; s/aarch64/arm64/')
SYSTEM_HEADERS := /usr/include/$(shell $(CC) -print-multiarch)
BPF_FLAGS := -target bpf -std=gnu11 -O2 -g -D__TARGET_ARCH_$(ARCH) -I. -Iinclude \
	-idirafter $(SYSTEM_HEADERS) -Wall -Wextra -Wno-unused-parameter $(WERROR)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
COMMON := $(call objects,$(wildcard common/*.c))
AGENT := $(call objects,$(shell find agent -name '*.c' | sort))
PROTOCOLS := pprof perfetto
COLLECTOR := $(call objects,$(wildcard collector/*/*.c)) $(PROTOCOLS:%=$(BUILD)/obj/%.pb-c.o) $(COMMON)
URCU := urcu-bp urcu-cds urcu-common

# Static, so that gputap can be copied to a GPU machine that has none of them.
COLLECTOR_LIBS = -Wl,-Bstatic -Wl,--start-group -liberty -lyajl_s \
	$(filter-out -pthread -lpthread -ldl -lm,$(shell pkg-config --static --libs libbpf libdw libprotobuf-c libseccomp)) \
	-Wl,--end-group -Wl,-Bdynamic -lm

.PHONY: all demo setup install uninstall clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(addprefix $(BUILD)/,gputap libgputap.so libparcagpucupti.so simload consumer)

setup:
	@scripts/setup build

demo: setup
	@$(MAKE) --no-print-directory -s -j$(shell nproc) all
	@scripts/demo $(BUILD)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# The agent

$(AGENT) $(COMMON): OWN_FLAGS := -fvisibility=hidden

# It stays mapped, since its thread outlives a dlclose. Copies of liburcu go beside it, so that the
# build directory works on a machine that has none; the tarball has them in gputap/.
$(BUILD)/libgputap.so: $(AGENT) $(COMMON) agent/libgputap.map
	$(LINK) -shared $(filter %.o,$^) -o $@ -Wl,-z,nodelete,--version-script=agent/libgputap.map \
		-Wl,-rpath,'$$ORIGIN/gputap:$$ORIGIN',--no-as-needed $(URCU:%=-l%) -lm
	@for name in $$(readelf -d $@ | grep -o 'liburcu[^]]*'); do \
		cp -L --remove-destination "$$($(CC) -print-file-name=$$name)" $(BUILD)/; done

$(BUILD)/libparcagpucupti.so: | $(BUILD)/libgputap.so
	ln -sf libgputap.so $@

# The collector

$(BUILD)/gputap.bpf.o: bpf/gputap.bpf.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -ffile-prefix-map=$(CURDIR)=. -MMD -MP -c $< -o $@

$(BUILD)/generated/%.pb-c.c: collector/views/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/obj/%.pb-c.o: $(BUILD)/generated/%.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/collector/views/pprof.o: $(BUILD)/generated/pprof.pb-c.c
$(BUILD)/obj/collector/views/perfetto.o: $(BUILD)/generated/perfetto.pb-c.c
$(BUILD)/obj/collector/views/html.o $(BUILD)/obj/collector/views/page_template.o: \
    $(wildcard collector/views/page/* third_party/*/bundle.*)
$(BUILD)/obj/collector/views/diff_html.o: $(wildcard collector/views/diff_page/*)
$(BUILD)/obj/collector/capture/usdt.o: $(BUILD)/gputap.bpf.o
$(BUILD)/obj/collector/commands/generate.o: collector/commands/manual.man

$(BUILD)/gputap: $(BUILD)/obj/collector/main.o $(COLLECTOR)
	$(LINK) $^ -o $@ $(COLLECTOR_LIBS)

$(BUILD)/consumer: $(BUILD)/obj/examples/consumer.o
	$(LINK) $^ -o $@ -lbpf

# The simulator. A program on it must find the simulated driver even if a real one is on its path.

SIM_DRIVER := $(BUILD)/sim/libcuda.so.1
SIM_RUNTIME := $(BUILD)/sim/libsimcuda.so
SIM_CUPTI := $(BUILD)/sim/libcupti.so.13
SIM_CUPTI_12 := $(BUILD)/sim/12/libcupti.so.12
SIM_NVML := $(BUILD)/sim/nvml/libnvidia-ml.so.1
SIM_GUESTS := $(addprefix $(BUILD)/sim/libsim,tool.so proton.so plugin.so)
SIMULATOR := $(SIM_DRIVER) $(SIM_RUNTIME) $(SIM_CUPTI) $(SIM_CUPTI_12) $(SIM_NVML) $(SIM_GUESTS) \
	$(BUILD)/sim/libc10_cuda.so
sim_path = -Wl,--disable-new-dtags,-rpath,'$$ORIGIN$(1)'
on_simulator = $(SIM_RUNTIME) $(SIM_DRIVER) $(call sim_path,$(1))
SIM_LIBRARY = mkdir -p $(@D) && rm -f $@ && $(LINK) -shared $^ -o $@ -Wl,-soname,$(@F) $(call sim_path,)

$(SIM_DRIVER): $(call objects,$(wildcard tests/sim/driver/*.c))
	$(SIM_LIBRARY) -Wl,-Bsymbolic

$(SIM_RUNTIME): $(call objects,$(addprefix tests/sim/,runtime.c state.c nvtx.c)) $(SIM_DRIVER)
	$(SIM_LIBRARY)

$(SIM_CUPTI): $(call objects,$(addprefix tests/sim/,cupti.c buffers.c pc.c pm.c)) $(SIM_DRIVER)
	$(SIM_LIBRARY) -Wl,-Bsymbolic

# As in NVIDIA's library, the symbols have the soname as their version.
$(SIM_CUPTI_12): $(call objects,$(addprefix tests/sim/,cupti.c buffers.c pc.c)) $(SIM_DRIVER)
	$(SIM_LIBRARY) -Wl,-Bsymbolic,--default-symver $(call sim_path,/..)

$(SIM_NVML): $(BUILD)/obj/tests/sim/nvml.o
	$(SIM_LIBRARY)

$(BUILD)/sim/libsimtool.so: $(BUILD)/obj/tests/sim/tool.o $(SIM_CUPTI)
	$(SIM_LIBRARY)

$(BUILD)/obj/tests/sim/proton.o: tests/sim/tool.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -DLIKE_PROTON -c $< -o $@

$(BUILD)/sim/libsimproton.so: $(BUILD)/obj/tests/sim/proton.o
	$(SIM_LIBRARY)

$(BUILD)/sim/libsimplugin.so: $(BUILD)/obj/tests/sim/plugin.o $(SIM_DRIVER)
	$(SIM_LIBRARY) -Wl,-z,lazy

$(BUILD)/obj/tests/sim/c10.o: tests/sim/torch_cache.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -DC10 -c $< -o $@

$(BUILD)/sim/libc10.so: $(BUILD)/obj/tests/sim/c10.o
	$(SIM_LIBRARY)

$(BUILD)/sim/libc10_cuda.so: $(BUILD)/obj/tests/sim/torch_cache.o $(BUILD)/sim/libc10.so $(SIM_DRIVER)
	$(SIM_LIBRARY) -Wl,-z,lazy

$(BUILD)/simload: $(call objects,tests/sim/simload.c tests/sim/model.c common/values.c) $(SIMULATOR)
	$(LINK) $(filter %.o,$^) -o $@ $(call on_simulator,/sim) -lm

# Installing

ROOT = $(DESTDIR)$(PREFIX)
FILL_IN = sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|'
GENERATED := man:share/man/man1/gputap.1 bash:share/bash-completion/completions/gputap \
	zsh:share/zsh/site-functions/_gputap

install: all
	install -Dm755 $(BUILD)/gputap "$(ROOT)/bin/gputap"
	install -Dm755 $(BUILD)/libgputap.so "$(ROOT)/lib/libgputap.so"
	ln -sf libgputap.so "$(ROOT)/lib/libparcagpucupti.so"
	install -Dm644 $(BUILD)/gputap.bpf.o "$(ROOT)/lib/gputap/gputap.bpf.o"
	install -Dm644 -t "$(ROOT)/include/gputap" include/gputap/*.h
	install -Dm644 -t "$(ROOT)/share/doc/gputap" LICENSE README.md
	cat third_party/*/LICENSES >"$(ROOT)/share/doc/gputap/LICENSES"
	chmod 644 "$(ROOT)/share/doc/gputap/LICENSES"
	install -Dm644 -t "$(ROOT)/share/doc/gputap/docs" docs/*
	for each in $(wildcard $(addprefix packaging/,kubernetes slurm grafana prometheus)); do \
		install -Dm644 -t "$(ROOT)/share/gputap/$${each#*/}" $$each/* || exit; done
	chmod 755 "$(ROOT)"/share/gputap/slurm/*
	$(FILL_IN) packaging/gputap.pc | install -Dm644 /dev/stdin "$(ROOT)/lib/pkgconfig/gputap.pc"
	$(FILL_IN) packaging/gputap.service | \
		install -Dm644 /dev/stdin "$(ROOT)/lib/systemd/system/gputap.service"
	for each in $(GENERATED); do \
		$(BUILD)/gputap generate $${each%:*} | install -Dm644 /dev/stdin "$(ROOT)/$${each#*:}" || exit; done

uninstall:
	cd "$(ROOT)" && rm -rf bin/gputap lib/libgputap.so lib/libparcagpucupti.so lib/gputap \
		lib/pkgconfig/gputap.pc lib/systemd/system/gputap.service share/gputap \
		include/gputap share/doc/gputap $(foreach each,$(GENERATED),$(lastword $(subst :, ,$(each))))

clean:
	rm -rf $(BUILD)

-include collector/serve/serve.mk packaging/packaging.mk tests/tests.mk
-include $(shell find $(BUILD) -maxdepth 5 -name '*.d' \( -path '$(BUILD)/obj/*' -o -path '$(BUILD)/gputap.bpf.d' \) 2>/dev/null)
