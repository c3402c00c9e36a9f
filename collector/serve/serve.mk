# The page and the benchmarks of gputap serve.
# It loads its two libraries when it runs, so nothing links to them.

FLEET ?= accuracy churn drain outage restart light_waves slow_backend waves

.PHONY: bench-fleet

$(BUILD)/obj/collector/serve/page_maker.o: $(wildcard collector/serve/page/*)

$(BUILD)/tests/fleet_sender: $(call objects,tests/bench/fleet_sender.c)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@

bench-fleet: all $(BUILD)/tests/fleet_sender
	BUILD=$(BUILD) $(PYTHON) -B -m tests.bench.fleet $(FLEET)
